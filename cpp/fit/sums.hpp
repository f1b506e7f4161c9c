#pragma once

#include <optional>

#include "sum/plan.hpp"

namespace kernfit {

/// Kernel sums as results: with the kernel's constant and a factor, plain, as logs or as moments.
/// Outputs are by query, then by term, then by column.
class Sums {
 public:
  Sums(const Sources& sources, size_t order, double log_factor, double rtol, double atol,
       bool is_reused);

  [[nodiscard]] size_t columns() const { return plan_.sources().columns(); }
  [[nodiscard]] size_t n_terms() const { return plan_.request().terms.size(); }

  void plain(const Queries& queries, std::optional<double> atol, double* out, Team& team) const;
  void log(const Queries& queries, double* out, Team& team) const;
  /// The moments are `out` times exp(`log_scale`), which keeps far tails from underflowing.
  void moments(const Queries& queries, double* out, double* log_scale, Team& team) const;

 private:
  /// Lists the lanes whose sums miss the contract, given an absolute tolerance.
  void check(Block& block, double atol, bool may_underflow) const;
  /// Hands `write(query, moments by term and column, log scale)` each direct sum.
  template <class Write>
  auto redo_with(Write write) const;

  Plan plan_;
  double log_factor_, atol_;
};

}  // namespace kernfit
