"""A bandwidth in the user's column order and units, to and from the engine's h and lambdas."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernfit._checks import as_bandwidth, as_bandwidth_matrix, as_floats, as_number
from kernfit._columns.clock import is_duration, to_duration, to_seconds
from kernfit._columns.layout import Layout
from kernfit._columns.table import as_array
from kernfit._types import Floats

NO_LAMBDAS = np.empty(0)


def bandwidth_matrix(layout: Layout, bandwidth: Any) -> Floats | None:
    """The checked matrix H if `bandwidth` is two-dimensional, else None."""
    if isinstance(bandwidth, float) or as_array(bandwidth, "bandwidth").ndim < 2:
        return None
    names = tuple(getattr(bandwidth, "columns", layout.labels))
    if names != layout.labels and set(names) == set(layout.labels):
        raise ValueError(
            f"bandwidth has the columns {names}; put them in the order {layout.labels}"
        )
    if layout.categorical or any(layout.clocks):
        raise ValueError(
            "bandwidth is a matrix, which needs columns of plain numbers, but some are categorical "
            "or times; pass one entry per column"
        )
    return as_bandwidth_matrix(bandwidth, len(layout.labels))


def split_bandwidth(
    layout: Layout, bandwidth: Any, *, density: bool = False
) -> tuple[Floats, Floats]:
    """One entry, one per column, or a dict by column, as h (d,) and lambdas (k,)."""
    if isinstance(bandwidth, float) and not layout.categorical and not any(layout.clocks):
        return as_bandwidth(bandwidth, len(layout.labels)), NO_LAMBDAS
    entries = _entries(layout, bandwidth)
    names = [f"bandwidth for column {label!r}" for label in layout.labels]
    h = [
        _length(entries[j], names[j], is_time=clock is not None)
        for j, clock in zip(layout.continuous, layout.clocks, strict=True)
    ]
    lambdas = [
        as_number(entries[j], f"{names[j]}, a lambda,", 0.0, levels.max_lambda(density))
        for j, levels in zip(layout.categorical, layout.levels, strict=True)
    ]
    return as_bandwidth(h, len(h)), np.array(lambdas, dtype=np.float64)


def join_bandwidth(layout: Layout, h: Floats, lambdas: Floats) -> NDArray[Any]:
    """`bandwidth_`: floats in column order, objects if some are timedeltas, or the matrix."""
    if layout.whitening is not None:
        return layout.whitening.matrix.copy()
    if not layout.categorical and not any(layout.clocks):
        return h.copy()
    joined = np.empty(len(layout.labels), dtype=object if any(layout.clocks) else np.float64)
    joined[list(layout.categorical)] = lambdas.tolist()
    for j, clock, length in zip(layout.continuous, layout.clocks, h.tolist(), strict=True):
        joined[j] = length if clock is None else to_duration(length)
    return joined


def _entries(layout: Layout, bandwidth: Any) -> list[Any]:
    labels = list(layout.labels)
    # A pandas Series such as `X.std()` has keys too, unless they only count its entries.
    if hasattr(bandwidth, "keys") and set(keys := list(bandwidth.keys())) == set(labels):
        return [bandwidth[label] for label in labels]
    if isinstance(bandwidth, dict) or (
        hasattr(bandwidth, "keys") and layout.header.named and keys != list(range(len(keys)))
    ):
        raise ValueError(f"bandwidth has the keys {keys}; pass an entry for each of {labels}")
    array = as_array(bandwidth, "bandwidth")
    entries = array.ravel().tolist() if array.dtype.kind in "iuf" else list(array.ravel())
    if len(entries) == len(labels):
        return entries
    if len(entries) != 1:
        raise ValueError(
            f"bandwidth has {len(entries)} entries but there are {len(labels)} columns to smooth; "
            "pass one number, or one per column"
        )
    if layout.categorical and layout.continuous:
        raise ValueError(
            f"bandwidth is the one value {entries[0]!r}, but the columns {labels} mix continuous "
            "and categorical ones; pass one entry per column: h if continuous, else a lambda"
        )
    return entries * len(labels)


def _length(entry: Any, name: str, *, is_time: bool) -> float:
    if is_duration(entry) != is_time:
        fix = "a timedelta, as it holds times" if is_time else "a number, as it holds numbers"
        raise ValueError(f"{name} is {entry!r}; pass {fix}")
    return to_seconds(entry, name) if is_time else float(as_floats(entry, name))
