"""The variance of a local fit under independent errors, and how far it can be trusted."""

from typing import NamedTuple

import numpy as np

from kernfit._engine import Fit, Queries
from kernfit._geometry import log_peak
from kernfit._types import Floats, Ints
from kernfit.inference.residuals import ROUNDING, Residuals
from kernfit.smoother import Smoother

# Noise below this share of the sample's typical residual, and at rounding level, is none.
NO_NOISE = 1e-6
# Among more points than this, 1 / dof is the share to within 1e-4 of a quantile.
MANY_POINTS = 1000


class Sandwich(NamedTuple):
    """With l the fit's weights and e the scaled residuals, at m queries."""

    variance: Floats
    """(m, t, c): sum l^2 e^2; NaN where a degree was dropped or the window's y are all tied."""
    inverse_dof: Floats
    """(m,): 1 over its degrees of freedom, at most 1."""
    share: Floats
    """(m,): the weight l that an average observation would have at the query."""


def sandwich(
    centre: Smoother, queries: Queries, fit: Fit, residuals: Residuals, slopes: bool
) -> Sandwich:
    """The variance of `fit`, which is `centre`'s with details and noise, or of its slopes.

    The results take over the arrays of `fit`, all but its value and slope: at a million queries a
    new array costs more than its arithmetic.
    """
    d, c = centre.sample.d, centre.y.shape[1]
    sums, share, log_mass = fit.variance[:, :c], fit.leverage, fit.log_mass
    if centre.weights is not None:
        local_weight = fit.variance[:, c + 1] / fit.variance[:, c]
        share *= local_weight
        log_mass -= np.log(local_weight, out=local_weight)

    if slopes:
        along = [centre.fit.variance(queries, residuals.noise, slope=j)[:, :c] for j in range(d)]
        variance = np.stack(along, axis=1)
    else:
        variance = sums[:, None]
    rows, columns = _tied(fit.value, sums, share, residuals, slopes)
    variance[rows, :, columns] = np.nan
    variance[np.flatnonzero(fit.degree != centre.degree)] = np.nan
    variance[np.isinf(variance)] = np.nan
    return Sandwich(variance, _inverse_dof(centre, share, log_mass), share)


def _tied(
    value: Floats, sums: Floats, share: Floats, residuals: Residuals, slopes: bool
) -> tuple[Ints, Ints]:
    """The queries and y columns whose window has only tied y, though the data elsewhere are noisy.

    Such ties, as under censoring, are no evidence that the noise is 0. The curve of a two-valued y
    is exempt, since it gets Wilson's limits.
    """
    least = (NO_NOISE * residuals.typical) ** 2 * (slopes | (residuals.step == 0))
    suspects = np.flatnonzero((sums < least) | (share > 1)[:, None])
    rows, columns = np.divmod(suspects, len(least))
    noise = sums[rows, columns] / share[rows]
    rounding = (ROUNDING * value[rows, columns] / residuals.scale[columns]) ** 2
    is_tied = (noise < least[columns]) & (noise <= rounding)
    return rows[is_tied], columns[is_tied]


def _inverse_dof(centre: Smoother, share: Floats, log_mass: Floats) -> Floats:
    """Overwrites `log_mass`.

    Satterthwaite's degrees of freedom, (sum l^2)^2 / sum l^4, are close to 1 + 1 / share. They are
    capped at one less than the kernel sum, counted in observations at the window's centre.
    """
    peak = log_peak(centre.window)
    few = np.flatnonzero((log_mass < np.log(MANY_POINTS) + peak) | (share > 1 / MANY_POINTS))
    dof = np.minimum(1 + 1 / share[few], np.exp(log_mass[few] - peak) - 1)
    inverse_dof = log_mass
    inverse_dof[:] = share
    inverse_dof[few] = 1 / np.maximum(dof, 1)
    return inverse_dof
