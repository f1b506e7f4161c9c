#pragma once

#include <array>
#include <functional>

#include "index/index.hpp"

namespace kernfit {

/// Tells the rows inside a closed box of up to three columns from those outside.
class BoxTest {
 public:
  static constexpr size_t kBatch = 512;
  enum class Side : std::uint8_t { inside, outside };

  BoxTest(size_t dims, const std::array<double, 3>& low, const std::array<double, 3>& high);

  /// Of up to kBatch rows, numbered from `first`, writes those on one side and returns their count.
  size_t find(const double* rows, size_t count, Side side, Row first, Row* out) const;

 private:
  /// Rows whose values share one word of bits. The box is repeated for each.
  static constexpr size_t kChunk = 16;

  size_t dims_;
  std::array<double, 3 * kChunk> low_{}, high_{};
  std::array<Row, 3 * kChunk> row_of_{};
  std::uint64_t first_values_ = 0;
};

/// Moves the rows to keep to the front, in order, and returns their number.
using Sift = std::function<size_t(std::span<Row>)>;

/// The rows outside a box of up to three columns, in order, in one quick pass. `sift`, if given,
/// sees them a few hundred at a time, on many threads.
std::vector<Row> rows_outside(const Index& index, const std::array<double, 3>& low,
                              const std::array<double, 3>& high, Team& team, const Sift& sift = {});

}  // namespace kernfit
