"""Beta with its covariance, and the tests and intervals that follow from them."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from kernfit._types import Floats
from kernfit.inference.interval import as_level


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
