#pragma once

/// Power moments by cell, in one column: for the Gauss transform and for grids.

#include "simd/lanes.hpp"

namespace kernfit::simd {
namespace {

/// The powers 1, t, t^2 and so on of a vector of offsets, each offset's in vectors of their own.
template <size_t Parts = kCellPowers / kWidth>
class OffsetPowers {
 public:
  explicit KERNFIT_INLINE OffsetPowers(const double* offsets) {
    unrolled<Parts * kWidth>([&](size_t k) KERNFIT_LAMBDA_INLINE {
      rows_[k] = k == 0   ? Batch(1.0)
                 : k == 1 ? Batch::load_unaligned(offsets)
                          : rows_[k / 2] * rows_[k - k / 2];
    });
    unrolled<Parts>([&](size_t part) KERNFIT_LAMBDA_INLINE { transpose(rows_ + part * kWidth); });
  }

  [[nodiscard]] KERNFIT_INLINE Vectors<Parts> of(size_t lane) const {
    return Vectors<Parts>::from([&](size_t part)
                                    KERNFIT_LAMBDA_INLINE { return rows_[part * kWidth + lane]; });
  }

 private:
  Batch rows_[Parts * kWidth];
};

/// The first Ones columns are all 1. Those from FirstMass on also add up their absolute values.
template <size_t Parts, size_t Ones, size_t FirstMass, class Columns>
void add_powers_and_mass(const Located& located, const double* values, Columns columns,
                         const Cells cells) {
  const auto add = [&](size_t first, size_t count) KERNFIT_LAMBDA_INLINE {
    const OffsetPowers<Parts> offsets(located.offsets[0] + first);
    unrolled<kWidth>([&](size_t lane) KERNFIT_LAMBDA_INLINE {
      if (lane >= count) return;
      const Vectors<Parts> powers = offsets.of(lane);
      const size_t place = static_cast<size_t>(located.cells[0][first + lane]) * columns;
      double* cell = cells.powers + place * kCellPowers;
      if (Ones > 0) (Vectors<Parts>::load(cell) + powers).store(cell);
      for (size_t column = Ones; column < columns; ++column) {
        const double value = values[(column - Ones) * kStage + first + lane];
        double* sums = cell + column * kCellPowers;
        fma(powers, value, Vectors<Parts>::load(sums)).store(sums);
        if (column + 1 > FirstMass) cells.mass[place + column] += xsimd::abs(value);
      }
    });
  };
  const size_t count = located.count;
  const size_t whole = count / kWidth * kWidth;
  for (size_t first = 0; first < whole; first += kWidth) add(first, kWidth);
  if (whole < count) add(whole, count - whole);
}

/// Whether the points fill whole vectors, and all have one cell.
inline bool is_one_run(const Located& located) {
  const std::int32_t* cells = located.cells[0];
  if (located.count == 0 || located.count % kWidth != 0 || cells[located.count - 1] != cells[0])
    return false;
  std::int32_t differences = 0;
  for (size_t i = 0; i < located.count; ++i) differences |= cells[i] ^ cells[0];
  return differences == 0;
}

/// Sorted points come in runs, whose additions to one cell would wait for each other in memory.
inline void add_run(const Located& located, const Values& values, const Cells& cells) {
  const size_t ones = values.omits_ones ? 1 : 0;
  for (size_t column = 0; column < values.columns; ++column) {
    auto sums = Vectors<kCellPowers>::all(0);
    Batch mass(0.0);
    for (size_t i = 0; i < located.count; i += kWidth) {
      const Batch offsets = Batch::load_unaligned(located.offsets[0] + i);
      Batch term = column < ones
                       ? Batch(1.0)
                       : Batch::load_unaligned(values.rows + (column - ones) * kStage + i);
      mass += xsimd::abs(term);
      unrolled<kCellPowers>([&](size_t k) KERNFIT_LAMBDA_INLINE {
        sums.part[k] += term;
        term *= offsets;
      });
    }
    const size_t place = static_cast<size_t>(located.cells[0][0]) * values.columns + column;
    unrolled<kCellPowers>([&](size_t k) KERNFIT_LAMBDA_INLINE {
      cells.powers[place * kCellPowers + k] += xsimd::reduce_add(sums.part[k]);
    });
    if (cells.mass != nullptr) cells.mass[place] += xsimd::reduce_add(mass);
  }
}

inline void add_powers(const Located& located, const Values& values, const Cells& cells) {
  if (is_one_run(located)) return add_run(located, values, cells);
  constexpr size_t kAll = kCellPowers / kWidth;
  const auto add = [&]<size_t Ones>(std::integral_constant<size_t, Ones>, auto columns) {
    if (cells.mass != nullptr && cells.leads_with_weights) {
      add_powers_and_mass<kAll, Ones, 1>(located, values.rows, columns, cells);
    } else if (cells.mass != nullptr) {
      add_powers_and_mass<kAll, Ones, 0>(located, values.rows, columns, cells);
    } else if (2 * cells.wanted_powers > kCellPowers) {
      add_powers_and_mass<kAll, Ones, SIZE_MAX>(located, values.rows, columns, cells);
    } else {
      add_powers_and_mass<(kAll + 1) / 2, Ones, SIZE_MAX>(located, values.rows, columns, cells);
    }
  };
  with_small_constant(values.columns, [&](auto columns) {
    if (values.omits_ones) return add(std::integral_constant<size_t, 1>{}, columns);
    add(std::integral_constant<size_t, 0>{}, columns);
  });
}

inline void evaluate_powers(const Located& located, const double* cells, size_t n_rows, double* out,
                            size_t stride) {
  using Powers = Vectors<kCellPowers / kWidth>;
  with_small_constant(n_rows, [&](auto rows) {
    const size_t count = located.count;
    // A vector of queries at a time, so that one pass adds up the lanes of them all.
    for (size_t first = 0; first < count; first += kWidth) {
      const OffsetPowers offsets(located.offsets[0] + first);
      const double* cell[kWidth];
      unrolled<kWidth>([&](size_t k) KERNFIT_LAMBDA_INLINE {
        const size_t i = first + k < count ? first + k : first;
        cell[k] = cells + static_cast<size_t>(located.cells[0][i]) * rows * kCellPowers;
      });
      for (size_t row = 0; row < rows; ++row) {
        Batch sums[kWidth];
        unrolled<kWidth>([&](size_t k) KERNFIT_LAMBDA_INLINE {
          sums[k] = lane_products(Powers::load(cell[k] + row * kCellPowers), offsets.of(k));
        });
        xsimd::haddp(sums).store_unaligned(out + row * stride + first);
      }
    }
  });
}

}  // namespace
}  // namespace kernfit::simd
