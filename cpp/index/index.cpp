#include "index/index.hpp"

#include <cmath>
#include <numeric>
#include <stdexcept>

#include "simd/dispatch.hpp"

namespace kernfit {

Index::Index(const double* rows, size_t size, size_t dims, std::shared_ptr<const void> owner,
             Team& team)
    : size_(size),
      dims_(dims),
      rows_(rows),
      owner_(std::move(owner)),
      low_(dims, kInfinity),
      high_(dims, -kInfinity) {
  if (size == 0 || dims == 0 || size >= kMaxRows) {
    throw std::invalid_argument(
        "the data need a column, a row, and fewer rows than the limit of 2^31");
  }
  double* copy = nullptr;
  if (owner_ == nullptr) {
    const auto buffer = std::make_shared<Buffer<double>>(size * dims);
    rows_ = copy = buffer->data();
    owner_ = buffer;
  }
  const size_t period = std::lcm(dims, simd::kLanes);
  std::mutex mutex;
  team.for_ranges(size * dims, round_up(1U << 17U, period), 0.7, [&](size_t begin, size_t end) {
    Buffer<double> low(period, kInfinity);
    Buffer<double> high(period, -kInfinity);
    const bool is_finite = simd::loops().copy_and_bound(rows + begin, end - begin, period,
                                                        copy == nullptr ? nullptr : copy + begin,
                                                        low.data(), high.data());
    const std::scoped_lock lock(mutex);
    is_finite_ = is_finite_ && is_finite;
    for (size_t k = 0; k < period; k += dims) {
      for (size_t axis = 0; axis < dims; ++axis) {
        low_[axis] = std::min(low_[axis], low[k + axis]);
        high_[axis] = std::max(high_[axis], high[k + axis]);
      }
    }
  });
}

std::span<const double> Index::few_values(size_t axis) const {
  constexpr size_t kFew = 100;
  const auto find = [&] {
    auto columns = std::make_unique<std::vector<std::vector<double>>>(dims_);
    for (size_t j = 0; j < dims_; ++j) {
      std::vector<double>& values = (*columns)[j];
      for (size_t i = 0; i < size_ && values.size() <= kFew; ++i) {
        const double x = row(i)[j];
        const auto place = std::ranges::lower_bound(values, x);
        if (place == values.end() || *place != x) values.insert(place, x);
      }
      if (values.size() > kFew) values.clear();
    }
    return columns;
  };
  return few_values_.get(find)[axis];
}

std::shared_ptr<const Tree> Index::tree(const std::vector<double>& bandwidth, Team& team) const {
  std::vector<double> scale = tree_scale(bandwidth);
  const std::scoped_lock lock(mutex_);
  if (scale != tree_scale_) {
    const Strided source{.data = row(0), .row_step = dims_, .axis_step = 1, .rows = nullptr};
    tree_ = std::make_shared<const Tree>(source, size_, scale, team);
    tree_scale_ = std::move(scale);
  }
  return tree_;
}

bool Index::has_tree(const std::vector<double>& bandwidth) const {
  const std::scoped_lock lock(mutex_);
  return tree_scale(bandwidth) == tree_scale_;
}

std::vector<double> tree_scale(const std::vector<double>& bandwidth) {
  std::vector<double> scale(bandwidth.size(), 1);
  for (size_t axis = 1; axis < scale.size(); ++axis) {
    const double octaves = std::round(std::log2(bandwidth[0]) - std::log2(bandwidth[axis]));
    scale[axis] = std::exp2(std::clamp(octaves, -1000.0, 1000.0));
  }
  return scale;
}

}  // namespace kernfit
