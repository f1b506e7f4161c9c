#include "engines/gauss/volume.hpp"

#include "simd/dispatch.hpp"

namespace kernfit::gauss {

namespace {

using simd::kLanes;

/// Neighbouring lines of nodes, `stride` from one node to the next, which a buffer holds in rows of
/// `width`.
struct Bundle {
  size_t width, lines, stride;

  void read(const double* nodes, size_t length, double* buffer) const {
    constexpr size_t kAhead = 12;
    if (width == 1) std::copy_n(nodes, length, buffer);
    for (size_t k = 0; width > 1 && k < length; ++k, buffer += width) {
      if (k + kAhead < length) prefetch(nodes + (k + kAhead) * stride, lines);
      std::copy_n(nodes + k * stride, lines, buffer);
      if (lines < width) std::fill(buffer + lines, buffer + width, 0.0);
    }
  }

  void write(const double* buffer, size_t length, bool adds, double* nodes) const {
    const size_t run = width == 1 ? length : lines;
    for (size_t k = 0; k < (width == 1 ? 1 : length); ++k, buffer += width) {
      double* to = nodes + k * stride;
      if (!adds) std::copy_n(buffer, run, to);
      for (size_t i = 0; adds && i < run; ++i) to[i] += buffer[i];
    }
  }
};

}  // namespace

Volume::Volume(size_t dims, const Extent& shape, size_t columns, Team& team, size_t woven)
    : woven_(woven) {
  nodes_.dims = dims;
  nodes_.columns = columns;
  size_t size = woven;
  for (size_t axis = dims; axis-- > 0;) {
    shape_[axis] = shape[axis];
    nodes_.strides[axis] = size;
    // An odd number of cache lines keeps the rows under a window out of each other's cache sets.
    size = (ceil_div(size * shape[axis], 8) | 1U) * 8;
  }
  nodes_.column_stride = size;
  kept_.end = shape_;
  data_ = Buffer<double>(size * columns / woven);
  nodes_.data = data_.data();
  team.for_ranges(data_.size(), 1U << 18U, 1,
                  [&](size_t begin, size_t end) { std::fill(&data_[begin], &data_[end], 0.0); });
}

Volume Volume::zeros_like(Team& team) const {
  Volume zeros(nodes_.dims, shape_, nodes_.columns, team, woven_);
  zeros.kept_ = kept_;
  return zeros;
}

void Volume::absorb(Volume& part, const Extent& corner) {
  const size_t last = nodes_.dims - 1;
  // Rows are numbered by two leading axes, of which those that do not exist have one node.
  std::array<size_t, 2> rows{1, 1};
  size_t offset = 0;
  for (size_t axis = 0; axis <= last; ++axis) {
    if (axis < last) rows[axis] = std::min(part.shape_[axis], shape_[axis] - corner[axis]);
    offset += corner[axis] * stride(axis);
  }
  const size_t length = std::min(part.shape_[last], shape_[last] - corner[last]);
  const size_t woven = part.woven_;
  for (size_t c = 0; c < nodes_.columns; c += woven) {
    double* const source = part.column(c / woven);
    double* const target = column(c) + offset;
    for (size_t i = 0; i < rows[0]; ++i) {
      for (size_t j = 0; j < rows[1]; ++j) {
        double* from = source + i * part.stride(0) + j * part.stride(1);
        for (size_t strand = 0; strand < woven; ++strand) {
          double* to = target + strand * nodes_.column_stride + i * stride(0) + j * stride(1);
          if (i + 1 < rows[0]) prefetch(to + stride(0), length);
          for (size_t k = 0; woven == 1 && k < length; ++k) to[k] += from[k];
          for (size_t k = 0; woven > 1 && k < length; ++k) to[k] += from[k * woven + strand];
        }
        std::fill_n(from, length * woven, 0.0);
      }
    }
  }
}

void Volume::convolve(const Volume& source, size_t axis, const std::vector<double>& taps, bool adds,
                      Team& team) {
  const size_t last = nodes_.dims - 1;
  const size_t half = taps.size() / 2;
  // The lines' nodes that are written, and those that are read.
  const size_t first = kept_.begin[axis];
  const size_t length = kept_.end[axis] - first;
  const size_t before = std::min(half, first);
  const size_t n_read = before + std::min(length + half, shape_[axis] - first);
  // Along the last axis a bundle is one row; along another it is kLanes neighbouring lines.
  const size_t width = axis == last ? 1 : kLanes;
  Extent counts = shape_;
  size_t start = 0;
  for (size_t j = 0; j <= axis; ++j) {
    counts[j] = j < axis ? kept_.end[j] - kept_.begin[j] : 1;
    start += kept_.begin[j] * stride(j);
  }
  counts[last] = ceil_div(counts[last], width);
  const size_t per_column = counts[0] * counts[1] * counts[2];

  const double cost = real(length * width * (taps.size() + 16)) / 16;
  team.for_ranges(per_column * nodes_.columns, ceil_div(1U << 16U, length * width), cost,
                  [&](size_t begin, size_t end) {
                    Buffer<double> in((length + 2 * half) * width + kLanes, 0);
                    Buffer<double> out(length * width + kLanes);
                    double* const read = &in[(half - before) * width];
                    for (size_t bundle = begin; bundle < end; ++bundle) {
                      size_t offset = start + bundle / per_column * nodes_.column_stride;
                      size_t lines = 1;
                      for (size_t j = last + 1, rest = bundle % per_column; j-- > 0;
                           rest /= counts[j]) {
                        offset += rest % counts[j] * (j == last ? width : stride(j));
                        if (j == last)
                          lines = std::min(width, shape_[last] - rest % counts[j] * width);
                      }
                      const Bundle shape{width, lines, stride(axis)};
                      shape.read(source.nodes_.data + offset - before * stride(axis), n_read, read);
                      const bool is_zero =
                          std::all_of(read, read + n_read * width, [](double x) { return x == 0; });
                      if (is_zero && (adds || &source == this)) continue;
                      simd::loops().convolve(in.data(), width, taps.data(), taps.size(),
                                             length * width, out.data());
                      shape.write(out.data(), length, adds, nodes_.data + offset);
                    }
                  });
}

}  // namespace kernfit::gauss
