#include "engines/tile.hpp"

#include <cmath>
#include <numbers>
#include <utility>

namespace kernfit {

using simd::kLanes;
using simd::kStage;

Tile::Tile(const WeightedTree& points, const Request& request, const Queries& queries,
           double* moments)
    : points_(points), sources_(points.sources()), request_(request), queries_(queries) {
  const size_t dims = sources_.dims();
  const size_t columns = sources_.columns();
  const Terms& terms = request.terms;
  const size_t zeroed = (3 * dims + 3) * kLanes + (2 * dims + 1 + columns) * kStage;
  const size_t scratch = (terms.size() + simd::kFeatureRows + kLanes) * kStage;
  space_ = Buffer<double>(zeroed + scratch + 4 * dims);
  std::fill_n(space_.data(), zeroed, 0.0);
  auto carve = [next = space_.data()](size_t size) mutable {
    return std::exchange(next, next + size);
  };
  coordinates_ = carve(dims * kLanes);
  offsets_ = carve(dims * kLanes);
  dot_queries_ = carve((dims + 1) * kLanes);
  stretch_ = carve(kLanes);
  own_ = carve(kLanes);
  tile_.raw = carve(dims * kStage);
  tile_.local = carve((dims + 1) * kStage);
  tile_.values = carve(columns * kStage);
  tile_.scratch = carve(scratch);
  low_ = carve(dims);
  high_ = carve(dims);
  tile_.centre = centre_ = carve(dims);
  tile_.half_widths = half_widths_ = carve(dims);

  tile_.kernel = sources_.kernel;
  tile_.dims = dims;
  tile_.columns = columns;
  tile_.bandwidth = sources_.bandwidth.data();
  tile_.inverse = sources_.inverse.data();
  tile_.queries = coordinates_;
  tile_.is_precise = request.rtol < 1e-10;
  tile_.query_stretch_squared = queries.stretch_squared.empty() ? nullptr : stretch_;
  tile_.point_stretch_squared = points.stretch_squared();
  for (const LevelTable& table : sources_.tables) {
    level_pointers_.push_back(level_rows_.emplace_back(table.levels * kLanes).data());
  }
  tile_.n_levelled = level_rows_.size();
  tile_.level_rows = level_pointers_.data();
  tile_.codes = points.codes();
  tile_.n_terms = terms.size();
  tile_.n_rest_terms = terms.size(1);
  tile_.parents = terms.parents().data();
  tile_.axes = terms.axes().data();
  tile_.live = live_.data();
  tile_.moments = moments;
}

void Tile::aim(const Columns& block_points, std::span<const Row> positions) {
  const size_t count = tile_.n_queries = positions.size();
  // Spare lanes repeat the last query.
  const auto by_lane = [&](auto* row, auto of_position) {
    for (size_t lane = 0; lane < count; ++lane) row[lane] = of_position(positions[lane]);
    std::fill(row + count, row + kLanes, row[count - 1]);
  };
  by_lane(ids_.data(), [rows = block_points.rows()](Row i) { return rows[i]; });
  widest_ = 0;
  for (size_t axis = 0; axis < tile_.dims; ++axis) {
    double* x = coordinates_ + axis * kLanes;
    by_lane(x, [column = block_points.column(axis)](Row i) { return column[i]; });
    std::tie(low_[axis], high_[axis]) = count == 1 ? std::pair(*x, *x) : range_of(x, count);
    centre_[axis] = low_[axis] / 2 + high_[axis] / 2;
    const double half_width = std::max(high_[axis] - centre_[axis], centre_[axis] - low_[axis]);
    half_widths_[axis] = half_width * sources_.inverse[axis] * (1 + 1e-12);
    if (half_widths_[axis] > half_widths_[widest_]) widest_ = axis;
  }
  if (tile_.query_stretch_squared != nullptr) {
    for (size_t lane = 0; lane < kLanes; ++lane)
      stretch_[lane] = queries_.stretch_squared[ids_[lane]];
    stretch_range_ = range_of(stretch_, count);
  }
  if (!queries_.leaves_out) return;
  const bool is_same_tree = &block_points == &points_.tree().points();
  by_lane(own_, [&](Row i) {
    return is_same_tree ? i : points_.position_of(queries_.own_row(block_points.rows()[i]));
  });
}

size_t Tile::halve(const Columns& block_points, std::span<Row> positions) const {
  const auto is_first = [x = block_points.column(widest_), low = low_[widest_],
                         middle = low_[widest_] / 2 + high_[widest_] / 2](Row i) {
    return x[i] < middle || x[i] == low;
  };
  return positions.size() - std::ranges::partition(positions, is_first).size();
}

void Tile::start() {
  for (size_t axis = 0; axis < tile_.dims; ++axis) {
    for (size_t i = axis * kLanes; i < (axis + 1) * kLanes; ++i) {
      offsets_[i] = (coordinates_[i] - centre_[axis]) * sources_.inverse[axis];
    }
  }
  set_up_levels();
  if (std::exchange(tile_.has_moments, false))
    std::fill_n(tile_.moments, request_.terms.first_row(tile_.columns) * kLanes, 0.0);
}

void Tile::begin_about(const double* anchor) {
  for (size_t axis = 0; axis < tile_.dims; ++axis) {
    half_widths_[axis] += std::abs(anchor[axis] - centre_[axis]) * sources_.inverse[axis];
    centre_[axis] = anchor[axis];
  }
  start();
  set_up_dot_products();
  std::fill_n(dot_queries_ + tile_.dims * kLanes, kLanes, 0.0);
}

void Tile::begin() {
  start();
  // Dot products about the centre lose the roundings of the box's squared radius.
  const double loss =
      (real(tile_.dims) + 2) * kRounding * square(1 + 2 * std::sqrt(radius_squared()));
  const bool is_stretched = tile_.query_stretch_squared != nullptr || sources_.stretch != nullptr;
  if (is_function_of_square(tile_.kernel) && !is_stretched &&
      loss < std::min(request_.rtol / 500, 1e-10)) {
    tile_.edge = 1 + loss;
    set_up_dot_products();
  } else {
    tile_.edge = 1 + (real(tile_.dims) + 7) * kRounding;
    tile_.dot_queries = nullptr;
  }
}

void Tile::set_up_dot_products() {
  const bool is_gaussian = tile_.kernel.family == Family::gaussian;
  const double scale = is_gaussian ? -std::numbers::log2e / 2 * tile_.kernel.outer : -1;
  double* constants = dot_queries_ + tile_.dims * kLanes;
  std::fill_n(constants, kLanes, is_gaussian ? 0 : tile_.edge);
  for (size_t axis = 0; axis < tile_.dims; ++axis) {
    for (size_t lane = 0; lane < kLanes; ++lane) {
      const double offset = offsets_[axis * kLanes + lane];
      dot_queries_[axis * kLanes + lane] = -2 * scale * offset;
      constants[lane] += scale * offset * offset;
    }
  }
  tile_.dot_scale = scale;
  tile_.dot_queries = dot_queries_;
}

void Tile::set_up_levels() {
  const size_t n_tables = level_rows_.size();
  for (size_t table = 0; table < n_tables; ++table) {
    for (size_t lane = 0; lane < kLanes; ++lane) {
      const std::int32_t code = queries_.codes[ids_[lane] * n_tables + table];
      for (size_t level = 0; level < sources_.tables[table].levels; ++level) {
        level_rows_[table][level * kLanes + lane] = sources_.level_weight(table, code, level);
      }
    }
  }
}

void Tile::set_may_be_own(bool may_be_own) {
  flush();
  tile_.own_positions = may_be_own ? own_ : nullptr;
  tile_.positions = may_be_own || !sources_.is_stationary() ? positions_.data() : nullptr;
}

void Tile::recentre() {
  request_.terms.recentre(tile_.columns, offsets_, tile_.n_queries, kLanes, tile_.moments);
}

}  // namespace kernfit
