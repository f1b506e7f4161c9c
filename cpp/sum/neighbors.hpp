#pragma once

#include "engines/weighted_tree.hpp"

namespace kernfit {

/// Windows that reach a query's nearest points. Points of weight 0 do not count.
class Neighbors {
 public:
  /// `sources` has a radial kernel and no values.
  Neighbors(Sources sources, size_t k) : sources_(std::move(sources)), k_(std::max<size_t>(k, 1)) {}

  /// For each query, the squared distance in bandwidths to the nearest point strictly farther than
  /// its k-th nearest; just beyond the farthest if there is none.
  std::vector<double> stretch_squared(const Queries& queries, Team& team) const;

 private:
  Sources sources_;
  size_t k_;
  Lazy<WeightedTree> points_;
};

}  // namespace kernfit
