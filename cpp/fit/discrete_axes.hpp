#pragma once

#include "engines/request.hpp"

namespace kernfit {

/// Keeps the normal equations regular along columns that have few values, such as dummies.
///
/// At a query that has one of a column's k values, its k-th power is a combination of the lower
/// ones; and if the other values are out of reach, so is every power. Leaving such terms out
/// changes no fitted value, while keeping them would send every query to the direct fit.
class DiscreteAxes {
 public:
  /// The most that the other values may weigh in a window, over rtol, to count as out of reach.
  static constexpr double kNegligible = 0.1;

  DiscreteAxes(const Sources& sources, const Terms& terms, size_t degree, double rtol);

  [[nodiscard]] bool empty() const { return axes_.empty(); }
  /// Whether some column's values are far enough apart to be out of each other's reach.
  [[nodiscard]] bool may_isolate() const { return !largest_.empty(); }

  /// Writes [basis][lane]: 0 for a term to leave out, else 1. What values out of reach could have
  /// brought is added to the block's errors.
  void mark_needed(const Queries& queries, Block& block, double* needed) const;

 private:
  struct Axis {
    size_t axis, square_term;
    std::span<const double> values;
    /// Each value's distance from the nearest other in bandwidths, or 0 if that is well in reach.
    std::vector<double> gaps;
  };

  [[nodiscard]] bool isolate(const Axis& axis, double gap, Block& block, size_t lane) const;

  size_t n_basis_;
  double rtol_;
  std::vector<Axis> axes_;
  /// Per column of the sums, the largest size of a value before it is weighted.
  std::vector<double> largest_;
};

}  // namespace kernfit
