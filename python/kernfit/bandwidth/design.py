"""The layout of a problem's rows: where they thin out, and how many a criterion can afford."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernfit import kernels
from kernfit._engine import Own, Sums, Window, by_groups
from kernfit._types import Floats, Ints
from kernfit.bandwidth.clusters import folds_of
from kernfit.bandwidth.columns import ISOLATION, describe
from kernfit.bandwidth.problem import Problem
from kernfit.bandwidth.rows import subset
from kernfit.exceptions import warn

# Up to this many rows, evaluations are cheap enough for a fine scan and several starts.
_THOROUGH_ROWS = 1000
# A criterion on m rows finds the best error to within about 4 / m of the noise's variance.
_SCAN_ROWS = 32_768
_LEAST_ROWS = 1000
# Pairs of rows for one evaluation, where no engine is linear.
_SCAN_PAIRS = 2e7
_REFINE_PAIRS = 1e8
# Cells of the categorical columns up to which the linear engines are worth a pass each.
_FEW_CELLS = 100
# Sparse rows have fewer neighbours than this, or than this share of a typical row's.
_FEW_NEIGHBORS = 2.0
_THIN = 0.03
_MOST_SPARSE = 0.15


class Scored(NamedTuple):
    """The rows whose errors make up a criterion."""

    rows: Ints | None
    """None for all."""
    size: int
    weights: Floats | None

    def of(self, values: Floats) -> Floats:
        """These rows of an array."""
        return values if self.rows is None else values[self.rows]


class Design:
    """A problem that `usable` has passed, with what the searches need to know of its rows."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.n: int = problem.sample.n
        self.d: int = problem.sample.d
        self.columns = [describe(problem, j) for j in range(self.d)]
        self.scale: Floats = np.array([column.scale for column in self.columns])
        self.ratio = kernels.get(problem.kernel).gaussian_ratio(max(self.d, 1), problem.product)
        self.isolated: Ints = np.unique(
            np.concatenate([np.empty(0, dtype=np.intp), *(c.isolated for c in self.columns)])
        )
        if 2 * len(self.isolated) > self.n:
            self.isolated = self.isolated[:0]
        far = np.concatenate([self.isolated[:0], *(c.unreachable for c in self.columns)])
        self.unreachable = np.intersect1d(far, self.isolated)
        self.thorough = self.n <= _THOROUGH_ROWS * (2 if len(problem.labels) == 1 else 1)
        self.folds = folds_of(problem)
        self._scored: dict[int, Scored] = {}
        self._sparse: dict[int, Ints] = {}

    @property
    def pilot(self) -> Floats:
        """A Gaussian bandwidth of the usual size."""
        return self.scale * float(self.n ** (-1 / (self.d + 4)))

    @cached_property
    def linear(self) -> bool:
        """Whether a fit at all rows takes time in proportion to their number."""
        problem = self.problem
        cells = len(problem.sample.cells[0]) if problem.levels else 1
        return cells <= _FEW_CELLS and self.d <= (2 if problem.kernel == "gaussian" else 1)

    def share_in_window(self, h: Floats, deviations: float = math.sqrt(2 * math.pi)) -> float:
        """Roughly, the share of the rows in a typical window, `deviations` Gaussian h across."""
        return math.prod(
            min(1.0, max(deviations * one / self.ratio, column.gap) / column.extent)
            for one, column in zip(h.tolist(), self.columns, strict=True)
        )

    @property
    def scan_rows(self) -> int:
        """The number of rows to score while scanning."""
        if self.thorough:
            return self.n
        if not self.linear:
            return self.rows_within(_SCAN_PAIRS / self.n)
        return min(self.n, _SCAN_ROWS) if self.d <= 1 else self.rows_within(self.n / 8)

    def refine_rows(self, h: Floats) -> int:
        """The number of rows to score while refining near h."""
        if self.linear:
            return self.n
        compact = math.isfinite(kernels.get(self.problem.kernel).support)
        return self.rows_within(
            _REFINE_PAIRS / (self.n * self.share_in_window(h, 8 if compact else 14))
        )

    def rows_within(self, budget: float) -> int:
        """`budget` rows, but no fewer than a criterion needs and no more than there are."""
        return min(self.n, max(_LEAST_ROWS, int(budget)))

    def scored(self, size: int) -> Scored:
        """A fixed subset of about `size` rows, never an isolated one."""
        weights = self.problem.weights
        if size >= self.n and not len(self.isolated):
            return Scored(None, self.n, weights)
        if size not in self._scored:
            rows = subset(self.n, size) if size < self.n else np.arange(self.n)
            rows = rows[~np.isin(rows, self.isolated, kind="sort")]
            self._scored[size] = Scored(rows, len(rows), None if weights is None else weights[rows])
        return self._scored[size]

    def left_out(
        self, rows: Ints | None, compute: Callable[[Own, Floats | None], Sequence[NDArray[Any]]]
    ) -> Sequence[NDArray[Any]]:
        """`compute(queries, weights)` at the rows, each without itself or without its fold.

        The arrays that it returns have a row for each query, or no rows.
        """
        weights = self.problem.weights
        if self.folds is None:
            return compute(Own(rows, leave_out=True), weights)

        def in_fold(fold: int, places: Ints) -> Sequence[NDArray[Any]]:
            others = np.multiply(self.folds != fold, 1.0 if weights is None else weights)
            return compute(Own(rows).take(places), others)

        return by_groups(self.folds if rows is None else self.folds[rows], in_fold)

    def sparse(self, scored: Scored) -> Ints:
        """The places among the scored rows of those with few neighbours at the pilot bandwidth."""
        if self.d == 0 or self.n < 10:
            return np.empty(0, dtype=np.intp)
        if scored.size not in self._sparse:
            counts = self.left_out(scored.rows, self._count_neighbors)[0]
            some = np.sort(counts[subset(scored.size, 8192)])
            few = max(_FEW_NEIGHBORS, _THIN * some[len(some) // 2])
            # The margin keeps rows with equal counts together, however they round.
            most = some[math.ceil(_MOST_SPARSE * len(some))] * 0.999
            self._sparse[scored.size] = np.flatnonzero(counts < min(few, most))
        return self._sparse[scored.size]

    def _count_neighbors(self, queries: Own, weights: Floats | None) -> tuple[Floats]:
        sums = Sums(
            self.problem.sample,
            Window(self.pilot),
            weights=None if weights is None or self.folds is None else np.sign(weights),
            log_factor=math.log(2 * math.pi) / 2,
            rtol=1e-5,
        )
        return (sums.at(queries)[:, 0],)

    def report_isolated(self) -> None:
        """Warn of the rows that no criterion scores."""
        points, labels = self.problem.sample.points, self.problem.labels
        places = [
            f"{points[column.isolated[0], j]:g} in column {labels[j]}"
            for j, column in enumerate(self.columns)
            if len(column.isolated)
        ]
        if len(self.isolated):
            warn(
                f"the bandwidth search did not score {len(self.isolated)} isolated row(s), farther "
                f"from the rest than {ISOLATION} times their range: {', '.join(places)}; they "
                "remain in the model"
            )
