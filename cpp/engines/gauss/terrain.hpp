#pragma once

/// What a sample shows of where the points are dense, and where they are not.

#include <optional>

#include "engines/request.hpp"

namespace kernfit::gauss {

using Point = std::array<double, simd::kMaxLatticeDims>;

/// Axes past the last are 0.
std::vector<Point> sample_of(const Sources& sources, size_t count);

/// Whether `height` points lie within a few standard deviations, and are most of all or have none
/// just beside them. A lattice's error fades more slowly than the kernel, so queries below such a
/// cliff miss.
bool has_cliffs(const Sources& sources, double height);

struct Cut {
  size_t axis;
  double at;
};

/// A plane that parts clusters and passes through few points. `low` and `high` are their box.
std::optional<Cut> find_valley(std::span<const Point> points, const Point& low, const Point& high);

}  // namespace kernfit::gauss
