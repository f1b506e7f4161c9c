#pragma once

/// What the engines that search would cost, in nanoseconds of one thread. The constants are fitted
/// to `python -m bench.plan`; only their proportions matter.

#include "engines/request.hpp"

namespace kernfit {

double tree_build_cost(size_t size, size_t dims);
double tree_load_cost(const Sources& sources);
/// For each point that proxies stand in for.
double proxies_cost(const Sources& sources, const Request& request);

/// For all `count` queries, their own tree included unless `is_sorted`.
double tree_cost(const Sources& sources, const Request& request, size_t count, bool is_sorted,
                 double share);
double sweep_cost(const Sources& sources, const Request& request, size_t count, bool is_sorted,
                  double share);

}  // namespace kernfit
