"""Average marginal effects and contrasts between levels.

Each is a weighted sum of fitted values, so it is linear in y and its variance is that of the
residuals under the same weights. A slope is a central difference of the bias-corrected curve,
whose bias is of higher order than a local slope's; that matters beside an error of order n^-1/2.
"""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from kernfit import kernels
from kernfit._columns import Layout, read_clusters
from kernfit._engine import Rows
from kernfit._types import Bools, Floats, Ints
from kernfit.exceptions import warn
from kernfit.inference.clusters import group_fits, plan_groups
from kernfit.inference.influence import influence
from kernfit.inference.interval import Interval, as_level
from kernfit.inference.kept import corrected
from kernfit.inference.residuals import Residuals, residuals_of
from kernfit.inference.responses import is_linear, weight_batches
from kernfit.inference.student import t_quantile
from kernfit.smoother import Smoother

# Half the span of a difference, in standard deviations of the kernel.
STEP = 0.25
# A fit with more leverage is noisier than one observation, and would swamp the average.
LARGEST_LEVERAGE = 1.0
MAX_EFFECTS = 200


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Effects(Interval):
    """An `Interval` with one row per effect.

    Attributes
    ----------
    names : tuple of str
        A continuous column's name, or "column: level vs first level".
    n_rows : ndarray
        How many observations each effect is averaged over.
    """

    names: tuple[str, ...]
    n_rows: Ints

    def __repr__(self) -> str:
        fields = ("estimate", "se", "lower", "upper")
        width = max(map(len, self.names))
        lines = [" " * width + "".join(f"{field:>12}" for field in (*fields, "rows"))]
        for k, name in enumerate(self.names):
            for row in np.column_stack([getattr(self, field)[k] for field in fields]):
                numbers = "".join(f"{number:12.4g}" for number in row)
                lines.append(f"{name:{width}}{numbers}{self.n_rows[k]:12}")
        return "\n".join(lines)


class Comparison(NamedTuple):
    """The effect at each observation: the fit at `after` less that at `before`, over `span`."""

    name: str
    centre: Smoother
    after: Rows
    before: Rows
    span: float
    sides: tuple[Bools, ...]
    """The sets of observations that must each be there for the comparison to rest on data."""


def average_effects(
    smoother: Smoother, layout: Layout, level: float, *, cluster: Any = None
) -> Effects:
    """Each column's effect on the curve, averaged over the observations, as (effects, c) arrays."""
    tail = (1 - as_level(level)) / 2
    n = smoother.sample.n
    codes = np.arange(n) if cluster is None else read_clusters(cluster, n)
    assert codes is not None
    total = smoother.sample.d + sum(levels.count - 1 for levels in layout.levels)
    if not 0 < total <= MAX_EFFECTS:
        raise ValueError(
            f"X gives {total} effects, and the limits are 1 and {MAX_EFFECTS}; pass columns that "
            "vary, and merge rare levels"
        )
    with np.errstate(divide="ignore", invalid="ignore"):
        found = [
            (one.name, *_average(smoother, one, codes)) for one in _comparisons(smoother, layout)
        ]
    names, n_rows, *arrays = zip(*found, strict=True)
    estimate, bias, se, dof = map(np.array, arrays)
    missing = [name for name, row in zip(names, se, strict=True) if np.isnan(row).any()]
    if missing:
        warn(
            f"the effects {missing} have no standard error: too few observations or clusters "
            "support them; declare a column of two values categorical, merge rare levels, or "
            "pass a larger bandwidth"
        )
    reach = t_quantile(tail, dof) * se
    return Effects(estimate, bias, se, estimate - reach, estimate + reach, names, np.array(n_rows))


def _comparisons(smoother: Smoother, layout: Layout) -> Iterator[Comparison]:
    """In the order of the user's columns."""
    for position, label in enumerate(layout.labels):
        if position in layout.continuous:
            yield _slope(smoother, layout, layout.continuous.index(position), str(label))
        else:
            yield from _contrasts(smoother, layout, layout.categorical.index(position), str(label))


def _slope(smoother: Smoother, layout: Layout, j: int, name: str) -> Comparison:
    sample, window = smoother.sample, smoother.window
    direction = layout.user_slopes(np.eye(sample.d)[None])[0, j]
    width = math.sqrt(kernels.get(window.kernel).variance_in(sample.d, window.product))
    if window.neighbors is not None:
        width *= (window.neighbors / sample.n) ** (1 / sample.d)
    width /= math.hypot(*direction / window.bandwidth)
    # A column that was smoothed away has a bandwidth far beyond its range.
    step = STEP * min(width, np.ptp(layout.unwhitened(sample.points)[:, j]) / 4)
    after, before = (Rows(sample.points + s * direction, sample.codes) for s in (step, -step))
    return Comparison(
        name, corrected(smoother), after, before, 2 * step, (np.ones(sample.n, bool),)
    )


def _contrasts(smoother: Smoother, layout: Layout, k: int, label: str) -> Iterator[Comparison]:
    sample, levels = smoother.sample, layout.levels[k]
    assert sample.codes is not None
    # Borrowing from the other levels would shrink a contrast by more than its standard error.
    tables = list(smoother.window.level_weights)
    tables[k] = levels.regression_weights(0.0)
    centre = corrected(smoother).with_level_weights(tuple(tables))
    is_column = np.arange(len(tables)) == k
    for code in range(1, levels.count):
        name = f"{label}: {levels.values[code]} vs {levels.values[0]}"
        after, before = (
            Rows(sample.points, np.where(is_column, np.int32(one), sample.codes))
            for one in (code, 0)
        )
        sides = (sample.codes[:, k] == code, sample.codes[:, k] == 0)
        yield Comparison(name, centre, after, before, 1.0, sides)


def _average(
    smoother: Smoother, comparison: Comparison, codes: Ints
) -> tuple[int, Floats, Floats, Floats, Floats]:
    """The number of rows used; then, per y column, the estimate, bias, se and dof."""
    centre, ends = comparison.centre, (comparison.after, comparison.before)
    weights = np.ones(len(codes)) if smoother.weights is None else smoother.weights
    fits = [centre.fit.at(end, details=True) for end in ends]
    is_used = weights > 0
    for fit in fits:
        is_used &= (fit.degree == centre.degree) & (fit.leverage <= LARGEST_LEVERAGE)
    used = np.flatnonzero(is_used)
    if len(used) == 0 or comparison.span == 0:
        nothing = np.full(smoother.y.shape[1], np.nan)
        return 0, nothing, nothing, nothing, nothing
    factors = np.concatenate([weights[used], -weights[used]])
    factors /= weights[used].sum() * comparison.span
    levels = [end.codes[used] for end in ends if end.codes is not None]
    points = np.concatenate([end.points[used] for end in ends])
    queries = Rows(points, np.concatenate(levels) if levels else None)
    estimate = factors @ np.concatenate([fit.value[used] for fit in fits])
    bias = factors @ smoother.fit.at(queries).value - estimate

    residuals = residuals_of(smoother)
    squares = _group_sums(centre, queries, factors * comparison.span, codes, residuals) ** 2
    variance = squares.sum(axis=0)
    groups = min(int((np.bincount(codes, side * weights) > 0).sum()) for side in comparison.sides)
    se = np.sqrt(variance * (groups / (groups - 1) if groups > 1 else np.nan))
    # Satterthwaite's count from the squares themselves: a normal's fourth moment is 3.
    dof = np.fmin(3 / ((squares / variance) ** 2).sum(axis=0) - 2, max(groups - 1, 1))
    return len(used), estimate, bias, se * residuals.scale / comparison.span, dof


def _group_sums(
    centre: Smoother, queries: Rows, factors: Floats, codes: Ints, residuals: Residuals
) -> Floats:
    """(groups, c): what each group's residuals add to the sum of `factors` times the fit."""
    if centre.sample.d and is_linear(centre):
        weights = influence(centre, queries, factors)
    elif (groups := plan_groups(centre, len(factors), codes, residuals.values)).by_columns:
        fits = group_fits(centre, queries, groups, groups.residuals, residuals.typical)
        return np.concatenate([factors @ fit.value for fit in fits]).reshape(groups.total, -1)
    else:
        weights = np.zeros(len(codes))
        for part, matrix in weight_batches(centre, queries):
            weights += factors[part] @ matrix
    return np.column_stack([np.bincount(codes, weights * e) for e in residuals.values.T])
