#include "engines/stamp.hpp"

#include <cmath>

#include "engines/grid_axis.hpp"
#include "math/reduce.hpp"

namespace kernfit {
namespace {

using simd::kStage;

constexpr size_t kSample = 64;
/// Bounds the terms of one running sum, and so its rounding.
constexpr size_t kMostPerItem = size_t{1} << 20U;
constexpr size_t kMostItems = 16;

/// How the work is cut. Each item adds a run of points to nodes of its own.
struct Schedule {
  Schedule(const Sources& sources, const Queries& queries)
      : length(queries.axes.back().size()),
        // An odd number of cache lines keeps the rows under a window out of each other's sets.
        row_stride((ceil_div(length, 8) | 1U) * 8),
        column_stride(queries.size / length * row_stride),
        work(real(sources.size()) * cost_per_point(sources, queries)) {
    const double nodes = real(column_stride * sources.columns());
    // Peak memory may be four times the inputs and outputs, plus 200 MB.
    copies =
        (1.5e7 + real(queries.size * sources.columns() + 2 * sources.size() * sources.dims())) /
        nodes;
    const double worthwhile = std::min({work / (10 * nodes + 1e5), copies, real(kMostItems)});
    const auto n_items = std::max<size_t>(static_cast<size_t>(worthwhile) / 2 * 2, 1);
    grain = std::min(ceil_div(sources.size(), n_items), kMostPerItem);
    work += 1.5 * nodes * real(ceil_div(sources.size(), grain));
    rounding = kRounding * real(grain + sources.size() / grain + 8);
  }

  /// Fitted to `python -m bench.plan`.
  static double cost_per_point(const Sources& sources, const Queries& queries) {
    const size_t count = std::min(kSample, sources.size());
    const auto vectors = [&](size_t k) {
      const double* x = sources.index->row(sampled_row(k, count, sources.size()));
      size_t product = 1;
      for (size_t axis = 0; axis < sources.dims(); ++axis) {
        const auto nodes = queries.axes[axis];
        const double h = sources.bandwidth[axis];
        const auto in_reach = static_cast<size_t>(std::ranges::upper_bound(nodes, x[axis] + h) -
                                                  std::ranges::lower_bound(nodes, x[axis] - h));
        product *= axis + 1 < sources.dims() ? in_reach : ceil_div(in_reach, simd::loops().width);
      }
      return real(product);
    };
    const Kernel& kernel = sources.kernel;
    const bool is_quick = kernel.family == Family::power && kernel.inner == 2;
    const double per_vector =
        (is_quick ? 0.7 + 0.25 * kernel.outer : 2.5) * real(sources.columns());
    return 8 * real(sources.dims()) + per_vector * sum_of(count, vectors) / real(count);
  }

  size_t length, row_stride, column_stride, grain;
  /// Nanoseconds; how many items' nodes fit in memory; and the error per unit of absolute sum.
  double work, copies, rounding;
};

struct Axis {
  GridAxis cells;
  /// Infinities follow, which no window holds.
  std::vector<double> nodes;
};

/// One thread's nodes.
class Sheet {
 public:
  Sheet(const Sources& sources, const Schedule& schedule, const std::vector<Axis>& axes)
      : sources_(sources),
        schedule_(schedule),
        axes_(axes),
        sums_(schedule.column_stride * sources.columns(), 0),
        values_(sources.columns() * kStage) {
    task_ = {.kernel = sources.kernel,
             .dims = axes.size(),
             .columns = sources.columns(),
             .bandwidth = sources.bandwidth.data(),
             .values = values_.data(),
             .spans = spans_.data(),
             .sums = sums_.data(),
             .column_stride = schedule.column_stride};
    for (size_t axis = axes.size(), stride = 1; axis-- > 0;) {
      task_.nodes[axis] = axes[axis].nodes.data();
      task_.squares[axis] = squares_.at(axis).hold(axes[axis].nodes.size());
      task_.strides[axis] = stride;
      stride *= axis + 1 == axes.size() ? schedule.row_stride : axes[axis].cells.n_nodes();
    }
  }

  /// Up to kStage points.
  void add(size_t first, size_t count) {
    task_.rows = sources_.index->row(first);
    task_.count = located_.count = count;
    sources_.load(nullptr, first, count, values_.data(), kStage);
    for (size_t axis = 0; axis < axes_.size(); ++axis) {
      const GridAxis& cells = axes_[axis].cells;
      cells.locate(task_.rows + axis, axes_.size(), located_);
      for (size_t i = 0; i < count; ++i)
        spans_[axis * kStage + i] = cells.nodes_of(static_cast<size_t>(located_.cells[0][i]));
    }
    simd::loops().stamp(task_);
  }

  /// Adds its sums to `total`, whose rows have no padding, and clears them.
  void move_to(double* total) {
    for (size_t start = 0; start < sums_.size(); start += schedule_.row_stride) {
      for (size_t k = 0; k < schedule_.length; ++k) *total++ += std::exchange(sums_[start + k], 0);
    }
  }

 private:
  const Sources& sources_;
  const Schedule& schedule_;
  const std::vector<Axis>& axes_;
  Buffer<double> sums_, values_;
  std::array<Buffer<double>, simd::kMaxLatticeDims> squares_;
  std::array<simd::NodeSpan, simd::kMaxLatticeDims * kStage> spans_{};
  simd::Located located_{};
  simd::Stamps task_{};
};

Buffer<double> sum_over_nodes(const Sources& sources, const Queries& queries,
                              const Schedule& schedule, Team& team) {
  std::vector<Axis> axes;
  for (size_t axis = 0; axis < sources.dims(); ++axis) {
    const auto nodes = queries.axes[axis];
    // Only the windows' ends matter, which all kernels share with the uniform one.
    axes.push_back({{nodes, Kernel{}, sources.bandwidth[axis], 0}, {nodes.begin(), nodes.end()}});
    axes.back().nodes.resize(nodes.size() + simd::kMaxWidth, kInfinity);
  }
  Buffer<double> sums(queries.size * sources.columns(), 0);
  team.run(ceil_div(sources.size(), schedule.grain), schedule.work, [&](Items& items) {
    Sheet sheet(sources, schedule, axes);
    for (size_t item = 0; items.next(item);) {
      const size_t end = std::min((item + 1) * schedule.grain, sources.size());
      for (size_t first = item * schedule.grain; first < end; first += kStage, team.check())
        sheet.add(first, std::min(kStage, end - first));
      items.in_turn(item, [&] { sheet.move_to(sums.data()); });
    }
  });
  return sums;
}

}  // namespace

bool stamp_supports(const Sources& sources, const Request& request, const Queries& queries) {
  const Kernel& kernel = sources.kernel;
  return (queries.axes.size() == 2 || queries.axes.size() == 3) && sources.is_stationary() &&
         is_compact(kernel) && kernel.metric == Metric::euclidean &&
         kernel.variant == Variant::plain && request.terms.order() == 0;
}

double stamp_cost(const Sources& sources, const Request& request, const Queries& queries) {
  const Schedule schedule(sources, queries);
  const bool is_possible = schedule.copies >= 1 && schedule.rounding < request.rtol / 4;
  const auto edges = [&](size_t axis) { return 2 * real(queries.axes[axis].size()); };
  return is_possible ? schedule.work + 50 * sum_of(sources.dims(), edges) : kInfinity;
}

std::vector<Row> sum_by_stamps(const Sources& sources, const Request& request,
                               const Queries& queries, const Take& take, Team& team) {
  const Schedule schedule(sources, queries);
  const Buffer<double> sums = sum_over_nodes(sources, queries, schedule, team);
  return take_in_order(request, sources.columns(), queries.size, take, team, [&](Block& block) {
    for (size_t c = 0; c < block.columns; ++c) {
      const double* own = &sums[c * queries.size + block.ids[0]];
      for (size_t lane = 0; lane < block.count; ++lane) {
        block.floors(c)[lane] = std::abs(block.sums(c)[lane] = own[lane]);
        block.errors(c)[lane] = schedule.rounding * std::abs(own[lane]);
      }
    }
  });
}

}  // namespace kernfit
