#include "engines/gauss/layout.hpp"

#include <cmath>

#include "base/tuning.hpp"
#include "engines/gauss/terrain.hpp"

namespace kernfit::gauss {
namespace {

constexpr size_t kLeastSample = 512;
constexpr size_t kMostSample = 4096;
/// By the number of columns.
constexpr std::array kRowsPerSampled{512.0, 64.0, 128.0};
/// Fewer points of the sample are more likely part of a tail than a cluster.
constexpr size_t kLeastCluster = 4;
/// In standard deviations. A query that a nearer cut leaves out would have to search the core.
constexpr double kClearOfCore = 16;
constexpr size_t kMaxRegions = 64;
constexpr size_t kMaxDepth = 60;

double rough_median(std::span<const Point> points, size_t axis) {
  std::array<double, 31> some{};
  const size_t count = std::min(some.size(), points.size());
  for (size_t k = 0; k < count; ++k) some[k] = points[k * points.size() / count][axis];
  std::nth_element(some.data(), &some[count / 2], some.data() + count);
  return some[count / 2];
}

/// Chooses regions by cutting the box of a sample, wherever that costs less than one lattice.
class Planner {
 public:
  struct Choice {
    std::vector<Region> regions;
    double lattices = 0, spreading = 0, queries = 0;  // nanoseconds
    double memory = 0;                                // doubles
  };

  Planner(const Sources& sources, const Terms& terms, const Design& design, size_t n_queries)
      : sources_(sources),
        shape_(design.shape()),
        dims_(sources.dims()),
        size_(real(sources.size())),
        n_queries_(real(n_queries)) {
    const double columns = real(sources.columns());
    const double rows = real(terms.first_row(sources.columns()));
    const double taps = real(2 * shape_.half_taps);
    const double under_window = std::pow(real(shape_.width), real(dims_));
    // Fitted to `python -m bench.plan`.
    if (dims_ == 1) {
      per_node_ = 25 * (rows + columns) + 0.3 * taps * columns;
      per_point_ = 2 + 1.2 * columns;
      per_query_ = 2 + 2.5 * rows;
      memory_per_node_ = simd::kCellPowers * (rows + 3 * columns);
    } else {
      per_node_ = columns * real(dims_) * (2 + 0.09 * taps);
      per_point_ = 14 + 0.13 * under_window * columns;
      const double passes =
          real(terms.order() + 1) + (columns - 1) * real(terms.degrees()[terms.size(1) - 1] + 1);
      per_query_ = 14 * real(terms.order() + 1) + 0.08 * under_window * passes + 3 * rows;
      memory_per_node_ = columns * (dims_ == 2 ? 1.75 : 1.375);
    }
    per_pair_ = 0.9 + 0.12 * rows;
    per_stray_ = 70 + 100 * rows + 300 * real(dims_ - 1);
    // Peak memory may be four times the inputs and outputs, plus 200 MB.
    most_memory_ = 2.2e7 + 2.5 * size_ * (real(dims_) + columns);
    for (size_t axis = 0; axis < dims_; ++axis) {
      data_.low[axis] = sources.index->low()[axis];
      data_.high[axis] = sources.index->high()[axis];
      is_narrow_[axis] = NarrowAxis::applies(sources, axis, terms.order());
    }
  }

  [[nodiscard]] double most_memory() const { return most_memory_; }

  Choice choose() {
    Region everywhere;
    everywhere.low.fill(-kInfinity);
    everywhere.high.fill(kInfinity);
    Choice whole = with_lattice(data_, everywhere, 1);
    const bool fits = whole.memory <= most_memory_;
    // A search cannot pay if the lattice is a small part of the work.
    if (fits && whole.lattices < 0.5 * (whole.spreading + whole.queries) + 3e5) return whole;

    // A small share of what the work itself costs.
    const auto affordable =
        static_cast<size_t>((size_ + n_queries_) / kRowsPerSampled.at(dims_ - 1));
    std::vector<Point> sample =
        sample_of(sources_, std::clamp(affordable, kLeastSample, kMostSample));
    share_each_ = 1 / real(sample.size());
    for (;; lattice_price_ *= 4) {
      Choice choice = best(sample, everywhere, 0);
      if (choice.regions.size() > kMaxRegions) continue;
      // The sample misses the tails, whose queries then need a search.
      return fits && total(whole) < 1.3 * total(choice) ? whole : choice;
    }
  }

 private:
  [[nodiscard]] double total(const Choice& choice) const {
    return lattice_price_ * choice.lattices + choice.spreading + choice.queries;
  }

  /// One lattice over a box, grown within `limits` to take in the tails that a sample misses.
  [[nodiscard]] Choice with_lattice(const Region& box, const Region& limits, double share) const {
    Region region{.share = share};
    double nodes = 1;
    for (size_t axis = 0; axis < dims_; ++axis) {
      const double unit = deviation(sources_, axis);
      const double margin = (dims_ == 3 ? 1.5 : 8.5) * unit;
      const double growth = (dims_ == 3 ? 0.1 : 0.25) * (box.high[axis] - box.low[axis]);
      region.low[axis] =
          std::max(std::max(box.low[axis] - growth, data_.low[axis]) - margin, limits.low[axis]);
      region.high[axis] =
          std::min(std::min(box.high[axis] + growth, data_.high[axis]) + margin, limits.high[axis]);
      const auto [low, high] = with_halo(sources_, region, data_, axis);
      nodes *= (is_narrow_[axis] ? 0 : (high - low) / unit / shape_.step) + real(shape_.width + 2);
    }
    // Past the cache, rows are ordered by tile and nodes come from memory.
    const bool is_large = dims_ > 1 && nodes * real(sources_.columns()) > tuning::kCachedSize;
    const double ordering = is_large ? 15 : 0;
    return {.regions = {region},
            .lattices = 3e4 + nodes * per_node_ * (is_large ? 1.5 : 1),
            .spreading = size_ * (share * (per_point_ + ordering) + 2),
            .queries = n_queries_ * (share * (per_query_ + ordering) + 2),
            .memory = nodes * memory_per_node_};
  }

  [[nodiscard]] Cut cut(std::span<const Point> points, const Region& box, size_t widest) const {
    // Points near a cut are spread on both sides of it, which only one column does cheaply.
    if (const auto valley = dims_ > 1 ? find_valley(points, box.low, box.high) : std::nullopt)
      return *valley;
    // Halfway from the median to the farther end, which peels off tails and leaves the core whole.
    const double median = rough_median(points, widest);
    const bool peels_top = box.high[widest] - median >= median - box.low[widest];
    const double halfway = median / 2 + (peels_top ? box.high[widest] : box.low[widest]) / 2;
    const double clear = (dims_ == 3 ? 0 : kClearOfCore) * deviation(sources_, widest);
    return {widest,
            peels_top ? std::max(halfway, median + clear) : std::min(halfway, median - clear)};
  }

  [[nodiscard]] Choice best(std::span<Point> points, const Region& limits, size_t depth) const {
    Region box;
    for (size_t axis = 0; axis < dims_; ++axis)
      std::tie(box.low[axis], box.high[axis]) =
          range_of(points.size(), [=](size_t i) { return points[i][axis]; });
    const double share = real(points.size()) * share_each_;
    Choice lattice = with_lattice(box, limits, share);
    const bool is_possible = lattice.memory <= most_memory_ && points.size() >= kLeastCluster;

    const auto width = [&](size_t axis) {
      return (box.high[axis] - box.low[axis]) / deviation(sources_, axis);
    };
    size_t widest = 0;
    double in_reach = size_ * share;
    for (size_t axis = 0; axis < dims_; ++axis) {
      widest = width(axis) > width(widest) ? axis : widest;
      in_reach *= std::min(16 / width(axis), 2.0);
    }
    // A point alone in the sample says nothing about its neighbours.
    const double pairs = n_queries_ * share * (points.size() > 1 ? in_reach : 1);
    // Without a lattice, the points that the queries reach go into a tree.
    Choice choice{.spreading = std::min(size_ * share, pairs) * 20 * real(dims_),
                  .queries = n_queries_ * share * per_stray_ + pairs * per_pair_};
    // Cuts could save only the nodes.
    const bool has_few_nodes =
        is_possible && lattice_price_ * lattice.lattices < 0.05 * total(lattice);
    if (has_few_nodes || width(widest) <= 13 || points.size() <= 8 || depth == kMaxDepth)
      return is_possible && total(lattice) < total(choice) ? lattice : choice;
    const auto [axis, middle] = cut(points, box, widest);
    const auto upper =
        std::ranges::partition(points, [&](const Point& point) { return point[axis] < middle; });
    if (!upper.empty() && upper.size() < points.size()) {
      Region below = limits;
      Region above = limits;
      below.high[axis] = above.low[axis] = middle;
      choice = best(points.first(points.size() - upper.size()), below, depth + 1);
      const Choice other = best(upper, above, depth + 1);
      choice.regions.insert(choice.regions.end(), other.regions.begin(), other.regions.end());
      choice.lattices += other.lattices;
      choice.spreading += other.spreading;
      choice.queries += other.queries;
      choice.memory += other.memory;
    }
    return is_possible && total(lattice) < total(choice) ? lattice : choice;
  }

  const Sources& sources_;
  const Design::Shape& shape_;
  size_t dims_;
  double size_, n_queries_;
  double per_node_, per_point_, per_query_, per_pair_, per_stray_, memory_per_node_, most_memory_;
  double share_each_ = 1, lattice_price_ = 1;
  Region data_;
  std::array<bool, simd::kMaxLatticeDims> is_narrow_{};
};

}  // namespace

std::pair<double, double> with_halo(const Sources& sources, const Region& region,
                                    const Region& points, size_t axis) {
  const double halo = kHalo * deviation(sources, axis);
  const double low = region.low[axis];
  const double high = region.high[axis];
  return {std::clamp(points.low[axis], low - halo, low),
          std::clamp(points.high[axis], high, high + halo)};
}

Layout lay_out(const Sources& sources, const Terms& terms, const Design& design, size_t n_queries) {
  Planner planner(sources, terms, design, n_queries);
  Planner::Choice choice = planner.choose();
  // Each region passes on the queries that it cannot answer, so the fullest goes first.
  std::ranges::stable_sort(choice.regions, std::greater{}, &Region::share);
  return {&design, std::move(choice.regions), choice.lattices + choice.spreading,
          choice.queries / real(n_queries), choice.memory / planner.most_memory()};
}

}  // namespace kernfit::gauss
