#pragma once

#include <array>

#include "engines/weighted_tree.hpp"
#include "simd/dispatch.hpp"

namespace kernfit {

/// One thread's tile: a few nearby queries, and the space in which points are summed against them.
class Tile {
 public:
  Tile(const WeightedTree& points, const Request& request, const Queries& queries, double* moments);

  /// Takes the queries at these positions of `block_points`, and finds their box.
  void aim(const Columns& block_points, std::span<const Row> positions);
  /// Orders those positions, which are not all tied, by the halves of their box. Returns how many
  /// are in the first.
  [[nodiscard]] size_t halve(const Columns& block_points, std::span<Row> positions) const;
  /// A bit for each leaf of a node of at most kLanes leaves that is within a squared distance.
  [[nodiscard]] std::uint64_t leaves_in_reach(Tree::Node node, double reach_squared) const {
    const Tree& tree = points_.tree();
    return loops_.boxes_in_reach(tile_, tree.leaf_boxes() + node.first_leaf, tree.root().leaves,
                                 node.leaves, reach_squared);
  }
  /// A bit for each query that may have one of a leaf's points within `reach` bandwidths.
  [[nodiscard]] std::uint64_t queries_in_reach(const simd::Run& run, double reach) const {
    return loops_.queries_in_reach(tile_, run, reach);
  }
  /// Prepares the loops for the queries last aimed at, and clears the moments.
  void begin();
  /// The same for the Gaussian, but with moments about `anchor`, and weights over that point's. The
  /// box stays, and its centre and half widths are lost.
  void begin_about(const double* anchor);
  /// Tells `begin` that others have written to the moments.
  void spoil_moments() { tile_.has_moments = true; }
  /// Whether queries look for their own points, to leave them out, among those added from now on.
  void set_may_be_own(bool may_be_own);
  /// Adds the points within a squared distance of the box.
  void add(const simd::Run& run, double reach_squared) { loops_.stage(tile_, run, reach_squared); }
  void flush() { loops_.flush(tile_); }
  /// Moves the moments from the box's centre to each query.
  void recentre();

  [[nodiscard]] Box box() const { return {.low = low_, .high = high_}; }
  [[nodiscard]] const Row* ids() const { return ids_.data(); }
  /// A row of kLanes for each axis. Spare lanes repeat the last query.
  [[nodiscard]] const double* coordinates() const { return coordinates_; }
  /// The same less the centre, in bandwidths.
  [[nodiscard]] const double* offsets() const { return offsets_; }
  [[nodiscard]] const double* centre() const { return centre_; }
  /// In bandwidths, along the widest axis.
  [[nodiscard]] double half_width() const { return half_widths_[widest_]; }
  [[nodiscard]] double half_width(size_t axis) const { return half_widths_[axis]; }
  [[nodiscard]] double radius_squared() const {
    return dot(half_widths_, half_widths_, tile_.dims);
  }
  [[nodiscard]] double least_stretch_squared() const { return stretch_range_.first; }
  [[nodiscard]] double most_stretch_squared() const { return stretch_range_.second; }
  /// How far the argument of a compact kernel may be off.
  [[nodiscard]] double edge_error() const { return 2 * (tile_.edge - 1); }
  /// Each query's own position in the tree of points, if it is left out.
  [[nodiscard]] std::span<const double> own_positions() const {
    return {own_, queries_.leaves_out ? tile_.n_queries : 0};
  }

 private:
  void start();
  void set_up_dot_products();
  void set_up_levels();

  const simd::Loops& loops_ = simd::loops();
  const WeightedTree& points_;
  const Sources& sources_;
  const Request& request_;
  const Queries& queries_;
  simd::Tile tile_{};

  Buffer<double> space_;
  double *low_, *high_, *centre_, *half_widths_, *coordinates_, *offsets_, *dot_queries_, *stretch_,
      *own_;
  std::array<Row, simd::kLanes> ids_{};
  std::array<std::uint32_t, simd::kStage> positions_{};
  std::array<std::uint16_t, simd::kStage + 8> live_{};
  std::vector<Buffer<double>> level_rows_;
  std::vector<const double*> level_pointers_;
  size_t widest_ = 0;
  std::pair<double, double> stretch_range_{1, 1};
};

}  // namespace kernfit
