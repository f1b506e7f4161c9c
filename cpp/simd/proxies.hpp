#pragma once

/// Moves points' values onto a tensor grid, each in proportion to its Lagrange basis there.

#include "simd/lanes.hpp"

namespace kernfit::simd {
namespace {

/// Basis k is the product of (x - node j) over the nodes before k, times that over those after.
inline void fill_basis(const ProxyAxis& axis, const double* points, size_t size, double* basis) {
  for (size_t i = 0; i < size; i += Lanes::kSize) {
    const Lanes x = Lanes::load(points + i);
    Lanes product = Lanes::all(1);
    for (size_t k = 0; k < axis.count; ++k) {
      (product * axis.weights[k]).store(basis + k * kProxyBatch + i);
      product = product * ((x - axis.nodes[k]) * axis.scale);
    }
    product = Lanes::all(1);
    for (size_t k = axis.count; k-- > 0;) {
      double* row = basis + k * kProxyBatch + i;
      (product * Lanes::load(row)).store(row);
      product = product * ((x - axis.nodes[k]) * axis.scale);
    }
  }
}

/// Adds to `out` the dot products of `weights` with each of `count` rows.
inline void add_dots(const double* weights, const double* rows, size_t count, size_t size,
                     double* out) {
  constexpr size_t kRows = 8;
  for (size_t first = 0; first < count; first += kRows) {
    with_small_constant<kRows>(count - first < kRows ? count - first : kRows, [&](auto taken) {
      if constexpr (!std::is_same_v<decltype(taken), size_t>) {
        auto sums = Vectors<taken>::all(0);
        for (size_t i = 0; i < size; i += kWidth) {
          const Batch weight = Batch::load_unaligned(weights + i);
          unrolled<taken>([&](size_t k) KERNFIT_LAMBDA_INLINE {
            const Batch row = Batch::load_unaligned(rows + (first + k) * kProxyBatch + i);
            sums.part[k] = xsimd::fma(weight, row, sums.part[k]);
          });
        }
        unrolled<taken>([&](size_t k) KERNFIT_LAMBDA_INLINE {
          out[first + k] += xsimd::reduce_add(sums.part[k]);
        });
      }
    });
  }
}

/// `weights` is a row of values times the basis of earlier axes. Returns the end of its output.
inline double* add_by_axes(const ProxyAxis* axes, size_t dims, const double* basis, double* weights,
                           size_t size, double* out) {
  const size_t count = axes->count;
  if (dims == 1) {
    add_dots(weights, basis, count, size, out);
    return out + count;
  }
  double* product = weights + kProxyBatch;
  for (size_t k = 0; k < count; ++k) {
    for (size_t i = 0; i < size; i += Lanes::kSize)
      (Lanes::load(weights + i) * Lanes::load(basis + k * kProxyBatch + i)).store(product + i);
    out = add_by_axes(axes + 1, dims - 1, basis + count * kProxyBatch, product, size, out);
  }
  return out;
}

inline void add_to_proxies(const Proxies& proxies, const Run& run) {
  double* row = proxies.scratch;
  double* const basis = row + proxies.dims * kProxyBatch;
  for (size_t done = 0; done < run.count; done += kProxyBatch) {
    const size_t count = run.count - done < kProxyBatch ? run.count - done : kProxyBatch;
    const size_t size = (count + Lanes::kSize - 1) / Lanes::kSize * Lanes::kSize;
    const auto copy_to_row = [&](const double* from, double filler) {
      for (size_t i = 0; i < count; ++i) row[i] = from[done + i];
      for (size_t i = count; i < size; ++i) row[i] = filler;
    };
    for (size_t axis = 0, first = 0; axis < proxies.dims; first += proxies.axes[axis++].count) {
      copy_to_row(run.coordinates + axis * run.stride, proxies.axes[axis].nodes[0]);
      fill_basis(proxies.axes[axis], row, size, basis + first * kProxyBatch);
    }
    double* out = proxies.values;
    for (size_t column = 0; column < proxies.columns; ++column) {
      copy_to_row(run.values + column * run.stride, 0);
      out = add_by_axes(proxies.axes, proxies.dims, basis, row, size, out);
    }
  }
}

}  // namespace
}  // namespace kernfit::simd
