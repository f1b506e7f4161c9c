#pragma once

#include <array>
#include <atomic>

#include "base/lazy.hpp"
#include "engines/request.hpp"
#include "simd/loops.hpp"

namespace kernfit {

/// A box of queries, by its corners.
struct Box {
  const double* low;
  const double* high;
};

/// A tree with the sources' values in its order, and what each node holds. Logically immutable.
///
/// A node can stand in for its points through proxies: a small tensor grid of Chebyshev points,
/// with values that reproduce every moment of the node up to the grid's degree on each axis. That
/// is exact where the kernel is a polynomial over the node, and for nodes of tied points.
class WeightedTree {
 public:
  using Node = Tree::Node;
  /// The relative error of proxies on a kernel that is smooth but no polynomial.
  static constexpr double kSmoothError = 3e-14;

  /// `sources` must outlive it. `order` is the highest moment that proxies have to serve.
  WeightedTree(std::shared_ptr<const Tree> tree, const Sources& sources, size_t order, Team& team);
  WeightedTree(const WeightedTree&) = delete;
  WeightedTree& operator=(const WeightedTree&) = delete;
  ~WeightedTree();

  /// Proxies per axis for this kernel and order, or 0 if it is smooth nowhere.
  static size_t proxies_per_axis(const Sources& sources, size_t order);

  [[nodiscard]] const Tree& tree() const { return *tree_; }
  [[nodiscard]] const Sources& sources() const { return sources_; }
  /// Per column, the sum of the absolute values.
  [[nodiscard]] const double* mass(Node node) const { return &mass_[node.id * columns_]; }
  [[nodiscard]] bool has_mass(Node node) const { return facts_[node.id].has_mass; }
  /// Whether its points all have the same coordinates.
  [[nodiscard]] bool is_tied(Node node) const { return facts_[node.id].is_tied; }
  [[nodiscard]] const std::int32_t* codes() const { return codes_.data(); }
  [[nodiscard]] const double* stretch_squared() const { return stretch_squared_.data(); }
  [[nodiscard]] double most_stretch_squared(Node node) const {
    return sources_.stretch == nullptr ? 1 : node_stretch_squared_[node.id];
  }
  /// A row's position in the tree; kNoRow if the tree is over others.
  [[nodiscard]] Row position_of(Row row) const;

  [[nodiscard]] simd::Run points(size_t begin, size_t end) const {
    const Columns& points = tree_->points();
    return {points.column(0) + begin, values_.data() + begin, points.stride(), end - begin, begin};
  }
  [[nodiscard]] simd::Run points(Node node) const {
    return points(Tree::begin(node), tree_->end(node));
  }
  /// How many proxies the node has: 1 if its points are tied, 0 if they would not pay.
  [[nodiscard]] size_t proxy_count(Node node) const { return facts_[node.id].proxies; }
  /// Whether a single proxy stands in for its points exactly.
  [[nodiscard]] bool is_one_point(Node node) const {
    return is_tied(node) && proxy_count(node) > 0;
  }
  /// Built on first use.
  [[nodiscard]] simd::Run proxies(Node node) const;
  /// Whether proxies are good for the kernel over this node, given that they do not meet an edge
  /// or a kink and are at most `distance` away; in a window stretched by `stretch`.
  [[nodiscard]] bool is_narrow(Node node, double distance, double stretch) const;
  /// For the Gaussian at the queries in a box, a bound on the proxies' error, over the node's mass
  /// times the largest weight and the largest monomial in its box.
  [[nodiscard]] double gaussian_error(Node node, Box box) const;

  /// The least and the greatest squared distance between a node and a box, in bandwidths.
  [[nodiscard]] double gap_squared(Node node, Box box) const {
    return distance_squared([&, low = tree_->low(node), high = tree_->high(node)](size_t axis) {
      // Half of x + |x| is the positive part without a branch, which could not be predicted.
      const double gap = std::max(low[axis] - box.high[axis], box.low[axis] - high[axis]);
      return gap / 2 + std::abs(gap / 2);
    });
  }
  [[nodiscard]] double span_squared(Node node, Box box) const {
    return distance_squared([&, low = tree_->low(node), high = tree_->high(node)](size_t axis) {
      return std::max(high[axis] - box.low[axis], box.high[axis] - low[axis]);
    });
  }
  /// The kernel's metric on the distances `along(axis)`, which are in the data's units.
  template <class Along>
  [[nodiscard]] double distance_squared(Along along) const {
    const Metric metric = sources_.kernel.metric;
    const double* inverse = sources_.inverse.data();
    double total = 0;
    if (metric == Metric::euclidean) {
      for (size_t axis = 0; axis < dims_; ++axis) total += square(along(axis) * inverse[axis]);
      return total;
    }
    for (size_t axis = 0; axis < dims_; ++axis) {
      const double u = along(axis) * inverse[axis];
      total = metric == Metric::maximum ? std::max(total, u) : total + u;
    }
    return total * total;
  }

  /// Calls `visit(points)` for the leaves with mass that may be within `least` of a query, near
  /// ones first. `visit` may lower that squared distance, which is over the stretches' squares.
  template <class Visit>
  void visit_nearest(const double* query, double stretch_squared, const double& least,
                     Visit visit) const {
    const auto descend = [&](const auto& self, Node node) -> void {
      if (!has_mass(node)) return;
      if (node.is_leaf()) return visit(points(node));
      const auto entry = [&](Node child) {
        return std::pair(
            gap_squared(child, {query, query}) / (stretch_squared * most_stretch_squared(child)),
            child);
      };
      std::array children{entry(node.left()), entry(node.right())};
      if (children[1].first < children[0].first) std::swap(children[0], children[1]);
      for (const auto& [gap, child] : children) {
        if (gap < least) self(self, child);
      }
    };
    descend(descend, tree_->root());
  }

  /// Writes, per column, a lower bound on sum |K v| for every query in the box. Columns of one sign
  /// get 0, since their sums say it better.
  void floor(Box box, double stretch_squared, double* out) const;

 private:
  struct Facts {
    std::uint16_t proxies;
    bool has_mass, is_tied;
  };

  [[nodiscard]] size_t count_proxies(Node node) const;
  [[nodiscard]] Buffer<double> make_proxies(Node node) const;

  std::shared_ptr<const Tree> tree_;
  const Sources& sources_;
  size_t dims_, columns_, per_axis_;
  /// What more axes, and the moments' powers, multiply the error along one axis by.
  double gaussian_factor_;
  bool has_signs_ = false;
  Buffer<double> values_, mass_, stretch_squared_, node_stretch_squared_;
  Buffer<Facts> facts_;
  Buffer<std::int32_t> codes_;
  Lazy<Buffer<Row>> positions_;
  mutable std::vector<std::atomic<const Buffer<double>*>> proxies_;
};

/// What a tree over only some of the points lacks. Without `clearance_squared` it lacks nothing.
struct Omitted {
  std::vector<double> mass;
  /// A lower bound on the squared distance from a query's coordinates to any point left out.
  std::function<double(const double*)> clearance_squared;

  /// A column's mass over all points: these and those of the tree.
  [[nodiscard]] double mass_with(const WeightedTree& points, size_t column) const {
    return points.mass(points.tree().root())[column] + (mass.empty() ? 0 : mass[column]);
  }
};

}  // namespace kernfit
