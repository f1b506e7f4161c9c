#pragma once

#include "engines/request.hpp"

namespace kernfit {

/// Keeps the normal equations regular along columns that have few values, such as dummies or years
/// of schooling.
///
/// Take a query at one of a column's values. Over its k nearest values, the column's k-th power is
/// a combination of the lower ones. If the other values are out of reach, leaving such terms out
/// changes no fitted value, while keeping them would send the query to the direct fit.
class DiscreteAxes {
 public:
  /// The most that the other values may weigh in a window, over rtol, to count as out of reach.
  static constexpr double kNegligible = 0.1;

  DiscreteAxes(const Sources& sources, const Terms& terms, size_t degree, double rtol);

  [[nodiscard]] bool empty() const { return axes_.empty(); }
  /// Whether some column's values are far enough apart to be out of each other's reach.
  [[nodiscard]] bool may_isolate() const { return !largest_.empty(); }

  /// Writes [basis][lane]: 0 for a term to leave out, `faint` for one that only distant values
  /// support, and otherwise 1. What values out of reach could have brought is added to the block's
  /// errors.
  void mark_needed(const Queries& queries, Block& block, double faint, double* needed) const;

 private:
  /// A value's `count` nearest, itself included, where all others are distant.
  struct Near {
    size_t count;
    /// The square of the monic polynomial that is 0 at those, by powers of u.
    std::vector<double> square;
    /// Per unit of its sum, the most that the others can weigh or add to a moment that stays.
    double others;
  };
  struct Axis {
    size_t axis, n_values;
    /// The term of each power.
    std::vector<size_t> terms;
    /// The values that have terms to spare.
    std::vector<double> values;
    std::vector<std::vector<Near>> near;
  };

  static std::vector<Near> find_near(std::vector<double> offsets, size_t degree,
                                     double reach_squared);
  [[nodiscard]] bool isolate(const Axis& axis, const Near& near, Block& block, size_t lane) const;

  size_t n_basis_;
  double rtol_;
  std::vector<Axis> axes_;
  /// Per column of the sums, the largest size of a value before it is weighted.
  std::vector<double> largest_;
};

}  // namespace kernfit
