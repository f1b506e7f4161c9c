#pragma once

/// What the engines that search would cost, in nanoseconds of one thread. The constants are fitted
/// to `python -m bench.plan`; only their proportions matter.

#include "engines/request.hpp"

namespace kernfit {

/// The share of pairs within the kernel's reach, from a sample of the points and of the queries.
/// `ids` picks some of the queries; empty means all.
double share_in_reach(const Sources& sources, const Queries& queries, double rtol,
                      std::span<const Row> ids = {});

double tree_build_cost(size_t size, size_t dims);
double tree_load_cost(const Sources& sources);

/// For all `count` queries, their own tree included unless `is_sorted`.
double tree_cost(const Sources& sources, const Request& request, size_t count, bool is_sorted,
                 double share);
double sweep_cost(const Sources& sources, const Request& request, size_t count, bool is_sorted,
                  double share);

}  // namespace kernfit
