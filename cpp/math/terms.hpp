#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "base/buffer.hpp"

namespace kernfit {

inline constexpr size_t kMaxTerms = 2000;

using Exponents = std::vector<std::uint16_t>;

/// The monomials u^a of a sum. Value column 0 takes all of them, later columns a leading part.
///
/// Term 0 is the constant, terms 1 to d are the u_j, and a term follows those that divide it.
class Terms {
 public:
  /// Total degree up to `first_order` for column 0 and `rest_order` for the others. With
  /// `times_squares`, each of those times u_j and u_j^2 as well.
  Terms(size_t dims, size_t first_order, size_t rest_order, bool times_squares = false);

  /// The number of monomials of total degree up to `order`. Throws past kMaxTerms.
  static size_t count_up_to(size_t dims, size_t order);

  [[nodiscard]] size_t size() const { return exponents_.size(); }
  [[nodiscard]] size_t size(size_t column) const { return column == 0 ? size() : rest_; }
  [[nodiscard]] size_t order() const { return order_; }
  /// The moments of all columns are stored as rows: this is the row of a column's term 0.
  [[nodiscard]] size_t first_row(size_t column) const {
    return column == 0 ? 0 : size() + (column - 1) * rest_;
  }

  [[nodiscard]] const Exponents& exponents(size_t term) const { return exponents_[term]; }
  [[nodiscard]] size_t find(const Exponents& exponents) const { return places_.at(exponents); }
  /// [a][b]: the term that is a times b, for the terms up to a degree.
  [[nodiscard]] std::vector<size_t> products(size_t degree) const;

  /// Term t is term parent[t] times u[axis[t]].
  [[nodiscard]] const std::vector<size_t>& parents() const { return parents_; }
  [[nodiscard]] const std::vector<size_t>& axes() const { return axes_; }
  [[nodiscard]] const std::vector<size_t>& degrees() const { return degrees_; }

  /// Writes the first `count` monomials at `u`.
  void evaluate(const double* u, size_t count, double* out) const;

  /// Turns moments about the origin into moments about `offsets`, for `lanes` queries side by
  /// side. Rows of `moments` and of `offsets` (one per axis) are `stride` apart.
  void recentre(size_t columns, const double* offsets, size_t lanes, size_t stride,
                double* moments) const;

 private:
  struct Step {
    size_t target, source, axis;
  };
  void add(const Exponents& exponents);
  void add_up_to(size_t order, bool times_squares);

  std::vector<Exponents> exponents_;
  std::map<Exponents, size_t> places_;
  std::vector<size_t> parents_, axes_, degrees_;
  std::vector<Step> steps_;
  size_t rest_ = 0;
  size_t order_ = 0;
};

}  // namespace kernfit
