#pragma once

/// Power moments by cell, in one column: for the Gauss transform and for grids.

#include "simd/lanes.hpp"

namespace kernfit::simd {
namespace {

using Powers = Vectors<kCellPowers / kWidth>;

template <size_t Bit>
struct HasBit {
  static constexpr bool get(size_t lane, size_t /*size*/) { return (lane >> Bit & 1U) != 0; }
};

/// The powers 1, t, t^2 and so on of some offsets. Lane k multiplies together the squarings of t
/// that the bits of k name.
class OffsetPowers {
 public:
  explicit OffsetPowers(const Located& located) {
    for (size_t i = 0; i < located.count; i += Lanes::kSize) {
      Lanes t = Lanes::load(located.offsets[0] + i);
      for (double* row : squarings_) {
        t.store(row + i);
        t = t * t;
      }
    }
  }

  [[nodiscard]] KERNFIT_INLINE Powers of(size_t i) const {
    constexpr size_t kBitsOfLane = kWidth == 8 ? 3 : kWidth / 2;
    Batch first = factor<0>(i);
    if constexpr (kBitsOfLane > 1) first *= factor<1>(i);
    if constexpr (kBitsOfLane > 2) first *= factor<2>(i);
    return Powers::from([&](size_t k) KERNFIT_LAMBDA_INLINE {
      return k == 0 ? first : first *= Batch(squarings_[kBitsOfLane % 3][i]);
    });
  }

 private:
  template <size_t Bit>
  [[nodiscard]] KERNFIT_INLINE Batch factor(size_t i) const {
    constexpr auto kMask = xsimd::make_batch_bool_constant<double, HasBit<Bit>, Batch::arch_type>();
    return xsimd::select(kMask, Batch(squarings_[Bit][i]), Batch(1.0));
  }

  alignas(64) double squarings_[3][kStage];
};

/// Columns from FirstMass on also add up their absolute values.
template <size_t FirstMass>
void add_powers_and_mass(const Located& located, const double* values, size_t n_columns,
                         const Cells& cells) {
  with_small_constant(n_columns, [&](auto columns) {
    const OffsetPowers offsets(located);
    const std::int32_t* places = located.cells[0];
    const double* value = values;
    const Cells out = cells;
    for (size_t i = 0, count = located.count; i < count; ++i) {
      const Powers powers = offsets.of(i);
      const size_t first = static_cast<size_t>(places[i]) * columns;
      for (size_t column = 0; column < columns; ++column) {
        const double v = value[column * kStage + i];
        double* cell = out.powers + (first + column) * kCellPowers;
        fma(powers, v, Powers::load(cell)).store(cell);
        if (column + 1 > FirstMass) out.mass[first + column] += xsimd::abs(v);
      }
    }
  });
}

inline void add_powers(const Located& located, const double* values, size_t columns,
                       const Cells& cells) {
  if (cells.mass == nullptr) return add_powers_and_mass<SIZE_MAX>(located, values, columns, cells);
  if (cells.leads_with_weights) return add_powers_and_mass<1>(located, values, columns, cells);
  add_powers_and_mass<0>(located, values, columns, cells);
}

inline void evaluate_powers(const Located& located, const double* cells, size_t n_rows, double* out,
                            size_t stride) {
  with_small_constant(n_rows, [&](auto rows) {
    const OffsetPowers offsets(located);
    const size_t count = located.count;
    // A vector of queries at a time, so that one pass adds up the lanes of them all.
    for (size_t first = 0; first < count; first += kWidth) {
      Powers powers[kWidth];
      const double* cell[kWidth];
      unrolled<kWidth>([&](size_t k) KERNFIT_LAMBDA_INLINE {
        const size_t i = first + k < count ? first + k : first;
        powers[k] = offsets.of(i);
        cell[k] = cells + static_cast<size_t>(located.cells[0][i]) * rows * kCellPowers;
      });
      for (size_t row = 0; row < rows; ++row) {
        Batch sums[kWidth];
        unrolled<kWidth>([&](size_t k) KERNFIT_LAMBDA_INLINE {
          sums[k] = lane_products(Powers::load(cell[k] + row * kCellPowers), powers[k]);
        });
        xsimd::haddp(sums).store_unaligned(out + row * stride + first);
      }
    }
  });
}

}  // namespace
}  // namespace kernfit::simd
