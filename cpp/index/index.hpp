#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "base/lazy.hpp"
#include "index/tree.hpp"

namespace kernfit {

/// The points, by row, and the tree over them once some sum has needed it.
/// Safe to use from many threads.
class Index {
 public:
  /// Copies the rows, unless it is given an `owner` that keeps them alive and unchanged.
  Index(const double* rows, size_t size, size_t dims, std::shared_ptr<const void> owner,
        Team& team);

  /// Shares the points, but not the tree.
  Index(const Index& other)
      : size_(other.size_),
        dims_(other.dims_),
        rows_(other.rows_),
        owner_(other.owner_),
        low_(other.low_),
        high_(other.high_),
        is_finite_(other.is_finite_) {}

  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] size_t dims() const { return dims_; }
  [[nodiscard]] const double* row(size_t i) const { return rows_ + i * dims_; }
  [[nodiscard]] const std::vector<double>& low() const { return low_; }
  [[nodiscard]] const std::vector<double>& high() const { return high_; }
  [[nodiscard]] bool is_finite() const { return is_finite_; }

  /// A column's distinct values in order; empty if they are more than a hundred.
  [[nodiscard]] std::span<const double> few_values(size_t axis) const;

  /// One tree serves every bandwidth whose columns are in about the same proportion.
  std::shared_ptr<const Tree> tree(const std::vector<double>& bandwidth, Team& team) const;
  [[nodiscard]] bool has_tree(const std::vector<double>& bandwidth) const;

 private:
  size_t size_, dims_;
  const double* rows_;
  std::shared_ptr<const void> owner_;
  std::vector<double> low_, high_;
  bool is_finite_ = true;

  Lazy<std::vector<std::vector<double>>> few_values_;
  mutable std::mutex mutex_;
  mutable std::vector<double> tree_scale_;
  mutable std::shared_ptr<const Tree> tree_;
};

/// The scale of a Tree for this bandwidth: the columns' proportions, as powers of two.
std::vector<double> tree_scale(const std::vector<double>& bandwidth);

/// Row k of an even sample of `count` from `size` rows, jittered so that no period hides in it.
inline size_t sampled_row(size_t k, size_t count, size_t size) {
  const size_t first = k * size / count;
  const std::uint64_t noise = (k + 1) * 0x9E3779B97F4A7C15U >> 32U;
  return first + static_cast<size_t>(noise * ((k + 1) * size / count - first) >> 32U);
}

}  // namespace kernfit
