#include "sum/plan.hpp"

#include <numeric>
#include <stdexcept>

#include "base/tuning.hpp"
#include "engines/grid.hpp"
#include "engines/reach.hpp"
#include "engines/stamp.hpp"
#include "engines/sweep.hpp"
#include "sum/cost.hpp"

namespace kernfit {
namespace {

std::atomic<int> forced_engine = -1;
std::atomic<Engine> latest_engine = Engine::tree;

std::vector<Row> all_of(const Queries& queries) {
  std::vector<Row> ids(queries.size);
  std::iota(ids.begin(), ids.end(), Row{0});
  return ids;
}

}  // namespace

const WeightedTree& Plan::points(Team& team) const {
  return points_.get([&] {
    return std::make_unique<WeightedTree>(sources_.index->tree(sources_.bandwidth, team), sources_,
                                          request_.terms.order(), team);
  });
}

double Plan::setup_cost() const {
  if (points_.peek() != nullptr) return 0;
  const bool has_tree = sources_.index->has_tree(sources_.bandwidth);
  return tree_load_cost(sources_) +
         (has_tree ? 0 : tree_build_cost(sources_.size(), sources_.dims()));
}

Engine Plan::choose(const Queries& queries, gauss::Layout& layout) const {
  const bool is_stretched = !queries.stretch_squared.empty();
  const bool may_sweep = !is_stretched && sweep_supports(sources_);
  const bool may_transform = !is_stretched && gauss::Transform::supports(sources_, request_);
  const bool may_stamp = stamp_supports(sources_, request_, queries);
  const bool may_grid = !is_stretched && (may_stamp || grid_supports(sources_, queries));
  const auto by_grid = [&] {
    return (may_stamp ? stamp_cost : grid_cost)(sources_, request_, queries);
  };
  const bool invests = is_reused_ && sources_.size() > tuning::kSmallTree;
  const size_t count = std::max(queries.size, invests ? tuning::kExpectedQueries : 0);

  if (const int forced = forced_engine; forced >= 0) {
    const auto engine = static_cast<Engine>(forced);
    // As if queries were many, so that sparse data too go through the lattice.
    if (engine == Engine::gauss_transform && may_transform)
      layout = gauss::Transform::layout(sources_, request_, std::max<size_t>(count, 1U << 22U));
    const bool is_possible = std::array{true, may_sweep, !layout.regions.empty(),
                                        may_grid && by_grid() < kInfinity, true}
                                 .at(forced);
    return is_possible ? engine : Engine::tree;
  }
  const gauss::Transform* transform = transform_.peek();
  if (transform != nullptr && (points_.peek() == nullptr || transform->query_cost() < 500))
    return Engine::gauss_transform;
  if (!(may_sweep || may_transform || may_grid) ||
      real(count) * real(sources_.size()) < tuning::kTinyPairs)
    return Engine::tree;

  if (points_.peek() != nullptr && queries.size < Tree::kLeaf) return Engine::tree;
  double setup = setup_cost();
  const auto by_search = [&] {
    const double share = share_in_reach(sources_, queries, request_.rtol);
    const bool is_sorted = queries.is_every_point;
    return std::min(
        std::pair(tree_cost(sources_, request_, queries.size, is_sorted, share), Engine::tree),
        std::pair(
            may_sweep ? sweep_cost(sources_, request_, queries.size, is_sorted, share) : kInfinity,
            Engine::sweep));
  };
  const bool is_small_call = may_transform && sources_.dims() > 1 && count <= tuning::kFewQueries;
  if (is_small_call && setup + by_search().first < tuning::kLayoutCost) return Engine::tree;

  std::pair best(kInfinity, Engine::tree);
  if (transform != nullptr) {
    best = {real(queries.size) * transform->query_cost(), Engine::gauss_transform};
  } else if (may_transform) {
    layout = gauss::Transform::layout(sources_, request_, count);
    const double cost = layout.build_cost + real(queries.size) * layout.query_cost;
    if (!layout.regions.empty())
      best = {count > queries.size ? cost / tuning::kSurcharge : cost, Engine::gauss_transform};
  } else if (may_grid) {
    best = {by_grid(), Engine::grid};
  }
  // If that engine keeps nothing, a plan that is called again invests in what it can keep.
  if (was_used_ && (may_grid || !layout.fits_at_once())) setup = 0;
  if (best.first < setup) return best.second;

  const auto [cost, engine] = by_search();
  return best.first < setup + cost ? best.second : engine;
}

std::vector<Row> Plan::run(const Queries& queries, const Consumer& consumer, Team& team) const {
  if (queries.size == 0) return {};
  gauss::Layout layout;
  const Engine engine = choose(queries, layout);
  latest_engine.store(engine, std::memory_order_relaxed);
  const bool was_used = was_used_.exchange(true, std::memory_order_relaxed);

  std::vector<Row> missed;
  switch (engine) {
    case Engine::tree:
      // A few queries, once, need only the points near them.
      if (!is_reused_ && queries.size <= tuning::kFewQueries &&
          sources_.size() > tuning::kSmallTree && !sources_.index->has_tree(sources_.bandwidth)) {
        return finish(queries, all_of(queries), consumer, true, team);
      }
      missed = search_tree(points(team), {}, request_, queries, {}, consumer, team).others;
      break;
    case Engine::sweep:
      missed =
          sum_by_sweep(points(team), request_, queries, without_own(queries, consumer.take), team);
      break;
    case Engine::gauss_transform:
      missed = sum_by_lattices(queries, layout, consumer, was_used, team);
      break;
    case Engine::grid:
      missed = (stamp_supports(sources_, request_, queries) ? sum_by_stamps : sum_by_grid)(
          sources_, request_, queries, consumer.take, team);
      break;
    case Engine::direct:
      // Like the tree, it leaves later calls no pass over the points.
      if (is_reused_) points(team);
      missed = all_of(queries);
      break;
  }
  const bool tries_tree =
      engine == Engine::tree ? is_worth_a_second_try(queries, missed) : engine != Engine::direct;
  return finish(queries, std::move(missed), consumer, tries_tree, team);
}

std::vector<Row> Plan::sum_by_lattices(const Queries& queries, const gauss::Layout& layout,
                                       const Consumer& consumer, bool invests, Team& team) const {
  const Take& take = consumer.take;
  const auto build = [&] {
    return std::make_unique<gauss::Transform>(sources_, request_, layout, team);
  };
  const auto passing = layout.fits_at_once() ? nullptr : build();
  const gauss::Transform& transform = passing ? *passing : transform_.get(build);
  const auto sum_on = [&](const gauss::Transform& lattices, std::span<const Row> ids) {
    auto misses = lattices.sum(queries, ids, without_own(queries, take), team);
    if (!passing && !misses.on_lattices.empty())
      mend_values(lattices, queries, misses.on_lattices, take, invests, team);
    return misses;
  };
  const auto [missed, outside] = sum_on(transform, {});
  const gauss::Layout finer =
      finer_layout(transform, queries, missed, consumer.leeway, invests, team);
  if (finer.regions.empty()) return joined<std::vector<Row>>({missed, outside});
  const auto again = sum_on(gauss::Transform(sources_, request_, finer, team), missed);
  return joined<std::vector<Row>>({again.on_lattices, again.outside, outside});
}

void Plan::mend_values(const gauss::Transform& transform, const Queries& queries,
                       std::vector<Row>& missed, const Take& take, bool invests, Team& team) const {
  const double share = sources_.leads_with_weights ? NonzeroRows::share(sources_) : 1;
  if (share == 1 || sources_.n_values == 0) return;
  const LatticeSum on_lattices = [&](std::span<const Row> ids, const Take& then) {
    return transform.sum(queries, ids, without_own(queries, then), team).on_lattices;
  };
  const std::vector<Row> ids = NonzeroRows::short_of_values(on_lattices, missed);
  if (ids.empty()) return;
  // A forced engine takes this way whenever it can, so that small tests reach it.
  const double cost =
      nonzero_.peek() != nullptr || forced_engine >= 0
          ? 0
          : real(sources_.size()) + share * (tree_build_cost(sources_.size(), sources_.dims()) +
                                             tree_load_cost(sources_));
  if (cost > search_cost(queries, ids, invests)) return;
  const NonzeroRows& nonzero = nonzero_.get([&] {
    return std::make_unique<NonzeroRows>(sources_, request_, transform.total_mass()[0], team);
  });
  std::vector<Row> rest = nonzero.sum(on_lattices, queries, ids, take, team);
  const auto n_unmended = std::ssize(rest);
  std::ranges::set_difference(missed, ids, std::back_inserter(rest));
  std::ranges::inplace_merge(rest, rest.begin() + n_unmended);
  missed = std::move(rest);
}

double Plan::search_cost(const Queries& queries, std::span<const Row> ids, bool invests) const {
  const double share = share_in_reach(sources_, queries, request_.rtol, ids);
  double setup = setup_cost() * std::min(share * real(ids.size()), 1.0);
  // Queries miss beside a dense core, which a wide window meets by proxies.
  if (share > tuning::kCoreShare) setup += real(sources_.size()) * proxies_cost(sources_, request_);
  return (invests ? 0 : setup) + tree_cost(sources_, request_, ids.size(), false, share);
}

/// Ill-conditioned fits, as in tight clusters or at the data's edge, miss where pairs are many.
gauss::Layout Plan::finer_layout(const gauss::Transform& transform, const Queries& queries,
                                 std::span<const Row> missed, Leeway leeway, bool invests,
                                 Team& team) const {
  if (missed.empty()) return {};
  const auto worth_of = [&](std::span<const Row> ids) {
    return ids.empty() ? 0 : tuning::kFinerShare * search_cost(queries, ids, invests);
  };
  double worth = worth_of(missed);
  if (worth < transform.build_cost()) return {};
  const gauss::Layout finer = transform.finer_layout(missed.size());
  if (finer.regions.empty() || finer.build_cost >= worth) return {};
  // Queries too far out for it as well need their search, and its tree, in any case.
  const Take list_too_far = [&](Block& block) {
    for (size_t lane = 0; lane < block.count; ++lane) {
      const double error =
          block.errors(0)[lane] * finer.design->error(0) / transform.design().error(0);
      const double mass = std::abs(block.sums(0)[lane]);
      if (error > request_.rtol * std::max(mass, block.floors(0)[lane]) + leeway.atol &&
          mass + error > leeway.negligible_mass)
        block.missed.push_back(block.ids[lane]);
    }
  };
  // In one column, a lattice costs less than the part of that tree which it spares.
  if (transform_.peek() != nullptr && sources_.dims() > 1)
    worth -= worth_of(
        transform.sum(queries, missed, without_own(queries, list_too_far), team).on_lattices);
  return finer.build_cost < worth ? finer : gauss::Layout{};
}

/// On a second try the tree reaches further for moments, and for nothing else. Windows of few
/// points miss for their conditioning instead, and are quickly summed directly.
bool Plan::is_worth_a_second_try(const Queries& queries, std::span<const Row> missed) const {
  if (request_.checked_order() == 0 || is_compact(sources_.kernel)) return false;
  return missed.size() < tuning::kFewQueries || !queries.stretch_squared.empty() ||
         real(sources_.size()) * share_in_reach(sources_, queries, request_.rtol, missed) >
             tuning::kSmallWindow;
}

void Plan::redo(const Queries& queries, std::vector<Row> ids, const Consumer& consumer,
                Team& team) const {
  finish(queries, std::move(ids), consumer, false, team);
}

std::vector<Row> Plan::finish(const Queries& queries, std::vector<Row> ids,
                              const Consumer& consumer, bool tries_tree, Team& team) const {
  std::vector<Row> left_to_caller;
  // Leaves in `ids` the queries for which the tree lacked points.
  const auto search = [&](const WeightedTree& points, const Omitted& omitted) {
    TreeMisses misses = tries_tree
                            ? search_tree(points, omitted, request_, queries, ids, consumer, team)
                            : TreeMisses{.others = ids};
    ids = std::move(misses.for_want_of_points);
    if (!consumer.make_redo) {
      std::ranges::copy(misses.others, std::back_inserter(left_to_caller));
    } else if (!misses.others.empty()) {
      std::ranges::copy(
          sum_directly(points, omitted, queries, std::move(misses.others), consumer, team),
          std::back_inserter(ids));
    }
  };
  if (!ids.empty() && is_worth_picking(queries, ids.size()))
    search_nearby(queries, ids, search, team);
  if (!ids.empty()) search(points(team), {});
  return left_to_caller;
}

bool Plan::is_worth_picking(const Queries& queries, size_t count) const {
  const size_t size = sources_.size();
  const size_t points_each = sources_.index->has_tree(sources_.bandwidth)
                                 ? tuning::kPointsPerStrayWithTree
                                 : tuning::kPointsPerStray;
  return size > tuning::kTinyTree && sources_.dims() <= 3 && sources_.is_stationary() &&
         queries.stretch_squared.empty() && points_.peek() == nullptr && count < size / points_each;
}

/// Picking out neighbours takes a pass over the points, so one call does it; a later call that
/// needs others builds the whole tree, after which no call takes O(n).
void Plan::search_nearby(const Queries& queries, const std::vector<Row>& ids, const Search& search,
                         Team& team) const {
  const auto pick = [&](Neighbourhood::Scope scope) {
    const gauss::Transform* transform = transform_.peek();
    return std::make_unique<Neighbourhood>(
        sources_, request_.terms.order(), queries, ids, scope,
        transform == nullptr ? std::vector<double>() : transform->total_mass(), team);
  };
  bool is_new = false;
  const Neighbourhood& near = neighbourhood_.get([&] {
    is_new = true;
    return pick(Neighbourhood::kScopes[0]);
  });
  if (is_new ? near.points() == nullptr : !near.serves(queries, ids)) return;
  // After a large pick that leaves many queries, the next would cost about as much as the whole
  // tree.
  const auto is_last = [&](const Neighbourhood& some) {
    const size_t asked = ids.size();
    search(*some.points(), some.omitted());
    const size_t picked = some.points()->tree().points().size();
    return ids.empty() || (picked > sources_.size() / tuning::kLargePart &&
                           ids.size() > asked / tuning::kLargePart);
  };
  if (is_last(near) || !is_new) return;
  for (size_t step = 1; step < Neighbourhood::kScopes.size(); ++step) {
    const auto wider = Neighbourhood::widest(step, pick);
    if (!wider || is_last(*wider)) return;
  }
}

Take Plan::without_own(const Queries& queries, const Take& take) const {
  return [&](Block& block) {
    if (queries.leaves_out) leave_own_out(queries, block);
    take(block);
  };
}

/// The error stays as it was while the sum shrinks, so a query whose own term was most of it
/// misses.
void Plan::leave_own_out(const Queries& queries, Block& block) const {
  const size_t count = block.count;
  double* own = block.scratch.hold((block.columns + 1) * block.stride);
  std::array<Row, simd::kStage> rows;  // NOLINT(*-member-init)
  for (size_t lane = 0; lane < count; ++lane) rows[lane] = queries.own_row(block.ids[lane]);
  sources_.load(rows.data(), 0, count, own, block.stride);
  for (size_t c = 0; c < block.columns; ++c, own += block.stride) {
    double* sums = block.sums(c);
    double* errors = block.errors(c);
    double* floors = block.floors(c);
    for (size_t lane = 0; lane < count; ++lane) {
      sums[lane] -= own[lane];
      errors[lane] += 2 * kRounding * std::abs(own[lane]);
    }
    for (size_t lane = 0; lane < count; ++lane) {
      floors[lane] = std::max(
          std::max(floors[lane] - std::abs(own[lane]), std::abs(sums[lane])) - errors[lane], 0.0);
    }
  }
}

std::vector<std::string> engine_names() {
  return {"tree", "sweep", "gauss_transform", "grid", "direct"};
}

void force_engine(const std::string& name) {
  const auto names = engine_names();
  const auto found = std::ranges::find(names, name);
  if (found == names.end() && !name.empty()) throw std::invalid_argument("unknown engine " + name);
  forced_engine = name.empty() ? -1 : static_cast<int>(found - names.begin());
}

std::string last_engine() { return engine_names().at(static_cast<size_t>(latest_engine.load())); }

}  // namespace kernfit
