#pragma once

/// The engines that search a tree of points, in the order in which they take up each other's
/// misses.

#include "engines/blocks.hpp"
#include "engines/window.hpp"

namespace kernfit {

/// What turns sums into results. Both functions are called from many threads, for distinct queries.
struct Consumer {
  /// Uses the queries of a block that meet the contract, and lists the others in `missed`.
  Take take;
  /// Makes one thread's function for the rest, which opens the window on a query and uses it.
  std::function<std::function<void(Window&, Row)>()> make_redo;
  Leeway leeway;
};

/// By the tree engine, and by anchors for the queries far from all points. `ids` picks some of the
/// queries for a second try; empty means a first try of all.
TreeMisses search_tree(const WeightedTree& points, const Omitted& omitted, const Request& request,
                       const Queries& queries, std::span<const Row> ids, const Consumer& consumer,
                       Team& team);

/// Returns the queries for which the tree lacked points.
std::vector<Row> sum_directly(const WeightedTree& points, const Omitted& omitted,
                              const Queries& queries, std::vector<Row> ids,
                              const Consumer& consumer, Team& team);

}  // namespace kernfit
