"""Beta with its covariance, and the tests and intervals that follow from them."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from kernfit._types import Floats, Ints
from kernfit.inference.interval import as_level
from kernfit.partial import final_step
from kernfit.partial.final_step import CrossProducts, Residuals


class Estimate(NamedTuple):
    """The result of the final step, as plain data."""

    coef: Floats
    cov: Floats
    cov_type: str
    share: Floats
    """Of each regressor's variance, the part that survives smoothing."""
    n_used: int
    n_effective: float
    n_clusters: int | None = None

    @property
    def se(self) -> Floats:
        """The standard errors."""
        return np.sqrt(np.maximum(self.cov.diagonal(), 0.0))

    @property
    def dof(self) -> float:
        """The degrees of freedom of Student's t: clusters less one, or rows less regressors."""
        rows = self.n_effective - len(self.coef)
        return rows if self.n_clusters is None else min(rows, self.n_clusters - 1)

    @property
    def tvalues(self) -> Floats:
        """Beta over its standard error."""
        with np.errstate(divide="ignore", invalid="ignore"):  # an exact fit has no error
            return self.coef / self.se

    @property
    def pvalues(self) -> Floats:
        """Two-sided, for a coefficient of 0."""
        return np.asarray(2 * stdtr(self.dof, -np.abs(self.tvalues)))

    def reach(self, level: Any) -> float:
        """Half the width of an interval, in standard errors."""
        return -float(stdtrit(self.dof, (1 - as_level(level)) / 2))

    def conf_int(self, level: Any) -> Floats:
        """The lower and upper limits, as (k, 2)."""
        return self.coef[:, None] + np.outer(self.reach(level) * self.se, [-1.0, 1.0])

    def attributes(self, names: list[str], n_trimmed: int) -> dict[str, Any]:
        """The estimator's public attributes, in arrays of their own."""
        return {
            "coef_": self.coef.copy(),
            "coef_names_": names,
            "cov_": self.cov.copy(),
            "se_": self.se,
            "pvalues_": self.pvalues,
            "surviving_share_": self.share.copy(),
            "n_trimmed_": n_trimmed,
        }


def estimate_beta(
    block: Residuals, products: CrossProducts, share: Floats, cov_type: str, cluster: Ints | None
) -> Estimate:
    """The final step on data that are all in one block. Clusters are numbered from 0."""
    solution = final_step.solve(products)
    n_clusters = None
    if cluster is None:
        scores = final_step.row_scores(block, solution, cov_type)
        cov = final_step.covariance(products, solution, scores, cov_type)
    else:
        rows_used = np.bincount(cluster, block.used)
        cov_type, n_clusters = "cluster", int(np.count_nonzero(rows_used))
        sums = final_step.cluster_scores(block, solution, cluster, len(rows_used))
        cov = final_step.cluster_covariance(products, solution, sums, n_clusters)
    return Estimate(
        solution.coef, cov, cov_type, share, products.n_used, products.n_effective, n_clusters
    )


def doubts(estimate: Estimate, n_trimmed: int, n_lower_degree: int) -> list[str]:
    """What the user should be warned of in how the rows were used."""
    found = []
    if n_trimmed > estimate.n_used:
        found.append(
            f"{n_trimmed} of {n_trimmed + estimate.n_used} rows have too few neighbours and are "
            "left out of beta; a larger bandwidth would keep them"
        )
    if n_lower_degree:
        found.append(
            f"{n_lower_degree} of the {estimate.n_used} rows used have a window that cannot "
            "identify the smoother's degree and use a lower one"
        )
    if estimate.dof <= 0:
        found.append(
            f"sample_weight leaves {estimate.n_effective:.3g} effective rows for "
            f"{len(estimate.coef)} regressors, so tests and intervals are NaN"
        )
    return found
