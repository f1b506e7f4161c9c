#include "fit/discrete_axes.hpp"

#include <cmath>

namespace kernfit {

DiscreteAxes::DiscreteAxes(const Sources& sources, const Terms& terms, size_t degree, double rtol)
    : n_basis_(Terms::count_up_to(sources.dims(), degree)), rtol_(rtol) {
  const Kernel& kernel = sources.kernel;
  const double reach_squared = is_compact(kernel) ? 1 : distance_squared_at(kernel, 12);
  for (size_t axis = 0; degree > 0 && axis < sources.dims(); ++axis) {
    const std::span<const double> values = sources.index->few_values(axis);
    std::vector<double> gaps(values.size(), kInfinity);
    for (size_t k = 1; k < values.size(); ++k) {
      gaps[k] = (values[k] - values[k - 1]) * sources.inverse[axis];
      gaps[k - 1] = std::min(gaps[k - 1], gaps[k]);
    }
    for (double& gap : gaps) gap = values.size() > 1 && square(gap) >= reach_squared ? gap : 0;
    const bool is_far = std::ranges::any_of(gaps, [](double gap) { return gap > 0; });
    if (values.empty() || (values.size() > degree && !is_far)) continue;
    axes_.push_back({axis, terms.product(axis + 1, axis + 1), values, std::move(gaps)});
    if (!is_far || may_isolate()) continue;
    largest_.push_back(1);
    for (size_t c = 0; c < sources.n_values; ++c) {
      const auto [low, high] = range_of(sources.values + c, sources.size(), sources.n_values);
      largest_.push_back(std::max(-low, high));
    }
  }
}

void DiscreteAxes::mark_needed(const Queries& queries, Block& block, double* needed) const {
  std::fill_n(needed, n_basis_ * block.stride, 1.0);
  Buffer<double> space;
  const double* rows = queries.rows(block.ids.data(), 0, block.count, space);
  for (const Axis& axis : axes_) {
    for (size_t lane = 0; lane < block.count; ++lane) {
      const double x = rows[lane * queries.dims + axis.axis];
      const auto k =
          static_cast<size_t>(std::ranges::lower_bound(axis.values, x) - axis.values.begin());
      if (k == axis.values.size() || axis.values[k] != x) continue;
      const size_t in_reach = isolate(axis, axis.gaps[k], block, lane) ? 1 : axis.values.size();
      for (size_t a = 1; a < n_basis_; ++a) {
        if (block.terms.exponents(a)[axis.axis] >= in_reach) needed[a * block.stride + lane] = 0;
      }
    }
  }
}

/// Only the other values add to the second moment along the axis, each by the squared gap or more.
bool DiscreteAxes::isolate(const Axis& axis, double gap, Block& block, size_t lane) const {
  if (gap == 0) return false;
  const double moment = std::abs(block.sums(0)[axis.square_term * block.stride + lane]) +
                        block.errors(0)[lane] * block.growth[axis.square_term];
  const double others = moment / square(gap);
  if (!(others <= kNegligible * rtol_ * block.sums(0)[lane])) return false;
  // Once for the fit without the terms, and once for the true one.
  for (size_t c = 0; c < block.columns; ++c) block.errors(c)[lane] += 2 * others * largest_[c];
  return true;
}

}  // namespace kernfit
