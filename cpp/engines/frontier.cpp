#include "engines/frontier.hpp"

#include "math/reduce.hpp"

namespace kernfit {

void Frontier::handicap(const double* queries, const double* handicaps) {
  queries_ = queries;
  handicaps_ = handicaps;
  for (Entry& one : waiting_) one = entry(one.node);
}

double Frontier::handicapped_gap_squared(Node node) const {
  const Tree& tree = tree_.tree();
  std::array<double, simd::kLanes> gaps;  // NOLINT(*-member-init)
  std::copy_n(handicaps_, gaps.size(), gaps.begin());
  for (size_t axis = 0; axis < tree.dims(); ++axis) {
    const double low = tree.low(node)[axis];
    const double high = tree.high(node)[axis];
    const double inverse = tree_.sources().inverse[axis];
    const double* x = queries_ + axis * simd::kLanes;
    for (size_t lane = 0; lane < gaps.size(); ++lane)
      gaps[lane] += square((x[lane] - std::min(std::max(x[lane], low), high)) * inverse);
  }
  return range_of(gaps.data(), gaps.size()).first;
}

}  // namespace kernfit
