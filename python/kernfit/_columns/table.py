"""Any container of rows and columns as a `Table`, and the matching of later tables to the first."""

import datetime as dt
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pandas, get_pyarrow
from numpy.typing import NDArray
from scipy.sparse import issparse

from kernfit._checks import is_dask
from kernfit._columns.column import Column, read_column
from kernfit.grid import Grid

type Label = str | int


class Table:
    """Columns that are read only when asked for. It borrows the caller's data.

    Attributes
    ----------
    name : the argument that it came from, for messages.
    labels : each column's name, or its index in the argument.
    named : whether the labels are names, and not just 0, 1, ...
    keyed : whether the argument was a table with labels of its own, be they 0, 1, ...
    flat : whether the argument was one-dimensional.
    numbers : the argument as a 2-D array, if it was an array of integers or floats.
    """

    def __init__(
        self,
        name: str,
        sources: NDArray[Any] | list[Any],
        labels: tuple[Label, ...] | None = None,
        *,
        named: bool = False,
        keyed: bool = False,
        flat: bool = False,
    ) -> None:
        """`sources` holds one array or series per column: a list, or a transposed array."""
        self.name, self._sources = name, sources
        self.named, self.keyed, self.flat = named, keyed, flat
        self.labels: tuple[Label, ...] = labels or tuple(range(len(sources)))
        self.numbers: NDArray[Any] | None = None
        if isinstance(sources, np.ndarray):
            self.n_rows = sources.shape[1]
            if sources.dtype.kind in "iuf":
                self.numbers = sources.T
        else:
            self.n_rows = len(sources[0]) if sources else 0
        self._columns: dict[int, Column] = {}

    @property
    def header(self) -> Header:
        """What later tables must match."""
        return Header(self.labels, self.named)

    def column(self, position: int) -> Column:
        """One column, read once."""
        if position not in self._columns:
            label = self.labels[position]
            title = self.name if self.flat and not self.named else f"{self.name} column {label!r}"
            self._columns[position] = read_column(self._sources[position], title)
        return self._columns[position]

    def select(self, positions: Sequence[int]) -> Table:
        """Some of the columns, under the labels that they have here."""
        sources = self._sources
        picked = (
            sources[list(positions)]
            if isinstance(sources, np.ndarray)
            else [sources[j] for j in positions]
        )
        labels = tuple(self.labels[j] for j in positions)
        table = Table(self.name, picked, labels, named=self.named, keyed=self.keyed)
        table.n_rows = self.n_rows
        return table

    def position(self, key: Any, argument: str) -> int:
        """`Header.position`, in this table."""
        return self.header.position(key, argument, self.name)

    def require_finite(self) -> None:
        """Refuse the first column that has missing or infinite values."""
        for position in range(len(self.labels)):
            self.column(position).require_finite()


class Header(NamedTuple):
    """The columns seen at fit."""

    labels: tuple[Label, ...]
    named: bool

    def position(self, key: Any, argument: str, name: str = "X") -> int:
        """The place of the column that the user's `argument` calls `key`, a name or an index."""
        labels = self.labels
        is_index = isinstance(key, Integral) and not isinstance(key, bool)
        index = int(key) % len(labels) if is_index and -len(labels) <= key < len(labels) else None
        if self.named and (is_index or isinstance(key, str)) and key in labels:
            if index not in (None, labels.index(key)):
                raise ValueError(
                    f"{argument} has {key!r}, which is the name of one column of {name} and "
                    "the index of another; give the columns text names"
                )
            return labels.index(key)
        if index is None:
            known = f"one of {_listed(labels)}, or " if self.named else ""
            raise ValueError(
                f"{argument} has {key!r}, which is no column of {name}; "
                f"pass {known}an index from 0 to {len(labels) - 1}"
            )
        return index

    def positions(self, columns: Any, argument: str) -> tuple[int, ...]:
        """The places of one column, or of a list of different ones."""
        keys = list(columns) if np.iterable(columns) and not isinstance(columns, str) else [columns]
        positions = tuple(self.position(key, argument) for key in keys)
        if not positions or len(set(positions)) < len(positions):
            raise ValueError(f"{argument} is {columns!r}; pass at least one column, and none twice")
        return positions

    def align(self, data: Any, name: str = "X") -> Table:
        """`data` with these columns in this order: by name if both have names, else by position.

        A `Grid` gives its nodes, and a lone value one row of one column.
        """
        if len(self.labels) == 1 and is_lone_value(data):
            data = np.ravel(data)
        table = _from_grid(data, name) if isinstance(data, Grid) else read_table(data, name)
        if table.keyed and (table.named or self.named) and table.labels != self.labels:
            place = {label: j for j, label in enumerate(table.labels)}
            missing = [label for label in self.labels if label not in place]
            # With names on one side only, this finds the labels 0, 1, ... in another order.
            if not missing:
                return table.select([place[label] for label in self.labels])
            if self.named and table.named:
                raise ValueError(
                    f"{name} lacks the columns {_listed(missing)} that the model was fitted on; "
                    f"it has {_listed(table.labels)}"
                )
        if len(table.labels) != len(self.labels):
            fix = "Reshape your data: one row is [[a, b, ...]]" if table.flat else "pass the same"
            raise ValueError(
                f"{name} has {len(table.labels)} features, but kernfit is expecting "
                f"{len(self.labels)} features as input, the columns {_listed(self.labels)}; {fix}"
            )
        return table


def is_lone_value(data: Any) -> bool:
    """Whether `data` is one number, label or time, in no container."""
    return np.isscalar(data) or isinstance(data, dt.date | dt.time | dt.timedelta)


def result_shape(queries: Any, n_rows: int) -> tuple[int, ...]:
    """The shape of one number for each of the user's queries."""
    if isinstance(queries, Grid):
        return queries.shape
    return () if is_lone_value(queries) else (n_rows,)


def read_table(data: Any, name: str = "X") -> Table:
    """Wrap an array, nested lists, a data frame, a series or a dict of columns."""
    if isinstance(data, Table):
        return data
    table = _from_array(data, name) if type(data) is np.ndarray else _from_other(data, name)
    if not table.labels:
        raise ValueError(
            f"{name} has 0 feature(s) (shape=({table.n_rows}, 0)) while a minimum of 1 is "
            "required; pass at least one column"
        )
    return table


def as_array(data: Any, name: str) -> NDArray[Any]:
    """`data` as a numpy array in which numbers beside text or times stay numbers."""
    if np.ma.is_masked(data):
        raise ValueError(
            f"{name} has {np.ma.getmaskarray(data).sum()} masked values; drop or fill them"
        )
    try:
        array = np.asarray(data)
        if isinstance(data, list | tuple) and array.dtype.kind in "USm":
            return np.array(data, dtype=object)
    except ValueError as error:
        raise ValueError(f"{name} must have rows of equal length: {error}") from error
    return array


def _from_array(array: NDArray[Any], name: str) -> Table:
    if array.dtype.names is not None:
        return _from_other({field: array[field] for field in array.dtype.names}, name)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} is complex; pass real numbers")
    if array.ndim == 1:
        return Table(name, array[None], flat=True)
    if array.ndim != 2:
        what = f"has shape {array.shape}" if array.ndim else f"is {array.item()!r:.60}"
        raise ValueError(
            f"{name} {what}; pass a 1-D array, or a 2-D array or table with a row per observation"
        )
    return Table(name, array.T)


def _from_grid(grid: Grid, name: str) -> Table:
    return Table(
        name, [mesh.ravel() for mesh in np.meshgrid(*grid.axes, indexing="ij", copy=False)]
    )


def _from_other(data: Any, name: str) -> Table:
    if isinstance(data, list | tuple):
        return _from_array(as_array(data, name), name)
    if issparse(data):
        raise ValueError(f"{name} is sparse, which is not supported; pass {name}.toarray()")
    if is_dask(data):
        raise ValueError(f"{name} is a Dask collection, which is not taken here; compute it first")
    if isinstance(data, Mapping):
        return _from_mapping(data, name)
    wrapped = nw.from_native(_as_series_or_frame(data), allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.DataFrame):
        return _with_names(name, list(wrapped.iter_columns()), wrapped.columns)
    if isinstance(wrapped, nw.Series):
        has_name = isinstance(wrapped.name, str) and wrapped.name != ""
        return Table(name, [wrapped], (wrapped.name if has_name else 0,), named=has_name, flat=True)
    if isinstance(wrapped, nw.LazyFrame):
        raise ValueError(f"{name} is a lazy frame; collect it first")
    return _from_array(as_array(data, name), name)


def _as_series_or_frame(data: Any) -> Any:
    """Containers that narwhals does not take, and whose order or time zone numpy would drop."""
    pandas, pyarrow = get_pandas(), get_pyarrow()
    if pandas and isinstance(data, pandas.Index | pandas.api.extensions.ExtensionArray):
        return pandas.Series(data)
    if pyarrow and isinstance(data, pyarrow.Array):
        return pyarrow.chunked_array([data])
    if pyarrow and isinstance(data, pyarrow.RecordBatch):
        return pyarrow.table(data)
    return data


def _from_mapping(data: Mapping[Any, Any], name: str) -> Table:
    parts = {key: read_table(values, f"{name} column {key!r}") for key, values in data.items()}
    shapes = {key: (part.n_rows, len(part.labels)) for key, part in parts.items()}
    if len(set(shapes.values())) > 1 or any(width > 1 for _, width in shapes.values()):
        raise ValueError(f"{name} has columns of shapes {shapes}; pass 1-D ones of equal length")
    return _with_names(name, [part._sources[0] for part in parts.values()], list(parts))


def _with_names(name: str, sources: list[Any], names: list[Any]) -> Table:
    labels = tuple(int(label) if isinstance(label, Integral) else str(label) for label in names)
    if len(labels) == 1 and any(str(labels[0]).count(mark) > 1 for mark in ";\t"):
        raise ValueError(
            f"{name} has the one column {labels[0]!r}, which looks like a whole header line; "
            "read the file with its own separator, or rename the column"
        )
    return Table(name, sources, labels, named=labels != tuple(range(len(labels))), keyed=True)


def _listed(labels: Sequence[Label]) -> str:
    return str(list(labels)) if len(labels) <= 12 else f"{str(list(labels[:12]))[:-1]}, ...]"
