"""The passes from smoothed rows to beta, which are the same in memory and over partitions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from kernfit._types import Floats
from kernfit.exceptions import warn
from kernfit.partial import final_step, identification
from kernfit.partial.estimate import Estimate
from kernfit.partial.final_step import Additive, CrossProducts, Residuals, Solution
from kernfit.partial.identification import RawMoments


class Blocks(Protocol):
    """Smoothed rows, wherever they are held."""

    def total[T](self, function: Callable[..., T], **constants: Any) -> T:
        """The sum of ``function(block, **constants)`` over the blocks of `Residuals`."""

    def cluster_sums(self, solution: Solution) -> Floats | None:
        """`cluster_scores` of the clusters that have a used row; None without clusters."""


class Unsmoothed(NamedTuple):
    """What is known of all rows before smoothing."""

    moments: RawMoments
    origin: Floats
    """The point, in the blocks' columns, about which `moments` are taken."""
    labels: Sequence[str]
    """How messages call each regressor."""


@dataclass(frozen=True)
class _Tally(Additive):
    products: CrossProducts
    n_lower_degree: int
    n_trimmed: int
    trimmed_squares: Floats
    """The part of the raw second moments that the rows left out hold."""


def estimate_beta(
    blocks: Blocks, before: Unsmoothed, cov_type: str, bandwidth: str, rtol: float
) -> tuple[Estimate, int]:
    """Beta and the number of rows left out, with at most one warning. Errors cite `bandwidth`."""
    moments, origin, labels = before
    tally = blocks.total(_tally, origin=origin)
    products = tally.products
    # Where the rows left out hold most of a column's variance, shares of all of it mislead.
    is_dominated = (2 * tally.trimmed_squares > moments.second.diagonal()).any()
    if is_dominated and products.n_used > len(labels):
        moments = _moments_of_used(blocks)
        identification.require_distinct(moments, [f"{x} (in the rows used)" for x in labels])
    weakness = identification.require_identified(moments, products, labels, bandwidth, rtol)

    solution, n_clusters = final_step.solve(products), None
    if (sums := blocks.cluster_sums(solution)) is None:
        scores = blocks.total(final_step.row_scores, solution=solution, cov_type=cov_type)
        cov = final_step.covariance(products, solution, scores, cov_type)
    else:
        cov_type, n_clusters = "cluster", len(sums)
        cov = final_step.cluster_covariance(products, solution, sums)
    share = identification.surviving_share(moments, products)
    estimate = Estimate(
        solution.coef, cov, cov_type, share, products.n_used, products.n_effective, n_clusters
    )
    if doubts := weakness + _doubts(estimate, tally.n_trimmed, tally.n_lower_degree):
        warn("; ".join(doubts))
    return estimate, tally.n_trimmed


def _tally(block: Residuals, origin: Floats) -> _Tally:
    rows = np.flatnonzero(~block.used)
    weights = np.ones(len(rows)) if block.weights is None else block.weights[rows]
    rows, weights = rows[weights > 0], weights[weights > 0]
    squares = weights @ (block.columns[rows] - origin) ** 2
    return _Tally(final_step.cross_products(block), block.n_lower_degree, len(rows), squares)


def _moments_of_used(blocks: Blocks) -> RawMoments:
    """They get a centre of their own, since that of all rows may lie among those left out."""
    rows, weights = map(np.array, zip(*blocks.total(_used_centre), strict=True))
    return blocks.total(_used_moments, origin=identification.typical_row(rows, weights))


def _used_centre(block: Residuals) -> list[tuple[Floats, float]]:
    weights = _used_weights(block)
    return [(identification.typical_row(block.columns, weights), weights.sum())]


def _used_moments(block: Residuals, origin: Floats) -> RawMoments:
    return identification.raw_moments(block.columns, _used_weights(block), origin)


def _used_weights(block: Residuals) -> Floats:
    return np.where(block.used, 1.0 if block.weights is None else block.weights, 0.0)


def _doubts(estimate: Estimate, n_trimmed: int, n_lower_degree: int) -> list[str]:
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
