#include "engines/weighted_tree.hpp"

#include <cmath>
#include <numbers>

#include "base/tuning.hpp"
#include "math/polynomial.hpp"
#include "math/reduce.hpp"
#include "simd/dispatch.hpp"

namespace kernfit {
namespace {

/// Interpolating exp(x t) on [-1, 1] at 15 Chebyshev points is good to kSmoothError up to this x.
constexpr size_t kSmoothProxies = 15;
constexpr double kSmoothRate = 1.2;
/// The most by which interpolation along one axis magnifies the error along another.
constexpr double kLebesgue = 3.1;
/// Points taken at a time. Much larger nodes get their proxies from their children's.
constexpr size_t kBatch = 256;
constexpr size_t kMaxProxies = 4096;

/// Chebyshev points from `low` to `high`, written to `nodes`, and their basis's `weights`.
simd::ProxyAxis proxy_axis(double low, double high, size_t count, double* nodes, double* weights) {
  for (size_t k = 0; k < count; ++k)
    nodes[k] = low + (high - low) / 2 * (1 + chebyshev_node(k, count));
  const double scale = count == 1 ? 0 : 1 / (nodes[count - 1] - nodes[0]);
  for (size_t k = 0; k < count; ++k) {
    double product = 1;
    for (size_t j = 0; j < count; ++j) product *= j == k ? 1 : (nodes[k] - nodes[j]) * scale;
    weights[k] = 1 / product;
  }
  return {count, nodes, weights, scale};
}

}  // namespace

size_t WeightedTree::proxies_per_axis(const Sources& sources, size_t order) {
  const Kernel& kernel = sources.kernel;
  if (has_kink(kernel) && sources.dims() > 1 && kernel.metric == Metric::euclidean) return 0;
  if (kernel.family != Family::power) return kSmoothProxies + order;
  return static_cast<size_t>(kernel.inner * kernel.outer) + order +
         (kernel.variant == Variant::tail ? 2 : 1);
}

WeightedTree::WeightedTree(std::shared_ptr<const Tree> tree, const Sources& sources, size_t order,
                           Team& team)
    : tree_(std::move(tree)),
      sources_(sources),
      dims_(sources.dims()),
      columns_(sources.columns()),
      per_axis_(proxies_per_axis(sources, order)),
      gaussian_factor_((std::pow(kLebesgue, real(dims_)) - 1) / (kLebesgue - 1) *
                       std::pow(1.5, real(order))),
      values_(columns_ * tree_->points().stride()),
      mass_(columns_ * tree_->n_nodes()),
      facts_(tree_->n_nodes()),
      proxies_(tree_->n_nodes()) {
  const Columns& points = tree_->points();
  const size_t n_tables = sources.tables.size();
  if (sources.codes != nullptr) codes_ = Buffer<std::int32_t>(points.size() * n_tables);
  if (sources.stretch != nullptr) {
    stretch_squared_ = Buffer<double>(points.size());
    node_stretch_squared_ = Buffer<double>(tree_->n_nodes());
  }
  team.for_ranges(points.size(), 8192, 3 * real(columns_), [&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; i += kBatch) {
      sources.load(points.rows() + i, 0, std::min(kBatch, end - i), &values_[i], points.stride());
    }
    for (size_t i = begin; !sources.is_stationary() && i < end; ++i) {
      const size_t row = points.rows()[i];
      if (n_tables > 0)
        std::copy_n(sources.codes + row * n_tables, n_tables, &codes_[i * n_tables]);
      if (sources.stretch != nullptr) stretch_squared_[i] = square(sources.stretch[row]);
    }
  });

  std::atomic<bool> has_signs = false;
  tree_->bottom_up(team, real(columns_), [&](Node node) {
    const simd::Run run = this->points(node);
    for (size_t column = 0; column < columns_; ++column) {
      const double* values = run.values + column * run.stride;
      mass_[node.id * columns_ + column] =
          node.is_leaf() ? absolute_sum(values, run.count)
                         : mass(node.left())[column] + mass(node.right())[column];
      const bool may_add_signs = node.is_leaf() && (column > 0 || !sources.leads_with_weights) &&
                                 !has_signs.load(std::memory_order_relaxed);
      if (may_add_signs && range_of(values, run.count).first < 0) has_signs = true;
    }
    facts_[node.id] = {
        .proxies = static_cast<std::uint16_t>(count_proxies(node)),
        .has_mass = absolute_sum(mass(node), columns_) > 0,
        .is_tied = std::equal(tree_->low(node), tree_->high(node), tree_->high(node))};
    if (sources.stretch == nullptr) return;
    node_stretch_squared_[node.id] =
        node.is_leaf()
            ? range_of(&stretch_squared_[run.position], run.count).second
            : std::max(most_stretch_squared(node.left()), most_stretch_squared(node.right()));
  });
  has_signs_ = has_signs;
}

WeightedTree::~WeightedTree() {
  for (const auto& proxies : proxies_) delete proxies.load(std::memory_order_relaxed);
}

Row WeightedTree::position_of(Row row) const {
  return positions_.get([&] {
    auto positions = std::make_unique<Buffer<Row>>(sources_.size(), kNoRow);
    const Columns& points = tree_->points();
    for (size_t i = 0; i < points.size(); ++i) (*positions)[points.rows()[i]] = static_cast<Row>(i);
    return positions;
  })[row];
}

size_t WeightedTree::count_proxies(Node node) const {
  if (!sources_.is_stationary()) return 0;
  const size_t most = std::min((tree_->end(node) - Tree::begin(node)) / 2, kMaxProxies);
  const double* low = tree_->low(node);
  const double* high = tree_->high(node);
  size_t count = 1;
  for (size_t axis = 0; axis < dims_; ++axis) {
    const double width = high[axis] - low[axis];
    if (width == 0) continue;
    count *= per_axis_;
    // Proxies sit at doubles, which have to be dense enough to stay near the Chebyshev points.
    if (count == 0 || count > most || !(width > 1e-11 * std::abs(low[axis]) + 1e-290)) return 0;
  }
  return count;
}

bool WeightedTree::is_narrow(Node node, double distance, double stretch) const {
  const Kernel& kernel = sources_.kernel;
  if (kernel.family == Family::power) return true;
  double rate = kernel.outer * (kernel.family == Family::cosine ? std::numbers::pi / 2 : 1);
  // The k-th derivative of the Gaussian grows like (distance + sqrt(k / 2))^k.
  if (kernel.family == Family::gaussian) rate *= distance + 2.8;
  for (size_t axis = 0; axis < dims_; ++axis) {
    const double half_width =
        (tree_->high(node)[axis] - tree_->low(node)[axis]) * sources_.inverse[axis] / 2;
    if (half_width * rate > kSmoothRate * stretch) return false;
  }
  return true;
}

/// At n Chebyshev points, exp(x t) is interpolated to 2 (x / 2)^n / n! of its largest value.
double WeightedTree::gaussian_error(Node node, Box box) const {
  constexpr double kFactorial = 1.307674368e12;
  static_assert(kSmoothProxies == 15);
  const double outer = sources_.kernel.outer;
  double steepest = 0;
  for (size_t axis = 0; axis < dims_; ++axis) {
    const double low = tree_->low(node)[axis];
    const double high = tree_->high(node)[axis];
    const double distance =
        std::max(high - box.low[axis], box.high[axis] - low) * sources_.inverse[axis];
    const double rate_squared = outer * (outer * square(distance) + real(per_axis_) / 2);
    steepest = std::max(steepest, square((high - low) * sources_.inverse[axis] / 4) * rate_squared);
  }
  const double sixth = steepest * steepest * steepest;
  return gaussian_factor_ * 2 / kFactorial * sixth * sixth * steepest * std::sqrt(steepest);
}

simd::Run WeightedTree::proxies(Node node) const {
  const Buffer<double>* kept = proxies_[node.id].load(std::memory_order_acquire);
  if (kept == nullptr) {
    // Threads that race here make the same numbers; the first to finish keeps its copy.
    auto made = std::make_unique<Buffer<double>>(make_proxies(node));
    if (proxies_[node.id].compare_exchange_strong(kept, made.get())) kept = made.release();
  }
  const size_t count = kept->size() / (dims_ + columns_);
  return {kept->data(), kept->data() + dims_ * count, count, count, 0};
}

Buffer<double> WeightedTree::make_proxies(Node node) const {
  const size_t count = proxy_count(node);
  Buffer<double> proxies((dims_ + columns_) * count, 0);
  // A node of equal points has one proxy, even under a kernel that allows no others.
  const size_t most = std::max<size_t>(per_axis_, 1);
  Buffer<double> nodes(dims_ * most);
  Buffer<double> weights(dims_ * most);
  std::vector<simd::ProxyAxis> axes;
  for (size_t axis = 0, repeats = count; axis < dims_; ++axis) {
    const double low = tree_->low(node)[axis];
    const double high = tree_->high(node)[axis];
    const size_t size = low == high ? 1 : per_axis_;
    const size_t first = axis * most;
    axes.push_back(proxy_axis(low, high, size, &nodes[first], &weights[first]));
    repeats /= size;
    for (size_t i = 0; i < count; ++i)
      proxies[axis * count + i] = nodes[first + i / repeats % size];
  }
  Buffer<double> scratch(dims_ * (most + 1) * simd::kProxyBatch);
  const auto add = [&](simd::Run run) {
    simd::loops().add_to_proxies(
        {dims_, columns_, axes.data(), &proxies[dims_ * count], scratch.data()}, run);
  };
  // In one column the sweep would never use the children of such a node.
  if (points(node).count <= (dims_ == 1 ? 2 * tuning::kSmallCore : kBatch)) {
    add(points(node));
  } else {
    for (const Node child : {node.left(), node.right()}) {
      add(proxy_count(child) > 0 ? this->proxies(child) : points(child));
    }
  }
  return proxies;
}

void WeightedTree::floor(Box box, double stretch_squared, double* out) const {
  std::fill_n(out, columns_, 0.0);
  if (!has_signs_ || !sources_.is_stationary()) return;
  const auto add = [&](Node node, double span) {
    if (span > 100 * stretch_squared) return;
    const double weight = least_weight(sources_.kernel, span / stretch_squared, dims_);
    for (size_t column = 0; column < columns_; ++column) out[column] += weight * mass(node)[column];
  };
  // The siblings along the way down to the box are at every scale, so one is near the window's.
  Node node = tree_->root();
  while (!node.is_leaf()) {
    const auto nearness = [&](Node child) {
      return std::pair(gap_squared(child, box), span_squared(child, box));
    };
    const auto left = nearness(node.left());
    const auto right = nearness(node.right());
    add(left < right ? node.right() : node.left(), left < right ? right.second : left.second);
    node = left < right ? node.left() : node.right();
  }
  add(node, span_squared(node, box));
}

}  // namespace kernfit
