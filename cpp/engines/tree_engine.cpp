#include "engines/tree_engine.hpp"

#include <bit>
#include <cmath>
#include <utility>

#include "base/tuning.hpp"
#include "engines/tree_bound.hpp"

namespace kernfit {
namespace {

using Node = Tree::Node;

/// One thread's search, block after block.
class Search {
 public:
  Search(const WeightedTree& points, const Omitted& omitted, const Request& request, Leeway leeway,
         const Queries& queries, const Columns& block_points, const Take& take, bool is_retry,
         Team& team)
      : points_(points),
        block_points_(block_points),
        take_(take),
        team_(team),
        kernel_(points.sources().kernel),
        extent_squared_(is_compact(kernel_) ? kReachMargin
                                            : distance_squared_at(kernel_, kUnderflowDepth)),
        screens_(points.sources().stretch == nullptr && block_points.dims() <= 3 &&
                 (is_compact(kernel_) || leeway.passes_lone_queries)),
        passes_far_blocks_(leeway.passes_far_blocks),
        is_retry_(is_retry),
        block_(request.terms, points.sources().columns(), simd::kLanes),
        tile_(points, request, queries, block_.moments.data()),
        bound_(points, omitted, request, leeway, queries, is_retry, tile_, block_),
        frontier_(points),
        mass_(block_.columns) {
    // Moments are taken about the block's centre, and lose digits in the move to each query.
    if (const double order = real(request.terms.order()); order > 0)
      widest_ =
          std::clamp((std::pow(request.rtol / (1e3 * kRounding), 1 / order) - 1) / 2, 0.25, 8.0);
  }

  /// Returns the queries that missed since the last call.
  TreeMisses finish() {
    if (!empty_.empty()) take_empty();
    return std::exchange(misses_, {});
  }

  /// Sums for the queries at these positions of the query tree, which it may reorder.
  void run(std::span<Row> positions) {
    tile_.aim(block_points_, positions);
    if (passes_far_blocks_ && !is_near(points_.tree().root())) return pass_on(positions);
    const std::span<Row> rest = without_lone_queries(positions);
    if (rest.size() == positions.size()) return sum_aimed(positions);
    if (!rest.empty()) sum(rest);
  }

 private:
  struct Found {
    Node node;
    bool by_proxies;
  };

  void pass_on(std::span<const Row> positions) {
    for (const Row position : positions) misses_.far.push_back(block_points_.rows()[position]);
  }

  /// Below a cliff of points, anchored sums take the proxies of much larger nodes.
  [[nodiscard]] bool gains_by_anchors() const {
    return passes_far_blocks_ && is_retry_ && block_.terms.order() == 0 &&
           block_points_.dims() <= 2 && found_.size() > tuning::kCliffNodes;
  }

  [[nodiscard]] bool is_near(Node node) const {
    if (!points_.has_mass(node) || points_.gap_squared(node, tile_.box()) > tuning::kFarGap)
      return false;
    return node.is_leaf() || is_near(node.left()) || is_near(node.right());
  }

  /// Moments would halve a block far wider than its windows down to single queries. So where few
  /// points are near, one look at them first sets aside the queries that have none.
  std::span<Row> without_lone_queries(std::span<Row> positions) {
    const double reach_squared = bound_.first_reach_squared();
    const double reach = kReachMargin * std::sqrt(reach_squared * tile_.most_stretch_squared());
    if (!screens_ || tile_.half_width() <= std::max(widest_, tuning::kSparseBlock) * reach)
      return positions;
    found_.clear();
    frontier_.start(tile_.box(), tile_.most_stretch_squared());
    // Without an edge, a lone query's window starts at the nearest point, and has to be small too.
    frontier_.extend((is_compact(kernel_) ? 1 : 4) * reach_squared,
                     [&](Node) { return found_.size() <= tuning::kScreenedLeaves; },
                     [&](Node node) {
                       if (node.is_leaf()) found_.push_back({node, false});
                       return node.is_leaf();
                     });
    if (found_.size() > tuning::kScreenedLeaves) return positions;
    std::uint64_t bits = 0;
    for (const Found& leaf : found_)
      bits |= tile_.queries_in_reach(points_.points(leaf.node), reach);
    size_t kept = 0;
    for (size_t lane = 0; lane < positions.size(); ++lane) {
      if ((bits >> lane & 1U) != 0) std::swap(positions[kept++], positions[lane]);
    }
    set_aside_empty(positions.subspan(kept));
    return positions.first(kept);
  }

  void sum(std::span<Row> positions) {
    tile_.aim(block_points_, positions);
    sum_aimed(positions);
  }

  void sum_aimed(std::span<Row> positions) {
    const double half_width = tile_.half_width() / std::sqrt(tile_.least_stretch_squared());
    reach_squared_ = bound_.first_reach_squared();
    if (half_width > widest_ && !is_compact(kernel_)) return halve(positions);
    if (spans_many_points()) return halve(positions);
    if (positions.size() < Tree::kLeaf && positions.size() > 2 &&
        half_width > tuning::kEmptyBlock * std::sqrt(reach_squared_))
      return halve(positions);

    // The search stops as soon as it is clear that the block will be halved.
    size_t crowd = kMaxRows;
    if (half_width > tuning::kSparseBlock * std::sqrt(reach_squared_)) crowd = tuning::kCrowd;
    if (half_width > widest_) crowd = 0;
    frontier_.start(tile_.box(), tile_.most_stretch_squared());
    find([&](Node node) { return points_.has_mass(node) && found_.size() <= crowd; });
    if (found_.size() > crowd) return halve(positions);
    if (found_.empty() && is_compact(kernel_)) return set_aside_empty(positions);
    if (gains_by_anchors()) return pass_on(positions);

    block_.set_queries(tile_.ids(), 0, positions.size());
    used_proxies_ = false;
    tile_.begin();
    if (is_compact(kernel_)) return sum_to_edge(positions);
    sum_into_tail();
  }

  void sum_into_tail() {
    // The nearest nodes show how large the sums are, and so which points of the others matter.
    const auto is_first = [&](const Found& one) {
      return points_.gap_squared(one.node, tile_.box()) <
             tuning::kNearShare * reach_squared_ * tile_.most_stretch_squared();
    };
    const std::span<Found> far =
        are_worth_sifting(found_) ? std::ranges::partition(found_, is_first) : std::span<Found>();
    add(std::span(found_).first(found_.size() - far.size()), extent_squared_);
    bound_.start();
    if (!far.empty()) add_sifted(far);
    while (const auto further = bound_.further_reach_squared(frontier_, reach_squared_)) {
      reach_squared_ = *further;
      find([&](Node node) { return bound_.is_wanted(node); });
      add_sifted(found_);
    }
    tile_.recentre();
    bound_.cover_tail(reach_squared_, used_proxies_);
    take();
  }

  [[nodiscard]] bool are_worth_sifting(std::span<const Found> nodes) const {
    return nodes.size() >= tuning::kSiftedNodes && block_points_.dims() > 1;
  }

  void add_sifted(std::span<const Found> nodes) {
    double cull_squared = extent_squared_;
    if (are_worth_sifting(nodes)) {
      for (size_t c = 0; c < block_.columns; ++c) mass_[c] = mass_of(nodes, c);
      cull_squared = bound_.drop_beyond(mass_, reach_squared_);
    }
    add(nodes, cull_squared);
    bound_.set_floors();
  }

  [[nodiscard]] double mass_of(std::span<const Found> nodes, size_t column) const {
    return sum_of(nodes.size(), [&](size_t k) { return points_.mass(nodes[k].node)[column]; });
  }

  void sum_to_edge(std::span<const Row> positions) {
    add(found_, extent_squared_);
    if (points_.sources().leads_with_weights && absolute_sum(block_.sums(0), block_.count) == 0)
      return set_aside_empty(positions);
    bound_.start();
    for (size_t c = 0; c < block_.columns; ++c) bound_.cover_edge(c, mass_of(found_, c));
    tile_.recentre();
    take();
  }

  /// In one column, no proxy can stand in for the points that a kink or an edge passes over as it
  /// goes from the block's first query to its last.
  [[nodiscard]] bool spans_many_points() const {
    const Columns& points = points_.tree().points();
    if (points.dims() > 1 || !points_.sources().is_stationary() ||
        !(has_kink(kernel_) || is_compact(kernel_)))
      return false;
    const std::span x(points.column(0), points.size());
    const auto first =
        static_cast<size_t>(std::ranges::upper_bound(x, *tile_.box().low) - x.begin());
    return first + tuning::kSpannedPoints < x.size() &&
           x[first + tuning::kSpannedPoints] < *tile_.box().high;
  }

  /// For a block whose queries are not all tied.
  void halve(std::span<Row> positions) {
    const size_t count = tile_.halve(block_points_, positions);
    sum(positions.first(count));
    sum(positions.subspan(count));
  }

  /// Empty windows come one by one where data are sparse, so they are handed on in full blocks.
  void set_aside_empty(std::span<const Row> positions) {
    for (const Row position : positions) {
      empty_.push_back(block_points_.rows()[position]);
      if (empty_.size() == simd::kLanes) take_empty();
    }
  }

  void take() {
    take_(block_);
    // Beside many points, a fit may be regular about an anchor, and spared a long direct sum.
    std::vector<Row>& rest = passes_far_blocks_ && is_retry_ && nodes_added_ >= tuning::kManyNodes
                                 ? misses_.far
                                 : misses_.others;
    nodes_added_ = 0;
    for (const Row query : block_.missed)
      (bound_.lacks_points(query) ? misses_.for_want_of_points : rest).push_back(query);
    block_.missed.clear();
    tile_.spoil_moments();
  }

  void take_empty() {
    block_.set_queries(empty_.data(), 0, empty_.size());
    empty_.clear();
    for (Buffer<double>* rows : {&block_.moments, &block_.error, &block_.floor})
      std::fill_n(rows->data(), rows->size(), 0.0);
    block_.is_empty = is_compact(kernel_);
    // Without an edge, farther points decide the sums, and the queries have to miss.
    if (!block_.is_empty) std::fill_n(block_.error.data(), block_.error.size(), kInfinity);
    take();
    block_.is_empty = false;
  }

  [[nodiscard]] bool holds_own(Node node) const {
    const double begin = real(Tree::begin(node));
    const double end = real(points_.tree().end(node));
    return std::ranges::any_of(tile_.own_positions(),
                               [&](double own) { return own >= begin && own < end; });
  }

  [[nodiscard]] bool has_good_proxies(Node node) const {
    const Tree& tree = points_.tree();
    const Box box = tile_.box();
    if (points_.is_tied(node)) return !holds_own(node);
    const double span_squared = points_.span_squared(node, box) / tile_.least_stretch_squared();
    if (is_compact(kernel_) && span_squared * kReachMargin >= 1) return false;
    for (size_t axis = 0; has_kink(kernel_) && axis < tree.dims(); ++axis) {
      if (tree.low(node)[axis] <= box.high[axis] && tree.high(node)[axis] >= box.low[axis])
        return false;
    }
    return points_.is_narrow(node, std::sqrt(span_squared),
                             std::sqrt(tile_.least_stretch_squared())) &&
           !holds_own(node);
  }

  /// Lists the nodes newly in reach.
  template <class Wanted>
  void find(Wanted wanted) {
    found_.clear();
    // Few small nodes lie inside every window of a wide block, so there the leaves go by vector.
    const bool is_wide = square(tile_.half_width()) * real(block_points_.dims()) >
                         tuning::kWideBlock * tile_.least_stretch_squared();
    const bool goes_by_vector =
        is_wide && is_compact(kernel_) && points_.sources().stretch == nullptr;
    // No node lies inside the windows of two queries that are a window apart.
    const bool has_common_core = !is_compact(kernel_) || kernel_.metric != Metric::euclidean ||
                                 tile_.radius_squared() < tile_.least_stretch_squared();
    frontier_.extend(reach_squared_, wanted, [&](Node node) {
      const bool may_stand_in =
          has_common_core ? points_.proxy_count(node) > 0 : points_.proxy_count(node) == 1;
      if (may_stand_in && has_good_proxies(node)) {
        found_.push_back({node, true});
      } else if (goes_by_vector && node.leaves <= simd::kLanes) {
        for (auto bits = tile_.leaves_in_reach(node, reach_squared_ * tile_.most_stretch_squared());
             bits != 0; bits &= bits - 1) {
          found_.push_back(
              {points_.tree().leaf(node.first_leaf + static_cast<Row>(std::countr_zero(bits))),
               false});
        }
      } else if (node.is_leaf()) {
        found_.push_back({node, false});
      } else {
        return false;
      }
      return true;
    });
  }

  /// Drops the points beyond `cull_squared`. Proxies can outweigh their points, and stay.
  void add(std::span<const Found> nodes, double cull_squared) {
    const double cull = cull_squared * tile_.most_stretch_squared();
    // Leaves that hold a query's own point take a slower loop, so they go together, last.
    own_leaves_.clear();
    tile_.set_may_be_own(false);
    for (const auto& [node, by_proxies] : nodes) {
      if (++nodes_added_ % 1024 == 0) team_.check();
      if (by_proxies) {
        used_proxies_ = used_proxies_ || !points_.is_tied(node);
        tile_.add(points_.proxies(node), extent_squared_ * tile_.most_stretch_squared());
      } else if (holds_own(node)) {
        own_leaves_.push_back(node);
      } else {
        tile_.add(points_.points(node), cull * points_.most_stretch_squared(node));
      }
    }
    if (!own_leaves_.empty()) tile_.set_may_be_own(true);
    for (const Node node : own_leaves_)
      tile_.add(points_.points(node), cull * points_.most_stretch_squared(node));
    tile_.flush();
  }

  const WeightedTree& points_;
  const Columns& block_points_;
  const Take& take_;
  Team& team_;
  const Kernel& kernel_;
  /// From this squared distance, weights are 0.
  double extent_squared_;
  /// Whether it looks for lone queries.
  bool screens_;
  bool passes_far_blocks_, is_retry_;
  size_t nodes_added_ = 0;
  double widest_ = kInfinity, reach_squared_ = 0;
  bool used_proxies_ = false;

  Block block_;
  Tile tile_;
  TreeBound bound_;
  Frontier frontier_;
  std::vector<double> mass_;
  std::vector<Found> found_;
  std::vector<Node> own_leaves_;
  std::vector<Row> empty_;
  TreeMisses misses_;
};

}  // namespace

TreeMisses sum_by_tree(const WeightedTree& points, const Omitted& omitted, const Request& request,
                       Leeway leeway, const Queries& queries, std::span<const Row> ids,
                       const Take& take, Team& team) {
  const Sources& sources = points.sources();
  const bool is_same_tree = queries.is_every_point && ids.empty();
  const auto tree = is_same_tree ? nullptr : tree_of(queries, ids, sources.bandwidth, team);
  const Columns& block_points = (is_same_tree ? points.tree() : *tree).points();
  return search_blocks(points, request, block_points.size(), team, [&] {
    return Search(points, omitted, request, leeway, queries, block_points, take, !ids.empty(),
                  team);
  });
}

}  // namespace kernfit
