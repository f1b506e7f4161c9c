"""Shapes and types of the reference's arguments."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
Wide = np.longdouble


def as_rows(data: Any) -> Array:
    """A float64 matrix; a 1-D array is one column."""
    array = np.asarray(data, dtype=np.float64)
    return array if array.ndim == 2 else array.reshape(-1, 1)


def as_queries(queries: Any, points: Array) -> tuple[Array, tuple[int, ...]]:
    """The query rows, and the shape of a result with one number for each."""
    if hasattr(queries, "nodes"):
        return queries.nodes(), queries.shape
    rows = points if queries is None else as_rows(queries)
    return rows, (len(rows),)


def relative_weights(sample_weight: Any, n: int) -> Array:
    """Weights with mean 1 over the rows where they are positive."""
    if sample_weight is None:
        return np.ones(n, dtype=Wide)
    weights = np.asarray(sample_weight, dtype=Wide)
    if not weights.any():
        return weights
    weights = weights / weights.max()
    return np.asarray(weights / weights[weights > 0].mean())


def narrow(array: Any) -> Array:
    """Back to float64, where it may underflow or overflow."""
    with np.errstate(over="ignore", under="ignore"):
        return np.asarray(array, dtype=np.float64)
