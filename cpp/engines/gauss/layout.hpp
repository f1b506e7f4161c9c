#pragma once

#include <array>

#include "engines/gauss/design.hpp"
#include "engines/request.hpp"

namespace kernfit::gauss {

/// A box whose queries one lattice answers.
struct Region {
  std::array<double, simd::kMaxLatticeDims> low{}, high{};
};

/// The regions worth a lattice, and in nanoseconds what they cost. Memory then follows the occupied
/// space: far clusters get a lattice each, and sparse outliers none.
struct Layout {
  std::vector<Region> regions;
  double build_cost = 0;
  /// Per query, with those that fall outside every region.
  double query_cost = 0;
};

/// Points this many standard deviations beyond a region are still spread to its lattice.
inline constexpr double kHalo = 11;

/// The standard deviation of the kernel along an axis, in the data's units.
double deviation(const Sources& sources, size_t axis);

Layout lay_out(const Sources& sources, const Terms& terms, const Design& design, size_t n_queries);

}  // namespace kernfit::gauss
