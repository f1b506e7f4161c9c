"""Confidence intervals and bands for a regression curve and its gradient."""

from typing import Any, NamedTuple

import numpy as np

from kernfit._columns import read_clusters
from kernfit._engine import Queries
from kernfit._types import Floats, Ints
from kernfit.exceptions import warn
from kernfit.inference.band import HIGHEST_LEVEL, Bootstrap
from kernfit.inference.clusters import cluster_variance
from kernfit.inference.interval import Interval, as_generator, as_level
from kernfit.inference.kept import corrected
from kernfit.inference.residuals import residuals_of
from kernfit.inference.responses import targets
from kernfit.inference.sandwich import sandwich
from kernfit.inference.student import t_quantile
from kernfit.inference.undersmoothed import limiting_variance, undersmoothed
from kernfit.smoother import Smoother

METHODS = ("bias_corrected", "undersmoothed")


class Request(NamedTuple):
    """The checked options of one call."""

    level: float
    codes: Ints | None
    rng: np.random.Generator | None
    """Set for a uniform band."""


def regression_interval(
    smoother: Smoother,
    queries: Queries,
    level: float,
    *,
    method: str = "bias_corrected",
    simultaneous: bool = False,
    cluster: Any = None,
    random_state: Any = 0,
) -> Interval:
    """The interval for the curve at the queries, as (m, c) arrays."""
    if not (isinstance(method, str) and method in METHODS):
        raise ValueError(f"method is {method!r}; pass {' or '.join(map(repr, METHODS))}")
    request = _request(smoother, level, simultaneous, cluster, random_state)
    classical = method == "undersmoothed"
    centre = undersmoothed(smoother) if classical else corrected(smoother)
    interval = _interval(smoother, centre, queries, request, slopes=False, classical=classical)
    _warn_of_gaps(interval.se, centre.degree)
    return interval.reshaped((len(interval.se), smoother.y.shape[1]))


def gradient_interval(
    smoother: Smoother,
    queries: Queries,
    level: float,
    *,
    simultaneous: bool = False,
    cluster: Any = None,
    random_state: Any = 0,
) -> Interval:
    """The bias-corrected interval for the slope along each continuous column, as (m, d, c)."""
    if smoother.sample.d == 0:
        raise ValueError(
            "X has no continuous column, so there is no gradient; average_effects() compares levels"
        )
    request = _request(smoother, level, simultaneous, cluster, random_state)
    centre = corrected(smoother)
    interval = _interval(smoother, centre, queries, request, slopes=True, classical=False)
    _warn_of_gaps(interval.se, centre.degree)
    return interval


def _request(
    smoother: Smoother, level: Any, simultaneous: Any, cluster: Any, random_state: Any
) -> Request:
    level = as_level(level)
    codes = read_clusters(cluster, smoother.sample.n)
    if not isinstance(simultaneous, bool | np.bool_):
        raise ValueError(f"simultaneous is {simultaneous!r}; pass True or False")
    if not simultaneous:
        return Request(level, codes, None)
    if level > HIGHEST_LEVEL:
        raise ValueError(
            f"level is {level}, past the bootstrap's limit of {HIGHEST_LEVEL} for a simultaneous "
            "band; pass a lower one"
        )
    return Request(level, codes, as_generator(random_state))


# Empty and far windows give NaN and infinity on the way, and end as NaN.
@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def _interval(
    smoother: Smoother,
    centre: Smoother,
    queries: Queries,
    request: Request,
    *,
    slopes: bool,
    classical: bool,
) -> Interval:
    """The interval around `centre`'s fit, from `smoother`'s residuals, as (m, t, c)."""
    level, codes, rng = request
    residuals = residuals_of(smoother)
    fit = centre.fit.at(queries, details=True, slopes=slopes, noise=residuals.noise)
    estimate = targets(fit, slopes)
    # Before the sandwich takes over the fit's arrays.
    limit = limiting_variance(smoother, queries, fit) if classical and codes is None else None
    variance, inverse_dof, share = sandwich(centre, queries, fit, residuals, slopes)
    drawn = variance
    if codes is not None:
        clustered = cluster_variance(centre, queries, codes, residuals, slopes=slopes)
        drawn = np.where(np.isnan(variance), np.nan, clustered.plain)
        # The fit can pass through two or three clusters, whose residuals then cancel.
        floor = variance * (clustered.dof <= 1)[:, None, None]
        variance = np.maximum(drawn, floor) * clustered.factor[:, None, None]
        inverse_dof = np.maximum(inverse_dof, 1 / clustered.dof)
    elif limit is not None:
        variance = np.where(np.isnan(variance), np.nan, limit[:, None])
    if rng is None:
        tails = [(1 - level) / 2]
    else:
        deviation = np.where(np.isnan(variance), np.nan, np.sqrt(drawn))
        bootstrap = Bootstrap(level, codes, rng, residuals, slopes)
        tails = bootstrap.tails(centre, queries, deviation, inverse_dof).tolist()
    if limit is not None:
        inverse_dof[:] = 0.0
    se = np.sqrt(variance, out=variance)
    se *= residuals.scale
    bias = targets(smoother.fit.at(queries, slopes=slopes), slopes)
    bias -= estimate
    step = np.zeros(1) if slopes else residuals.step
    return Interval(estimate, bias, se, *_limits(estimate, se, tails, inverse_dof, share, step))


def _limits(
    estimate: Floats,
    se: Floats,
    tails: list[float],
    inverse_dof: Floats,
    share: Floats,
    step: Floats,
) -> tuple[Floats, Floats]:
    """The lower and upper limit, for one tail or one per y column.

    Where their size allows, they take the place of `share` and `inverse_dof`.
    """
    if len(tails) == 1:
        reach = t_quantile(tails[0], inverse_dof, out=inverse_dof)[:, None, None]
    else:
        reach = np.column_stack([t_quantile(tail, inverse_dof) for tail in tails])[:, None]
    spare = share[:, None, None]
    # Wilson's limit for a window in which one of y's two values never occurs.
    least = step / (1 + 1 / (reach**2 * spare)) if step.any() else None
    half_width = np.multiply(reach, se, out=reach if reach.shape == se.shape else None)
    if least is not None:
        np.maximum(half_width, least, out=half_width)
    lower = np.subtract(estimate, half_width, out=spare if spare.shape == se.shape else None)
    return lower, np.add(estimate, half_width, out=half_width)


def _warn_of_gaps(se: Floats, degree: int) -> None:
    missing = np.flatnonzero(np.isnan(se))
    if len(missing):
        count = len(np.unique(missing // se[0].size))
        warn(
            f"the interval is NaN at {count} of {len(se)} queries: their "
            f"windows are trimmed, or hold too few observations for a fit of degree {degree}, a "
            "single cluster, or no variation in y; a larger bandwidth would take in more data"
        )
