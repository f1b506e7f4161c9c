#pragma once

#include "engines/frontier.hpp"

namespace kernfit {

/// The points that matter to one query, with their weights: the direct sum, and the last resort.
///
/// Supports: everything. Error: roundings of the definition itself. Weights are relative to the
/// nearest point's, so far tails do not underflow. Cost: tens of nanoseconds per point in reach.
class Window {
 public:
  /// With `merges_ties`, runs of tied points may come as one, with their values added.
  Window(const WeightedTree& points, const Omitted& omitted, const Queries& queries,
         bool merges_ties);

  /// Gathers points until the rest are within `tolerance` of each column's absolute sum.
  void open(Row query, double tolerance);
  /// If this query has the same window as the one before, takes it up and returns true.
  bool pass_to(Row query);
  /// Gathers more, towards a smaller tolerance. Returns false if there is nothing to add.
  bool deepen(double tolerance);
  /// False if points that the tree lacks could matter.
  [[nodiscard]] bool is_complete() const { return is_complete_; }

  [[nodiscard]] const Sources& sources() const { return sources_; }
  [[nodiscard]] Row query() const { return query_; }
  [[nodiscard]] const double* centre() const { return centre_; }
  [[nodiscard]] double stretch_squared() const { return stretch_squared_; }
  /// In bandwidths, a bound on the distance between the points that matter and those next in line.
  [[nodiscard]] double diameter() const;

  /// The points with a weight and a value that are not 0; for slopes, some with a weight of 0 too.
  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] const double* x(size_t axis) const { return row(axis); }
  [[nodiscard]] const double* u(size_t axis) const { return row(dims_ + axis); }
  [[nodiscard]] const double* values(size_t column) const { return row(2 * dims_ + column); }
  /// Kernel times level weights, without the kernel's constant and over exp(log_scale).
  [[nodiscard]] const double* weights() const { return row(2 * dims_ + columns_); }
  [[nodiscard]] double log_scale() const { return log_scale_; }
  /// A point's row in the sources, unless ties are merged.
  [[nodiscard]] Row source_row(size_t i) const {
    return points_.tree().points().rows()[members_[i].position];
  }

 private:
  using Node = Tree::Node;
  using Leaf = std::array<double, Tree::kLeaf>;
  struct Member {
    const double* x;
    const double* values;
    size_t stride, position;
    double level_weight;
  };
  /// A leaf, or a node of ties, whose points from a squared distance on are not yet members.
  struct Begun {
    Node node;
    bool merges;
    double next_squared;
  };

  [[nodiscard]] const double* row(size_t k) const { return table_.data() + k * stride_; }
  [[nodiscard]] double* row(size_t k) { return table_.data() + k * stride_; }
  [[nodiscard]] bool is_shifted() const;
  [[nodiscard]] double stretch_squared(size_t position) const;
  [[nodiscard]] Member member(const simd::Run& run, size_t i) const;
  [[nodiscard]] double distance_squared(const Member& point) const;
  void write_depths(size_t anchor, double* depths) const;
  void find_nearest();
  [[nodiscard]] Leaf least_distances(const simd::Run& run) const;
  void gather(double reach_squared);
  void take_from(Begun& leaf, double reach_squared);
  void tabulate();
  void weigh_shifted(double* weights);
  bool reach_for(double tolerance, bool stops_at_news);
  [[nodiscard]] double reach_squared() const;
  void set_allowances(double tolerance);
  double tail_excess();

  const WeightedTree& points_;
  const Sources& sources_;
  const Omitted& omitted_;
  const Queries& queries_;
  bool merges_ties_;
  size_t dims_, columns_;
  Frontier frontier_;

  Row query_ = 0;
  const double* centre_ = nullptr;
  size_t own_ = kNoRow;
  double stretch_squared_ = 1, nearest_squared_ = 0, depth_ = 0, log_scale_ = 0;
  double unit_ = 1;  ///< what tiny weights were divided by, on top of the nearest point's
  bool is_complete_ = true;
  std::vector<Member> members_;
  std::vector<Begun> begun_;
  size_t size_ = 0, stride_ = 0;
  Buffer<double> table_, centre_space_;
  /// Per column: what is out of reach and what may be, times a factor that keeps tiny values from
  /// underflowing.
  std::vector<double> tail_, allowances_, magnifiers_;
};

}  // namespace kernfit
