"""`KernelRegression` fitted on Dask collections."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from kernfit._columns import Layout, read_table
from kernfit._engine import Rows
from kernfit._types import Floats
from kernfit.bandwidth import find_clusters, select_regression
from kernfit.dask.data import Asked, read_values
from kernfit.dask.fitting import DaskState, Training
from kernfit.dask.local_fit import DaskSmoother
from kernfit.estimators.regression import KernelRegression


def fit_regression(
    model: KernelRegression, X: Any, y: Any, sample_weight: Any, cluster: Any
) -> KernelRegression:
    """`KernelRegression.fit`."""
    degree, ridge, trim, fill_value = model._settings()
    training = Training.of(model, X, y, sample_weight, None if cluster is False else cluster)
    pilot_X, pilot_y, pilot_weights, _ = training.pilot
    design, selection = model._design(read_table(pilot_X), pilot_weights), None
    targets = read_values(pilot_y, "y")
    data = training.data(partial(_rows, layout=design.layout))
    if design.selector is not None:
        options = training.smoother_options(degree, ridge, trim)
        codes = training.pilot.codes()
        if cluster is None:
            codes = find_clusters(design.problem(model.progress), targets)
        problem = design.problem(model.progress, codes)
        selection = select_regression(problem, targets, design.selector, **options)
        selection = training.rescaled(selection, degree)
        design = design.selected(selection)
    columns = np.arange(targets.shape[1])
    smoother = DaskSmoother(data, design.window(), columns, degree, ridge, trim, design.rtol)
    state: Any = DaskRegression(design, data, smoother, fill_value, pilot_y.ndim == 1)
    return model._commit(state, design.layout.header, design.attributes(selection))


@dataclass(frozen=True, eq=False)
class DaskRegression(DaskState):
    """Its public methods stand in for the estimator's."""

    smoother: DaskSmoother
    fill_value: float | None
    flat: bool

    def predict(self, X: Any) -> Any:
        return self._at(Asked.read(X, self.design.layout, self.design.lambdas))

    def leave_one_out(self) -> Any:
        return self._at(self.data.own(leave_out=True))

    def _at(self, asked: Asked) -> Any:
        values = self.smoother.predict(asked, self.fill_value)
        return asked.result(values, len(self.smoother.columns), self.flat)


def _rows(X: Any, y: Any, layout: Layout) -> tuple[Rows, Floats]:
    return layout.rows(X), read_values(y, "y")
