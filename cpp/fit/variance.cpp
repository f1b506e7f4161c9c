#include "fit/variance.hpp"

#include <cmath>
#include <stdexcept>

#include "simd/dispatch.hpp"

namespace kernfit {
namespace {

/// A standard error needs far fewer digits than the fit that it describes.
constexpr double kTolerance = 1e-6;
/// Squaring weights that nearly cancel magnifies their error, so they are held to this.
constexpr double kFitTolerance = 1e-9;
/// That suffices while a variance's terms are at most this many times their sum.
constexpr double kMostCancellation = 1e6;

std::unique_ptr<LocalFit> tightened(const LocalFit& fit) {
  if (fit.options().rtol <= kFitTolerance) return nullptr;
  FitOptions options = fit.options();
  options.rtol = kFitTolerance;
  return std::make_unique<LocalFit>(fit.sources(), options);
}

Sources with_noise(Sources sources, const double* noise, size_t columns, bool is_squared) {
  sources.values = noise;
  sources.n_values = columns;
  sources.squares_weights = true;
  sources.leads_with_weights = !is_squared;
  sources.squares_levels = is_squared;
  if (is_squared) sources.kernel = squared(sources.kernel);
  return sources;
}

}  // namespace

Variance::Variance(const LocalFit& fit, const double* noise, size_t columns)
    : tight_fit_(tightened(fit)),
      fit_(tight_fit_ ? *tight_fit_ : fit),
      squared_(
          with_noise(fit.sources(), noise, columns, true),
          {.terms = Terms(fit.sources().dims(), 2 * fit.options().degree, 2 * fit.options().degree),
           .rtol = kTolerance / (fit.options().degree == 0 ? 10 : 300),
           .floor_per_mass = {}},
          fit.options().is_reused),
      direct_(
          with_noise(fit.sources(), noise, columns, false),
          {.terms = Terms(fit.sources().dims(), 0, 0), .rtol = kTolerance, .floor_per_mass = {}},
          false),
      products_(squared_.request().terms.products(fit.options().degree)) {
  const double dropped = DiscreteAxes::kNegligible * fit_.options().rtol;
  const bool may_drop = fit_.discrete_axes().may_isolate();
  for (size_t c = 0; c < columns; ++c) {
    dropped_noise_.push_back(
        may_drop ? square(dropped) * range_of(noise + c, fit.sources().size(), columns).second : 0);
  }
}

void Variance::compute(const Queries& queries, size_t target, double* out, const FitOutput* fitted,
                       Team& team) const {
  const Sources& sources = fit_.sources();
  if (target > sources.dims() || (target > 0 && fit_.options().degree == 0)) {
    throw std::invalid_argument("the variance of a slope needs a continuous column and a degree");
  }
  const size_t n_columns = columns();

  // Both passes leave the queries that they miss to one direct pass at the end.
  EquivalentKernels kernels(fit_, queries.size);
  const Leeway leeway{.takes_anchors = fit_.takes_anchors()};
  if (fitted != nullptr) {
    fit_.fit(queries, *fitted, team,
             [&](const Block& block, const Solved& solved) { kernels.keep(block, solved); });
  } else {
    const auto keep = [&](Block& block) {
      kernels.keep(block, fit_.solve(queries, block, target));
    };
    fit_.plan().run(queries, {.take = keep, .leeway = leeway}, team);
  }
  const auto take = [&](Block& block) { finish(block, kernels, out); };
  for (const Row query : squared_.run(queries, {.take = take, .leeway = leeway}, team))
    kernels.leave_to_direct_fit(query);

  const double unit = target == 0 ? 1 : sources.inverse[target - 1];
  for (size_t i = 0; target > 0 && i < queries.size * n_columns; ++i) out[i] = out[i] * unit * unit;

  const auto make_redo = [&] {
    return [&, fit = fit_.window_fit()](Window& window, Row query) mutable {
      const std::int8_t outcome = fit_.fit_directly(fit, window, query);
      const double* weights = outcome < 0 ? nullptr : fit.smoother(target);
      const double nothing = outcome == kEmpty && fit_.options().ridge > 0 ? 0 : kNan;
      for (size_t c = 0; c < n_columns; ++c) {
        // A weight per unit of w also serves the tied points that the window has merged.
        out[query * n_columns + c] =
            weights == nullptr ? nothing : sum_of(window.size(), [&](size_t i) {
              // In this order, a term is in range whenever its result is.
              const double weight = weights[i] / window.values(0)[i] * unit;
              const double noise = window.values(c + 1)[i];
              return noise == 0 ? 0 : weight * noise * weight;
            });
      }
    };
  };
  direct_.redo(queries, kernels.left_to_direct_fit(), {.take = {}, .make_redo = make_redo}, team);
}

void Variance::finish(Block& block, const EquivalentKernels& kernels, double* out) const {
  const auto [g, growth] = kernels.meet(block);
  for (size_t c = 0; c < block.columns; ++c) {
    double* variance = block.floors(c);
    simd::loops().quadratic_form({.lanes = block.count,
                                  .stride = block.stride,
                                  .n_basis = fit_.n_basis(),
                                  .products = products_.data(),
                                  .g = g,
                                  .moments = block.sums(c),
                                  .growth = growth != nullptr ? growth : block.growth.data(),
                                  .grows_by_lane = growth != nullptr,
                                  .underflow = block.underflow[c],
                                  .per_diagonal = kTolerance / kMostCancellation,
                                  .value = variance,
                                  .error = block.errors(c)});
    block.scatter(out + c, block.columns, variance);
  }
  const auto earlier = std::ssize(block.missed);
  block.list_misses([&](size_t c) {
    const double lost = dropped_noise_[c];
    return simd::Tolerance{
        .growth = 1, .rtol = kTolerance, .lost = lost, .lost_without_floor = lost};
  });
  // Without a kernel, NaN or the direct fit is the answer.
  const auto has_no_fit = [&](Row query) { return !kernels.has(query); };
  block.missed.erase(std::remove_if(block.missed.begin() + earlier, block.missed.end(), has_no_fit),
                     block.missed.end());
}

}  // namespace kernfit
