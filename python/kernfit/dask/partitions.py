"""Users' collections as lists of delayed partitions, and the few ways that tasks are made."""

# mypy: allow-untyped-calls

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple
from uuid import uuid4

import dask.array as da
import numpy as np
import pandas as pd
from dask import base
from dask.delayed import delayed

from kernfit._checks import is_dask
from kernfit._columns.table import as_array
from kernfit._slices import slices

type Task = Any
"""A `dask.delayed` value."""

# Partial results that one task adds up, and so holds at once.
FAN_IN = 4


def task(function: Callable[..., Any], *tasks: Task, **constants: Any) -> Task:
    """A delayed call. Dask neither searches nor hashes the constants."""
    name = f"kernfit-{function.__name__.strip('_')}-{uuid4().hex}"
    return delayed(partial(function, **constants), pure=False)(*tasks, dask_key_name=name)


def constant(value: Any) -> Task:
    """A value that the graph holds once, however many tasks use it."""
    return task(_identity, value=value)


def compute(tasks: Sequence[Task]) -> list[Any]:
    """The tasks' values, from one graph."""
    return list(base.compute(*tasks))


def persist(tasks: Sequence[Task]) -> list[Task]:
    """The tasks, with their values kept on the workers that compute them."""
    return list(base.persist(*tasks))


def combined(tasks: Sequence[Task], add: Callable[[Any, Any], Any]) -> Task:
    """The tasks' values reduced by `add`, in a tree of fixed order."""
    while len(tasks) > 1:
        tasks = [task(_add, *tasks[group], add=add) for group in slices(len(tasks), FAN_IN)]
    return tasks[0]


def as_dask_array(tasks: Sequence[Task], lengths: Sequence[int], tail: tuple[int, ...]) -> Any:
    """Delayed arrays of floats, each of shape (length, *tail), as one Dask array."""
    meta = np.empty((0, *tail))
    pairs = zip(tasks, lengths, strict=True)
    return da.concatenate([da.from_delayed(one, (n, *tail), meta=meta) for one, n in pairs])


class Partitions(NamedTuple):
    """The rows of one argument: numpy arrays or pandas objects, whose lengths are known."""

    name: str
    parts: list[Task]
    lengths: list[int]

    @classmethod
    def of(cls, data: Any, name: str) -> Partitions:
        """Finding unknown lengths takes a pass. Data in memory are copied, as one partition."""
        if not is_dask(data):
            data = as_array(data, name).copy()
        elif not hasattr(data, "ndim"):
            raise ValueError(
                f"{name} is a Dask {type(data).__name__}; pass a Dask array, data frame or series"
            )
        if data.ndim not in (1, 2):
            raise ValueError(f"{name} has {data.ndim} dimensions; pass a row per observation")
        if isinstance(data, np.ndarray):
            return cls(name, [constant(data)], [len(data)])
        if isinstance(data, da.Array):
            if data.ndim == 2 and data.numblocks[1] > 1:
                data = data.rechunk({1: -1})
            parts = list(data.to_delayed().ravel())
            if not np.isnan(data.chunks[0]).any():
                return cls(name, parts, list(data.chunks[0]))
        else:
            parts = data.to_delayed()
        return cls(name, parts, compute([task(len, part) for part in parts]))

    def first(self) -> Partitions:
        """The first partition that has rows, if there is one."""
        i = int(np.argmax(np.array(self.lengths) > 0))
        return Partitions(self.name, self.parts[i : i + 1], self.lengths[i : i + 1])

    def mapped(self, function: Callable[..., Any], *shared: Task) -> Any:
        """A lazy array from a function that gives a row of floats for each row of a partition.

        It is tried on the first row now, which finds the shape and the commonest errors.
        """
        one = task(take, self.first().parts[0], rows=slice(1))
        tail = compute([task(_apply, one, *shared, call=function)])[0].shape[1:]
        tasks = [
            task(_apply, part, *shared, call=function) if length else constant(np.empty((0, *tail)))
            for part, length in zip(self.parts, self.lengths, strict=True)
        ]
        return as_dask_array(tasks, self.lengths, tail)

    def like(self, other: Partitions) -> Partitions:
        """These rows, cut as `other` is. Rows match by position, whatever their index."""
        if self.lengths == other.lengths:
            return self
        if sum(self.lengths) != sum(other.lengths):
            raise ValueError(
                f"{self.name} has {sum(self.lengths)} rows but {other.name} has "
                f"{sum(other.lengths)}; pass one per observation"
            )
        starts, parts = np.cumsum([0, *self.lengths]), []
        for stop, length in zip(np.cumsum(other.lengths), other.lengths, strict=True):
            start = stop - length
            sources = np.flatnonzero((starts[:-1] < stop) & (starts[1:] > start)).tolist() or [0]
            cuts = [slice(max(start - starts[i], 0), stop - starts[i]) for i in sources]
            cuts = cuts if length else [slice(0)] * len(cuts)
            parts.append(task(_join, *(self.parts[i] for i in sources), cuts=cuts))
        return Partitions(self.name, parts, other.lengths)


def take(part: Any, rows: Any) -> Any:
    """Rows of a partition, by position."""
    return part[rows] if isinstance(part, np.ndarray) else part.iloc[rows]


def concatenate(parts: Sequence[Any]) -> Any:
    """Partitions as one."""
    if isinstance(parts[0], np.ndarray):
        return np.ma.concatenate(parts) if np.ma.isMA(parts[0]) else np.concatenate(parts)
    return pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)


def _identity(value: Any) -> Any:
    return value


def _apply(*values: Any, call: Callable[..., Any]) -> Any:
    return call(*values)


def _add(*values: Any, add: Callable[[Any, Any], Any]) -> Any:
    return reduce(add, values)


def _join(*parts: Any, cuts: list[slice]) -> Any:
    return concatenate([take(part, cut) for part, cut in zip(parts, cuts, strict=True)])
