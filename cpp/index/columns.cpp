#include "index/columns.hpp"

#include <cmath>
#include <numeric>
#include <utility>

#include "math/bins.hpp"

namespace kernfit {
namespace {

constexpr size_t kMaxDepth = 8;
constexpr size_t kInsertionSize = 24;

}  // namespace

std::vector<size_t> Sorter::fill(const Strided& source, size_t axis) {
  const size_t size = columns_.size();
  const size_t dims = columns_.dims();
  const size_t n_bins = std::clamp<size_t>(size / 4, 2, 512);
  const size_t n_chunks = std::clamp<size_t>(size >> 15U, 1, 64);
  const size_t grain = ceil_div(size, n_chunks);
  // The range of a sample, so that outliers cannot crowd everything else into one bin.
  const size_t skip = ceil_div(size, 256);
  const auto [low, high] =
      range_of(source.data + axis * source.axis_step, size / skip, skip * source.row_step);
  const Bins bins(low, high, n_bins);

  Buffer<std::uint16_t> keys(size);
  std::vector<Row> places(n_chunks * n_bins);
  team_.for_ranges(size, grain, 2, [&](size_t begin, size_t end) {
    Row* counts = &places[begin / grain * n_bins];
    for (size_t i = begin; i < end; ++i)
      keys[i] = static_cast<std::uint16_t>(bins.of(source.at(i, axis)));
    for (size_t i = begin; i < end; ++i) ++counts[keys[i]];
  });
  std::vector<size_t> starts(n_bins + 1, size);
  for (size_t bin = 0, total = 0; bin < n_bins; ++bin) {
    starts[bin] = total;
    for (size_t chunk = 0; chunk < n_chunks; ++chunk) {
      total += std::exchange(places[chunk * n_bins + bin], static_cast<Row>(total));
    }
  }
  team_.for_ranges(size, grain, 4 * real(dims), [&, source](size_t begin, size_t end) {
    Row* next = &places[begin / grain * n_bins];
    Row* rows = columns_.rows();
    double* out = columns_.column(0);
    const size_t stride = columns_.stride();
    for (size_t i = begin; i < end; ++i) {
      const size_t place = next[keys[i]]++;
      rows[place] = source.rows == nullptr ? static_cast<Row>(i) : source.rows[i];
      for (size_t j = 0; j < dims; ++j) out[j * stride + place] = source.at(i, j);
    }
  });
  return starts;
}

void Sorter::refine(size_t begin, size_t end, size_t axis, size_t tolerance, size_t depth) {
  const size_t count = end - begin;
  if (count <= std::max<size_t>(tolerance, 1)) return;
  const bool is_exact = tolerance == 0;
  if (is_exact && count <= kInsertionSize) return insertion_sort(begin, end);
  if (depth == kMaxDepth) return compare_sort(begin, end, axis);
  if (count > size_t{1} << 16U) team_.check();
  const double* x = columns_.column(axis) + begin;
  const auto [low, high] = range_of(x, count);
  if (low == high) return;

  const size_t n_bins = is_exact ? (count < 20000 ? 2 * count : 1024)
                                 : std::clamp<size_t>(8 * count / tolerance, 8, 1024);
  const Bins bins(low, high, n_bins);
  starts_.resize(kMaxDepth);
  std::vector<Row>& ends = starts_[depth];
  ends.assign(n_bins, 0);
  Row* places = places_.hold(count);
  for (size_t i = 0; i < count; ++i) places[i] = bins.of(x[i]);
  for (size_t i = 0; i < count; ++i) ++ends[places[i]];
  Row fullest = 0;
  for (Row total = 0; Row& bin : ends) {
    fullest = std::max(fullest, bin);
    total += std::exchange(bin, total);
  }
  for (size_t i = 0; i < count; ++i) places[i] = ends[places[i]]++;
  move_to_places(begin, count);

  const size_t allowed = is_exact ? kInsertionSize : tolerance;
  for (size_t bin = 0, start = 0; fullest > allowed && bin < n_bins; start = ends[bin++]) {
    if (ends[bin] - start > allowed)
      refine(begin + start, begin + ends[bin], axis, tolerance, depth + 1);
  }
  if (is_exact) insertion_sort(begin, end);
}

void Sorter::move_to_places(size_t begin, size_t count) {
  const auto move = [&](auto* data, auto* spare) {
    for (size_t i = 0; i < count; ++i) spare[places_[i]] = data[i];
    std::copy_n(spare, count, data);
  };
  for (size_t axis = 0; axis < columns_.dims(); ++axis) {
    move(columns_.column(axis) + begin, spare_.hold(count));
  }
  move(columns_.rows() + begin, spare_rows_.hold(count));
}

void Sorter::compare_sort(size_t begin, size_t end, size_t axis) {
  const size_t count = end - begin;
  const double* x = columns_.column(axis) + begin;
  Row* order = spare_rows_.hold(count);
  std::iota(order, order + count, Row{0});
  std::stable_sort(order, order + count, [&](Row a, Row b) { return x[a] < x[b]; });
  Row* places = places_.hold(count);
  for (size_t i = 0; i < count; ++i) places[order[i]] = static_cast<Row>(i);
  move_to_places(begin, count);
}

void Sorter::insertion_sort(size_t begin, size_t end) {
  double* x = columns_.column(0);
  Row* rows = columns_.rows();
  for (size_t i = begin + 1; i < end; ++i) {
    const double value = x[i];
    if (x[i - 1] <= value) continue;
    const Row row = rows[i];
    size_t place = i;
    for (; place > begin && x[place - 1] > value; --place) {
      x[place] = x[place - 1];
      rows[place] = rows[place - 1];
    }
    x[place] = value;
    rows[place] = row;
  }
}

}  // namespace kernfit
