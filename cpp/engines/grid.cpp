#include "engines/grid.hpp"

#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "engines/grid_axis.hpp"
#include "math/polynomial.hpp"
#include "simd/dispatch.hpp"

namespace kernfit {
namespace {

using simd::kCellPowers;
using simd::kStage;

/// The sizes of the partial sums. Those "from" an axis have been taken to the nodes of that axis
/// and all later ones, and are laid out as [feature][slot][nodes]. A feature is a value column
/// times a power of the offset on each earlier axis. A slot is a moment on each later axis; one
/// more slot holds the plain total over the window.
struct Layout {
  Layout(const Sources& sources, const Request& request, const Queries& queries)
      : dims(sources.dims()),
        moments(request.terms.order() + 1),
        powers(piece_coefficients(sources.kernel, 1).size() + moments - 1),
        groups(ceil_div(powers, kCellPowers)),
        features(dims, sources.columns() + sources.n_values),
        slots(dims + 1, 2),
        nodes(dims + 1, 1) {
    for (size_t axis = 1; axis < dims; ++axis) features[axis] = features[axis - 1] * powers;
    for (size_t axis = dims; axis-- > 0;) {
      slots[axis] = (slots[axis + 1] - 1) * moments + 1;
      nodes[axis] = nodes[axis + 1] * queries.axes[axis].size();
    }
  }
  [[nodiscard]] size_t size(size_t axis) const {
    return features[axis] * slots[axis] * nodes[axis];
  }

  size_t dims, moments, powers, groups;
  std::vector<size_t> features, slots, nodes;
};

void add_scaled(double factor, const double* in, size_t count, double* out) {
  for (size_t i = 0; i < count; ++i) out[i] += factor * in[i];
}

/// Rows in the order of their cells on one axis.
struct Grouped {
  std::vector<Row> rows, starts;
  [[nodiscard]] std::span<const Row> in(size_t cell) const {
    return std::span(rows).subspan(starts[cell], starts[cell + 1] - starts[cell]);
  }
};

/// One thread's pass.
class Pass {
 public:
  Pass(const Sources& sources, const Layout& layout, const std::vector<GridAxis>& axes)
      : sources_(sources),
        layout_(layout),
        axes_(axes),
        last_(layout.dims - 1),
        cell_size_(layout.features[last_] * layout.groups * kCellPowers),
        points_(sources.as_queries()),
        cells_(axes[last_].n_cells() * cell_size_, 0),
        is_used_(axes[last_].n_cells()),
        values_(layout.features[last_] * layout.groups * kStage),
        partial_(layout.dims) {}

  /// Null `rows` means all.
  Grouped group(size_t axis, const Row* rows, size_t count) {
    Grouped grouped{std::vector<Row>(count), std::vector<Row>(axes_[axis].n_cells() + 2)};
    std::vector<std::int32_t> cells(count);
    for (size_t i = 0; i < count; i += kStage) {
      const size_t size = located_.count = std::min(kStage, count - i);
      const double* x = points_.rows(rows == nullptr ? nullptr : rows + i, i, size, coordinates_);
      axes_[axis].locate(x + axis, layout_.dims, located_);
      std::copy_n(located_.cells[0], size, &cells[i]);
    }
    for (const std::int32_t cell : cells) ++grouped.starts[static_cast<size_t>(cell) + 2];
    std::partial_sum(grouped.starts.begin(), grouped.starts.end(), grouped.starts.begin());
    for (size_t i = 0; i < count; ++i) {
      grouped.rows[grouped.starts[static_cast<size_t>(cells[i]) + 1]++] =
          rows == nullptr ? static_cast<Row>(i) : rows[i];
    }
    return grouped;
  }

  /// The partial sums from `axis` of rows that share their cells on the earlier axes.
  const double* sum_from(size_t axis, std::span<const Row> rows) {
    double* out = partial_[axis].hold(layout_.size(axis));
    std::fill_n(out, layout_.size(axis), 0.0);
    if (axis == last_) {
      add_to_cells(rows.data(), 0, rows.size());
      cells_to_nodes(0, is_used_.size(), out);
      return out;
    }
    const Grouped grouped = group(axis, rows.data(), rows.size());
    for (size_t cell = 1; cell + 1 < axes_[axis].n_cells(); ++cell) {
      if (!grouped.in(cell).empty())
        to_nodes(axis, cell, sum_from(axis + 1, grouped.in(cell)), out);
    }
    return out;
  }

  /// Adds one cell's partial sums to the nodes of `axis` that reach it.
  void to_nodes(size_t axis, size_t cell, const double* in, double* out) {
    const auto [first, count, coefficients] = axes_[axis].reach(cell, coefficients_);
    const size_t inner = layout_.nodes[axis + 1];
    const size_t slots = layout_.slots[axis + 1];
    for (size_t feature = 0; feature < layout_.features[axis]; ++feature) {
      const auto source = [&](size_t power, size_t slot) {
        return in + ((feature * layout_.powers + power) * slots + slot) * inner;
      };
      for (size_t j = 0; j < count; ++j) {
        const auto target = [&](size_t slot) {
          return out + (feature * layout_.slots[axis] + slot) * layout_.nodes[axis] +
                 (first + j) * inner;
        };
        add_scaled(1, source(0, slots - 1), inner, target(layout_.slots[axis] - 1));
        for (size_t k = 0; k < layout_.moments * layout_.powers; ++k) {
          for (size_t slot = 0; slot + 1 < slots; ++slot) {
            add_scaled(coefficients[k * count + j], source(k % layout_.powers, slot), inner,
                       target(k / layout_.powers * (slots - 1) + slot));
          }
        }
      }
    }
  }

  /// Adds rows to the moments of the last axis's cells.
  void add_to_cells(const Row* rows, size_t first, size_t count) {
    for (size_t i = 0; i < count; i += kStage) {
      const size_t size = located_.count = std::min(kStage, count - i);
      const Row* some = rows == nullptr ? nullptr : rows + i;
      const double* x = points_.rows(some, first + i, size, coordinates_);
      const size_t features = cell_size_ / kCellPowers;
      simd::Values values{.rows = values_.data(), .columns = features};
      if (features == 1) {
        values = sources_.view(some, first + i, size, values_.data());
      } else {
        load_with_sizes(some, first + i, size);
      }
      for (size_t axis = 0; axis <= last_; ++axis) {
        axes_[axis].locate(x + axis, layout_.dims, located_);
        times_powers(layout_.features[axis], axis < last_ ? layout_.powers : layout_.groups,
                     axis == last_);
      }
      for (size_t k = 0; last_ > 0 && k < size; ++k)
        is_used_[static_cast<size_t>(located_.cells[0][k])] = 1;
      simd::loops().add_powers(located_, values,
                               {.powers = cells_.data(), .wanted_powers = layout_.powers});
    }
  }

  /// Moves another pass's cell moments to this one's.
  void take_cells(Pass& other) {
    add_scaled(1, other.cells_.data(), cells_.size(), cells_.data());
    std::fill_n(other.cells_.data(), cells_.size(), 0.0);
  }

  /// Adds some cells of the last axis to its nodes, and clears them.
  void cells_to_nodes(size_t begin, size_t end, double* out) {
    const size_t n_nodes = layout_.nodes[last_];
    for (size_t cell = begin; cell < end; ++cell) {
      double* moments = &cells_[cell * cell_size_];
      if (last_ > 0 ? std::exchange(is_used_[cell], 0) == 0
                    : std::all_of(moments, moments + cell_size_, [](double x) { return x == 0; }))
        continue;
      const auto [first, count, coefficients] = axes_[last_].reach(cell, coefficients_);
      for (size_t feature = 0; feature < layout_.features[last_]; ++feature) {
        const double* powers = moments + feature * layout_.groups * kCellPowers;
        double* target = out + feature * layout_.slots[last_] * n_nodes + first;
        for (size_t moment = 0; moment < layout_.moments; ++moment, target += n_nodes) {
          for (size_t power = 0; power < layout_.powers; ++power) {
            add_scaled(powers[power], coefficients + (moment * layout_.powers + power) * count,
                       count, target);
          }
        }
        for (size_t j = 0; j < count; ++j) target[j] += powers[0];
      }
      std::fill_n(moments, cell_size_, 0.0);
    }
  }

 private:
  /// Loads the value columns, and after them the absolute values of those that have signs.
  void load_with_sizes(const Row* rows, size_t first, size_t count) {
    sources_.load(rows, first, count, values_.data(), kStage);
    double* end = &values_[sources_.columns() * kStage];
    std::transform(end - sources_.n_values * kStage, end, end,
                   [](double value) { return std::abs(value); });
  }

  /// Expands each of `features` rows of values to `count`: itself times the powers of the offsets,
  /// or of their eighth powers, since a cell takes eight powers at a time.
  void times_powers(size_t features, size_t count, bool by_eights) {
    if (count == 1) return;
    const size_t size = located_.count;
    std::array<double, kStage> factors;  // NOLINT(*-member-init)
    for (size_t i = 0; i < size; ++i)
      factors[i] =
          by_eights ? square(square(square(located_.offsets[0][i]))) : located_.offsets[0][i];
    for (size_t feature = features; feature-- > 0;) {
      double* row = &values_[feature * count * kStage];
      if (feature > 0) std::copy_n(&values_[feature * kStage], size, row);
      for (size_t k = 1; k < count; ++k, row += kStage) {
        for (size_t i = 0; i < size; ++i) row[kStage + i] = row[i] * factors[i];
      }
    }
  }

  const Sources& sources_;
  const Layout& layout_;
  const std::vector<GridAxis>& axes_;
  size_t last_, cell_size_;
  Queries points_;
  Buffer<double> cells_;
  std::vector<char> is_used_;
  Buffer<double> values_, coordinates_, coefficients_;
  std::vector<Buffer<double>> partial_;
  simd::Located located_{};
};

Buffer<double> sum_over_nodes(const Sources& sources, const Layout& layout,
                              const std::vector<GridAxis>& axes, Team& team) {
  Buffer<double> sums(layout.size(0), 0);
  const size_t size = sources.size();
  const double cost = 5 * real(size * layout.features.back());
  Pass whole(sources, layout, axes);
  if (layout.dims == 1) {
    const size_t grain = std::max({size_t{1} << 16U, size / 64, 16 * axes[0].n_cells()});
    team.run(ceil_div(size, grain), cost, [&](Items& items) {
      Pass pass(sources, layout, axes);
      for (size_t item = 0; items.next(item);) {
        pass.add_to_cells(nullptr, item * grain, std::min(grain, size - item * grain));
        items.in_turn(item, [&] { whole.take_cells(pass); });
      }
    });
    for (size_t cell = 0; cell < axes[0].n_cells(); cell += kStage, team.check()) {
      whole.cells_to_nodes(cell, std::min(cell + kStage, axes[0].n_cells()), sums.data());
    }
    return sums;
  }
  const Grouped slabs = whole.group(0, nullptr, size);
  team.run(axes[0].n_cells() - 2, cost + real(sums.size()), [&](Items& items) {
    Pass pass(sources, layout, axes);
    for (size_t item = 0; items.next(item);) {
      const std::span<const Row> rows = slabs.in(item + 1);
      const double* partial = rows.empty() ? nullptr : pass.sum_from(1, rows);
      items.in_turn(item, [&] {
        if (partial != nullptr) pass.to_nodes(0, item + 1, partial, sums.data());
      });
    }
  });
  return sums;
}

}  // namespace

bool grid_supports(const Sources& sources, const Queries& queries) {
  const Kernel& kernel = sources.kernel;
  return !queries.axes.empty() && sources.is_stationary() && kernel.family == Family::power &&
         kernel.variant == Variant::plain &&
         (sources.dims() == 1 || (sources.dims() <= 3 && kernel.metric == Metric::maximum));
}

double grid_cost(const Sources& sources, const Request& request, const Queries& queries) {
  const Layout layout(sources, request, queries);
  const double size = real(sources.size());
  double cost = 2e4 + size * (real(layout.features.back() * layout.groups) * 1.5 +
                              12 * real(layout.dims) - 9);
  double memory = real(layout.size(0));
  double cells = 1;
  for (size_t axis = 0; axis < layout.dims; ++axis) {
    const auto nodes = queries.axes[axis];
    const double n_cells = real(nodes.size()) * (has_kink(sources.kernel) ? 3 : 2);
    const auto middle = nodes.begin() + static_cast<std::ptrdiff_t>(nodes.size() / 2);
    const auto in_reach =
        static_cast<double>(std::ranges::upper_bound(nodes, *middle + sources.bandwidth[axis]) -
                            std::ranges::lower_bound(nodes, *middle - sources.bandwidth[axis]));
    const double per_node = real(layout.size(axis) * layout.powers) / real(nodes.size());
    cost += 50 * n_cells + cells * (n_cells + 0.3 * real(layout.size(axis)));
    cells = std::min(cells * n_cells * (axis == 0 ? 1 : 0.5), size);
    cost += cells * (40 + (in_reach + 6) * 0.3 *
                              (per_node + real(layout.powers * (layout.moments + layout.powers))));
    if (axis + 1 == layout.dims)
      memory += 3 * n_cells * real(layout.features[axis] * layout.groups * kCellPowers);
  }
  const double allowed = 1.5e7 + 2 * real(queries.size * sources.columns());
  return memory > allowed ? kInfinity : cost;
}

std::vector<Row> sum_by_grid(const Sources& sources, const Request& request, const Queries& queries,
                             const Take& take, Team& team) {
  const Layout layout(sources, request, queries);
  const Terms& terms = request.terms;
  std::vector<GridAxis> axes;
  axes.reserve(layout.dims);
  for (size_t axis = 0; axis < layout.dims; ++axis) {
    axes.emplace_back(queries.axes[axis], sources.kernel, sources.bandwidth[axis], terms.order());
  }
  const Buffer<double> sums = sum_over_nodes(sources, layout, axes, team);

  // A cell's middle and its points are all in the window, so terms are no larger than at u = 1.
  const double rounding =
      32 * kRounding * std::pow(piece_size(sources.kernel, 1), real(layout.dims));
  return take_in_order(request, sources.columns(), queries.size, take, team, [&](Block& block) {
    const auto at = [&](size_t column, size_t slot) {
      return &sums[(column * layout.slots[0] + slot) * queries.size + block.ids[0]];
    };
    for (size_t c = 0; c < block.columns; ++c) {
      for (size_t term = 0; term < terms.size(c); ++term) {
        size_t slot = 0;
        for (const size_t exponent : terms.exponents(term)) slot = slot * layout.moments + exponent;
        std::copy_n(at(c, slot), block.count, block.sums(c) + term * block.stride);
      }
      const size_t absolute = c == 0 && sources.leads_with_weights ? 0 : c + sources.n_values;
      for (size_t lane = 0; lane < block.count; ++lane) {
        block.floors(c)[lane] = std::abs(at(absolute, 0)[lane]);
        block.errors(c)[lane] = rounding * at(absolute, layout.slots[0] - 1)[lane];
      }
    }
  });
}

}  // namespace kernfit
