#include "engines/sweep.hpp"

#include <cmath>
#include <numbers>

#include "base/tuning.hpp"
#include "math/polynomial.hpp"

namespace kernfit {
namespace {

using Node = Tree::Node;

constexpr size_t kChunk = simd::kStage;
constexpr size_t kItem = 4096;

/// One thread's sweep, chunk after chunk.
class Sweep {
 public:
  Sweep(const WeightedTree& points, const Request& request, const Columns& queries,
        const Take& take)
      : points_(points),
        kernel_(points.sources().kernel),
        terms_(request.terms),
        queries_(queries),
        take_(take),
        x_(points.tree().points().column(0)),
        size_(points.tree().points().size()),
        columns_(points.sources().columns()),
        bandwidth_(points.sources().bandwidth[0]),
        inverse_(points.sources().inverse[0]),
        block_(terms_, columns_, std::min(kChunk, queries.size())),
        stride_(block_.stride),
        offsets_(2 * stride_),
        mass_(columns_),
        floor_(columns_) {
    if (!is_compact(kernel_)) {
      reach_ =
          (std::log(real(size_) / request.rtol) + 10 + 3 * real(terms_.order())) / kernel_.outer;
    }
    cuts_ = piece_cuts(kernel_, reach_ * bandwidth_);
    places_ = Buffer<Row>(cuts_.size() * stride_);
    if (kernel_.family == Family::power)
      pieces_ = {piece_coefficients(kernel_, -1), piece_coefficients(kernel_, 1)};
    n_powers_ = pieces_.empty() ? 1 : pieces_[0].size();
    coefficients_ = Buffer<double>(n_powers_ * stride_, 0);
    totals_ = Buffer<double>((terms_.first_row(columns_) + columns_ * n_powers_ + simd::kMaxWidth) *
                             stride_);
  }

  [[nodiscard]] const std::vector<Row>& missed() const { return block_.missed; }

  /// Sums for the next chunk of the sorted queries from `first`, and returns its length.
  size_t run(size_t first, size_t end) {
    const double* q = queries_.column(0) + first;
    const size_t count = place_cuts(q, std::min(kChunk, end - first));
    block_.set_queries(queries_.rows() + first, 0, count);
    centre_ = q[0] / 2 + q[count - 1] / 2;
    for (size_t j = 0; j < count; ++j) {
      offsets_[j] = (q[j] - centre_) * inverse_;
      offsets_[stride_ + j] = -offsets_[j];
    }
    for (size_t row = 0; row < terms_.first_row(columns_); ++row)
      std::fill_n(&block_.moments[row * stride_], count, 0.0);
    std::ranges::fill(mass_, 0);
    for (size_t piece = 0; piece + 1 < cuts_.size(); ++piece) add_piece(piece);
    bound({q, q + count - 1});
    terms_.recentre(columns_, offsets_.data(), count, stride_, block_.moments.data());
    if (!is_compact(kernel_)) block_.cover_far_mass(points_.sources());
    take_(block_);
    return count;
  }

 private:
  [[nodiscard]] Row* places(size_t cut) { return &places_[cut * stride_]; }

  /// Ends the chunk, and finds for each of its queries the first point past each cut.
  size_t place_cuts(const double* q, size_t count) {
    const auto keep_while = [&](auto holds) {
      count = static_cast<size_t>(std::partition_point(q + 1, q + count, holds) - q);
    };
    keep_while([&](double query) { return query - q[0] <= tuning::kChunkWidth * bandwidth_; });
    for (size_t k = 0; k < cuts_.size(); ++k) {
      const auto is_before = [&](double x) { return x - q[0] < cuts_[k]; };
      const size_t first = places(k)[0] =
          static_cast<Row>(std::partition_point(x_, x_ + size_, is_before) - x_);
      if (first + tuning::kEdge < size_)
        keep_while([&](double query) { return !(x_[first + tuning::kEdge] - query < cuts_[k]); });
    }
    for (size_t k = 0; k < cuts_.size(); ++k)
      simd::loops().place_cut(x_, places(k)[0], q, count, cuts_[k], places(k));
    return count;
  }

  /// Lists the points from `begin` to `end`, or proxies for them.
  void cover(Node node, size_t begin, size_t end) {
    const size_t first = Tree::begin(node);
    const size_t last = points_.tree().end(node);
    if (last <= begin || first >= end) return;
    const bool is_whole = first >= begin && last <= end;
    const bool is_small = node.is_leaf() || (is_whole && last - first <= tuning::kSmallCore);
    if (is_whole && !is_small && points_.proxy_count(node) > 0 && points_.is_narrow(node, 0, 1)) {
      runs_.push_back(points_.proxies(node));
    } else if (is_small) {
      runs_.push_back(points_.points(std::max(first, begin), std::min(last, end)));
    } else {
      cover(node.left(), begin, end);
      return cover(node.right(), begin, end);
    }
    for (size_t c = 0; c < columns_; ++c) mass_[c] += points_.mass(node)[c];
  }

  /// K(t - offset) is a sum over waves of wave(t) times a polynomial in t. Polynomial kernels have
  /// one wave, which is 1; the others have polynomials of degree 0.
  [[nodiscard]] size_t n_waves() const {
    return kernel_.family == Family::cosine ? 1 + static_cast<size_t>(kernel_.outer) : 1;
  }
  [[nodiscard]] double wave(size_t k, double side, double t) const {
    if (kernel_.family == Family::exponential) return std::exp(-side * kernel_.outer * t);
    const double angle = kernel_.outer * std::numbers::pi / 2 * t;
    return k == 0 ? std::cos(angle) : (k == 1 ? std::sin(angle) : 1);
  }

  void set_coefficients(size_t piece, size_t k, double side) {
    const size_t count = block_.count;
    if (pieces_.empty()) {
      // cos(a - b) = cos a cos b + sin a sin b, and cos^2 is half of 1 + the cosine of twice that.
      const double share = kernel_.family == Family::cosine ? 1.0 / kernel_.outer : 1;
      for (size_t j = 0; j < count; ++j) coefficients_[j] = share * wave(k, -side, offsets_[j]);
      return;
    }
    for (size_t r = 0; r < n_powers_; ++r)
      std::fill_n(&coefficients_[r * stride_], count, pieces_[piece][r]);
    shift_polynomials(coefficients_.data(), n_powers_, &offsets_[stride_], count, stride_);
  }

  void add_piece(size_t piece) {
    const size_t count = block_.count;
    const Row* begins = places(piece);
    const Row* ends = places(piece + 1);
    runs_.assign(
        {points_.points(begins[0], begins[count - 1]), points_.points(ends[0], ends[count - 1])});
    cover(points_.tree().root(), begins[count - 1], ends[0]);

    const size_t n_left = round_up(runs_[0].count, simd::kMaxWidth);
    const size_t n_right = round_up(runs_[1].count, simd::kMaxWidth);
    size_t size = n_left + n_right;
    for (const simd::Run& run : std::span(runs_).subspan(2)) size += run.count;
    size = round_up(size, simd::kMaxWidth);
    double* t = space_.hold((columns_ + 2) * size + simd::kMaxWidth * (n_left + n_right + 2));
    double* values = t + size;
    double* scratch = values + columns_ * size;
    line_up(t, [&](const simd::Run& run, double* out) {
      std::transform(
          run.coordinates, run.coordinates + run.count, out,
          [centre = centre_, inverse = inverse_](double x) { return (x - centre) * inverse; });
    });
    const double side = piece == 0 ? -1 : 1;
    for (size_t k = 0; k < n_waves(); ++k) {
      set_coefficients(piece, k, side);
      for (size_t i = 0; pieces_.empty() && i < size; ++i) scratch[i] = wave(k, side, t[i]);
      for (size_t c = 0; c < columns_; ++c) {
        double* row = values + c * size;
        line_up(row, [c](const simd::Run& run, double* out) {
          std::copy_n(run.values + c * run.stride, run.count, out);
        });
        if (k == 0) mass_[c] += absolute_sum(row, n_left + n_right);
        for (size_t i = 0; pieces_.empty() && i < size; ++i) row[i] *= scratch[i];
      }
      simd::loops().add_piece({.n_left = n_left,
                               .n_right = n_right,
                               .size = size,
                               .t = t,
                               .values = values,
                               .columns = columns_,
                               .n_terms = terms_.size(0),
                               .n_rest_terms = terms_.size(1),
                               .n_powers = n_powers_,
                               .count = count,
                               .stride = stride_,
                               .begins = begins,
                               .ends = ends,
                               .coefficients = coefficients_.data(),
                               .moments = block_.moments.data(),
                               .totals = totals_.data(),
                               .scratch = scratch});
    }
  }

  /// Has `write` put each run in its place in a row of a simd::Piece.
  template <class Write>
  void line_up(double* row, Write write) const {
    for (size_t k = 0, size = 0; k < runs_.size(); ++k) {
      write(runs_[k], row + size);
      size += runs_[k].count;
      const bool ends_part = k < 2 || k + 1 == runs_.size();
      while (ends_part && size % simd::kMaxWidth != 0) row[size++] = 0;
    }
  }

  void bound(Box box) {
    const size_t count = block_.count;
    const double width = (*box.high - *box.low) * inverse_;
    const bool has_edge = is_compact(kernel_);
    const double rounding = pieces_.empty() ? WeightedTree::kSmoothError
                                            : 8 * kRounding * piece_size(kernel_, 1 + width);
    const double farthest = points_.sources().farthest(0, *box.low, *box.high);
    const double radius = std::min(has_edge ? 1.0 : 3.0, farthest) + width;
    const double beyond =
        has_edge || farthest < reach_
            ? 0
            : std::exp(-kernel_.outer * reach_) * std::pow(reach_ / radius, real(terms_.order()));
    block_.grow_by([&](size_t) { return radius; });
    points_.floor(box, 1, floor_.data());
    const Row* begins = places(0);
    const Row* ends = places(cuts_.size() - 1);
    for (size_t c = 0; c < columns_; ++c) {
      const double* sums = block_.sums(c);
      double* floors = block_.floors(c);
      double* errors = block_.errors(c);
      const double floor = floor_[c];
      const double error =
          has_edge ? rounding * mass_[c] : beyond * points_.mass(points_.tree().root())[c];
      for (size_t j = 0; j < count; ++j) floors[j] = std::max(std::abs(sums[j]), floor);
      for (size_t j = 0; has_edge && j < count; ++j) errors[j] = begins[j] == ends[j] ? 0 : error;
      for (size_t j = 0; !has_edge && j < count; ++j) errors[j] = error + rounding * floors[j];
    }
  }

  const WeightedTree& points_;
  const Kernel& kernel_;
  const Terms& terms_;
  const Columns& queries_;
  const Take& take_;
  const double* x_;
  size_t size_, columns_;
  double bandwidth_, inverse_, reach_ = 1, centre_ = 0;
  Block block_;
  size_t stride_, n_powers_;
  std::vector<double> cuts_;
  std::vector<std::vector<double>> pieces_;
  std::vector<simd::Run> runs_;
  Buffer<Row> places_;
  Buffer<double> offsets_, totals_, coefficients_, space_;
  std::vector<double> mass_, floor_;
};

}  // namespace

bool sweep_supports(const Sources& sources) {
  return sources.dims() == 1 && sources.is_stationary() &&
         sources.kernel.family != Family::gaussian && sources.kernel.variant == Variant::plain;
}

std::vector<Row> sum_by_sweep(const WeightedTree& points, const Request& request,
                              const Queries& queries, const Take& take, Team& team) {
  const auto tree =
      queries.is_every_point ? nullptr : tree_of(queries, {}, points.sources().bandwidth, team);
  const Columns& sorted = (tree ? *tree : points.tree()).points();
  // Queries among far more points are shared out even if they are few.
  const size_t least = points.sources().size() > 64 * queries.size ? 16 : kChunk;
  const size_t grain = std::clamp<size_t>(queries.size / 16, least, kItem);
  Missed missed;
  team.run(ceil_div(queries.size, grain),
           40 * real(queries.size) + 4 * real(points.sources().size()), [&](Items& items) {
             Sweep sweep(points, request, sorted, take);
             for (size_t item = 0; items.next(item);) {
               const size_t end = std::min((item + 1) * grain, queries.size);
               for (size_t first = item * grain; first < end;) first += sweep.run(first, end);
             }
             missed.add(sweep.missed());
           });
  return missed.sorted();
}

}  // namespace kernfit
