"""Bandwidth selection for the partially linear model: one for each regressor, and one for g."""

import math
from functools import partial

import numpy as np

from kernfit._engine import LocalFit, Own, Window, serial_blas
from kernfit._types import Floats
from kernfit.bandwidth.design import Design
from kernfit.bandwidth.errors import PERFECT, LeaveOneOut, Smoothing, Targets
from kernfit.bandwidth.problem import Neighbors, Problem, Selection
from kernfit.bandwidth.progress import Progress
from kernfit.bandwidth.regression import Selector
from kernfit.bandwidth.search import Search
from kernfit.bandwidth.space import Space

# The coefficients depend on the bandwidths only to second order, so this many rows are plenty.
_REFINE_ROWS = 131_072


@serial_blas()
def select_partially_linear(
    problem: Problem,
    y: Floats,
    x: Floats,
    *,
    degree: int,
    ridge: float = 0.0,
    trim: float | None = None,
    method: str | Neighbors = "cv",
) -> tuple[Selection, list[Selection]]:
    """The selection for y - x'beta, and that for each column of x, (n, k), on the sample.

    Adding a combination of x's columns to y changes none of them.
    """
    selector = Selector(problem, np.column_stack([y, x]), method, Smoothing(degree, ridge, trim))
    with Progress(problem.progress) as progress:
        select = _cross_validate if selector.method == "cv" else _one_by_one
        shared, *own = select(selector, progress)
    selector.report()
    return shared, own


def _cross_validate(selector: Selector, progress: Progress) -> list[Selection]:
    """All columns share the fits of one scan; each then refines on its own."""
    design, smoothing = selector.design, selector.smoothing
    targets = _without_linear_part(selector)
    scan = _Profiled(design, targets, smoothing, design.scan_rows)
    space, selections = Space(design), []
    for j in range(len(targets.unit)):
        kind, columns = (_OfBulk, targets.column(j)) if j else (_Profiled, targets)
        search = Search(space, partial(kind, design, columns, smoothing), progress)
        search.scan(partial(scan.shared_value, j))
        selections.append(search.refine(_REFINE_ROWS))
    return selections


def _one_by_one(selector: Selector, progress: Progress) -> list[Selection]:
    """Any selector on each column, with beta from a first fit at the rule of thumb."""
    design = selector.design
    columns, unit, _ = Targets.of(design, selector.y, selector.smoothing)
    problem, scored = design.problem, design.scored(design.scan_rows)
    window = problem.window(selector.rule_of_thumb(), np.zeros(len(problem.levels)))
    fit = LocalFit(problem.sample, window, columns, weights=problem.weights, degree=1)
    residuals = scored.of(columns) - fit.at(Own(scored.rows)).value
    if scored.weights is not None:
        residuals *= np.sqrt(scored.weights)[:, None]
    rest = columns @ (unit[0] * _contrast(residuals.T @ residuals))
    return [selector.select(y[:, None], progress) for y in (rest, *selector.y.T[1:])]


def _without_linear_part(selector: Selector) -> Targets:
    """[y, x] standardised, with y less its least squares fit on x, which may dwarf the rest."""
    targets = selector.targets(selector.y)
    design, values = selector.design, targets.values
    # An outlier that the criterion ignores must not put a huge multiple of x into y.
    scored = design.scored(design.scan_rows)
    dense = np.delete(scored.of(values), design.sparse(scored), axis=0)
    if selector.smoothing.ridge == 0:
        dense -= dense.mean(axis=0)
    rest = selector.targets((values @ _contrast(dense.T @ dense))[:, None])
    values[:, :1] = rest.values
    targets.unit[0] *= rest.unit[0]
    targets.typical[0] = rest.typical[0]
    return targets


def _contrast(gram: Floats) -> Floats:
    """[1, -beta], for the least squares fit of a Gram matrix's first column on the others."""
    norms = np.sqrt(np.maximum(gram.diagonal()[1:], 0))
    norms[norms == 0] = 1
    beta = np.linalg.lstsq(gram[1:, 1:] / np.outer(norms, norms), gram[1:, 0] / norms, 1e-12)[0]
    return np.append(1.0, -beta / norms)


class _OfBulk(LeaveOneOut):
    """Beta leaves out the rows that extrapolate, so they must not force a bias on the others."""

    sparse_cap = 2.0


class _Profiled(_OfBulk):
    """The leave-one-out error of y - x'beta, with beta refitted by least squares in each window."""

    def __init__(self, design: Design, targets: Targets, smoothing: Smoothing, size: int) -> None:
        super().__init__(design, targets, smoothing, size)
        self.has_slopes = False
        self._rounding = PERFECT * float(targets.typical[0]) ** 2
        self._log_unit = 2 * math.log(targets.unit[0])
        self._known: dict[bytes, Floats] = {}

    def __call__(self, window: Window) -> float:
        return math.log(self.errors(window)[0] + self._rounding)

    def shared_value(self, column: int, window: Window) -> float:
        """One column's criterion, from a fit that is made once for each window."""
        # A table's first row is enough to tell its lambda.
        key = np.concatenate([window.bandwidth, *(t[0] for t in window.level_weights)]).tobytes()
        if key not in self._known:
            self._known[key] = self.errors(window)
        return math.log(self._known[key][column] + PERFECT * self._targets.typical[column] ** 2)

    def _errors(self, dense: Floats, tail: Floats) -> Floats:
        """The first is that of y - x'beta; the others are those of x's columns."""
        # Rows without a fit hold a charge in every column, which no beta may cancel.
        charges = dense[self._empty]
        dense[self._empty] = 0
        gram = self._weighted(dense).T @ dense
        contrast = _contrast(gram)
        squares = gram.diagonal().copy()
        squares[0] = max(float(contrast @ gram @ contrast), 0.0)
        weights = self._scored.weights
        squares += (np.ones(len(charges)) if weights is None else weights[self._empty]) @ charges**2
        fitted = ~np.isin(self._sparse, self._empty)
        tail[fitted, 0] = tail[fitted] @ contrast
        return self._with_tail(squares, tail)
