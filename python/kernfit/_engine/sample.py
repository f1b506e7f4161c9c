"""What a kernel sum is made of: the observations, the window and the queries."""

from copy import copy as shallow_copy
from typing import NamedTuple

import numpy as np

from kernfit import _core
from kernfit._checks import require_finite
from kernfit._engine.threads import thread_request
from kernfit._types import Bools, Floats, Ints
from kernfit.grid import Grid


class Sample:
    """Observations, with the indexes that sums have built over them.

    `points` is (n, d) with n >= 1; d may be 0 when every column is categorical. `codes` is (n, k),
    the level numbers of the categorical columns. One pass copies the points, checks that they are
    finite and finds their range, so callers need not. Without `copy` the points are borrowed
    and must not change. Not picklable: store the arrays.
    """

    def __init__(
        self,
        points: Floats,
        codes: Ints | None = None,
        *,
        n_threads: int | None = None,
        name: str = "X",
        copy: bool = True,
    ) -> None:
        self.n, self.d = points.shape
        if self.n == 0:
            raise ValueError(f"{name} has no rows; pass at least one observation")
        self.threads = thread_request(n_threads)
        self.index = _core.Index(with_a_column(points), self.threads, copy)
        if not self.index.finite:
            require_finite(points, name)
        has_codes = codes is not None and codes.shape[1] > 0
        self.codes = np.array(codes, dtype=np.int32, order="C") if has_codes else None
        self._cells: tuple[Ints, Ints] | None = None

    @property
    def points(self) -> Floats:
        """The points, read-only."""
        return self.index.points[:, : self.d]

    @property
    def rows(self) -> Rows:
        """The observations as queries that have no tie to the sample."""
        return Rows(self.points, self.codes)

    @property
    def low(self) -> Floats:
        """Each column's minimum."""
        return self.index.low[: self.d]

    @property
    def high(self) -> Floats:
        """Each column's maximum."""
        return self.index.high[: self.d]

    @property
    def cells(self) -> tuple[Ints, Ints]:
        """The distinct rows of `codes`, and each observation's place among them."""
        if self._cells is None:
            assert self.codes is not None
            self._cells = distinct_rows(self.codes)
        return self._cells

    def with_rows(self, points: Floats, codes: Ints | None = None, name: str = "X") -> Sample:
        """Other observations, for as many threads."""
        return Sample(points, codes, n_threads=self.threads or None, name=name)

    def with_threads(self, n_threads: int | None) -> Sample:
        """The same observations and indexes, for another number of threads."""
        other = shallow_copy(self)
        other.threads = thread_request(n_threads)
        return other

    def without_indexes(self) -> Sample:
        """The same observations, as if just copied. Results then depend on no earlier search."""
        other = shallow_copy(self)
        other.index = self.index.without_trees()
        return other


class Window(NamedTuple):
    """The weight that a query gives to a point."""

    bandwidth: Floats
    """One per continuous column."""
    kernel: str = "gaussian"
    """A canonical name from `kernfit.kernels`."""
    product: bool = False
    level_weights: tuple[Floats, ...] = ()
    """Per categorical column, [query's code, point's code] in [0, 1]. Extra rows: unseen levels."""
    neighbors: int | None = None
    """If given, each query stretches `bandwidth` to the first point beyond its k-th nearest."""
    stretch: Floats | None = None
    """If given, point i has the bandwidths `stretch[i] * bandwidth`. For `Sums` of order 0."""


class Rows(NamedTuple):
    """Finite query rows: (m, d) continuous columns and (m, k) codes."""

    points: Floats
    codes: Ints | None = None

    def take(self, places: Ints | Bools | slice) -> Rows:
        """Some of the rows."""
        return Rows(self.points[places], None if self.codes is None else self.codes[places])


class Own(NamedTuple):
    """The sample's own rows (all, or those listed) as queries, each left out of its sum or not."""

    rows: Ints | None = None
    leave_out: bool = False

    def take(self, places: Ints) -> Own:
        """Some of these queries."""
        return Own(places if self.rows is None else self.rows[places], self.leave_out)


type Queries = Rows | Own | Grid
"""A `Grid` covers the continuous columns and needs a sample without codes. Results are flat."""


def private_copy(matrix: Floats, n_threads: int | None) -> tuple[Floats, bool]:
    """A read-only copy of a matrix that has entries, and whether all are finite, in one pass."""
    copied = _core.Index(matrix, thread_request(n_threads))
    return copied.points, copied.finite


def count(sample: Sample, queries: Queries) -> int:
    """The number of queries."""
    if isinstance(queries, Own):
        return sample.n if queries.rows is None else len(queries.rows)
    return queries.size if isinstance(queries, Grid) else len(queries.points)


def with_a_column(points: Floats) -> Floats:
    """The core needs one continuous column; a constant one gives every pair the same weight."""
    return points if points.shape[1] else np.zeros((len(points), 1))


def distinct_rows(codes: Ints) -> tuple[Ints, Ints]:
    """The distinct rows of an array of codes, and each row's place among them."""
    place = np.zeros(len(codes), dtype=np.intp)
    for column in codes.T:
        key = place * (int(column.max(initial=0)) + 1) + column
        if key.max(initial=0) < 4 * len(key):
            place = (np.cumsum(np.bincount(key) > 0) - 1)[key]
        else:
            place = np.unique(key, return_inverse=True)[1]
    distinct = np.empty((place.max(initial=-1) + 1, codes.shape[1]), dtype=codes.dtype)
    distinct[place] = codes
    return distinct, place
