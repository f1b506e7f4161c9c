#pragma once

#include <array>

#include "engines/gauss/design.hpp"
#include "engines/gauss/narrow_axis.hpp"

namespace kernfit::gauss {

/// A box whose queries one lattice answers.
struct Region {
  std::array<double, simd::kMaxLatticeDims> low{}, high{};
  /// Of the points, roughly.
  double share = 0;
};

/// The regions worth a lattice, and in nanoseconds what they cost. Memory then follows the occupied
/// space: far clusters get a lattice each, and sparse outliers none.
struct Layout {
  const Design* design = nullptr;
  std::vector<Region> regions;
  double build_cost = 0;
  /// Per query, with those that fall outside every region.
  double query_cost = 0;
  /// Of the memory that lattices may take.
  double memory_share = 0;

  /// False if the lattices fit in memory only one at a time.
  [[nodiscard]] bool fits_at_once() const { return memory_share <= 1; }
};

/// Points this many standard deviations beyond a region are still spread to its lattice.
inline constexpr double kHalo = 11;

/// The ends of a region's lattice along an axis. It needs no halo beyond the box of the `points`.
std::pair<double, double> with_halo(const Sources& sources, const Region& region,
                                    const Region& points, size_t axis);

Layout lay_out(const Sources& sources, const Terms& terms, const Design& design, size_t n_queries);

}  // namespace kernfit::gauss
