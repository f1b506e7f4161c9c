#include "fit/local_fit.hpp"

#include <cmath>
#include <ranges>
#include <stdexcept>

#include "simd/dispatch.hpp"

namespace kernfit {
namespace {

/// A kernel sum has to be this far above what underflow may hide; and the second, if some sum of y
/// is not above that.
constexpr double kAboveUnderflow = 1e30;
constexpr double kFarAboveUnderflow = 1e285;

/// Per unit of x, a slope can be in range although the values underflow, once 1 / h is above this.
constexpr double kTinyUnit = 1e9;

/// A fit's bound is linear in the moments' errors, which holds while they are small beside a pivot.
constexpr double kPivotOverError = 1e3;
/// The equivalent kernel's coefficients, which a variance needs, are only as good as that ratio.
/// Those of terms that only distant values support hardly count, and are spared this.
constexpr double kPivotOverErrorForKernel = 3e5;

/// A polynomial may give an outlier no weight although the kernel does, so outliers must not widen
/// the tolerance: the size of y counts up to a multiple of its typical size.
double cap_of(const Sources& sources, size_t column) {
  constexpr size_t kSample = 63;
  constexpr double kMultiple = 30;
  std::vector<double> sizes;
  const size_t count = std::min(kSample, sources.size());
  for (size_t k = 0; k < count; ++k) {
    const double y =
        sources.values[sampled_row(k, count, sources.size()) * sources.n_values + column];
    if (y != 0) sizes.push_back(std::abs(y));
  }
  if (sizes.empty()) return kInfinity;
  const auto median = sizes.begin() + static_cast<std::ptrdiff_t>((sizes.size() - 1) / 2);
  std::ranges::nth_element(sizes, median);
  return kMultiple * *median;
}

/// The kernel sum below which what underflow takes from its products matters beside the largest y.
double far_mass_of(const Sources& sources, size_t column) {
  constexpr double kOrdinary = 1e-3;
  double largest = 0;
  for (size_t row = 0; row < sources.size() && largest < kOrdinary; ++row)
    largest = std::max(largest, std::abs(sources.values[row * sources.n_values + column]));
  return largest > 0 ? kFarAboveUnderflow * underflow_of(1) / largest : 0;
}

/// The largest sample weight; but where a window may hold just a few places, ties add up there.
double heaviest_of(const Sources& sources, size_t degree) {
  const auto is_coarse = [&](size_t axis) {
    const std::span<const double> values = sources.index->few_values(axis);
    if (values.empty()) return false;
    // Near ties are one place.
    const double range = values.back() - values.front();
    const double places = 1 + sum_of(values.size() - 1, [&](size_t k) {
                            return values[k + 1] - values[k] > range / 1e3 ? 1.0 : 0.0;
                          });
    return places <= std::max(real(degree + 1), 3 * range * sources.inverse[axis]);
  };
  if (std::ranges::all_of(std::views::iota(size_t{0}, sources.dims()), is_coarse)) return kInfinity;
  return sources.weights == nullptr ? 1 : range_of(sources.weights, sources.size()).second;
}

Request request_for(size_t dims, const FitOptions& options, size_t power) {
  const size_t extra = power == 1 ? 1 : 0;
  Request request{
      .terms = Terms(dims, 2 * options.degree + extra, options.degree + extra, power == 2),
      .rtol = options.rtol,
      .floor_per_mass = {0},
      .rough_orders = power == 2 ? power : 0};
  request.floor_per_mass.insert(request.floor_per_mass.end(), options.y_floor.begin(),
                                options.y_floor.end());
  return request;
}

}  // namespace

LocalFit::Prepared::Prepared(const Sources& sources, const FitOptions& options, size_t power)
    : plan(sources, request_for(sources.dims(), options, power), options.is_reused),
      discrete(sources, plan.request().terms, options.degree, options.rtol),
      products(plan.request().terms.products(options.degree)) {
  const Terms& terms = plan.request().terms;
  for (size_t c = 0; options.degree > 0 && c < sources.n_values; ++c)
    y_cap.push_back(cap_of(sources, c));
  for (size_t c = 0; c < sources.n_values; ++c) far_mass.push_back(far_mass_of(sources, c));
  if (options.degree > 0) heaviest = heaviest_of(sources, options.degree);
  for (size_t k = 1; k <= power; ++k) {
    for (size_t axis = 0; axis < sources.dims(); ++axis) {
      for (size_t term = 0; term < terms.size(); ++term) {
        Exponents exponents = terms.exponents(term);
        exponents[axis] += static_cast<std::uint16_t>(k);
        raised.at(k - 1).push_back(
            terms.degrees()[term] <= 2 * options.degree ? terms.find(exponents) : 0);
      }
    }
  }
}

LocalFit::LocalFit(Sources sources, FitOptions options)
    : sources_(std::move(sources)),
      options_(std::move(options)),
      basis_(sources_.dims(), options_.degree, options_.degree),
      n_basis_(basis_.size()) {
  Terms::count_up_to(sources_.dims(), 2 * options_.degree);
  if (options_.y_floor.size() != sources_.n_values || options_.degree > 4) {
    throw std::invalid_argument("a fit needs a floor for each column of y, and a degree up to 4");
  }
  sources_.leads_with_weights = true;
}

const LocalFit::Prepared& LocalFit::prepared(size_t power) const {
  return prepared_.at(power).get(
      [&] { return std::make_unique<Prepared>(sources_, options_, power); });
}

double LocalFit::trimmed_mass() const {
  if (!options_.trim) return -kInfinity;
  return *options_.trim > 0 ? *options_.trim * std::exp(-sources_.kernel.log_constant) : 0;
}

bool LocalFit::takes_anchors(const Prepared& prepared) const {
  return options_.ridge == 0 && prepared.discrete.empty();
}

/// Each target is a coefficient about the query, and moves to the anchor as moments do.
void LocalFit::write_readings(const Block& block, size_t count, double* readings) const {
  std::fill_n(readings, count * n_basis_ * block.stride, 0.0);
  for (size_t k = 0; k < count; ++k)
    std::fill_n(readings + k * (n_basis_ + 1) * block.stride, block.stride, 1.0);
  basis_.recentre(count, block.anchors->offsets.data(), block.count, block.stride, readings);
}

Solved LocalFit::solve(const Queries& queries, Block& block, size_t target) const {
  return solve(prepared(0), queries, block, {.first = target, .count = 1, .with_kernel = true});
}

Solved LocalFit::solve(const Prepared& prepared, const Queries& queries, Block& block,
                       Targets targets) const {
  const Terms& terms = block.terms;
  const size_t stride = block.stride;
  const double per_constant = std::exp(-sources_.kernel.log_constant);
  const size_t n_coefficients = sources_.n_values * n_basis_;
  const size_t n_readings = targets.first + targets.count;
  double* coefficients =
      block.scratch.hold((n_coefficients + (2 + n_readings) * n_basis_ + 1) * stride +
                         n_basis_ * (n_basis_ + 3) * simd::kLanes);
  double* equivalent = coefficients + n_coefficients * stride;
  double* needed = equivalent + n_basis_ * stride;
  double* readings = needed + n_basis_ * stride;
  double* doubt = readings + n_readings * n_basis_ * stride;
  Solved solved{coefficients, equivalent, readings, {}, false};
  if (block.is_empty) {
    solved.outcome.fill(options_.trim ? kTrimmed : kEmpty);
    return solved;
  }
  const double pivot_over_error = targets.with_kernel ? kPivotOverErrorForKernel : kPivotOverError;
  // The slope along a discrete column may not be identified, which the direct fit has to say.
  if (prepared.discrete.empty() || targets.first + targets.count > 1) {
    needed = nullptr;
  } else {
    prepared.discrete.mark_needed(queries, block, kPivotOverError / pivot_over_error, needed);
  }
  const Anchors* anchors = block.anchors;
  if (anchors != nullptr) write_readings(block, n_readings, readings);
  const double trim = trimmed_mass();
  const double least = kAboveUnderflow * block.underflow[0];
  const bool is_sure = simd::loops().solve(
      {.lanes = block.count,
       .stride = stride,
       .columns = block.columns,
       .n_basis = n_basis_,
       .first_rest_row = terms.first_row(1),
       .n_rest_terms = terms.size(1),
       .products = prepared.products.data(),
       .needed = needed,
       .moments = block.moments.data(),
       .error = block.error.data(),
       .floor = block.floor.data(),
       .growth = anchors != nullptr ? anchors->growth.data() : block.growth.data(),
       .readings = anchors != nullptr ? readings : nullptr,
       .anchor_values = anchors != nullptr ? anchors->values.data() : nullptr,
       .y_floor = options_.y_floor.data(),
       .y_cap = prepared.y_cap.data(),
       .heaviest = prepared.heaviest,
       .ridge = options_.ridge > 0 ? options_.ridge * per_constant : 0,
       .rtol = options_.rtol,
       .pivot_over_error = pivot_over_error,
       .least_mass = anchors != nullptr ? least : std::max(trim, least),
       .first_target = targets.first,
       .n_targets = targets.count,
       .coefficients = coefficients,
       .equivalent = equivalent,
       .doubt = doubt,
       .scratch = doubt + stride});

  // The direct sum scales its weights, so far from the data it sees values that underflow here.
  for (size_t c = 1; block.underflow[0] > 0 && c < block.columns; ++c) {
    const double far = std::max(kFarAboveUnderflow * block.underflow[0], prepared.far_mass[c - 1]);
    for (size_t lane = 0; lane < block.count; ++lane) {
      const bool is_far = targets.magnifies_underflow || block.sums(0)[lane] < far;
      doubt[lane] += is_far && options_.rtol * block.floors(c)[lane] < block.underflow[c] ? 1 : 0;
    }
  }

  solved.is_whole = is_sure && block.underflow[0] == 0;
  solved.outcome.fill(static_cast<std::int8_t>(options_.degree));
  if (solved.is_whole) return solved;
  const double* mass = block.sums(0);
  const double* error = block.errors(0);
  for (size_t lane = 0; lane < block.count; ++lane) {
    std::int8_t& outcome = solved.outcome[lane];
    const double limit = anchors != nullptr && trim > 0
                             ? std::exp(std::log(trim) - anchors->log_scales[lane])
                             : trim;
    if (mass[lane] == 0 && error[lane] == 0 && is_compact(sources_.kernel)) {
      outcome = options_.trim ? kTrimmed : kEmpty;
    } else if (mass[lane] + error[lane] + block.underflow[0] < limit &&
               (!targets.with_mass ||
                (mass[lane] > least && error[lane] <= options_.rtol * mass[lane]))) {
      outcome = kTrimmed;
    } else if (doubt[lane] != 0 || mass[lane] - error[lane] <= limit) {
      outcome = kDoubtful;
      block.missed.push_back(block.ids[lane]);
    }
  }
  return solved;
}

std::int8_t LocalFit::fit_directly(WindowFit& fit, Window& window, Row query) const {
  if (!fit.fit(window, query)) return options_.trim ? kTrimmed : kEmpty;
  // A sum that equals the threshold is trimmed, whichever way its logarithm rounds.
  if (options_.trim && fit.log_mass() <= std::log(*options_.trim) + 1e-14) return kTrimmed;
  return static_cast<std::int8_t>(fit.degree());
}

void LocalFit::fit(const Queries& queries, const FitOutput& out, Team& team,
                   const Observer& observer) const {
  const size_t power =
      out.sensitivity != nullptr ? 2 : (out.slope != nullptr && options_.degree == 0 ? 1 : 0);
  if (power > 0 && sources_.kernel.family != Family::gaussian) {
    throw std::invalid_argument("only the Gaussian's moments give a fit's derivatives");
  }
  const Prepared& sums = prepared(power);
  const Targets targets{
      .first = 0,
      .count = out.slope != nullptr && options_.degree > 0 ? sources_.dims() + 1 : 1,
      .with_kernel = observer != nullptr,
      .magnifies_underflow = out.slope != nullptr && std::ranges::max(sources_.inverse) > kTinyUnit,
      .with_mass = out.log_mass != nullptr};
  const auto make_redo = [&] {
    return [&, fit = window_fit()](Window& window, Row query) mutable {
      write_directly(fit, window, query, out);
    };
  };
  const auto take = [&](Block& block) {
    const Solved solved = solve(sums, queries, block, targets);
    write(sums, queries, block, solved, out);
    if (observer) observer(block, solved);
  };
  const Leeway leeway{.negligible_mass = targets.with_mass ? 0 : trimmed_mass(),
                      .takes_anchors = power < 2 && takes_anchors(sums)};
  sums.plan.run(queries, {.take = take, .make_redo = make_redo, .leeway = leeway}, team);
}

void LocalFit::write(const Prepared& prepared, const Queries& queries, Block& block,
                     const Solved& solved, const FitOutput& out) const {
  const size_t dims = sources_.dims();
  const size_t columns = sources_.n_values;
  const size_t count = block.count;
  const bool has_local_slopes = out.slope != nullptr && options_.degree > 0;
  for (size_t c = 0; c < columns; ++c) {
    const double* coefficients = solved.coefficients + c * n_basis_ * block.stride;
    block.scatter(out.value + c, columns, coefficients);
    for (size_t axis = 0; has_local_slopes && axis < dims; ++axis) {
      const double* slopes = coefficients + (axis + 1) * block.stride;
      block.scatter(
          out.slope + axis * columns + c, dims * columns,
          [slopes, unit = sources_.inverse[axis]](size_t lane) { return slopes[lane] * unit; });
    }
  }
  if (out.slope != nullptr && !has_local_slopes)
    write_responses(prepared, queries, block, solved, 1, out.slope);
  if (out.sensitivity != nullptr)
    write_responses(prepared, queries, block, solved, 2, out.sensitivity);
  if (out.log_mass != nullptr) {
    double* mass = block.sums(0);
    simd::loops().log(mass, count);
    block.add_log_scales(mass);
    block.scatter(out.log_mass, 1, [mass, shift = sources_.kernel.log_constant](size_t lane) {
      return mass[lane] + shift;
    });
    if (block.anchors == nullptr) {
      block.scatter(out.leverage, 1, solved.equivalent);
    } else {
      block.scatter(out.leverage, 1, [&](size_t lane) {
        const double at_query = sum_of(n_basis_, [&](size_t a) {
          return solved.equivalent[a * block.stride + lane] *
                 solved.readings[a * block.stride + lane];
        });
        return std::exp(std::log(at_query) - block.anchors->log_scales[lane]);
      });
    }
  }
  block.scatter(out.degree, 1, solved.outcome.data());
  for (size_t lane = 0; !solved.is_whole && lane < count; ++lane) {
    if (solved.outcome[lane] < 0) write_nothing(block.ids[lane], solved.outcome[lane], out);
  }
}

/// The Gaussian's derivative in q is K u, and in log h it is K u^2. The fit then changes by the
/// equivalent kernel times that, times the residuals: g'(moments of y - moments times beta). Those
/// residuals add up to 0, so for K u the moments may be about any point.
void LocalFit::write_responses(const Prepared& prepared, const Queries& queries, Block& block,
                               const Solved& solved, size_t power, double* out) const {
  const size_t dims = sources_.dims();
  const size_t columns = sources_.n_values;
  const size_t stride = block.stride;
  const size_t count = block.count;
  std::array<double, simd::kStage> total;     // NOLINT(*-member-init)
  std::array<double, simd::kStage> residual;  // NOLINT(*-member-init)
  for (size_t k = 0; k < dims * columns; ++k) {
    const size_t c = k % columns;
    const size_t* raised = &prepared.raised.at(power - 1)[k / columns * block.terms.size()];
    std::fill_n(total.begin(), count, 0.0);
    for (size_t a = 0; a < n_basis_; ++a) {
      std::copy_n(block.sums(c + 1) + raised[a] * stride, count, residual.begin());
      for (size_t b = 0; b < n_basis_; ++b) {
        const double* moment = block.sums(0) + raised[prepared.products[a * n_basis_ + b]] * stride;
        const double* beta = solved.coefficients + (c * n_basis_ + b) * stride;
        for (size_t lane = 0; lane < count; ++lane) residual[lane] -= beta[lane] * moment[lane];
      }
      for (size_t lane = 0; lane < count; ++lane)
        total[lane] += solved.equivalent[a * stride + lane] * residual[lane];
    }
    const double scale = power == 1 ? sources_.inverse[k / columns] : 1;
    for (size_t lane = 0; lane < count; ++lane) {
      const Row query = block.ids[lane];
      out[query * dims * columns + k] =
          total[lane] *
          (queries.stretch_squared.empty() ? scale : scale / queries.stretch_squared[query]);
    }
  }
}

void LocalFit::write_nothing(Row query, std::int8_t outcome, const FitOutput& out) const {
  const size_t columns = sources_.n_values;
  const size_t size = sources_.dims() * columns;
  const bool is_zero = outcome == kEmpty && options_.ridge > 0;
  const double fill = is_zero ? 0 : kNan;
  out.degree[query] = is_zero ? std::int8_t{0} : outcome;
  std::fill_n(out.value + query * columns, columns, fill);
  if (out.leverage != nullptr)
    out.leverage[query] = is_zero ? std::exp(sources_.kernel.log_constant) / options_.ridge : kNan;
  if (out.slope != nullptr) std::fill_n(out.slope + query * size, size, fill);
  if (out.sensitivity != nullptr) std::fill_n(out.sensitivity + query * size, size, fill);
}

void LocalFit::write_directly(WindowFit& fit, Window& window, Row query,
                              const FitOutput& out) const {
  const std::int8_t outcome = out.degree[query] = fit_directly(fit, window, query);
  if (out.log_mass != nullptr)
    out.log_mass[query] = window.size() == 0 ? -kInfinity : fit.log_mass();
  if (outcome < 0) return write_nothing(query, outcome, out);
  if (out.leverage != nullptr) out.leverage[query] = fit.leverage();
  const size_t dims = sources_.dims();
  const size_t columns = sources_.n_values;
  for (size_t c = 0; c < columns; ++c) {
    out.value[query * columns + c] = fit.value(c + 1);
    for (size_t axis = 0; axis < dims; ++axis) {
      const size_t place = (query * dims + axis) * columns + c;
      if (out.slope != nullptr) out.slope[place] = fit.slope(axis);
      if (out.sensitivity != nullptr) out.sensitivity[place] = fit.sensitivity(axis);
    }
  }
}

}  // namespace kernfit
