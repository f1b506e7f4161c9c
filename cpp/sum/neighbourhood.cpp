#include "sum/neighbourhood.hpp"

#include <cmath>
#include <ranges>
#include <utility>

#include "index/outside.hpp"

namespace kernfit {
namespace {

constexpr size_t kLeastSample = 128;
constexpr size_t kMostSample = 1024;
/// Along each axis, by the number of columns.
constexpr std::array<size_t, 3> kMostCells{4096, 192, 48};
constexpr size_t kGrain = size_t{1} << 16U;

}  // namespace

Neighbourhood::Neighbourhood(const Sources& sources, size_t order, const Queries& queries,
                             std::span<const Row> ids, Scope scope, std::vector<double> total_mass,
                             Team& team)
    : sources_(sources),
      dims_(sources.dims()),
      reach_(is_compact(sources.kernel)
                 ? 1.001
                 : std::sqrt(distance_squared_at(sources.kernel, scope.depth))) {
  // Many queries are mostly in the tails, which they then may as well have whole.
  const double tail = real(ids.size()) / real(2 * dims_ * sources.size());
  find_core(std::max(scope.tail, tail), dims_ == 1 && tail < scope.tail / 10);
  mark(queries, ids);
  if (seems_mostly_marked()) return;
  const std::vector<Row> rows = marked_rows(team);
  if (rows.empty() || 2 * rows.size() > sources.size()) return;
  points_ = std::make_unique<WeightedTree>(
      tree_of(sources.as_queries(), rows, sources.bandwidth, team), sources, order, team);
  if (is_compact(sources.kernel)) return;
  // The total bounds the mass left out, and saves a pass unless outliers make up nearly all of it.
  const double* kept = points_->mass(points_->tree().root());
  const auto is_close = [](double total, double kept) { return kept <= (1 - 1e-9) * total; };
  const bool is_known =
      std::ranges::equal(total_mass, std::span(kept, sources.columns()), is_close);
  omitted_.mass = is_known ? std::move(total_mass) : mass_without(rows, team);
  bound_left_out();
  omitted_.clearance_squared = [this](const double* query) {
    const auto along = [&](size_t axis) {
      return std::max({left_out_low_[axis] - query[axis], query[axis] - left_out_high_[axis], 0.0});
    };
    return std::max(square(reach_), points_->distance_squared(along));
  };
}

std::unique_ptr<Neighbourhood> Neighbourhood::widest(size_t step, const Pick& pick) {
  // A reach that takes in the core is seldom all needed.
  for (Scope scope = kScopes.at(step); scope.depth > kScopes.at(step - 1).depth; scope.depth /= 2) {
    if (auto near = pick(scope); near->points() != nullptr) return near;
  }
  return nullptr;
}

void Neighbourhood::find_core(double tail, bool takes_light_tails) {
  const size_t size = sources_.size();
  std::vector<double> sample(std::min(size, std::clamp(size / 64, kLeastSample, kMostSample)));
  const auto outer = static_cast<size_t>(tail * real(sample.size()));
  const auto per_axis = static_cast<size_t>(std::pow(real(size), 1 / real(dims_)));
  std::fill_n(
      side_.begin(), dims_,
      std::clamp<size_t>(dims_ == 1 ? per_axis / 16 : per_axis, 8, kMostCells.at(dims_ - 1)));
  for (size_t axis = 0; axis < dims_; ++axis) {
    for (size_t k = 0; k < sample.size(); ++k)
      sample[k] = sources_.index->row(sampled_row(k, sample.size(), size))[axis];
    const auto quantile = [&](size_t rank) {
      std::ranges::nth_element(sample, sample.begin() + static_cast<std::ptrdiff_t>(rank));
      return sample[rank];
    };
    low_[axis] = quantile(outer);
    high_[axis] = quantile(sample.size() - 1 - outer);
    if (takes_light_tails) {
      // Light tails may as well be in the core. In heavy ones, neighbours lie beyond the reach.
      const double margin = high_[axis] / 2 - low_[axis] / 2;
      low_[axis] = std::max(low_[axis] - margin, quantile(0));
      high_[axis] = std::min(high_[axis] + margin, quantile(sample.size() - 1));
    }
    scale_[axis] = std::min(real(side_[axis] - 3) / (high_[axis] - low_[axis]), 1e300);
    // Outside this, a point is surely in an outermost cell.
    high_[axis] += 2 / scale_[axis];
    median_[axis] = cell_of(axis, quantile(sample.size() / 2));
  }
}

std::int32_t Neighbourhood::cell_of(size_t axis, double x) const {
  const double cell = 1 + (x - low_[axis]) * scale_[axis];
  const double last = real(side_[axis] - 1);
  const double above = cell > 0 ? cell : 0;
  return static_cast<std::int32_t>(above < last ? above : last);
}

Neighbourhood::Cells Neighbourhood::near(const double* query, size_t long_axis) const {
  // In a ball, the second largest coordinate is at most the radius over the root of 2.
  const double across = sources_.kernel.metric == Metric::maximum ? 1 : 0.71;
  Cells cells;
  for (size_t axis = 0; axis < dims_; ++axis) {
    // Rounding keeps order, so no point in reach falls outside the rounded ends.
    const double reach = reach_ * sources_.bandwidth[axis] * (axis == long_axis ? 1 : across);
    cells.begin[axis] = cell_of(axis, query[axis] - reach);
    cells.end[axis] = cell_of(axis, query[axis] + reach) + 1;
  }
  return cells;
}

void Neighbourhood::add_corners(const Cells& cells, std::vector<std::int64_t>& counts) const {
  // The outermost cells are marked in any case.
  for (size_t axis = 0; axis < dims_; ++axis) {
    if (cells.end[axis] == 1 || cells.begin[axis] + 1 == side_[axis]) return;
  }
  for (size_t corner = 0; corner < size_t{1} << dims_; ++corner) {
    Cell cell = cells.begin;
    int change = 1;
    for (size_t axis = 0; axis < dims_; ++axis) {
      if ((corner >> axis & 1U) == 0) continue;
      cell[axis] = cells.end[axis];
      change *= cell[axis] < side_[axis] ? -1 : 0;
    }
    if (change != 0) counts[place(cell)] += change;
  }
}

void Neighbourhood::mark(const Queries& queries, std::span<const Row> ids) {
  // Each query adds 1 and -1 at the corners of its boxes; running sums then fill them in.
  std::vector<std::int64_t> counts(side_[0] * side_[1] * side_[2]);
  Buffer<double> space;
  const double* rows = nullptr;
  for (size_t k = 0; k < ids.size(); ++k, rows += dims_) {
    if (k % simd::kStage == 0)
      rows = queries.rows(&ids[k], 0, std::min(simd::kStage, ids.size() - k), space);
    for (size_t axis = 0; axis < dims_; ++axis) add_corners(near(rows, axis), counts);
  }
  is_marked_.resize(counts.size());
  for (size_t axis = dims_, step = 1; axis-- > 0; step *= side_[axis]) {
    for (size_t start = 0; start < counts.size(); start += step * side_[axis]) {
      const size_t last = start + step * (side_[axis] - 1);
      for (size_t i = start; i < last; ++i) counts[i + step] += counts[i];
      std::fill_n(&is_marked_[start], step, 1);
      std::fill_n(&is_marked_[last], step, 1);
    }
  }
  for (size_t i = 0; i < counts.size(); ++i)
    is_marked_[i] = static_cast<char>(is_marked_[i] != 0 || counts[i] > 0);
}

bool Neighbourhood::has_cell(const Cells& cells, bool is_marked) const {
  for (size_t i = cells.begin[0]; i < cells.end[0]; ++i) {
    for (size_t j = cells.begin[1]; j < cells.end[1]; ++j) {
      const char* row = &is_marked_[place({i, j, 0})];
      if (std::find(row + cells.begin[2], row + cells.end[2], static_cast<char>(is_marked)) !=
          row + cells.end[2])
        return true;
    }
  }
  return false;
}

/// Grows from the median, face by face. The outermost cells are marked, and stop it.
Neighbourhood::Cells Neighbourhood::clear_cells() const {
  Cells clear;
  for (size_t axis = 0; axis < dims_; ++axis)
    clear.end[axis] = 1 + (clear.begin[axis] = median_[axis]);
  if (has_cell(clear, true)) return {.begin = clear.end, .end = clear.begin};
  for (unsigned open = (1U << 2 * dims_) - 1; open != 0;) {
    for (size_t face = 0; face < 2 * dims_; ++face) {
      if ((open >> face & 1U) == 0) continue;
      const size_t axis = face / 2;
      Cells slab = clear;
      slab.begin[axis] = face % 2 == 0 ? clear.begin[axis] - 1 : clear.end[axis];
      slab.end[axis] = slab.begin[axis] + 1;
      if (has_cell(slab, true)) {
        open &= ~(1U << face);
      } else {
        clear.begin[axis] = std::min(clear.begin[axis], slab.begin[axis]);
        clear.end[axis] = std::max(clear.end[axis], slab.end[axis]);
      }
    }
  }
  return clear;
}

void Neighbourhood::bound_left_out() {
  for (size_t axis = 0; axis < dims_; ++axis) {
    const auto is_taken = [&](size_t cell) {
      Cells slab{.end = side_};
      slab.end[axis] = 1 + (slab.begin[axis] = cell);
      return !has_cell(slab, false);
    };
    size_t first = 1;
    size_t last = side_[axis] - 2;
    while (first < last && is_taken(first)) ++first;
    while (first < last && is_taken(last)) --last;
    // Rounding keeps order, so the points of later cells lie beyond any place in an earlier one.
    const double low = middle_of(axis, first - 1);
    const double high = middle_of(axis, last + 1);
    left_out_low_[axis] =
        std::cmp_less(cell_of(axis, low), first) ? std::max(low, low_[axis]) : low_[axis];
    left_out_high_[axis] =
        std::cmp_greater(cell_of(axis, high), last) ? std::min(high, high_[axis]) : high_[axis];
  }
}

bool Neighbourhood::is_marked(size_t row) const {
  const double* x = sources_.index->row(row);
  size_t cell = 0;
  for (size_t axis = 0; axis < dims_; ++axis) cell = cell * side_[axis] + cell_of(axis, x[axis]);
  return is_marked_[cell] != 0;
}

bool Neighbourhood::seems_mostly_marked() const {
  const size_t count = std::min(sources_.size(), kLeastSample);
  const auto one = [&](size_t k) {
    return is_marked(sampled_row(k, count, sources_.size())) ? 1.0 : 0.0;
  };
  return sum_of(count, one) > 0.6 * real(count);
}

std::vector<Row> Neighbourhood::marked_rows(Team& team) const {
  // Marks are mostly in the tails, so a quick test of a box without any rules out most rows.
  const Cells clear = clear_cells();
  std::array<double, kMaxDims> low{};
  std::array<double, kMaxDims> high{};
  for (size_t axis = 0; axis < dims_; ++axis) {
    low[axis] = middle_of(axis, clear.begin[axis]);
    high[axis] = middle_of(axis, clear.end[axis] - 1);
    if (std::cmp_less(cell_of(axis, low[axis]), clear.begin[axis]) ||
        std::cmp_greater_equal(cell_of(axis, high[axis]), clear.end[axis]))
      low[axis] = kInfinity;
  }
  const auto keep_marked = [&](std::span<Row> rows) {
    size_t kept = 0;
    for (const Row row : rows) {
      rows[kept] = row;
      kept += is_marked(row) ? 1 : 0;
    }
    return kept;
  };
  return rows_outside(*sources_.index, low, high, team, keep_marked);
}

std::vector<double> Neighbourhood::mass_without(std::span<const Row> rows, Team& team) const {
  const size_t columns = sources_.columns();
  std::vector<double> masses(ceil_div(sources_.size(), kGrain) * columns);
  team.for_ranges(sources_.size(), kGrain, real(columns), [&](size_t begin, size_t end) {
    Buffer<double> values(columns * simd::kStage);
    auto kept = std::ranges::lower_bound(rows, begin);
    for (size_t first = begin; first < end; first += simd::kStage) {
      const size_t count = std::min(simd::kStage, end - first);
      sources_.load(nullptr, first, count, values.data(), simd::kStage);
      for (; kept != rows.end() && *kept < first + count; ++kept) {
        for (size_t c = 0; c < columns; ++c) values[c * simd::kStage + *kept - first] = 0;
      }
      for (size_t c = 0; c < columns; ++c)
        masses[begin / kGrain * columns + c] += absolute_sum(&values[c * simd::kStage], count);
    }
  });
  for (size_t i = columns; i < masses.size(); ++i) masses[i % columns] += masses[i];
  masses.resize(columns);
  return masses;
}

bool Neighbourhood::serves(const Queries& queries, std::span<const Row> ids) const {
  Buffer<double> space;
  return points_ && std::ranges::all_of(ids, [&](const Row& id) {
           const double* query = queries.rows(&id, 0, 1, space);
           return std::ranges::none_of(std::views::iota(size_t{0}, dims_), [&](size_t axis) {
             return has_cell(near(query, axis), false);
           });
         });
}

}  // namespace kernfit
