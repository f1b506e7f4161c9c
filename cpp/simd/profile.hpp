#pragma once

/// The kernels, as functions of the squared distance.

#include <numbers>

#include "simd/lanes.hpp"

namespace kernfit::simd {
namespace {

constexpr double kLog2E = std::numbers::log2e;
constexpr double kHalfPi = std::numbers::pi / 2;

/// 2^x for x below 1000; 0 below -1022.5. Relative error 2e-12, or a rounding if Precise.
template <bool Precise, size_t Count>
KERNFIT_INLINE Vectors<Count> exp2(const Vectors<Count>& exponent) {
  // Chebyshev fits of (2^f - 1) / f on [-1/2, 1/2].
  constexpr double kShort[] = {1.0,
                               0.6931471805568324,
                               0.24022650695888503,
                               0.055504109063258665,
                               0.00961812913523614,
                               0.0013333478473685416,
                               0.00015403475186530786,
                               1.5303700711365693e-05,
                               1.325080551750225e-06};
  constexpr double kLong[] = {1.0,
                              0.6931471805599453,
                              0.24022650695910097,
                              0.0555041086648216,
                              0.009618129107606888,
                              0.0013333558146416936,
                              0.0001540353044173605,
                              1.525273382983612e-05,
                              1.321544258792169e-06,
                              1.0178062445845774e-07,
                              7.072585949269223e-09,
                              4.4549605981865186e-10};
  // Adding this leaves the biased, rounded exponent in the low bits.
  constexpr double kRounder = 0x1.8p52 + 1023;
  const auto x = max(exponent, -1023.0);
  const auto whole = x + kRounder;
  const auto fraction = x - (whole - kRounder);
  const auto scale = Vectors<Count>::from([&](size_t k) KERNFIT_LAMBDA_INLINE {
    return xsimd::bitwise_cast<double>(xsimd::bitwise_cast<std::uint64_t>(whole.part[k]) << 52);
  });
  if constexpr (Precise) {
    return horner(fraction, kLong) * scale;
  } else {
    return horner(fraction, kShort) * scale;
  }
}

template <class V>
KERNFIT_INLINE V raised(const V& base, int power) {
  if (power == 0) return V::all(1);
  V result = base;
  for (int k = 1; k < power; ++k) result = result * base;
  return result;
}

/// Power series in r^2 of cos(pi r / 2) / (1 - r^2), which keeps the zero at the edge exact, and of
/// (pi / 2) sin(pi r / 2) / r.
struct CosineSeries {
  static constexpr size_t kTerms = 11;
  double quotient[kTerms]{}, slope[kTerms]{};

  constexpr CosineSeries() {
    double term = 1;
    for (size_t k = 1; k < 2 * kTerms; ++k) {
      term *= -kHalfPi * kHalfPi / static_cast<double>((2 * k - 1) * 2 * k);
      for (size_t j = 0; j < k && j < kTerms; ++j) quotient[j] -= term;
      if (k <= kTerms) slope[k - 1] = -2 * static_cast<double>(k) * term;
    }
  }
};
constexpr CosineSeries kCosine;

/// 1 - r^inner, which is negative outside the support.
template <class V>
KERNFIT_INLINE V power_base(const Kernel& kernel, const V& r2, double edge) {
  if (kernel.inner == 2) return edge - r2;
  return kernel.inner == 1 ? edge - sqrt(r2) : edge - r2 * sqrt(r2);
}

template <class V>
KERNFIT_INLINE V profile(const Kernel& kernel, const V& r2, double edge) {
  switch (kernel.family) {
    case Family::power:
      if (kernel.outer == 0) return if_at_most(r2, 1.0, 1.0);
      return raised(max(power_base(kernel, r2, edge), 0.0), kernel.outer);
    case Family::cosine:
      return raised(max(edge - r2, 0.0) * horner(min(r2, 1.0), kCosine.quotient), kernel.outer);
    case Family::gaussian:
      return exp2<true>(r2 * (-kLog2E / 2 * kernel.outer));
    default:
      return exp2<true>(sqrt(r2) * (-kLog2E * kernel.outer));
  }
}

/// -K'(r) / r, taken as 0 where K has no derivative.
inline Lanes slope_profile(const Kernel& kernel, const Lanes& r2) {
  if (kernel.family == Family::gaussian) return profile(kernel, r2, 1);
  if (kernel.family == Family::cosine) return if_above(1.0 - r2, 0.0, horner(r2, kCosine.slope));
  const Lanes r = sqrt(r2);
  const Lanes per_r = if_above(r2, 0.0, Lanes::all(1) / r);
  if (kernel.family == Family::exponential) return profile(kernel, r2, 1) * per_r;
  if (kernel.outer == 0) return Lanes::all(0);
  const Lanes base = power_base(kernel, r2, 1);
  const Lanes inner = kernel.inner == 1 ? per_r : raised(r, kernel.inner - 2);
  const double factor = kernel.inner * kernel.outer;
  return if_above(base, 0.0, raised(base, kernel.outer - 1) * inner * factor);
}

/// The integral of K from r to infinity, with relative accuracy up to the edge.
inline Lanes tail_profile(const Kernel& kernel, const Lanes& r2) {
  if (kernel.family == Family::exponential) return profile(kernel, r2, 1);
  const Lanes r = min(sqrt(r2), 40.0);
  if (kernel.family == Family::gaussian) {
    // A Chebyshev fit of 1 + r times Mills' ratio, in (r - 5) / (r + 5), for r up to 40.
    constexpr double kMills[] = {
        1.1568486282918946,      -0.2294875382521135,    0.0777815988687552,
        0.02507217930166957,     -0.06617760078001313,   0.061505045839232206,
        -0.03802659216724148,    0.01634823129621999,    -0.004201290521409951,
        1.953049420669105e-05,   0.00045704507213429685, -0.00013437341693300388,
        -2.4810060457200764e-05, 2.2706305975126677e-05, -1.66568631900845e-07,
        -3.269139906295844e-06,  3.0651244506755494e-07, 4.793850714655945e-07,
        -5.406265075207721e-08,  -6.600576816872284e-08, 4.042967757143865e-09,
        5.5046381740114145e-09};
    return profile(kernel, r2, 1) * horner((r - 5.0) / (r + 5.0), kMills) / (r + 1.0);
  }
  const Lanes rest = max(1.0 - r, 0.0);
  if (kernel.family == Family::cosine) {
    const Lanes sine = rest * horner(rest * rest * 0.25, kCosine.slope) / (2 * kHalfPi);
    return sine * sine * (2 / kHalfPi);
  }
  // The Gauss-Legendre rule with five nodes on [0, 1], exact up to degree 9.
  constexpr double kNodes[] = {0.046910077030668004, 0.23076534494715845, 0.5, 0.7692346550528415,
                               0.953089922969332};
  constexpr double kWeights[] = {0.11846344252809454, 0.23931433524968324, 0.28444444444444444,
                                 0.23931433524968324, 0.11846344252809454};
  Lanes sum = Lanes::all(0);
  for (size_t k = 0; k < 5; ++k) {
    // 1 - x^inner is (1 - x) (1 + x + ...), whose first factor is known without cancellation.
    const Lanes to_edge = rest * kNodes[k];
    Lanes series = Lanes::all(1);
    for (int j = 1; j < kernel.inner; ++j) series = fma(series, 1.0 - to_edge, 1.0);
    sum = fma(raised(to_edge * series, kernel.outer), kWeights[k], sum);
  }
  return sum * rest;
}

/// The kernel or its variant at the differences `u(axis)`, in a window that may be stretched.
template <class Difference>
KERNFIT_INLINE Lanes weight(const Kernel& kernel, size_t dims, Difference u,
                            const Lanes* stretch_squared, double edge) {
  const bool is_radial = kernel.metric == Metric::euclidean;
  Lanes result = Lanes::all(1);
  for (size_t axis = 0; axis < dims;) {
    const bool is_special = kernel.variant != Variant::plain && (is_radial || axis == kernel.axis);
    Lanes r2 = Lanes::all(0);
    for (const size_t end = is_radial ? dims : axis + 1; axis < end; ++axis) {
      const Lanes difference = u(axis);
      r2 = r2 + difference * difference;
    }
    if (stretch_squared != nullptr) r2 = r2 / *stretch_squared;
    if (!is_special) {
      result = result * profile(kernel, r2, edge);
    } else if (kernel.variant == Variant::tail) {
      result = tail_profile(kernel, r2) * sign(u(0));
    } else {
      result = result * slope_profile(kernel, r2) * u(kernel.axis);
      if (stretch_squared != nullptr) result = result / *stretch_squared;
    }
  }
  return result;
}

inline void weigh(const Kernel& kernel, size_t dims, const double* u, size_t stride, size_t count,
                  const double* stretch_squared, double* weights) {
  for (size_t i = 0; i < count; i += Lanes::kSize) {
    const auto difference = [&](size_t axis) { return Lanes::load(u + axis * stride + i); };
    const Lanes stretch = Lanes::load(stretch_squared + i);
    weight(kernel, dims, difference, &stretch, 1).store(weights + i);
  }
}

}  // namespace
}  // namespace kernfit::simd
