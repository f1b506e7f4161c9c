#pragma once

#include <optional>

#include "engines/frontier.hpp"
#include "engines/tile.hpp"

namespace kernfit {

/// Covers the rounding of distances between boxes, so that edges are left to the kernel itself.
inline constexpr double kReachMargin = 1 + 1e-12;

/// How far the tree's search for one block has to reach, and the errors and floors that it leaves.
/// One per thread. All that it is given must outlive it.
class TreeBound {
 public:
  TreeBound(const WeightedTree& points, const Omitted& omitted, const Request& request,
            Leeway leeway, const Queries& queries, bool is_retry, const Tile& tile, Block& block);

  [[nodiscard]] double first_reach_squared() const;
  /// Takes up the block that the tile is aimed at, once it has its first sums.
  void start();
  /// Call this whenever the sums have grown.
  void set_floors();

  /// For a kernel with an edge: writes one column's errors, given the mass that was summed.
  void cover_edge(size_t column, double mass);

  /// For a kernel without one: the squared distance beyond which points of this mass, by column,
  /// can be dropped. What they could have added goes into the errors.
  double drop_beyond(std::span<const double> mass, double reach_squared);
  /// Bounds what is still out of reach. Where that is too much, returns a further reach, for the
  /// nodes that `is_wanted`.
  std::optional<double> further_reach_squared(const Frontier& frontier, double reach_squared);
  [[nodiscard]] bool is_wanted(Tree::Node node) const;
  /// Writes the errors, once the moments are about each query.
  void cover_tail(double reach_squared, bool used_proxies);
  /// Whether most of that error is from points that the tree lacks.
  [[nodiscard]] bool lacks_points(Row query) const {
    return std::ranges::count(lacking_, query) > 0;
  }

 private:
  /// What all the points left out may add to any of a column's sums.
  [[nodiscard]] double allowance(size_t column) const;
  /// Whether the tail could not raise any query above the negligible mass.
  [[nodiscard]] bool is_negligible() const;
  /// The most that a point's moments, as errors count them, exceed its weight at a distance.
  [[nodiscard]] double gain_at(double distance_squared, double reach_squared) const;
  [[nodiscard]] double extra_depth(double reach_squared) const;
  [[nodiscard]] double typical_distance(double extra_depth) const;
  [[nodiscard]] double tail_growth(double distance_squared, double extra_depth) const;
  void cover_omitted(double extra_depth);
  void set_growth(double distance);

  const WeightedTree& points_;
  const Omitted& omitted_;
  const Request& request_;
  Leeway leeway_;
  const Queries& queries_;
  const Tile& tile_;
  Block& block_;
  const Kernel& kernel_;
  double order_, tail_share_ = 0, first_depth_ = 0;
  /// Per column: a floor for the whole block, what is out of reach, that over what may be, and what
  /// was dropped.
  std::vector<double> floor_, tail_, excess_, dropped_;
  std::vector<Row> lacking_;
  Buffer<double> row_;
};

}  // namespace kernfit
