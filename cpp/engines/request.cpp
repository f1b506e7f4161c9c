#include "engines/request.hpp"

#include <numeric>

namespace kernfit {

void list_rows(const Row* rows, size_t first, size_t count, Row* out) {
  if (rows == nullptr) {
    std::iota(out, out + count, static_cast<Row>(first));
  } else {
    std::copy_n(rows, count, out);
  }
}

void Sources::load(const Row* rows, size_t first, size_t count, double* out, size_t stride) const {
  const auto load_by = [&](auto row) {
    if (leads_with_weights) {
      if (weights == nullptr) std::fill_n(out, count, 1.0);
      for (size_t i = 0; weights != nullptr && i < count; ++i) out[i] = weights[row(i)];
      out += stride;
    }
    const size_t width = n_values;
    for (size_t i = 0; width == 1 && i < count; ++i) out[i] = values[row(i)];
    // Two rows at a time, so that each store fills more of its cache line.
    for (size_t i = 0; width > 1 && i < count; i += 2) {
      const size_t next = std::min(i + 1, count - 1);
      const double* here = values + row(i) * width;
      const double* there = values + row(next) * width;
      for (size_t column = 0; column < width; ++column) {
        out[column * stride + i] = here[column];
        out[column * stride + next] = there[column];
      }
    }
    for (size_t column = 0; column < width; ++column, out += stride) {
      for (int power = weights == nullptr ? 0 : (squares_weights ? 2 : 1); power > 0; --power) {
        for (size_t i = 0; i < count; ++i) out[i] *= weights[row(i)];
      }
    }
  };
  if (rows == nullptr) {
    load_by([first](size_t i) { return first + i; });
  } else {
    load_by([rows](size_t i) { return size_t{rows[i]}; });
  }
}

simd::Values Sources::view(const Row* rows, size_t first, size_t count, double* space) const {
  const bool is_in_place = weights == nullptr && n_values <= (rows == nullptr ? 1U : 0U);
  if (!is_in_place) load(rows, first, count, space, simd::kStage);
  return {.rows = is_in_place ? values + first * n_values : space,
          .columns = columns(),
          .omits_ones = is_in_place && leads_with_weights};
}

const double* Queries::rows(const Row* ids, size_t first, size_t count,
                            Buffer<double>& space) const {
  if (points != nullptr && ids == nullptr) return points + first * dims;
  double* out = space.hold(count * dims);
  for (size_t axis = 0; points != nullptr && axis < dims; ++axis) {
    for (size_t i = 0; i < count; ++i) out[i * dims + axis] = points[ids[i] * dims + axis];
  }
  for (size_t i = 0; points == nullptr && i < count; ++i) {
    Row node = ids == nullptr ? static_cast<Row>(first + i) : ids[i];
    for (size_t axis = dims; axis-- > 0;) {
      const auto length = static_cast<Row>(axes[axis].size());
      out[i * dims + axis] = axes[axis][axis == 0 ? node : node % length];
      if (axis > 0) node /= length;
    }
  }
  return out;
}

std::shared_ptr<const Tree> tree_of(const Queries& queries, std::span<const Row> ids,
                                    const std::vector<double>& bandwidth, Team& team) {
  const Row* rows = ids.empty() ? nullptr : ids.data();
  const size_t count = ids.empty() ? queries.size : ids.size();
  Buffer<double> space;
  const Strided source{.data = queries.rows(rows, 0, count, space),
                       .row_step = queries.dims,
                       .axis_step = 1,
                       .rows = rows};
  return std::make_shared<const Tree>(source, count, tree_scale(bandwidth), team);
}

Block::Block(const Terms& terms, size_t n_columns, size_t lanes)
    : terms(terms),
      columns(n_columns),
      stride(round_up(lanes, simd::kLanes)),
      ids(stride),
      moments(terms.first_row(n_columns) * stride, 0),
      error(n_columns * stride, 0),
      growth(terms.size(), 1),
      floor(n_columns * stride, 0),
      underflow(n_columns) {}

void Block::pick(const double* in, double* row) const {
  if (are_consecutive) {
    std::copy_n(in + ids[0], count, row);
  } else {
    std::transform(ids.data(), ids.data() + count, row, [in](Row query) { return in[query]; });
  }
}

void Block::set_queries(const Row* rows, size_t first, size_t size) {
  count = size;
  are_consecutive = rows == nullptr && size > 0;
  list_rows(rows, first, size, ids.data());
}

bool Block::add_error(size_t lane, double weight, std::span<const double> mass, double rounding) {
  bool is_more = false;
  for (size_t c = 0; c < columns; ++c) {
    is_more = is_more || weight * mass[c] > errors(c)[lane] + rounding * floors(c)[lane];
    errors(c)[lane] += weight * mass[c];
  }
  return is_more;
}

void Block::cover_far_mass(const Sources& sources) {
  const size_t without_sign =
      sources.squares_weights ? columns : (sources.leads_with_weights ? 1 : 0);
  for (size_t c = 0; c < without_sign; ++c) {
    const double* least = floors(c);
    for (size_t term = 1; term < terms.size(c); ++term) {
      const double* row = sums(c) + term * stride;
      for (size_t lane = 0; lane < count; ++lane) {
        if (std::abs(row[lane]) > growth[term] * least[lane] && least[lane] > 0)
          growth[term] = std::abs(row[lane]) / least[lane];
      }
    }
  }
}

std::vector<Row> take_in_order(const Request& request, size_t columns, size_t count,
                               const Take& take, Team& team, const Take& fill) {
  Missed missed;
  team.for_ranges(count, 16 * simd::kStage, 10, [&](size_t begin, size_t end) {
    Block block(request.terms, columns, simd::kStage);
    for (size_t first = begin; first < end; first += simd::kStage) {
      block.set_queries(nullptr, first, std::min(simd::kStage, end - first));
      fill(block);
      take(block);
    }
    missed.add(block.missed);
  });
  return missed.sorted();
}

}  // namespace kernfit
