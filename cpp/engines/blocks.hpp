#pragma once

#include <array>
#include <numeric>

#include "engines/weighted_tree.hpp"

namespace kernfit {

/// Queries that a search of a tree missed: neighbours together, in an order that threads do not
/// change.
struct TreeMisses {
  std::vector<Row> for_want_of_points, others;
  /// See Leeway::passes_far_blocks.
  std::vector<Row> far;
};

/// Hands each leaf of a tree over the queries to `run` of a thread's own `make_search()`, as
/// positions that it may reorder. The search's `finish` returns the misses since its last call.
template <class MakeSearch>
TreeMisses search_blocks(const WeightedTree& points, const Request& request, size_t count,
                         Team& team, MakeSearch make_search) {
  const size_t grain = Tree::kLeaf * std::clamp<size_t>(count / (256 * Tree::kLeaf), 1, 16);
  const double cost = real(count) * real(points.tree().points().size() + 100) *
                      real(request.terms.first_row(points.sources().columns()) + 2) / 4;
  std::vector<TreeMisses> missed(ceil_div(count, grain));
  team.run(missed.size(), cost, [&](Items& items) {
    auto search = make_search();
    std::array<Row, Tree::kLeaf> positions{};
    for (size_t item = 0; items.next(item);) {
      for (size_t first = item * grain; first < std::min((item + 1) * grain, count);
           first += Tree::kLeaf) {
        std::iota(positions.begin(), positions.end(), static_cast<Row>(first));
        search.run(std::span(positions).first(std::min(Tree::kLeaf, count - first)));
      }
      missed[item] = search.finish();
    }
  });
  return {joined(missed, &TreeMisses::for_want_of_points), joined(missed, &TreeMisses::others),
          joined(missed, &TreeMisses::far)};
}

}  // namespace kernfit
