#include "engines/gauss/lattice.hpp"

#include <cmath>

#include "base/tuning.hpp"
#include "engines/gauss/line_filter.hpp"
#include "simd/dispatch.hpp"

namespace kernfit::gauss {
namespace {

using simd::kCellPowers;
using simd::kStage;

/// Of some rows, or of all if there are none.
Region box_of(const Sources& sources, std::span<const Row> rows, Team& team) {
  const Index& index = *sources.index;
  Region box;
  std::ranges::copy(rows.empty() ? index.low() : index.high(), box.low.begin());
  std::ranges::copy(rows.empty() ? index.high() : index.low(), box.high.begin());
  std::mutex mutex;
  team.for_ranges(rows.size(), 4 * kStage, 10, [&](size_t begin, size_t end) {
    Buffer<double> space;
    const double* x = sources.as_queries().rows(&rows[begin], 0, end - begin, space);
    for (size_t axis = 0; axis < index.dims(); ++axis) {
      const auto [low, high] = range_of(x + axis, end - begin, index.dims());
      const std::scoped_lock lock(mutex);
      box.low[axis] = std::min(box.low[axis], low);
      box.high[axis] = std::max(box.high[axis], high);
    }
  });
  return box;
}

}  // namespace

Lattice::Lattice(const Sources& sources, const Request& request, const Design& design,
                 const Region& region, const Candidates& candidates, Team& team)
    : sources_(sources),
      request_(request),
      design_(design),
      dims_(sources.dims()),
      columns_(sources.columns()),
      narrow_(NarrowAxis::of(sources, request.terms.order())),
      bound_(sources, request, design, narrow_) {
  spreading_ = gathering_ = {design.shape().width, design.shape().powers, {}};
  for (size_t axis = 0; axis < dims_; ++axis) {
    const auto& narrow = narrow_[axis];
    spreading_.coefficients[axis] = narrow ? narrow->spreading() : design.spreading();
    gathering_.coefficients[axis] = narrow ? narrow->gathering() : design.gathering();
  }
  for (size_t term = 0; term < request.terms.size(); ++term) {
    const Exponents& exponents = request.terms.exponents(term);
    exponents_.insert(exponents_.end(), exponents.begin(), exponents.end());
  }
  place(region, box_of(sources, candidates.rows, team));
  Bounds asked{inner_corner_, {}};
  for (size_t axis = 0; axis < asked.end.size(); ++axis)
    asked.end[axis] = inner_corner_[axis] + inner_.cells[axis];
  bound_.set(spread(candidates, team), region, asked, team);
  if (dims_ == 1) {
    nodes_ = filter_line(nodes_, box_.cells[0], columns_, design, request.terms, team);
    return;
  }
  for (size_t axis = 0; axis < dims_; ++axis) asked.end[axis] += design.shape().width - 1;
  nodes_.keep(asked);
  for (size_t axis = 0; axis < dims_; ++axis) {
    if (!narrow_[axis]) nodes_.convolve(nodes_, axis, design.filter(), false, team);
  }
}

void Lattice::place(const Region& region, const Region& points) {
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
    const auto [low, high] = with_halo(sources_, region, points, axis);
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

Volume Lattice::node_volume(const Extent& cells, size_t woven, Team& team) const {
  // In one column, the cells' masses follow their powers. One more cell takes the rows outside.
  if (dims_ == 1) return {1, {(cells[0] + 1) * columns_ * (kCellPowers + 1)}, 1, team};
  const size_t overhang = design_.shape().width - 1;
  return {dims_,
          {cells[0] + overhang, cells[1] + overhang, cells[2] + overhang},
          columns_,
          team,
          woven};
}

simd::Cells Lattice::line_cells(const Volume& volume) const {
  return {.powers = volume.column(0),
          .mass = volume.column(0) + (box_.cells[0] + 1) * columns_ * kCellPowers,
          .leads_with_weights = sources_.leads_with_weights};
}

Bound::Seen Lattice::spread(const Candidates& candidates, Team& team) {
  nodes_ = node_volume(box_.cells, 1, team);
  Bound::Seen seen{.mass = bound_.coarse_volume(box_.cells, team), .unseen = candidates.unseen};
  const size_t shift = bound_.shift();
  const Queries points = sources_.as_queries();
  const double cost_each =
      dims_ == 1 ? 3 * real(columns_)
                 : 0.15 * real(columns_) * std::pow(real(design_.shape().width), real(dims_));
  // Each of several items fills a lattice of its own, which has to be worth adding up afterwards.
  const size_t count = candidates.rows.empty() ? points.size : candidates.rows.size();
  const double repaid = real(count) * cost_each / real(nodes_.size() + 2048);
  const size_t n_items =
      repaid > 4 ? 2 * static_cast<size_t>(std::clamp(repaid / 20, 1.0, 8.0)) : 1;
  const size_t grain = round_up(ceil_div(count, n_items), kStage);
  const size_t batch = dims_ == 1 ? tuning::kLineBatch / std::min<size_t>(columns_, 2) : kStage;
  const bool by_tiles = dims_ > 1 && nodes_.size() > tuning::kCachedSize;
  const Tiling tiling(box_, points, candidates.rows, by_tiles, grain, seen.outside, team);
  const bool is_direct = !by_tiles && tiling.items().size() == 1;

  std::atomic<bool> has_signs = false;
  team.run(tiling.items().size(), real(count) * cost_each, [&](Items& items) {
    Team alone = team.alone();
    // Woven columns share cache lines, and fewer of their stores straddle two.
    const size_t woven = dims_ >= 2 && columns_ % 2 == 0 ? 2 : 1;
    Volume part = is_direct ? Volume() : node_volume(tiling.extent(), woven, alone);
    const Volume& own_nodes = is_direct ? nodes_ : part;
    Volume own_mass = bound_.coarse_volume(tiling.extent(), alone);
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
      for (size_t first = item.begin; first < item.end; first += batch) {
        if ((first - item.begin) % (64 * kStage) == 0) team.check();
        const Row* ids = rows == nullptr ? nullptr : rows + (first - item.begin);
        const size_t size = std::min(batch, item.end - first);
        const simd::Located& located = locator.located();
        if (dims_ == 1) {
          locator.locate_in_place(tile, ids, first, size, own_outside);
          simd::loops().add_powers(located, sources_.view(ids, first, size, values.data()),
                                   line_cells(own_nodes));
          continue;
        }
        locator.locate(tile, ids, first, size, own_outside);
        sources_.load(locator.ids(), first, located.count, values.data(), kStage);
        simd::loops().spread(spreading_, located, values.data(), own_nodes.nodes());
        locator.coarse_places(own_mass, shift, places.data());
        for (size_t c = 0; c < columns_; ++c) {
          double* cells = own_mass.column(c);
          const double* column = &values[c * kStage];
          for (size_t i = 0; i < located.count; ++i) cells[places[i]] += std::abs(column[i]);
          if (least == 0 && (c > 0 || !sources_.leads_with_weights))
            least = std::min(range_of(column, located.count).first, 0.0);
        }
      }
      const auto absorb = [&] {
        if (!is_direct) nodes_.absorb(part, item.corner);
        seen.mass.absorb(
            own_mass, {item.corner[0] >> shift, item.corner[1] >> shift, item.corner[2] >> shift});
        // Ordering by tile has set all such rows aside already.
        if (!own_outside.empty())
          seen.outside.insert(seen.outside.end(), own_outside.begin(), own_outside.end());
        own_outside.clear();
      };
      items.in_turn(k, absorb, [&](size_t earlier) { return tiling.are_adjacent(earlier, k); });
    }
    if (least < 0) has_signs = true;
  });

  seen.has_signs = has_signs;
  if (dims_ > 1) return seen;
  const simd::Cells line = line_cells(nodes_);
  for (size_t k = 0; k < box_.cells[0] * columns_; ++k) {
    const double sum = line.powers[k * kCellPowers];
    const double mass = k % columns_ == 0 && line.leads_with_weights ? sum : line.mass[k];
    seen.mass.column(k % columns_)[k / columns_ >> shift] += mass;
    seen.has_signs = seen.has_signs || sum < mass;
  }
  return seen;
}

std::vector<Row> Lattice::answer(const Queries& queries, std::span<const Row> ids, const Take& take,
                                 Missed& missed, Team& team) const {
  const size_t count = ids.empty() ? queries.size : ids.size();
  const size_t rows = request_.terms.first_row(columns_);
  const double cost_each =
      real(rows) * (dims_ == 1 ? 4 : 0.1 * std::pow(real(design_.shape().width), real(dims_)));
  const bool by_tiles = dims_ > 1 && nodes_.size() > tuning::kCachedSize && queries.axes.empty() &&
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
    block.growth = bound_.growth();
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
  return others.unsorted();
}

void Lattice::gather(Locator& locator, size_t first, Block& block) const {
  simd::Located& located = locator.located();
  const Terms& terms = request_.terms;
  const size_t count = located.count;
  block.set_queries(locator.ids(), first, count);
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

  // A squared kernel is a narrower Gaussian, whose moments come in its own units.
  for (size_t c = 0; sources_.kernel.outer > 1 && c < columns_; ++c) {
    for (size_t term = 1; term < terms.size(c); ++term) {
      const double scale = std::pow(sources_.kernel.outer, -0.5 * real(terms.degrees()[term]));
      double* moments = block.sums(c) + term * block.stride;
      for (size_t i = 0; i < count; ++i) moments[i] *= scale;
    }
  }
  bound_.write(locator, block);
}

}  // namespace kernfit::gauss
