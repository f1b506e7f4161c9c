#pragma once

/// Passes over plain arrays.

#include "simd/lanes.hpp"

namespace kernfit::simd {
namespace {

inline void take_logs(double* values, size_t count) {
  for (size_t i = 0; i < count; i += Lanes::kSize) log(Lanes::load(values + i)).store(values + i);
}

inline void depths_to_weights(double* values, size_t count) {
  for (size_t i = 0; i < count; i += Lanes::kSize) {
    const Lanes depths = Lanes::load(values + i);
    if_above(kUnderflowDepth - depths, 0.0, exp(0.0 - depths)).store(values + i);
  }
}

inline void find_outside(const double* values, size_t chunks, size_t length, const double* low,
                         const double* high, std::uint64_t* bits) {
  constexpr size_t kRun = 16;
  for (size_t chunk = 0; chunk < chunks; ++chunk, values += length) {
    std::uint64_t inside = 0;
    for (size_t i = 0; i < length; i += kRun) {
      using Run = Vectors<kRun / kWidth>;
      const Run x = Run::load(values + i);
      inside |= bits_at_most(max(Run::load(low + i) - x, x - Run::load(high + i)), 0.0) << i;
    }
    bits[chunk] = ~inside & ((std::uint64_t{1} << length) - 1);
  }
}

inline std::uint64_t find_misses(const Tolerance& tolerance, const double* errors,
                                 const double* floors, size_t count) {
  std::uint64_t bits = 0;
  for (size_t i = 0; i < count; i += Lanes::kSize) {
    const Lanes error = Lanes::load(errors + i);
    const Lanes floor = Lanes::load(floors + i);
    const Lanes lost = max(if_above(floor, 0.0, tolerance.lost), tolerance.lost_without_floor);
    const Lanes atol = max(if_above(floor, error, tolerance.atol), tolerance.atol_if_maybe_empty);
    bits |= bits_at_most(fma(error, tolerance.growth, lost), fma(floor, tolerance.rtol, atol)) << i;
  }
  return ~bits & ((std::uint64_t{1} << count) - 1);
}

inline bool copy_and_bound(const double* in, size_t count, size_t period, double* out, double* low,
                           double* high) {
  // Zero times x is 0 for every finite x, and NaN for the rest.
  Lanes probes = Lanes::all(0);
  const size_t whole = count / period * period;
  const size_t run = 16 * period;
  for (size_t first = 0; first < whole; first += run) {
    const size_t end = first + run < whole ? first + run : whole;
    for (size_t k = 0; k < period; k += Lanes::kSize) {
      Lanes least = Lanes::load(low + k);
      Lanes most = Lanes::load(high + k);
      for (size_t i = first + k; i < end; i += period) {
        const Lanes x = Lanes::load(in + i);
        if (out != nullptr) x.store(out + i);
        least = min(least, x);
        most = max(most, x);
        probes = fma(x, 0.0, probes);
      }
      least.store(low + k);
      most.store(high + k);
    }
  }
  double probe = total(probes);
  for (size_t k = 0; whole + k < count; ++k) {
    const double x = in[whole + k];
    if (out != nullptr) out[whole + k] = x;
    low[k] = x < low[k] ? x : low[k];
    high[k] = x > high[k] ? x : high[k];
    probe += x * 0;
  }
  return probe == 0;
}

}  // namespace
}  // namespace kernfit::simd
