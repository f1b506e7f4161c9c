"""Observations and queries in the engine's terms, partition by partition."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kernfit._checks import as_weights, is_dask
from kernfit._columns import Layout, read_one_column, read_table, read_targets, result_shape
from kernfit._engine import Rows
from kernfit._types import Floats, Ints
from kernfit.dask.partitions import Partitions, Task, as_dask_array, compute, constant, task
from kernfit.grid import Grid

# Observations that stand for all in the lower bounds on sums, and the most from one partition.
WITNESSES, WITNESSES_PER_PARTITION = 65_536, 512


class Block(NamedTuple):
    """A partition of the observations."""

    points: Floats
    codes: Ints | None
    values: Floats | None
    weights: Floats | None

    def take(self, rows: Ints) -> Block:
        """Some of the rows."""
        return Block(*(None if array is None else array[rows] for array in self))  # type: ignore[arg-type]

    def sizes(self) -> Floats:
        """The weights, then the weights times the absolute values, as columns."""
        width = 0 if self.values is None else self.values.shape[1]
        sizes = np.ones((len(self.points), 1 + width))
        if self.values is not None:
            np.abs(self.values, out=sizes[:, 1:])
        if self.weights is not None:
            sizes *= self.weights[:, None]
        return sizes


class Extent(NamedTuple):
    """What is known of a block without loading it."""

    box: Floats
    """(d, 2): each column's least and greatest value."""
    totals: Floats
    """The sums of `Block.sizes`."""
    heaviest: float
    witnesses: Block


@dataclass(frozen=True, eq=False)
class Data:
    """Blocks of observations, which are loaded anew for each pass and never kept."""

    blocks: list[Task]
    """None where a partition has no rows."""
    lengths: list[int]
    extents: dict[int, Extent]
    """For the blocks that have any weight."""
    n_threads: int | None

    @classmethod
    def survey(cls, blocks: list[Task], lengths: list[int], n_threads: int | None) -> Data:
        """One pass, which also raises any error that reading the blocks does."""
        size = min(max(WITNESSES // len(blocks), 8), WITNESSES_PER_PARTITION)
        found = compute([task(_extent, block, n_witnesses=size) for block in blocks])
        return cls(blocks, lengths, {i: e for i, e in enumerate(found) if e is not None}, n_threads)

    @classmethod
    def read(
        cls,
        X: Partitions,
        y: Partitions | None,
        weights: Partitions | None,
        reader: Callable[[Any, Any], tuple[Rows, Floats | None]],
        n_threads: int | None,
    ) -> Data:
        """`reader` turns a partition of X and one of y into rows and values."""
        blanks = [None] * len(X.parts)
        columns = (X.parts, blanks if y is None else y.parts, _scaled(weights) or blanks)
        blocks = [
            task(_block, *parts, reader=reader, number=number)
            for number, parts in enumerate(zip(*columns, strict=True))
        ]
        return cls.survey(blocks, X.lengths, n_threads)

    @cached_property
    def totals(self) -> Floats:
        """The sums of `Block.sizes`."""
        return np.asarray(np.sum([extent.totals for extent in self.extents.values()], axis=0))

    @property
    def n_weighted(self) -> int:
        """The rows of positive weight, over which the weights have a mean of 1."""
        return round(float(self.totals[0]))

    @cached_property
    def witnesses(self) -> Block:
        """Rows from every partition."""
        fields = zip(*(extent.witnesses for extent in self.extents.values()), strict=True)
        return Block(*(None if f[0] is None else np.concatenate(f) for f in fields))  # type: ignore[arg-type]

    def block_size(self, i: int) -> int:
        """The numbers in a block's points and values."""
        extent = self.extents[i]
        return self.lengths[i] * (len(extent.box) + len(extent.totals) - 1)

    def mapped(self, change: Callable[[Floats], Floats]) -> Data:
        """These rows with their values changed, surveyed anew."""
        blocks = [task(_changed, block, change=change) for block in self.blocks]
        return self.survey(blocks, self.lengths, self.n_threads)

    def own(self, leave_out: bool) -> Asked:
        """The observations as queries."""
        parts = [task(_own_part, block) for block in self.blocks]
        return Asked(parts, self.lengths, None, own=True, leave_out=leave_out)


class Part(NamedTuple):
    """A partition of the queries."""

    queries: Rows | Grid
    tables: tuple[Floats, ...] = ()
    """Level weights that replace the window's, if some levels are unseen."""

    @property
    def size(self) -> int:
        """The number of queries."""
        return self.queries.size if isinstance(self.queries, Grid) else len(self.queries.points)


class Asked(NamedTuple):
    """Queries. Results for a partition without rows are never computed."""

    parts: list[Task]
    lengths: list[int]
    shape: tuple[int, ...] | None
    """The result's shape if it goes to memory; None if it is a Dask array."""
    own: bool = False
    """Whether part i is block i."""
    leave_out: bool = False
    is_grid: bool = False

    @classmethod
    def read(
        cls,
        X: Any,
        layout: Layout,
        lambdas: Floats | None = None,
        name: str = "X",
        columns: Callable[[Any], Any] | None = None,
    ) -> Asked:
        """`lambdas` admit unseen levels, and `columns` picks the layout's columns from X."""
        options = {"layout": layout, "lambdas": lambdas, "name": name, "columns": columns}
        if is_dask(X):
            rows = Partitions.of(X, name)
            return cls([task(_part, part, **options) for part in rows.parts], rows.lengths, None)
        part = _part(X, layout, lambdas, name, columns)
        shape = result_shape(X, part.size)
        return cls([constant(part)], [part.size], shape, is_grid=isinstance(part.queries, Grid))

    @property
    def filled(self) -> list[int]:
        """The parts that have rows."""
        return [i for i, length in enumerate(self.lengths) if length]

    def result(self, values: dict[int, Task], width: int, flat: bool) -> Any:
        """What the user gets, from an array (rows, width) for each of the `filled` parts."""
        tasks = [values.get(i, constant(np.empty((0, width)))) for i in range(len(self.parts))]
        if self.shape is None:
            array = as_dask_array(tasks, self.lengths, (width,))
        else:
            array = compute(tasks)[0].reshape(*self.shape, width)
        return array[..., 0] if flat else array


def aligned(X: Partitions, **others: Any) -> Sequence[Partitions | None]:
    """The other arguments of a fit, cut like X. Those that are None stay so."""
    return [
        None if data is None else Partitions.of(data, name).like(X) for name, data in others.items()
    ]


def read_values(part: Any, name: str) -> Floats:
    """A partition of y, or of the like, as a finite (n, c) array."""
    if part is None:
        raise ValueError(f"{name} is None; pass one value per observation")
    table = read_table(part, name)
    return read_targets(table, table.n_rows)[0]


def box_of(queries: Rows | Grid) -> Floats:
    """Each continuous column's least and greatest value, as (d, 2)."""
    if isinstance(queries, Grid):
        return np.array([axis[[0, -1]] for axis in queries.axes])
    return np.array([(x.min(), x.max()) for x in queries.points.T]).reshape(-1, 2)


def _block(
    X: Any,
    y: Any,
    weights: Floats | None,
    reader: Callable[[Any, Any], tuple[Rows, Floats | None]],
    number: int,
) -> Block | None:
    if len(X) == 0:
        return None
    try:
        rows, values = reader(X, y)
    except ValueError as error:
        raise ValueError(f"in partition {number}, {error}") from error
    return Block(rows.points, rows.codes, values, weights)


def _changed(block: Block | None, change: Callable[[Any], Floats]) -> Block | None:
    return None if block is None else block._replace(values=change(block.values))


def _extent(block: Block | None, n_witnesses: int) -> Extent | None:
    if block is None or (block.weights is not None and not block.weights.any()):
        return None
    sizes, n = block.sizes(), len(block.points)
    spaced = np.linspace(0, n - 1, min(n, n_witnesses)).astype(np.intp)
    witnesses = block.take(np.union1d(spaced, sizes.argmax(axis=0)))
    return Extent(box_of(Rows(block.points)), sizes.sum(axis=0), sizes[:, 0].max(), witnesses)


def _own_part(block: Block) -> Part:
    return Part(Rows(block.points, block.codes))


def _part(
    X: Any, layout: Layout, lambdas: Floats | None, name: str, columns: Callable[[Any], Any] | None
) -> Part:
    queries, _, tables = layout.regression_queries(columns(X) if columns else X, lambdas, name)
    return Part(queries, tables)


def _scaled(weights: Partitions | None) -> list[Task]:
    """Each partition's weights, scaled to mean 1 over all rows where they are positive."""
    if weights is None:
        return []
    raw = [task(raw_weights, part) for part in weights.parts]
    largest, total, positive = np.array(compute([task(_weigh, part) for part in raw])).T
    unit = as_weights(largest, len(largest))
    assert unit is not None
    factor = positive.sum() / math.fsum(total * unit / unit.max())
    return [task(_rescale, part, largest=largest.max(), factor=factor) for part in raw]


def raw_weights(part: Any) -> Floats:
    """A partition of `sample_weight` as numbers, not yet checked or scaled."""
    return read_one_column(part, "sample_weight").numbers()


def _weigh(weights: Floats) -> tuple[float, float, int]:
    """The largest weight, the total in units of it, and the count of positive ones."""
    if not weights.any():
        return 0.0, 0.0, 0
    as_weights(weights, len(weights))
    return weights.max(), (weights / weights.max()).sum(), int(np.count_nonzero(weights))


def _rescale(weights: Floats, largest: float, factor: float) -> Floats:
    return weights / largest * factor
