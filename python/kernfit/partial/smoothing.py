"""The partial-out step: [X, y] less its smooth on z, without the rows that are isolated."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kernfit._engine import LocalFit, Own, Window
from kernfit._types import Bools, Floats
from kernfit.partial.final_step import Residuals
from kernfit.smoother import Smoother

# The engine's sums of squared weights are good to about 1e-6, and a lone neighbour gives exactly 1.
MAX_SQUARED_WEIGHTS = 1 + 1e-5


class Smoothed(NamedTuple):
    """The outcome of one smoother."""

    residuals: Floats
    left_out: Bools
    lower_degree: Bools


def residualise(
    smoother: Smoother, own: Sequence[Window], spread: Floats, *, leave_one_out: bool
) -> tuple[Residuals, int]:
    """The final step's input, and the number of its rows at which S dropped a degree.

    `smoother` is S, with y = [X, y], and `spread` holds those columns' standard deviations. `own`
    is each regressor's window for the instruments, or empty for Robinson's estimator. Columns that
    share a window go through the engine together.
    """
    floor = _typical_size(smoother.y, spread)
    values, left_out, lower_degree = _smooth(smoother, floor, leave_one_out)
    groups: dict[tuple[object, ...], list[int]] = {}
    for j, window in enumerate(own):
        groups.setdefault(_key(window), []).append(j)
    groups.pop(_key(smoother.window), None)
    instruments = None
    for members in groups.values():
        if instruments is None:
            instruments = values[:, :-1].copy()
        part = smoother.with_(window=own[members[0]], y=smoother.y.take(members, axis=1))
        instruments[:, members], isolated, _ = _smooth(part, floor[members], leave_one_out)
        left_out |= isolated
    block = Residuals.without(left_out, values, instruments, smoother.weights)
    return block, int(np.count_nonzero(lower_degree & block.used))


def floored_fit(smoother: Smoother, floor: Floats) -> LocalFit:
    """The smoother's fit, accurate beside each column's `floor` rather than beside each value."""
    return LocalFit(
        smoother.sample,
        smoother.window,
        smoother.y,
        weights=smoother.weights,
        degree=smoother.degree,
        ridge=smoother.ridge,
        trim=smoother.trim,
        rtol=smoother.rtol,
        y_floor=floor,
    )


def _smooth(smoother: Smoother, floor: Floats, leave_one_out: bool) -> Smoothed:
    engine = floored_fit(smoother, floor)
    # A local mean has positive weights that sum to at most 1, so their squares never exceed 1.
    isolates = leave_one_out and smoother.trim is None
    may_extrapolate, hides_empty = isolates and smoother.degree > 0, isolates and smoother.ridge > 0
    fit = engine.at(Own(leave_out=leave_one_out), details=may_extrapolate or hides_empty)
    left_out = np.isneginf(fit.log_mass) if hides_empty else fit.degree < 0
    if may_extrapolate:
        heaviest = 1.0 if smoother.weights is None else smoother.weights.max()
        suspects = np.flatnonzero(~(left_out | (fit.leverage <= 1 / heaviest)))
        if len(suspects):
            squares = engine.variance(Own(suspects, True), np.ones((len(left_out), 1)))
            left_out[suspects] = ~(squares[:, 0] <= MAX_SQUARED_WEIGHTS)
    residuals = np.subtract(smoother.y, fit.value, out=fit.value)
    return Smoothed(residuals, left_out, fit.degree < smoother.degree)


def _typical_size(columns: Floats, spread: Floats) -> Floats:
    """At most `spread`, which an outlier in a row that is then left out may have inflated."""
    sizes = np.abs(columns[:: len(columns) // 100 + 1]).T
    medians = [np.median(size[size > 0]) if size.any() else np.inf for size in sizes]
    return np.minimum(spread, medians)


def _key(window: Window) -> tuple[object, ...]:
    tables = (table.tobytes() for table in window.level_weights)
    return (window.bandwidth.tobytes(), window.neighbors, *tables)
