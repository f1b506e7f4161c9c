#include "sum/search.hpp"

#include "engines/anchored.hpp"
#include "engines/tree_engine.hpp"

namespace kernfit {

TreeMisses search_tree(const WeightedTree& points, const Omitted& omitted, const Request& request,
                       const Queries& queries, std::span<const Row> ids, const Consumer& consumer,
                       Team& team) {
  Leeway leeway = consumer.leeway;
  leeway.passes_far_blocks = anchors_support(points.sources(), request, leeway, queries);
  TreeMisses misses =
      sum_by_tree(points, omitted, request, leeway, queries, ids, consumer.take, team);
  if (misses.far.empty()) return misses;
  const TreeMisses far =
      sum_by_anchors(points, omitted, request, leeway, queries, misses.far, consumer.take, team);
  return {.for_want_of_points =
              joined<std::vector<Row>>({misses.for_want_of_points, far.for_want_of_points}),
          .others = joined<std::vector<Row>>({misses.others, far.others})};
}

std::vector<Row> sum_directly(const WeightedTree& points, const Omitted& omitted,
                              const Queries& queries, std::vector<Row> ids,
                              const Consumer& consumer, Team& team) {
  // Equal queries that follow each other share one window.
  if (queries.points != nullptr && !queries.leaves_out &&
      !points.sources().index->few_values(0).empty()) {
    const auto row = [&](Row id) {
      return std::span(queries.points + id * queries.dims, queries.dims);
    };
    std::ranges::sort(
        ids, [&](Row a, Row b) { return std::ranges::lexicographical_compare(row(a), row(b)); });
  }
  const size_t grain = std::clamp<size_t>(ids.size() / 64, 1, 64);
  Missed incomplete;
  team.run(ceil_div(ids.size(), grain), 5e3 * real(ids.size()), [&](Items& items) {
    Window window(points, omitted, queries, true);
    const auto redo = consumer.make_redo();
    for (size_t item = 0; items.next(item);) {
      const auto some =
          std::span(ids).subspan(item * grain, std::min(grain, ids.size() - item * grain));
      for (size_t k = 0; queries.points != nullptr && k < some.size(); ++k)
        prefetch(queries.points + some[k] * queries.dims, queries.dims);
      for (const Row id : some) {
        redo(window, id);
        if (!window.is_complete()) incomplete.add({id});
        if (window.size() > 10'000) team.check();
      }
    }
  });
  return incomplete.sorted();
}

}  // namespace kernfit
