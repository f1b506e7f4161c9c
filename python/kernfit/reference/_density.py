"""Kernel density estimates."""

import itertools
import math
from typing import Any

import numpy as np

from kernfit.reference import _kernels
from kernfit.reference._arrays import Array, Wide, as_queries, narrow
from kernfit.reference._window import Window


def log_pdf(
    X: Any,
    queries: Any = None,
    *,
    bounds: Any = None,
    adaptive: bool = False,
    stretch: Any = None,
    leave_one_out: bool = False,
    **window: Any,
) -> Array:
    """The log density at each query.

    `bounds` holds a (low, high) pair, or None, for each column of X. `stretch` multiplies each
    observation's bandwidths, and `adaptive` sets it to `adaptive_stretch`. An observation that is
    left out takes its mirror images with it.
    """
    data = Window(X, density=True, **window)
    rows, shape = as_queries(queries, data.rows)
    stretch = _stretch(X, data, bounds, adaptive, stretch, window)
    limits = continuous_limits(data, bounds)
    images, owner = mirror(data, limits, stretch.max())
    log_norm = data.log_volume() + _kernels.log_mass(data.kernel, data.d, data.product)
    result = np.full(len(rows), -np.inf, dtype=Wide)
    for j, query in enumerate(rows):
        at, skip = query[data.continuous], j if leave_one_out else None
        log_heights = data.log_others(query, skip) - data.d * np.log(stretch)
        terms = data.log_kernel(data.offsets(images, at, stretch[owner, None])) + log_heights[owner]
        if terms.max() > -np.inf and ((limits[:, 0] <= at) & (at <= limits[:, 1])).all():
            total = data.weights[np.arange(data.n) != skip].sum()
            result[j] = terms.max() + np.log(np.exp(terms - terms.max()).sum() / total) - log_norm
    return narrow(result).reshape(shape)


def pdf(X: Any, queries: Any = None, **options: Any) -> Array:
    """The density at each query. `options` are those of `log_pdf`."""
    with np.errstate(over="ignore"):
        return np.asarray(np.exp(log_pdf(X, queries, **options)))


def cdf(
    X: Any,
    queries: Any = None,
    *,
    bounds: Any = None,
    adaptive: bool = False,
    stretch: Any = None,
    **window: Any,
) -> Array:
    """The distribution function of one continuous column."""
    data = Window(X, density=True, **window)
    rows, shape = as_queries(queries, data.rows)
    stretch = _stretch(X, data, bounds, adaptive, stretch, window)
    limits = continuous_limits(data, bounds)
    images, owner = mirror(data, limits, stretch.max())

    def below(q: float) -> Array:
        u = data.scaled(images.astype(Wide) - q)[:, 0] / stretch[owner]
        tail = _kernels.tail(data.kernel, np.abs(u))
        return np.where(u > 0, tail, 1 - tail)

    start = below(limits[0, 0])
    shares = data.weights[owner] / data.weights.sum()
    return narrow([shares @ (below(q) - start) for q in rows[:, 0].clip(*limits[0])]).reshape(shape)


def adaptive_stretch(X: Any, *, bounds: Any = None, **window: Any) -> Array:
    """Each observation's factor on the bandwidth, by the square-root law.

    It is (f / g)^(-1/2), for the fixed-bandwidth density f at the observation and its weighted
    geometric mean g. A row of weight 0 gets 1.
    """
    weights = Window(X, **window).weights
    used = weights > 0
    log_pilot = log_pdf(X, bounds=bounds, **window)[used]
    stretch = np.ones(len(weights))
    stretch[used] = np.exp((np.average(log_pilot, weights=weights[used]) - log_pilot) / 2)
    return stretch


def _stretch(
    X: Any, data: Window, bounds: Any, adaptive: bool, given: Any, window: dict[str, Any]
) -> Array:
    if adaptive:
        return adaptive_stretch(X, bounds=bounds, **window)
    return np.ones(data.n) if given is None else np.asarray(given, dtype=np.float64)


def continuous_limits(data: Window, bounds: Any) -> Array:
    """The continuous columns' bounds as (d, 2), with infinities for open sides."""
    if bounds is None:
        bounds = [None] * data.rows.shape[1]
    elif data.rows.shape[1] == 1 and len(bounds) == 2:
        bounds = [bounds]
    pairs = [(None, None) if bounds[j] is None else bounds[j] for j in data.continuous]
    limits = np.array(pairs, dtype=np.float64).reshape(data.d, 2)
    return np.where(np.isnan(limits), [-np.inf, np.inf], limits)


def reflections(column: Array, low: float, high: float, reach: float) -> list[Array]:
    """A column and all of its mirror images that come within `reach` of the bounds."""
    if math.isinf(low) or math.isinf(high):
        return [column] + [side + (side - column) for side in (low, high) if math.isfinite(side)]
    period = 2 * (high - low)
    turns = math.ceil(reach / period) + 1
    return [
        image + turn * period
        for turn in range(-turns, turns + 1)
        for image in (column, low + (low - column))
    ]


def mirror(data: Window, limits: Array, stretch: float) -> tuple[Array, Array]:
    """The points with their mirror images, corners included, and the row that each comes from."""
    if not np.isfinite(limits).any():
        return data.points, np.arange(data.n)
    reaches = _kernels.reach(data.kernel) * stretch * data.h
    per_column = list(
        map(reflections, data.points.T, limits[:, 0], limits[:, 1], reaches, strict=True)
    )
    copies = [np.column_stack(choice) for choice in itertools.product(*per_column)]
    return np.concatenate(copies), np.tile(np.arange(data.n), len(copies))
