"""A density's criteria: least-squares and likelihood cross-validation."""

import math

import numpy as np

from kernfit import kernels
from kernfit._engine import Own, Window
from kernfit._mirror import bounded_sums
from kernfit._types import Floats
from kernfit.bandwidth.design import Design
from kernfit.bandwidth.search import Criterion

# No row's log density counts as lower than this, below the peak of one row's pilot kernel.
LOG_FLOOR = 25.0
_RTOL = 1e-8


class _LeftOut(Criterion):
    """What the criteria share. Densities are in units of one row's peak at the pilot bandwidth."""

    def __init__(self, design: Design, bounds: Floats | None, size: int) -> None:
        self._design, self._bounds = design, bounds
        self._scored = design.scored(size)
        weights = design.problem.weights
        self._total = design.n if weights is None else float(weights.sum())
        own = 1.0 if self._scored.weights is None else self._scored.weights
        self._others = np.maximum(self._total - own, 1e-12 * self._total)
        self._log_unit = -float(np.log(design.pilot * math.sqrt(2 * math.pi)).sum())

    def _sums(self, window: Window, *, leave_out: bool, atol: float) -> Floats:
        """The weighted sums of normalised kernels at the scored rows."""
        problem = self._design.problem
        log_mass = kernels.get(window.kernel).log_mass(self._design.d, window.product)
        log_factor = -log_mass - float(np.log(window.bandwidth).sum()) - self._log_unit
        sums = bounded_sums(
            problem.sample,
            window,
            self._bounds,
            weights=problem.weights,
            log_factor=log_factor,
            rtol=_RTOL,
            atol=atol,
        )
        return sums.at(Own(self._scored.rows, leave_out))[:, 0]

    def _mean(self, terms: Floats) -> float:
        return float(np.average(terms, weights=self._scored.weights))


class LeastSquares(_LeftOut):
    """The integral of the squared density, less twice the mean leave-one-out density.

    It is that of the Gaussian equivalent to the window's kernel, for which the integral is a sum
    at sqrt(2) h. The score changes sign, so the value is its inverse hyperbolic sine.
    """

    def __call__(self, window: Window) -> float:
        single = Window(window.bandwidth / self._design.ratio, level_weights=window.level_weights)
        double = Window(
            single.bandwidth * math.sqrt(2),
            level_weights=tuple(np.minimum(table.T @ table, 1) for table in window.level_weights),
        )
        square = self._mean(self._sums(double, leave_out=False, atol=0.0))
        left_out = self._sums(single, leave_out=True, atol=_RTOL) * (self._total / self._others)
        return math.asinh((square - 2 * self._mean(left_out)) / self._small)

    @property
    def _small(self) -> float:
        """A sum below any that a good window gives, so that the value is like a log there."""
        return 1e-3 / math.prod(levels.count for levels in self._design.problem.levels[:20])

    def scores(self, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            unit = float(np.exp(self._log_unit))
            return np.sinh(values) * (unit * self._small / self._total)


class Likelihood(_LeftOut):
    """Minus the mean leave-one-out log density, with a floor for rows that are out of reach."""

    def __call__(self, window: Window) -> float:
        cells = sum(math.log(levels.count) for levels in self._design.problem.levels)
        floor = math.exp(-min(LOG_FLOOR + cells, 600))
        sums = self._sums(window, leave_out=True, atol=floor * 1e-4)
        return -self._mean(np.log(np.maximum(sums, floor) / self._others))

    def scores(self, values: Floats) -> Floats:
        return values - self._log_unit
