#pragma once

#include <atomic>

#include "fit/local_fit.hpp"

namespace kernfit {

/// Each query's equivalent kernel, a polynomial about the query or about an anchor, kept from the
/// fit's sums until those of the squared kernel meet it. Threads may share it, for distinct
/// queries.
class EquivalentKernels {
 public:
  EquivalentKernels(const LocalFit& fit, size_t n_queries);

  void keep(const Block& block, const Solved& solved);
  void leave_to_direct_fit(Row query) { states_[query] = kDirect; }
  /// In order, the queries that have no kernel yet.
  [[nodiscard]] std::vector<Row> left_to_direct_fit() const;
  /// Whether there is a fit, and its kernel is here.
  [[nodiscard]] bool has(Row query) const {
    return states_[query] != kDirect && !std::isnan(coefficients_[query]);
  }

  /// A block's kernels, [basis][lane], and the growth of its errors, [term][lane]; the latter is
  /// null where the block's own still holds.
  struct Met {
    const double* kernels;
    const double* growth;
  };
  /// Moves the block's moments to the points that the kernels are about. Uses its scratch space.
  Met meet(Block& block) const;

 private:
  enum State : char { kAboutQuery, kDirect, kAboutAnchor };

  size_t n_queries_, n_basis_, dims_;
  double if_empty_;
  Buffer<char> states_;
  /// [basis][query]; and [query], the log scale and then the offsets of an anchor.
  Buffer<double> coefficients_, anchors_;
  std::atomic<bool> has_anchors_ = false;
};

}  // namespace kernfit
