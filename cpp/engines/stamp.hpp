#pragma once

#include "engines/request.hpp"

namespace kernfit {

/// Sums on a grid under a radial kernel, in one pass: each point adds its window to the nodes.
///
/// Supports: plain sums of kernels with an edge, in two or three columns.
/// Error: the roundings of adding up. The weights are those of the direct sum.
/// Cost: the nodes in each window's box, with no tree and no search. It keeps nothing.
bool stamp_supports(const Sources& sources, const Request& request, const Queries& queries);

/// In nanoseconds; infinite if it would take too much memory, or round too much.
double stamp_cost(const Sources& sources, const Request& request, const Queries& queries);

std::vector<Row> sum_by_stamps(const Sources& sources, const Request& request,
                               const Queries& queries, const Take& take, Team& team);

}  // namespace kernfit
