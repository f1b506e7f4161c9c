"""Which rows a selector works on: those with weight, a fixed subset, one of each set of copies."""

import math
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from kernfit._engine.sample import distinct_rows
from kernfit._types import Floats, Ints
from kernfit.bandwidth.problem import Problem

# Rows that are copies of fewer than this many are a designed experiment, and stay as they are.
_LEAST_ORIGINALS = 5
# Among copies, rows that agree in X disagree in y at most this often, relative to chance.
_DISAGREEMENT = 0.05


@lru_cache(maxsize=8)
def subset(n: int, size: int) -> Ints:
    """`size` of n rows (all, if there are no more), in order, the same on every call."""
    rows = np.arange(n) if size >= n else np.sort(np.random.default_rng(0).choice(n, size, False))
    rows.flags.writeable = False
    return rows


def probe(n: int) -> Ints:
    """Enough rows to show the data's shape, and about 200 pairs if every row has a copy."""
    return subset(n, max(8192, 20 * math.isqrt(n)))


def usable(problem: Problem) -> tuple[Problem, Ints | slice]:
    """The problem without its rows of weight 0, and the rows kept. Refuses what has no scale."""
    fix = "pass a number as the bandwidth"
    if problem.sample.n == 1:
        raise ValueError(f"a bandwidth cannot be selected from 1 sample; add rows, or {fix}")
    kept: Ints | slice = slice(None)
    among = ""
    if problem.weights is not None and not problem.weights.all():
        kept, among = np.flatnonzero(problem.weights), " where sample_weight is positive"
        problem = problem.take(kept)
    if problem.n_effective < 1 + 1e-9:
        raise ValueError(
            "sample_weight puts all its weight on 1 sample, from which a bandwidth cannot be "
            f"selected; give weight to more rows, or {fix}"
        )
    sample = problem.sample
    for label, low, high in zip(problem.labels, sample.low, sample.high, strict=False):
        if low == high:
            raise ValueError(
                f"column {label} is constant{among}, so its bandwidth cannot be "
                f"selected; drop the column, or {fix}"
            )
    return problem, kept


def merge_copies(problem: Problem, y: Floats) -> tuple[Problem, Floats]:
    """One row for each set of copies, with their total weight, so they are left out together.

    Rows are copies when nearly all that share X also share y, or the other way round.
    """
    rows = probe(problem.sample.n)
    points = problem.sample.points[rows]
    if problem.sample.d == 0 or any(len(np.unique(x)) == len(x) for x in points.T):
        return problem, y
    by_x, by_y = groups_of(problem, rows), _groups(y[rows].T)
    by_both = _groups([by_x, by_y])
    if not _LEAST_ORIGINALS <= by_both.max() + 1 < len(rows):
        return problem, y
    if not (_decides(by_x, by_y, by_both) or _decides(by_y, by_x, by_both)):
        return problem, y
    groups = _groups([groups_of(problem, slice(None)), *y.T])
    first, weights = originals(groups, problem.weights)
    return problem.take(first, weights), y[first]


def groups_of(problem: Problem, rows: Ints | slice) -> Ints:
    """A number for each of the rows, shared by those with the same X."""
    sample = problem.sample
    codes = () if sample.codes is None else sample.codes[rows].T
    return _groups([*sample.points[rows].T, *codes])


def originals(groups: Ints, weights: Floats | None) -> tuple[Ints, Floats]:
    """Each group's first row, in the order of the rows, and the group's total weight."""
    first = np.sort(np.unique(groups, return_index=True)[1])
    return first, np.bincount(groups, weights).astype(np.float64)[groups[first]]


def _groups(columns: Iterable[Floats | Ints]) -> Ints:
    codes = [np.unique(column, return_inverse=True)[1] for column in columns]
    return distinct_rows(np.column_stack(codes))[1]


def _decides(by_one: Ints, by_other: Ints, by_both: Ints) -> bool:
    """Whether rows tied in one grouping are nearly always tied in the other, beyond chance."""
    size = np.bincount(by_one)[by_one]
    mixed = np.count_nonzero(size != np.bincount(by_both)[by_both])
    chance = 1 - ((np.bincount(by_other) / len(by_other)) ** 2).sum()
    return bool(mixed < _DISAGREEMENT * chance * np.count_nonzero(size > 1))
