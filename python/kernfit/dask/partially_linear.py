"""`PartiallyLinear` fitted on Dask collections, by the final step's sums over row blocks."""

import operator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from kernfit._checks import is_dask
from kernfit._columns import Layout, read_declarations, read_table
from kernfit._engine import Rows
from kernfit._types import Floats, Ints
from kernfit.bandwidth import Selection, select_partially_linear
from kernfit.dask.data import Asked, Block, Data, aligned, read_values
from kernfit.dask.fitting import DaskState, Training
from kernfit.dask.local_fit import DaskSmoother, Fitted
from kernfit.dask.partitions import Partitions, Task, combined, compute, task
from kernfit.estimators.base import Design
from kernfit.estimators.partially_linear import Inputs, PartiallyLinear, shown_bandwidth
from kernfit.exceptions import warn
from kernfit.grid import Grid
from kernfit.partial import final_step, identification
from kernfit.partial.columns import Roles, within
from kernfit.partial.estimate import Estimate, doubts
from kernfit.partial.final_step import CrossProducts, Residuals, Solution
from kernfit.partial.identification import RawMoments


def fit_partially_linear(
    model: PartiallyLinear, X: Any, y: Any, sample_weight: Any, cluster: Any
) -> PartiallyLinear:
    """`PartiallyLinear.fit`."""
    settings = model._settings()
    degree, ridge, trim, leave_one_out, cov_type = settings
    training = Training.of(model, X, y, sample_weight)
    (clusters,) = aligned(training.X, cluster=cluster)
    pilot_X, pilot_y, pilot_weights = training.pilot
    table = read_table(pilot_X)
    declared = read_declarations(model.categorical, table)
    roles = Roles.learn(table, model.smooth, declared, None)
    z = table.select(roles.smooth)
    design = model._design(z, pilot_weights, declared=within(declared, roles.smooth))
    _, columns = _columns(table, pilot_y, roles, design.layout, 0.0)
    typical = identification.typical_row(columns, design.weights)
    centre = np.zeros(len(typical)) if ridge else typical

    data = training.data(partial(_columns, roles=roles, layout=design.layout, centre=centre))
    raw = [task(_raw_moments, data.blocks[i], shift=typical - centre) for i in data.extents]
    (moments,) = compute([combined(raw, operator.add)])
    identification.require_distinct(moments, roles.labels)

    selection = None
    own: list[Selection] = []
    if design.selector is not None:
        columns -= centre
        selection, own = select_partially_linear(
            design.problem(model.progress),
            columns[:, -1],
            columns[:, :-1],
            method=design.selector,
            **training.smoother_options(degree, ridge, trim),
        )
        selection, *own = (training.rescaled(one, degree) for one in (selection, *own))
        design = design.selected(selection)
    designs = [design.selected(one) for one in own] or [design] * (len(centre) - 1)

    every = np.arange(len(centre))
    smoother = DaskSmoother(data, design.window(), every, degree, ridge, trim, design.rtol)
    blocks, lower_degree = _residualise(smoother, design, designs, leave_one_out)
    crossed = [task(final_step.cross_products, block) for block in blocks.values()]
    raw = [task(_raw_moments, data.blocks[i], blocks[i], shift=typical - centre) for i in blocks]
    totals = [combined(crossed, operator.add), combined(raw, operator.add), lower_degree]
    products, of_used, n_lower_degree = compute(totals)
    spread = np.sqrt(moments.cov.diagonal())
    # Where the rows left out hold most of a column's variance, shares of all of it mislead.
    is_dominated = (2 * of_used.second.diagonal() < moments.second.diagonal()).any()
    if is_dominated and products.n_used > len(designs):
        moments = of_used
        identification.require_distinct(moments, [f"{x} (in the rows used)" for x in roles.labels])
    shown = shown_bandwidth(design)
    found = identification.require_identified(moments, products, roles.labels, shown, design.rtol)
    estimate = _estimate(blocks, moments, products, cov_type, clusters)
    n_trimmed = round(data.totals[0]) - estimate.n_used
    if found := found + doubts(estimate, n_trimmed, n_lower_degree):
        warn("; ".join(found))

    name = getattr(y, "name", None) if hasattr(y, "index") else None
    windows = [(one.h, one.lambdas, one.neighbors) for one in own]
    inputs = Inputs(columns[:0], centre, spread, None, settings, windows, str(name or "y"))
    state: Any = DaskPartiallyLinear(design, data, roles, inputs, estimate, n_trimmed)
    attributes = design.attributes(selection) | estimate.attributes(roles.terms.names, n_trimmed)
    attributes["x_bandwidths_"] = [one.attributes()["bandwidth_"] for one in designs]
    return model._commit(state, table.header, attributes)


@dataclass(frozen=True, eq=False)
class DaskPartiallyLinear(DaskState):
    """Its public methods stand in for the estimator's."""

    roles: Roles
    inputs: Inputs
    """Without the columns and the clusters."""
    estimate: Estimate
    n_trimmed: int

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
        design, data, (degree, ridge, *_) = self.design, self.data, self.inputs.settings
        options = {"centre": self.inputs.centre, "coef": self.estimate.coef}
        blocks = [task(_partial_residuals, block, **options) for block in data.blocks]
        data = Data.survey(blocks, data.lengths, data.n_threads)
        return DaskSmoother(data, design.window(), np.arange(1), degree, ridge, None, design.rtol)


def _residualise(
    smoother: DaskSmoother, design: Design, designs: list[Design], leave_one_out: bool
) -> tuple[dict[int, Task], Task]:
    """Each block's `Residuals`, and the count of used rows at which S dropped a degree."""
    data, asked = smoother.data, smoother.data.own(leave_one_out)
    groups: dict[tuple[float, ...], list[int]] = {}
    for j, one in enumerate(designs):
        groups.setdefault((*one.h, *one.lambdas), []).append(j)
    groups.pop((*design.h, *design.lambdas), None)
    others = [
        replace(smoother, window=designs[members[0]].window(), columns=np.array(members))
        for members in groups.values()
    ]
    isolates = leave_one_out and smoother.trim is None
    fits = [one.fit(asked, find_extrapolation=isolates) for one in (smoother, *others)]
    options = {"members": [one.columns for one in others], "isolates": isolates}
    blocks = {
        i: task(_residuals, data.blocks[i], *(fit[i] for fit in fits), **options)
        for i in data.extents
    }
    counts = [task(_count_lower, blocks[i], fits[0][i], degree=smoother.degree) for i in blocks]
    return blocks, combined(counts, operator.add)


def _estimate(
    blocks: dict[int, Task],
    moments: RawMoments,
    products: CrossProducts,
    cov_type: str,
    clusters: Partitions | None,
) -> Estimate:
    solution, n_clusters = final_step.solve(products), None
    if clusters is None:
        options = {"solution": solution, "cov_type": cov_type}
        parts = [task(final_step.row_scores, block, **options) for block in blocks.values()]
        (scores,) = compute([combined(parts, operator.add)])
        cov = final_step.covariance(products, solution, scores, cov_type)
    else:
        parts = [task(_by_cluster, blocks[i], clusters.parts[i], solution=solution) for i in blocks]
        (sums,) = compute([combined(parts, _add_by_label)])
        cov_type, n_clusters = "cluster", len(sums)
        cov = final_step.cluster_covariance(products, solution, sums.to_numpy(), n_clusters)
    share = identification.surviving_share(moments, products)
    return Estimate(
        solution.coef, cov, cov_type, share, products.n_used, products.n_effective, n_clusters
    )


def _columns(
    X: Any, y: Any, roles: Roles, layout: Layout, centre: Floats | float
) -> tuple[Rows, Floats]:
    """z, and [X, y] less the centre."""
    (x, z), target = roles.split(X), read_values(y, "y")
    if target.shape[1] > 1:
        raise ValueError(f"y has {target.shape[1]} columns; pass one, and fit a model for each")
    return layout.rows(z), np.hstack([x, target]) - centre


def _raw_moments(block: Block, residuals: Residuals | None = None, *, shift: Floats) -> RawMoments:
    """Of all rows, or of those that `residuals` uses."""
    if residuals is not None:
        block = block.take(np.flatnonzero(residuals.used))
    assert block.values is not None
    return identification.raw_moments(block.values - shift, block.weights)


def _residuals(block: Block, *fits: Fitted, members: list[Ints], isolates: bool) -> Residuals:
    """From S's fit, then those of the instruments' smoothers for their `members`."""
    assert block.values is not None
    values = block.values - fits[0].value
    instruments = values[:, :-1].copy() if members else None
    for columns, fit in zip(members, fits[1:], strict=True):
        assert instruments is not None
        instruments[:, columns] = block.values[:, columns] - fit.value
    left_out = np.any([(fit.degree < 0) | (fit.extrapolates & isolates) for fit in fits], axis=0)
    return Residuals.without(left_out, values, instruments, block.weights)


def _count_lower(block: Residuals, fit: Fitted, degree: int) -> int:
    return int(np.count_nonzero(block.used & (fit.degree < degree)))


def _by_cluster(block: Residuals, labels: Any, solution: Solution) -> pd.DataFrame:
    """The scores of the clusters that have a used row, by label."""
    table = read_table(labels, "cluster")
    if len(table.labels) != 1:
        raise ValueError(f"cluster has {len(table.labels)} columns; pass one entry per row")
    codes, levels = table.column(0).coded()
    sums = final_step.cluster_scores(block, solution, codes, len(levels))
    return pd.DataFrame(sums, index=list(levels))[np.bincount(codes, block.used, len(levels)) > 0]


def _add_by_label(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([first, second]).groupby(level=0, sort=False).sum()


def _partial_residuals(block: Block | None, centre: Floats, coef: Floats) -> Block | None:
    if block is None:
        return None
    assert block.values is not None
    combination = np.append(-coef, 1.0)
    return block._replace(values=(block.values @ combination + centre @ combination)[:, None])


def _smoothed_columns(X: Any, roles: Roles) -> Any:
    return roles.header.align(X).select(roles.smooth)


def _linear_part(X: Any, roles: Roles, coef: Floats) -> Floats:
    return roles.split(X)[0] @ coef
