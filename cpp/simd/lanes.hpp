#pragma once

/// Vectors for the loops. Like every header that only loops.cpp includes, it has internal linkage.

#include <type_traits>
#include <utility>
#include <xsimd/xsimd.hpp>

#include "simd/loops.hpp"

#ifdef _MSC_VER
#define KERNFIT_INLINE __forceinline
#define KERNFIT_LAMBDA_INLINE [[msvc::forceinline]]
#else
#define KERNFIT_INLINE inline __attribute__((always_inline))
#define KERNFIT_LAMBDA_INLINE __attribute__((always_inline))
#endif

namespace kernfit::simd {
namespace {

using Batch = xsimd::batch<double>;
constexpr size_t kWidth = Batch::size;
constexpr bool kIsArm = XSIMD_WITH_NEON64;
constexpr bool kHasFma = kWidth > 2 || kIsArm;
constexpr const char* kName = kWidth == 8   ? "avx512"
                              : kWidth == 4 ? "avx2"
                              : kIsArm      ? "neon"
                                            : "baseline";

/// Calls `body(k)` for k below Count, unrolled, so that arrays indexed by k stay in registers.
template <size_t Count, class Body>
KERNFIT_INLINE void unrolled(Body body) {
  [&]<size_t... K>(std::index_sequence<K...>)
      KERNFIT_LAMBDA_INLINE { (body(K), ...); }(std::make_index_sequence<Count>{});
}

/// Calls `body` with `count` as a constant if it is at most Most, since loops over it then unroll.
template <size_t Most = 3, class Body>
void with_small_constant(size_t count, Body body) {
  if constexpr (Most == 0) {
    body(count);
  } else if (count == Most) {
    body(std::integral_constant<size_t, Most>{});
  } else {
    with_small_constant<Most - 1>(count, body);
  }
}

/// Several vectors worked on together, which hides the latency of each operation.
template <size_t Count>
struct Vectors {
  static constexpr size_t kSize = Count * kWidth;
  Batch part[Count];

  template <class Make>
  static KERNFIT_INLINE Vectors from(Make make) {
    Vectors result;
    unrolled<Count>([&](size_t k) KERNFIT_LAMBDA_INLINE { result.part[k] = make(k); });
    return result;
  }
  static KERNFIT_INLINE Vectors all(double value) {
    return from([&](size_t) KERNFIT_LAMBDA_INLINE { return Batch(value); });
  }
  static KERNFIT_INLINE Vectors load(const double* data) {
    return from([&](size_t k)
                    KERNFIT_LAMBDA_INLINE { return Batch::load_unaligned(data + k * kWidth); });
  }
  /// Lane by lane, since gather instructions are slower than that on many CPUs.
  static KERNFIT_INLINE Vectors look_up(const double* table, const std::int32_t* places) {
    return from([&](size_t k) KERNFIT_LAMBDA_INLINE {
      return [&]<size_t... Lane>(std::index_sequence<Lane...>) KERNFIT_LAMBDA_INLINE {
        return Batch(table[places[k * kWidth + Lane]]...);
      }(std::make_index_sequence<kWidth>{});
    });
  }
  KERNFIT_INLINE void store(double* data) const {
    unrolled<Count>([&](size_t k)
                        KERNFIT_LAMBDA_INLINE { part[k].store_unaligned(data + k * kWidth); });
  }
};

template <size_t Count>
KERNFIT_INLINE Batch part_of(const Vectors<Count>& x, size_t k) {
  return x.part[k];
}
KERNFIT_INLINE Batch part_of(double x, size_t /*k*/) { return {x}; }

/// Defines `name` on Vectors; later arguments may be numbers. `a`, `b` and `c` are their parts.
#define KERNFIT_PARTWISE(name, expression)                                              \
  template <size_t Count, class B = double, class C = double>                           \
  KERNFIT_INLINE Vectors<Count> name(const Vectors<Count>& x, const B& y = 0.0,         \
                                     const C& z = 0.0) {                                \
    return Vectors<Count>::from([&](size_t k) KERNFIT_LAMBDA_INLINE {                   \
      [[maybe_unused]] const Batch a = x.part[k], b = part_of(y, k), c = part_of(z, k); \
      return (expression);                                                              \
    });                                                                                 \
  }
KERNFIT_PARTWISE(plus, a + b)
KERNFIT_PARTWISE(minus, a - b)
KERNFIT_PARTWISE(times, (a * b))
KERNFIT_PARTWISE(over, a / b)
KERNFIT_PARTWISE(taken_from, b - a)
KERNFIT_PARTWISE(fma, xsimd::fma(a, b, c))
KERNFIT_PARTWISE(fnma, xsimd::fnma(a, b, c))
KERNFIT_PARTWISE(max, xsimd::max(a, b))
KERNFIT_PARTWISE(min, xsimd::min(a, b))
KERNFIT_PARTWISE(abs, xsimd::abs(a))
KERNFIT_PARTWISE(sqrt, xsimd::sqrt(a))
KERNFIT_PARTWISE(exp, xsimd::exp(a))
KERNFIT_PARTWISE(log, xsimd::log(a))
KERNFIT_PARTWISE(floor, xsimd::floor(a))
KERNFIT_PARTWISE(sign, xsimd::sign(a))
/// The last argument where the first two compare so, and 0 elsewhere.
KERNFIT_PARTWISE(if_at_most, xsimd::select(a <= b, c, Batch(0.0)))
KERNFIT_PARTWISE(if_above, xsimd::select(a > b, c, Batch(0.0)))
KERNFIT_PARTWISE(if_unequal, xsimd::select(a != b, c, Batch(0.0)))
KERNFIT_PARTWISE(unless_at_most, xsimd::select(a <= b, Batch(0.0), c))
#undef KERNFIT_PARTWISE

template <size_t Count, class B>
KERNFIT_INLINE Vectors<Count> operator+(const Vectors<Count>& a, const B& b) {
  return plus(a, b);
}
template <size_t Count, class B>
KERNFIT_INLINE Vectors<Count> operator-(const Vectors<Count>& a, const B& b) {
  return minus(a, b);
}
template <size_t Count>
KERNFIT_INLINE Vectors<Count> operator-(double a, const Vectors<Count>& b) {
  return taken_from(b, a);
}
template <size_t Count, class B>
KERNFIT_INLINE Vectors<Count> operator*(const Vectors<Count>& a, const B& b) {
  return times(a, b);
}
template <size_t Count, class B>
KERNFIT_INLINE Vectors<Count> operator/(const Vectors<Count>& a, const B& b) {
  return over(a, b);
}

/// The polynomial with these coefficients, lowest first.
template <size_t Count, size_t Size>
KERNFIT_INLINE Vectors<Count> horner(const Vectors<Count>& x, const double (&coefficients)[Size]) {
  auto sum = Vectors<Count>::all(coefficients[Size - 1]);
  unrolled<Size - 1>([&](size_t k)
                         KERNFIT_LAMBDA_INLINE { sum = fma(sum, x, coefficients[Size - 2 - k]); });
  return sum;
}

/// Swaps the lanes of `x` that have a bit of their number set with those of `y` that do not.
template <size_t Bit, size_t... Lane>
KERNFIT_INLINE void exchange(Batch& x, Batch& y, std::index_sequence<Lane...> /*lanes*/) {
  using Arch = Batch::arch_type;
  const Batch low = xsimd::shuffle(
      x, y,
      xsimd::batch_constant<std::uint64_t, Arch, (Lane & Bit ? kWidth + Lane - Bit : Lane)...>{});
  y = xsimd::shuffle(
      x, y,
      xsimd::batch_constant<std::uint64_t, Arch, (Lane & Bit ? kWidth + Lane : Lane + Bit)...>{});
  x = low;
}

/// Transposes kWidth vectors. For eight lanes, xsimd's own goes through memory.
template <size_t Bit = 1>
KERNFIT_INLINE void transpose(Batch* rows) {
  if constexpr (Bit < kWidth) {
    unrolled<kWidth>([&](size_t k) KERNFIT_LAMBDA_INLINE {
      if ((k & Bit) == 0) exchange<Bit>(rows[k], rows[k | Bit], std::make_index_sequence<kWidth>{});
    });
    transpose<2 * Bit>(rows);
  }
}

/// A vector whose lanes add up to the dot product.
template <size_t Count>
KERNFIT_INLINE Batch lane_products(const Vectors<Count>& a, const Vectors<Count>& b) {
  Batch sum = a.part[0] * b.part[0];
  unrolled<Count - 1>(
      [&](size_t k) KERNFIT_LAMBDA_INLINE { sum = xsimd::fma(a.part[k + 1], b.part[k + 1], sum); });
  return sum;
}

/// A bit for each lane in which `x` is at most `limit`; never for NaN.
template <size_t Count, class Limit>
KERNFIT_INLINE std::uint64_t bits_at_most(const Vectors<Count>& x, const Limit& limit) {
  std::uint64_t bits = 0;
  unrolled<Count>([&](size_t k) KERNFIT_LAMBDA_INLINE {
    bits |= (x.part[k] <= part_of(limit, k)).mask() << (k * kWidth);
  });
  return bits;
}

/// Stores whole numbers from 0 to below 2^31.
template <size_t Count, class Integer>
KERNFIT_INLINE void store_whole(const Vectors<Count>& x, Integer* out) {
  alignas(64) double whole[Count * kWidth];
  x.store(whole);
  for (size_t k = 0; k < Count * kWidth; ++k)
    out[k] = static_cast<Integer>(static_cast<std::int32_t>(whole[k]));
}

using Lanes = Vectors<4>;

KERNFIT_INLINE double total(const Lanes& x) {
  return xsimd::reduce_add((x.part[0] + x.part[1]) + (x.part[2] + x.part[3]));
}

}  // namespace
}  // namespace kernfit::simd
