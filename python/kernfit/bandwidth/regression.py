"""Bandwidth selection for kernel regression."""

from dataclasses import replace
from functools import partial

import numpy as np

from kernfit._engine import serial_blas
from kernfit._types import Floats
from kernfit.bandwidth.columns import deviations, robust_deviations
from kernfit.bandwidth.design import Design
from kernfit.bandwidth.errors import Akaike, LeaveOneOut, Smoothing, Targets
from kernfit.bandwidth.neighbors import select_neighbors
from kernfit.bandwidth.problem import Neighbors, Problem, Selection, selector_name
from kernfit.bandwidth.progress import Progress
from kernfit.bandwidth.regression_plugin import plug_in
from kernfit.bandwidth.rows import merge_copies, usable
from kernfit.bandwidth.search import Search
from kernfit.bandwidth.space import Space

SELECTORS = ("cv", "aicc", "plugin", "rule_of_thumb")


@serial_blas()
def select_regression(
    problem: Problem,
    y: Floats,
    method: str | Neighbors,
    *,
    degree: int,
    ridge: float = 0.0,
    trim: float | None = None,
) -> Selection:
    """The bandwidths that `method` gives the regression of y, (n, c), on the problem's sample."""
    selector = Selector(problem, y, method, Smoothing(degree, ridge, trim))
    with Progress(problem.progress) as progress:
        selection = selector.select(selector.y, progress)
    selector.report()
    return selection


class Selector:
    """One method, ready to select for any columns over the rows that y leaves to work on."""

    def __init__(
        self, problem: Problem, y: Floats, method: str | Neighbors, smoothing: Smoothing
    ) -> None:
        self.method = method if isinstance(method, Neighbors) else selector_name(method, SELECTORS)
        if isinstance(method, Neighbors) and problem.sample.d == 0:
            raise ValueError(
                f"bandwidth is {method}, but every column is categorical; pass 'cv' or lambdas"
            )
        self.smoothing = smoothing
        self._unmerged, kept = usable(problem)
        merged, self.y = merge_copies(self._unmerged, y[kept])
        self.design = Design(merged)
        self._has_scored = False

    def select(self, y: Floats, progress: Progress) -> Selection:
        """The selection for y, which has the rows of `self.y`."""
        design, method = self.design, self.method
        if not design.problem.levels:
            if method == "rule_of_thumb":
                return Selection(self.rule_of_thumb(), np.empty(0))
            if isinstance(method, Neighbors) and method.k is not None:
                return Selection(deviations(self._unmerged), np.empty(0), method.k)
        targets = self.targets(y)
        # Akaike's penalty holds only for independent rows.
        kind = Akaike if method == "aicc" and design.folds is None else LeaveOneOut
        criterion_on = partial(kind, design, targets, self.smoothing)
        if isinstance(method, Neighbors):
            # Each of the search's rows stands for this many of the model's.
            copies = self._unmerged.sample.n / design.n
            k = method.k and max(1, round(method.k / copies))
            found = select_neighbors(design, criterion_on, deviations(self._unmerged), k, progress)
            if method.k is not None:
                return replace(found, neighbors=method.k)
            assert found.neighbors is not None
            k, path = round(found.neighbors * copies), np.round(found.path * copies)
            return replace(found, neighbors=k, path=path)
        if method in ("cv", "aicc") or design.d == 0:
            return Search(Space(design), criterion_on, progress).run()
        if method == "plugin":
            ruled = plug_in(design, targets, self.smoothing.degree, progress)
            if not design.problem.levels:
                return ruled
        else:
            ruled = Selection(self.rule_of_thumb(), np.empty(0))
        found = Search(Space(design, h=ruled.h), criterion_on, progress).run()
        return replace(found, smoothed_away=ruled.smoothed_away + found.smoothed_away)

    def targets(self, y: Floats) -> Targets:
        """y, standardised for a criterion."""
        self._has_scored = True
        return Targets.of(self.design, y, self.smoothing)

    def rule_of_thumb(self) -> Floats:
        """1.06 min(sd, IQR / 1.349) n^(-1/(d+4)), converted for the kernel."""
        design = self.design
        rate: float = design.problem.n_effective ** (-1 / (design.d + 4))
        return robust_deviations(design.problem) * (1.06 * rate * design.ratio)

    def report(self) -> None:
        """Warn of the rows that the selections so far have left unscored."""
        if self._has_scored:
            self.design.report_isolated()
