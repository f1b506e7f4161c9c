#include "math/orthogonal.hpp"

#include <cmath>

namespace kernfit {
namespace {

/// The roundings in what is left of a column reach a fit over the square of its share.
constexpr double kNearlyDependent = 1e-2;
/// Past this, cancellation among the multiples would use up the extra precision.
constexpr double kMostMultiples = 1e3;

}  // namespace

void Orthogonal::factor(double* columns, std::span<const double> weights, size_t count,
                        double threshold, const Residual& exactly) {
  const size_t rows = rows_ = weights.size();
  columns_ = columns;
  weighted_.resize(count * rows);
  count_ = count;
  parts_.resize(count * count);
  remainders_.resize(count);
  lengths_.resize(count);
  dependent_.resize(count);
  for (size_t k = 0; k < count; ++k) {
    double* column = columns + k * rows;
    const auto length = [&] {
      return std::sqrt(sum_of(rows, [&](size_t i) { return weights[i] * column[i] * column[i]; }));
    };
    lengths_[k] = length();
    project(column, k, &parts_[k * count]);
    remainders_[k] = length();
    dependent_[k] = static_cast<char>(!(remainders_[k] > threshold * lengths_[k]));
    if (exactly && !is_dependent(k) && remainders_[k] < kNearlyDependent * lengths_[k]) {
      refine(k, column, exactly);
      remainders_[k] = length();
    }
    const double scale = is_dependent(k) ? 0 : 1 / remainders_[k];
    for (size_t i = 0; i < rows; ++i) column[i] *= scale;
    for (size_t i = 0; i < rows; ++i) weighted_[k * rows + i] = weights[i] * column[i];
  }
}

void Orthogonal::refine(size_t k, double* column, const Residual& exactly) {
  double* parts = &parts_[k * count_];
  std::vector<double> amounts(parts, parts + k);
  back_substitute(k, amounts.data());
  const double size = sum_of(k, [&](size_t j) { return std::abs(amounts[j]) * lengths_[j]; });
  if (!(size < kMostMultiples * lengths_[k])) return;
  exactly(amounts, column);
  project(column, k, amounts.data());
  for (size_t j = 0; j < k; ++j) parts[j] += amounts[j];
}

void Orthogonal::project(double* target, size_t count, double* amounts) const {
  std::fill_n(amounts, count, 0.0);
  for (int pass = 0; pass < 2; ++pass) {
    for (size_t k = 0; k < count; ++k) {
      const double* basis = columns_ + k * rows_;
      const double amount = dot(&weighted_[k * rows_], target, rows_);
      for (size_t i = 0; i < rows_; ++i) target[i] -= amount * basis[i];
      amounts[k] += amount;
    }
  }
}

void Orthogonal::back_substitute(size_t count, double* amounts) const {
  for (size_t k = count; k-- > 0;) {
    amounts[k] = is_dependent(k) ? 0 : amounts[k] / remainders_[k];
    for (size_t j = 0; j < k; ++j) amounts[j] -= part(j, k) * amounts[k];
  }
}

}  // namespace kernfit
