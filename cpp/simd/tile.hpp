#pragma once

/// A block of queries, held in vectors, against one staged point after another.

#include <cstring>
#include <limits>

#include "simd/profile.hpp"

namespace kernfit::simd {
namespace {

/// Up to this many columns, the hottest loops are compiled for each number.
constexpr size_t kUnrolledDims = 5;

/// For each mask of four points, the places of those that are set, and how many they are.
struct Compaction {
  std::uint64_t places[16]{};
  std::uint8_t counts[16]{};

  constexpr Compaction() {
    for (unsigned mask = 0; mask < 16; ++mask) {
      for (std::uint64_t bit = 0; bit < 4; ++bit) {
        if ((mask >> bit & 1U) != 0) places[mask] |= bit << (16U * counts[mask]++);
      }
    }
  }
};
constexpr Compaction kCompaction;

/// A bit for each of `count` things whose distance from the queries' box is in reach.
/// `beyond(i, axis)` is how far those from i lie beyond the box along an axis; negative if within.
template <class Dims, class Beyond, class Finish>
KERNFIT_INLINE std::uint64_t in_reach(const Tile& tile, Dims dims, size_t count,
                                      double reach_squared, Beyond beyond, Finish finish) {
  std::uint64_t bits = 0;
  const auto measure = [&](auto widen) KERNFIT_LAMBDA_INLINE {
    for (size_t i = 0; i < count; i += Lanes::kSize) {
      Lanes gap = Lanes::all(0);
      for (size_t axis = 0; axis < dims; ++axis) gap = widen(gap, max(beyond(i, axis), 0.0));
      finish(i);
      bits |= bits_at_most(gap, reach_squared) << i;
    }
  };
  if (tile.kernel.metric == Metric::euclidean) {
    measure([](const Lanes& gap, const Lanes& x) KERNFIT_LAMBDA_INLINE { return fma(x, x, gap); });
  } else {
    measure([](const Lanes& gap, const Lanes& x) KERNFIT_LAMBDA_INLINE { return max(gap, x * x); });
  }
  return bits & ((std::uint64_t{1} << count) - 1);
}

inline std::uint64_t boxes_in_reach(const Tile& tile, const double* boxes, size_t stride,
                                    size_t count, double reach_squared) {
  const auto beyond = [&](size_t i, size_t axis) KERNFIT_LAMBDA_INLINE {
    const double* lows = boxes + 2 * axis * stride + i;
    const Lanes gap =
        max(Lanes::load(lows) - tile.centre[axis], tile.centre[axis] - Lanes::load(lows + stride));
    return fma(gap, tile.inverse[axis], -tile.half_widths[axis]);
  };
  return in_reach(tile, tile.dims, count, reach_squared, beyond, [](size_t) {});
}

inline std::uint64_t queries_in_reach(const Tile& tile, const Run& run, double reach) {
  const auto beyond = [&](size_t i, size_t axis) KERNFIT_LAMBDA_INLINE {
    const Lanes x = Lanes::load(run.coordinates + axis * run.stride + i);
    return fma(abs(x - tile.centre[axis]), tile.inverse[axis], -tile.half_widths[axis]);
  };
  const std::uint64_t near_box =
      in_reach(tile, tile.dims, run.count, reach * reach, beyond, [](size_t) {});
  std::uint64_t bits = 0;
  for (size_t lane = 0; near_box != 0 && lane < tile.n_queries; lane += Lanes::kSize) {
    Lanes nearest = Lanes::all(2 * reach);
    for (size_t i = 0; i < run.count; ++i) {
      if ((near_box >> i & 1U) == 0) continue;
      Lanes distance = Lanes::all(0);
      for (size_t axis = 0; axis < tile.dims; ++axis) {
        const Lanes difference = Lanes::load(tile.queries + axis * kLanes + lane) -
                                 run.coordinates[axis * run.stride + i];
        distance = max(distance, abs(difference) * tile.inverse[axis]);
      }
      nearest = min(nearest, distance);
    }
    bits |= bits_at_most(nearest, reach) << lane;
  }
  return bits;
}

inline double least_gap(const Handicapped& queries, const double* low, const double* high) {
  using V = Vectors<1>;
  constexpr double kEndless = std::numeric_limits<double>::infinity();
  V least = V::all(kEndless);
  for (size_t lane = 0; lane < queries.count; lane += kWidth) {
    V gap = V::load(queries.handicaps + lane);
    for (size_t axis = 0; axis < queries.dims; ++axis) {
      const V x = V::load(queries.coordinates + axis * kLanes + lane);
      const V beyond = (x - min(max(x, low[axis]), high[axis])) * queries.inverse[axis];
      gap = fma(beyond, beyond, gap);
    }
    least = min(least, gap);
  }
  return xsimd::reduce_min(least.part[0]);
}

/// For up to kLanes points.
template <class Dims>
KERNFIT_INLINE void stage_run(Tile& tile, Dims dims, const Run& run, double reach_squared) {
  // Stores through vectors may alias anything, so what the loop reads is copied first.
  const double* coordinates = run.coordinates;
  const size_t stride = run.stride;
  const size_t first = tile.n_staged;
  const double* centre = tile.centre;
  const double* inverse = tile.inverse;
  const double* half_widths = tile.half_widths;
  double* local = tile.local + first;
  double* lengths = local + dims * kStage;
  const double dot_scale = tile.dot_scale;
  Lanes length = Lanes::all(0);
  const auto beyond = [&](size_t i, size_t axis) KERNFIT_LAMBDA_INLINE {
    const Lanes offset =
        (Lanes::load(coordinates + axis * stride + i) - centre[axis]) * inverse[axis];
    const double half_width = half_widths[axis];
    offset.store(local + axis * kStage + i);
    length = fma(offset, offset, length);
    return abs(offset) - half_width;
  };
  const std::uint64_t bits =
      in_reach(tile, dims, run.count, reach_squared, beyond, [&](size_t i) KERNFIT_LAMBDA_INLINE {
        (length * dot_scale).store(lengths + i);
        length = Lanes::all(0);
      });
  if (bits == 0) return;
  const auto copy_rows = [&](const double* from, size_t rows, double* to) KERNFIT_LAMBDA_INLINE {
    for (size_t row = 0; row < rows; ++row) {
      Vectors<kLanes / kWidth>::load(from + row * run.stride).store(to + row * kStage + first);
    }
  };
  copy_rows(run.values, tile.columns, tile.values);
  if (tile.dot_queries == nullptr) copy_rows(coordinates, tile.dims, tile.raw);

  size_t n_live = tile.n_live;
  std::uint16_t* live = tile.live;
  unrolled<kLanes / 4>([&](size_t k) KERNFIT_LAMBDA_INLINE {
    const size_t mask = bits >> (4 * k) & 15U;
    const std::uint64_t places = kCompaction.places[mask] + (first + 4 * k) * 0x0001000100010001U;
    std::memcpy(live + n_live, &places, sizeof(places));
    n_live += kCompaction.counts[mask];
  });
  for (size_t i = 0; tile.positions != nullptr && i < run.count; ++i) {
    tile.positions[first + i] = static_cast<std::uint32_t>(run.position + i);
  }
  tile.n_live = n_live;
  tile.n_staged = first + run.count;
}

/// Calls `take(k, point, weights)` for the k-th live point, with the kernel's argument found as a
/// dot product. Two points go together, to share the loads of the queries.
template <class V, class Dims, class Profile, class Take>
KERNFIT_INLINE void by_dot_products(const Tile& tile, Dims dims, size_t lane, Profile profile,
                                    Take take) {
  const size_t n_live = tile.n_live;
  const double* queries = tile.dot_queries + lane;
  const double* local = tile.local;
  const std::uint16_t* live = tile.live;
  for (size_t k = 0; k < n_live; k += 2) {
    const size_t a = live[k];
    const size_t b = live[k + 1];
    V query = V::load(queries + dims * kLanes);
    V with_a = query + local[dims * kStage + a];
    V with_b = query + local[dims * kStage + b];
    size_t axis = 0;
    do {
      query = V::load(queries + axis * kLanes);
      with_a = fma(query, local[axis * kStage + a], with_a);
      with_b = fma(query, local[axis * kStage + b], with_b);
    } while (++axis < dims);
    take(k, a, profile(with_a));
    take(k + 1, b, profile(with_b));
  }
}

/// Calls `body` with the kernel as a function of the dot product.
template <class Body>
KERNFIT_INLINE void with_dot_profile(const Tile& tile, Body body) {
  const int outer = tile.kernel.outer;
  if (tile.kernel.family == Family::gaussian && tile.is_precise) {
    body([](const auto& x) KERNFIT_LAMBDA_INLINE { return exp2<true>(x); });
  } else if (tile.kernel.family == Family::gaussian) {
    body([](const auto& x) KERNFIT_LAMBDA_INLINE { return exp2<false>(x); });
  } else if (outer == 1) {
    body([](const auto& x) KERNFIT_LAMBDA_INLINE { return max(x, 0.0); });
  } else {
    body([outer](const auto& x) KERNFIT_LAMBDA_INLINE { return raised(max(x, 0.0), outer); });
  }
}

/// Sums of order 0 in a column or two, without storing a weight.
template <size_t Columns, class Dims, class Profile>
void sum_in_registers(const Tile& tile, Dims dims, size_t lane, Profile profile) {
  Lanes sums[Columns];
  unrolled<Columns>([&](size_t c) KERNFIT_LAMBDA_INLINE { sums[c] = Lanes::all(0); });
  const double* values = tile.values;
  by_dot_products<Lanes>(tile, dims, lane, profile,
                         [&](size_t, size_t point, const Lanes& weights) KERNFIT_LAMBDA_INLINE {
                           unrolled<Columns>([&](size_t c) KERNFIT_LAMBDA_INLINE {
                             sums[c] = fma(weights, values[c * kStage + point], sums[c]);
                           });
                         });
  unrolled<Columns>([&](size_t c) KERNFIT_LAMBDA_INLINE {
    double* out = tile.moments + c * kLanes + lane;
    (Lanes::load(out) + sums[c]).store(out);
  });
}

/// Any kernel, from the differences of the coordinates as they were given.
inline void weigh_by_differences(const Tile& tile, size_t lane, double* weights) {
  const Kernel kernel = tile.kernel;
  const bool is_stretched =
      tile.query_stretch_squared != nullptr || tile.point_stretch_squared != nullptr;
  Lanes stretch = tile.query_stretch_squared != nullptr
                      ? Lanes::load(tile.query_stretch_squared + lane)
                      : Lanes::all(1);
  for (size_t k = 0; k < tile.n_live; ++k) {
    const size_t point = tile.live[k];
    if (tile.point_stretch_squared != nullptr) {
      stretch = Lanes::all(tile.point_stretch_squared[tile.positions[point]]);
    }
    const auto u = [&](size_t axis) KERNFIT_LAMBDA_INLINE {
      const Lanes difference =
          tile.raw[axis * kStage + point] - Lanes::load(tile.queries + axis * kLanes + lane);
      // A kernel that jumps at its edge needs the very rounding of the definition.
      const bool jumps = kernel.outer == 0 || kernel.variant == Variant::slope;
      return jumps ? difference / tile.bandwidth[axis] : difference * tile.inverse[axis];
    };
    weight(kernel, tile.dims, u, is_stretched ? &stretch : nullptr, tile.edge)
        .store(weights + k * Lanes::kSize);
  }
}

/// Multiplies in the level weights, and leaves out each query's own point.
template <class V>
void adjust_weights(const Tile& tile, size_t lane, double* weights) {
  for (size_t k = 0; k < tile.n_live; ++k) {
    const size_t position = tile.positions[tile.live[k]];
    V weight = V::load(weights + k * V::kSize);
    for (size_t j = 0; j < tile.n_levelled; ++j) {
      const auto code = static_cast<size_t>(tile.codes[position * tile.n_levelled + j]);
      weight = weight * V::load(tile.level_rows[j] + code * kLanes + lane);
    }
    if (tile.own_positions != nullptr) {
      const V own = V::load(tile.own_positions + lane);
      weight = if_unequal(own, static_cast<double>(position), weight);
    }
    weight.store(weights + k * V::kSize);
  }
}

KERNFIT_INLINE void multiply_rows(const double* a, const double* b, size_t count, double* out) {
  for (size_t i = 0; i < count; i += Lanes::kSize) {
    (Lanes::load(a + i) * Lanes::load(b + i)).store(out + i);
  }
}

/// Adds weights times features to Rows rows of moments.
template <class V, size_t Rows>
void add_rows(const Tile& tile, const double* weights, const double* features, double* moments) {
  V sums[Rows];
  unrolled<Rows>([&](size_t r) KERNFIT_LAMBDA_INLINE { sums[r] = V::all(0); });
  for (size_t k = 0; k < tile.n_live; ++k) {
    const double* feature = features + tile.live[k];
    const V weight = V::load(weights + k * V::kSize);
    unrolled<Rows>([&](size_t r) KERNFIT_LAMBDA_INLINE {
      sums[r] = fma(weight, feature[r * kStage], sums[r]);
    });
  }
  unrolled<Rows>([&](size_t r) KERNFIT_LAMBDA_INLINE {
    (V::load(moments + r * kLanes) + sums[r]).store(moments + r * kLanes);
  });
}

/// The moments as a matrix product: weights times each point's values and monomials.
template <class V>
void add_moments(const Tile& tile, size_t lane, const double* weights) {
  // Enough sums at a time to hide their latency.
  constexpr size_t kRows = V::kSize == kWidth ? kFeatureRows : 3;
  const double* monomials = tile.scratch;
  double* features = tile.scratch + tile.n_terms * kStage;
  double* moments = tile.moments + lane;
  size_t pending = 0;
  for (size_t column = 0; column < tile.columns; ++column) {
    for (size_t term = 0; term < (column == 0 ? tile.n_terms : tile.n_rest_terms); ++term) {
      multiply_rows(tile.values + column * kStage, monomials + term * kStage, tile.n_staged,
                    features + pending * kStage);
      if (++pending < kRows) continue;
      add_rows<V, kRows>(tile, weights, features, moments);
      moments += kRows * kLanes;
      pending = 0;
    }
  }
  [&]<size_t... K>(std::index_sequence<K...>) {
    ((pending == K + 1 ? add_rows<V, K + 1>(tile, weights, features, moments) : void()), ...);
  }(std::make_index_sequence<kRows - 1>{});
}

/// Only dot products come in vectors other than Lanes.
template <class V>
void flush_through_weights(const Tile& tile) {
  double* monomials = tile.scratch;
  for (size_t i = 0; i < tile.n_staged; i += Lanes::kSize) Lanes::all(1).store(monomials + i);
  for (size_t term = 1; term < tile.n_terms; ++term) {
    multiply_rows(monomials + tile.parents[term] * kStage, tile.local + tile.axes[term] * kStage,
                  tile.n_staged, monomials + term * kStage);
  }
  double* weights = tile.scratch + (tile.n_terms + kFeatureRows) * kStage;
  for (size_t lane = 0; lane < tile.n_queries; lane += V::kSize) {
    if (tile.dot_queries == nullptr) {
      weigh_by_differences(tile, lane, weights);
    } else {
      with_dot_profile(tile, [&](auto profile) {
        by_dot_products<V>(tile, tile.dims, lane, profile,
                           [&](size_t k, size_t, const V& weight)
                               KERNFIT_LAMBDA_INLINE { weight.store(weights + k * V::kSize); });
      });
    }
    if (tile.n_levelled > 0 || tile.own_positions != nullptr)
      adjust_weights<V>(tile, lane, weights);
    add_moments<V>(tile, lane, weights);
  }
}

inline void flush(Tile& tile) {
  if (tile.n_live == 0) return;
  tile.has_moments = true;
  // The last slot is never staged and stays zero: a partner without value for an odd point out.
  tile.live[tile.n_live] = kStage - 1;
  if (tile.dot_queries != nullptr && tile.n_terms == 1 && tile.columns <= 2 &&
      tile.n_levelled == 0 && tile.own_positions == nullptr) {
    with_dot_profile(tile, [&](auto profile) {
      with_small_constant<kUnrolledDims>(tile.dims, [&](auto dims) {
        for (size_t lane = 0; lane < tile.n_queries; lane += Lanes::kSize) {
          if (tile.columns == 1) sum_in_registers<1>(tile, dims, lane, profile);
          if (tile.columns == 2) sum_in_registers<2>(tile, dims, lane, profile);
        }
      });
    });
  } else if (tile.dot_queries != nullptr && tile.n_queries <= kWidth) {
    flush_through_weights<Vectors<1>>(tile);
  } else {
    flush_through_weights<Lanes>(tile);
  }
  tile.n_live = tile.n_staged = 0;
}

inline void stage(Tile& tile, const Run& run, double reach_squared) {
  with_small_constant<kUnrolledDims>(tile.dims, [&](auto dims) {
    for (size_t done = 0; done < run.count; done += kLanes) {
      if (tile.n_staged + kLanes >= kStage) flush(tile);
      const size_t count = run.count - done < kLanes ? run.count - done : kLanes;
      stage_run(tile, dims,
                {run.coordinates + done, run.values + done, run.stride, count, run.position + done},
                reach_squared);
    }
  });
}

}  // namespace
}  // namespace kernfit::simd
