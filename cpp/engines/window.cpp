#include "engines/window.hpp"

#include <array>
#include <cmath>
#include <utility>

#include "base/tuning.hpp"
#include "simd/dispatch.hpp"

namespace kernfit {
namespace {

/// Far from the data, squared distances agree to within their rounding while weights do not.
constexpr double kMargin = 1 + 1e-13;
/// Past this, the next points are likely to change what the tail may be.
constexpr double kModerateExcess = 1e12;

}  // namespace

Window::Window(const WeightedTree& points, const Omitted& omitted, const Queries& queries,
               bool merges_ties)
    : points_(points),
      sources_(points.sources()),
      omitted_(omitted),
      queries_(queries),
      merges_ties_(merges_ties),
      dims_(sources_.dims()),
      columns_(sources_.columns()),
      frontier_(points),
      tail_(columns_),
      allowances_(columns_) {
  for (size_t c = 0; c < columns_; ++c)
    magnifiers_.push_back(std::clamp(1 / omitted.mass_with(points, c), 1.0, 1e300));
}

bool Window::is_shifted() const {
  return !is_compact(sources_.kernel) && sources_.kernel.variant != Variant::tail;
}

double Window::stretch_squared(size_t position) const {
  return sources_.stretch == nullptr ? stretch_squared_ : points_.stretch_squared()[position];
}

Window::Member Window::member(const simd::Run& run, size_t i) const {
  Member point{run.coordinates + i, run.values + i, run.stride, run.position + i, 0};
  for (size_t c = 0; c < columns_; ++c) {
    if (point.values[c * run.stride] != 0) point.level_weight = 1;
  }
  const size_t n_tables = sources_.tables.size();
  for (size_t table = 0; table < n_tables; ++table) {
    const auto code = static_cast<size_t>(points_.codes()[point.position * n_tables + table]);
    point.level_weight *=
        sources_.level_weight(table, queries_.codes[query_ * n_tables + table], code);
  }
  return point;
}

double Window::distance_squared(const Member& point) const {
  const auto along = [&](size_t axis) {
    return std::abs(point.x[axis * point.stride] - centre_[axis]);
  };
  return points_.distance_squared(along) / stretch_squared(point.position);
}

/// Lower bounds on a leaf's squared distances, in loops that have no branch. Under the metrics of
/// products they go by one axis alone.
Window::Leaf Window::least_distances(const simd::Run& run) const {
  Leaf least{};
  const bool is_radial = sources_.kernel.metric == Metric::euclidean;
  for (size_t axis = 0; axis < dims_; ++axis) {
    const double* x = run.coordinates + axis * run.stride;
    const double centre = centre_[axis];
    const double inverse = sources_.inverse[axis];
    const auto along = [&](size_t i) { return square((x[i] - centre) * inverse); };
    for (size_t i = 0; is_radial && i < run.count; ++i) least[i] += along(i);
    for (size_t i = 0; !is_radial && i < run.count; ++i) least[i] = std::max(least[i], along(i));
  }
  const double shrink = (1 - 1e-9) / stretch_squared_;
  for (size_t i = 0; i < run.count; ++i) least[i] *= shrink;
  for (size_t i = 0; sources_.stretch != nullptr && i < run.count; ++i)
    least[i] /= stretch_squared(run.position + i);
  return least;
}

void Window::find_nearest() {
  nearest_squared_ = kInfinity;
  points_.visit_nearest(centre_, stretch_squared_, nearest_squared_, [&](const simd::Run& run) {
    const Leaf least = least_distances(run);
    const auto consider = [&](size_t i) {
      if (least[i] > nearest_squared_) return;
      const Member point = member(run, i);
      if (point.level_weight > 0 && point.position != own_)
        nearest_squared_ = std::min(nearest_squared_, distance_squared(point));
    };
    // The likeliest goes first, and rules out most of the others.
    consider(static_cast<size_t>(std::min_element(least.data(), least.data() + run.count) -
                                 least.data()));
    for (size_t i = 0; i < run.count; ++i) consider(i);
  });
}

void Window::open(Row query, double tolerance) {
  query_ = query;
  centre_ = queries_.rows(&query, 0, 1, centre_space_);
  own_ = queries_.leaves_out ? points_.position_of(queries_.own_row(query)) : kNoRow;
  stretch_squared_ = queries_.stretch_squared.empty() ? 1 : queries_.stretch_squared[query];
  members_.clear();
  begun_.clear();
  size_ = 0;
  log_scale_ = depth_ = 0;
  is_complete_ = true;
  frontier_.start({centre_, centre_}, stretch_squared_);
  if (is_compact(sources_.kernel)) {
    gather(kMargin);
    return tabulate();
  }

  find_nearest();
  if (nearest_squared_ == kInfinity) {
    is_complete_ = !omitted_.clearance_squared;
    return;
  }
  depth_ = std::log(1 / tolerance) + 2;
  gather(reach_squared() * kMargin);
  tabulate();
  reach_for(tolerance, false);
}

bool Window::pass_to(Row query) {
  if (centre_ == nullptr || queries_.points == nullptr || queries_.leaves_out) return false;
  const auto is_same = [&](const auto* rows, size_t width) {
    return std::equal(rows + query * width, rows + (query + 1) * width, rows + query_ * width);
  };
  const std::vector<double>& stretches = queries_.stretch_squared;
  if (!is_same(queries_.points, dims_) || !is_same(queries_.codes, sources_.tables.size()) ||
      !is_same(stretches.data(), stretches.empty() ? 0 : 1))
    return false;
  query_ = query;
  return true;
}

bool Window::deepen(double tolerance) {
  return !is_compact(sources_.kernel) && size_ > 0 && reach_for(tolerance, true);
}

double Window::diameter() const { return 2 * std::sqrt(reach_squared() * stretch_squared_); }

bool Window::reach_for(double tolerance, bool stops_at_news) {
  const size_t size_before = size_;
  while (!(stops_at_news && size_ > size_before)) {
    set_allowances(tolerance);
    double excess = tail_excess();
    if (excess == 0) break;
    // The bound falls quickly as nodes are opened, so a large window goes out in short steps.
    const bool creeps = size_ > tuning::kLargeWindow && excess < kModerateExcess;
    do {
      depth_ += std::min(std::log(excess) / (creeps ? 2 : 1) + 1, depth_);
      gather(reach_squared() * kMargin);
      excess = creeps ? tail_excess() : 0;
    } while (excess > 0);
    if (members_.size() > size_) tabulate();
  }
  return size_ > size_before;
}

double Window::reach_squared() const {
  return distance_squared_at(sources_.kernel, depth_at(sources_.kernel, nearest_squared_) + depth_);
}

void Window::set_allowances(double tolerance) {
  const Kernel& kernel = sources_.kernel;
  const double clearance =
      omitted_.clearance_squared ? omitted_.clearance_squared(centre_) : kInfinity;
  const double clear_depth =
      depth_at(kernel, clearance) / kMargin - depth_at(kernel, nearest_squared_);
  is_complete_ = true;
  for (size_t c = 0; c < columns_; ++c) {
    const auto term = [kernel_weights = weights(), own = values(c), magnifier = magnifiers_[c]](
                          size_t i) { return std::abs(kernel_weights[i] * (own[i] * magnifier)); };
    allowances_[c] = sum_of(size_, term) * (unit_ * tolerance / 4);
    if (clear_depth < kUnderflowDepth &&
        !(omitted_.mass[c] * magnifiers_[c] * std::exp(-clear_depth) <= allowances_[c]))
      is_complete_ = false;
  }
}

/// What is out of reach over what may be, in the worst column; or 0 if that is at most 1.
double Window::tail_excess() {
  const double base = depth_at(sources_.kernel, nearest_squared_);
  std::ranges::fill(tail_, 0);
  const auto add = [&](Node node, double gap_squared) {
    const double depth = std::max(depth_at(sources_.kernel, gap_squared) - base, depth_);
    const double weight = depth < kUnderflowDepth ? std::exp(-depth) : 0;
    for (size_t c = 0; c < columns_; ++c)
      tail_[c] += weight * (points_.mass(node)[c] * magnifiers_[c]);
  };
  for (const auto& [node, gap_squared] : frontier_.waiting()) add(node, gap_squared);
  for (const Begun& leaf : begun_) add(leaf.node, leaf.next_squared);
  double excess = 0;
  for (size_t c = 0; c < columns_; ++c) {
    if (tail_[c] > allowances_[c]) excess = std::max(excess, tail_[c] / allowances_[c]);
  }
  return excess;
}

void Window::gather(double reach_squared) {
  const Kernel& kernel = sources_.kernel;
  const double weightless_beyond =
      is_compact(kernel)
          ? 1
          : distance_squared_at(kernel, depth_at(kernel, nearest_squared_) + kUnderflowDepth);
  frontier_.extend(
      reach_squared, [&](Node node) { return points_.has_mass(node); },
      [&](Node node) {
        const bool holds_own = own_ >= Tree::begin(node) && own_ < points_.tree().end(node);
        const bool merges = merges_ties_ && !holds_own && points_.is_one_point(node);
        if (merges || node.is_leaf())
          begun_.push_back({.node = node, .merges = merges, .next_squared = 0});
        return merges || node.is_leaf();
      });
  for (Begun& leaf : begun_) {
    if (leaf.next_squared <= reach_squared)
      take_from(leaf, std::min(reach_squared, weightless_beyond));
  }
  std::erase_if(begun_, [&](const Begun& leaf) {
    return leaf.next_squared > weightless_beyond || leaf.next_squared == kInfinity;
  });
}

void Window::take_from(Begun& leaf, double reach_squared) {
  const simd::Run run = leaf.merges ? points_.proxies(leaf.node) : points_.points(leaf.node);
  const Leaf least = least_distances(run);
  const double from = std::exchange(leaf.next_squared, kInfinity);
  for (size_t i = 0; i < run.count; ++i) {
    if (least[i] > reach_squared) leaf.next_squared = std::min(leaf.next_squared, least[i]);
    if (least[i] > reach_squared || least[i] < from) continue;
    const Member point = member(run, i);
    if (point.level_weight == 0 || (!leaf.merges && point.position == own_)) continue;
    if (!is_compact(sources_.kernel) || distance_squared(point) <= kMargin)
      members_.push_back(point);
  }
}

void Window::tabulate() {
  size_ = members_.size();
  stride_ = round_up(size_ + 1, simd::kLanes);
  const size_t n_rows = 2 * dims_ + columns_ + 1;
  table_.hold((n_rows + 1) * stride_);
  double* weights = row(n_rows - 1);
  double* stretch = row(n_rows);
  const size_t size = size_;
  const Member* members = members_.data();
  for (size_t axis = 0; axis < dims_; ++axis) {
    double* xs = row(axis);
    double* us = row(dims_ + axis);
    const double centre = centre_[axis];
    const double bandwidth = sources_.bandwidth[axis];
    for (size_t i = 0; i < size; ++i) xs[i] = members[i].x[axis * members[i].stride];
    for (size_t i = 0; i < size; ++i) us[i] = (xs[i] - centre) / bandwidth;
  }
  for (size_t c = 0; c < columns_; ++c) {
    double* own = row(2 * dims_ + c);
    for (size_t i = 0; i < size; ++i) own[i] = members[i].values[c * members[i].stride];
  }
  if (is_shifted()) {
    weigh_shifted(weights);
  } else {
    for (size_t i = 0; i < size; ++i) stretch[i] = stretch_squared(members[i].position);
    simd::loops().weigh(sources_.kernel, dims_, u(0), stride_, size_, stretch, weights);
    log_scale_ = 0;
  }
  for (size_t i = 0; !sources_.tables.empty() && i < size; ++i)
    weights[i] *= members[i].level_weight;
  // Far levels, or kernels near their edges, can weigh so little that values would underflow.
  const double largest = size_ == 0 ? 0 : range_of(weights, size_).second;
  unit_ = sources_.kernel.variant == Variant::plain && largest > 0 && largest < 1e-30 ? largest : 1;
  for (size_t i = 0; unit_ < 1 && i < size_; ++i) weights[i] /= unit_;
  if (unit_ < 1) log_scale_ += std::log(unit_);

  auto kept = static_cast<size_t>(std::find(weights, weights + size, 0.0) - weights);
  for (size_t i = kept; i < size; ++i) {
    // A slope is 0 at the query itself, but the other weights stay relative to that point's.
    if (weights[i] == 0 && sources_.kernel.variant != Variant::slope) continue;
    for (size_t k = 0; kept < i && k < n_rows; ++k) row(k)[kept] = row(k)[i];
    members_[kept++] = members_[i];
  }
  members_.resize(size_ = kept);
}

/// -log(each point's weight / the anchor's), from the differences of the points themselves.
void Window::write_depths(size_t anchor, double* depths) const {
  const Kernel& kernel = sources_.kernel;
  const size_t size = size_;
  const auto depth = [&](size_t k) { return depth_at(kernel, distance_squared(members_[k])); };
  const double own = depth(anchor);
  if (sources_.stretch != nullptr) {
    for (size_t i = 0; i < size; ++i) depths[i] = depth(i) - own;
    return;
  }
  std::fill_n(depths, size, 0.0);
  for (size_t axis = 0; axis < dims_; ++axis) {
    const auto squares = [xs = x(axis), us = u(axis), from = x(axis)[anchor],
                          there = u(axis)[anchor], inverse = sources_.inverse[axis]](size_t i) {
      return (xs[i] - from) * inverse * (us[i] + there);
    };
    for (size_t i = 0; kernel.metric != Metric::manhattan && i < size; ++i) depths[i] += squares(i);
    for (size_t i = 0; kernel.metric == Metric::manhattan && i < size; ++i) {
      if (squares(i) != 0)
        depths[i] += squares(i) / (std::abs(u(axis)[i]) + std::abs(u(axis)[anchor]));
    }
  }
  if (kernel.family == Family::gaussian || kernel.metric == Metric::manhattan) {
    const double factor =
        kernel.outer /
        (kernel.family == Family::gaussian ? 2 * stretch_squared_ : std::sqrt(stretch_squared_));
    for (size_t i = 0; i < size; ++i) depths[i] *= factor;
    return;
  }
  for (size_t i = 0; i < size; ++i) {
    if (depths[i] != 0)
      depths[i] = square(kernel.outer) * depths[i] / (stretch_squared_ * (depth(i) + own));
  }
}

void Window::weigh_shifted(double* weights) {
  if (size_ == 0) return;
  const Kernel& kernel = sources_.kernel;
  // Each round finds the nearest point to another 15 digits of a depth.
  constexpr size_t kMostRounds = 24;
  size_t anchor = 0;
  for (size_t round = 1;; ++round) {
    write_depths(anchor, weights);
    const double least = range_of(weights, size_).first;
    if (!(least < 0) || round == kMostRounds) break;
    anchor = static_cast<size_t>(std::find(weights, weights + size_, least) - weights);
  }
  log_scale_ = -depth_at(kernel, distance_squared(members_[anchor]));
  std::fill(weights + size_, weights + stride_, 0.0);
  simd::loops().depths_to_weights(weights, size_);
  for (size_t i = 0; kernel.variant == Variant::slope && i < size_; ++i) {
    const double stretch = stretch_squared(members_[i].position);
    const double along = u(kernel.axis)[i];
    double divisor = stretch;
    if (kernel.family == Family::exponential) {
      divisor = kernel.metric == Metric::manhattan
                    ? std::abs(along) * std::sqrt(stretch)
                    : std::sqrt(distance_squared(members_[i])) * stretch;
    }
    weights[i] *= divisor > 0 ? along / divisor : 0;
  }
}

}  // namespace kernfit
