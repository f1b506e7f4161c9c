"""Queries on the product of axes."""

import math
from typing import Any

import numpy as np

from kernfit._checks import as_floats, require_finite
from kernfit._types import Floats

MAX_GRID_NODES = 2**30


class Grid:
    """Every combination of the given coordinates, as queries.

    Pass it wherever queries go; the result then has the grid's shape. The nodes are never stored.

    Parameters
    ----------
    *axes : array-like
        One strictly increasing 1-D array per column. The spacing need not be even. An estimator's
        date, duration or categorical column takes an axis of such values.
    """

    def __init__(self, *axes: Any) -> None:
        if not axes:
            raise ValueError("Grid has no axes; pass one increasing array per column")
        self.axes = tuple(_as_axis(axis, f"Grid axis {j}") for j, axis in enumerate(axes))
        self.shape = tuple(len(axis) for axis in self.axes)
        self.size = math.prod(self.shape)
        if self.size > MAX_GRID_NODES:
            raise ValueError(
                f"Grid of shape {self.shape} has {self.size:,} nodes, past the limit of "
                f"{MAX_GRID_NODES:,}; use coarser axes, or evaluate it in pieces"
            )

    def nodes(self) -> Floats:
        """The nodes as rows, with the last axis varying fastest."""
        mesh = np.meshgrid(*self.axes, indexing="ij", copy=False)
        return np.stack(mesh, axis=-1).reshape(self.size, len(self.axes))

    def __repr__(self) -> str:
        return f"<Grid of shape {self.shape}>"


def _as_axis(axis: Any, name: str) -> Floats:
    array = np.array(axis)
    if array.ndim != 1 or array.size == 0:
        raise ValueError(f"{name} has shape {array.shape}; pass a 1-D array that is not empty")
    # Dates and labels stay as they are, for an estimator to read as it read its columns.
    if array.dtype.kind not in "bMmOSUT":
        array = as_floats(array, name)
        require_finite(array, name)
        if not (array[1:] > array[:-1]).all():
            raise ValueError(f"{name} is not strictly increasing; sort it and drop repeats")
    array.flags.writeable = False
    return array
