#include "fit/equivalent_kernels.hpp"

#include <cmath>
#include <string_view>

namespace kernfit {

EquivalentKernels::EquivalentKernels(const LocalFit& fit, size_t n_queries)
    : n_queries_(n_queries),
      n_basis_(fit.n_basis()),
      dims_(fit.sources().dims()),
      if_empty_(fit.options().ridge > 0 ? 0 : kNan),
      states_(n_queries, kDirect),
      coefficients_(n_basis_ * n_queries),
      anchors_(fit.sources().kernel.family == Family::gaussian ? (dims_ + 1) * n_queries : 0) {}

void EquivalentKernels::keep(const Block& block, const Solved& solved) {
  for (size_t a = 0; a < n_basis_; ++a)
    block.scatter(&coefficients_[a * n_queries_], 1, solved.equivalent + a * block.stride);
  const char state = block.anchors == nullptr ? kAboutQuery : kAboutAnchor;
  block.scatter(states_.data(), 1, [state, outcome = solved.outcome.data()](size_t lane) {
    return outcome[lane] == kDoubtful ? char{kDirect} : state;
  });
  for (size_t lane = 0; !solved.is_whole && lane < block.count; ++lane) {
    const std::int8_t outcome = solved.outcome[lane];
    for (size_t a = 0; outcome < 0 && a < n_basis_; ++a)
      coefficients_[a * n_queries_ + block.ids[lane]] = outcome == kEmpty ? if_empty_ : kNan;
  }
  if (block.anchors == nullptr) return;
  has_anchors_.store(true, std::memory_order_relaxed);
  block.scatter(anchors_.data(), dims_ + 1, block.anchors->log_scales.data());
  for (size_t axis = 0; axis < dims_; ++axis)
    block.scatter(&anchors_[1 + axis], dims_ + 1, &block.anchors->offsets[axis * block.stride]);
}

std::vector<Row> EquivalentKernels::left_to_direct_fit() const {
  std::vector<Row> ids;
  const std::string_view states(states_.data(), n_queries_);
  for (size_t query = states.find(kDirect); query != std::string_view::npos;
       query = states.find(kDirect, query + 1))
    ids.push_back(static_cast<Row>(query));
  return ids;
}

EquivalentKernels::Met EquivalentKernels::meet(Block& block) const {
  const size_t count = block.count;
  const size_t stride = block.stride;
  const Terms& terms = block.terms;
  double* kernels = block.scratch.hold((n_basis_ + dims_ + terms.size()) * stride);
  for (size_t a = 0; a < n_basis_; ++a)
    block.pick(&coefficients_[a * n_queries_], kernels + a * stride);
  const auto is_anchored = [&](Row query) { return states_[query] == kAboutAnchor; };
  const Anchors* theirs = block.anchors;
  if (theirs == nullptr && !(has_anchors_.load(std::memory_order_relaxed) &&
                             std::ranges::any_of(std::span(block.ids.data(), count), is_anchored)))
    return {.kernels = kernels, .growth = nullptr};

  double* shifts = kernels + n_basis_ * stride;
  double* growth = shifts + dims_ * stride;
  for (size_t lane = 0; lane < count; ++lane) {
    const Row query = block.ids[lane];
    const auto own = [&](size_t k) {
      return is_anchored(query) ? anchors_[query * (dims_ + 1) + k] : 0;
    };
    const double scale = std::exp((theirs == nullptr ? 0 : theirs->log_scales[lane] / 2) - own(0));
    for (size_t a = 0; a < n_basis_; ++a) kernels[a * stride + lane] *= scale;
    for (size_t axis = 0, i = lane; axis < dims_; ++axis, i += stride)
      shifts[i] = own(1 + axis) - (theirs == nullptr ? 0 : theirs->offsets[i]);
    for (size_t term = 0, i = lane; term < terms.size(); ++term, i += stride)
      growth[i] = theirs == nullptr ? block.growth[term] : theirs->growth[i];
  }
  terms.recentre(block.columns, shifts, count, stride, block.moments.data());
  // Errors move as the moments do, but never cancel.
  for (size_t axis = 0; axis < dims_; ++axis) {
    for (double& shift : std::span(shifts + axis * stride, count)) shift = -std::abs(shift);
  }
  terms.recentre(1, shifts, count, stride, growth);
  return {.kernels = kernels, .growth = growth};
}

}  // namespace kernfit
