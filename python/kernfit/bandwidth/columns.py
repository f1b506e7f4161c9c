"""The spread and the spacing of a continuous column."""

import math
from typing import NamedTuple

import numpy as np

from kernfit._types import Floats, Ints
from kernfit.bandwidth.problem import Problem
from kernfit.bandwidth.rows import probe

_IQR_OF_NORMAL = 1.349
# A row is isolated when the gap between it and the rest is this many times the rest's range.
ISOLATION = 3
# More rows than this, or than a twentieth of all, are a cluster and not isolated.
_MOST_ISOLATED = 5
# This many ranges from the rest, even the widest exponential window weighs a row below 1e-150.
_OUT_OF_REACH = 1e4


class Column(NamedTuple):
    """A rough description, which ignores weights and scales with the data."""

    scale: float
    """Like a standard deviation, but not inflated by outliers or by the gaps between clusters."""
    extent: float
    """The length that the distinct values would fill at their typical spacing."""
    width: float
    """The range, without far tails."""
    gap: float
    """The typical distance between neighbouring distinct values."""
    resolution: float
    """The smallest distance worth resolving."""
    tied: float
    """The share of rows that repeat an earlier value."""
    rounded: bool
    """Whether the distinct values are spaced regularly, as rounding leaves them."""
    isolated: Ints
    """The rows far beyond all others."""
    unreachable: Ints
    """Those of them that no candidate window of another row takes in."""


def describe(problem: Problem, j: int) -> Column:
    """Describe column j from a fixed subset of the rows."""
    sample = problem.sample
    x = sample.points[:, j]
    values = np.sort(x[probe(sample.n)])
    if values[0] == values[-1]:
        values = np.sort(x)
    m = len(values)
    distinct = values[np.append(True, values[1:] != values[:-1])]
    tied = 1 - len(distinct) / m
    # Spacings over several steps are not misled by near copies.
    lag = max(1, math.isqrt(len(distinct)) // 2)
    gap = _order_statistic(distinct[lag:] - distinct[:-lag], 0.5) / lag
    extent = gap * len(distinct)
    steps = np.diff(distinct)
    if tied < 0.1:
        resolution = gap = gap * m / sample.n
    else:
        resolution = min(max(_order_statistic(steps, 0.1), gap / 100), gap)
    # One pair of neighbouring steps in seventy agrees this well in continuous data.
    repeats = np.count_nonzero(np.abs(np.diff(steps)) < 0.03 * steps[1:])
    rounded = len(steps) < 20 or repeats > 0.1 * len(steps)

    outer = min(max(1, m // 20), _MOST_ISOLATED)
    low, high = float(sample.low[j]), float(sample.high[j])
    if m >= 10:
        low, high = _bulk(x, values[outer], values[-1 - outer], low, high)
    trimmed = low > sample.low[j] or high < sample.high[j]
    isolated = np.flatnonzero((x < low) | (x > high)) if trimmed else np.empty(0, dtype=np.intp)
    beyond = np.maximum(low - x[isolated], x[isolated] - high)
    unreachable = isolated[beyond / _OUT_OF_REACH > high - low]
    central = values[-1 - m // 20] - values[m // 20]
    width = min(high - low, 10 * central or math.inf)
    quartiles = (values[-1 - m // 4] - values[m // 4]) / _IQR_OF_NORMAL
    scale = min(extent / 3, width / 2, max(quartiles, gap))
    return Column(scale, extent, width, gap, resolution, tied, bool(rounded), isolated, unreachable)


def deviations(problem: Problem) -> Floats:
    """The columns' weighted standard deviations, with the divisor n - 1 for equal weights."""
    sample, weights, n = problem.sample, problem.weights, problem.n_effective
    result = sample.high - sample.low
    for j, x in enumerate(sample.points.T):
        # In units of the range, squares neither overflow nor underflow.
        z = x - sample.low[j]
        z /= result[j]
        z -= np.average(z, weights=weights)
        z *= z
        result[j] *= math.sqrt(np.average(z, weights=weights) * n / (n - 1))
    return result


def robust_deviations(problem: Problem) -> Floats:
    """min(sd, IQR / 1.349) for each column, or the sd where the IQR is 0."""
    sd = deviations(problem)
    iqr = np.array([_quartile_range(x, problem.weights) for x in problem.sample.points.T])
    return np.where(iqr > 0, np.minimum(sd, iqr / _IQR_OF_NORMAL), sd)


def _quartile_range(x: Floats, weights: Floats | None) -> float:
    if weights is None:
        first, third = np.quantile(x, [0.25, 0.75])
    else:
        order = np.argsort(x)
        # With equal weights, these are the evenly spaced places of the usual sample quantile.
        places = np.cumsum(weights[order]) - weights[order] / 2
        wanted = places[0] + np.array([0.25, 0.75]) * (places[-1] - places[0])
        first, third = np.interp(wanted, places, x[order])
    return float(third - first)


def _order_statistic(values: Floats, share: float) -> float:
    rank = int(share * (len(values) - 1))
    return float(np.partition(values, rank)[rank])


def _bulk(x: Floats, start: float, stop: float, low: float, high: float) -> tuple[float, float]:
    """The range that [start, stop] grows to, within [low, high], without crossing a wide gap."""
    if start == stop or max(start - low, high - stop) <= ISOLATION * (stop - start):
        return low, high
    beyond = x[(x < start) | (x > stop)]
    while True:
        reach = ISOLATION * (stop - start)
        near = (beyond >= start - reach) & (beyond <= stop + reach)
        if not near.any():
            return (start, stop) if len(beyond) <= 2 * _MOST_ISOLATED else (low, high)
        start, stop = beyond[near].min(initial=start), beyond[near].max(initial=stop)
        beyond = beyond[~near]
