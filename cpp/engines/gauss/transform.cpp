#include "engines/gauss/transform.hpp"

#include <cmath>
#include <numeric>

namespace kernfit::gauss {
namespace {

const Design& design_for(const Sources& sources, const Request& request) {
  const Terms& terms = request.terms;
  return Design::choose(sources.dims(), terms.order(), terms.degrees()[terms.size(1) - 1],
                        request.rtol);
}

}  // namespace

bool Transform::supports(const Sources& sources, const Request& request) {
  return sources.kernel.family == Family::gaussian && sources.kernel.variant == Variant::plain &&
         sources.dims() <= simd::kMaxLatticeDims && sources.is_stationary() &&
         request.terms.order() <= simd::kMaxOrder;
}

Layout Transform::layout(const Sources& sources, const Request& request, size_t n_queries) {
  return lay_out(sources, request.terms, design_for(sources, request), n_queries);
}

Transform::Transform(const Sources& sources, const Request& request, const Layout& layout,
                     Team& team)
    : sources_(sources), request_(request), query_cost_(layout.query_cost) {
  for (const Region& region : layout.regions)
    lattices_.emplace_back(sources, request, design_for(sources, request), region, team);
}

std::vector<Row> Transform::sum(const Queries& queries, const Take& take, Team& team) const {
  std::vector<Row> rest(lattices_.empty() ? queries.size : 0);
  std::iota(rest.begin(), rest.end(), Row{0});
  if (lattices_.empty()) return rest;
  Missed missed;
  for (const Lattice& lattice : lattices_) {
    rest = lattice.answer(queries, rest, take, missed, team);
    if (rest.empty()) break;
  }
  team.for_ranges(rest.size(), 4096, 30, [&](size_t begin, size_t end) {
    answer_with_zero(queries, std::span(rest).subspan(begin, end - begin), take, missed);
  });
  return missed.sorted();
}

/// Outside the lattices, 0 is an answer where an absolute tolerance covers the data's distance.
void Transform::answer_with_zero(const Queries& queries, std::span<const Row> ids, const Take& take,
                                 Missed& missed) const {
  Block block(request_.terms, sources_.columns(), simd::kStage);
  const Index& index = *sources_.index;
  Buffer<double> space;
  for (size_t first = 0; first < ids.size(); first += simd::kStage) {
    block.count = std::min(simd::kStage, ids.size() - first);
    std::copy_n(&ids[first], block.count, block.ids.data());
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
        const double mass = lattices_[0].total_mass()[c];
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
