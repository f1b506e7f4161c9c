#pragma once

#include <array>
#include <optional>

#include "engines/request.hpp"
#include "simd/loops.hpp"

namespace kernfit::gauss {

class NarrowAxis;
using NarrowAxes = std::array<std::optional<NarrowAxis>, simd::kMaxLatticeDims>;

/// An axis along which the data are narrower than the bandwidth, as when a column is smoothed away.
///
/// Its moments are tiny, and would drown in a lattice's absolute error. So it has one cell, whose
/// nodes hold the powers of the offset, and its gathering windows interpolate each moment.
class NarrowAxis {
 public:
  /// Nodes, and powers in each window.
  static constexpr size_t kSize = 16;

  /// Whether the axis is narrow and moments are wanted.
  static bool applies(const Sources& sources, size_t axis, size_t order);
  /// Empty where it does not apply.
  static NarrowAxes of(const Sources& sources, size_t order);

  /// The cell, in the data's units.
  [[nodiscard]] double low() const { return low_; }
  [[nodiscard]] double high() const { return high_; }
  /// In standard deviations.
  [[nodiscard]] double width() const { return width_; }
  [[nodiscard]] const double* spreading() const { return spreading_.data(); }
  [[nodiscard]] const double* gathering() const { return gathering_.data(); }
  [[nodiscard]] double error(size_t order) const { return errors_[order]; }

 private:
  NarrowAxis(double low, double high, double width, size_t order);

  double low_, high_, width_;
  Buffer<double> spreading_, gathering_;
  std::vector<double> errors_;
};

/// The standard deviation of the kernel along an axis, in the data's units.
inline double deviation(const Sources& sources, size_t axis) {
  return sources.bandwidth[axis] / std::sqrt(sources.kernel.outer);
}

}  // namespace kernfit::gauss
