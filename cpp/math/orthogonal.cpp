#include "math/orthogonal.hpp"

#include <cmath>

namespace kernfit {

void Orthogonal::factor(double* columns, size_t rows, size_t count, double threshold) {
  columns_ = columns;
  rows_ = rows;
  count_ = count;
  parts_.resize(count * count);
  remainders_.resize(count);
  lengths_.resize(count);
  dependent_.resize(count);
  for (size_t k = 0; k < count; ++k) {
    double* column = columns + k * rows;
    lengths_[k] = std::sqrt(dot(column, column, rows));
    project(column, k, &parts_[k * count]);
    remainders_[k] = std::sqrt(dot(column, column, rows));
    dependent_[k] = static_cast<char>(!(remainders_[k] > threshold * lengths_[k]));
    const double scale = is_dependent(k) ? 0 : 1 / remainders_[k];
    for (size_t i = 0; i < rows; ++i) column[i] *= scale;
  }
}

void Orthogonal::project(double* target, size_t count, double* amounts) const {
  std::fill_n(amounts, count, 0.0);
  for (int pass = 0; pass < 2; ++pass) {
    for (size_t k = 0; k < count; ++k) {
      const double* basis = columns_ + k * rows_;
      const double amount = dot(basis, target, rows_);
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
