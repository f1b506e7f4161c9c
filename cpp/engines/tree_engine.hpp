#pragma once

#include "engines/blocks.hpp"

namespace kernfit {

/// Sums by neighbour search: each leaf of a tree over the queries meets the points in its reach.
///
/// Supports: everything. `ids` picks some of the queries; empty means all.
/// Error: reaches outward until what is left is within rtol, and reports that and its rounding.
/// Cost: the pairs in reach, less those that proxies stand in for.
TreeMisses sum_by_tree(const WeightedTree& points, const Omitted& omitted, const Request& request,
                       Leeway leeway, const Queries& queries, std::span<const Row> ids,
                       const Take& take, Team& team);

}  // namespace kernfit
