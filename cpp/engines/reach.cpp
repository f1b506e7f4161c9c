#include "engines/reach.hpp"

#include <cmath>

namespace kernfit {

double share_in_reach(const Sources& sources, const Queries& queries, double rtol,
                      std::span<const Row> ids) {
  const Kernel& kernel = sources.kernel;
  const size_t dims = sources.dims();
  const double reach_squared =
      is_compact(kernel) ? 1 : distance_squared_at(kernel, std::log(1 / rtol) + 3);
  // Enough pairs to tell a few neighbours per point from a few dozen.
  const size_t side =
      std::clamp<size_t>(static_cast<size_t>(std::sqrt(real(sources.size())) / 2), 16, 400);
  const size_t n_points = std::min(side, sources.size());
  const size_t count = ids.empty() ? queries.size : ids.size();
  const size_t n_queries = std::min(side, count);
  std::vector<double> points(n_points * dims);
  for (size_t k = 0; k < n_points; ++k) {
    const double* row = sources.index->row(sampled_row(k, n_points, sources.size()));
    for (size_t axis = 0; axis < dims; ++axis) points[axis * n_points + k] = row[axis];
  }
  std::vector<double> distances(n_points);
  Buffer<double> space;
  double hits = 0;
  for (size_t k = 0; k < n_queries; ++k) {
    // Taken from the other end, so that queries which are the points do not meet themselves.
    const size_t place = count - 1 - sampled_row(k, n_queries, count);
    const double* query = queries.rows(ids.empty() ? nullptr : &ids[place], place, 1, space);
    std::ranges::fill(distances, 0);
    for (size_t axis = 0; axis < dims; ++axis) {
      const double centre = query[axis];
      const double inverse = sources.inverse[axis];
      for (size_t i = 0; i < n_points; ++i)
        distances[i] += square((points[axis * n_points + i] - centre) * inverse);
    }
    hits += sum_of(n_points, [&](size_t i) { return distances[i] <= reach_squared ? 1.0 : 0.0; });
  }
  return hits / real(n_points * std::max<size_t>(n_queries, 1));
}

}  // namespace kernfit
