#pragma once

#include <vector>

#include "base/buffer.hpp"
#include "simd/loops.hpp"

namespace kernfit::gauss {

/// u^order exp(-u^2 / 2).
double moment_at(size_t order, double u);
/// One node's weight in a window of simd::Windows.
double window_at(const double* coefficients, size_t powers, size_t node, double offset);

/// The Gaussian along one axis, as three short steps on a lattice: spread a point with a
/// Kaiser-Bessel window, filter, and gather with one window for each moment.
///
/// The filter's transform is the Gaussian's over the window's squared. The gathering windows are
/// least squares fits to what the first two steps leave, and the errors are measured, not assumed.
class Design {
 public:
  struct Shape {
    size_t width;  ///< nodes under a window
    double step;   ///< in standard deviations
    double beta;   ///< the Kaiser-Bessel parameter, per node of width
    size_t powers, half_taps;
  };

  struct Needs {
    size_t dims, order;
    /// The orders that have to meet rtol, in column 0 and in the others.
    size_t checked_order, rest_order;
    double rtol;
    double spread;  ///< the typical size of u, at most 1
    bool has_narrow_axis;
  };

  /// The cheapest design that meets the needs. Designs live as long as the process.
  static const Design& choose(const Needs& needs);

  Design(const Shape& shape, size_t order);

  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] const std::vector<double>& filter() const { return filter_; }
  [[nodiscard]] const double* spreading() const { return spreading_.data(); }
  [[nodiscard]] const double* gathering() const { return gathering_.data(); }

  /// For a point `lag` cells from a query, the error of moment k is within error(k) *
  /// envelope(lag), and the moment itself within its peak times profile(lag).
  [[nodiscard]] double error(size_t order) const { return errors_[order]; }
  [[nodiscard]] double envelope(size_t lag) const;
  [[nodiscard]] double profile(size_t lag) const;
  /// The largest value of u^k exp(-u^2 / 2), or 1 if that is more.
  static double peak(size_t order);

 private:
  void make_spreading();
  void make_filter();
  void make_gathering();
  void measure();
  /// The filtered lattice of one point at `offset` in the middle cell, and the cells on each side.
  [[nodiscard]] std::vector<double> response(double offset) const;
  [[nodiscard]] size_t side() const { return shape_.half_taps + shape_.width; }
  /// u^k exp(-u^2 / 2) for a query in cell `cell` of a response.
  [[nodiscard]] double truth(size_t order, size_t cell, double point_offset,
                             double query_offset) const;

  Shape shape_;
  size_t order_;
  std::vector<double> nodes_, filter_, errors_, envelope_;
  Buffer<double> spreading_, gathering_;
};

}  // namespace kernfit::gauss
