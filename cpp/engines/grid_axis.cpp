#include "engines/grid_axis.hpp"

#include <bit>
#include <cmath>
#include <numeric>

#include "base/tuning.hpp"
#include "math/polynomial.hpp"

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
  edges_.erase(std::ranges::unique(edges_).begin(), edges_.end());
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

void GridAxis::locate(const double* x, size_t step, size_t count, std::int32_t* cells,
                      double* offsets) const {
  if (step > 1) {
    for (size_t i = 0; i < count; ++i) offsets[i] = x[i * step];
    x = offsets;
  }
  const Bins bins = bins_;
  for (size_t i = 0; i < count; ++i) cells[i] = static_cast<std::int32_t>(bins.of(x[i]));
  const double* edges = edges_.data();
  const Row* first_cells = first_cells_.data();
  const double* middles = middles_.data();
  const double inverse = inverse_;
  for (size_t i = 0; i < count; ++i) {
    const double value = x[i];
    size_t cell = first_cells[cells[i]];
    cell +=
        static_cast<size_t>(value >= edges[cell]) + static_cast<size_t>(value >= edges[cell + 1]);
    if (value >= edges[cell]) {
      cell = static_cast<size_t>(
          std::upper_bound(edges + cell, edges + first_cells[cells[i] + 1], value) - edges);
    }
    cells[i] = static_cast<std::int32_t>(cell);
    offsets[i] = (value - middles[cell]) * inverse;
  }
}

GridAxis::Reach GridAxis::reach(size_t cell, Buffer<double>& space) const {
  const size_t first = past_.back()[cell];
  const size_t count = past_.front()[cell] - first;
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
