"""Average marginal effects and contrasts between levels.

Each is a weighted sum of fitted values, so it is linear in y and its variance is that of the
residuals under the same weights.
"""

import dataclasses
from typing import Any

import numpy as np

from kernfit._columns import Layout, read_clusters
from kernfit._types import Bools, Floats, Ints
from kernfit.exceptions import warn
from kernfit.inference.comparisons import Comparison, comparisons
from kernfit.inference.influence import influence
from kernfit.inference.interval import Interval, as_level
from kernfit.inference.residuals import residuals_of
from kernfit.inference.student import t_quantile
from kernfit.smoother import Smoother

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


def average_effects(
    smoother: Smoother, layout: Layout, level: float, *, cluster: Any = None
) -> Effects:
    """Each column's effect on the curve, averaged over the observations, as (effects, c) arrays."""
    tail = (1 - as_level(level)) / 2
    codes = read_clusters(cluster, smoother.sample.n)
    total = smoother.sample.d + sum(levels.count - 1 for levels in layout.levels)
    if not 0 < total <= MAX_EFFECTS:
        raise ValueError(
            f"X gives {total} effects, and the limits are 1 and {MAX_EFFECTS}; pass columns that "
            "vary, and merge rare levels"
        )
    with np.errstate(divide="ignore", invalid="ignore"):
        found = [
            (one.name, *_average(smoother, one, codes)) for one in comparisons(smoother, layout)
        ]
    names, n_rows, *arrays = zip(*found, strict=True)
    estimate, bias, se, dof = map(np.array, arrays)
    missing = [name for name, row in zip(names, se, strict=True) if np.isnan(row).any()]
    if missing:
        warn(
            f"the effects {missing} have no standard error: too few observations or clusters "
            "support them; merge rare levels, or pass a larger bandwidth"
        )
    reach = t_quantile(tail, 1 / dof) * se
    return Effects(estimate, bias, se, estimate - reach, estimate + reach, names, np.array(n_rows))


def _average(
    smoother: Smoother, comparison: Comparison, codes: Ints | None
) -> tuple[int, Floats, Floats, Floats, Floats]:
    """The number of rows used; then, per y column, the estimate, bias, se and dof."""
    weights = np.ones(smoother.sample.n) if smoother.weights is None else smoother.weights
    used, changes = _supported_changes(comparison, (weights > 0) & (comparison.span > 0))
    if len(used) == 0:
        nothing = np.full(smoother.y.shape[1], np.nan)
        return 0, nothing, nothing, nothing, nothing
    # The unit of x is divided out last, so that squares cannot overflow.
    unit = np.max(comparison.span)
    factors = (weights * (unit / comparison.span))[used] / weights[used].sum()
    estimate = factors @ changes / unit
    after, before = (factors @ smoother.fit.at(end.take(used)).value for end in comparison.own)
    bias = (after - before) / unit - estimate

    on_y = np.subtract(
        *(influence(comparison.centre, end.take(used), factors) for end in comparison.ends)
    )
    residuals = residuals_of(smoother)
    scores = on_y[:, None] * residuals.values
    present = [side & (weights > 0) for side in comparison.sides]
    if codes is not None:
        scores = np.column_stack([np.bincount(codes, column) for column in scores.T])
        present = [np.bincount(codes, side) > 0 for side in present]
    groups, squares = min(int(side.sum()) for side in present), scores**2
    variance = squares.sum(axis=0)
    se = np.sqrt(variance * (groups / (groups - 1) if groups > 1 else np.nan))
    # Satterthwaite's count from the squares themselves: a normal's fourth moment is 3.
    dof = np.fmin(3 / ((squares / variance) ** 2).sum(axis=0) - 2, max(groups - 1, 1))
    return len(used), estimate, bias, se * residuals.scale / unit, dof


def _supported_changes(comparison: Comparison, is_used: Bools) -> tuple[Ints, Floats]:
    """Those of the marked rows at which both ends have a sound fit, and its change at each."""
    centre, values = comparison.centre, []
    for end in comparison.ends:
        fit = centre.fit.at(end, details=True)
        is_used = is_used & (fit.degree == centre.degree) & (fit.leverage <= LARGEST_LEVERAGE)
        values.append(fit.value)
    used = np.flatnonzero(is_used)
    return used, np.subtract(*values)[used]
