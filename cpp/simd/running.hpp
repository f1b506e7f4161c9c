#pragma once

/// Running moments over sorted points, for the sweep.

#include "simd/lanes.hpp"

namespace kernfit::simd {
namespace {

/// A vector of queries meets the next few points at once, so no query waits for another's search.
inline void place_cut(const double* x, size_t first, const double* queries, size_t count,
                      double cut, std::uint32_t* places) {
  using One = Vectors<1>;
  constexpr size_t kStep = 2 * kWidth;
  static_assert(kStep <= kPadding);
  for (size_t j = 0; j < count; j += kWidth) {
    const double last = queries[(j + kWidth < count ? j + kWidth : count) - 1];
    const One query = min(One::load(queries + j), last);
    One found = One::all(static_cast<double>(first));
    for (size_t passed = kStep; passed == kStep; first += passed) {
      One before = One::all(0);
      unrolled<kStep>([&](size_t k) KERNFIT_LAMBDA_INLINE {
        before = before + if_above(One::all(cut), x[first + k] - query, 1.0);
      });
      found = found + before;
      // The last query's count again, by a shorter chain, since the next step waits for it.
      passed = 0;
      for (const Batch& gap : (Vectors<kStep / kWidth>::load(x + first) - last).part)
        passed += xsimd::count(gap < cut);
    }
    store_whole(found, places + j);
  }
}

/// kWidth of the products value * t^power, which are listed column by column.
class Features {
 public:
  Features(const Piece& piece, size_t first) : t_(piece.t), carried_(piece.scratch) {
    for (size_t k = 0; k < kWidth; ++k) starts_[k] = k == 0 ? carried_ : nullptr;
    for (size_t c = 0; c < piece.columns; ++c) {
      if (const size_t k = first_of(piece, c) - first; k < kWidth)
        starts_[k] = piece.values + c * piece.size;
    }
  }

  /// The number of a column's first product.
  static size_t first_of(const Piece& piece, size_t column) {
    return first_moment(piece, column) + column * (piece.n_powers - 1);
  }
  static size_t first_moment(const Piece& piece, size_t column) {
    return column == 0 ? 0 : piece.n_terms + (column - 1) * piece.n_rest_terms;
  }

  /// A vector for each of kWidth points. Leaves the next power for the next set of features.
  [[nodiscard]] KERNFIT_INLINE Vectors<kWidth> at(size_t i) const {
    const Batch t = Batch::load_unaligned(t_ + i);
    Batch next(0.0);
    auto features = Vectors<kWidth>::from([&](size_t k) KERNFIT_LAMBDA_INLINE {
      const Batch feature = starts_[k] == nullptr ? next : Batch::load_unaligned(starts_[k] + i);
      next = feature * t;
      return feature;
    });
    next.store_unaligned(carried_ + i);
    transpose(features.part);
    return features;
  }

 private:
  const double* t_;
  double* carried_;
  const double* starts_[kWidth];
};

/// Writes each query's sums of kWidth features, to rows of `totals`. With the features in the
/// lanes, a running sum takes one addition per point, and a query two loads.
inline void total_features(const Piece& piece, const Features features, double* totals) {
  double* suffixes = piece.scratch + piece.size;
  double* prefixes = suffixes + (piece.n_left + 1) * kWidth;
  Batch sum(0.0);
  sum.store_unaligned(suffixes + piece.n_left * kWidth);
  sum.store_unaligned(prefixes);
  for (size_t end = piece.n_left; end > 0; end -= kWidth) {
    const auto points = features.at(end - kWidth);
    unrolled<kWidth>([&](size_t k) KERNFIT_LAMBDA_INLINE {
      (sum += points.part[kWidth - 1 - k]).store_unaligned(suffixes + (end - 1 - k) * kWidth);
    });
  }
  sum = Batch(0.0);
  for (size_t i = 0; i < piece.n_right; i += kWidth) {
    const auto points = features.at(piece.n_left + i);
    unrolled<kWidth>([&](size_t k) KERNFIT_LAMBDA_INLINE {
      (sum += points.part[k]).store_unaligned(prefixes + (i + k + 1) * kWidth);
    });
  }
  auto cores = Vectors<kWidth>::all(0);
  for (size_t i = piece.n_left + piece.n_right; i < piece.size; i += kWidth)
    cores = cores + features.at(i);
  Batch core(0.0);
  for (const Batch& part : cores.part) core += part;

  const std::uint32_t first_begin = piece.begins[0];
  const std::uint32_t first_end = piece.ends[0];
  for (size_t j = 0; j < piece.count; j += kWidth) {
    auto sums = Vectors<kWidth>::from([&](size_t k) KERNFIT_LAMBDA_INLINE {
      return Batch::load_unaligned(suffixes + (piece.begins[j + k] - first_begin) * kWidth) +
             Batch::load_unaligned(prefixes + (piece.ends[j + k] - first_end) * kWidth) + core;
    });
    transpose(sums.part);
    unrolled<kWidth>([&](size_t k) KERNFIT_LAMBDA_INLINE {
      sums.part[k].store_unaligned(totals + k * piece.stride + j);
    });
  }
}

inline void add_piece(const Piece& shared_piece) {
  using One = Vectors<1>;
  const Piece piece = shared_piece;
  const size_t stride = piece.stride;
  for (size_t first = 0; first < Features::first_of(piece, piece.columns); first += kWidth)
    total_features(piece, Features(piece, first), piece.totals + first * stride);
  for (size_t c = 0; c < piece.columns; ++c) {
    for (size_t a = 0; a < (c == 0 ? piece.n_terms : piece.n_rest_terms); ++a) {
      const double* totals = piece.totals + (Features::first_of(piece, c) + a) * stride;
      double* moments = piece.moments + (Features::first_moment(piece, c) + a) * stride;
      for (size_t j = 0; j < piece.count; j += kWidth) {
        One sum = One::load(moments + j);
        for (size_t r = j; r < piece.n_powers * stride; r += stride)
          sum = fma(One::load(piece.coefficients + r), One::load(totals + r), sum);
        sum.store(moments + j);
      }
    }
  }
}

}  // namespace
}  // namespace kernfit::simd
