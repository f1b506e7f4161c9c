#pragma once

#include "engines/weighted_tree.hpp"

namespace kernfit {

/// Answers some queries on the lattices, and returns in order those that missed.
using LatticeSum = std::function<std::vector<Row>(std::span<const Row>, const Take&)>;

/// A tree over the rows that have a value other than 0, for sources that lead with weights.
///
/// Where y is 0 for many bandwidths around, as if it is binary or censored, a lattice gets the
/// weights' sums right and misses the tiny sums of y. Those need none of the rows nearby.
class NonzeroRows {
 public:
  /// Their share of all rows, from a sample.
  static double share(const Sources& sources);
  /// Those of the queries whose sums of values are far less accurate than their sums of weights.
  static std::vector<Row> short_of_values(const LatticeSum& on_lattices, std::span<const Row> ids);

  /// `sources` and `request` must outlive it. `total_weight` is that of all rows.
  NonzeroRows(const Sources& sources, const Request& request, double total_weight, Team& team);

  /// Hands on the lattices' weights with this tree's values, and returns in order those that
  /// missed.
  std::vector<Row> sum(const LatticeSum& on_lattices, const Queries& queries,
                       std::span<const Row> ids, const Take& take, Team& team) const;

 private:
  const Request& request_;
  WeightedTree points_;
  std::vector<double> underflow_;
};

}  // namespace kernfit
