#include "fit/discrete_axes.hpp"

#include <cmath>

namespace kernfit {

DiscreteAxes::DiscreteAxes(const Sources& sources, const Terms& terms, size_t degree, double rtol)
    : n_basis_(Terms::count_up_to(sources.dims(), degree)), rtol_(rtol) {
  const Kernel& kernel = sources.kernel;
  const double reach_squared = is_compact(kernel) ? 1 : distance_squared_at(kernel, 12);
  bool has_distant = false;
  for (size_t j = 0; degree > 0 && j < sources.dims(); ++j) {
    const std::span<const double> values = sources.index->few_values(j);
    Axis axis{.axis = j, .n_values = values.size()};
    for (const double own : values) {
      std::vector<double> offsets;
      for (const double x : values) offsets.push_back((x - own) * sources.inverse[j]);
      std::vector<Near> near = find_near(std::move(offsets), degree, reach_squared);
      has_distant = has_distant || !near.empty();
      if (near.empty() && values.size() > degree) continue;
      axis.values.push_back(own);
      axis.near.push_back(std::move(near));
    }
    if (axis.values.empty()) continue;
    for (Exponents power(sources.dims()); power[j] <= 2 * degree; ++power[j])
      axis.terms.push_back(terms.find(power));
    axes_.push_back(std::move(axis));
  }
  if (!has_distant) return;
  largest_.push_back(1);
  for (size_t c = 0; c < sources.n_values; ++c) {
    const auto [low, high] = range_of(sources.values + c, sources.size(), sources.n_values);
    largest_.push_back(std::max(-low, high));
  }
}

std::vector<DiscreteAxes::Near> DiscreteAxes::find_near(std::vector<double> offsets, size_t degree,
                                                        double reach_squared) {
  const size_t most = std::min(degree, offsets.size() - 1);
  const auto size = [](double u) { return std::abs(u); };
  std::ranges::partial_sort(offsets, offsets.begin() + static_cast<std::ptrdiff_t>(most + 1), {},
                            size);
  std::vector<Near> found;
  std::vector<double> polynomial{1};
  for (size_t count = 1; count <= most; ++count) {
    for (int twice = 0; twice < 2; ++twice) {
      polynomial.insert(polynomial.begin(), 0);
      for (size_t k = 0; k + 1 < polynomial.size(); ++k)
        polynomial[k] -= offsets[count - 1] * polynomial[k + 1];
    }
    if (square(offsets[count]) < reach_squared) continue;
    Near near{.count = count, .square = polynomial, .others = 0};
    for (const double u : std::span(offsets).subspan(count)) {
      double weight = 1 / square(u);
      double moment = weight;
      for (const double root : std::span(offsets).subspan(1, count - 1)) {
        weight /= square(u - root);
        moment *= square(u / (u - root));
      }
      near.others = std::max({near.others, weight, moment});
    }
    found.push_back(std::move(near));
  }
  return found;
}

void DiscreteAxes::mark_needed(const Queries& queries, Block& block, double faint,
                               double* needed) const {
  std::fill_n(needed, n_basis_ * block.stride, 1.0);
  Buffer<double> space;
  const double* rows = queries.rows(block.ids.data(), 0, block.count, space);
  for (const Axis& axis : axes_) {
    for (size_t lane = 0; lane < block.count; ++lane) {
      const double x = rows[lane * queries.dims + axis.axis];
      const auto place = std::ranges::lower_bound(axis.values, x);
      if (place == axis.values.end() || *place != x) continue;
      const std::vector<Near>& near = axis.near[static_cast<size_t>(place - axis.values.begin())];
      const auto alone = std::ranges::find_if(
          near, [&](const Near& some) { return isolate(axis, some, block, lane); });
      const size_t in_reach = alone == near.end() ? axis.n_values : alone->count;
      const size_t close = near.empty() ? in_reach : near.front().count;
      for (size_t a = 1; a < n_basis_; ++a) {
        const size_t power = block.terms.exponents(a)[axis.axis];
        double& mark = needed[a * block.stride + lane];
        if (power >= close) mark = std::min(mark, power >= in_reach ? 0 : faint);
      }
    }
  }
}

/// Only the other values add to the sum of the polynomial's square.
bool DiscreteAxes::isolate(const Axis& axis, const Near& near, Block& block, size_t lane) const {
  double sum = 0;
  double error = 0;
  for (size_t power = 2; power < near.square.size(); ++power) {
    const size_t term = axis.terms[power];
    sum += near.square[power] * block.sums(0)[term * block.stride + lane];
    error += std::abs(near.square[power]) * block.growth[term];
  }
  const double most = std::abs(sum) + error * block.errors(0)[lane];
  // The moments that stay must still meet rtol.
  const double others = most * near.others;
  if (!(others <= kNegligible * rtol_ * block.sums(0)[lane])) return false;
  // Once for the fit without the terms, and once for the true one.
  for (size_t c = 0; c < block.columns; ++c) block.errors(c)[lane] += 2 * others * largest_[c];
  return true;
}

}  // namespace kernfit
