#include "engines/tree_bound.hpp"

#include <cmath>

#include "base/tuning.hpp"

namespace kernfit {
TreeBound::TreeBound(const WeightedTree& points, const Omitted& omitted, const Request& request,
                     Leeway leeway, const Queries& queries, bool is_retry, const Tile& tile,
                     Block& block)
    : points_(points),
      omitted_(omitted),
      request_(request),
      leeway_(leeway),
      queries_(queries),
      tile_(tile),
      block_(block),
      kernel_(points.sources().kernel),
      order_(real(request.checked_order())),
      floor_(block.columns),
      tail_(block.columns),
      excess_(block.columns),
      dropped_(block.columns) {
  if (is_compact(kernel_)) return;
  const double depth = std::log(1 / request.rtol);
  // Fits magnify the moments' errors, and those that have missed once do so greatly.
  tail_share_ = order_ == 0 ? 0.5 : (is_retry ? 8 * kRounding / request.rtol : 0.02);
  first_depth_ =
      depth + 1 - std::log(tail_share_ / tail_growth(distance_squared_at(kernel_, depth), 0));
  // Where the far points of a node are dropped, more nodes cost less than a second search.
  if (request.terms.order() == 0 && queries.dims > 1) first_depth_ += tuning::kSpareDepth;
  for (size_t c = 0; c < block_.columns; ++c)
    block_.underflow[c] = underflow_of(omitted.mass_with(points, c));
}

double TreeBound::first_reach_squared() const {
  return is_compact(kernel_) ? kReachMargin : distance_squared_at(kernel_, first_depth_);
}

void TreeBound::start() {
  points_.floor(tile_.box(), tile_.least_stretch_squared(), floor_.data());
  std::ranges::fill(dropped_, 0);
  set_floors();
}

void TreeBound::set_floors() {
  for (size_t c = 0; c < block_.columns; ++c) {
    const double* sums = block_.sums(c);
    double* floors = block_.floors(c);
    std::fill_n(floors, block_.count, floor_[c]);
    for (size_t lane = 0; floor_[c] > 0 && lane < tile_.own_positions().size(); ++lane) {
      const auto own = static_cast<size_t>(tile_.own_positions()[lane]);
      if (own == kNoRow) continue;
      const simd::Run point = points_.points(own, own + 1);
      floors[lane] -= kReachMargin * std::abs(point.values[c * point.stride]);
    }
    for (size_t lane = 0; lane < block_.count; ++lane)
      floors[lane] = std::max(floors[lane], std::abs(sums[lane]));
  }
}

void TreeBound::cover_edge(size_t column, double mass) {
  const double factors =
      kernel_.outer * (kernel_.metric == Metric::maximum ? real(queries_.dims) : 1);
  const double error = factors * tile_.edge_error() + 8 * kRounding +
                       (kernel_.family == Family::cosine ? WeightedTree::kSmoothError : 0);
  const double* sums = block_.sums(column);
  // The kernel is a little too wide, so zeros are exact; but signs can cancel in one moment alone.
  const auto is_zero = [&](size_t lane) {
    for (size_t term = 0; term < block_.terms.size(column); ++term) {
      if (sums[term * block_.stride + lane] != 0) return false;
    }
    return true;
  };
  double* errors = block_.errors(column);
  for (size_t lane = 0; lane < block_.count; ++lane)
    errors[lane] = is_zero(lane) ? 0 : error * mass;
  if (column == 0) set_growth(1);
}

/// The size of |u| that the rounding of the moments goes with, for a kernel without an edge.
double TreeBound::typical_distance(double extra_depth) const {
  return (kernel_.family == Family::gaussian ? 1.5 : 3) +
         std::sqrt(distance_squared_at(kernel_, extra_depth));
}

/// How much more than at that size the highest moment weighs at a distance.
double TreeBound::tail_growth(double distance_squared, double extra_depth) const {
  return order_ == 0
             ? 1
             : std::max(
                   std::pow(std::sqrt(distance_squared) / typical_distance(extra_depth), order_),
                   1.0);
}

double TreeBound::extra_depth(double reach_squared) const {
  return std::max(depth_at(kernel_, reach_squared) - first_depth_, 0.0);
}

double TreeBound::gain_at(double distance_squared, double reach_squared) const {
  // A slope is at most the weight times the distance.
  return tail_growth(distance_squared, extra_depth(reach_squared)) *
         (kernel_.variant == Variant::plain ? 1 : 1 + std::sqrt(distance_squared));
}

double TreeBound::allowance(size_t column) const {
  const double per_mass = request_.floor_per_mass.empty() ? 0 : request_.floor_per_mass[column];
  const auto size = [per_mass, floors = block_.floors(column), mass = block_.floors(0)](
                        size_t lane) { return floors[lane] + per_mass * mass[lane]; };
  return tail_share_ * (request_.rtol * range_of(block_.count, size).first + leeway_.atol);
}

double TreeBound::drop_beyond(std::span<const double> mass, double reach_squared) {
  double excess = 1;
  for (size_t c = 0; c < block_.columns; ++c) {
    // Each time takes half of what is left of half the allowance.
    const double spare = (allowance(c) / 2 - dropped_[c]) / 2;
    if (mass[c] > 0) excess = std::max(excess, spare > 0 ? mass[c] / spare : kInfinity);
  }
  const double rough = std::max(
      distance_squared_at(kernel_, std::min(std::log(excess), kUnderflowDepth)), reach_squared);
  // The gain moves the distance a little further, where it is itself larger.
  const double depth = depth_at(kernel_, rough) + std::log(gain_at(1.5 * rough, reach_squared));
  if (depth >= kUnderflowDepth) return distance_squared_at(kernel_, kUnderflowDepth);
  const double distance_squared = distance_squared_at(kernel_, depth);
  const double weight = std::exp(-depth) * gain_at(distance_squared, reach_squared);
  for (size_t c = 0; c < block_.columns; ++c) dropped_[c] += weight * mass[c];
  return distance_squared;
}

std::optional<double> TreeBound::further_reach_squared(const Frontier& frontier,
                                                       double reach_squared) {
  std::ranges::fill(tail_, 0);
  // Beyond the reach, the highest moment grows as this power of the depth.
  const double power = order_ / (kernel_.family == Family::gaussian ? 2 : 1);
  const double reach_depth = depth_at(kernel_, reach_squared);
  for (const auto& [node, gap_squared] : frontier.waiting()) {
    const double depth = depth_at(kernel_, gap_squared);
    if (depth >= kUnderflowDepth) continue;
    const double gain =
        depth > reach_depth && power > 0 ? power * std::log(depth / reach_depth) : 0;
    const double weight = std::exp(gain - depth);
    for (size_t c = 0; c < block_.columns; ++c) tail_[c] += weight * points_.mass(node)[c];
  }
  const double growth = gain_at(reach_squared, reach_squared);
  double worst = 0;
  for (size_t c = 0; c < block_.columns; ++c) {
    tail_[c] *= growth;
    excess_[c] = tail_[c] == 0 ? 0 : tail_[c] / allowance(c);
    worst = std::max(worst, excess_[c]);
  }
  if (worst <= 1 || is_negligible()) return std::nullopt;

  double nearest = kInfinity;
  for (const auto& [node, gap_squared] : frontier.waiting()) {
    if (is_wanted(node)) nearest = std::min(nearest, gap_squared);
  }
  // The bound falls quickly as large nodes are opened, so it pays to go out in short steps.
  const double step = std::min(0.5 * std::log(worst) + 1, first_depth_ / 2);
  const double depth = std::min(depth_at(kernel_, nearest) + step, kUnderflowDepth + 1);
  return std::max(distance_squared_at(kernel_, depth), reach_squared);
}

bool TreeBound::is_negligible() const {
  for (size_t lane = 0; lane < block_.count; ++lane) {
    const double most = std::abs(block_.sums(0)[lane]) + dropped_[0] + tail_[0];
    if (!(2 * most < leeway_.negligible_mass)) return false;
  }
  return true;
}

bool TreeBound::is_wanted(Tree::Node node) const {
  for (size_t c = 0; c < block_.columns; ++c) {
    if (excess_[c] > 1 && points_.mass(node)[c] > 0) return true;
  }
  return false;
}

void TreeBound::cover_tail(double reach_squared, bool used_proxies) {
  const double rounding =
      8 * kRounding + (used_proxies ? WeightedTree::kSmoothError / std::pow(2, order_) : 0);
  for (size_t c = 0; c < block_.columns; ++c) {
    for (size_t lane = 0; lane < block_.count; ++lane)
      block_.errors(c)[lane] = tail_[c] + dropped_[c] + rounding * block_.floors(c)[lane];
  }
  cover_omitted(extra_depth(reach_squared));
  set_growth(typical_distance(extra_depth(reach_squared)));
  block_.cover_far_mass(points_.sources());
}

void TreeBound::cover_omitted(double extra_depth) {
  lacking_.clear();
  for (size_t lane = 0; omitted_.clearance_squared && lane < block_.count; ++lane) {
    const Row query = block_.ids[lane];
    const double clearance = omitted_.clearance_squared(queries_.rows(&query, 0, 1, row_));
    const double depth = depth_at(kernel_, clearance);
    if (depth >= kUnderflowDepth) continue;
    const double weight = std::exp(-depth) * tail_growth(clearance, extra_depth);
    if (block_.add_error(lane, weight, omitted_.mass)) lacking_.push_back(query);
  }
}

/// Data narrower than the window have small moments, and errors as small.
void TreeBound::set_growth(double distance) {
  const double reach = distance * std::sqrt(tile_.most_stretch_squared());
  block_.grow_by([&, box = tile_.box()](size_t axis) {
    return std::min(reach, points_.sources().farthest(axis, box.low[axis], box.high[axis])) +
           2 * tile_.half_width(axis);
  });
}

}  // namespace kernfit
