#include "engines/gauss/narrow_axis.hpp"

#include "engines/gauss/design.hpp"
#include "math/polynomial.hpp"

namespace kernfit::gauss {
namespace {

constexpr double kWidest = 1.4;  // standard deviations
/// The share of the data's range by which a query may lie outside it.
constexpr double kMargin = 0.15;

std::pair<double, double> cell_of(const Index& index, size_t axis) {
  const double margin = kMargin * (index.high()[axis] - index.low()[axis]);
  return {index.low()[axis] - margin, index.high()[axis] + margin};
}

}  // namespace

bool NarrowAxis::applies(const Sources& sources, size_t axis, size_t order) {
  const auto [low, high] = cell_of(*sources.index, axis);
  const bool has_room = high > sources.index->high()[axis] && high - low > 1e-290;
  return order > 0 && sources.dims() > 1 && has_room &&
         high - low <= kWidest * deviation(sources, axis);
}

NarrowAxes NarrowAxis::of(const Sources& sources, size_t order) {
  NarrowAxes axes;
  for (size_t axis = 0; axis < sources.dims(); ++axis) {
    const auto [low, high] = cell_of(*sources.index, axis);
    if (applies(sources, axis, order))
      axes.at(axis) = NarrowAxis(low, high, (high - low) / deviation(sources, axis), order);
  }
  return axes;
}

NarrowAxis::NarrowAxis(double low, double high, double width, size_t order)
    : low_(low),
      high_(high),
      width_(width),
      spreading_(kSize * kSize, 0),
      gathering_((order + 1) * kSize * kSize, 0),
      errors_(order + 1) {
  for (size_t k = 0; k < kSize; ++k) spreading_[k * kSize + k] = 1;
  std::vector<double> nodes(kSize);
  for (size_t k = 0; k < kSize; ++k) nodes[k] = chebyshev_node(k, kSize) / 2;
  std::vector<double> line(kSize);
  for (size_t a = 0; a <= order; ++a) {
    // Interpolate in the point's offset, and then each of those coefficients in the query's.
    double* table = &gathering_[a * kSize * kSize];
    for (size_t j = 0; j < kSize; ++j) {
      for (size_t k = 0; k < kSize; ++k) line[k] = moment_at(a, width * (nodes[k] - nodes[j]));
      interpolate(nodes, line);
      std::ranges::copy(line, table + j * kSize);
    }
    for (size_t k = 0; k < kSize; ++k) {
      for (size_t j = 0; j < kSize; ++j) line[j] = table[j * kSize + k];
      interpolate(nodes, line);
      for (size_t j = 0; j < kSize; ++j) table[j * kSize + k] = line[j];
    }
    // Interpolation at Chebyshev nodes is at its worst at the ends and between the middle nodes.
    for (const double query : {-0.5, 0.0, 0.5}) {
      for (const double point : {-0.5, 0.0, 0.5}) {
        double sum = 0;
        for (size_t k = kSize; k-- > 0;) sum = sum * point + window_at(table, kSize, k, query);
        errors_[a] =
            std::max(errors_[a], 3 * std::abs(sum - moment_at(a, width * (point - query))));
      }
    }
    errors_[a] += 8 * kRounding * std::pow(width, real(a));
  }
}

}  // namespace kernfit::gauss
