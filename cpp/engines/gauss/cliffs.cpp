#include "engines/gauss/cliffs.hpp"

#include <cmath>

#include "engines/gauss/narrow_axis.hpp"

namespace kernfit::gauss {
namespace {

/// Fewer points of the sample have an empty box beside them by chance.
constexpr size_t kLeastCrowd = 20;
constexpr size_t kMostSample = 1024;
constexpr size_t kProbes = 64;
/// Half the sides of two boxes that touch, in standard deviations.
constexpr double kTop = 3;
constexpr double kFoot = 4;

using Point = std::array<double, simd::kMaxLatticeDims>;

bool holds(std::span<const Point> sample, size_t count, const Point& centre, double half_side) {
  for (const Point& point : sample) {
    double distance = 0;
    for (size_t axis = 0; axis < point.size(); ++axis)
      distance = std::max(distance, std::abs(point[axis] - centre[axis]));
    count -= distance <= half_side ? 1 : 0;
    if (count == 0) return true;
  }
  return false;
}

}  // namespace

bool has_cliffs(const Sources& sources, double height) {
  const double size = real(sources.size());
  if (size < height) return false;
  std::vector<Point> sample(
      static_cast<size_t>(std::min({real(kLeastCrowd) * size / height, real(kMostSample), size})));
  for (size_t k = 0; k < sample.size(); ++k) {
    const double* row = sources.index->row(sampled_row(k, sample.size(), sources.size()));
    for (size_t axis = 0; axis < sources.dims(); ++axis)
      sample[k][axis] = row[axis] / deviation(sources, axis);
  }
  for (size_t k = 0; k < sample.size(); k += ceil_div(sample.size(), kProbes)) {
    if (!holds(sample, kLeastCrowd, sample[k], kTop)) continue;
    for (size_t face = 0; face < 2 * sources.dims(); ++face) {
      Point beside = sample[k];
      beside[face / 2] += (face % 2 == 0 ? -1 : 1) * (kTop + kFoot);
      if (!holds(sample, 1, beside, kFoot)) return true;
    }
  }
  return false;
}

}  // namespace kernfit::gauss
