#include "engines/gauss/design.hpp"

#include <array>
#include <cmath>
#include <span>

#include "base/lazy.hpp"
#include "math/orthogonal.hpp"
#include "math/polynomial.hpp"

namespace kernfit::gauss {
namespace {

using simd::kCellPowers;
using simd::kMaxWindowWidth;
using Shape = Design::Shape;

// From a search over beta for the least error of one point, which is given beside each.
constexpr std::array kLineShapes = {
    Shape{8, 0.45, 2.4, kCellPowers, 11},    // 4e-8
    Shape{16, 0.25, 2.9, kCellPowers, 32},   // 3e-12
    Shape{16, 0.125, 2.7, kCellPowers, 66},  // 1e-14
};
constexpr std::array kVolumeShapes = {
    Shape{8, 0.45, 2.4, 7, 11},    // 4e-8
    Shape{8, 0.3, 2.65, 7, 18},    // 3e-9
    Shape{12, 0.36, 2.4, 9, 17},   // 2e-12
    Shape{12, 0.3, 2.55, 9, 23},   // 4e-13
    Shape{12, 0.24, 2.65, 9, 35},  // 9e-14
    Shape{16, 0.3, 2.35, 13, 23},  // 3e-15
    Shape{16, 0.22, 2.4, 16,
          34},  // the same, better at high orders, and with room for a narrow axis
};
constexpr size_t kOrders = simd::kMaxOrder + 1;

double bessel_i0(double x) {
  double sum = 1;
  double term = 1;
  for (size_t k = 1; term > kRounding * sum; ++k) sum += term *= square(x / (2 * real(k)));
  return sum;
}

double sample_offset(size_t k, size_t count) { return real(k) / real(count - 1) - 0.5; }

}  // namespace

double window_at(const double* coefficients, size_t powers, size_t node, double offset) {
  double sum = 0;
  for (size_t power = powers; power-- > 0;)
    sum = sum * offset + coefficients[power * kMaxWindowWidth + node];
  return sum;
}

double moment_at(size_t order, double u) {
  double value = std::exp(-u * u / 2);
  for (size_t k = 0; k < order; ++k) value *= u;
  return value;
}

const Design& Design::choose(const Needs& needs) {
  const auto [dims, order, checked_order, rest_order, rtol, spread, has_narrow_axis] = needs;
  static std::array<std::array<Lazy<Design>, kOrders>, kLineShapes.size() + kVolumeShapes.size()>
      designs;
  const auto shapes =
      dims == 1 ? std::span<const Shape>(kLineShapes) : std::span<const Shape>(kVolumeShapes);
  // The error bound adds up the mass in a wider neighbourhood than the sum does.
  const double slack = std::array{20, 30, 60}.at(dims - 1);
  for (size_t k = has_narrow_axis ? shapes.size() - 1 : 0;; ++k) {
    const Design& design = designs.at(k + (dims == 1 ? 0 : kLineShapes.size())).at(order).get([&] {
      return std::make_unique<Design>(shapes[k], needs.order);
    });
    bool is_enough = true;
    for (size_t a = 0; a <= checked_order; ++a) {
      // Moments past the last that y needs only scale the higher coefficients, which are small.
      const double weight = a > rest_order ? 10 * std::pow(5, real(a - rest_order)) : 1;
      is_enough = is_enough && design.error(a) * slack <= rtol * weight * std::pow(spread, real(a));
    }
    if (is_enough || k + 1 == shapes.size()) return design;
  }
}

Design::Design(const Shape& shape, size_t order) : shape_(shape), order_(order) {
  for (size_t k = 0; k < shape.powers; ++k) nodes_.push_back(chebyshev_node(k, shape.powers) / 2);
  make_spreading();
  make_filter();
  make_gathering();
  measure();
}

void Design::make_spreading() {
  const double width = real(shape_.width);
  const double beta = shape_.beta * width;
  spreading_ = Buffer<double>(shape_.powers * kMaxWindowWidth, 0);
  std::vector<double> values(shape_.powers);
  for (size_t node = 0; node < shape_.width; ++node) {
    for (size_t k = 0; k < shape_.powers; ++k) {
      const double z = (2 * (real(node) - nodes_[k]) + 1 - width) / width;
      values[k] = bessel_i0(beta * std::sqrt(1 - z * z)) / bessel_i0(beta);
    }
    interpolate(nodes_, values);
    for (size_t k = 0; k < shape_.powers; ++k) spreading_[k * kMaxWindowWidth + node] = values[k];
  }
}

void Design::make_filter() {
  constexpr size_t kFrequencies = 128;
  const double width = real(shape_.width);
  const double beta = shape_.beta * width;
  filter_.resize(2 * shape_.half_taps + 1);
  for (size_t i = 0; i < kFrequencies; ++i) {
    const double omega = std::numbers::pi * (real(i) + 0.5) / kFrequencies;
    const double root = std::sqrt(square(beta) - square(omega * width / 2));
    const double window = width * std::sinh(root) / root / bessel_i0(beta);
    const double gaussian =
        std::sqrt(2 * std::numbers::pi) / shape_.step * moment_at(0, omega / shape_.step);
    for (size_t k = 0; k < filter_.size(); ++k) {
      filter_[k] += gaussian / square(window) *
                    std::cos(omega * (real(k) - real(shape_.half_taps))) / kFrequencies;
    }
  }
}

std::vector<double> Design::response(double offset) const {
  std::vector<double> lattice(2 * side() + shape_.width);
  for (size_t node = 0; node < shape_.width; ++node) {
    const double weight = window_at(spreading_.data(), shape_.powers, node, offset);
    for (size_t k = 0; k < filter_.size(); ++k)
      lattice[shape_.width + node + k] += weight * filter_[k];
  }
  return lattice;
}

double Design::truth(size_t order, size_t cell, double point_offset, double query_offset) const {
  return moment_at(order,
                   (real(side()) - real(cell) + (point_offset - query_offset)) * shape_.step);
}

void Design::make_gathering() {
  constexpr size_t kOffsets = 6;
  constexpr double kRidge = 1e-15;
  const size_t width = shape_.width;
  const size_t cells = 2 * side() + 1;
  const size_t rows = kOffsets * cells + width;
  std::vector<double> matrix(rows * width);
  for (size_t s = 0; s < kOffsets; ++s) {
    const std::vector<double> lattice = response(sample_offset(s, kOffsets));
    for (size_t node = 0; node < width; ++node) {
      std::copy_n(&lattice[node], cells, &matrix[node * rows + s * cells]);
      matrix[node * rows + kOffsets * cells + node] = kRidge * std::ranges::max(lattice);
    }
  }
  Orthogonal least_squares;
  least_squares.factor(matrix.data(), std::vector<double>(rows, 1), width, 0);

  // The fit is linear, so each power's coefficients solve for that power of the targets.
  gathering_ = Buffer<double>((order_ + 1) * shape_.powers * kMaxWindowWidth, 0);
  std::vector<double> targets(shape_.powers * rows);
  std::vector<double> values(shape_.powers);
  for (size_t order = 0; order <= order_; ++order) {
    std::ranges::fill(targets, 0);
    for (size_t row = 0; row < kOffsets * cells; ++row) {
      for (size_t k = 0; k < shape_.powers; ++k) {
        values[k] = truth(order, row % cells, sample_offset(row / cells, kOffsets), nodes_[k]);
      }
      interpolate(nodes_, values);
      for (size_t k = 0; k < shape_.powers; ++k) targets[k * rows + row] = values[k];
    }
    for (size_t k = 0; k < shape_.powers; ++k) {
      double* window = &gathering_[(order * shape_.powers + k) * kMaxWindowWidth];
      least_squares.project(&targets[k * rows], width, window);
      least_squares.back_substitute(width, window);
    }
  }
}

void Design::measure() {
  constexpr size_t kOffsets = 9;
  // Covers the offsets between those tried.
  constexpr double kSafety = 1.5;
  const size_t width = shape_.width;
  std::vector<std::vector<double>> by_lag(order_ + 1, std::vector<double>(side() + 1));
  std::vector<double> window(width);
  for (size_t s = 0; s < kOffsets; ++s) {
    const std::vector<double> lattice = response(sample_offset(s, kOffsets));
    for (size_t trial = 0; trial < kOffsets * (order_ + 1); ++trial) {
      const size_t order = trial / kOffsets;
      const double offset = sample_offset(trial % kOffsets, kOffsets);
      for (size_t node = 0; node < width; ++node) {
        window[node] = window_at(&gathering_[order * shape_.powers * kMaxWindowWidth],
                                 shape_.powers, node, offset);
      }
      for (size_t cell = 0; cell <= 2 * side(); ++cell) {
        double size = 0;
        for (size_t node = 0; node < width; ++node)
          size += std::abs(window[node] * lattice[cell + node]);
        const double error = dot(window.data(), &lattice[cell], width) -
                             truth(order, cell, sample_offset(s, kOffsets), offset);
        double& worst = by_lag[order][cell > side() ? cell - side() : side() - cell];
        worst = std::max(worst, kSafety * std::abs(error) + 4 * kRounding * size);
      }
    }
  }
  envelope_.resize(side() + 1);
  for (const auto& errors : by_lag) {
    errors_.push_back(std::ranges::max(errors));
    for (size_t lag = 0; lag <= side(); ++lag)
      envelope_[lag] = std::max(envelope_[lag], errors[lag] / errors_.back());
  }
}

double Design::peak(size_t order) {
  return std::max(moment_at(order, std::sqrt(real(order))), 1.0);
}

double Design::profile(size_t lag) const {
  const double nearest = (real(std::max<size_t>(lag, 1)) - 1) * shape_.step;
  return moment_at(order_, std::max(nearest, std::sqrt(real(order_)))) /
         moment_at(order_, std::sqrt(real(order_)));
}

double Design::envelope(size_t lag) const {
  if (lag <= side()) return envelope_[lag];
  // Past the filter's end the whole moment is missing.
  return profile(lag) * peak(order_) / std::ranges::min(errors_);
}

}  // namespace kernfit::gauss
