#pragma once

/// Arithmetic to about 78 bits, which unlike `long double` is there on every platform and runs in
/// vectors.

#include <bit>
#include <cstdint>

namespace kernfit {

/// A number as a head of 26 bits and the rest, so that the product of two heads is exact.
struct Split {
  double head, tail;

  static Split of(double x) {
    constexpr std::uint64_t kHead = ~std::uint64_t{0} << 27U;
    const auto head = std::bit_cast<double>(std::bit_cast<std::uint64_t>(x) & kHead);
    return {head, x - head};
  }
  /// What a product holds beyond that of the heads.
  [[nodiscard]] double rest_of_product(Split other) const {
    return head * other.tail + tail * (other.head + other.tail);
  }
  Split operator*(Split other) const {
    const Split heads = of(head * other.head);
    return {heads.head, heads.tail + rest_of_product(other)};
  }
};

/// Adds a * b to `sum`, and what that rounds away to `error`.
inline void add_product(Split a, Split b, double& sum, double& error) {
  const double product = a.head * b.head;
  const double total = sum + product;
  const double taken = total - sum;
  error += ((sum - (total - taken)) + (product - taken)) + a.rest_of_product(b);
  sum = total;
}

}  // namespace kernfit
