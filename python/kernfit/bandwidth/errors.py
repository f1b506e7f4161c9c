"""A regression's criteria: the leave-one-out error and the corrected Akaike criterion."""

import math
from typing import NamedTuple

import numpy as np

from kernfit._engine import Fit, LocalFit, Own, Window
from kernfit._types import Floats, Ints
from kernfit.bandwidth.design import Design
from kernfit.bandwidth.rows import probe
from kernfit.bandwidth.search import Criterion

# A row without a fit has this many times the residual of a random guess, unless it is sparse: an
# empty window is to be expected in a tail, but not among the data.
_NO_FIT = 2.0
# Fits are loose until their mean squared error, in units of y's typical size, is this small.
_LOOSE_RTOL, _TIGHT_RTOL, _SMALL_ERROR = 1e-6, 1e-10, 1e-5
# Errors below this, in the same units, are rounding.
PERFECT = 1e-16
# A sparse row's error can cross the whole cap in a tiny step of log h, and its slope there would
# drown all others. In a search with one start, it counts up to this many caps per unit.
_STEEPEST = 10.0
# The sparse rows' errors together are capped at this share of the other rows' total; but where
# they carry much of the weight, not before their mean is this many times the others'.
_SPARSE_SAY, _ORDINARY = 0.5, 2.0


class Smoothing(NamedTuple):
    """The settings of the regression whose bandwidth is wanted."""

    degree: int
    ridge: float = 0.0
    trim: float | None = None


class Targets(NamedTuple):
    """Columns of y, centred (unless a ridge ties them to their origin), with variance 1."""

    values: Floats
    unit: Floats
    """What each column was divided by."""
    typical: Floats
    """The size of a typical value, which outliers can make much less than 1."""

    @classmethod
    def of(cls, design: Design, y: Floats, smoothing: Smoothing) -> Targets:
        """Standardise y. Isolated rows have no say in how."""
        some = np.sort(y[probe(design.n)], axis=0)
        centre = some[len(some) // 2] * (smoothing.ridge == 0)
        sizes = np.sort(np.abs(some - centre), axis=0)
        typical = sizes[len(sizes) // 2]
        typical = np.where(typical > 0, typical, np.where(sizes[-1] > 0, sizes[-1], 1.0))
        values = y - centre
        # No scored fit depends on these, but a huge one would loosen the engines' error bounds.
        values[design.unreachable] = 0
        values /= typical
        scored = design.scored(design.n)
        counted, weights = scored.of(values), scored.weights
        weighted = counted if weights is None else counted * weights[:, None]
        total = scored.size if weights is None else weights.sum()
        square = np.einsum("ic,ic->c", weighted, counted) / total
        variance = square - (np.einsum("ic->c", weighted) / total) ** 2
        sd = np.sqrt(np.where(variance > 1e-12 * square, variance, 1.0))
        values /= sd
        return cls(values, typical * sd, np.minimum(1 / sd, 1.0))

    def column(self, j: int) -> Targets:
        """One of the columns."""
        return Targets(self.values[:, j : j + 1].copy(), self.unit[[j]], self.typical[[j]])


def _capped(squares: Floats, cap: Floats) -> Floats:
    """The squares up to the cap; larger ones approach twice the cap."""
    capped: Floats = np.minimum(squares, cap) + cap * (1 - np.sqrt(cap / np.maximum(squares, cap)))
    return capped


def _capped_slopes(squares: Floats, cap: Floats) -> tuple[Floats, Floats]:
    """The derivatives of `_capped` by each argument."""
    within = np.sqrt(cap / np.maximum(squares, cap))
    return np.where(within < 1, within**3 / 2, 1), np.where(within < 1, 2 - 1.5 * within, 0)


class _Residuals(Criterion):
    """What the criteria share: fits at a fixed set of rows, as loose as their errors allow."""

    def __init__(self, design: Design, targets: Targets, smoothing: Smoothing, size: int) -> None:
        self._design, self._targets, self._smoothing = design, targets, smoothing
        self._scored = design.scored(size)
        self._y = self._scored.of(targets.values)
        weights = self._scored.weights
        self._total = self._scored.size if weights is None else float(weights.sum())
        self._rtol = _LOOSE_RTOL
        self._sparse: Ints = np.empty(0, dtype=np.intp)
        self._empty = np.empty(0, dtype=np.intp)
        """The places of the rows that the last window gave no fit."""
        self._rounding = PERFECT * float(np.mean(targets.typical**2))
        # One column's score is in its own units; several stay standardised.
        self._log_unit = 2 * math.log(targets.unit[0]) if len(targets.unit) == 1 else 0.0

    def _fit(self, window: Window, *, leave_out: bool, sensitivity: bool = False) -> Fit:
        """The fit, with residuals in place of its values.

        A row without a fit is charged as if predicted by a random other row, or more.
        """
        design, rows = self._design, self._scored.rows

        def fit_at(queries: Own, weights: Floats | None) -> Fit:
            return LocalFit(
                design.problem.sample,
                window,
                self._targets.values,
                weights=weights,
                **self._smoothing._asdict(),
                rtol=self._rtol,
                y_floor=self._targets.typical,
            ).at(queries, details=not leave_out, sensitivity=sensitivity)

        if leave_out:
            fit = Fit(*design.left_out(rows, fit_at))
        else:
            fit = fit_at(Own(rows), design.problem.weights)
        np.subtract(self._y, fit.value, out=fit.value)
        empty = self._empty = np.flatnonzero(np.isnan(fit.value[:, 0]))
        if len(empty):
            factor = np.where(np.isin(empty, self._sparse), 1.0, _NO_FIT)
            fit.value[empty] = factor[:, None] * np.hypot(self._y[empty], 1)
            for unknown in (fit.leverage, fit.sensitivity):
                if len(unknown):
                    unknown[empty] = 0
        return fit

    def _weighted(self, residuals: Floats) -> Floats:
        weights = self._scored.weights
        return residuals if weights is None else residuals * weights[:, None]

    def _tightened(self, errors: Floats) -> bool:
        """Whether these errors were too small for the loose fits, which then are given up."""
        if self._rtol == _TIGHT_RTOL or (errors > _SMALL_ERROR * self._targets.typical**2).all():
            return False
        self._rtol = _TIGHT_RTOL
        return True


class LeaveOneOut(_Residuals):
    """The log of the mean squared residual, with each row or its cluster's fold left out.

    Where the data thin out, one extrapolation can outweigh all other rows, so the errors of sparse
    rows are capped, singly and together. Which rows are sparse does not depend on the window.
    """

    sparse_cap = 25.0
    """A sparse row's squared error counts in full up to this many times the other rows' mean.
    Larger ones still count more, so that a slight gain in the bulk cannot buy a wild tail."""

    def __init__(self, design: Design, targets: Targets, smoothing: Smoothing, size: int) -> None:
        super().__init__(design, targets, smoothing, size)
        self.has_slopes = design.problem.kernel == "gaussian"
        self._sparse = design.sparse(self._scored)
        weights = self._scored.weights
        self._sparse_weights = (
            np.ones(len(self._sparse)) if weights is None else weights[self._sparse]
        )
        sparse_total = float(self._sparse_weights.sum())
        self._dense_total = max(self._total - sparse_total, 1e-9 * self._total)
        self._say = max(_SPARSE_SAY, _ORDINARY * sparse_total / self._dense_total)

    @property
    def lowest(self) -> float:
        return math.log(2 * self._rounding)

    def __call__(self, window: Window) -> float:
        return math.log(self.errors(window).mean() + self._rounding)

    def errors(self, window: Window) -> Floats:
        """Each column's mean squared residual."""
        residuals = self._fit(window, leave_out=True).value
        tail = residuals[self._sparse]
        residuals[self._sparse] = 0
        errors = self._errors(residuals, tail)
        return self.errors(window) if self._tightened(errors) else errors

    def with_slopes(self, window: Window) -> tuple[float, Floats]:
        fit = self._fit(window, leave_out=True, sensitivity=True)
        residuals, tail = fit.value, fit.value[self._sparse]
        residuals[self._sparse] = 0
        weighted = self._weighted(residuals)
        dense = np.einsum("ic,ic->c", weighted, residuals)
        errors = self._with_tail(dense, tail)
        if self._tightened(errors):
            return self.with_slopes(window)
        cap, total_cap = self._caps(dense)
        by_own, by_cap = _capped_slopes(tail**2, cap)
        by_total, by_total_cap = _capped_slopes(
            self._sparse_weights @ _capped(tail**2, cap), total_cap
        )
        # What is capped moves mostly with the dense rows' error; the rest moves with its own.
        through_caps = self.sparse_cap * (self._sparse_weights @ by_cap) / self._dense_total
        weighted *= 1 + by_total * through_caps + by_total_cap * self._say
        change = -2 * np.einsum("ic,ijc->j", weighted, fit.sensitivity)
        own = -2 * (tail * by_own)[:, None] * fit.sensitivity[self._sparse]
        steepest = math.inf if self._design.thorough else _STEEPEST * cap
        own = np.clip(own, -steepest, steepest) * by_total
        change += np.einsum("i,ijc->j", self._sparse_weights, own)
        error = errors.mean() + self._rounding
        return math.log(error), change / (self._total * len(errors) * error)

    def scores(self, values: Floats) -> Floats:
        with np.errstate(over="ignore", divide="ignore"):
            return np.exp(np.log(np.maximum(np.exp(values) - self._rounding, 0)) + self._log_unit)

    def _errors(self, dense: Floats, tail: Floats) -> Floats:
        """The errors from the residuals of all rows, with 0 for sparse ones, and of those."""
        return self._with_tail(np.einsum("ic,ic->c", self._weighted(dense), dense), tail)

    def _with_tail(self, dense: Floats, tail: Floats) -> Floats:
        cap, total_cap = self._caps(dense)
        sparse = _capped(self._sparse_weights @ _capped(tail**2, cap), total_cap)
        return (dense + sparse) / self._total

    def _caps(self, dense: Floats) -> tuple[Floats, Floats]:
        """For one sparse row, and for all together."""
        mean = np.maximum(dense / self._dense_total, self._rounding / 100)
        return self.sparse_cap * mean, self._say * self._dense_total * mean


class Akaike(_Residuals):
    """log(mean squared residual) + (n + t) / (n - t - 2), for a smoother of trace t.

    From Hurvich, Simonoff and Tsai (1998).
    """

    def __call__(self, window: Window) -> float:
        fit = self._fit(window, leave_out=False)
        n: int = self._design.n
        trace = n * float(self._weighted(fit.leverage[:, None]).mean())
        if not trace + 2 < n:
            return math.inf
        errors = np.einsum("ic,ic->c", self._weighted(fit.value), fit.value) / self._total
        if self._tightened(errors):
            return self(window)
        return math.log(errors.mean() + self._rounding) + (n + trace) / (n - trace - 2)

    def scores(self, values: Floats) -> Floats:
        return values + self._log_unit
