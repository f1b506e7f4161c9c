"""The partially linear model y = x'beta + g(z) + e."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from kernfit.reference._arrays import Array, as_rows, narrow, relative_weights
from kernfit.reference._regression import local_fit, regression


class PartiallyLinearFit(NamedTuple):
    """The estimate of beta, with its covariance and g."""

    coef: Array
    cov: Array
    se: Array
    kept: Array
    """(n,): whether the row enters the final step."""
    g: Callable[[Any], Array]


def partially_linear(
    Z: Any,
    x: Any,
    y: Any,
    *,
    bandwidth: Any,
    x_bandwidths: Any = None,
    degree: int = 1,
    leave_one_out: bool = True,
    trim: float | None = None,
    ridge: float = 0.0,
    cov_type: str = "HC1",
    sample_weight: Any = None,
    cluster: Any = None,
    **window: Any,
) -> PartiallyLinearFit:
    """beta = (A'WB)^-1 A'W(I - S)y, where S smooths on Z at `bandwidth` and B = (I - S)x.

    A holds the residuals of each column of x at its own entry of `x_bandwidths`. Without those
    A = B, which is Robinson's estimator. Small-sample factors use the effective sample size.
    """
    x, y = as_rows(x), np.asarray(y, dtype=np.float64)
    weights = narrow(relative_weights(sample_weight, len(y)))
    options = {"degree": degree, "ridge": ridge, "sample_weight": sample_weight, **window}

    kept = weights > 0
    residual_makers = []
    for h in [bandwidth, *([] if x_bandwidths is None else x_bandwidths)]:
        fit = local_fit(Z, bandwidth=h, trim=trim, leave_one_out=leave_one_out, **options)
        kept &= fit.degree >= 0
        if trim is None and leave_one_out:
            kept &= (fit.log_mass > -np.inf) & (fit.degree == degree)
            kept &= (fit.weights**2).sum(axis=1) <= 1
        residual_makers.append(np.eye(len(y)) - fit.weights)

    common, *own = (maker[kept] for maker in residual_makers)
    B, target, w = narrow(common @ x), narrow(common @ y), weights[kept]
    A = narrow([maker @ column for maker, column in zip(own, x.T, strict=True)]).T if own else B
    unit = np.abs(B).max(axis=0)
    bread = np.linalg.inv((A / unit).T * w @ (B / unit)) / np.outer(unit, unit)
    coef = bread @ (A.T @ (w * target))
    labels = None if cluster is None else np.asarray(cluster)[kept]
    cov = bread @ _meat(A, B, bread, target - B @ coef, w, cov_type, labels) @ bread.T

    def g(queries: Any) -> Array:
        return regression(Z, y - x @ coef, queries, bandwidth=bandwidth, **options)

    return PartiallyLinearFit(coef, cov, np.sqrt(cov.diagonal()), kept, g)


def _meat(
    A: Array, B: Array, bread: Array, e: Array, w: Array, cov_type: str, cluster: Array | None
) -> Array:
    """The variance of A'We."""
    n, k = w.sum() ** 2 / (w**2).sum(), A.shape[1]
    if cluster is not None:
        groups = [cluster == label for label in np.unique(cluster)]
        scores = np.array([A[rows].T @ (w * e)[rows] for rows in groups])
        factor = len(groups) / (len(groups) - 1) * (n - 1) / (n - k)
        return np.asarray(factor * scores.T @ scores)
    leverage = w * ((B @ bread) * A).sum(axis=1)
    variances = {
        "classical": np.average(e**2, weights=w) * n / (n - k),
        "HC0": e**2,
        "HC1": e**2 * n / (n - k),
        "HC3": (e / (1 - leverage)) ** 2,
    }[cov_type]
    return np.asarray(A.T * (w**2 * variances) @ A)
