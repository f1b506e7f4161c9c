#pragma once

/// The loops over a lattice of the Gauss transform.

#include <type_traits>

#include "simd/lanes.hpp"

namespace kernfit::simd {
namespace {

template <size_t Width>
using Window = Vectors<(Width + kWidth - 1) / kWidth>;

/// The windows of one order for each axis of point i, side by side so that their latencies overlap.
template <size_t Width, size_t Dims>
KERNFIT_INLINE void evaluate_windows(const Windows& windows, size_t order, const Located& located,
                                     size_t i, double (&out)[Dims][kMaxWindowWidth]) {
  const size_t first = order * windows.powers * kMaxWindowWidth;
  size_t place = first + (windows.powers - 1) * kMaxWindowWidth;
  Window<Width> sums[Dims];
  unrolled<Dims>([&](size_t axis) KERNFIT_LAMBDA_INLINE {
    sums[axis] = Window<Width>::load(windows.coefficients[axis] + place);
  });
  while (place > first) {
    place -= kMaxWindowWidth;
    unrolled<Dims>([&](size_t axis) KERNFIT_LAMBDA_INLINE {
      sums[axis] = fma(sums[axis], located.offsets[axis][i],
                       Window<Width>::load(windows.coefficients[axis] + place));
    });
  }
  unrolled<Dims>([&](size_t axis) KERNFIT_LAMBDA_INLINE { sums[axis].store(out[axis]); });
}

template <size_t Dims>
KERNFIT_INLINE double* corner(const Nodes& nodes, const Located& located, size_t i) {
  double* start = nodes.data;
  unrolled<Dims>([&](size_t axis) KERNFIT_LAMBDA_INLINE {
    start += static_cast<size_t>(located.cells[axis][i]) * nodes.strides[axis];
  });
  return start;
}

/// Calls `body(width, dims)` with both as constants.
template <class Body>
void with_shape(size_t width, size_t dims, Body body) {
  const auto with_dims = [&](auto constant_width) {
    if (dims == 2) body(constant_width, std::integral_constant<size_t, 2>{});
    if (dims == 3) body(constant_width, std::integral_constant<size_t, 3>{});
  };
  if (width == 8) with_dims(std::integral_constant<size_t, 8>{});
  if (width == 12) with_dims(std::integral_constant<size_t, 12>{});
  if (width == 16) with_dims(std::integral_constant<size_t, 16>{});
}

/// Points go in groups, a column at a time: the nodes under one window fill most of the first
/// cache.
constexpr size_t kGroup = 32;

/// A window times a point's values in Woven columns, node by node. `values` has rows of kStage.
template <size_t Width, size_t Woven>
KERNFIT_INLINE void weave(const double* window, const double* values, double* out) {
  for (size_t k = 0; k < Width; ++k) {
    for (size_t c = 0; c < Woven; ++c) out[k * Woven + c] = window[k] * values[c * kStage];
  }
}

template <size_t Width, size_t Woven, size_t Dims>
KERNFIT_INLINE void spread_point(const double (&window)[Dims][kMaxWindowWidth],
                                 const double* values, double* start, const Nodes& nodes) {
  using Row = Window<Woven * Width>;
  alignas(64) double woven[Row::kSize]{};
  weave<Width, Woven>(window[Dims - 1], values, woven);
  const Row last = Row::load(woven);
  for (size_t plane = 0; plane < (Dims == 3 ? Width : 1); ++plane) {
    const Row scaled = Dims == 3 ? last * window[0][plane] : last;
    double* row = start + plane * nodes.strides[0];
    unrolled<Width>([&](size_t k) KERNFIT_LAMBDA_INLINE {
      fma(scaled, window[Dims - 2][k], Row::load(row)).store(row);
      row += nodes.strides[Dims - 2];
    });
  }
}

/// Points that share their other cells, and are within these cells along the last axis, are mates.
constexpr size_t kSlip = 4;

/// How many points from i on, and before `end`, are its mates.
KERNFIT_INLINE size_t count_mates(const Located& located, size_t i, size_t end) {
  const auto& cells = located.cells;
  size_t next = i + 1;
  while (next < end && cells[0][next] == cells[0][i] && cells[1][next] == cells[1][i] &&
         static_cast<size_t>(cells[2][next]) / kSlip == static_cast<size_t>(cells[2][i]) / kSlip)
    ++next;
  return next - i;
}

/// Stores limit one point at a time in three dimensions, so mates are added up in registers.
/// `cells` are theirs along the last axis, and `start` is the first one's corner.
template <size_t Width, size_t Woven>
void spread_mates(const double (*window)[3][kMaxWindowWidth], const std::int32_t* cells,
                  size_t count, const double* values, double* start, const Nodes& nodes) {
  using Part = Window<Width + kSlip>;
  constexpr size_t kParts = (Woven * (Width + kSlip) + Part::kSize - 1) / Part::kSize;
  constexpr size_t kRows = kWidth / 2;
  alignas(64) double last[kGroup][kParts * Part::kSize];
  alignas(64) double across[kGroup][kMaxWindowWidth];
  for (size_t i = 0; i < count; ++i) {
    for (size_t part = 0; part < kParts; ++part) Part::all(0).store(last[i] + part * Part::kSize);
    weave<Width, Woven>(window[i][2], values + i,
                        last[i] + static_cast<size_t>(cells[i]) % kSlip * Woven);
  }
  start -= static_cast<size_t>(cells[0]) % kSlip * Woven;
  const size_t stride = nodes.strides[1];
  for (size_t plane = 0; plane < Width; ++plane) {
    for (size_t i = 0; i < count; ++i)
      (Window<Width>::load(window[i][1]) * window[i][0][plane]).store(across[i]);
    for (size_t k = 0; k < Width; k += kRows) {
      for (size_t at = 0; at < kParts * Part::kSize; at += Part::kSize) {
        double* rows = start + plane * nodes.strides[0] + k * stride + at;
        Part sums[kRows];
        unrolled<kRows>([&](size_t r)
                            KERNFIT_LAMBDA_INLINE { sums[r] = Part::load(rows + r * stride); });
        for (size_t i = 0; i < count; ++i) {
          const Part row = Part::load(last[i] + at);
          unrolled<kRows>([&](size_t r) KERNFIT_LAMBDA_INLINE {
            sums[r] = fma(row, across[i][k + r], sums[r]);
          });
        }
        unrolled<kRows>([&](size_t r) KERNFIT_LAMBDA_INLINE { sums[r].store(rows + r * stride); });
      }
    }
  }
}

template <size_t Width, size_t Woven, size_t Dims>
void spread_points(const Windows& windows, const Located& located, const double* values,
                   const Nodes nodes) {
  alignas(64) double window[kGroup][Dims][kMaxWindowWidth];
  for (size_t first = 0; first < located.count; first += kGroup) {
    const size_t count = located.count - first < kGroup ? located.count - first : kGroup;
    for (size_t i = 0; i < count; ++i)
      evaluate_windows<Width>(windows, 0, located, first + i, window[i]);
    for (size_t array = 0; array < nodes.columns / Woven; ++array) {
      for (size_t i = 0, mates = 1; i < count; i += mates) {
        const double* own = values + array * Woven * kStage + first + i;
        double* start = corner<Dims>(nodes, located, first + i) + array * nodes.column_stride;
        if constexpr (Dims == 3) {
          mates = count_mates(located, first + i, first + count);
          if (mates > 1) {
            spread_mates<Width, Woven>(window + i, located.cells[2] + first + i, mates, own, start,
                                       nodes);
          }
        }
        if (mates == 1) spread_point<Width, Woven>(window[i], own, start, nodes);
      }
    }
  }
}

inline void spread(const Windows& windows, const Located& located, const double* values,
                   const Nodes& nodes) {
  with_shape(windows.width, nodes.dims, [&](auto width, auto dims) {
    if (nodes.strides[dims - 1] == 2)
      return spread_points<width, 2, dims>(windows, located, values, nodes);
    spread_points<width, 1, dims>(windows, located, values, nodes);
  });
}

/// The sum of Width rows, `stride` apart, times the window; in two chains to hide latency.
template <size_t Width>
KERNFIT_INLINE Window<Width> contract(const double* rows, size_t stride, const double* window) {
  Window<Width> sums[2];
  unrolled<Width>([&](size_t k) KERNFIT_LAMBDA_INLINE {
    const auto row = Window<Width>::load(rows);
    sums[k % 2] = k < 2 ? row * window[k] : fma(row, window[k], sums[k % 2]);
    rows += stride;
  });
  return sums[0] + sums[1];
}

/// One column's moments at one query, from its windows of each order. A plain sum has only one.
template <size_t Width, bool IsPlain, size_t Dims>
KERNFIT_INLINE void gather_point(const double (*window)[Dims][kMaxWindowWidth], const double* start,
                                 const Nodes& nodes, const Gather& task, bool is_first,
                                 double* out) {
  // Indexed by the exponents of the axes contracted so far.
  alignas(64) double planes[Width][kMaxWindowWidth];
  alignas(64) double lines[kMaxOrder + 1][kMaxOrder + 1][kMaxWindowWidth];
  const size_t order = IsPlain ? 0 : (is_first ? task.order : task.rest_order);
  for (size_t a = 0; a <= order; ++a) {
    if constexpr (Dims == 2) {
      contract<Width>(start, nodes.strides[0], window[a][0]).store(lines[a][0]);
    } else {
      for (size_t plane = 0; plane < Width; ++plane) {
        contract<Width>(start + plane * nodes.strides[0], nodes.strides[1], window[a][1])
            .store(planes[plane]);
      }
      for (size_t b = 0; a + b <= order; ++b) {
        contract<Width>(planes[0], kMaxWindowWidth, window[b][0]).store(lines[b][a]);
      }
    }
  }
  const size_t n_terms = IsPlain ? 1 : (is_first ? task.n_terms : task.n_rest_terms);
  for (size_t term = 0; term < n_terms; ++term) {
    constexpr std::uint16_t kZeros[Dims]{};
    const std::uint16_t* exponents = IsPlain ? kZeros : task.exponents + term * Dims;
    out[term * task.stride] = xsimd::reduce_add(
        lane_products(Window<Width>::load(lines[exponents[0]][Dims == 3 ? exponents[1] : 0]),
                      Window<Width>::load(window[exponents[Dims - 1]][Dims - 1])));
  }
}

template <size_t Width, bool IsPlain, size_t Dims>
void gather_points(const Windows& windows, const Located& located, const Nodes nodes,
                   const Gather task) {
  alignas(64) double window[kGroup][Dims][kMaxWindowWidth];
  const size_t orders = IsPlain ? 1 : task.order + 1;
  // In two dimensions all columns fit the cache, and moments leave no latency to hide.
  const size_t group = Dims == 2 && !IsPlain ? 1 : kGroup / orders;
  for (size_t first = 0; first < located.count; first += group) {
    const size_t count = located.count - first < group ? located.count - first : group;
    for (size_t i = 0; i < count; ++i) {
      for (size_t a = 0; a < orders; ++a)
        evaluate_windows<Width>(windows, a, located, first + i, window[i * orders + a]);
    }
    double* out = task.moments + first;
    for (size_t column = 0; column < nodes.columns; ++column) {
      for (size_t i = 0; i < count; ++i) {
        gather_point<Width, IsPlain>(
            window + i * orders,
            corner<Dims>(nodes, located, first + i) + column * nodes.column_stride, nodes, task,
            column == 0, out + i);
      }
      out += (column == 0 ? task.n_terms : task.n_rest_terms) * task.stride;
    }
  }
}

inline void gather(const Windows& windows, const Located& located, const Nodes& nodes,
                   const Gather& task) {
  with_shape(windows.width, nodes.dims, [&](auto width, auto dims) {
    if (task.order == 0) return gather_points<width, true, dims>(windows, located, nodes, task);
    gather_points<width, false, dims>(windows, located, nodes, task);
  });
}

inline void look_up_bounds(const Lookup& shared_lookup) {
  const Lookup lookup = shared_lookup;
  for (size_t i = 0; i < lookup.count; i += Lanes::kSize) {
    const Lanes errors = Lanes::look_up(lookup.near_errors, lookup.places + i) + lookup.far_error;
    const Lanes least = lookup.least_floors == nullptr
                            ? Lanes::all(0)
                            : Lanes::look_up(lookup.least_floors, lookup.places + i);
    errors.store(lookup.errors + i);
    max(abs(Lanes::load(lookup.sums + i)) - errors, least).store(lookup.floors + i);
  }
}

inline void convolve(const double* in, size_t step, const double* taps, size_t n_taps, size_t count,
                     double* out) {
  using Line = Vectors<kWidth == 8 ? 4 : 8>;
  for (size_t i = 0; i < count; i += Line::kSize) {
    Line sum = Line::all(0);
    for (size_t k = 0; k < n_taps; ++k) sum = fma(Line::load(in + i + k * step), taps[k], sum);
    sum.store(out + i);
  }
}

}  // namespace
}  // namespace kernfit::simd
