#pragma once

#include "engines/weighted_tree.hpp"

namespace kernfit {

/// Sums in one column, from running moments over the sorted points.
///
/// Sorted queries are cut into chunks half a bandwidth wide. A chunk's windows share a core, and
/// differ by a suffix of the points before it and a prefix of those after. The kernel splits into a
/// few products of a function of the point and one of the query, so each sum is made by additions
/// alone, outward from the core: a huge value cannot leak into a window that does not hold it.
///
/// Supports: one column and every kernel but the Gaussian. Own points are not left out.
/// Error: roundings of the absolute values near the window. Cost: linear in points + queries.
bool sweep_supports(const Sources& sources);

std::vector<Row> sum_by_sweep(const WeightedTree& points, const Request& request,
                              const Queries& queries, const Take& take, Team& team);

}  // namespace kernfit
