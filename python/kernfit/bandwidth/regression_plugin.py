"""The regression bandwidth that balances an estimated bias and an estimated variance.

A pilot curve stands in for the truth. Smoothing it shows the bias, with the effects of the design
and the boundary, and the pilot's residuals give the noise. Both are then carried to other
bandwidths by their asymptotic laws: each column's bias grows as h^2, the variance as 1 / prod(h).
"""

from dataclasses import replace
from functools import partial

import numpy as np

from kernfit._engine import LocalFit, Own
from kernfit._types import Floats
from kernfit.bandwidth.amise import balance
from kernfit.bandwidth.clusters import FOLDS
from kernfit.bandwidth.design import Design
from kernfit.bandwidth.errors import LeaveOneOut, Smoothing, Targets
from kernfit.bandwidth.problem import Selection
from kernfit.bandwidth.progress import Progress
from kernfit.bandwidth.rows import subset
from kernfit.bandwidth.search import Search
from kernfit.bandwidth.space import Space

# The pilot is fitted to at most this many rows, with a linear engine and without one.
_LINEAR_ROWS, _PAIRWISE_ROWS = 200_000, 3000
# Beyond this many columns a local quadratic has too many terms, and the pilot is linear.
_QUADRATIC_COLUMNS = 3
_RTOL = 1e-7


def plug_in(design: Design, targets: Targets, degree: int, progress: Progress) -> Selection:
    """The plug-in h for degree 0 or 1; higher degrees get that of degree 1."""
    whole = Space(design)
    gaussian = Design(replace(design.problem, kernel="gaussian"))
    rows = subset(design.n, _LINEAR_ROWS if gaussian.linear else _PAIRWISE_ROWS)
    if len(rows) < design.n:
        part = gaussian.problem.take(rows)
        if (part.sample.low < part.sample.high).all():
            gaussian, targets = Design(part), targets._replace(values=targets.values[rows])
    problem, y = gaussian.problem, targets.values

    smoothing = Smoothing(2 if design.d <= _QUADRATIC_COLUMNS else 1)
    criterion_on = partial(LeaveOneOut, gaussian, targets, smoothing)
    pilot = Search(Space(gaussian), criterion_on, progress).run()
    fit = partial(
        LocalFit, problem.sample, weights=problem.weights, rtol=_RTOL, y_floor=targets.typical
    )
    pilot_fit = partial(fit, problem.window(pilot.h, pilot.lambdas), y, degree=smoothing.degree)
    curve = pilot_fit().at(Own()).value
    left_out = gaussian.left_out(None, lambda at, weights: pilot_fit(weights=weights).at(at))[0]
    # The own fit's residual is too small by 1 - leverage, and the left-out one as much too large.
    squares = np.abs((y - curve) * (y - np.nan_to_num(left_out)))
    noise = squares.mean(axis=1, keepdims=True)

    scored = gaussian.scored(gaussian.n)
    dense = np.delete(np.arange(scored.size), gaussian.sparse(scored))
    at = Own(dense if scored.rows is None else scored.rows[dense])
    weights = None if scored.weights is None else scored.weights[dense]
    ceiling = whole.ceiling / design.ratio
    h: Floats = np.minimum(pilot.h / 2, gaussian.pilot)
    for _ in range(3):
        # The laws fail once a window takes in much of the data, or next to none of it.
        measured = np.clip(h, [c.gap / 2 for c in gaussian.columns], 2 * gaussian.pilot)
        smoother = partial(fit, problem.window(measured, pilot.lambdas), degree=min(degree, 1))
        smooth = smoother(curve)
        parts = smooth.at(at, sensitivity=True).sensitivity / 2
        weighted = parts if weights is None else parts * (weights / weights.mean())[:, None, None]
        bias = np.einsum("ijc,ikc->jk", weighted, parts) / parts[:, 0].size
        if gaussian.folds is None:
            variances = smooth.variance(at, noise)[:, 0]
        else:
            # Folds are independent, so the variance is the sum of their squared contributions.
            residuals = np.copysign(np.sqrt(squares), y - curve)
            shares = (residuals * (gaussian.folds == fold)[:, None] for fold in range(FOLDS))
            variances = np.sum([(smoother(e).at(at).value ** 2).mean(1) for e in shares], axis=0)
        variance = float(np.average(variances, weights=weights))
        # The constant keeps an exact fit, whose bias is rounding, from asking for h = 0.
        variance = variance * gaussian.n / design.n + (100 * _RTOL * targets.typical.min()) ** 2
        factor = balance(bias, variance, ceiling / measured)
        h, away = measured * factor, factor == ceiling / measured
        progress.update()
    h = np.clip(h * design.ratio, 2 * whole.floor, whole.ceiling)
    return Selection(h, pilot.lambdas, smoothed_away=tuple(np.flatnonzero(away).tolist()))
