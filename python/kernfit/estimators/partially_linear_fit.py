"""The steps of `PartiallyLinear.fit`. A fit on Dask collections shares those of `Setup`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from sklearn.utils import column_or_1d

from kernfit._columns import Header, Table, read_clusters, read_declarations, read_targets
from kernfit._types import Floats, Ints
from kernfit.bandwidth import Selection, select_partially_linear
from kernfit.bandwidth.clusters import FEWEST_CLUSTERS
from kernfit.estimators.base import Design, KernelEstimator
from kernfit.estimators.partially_linear_state import Inputs, PartialState, shown_bandwidth
from kernfit.partial import identification
from kernfit.partial.beta import Blocks, Unsmoothed, estimate_beta
from kernfit.partial.columns import Roles, within
from kernfit.partial.estimate import Estimate
from kernfit.partial.settings import Settings

if TYPE_CHECKING:
    from kernfit.partial.formula import ModelFormula


class Setup(NamedTuple):
    """A model's parameters, checked against a table of its rows."""

    settings: Settings
    roles: Roles
    design: Design
    response: str
    progress: bool | str
    selections: Sequence[Selection] = ()
    """That for g and then each regressor's, once a selector has chosen them."""

    @classmethod
    def of(
        cls,
        model: KernelEstimator[Any],
        settings: Settings,
        table: Table,
        sample_weight: Any,
        response: str,
        formula: ModelFormula | None = None,
    ) -> Setup:
        """Split the columns into x and z, and read z."""
        declared = read_declarations(model.categorical, table)
        roles = Roles.learn(table, model.smooth, declared, formula)
        z = table.select(roles.smooth)
        design = model._design(z, sample_weight, declared=within(declared, roles.smooth))
        return cls(settings, roles, design, response, model.progress)

    def select(self, columns: Floats, cluster: Ints | None, **smoother: Any) -> list[Selection]:
        """The selector's `selections` for the design's rows; none if the bandwidth was given."""
        if self.design.selector is None:
            return []
        if cluster is not None and not _is_cluster_level(self.design.sample.points, cluster):
            cluster = None
        problem, method = self.design.problem(self.progress, cluster), self.design.selector
        y, x = columns[:, -1], columns[:, :-1]
        shared, own = select_partially_linear(problem, y, x, method=method, **smoother)
        return [shared, *own]

    def selected(self, selections: Sequence[Selection]) -> Setup:
        """This setup at those bandwidths."""
        if not selections:
            return self
        return self._replace(design=self.design.selected(selections[0]), selections=selections)

    def inputs(
        self, columns: Floats, centre: Floats, spread: Floats, cluster: Ints | None
    ) -> Inputs:
        """What the fitted model keeps of these data and of the setup."""
        own = [(one.h, one.lambdas, one.neighbors) for one in self.selections[1:]]
        return Inputs(columns, centre, spread, cluster, self.settings, own, self.response)

    def finish(self, blocks: Blocks, before: Unsmoothed) -> tuple[Estimate, dict[str, Any]]:
        """Beta, and the estimator's public attributes."""
        design, names = self.design, self.roles.terms.names
        estimate, n_trimmed = estimate_beta(
            blocks, before, self.settings.cov_type, shown_bandwidth(design), design.rtol
        )
        designs = [design.selected(one) for one in self.selections[1:]] or [design] * len(names)
        return estimate, {
            **design.attributes(*self.selections[:1]),
            **estimate.attributes(names, n_trimmed),
            "x_bandwidths_": [one.attributes()["bandwidth_"] for one in designs],
        }


def fit_in_memory(
    setup: Setup, columns: Floats, cluster: Any
) -> tuple[PartialState, Header, dict[str, Any]]:
    """What the estimator commits. `columns`, which is [X, y], is centred in place and kept."""
    (degree, ridge, trim, *_), roles, weights = setup.settings, setup.roles, setup.design.weights
    n, k = len(columns), len(roles.labels)
    codes = read_clusters(cluster, n)
    identification.require_rows(n, n if weights is None else int(np.count_nonzero(weights)), k)
    centre, origin = identification.centres(columns, weights, ridge)
    columns -= centre
    moments = identification.raw_moments(columns, weights, origin)
    identification.require_distinct(moments, roles.labels)

    setup = setup.selected(setup.select(columns, codes, degree=degree, ridge=ridge, trim=trim))
    inputs = setup.inputs(columns, centre, moments.spread, codes)
    blocks = inputs.model(setup.design).smoothed()
    estimate, attributes = setup.finish(blocks, Unsmoothed(moments, origin, roles.labels))
    # Without the fit's indexes, g has the same bits before and after pickling.
    design = setup.design._replace(sample=setup.design.sample.without_indexes())
    return PartialState(roles, design, inputs, estimate), roles.header, attributes


def with_response(x: Floats, y: Any) -> Floats:
    """[X, y] in a new array, for y as the user gave it."""
    values, flat = read_targets(y, len(x))
    columns = side_by_side(x, values)
    if not flat:
        column_or_1d(values, warn=True)  # scikit-learn's own warning, which its checks expect
    return columns


def side_by_side(x: Floats, y: Floats) -> Floats:
    """[X, y] in a new array, for a y of one column."""
    if y.shape[1] > 1:
        raise ValueError(f"y has {y.shape[1]} columns; pass one, and fit a model for each")
    return np.hstack([x, y])


def response_name(y: Any) -> str:
    """What the summary calls y."""
    name = getattr(y, "name", None)
    return name if isinstance(name, str) and name else "y"


def _is_cluster_level(z: Floats, cluster: Ints) -> bool:
    """Whether a column is constant within each of many clusters, whose shocks g would chase.

    Only then does a search leave whole clusters out. Where they are stretches of z, that would
    widen the bandwidth until it bridged them, and bias beta.
    """
    member = np.zeros(cluster.max() + 1, dtype=np.intp)
    member[cluster] = np.arange(len(cluster))
    return len(member) >= FEWEST_CLUSTERS and bool((z == z[member[cluster]]).all(axis=0).any())
