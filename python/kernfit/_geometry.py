"""How far a window reaches, and where points and queries lie."""

import math

import numpy as np

from kernfit import kernels
from kernfit._engine import Own, Queries, Rows, Sample, Window
from kernfit._types import Bools, Floats, Ints
from kernfit.grid import Grid


def reach_of(kernel: str, log_ratio: float | Floats) -> Floats:
    """The distance, in bandwidths, beyond which a kernel is below exp(-log_ratio) of its peak."""
    ratio = np.asarray(log_ratio, dtype=np.float64)
    if kernel == "gaussian":
        return np.sqrt(2 * ratio)
    return ratio if kernel == "exponential" else np.ones_like(ratio)


def log_peak(window: Window) -> float:
    """The log of the weight that `Sums` gives a point at the query itself."""
    d = len(window.bandwidth)
    return (d if window.product else min(d, 1)) * math.log(kernels.get(window.kernel)(0.0))


def in_unit(atol: float, log_unit: float) -> float:
    """An absolute tolerance as a multiple of exp(log_unit), short of overflow."""
    return math.exp(min(math.log(atol) - log_unit, 700)) if atol else 0.0


def located(queries: Queries, sample: Sample) -> Rows | Grid:
    """The queries as places, with no tie to the sample's rows."""
    if not isinstance(queries, Own):
        return queries
    return sample.rows if queries.rows is None else sample.rows.take(queries.rows)


def rows_of(queries: Rows | Grid, chosen: Ints) -> Rows:
    """The chosen queries, written out."""
    if isinstance(queries, Grid):
        places = zip(queries.axes, np.unravel_index(chosen, queries.shape), strict=True)
        return Rows(np.column_stack([axis[place] for axis, place in places]))
    return queries.take(chosen)


def as_rows(queries: Queries, sample: Sample) -> Rows:
    """All the queries, written out."""
    places = located(queries, sample)
    return Rows(places.nodes()) if isinstance(places, Grid) else places


def subset(queries: Queries, chosen: Ints) -> Rows | Own:
    """The chosen queries. Those that are left out of their sums stay so."""
    return queries.take(chosen) if isinstance(queries, Own) else rows_of(queries, chosen)


def inside(points: Floats, bounds: Floats) -> Bools:
    """Which rows lie in the closed box."""
    return np.asarray(((points >= bounds[:, 0]) & (points <= bounds[:, 1])).all(axis=1))


def restrict(queries: Queries, bounds: Floats) -> tuple[Bools | slice, Queries]:
    """Where the queries inside the bounds stand among all, and those queries."""
    if isinstance(queries, Own):
        return slice(None), queries
    if isinstance(queries, Rows):
        within = inside(queries.points, bounds)
        if within.all():
            return slice(None), queries
        return within, queries.take(within)
    kept = [(x >= low) & (x <= high) for x, (low, high) in zip(queries.axes, bounds, strict=True)]
    within = np.zeros(queries.shape, dtype=bool)
    within[np.ix_(*kept)] = True
    if not within.any():
        return within.ravel(), Rows(np.empty((0, len(bounds))))
    return within.ravel(), Grid(*(x[keep] for x, keep in zip(queries.axes, kept, strict=True)))


def bulk_spread(column: Floats, weights: Floats | None) -> float:
    """A cap on a standard deviation that only far tails reach: half the central 90%'s range.

    Where that is 0, half the whole range.
    """
    values = column if weights is None else column[weights > 0]
    low, high = np.quantile(values, [0.05, 0.95])
    return float(high - low or np.ptp(values)) / 2
