#pragma once

#include "fit/equivalent_kernels.hpp"

namespace kernfit {

/// sum_i l_i^2 noise_i for a fit's weights l: its equivalent kernel g, then g' Q g with the
/// moments Q of the squared kernel. `fit` and `noise` (by row) must outlive it.
class Variance {
 public:
  Variance(const LocalFit& fit, const double* noise, size_t columns);

  [[nodiscard]] size_t columns() const { return squared_.sources().n_values; }

  /// For the value (target 0) or the slope along axis target - 1. NaN where that is not defined.
  /// With `fitted` (for the value only) the fit itself is written too, at no extra cost.
  void compute(const Queries& queries, size_t target, double* out, const FitOutput* fitted,
               Team& team) const;

 private:
  void finish(Block& block, const EquivalentKernels& kernels, double* out) const;

  std::unique_ptr<LocalFit> tight_fit_;
  const LocalFit& fit_;
  Plan squared_;
  /// The weights beside the noise, for the direct fit.
  Plan direct_;
  std::vector<size_t> products_;
  /// Per column, the most that points which the fit takes to be out of reach could add.
  std::vector<double> dropped_noise_;
};

}  // namespace kernfit
