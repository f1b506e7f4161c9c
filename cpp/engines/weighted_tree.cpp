#include "engines/weighted_tree.hpp"

#include <cmath>
#include <numbers>

#include "base/tuning.hpp"
#include "math/polynomial.hpp"
#include "math/reduce.hpp"

namespace kernfit {
namespace {

/// Interpolating exp(x t) on [-1, 1] at 15 Chebyshev points is good to kSmoothError up to this x.
constexpr size_t kSmoothProxies = 15;
constexpr double kSmoothRate = 1.2;
/// Points taken at a time. Much larger nodes get their proxies from their children's.
constexpr size_t kBatch = 256;
constexpr size_t kMaxProxies = 4096;

/// Adds points to the values at a tensor grid, each in proportion to its Lagrange basis there.
class Anterpolator {
 public:
  /// `nodes` holds each axis's coordinates; `values` is [column][grid point], last axis fastest.
  Anterpolator(const std::vector<std::vector<double>>& nodes, size_t columns, size_t count,
               double* values)
      : nodes_(nodes),
        columns_(columns),
        count_(count),
        values_(values),
        products_((nodes.size() + 1) * kBatch) {
    for (const auto& axis : nodes) most_ = std::max(most_, axis.size());
    basis_ = Buffer<double>(nodes.size() * most_ * kBatch);
  }

  void add(simd::Run run) {
    for (size_t done = 0; done < run.count; done += kBatch) {
      const size_t size = std::min(kBatch, run.count - done);
      for (size_t axis = 0; axis < nodes_.size(); ++axis) {
        fill_basis(axis, run.coordinates + axis * run.stride + done, size);
      }
      for (size_t column = 0; column < columns_; ++column) {
        accumulate(0, run.values + column * run.stride + done, size, values_ + column * count_);
      }
    }
  }

 private:
  [[nodiscard]] double* basis(size_t axis, size_t k) {
    return &basis_[(axis * most_ + k) * kBatch];
  }

  /// Basis k is the product of (x - node j) over the nodes before k, times that over those after.
  void fill_basis(size_t axis, const double* x, size_t size) {
    const std::vector<double>& nodes = nodes_[axis];
    const size_t count = nodes.size();
    const double scale = count == 1 ? 0 : 1 / (nodes.back() - nodes.front());
    std::fill_n(basis(axis, 0), size, 1.0);
    for (size_t k = 1; k < count; ++k) {
      double* row = basis(axis, k);
      const double* before = basis(axis, k - 1);
      const double node = nodes[k - 1];
      for (size_t i = 0; i < size; ++i) row[i] = before[i] * ((x[i] - node) * scale);
    }
    double* after = products_.data();
    std::fill_n(after, size, 1.0);
    for (size_t k = count; k-- > 0;) {
      const double node = nodes[k];
      double weight = 1;
      for (size_t j = 0; j < count; ++j) weight *= j == k ? 1 : (node - nodes[j]) * scale;
      weight = 1 / weight;
      double* row = basis(axis, k);
      for (size_t i = 0; i < size; ++i) {
        row[i] *= after[i] * weight;
        after[i] *= (x[i] - node) * scale;
      }
    }
  }

  double* accumulate(size_t axis, const double* weights, size_t size, double* out) {
    for (size_t k = 0; k < nodes_[axis].size(); ++k) {
      const double* row = basis(axis, k);
      if (axis + 1 == nodes_.size()) {
        *out++ += dot(weights, row, size);
      } else {
        double* product = &products_[(axis + 1) * kBatch];
        for (size_t i = 0; i < size; ++i) product[i] = weights[i] * row[i];
        out = accumulate(axis + 1, product, size, out);
      }
    }
    return out;
  }

  const std::vector<std::vector<double>>& nodes_;
  size_t columns_, count_, most_ = 1;
  double* values_;
  Buffer<double> products_, basis_;
};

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
  std::vector<std::vector<double>> nodes(dims_);
  for (size_t axis = 0, repeats = count; axis < dims_; ++axis) {
    const double low = tree_->low(node)[axis];
    const double half_width = (tree_->high(node)[axis] - low) / 2;
    const size_t size = half_width == 0 ? 1 : per_axis_;
    for (size_t k = 0; k < size; ++k)
      nodes[axis].push_back(low + half_width * (1 + chebyshev_node(k, size)));
    repeats /= size;
    for (size_t i = 0; i < count; ++i) proxies[axis * count + i] = nodes[axis][i / repeats % size];
  }
  Anterpolator anterpolator(nodes, columns_, count, &proxies[dims_ * count]);
  // In one column the sweep would never use the children of such a node.
  if (points(node).count <= (dims_ == 1 ? 2 * tuning::kSmallCore : kBatch)) {
    anterpolator.add(points(node));
  } else {
    for (const Node child : {node.left(), node.right()}) {
      anterpolator.add(proxy_count(child) > 0 ? this->proxies(child) : points(child));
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
