#pragma once

/// Passes over plain arrays.

#include "simd/lanes.hpp"

namespace kernfit::simd {
namespace {

inline void log(double* values, size_t count) {
  for (size_t i = 0; i < count; i += kWidth)
    xsimd::log(Batch::load_unaligned(values + i)).store_unaligned(values + i);
}

inline bool copy_and_bound(const double* in, size_t count, size_t period, double* out, double* low,
                           double* high) {
  // Zero times x is 0 for every finite x, and NaN for the rest.
  Lanes probes = Lanes::all(0);
  size_t i = 0;
  for (; i + period <= count; i += period) {
    for (size_t k = 0; k < period; k += Lanes::kSize) {
      const Lanes x = Lanes::load(in + i + k);
      if (out != nullptr) x.store(out + i + k);
      min(Lanes::load(low + k), x).store(low + k);
      max(Lanes::load(high + k), x).store(high + k);
      probes = fma(x, 0.0, probes);
    }
  }
  double probe = total(probes);
  for (size_t k = 0; i + k < count; ++k) {
    const double x = in[i + k];
    if (out != nullptr) out[i + k] = x;
    low[k] = x < low[k] ? x : low[k];
    high[k] = x > high[k] ? x : high[k];
    probe += x * 0;
  }
  return probe == 0;
}

}  // namespace
}  // namespace kernfit::simd
