#pragma once

#include "engines/window.hpp"
#include "math/orthogonal.hpp"

namespace kernfit {

/// One query's local polynomial, by orthogonal polynomials centred on the window's weighted mean.
/// It is right where the normal equations are not, and decides which degree a window supports.
/// One per thread. Column 0 of the window holds the weights, and the others the weights times y.
class WindowFit {
 public:
  WindowFit(size_t dims, size_t degree, double ridge, double rtol);

  /// Opens the window as far as the fit needs. Returns false if it is empty, or lacks points.
  bool fit(Window& window, Row query);

  [[nodiscard]] size_t degree() const { return degree_; }
  /// The log of the kernel sum, constant included.
  [[nodiscard]] double log_mass() const { return log_mass_; }
  /// The smoother's weight on a point of weight 1 at the query.
  [[nodiscard]] double leverage() const;

  /// Each point's weight in the value (target 0) or in the slope per bandwidth along axis
  /// target - 1. Null if that is not identified.
  const double* smoother(size_t target);

  /// Takes up a column of y for the three functions below, and returns its fitted value.
  double value(size_t column);
  /// Per unit of x; NaN if not identified. At degree 0, the Gaussian fit's derivative.
  double slope(size_t axis);
  /// The Gaussian fit's derivative in log h along an axis.
  double sensitivity(size_t axis);

 private:
  /// Factors, deepens the window until what is left is within `tolerance`, and reads the query.
  void factor_within(double tolerance);
  void factor();
  /// See Orthogonal::Residual.
  void write_residual(std::span<const double> multiples, double* out);
  /// Over the columns of y, the least ratio of sum |l y| to the window's mean |y|, up to 1.
  double uncancelled_share();
  /// Writes the orthonormal polynomials' values (target 0) or slopes at the query.
  bool at_query(size_t target, std::vector<double>& out);
  [[nodiscard]] double amplification();
  const double* weigh(const std::vector<double>& at, double factor);
  /// The fit's change, before a ridge shrinks it, as each weight changes by u^power along an axis.
  double response(size_t axis, int power);
  [[nodiscard]] size_t n_basis() const { return Terms::count_up_to(dims_, degree_); }

  size_t dims_, full_degree_, degree_ = 0;
  double ridge_, rtol_;
  Terms basis_;
  Window* window_ = nullptr;
  size_t size_ = 0, anchor_ = 0, twin_ = 0;
  double mass_ = 0, log_mass_ = 0, shrink_ = 1, mean_ = 0, y_unit_ = 1;
  Orthogonal orthogonal_;
  std::vector<double> weights_, z_, scales_, query_, matrix_, at_value_, at_other_, amounts_,
      residuals_, smoother_, uncancelled_, split_terms_, bounds_;
};

}  // namespace kernfit
