#pragma once

/// The normal equations of many queries at once, with a first-order bound on each fit's error.

#include "simd/lanes.hpp"

namespace kernfit::simd {
namespace {

/// The multiple of rtol that a fitted value, or a slope per bandwidth, may be off by.
constexpr double kSlack = 8;

/// Not 0 where the kernel sum misses rtol, or may be too small.
KERNFIT_INLINE Lanes mass_doubt(const Solve& task, size_t lane) {
  const Lanes mass = Lanes::load(task.moments + lane);
  const Lanes error = Lanes::load(task.error + lane);
  return 1.0 - if_above(mass - error, task.least_mass, if_at_most(error, mass * task.rtol, 1.0));
}

/// One group of queries' equations, factored as L D L'. `Size` is size_t, or a small constant.
template <class Size, bool HasReadings>
class Equations {
 public:
  Equations(const Solve& task, size_t lane, Size size) : task_(task), lane_(lane), size_(size) {
    factor();
  }

  /// Writes the coefficients and the doubt, and returns the latter.
  KERNFIT_INLINE Lanes solve() {
    for (size_t column = 1; column < task_.columns; ++column) {
      const size_t row = task_.first_rest_row + (column - 1) * task_.n_rest_terms;
      substitute([&](size_t a) { return at(task_.moments, row + a); });
      for (size_t a = 0; a < size_; ++a) work(a).store(coefficient(column, a));
    }
    // The window's mean |y| stands for sum |l y|, unless the fit nearly passes through its points.
    per_mass_ = Lanes::load(inverse_pivot(0));
    Lanes leverage = per_mass_;
    for (size_t a = 1; a < size_; ++a) {
      Lanes entry = Lanes::load(lower(a, 0));
      if constexpr (HasReadings) entry = entry - reading(0, a);
      for (size_t b = 1; b < a; ++b) entry = fnma(Lanes::load(lower(a, b)), work(b), entry);
      entry.store(slot(a));
      leverage = fma(entry * entry, Lanes::load(inverse_pivot(a)), leverage);
    }
    per_mass_ = if_at_most(leverage * task_.heaviest, kMostLeverage, per_mass_);
    for (size_t k = task_.n_targets; k-- > 0;) check(task_.first_target + k);
    for (size_t a = 0; a < size_; ++a) work(a).store(task_.equivalent + a * task_.stride + lane_);
    if constexpr (HasReadings) move_to_query();
    doubt_ = doubt_ + mass_doubt(task_, lane_);
    doubt_.store(task_.doubt + lane_);
    return doubt_;
  }

 private:
  /// A pivot this small beside its diagonal leaves the rank to the direct fit.
  static constexpr double kLeastPivot = 1e-9;
  static constexpr double kMostLeverage = 0.4;
  /// Where y has one sign, sum |l y| is taken to reach this share of the window's mean, unless that
  /// is over kMostMeanOverFit times the fit.
  static constexpr double kSureShare = 0.015;
  static constexpr double kMostMeanOverFit = 30;
  /// Of the window's mean |y|: the error that any fit may have, even if it is 0.
  static constexpr double kLeastError = 1e-12;
  static constexpr double kLeverageSlack = 10;

  [[nodiscard]] Lanes at(const double* rows, size_t row) const {
    return Lanes::load(rows + row * task_.stride + lane_);
  }
  [[nodiscard]] double* slot(size_t row) const { return task_.scratch + row * Lanes::kSize; }
  [[nodiscard]] Lanes work(size_t a) const { return Lanes::load(slot(a)); }
  [[nodiscard]] double* inverse_pivot(size_t a) const { return slot(size_ + a); }
  [[nodiscard]] double* lower(size_t a, size_t b) const { return slot((2 + a) * size_ + b); }
  [[nodiscard]] double* spare(size_t a) const { return slot((2 + size_) * size_ + a); }
  [[nodiscard]] double* coefficient(size_t column, size_t a) const {
    return task_.coefficients + ((column - 1) * size_ + a) * task_.stride + lane_;
  }

  [[nodiscard]] KERNFIT_INLINE auto growth(size_t term) const {
    if constexpr (HasReadings) {
      return at(task_.growth, term);
    } else {
      return task_.growth[term];
    }
  }
  [[nodiscard]] KERNFIT_INLINE Lanes reading(size_t target, size_t a) const {
    return HasReadings ? at(task_.readings, target * size_ + a) : Lanes::all(a == target ? 1 : 0);
  }
  /// A target of the polynomial whose coefficients are in rows `step` apart.
  [[nodiscard]] KERNFIT_INLINE Lanes read(size_t target, const double* rows, size_t step) const {
    Lanes sum = Lanes::load(rows + target * step);
    for (size_t a = target + 1; HasReadings && a < size_; ++a)
      sum = fma(reading(target, a), Lanes::load(rows + a * step), sum);
    return sum;
  }
  [[nodiscard]] KERNFIT_INLINE Lanes fitted(size_t column, size_t target) const {
    return read(target, coefficient(column, 0), task_.stride);
  }

  /// The anchor's own term in sum |l y|, for the target in work().
  [[nodiscard]] KERNFIT_INLINE Lanes anchor_term(size_t column) const {
    return HasReadings ? abs(work(0)) * task_.anchor_values[column] : Lanes::all(0);
  }

  /// In place, since no target reads an earlier one.
  KERNFIT_INLINE void move_to_query() const {
    for (size_t column = 1; column < task_.columns; ++column) {
      for (size_t target = 0; target < task_.first_target + task_.n_targets; ++target)
        fitted(column, target).store(coefficient(column, target));
    }
  }

  KERNFIT_INLINE void factor() {
    for (size_t a = 0; a < size_; ++a) {
      const Lanes diagonal = at(task_.moments, task_.products[a * size_ + a]);
      Lanes pivot = diagonal;
      // A pivot also inherits the errors of the terms that are taken out of it.
      Lanes inherited = Lanes::all(0);
      for (size_t b = 0; b < a; ++b) {
        Lanes entry = at(task_.moments, task_.products[a * size_ + b]);
        for (size_t k = 0; k < b; ++k) entry = fnma(work(k), Lanes::load(lower(b, k)), entry);
        entry.store(slot(b));
        const Lanes ratio = entry * Lanes::load(inverse_pivot(b));
        ratio.store(lower(a, b));
        pivot = fnma(entry, ratio, pivot);
        inherited = fma(abs(ratio), Lanes::load(spare(b)), inherited);
      }
      (inherited + growth(a)).store(spare(a));
      const Lanes per_error = fma(inherited, inherited, growth(task_.products[a * size_ + a])) *
                              (a == 0 ? 1 : task_.pivot_over_error);
      const Lanes needed = task_.needed == nullptr ? Lanes::all(1) : at(task_.needed, a);
      const Lanes least = fma(at(task_.error, 0) * needed, per_error, abs(diagonal) * kLeastPivot);
      doubt_ = doubt_ + (needed - if_above(pivot, least, needed));
      if_above(needed, 0.0, Lanes::all(1) / pivot).store(inverse_pivot(a));
    }
  }

  /// Leaves the solution for the right-hand side `side(a)` in work().
  template <class Side>
  KERNFIT_INLINE void substitute(Side side) const {
    for (size_t a = 0; a < size_; ++a) {
      Lanes sum = side(a);
      for (size_t b = 0; b < a; ++b) sum = fnma(Lanes::load(lower(a, b)), work(b), sum);
      sum.store(slot(a));
    }
    for (size_t a = size_; a-- > 0;) {
      Lanes sum = work(a) * Lanes::load(inverse_pivot(a));
      for (size_t b = a + 1; b < size_; ++b) sum = fnma(Lanes::load(lower(b, a)), work(b), sum);
      sum.store(slot(a));
    }
  }

  /// With g the target's row of the inverse, the error is at most |g|'(dy + dM |beta|).
  KERNFIT_INLINE void check(size_t target) {
    substitute([&](size_t a) { return reading(target, a); });
    double* reach = spare(0);
    for (size_t k = 0; k < size_; ++k) {
      Lanes sum = Lanes::all(0);
      for (size_t a = 0; a < size_; ++a) {
        sum = fma(abs(work(a)), growth(task_.products[a * size_ + k]), sum);
      }
      sum.store(reach + k * Lanes::kSize);
    }
    const double tolerance = task_.rtol * kSlack;
    const Lanes mass_error = at(task_.error, 0);
    // The weights themselves must be right, whatever y is.
    const Lanes weights_error = Lanes::load(reach) * mass_error;
    doubt_ = doubt_ + unless_at_most(weights_error, max(anchor_term(0), 1.0) * tolerance, 1.0);
    // So must the target's own entry of the inverse, which is the leverage of a value.
    Lanes own_error = Lanes::all(0);
    for (size_t b = 0; b < size_; ++b)
      own_error = fma(abs(work(b)), Lanes::load(reach + b * Lanes::kSize), own_error);
    doubt_ = doubt_ + unless_at_most(
                          own_error * mass_error,
                          read(target, slot(0), Lanes::kSize) * (kLeverageSlack * tolerance), 1.0);
    for (size_t column = 1; column < task_.columns; ++column) {
      Lanes through_matrix = Lanes::all(0);
      for (size_t b = 0; b < size_; ++b) {
        through_matrix = fma(abs(Lanes::load(coefficient(column, b))),
                             Lanes::load(reach + b * Lanes::kSize), through_matrix);
      }
      const Lanes error =
          fma(Lanes::load(reach), at(task_.error, column), through_matrix * mass_error);
      const Lanes sum = at(task_.moments, task_.first_rest_row + (column - 1) * task_.n_rest_terms);
      const Lanes value = abs(fitted(column, 0));
      const Lanes mean = at(task_.floor, column) * per_mass_;
      // Where no signs cancel, a fit far below the mean may have small weights where y is large.
      const Lanes trusted =
          max(fnma(abs(sum), per_mass_, mean), min(value * kMostMeanOverFit, mean * kSureShare));
      const Lanes scale =
          max(max(min(trusted, task_.y_cap[column - 1]), max(value, anchor_term(column))),
              abs(fitted(column, target)));
      const Lanes least =
          min(at(task_.floor, column) * Lanes::load(inverse_pivot(0)), task_.y_cap[column - 1]) *
          kLeastError;
      const Lanes allowed = max((scale + task_.y_floor[column - 1]) * tolerance, least);
      doubt_ = doubt_ + unless_at_most(error, allowed, 1.0);
    }
  }

  const Solve& task_;
  size_t lane_;
  Size size_;
  Lanes doubt_ = Lanes::all(0);
  Lanes per_mass_ = Lanes::all(0);
};

/// Nadaraya-Watson's equations are one division, and its error bound takes few steps more.
inline bool solve_means(const Solve task) {
  const double tolerance = task.rtol * kSlack;
  Lanes doubts = Lanes::all(0);
  for (size_t lane = 0; lane < task.lanes; lane += Lanes::kSize) {
    (Lanes::all(1) / (Lanes::load(task.moments + lane) + task.ridge)).store(task.equivalent + lane);
    const Lanes doubt = mass_doubt(task, lane);
    doubt.store(task.doubt + lane);
    doubts = doubts + doubt;
  }
  for (size_t column = 1; column < task.columns; ++column) {
    const double* sums =
        task.moments + (task.first_rest_row + (column - 1) * task.n_rest_terms) * task.stride;
    const size_t row = column * task.stride;
    for (size_t lane = 0; lane < task.lanes; lane += Lanes::kSize) {
      const Lanes value = Lanes::load(sums + lane) * Lanes::load(task.equivalent + lane);
      value.store(task.coefficients + row - task.stride + lane);
      const Lanes error =
          fma(abs(value), Lanes::load(task.error + lane), Lanes::load(task.error + row + lane));
      const Lanes scale = fma(Lanes::load(task.moments + lane), task.y_floor[column - 1],
                              Lanes::load(task.floor + row + lane));
      const Lanes doubt =
          Lanes::load(task.doubt + lane) + unless_at_most(error, scale * tolerance, 1.0);
      doubt.store(task.doubt + lane);
      doubts = doubts + doubt;
    }
  }
  return total(doubts) == 0;
}

inline bool solve(const Solve& shared_task) {
  if (shared_task.n_basis == 1) return solve_means(shared_task);
  // A copy, which stores through vectors cannot alias.
  const Solve task = shared_task;
  Lanes doubts = Lanes::all(0);
  const auto solve_all = [&]<bool HasReadings, class Size>(std::bool_constant<HasReadings>,
                                                           Size size) {
    for (size_t lane = 0; lane < task.lanes; lane += Lanes::kSize)
      doubts = doubts + Equations<Size, HasReadings>(task, lane, size).solve();
  };
  if (task.readings != nullptr) {
    solve_all(std::true_type{}, task.n_basis);
  } else {
    with_small_constant(task.n_basis, [&](auto size) { solve_all(std::false_type{}, size); });
  }
  return total(doubts) == 0;
}

inline void quadratic_form(const QuadraticForm& shared_form) {
  const QuadraticForm form = shared_form;
  for (size_t lane = 0; lane < form.lanes; lane += Lanes::kSize) {
    Lanes value = Lanes::all(0);
    Lanes per_error = Lanes::all(0);
    Lanes diagonal = Lanes::all(0);
    for (size_t a = 0; a < form.n_basis; ++a) {
      for (size_t b = 0; b <= a; ++b) {
        const size_t term = form.products[a * form.n_basis + b];
        const Lanes product = Lanes::load(form.g + a * form.stride + lane) * (a == b ? 1.0 : 2.0) *
                              Lanes::load(form.g + b * form.stride + lane);
        const Lanes moment = Lanes::load(form.moments + term * form.stride + lane);
        value = fma(product, moment, value);
        if (a == b) diagonal = fma(product, moment, diagonal);
        const Lanes growth = form.grows_by_lane
                                 ? Lanes::load(form.growth + term * form.stride + lane)
                                 : Lanes::all(form.growth[term]);
        per_error = fma(abs(product), growth, per_error);
      }
    }
    value.store(form.value + lane);
    const Lanes error = fma(per_error, Lanes::load(form.error + lane) + form.underflow,
                            abs(diagonal) * form.per_diagonal);
    fma(error, 0.0, error).store(form.error + lane);
  }
}

}  // namespace
}  // namespace kernfit::simd
