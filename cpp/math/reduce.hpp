#pragma once

/// Reductions in several chains at once, which compilers turn into vector code.

#include <array>
#include <cmath>
#include <utility>

#include "base/buffer.hpp"

namespace kernfit {

template <class Term, class Combine>
double reduce(size_t count, double start, Term term, Combine combine) {
  constexpr size_t kChains = 8;
  std::array<double, kChains> chains{};
  chains.fill(start);
  const size_t whole = count / kChains * kChains;
  for (size_t i = 0; i < whole; i += kChains) {
    for (size_t k = 0; k < kChains; ++k) chains[k] = combine(chains[k], term(i + k));
  }
  for (size_t i = whole; i < count; ++i) start = combine(start, term(i));
  for (size_t k = 0; k < kChains / 2; ++k) chains[k] = combine(chains[k], chains[k + kChains / 2]);
  return combine(start, combine(combine(chains[0], chains[2]), combine(chains[1], chains[3])));
}

template <class Term>
double sum_of(size_t count, Term term) {
  return reduce(count, 0, term, [](double a, double b) { return a + b; });
}

inline double dot(const double* a, const double* b, size_t count) {
  return sum_of(count, [=](size_t i) { return a[i] * b[i]; });
}

inline double absolute_sum(const double* x, size_t count) {
  return sum_of(count, [=](size_t i) { return std::abs(x[i]); });
}

/// The least and the greatest of `count` terms.
template <class Term>
std::pair<double, double> range_of(size_t count, Term term) {
  return {reduce(count, kInfinity, term, [](double a, double b) { return a < b ? a : b; }),
          reduce(count, -kInfinity, term, [](double a, double b) { return a > b ? a : b; })};
}

/// Of values `step` apart.
inline std::pair<double, double> range_of(const double* x, size_t count, size_t step = 1) {
  return range_of(count, [=](size_t i) { return x[i * step]; });
}

}  // namespace kernfit
