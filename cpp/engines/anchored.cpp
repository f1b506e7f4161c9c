#include "engines/anchored.hpp"

#include <cmath>
#include <utility>

#include "base/tuning.hpp"
#include "engines/anchored_bound.hpp"

namespace kernfit {
namespace {

using Node = Tree::Node;

/// Up to this squared distance, its rounding changes no bound by as much as a thousandth.
constexpr double kFarthestSquared = 1e11;
/// No point or proxy may outweigh the anchor by more than the exponential of this.
constexpr double kMostRise = 200;

/// One thread's search, block after block.
class Search {
 public:
  Search(const WeightedTree& points, const Omitted& omitted, const Request& request, Leeway leeway,
         const Queries& queries, const Columns& block_points, const Take& take, Team& team)
      : points_(points),
        tree_(points.tree()),
        request_(request),
        block_points_(block_points),
        take_(take),
        team_(team),
        rate_(depth_at(points.sources().kernel, 1)),
        block_(request.terms, points.sources().columns(), simd::kLanes),
        tile_(points, request, queries, block_.moments.data()),
        bound_(points, omitted, request, leeway, tile_, block_),
        anchor_(tree_.dims()) {}

  TreeMisses finish() { return std::exchange(misses_, {}); }

  void run(std::span<Row> positions) {
    tile_.aim(block_points_, positions);
    radius_ = std::sqrt(tile_.radius_squared());
    if (radius_ > tuning::kWidestAnchored) return halve(positions);
    const bool has_anchor = find_anchor();
    const double nearest = std::max(distance_ - radius_, 0.0);
    const bool is_negligible = bound_.is_negligible(nearest);
    if (!is_negligible &&
        radius_ > std::max(tuning::kAnchoredRadius, tuning::kAnchoredShare * distance_))
      return halve(positions);

    block_.set_queries(tile_.ids(), 0, positions.size());
    if (!has_anchor && !is_negligible) {
      std::copy_n(block_.ids.data(), block_.count, std::back_inserter(misses_.others));
      return;
    }
    begin();
    if (is_negligible) {
      bound_.leave_all_out(nearest);
    } else {
      from_anchor(tree_.root());
      tile_.flush();
    }
    if (is_too_wide_) return halve(positions);
    take();
  }

 private:
  struct Entry {
    Node node;
    double weight;
  };

  void halve(std::span<Row> positions) {
    const size_t count = tile_.halve(block_points_, positions);
    run(positions.first(count));
    run(positions.subspan(count));
  }

  /// The point nearest to the block's centre. Returns false if all are too far.
  bool find_anchor() {
    const double* centre = tile_.centre();
    const double* inverse = points_.sources().inverse.data();
    double least = kFarthestSquared;
    points_.visit_nearest(centre, 1, least, [&](const simd::Run& run) {
      std::array<double, Tree::kLeaf> squares{};
      for (size_t axis = 0; axis < anchor_.size(); ++axis) {
        const double* x = run.coordinates + axis * run.stride;
        for (size_t i = 0; i < run.count; ++i)
          squares[i] += square((x[i] - centre[axis]) * inverse[axis]);
      }
      const double own = range_of(squares.data(), run.count).first;
      if (!(own < least)) return;
      least = own;
      position_ =
          run.position + static_cast<size_t>(std::ranges::find(squares, own) - squares.begin());
    });
    distance_ = std::sqrt(least);
    for (size_t axis = 0; axis < anchor_.size(); ++axis)
      anchor_[axis] = tree_.points().column(axis)[position_];
    return least < kFarthestSquared;
  }

  void begin() {
    reach_ = std::sqrt(square(distance_ + radius_) + kUnderflowDepth / rate_);
    tile_.begin_about(anchor_.data());
    bound_.start(reach_ + distance_ + radius_);
    additions_ = 0;
    next_stock_ = 1;
    is_too_wide_ = false;
  }

  /// The anchor's leaf goes first, so that the sums soon show what matters.
  void from_anchor(Node node) {
    if (node.is_leaf() || points_.is_one_point(node)) return add(node, points_.is_one_point(node));
    const bool is_left = position_ < tree_.end(node.left());
    from_anchor(is_left ? node.left() : node.right());
    visit(entry(is_left ? node.right() : node.left()));
  }

  void visit(const Entry& one) {
    const Node node = one.node;
    if (one.weight == 0 || is_too_wide_) return;
    const double most =
        one.weight * (request_.terms.order() == 0 ? 1 : bound_.gain_at(extent_of(node)));
    if (bound_.spends(node, most)) return;
    if (node.is_leaf() || points_.is_one_point(node)) return add(node, points_.is_one_point(node));
    if (points_.proxy_count(node) > 0 && bound_.spends(node, most * proxy_error(node)))
      return add(node, true);
    std::array children{entry(node.left()), entry(node.right())};
    if (children[1].weight > children[0].weight) std::swap(children[0], children[1]);
    const size_t stock = next_stock_;
    visit(children[0]);
    visit(stock == next_stock_ ? children[1] : entry(children[1].node));
  }

  void add(Node node, bool by_proxies) {
    const double extent = extent_of(node);
    const double rise = 2 * rate_ * radius_ * std::min(extent, 2 * distance_);
    if (radius_ > 0 && (rise > kMostRise || loss_at(extent) > request_.rtol / 20))
      is_too_wide_ = true;
    const simd::Run run = by_proxies ? points_.proxies(node) : points_.points(node);
    tile_.add(run, square(reach_));
    additions_ += ceil_div(run.count, Tree::kLeaf);
    if (additions_ < next_stock_) return;
    next_stock_ = std::min(4 * additions_, additions_ + 4096);
    if (additions_ > 1024) team_.check();
    tile_.flush();
    bound_.take_stock();
  }

  void take() {
    bound_.finish(position_, additions_);
    take_(block_);
    tile_.spoil_moments();
    for (const Row query : block_.missed)
      (bound_.lacks_points(query) ? misses_.for_want_of_points : misses_.others).push_back(query);
    block_.missed.clear();
  }

  [[nodiscard]] Entry entry(Node node) const { return {node, bound_.heaviest(node)}; }

  /// In bandwidths, how far a point of the node that has any weight can be from the anchor.
  [[nodiscard]] double extent_of(Node node) const {
    return std::min(std::sqrt(points_.span_squared(node, {anchor_.data(), anchor_.data()})),
                    reach_ + distance_ + radius_);
  }

  /// The rounding of a weight that far from the anchor. For a lone query, the definition has it
  /// too.
  [[nodiscard]] double loss_at(double extent) const {
    return (real(anchor_.size()) + 2) * kRounding *
           (1 + rate_ * extent * (extent + 2 * (distance_ + radius_)));
  }

  [[nodiscard]] double proxy_error(Node node) const {
    const double error = points_.gaussian_error(node, tile_.box());
    return error < 1 ? error + loss_at(extent_of(node)) : kInfinity;
  }

  const WeightedTree& points_;
  const Tree& tree_;
  const Request& request_;
  const Columns& block_points_;
  const Take& take_;
  Team& team_;
  /// The kernel's depth per squared distance.
  double rate_;

  Block block_;
  Tile tile_;
  AnchoredBound bound_;
  TreeMisses misses_;

  std::vector<double> anchor_;
  size_t position_ = 0, additions_ = 0, next_stock_ = 0;
  /// In bandwidths: of the block, from its centre to the anchor, and up to where weights underflow.
  double radius_ = 0, distance_ = 0, reach_ = 0;
  bool is_too_wide_ = false;
};

}  // namespace

bool anchors_support(const Sources& sources, const Request& request, Leeway leeway,
                     const Queries& queries) {
  return sources.kernel.family == Family::gaussian && sources.kernel.variant == Variant::plain &&
         sources.is_stationary() && queries.stretch_squared.empty() && !queries.leaves_out &&
         (request.terms.order() == 0 || leeway.takes_anchors);
}

TreeMisses sum_by_anchors(const WeightedTree& points, const Omitted& omitted,
                          const Request& request, Leeway leeway, const Queries& queries,
                          std::span<const Row> ids, const Take& take, Team& team) {
  const auto tree = tree_of(queries, ids, points.sources().bandwidth, team);
  return search_blocks(points, request, tree->points().size(), team, [&] {
    return Search(points, omitted, request, leeway, queries, tree->points(), take, team);
  });
}

}  // namespace kernfit
