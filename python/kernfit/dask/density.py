"""`KernelDensity` fitted on Dask collections."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from kernfit._checks import MIN_RTOL
from kernfit._columns import Layout, read_table
from kernfit._engine import Queries, Rows, Sample, Window
from kernfit._mirror import bounded_sums, log_crowd, narrowed
from kernfit._types import Floats
from kernfit.dask.data import Asked, Block
from kernfit.dask.fitting import DaskState, Training
from kernfit.dask.pairs import Summand, add_up
from kernfit.dask.partitions import Task, task
from kernfit.density.bounds import require_inside
from kernfit.density.estimate import (
    log_normaliser,
    other_weights,
    pdf_floor,
    require_others,
)
from kernfit.estimators.base import as_flag
from kernfit.estimators.density import KernelDensity


def fit_density(model: KernelDensity, X: Any, y: Any, sample_weight: Any) -> KernelDensity:
    """`KernelDensity.fit`."""
    if as_flag(model.adaptive, "adaptive"):
        raise ValueError("adaptive=True is not offered on Dask data; fit a sample in memory")
    training = Training.of(model, X, None, sample_weight)
    pilot, _, weights, _ = training.pilot
    design, bounds, selection = model._prepare(read_table(pilot), weights)
    if selection is not None:
        selection = training.rescaled(selection)
        design = design.selected(selection)
    data = training.data(partial(_rows, layout=design.layout, bounds=bounds))
    state: Any = DaskDensity(design, data, bounds)
    return model._commit(state, design.layout.header, design.attributes(selection))


@dataclass(frozen=True, eq=False)
class DaskDensity(DaskState):
    """Its public methods stand in for the estimator's."""

    bounds: Floats | None

    def pdf(self, X: Any) -> Any:
        asked = Asked.read(X, self.design.layout)
        return asked.result(self._totals(asked, logs=False), 1, flat=True)

    def score_samples(self, X: Any) -> Any:
        asked = Asked.read(X, self.design.layout)
        return asked.result(self._totals(asked, logs=True), 1, flat=True)

    def leave_one_out(self) -> Any:
        data, asked = self.data, self.data.own(leave_out=True)
        require_others(data.n_weighted)
        logs = self._totals(asked, logs=True)
        for i in logs:
            rest = math.fsum(extent.totals[0] for j, extent in data.extents.items() if j != i)
            logs[i] = task(_of_others, logs[i], data.blocks[i], rest=rest, total=data.totals[0])
        return asked.result(logs, 1, flat=True)

    def _totals(self, asked: Asked, *, logs: bool) -> dict[int, Task]:
        design, data, bounds = self.design, self.data, self.bounds
        window = design.window(density=True)
        log_factor = log_normaliser(window, data.totals[0]) - design.layout.log_volume
        build = partial(
            _density,
            bounds=bounds,
            log_factor=log_factor,
            rtol=max(0.75 * design.rtol, MIN_RTOL),
            atol=None if logs else pdf_floor(window, log_factor, design.rtol) / len(data.extents),
        )
        summand = Summand(build, np.add, np.zeros(1))
        if logs:
            summand = Summand(build, np.logaddexp, np.full(1, -np.inf))
        # No image is nearer than its original, so the originals decide the reach.
        crowd = 0.0 if bounds is None else log_crowd(narrowed(window, bounds), bounds)
        return add_up(data, asked, window, summand, math.log(design.rtol / 4) - crowd)


def _rows(X: Any, y: None, layout: Layout, bounds: Floats | None) -> tuple[Rows, None]:
    rows = layout.rows(X)
    if bounds is not None:
        require_inside(Sample(rows.points, n_threads=1), bounds, layout)
    return rows, None


def _density(
    sample: Sample,
    window: Window,
    block: Block,
    bounds: Floats | None,
    log_factor: float,
    rtol: float,
    atol: float | None,
) -> Callable[[Queries], Floats]:
    """The block's part of the density, or with no `atol` the log of that."""
    sums = bounded_sums(
        sample,
        window,
        bounds,
        weights=block.weights,
        log_factor=log_factor,
        rtol=rtol,
        atol=atol or 0.0,
    )
    return sums.log_at if atol is None else sums.at


def _of_others(logs: Floats, block: Block, rest: float, total: float) -> Floats:
    """Log densities over the total weight, as ones over the weight of each row's others."""
    weights = np.ones(len(logs)) if block.weights is None else block.weights
    return logs + (math.log(total) - np.log(rest + other_weights(weights)))[:, None]
