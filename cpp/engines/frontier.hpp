#pragma once

#include "engines/weighted_tree.hpp"

namespace kernfit {

/// The part of a tree that a search from a box has not yet reached.
class Frontier {
 public:
  using Node = Tree::Node;
  struct Entry {
    Node node;
    double gap_squared;
  };

  explicit Frontier(const WeightedTree& tree) : tree_(tree) {}

  /// Distances are divided by the stretch of the queries' widest window, and by the points'.
  void start(Box box, double stretch_squared) {
    box_ = box;
    shrink_ = 1 / stretch_squared;
    waiting_.assign(1, entry(tree_.tree().root()));
  }

  /// Offers `take` each waiting node within reach that `wanted` accepts, and then the children of
  /// those that it refuses. It must take leaves.
  template <class Wanted, class TakeNode>
  void extend(double reach_squared, Wanted wanted, TakeNode take) {
    const bool keeps_far_nodes = !is_compact(tree_.sources().kernel);
    // Breadth first, and the queue grows without a branch, so that distances overlap in the CPU.
    size_t size = waiting_.size();
    queue_.resize(std::max({queue_.size(), size + 2, size_t{64}}));
    std::ranges::copy(waiting_, queue_.begin());
    waiting_.clear();
    for (size_t next = 0; next < size; ++next) {
      const Entry top = queue_[next];
      if (top.gap_squared > reach_squared || !wanted(top.node)) {
        if (keeps_far_nodes && tree_.has_mass(top.node)) waiting_.push_back(top);
      } else if (!take(top.node)) {
        if (size + 2 > queue_.size()) queue_.resize(2 * size);
        for (const Node child : {top.node.left(), top.node.right()}) {
          const Entry found = queue_[size] = entry(child);
          size += static_cast<size_t>(keeps_far_nodes) |
                  static_cast<size_t>(found.gap_squared <= reach_squared);
        }
      }
    }
  }

  [[nodiscard]] const std::vector<Entry>& waiting() const { return waiting_; }

 private:
  [[nodiscard]] Entry entry(Node node) const {
    const double gap = tree_.gap_squared(node, box_) * shrink_;
    return {node,
            tree_.sources().stretch == nullptr ? gap : gap / tree_.most_stretch_squared(node)};
  }

  const WeightedTree& tree_;
  Box box_{};
  double shrink_ = 1;
  std::vector<Entry> waiting_, queue_;
};

}  // namespace kernfit
