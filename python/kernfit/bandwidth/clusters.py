"""Rows whose errors go together: finding such clusters, and dealing them into folds."""

import math

import numpy as np

from kernfit._types import Floats, Ints
from kernfit.bandwidth.problem import Problem
from kernfit.bandwidth.rows import probe
from kernfit.exceptions import warn

# Each fold costs a pass over the rows. Fits without a tenth of them want about 2% more bandwidth.
FOLDS = 10
# Fewer clusters, or distinct values, than this cannot tell shocks from a curve.
FEWEST_CLUSTERS = 20
# The median ratio of neighbouring gaps is 3 between random values, and near 1 on a scale or a grid.
_IRREGULAR = 1.5
# Where fewer of the tied rows than this differ in y, they are copies, which `merge_copies` handles.
_LEAST_DIFFERING = 0.1
# From neighbours twice as far away, a smooth curve departs 16 times as much, and shocks equally.
_MOST_GROWTH = 4.0
# Squares are capped at this quantile, which leaves a standard normal's square with this mean.
_CAP, _CAPPED_MEAN = 0.8, 0.679


def folds_of(problem: Problem) -> Ints | None:
    """Each row's fold, which holds its whole cluster; None if rows are to be left out singly.

    Clusters are dealt out in the order of X, so that their nearest neighbours stay in the fit.
    """
    clusters, sample = problem.clusters, problem.sample
    if clusters is None:
        return None
    first = np.unique(clusters, return_index=True)[1]
    if len(first) == 1:
        raise ValueError(
            "cluster puts all rows with weight in 1 cluster, so none can be left out to select a "
            "bandwidth; pass at least 2 clusters, or a number as the bandwidth"
        )
    codes = () if sample.codes is None else sample.codes.T
    if len(first) == sample.n or any(_is_nested(levels, clusters) for levels in codes):
        return None
    if len(first) < FEWEST_CLUSTERS and any(_is_cut_up(x, clusters) for x in sample.points.T):
        return None
    keys = [column[first] for column in (*sample.points.T, *codes)]
    in_order = first[np.lexsort([first, *reversed(keys)])]
    fold = np.empty(clusters.max() + 1, dtype=np.int8)
    fold[clusters[in_order]] = np.arange(len(first)) % FOLDS
    return fold[clusters]


def find_clusters(problem: Problem, y: Floats) -> Ints | None:
    """The groups of rows that share a column's value and plainly a shock in y too, with a warning.

    Ties on a regular scale never count: new rows will have the same values, so what a value's rows
    have in common is part of the curve.
    """
    sample, weights = problem.sample, problem.weights
    if sample.n < 2 * FEWEST_CLUSTERS:
        return None
    kept = slice(None) if weights is None or weights.all() else weights > 0
    for label, column in zip(problem.labels, sample.points.T, strict=False):
        if _has_irregular_ties(column[kept]) and _has_shocks(column[kept], y[kept]):
            values, clusters = np.unique(column, return_inverse=True)
            warn(
                f"rows with the same value in column {label} depart together from their "
                f"neighbours, so the bandwidth search and the intervals treat its {len(values)} "
                "values as clusters; pass cluster to fit to name the clusters, or cluster=False "
                "if the rows are independent"
            )
            return np.asarray(clusters)
    return None


def _is_nested(levels: Ints, clusters: Ints) -> bool:
    """Whether most rows have a level that no other cluster has, as with a fixed effect for each.

    Such a column models the clusters' shocks, and only its own cluster can show a level's worth.
    """
    owner = np.empty(levels.max() + 1, dtype=clusters.dtype)
    owner[levels] = clusters
    is_shared = np.bincount(levels, clusters != owner[levels]) > 0
    return bool(is_shared[levels].mean() < 0.5)


def _is_cut_up(x: Floats, clusters: Ints) -> bool:
    """Whether the clusters are stretches of a column, which a left-out one's window must bridge."""
    scaled = (x - x[0]) / (np.ptp(x) or 1)
    means = np.bincount(clusters, scaled) / np.maximum(np.bincount(clusters), 1)
    share_within = np.var(scaled - means[clusters]) / (np.var(scaled) or 1)
    return bool(1e-12 < share_within < 0.5)


def _has_irregular_ties(x: Floats) -> bool:
    """Whether there are two rows or more to a value, and the values are spaced as if at random."""
    some = x[probe(len(x))]
    if len(np.unique(some)) == len(some):
        return False
    values = np.unique(x)
    if not FEWEST_CLUSTERS <= len(values) <= len(x) / 2:
        return False
    return bool(np.median(np.abs(np.diff(np.log(np.diff(values))))) > math.log(_IRREGULAR))


def _has_shocks(x: Floats, y: Floats) -> bool:
    """Whether, in some column of y, the means at x's values are rougher than the noise explains."""
    values, first, groups, sizes = np.unique_all(x)
    repeats = len(x) - len(values)
    # Chance moves the log of a roughness by about 2 / sqrt(values).
    plain = 1.5 * math.exp(4 / math.sqrt(len(values)))
    for column in y.T:
        if np.count_nonzero(column != column[first][groups]) < _LEAST_DIFFERING * repeats:
            continue
        scaled = column / np.abs(column).max()
        means = np.bincount(groups, scaled) / sizes
        noise = ((scaled - means[groups]) ** 2).sum() / repeats
        near, far = (_roughness(values, means, sizes, lag) for lag in (1, 2))
        if near > plain * noise and far < _MOST_GROWTH * near:
            return True
    return False


def _roughness(x: Floats, means: Floats, sizes: Ints, lag: int) -> float:
    """The rows' variance, as judged by each mean's distance from the line through two neighbours.

    The largest are capped, so that a few jumps or bends in the curve do not count.
    """
    left, middle, right = slice(-2 * lag), slice(lag, -lag), slice(2 * lag, None)
    share = (x[middle] - x[left]) / (x[right] - x[left])
    distance = means[middle] - (1 - share) * means[left] - share * means[right]
    variance = 1 / sizes[middle] + (1 - share) ** 2 / sizes[left] + share**2 / sizes[right]
    squares = distance**2 / variance
    return float(np.minimum(squares, np.quantile(squares, _CAP)).mean()) / _CAPPED_MEAN
