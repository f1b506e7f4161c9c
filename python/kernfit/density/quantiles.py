"""The inverse of a distribution function, for one probability or millions."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.optimize.elementwise import find_root
from scipy.special import logit

from kernfit._slices import slices
from kernfit._types import Floats

Cdf = Callable[[Floats], Floats]

# Quantiles solved for at a time; the root finder holds dozens of arrays of this size.
_ROOTS = 200_000
# Among this many probabilities, one in `_STRIDE` is solved for, and the others are interpolated.
_MANY, _STRIDE = 20_000, 16


class Table(NamedTuple):
    """Increasing knots from where the distribution function is 0 to where it is 1."""

    knots: Floats
    values: Floats


def quantiles(cdf: Cdf, table: Table, p: Floats, tolerance: float) -> Floats:
    """The least values, well within `tolerance`, at which `cdf` reaches each of `p` in (0, 1)."""
    if len(table.knots) == 1:
        return np.full(len(p), table.knots[0])
    distinct, place = np.unique(p, return_inverse=True)
    found = np.full(len(distinct), np.nan)
    if len(distinct) >= _MANY:
        found = _interpolated(cdf, table, distinct, tolerance)
    unknown = np.flatnonzero(np.isnan(found))
    for part in slices(len(unknown), _ROOTS):
        rows = unknown[part]
        found[rows] = _solved(cdf, table, distinct[rows], tolerance)
    in_order: Floats = found[place]
    return in_order


def _interpolated(cdf: Cdf, table: Table, p: Floats, tolerance: float) -> Floats:
    """For increasing `p`; NaN unless the values on either side of a guess bracket the root."""
    # On the scale of log odds the tails are nearly straight.
    odds = logit(p)
    nodes, some = np.unique(odds[::_STRIDE], return_index=True)
    if len(nodes) < 4:
        return np.full(len(p), np.nan)
    spline = make_interp_spline(nodes, quantiles(cdf, table, p[::_STRIDE][some], tolerance))
    guess = np.nan_to_num(spline(odds)).clip(table.knots[0], table.knots[-1])
    margin = tolerance / 10
    below, above = cdf(guess - margin), cdf(guess + margin)
    holds = (below < p) & (p <= above)
    share = np.divide(p - below, above - below, out=np.full(len(p), np.nan), where=holds)
    found: Floats = guess + (2 * share - 1) * margin
    return found


def _solved(cdf: Cdf, table: Table, p: Floats, tolerance: float) -> Floats:
    knots, values = table
    place = np.searchsorted(values, p)

    def excess(x: Floats, target: Floats) -> Floats:
        # Never 0, so that a flat stretch at the target is followed to its start.
        difference = cdf(x) - target
        return np.where(difference == 0, 1e-17 * target, difference)

    left, right = knots[place - 1], knots[place]
    found = find_root(excess, (left, right), args=(p,), tolerances={"xatol": 1e-3 * tolerance})
    # A target within rounding of a knot's value can seem to lie outside its bracket.
    nearer = np.where(p - values[place - 1] < values[place] - p, left, right)
    return np.where(found.success, found.x, nearer)
