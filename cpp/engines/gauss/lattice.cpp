#include "engines/gauss/lattice.hpp"

#include <cmath>
#include <numeric>

#include "simd/dispatch.hpp"

namespace kernfit::gauss {
namespace {

using simd::kCellPowers;
using simd::kMaxWindowWidth;
using simd::kStage;

/// Lattices of up to this many doubles stay in cache, so their rows need no ordering.
constexpr size_t kCachedSize = 300'000;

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

Lattice::Lattice(const Sources& sources, const Request& request, const Design& design,
                 const Region& region, Team& team)
    : sources_(sources),
      request_(request),
      design_(design),
      dims_(sources.dims()),
      columns_(sources.columns()),
      coarse_shift_(design.shape().step < 0.2 ? 2 : 1),
      total_mass_(columns_),
      far_error_(columns_) {
  set_up_axes();
  place(region);
  bound(spread(team), team);
  if (dims_ == 1) filter_line(team);
  for (size_t axis = 0; dims_ > 1 && axis < dims_; ++axis) {
    if (!narrow_[axis]) nodes_.convolve(nodes_, axis, design.filter(), false, team);
  }
}

void Lattice::set_up_axes() {
  const Terms& terms = request_.terms;
  spreading_ = gathering_ = {design_.shape().width, design_.shape().powers, {}};
  for (size_t axis = 0; axis < dims_; ++axis) {
    const auto& narrow = narrow_[axis] = NarrowAxis::of(sources_, axis, terms.order());
    spreading_.coefficients[axis] = narrow ? narrow->spreading() : design_.spreading();
    gathering_.coefficients[axis] = narrow ? narrow->gathering() : design_.gathering();
  }
  for (size_t term = 0; term < terms.size(); ++term) {
    const Exponents& exponents = terms.exponents(term);
    exponents_.insert(exponents_.end(), exponents.begin(), exponents.end());
    // The worst of one axis's error times the other axes' peaks.
    double error = 0;
    double peaks = 1;
    for (size_t axis = 0; axis < dims_; ++axis) {
      const auto& narrow = narrow_[axis];
      const size_t order = exponents[axis];
      const double peak = narrow ? std::pow(narrow->width(), real(order)) : Design::peak(order);
      error = std::max(error * peak, peaks * (narrow ? narrow->error(order) * design_.error(0) /
                                                           narrow_error(*narrow)
                                                     : design_.error(order)));
      peaks *= peak;
    }
    growth_.push_back(std::max(error / design_.error(0), peaks));
  }
}

void Lattice::place(const Region& region) {
  box_.frame.dims = dims_;
  box_.cells = {1, 1, 1};
  Extent inner_cells{1, 1, 1};
  for (size_t axis = 0; axis < dims_; ++axis) {
    if (const auto& narrow = narrow_[axis]) {
      box_.frame.origin[axis] = narrow->low();
      box_.frame.inverse_step[axis] = 1 / (narrow->high() - narrow->low());
      continue;
    }
    const double unit = deviation(sources_, axis);
    const double low = std::min(
        region.low[axis], std::max(region.low[axis] - kHalo * unit, sources_.index->low()[axis]));
    const double high = std::max(region.high[axis], std::min(region.high[axis] + kHalo * unit,
                                                             sources_.index->high()[axis]));
    // x - origin is exact within a factor of 2 of the origin, or if that is 0.
    const double nearer = std::min(std::abs(low), std::abs(high));
    const double origin = box_.frame.origin[axis] = nearer > high - low ? low : 0;
    const double inverse_step = box_.frame.inverse_step[axis] = 1 / (unit * design_.shape().step);
    const auto cell = [&](double x) { return std::floor((x - origin) * inverse_step); };
    box_.frame.first_cell[axis] = cell(low);
    box_.cells[axis] = static_cast<size_t>(cell(high) - cell(low)) + 1;
    inner_corner_[axis] = static_cast<size_t>(cell(region.low[axis]) - cell(low));
    inner_cells[axis] = static_cast<size_t>(cell(region.high[axis]) - cell(region.low[axis])) + 1;
  }
  inner_ = box_.part(inner_corner_, inner_cells);
}

Volume Lattice::node_volume(const Extent& cells, Team& team) const {
  if (dims_ == 1) return {1, {cells[0] * columns_ * kCellPowers}, 1, team};
  const size_t overhang = design_.shape().width - 1;
  return {dims_, {cells[0] + overhang, cells[1] + overhang, cells[2] + overhang}, columns_, team};
}

Volume Lattice::coarse_volume(const Extent& cells, Team& team) const {
  const size_t factor = size_t{1} << coarse_shift_;
  return {dims_,
          {ceil_div(cells[0], factor), ceil_div(cells[1], factor), ceil_div(cells[2], factor)},
          columns_,
          team};
}

Volume Lattice::spread(Team& team) {
  nodes_ = node_volume(box_.cells, team);
  Volume mass = coarse_volume(box_.cells, team);
  const Queries points = sources_.as_queries();
  const double cost_each =
      dims_ == 1 ? 3 * real(columns_)
                 : 0.15 * real(columns_) * std::pow(real(design_.shape().width), real(dims_));
  // Each item fills a lattice of its own, which has to be worth adding up afterwards.
  const auto grain = std::max(
      {points.size / 16, static_cast<size_t>(10 * real(nodes_.size()) / cost_each), size_t{2048}});
  // Weights have no sign, so in one column their power 0 is their mass already.
  const bool has_mass_in_powers = dims_ == 1 && sources_.leads_with_weights;
  std::vector<Row> outside;
  const Tiling tiling(box_, points, {}, dims_ > 1 && nodes_.size() > kCachedSize, grain, outside,
                      team);

  team.run(tiling.items().size(), real(points.size) * cost_each, [&](Items& items) {
    Team alone(1);
    Volume own_nodes = node_volume(tiling.extent(), alone);
    Volume own_mass = coarse_volume(tiling.extent(), alone);
    Locator locator(points);
    Buffer<double> values(columns_ * kStage);
    Buffer<Row> order;
    std::array<std::int32_t, kStage> places{};
    std::vector<Row> own_outside;
    double least = 0;
    for (size_t k = 0; items.next(k);) {
      const Tiling::Item& item = tiling.items()[k];
      const CellBox tile = box_.part(item.corner, tiling.extent());
      const Row* rows = tiling.rows(item, order);
      for (size_t first = item.begin; first < item.end; first += kStage) {
        if ((first - item.begin) % (64 * kStage) == 0) team.check();
        locator.locate(tile, rows == nullptr ? nullptr : rows + (first - item.begin), first,
                       std::min(kStage, item.end - first), own_outside);
        const simd::Located& located = locator.located();
        sources_.load(locator.ids(), first, located.count, values.data(), kStage);
        if (dims_ == 1) {
          simd::loops().add_powers(located, values.data(), columns_, own_nodes.column(0));
        } else {
          simd::loops().spread(spreading_, located, values.data(), own_nodes.nodes());
        }
        if (columns_ > 1 || !has_mass_in_powers)
          locator.coarse_places(own_mass, coarse_shift_, places.data());
        for (size_t c = 0; c < columns_; ++c) {
          double* cells = own_mass.column(c);
          const double* column = &values[c * kStage];
          if (c == 0 && has_mass_in_powers) continue;
          for (size_t i = 0; i < located.count; ++i) cells[places[i]] += std::abs(column[i]);
          if (least == 0 && located.count > 0 && (c > 0 || !sources_.leads_with_weights)) {
            least = std::min(range_of(column, located.count).first, 0.0);
          }
        }
      }
      items.in_turn(k, [&] {
        nodes_.absorb(own_nodes, item.corner);
        mass.absorb(own_mass, {item.corner[0] >> coarse_shift_, item.corner[1] >> coarse_shift_,
                               item.corner[2] >> coarse_shift_});
        outside.insert(outside.end(), own_outside.begin(), own_outside.end());
        own_outside.clear();
        has_signs_ = has_signs_ || least < 0;
      });
    }
  });

  for (size_t cell = 0; has_mass_in_powers && cell < box_.cells[0]; ++cell) {
    mass.column(0)[cell >> coarse_shift_] += nodes_.column(0)[cell * columns_ * kCellPowers];
  }
  std::vector<double> values(columns_);
  const double beyond_halo =
      design_.profile(static_cast<size_t>(kHalo / design_.shape().step) - 1) *
      Design::peak(request_.terms.order());
  for (const Row row : outside) {
    sources_.load(&row, 0, 1, values.data(), 1);
    for (size_t c = 0; c < columns_; ++c) total_mass_[c] += std::abs(values[c]);
  }
  for (size_t c = 0; c < columns_; ++c) far_error_[c] = total_mass_[c] * beyond_halo;
  return mass;
}

/// In one column the windows' polynomials are applied once per cell instead of once per point.
void Lattice::filter_line(Team& team) {
  const size_t cells = box_.cells[0];
  const size_t width = design_.shape().width;
  const Terms& terms = request_.terms;
  const size_t rows = terms.first_row(columns_);
  const simd::Loops& loops = simd::loops();
  Volume line(1, {cells + width - 1}, columns_, team);
  constexpr size_t kPiece = 1024;
  const size_t pieces = ceil_div(cells + width - 1, kPiece);
  team.for_ranges(pieces * columns_, 1, 30 * kPiece, [&](size_t item, size_t) {
    const size_t c = item / pieces;
    const size_t first = item % pieces * kPiece;
    const size_t count = std::min(kPiece, cells + width - 1 - first);
    std::array<double, kPiece + kMaxWindowWidth> moments{};
    std::array<double, kPiece> out{};
    std::array<double, kMaxWindowWidth> taps{};
    for (size_t power = 0; power < kCellPowers; ++power) {
      for (size_t i = 0; i + 1 < count + width; ++i) {
        const size_t cell = first + i + 1 - width;  // wraps around before the first cell
        moments[i] =
            cell < cells ? nodes_.column(0)[(cell * columns_ + c) * kCellPowers + power] : 0;
      }
      std::reverse_copy(design_.spreading() + power * kMaxWindowWidth,
                        design_.spreading() + power * kMaxWindowWidth + width, taps.begin());
      loops.convolve(moments.data(), 1, taps.data(), width, count, out.data());
      for (size_t i = 0; i < count; ++i) line.column(c)[first + i] += out[i];
    }
  });
  line.convolve(line, 0, design_.filter(), false, team);

  nodes_ = Volume(1, {cells * rows * kCellPowers}, 1, team);
  team.for_ranges(cells, kStage, 30 * real(rows), [&](size_t begin, size_t end) {
    std::array<double, kStage> out{};
    for (size_t c = 0; c < columns_; ++c) {
      for (size_t k = 0; k < terms.size(c) * kCellPowers; ++k) {
        loops.convolve(line.column(c) + begin, 1, design_.gathering() + k * kMaxWindowWidth, width,
                       end - begin, out.data());
        double* table = nodes_.column(0) + (begin * rows + terms.first_row(c)) * kCellPowers + k;
        for (size_t i = 0; i < end - begin; ++i) table[i * rows * kCellPowers] = out[i];
      }
    }
  });
}

/// The error of a product over axes is one axis's error times the other axes' profiles, summed over
/// the axes; so it is the mass convolved with those, which takes two running volumes.
void Lattice::bound(Volume mass, Team& team) {
  const size_t factor = size_t{1} << coarse_shift_;
  const double step = design_.shape().step;
  const auto beyond = [&](size_t half) {
    return design_.profile(half * factor) * Design::peak(request_.terms.order());
  };
  std::vector<double> inside(columns_);
  double contrast = 1;
  for (size_t c = 0; c < columns_; ++c) {
    double most = 0;
    for (const double cell : std::span(mass.column(c), mass.nodes().column_stride)) {
      inside[c] += cell;
      most = std::max(most, cell);
    }
    total_mass_[c] += inside[c];
    // What the other cells hold is a guide to the sums that a huge value could spoil from afar.
    if (most > 0)
      contrast =
          std::max(contrast, real(sources_.size()) * inside[c] / (inside[c] - most + 1e-40 * most));
  }
  size_t half = ceil_div(design_.shape().half_taps + design_.shape().width, factor) + 1;
  while (beyond(half) * contrast > 1e-3 * request_.rtol) ++half;
  for (size_t c = 0; c < columns_; ++c)
    far_error_[c] += inside[c] * beyond(half) + underflow_of(total_mass_[c]);

  if (has_signs_) {
    const auto least = [&](size_t lag) { return std::exp(-square(real(lag + 1) * step) / 2); };
    const auto taps = coarse_taps(static_cast<size_t>(4 / step) / factor, factor, least, false);
    floor_ = coarse_volume(box_.cells, team);
    for (size_t axis = 0; axis < dims_; ++axis) {
      const auto& narrow = narrow_[axis];
      floor_.convolve(axis == 0 ? mass : floor_, axis,
                      narrow ? std::vector{std::exp(-square(narrow->width()) / 2)} : taps, false,
                      team);
    }
  }

  // Without fused multiply-adds, an offset is off by the rounding of the cell's number.
  const double drift =
      simd::loops().has_fma ? 0 : 4 * kRounding * step * real(std::ranges::max(box_.cells));
  const auto error = [&](size_t lag) {
    return design_.error(0) * design_.envelope(lag) +
           drift * design_.profile(lag) * (1 + real(lag) * step);
  };
  const auto errors = coarse_taps(half, factor, error, true);
  const auto profiles = coarse_taps(
      half, factor, [&](size_t lag) { return design_.profile(lag) + error(lag); }, true);
  error_ = coarse_volume(box_.cells, team);
  for (size_t axis = 0; axis < dims_; ++axis) {
    if (axis > 0) error_.convolve(error_, axis, profiles, false, team);
    const auto& narrow = narrow_[axis];
    error_.convolve(mass, axis, narrow ? std::vector{narrow_error(*narrow)} : errors, true, team);
    if (axis + 1 < dims_) mass.convolve(mass, axis, profiles, false, team);
  }
}

std::vector<Row> Lattice::answer(const Queries& queries, std::span<const Row> ids, const Take& take,
                                 Missed& missed, Team& team) const {
  const size_t count = ids.empty() ? queries.size : ids.size();
  const size_t rows = request_.terms.first_row(columns_);
  const double cost_each =
      real(rows) * (dims_ == 1 ? 4 : 0.1 * std::pow(real(design_.shape().width), real(dims_)));
  const bool by_tiles = dims_ > 1 && nodes_.size() > kCachedSize && queries.axes.empty() &&
                        200 * count > box_.n_cells();
  std::vector<Row> outside;
  const size_t grain = round_up(static_cast<size_t>(1e5 / cost_each) + 1, kStage);
  const Tiling tiling(inner_, queries, ids, by_tiles, grain, outside, team);
  Missed others;
  others.add(outside);
  team.run(tiling.items().size(), real(count) * cost_each, [&](Items& items) {
    Locator locator(queries);
    // Blocks of many rows are shorter, so as to stay in cache.
    const size_t lanes = rows > 8 ? kStage / 4 : kStage;
    Block block(request_.terms, columns_, std::min(lanes, count));
    block.growth = growth_;
    Buffer<Row> order;
    std::vector<Row> own_outside;
    for (size_t k = 0; items.next(k);) {
      const Tiling::Item& item = tiling.items()[k];
      const Row* own = tiling.rows(item, order);
      for (size_t first = item.begin; first < item.end; first += lanes) {
        locator.locate(inner_, own == nullptr ? nullptr : own + (first - item.begin), first,
                       std::min(lanes, item.end - first), own_outside);
        gather(locator, first, block);
        take(block);
      }
    }
    missed.add(block.missed);
    others.add(own_outside);
  });
  return others.sorted();
}

void Lattice::gather(Locator& locator, size_t first, Block& block) const {
  simd::Located& located = locator.located();
  const Terms& terms = request_.terms;
  const size_t count = block.count = located.count;
  if (locator.ids() == nullptr) {
    std::iota(block.ids.data(), block.ids.data() + count, static_cast<Row>(first));
  } else {
    std::copy_n(locator.ids(), count, block.ids.data());
  }
  for (size_t axis = 0; axis < dims_; ++axis) {
    const auto corner = static_cast<std::int32_t>(inner_corner_[axis]);
    for (size_t i = 0; corner > 0 && i < count; ++i) located.cells[axis][i] += corner;
  }
  if (dims_ == 1) {
    simd::loops().evaluate_powers(located, nodes_.column(0), terms.first_row(columns_),
                                  block.moments.data(), block.stride);
  } else {
    simd::loops().gather(gathering_, located, nodes_.nodes(),
                         {.n_terms = terms.size(),
                          .n_rest_terms = terms.size(1),
                          .order = terms.order(),
                          .rest_order = terms.degrees()[terms.size(1) - 1],
                          .exponents = exponents_.data(),
                          .moments = block.moments.data(),
                          .stride = block.stride});
  }

  std::array<std::int32_t, kStage> places;  // NOLINT(*-member-init)
  locator.coarse_places(error_, coarse_shift_, places.data());
  for (size_t c = 0; c < columns_; ++c) {
    // A squared kernel is a narrower Gaussian, whose moments come in its own units.
    for (size_t term = 1; sources_.kernel.outer > 1 && term < terms.size(c); ++term) {
      const double scale = std::pow(sources_.kernel.outer, -0.5 * real(terms.degrees()[term]));
      for (size_t i = 0; i < count; ++i) block.sums(c)[term * block.stride + i] *= scale;
    }
    const double* sums = block.sums(c);
    const double* near_errors = error_.column(c);
    double* errors = block.errors(c);
    double* floors = block.floors(c);
    const double far_error = far_error_[c];
    for (size_t i = 0; i < count; ++i) errors[i] = near_errors[places[i]] + far_error;
    for (size_t i = 0; i < count; ++i) floors[i] = std::max(std::abs(sums[i]) - errors[i], 0.0);
    for (size_t i = 0; has_signs_ && i < count; ++i)
      floors[i] = std::max(floors[i], floor_.column(c)[places[i]]);
  }
}

}  // namespace kernfit::gauss
