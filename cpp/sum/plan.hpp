#pragma once

#include <string>

#include "engines/gauss/transform.hpp"
#include "sum/neighbourhood.hpp"
#include "sum/nonzero.hpp"
#include "sum/search.hpp"

namespace kernfit {

enum class Engine : std::uint8_t { tree, sweep, gauss_transform, grid, direct };

/// The sums of one request over one set of sources: the only place that weighs engines' costs.
///
/// The cheapest engine answers first. What it misses goes to a finer lattice or a search, and what
/// that misses to the direct sum. Everything built is kept for later calls, which may come from
/// many threads.
class Plan {
 public:
  /// With `is_reused`, the first call builds as if many queries were to follow.
  Plan(Sources sources, Request request, bool is_reused)
      : sources_(std::move(sources)), request_(std::move(request)), is_reused_(is_reused) {}

  [[nodiscard]] const Sources& sources() const { return sources_; }
  [[nodiscard]] const Request& request() const { return request_; }

  /// Without `make_redo` there is no direct sum, and the queries that would need it are returned.
  std::vector<Row> run(const Queries& queries, const Consumer& consumer, Team& team) const;
  /// Only the direct sum, for these queries.
  void redo(const Queries& queries, std::vector<Row> ids, const Consumer& consumer,
            Team& team) const;
  /// The tree over all points.
  const WeightedTree& points(Team& team) const;

 private:
  /// Nanoseconds that the tree over all points would still take to build.
  [[nodiscard]] double setup_cost() const;
  Engine choose(const Queries& queries, gauss::Layout& layout) const;
  /// With `invests`, a tree that later calls can use counts as free.
  std::vector<Row> sum_by_lattices(const Queries& queries, const gauss::Layout& layout,
                                   const Consumer& consumer, bool invests, Team& team) const;
  /// Answers the queries that missed because the values near them are 0, and leaves the others.
  void mend_values(const gauss::Transform& transform, const Queries& queries,
                   std::vector<Row>& missed, const Take& take, bool invests, Team& team) const;
  /// Nanoseconds that the tree would take for these queries.
  [[nodiscard]] double search_cost(const Queries& queries, std::span<const Row> ids,
                                   bool invests) const;
  /// Without regions if a search would answer these queries sooner.
  [[nodiscard]] gauss::Layout finer_layout(const gauss::Transform& transform,
                                           const Queries& queries, std::span<const Row> missed,
                                           Leeway leeway, bool invests, Team& team) const;
  std::vector<Row> finish(const Queries& queries, std::vector<Row> ids, const Consumer& consumer,
                          bool tries_tree, Team& team) const;
  [[nodiscard]] bool is_worth_picking(const Queries& queries, size_t count) const;
  using Search = std::function<void(const WeightedTree&, const Omitted&)>;
  /// Searches ever wider neighbourhoods, until `search` has left none of `ids`.
  void search_nearby(const Queries& queries, const std::vector<Row>& ids, const Search& search,
                     Team& team) const;
  [[nodiscard]] bool is_worth_a_second_try(const Queries& queries,
                                           std::span<const Row> missed) const;
  /// For the engines that sum over every point. The arguments must outlive the result.
  [[nodiscard]] Take without_own(const Queries& queries, const Take& take) const;
  void leave_own_out(const Queries& queries, Block& block) const;

  Sources sources_;
  Request request_;
  bool is_reused_;
  mutable std::atomic<bool> was_used_ = false;
  Lazy<WeightedTree> points_;
  Lazy<gauss::Transform> transform_;
  Lazy<Neighbourhood> neighbourhood_;
  Lazy<NonzeroRows> nonzero_;
};

/// For tests and benchmarks. A forced engine that does not support a request yields to the tree;
/// "" lets the cost model choose again.
std::vector<std::string> engine_names();
void force_engine(const std::string& name);
/// The engine that answered first in the latest run.
std::string last_engine();

}  // namespace kernfit
