#pragma once

#include <array>
#include <vector>

#include "base/team.hpp"
#include "simd/loops.hpp"

namespace kernfit::gauss {

using Extent = std::array<size_t, simd::kMaxLatticeDims>;

/// One array of zeros per value column, over one to three axes. Rows are padded for vector loads.
class Volume {
 public:
  Volume() = default;
  /// With `woven` above 1 that many columns share an array, node by node, and the volume can only
  /// be spread to and absorbed.
  Volume(size_t dims, const Extent& shape, size_t columns, Team& team, size_t woven = 1);

  [[nodiscard]] const Extent& shape() const { return shape_; }
  [[nodiscard]] size_t stride(size_t axis) const { return nodes_.strides[axis]; }
  [[nodiscard]] size_t size() const { return data_.size(); }
  [[nodiscard]] const simd::Nodes& nodes() const { return nodes_; }
  /// The c-th array.
  [[nodiscard]] double* column(size_t c) const { return nodes_.data + c * nodes_.column_stride; }

  /// Adds `part`, with its first node at `corner`, as far as it fits; and clears it.
  void absorb(Volume& part, const Extent& corner);

  /// Sets this to `source` (which may be itself) convolved along an axis, or adds that.
  void convolve(const Volume& source, size_t axis, const std::vector<double>& taps, bool adds,
                Team& team);

 private:
  Extent shape_{1, 1, 1};
  size_t woven_ = 1;
  Buffer<double> data_;
  simd::Nodes nodes_{};
};

}  // namespace kernfit::gauss
