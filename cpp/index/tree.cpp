#include "index/tree.hpp"

#include <array>
#include <bit>
#include <cmath>

namespace kernfit {
namespace {

constexpr double kCostPerPass = 4;  // nanoseconds per coordinate
constexpr size_t kEnoughParts = 16;

}  // namespace

Tree::Tree(const Strided& source, size_t size, const std::vector<double>& scale, Team& team)
    : points_(size, scale.size()),
      boxes_(2 * scale.size() * n_nodes()),
      leaf_boxes_(2 * scale.size() * root().leaves),
      leaf_ids_(root().leaves) {
  const Cut cut = choose_cut(source, root(), scale);
  const std::vector<size_t> bins = Sorter(points_, team).fill(source, cut.axis);
  const double cost = real(size * dims()) * kCostPerPass;
  const auto each = [&](size_t count, double passes, const auto& body) {
    team.run(count, passes * cost, [&](Items& items) {
      Sorter sorter(points_, team);
      for (size_t item = 0; items.next(item);) body(item, sorter);
    });
  };

  if (dims() == 1) {
    each(bins.size() - 1, 2, [&](size_t k, Sorter& sorter) { sorter.sort(bins[k], bins[k + 1]); });
  } else if (!root().is_leaf()) {
    each(bins.size() - 1, 0.1, [&](size_t k, Sorter& sorter) {
      sorter.rough_sort(bins[k], bins[k + 1], cut.axis, part_size(root(), cut));
    });
    std::vector<Node> parts = nodes_at(root(), cut.levels);
    while (parts.size() < kEnoughParts && parts.back().leaves > 100) {
      std::vector<Cut> cuts(parts.size());
      each(parts.size(), 1,
           [&](size_t k, Sorter& sorter) { cuts[k] = order(parts[k], scale, sorter); });
      std::vector<Node> finer;
      for (size_t k = 0; k < parts.size(); ++k) {
        for (const Node node : nodes_at(parts[k], cuts[k].levels)) finer.push_back(node);
      }
      parts = finer;
    }
    each(parts.size(), 3, [&](size_t k, Sorter& sorter) { split(parts[k], 0, scale, sorter); });
  }
  bottom_up(team, real(dims()), [&](Node node) { find_box(node); });
}

std::vector<Tree::Node> Tree::nodes_at(Node node, size_t depth) {
  std::vector<Node> nodes;
  const auto collect = [&](const auto& self, Node part, size_t levels) -> void {
    if (levels == 0 || part.is_leaf()) return nodes.push_back(part);
    self(self, part.left(), levels - 1);
    self(self, part.right(), levels - 1);
  };
  collect(collect, node, depth);
  return nodes;
}

/// One ordering serves several levels: as many as the widest axis would get from halving the widest
/// at each level, or half of that where it is many, so that later cuts can follow the data.
Tree::Cut Tree::choose_cut(const Strided& source, Node node,
                           const std::vector<double>& scale) const {
  if (dims() == 1 || node.is_leaf()) return {.axis = 0, .levels = 0};
  const size_t skip = ceil_div(end(node) - begin(node), node.leaves > 64 ? 64 : 24);
  constexpr size_t kRivals = 8;
  std::array<double, kRivals> widths{};
  Cut cut{.axis = 0, .levels = 0};
  for (size_t axis = 0; axis < dims(); ++axis) {
    double low = kInfinity;
    double high = -kInfinity;
    for (size_t i = begin(node); i < end(node); i += skip) {
      low = std::min(low, source.at(i, axis));
      high = std::max(high, source.at(i, axis));
    }
    double width = (high - low) * scale[axis];
    if (width > widths[0]) {
      cut.axis = axis;
      std::swap(width, widths[0]);
    }
    double& narrowest = *std::min_element(widths.begin() + 1, widths.end());
    narrowest = std::max(narrowest, width);
  }
  for (auto level = std::bit_width(node.leaves - 1); level > 0; --level) {
    const auto widest = std::ranges::max_element(widths);
    cut.levels += widest == widths.begin() ? 1 : 0;
    *widest /= 2;
  }
  if (cut.levels > 3) cut.levels = std::min<size_t>((cut.levels + 1) / 2, 5);
  return cut;
}

size_t Tree::part_size(Node node, Cut cut) const { return (end(node) - begin(node)) >> cut.levels; }

Tree::Cut Tree::order(Node node, const std::vector<double>& scale, Sorter& sorter) {
  const Strided own{
      .data = points_.column(0), .row_step = 1, .axis_step = points_.stride(), .rows = nullptr};
  const Cut cut = choose_cut(own, node, scale);
  sorter.rough_sort(begin(node), end(node), cut.axis, part_size(node, cut));
  return cut;
}

void Tree::split(Node node, size_t ordered_levels, const std::vector<double>& scale,
                 Sorter& sorter) {
  if (node.is_leaf()) return;
  if (ordered_levels == 0) ordered_levels = order(node, scale, sorter).levels;
  split(node.left(), ordered_levels - 1, scale, sorter);
  split(node.right(), ordered_levels - 1, scale, sorter);
}

void Tree::find_box(Node node) {
  double* box = &boxes_[2 * dims() * node.id];
  for (size_t axis = 0; axis < dims(); ++axis) {
    const double* x = points_.column(axis);
    if (dims() == 1) {
      box[0] = x[begin(node)];
      box[1] = x[end(node) - 1];
    } else if (node.is_leaf()) {
      std::tie(box[axis], box[dims() + axis]) = range_of(x + begin(node), end(node) - begin(node));
    } else {
      box[axis] = std::min(low(node.left())[axis], low(node.right())[axis]);
      box[dims() + axis] = std::max(high(node.left())[axis], high(node.right())[axis]);
    }
    if (!node.is_leaf()) continue;
    leaf_boxes_[2 * axis * root().leaves + node.first_leaf] = box[axis];
    leaf_boxes_[(2 * axis + 1) * root().leaves + node.first_leaf] = box[dims() + axis];
    leaf_ids_[node.first_leaf] = node.id;
  }
}

}  // namespace kernfit
