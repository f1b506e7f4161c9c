#pragma once

/// Each point's window, added to the nodes of a grid that it covers.

#include "simd/profile.hpp"

namespace kernfit::simd {
namespace {

/// The squared differences between a coordinate and a vector of nodes, rounded as in the
/// definition.
KERNFIT_INLINE Vectors<1> squares_from(double x, const double* nodes, double bandwidth) {
  const auto u = (x - Vectors<1>::load(nodes)) / bandwidth;
  return u * u;
}

/// A strip of Parts vectors along the last axis, through each row of one plane of a window.
struct Strip {
  double outer;  ///< the square on the axis before the plane's, or 0
  const double* across;
  const double* along;
  size_t n_rows, row_stride;
};

template <size_t Parts, class Profile>
KERNFIT_INLINE void stamp_strip(const Strip& strip, Profile profile, double value, double* sums) {
  using V = Vectors<Parts>;
  const V along = V::load(strip.along);
  for (size_t row = 0; row < strip.n_rows; ++row, sums += strip.row_stride)
    fma(profile(along + (strip.outer + strip.across[row])), value, V::load(sums)).store(sums);
}

template <size_t Dims, class Profile>
void stamp_points(const Stamps task, Profile profile) {
  constexpr size_t kLast = Dims - 1;
  for (size_t i = 0; i < task.count; ++i) {
    size_t counts[Dims];
    double* corner = task.sums;
    unrolled<Dims>([&](size_t axis) KERNFIT_LAMBDA_INLINE {
      const auto [first, count] = task.spans[axis * kStage + i];
      counts[axis] = count;
      corner += first * task.strides[axis];
      for (size_t k = 0; k < count; k += kWidth) {
        squares_from(task.rows[i * Dims + axis], task.nodes[axis] + first + k, task.bandwidth[axis])
            .store(task.squares[axis] + k);
      }
    });
    for (size_t plane = 0; plane < (Dims == 3 ? counts[0] : 1); ++plane) {
      for (size_t k = 0; k < counts[kLast]; k += Lanes::kSize) {
        const Strip strip{Dims == 3 ? task.squares[0][plane] : 0, task.squares[kLast - 1],
                          task.squares[kLast] + k, counts[kLast - 1], task.strides[kLast - 1]};
        const size_t rest = counts[kLast] - k;
        for (size_t c = 0; c < task.columns; ++c) {
          const double value = task.values[c * kStage + i];
          double* sums = corner + c * task.column_stride + plane * task.strides[0] + k;
          if (rest <= kWidth) {
            stamp_strip<1>(strip, profile, value, sums);
          } else if (rest <= 2 * kWidth) {
            stamp_strip<2>(strip, profile, value, sums);
          } else if (rest <= 3 * kWidth) {
            stamp_strip<3>(strip, profile, value, sums);
          } else {
            stamp_strip<4>(strip, profile, value, sums);
          }
        }
      }
    }
  }
}

inline void stamp(const Stamps& task) {
  const auto with_profile = [&](auto profile) {
    if (task.dims == 2) stamp_points<2>(task, profile);
    if (task.dims == 3) stamp_points<3>(task, profile);
  };
  // With constants for the commonest kernels, their loops have no branch.
  const auto with_power = [&]<int Outer>(std::integral_constant<int, Outer>) {
    with_profile([](const auto& r2)
                     KERNFIT_LAMBDA_INLINE { return profile(Kernel{.outer = Outer}, r2, 1); });
  };
  const Kernel kernel = task.kernel;
  const bool is_quadratic = kernel.family == Family::power && kernel.inner == 2;
  if (is_quadratic && kernel.outer == 1) return with_power(std::integral_constant<int, 1>{});
  if (is_quadratic && kernel.outer == 2) return with_power(std::integral_constant<int, 2>{});
  with_profile([kernel](const auto& r2) KERNFIT_LAMBDA_INLINE { return profile(kernel, r2, 1); });
}

}  // namespace
}  // namespace kernfit::simd
