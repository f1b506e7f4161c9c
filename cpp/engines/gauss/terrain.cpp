#include "engines/gauss/terrain.hpp"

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

constexpr size_t kBins = 32;
/// Of the points on its lesser side, the most that a valley's bin holds. Flat data have 2 / kBins.
constexpr double kValleyShare = 0.02;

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

std::vector<Point> sample_of(const Sources& sources, size_t count) {
  std::vector<Point> sample(std::min(count, sources.size()));
  for (size_t k = 0; k < sample.size(); ++k) {
    std::copy_n(sources.index->row(sampled_row(k, sample.size(), sources.size())), sources.dims(),
                sample[k].begin());
  }
  return sample;
}

bool has_cliffs(const Sources& sources, double height) {
  const double size = real(sources.size());
  if (size < height) return false;
  std::vector<Point> sample = sample_of(
      sources, static_cast<size_t>(std::min(real(kLeastCrowd) * size / height, real(kMostSample))));
  for (size_t axis = 0; axis < sources.dims(); ++axis) {
    const double unit = deviation(sources, axis);
    for (Point& point : sample) point[axis] /= unit;
  }
  for (size_t k = 0; k < sample.size(); k += ceil_div(sample.size(), kProbes)) {
    if (!holds(sample, kLeastCrowd, sample[k], kTop)) continue;
    // Long tails leave no side of so tall a peak empty, but they do its corners.
    if (holds(sample, sample.size() / 2, sample[k], kTop)) return true;
    for (size_t face = 0; face < 2 * sources.dims(); ++face) {
      Point beside = sample[k];
      beside[face / 2] += (face % 2 == 0 ? -1 : 1) * (kTop + kFoot);
      if (!holds(sample, 1, beside, kFoot)) return true;
    }
  }
  return false;
}

std::optional<Cut> find_valley(std::span<const Point> points, const Point& low, const Point& high) {
  std::optional<Cut> valley;
  double least = kValleyShare;
  for (size_t axis = 0; axis < low.size() && points.size() > 2 * kLeastCrowd; ++axis) {
    const double scale = real(kBins) / (high[axis] - low[axis]);
    if (!std::isnormal(scale)) continue;
    std::array<double, kBins + 1> counts{};
    for (const Point& point : points)
      ++counts.at(static_cast<size_t>((point[axis] - low[axis]) * scale));
    // Bins count less with their distance, which finds the middle of a gap.
    std::array<double, kBins + 1> from_above{};
    for (size_t bin = kBins; bin-- > 0;)
      from_above[bin] = (from_above[bin + 1] + counts[bin + 1]) / 4;
    double from_below = 0;
    double below = 0;
    for (size_t bin = 0; bin < kBins; below += counts[bin++]) {
      const double lesser = std::min(below, real(points.size()) - below - counts[bin]);
      const double near = 0.6 * (from_below + counts[bin] + from_above[bin]);
      if (lesser >= kLeastCrowd && near < least * lesser) {
        least = near / lesser;
        valley = {axis, low[axis] + (real(bin) + 0.5) / scale};
      }
      from_below = (from_below + counts[bin]) / 4;
    }
  }
  return valley;
}

}  // namespace kernfit::gauss
