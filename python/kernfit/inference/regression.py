"""Confidence intervals and bands for a regression curve and its gradient."""

from typing import Any, NamedTuple

import numpy as np

from kernfit._columns import read_clusters
from kernfit._engine import Queries
from kernfit._types import Floats, Ints
from kernfit.exceptions import warn
from kernfit.inference.band import HIGHEST_LEVEL, band_tails
from kernfit.inference.clusters import cluster_variance
from kernfit.inference.interval import Interval, as_generator, as_level
from kernfit.inference.kept import corrected
from kernfit.inference.residuals import residuals_of, scaled_variance
from kernfit.inference.responses import targets
from kernfit.inference.sandwich import sandwich
from kernfit.inference.student import t_quantile
from kernfit.inference.undersmoothed import undersmoothed, variance_factor
from kernfit.smoother import Smoother

METHODS = ("bias_corrected", "undersmoothed")
# The limiting variance says nothing about a window with fewer effective observations than this.
FEWEST_FOR_LIMIT = 3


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
    return _interval(smoother, corrected(smoother), queries, request, slopes=True, classical=False)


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
    residuals = residuals_of(smoother)
    fit = centre.fit.at(queries, details=True, slopes=slopes, noise=residuals.noise)
    estimate = targets(fit, slopes)
    variance, dof, share = sandwich(centre, queries, fit, residuals, slopes)
    drawn = variance
    if request.codes is not None:
        clustered = cluster_variance(centre, queries, request.codes, residuals, slopes=slopes)
        drawn = np.where(np.isnan(variance), np.nan, clustered.plain)
        # The fit can pass through two or three clusters, whose residuals then cancel.
        floor = variance * (clustered.dof <= 1)[:, None, None]
        variance = np.maximum(drawn, floor) * clustered.factor[:, None, None]
        dof = np.minimum(dof, clustered.dof)
    elif classical:
        factor = variance_factor(centre, queries, fit)
        factor[factor * FEWEST_FOR_LIMIT > 1] = np.nan
        limit = scaled_variance(smoother, queries) * factor[:, None]
        variance = np.where(np.isnan(variance), np.nan, limit[:, None])
        dof = np.full_like(dof, np.inf)
    if request.rng is None:
        se = np.sqrt(variance, out=variance)
        reach = t_quantile((1 - request.level) / 2, dof, out=dof)[:, None, None]
    else:
        se = np.sqrt(variance)
        deviation = np.where(np.isnan(se), np.nan, np.sqrt(drawn))
        tails = band_tails(
            centre, queries, residuals, deviation, request.level, request.codes, request.rng, slopes
        )
        reach = np.column_stack([t_quantile(tail, dof) for tail in tails.tolist()])[:, None]
    se *= residuals.scale
    _warn_of_gaps(se, centre.degree)
    bias = targets(smoother.fit.at(queries, slopes=slopes), slopes)
    bias -= estimate
    half_width = reach * se
    if residuals.step.any() and not slopes:
        # Wilson's limit for a window in which one of y's two values never occurs.
        odds = reach**2 * share[:, None, None]
        half_width = np.maximum(half_width, residuals.step * odds / (1 + odds))
    lower = estimate - half_width
    return Interval(estimate, bias, se, lower, np.add(estimate, half_width, out=half_width))


def _warn_of_gaps(se: Floats, degree: int) -> None:
    missing = np.isnan(se)
    if missing.any():
        warn(
            f"the interval is NaN at {missing.any(axis=(1, 2)).sum()} of {len(se)} queries: their "
            f"windows are trimmed, or hold too few observations for a fit of degree {degree}, a "
            "single cluster, or no variation in y; a larger bandwidth would take in more data"
        )
