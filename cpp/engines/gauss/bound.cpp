#include "engines/gauss/bound.hpp"

#include <cmath>

#include "simd/dispatch.hpp"

namespace kernfit::gauss {
namespace {

using simd::kStage;

/// A value outside the lattice is weighed by its distance once it is this share of the mass inside.
constexpr double kHeavy = 1e-3;
/// From this many standard deviations, weights underflow.
constexpr size_t kFarthest = 41;

/// Symmetric taps over coarse cells, from a function of the number of cells between two points.
template <class OfLag>
std::vector<double> coarse_taps(size_t half, size_t factor, OfLag of_lag, bool is_upper) {
  std::vector<double> taps(2 * half + 1);
  for (size_t k = 0; k <= half; ++k) {
    double tap = of_lag((k + 1) * factor - 1);
    for (size_t lag = k == 0 ? 0 : (k - 1) * factor + 1; is_upper && lag < (k + 1) * factor; ++lag)
      tap = std::max(tap, of_lag(lag));
    taps[half - k] = taps[half + k] = tap;
  }
  return taps;
}

}  // namespace

Bound::Bound(const Sources& sources, const Request& request, const Design& design,
             const NarrowAxes& narrow)
    : sources_(sources),
      request_(request),
      design_(design),
      narrow_(narrow),
      shift_(design.shape().step < 0.2 ? 2 : 1),
      total_mass_(sources.columns()),
      far_error_(sources.columns()) {
  for (size_t term = 0; term < request.terms.size(); ++term) {
    // The worst of one axis's error times the other axes' peaks.
    double growth = 0;
    double peaks = 1;
    for (size_t axis = 0; axis < sources.dims(); ++axis) {
      const auto& along = narrow[axis];
      const size_t order = request.terms.exponents(term)[axis];
      const double peak = along ? std::pow(along->width(), real(order)) : Design::peak(order);
      const double error = along ? along->error(order) : design.error(order);
      growth = std::max(growth * peak, peaks * error / error_along(axis));
      peaks *= peak;
    }
    growth_.push_back(std::max(growth, peaks));
  }
}

double Bound::error_along(size_t axis) const {
  const auto& narrow = narrow_[axis];
  return std::max(narrow ? narrow->error(0) : 0, design_.error(0));
}

Volume Bound::coarse_volume(const Extent& cells, Team& team) const {
  const size_t factor = size_t{1} << shift_;
  return {sources_.dims(),
          {ceil_div(cells[0], factor), ceil_div(cells[1], factor), ceil_div(cells[2], factor)},
          sources_.columns(),
          team};
}

void Bound::set(Seen seen, const Region& region, Bounds asked, Team& team) {
  for (size_t& begin : asked.begin) begin >>= shift_;
  for (size_t& end : asked.end) end = ceil_div(end, size_t{1} << shift_);
  seen.mass.keep(asked);
  const size_t half = cover_far_cells(seen.mass);
  cover_outside(seen, region, team);
  for (size_t c = 0; c < sources_.columns(); ++c) far_error_[c] += underflow_of(total_mass_[c]);
  if (seen.has_signs) set_floors(seen.mass, team);
  set_errors(std::move(seen.mass), half, team);
}

/// Returns the number of coarse cells beyond which all mass is counted alike.
size_t Bound::cover_far_cells(const Volume& mass) {
  const size_t factor = size_t{1} << shift_;
  const auto beyond = [&](size_t half) {
    return design_.profile(half * factor) * Design::peak(request_.terms.order());
  };
  double contrast = 1;
  for (size_t c = 0; c < sources_.columns(); ++c) {
    const size_t size = mass.nodes().column_stride;
    const double inside = total_mass_[c] = absolute_sum(mass.column(c), size);
    const double most = range_of(mass.column(c), size).second;
    // What the other cells hold is a guide to the sums that a huge value could spoil from afar.
    if (most > 0) {
      contrast =
          std::max(contrast, real(sources_.size()) * inside / (inside - most + 1e-40 * most));
    }
  }
  size_t half = ceil_div(design_.shape().half_taps + design_.shape().width, factor) + 1;
  while (beyond(half) * contrast > 1e-3 * request_.rtol) ++half;
  for (size_t c = 0; c < sources_.columns(); ++c) far_error_[c] = total_mass_[c] * beyond(half);
  return half;
}

double Bound::weight_at(double distance) const {
  return design_.profile(static_cast<size_t>(distance / design_.shape().step) - 1) *
         Design::peak(request_.terms.order());
}

Bound::Unseen Bound::unseen_by_others() const {
  Unseen unseen{.margin = kHalo + 1, .mass = total_mass_, .error = {}};
  for (size_t c = 0; c < total_mass_.size(); ++c) {
    const double from_inside = inside_mass_[c] * weight_at(kHalo);
    const auto from_afar = [&] { return total_mass_[c] * weight_at(unseen.margin); };
    while (unseen.margin < kFarthest && from_afar() > from_inside) ++unseen.margin;
    unseen.error.push_back(from_inside + from_afar());
  }
  return unseen;
}

void Bound::cover_outside(const Seen& seen, const Region& region, Team& team) {
  const std::vector<Row>& rows = seen.outside;
  const size_t columns = sources_.columns();
  inside_mass_ = total_mass_;
  for (size_t c = 0; seen.unseen != nullptr && c < columns; ++c) {
    total_mass_[c] += seen.unseen->mass[c];
    far_error_[c] += seen.unseen->error[c];
  }
  if (rows.empty()) return;
  std::array<double, kFarthest + 1> weights{};
  for (size_t k = 0; k <= kFarthest; ++k) weights[k] = weight_at(std::max(real(k), kHalo));
  const double at_halo = weights[0];
  const auto weight_of = [&](Row row) {
    double distance = 0;
    for (size_t axis = 0; axis < sources_.dims(); ++axis) {
      const double x = sources_.index->row(row)[axis];
      const double gap = std::max(region.low[axis] - x, x - region.high[axis]);
      distance = std::max(distance, gap / deviation(sources_, axis));
    }
    return weights[static_cast<size_t>(std::min(distance, real(kFarthest)))];
  };
  // Each piece has a mass and an error for each column.
  constexpr size_t kGrain = 2 * kStage;
  std::vector<std::pair<double, double>> parts(ceil_div(rows.size(), kGrain) * columns);
  team.for_ranges(rows.size(), kGrain, 15 * real(columns), [&](size_t begin, size_t end) {
    Buffer<double> values(columns * (end - begin));
    sources_.load(&rows[begin], 0, end - begin, values.data(), end - begin);
    for (size_t c = 0; c < columns; ++c) {
      const double* column = &values[c * (end - begin)];
      const double heavy = kHeavy * inside_mass_[c];
      const auto error = [&](size_t i) {
        const double size = std::abs(column[i]);
        return size * (size > heavy ? weight_of(rows[begin + i]) : at_halo);
      };
      parts[begin / kGrain * columns + c] = {absolute_sum(column, end - begin),
                                             sum_of(end - begin, error)};
    }
  });
  for (size_t k = 0; k < parts.size(); ++k) {
    total_mass_[k % columns] += parts[k].first;
    far_error_[k % columns] += parts[k].second;
  }
}

void Bound::set_floors(const Volume& mass, Team& team) {
  const size_t factor = size_t{1} << shift_;
  const double step = design_.shape().step;
  const auto least = [&](size_t lag) { return std::exp(-square(real(lag + 1) * step) / 2); };
  const auto taps = coarse_taps(static_cast<size_t>(4 / step) / factor, factor, least, false);
  floor_ = mass.zeros_like(team);
  for (size_t axis = 0; axis < sources_.dims(); ++axis) {
    const auto& narrow = narrow_[axis];
    floor_.convolve(axis == 0 ? mass : floor_, axis,
                    narrow ? std::vector{std::exp(-square(narrow->width()) / 2)} : taps, false,
                    team);
  }
}

/// The error of a product over axes is one axis's error times the other axes' profiles, summed over
/// the axes; so it is the mass convolved with those, which takes two running volumes.
void Bound::set_errors(Volume mass, size_t half, Team& team) {
  const size_t factor = size_t{1} << shift_;
  const double step = design_.shape().step;
  // Without fused multiply-adds, an offset is off by the rounding of the cell's number.
  const double drift = simd::loops().has_fma
                           ? 0
                           : 4 * kRounding * step * real(factor * std::ranges::max(mass.shape()));
  const auto error = [&](size_t lag) {
    return design_.error(0) * design_.envelope(lag) +
           drift * design_.profile(lag) * (1 + real(lag) * step);
  };
  const auto errors = coarse_taps(half, factor, error, true);
  const auto profiles = coarse_taps(
      half, factor, [&](size_t lag) { return design_.profile(lag) + error(lag); }, true);
  error_ = mass.zeros_like(team);
  for (size_t axis = 0; axis < sources_.dims(); ++axis) {
    if (axis > 0) error_.convolve(error_, axis, profiles, false, team);
    error_.convolve(mass, axis, narrow_[axis] ? std::vector{error_along(axis)} : errors, true,
                    team);
    if (axis + 1 < sources_.dims()) mass.convolve(mass, axis, profiles, false, team);
  }
}

void Bound::write(const Locator& locator, Block& block) const {
  std::array<std::int32_t, kStage> places;  // NOLINT(*-member-init)
  locator.coarse_places(error_, shift_, places.data());
  std::fill(places.data() + block.count, places.data() + round_up(block.count, simd::kLanes), 0);
  for (size_t c = 0; c < block.columns; ++c) {
    const bool has_signs = floor_.size() > 0 && (c > 0 || !sources_.leads_with_weights);
    simd::loops().look_up_bounds({.count = block.count,
                                  .places = places.data(),
                                  .near_errors = error_.column(c),
                                  .least_floors = has_signs ? floor_.column(c) : nullptr,
                                  .far_error = far_error_[c],
                                  .sums = block.sums(c),
                                  .errors = block.errors(c),
                                  .floors = block.floors(c)});
  }
}

}  // namespace kernfit::gauss
