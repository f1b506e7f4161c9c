#include "engines/gauss/transform.hpp"

#include <cmath>
#include <optional>

#include "base/tuning.hpp"
#include "engines/gauss/regions.hpp"
#include "engines/gauss/terrain.hpp"

namespace kernfit::gauss {
namespace {

const Design& design_for(const Sources& sources, const Request& request, double rtol) {
  const Terms& terms = request.terms;
  Design::Needs needs{.dims = sources.dims(),
                      .order = terms.order(),
                      .checked_order = request.checked_order(),
                      .rest_order = terms.degrees()[terms.size(1) - 1] - request.rough_orders,
                      .rtol = rtol,
                      .spread = 1,
                      .has_narrow_axis = false};
  for (size_t axis = 0; axis < sources.dims(); ++axis) {
    const double range = sources.index->high()[axis] - sources.index->low()[axis];
    if (range > 0) needs.spread = std::min(needs.spread, range / deviation(sources, axis) / 8);
    if (NarrowAxis::applies(sources, axis, terms.order())) needs.has_narrow_axis = true;
  }
  return Design::choose(needs);
}

/// Where the nodes are a small part of the work, closer ones spare misses. The finest come first.
std::vector<tuning::Upgrade> upgrades(const Sources& sources, const Request& request,
                                      const Layout& plain, size_t n_queries) {
  const bool are_many = 4 * n_queries >= sources.size();
  const bool is_fit = request.checked_order() >= 2;
  if (is_fit && are_many) return {tuning::kForFits};
  if (is_fit) return {};
  // Below fewer points, the error is within rtol of one point's weight.
  const double height = 5 * request.rtol / plain.design->error(0);
  if (sources.dims() > 1 && has_cliffs(sources, height))
    return {tuning::kForCliffs.begin(), tuning::kForCliffs.end()};
  if (are_many && plain.regions.size() == 1) return {tuning::kForFree};
  return {};
}

/// The points that the lattices after the first have to look at.
class Others {
 public:
  Others(const Sources& sources, const Layout& layout, const Lattice& first, Team& team)
      : unseen_(first.bound().unseen_by_others()),
        near_(points_by_region(sources, layout.regions, unseen_.margin, team)) {}

  [[nodiscard]] Candidates of(size_t region) const { return {near_[region - 1], &unseen_}; }

 private:
  Bound::Unseen unseen_;
  RowLists near_;
};

}  // namespace

bool Transform::supports(const Sources& sources, const Request& request) {
  return sources.kernel.family == Family::gaussian && sources.kernel.variant == Variant::plain &&
         sources.dims() <= simd::kMaxLatticeDims && sources.is_stationary() &&
         request.terms.order() <= simd::kMaxOrder;
}

Layout Transform::layout(const Sources& sources, const Request& request, size_t n_queries) {
  const Terms& terms = request.terms;
  const auto cost = [&](const Layout& one) {
    return one.build_cost + real(n_queries) * one.query_cost;
  };
  Layout plain = lay_out(sources, terms, design_for(sources, request, request.rtol), n_queries);
  if (cost(plain) < tuning::kLayoutCost) return plain;
  for (const auto [finer, dearer] : upgrades(sources, request, plain, n_queries)) {
    const Design& design = design_for(sources, request, request.rtol / finer);
    if (&design == plain.design) break;
    Layout other = lay_out(sources, terms, design, n_queries);
    if (cost(other) < dearer * cost(plain) && other.fits_at_once() && !other.regions.empty())
      return other;
  }
  return plain;
}

Layout Transform::finer_layout(size_t n_queries) const {
  const Design& design = design_for(sources_, request_, request_.rtol / tuning::kFiner);
  if (&design == layout_.design) return {};
  const Layout finer = lay_out(sources_, request_.terms, design, n_queries);
  return finer.memory_share + layout_.memory_share <= 1 ? finer : Layout{};
}

Transform::Transform(const Sources& sources, const Request& request, Layout layout, Team& team)
    : sources_(sources), request_(request), layout_(std::move(layout)) {
  if (!layout_.fits_at_once()) return;
  const std::vector<Region>& regions = layout_.regions;
  lattices_.resize(regions.size());
  lattices_[0] =
      std::make_unique<Lattice>(sources, request, *layout_.design, regions[0], Candidates{}, team);
  if (regions.size() == 1) return;
  const Others others(sources, layout_, *lattices_[0], team);
  const auto build = [&](size_t k, Team& builders) {
    lattices_[k] = std::make_unique<Lattice>(sources, request, *layout_.design, regions[k],
                                             others.of(k), builders);
  };
  // The fullest come first. The last are too small to share among threads, and take one each.
  size_t first_small = 1;
  for (;
       first_small < regions.size() && (others.of(first_small).rows.size() > tuning::kSmallRegion ||
                                        first_small + 1 == regions.size());
       ++first_small)
    build(first_small, team);
  team.run(regions.size() - first_small, layout_.build_cost, [&](Items& items) {
    Team alone = team.alone();
    for (size_t item = 0; items.next(item);) build(first_small + item, alone);
  });
}

Transform::Misses Transform::sum(const Queries& queries, std::span<const Row> ids, const Take& take,
                                 Team& team) const {
  Missed missed;
  std::vector<double> total_mass;
  std::optional<Others> others;
  const auto answer = [&](size_t k, std::span<const Row> some) {
    std::optional<Lattice> passing;
    const Lattice& lattice =
        layout_.fits_at_once()
            ? *lattices_[k]
            : passing.emplace(sources_, request_, *layout_.design, layout_.regions[k],
                              others ? others->of(k) : Candidates{}, team);
    if (k == 0) total_mass = lattice.bound().total_mass();
    if (k == 0 && passing) others.emplace(sources_, layout_, lattice, team);
    return lattice.answer(queries, some, take, missed, team);
  };
  std::vector<Row> rest = answer(0, ids);
  if (!rest.empty() && layout_.regions.size() > 1) {
    RowLists lists = rows_by_region(queries, rest, std::span(layout_.regions).subspan(1), team);
    for (size_t k = 1; k < lists.size(); ++k) {
      if (!lists[k - 1].empty()) lists[k - 1] = answer(k, lists[k - 1]);
    }
    rest = joined(lists);
  }
  Missed outside;
  team.for_ranges(rest.size(), 4096, 30, [&](size_t begin, size_t end) {
    answer_with_zero(queries, std::span(rest).subspan(begin, end - begin), total_mass, take,
                     outside);
  });
  return {missed.sorted(), outside.sorted()};
}

/// Outside the lattices, 0 is an answer where an absolute tolerance covers the data's distance.
void Transform::answer_with_zero(const Queries& queries, std::span<const Row> ids,
                                 const std::vector<double>& total_mass, const Take& take,
                                 Missed& missed) const {
  Block block(request_.terms, sources_.columns(), simd::kStage);
  const Index& index = *sources_.index;
  Buffer<double> space;
  for (size_t first = 0; first < ids.size(); first += simd::kStage) {
    block.set_queries(&ids[first], 0, std::min(simd::kStage, ids.size() - first));
    std::fill_n(block.moments.data(), block.moments.size(), 0.0);
    const double* x = queries.rows(&ids[first], 0, block.count, space);
    for (size_t lane = 0; lane < block.count; ++lane) {
      double gap_squared = 0;
      for (size_t axis = 0; axis < index.dims(); ++axis, ++x) {
        gap_squared += square(std::max({index.low()[axis] - *x, *x - index.high()[axis], 0.0}) *
                              sources_.inverse[axis]);
      }
      const double weight = std::exp(-depth_at(sources_.kernel, gap_squared));
      for (size_t c = 0; c < block.columns; ++c) {
        const double mass = total_mass[c];
        block.errors(c)[lane] =
            request_.terms.order() > 0 ? kInfinity : weight * mass + underflow_of(mass);
        block.floors(c)[lane] = 0;
      }
    }
    take(block);
  }
  missed.add(block.missed);
}

}  // namespace kernfit::gauss
