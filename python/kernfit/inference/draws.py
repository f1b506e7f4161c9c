"""The regressions that a band's bootstrap draws from: the model's own, or a smaller one.

Rows much closer together than the bandwidth get nearly the same weight from every query. One row
at their centre, with their total weight and noise, can then stand for them all, and likewise one
query for those around it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from kernfit import kernels
from kernfit._engine import Queries, Rows
from kernfit._engine.sample import distinct_rows
from kernfit._geometry import as_rows
from kernfit._types import Bools, Floats, Ints
from kernfit.inference.responses import kernel_width
from kernfit.smoother import Smoother

# The sides of a cell to try, in standard deviations of the kernel. One column skips the first.
SIDES = (1 / 2, 1 / 8, 1 / 32)
# The side of a cell of queries, as a part of that.
QUERY_SIDE = 1 / 4
# A cell with fewer rows keeps them, so thin windows stay as they are.
FEWEST_ROWS = 8
# Merged rows are smoothed twice, so they must be several times fewer to pay.
LEAST_GAIN = 4


class Source(NamedTuple):
    """A regression on pure noise, whose fit is distributed as the error of the model's."""

    smoother: Smoother
    loadings: csr_array
    """(rows * c, units): times a standard normal number for each unit, a draw of y."""
    queries: Queries
    places: Ints | slice
    """Which of the model's queries those are."""


def own_source(centre: Smoother, queries: Queries, residuals: Floats, codes: Ints | None) -> Source:
    """The model's rows and queries. A unit is a row, or a cluster."""
    rows = np.arange(len(residuals))
    loadings = _loadings(residuals, rows, rows if codes is None else codes)
    return Source(centre, loadings, queries, slice(None))


def merged_sources(
    centre: Smoother, queries: Queries, residuals: Floats, codes: Ints | None, is_thin: Bools
) -> Iterator[Source]:
    """Ever finer mergings, while they pay. Queries marked `is_thin` all stay."""
    sample, window = centre.sample, centre.window
    kernel = kernels.get(window.kernel)
    # Neighbours are counted in rows, and a kernel with a jump tells any two rows apart.
    if window.neighbors is not None or (sample.d and kernel(kernel.support) > 0):
        return
    low, middle, high = np.percentile(sample.points[:: 1 + sample.n // 1000], [25, 50, 75], axis=0)
    # A column that was smoothed away has a bandwidth far beyond its spread.
    spread = np.where(high > low, high - low, np.inf)
    unit = np.minimum(kernel_width(centre) * window.bandwidth, spread)
    for side in SIDES[1:] if sample.d == 1 else SIDES:
        cells = _cells(sample.rows, middle, side * unit)
        place, members = _merge(cells, np.bincount(cells)[cells] < FEWEST_ROWS)
        if LEAST_GAIN * len(members) > sample.n:
            return
        rows = as_rows(queries, sample)
        _, chosen = _merge(_cells(rows, middle, QUERY_SIDE * side * unit), is_thin)
        smoother, loadings = _at_centres(centre, residuals, codes, place, members)
        yield Source(smoother, loadings, rows.take(chosen), chosen)


def _cells(rows: Rows, origin: Floats, sides: Floats) -> Ints:
    """The number of each row's cell. Rows of different levels share none."""
    steps = np.floor((rows.points - origin) / sides).clip(-(2**30), 2**30).astype(np.intp)
    steps -= steps.min(axis=0, initial=0)
    return distinct_rows(steps if rows.codes is None else np.hstack([steps, rows.codes]))[1]


def _merge(cells: Ints, stays: Bools) -> tuple[Ints, Ints]:
    """Each row's group, which is its cell unless it `stays` alone, and one member of each group."""
    keys = np.where(stays, np.arange(len(cells), 2 * len(cells)), cells)
    groups, place = distinct_rows(keys[:, None])
    members = np.empty(len(groups), np.intp)
    members[place] = np.arange(len(place))
    return place, members


def _at_centres(
    centre: Smoother, residuals: Floats, codes: Ints | None, place: Ints, members: Ints
) -> tuple[Smoother, csr_array]:
    """The smoother with a row for each group, and its loadings."""
    sample, sizes = centre.sample, np.bincount(place)
    points, levels = sample.rows.take(members)
    for merged, column in zip(points.T, sample.points.T, strict=True):
        merged += np.bincount(place, column - merged[place]) / sizes
    weights = np.ones(sample.n) if centre.weights is None else centre.weights
    totals = np.bincount(place, weights)
    terms = residuals * (weights / np.where(totals > 0, totals, 1.0)[place])[:, None]
    if codes is None:
        # A sum of independent normal numbers is one normal number.
        terms = np.sqrt(np.column_stack([np.bincount(place, term**2) for term in terms.T]))
        place = codes = np.arange(len(members))
    small = sample.with_rows(points, levels)
    smoother = centre.with_(sample=small, y=centre.y[members], weights=totals)
    return smoother, _loadings(terms, place, codes)


def _loadings(terms: Floats, rows: Ints, units: Ints) -> csr_array:
    """The sums of `terms`, (n, c), by row and y column, and by unit."""
    c = terms.shape[1]
    places = (c * rows[:, None] + np.arange(c)).ravel()
    return csr_array((terms.ravel(), (places, units.repeat(c))))
