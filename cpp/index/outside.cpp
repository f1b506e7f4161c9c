#include "index/outside.hpp"

#include <bit>

#include "simd/dispatch.hpp"

namespace kernfit {
namespace {

/// Rows whose values share one word of bits, and such chunks in a batch.
constexpr size_t kChunk = 16;
constexpr size_t kChunks = 32;
constexpr size_t kGrain = size_t{1} << 16U;

/// A box, repeated for each row of a chunk.
class Tester {
 public:
  Tester(const Index& index, const std::array<double, 3>& low, const std::array<double, 3>& high)
      : index_(index), dims_(index.dims()) {
    for (size_t k = 0; k < kChunk * dims_; ++k) {
      low_.at(k) = low.at(k % dims_);
      high_.at(k) = high.at(k % dims_);
      row_of_.at(k) = static_cast<Row>(k / dims_);
      if (k % dims_ == 0) first_values_ |= std::uint64_t{1} << k;
    }
  }

  /// Writes those of up to a batch of rows that are outside, and returns their number.
  size_t find(size_t first, size_t count, Row* out) const {
    const size_t whole = count / kChunk;
    std::array<std::uint64_t, kChunks> outside{};
    simd::loops().find_outside(index_.row(first), whole, kChunk * dims_, low_.data(), high_.data(),
                               outside.data());
    for (size_t k = 0; k < count % kChunk * dims_; ++k) {
      const double x = index_.row(first + whole * kChunk)[k];
      if (x < low_[k] || x > high_[k]) outside[whole] |= std::uint64_t{1} << k;
    }
    size_t found = 0;
    for (const std::uint64_t by_value : outside) {
      // One bit for each row, in the place of its first value.
      std::uint64_t bits = by_value;
      for (size_t axis = 1; by_value != 0 && axis < dims_; ++axis) bits |= by_value >> axis;
      for (bits &= first_values_; bits != 0; bits &= bits - 1)
        out[found++] = static_cast<Row>(first) + row_of_[std::countr_zero(bits)];
      first += kChunk;
    }
    return found;
  }

 private:
  const Index& index_;
  size_t dims_;
  std::array<double, 3 * kChunk> low_{}, high_{};
  std::array<Row, 3 * kChunk> row_of_{};
  std::uint64_t first_values_ = 0;
};

}  // namespace

std::vector<Row> rows_outside(const Index& index, const std::array<double, 3>& low,
                              const std::array<double, 3>& high, Team& team, const Sift& sift) {
  const Tester tester(index, low, high);
  std::vector<std::vector<Row>> found(ceil_div(index.size(), kGrain));
  team.for_ranges(index.size(), kGrain, real(index.dims()), [&](size_t begin, size_t end) {
    std::vector<Row>& rows = found[begin / kGrain];
    std::array<Row, kChunks * kChunk> batch{};
    for (size_t first = begin; first < end; first += batch.size()) {
      size_t count = tester.find(first, std::min(batch.size(), end - first), batch.data());
      if (sift) count = sift(std::span(batch).first(count));
      rows.insert(rows.end(), batch.data(), batch.data() + count);
    }
  });
  return joined(found);
}

}  // namespace kernfit
