"""From smoothing residuals to beta and its covariance, through sums that add over row blocks.

With B = (I - S)X, instruments A and weights W, beta = (A'WB)^-1 A'W(I - S)y. Robinson's estimator
is the case A = B. `kernfit.partial.beta` makes the passes.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csc_array

from kernfit._slices import slices
from kernfit._types import Bools, Floats, Ints

# Temporaries of this many numbers stay in cache, so that a pass reads the rows from memory once.
CHUNK_SIZE = 2**15


def chunks(n_rows: int, n_columns: int) -> Iterator[slice]:
    """Ranges of rows that fit in cache."""
    return slices(n_rows, max(256, CHUNK_SIZE // n_columns))


@dataclass(frozen=True)
class Additive:
    """Sums over rows: those of two blocks add, field by field."""

    def __add__(self, other: Self) -> Self:
        return type(self)(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))


class Residuals(NamedTuple):
    """A block of rows after smoothing."""

    columns: Floats
    """(n, k + 1): [X, y] before it."""
    values: Floats
    """(n, k + 1): (I - S)[X, y]. Zero in rows that are not used."""
    instruments: Floats | None
    """(n, k): A, if it is not B. Zero in rows that are not used."""
    weights: Floats | None
    used: Bools
    n_lower_degree: int
    """The rows used at which S dropped a degree."""

    @property
    def a(self) -> Floats:
        """The instruments, which are B unless given."""
        return self.values[:, :-1] if self.instruments is None else self.instruments


@dataclass(frozen=True)
class CrossProducts(Additive):
    """What the first pass gathers. V stands for (I - S)[X, y]."""

    av: Floats
    """A'WV, (k, k + 1)."""
    vv: Floats
    """V'WV, (k + 1, k + 1)."""
    aa: Floats
    """The diagonal of A'WA."""
    n_used: int
    weight: float
    squared_weight: float

    @property
    def n_effective(self) -> float:
        """Kish's effective number of rows."""
        return self.weight**2 / self.squared_weight


class Solution(NamedTuple):
    """Beta, and the inverse of A'WB."""

    coef: Floats
    bread: Floats


@dataclass(frozen=True)
class Scores(Additive):
    """What the second pass gathers."""

    meat: Floats
    """The sum of w^2 e^2 a a', with e rescaled for HC3 and left out for "classical"."""
    squared_error: float
    """The sum of w e^2."""


def cross_products(block: Residuals) -> CrossProducts:
    """The first pass over a block."""
    _, values, instruments, weights, used, _ = block
    n, k = len(values), values.shape[1] - 1
    av, vv, aa = np.zeros((k, k + 1)), np.zeros((k + 1, k + 1)), np.zeros(k)
    for rows in chunks(n, k + 1):
        v = values[rows]
        vv += v.T @ (v if weights is None else v * weights[rows, None])
        if instruments is not None:
            a = instruments[rows]
            weighted = a if weights is None else a * weights[rows, None]
            av += weighted.T @ v
            aa += np.einsum("ij,ij->j", weighted, a)
    if instruments is None:
        av, aa = vv[:k], vv.diagonal()[:k]
    n_used = int(np.count_nonzero(used))
    if weights is None:
        return CrossProducts(av, vv, aa, n_used, float(n_used), float(n_used))
    kept = weights[used]
    return CrossProducts(av, vv, aa, n_used, float(kept.sum()), float(kept @ kept))


def solve(products: CrossProducts) -> Solution:
    """Beta, from equations scaled so that the regressors' units play no part."""
    a_size, b_size = np.sqrt(products.aa)[:, None], np.sqrt(products.vv.diagonal()[:-1])
    scaled = products.av[:, :-1] / a_size / b_size
    right = np.column_stack([np.eye(len(scaled)), products.av[:, -1]]) / a_size
    solved = np.linalg.solve(scaled, right) / b_size[:, None]
    return Solution(solved[:, -1].copy(), solved[:, :-1].copy())


def errors(values: Floats, solution: Solution) -> Floats:
    """e = (I - S)(y - X beta)."""
    return np.asarray(values @ np.append(-solution.coef, 1.0))


def row_scores(block: Residuals, solution: Solution, cov_type: str) -> Scores:
    """The second pass over a block of independent rows."""
    n, k = block.a.shape
    meat, squared_error = np.zeros((k, k)), 0.0
    for rows in chunks(n, k + 1):
        a, values = block.a[rows], block.values[rows]
        w = 1.0 if block.weights is None else block.weights[rows]
        e = errors(values, solution)
        factor = w * e
        squared_error += float(factor @ e)
        if cov_type == "classical":
            factor[:] = w
        elif cov_type == "HC3":
            factor /= 1 - w * np.einsum("ij,ij->i", values[:, :k] @ solution.bread, a)
        scores = a * factor[:, None]
        meat += scores.T @ scores
    return Scores(meat, squared_error)


def cluster_scores(block: Residuals, solution: Solution, cluster: Ints) -> Floats:
    """The sums of w e a within clusters numbered from 0, as (clusters, k)."""
    factor = errors(block.values, solution)
    if block.weights is not None:
        factor *= block.weights
    n = len(factor)
    membership = csc_array((factor, cluster, np.arange(n + 1)), shape=(cluster.max() + 1, n))
    # The product would copy a view of B, so y's column goes along.
    whole = block.values if block.instruments is None else block.instruments
    return np.asarray(membership @ whole)[:, : len(solution.coef)]


def covariance(
    products: CrossProducts, solution: Solution, scores: Scores, cov_type: str
) -> Floats:
    """The covariance of beta for independent rows."""
    factor = 1.0 if cov_type in ("HC0", "HC3") else _small_sample_factor(products)
    if cov_type == "classical":
        factor *= scores.squared_error / products.weight
    return _sandwich(solution, factor * scores.meat)


def cluster_covariance(products: CrossProducts, solution: Solution, sums: Floats) -> Floats:
    """The covariance of beta from the `cluster_scores` of the clusters that have a used row."""
    n_clusters = len(sums)
    if n_clusters < 2:
        raise ValueError(f"cluster has {n_clusters} group among the rows used; pass at least two")
    factor = _small_sample_factor(products) * (1 - 1 / products.n_effective)
    return _sandwich(solution, factor * n_clusters / (n_clusters - 1) * (sums.T @ sums))


def _small_sample_factor(products: CrossProducts) -> float:
    n, k = products.n_effective, len(products.aa)
    return n / (n - k) if n > k else np.nan


def _sandwich(solution: Solution, meat: Floats) -> Floats:
    cov = solution.bread @ meat @ solution.bread.T
    symmetric: Floats = (cov + cov.T) / 2
    return symmetric
