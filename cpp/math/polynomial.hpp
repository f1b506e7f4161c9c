#pragma once

#include <cmath>
#include <numbers>
#include <vector>

#include "base/buffer.hpp"
#include "math/kernel.hpp"

namespace kernfit {

/// Node k of `count` Chebyshev nodes on [-1, 1].
inline double chebyshev_node(size_t k, size_t count) {
  return -std::cos(std::numbers::pi * (real(k) + 0.5) / real(count));
}

/// Turns values at `nodes` into the coefficients of the polynomial through them, lowest first.
inline void interpolate(const std::vector<double>& nodes, std::vector<double>& values) {
  const size_t count = nodes.size();
  for (size_t k = 1; k < count; ++k) {
    for (size_t i = count - 1; i >= k; --i) {
      values[i] = (values[i] - values[i - 1]) / (nodes[i] - nodes[i - k]);
    }
  }
  for (size_t k = count - 1; k-- > 0;) {
    for (size_t i = k; i + 1 < count; ++i) values[i] -= nodes[k] * values[i + 1];
  }
}

/// The coefficients in u of a kernel of the power family, on the side of 0 that has this sign.
inline std::vector<double> piece_coefficients(const Kernel& kernel, double sign) {
  const auto inner = static_cast<size_t>(kernel.inner);
  const auto outer = static_cast<size_t>(kernel.outer);
  std::vector<double> coefficients(inner * outer + 1);
  double term = 1;
  for (size_t k = 0; k <= outer; ++k) {
    coefficients[k * inner] = term;
    term *= (inner % 2 == 1 ? -sign : -1) * real(outer - k) / real(k + 1);
  }
  return coefficients;
}

/// Where a kernel's pieces begin and end: a point is before cut k if x - q < cuts[k]. Points of
/// weight 0 on the edge are outside, so that an empty window's sum is exactly 0.
inline std::vector<double> piece_cuts(const Kernel& kernel, double reach) {
  if (is_uniform(kernel)) return {-reach, std::nextafter(reach, kInfinity)};
  if (has_kink(kernel)) return {std::nextafter(-reach, 0.0), 0, reach};
  return {std::nextafter(-reach, 0.0), reach};
}

/// The most that the terms of such a piece add up to in size, up to a distance from its origin.
inline double piece_size(const Kernel& kernel, double distance) {
  return std::pow(1 + std::pow(distance, kernel.inner), kernel.outer);
}

/// Turns p(u) into p(u + offset), for `lanes` polynomials side by side, rows `stride` apart.
inline void shift_polynomials(double* coefficients, size_t count, const double* offsets,
                              size_t lanes, size_t stride) {
  for (size_t k = 0; k + 1 < count; ++k) {
    for (size_t i = count - 1; i > k; --i) {
      double* lower = coefficients + (i - 1) * stride;
      for (size_t lane = 0; lane < lanes; ++lane)
        lower[lane] += offsets[lane] * lower[stride + lane];
    }
  }
}

}  // namespace kernfit
