#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <limits>
#include <memory>
#include <new>
#include <type_traits>
#include <vector>

namespace kernfit {

using std::size_t;

/// A row's number. Samples and query sets have fewer than kMaxRows rows.
using Row = std::uint32_t;
inline constexpr size_t kMaxRows = size_t{1} << 31U;
inline constexpr Row kNoRow = std::numeric_limits<Row>::max();

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kRounding = std::numeric_limits<double>::epsilon() / 2;

constexpr size_t ceil_div(size_t a, size_t b) { return (a + b - 1) / b; }
constexpr size_t round_up(size_t a, size_t b) { return ceil_div(a, b) * b; }
constexpr double square(double x) { return x * x; }
constexpr double real(size_t n) { return static_cast<double>(n); }

/// Asks for values that will soon be read, where the CPU could not guess them.
inline void prefetch([[maybe_unused]] const double* values, [[maybe_unused]] size_t count) {
#ifdef __GNUC__
  for (size_t i = 0; i < count; i += 8) __builtin_prefetch(values + i);
  __builtin_prefetch(values + count - 1);
#endif
}

/// The rows of each item, one list after another.
template <class Item, class RowsOf = std::identity>
std::vector<Row> joined(const std::vector<Item>& items, RowsOf rows_of = {}) {
  std::vector<Row> rows;
  size_t size = 0;
  for (const Item& item : items) size += std::invoke(rows_of, item).size();
  rows.reserve(size);
  for (const Item& item : items) {
    const auto& some = std::invoke(rows_of, item);
    rows.insert(rows.end(), some.begin(), some.end());
  }
  return rows;
}

/// Uninitialised memory that starts on a cache line. Where the system has huge pages, a large
/// allocation is made of whole ones, since a first use of small pages costs more than filling them.
class Memory {
 public:
  Memory() = default;
  explicit Memory(size_t bytes);

  [[nodiscard]] void* start() const { return start_; }

 private:
  std::unique_ptr<std::byte[]> owner_;
  void* start_ = nullptr;
};

/// An array that starts uninitialised, on a cache line. Vector loads may run kSlack entries over.
template <class T>
class Buffer {
 public:
  static constexpr size_t kSlack = 32;

  Buffer() = default;
  explicit Buffer(size_t size) : memory_((size + kSlack) * sizeof(T)), size_(size) {
    std::fill_n(data() + size, kSlack, T{});
  }
  Buffer(size_t size, T value) : Buffer(size) { std::fill_n(data(), size, value); }

  /// Makes room for `size` entries; the contents are lost if it has to grow.
  T* hold(size_t size) {
    if (size > size_ || data() == nullptr) *this = Buffer(size + std::min<size_t>(size, 4096));
    return data();
  }

  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] T* data() { return static_cast<T*>(memory_.start()); }
  [[nodiscard]] const T* data() const { return static_cast<const T*>(memory_.start()); }
  T& operator[](size_t i) { return data()[i]; }
  const T& operator[](size_t i) const { return data()[i]; }

 private:
  static_assert(std::is_trivial_v<T>);
  Memory memory_;
  size_t size_ = 0;
};

}  // namespace kernfit
