#pragma once

#include "engines/tile.hpp"

namespace kernfit {

/// What an anchored search may leave out of one block, and the errors and floors that this leaves.
/// One per thread. All that it is given must outlive it.
///
/// A block's sums can differ by many orders, so weights here are per unit of each query's own sum.
class AnchoredBound {
 public:
  AnchoredBound(const WeightedTree& points, const Omitted& omitted, const Request& request,
                Leeway leeway, const Tile& tile, Block& block);

  /// Whether the sums of queries this many bandwidths from the tree's points are of no interest.
  [[nodiscard]] bool is_negligible(double distance) const;
  /// Takes up the block, once the tile has begun about its anchor. No point that has any weight is
  /// further than `extent` from there.
  void start(double extent);
  /// Call this whenever the sums have grown much. It changes the unit of the weights.
  void take_stock();

  /// At least the weight of any point of a node, for any query; 0 if they all underflow.
  [[nodiscard]] double heaviest(Tree::Node node) const;
  /// The most that a moment can exceed its weight, this many bandwidths from the anchor.
  [[nodiscard]] double gain_at(double extent) const;
  /// Adds an error per unit of a node's mass, if that is a small part of what is still allowed.
  bool spends(Tree::Node node, double error);
  /// Adds one for all the points, whatever is allowed.
  void leave_all_out(double distance);

  /// Completes the block, for the anchor at this position and after this many additions.
  void finish(size_t anchor, size_t additions);
  /// Whether most of a query's error is from points that the tree lacks.
  [[nodiscard]] bool lacks_points(Row query) const {
    return std::ranges::count(lacking_, query) > 0;
  }

 private:
  using ByLane = std::array<double, simd::kLanes>;

  void settle();
  [[nodiscard]] const double* squares(size_t column, size_t basis) const {
    return block_.sums(column) + products_[basis * (n_basis_ + 1)] * simd::kLanes;
  }
  void cover_omitted(double rounding);
  void cover_moments(double rounding);
  void undo_anchors();

  const simd::Loops& loops_ = simd::loops();
  const WeightedTree& points_;
  const Omitted& omitted_;
  const Request& request_;
  Leeway leeway_;
  const Tile& tile_;
  Block& block_;
  Anchors anchors_;
  size_t dims_, n_basis_;
  std::vector<size_t> products_;
  /// Per term, two of the basis whose product it is, as alike in degree as can be.
  std::vector<std::pair<size_t, size_t>> factors_;
  /// The kernel's depth per squared distance.
  double rate_;
  double extent_ = 0, underflow_depth_ = 0;
  /// Per column: the mass of the tree, and per unit the error so far and the most allowed.
  std::span<const double> total_;
  std::vector<double> spent_, allowed_;
  /// Per query: its unit, and the squared distance that turns a weight into so many of those.
  ByLane units_{}, handicaps_{};
  std::vector<Row> lacking_;
  std::vector<double> row_;
};

}  // namespace kernfit
