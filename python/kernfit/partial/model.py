"""The partially linear model's data and results, in the engine's terms."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kernfit._engine import Queries, Window
from kernfit._types import Bools, Floats, Ints
from kernfit.inference import Interval
from kernfit.partial import identification
from kernfit.partial.curve import curve_interval, error_terms
from kernfit.partial.estimate import Estimate, doubts, estimate_beta
from kernfit.partial.final_step import Residuals, cross_products
from kernfit.partial.identification import RawMoments
from kernfit.partial.smoothing import residualise
from kernfit.smoother import Smoother


class Centred(NamedTuple):
    """[X, y] less a centre, so that an offset costs the residuals no digits."""

    columns: Floats
    centre: Floats
    moments: RawMoments

    @classmethod
    def of(
        cls, x: Floats, y: Floats, weights: Floats | None, labels: Sequence[str], ridge: float
    ) -> "Centred":
        """Refuses constant and collinear regressors. A ridge shrinks to 0, so its centre is 0."""
        n, k = x.shape
        counted = n if weights is None else np.count_nonzero(weights)
        if counted <= k + 1:
            raise ValueError(
                f"X has {counted} sample(s){'' if counted == n else ' with weight'}, too few for "
                f"{k} regressors and g; pass at least {k + 2} rows, or fewer regressors"
            )
        columns = np.hstack([x, y])
        centre = identification.typical_row(columns, weights)
        shifted = np.subtract(columns, centre, out=None if ridge else columns)
        moments = identification.raw_moments(shifted, weights)
        identification.require_distinct(moments, labels)
        return cls(columns, np.zeros(k + 1) if ridge else centre, moments)


@dataclass(frozen=True, eq=False)
class Model:
    """Everything that decides beta. `smoother` is S, and its y is [X, y] less `centre`."""

    smoother: Smoother
    centre: Floats
    spread: Floats
    """The standard deviations of [X, y]."""
    own: tuple[Window, ...]
    """Each regressor's window for the instruments; empty for Robinson's estimator."""
    leave_one_out: bool
    cluster: Ints | None

    def residuals(self) -> tuple[Residuals, int]:
        """The result of `residualise`, which is as large as the data and so is not kept."""
        return residualise(self.smoother, self.own, self.spread, leave_one_out=self.leave_one_out)

    def n_trimmed(self, estimate: Estimate) -> int:
        """The rows of positive weight that the final step left out."""
        weights = self.smoother.weights
        counted = self.smoother.sample.n if weights is None else int(np.count_nonzero(weights))
        return counted - estimate.n_used

    def estimate(
        self, moments: RawMoments, cov_type: str, labels: Sequence[str], bandwidth: str
    ) -> tuple[Estimate, list[str]]:
        """Beta, and what to warn of. `labels` and `bandwidth` are for the messages."""
        block, n_lower_degree = self.residuals()
        products = cross_products(block)
        if products.n_used > len(labels) and self._is_dominated(moments, block.used):
            columns = self.smoother.y
            weights = np.where(block.used, 1.0 if block.weights is None else block.weights, 0.0)
            centred = columns - identification.typical_row(columns, weights)
            moments = identification.raw_moments(centred, weights)
            identification.require_distinct(moments, [f"{x} (in the rows used)" for x in labels])
        weakness = identification.require_identified(
            moments, products, labels, bandwidth, self.smoother.rtol
        )
        share = identification.surviving_share(moments, products)
        estimate = estimate_beta(block, products, share, cov_type, self.cluster)
        return estimate, weakness + doubts(estimate, self.n_trimmed(estimate), n_lower_degree)

    def _is_dominated(self, moments: RawMoments, used: Bools) -> bool:
        """Whether the rows left out hold most of a column's variance, so that shares mislead."""
        rows, weights = np.flatnonzero(~used), self.smoother.weights
        w = np.ones(len(rows)) if weights is None else weights[rows]
        columns = self.smoother.y
        left_out = columns[rows[w > 0]] - identification.typical_row(columns, None)
        return bool((2 * (w[w > 0] @ left_out**2) > moments.second.diagonal()).any())


@dataclass(frozen=True, eq=False)
class Curve:
    """g, given beta. What is costly is built on first use and kept."""

    model: Model
    estimate: Estimate

    @cached_property
    def smoother(self) -> Smoother:
        """The regression of y - x'beta on z. `trim` concerns the final step alone."""
        model, combination = self.model, np.append(-self.estimate.coef, 1.0)
        partial = model.smoother.y @ combination + model.centre @ combination
        return model.smoother.with_(y=partial[:, None], trim=None)

    @cached_property
    def _terms(self) -> Smoother:
        model = self.model
        x = model.smoother.y[:, :-1] + model.centre[:-1]
        return error_terms(self.smoother, x, model.residuals()[0], model.cluster)

    def values(self, queries: Queries, tables: tuple[Floats, ...]) -> Floats:
        """g at the queries, (m,). `tables` are the level weights if some levels are unseen."""
        return self.smoother.with_level_weights(tables).predict(queries)[:, 0]

    def interval(
        self, queries: Queries, tables: tuple[Floats, ...], level: float, **options: Any
    ) -> Interval:
        """The result of `curve_interval`."""
        curve, terms = (s.with_level_weights(tables) for s in (self.smoother, self._terms))
        cluster = self.model.cluster
        return curve_interval(curve, terms, self.estimate, cluster, queries, level, **options)
