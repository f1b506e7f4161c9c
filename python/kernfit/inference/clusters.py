"""Clustered errors: sums over each cluster of the smoother's weights times the residuals.

There are two exact routes. A column of y per cluster costs clusters * (n + m) on the linear
engines; the smoother's weights cost the pairs in reach. Where both are dear, clusters are merged
at random. Unions of independent clusters are independent, so the variance stays valid, with the
degrees of freedom of the merged groups, and the cost stays linear.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from kernfit._engine import Queries, Rows, count
from kernfit._geometry import as_rows
from kernfit._types import Floats, Ints
from kernfit.inference.residuals import Residuals
from kernfit.inference.responses import (
    column_batches,
    is_linear,
    refit,
    targets,
    weight_batches,
)
from kernfit.smoother import Smoother

MERGED_GROUPS = 512
# Costs are counted in entries of the smoother matrix. No clusters are merged below this one.
EXACT_COST = 1e8
# A column of y on the linear engines, per row and query, by the number of continuous columns.
COLUMN_COST = (0.25, 0.25, 2.0, 20.0)
# A column of y on the tree, per pair.
PAIR_COST = 0.02
# Queries whose weights are counted, to tell the pairs in reach.
TRIALS = 16
# A window with fewer effective clusters than this rests on one of them.
FEWEST_CLUSTERS = 1.5


class Groups(NamedTuple):
    """Independent groups of rows, and the route to their sums."""

    codes: Ints
    total: int
    residuals: Floats
    by_columns: bool


class Clustered(NamedTuple):
    """A clustered variance at m queries, where s is each cluster's share of a window's weights."""

    plain: Floats
    """(m, t, c): the sum of the squares of the clusters' sums."""
    factor: Floats
    """(m,): G / (G - 1) for G = (sum |s|)^2 / sum s^2; NaN where one cluster is all there is."""
    dof: Floats
    """(m,): Satterthwaite's (sum s^2)^2 / sum s^4, less 1. With equal shares that is G - 1."""


def plan_groups(
    smoother: Smoother, queries: Queries, codes: Ints, residuals: Floats, *, slopes: bool
) -> Groups:
    """The cheapest way to sum over clusters. Slopes have no smoother matrix."""
    sample, m = smoother.sample, count(smoother.sample, queries)
    total, pairs = int(codes.max()) + 1, float(sample.n) * m
    column = PAIR_COST * pairs + 0.1 * sample.n
    if is_linear(smoother):
        column = min(column, COLUMN_COST[sample.d] * (sample.n + m))
    per_group = column * (residuals.shape[1] + 1)
    by_weights = np.inf if slopes else pairs
    allowed = max(EXACT_COST, MERGED_GROUPS * per_group)
    if not slopes and min(total * per_group, pairs) > allowed:
        by_weights = _pairs_in_reach(smoother, as_rows(queries, smoother.sample))
    if min(total * per_group, by_weights) <= allowed:
        return Groups(codes, total, residuals, total * per_group < by_weights)
    # Random signs keep the smoothing bias that neighbouring residuals share from adding up.
    rng = np.random.default_rng(0)
    signed = residuals * rng.choice([-1.0, 1.0], total)[codes, None]
    return Groups(rng.permutation(total)[codes] % MERGED_GROUPS, MERGED_GROUPS, signed, True)


def _pairs_in_reach(smoother: Smoother, queries: Rows) -> float:
    """An estimate of the number of entries in the smoother matrix."""
    m = len(queries.points)
    trials = queries.take(np.linspace(0, m - 1, TRIALS).astype(np.intp))
    return float(sum(matrix.nnz for _, matrix in weight_batches(smoother, trials)) * m / TRIALS)


def cluster_variance(
    smoother: Smoother, queries: Queries, codes: Ints, residuals: Residuals, *, slopes: bool
) -> Clustered:
    """The variance of the fit, or of its slopes, with errors correlated within clusters."""
    groups = plan_groups(smoother, queries, codes, residuals.values, slopes=slopes)
    terms = np.column_stack([groups.residuals, np.ones(len(codes))])
    if groups.by_columns:
        floor = np.append(residuals.typical, 1.0)
        squares, powers = _by_columns(smoother, queries, groups, terms, floor, slopes)
    else:
        squares, powers = _by_weights(smoother, as_rows(queries, smoother.sample), groups, terms)
    first, second, fourth = powers
    number = first**2 / second
    number[~(number >= FEWEST_CLUSTERS)] = np.nan
    return Clustered(squares, number / (number - 1), np.maximum(second**2 / fourth - 1, 1))


def _by_columns(
    smoother: Smoother, queries: Queries, groups: Groups, terms: Floats, floor: Floats, slopes: bool
) -> tuple[Floats, Floats]:
    m, width = count(smoother.sample, queries), terms.shape[1]
    squares = np.zeros((m, smoother.sample.d if slopes else 1, width - 1))
    powers = np.zeros((3, m))
    for batch in column_batches(smoother, queries, groups.total, width):
        rows = np.flatnonzero((groups.codes >= batch.start) & (groups.codes < batch.stop))
        y = np.zeros((len(terms), len(batch), width))
        y[rows, groups.codes[rows] - batch.start] = terms[rows]
        fit = refit(smoother, queries, y, floor, slopes=slopes)
        for k in range(width - 1):
            scores = targets(fit, slopes)[:, :, k::width]
            squares[:, :, k] += np.einsum("mtg,mtg->mt", scores, scores)
        shares = np.abs(fit.value[:, width - 1 :: width])
        for power in powers:
            power += shares.sum(axis=1)
            shares *= shares
    return squares, powers


def _by_weights(
    smoother: Smoother, queries: Rows, groups: Groups, terms: Floats
) -> tuple[Floats, Floats]:
    # Queries are often the data's own rows, which repeat within clusters.
    keys = queries.points if queries.codes is None else np.hstack([queries.points, queries.codes])
    _, firsts, place = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    queries, m, n = queries.take(firsts), len(firsts), len(terms)
    starts = np.arange(n + 1)
    *scores, ones = (csr_array((t, groups.codes, starts), (n, groups.total)) for t in terms.T)
    squares, powers = np.empty((m, 1, len(scores))), np.empty((3, m))
    for part, weights in weight_batches(smoother, queries):
        for k, score in enumerate(scores):
            sums = weights @ score
            sums.data **= 2
            squares[part, 0, k] = sums.sum(axis=1)
        shares = weights @ ones
        np.abs(shares.data, out=shares.data)
        for power in powers:
            power[part] = shares.sum(axis=1)
            shares.data **= 2
    return squares[place.ravel()], powers[:, place.ravel()]
