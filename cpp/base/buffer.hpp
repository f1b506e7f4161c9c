#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <new>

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

/// Asks the system to back a large allocation with huge pages, which makes first use cheaper.
void advise_huge_pages(void* start, size_t bytes);

/// An array that starts uninitialised, on a cache line. Vector loads may run kSlack entries over.
template <class T>
class Buffer {
 public:
  static constexpr size_t kSlack = 32;

  Buffer() = default;
  explicit Buffer(size_t size)
      : owner_(std::make_unique_for_overwrite<T[]>(size + kSlack + kLine / sizeof(T))),
        size_(size) {
    void* start = owner_.get();
    size_t space = (size + kSlack) * sizeof(T) + kLine;
    data_ = static_cast<T*>(std::align(kLine, (size + kSlack) * sizeof(T), start, space));
    advise_huge_pages(data_, size * sizeof(T));
    std::fill_n(data_ + size, kSlack, T{});
  }
  Buffer(size_t size, T value) : Buffer(size) { std::fill_n(data_, size, value); }

  /// Makes room for `size` entries; the contents are lost if it has to grow.
  T* hold(size_t size) {
    if (size > size_ || data_ == nullptr) *this = Buffer(size + std::min<size_t>(size, 4096));
    return data_;
  }

  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] T* data() { return data_; }
  [[nodiscard]] const T* data() const { return data_; }
  T& operator[](size_t i) { return data_[i]; }
  const T& operator[](size_t i) const { return data_[i]; }

 private:
  static constexpr size_t kLine = 64;
  std::unique_ptr<T[]> owner_;
  T* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace kernfit
