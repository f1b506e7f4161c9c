#pragma once

#include <functional>
#include <span>
#include <vector>

#include "math/reduce.hpp"

namespace kernfit {

/// Gram-Schmidt, done twice, on the columns of a matrix: the stable way to least squares here.
///
/// Weights stay in the inner product, not in the rows. Equal rows then round alike, so that their
/// differences in a target cannot pass for a direction that only far lighter rows support.
class Orthogonal {
 public:
  /// Writes the next column less these multiples of the earlier ones, all as they were given, in
  /// more than double precision.
  using Residual = std::function<void(std::span<const double> multiples, double* out)>;

  /// Overwrites the columns (one after another, an entry per weight) with orthonormal ones. A
  /// column of which less than `threshold` remains is dependent, and becomes zero.
  void factor(double* columns, std::span<const double> weights, size_t count, double threshold,
              const Residual& exactly = {});

  /// The length of what remained of a column, and of the column itself.
  [[nodiscard]] double remainder(size_t column) const { return remainders_[column]; }
  [[nodiscard]] double length(size_t column) const { return lengths_[column]; }
  [[nodiscard]] bool is_dependent(size_t column) const { return dependent_[column] != 0; }
  /// How much of orthonormal column `basis` the original `column` holds, for basis < column.
  [[nodiscard]] double part(size_t basis, size_t column) const {
    return parts_[column * count_ + basis];
  }

  /// Takes the first `count` orthonormal columns out of `target`, and writes their amounts.
  void project(double* target, size_t count, double* amounts) const;
  /// Turns those amounts into coefficients of the original columns, 0 for dependent ones.
  void back_substitute(size_t count, double* amounts) const;

 private:
  void refine(size_t k, double* column, const Residual& exactly);

  const double* columns_ = nullptr;
  size_t rows_ = 0, count_ = 0;
  std::vector<double> weighted_, parts_, remainders_, lengths_;
  std::vector<char> dependent_;
};

}  // namespace kernfit
