#pragma once

#include <memory>

#include "engines/gauss/lattice.hpp"

namespace kernfit::gauss {

/// Gaussian sums through lattices. Immutable once built.
///
/// Supports: the plain or squared Gaussian in one to three columns. Own points are not left out.
/// Error: absolute, so it is bounded for each query from the mass nearby. Queries in tails, in gaps
/// and beside huge values miss rtol, as do those outside every region.
/// Cost: linear in points + queries + lattice nodes; exponential in the dimension.
class Transform {
 public:
  static bool supports(const Sources& sources, const Request& request);
  static Layout layout(const Sources& sources, const Request& request, size_t n_queries);

  /// `sources` and `request` must outlive it, and the layout needs a region. Lattices that do not
  /// fit at once are built by each sum.
  Transform(const Sources& sources, const Request& request, Layout layout, Team& team);

  [[nodiscard]] const Design& design() const { return *layout_.design; }
  [[nodiscard]] double build_cost() const { return layout_.build_cost; }
  [[nodiscard]] double query_cost() const { return layout_.query_cost; }
  /// For queries that it misses. Without regions if none is finer, or fits in memory beside it.
  [[nodiscard]] Layout finer_layout(size_t n_queries) const;
  /// Per column, the absolute values of all the sources added up; empty if no lattice is kept.
  [[nodiscard]] std::vector<double> total_mass() const {
    return lattices_.empty() ? std::vector<double>() : lattices_[0]->bound().total_mass();
  }
  /// Queries that missed, each list in order.
  struct Misses {
    std::vector<Row> on_lattices, outside;
  };
  /// Answers the queries that `ids` picks, or all if it is empty.
  Misses sum(const Queries& queries, std::span<const Row> ids, const Take& take, Team& team) const;

 private:
  void answer_with_zero(const Queries& queries, std::span<const Row> ids,
                        const std::vector<double>& total_mass, const Take& take,
                        Missed& missed) const;

  const Sources& sources_;
  const Request& request_;
  Layout layout_;
  std::vector<std::unique_ptr<const Lattice>> lattices_;
};

}  // namespace kernfit::gauss
