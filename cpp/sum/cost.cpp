#include "sum/cost.hpp"

#include <cmath>

#include "base/tuning.hpp"
#include "engines/weighted_tree.hpp"

namespace kernfit {

namespace {

double proxies_per_node(const Sources& sources, const Request& request) {
  const size_t per_axis = WeightedTree::proxies_per_axis(sources, request.terms.order());
  return sources.dims() > 3 ? 0 : std::pow(real(per_axis), real(sources.dims()));
}

}  // namespace

double proxies_cost(const Sources& sources, const Request& request) {
  return proxies_per_node(sources, request) * real(sources.columns()) * 0.3;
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
  const double proxies = proxies_per_node(sources, request);
  double making_proxies = 0;
  if (proxies > 0) {
    const double at_edge =
        has_edge ? met - std::pow(std::max(window_side - 2 * block_side, 0.0), dims) : 0;
    const double with_proxies = at_edge + proxies * std::pow(has_edge ? 20 : 70, dims);
    if (with_proxies < met)
      making_proxies = std::min(size, met * real(count)) * proxies_cost(sources, request);
    met = std::min(met, with_proxies);
  }
  const bool is_quick = is_function_of_square(sources.kernel);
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
