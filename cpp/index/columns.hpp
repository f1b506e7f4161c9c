#pragma once

#include <vector>

#include "base/team.hpp"
#include "math/reduce.hpp"
#include "simd/loops.hpp"

namespace kernfit {

/// Points stored by column, with the row that each came from, to be put in some spatial order.
class Columns {
 public:
  Columns(size_t size, size_t dims)
      : size_(size),
        dims_(dims),
        stride_(round_up(size, simd::kMaxWidth) + simd::kPadding),
        data_(stride_ * dims),
        rows_(size) {
    for (size_t axis = 0; axis < dims; ++axis)
      std::fill(column(axis) + size, column(axis) + stride_, kInfinity);
  }

  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] size_t dims() const { return dims_; }
  [[nodiscard]] size_t stride() const { return stride_; }
  [[nodiscard]] const double* column(size_t axis) const { return data_.data() + axis * stride_; }
  [[nodiscard]] double* column(size_t axis) { return data_.data() + axis * stride_; }
  [[nodiscard]] const Row* rows() const { return rows_.data(); }
  [[nodiscard]] Row* rows() { return rows_.data(); }

 private:
  size_t size_, dims_, stride_;
  Buffer<double> data_;
  Buffer<Row> rows_;
};

/// Where points are before they are ordered. Null `rows` stands for 0, 1, 2 and so on.
struct Strided {
  const double* data;
  size_t row_step, axis_step;
  const Row* rows;

  [[nodiscard]] double at(size_t i, size_t axis) const {
    return data[i * row_step + axis * axis_step];
  }
};

/// Orders ranges of a Columns by counting into bins. One per thread; holds only scratch space.
class Sorter {
 public:
  Sorter(Columns& columns, Team& team) : columns_(columns), team_(team) {}

  /// Fills the columns from `source`, in bins along `axis`, on all threads. Returns where each bin
  /// starts, and then the end.
  std::vector<size_t> fill(const Strided& source, size_t axis);

  /// Sorts a range of points that have one column.
  void sort(size_t begin, size_t end) { refine(begin, end, 0, 0, 0); }

  /// Orders a range by `axis` well enough to cut it into parts of `part` points. What lies
  /// on the wrong side of a cut is a small share of a part.
  void rough_sort(size_t begin, size_t end, size_t axis, size_t part) {
    refine(begin, end, axis, std::max<size_t>(part / 8, 4), 0);
  }

 private:
  void refine(size_t begin, size_t end, size_t axis, size_t tolerance, size_t depth);
  void compare_sort(size_t begin, size_t end, size_t axis);
  void insertion_sort(size_t begin, size_t end);
  void move_to_places(size_t begin, size_t count);

  Columns& columns_;
  Team& team_;
  Buffer<Row> places_, spare_rows_;
  Buffer<double> spare_;
  std::vector<std::vector<Row>> starts_;
};

}  // namespace kernfit
