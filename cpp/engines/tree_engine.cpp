#include "engines/tree_engine.hpp"

#include <bit>
#include <cmath>
#include <numeric>

#include "base/tuning.hpp"
#include "engines/tile.hpp"

namespace kernfit {
namespace {

using Node = Tree::Node;

/// Covers the rounding of distances between boxes, so that edges are left to the kernel itself.
constexpr double kMargin = 1 + 1e-12;

/// One thread's search, block after block.
class Search {
 public:
  Search(const WeightedTree& points, const Omitted& omitted, const Request& request, double atol,
         const Queries& queries, const Columns& block_points, const Take& take, bool is_retry,
         Team& team)
      : points_(points),
        omitted_(omitted),
        request_(request),
        atol_(atol),
        queries_(queries),
        block_points_(block_points),
        take_(take),
        team_(team),
        kernel_(points.sources().kernel),
        columns_(points.sources().columns()),
        order_(real(request.terms.order())),
        block_(request.terms, columns_, simd::kLanes),
        tile_(points, request, queries, block_.moments.data()),
        frontier_(points),
        per_column_(4 * columns_) {
    // Moments are taken about the block's centre, and lose digits in the move to each query.
    if (order_ > 0)
      widest_ = std::min((std::pow(request.rtol / (1e3 * kRounding), 1 / order_) - 1) / 2, 8.0);
    widest_ = std::max(widest_, 0.25);
    if (is_compact(kernel_)) return;
    const double depth = std::log(1 / request.rtol);
    // Fits magnify the moments' errors, and those that have missed once do so greatly.
    tail_share_ = order_ == 0 ? 0.5 : (is_retry ? 8 * kRounding / request.rtol : 0.02);
    first_depth_ =
        depth + 1 - std::log(tail_share_ / tail_growth(distance_squared_at(kernel_, depth), 0));
    for (size_t c = 0; c < columns_; ++c) {
      const double left_out = omitted.mass.empty() ? 0 : omitted.mass[c];
      block_.underflow[c] = underflow_of(points.mass(points.tree().root())[c] + left_out);
    }
  }

  /// Returns the queries that missed.
  const std::vector<Row>& finish() {
    if (!empty_.empty()) take_empty();
    return block_.missed;
  }

  /// Sums for the queries at these positions of the query tree, which it may reorder.
  void run(std::span<Row> positions) {
    tile_.aim(block_points_, positions);
    const double half_width = tile_.half_width() / std::sqrt(tile_.least_stretch_squared());
    reach_squared_ = is_compact(kernel_) ? kMargin : distance_squared_at(kernel_, first_depth_);
    const bool is_too_wide = half_width > widest_;
    if (is_too_wide && !is_compact(kernel_)) return halve(positions);

    // The search stops as soon as it is clear that the block will be halved.
    const size_t crowd =
        is_too_wide
            ? 0
            : (half_width > tuning::kSparseBlock * std::sqrt(reach_squared_) ? tuning::kCrowd
                                                                             : kMaxRows);
    frontier_.start(tile_.box(), tile_.most_stretch_squared());
    find([&](Node node) { return points_.has_mass(node) && found_.size() <= crowd; });
    if (found_.size() > crowd) return halve(positions);
    if (found_.empty() && is_compact(kernel_)) return set_aside_empty(positions);

    block_.count = positions.size();
    for (size_t lane = 0; lane < block_.count; ++lane)
      block_.ids[lane] = block_points_.rows()[positions[lane]];
    points_.floor(tile_.box(), tile_.least_stretch_squared(), floor());
    used_proxies_ = false;
    tile_.begin();
    add_found();
    if (is_compact(kernel_)) {
      const bool is_empty =
          points_.sources().leads_with_weights && absolute_sum(block_.sums(0), block_.count) == 0;
      if (is_empty) return set_aside_empty(positions);
      bound_edge();
    } else {
      while (reach_further()) add_found();
      bound_tail();
    }
    tile_.recentre();
    if (!is_compact(kernel_) && points_.sources().leads_with_weights) cover_far_mass();
    take_(block_);
  }

 private:
  struct Found {
    Node node;
    bool by_proxies;
  };

  double* mass() { return per_column_.data(); }
  double* floor() { return &per_column_[columns_]; }
  double* tail() { return &per_column_[2 * columns_]; }
  double* excess() { return &per_column_[3 * columns_]; }

  /// For a block whose queries are not all tied.
  void halve(std::span<Row> positions) {
    const size_t axis = tile_.widest_axis();
    const double low = tile_.box().low[axis];
    const double high = tile_.box().high[axis];
    const double middle = low / 2 + high / 2;
    const double* x = block_points_.column(axis);
    const auto upper =
        std::ranges::partition(positions, [&](Row i) { return x[i] < middle || x[i] == low; });
    run(positions.first(positions.size() - upper.size()));
    run(upper);
  }

  /// Empty windows come one by one where data are sparse, so they are handed on in full blocks.
  void set_aside_empty(std::span<const Row> positions) {
    for (const Row position : positions) {
      empty_.push_back(block_points_.rows()[position]);
      if (empty_.size() == simd::kLanes) take_empty();
    }
  }

  void take_empty() {
    block_.count = empty_.size();
    std::ranges::copy(empty_, block_.ids.data());
    empty_.clear();
    for (Buffer<double>* rows : {&block_.moments, &block_.error, &block_.floor})
      std::fill_n(rows->data(), rows->size(), 0.0);
    take_(block_);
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
    if (is_compact(kernel_) && span_squared * kMargin >= 1) return false;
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

  void add_found() {
    // The tail bound counts whole nodes, so only a compact kernel may drop points by its reach.
    const double cull =
        (is_compact(kernel_) ? kMargin : distance_squared_at(kernel_, kUnderflowDepth)) *
        tile_.most_stretch_squared();
    // Leaves that hold a query's own point take a slower loop, so they go together, last.
    own_leaves_.clear();
    tile_.set_may_be_own(false);
    for (size_t c = 0; is_compact(kernel_) && c < columns_; ++c) {
      mass()[c] = sum_of(found_.size(), [&](size_t k) { return points_.mass(found_[k].node)[c]; });
    }
    size_t done = 0;
    for (const auto& [node, by_proxies] : found_) {
      if (++done % 1024 == 0) team_.check();
      if (by_proxies) {
        used_proxies_ = used_proxies_ || !points_.is_tied(node);
        tile_.add(points_.proxies(node), cull);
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
    set_floors();
  }

  void set_floors() {
    for (size_t c = 0; c < columns_; ++c) {
      const double* sums = block_.sums(c);
      double* floors = block_.floors(c);
      std::fill_n(floors, block_.count, floor()[c]);
      for (size_t lane = 0; floor()[c] > 0 && lane < tile_.own_positions().size(); ++lane) {
        const auto own = static_cast<size_t>(tile_.own_positions()[lane]);
        if (own == kNoRow) continue;
        const simd::Run point = points_.points(own, own + 1);
        floors[lane] -= kMargin * std::abs(point.values[c * point.stride]);
      }
      for (size_t lane = 0; lane < block_.count; ++lane)
        floors[lane] = std::max(floors[lane], std::abs(sums[lane]));
    }
  }

  /// The size of |u| that the rounding of the moments goes with, for a kernel without an edge.
  [[nodiscard]] double typical_distance(double extra_depth) const {
    return (kernel_.family == Family::gaussian ? 1.5 : 3) +
           std::sqrt(distance_squared_at(kernel_, extra_depth));
  }
  /// How much more than at that size the highest moment weighs at a distance.
  [[nodiscard]] double tail_growth(double distance_squared, double extra_depth) const {
    return order_ == 0
               ? 1
               : std::max(
                     std::pow(std::sqrt(distance_squared) / typical_distance(extra_depth), order_),
                     1.0);
  }
  [[nodiscard]] double extra_depth() const {
    return std::max(depth_at(kernel_, reach_squared_) - first_depth_, 0.0);
  }

  /// Bounds what is still out of reach, and looks further for the columns where that is too much.
  bool reach_further() {
    std::fill_n(tail(), columns_, 0.0);
    // Beyond the reach, the highest moment grows as this power of the depth.
    const double power = order_ / (kernel_.family == Family::gaussian ? 2 : 1);
    const double reach_depth = depth_at(kernel_, reach_squared_);
    for (const auto& [node, gap_squared] : frontier_.waiting()) {
      const double depth = depth_at(kernel_, gap_squared);
      if (depth >= kUnderflowDepth) continue;
      const double gain =
          depth > reach_depth && power > 0 ? power * std::log(depth / reach_depth) : 0;
      const double weight = std::exp(gain - depth);
      for (size_t c = 0; c < columns_; ++c) tail()[c] += weight * points_.mass(node)[c];
    }
    // A slope is at most the weight times the distance.
    const double growth = tail_growth(reach_squared_, extra_depth()) *
                          (kernel_.variant == Variant::plain ? 1 : 1 + std::sqrt(reach_squared_));
    double worst = 0;
    for (size_t c = 0; c < columns_; ++c) {
      tail()[c] *= growth;
      const double per_mass = request_.floor_per_mass.empty() ? 0 : request_.floor_per_mass[c];
      double least = kInfinity;
      for (size_t lane = 0; lane < block_.count; ++lane) {
        least = std::min(least, block_.floors(c)[lane] + per_mass * block_.floors(0)[lane]);
      }
      excess()[c] =
          tail()[c] == 0 ? 0 : tail()[c] / (tail_share_ * (request_.rtol * least + atol_));
      worst = std::max(worst, excess()[c]);
    }
    if (worst <= 1) return false;

    const auto wanted = [&](Node node) {
      for (size_t c = 0; c < columns_; ++c) {
        if (excess()[c] > 1 && points_.mass(node)[c] > 0) return true;
      }
      return false;
    };
    double nearest = kInfinity;
    for (const auto& [node, gap_squared] : frontier_.waiting()) {
      if (wanted(node)) nearest = std::min(nearest, gap_squared);
    }
    // The bound falls quickly as large nodes are opened, so it pays to go out in short steps.
    const double step = std::min(0.5 * std::log(worst) + 1, first_depth_ / 2);
    reach_squared_ = distance_squared_at(
        kernel_, std::min(depth_at(kernel_, nearest) + step, kUnderflowDepth + 1));
    find(wanted);
    return true;
  }

  void bound_tail() {
    double clearance = kInfinity;
    for (size_t lane = 0; omitted_.clearance_squared && lane < block_.count; ++lane) {
      clearance = std::min(
          clearance, omitted_.clearance_squared(queries_.rows(&block_.ids[lane], 0, 1, row_)));
    }
    const double depth = depth_at(kernel_, clearance);
    const double beyond =
        depth < kUnderflowDepth ? std::exp(-depth) * tail_growth(clearance, extra_depth()) : 0;
    const double rounding =
        8 * kRounding + (used_proxies_ ? WeightedTree::kSmoothError / std::pow(2, order_) : 0);
    for (size_t c = 0; c < columns_; ++c) {
      const double rest = tail()[c] + (beyond > 0 ? beyond * omitted_.mass[c] : 0);
      for (size_t lane = 0; lane < block_.count; ++lane)
        block_.errors(c)[lane] = rest + rounding * block_.floors(c)[lane];
    }
    set_growth(typical_distance(extra_depth()));
  }

  /// Heavy weights far from the queries make moments, and their roundings, larger than is typical.
  void cover_far_mass() {
    const double* floors = block_.floors(0);
    for (size_t term = 1; term < block_.growth.size(); ++term) {
      const double* moments = block_.sums(0) + term * block_.stride;
      double& growth = block_.growth[term];
      for (size_t lane = 0; lane < block_.count; ++lane) {
        if (std::abs(moments[lane]) > growth * floors[lane] && floors[lane] > 0)
          growth = std::abs(moments[lane]) / floors[lane];
      }
    }
  }

  void bound_edge() {
    const double factors =
        kernel_.outer * (kernel_.metric == Metric::maximum ? real(block_points_.dims()) : 1);
    const double error = factors * tile_.edge_error() + 8 * kRounding +
                         (kernel_.family == Family::cosine ? WeightedTree::kSmoothError : 0);
    for (size_t c = 0; c < columns_; ++c) {
      const double* sums = block_.sums(c);
      double* errors = block_.errors(c);
      const double bound = error * mass()[c];
      // The kernel is a little too wide, so a sum of 0 is exact.
      for (size_t lane = 0; lane < block_.count; ++lane) errors[lane] = sums[lane] == 0 ? 0 : bound;
    }
    set_growth(1);
  }

  /// Data narrower than the window have small moments, and errors as small.
  void set_growth(double distance) {
    const double reach = distance * std::sqrt(tile_.most_stretch_squared());
    block_.grow_by([&, box = tile_.box()](size_t axis) {
      return std::min(reach, points_.sources().farthest(axis, box.low[axis], box.high[axis])) +
             2 * tile_.half_width(axis);
    });
  }

  const WeightedTree& points_;
  const Omitted& omitted_;
  const Request& request_;
  double atol_;
  const Queries& queries_;
  const Columns& block_points_;
  const Take& take_;
  Team& team_;
  const Kernel& kernel_;
  size_t columns_;
  double order_;
  double widest_ = kInfinity;
  bool used_proxies_ = false;
  double tail_share_ = 0, first_depth_ = 0, reach_squared_ = 0;

  Block block_;
  Tile tile_;
  Frontier frontier_;
  std::vector<double> per_column_;
  std::vector<Found> found_;
  std::vector<Node> own_leaves_;
  std::vector<Row> empty_;
  Buffer<double> row_;
};

}  // namespace

std::vector<Row> sum_by_tree(const WeightedTree& points, const Omitted& omitted,
                             const Request& request, double atol, const Queries& queries,
                             std::span<const Row> ids, const Take& take, Team& team) {
  const Sources& sources = points.sources();
  const bool is_same_tree = queries.is_every_point && ids.empty();
  const auto tree = is_same_tree ? nullptr : tree_of(queries, ids, sources.bandwidth, team);
  const Columns& block_points = (is_same_tree ? points.tree() : *tree).points();

  const size_t count = block_points.size();
  const size_t grain = Tree::kLeaf * std::clamp<size_t>(count / (256 * Tree::kLeaf), 1, 16);
  const double cost = real(count) * real(points.tree().points().size() + 100) *
                      real(request.terms.first_row(sources.columns()) + 2) / 4;
  Missed missed;
  team.run(ceil_div(count, grain), cost, [&](Items& items) {
    Search search(points, omitted, request, atol, queries, block_points, take, !ids.empty(), team);
    std::array<Row, Tree::kLeaf> positions{};
    for (size_t item = 0; items.next(item);) {
      for (size_t first = item * grain; first < std::min((item + 1) * grain, count);
           first += Tree::kLeaf) {
        std::iota(positions.begin(), positions.end(), static_cast<Row>(first));
        search.run(std::span(positions).first(std::min(Tree::kLeaf, count - first)));
      }
    }
    missed.add(search.finish());
  });
  return missed.sorted();
}

}  // namespace kernfit
