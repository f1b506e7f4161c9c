#include "engines/gauss/narrow_axis.hpp"

#include "engines/gauss/design.hpp"
#include "math/polynomial.hpp"

namespace kernfit::gauss {
namespace {

constexpr double kWidest = 1.4;  // standard deviations
/// The share of the data's range by which a query may lie outside it.
constexpr double kMargin = 0.15;

}  // namespace

std::optional<NarrowAxis> NarrowAxis::of(const Sources& sources, size_t axis, size_t order) {
  const double range = sources.index->high()[axis] - sources.index->low()[axis];
  const double low = sources.index->low()[axis] - kMargin * range;
  const double high = sources.index->high()[axis] + kMargin * range;
  const double width = (high - low) / deviation(sources, axis);
  const bool has_room = high > sources.index->high()[axis] && range > 1e-290;
  if (order == 0 || sources.dims() == 1 || !has_room || width > kWidest) return std::nullopt;
  return NarrowAxis(low, high, width, order);
}

NarrowAxis::NarrowAxis(double low, double high, double width, size_t order)
    : low_(low),
      high_(high),
      width_(width),
      spreading_(kSize * kSize),
      gathering_((order + 1) * kSize * kSize),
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
