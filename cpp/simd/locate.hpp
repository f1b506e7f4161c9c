#pragma once

/// From coordinates to cells, and offsets within them.

#include <limits>

#include "simd/lanes.hpp"

namespace kernfit::simd {
namespace {

constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();
constexpr std::uint64_t kAllLanes = (std::uint64_t{1} << Lanes::kSize) - 1;

/// Values `step` apart as a row that whole vectors can load: in place, or else in `space`.
KERNFIT_INLINE const double* as_row(const double* x, size_t step, size_t count, double* space) {
  if (step == 1 && count % Lanes::kSize == 0) return x;
  with_small_constant(step, [&](auto constant_step) {
    for (size_t i = 0; i < count; ++i) space[i] = x[i * constant_step];
  });
  for (size_t i = count; i % Lanes::kSize != 0; ++i) space[i] = space[0];
  return space;
}

inline void locate(const Frame& frame, const size_t* extent, const double* rows, Located& located,
                   std::uint32_t* outside) {
  const size_t count = located.count;
  for (size_t axis = 0; axis < frame.dims; ++axis) {
    double* offsets = located.offsets[axis];
    const double* coordinates = as_row(rows + axis, frame.dims, count, offsets);
    const double origin = frame.origin[axis];
    const double inverse_step = frame.inverse_step[axis];
    const double first_cell = frame.first_cell[axis];
    const auto last = static_cast<double>(extent[axis] - 1);
    for (size_t i = 0; i < count; i += Lanes::kSize) {
      const Lanes x = Lanes::load(coordinates + i) - origin;
      const Lanes cell = floor(x * inverse_step);
      fma(x, inverse_step, -0.5 - cell).store(offsets + i);
      const Lanes own = cell - first_cell;
      const Lanes clamped = min(max(own, 0.0), last);
      store_whole(clamped, located.cells[axis] + i);
      const Lanes beyond = abs(own - clamped);
      outside[i / kLanes] |=
          static_cast<std::uint32_t>((bits_at_most(beyond, 0.0) ^ kAllLanes) << i % kLanes);
    }
  }
}

inline bool locate_by_combs(const Combs& shared_combs, const double* middles, const double* x,
                            size_t step, Located& located) {
  const Combs combs = shared_combs;
  const size_t count = located.count;
  double* offsets = located.offsets[0];
  const double* coordinates = as_row(x, step, count, offsets);
  std::uint64_t sure = kAllLanes;
  for (size_t i = 0; i < count; i += Lanes::kSize) {
    const Lanes value = Lanes::load(coordinates + i);
    Lanes cell = Lanes::all(static_cast<double>(combs.count));
    Lanes off_centre = Lanes::all(0);
    for (size_t k = 0; k < combs.count; ++k) {
      const Lanes place =
          min(max((value - combs.first[k]) * combs.inverse_step, -0.5), combs.teeth - 0.5);
      const Lanes tooth = floor(place);
      cell = cell + tooth;
      off_centre = max(off_centre, abs(place - tooth - 0.5));
    }
    store_whole(cell, located.cells[0] + i);
    sure &= bits_at_most(off_centre, 0.5 - combs.margin);
    (value + unless_at_most(off_centre, 0.5 - combs.margin, kUnknown)).store(offsets + i);
  }
  for (size_t i = 0; i < count; i += Lanes::kSize) {
    const Lanes middle = Lanes::look_up(middles, located.cells[0] + i);
    ((Lanes::load(offsets + i) - middle) * combs.inverse_bandwidth).store(offsets + i);
  }
  return sure == kAllLanes;
}

}  // namespace
}  // namespace kernfit::simd
