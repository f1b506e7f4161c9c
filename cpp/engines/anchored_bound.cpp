#include "engines/anchored_bound.hpp"

#include <bit>
#include <cmath>
#include <numbers>
#include <utility>

#include "base/tuning.hpp"

namespace kernfit {
namespace {

using simd::kLanes;

/// A spread below this leaves a fit to the direct sum, however far the search goes.
constexpr double kLeastSpread = 1e-20;
/// Units stay within this factor of the anchor's weight, so that no bound leaves the doubles.
constexpr double kMostUnit = 1e100;

/// Above exp(-depth) by 0.2 to 7%, and quicker: the chord between two powers of 2.
double roughly_exp(double depth) {
  const double power = std::clamp(1023 - depth * std::numbers::log2e, 1.0, 2046.0);
  return 1.002 * std::bit_cast<double>(static_cast<std::int64_t>(power * 0x1p52));
}

}  // namespace

AnchoredBound::AnchoredBound(const WeightedTree& points, const Omitted& omitted,
                             const Request& request, Leeway leeway, const Tile& tile, Block& block)
    : points_(points),
      omitted_(omitted),
      request_(request),
      leeway_(leeway),
      tile_(tile),
      block_(block),
      anchors_{.log_scales = Buffer<double>(kLanes),
               .offsets = Buffer<double>(points.sources().dims() * kLanes),
               .growth = Buffer<double>(request.terms.size() * kLanes, 1),
               .values = std::vector<double>(block.columns)},
      dims_(points.sources().dims()),
      n_basis_(Terms::count_up_to(dims_, request.terms.order() / 2)),
      products_(request.terms.products(request.terms.order() / 2)),
      factors_(request.terms.size()),
      rate_(depth_at(points.sources().kernel, 1)),
      total_(points.mass(points.tree().root()), block.columns),
      spent_(block.columns),
      allowed_(block.columns),
      row_(dims_) {
  for (size_t a = n_basis_; a-- > 0;) {
    for (size_t b = 0; b <= a; ++b) factors_[products_[a * n_basis_ + b]] = {a, b};
  }
  block_.anchors = leeway.takes_anchors ? &anchors_ : nullptr;
  for (size_t c = 0; c < block_.columns; ++c)
    block_.underflow[c] = underflow_of(omitted.mass_with(points, c));
}

bool AnchoredBound::is_negligible(double distance) const {
  const double depth = rate_ * square(distance);
  const double weight = 2 * roughly_exp(depth);
  return (depth > kUnderflowDepth && !leeway_.takes_anchors) ||
         weight * total_[0] < leeway_.negligible_mass ||
         weight * std::ranges::max(total_) < leeway_.atol;
}

void AnchoredBound::start(double extent) {
  extent_ = extent;
  double* log_scales = anchors_.log_scales.data();
  std::fill_n(log_scales, kLanes, 0.0);
  for (size_t i = 0; i < dims_ * kLanes; i += kLanes) {
    for (size_t lane = 0; lane < kLanes; ++lane) {
      const double offset = anchors_.offsets[i + lane] = -tile_.offsets()[i + lane];
      log_scales[lane] -= rate_ * square(offset);
    }
  }
  std::fill_n(block_.error.data(), block_.error.size(), 0.0);
  std::ranges::fill(spent_, 0);
}

void AnchoredBound::leave_all_out(double distance) {
  const double depth = rate_ * square(distance);
  std::fill_n(anchors_.log_scales.data(), kLanes, 0.0);
  units_.fill(depth > kUnderflowDepth ? 0 : roughly_exp(depth));
  std::ranges::copy(total_, spent_.begin());
}

/// Turns what was spent into each query's errors.
void AnchoredBound::settle() {
  for (size_t c = 0; c < block_.columns; ++c) {
    const double* sums = block_.sums(c);
    double* errors = block_.errors(c);
    double* floors = block_.floors(c);
    const double spent = std::exchange(spent_[c], 0);
    for (size_t lane = 0; lane < block_.count; ++lane) {
      errors[lane] += spent * units_[lane];
      floors[lane] = std::abs(sums[lane]);
    }
  }
}

void AnchoredBound::take_stock() {
  settle();
  const size_t count = block_.count;
  const double* mass = block_.floors(0);
  const double* log_scales = anchors_.log_scales.data();
  // A fit divides by the spread of its points, which is small where one outweighs the rest.
  ByLane shares{};
  shares.fill(1);
  for (size_t a = 1; a < n_basis_; ++a) {
    for (size_t lane = 0; lane < count; ++lane)
      shares[lane] =
          std::max(kLeastSpread, std::min(shares[lane], squares(0, a)[lane] / mass[lane]));
  }
  ByLane slack{};
  for (size_t lane = 0; leeway_.atol > 0 && lane < count; ++lane)
    slack[lane] = leeway_.atol / 2 * roughly_exp(log_scales[lane]);
  for (size_t lane = 0; lane < count; ++lane) {
    const double unit = mass[lane] * shares[lane] + slack[lane] / request_.rtol;
    units_[lane] = std::min(kMostUnit, std::max(1 / kMostUnit, unit));
    shares[lane] *= request_.rtol * (request_.terms.order() == 0 ? 0.5 : 0.02);
  }
  std::ranges::fill(std::span(units_).subspan(count), units_[count - 1]);
  handicaps_ = units_;
  loops_.log(handicaps_.data(), count);
  underflow_depth_ = kUnderflowDepth - range_of(handicaps_.data(), count).first;
  for (size_t lane = 0; lane < kLanes; ++lane)
    handicaps_[lane] = (handicaps_[lane] + log_scales[lane]) / rate_;

  for (size_t c = 0; c < block_.columns; ++c) {
    const double per_mass = request_.floor_per_mass.empty() ? 0 : request_.floor_per_mass[c];
    const auto left = [&, floors = block_.floors(c), errors = block_.errors(c)](size_t lane) {
      const double size = floors[lane] + per_mass * mass[lane];
      return (shares[lane] * size + slack[lane] - errors[lane]) / units_[lane];
    };
    allowed_[c] = range_of(count, left).first;
  }
}

double AnchoredBound::heaviest(Tree::Node node) const {
  const simd::Handicapped queries{.count = block_.count,
                                  .dims = dims_,
                                  .coordinates = tile_.coordinates(),
                                  .inverse = points_.sources().inverse.data(),
                                  .handicaps = handicaps_.data()};
  const Tree& tree = points_.tree();
  const double depth = rate_ * loops_.least_gap(queries, tree.low(node), tree.high(node));
  return depth < underflow_depth_ ? roughly_exp(depth) : 0;
}

double AnchoredBound::gain_at(double extent) const {
  double gain = 1;
  for (size_t k = 0; k < request_.terms.order(); ++k) gain *= std::max(extent, 1.0);
  return gain;
}

bool AnchoredBound::spends(Tree::Node node, double error) {
  const double* mass = points_.mass(node);
  for (size_t c = 0; c < block_.columns; ++c) {
    if (mass[c] > 0 && !(tuning::kPartsOfError * error * mass[c] + spent_[c] <= allowed_[c]))
      return false;
  }
  for (size_t c = 0; c < block_.columns; ++c) spent_[c] += mass[c] > 0 ? error * mass[c] : 0;
  return true;
}

void AnchoredBound::finish(size_t anchor, size_t additions) {
  settle();
  const simd::Run point = points_.points(anchor, anchor + 1);
  for (size_t c = 0; c < block_.columns; ++c)
    anchors_.values[c] = std::abs(point.values[c * point.stride]);
  const double rounding = kRounding * (8 + std::sqrt(real(additions)));
  cover_omitted(rounding);
  if (n_basis_ > 1) cover_moments(rounding);
  for (size_t c = 0; c < block_.columns; ++c) {
    double* errors = block_.errors(c);
    const double* floors = block_.floors(c);
    // A sum that overflows has an error of NaN, which meets no tolerance.
    for (size_t lane = 0; lane < block_.count; ++lane)
      errors[lane] += rounding * floors[lane] + 0 * floors[lane];
  }
  if (!leeway_.takes_anchors) undo_anchors();
}

void AnchoredBound::cover_omitted(double rounding) {
  lacking_.clear();
  for (size_t lane = 0; omitted_.clearance_squared && lane < block_.count; ++lane) {
    for (size_t axis = 0; axis < dims_; ++axis)
      row_[axis] = tile_.coordinates()[axis * kLanes + lane];
    const double clearance = omitted_.clearance_squared(row_.data());
    const double depth = rate_ * clearance + anchors_.log_scales[lane];
    if (depth >= kUnderflowDepth) continue;
    // Beyond this, weights fall faster than their moments grow.
    const double extent = 2 * std::sqrt(clearance) + std::sqrt(real(request_.terms.order()));
    const double weight = roughly_exp(depth) * gain_at(extent);
    if (block_.add_error(lane, weight, omitted_.mass, rounding))
      lacking_.push_back(block_.ids[lane]);
  }
}

/// What is left out may add as much to any moment. Roundings go with a moment's absolute terms,
/// which the Cauchy-Schwarz inequality bounds by two squares. Column 0 sets the growth, and the
/// others' errors rise to what their worst moment needs.
void AnchoredBound::cover_moments(double rounding) {
  const size_t count = block_.count;
  for (size_t c = 0; c < block_.columns; ++c) {
    double* errors = block_.errors(c);
    for (size_t lane = 0; lane < count; ++lane)
      errors[lane] += gain_at(extent_) * block_.underflow[c];
    ByLane left_out{};
    std::copy_n(errors, count, left_out.begin());
    const bool has_squares = request_.terms.size(c) == request_.terms.size();
    for (size_t term = 1; term < request_.terms.size(c); ++term) {
      const auto [a, b] = factors_[term];
      double* growth = &anchors_.growth[term * kLanes];
      for (size_t lane = 0; lane < count; ++lane) {
        const auto root = [&](size_t basis) {
          return std::sqrt(std::abs(squares(c, basis)[lane]));
        };
        const double error = left_out[lane] + (has_squares ? rounding * root(a) * root(b) : 0);
        if (c == 0) growth[lane] = error / (left_out[lane] + rounding * block_.floors(0)[lane]);
        if (c > 0) errors[lane] = std::max(errors[lane], error / growth[lane]);
      }
    }
  }
}

/// In two steps, since the scale alone can underflow where the sums do not.
void AnchoredBound::undo_anchors() {
  for (size_t lane = 0; lane < block_.count; ++lane) {
    const double root = std::exp(anchors_.log_scales[lane] / 2);
    for (size_t c = 0; c < block_.columns; ++c) {
      for (double* row : {block_.sums(c), block_.errors(c), block_.floors(c)})
        row[lane] = row[lane] * root * root;
    }
  }
}

}  // namespace kernfit
