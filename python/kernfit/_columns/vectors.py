"""The arguments that have one entry per observation: y, sample_weight and cluster."""

from typing import Any

import numpy as np

from kernfit._checks import as_weights, require_rows
from kernfit._columns.column import Column
from kernfit._columns.table import read_table
from kernfit._engine import private_copy
from kernfit._types import Floats, Ints


def read_targets(y: Any, n_rows: int, n_threads: int | None = None) -> tuple[Floats, bool]:
    """y as a read-only, finite (n, c) array, and whether it came as one-dimensional."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    table = read_table(y, "y")
    if table.numbers is not None:
        values = table.numbers
    else:
        values = np.column_stack([table.column(j).numbers() for j in range(len(table.labels))])
    require_rows(values, n_rows, "y")
    values, is_finite = private_copy(values, n_threads) if values.size else (values, True)
    if not is_finite:
        table.require_finite()
    return values, table.flat


def read_weights(sample_weight: Any, n_rows: int) -> Floats | None:
    """Relative weights in a new array, scaled to mean 1 over the rows where they are positive."""
    if sample_weight is None:
        return None
    return as_weights(read_one_column(sample_weight, "sample_weight").numbers(), n_rows)


def read_clusters(cluster: Any, n_rows: int) -> Ints | None:
    """Labels of any type as the numbers 0 to G - 1, each of which occurs."""
    if cluster is None:
        return None
    codes, _ = read_one_column(cluster, "cluster").coded()
    require_rows(codes, n_rows, "cluster")  # type: ignore[arg-type]
    return (np.cumsum(np.bincount(codes) > 0) - 1)[codes]


def read_one_column(data: Any, name: str) -> Column:
    """An argument that has one entry per row."""
    table = read_table(data, name)
    if len(table.labels) != 1:
        raise ValueError(f"{name} has {len(table.labels)} columns; pass one entry per row")
    return table.column(0)
