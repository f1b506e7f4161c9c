#pragma once

/// What every engine is given, and what it hands on.

#include <bit>
#include <concepts>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "index/index.hpp"
#include "math/kernel.hpp"
#include "math/terms.hpp"
#include "simd/dispatch.hpp"

namespace kernfit {

/// Writes `count` row numbers: those listed, or if `rows` is null those from `first`.
void list_rows(const Row* rows, size_t first, size_t count, Row* out);

/// A categorical column's weights, [query's code][point's code], each in [0, 1].
struct LevelTable {
  const double* weights;
  size_t query_levels, levels;
};

/// Where sums are wanted: borrowed rows, or the nodes of a grid.
struct Queries {
  size_t size = 0, dims = 0;
  const double* points = nullptr;
  std::vector<std::span<const double>> axes;
  const std::int32_t* codes = nullptr;

  bool is_every_point = false;  ///< the sources' own rows, in order
  bool leaves_out = false;
  std::vector<Row> own_rows;  ///< for a selection of the sources' rows
  std::vector<double> stretch_squared;

  [[nodiscard]] Row own_row(size_t query) const {
    return is_every_point ? static_cast<Row>(query) : own_rows[query];
  }
  /// The coordinates of some queries by row, in place or in `space`. Null `ids` as in load().
  const double* rows(const Row* ids, size_t first, size_t count, Buffer<double>& space) const;
};

/// The points, their values and their window. Arrays are borrowed, by row, and may be null.
struct Sources {
  std::shared_ptr<const Index> index;
  std::vector<double> bandwidth, inverse;
  Kernel kernel;

  const double* weights = nullptr;
  const double* values = nullptr;
  size_t n_values = 0;
  bool leads_with_weights = false;  ///< column 0 is the weights alone
  bool squares_weights = false;     ///< the other columns are weights^2 * values

  const double* stretch = nullptr;
  const std::int32_t* codes = nullptr;
  std::vector<LevelTable> tables;
  bool squares_levels = false;

  [[nodiscard]] size_t size() const { return index->size(); }
  [[nodiscard]] size_t dims() const { return index->dims(); }
  [[nodiscard]] size_t columns() const { return n_values + (leads_with_weights ? 1 : 0); }
  [[nodiscard]] Queries as_queries() const {
    return {.size = size(), .dims = dims(), .points = index->row(0)};
  }
  /// Whether a pair's weight is a function of the difference of its coordinates alone.
  [[nodiscard]] bool is_stationary() const { return stretch == nullptr && codes == nullptr; }
  [[nodiscard]] double level_weight(size_t table, std::int32_t query, size_t point) const {
    const double weight =
        tables[table].weights[static_cast<size_t>(query) * tables[table].levels + point];
    return squares_levels ? weight * weight : weight;
  }

  /// In bandwidths, how far along an axis a point can be from a query between `low` and `high`.
  [[nodiscard]] double farthest(size_t axis, double low, double high) const {
    return std::max(index->high()[axis] - low, high - index->low()[axis]) * inverse[axis];
  }

  /// Writes the value columns of some rows, `stride` apart. Null `rows` means those from `first`.
  void load(const Row* rows, size_t first, size_t count, double* out, size_t stride) const;
  /// The same for up to kStage rows: in place if they need no arithmetic, or else in `space`.
  [[nodiscard]] simd::Values view(const Row* rows, size_t first, size_t count, double* space) const;
};

/// A tree over some queries (all, if `ids` is empty) whose rows are the queries' numbers.
std::shared_ptr<const Tree> tree_of(const Queries& queries, std::span<const Row> ids,
                                    const std::vector<double>& bandwidth, Team& team);

/// The moments wanted, and how well.
struct Request {
  Terms terms;
  double rtol;
  /// Per column, a size that counts as small: errors below rtol times it times the kernel sum are
  /// allowed. Empty for none.
  std::vector<double> floor_per_mass;
  /// This many of the highest orders only steer a search, and no engine works harder for them.
  size_t rough_orders = 0;

  [[nodiscard]] size_t checked_order() const { return terms.order() - rough_orders; }
};

/// What a consumer lets a search leave undone.
struct Leeway {
  /// An error that any sum may have.
  double atol = 0;
  /// A query whose sum in column 0 is surely below this needs no accuracy at all.
  double negligible_mass = 0;
  /// Whether a query without a point in reach may miss, as a direct sum follows.
  bool passes_lone_queries = true;
  /// Whether queries far from all points, or at their edge, may be left to an anchored sum.
  bool passes_far_blocks = false;
  /// Whether blocks may come with Anchors.
  bool takes_anchors = false;
};

/// What a block's numbers are relative to, if not to the queries themselves. Rows are as in Block.
struct Anchors {
  /// Sums, errors, floors and underflow are over the exponential of this.
  Buffer<double> log_scales;
  /// [axis]: the moments are about the point at this u.
  Buffer<double> offsets;
  /// [term]: takes the place of the block's growth.
  Buffer<double> growth;
  /// Per column, the anchor's own absolute value.
  std::vector<double> values;
};

/// Moments about each of some queries, without the kernel's constant. Arrays have a row of `stride`
/// lanes for each moment (see Terms::first_row) or for each column.
struct Block {
  Block(const Terms& terms, size_t n_columns, size_t lanes);

  [[nodiscard]] double* sums(size_t column) { return &moments[terms.first_row(column) * stride]; }
  [[nodiscard]] double* errors(size_t column) { return &error[column * stride]; }
  [[nodiscard]] double* floors(size_t column) { return &floor[column * stride]; }
  /// Sets the growth to the monomials of `radius(axis)`.
  template <class Radius>
  void grow_by(Radius radius) {
    for (size_t term = 1; term < growth.size(); ++term) {
      growth[term] = growth[terms.parents()[term]] * radius(terms.axes()[term]);
    }
  }
  /// Heavy weights far from the queries make moments, and their roundings, larger than is typical.
  /// This raises the growth to the moments of the columns that have no sign.
  void cover_far_mass(const Sources& sources);
  /// Writes `value(lane)` to `out[step * query]` for each query.
  template <class T, std::invocable<size_t> OfLane>
  void scatter(T* out, size_t step, OfLane value) const {
    const size_t size = count;
    const Row* rows = ids.data();
    if (step == 1 && are_consecutive) {
      out += rows[0];
      for (size_t lane = 0; lane < size; ++lane) out[lane] = value(lane);
    } else {
      for (size_t lane = 0; lane < size; ++lane) out[step * rows[lane]] = value(lane);
    }
  }
  template <class T>
  void scatter(T* out, size_t step, const T* row) const {
    scatter(out, step, [row](size_t lane) { return row[lane]; });
  }
  /// The reverse: writes `in[query]` to each query's lane of `row`.
  void pick(const double* in, double* row) const;
  /// Adds `weight` times each column's mass to a lane's errors. Returns whether that is more, in
  /// some column, than the error so far and `rounding` times the floor.
  bool add_error(size_t lane, double weight, std::span<const double> mass, double rounding = 0);
  /// Makes a row of logarithms absolute, if they are relative to anchors.
  void add_log_scales(double* row) const {
    for (size_t lane = 0; anchors != nullptr && lane < count; ++lane)
      row[lane] += anchors->log_scales[lane];
  }
  /// Takes up `size` queries, as list_rows names them.
  void set_queries(const Row* rows, size_t first, size_t size);
  /// Adds to `missed` the queries whose error and floor fail `tolerance(column)` in some column.
  template <class OfColumn>
  void list_misses(OfColumn tolerance) {
    for (size_t first = 0; first < count; first += simd::kLanes) {
      std::uint64_t bits = 0;
      for (size_t c = 0; c < columns; ++c) {
        bits |= simd::loops().find_misses(tolerance(c), errors(c) + first, floors(c) + first,
                                          std::min(simd::kLanes, count - first));
      }
      for (; bits != 0; bits &= bits - 1) missed.push_back(ids[first + std::countr_zero(bits)]);
    }
  }

  const Terms& terms;
  size_t columns, stride;
  size_t count = 0;
  Buffer<Row> ids;
  bool are_consecutive = false;
  /// If set, every window is known to be empty, and all numbers are 0.
  bool is_empty = false;
  Buffer<double> moments;
  /// Each moment is within error * growth[term] of the truth, underflow aside.
  Buffer<double> error;
  std::vector<double> growth;
  /// A lower bound on sum |K v|.
  Buffer<double> floor;
  /// Per column, the most that weights too small for a double could have added.
  std::vector<double> underflow;
  const Anchors* anchors = nullptr;

  /// For the consumer: scratch space, and where it adds the queries that miss the contract.
  Buffer<double> scratch;
  std::vector<Row> missed;
};

/// The most that underflow can take from a sum over values of this total size.
inline double underflow_of(double mass) {
  return mass > 0 ? std::max(mass, 1.0) * std::exp(-kUnderflowDepth) : 0;
}

using Take = std::function<void(Block&)>;

/// Hands `count` queries to `take` in blocks of consecutive ones, once `fill` has written their
/// sums. Returns those that missed.
std::vector<Row> take_in_order(const Request& request, size_t columns, size_t count,
                               const Take& take, Team& team, const Take& fill);

/// Gathers the queries that blocks on several threads missed.
class Missed {
 public:
  void add(const std::vector<Row>& ids) {
    const std::scoped_lock lock(mutex_);
    ids_.insert(ids_.end(), ids.begin(), ids.end());
  }
  /// In an order that depends on the threads.
  std::vector<Row> unsorted() { return std::move(ids_); }
  std::vector<Row> sorted() {
    // They come in long runs, which suit merging.
    std::ranges::stable_sort(ids_);
    return std::move(ids_);
  }

 private:
  std::mutex mutex_;
  std::vector<Row> ids_;
};

}  // namespace kernfit
