"""The model's leave-one-out residuals, in the forms that standard errors need."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kernfit._engine import Queries
from kernfit._types import Floats
from kernfit.exceptions import warn
from kernfit.inference.kept import kept
from kernfit.smoother import Smoother

# A residual below this share of y is the fit's own error.
ROUNDING = 1e-9


@dataclass(frozen=True)
class Residuals:
    """Residuals divided by a scale per y column, so that their squares cannot overflow."""

    values: Floats
    """(n, c), finite, and 0 in rows of weight 0."""
    scale: Floats
    typical: Floats
    """(c,): the median size of the values that are more than rounding error, or 0."""
    step: Floats
    """(c,): for a column of y with only two values their difference, unscaled; otherwise 0."""
    weights: Floats | None

    @cached_property
    def noise(self) -> Floats:
        """The squares, followed for a weighted sample by the two columns 1 and w."""
        if self.weights is None:
            return self.values**2
        return np.column_stack([self.values**2, np.ones(len(self.weights)), self.weights])


def residuals_of(smoother: Smoother) -> Residuals:
    """The smoother's residuals, computed once."""
    return kept(smoother, "residuals", lambda: _residuals(smoother))


def conditional_variance(smoother: Smoother, queries: Queries) -> Floats:
    """Var(y | x) as (m, c): the local mean of the squared residuals. NaN in empty windows."""
    variance = scaled_variance(smoother, queries)
    empty = np.count_nonzero(np.isnan(variance[:, 0]))
    if empty:
        warn(
            f"{empty} of {len(variance)} queries have an empty or trimmed window, so their "
            "conditional variance is NaN; a larger bandwidth would reach them"
        )
    scale = residuals_of(smoother).scale
    return variance * scale * scale


def scaled_variance(smoother: Smoother, queries: Queries) -> Floats:
    """The conditional variance of the scaled residuals. Degree 0 keeps it from going negative."""
    squares = kept(
        smoother,
        "squares",
        lambda: smoother.with_(y=residuals_of(smoother).values ** 2, degree=0, ridge=0.0),
    )
    return np.maximum(squares.fit.at(queries).value, 0.0)


def _residuals(smoother: Smoother) -> Residuals:
    weights, y, residuals = smoother.weights, smoother.y, smoother.loo_residuals
    if weights is not None and not weights.all():
        counts = weights[:, None] > 0
        y, residuals = np.where(counts, y, y[weights.argmax()]), np.where(counts, residuals, 0.0)
    low, high = y.min(axis=0), y.max(axis=0)
    step = np.where(((y == low) | (y == high)).all(axis=0), high - low, 0.0)
    scale = np.maximum(high, -low)
    scale[scale == 0] = 1.0
    y, values = y / scale, residuals / scale
    undefined = np.isnan(values)
    if undefined.any():
        # Nothing predicts such a row, so it is as uncertain as if the model explained nothing.
        centred = y - np.average(y, axis=0, weights=weights)
        spread = np.sqrt(np.average(centred**2, axis=0, weights=weights))
        spread[spread == 0] = 1.0  # a lone row shows no spread, so its own size stands in
        values = np.where(undefined, np.copysign(np.hypot(centred, spread), centred), values)
    some = slice(None, None, 1 + len(y) // 10_000)
    pairs = zip(np.abs(values[some].T), np.abs(y[some].T), strict=True)
    real = [sizes[sizes > ROUNDING * column] for sizes, column in pairs]
    typical = np.array([np.median(sizes) if len(sizes) else 0.0 for sizes in real])
    return Residuals(values, scale, typical, step, weights)
