#include "index/outside.hpp"

#include <bit>

#include "simd/dispatch.hpp"

namespace kernfit {
namespace {

constexpr size_t kGrain = size_t{1} << 16U;

}  // namespace

BoxTest::BoxTest(size_t dims, const std::array<double, 3>& low, const std::array<double, 3>& high)
    : dims_(dims) {
  for (size_t k = 0; k < kChunk * dims_; ++k) {
    low_.at(k) = low.at(k % dims_);
    high_.at(k) = high.at(k % dims_);
    row_of_.at(k) = static_cast<Row>(k / dims_);
    if (k % dims_ == 0) first_values_ |= std::uint64_t{1} << k;
  }
}

size_t BoxTest::find(const double* rows, size_t count, Side side, Row first, Row* out) const {
  const size_t whole = count / kChunk;
  const size_t rest = count % kChunk * dims_;
  std::array<std::uint64_t, kBatch / kChunk> outside{};
  simd::loops().find_outside(rows, whole, kChunk * dims_, low_.data(), high_.data(),
                             outside.data());
  for (size_t k = 0; k < rest; ++k) {
    const double x = rows[whole * kChunk * dims_ + k];
    if (x < low_[k] || x > high_[k]) outside[whole] |= std::uint64_t{1} << k;
  }
  size_t found = 0;
  for (size_t chunk = 0; chunk < ceil_div(count, kChunk); ++chunk, first += kChunk) {
    // One bit for each row, in the place of its first value.
    const std::uint64_t by_value = outside[chunk];
    std::uint64_t bits = by_value;
    for (size_t axis = 1; by_value != 0 && axis < dims_; ++axis) bits |= by_value >> axis;
    if (side == Side::inside)
      bits ^= chunk < whole ? ~std::uint64_t{0} : (std::uint64_t{1} << rest) - 1;
    for (bits &= first_values_; bits != 0; bits &= bits - 1)
      out[found++] = first + row_of_[std::countr_zero(bits)];
  }
  return found;
}

std::vector<Row> rows_outside(const Index& index, const std::array<double, 3>& low,
                              const std::array<double, 3>& high, Team& team, const Sift& sift) {
  const BoxTest box(index.dims(), low, high);
  std::vector<std::vector<Row>> found(ceil_div(index.size(), kGrain));
  team.for_ranges(index.size(), kGrain, real(index.dims()), [&](size_t begin, size_t end) {
    std::vector<Row>& rows = found[begin / kGrain];
    std::array<Row, BoxTest::kBatch> batch{};
    for (size_t first = begin; first < end; first += batch.size()) {
      size_t count = box.find(index.row(first), std::min(batch.size(), end - first),
                              BoxTest::Side::outside, static_cast<Row>(first), batch.data());
      if (sift) count = sift(std::span(batch).first(count));
      rows.insert(rows.end(), batch.data(), batch.data() + count);
    }
  });
  return joined(found);
}

}  // namespace kernfit
