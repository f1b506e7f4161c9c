"""g, and its interval: that of a regression on y - x'beta, widened for the error in beta.

With l the weights of the fit at q and m = X'l, the error of g(q) is l'e - m'(beta's error). The two
parts are correlated when the noise varies with x, or within clusters.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kernfit._engine import Queries
from kernfit._types import Floats
from kernfit.inference import Interval, regression_interval
from kernfit.inference.kept import corrected
from kernfit.partial import final_step
from kernfit.partial.estimate import Estimate
from kernfit.partial.model import Model
from kernfit.smoother import Smoother


def partial_residuals(columns: Floats, centre: Floats, coef: Floats) -> Floats:
    """y - x'beta as (n, 1), from [X, y] less `centre`."""
    combination = np.append(-coef, 1.0)
    return np.asarray(columns @ combination + centre @ combination)[:, None]


@dataclass(frozen=True, eq=False)
class Curve:
    """g, given beta. What is costly is built on first use and kept."""

    model: Model
    estimate: Estimate

    @cached_property
    def smoother(self) -> Smoother:
        """The regression of y - x'beta on z. `trim` concerns the final step alone."""
        shared = self.model.smoother
        y = partial_residuals(shared.y, self.model.centre, self.estimate.coef)
        return shared.with_(y=y, trim=None)

    def values(self, queries: Queries, tables: tuple[Floats, ...]) -> Floats:
        """g at the queries, (m,). `tables` are the level weights if some levels are unseen."""
        return self.smoother.with_level_weights(tables).predict(queries)[:, 0]

    def interval(
        self,
        queries: Queries,
        tables: tuple[Floats, ...],
        level: float,
        *,
        simultaneous: bool,
        random_state: Any,
    ) -> Interval:
        """The interval at the queries, as (m,) arrays."""
        # First, while the residuals that the interval keeps take no memory yet.
        m, covariance = np.hsplit(self._terms.with_level_weights(tables).fit.at(queries).value, 2)
        local = regression_interval(
            self.smoother.with_level_weights(tables),
            queries,
            level,
            simultaneous=simultaneous,
            cluster=self.model.cluster,
            random_state=random_state,
        ).reshaped((-1,))
        beta_se = np.sqrt(np.maximum(np.einsum("ij,ij->i", m @ self.estimate.cov, m), 0.0))
        both = local.se * beta_se
        correlation = np.divide(
            np.einsum("ij,ij->i", m, covariance), both, out=np.zeros(len(m)), where=both > 0
        ).clip(-1.0, 1.0)

        def combined(a: Floats, b: Floats) -> Floats:
            return np.asarray(np.sqrt((a - b) ** 2 + 2 * a * b * (1 - correlation)))

        # Each part keeps its own degrees of freedom, but in a band both need the band's reach.
        centre, local_width = local.estimate, local.upper - local.estimate
        reach = local_width / local.se if simultaneous else self.estimate.reach(level)
        width, se = combined(local_width, reach * beta_se), combined(local.se, beta_se)
        return Interval(centre, local.bias, se, centre - width, centre + width)

    @cached_property
    def _terms(self) -> Smoother:
        """Its first k columns give m, and its last k the covariance of l'e and beta."""
        block, cluster = self.model.smoothed()
        solution = final_step.solve(final_step.cross_products(block))
        sums = None if cluster is None else final_step.cluster_scores(block, solution, cluster)
        n, k = block.a.shape
        terms = np.empty((n, 2 * k))
        for rows in final_step.chunks(n, 2 * k):
            e = final_step.errors(block.values[rows], solution)[:, None]
            if sums is not None and cluster is not None:
                scores = sums[cluster[rows]]
            else:
                weights = 1.0 if block.weights is None else block.weights[rows, None]
                scores = block.a[rows] * (e * weights)
            terms[rows, :k] = block.columns[rows, :k] + self.model.centre[:k]
            terms[rows, k:] = scores @ solution.bread.T * e
        return corrected(self.smoother).with_(y=terms)
