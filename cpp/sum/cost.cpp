#include "sum/cost.hpp"

#include <cmath>

#include "base/tuning.hpp"
#include "engines/weighted_tree.hpp"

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

double tree_build_cost(size_t size, size_t dims) { return real(size) * (6 + 12 * real(dims)); }

double tree_load_cost(const Sources& sources) {
  return real(sources.size()) * (1 + 4 * real(sources.columns()));
}

double tree_cost(const Sources& sources, const Request& request, size_t count, bool is_sorted,
                 double share) {
  const double dims = real(sources.dims());
  const double size = real(sources.size());
  const double rows = real(request.terms.first_row(sources.columns()));
  const bool has_edge = is_compact(sources.kernel);
  // A block meets the points in reach of its box, and leaves are taken whole.
  const double full_side = std::pow(Tree::kLeaf * size / real(count), 1 / dims);
  const double block_side =
      dims == 1 && has_edge ? std::min(full_side, real(tuning::kSpannedPoints)) : full_side;
  const double leaf_side = has_edge ? 0 : std::pow(Tree::kLeaf, 1 / dims);
  const double window_side = std::pow(share * size, 1 / dims);
  double met =
      std::min(std::pow(window_side + std::min(block_side, window_side) + leaf_side, dims), size);
  const double proxies =
      std::pow(real(WeightedTree::proxies_per_axis(sources, request.terms.order())), dims);
  double making_proxies = 0;
  if (proxies > 0 && dims <= 3) {
    const double at_edge =
        has_edge ? met - std::pow(std::max(window_side - 2 * block_side, 0.0), dims) : 0;
    const double with_proxies = at_edge + proxies * std::pow(has_edge ? 20 : 70, dims);
    if (with_proxies < met)
      making_proxies = std::min(size, met * real(count)) * proxies * real(sources.columns()) * 0.3;
    met = std::min(met, with_proxies);
  }
  const bool is_quick = sources.kernel.inner == 2 && sources.kernel.metric == Metric::euclidean;
  // Pairs alone gain from wider vectors; lattices wait for the cache instead.
  const double per_pair =
      ((has_edge ? 0.1 : 0.55) + 0.04 * dims + 0.06 * rows + (is_quick ? 0 : 0.5 * dims)) *
      std::sqrt(4 / real(simd::loops().width));
  // Queries far apart go one by one, and leave most lanes idle.
  const double idle = std::clamp(
      std::pow(full_side / std::min(window_side + leaf_side + 1, block_side), dims), 1.0, 16.0);
  return (is_sorted ? 0 : tree_build_cost(count, sources.dims())) + making_proxies +
         real(count) * idle * (25 * dims + 4 * rows + met * per_pair);
}

double sweep_cost(const Sources& sources, const Request& request, size_t count, bool is_sorted,
                  double share) {
  const Kernel& kernel = sources.kernel;
  const double size = real(sources.size());
  const double waves = kernel.family == Family::power ? 0 : 25;
  const double powers = kernel.family == Family::power ? kernel.inner * kernel.outer : 1;
  const double features =
      real(request.terms.first_row(sources.columns())) + powers * real(sources.columns());
  const double per_point = (2.5 * features + waves) * (has_kink(kernel) ? 2 : 1);
  // A chunk of queries is a quarter of a compact window wide.
  const double windows = (is_compact(kernel) ? 4 : 100) / std::max(share, 1 / size);
  const double chunks =
      std::min(real(count), std::max({windows, real(count) / simd::kStage, size / tuning::kEdge}));
  const double passed = std::min(size, tuning::kEdge * (real(count) - chunks));
  const double core = std::min(share * size, is_compact(kernel) ? 150.0 : 2000.0);
  return (is_sorted ? 0 : tree_build_cost(count, 1)) +
         real(count) * (10 + per_point + square(powers) / 4) + passed * per_point +
         chunks * (900 + 60 * features + core * per_point / 3);
}

}  // namespace kernfit
