#include "math/terms.hpp"

#include <numeric>
#include <span>
#include <stdexcept>
#include <string>

namespace kernfit {

Terms::Terms(size_t dims, size_t first_order, size_t rest_order, bool times_squares) {
  count_up_to(dims, first_order);
  add(Exponents(dims));
  add_up_to(rest_order, times_squares);
  rest_ = size();
  add_up_to(first_order, times_squares);

  // Pascal's scheme along each axis: pass k lowers every power of at least k, highest first.
  for (size_t axis = 0; order_ > 0 && axis < dims; ++axis) {
    for (size_t pass = 1; pass <= order_; ++pass) {
      for (size_t term = size(); term-- > 0;) {
        if (exponents_[term][axis] < pass) continue;
        Exponents lower = exponents_[term];
        --lower[axis];
        steps_.push_back({.target = term, .source = find(lower), .axis = axis});
      }
    }
  }
}

size_t Terms::count_up_to(size_t dims, size_t order) {
  size_t count = 1;
  for (size_t k = 1; k <= order; ++k) {
    count = count * (dims + k) / k;
    if (count > kMaxTerms) {
      throw std::invalid_argument("moments of order " + std::to_string(order) + " in " +
                                  std::to_string(dims) + " columns pass the limit of " +
                                  std::to_string(kMaxTerms) +
                                  " polynomial terms; use a lower degree or fewer columns");
    }
  }
  return count;
}

void Terms::add(const Exponents& exponents) {
  if (!places_.emplace(exponents, size()).second) return;
  const auto degree = std::accumulate(exponents.begin(), exponents.end(), size_t{0});
  size_t axis = 0;
  Exponents parent = exponents;
  if (degree > 0) {
    while (parent[axis] == 0) ++axis;
    --parent[axis];
  }
  parents_.push_back(find(parent));
  axes_.push_back(axis);
  degrees_.push_back(degree);
  exponents_.push_back(exponents);
  order_ = std::max(order_, degree);
}

void Terms::add_up_to(size_t order, bool times_squares) {
  const size_t dims = exponents_[0].size();
  // Going degree by degree puts every term after all those that divide it.
  for (size_t degree = 0; degree < order + (times_squares ? 2 : 0); ++degree) {
    for (size_t term = 0; term < size(); ++term) {
      if (degrees_[term] != degree) continue;
      for (size_t axis = 0; axis < dims; ++axis) {
        Exponents next = exponents_[term];
        ++next[axis];
        if (degree <= order || next[axis] >= 2) add(next);
      }
    }
  }
}

std::vector<size_t> Terms::products(size_t degree) const {
  const std::span basis(exponents_.data(), count_up_to(exponents_[0].size(), degree));
  std::vector<size_t> table;
  for (const Exponents& a : basis) {
    for (Exponents sum : basis) {
      for (size_t axis = 0; axis < sum.size(); ++axis) sum[axis] += a[axis];
      table.push_back(find(sum));
    }
  }
  return table;
}

void Terms::evaluate(const double* u, size_t count, double* out) const {
  out[0] = 1;
  for (size_t term = 1; term < count; ++term) out[term] = out[parents_[term]] * u[axes_[term]];
}

void Terms::recentre(size_t columns, const double* offsets, size_t lanes, size_t stride,
                     double* moments) const {
  for (size_t column = 0; order_ > 0 && column < columns; ++column) {
    double* rows = moments + first_row(column) * stride;
    for (const Step& step : steps_) {
      if (step.target >= size(column)) continue;
      double* target = rows + step.target * stride;
      const double* source = rows + step.source * stride;
      const double* offset = offsets + step.axis * stride;
      for (size_t lane = 0; lane < lanes; ++lane) target[lane] -= offset[lane] * source[lane];
    }
  }
}

}  // namespace kernfit
