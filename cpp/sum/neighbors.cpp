#include "sum/neighbors.hpp"

#include <cmath>

#include "engines/weighted_tree.hpp"

namespace kernfit {
namespace {

/// How far beyond the farthest point a window reaches when there is no next one.
constexpr double kJustBeyond = 1 + 1e-6;

/// One thread's searches. Queries come in spatial order, so the last answer guides the next.
class Search {
 public:
  Search(const WeightedTree& points, size_t k)
      : points_(points), sources_(points.sources()), k_(k) {}

  double stretch_squared(const double* query, size_t own) {
    query_ = query;
    own_ = own;
    for (double reach = 1.3 * last_;; reach = std::max(2 * reach, next_gap_)) {
      found_.clear();
      n_found_ = 0;
      next_gap_ = kInfinity;
      collect(points_.tree().root(), reach);
      if (n_found_ < k_ && next_gap_ < kInfinity) continue;
      const double kth = last_ = kth_distance();
      double beyond = kInfinity;
      for (const auto& [distance, count] : found_)
        beyond = distance > kth ? std::min(beyond, distance) : beyond;
      if (beyond < kInfinity) return beyond;
      if (next_gap_ == kInfinity) return kth > 0 ? kth * square(kJustBeyond) : 1;
    }
  }

 private:
  /// Rounded as the kernels round it, so that the point that sets the window is exactly on its
  /// edge.
  [[nodiscard]] double distance_squared(const simd::Run& run, size_t i) const {
    double total = 0;
    for (size_t axis = 0; axis < sources_.dims(); ++axis) {
      total += square((run.coordinates[axis * run.stride + i] - query_[axis]) /
                      sources_.bandwidth[axis]);
    }
    return total;
  }

  void collect(Tree::Node node, double reach) {
    if (!points_.has_mass(node)) return;
    const double gap = points_.gap_squared(node, {query_, query_});
    if (gap > reach * (1 + 1e-12)) {
      next_gap_ = std::min(next_gap_, gap);
      return;
    }
    const Tree& tree = points_.tree();
    const simd::Run run = points_.points(node);
    const bool is_tied = sources_.weights == nullptr && points_.is_tied(node);
    if (is_tied) {
      add(distance_squared(run, 0),
          run.count - (own_ >= run.position && own_ < tree.end(node) ? 1 : 0), reach);
    } else if (node.is_leaf()) {
      for (size_t i = 0; i < run.count; ++i)
        add(distance_squared(run, i), run.values[i] > 0 && run.position + i != own_ ? 1 : 0, reach);
    } else {
      collect(node.left(), reach);
      collect(node.right(), reach);
    }
  }

  void add(double distance, size_t count, double reach) {
    if (count == 0) return;
    if (distance > reach) {
      next_gap_ = std::min(next_gap_, distance);
      return;
    }
    found_.emplace_back(distance, count);
    n_found_ += count;
  }

  /// The farthest, if there are fewer than k.
  double kth_distance() {
    if (found_.empty()) return 0;
    if (n_found_ == found_.size()) {
      const auto kth = found_.begin() + static_cast<std::ptrdiff_t>(std::min(k_, n_found_) - 1);
      std::ranges::nth_element(found_, kth, {}, &std::pair<double, size_t>::first);
      return kth->first;
    }
    std::ranges::sort(found_);
    size_t i = 0;
    for (size_t seen = found_[0].second; seen < k_ && i + 1 < found_.size();)
      seen += found_[++i].second;
    return found_[i].first;
  }

  const WeightedTree& points_;
  const Sources& sources_;
  size_t k_, own_ = kNoRow, n_found_ = 0;
  const double* query_ = nullptr;
  double last_ = 0, next_gap_ = 0;
  std::vector<std::pair<double, size_t>> found_;
};

}  // namespace

std::vector<double> Neighbors::stretch_squared(const Queries& queries, Team& team) const {
  std::vector<double> stretch(queries.size);
  if (queries.size == 0) return stretch;
  const WeightedTree& points = points_.get([&] {
    return std::make_unique<WeightedTree>(sources_.index->tree(sources_.bandwidth, team), sources_,
                                          0, team);
  });
  const auto tree = tree_of(queries, {}, points.sources().bandwidth, team);
  const size_t grain = std::clamp<size_t>(200'000 / k_, 1, 256);
  team.for_ranges(queries.size, grain, 500 + 30 * real(k_), [&](size_t begin, size_t end) {
    Search search(points, k_);
    Buffer<double> space;
    for (const Row& id : std::span(tree->points().rows() + begin, end - begin)) {
      const size_t own = queries.leaves_out ? points.position_of(queries.own_row(id)) : kNoRow;
      stretch[id] = search.stretch_squared(queries.rows(&id, 0, 1, space), own);
    }
  });
  return stretch;
}

}  // namespace kernfit
