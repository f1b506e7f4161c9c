"""The variance of a local fit under independent errors, and how far it can be trusted."""

from typing import NamedTuple

import numpy as np

from kernfit import kernels
from kernfit._engine import Fit, Queries
from kernfit._types import Floats
from kernfit.inference.residuals import ROUNDING, Residuals
from kernfit.smoother import Smoother

# Noise below this share of the sample's typical residual, and at rounding level, is none.
NO_NOISE = 1e-6
LOG_MANY_POINTS = 7.0


class Sandwich(NamedTuple):
    """With l the fit's weights and e the scaled residuals, at m queries."""

    variance: Floats
    """(m, t, c): sum l^2 e^2; NaN where a degree was dropped or the window's y are all tied."""
    dof: Floats
    """(m,): its degrees of freedom, at least 1."""
    share: Floats
    """(m,): the weight l that an average observation would have at the query."""


def sandwich(
    centre: Smoother, queries: Queries, fit: Fit, residuals: Residuals, slopes: bool
) -> Sandwich:
    """The variance of `fit`, which is `centre`'s with details and noise, or of its slopes.

    Satterthwaite's degrees of freedom, (sum l^2)^2 / sum l^4, are close to 1 + 1 / share. They are
    capped at one less than the kernel sum, counted in observations at the window's centre.
    """
    window, d, c = centre.window, centre.sample.d, centre.y.shape[1]
    sums = fit.variance
    log_peak = np.log(kernels.get(window.kernel)(0.0)) * (d if window.product else min(d, 1))
    share, log_points = fit.leverage, fit.log_mass
    if centre.weights is not None:
        local_weight = sums[:, c + 1] / sums[:, c]
        share, log_points = share * local_weight, log_points - np.log(local_weight)
    # In place, as at a million queries each new array costs more than its arithmetic.
    dof = 1 / share
    dof += 1
    # Among more points the cap could not move a quantile by 1e-4, and exponentials are slow.
    few = np.flatnonzero(~(log_points > LOG_MANY_POINTS + log_peak))
    dof[few] = np.maximum(np.minimum(dof[few], np.exp(log_points[few] - log_peak) - 1), 1)

    sums = sums[:, :c]
    # Tied y in one window, as under censoring, are no evidence that the noise is 0 there.
    least = (NO_NOISE * residuals.typical) ** 2
    unusable = sums < np.fmax.reduce(share, initial=0.0) * least
    if unusable.any():
        unusable &= sums < share[:, None] * least
        unusable &= sums <= share[:, None] * (ROUNDING * fit.value / residuals.scale) ** 2
        unusable &= slopes | (residuals.step == 0)
    unusable |= (fit.degree != centre.degree)[:, None]
    if slopes:
        along = [centre.fit.variance(queries, residuals.noise, slope=j)[:, :c] for j in range(d)]
        variance = np.stack(along, axis=1)
    else:
        variance = sums[:, None]
    np.copyto(variance, np.nan, where=unusable[:, None] | np.isinf(variance))
    return Sandwich(variance, dof, share)
