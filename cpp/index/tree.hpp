#pragma once

#include <vector>

#include "index/columns.hpp"

namespace kernfit {

/// A balanced kd-tree with full leaves, and a box for each node. In one column its points are
/// sorted. Immutable once built. Its depth is log n whatever the data, as cuts go by count.
class Tree {
 public:
  static constexpr size_t kLeaf = 32;

  /// A run of leaves. Nodes are numbered in preorder, so a node can name its children.
  struct Node {
    Row id, first_leaf, leaves;

    [[nodiscard]] bool is_leaf() const { return leaves == 1; }
    [[nodiscard]] Node left() const { return {id + 1, first_leaf, (leaves + 1) / 2}; }
    [[nodiscard]] Node right() const {
      return {id + 2 * left().leaves, first_leaf + left().leaves, leaves / 2};
    }
  };

  /// Cells come out near to cubes once each axis is multiplied by its `scale`. Needs a point.
  Tree(const Strided& source, size_t size, const std::vector<double>& scale, Team& team);

  [[nodiscard]] const Columns& points() const { return points_; }
  [[nodiscard]] size_t dims() const { return points_.dims(); }
  [[nodiscard]] size_t n_nodes() const { return 2 * size_t{root().leaves} - 1; }
  [[nodiscard]] Node root() const {
    return {0, 0, static_cast<Row>(ceil_div(points_.size(), kLeaf))};
  }
  [[nodiscard]] static size_t begin(Node node) { return node.first_leaf * kLeaf; }
  [[nodiscard]] size_t end(Node node) const {
    return std::min((size_t{node.first_leaf} + node.leaves) * kLeaf, points_.size());
  }
  [[nodiscard]] const double* low(Node node) const { return &boxes_[2 * dims() * node.id]; }
  [[nodiscard]] const double* high(Node node) const { return low(node) + dims(); }

  [[nodiscard]] Node leaf(Row k) const { return {leaf_ids_[k], k, 1}; }
  /// The leaves' boxes again, for vector loads: a row of lows and a row of highs for each axis.
  [[nodiscard]] const double* leaf_boxes() const { return leaf_boxes_.data(); }

  /// Calls `visit` on every node, children first, on all threads.
  template <class Visit>
  void bottom_up(Team& team, double cost_per_point, Visit visit) const {
    const std::vector<Node> parts = nodes_at(root(), kParallelDepth);
    team.run(parts.size(), real(points_.size()) * cost_per_point, [&](Items& items) {
      for (size_t part = 0; items.next(part);) after_children(parts[part], kAllLevels, visit);
    });
    after_children(root(), kParallelDepth, visit);
  }

 private:
  static constexpr size_t kParallelDepth = 6;
  static constexpr size_t kAllLevels = 64;
  struct Cut {
    size_t axis, levels;
  };

  /// The nodes `depth` levels below `node`, and the leaves above those.
  static std::vector<Node> nodes_at(Node node, size_t depth);

  template <class Visit>
  static void after_children(Node node, size_t levels, Visit& visit) {
    if (levels == 0) return;
    if (!node.is_leaf()) {
      after_children(node.left(), levels - 1, visit);
      after_children(node.right(), levels - 1, visit);
    }
    visit(node);
  }

  [[nodiscard]] Cut choose_cut(const Strided& source, Node node,
                               const std::vector<double>& scale) const;
  [[nodiscard]] size_t part_size(Node node, Cut cut) const;
  Cut order(Node node, const std::vector<double>& scale, Sorter& sorter);
  void split(Node node, size_t ordered_levels, const std::vector<double>& scale, Sorter& sorter);
  void find_box(Node node);

  Columns points_;
  Buffer<double> boxes_, leaf_boxes_;
  Buffer<Row> leaf_ids_;
};

}  // namespace kernfit
