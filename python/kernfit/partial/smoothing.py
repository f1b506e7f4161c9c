"""The partial-out step: [X, y] less its smooth on z, without the rows that are isolated."""

from collections.abc import Iterable, Sequence
from itertools import starmap
from typing import NamedTuple

import numpy as np

from kernfit._engine import Own, Window
from kernfit._types import Bools, Floats
from kernfit.partial.final_step import Residuals
from kernfit.smoother import Smoother

# The engine's sums of squared weights are good to about 1e-6, and a lone tie gives exactly 1.
MAX_SQUARED_WEIGHTS = 1 + 1e-5


class Smoothed(NamedTuple):
    """The outcome of one smoother."""

    residuals: Floats
    left_out: Bools
    lower_degree: Bools


def instrument_groups(shared: Window, own: Sequence[Window]) -> list[tuple[Window, list[int]]]:
    """Each window in `own` that is not S's, with the regressors that have it."""
    groups: dict[tuple[object, ...], list[int]] = {}
    for j, window in enumerate(own):
        groups.setdefault(_key(window), []).append(j)
    groups.pop(_key(shared), None)
    return [(own[members[0]], members) for members in groups.values()]


def joined(
    columns: Floats,
    weights: Floats | None,
    shared: Smoothed,
    others: Iterable[tuple[list[int], Smoothed]],
    *,
    isolates: bool,
) -> Residuals:
    """The final step's input, from S's outcome, which is overwritten, and the groups'.

    A row is used if it has weight and no smoother leaves it out. If the smoothers isolate rows,
    one that drops a degree counts too: its weights at the full degree are as good as infinite.
    """
    values, left_out, lower_degree = shared
    left_out |= lower_degree & isolates
    instruments = None
    for members, other in others:
        if instruments is None:
            instruments = values[:, :-1].copy()
        instruments[:, members] = other.residuals
        left_out |= other.left_out | (other.lower_degree & isolates)
    used = ~left_out if weights is None else ~left_out & (weights > 0)
    unused = np.flatnonzero(~used)
    values[unused] = 0.0
    if instruments is not None:
        instruments[unused] = 0.0
    n_lower_degree = int(np.count_nonzero(lower_degree & used))
    return Residuals(columns, values, instruments, weights, used, n_lower_degree)


def residualise(
    smoother: Smoother, own: Sequence[Window], spread: Floats, *, leave_one_out: bool
) -> Residuals:
    """The final step's input, for rows in memory.

    `smoother` is S, with y = [X, y], and `spread` holds those columns' standard deviations. `own`
    is each regressor's window for the instruments, or empty for Robinson's estimator.
    """
    columns, floor = smoother.y, _typical_size(smoother.y, spread)
    isolates = leave_one_out and smoother.trim is None

    def instruments(window: Window, members: list[int]) -> tuple[list[int], Smoothed]:
        part = smoother.with_(window=window, y=columns.take(members, axis=1))
        return members, _smooth(part, floor[members], leave_one_out, isolates)

    others = starmap(instruments, instrument_groups(smoother.window, own))
    shared = _smooth(smoother, floor, leave_one_out, isolates)
    return joined(columns, smoother.weights, shared, others, isolates=isolates)


def _smooth(smoother: Smoother, floor: Floats, leave_one_out: bool, isolates: bool) -> Smoothed:
    engine = smoother.new_fit(floor)
    # A local mean has positive weights that sum to at most 1, so their squares never exceed 1.
    may_extrapolate, hides_empty = isolates and smoother.degree > 0, isolates and smoother.ridge > 0
    fit = engine.at(Own(leave_out=leave_one_out), details=may_extrapolate or hides_empty)
    left_out = np.isneginf(fit.log_mass) if hides_empty else fit.degree < 0
    is_lower = fit.degree < smoother.degree
    if may_extrapolate:
        heaviest = 1.0 if smoother.weights is None else smoother.weights.max()
        suspects = np.flatnonzero(~(left_out | is_lower | (fit.leverage <= 1 / heaviest)))
        if len(suspects):
            squares = engine.variance(Own(suspects, True), np.ones((len(left_out), 1)))
            left_out[suspects] = ~(squares[:, 0] <= MAX_SQUARED_WEIGHTS)
    residuals = np.subtract(smoother.y, fit.value, out=fit.value)
    return Smoothed(residuals, left_out, is_lower)


def _typical_size(columns: Floats, spread: Floats) -> Floats:
    """At most `spread`, which an outlier in a row that is then left out may have inflated."""
    sizes = np.abs(columns[:: len(columns) // 100 + 1]).T
    medians = [np.median(size[size > 0]) if size.any() else np.inf for size in sizes]
    return np.minimum(spread, medians)


def _key(window: Window) -> tuple[object, ...]:
    tables = (table.tobytes() for table in window.level_weights)
    return (window.bandwidth.tobytes(), window.neighbors, *tables)
