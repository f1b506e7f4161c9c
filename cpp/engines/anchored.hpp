#pragma once

#include "engines/blocks.hpp"

namespace kernfit {

bool anchors_support(const Sources& sources, const Request& request, Leeway leeway,
                     const Queries& queries);

/// Sums for blocks of queries, relative to the point nearest to each block: see Anchors. Far from
/// the data they neither underflow, nor lose their moments' digits to the distance.
///
/// Supports: the plain or squared Gaussian, without stretches, levels or points left out. Moments
/// need a consumer that takes anchors.
/// Error: drops a node, or takes its proxies, while all that this could change stays within rtol,
/// and reports that and its rounding.
/// Cost: the points on the data's near side, less those that proxies stand in for.
TreeMisses sum_by_anchors(const WeightedTree& points, const Omitted& omitted,
                          const Request& request, Leeway leeway, const Queries& queries,
                          std::span<const Row> ids, const Take& take, Team& team);

}  // namespace kernfit
