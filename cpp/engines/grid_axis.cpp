#include "engines/grid_axis.hpp"

#include <bit>
#include <cmath>
#include <numeric>

#include "base/tuning.hpp"
#include "math/polynomial.hpp"
#include "simd/dispatch.hpp"

namespace kernfit {
namespace {

/// Doubles as integers in the same order, and back.
std::int64_t flipped(std::int64_t bits) {
  return bits < 0 ? std::numeric_limits<std::int64_t>::min() - bits : bits;
}

/// The least x for which x - node < cut is false, as the difference is rounded.
double first_past(double node, double cut) {
  const double slack = 8 * kRounding * (std::abs(node) + std::abs(cut)) + 1e-320;
  std::int64_t before = flipped(std::bit_cast<std::int64_t>(node + cut - slack));
  std::int64_t past = flipped(std::bit_cast<std::int64_t>(node + cut + slack));
  while (before + 1 < past) {
    const std::int64_t middle = std::midpoint(before, past);
    (std::bit_cast<double>(flipped(middle)) - node < cut ? before : past) = middle;
  }
  return std::bit_cast<double>(flipped(past));
}

}  // namespace

GridAxis::GridAxis(std::span<const double> nodes, const Kernel& kernel, double bandwidth,
                   size_t order)
    : nodes_(nodes),
      inverse_(1 / bandwidth),
      order_(order),
      pieces_{piece_coefficients(kernel, -1), piece_coefficients(kernel, 1)} {
  std::vector<std::vector<double>> starts;
  for (const double cut : piece_cuts(kernel, bandwidth)) {
    auto& list = starts.emplace_back();
    for (const double node : nodes) list.push_back(first_past(node, cut));
    const auto merged = edges_.insert(edges_.end(), list.begin(), list.end());
    std::ranges::inplace_merge(edges_, merged);
  }
  find_combs(starts);
  const size_t n_edges = edges_.size();
  middles_.resize(n_edges + 1);
  for (size_t cell = 1; cell < n_edges; ++cell) {
    // The middle of the doubles in the cell, which may be only one.
    middles_[cell] = std::midpoint(edges_[cell - 1], std::nextafter(edges_[cell], -kInfinity));
  }
  for (const auto& list : starts) {
    auto& past = past_.emplace_back(n_edges + 1);
    for (size_t cell = 1, node = 0; cell <= n_edges; ++cell) {
      while (node < list.size() && list[node] < (cell < n_edges ? edges_[cell] : kInfinity)) ++node;
      past[cell] = static_cast<Row>(node);
    }
  }

  first_cells_.resize(tuning::kBinsPerCell * n_edges + 1);
  bins_ = Bins(edges_.front(), edges_.back(), first_cells_.size() - 1);
  for (const double edge : edges_) ++first_cells_[bins_.of(edge) + 1];
  std::partial_sum(first_cells_.begin(), first_cells_.end(), first_cells_.begin());
  edges_.resize(n_edges + 2, kInfinity);
}

/// Evenly spaced nodes have evenly spaced edges, one comb for each cut.
void GridAxis::find_combs(const std::vector<std::vector<double>>& starts) {
  const size_t teeth = nodes_.size();
  simd::Combs combs{.count = starts.size(),
                    .teeth = real(teeth),
                    .inverse_step = real(teeth - 1) / (nodes_.back() - nodes_.front()),
                    .margin = 8 * kRounding * real(teeth),
                    .inverse_bandwidth = inverse_};
  if (!(combs.inverse_step > 0 && combs.inverse_step < kInfinity)) return;
  double deviation = 0;
  for (size_t k = 0; k < starts.size(); ++k) {
    combs.first[k] = starts[k][0];
    for (size_t j = 0; j < teeth; ++j)
      deviation = std::max(deviation,
                           std::abs((starts[k][j] - starts[k][0]) * combs.inverse_step - real(j)));
  }
  combs.margin += deviation;
  if (combs.margin < 0.01) combs_ = combs;
}

size_t GridAxis::cell_of(double x) const {
  const Row* first = &first_cells_[bins_.of(x)];
  const double* edge = edges_.data() + *first;
  edge += static_cast<size_t>(x >= edge[0]) + static_cast<size_t>(x >= edge[1]);
  if (x >= *edge) edge = std::upper_bound(edge, edges_.data() + first[1], x);
  return static_cast<size_t>(edge - edges_.data());
}

void GridAxis::locate(const double* x, size_t step, simd::Located& located) const {
  if (combs_ && simd::loops().locate_by_combs(*combs_, middles_.data(), x, step, located)) return;
  const bool is_partly_done = combs_.has_value();
  double* offsets = located.offsets[0];
  for (size_t i = 0, count = located.count; i < count; ++i) {
    if (is_partly_done && !std::isnan(offsets[i])) continue;
    const size_t cell = cell_of(x[i * step]);
    located.cells[0][i] = static_cast<std::int32_t>(cell);
    offsets[i] = (x[i * step] - middles_[cell]) * inverse_;
  }
}

GridAxis::Reach GridAxis::reach(size_t cell, Buffer<double>& space) const {
  const auto [first, count] = nodes_of(cell);
  const size_t size = n_powers() * count;
  double* coefficients = space.hold((order_ + 1) * size + count);
  double* offsets = coefficients + (order_ + 1) * size;
  for (size_t j = 0; j < count; ++j) offsets[j] = (middles_[cell] - nodes_[first + j]) * inverse_;
  // The first nodes are those that have the cell on their right.
  const size_t n_right = past_[1][cell] - first;
  std::fill_n(coefficients, size, 0.0);
  for (size_t power = 0; power < pieces_[0].size(); ++power) {
    std::fill_n(coefficients + power * count, n_right, pieces_[1][power]);
    std::fill_n(coefficients + power * count + n_right, count - n_right, pieces_[0][power]);
  }
  shift_polynomials(coefficients, pieces_[0].size(), offsets, count, count);
  for (size_t moment = 1; moment <= order_; ++moment) {
    const double* lower = coefficients + (moment - 1) * size;
    double* out = coefficients + moment * size;
    for (size_t i = 0; i < size; i += count) {
      for (size_t j = 0; j < count; ++j) out[i + j] = lower[i + j] * offsets[j];
    }
    for (size_t i = count; i < size; ++i) out[i] += lower[i - count];
  }
  return {.first = first, .count = count, .coefficients = coefficients};
}

}  // namespace kernfit
