#include "fit/sums.hpp"

#include <cmath>
#include <stdexcept>

#include "simd/dispatch.hpp"

namespace kernfit {
namespace {

/// value * exp(log_factor), where the exponential alone may be out of range.
double scaled(double value, double log_factor) {
  if (std::abs(log_factor) < 600) return value * std::exp(log_factor);
  return value == 0 ? 0 : std::copysign(std::exp(std::log(std::abs(value)) + log_factor), value);
}

}  // namespace

Sums::Sums(const Sources& sources, size_t order, double log_factor, double rtol, double atol,
           bool is_reused)
    : plan_(sources,
            {.terms = Terms(sources.dims(), order, order), .rtol = rtol, .floor_per_mass = {}},
            is_reused),
      log_factor_(log_factor + sources.kernel.log_constant),
      atol_(atol) {}

void Sums::check(Block& block, double atol, bool may_underflow) const {
  // Moment k is held to rtol times 2^k times the absolute sum.
  double growth = 1;
  for (size_t term = 1; term < n_terms(); ++term) {
    growth = std::max(growth, block.growth[term] / std::pow(2, real(block.terms.degrees()[term])));
  }
  const bool has_edge = is_compact(plan_.sources().kernel);
  block.list_misses([&](size_t c) {
    return simd::Tolerance{
        .growth = growth,
        .rtol = 0.9 * plan_.request().rtol,  // the rest is for the kernel's own rounding
        .atol = atol,
        .lost = block.underflow[c],
        .lost_without_floor = may_underflow ? 0 : block.underflow[c],
        .atol_if_maybe_empty = has_edge ? 0 : atol};  // an empty window gives exactly 0
  });
}

template <class Write>
auto Sums::redo_with(Write write) const {
  // The tail weighs more in higher moments, and in a slope; a heavy point, from as far as this.
  const Kernel& kernel = plan_.sources().kernel;
  const double farthest =
      is_compact(kernel) ? 1 : std::sqrt(distance_squared_at(kernel, kUnderflowDepth));
  const size_t extra = plan_.request().terms.order() + (kernel.variant == Variant::plain ? 0 : 2);
  const double tolerance = plan_.request().rtol / std::pow(farthest, real(extra));
  return [this, write, tolerance] {
    return [this, write, tolerance, sums = std::vector<double>(),
            monomials = std::vector<double>(n_terms()),
            u = std::vector<double>(plan_.sources().dims())](Window& window, Row query) mutable {
      const Request& request = plan_.request();
      window.open(query, tolerance);
      sums.assign(n_terms() * columns(), 0);
      for (size_t c = 0; c < columns(); ++c)
        sums[c] = dot(window.weights(), window.values(c), window.size());
      for (size_t i = 0; n_terms() > 1 && i < window.size(); ++i) {
        for (size_t axis = 0; axis < u.size(); ++axis) u[axis] = window.u(axis)[i];
        request.terms.evaluate(u.data(), n_terms(), monomials.data());
        for (size_t c = 0; c < columns(); ++c) {
          const double value = window.weights()[i] * window.values(c)[i];
          for (size_t term = 1; term < n_terms(); ++term)
            sums[term * columns() + c] += value * monomials[term];
        }
      }
      write(query, sums, window.log_scale() + log_factor_);
    };
  };
}

void Sums::plain(const Queries& queries, std::optional<double> atol, double* out,
                 Team& team) const {
  const size_t n_columns = columns();
  const double raw_atol = scaled(atol.value_or(atol_), -log_factor_);
  const bool is_in_range = std::abs(log_factor_) < 600;
  const double factor = std::exp(log_factor_);
  // A sum of values that are not negative is not negative, whatever the error within atol.
  const double least =
      plan_.sources().n_values == 0 && plan_.sources().kernel.variant == Variant::plain
          ? 0
          : -kInfinity;
  const auto take = [&](Block& block) {
    check(block, raw_atol, log_factor_ < 10);
    for (size_t c = 0; c < n_columns; ++c) {
      double* sums = block.sums(c);
      for (size_t lane = 0; !is_in_range && lane < block.count; ++lane)
        sums[lane] = scaled(sums[lane], log_factor_);
      const double scale = is_in_range ? factor : 1;
      block.scatter(out + c, n_columns,
                    [=](size_t lane) { return std::max(sums[lane] * scale, least); });
    }
  };
  const auto write = [&](Row query, const std::vector<double>& sums, double log_scale) {
    for (size_t c = 0; c < n_columns; ++c) out[query * n_columns + c] = scaled(sums[c], log_scale);
  };
  plan_.run(queries, {.take = take, .make_redo = redo_with(write), .leeway = {.atol = raw_atol}},
            team);
}

void Sums::log(const Queries& queries, double* out, Team& team) const {
  // The direct sum scales all columns alike, so a second could underflow beside the first.
  if (columns() != 1) throw std::invalid_argument("log sums take one column of values");
  const auto take = [&](Block& block) {
    check(block, 0, false);
    double* sums = block.sums(0);
    simd::loops().log(sums, block.count);
    block.add_log_scales(sums);
    block.scatter(out, 1, [sums, shift = log_factor_](size_t lane) { return sums[lane] + shift; });
  };
  const auto write = [&](Row query, const std::vector<double>& sums, double log_scale) {
    out[query] = std::log(sums[0]) + log_scale;
  };
  plan_.run(
      queries,
      {.take = take, .make_redo = redo_with(write), .leeway = {.takes_anchors = n_terms() == 1}},
      team);
}

void Sums::moments(const Queries& queries, double* out, double* log_scale, Team& team) const {
  const size_t size = n_terms() * columns();
  const auto take = [&](Block& block) {
    check(block, 0, false);
    for (size_t lane = 0; lane < block.count; ++lane) {
      double* next = out + block.ids[lane] * size;
      for (size_t term = 0; term < n_terms(); ++term) {
        for (size_t c = 0; c < block.columns; ++c)
          *next++ = block.sums(c)[term * block.stride + lane];
      }
      log_scale[block.ids[lane]] = log_factor_;
    }
  };
  const auto write = [&](Row query, const std::vector<double>& sums, double scale) {
    std::ranges::copy(sums, out + query * size);
    log_scale[query] = scale;
  };
  plan_.run(queries, {.take = take, .make_redo = redo_with(write)}, team);
}

}  // namespace kernfit
