#pragma once

#include <array>
#include <vector>

#include "base/team.hpp"
#include "simd/loops.hpp"

namespace kernfit::gauss {

using Extent = std::array<size_t, simd::kMaxLatticeDims>;

/// The nodes or cells from `begin` and before `end` on each axis.
struct Bounds {
  Extent begin, end;
};

/// One array of zeros per value column, over one to three axes. Rows are padded for vector loads.
class Volume {
 public:
  Volume() = default;
  /// With `woven` above 1 that many columns share an array, node by node, and the volume can only
  /// be spread to and absorbed.
  Volume(size_t dims, const Extent& shape, size_t columns, Team& team, size_t woven = 1);

  /// Of the same shape, and keeping the same nodes.
  [[nodiscard]] Volume zeros_like(Team& team) const;

  [[nodiscard]] const Extent& shape() const { return shape_; }
  [[nodiscard]] size_t stride(size_t axis) const { return nodes_.strides[axis]; }
  [[nodiscard]] size_t size() const { return data_.size(); }
  [[nodiscard]] const simd::Nodes& nodes() const { return nodes_; }
  /// The c-th array.
  [[nodiscard]] double* column(size_t c) const { return nodes_.data + c * nodes_.column_stride; }

  /// Adds `part`, with its first node at `corner`, as far as it fits; and clears it.
  void absorb(Volume& part, const Extent& corner);

  /// From now on, only these nodes will be read once every axis has been convolved.
  void keep(const Bounds& nodes) { kept_ = nodes; }
  /// Sets this to `source` (which may be itself) convolved along an axis, or adds that. Axes go in
  /// order: on this one and those before it, nodes that are not kept are left as they are.
  void convolve(const Volume& source, size_t axis, const std::vector<double>& taps, bool adds,
                Team& team);

 private:
  Extent shape_{1, 1, 1};
  Bounds kept_{};
  size_t woven_ = 1;
  Buffer<double> data_;
  simd::Nodes nodes_{};
};

}  // namespace kernfit::gauss
