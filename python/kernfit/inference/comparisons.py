"""The pairs of fits whose differences make up each column's effect.

A slope is a central difference of the bias-corrected curve, whose bias is of higher order than a
local slope's; that matters beside an error of order n^-1/2. Levels are fitted apart, since
borrowing from the others would shrink a contrast by more than its standard error.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kernfit._columns import Layout
from kernfit._engine import Rows, Sample
from kernfit._geometry import bulk_spread
from kernfit._types import Bools, Floats, Ints
from kernfit.inference.kept import corrected
from kernfit.inference.responses import kernel_width
from kernfit.smoother import Smoother

# Half the span of a difference, in standard deviations of the kernel.
STEP = 0.25
# A numeric column with more distinct values than this is never treated as levels.
MOST_VALUES = 100
# Values that agree to this many digits of their range and of the kernel's width are one: a
# bandwidth matrix rounds them.
DIGITS = 9


class Comparison(NamedTuple):
    """The effect at each observation: the fit at one end less that at the other, over `span`."""

    name: str
    centre: Smoother
    ends: tuple[Rows, Rows]
    own: tuple[Rows, Rows]
    """The ends as the model's own smoother takes them."""
    span: float | Floats
    sides: tuple[Bools, ...]
    """The sets of observations that must each be there for the comparison to rest on data."""


def comparisons(smoother: Smoother, layout: Layout) -> Iterator[Comparison]:
    """In the order of the user's columns."""
    for position, label in enumerate(layout.labels):
        if position in layout.continuous:
            yield _slope(smoother, layout, layout.continuous.index(position), str(label))
        else:
            yield from _contrasts(smoother, layout, layout.categorical.index(position), str(label))


def _contrasts(smoother: Smoother, layout: Layout, k: int, label: str) -> Iterator[Comparison]:
    sample, levels = smoother.sample, layout.levels[k]
    assert sample.codes is not None
    tables = list(smoother.window.level_weights)
    tables[k] = levels.regression_weights(0.0)
    centre = corrected(smoother).with_(window=smoother.window._replace(level_weights=tuple(tables)))
    for code in range(1, levels.count):
        name = f"{label}: {levels.values[code]} vs {levels.values[0]}"
        ends = _at_level(sample, k, code), _at_level(sample, k, 0)
        sides = sample.codes[:, k] == code, sample.codes[:, k] == 0
        yield Comparison(name, centre, ends, ends, 1.0, sides)


def _at_level(sample: Sample, k: int, code: int | Ints) -> Rows:
    codes = np.array(sample.codes)
    codes[:, k] = code
    return Rows(sample.points, codes)


def _slope(smoother: Smoother, layout: Layout, j: int, name: str) -> Comparison:
    sample, window = smoother.sample, smoother.window
    directions = layout.user_slopes(np.eye(sample.d)[None])[0]
    column = layout.unwhitened(sample.points)[:, j]
    width = kernel_width(smoother) / math.hypot(*directions[j] / window.bandwidth)
    spread = bulk_spread(column, smoother.weights)
    if window.neighbors is not None:
        width *= (window.neighbors / sample.n) ** (1 / sample.d)
        width *= min(1.0, spread / window.bandwidth[j]) or 1.0

    def moved(change: float | Floats) -> Rows:
        return Rows(sample.points + np.multiply.outer(change, directions[j]), sample.codes)

    sides = (np.ones(sample.n, bool),)
    values = _lone_values(
        column if smoother.weights is None else column[smoother.weights > 0], width
    )
    if values is None:
        # A column that was smoothed away has a bandwidth far beyond its range.
        step = STEP * min(width, spread)
        ends = moved(step), moved(-step)
        # Far from the origin, rounding changes the step or loses it.
        after, before = (layout.unwhitened(end.points)[:, j] for end in ends)
        return Comparison(name, corrected(smoother), ends, ends, after - before, sides)

    # There is no curve between such values, so each row compares those on either side of its own.
    codes = np.searchsorted(values[:-1] + np.diff(values) / 2, column)
    above, below = np.minimum(codes + 1, len(values) - 1), np.maximum(codes - 1, 0)
    # Without a bandwidth matrix, this basis just picks the other columns.
    basis = np.linalg.qr(np.delete(directions, j, axis=0).T)[0]
    others = moved(values[0] - column).points @ basis
    centre = _with_levels(corrected(smoother), j, others, codes, len(values))
    return Comparison(
        name,
        centre,
        (_at_level(centre.sample, -1, above), _at_level(centre.sample, -1, below)),
        (moved(values[above] - column), moved(values[below] - column)),
        values[above] - values[below],
        (codes == 0, codes == 1) if len(values) == 2 else sides,
    )


def _lone_values(column: Floats, width: float) -> Floats | None:
    """The column's distinct values, if they are two, or few and all more than `width` apart."""
    values = np.unique(column)
    is_new = np.diff(values) > min(np.ptp(values), width) * 10.0**-DIGITS
    if not 0 < np.count_nonzero(is_new) < MOST_VALUES:
        return None
    values = values[np.append(True, is_new)]
    return values if len(values) == 2 or np.diff(values).min() > width else None


def _with_levels(smoother: Smoother, j: int, others: Floats, codes: Ints, count: int) -> Smoother:
    """The smoother with continuous column j replaced by a last categorical one, of lambda 0."""
    sample, window = smoother.sample, smoother.window
    levels = np.column_stack([codes] if sample.codes is None else [sample.codes, codes])
    return smoother.with_(
        sample=sample.with_rows(others, levels),
        window=window._replace(
            bandwidth=np.delete(window.bandwidth, j),
            level_weights=(*window.level_weights, np.eye(count)),
            neighbors=window.neighbors if sample.d > 1 else None,
        ),
    )
