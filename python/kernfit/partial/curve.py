"""The interval for g: that of a regression on y - x'beta, widened for the error in beta.

With l the weights of the fit at q and m = X'l, the error of g(q) is l'e - m'(beta's error). The two
parts are correlated when the noise varies with x, or within clusters.
"""

from typing import Any

import numpy as np

from kernfit._engine import Queries
from kernfit._types import Floats, Ints
from kernfit.inference import Interval, regression_interval
from kernfit.inference.kept import corrected
from kernfit.partial import final_step
from kernfit.partial.estimate import Estimate
from kernfit.partial.final_step import Residuals
from kernfit.smoother import Smoother


def error_terms(curve: Smoother, x: Floats, block: Residuals, cluster: Ints | None) -> Smoother:
    """The smoother whose first k columns give m, and its last k the covariance of l'e and beta."""
    solution = final_step.solve(final_step.cross_products(block))
    e = final_step.errors(block.values, solution)
    if cluster is None:
        scores = block.a * (e if block.weights is None else e * block.weights)[:, None]
    else:
        scores = final_step.cluster_scores(block, solution, cluster, cluster.max() + 1)[cluster]
    influence = scores @ solution.bread.T
    return corrected(curve).with_(y=np.column_stack([x, influence * e[:, None]]))


def curve_interval(
    curve: Smoother,
    terms: Smoother,
    estimate: Estimate,
    cluster: Ints | None,
    queries: Queries,
    level: float,
    *,
    simultaneous: bool,
    random_state: Any,
) -> Interval:
    """The interval at the queries, as (m,) arrays. `terms` comes from `error_terms`."""
    local = regression_interval(
        curve, queries, level, simultaneous=simultaneous, cluster=cluster, random_state=random_state
    ).reshaped((-1,))
    m, covariance = np.hsplit(terms.fit.at(queries).value, 2)
    beta_se = np.sqrt(np.maximum(np.einsum("ij,ij->i", m @ estimate.cov, m), 0.0))
    both = local.se * beta_se
    correlation = np.divide(
        np.einsum("ij,ij->i", m, covariance), both, out=np.zeros(len(m)), where=both > 0
    ).clip(-1.0, 1.0)

    def combined(first: Floats, second: Floats) -> Floats:
        return np.asarray(np.sqrt((first - second) ** 2 + 2 * first * second * (1 - correlation)))

    # Each part keeps its own degrees of freedom, but in a band both need the band's reach.
    local_width = local.upper - local.estimate
    reach = local_width / local.se if simultaneous else estimate.reach(level)
    width = combined(local_width, reach * beta_se)
    se = combined(local.se, beta_se)
    return Interval(local.estimate, local.bias, se, local.estimate - width, local.estimate + width)
