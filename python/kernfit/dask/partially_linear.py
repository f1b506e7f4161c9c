"""`PartiallyLinear` fitted on Dask collections, by the final step's sums over row blocks."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kernfit._checks import is_dask
from kernfit._columns import Layout, read_one_column, read_table
from kernfit._engine import Rows, Window
from kernfit._types import Floats
from kernfit.dask.data import Asked, Block, read_values
from kernfit.dask.fitting import DaskState, Training
from kernfit.dask.local_fit import DaskSmoother
from kernfit.dask.moments import Fitted
from kernfit.dask.partitions import Partitions, Task, combined, compute, task
from kernfit.estimators.partially_linear import PartiallyLinear
from kernfit.estimators.partially_linear_fit import Setup, response_name, side_by_side
from kernfit.estimators.partially_linear_state import Inputs
from kernfit.grid import Grid
from kernfit.partial import final_step, identification
from kernfit.partial.beta import Unsmoothed
from kernfit.partial.columns import Roles
from kernfit.partial.curve import partial_residuals
from kernfit.partial.estimate import Estimate
from kernfit.partial.final_step import Residuals, Solution
from kernfit.partial.identification import RawMoments
from kernfit.partial.smoothing import Smoothed, instrument_groups, joined


def fit_partially_linear(
    model: PartiallyLinear, X: Any, y: Any, sample_weight: Any, cluster: Any
) -> PartiallyLinear:
    """`PartiallyLinear.fit`."""
    settings = model._settings()
    degree, ridge, trim, leave_one_out, _ = settings
    training = Training.of(model, X, y, sample_weight, cluster)
    pilot, table = training.pilot, read_table(training.pilot.X)
    # A Dask array's name is its key in the graph.
    response = response_name(None if hasattr(y, "chunks") else y)
    setup = Setup.of(model, settings, table, pilot.weights, response)
    roles, reader = setup.roles, partial(_columns, roles=setup.roles, layout=setup.design.layout)
    _, columns = reader(table, pilot.y)

    data = training.data(reader)
    identification.require_rows(sum(data.lengths), data.n_weighted, len(roles.labels))
    # The pilot may be one partition, and that may hold nothing but outliers.
    witnesses = data.witnesses
    assert witnesses.values is not None
    centre, origin = identification.centres(witnesses.values, witnesses.weights, ridge)
    data = data.mapped(partial(operator.add, -centre))
    raw = [task(_raw_moments, data.blocks[i], origin=origin) for i in data.extents]
    (moments,) = compute([combined(raw, operator.add)])
    identification.require_distinct(moments, roles.labels)

    columns -= centre
    found = setup.select(columns, pilot.codes(), **training.smoother_options(degree, ridge, trim))
    setup = setup.selected([training.rescaled(one, degree) for one in found])
    design, inputs = setup.design, setup.inputs(np.empty(0), centre, moments.spread, None)
    every = np.arange(len(centre))
    smoother = DaskSmoother(data, design.window(), every, degree, ridge, trim, design.rtol)
    residuals = _residualise(smoother, inputs.own_windows(design), leave_one_out)
    blocks = SpreadBlocks(residuals, training.clusters)
    estimate, attributes = setup.finish(blocks, Unsmoothed(moments, origin, roles.labels))
    state: Any = DaskPartiallyLinear(design, data, roles, inputs, estimate)
    return model._commit(state, roles.header, attributes)


class SpreadBlocks(NamedTuple):
    """The partitions after smoothing, as `beta.Blocks`."""

    residuals: dict[int, Task]
    clusters: Partitions | None

    def total[T](self, function: Callable[..., T], **constants: Any) -> T:
        """The sum of ``function(block, **constants)``, in one pass."""
        terms = [task(function, block, **constants) for block in self.residuals.values()]
        total: T = compute([combined(terms, operator.add)])[0]
        return total

    def cluster_sums(self, solution: Solution) -> Floats | None:
        """The scores of the clusters that have a used row, matched across partitions by label."""
        if self.clusters is None:
            return None
        terms = [
            task(_by_cluster, block, self.clusters.parts[i], solution=solution)
            for i, block in self.residuals.items()
        ]
        return np.asarray(compute([combined(terms, _add_by_label)])[0])


@dataclass(frozen=True, eq=False)
class DaskPartiallyLinear(DaskState):
    """Its public methods stand in for the estimator's."""

    roles: Roles
    inputs: Inputs
    """Without the columns and the clusters."""
    estimate: Estimate

    def g(self, Z: Any) -> Any:
        return self._curve_at(Z, self.roles.z, "Z")

    def predict(self, X: Any) -> Any:
        rows = X.nodes() if isinstance(X, Grid) else X
        linear = partial(_linear_part, roles=self.roles, coef=self.estimate.coef)
        values = self._curve_at(rows, partial(_smoothed_columns, roles=self.roles), "X")
        values = values + (Partitions.of(X, "X").mapped(linear) if is_dask(X) else linear(rows))
        return values.reshape(X.shape) if isinstance(X, Grid) else values

    def _curve_at(self, X: Any, columns: Any, name: str) -> Any:
        asked = Asked.read(X, self.design.layout, self.design.lambdas, name, columns)
        return asked.result(self._curve.predict(asked), 1, flat=True)

    @cached_property
    def _curve(self) -> DaskSmoother:
        """The regression of y - x'beta on z. `trim` concerns the final step alone."""
        design, (degree, ridge, *_) = self.design, self.inputs.settings
        options = {"centre": self.inputs.centre, "coef": self.estimate.coef}
        data = self.data.mapped(partial(partial_residuals, **options))
        return DaskSmoother(data, design.window(), np.arange(1), degree, ridge, None, design.rtol)


def _residualise(
    smoother: DaskSmoother, own: Sequence[Window], leave_one_out: bool
) -> dict[int, Task]:
    """The `Residuals` of each block that has weight."""
    data, groups = smoother.data, instrument_groups(smoother.window, own)
    others = [replace(smoother, window=window, columns=np.array(some)) for window, some in groups]
    isolates = leave_one_out and smoother.trim is None
    asked = data.own(leave_one_out)
    fits = [one.fit(asked, find_extrapolation=isolates) for one in (smoother, *others)]
    members = [some for _, some in groups]
    options = {"members": members, "degree": smoother.degree, "isolates": isolates}
    return {
        i: task(_residuals, data.blocks[i], *(fit[i] for fit in fits), **options)
        for i in data.extents
    }


def _columns(X: Any, y: Any, roles: Roles, layout: Layout) -> tuple[Rows, Floats]:
    """z and [X, y]."""
    x, z = roles.split(X)
    return layout.rows(z), side_by_side(x, read_values(y, "y"))


def _raw_moments(block: Block, origin: Floats) -> RawMoments:
    assert block.values is not None
    return identification.raw_moments(block.values, block.weights, origin)


def _residuals(
    block: Block, *fits: Fitted, members: list[list[int]], degree: int, isolates: bool
) -> Residuals:
    """From S's fit, then those of the instruments' smoothers for their `members`."""
    columns = block.values
    assert columns is not None

    def outcome(fit: Fitted, values: Floats) -> Smoothed:
        left_out = (fit.degree < 0) | (fit.extrapolates & isolates)
        return Smoothed(values - fit.value, left_out, fit.degree < degree)

    pairs = zip(members, fits[1:], strict=True)
    others = ((some, outcome(fit, columns[:, some])) for some, fit in pairs)
    return joined(columns, block.weights, outcome(fits[0], columns), others, isolates=isolates)


def _by_cluster(block: Residuals, labels: Any, solution: Solution) -> pd.DataFrame:
    """The scores of the clusters that have a used row, by label."""
    codes, levels = read_one_column(labels, "cluster").coded()
    sums = final_step.cluster_scores(block, solution, codes)
    kept = np.flatnonzero(np.bincount(codes, block.used))
    return pd.DataFrame(sums[kept], index=[levels[code] for code in kept])


def _add_by_label(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([first, second]).groupby(level=0, sort=False).sum()


def _smoothed_columns(X: Any, roles: Roles) -> Any:
    return roles.header.align(X).select(roles.smooth)


def _linear_part(X: Any, roles: Roles, coef: Floats) -> Floats:
    part: Floats = roles.split(X)[0] @ coef
    return part
