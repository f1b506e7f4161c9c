#include "math/orthogonal.hpp"

#include <cmath>

namespace kernfit {

void Orthogonal::factor(double* columns, std::span<const double> weights, size_t count,
                        double threshold) {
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
    const double scale = is_dependent(k) ? 0 : 1 / remainders_[k];
    for (size_t i = 0; i < rows; ++i) column[i] *= scale;
    for (size_t i = 0; i < rows; ++i) weighted_[k * rows + i] = weights[i] * column[i];
  }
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
