"""Conversion and validation of numeric arguments at the public edge."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from kernfit._types import Floats

MIN_RTOL = 1e-12
MAX_RTOL = 0.1
MIN_BANDWIDTH = 1e-300
MAX_BANDWIDTH = 1e300


def is_dask(data: Any) -> bool:
    """Whether turning `data` into an array would collect it from a cluster."""
    return type(data) is not np.ndarray and hasattr(data, "__dask_graph__")


def as_floats(data: Any, name: str) -> Floats:
    """`data` as a C-ordered float64 array, which may share its memory and hold NaN."""
    if type(data) is not np.ndarray:
        if is_dask(data):
            raise ValueError(f"{name} is a Dask collection; use kernfit.dask, or compute it first")
        if isinstance(data, np.ndarray) and np.ma.is_masked(data):
            raise ValueError(
                f"{name} has {np.ma.getmaskarray(data).sum()} masked values; drop or fill them"
            )
    try:
        array = np.asarray(data)
        if array.dtype.kind in "biufOUS":
            return np.asarray(array, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from error
    raise ValueError(f"{name} has dtype {array.dtype}; convert it to real numbers")


def require_finite(array: Floats, name: str) -> None:
    """Refuse NaN and infinity, giving their count and the first row that holds one."""
    finite = np.isfinite(array)
    if np.count_nonzero(finite) < finite.size:
        first = tuple(np.argwhere(~finite)[0])
        raise ValueError(
            f"{name} contains {finite.size - finite.sum()} NaN or infinite values, the first "
            f"({array[first]}) in row {first[0] if first else 0}; drop or fill those rows"
        )


def as_matrix(data: Any, name: str, *, check_finite: bool = True) -> Floats:
    """`data` as (rows, columns); a 1-D array is one column. May share memory with `data`."""
    array = as_floats(data, name)
    if array.ndim == 1:
        array = array[:, None]
    if array.ndim != 2 or array.shape[1] == 0:
        raise ValueError(
            f"{name} has shape {array.shape}; pass a 1-D array, or a 2-D one with a row per "
            "observation and at least one column"
        )
    if check_finite:
        require_finite(array, name)
    return array


def require_rows(array: Floats, n_rows: int, name: str) -> None:
    """Refuse an array that does not have one row per observation."""
    if len(array) != n_rows:
        raise ValueError(
            f"{name} has {len(array)} rows but there are {n_rows} observations; "
            "pass one per observation"
        )


def as_bandwidth(bandwidth: Any, n_columns: int) -> Floats:
    """One positive, finite bandwidth per column, in a new array."""
    if isinstance(bandwidth, float) and MIN_BANDWIDTH <= bandwidth <= MAX_BANDWIDTH:
        return np.array([bandwidth] * n_columns)
    array = as_floats(bandwidth, "bandwidth")
    if array.shape not in ((), (1,), (n_columns,)):
        raise ValueError(
            f"bandwidth has shape {array.shape} but the data have {n_columns} columns; "
            "pass one number, or one per column"
        )
    if not all(MIN_BANDWIDTH <= h <= MAX_BANDWIDTH for h in array.ravel().tolist()):
        raise ValueError(
            f"bandwidth is {array.tolist()}; it must be positive and finite (1e-300 to 1e300)"
        )
    result = np.empty(n_columns)
    result[:] = array
    return result


def as_bandwidth_matrix(bandwidth: Any, n_columns: int) -> Floats:
    """An invertible (d, d) matrix H, which stands for u = H^-1 (x - q), in a new array."""
    matrix = as_floats(bandwidth, "bandwidth").copy()
    if matrix.shape != (n_columns, n_columns):
        raise ValueError(
            f"bandwidth has shape {matrix.shape} but the data have {n_columns} columns; "
            f"pass one number, one per column, or a {n_columns} by {n_columns} matrix"
        )
    require_finite(matrix, "bandwidth")
    scale = np.abs(matrix).max(axis=1, keepdims=True)
    if not scale.all() or np.linalg.matrix_rank(matrix / scale) < n_columns:
        raise ValueError(f"bandwidth matrix {matrix.tolist()} is singular; pass an invertible one")
    return matrix


def as_weights(sample_weight: Any, n_rows: int) -> Floats | None:
    """Relative weights in a new array, scaled to mean 1 over the rows where they are positive."""
    if sample_weight is None:
        return None
    weights = as_floats(sample_weight, "sample_weight")
    if weights.ndim != 1:
        raise ValueError(f"sample_weight has shape {weights.shape}; pass one weight per row")
    require_rows(weights, n_rows, "sample_weight")
    require_finite(weights, "sample_weight")
    if weights.min() < 0:
        raise ValueError(f"sample_weight contains {weights.min()}; weights must not be negative")
    largest = weights.max()
    if largest == 0:
        raise ValueError("sample_weight is all zero; at least one weight must be positive")
    scaled: Floats = weights / largest
    scaled *= np.count_nonzero(scaled) / scaled.sum()
    return scaled


def as_number(value: Any, name: str, low: float = 0.0, high: float = math.inf) -> float:
    """A finite number in [low, high]."""
    if not (isinstance(value, (float, Real)) and low <= float(value) <= high and value != math.inf):
        raise ValueError(f"{name} is {value!r}; pass a finite number from {low:g} to {high:g}")
    return float(value)


def as_integer(value: Any, name: str, low: int, high: float = math.inf) -> int:
    """A whole number in [low, high]."""
    if isinstance(value, bool) or not (isinstance(value, Integral) and low <= int(value) <= high):
        raise ValueError(f"{name} is {value!r}; pass a whole number from {low} to {high:g}")
    return int(value)


def as_rtol(rtol: Any) -> float:
    """A relative tolerance that double precision can honour."""
    return as_number(rtol, "rtol", MIN_RTOL, MAX_RTOL)


def as_degree(degree: Any, ridge: float = 0.0) -> int:
    """A local polynomial's degree, which a ridge restricts to 0."""
    checked = as_integer(degree, "degree", 0, 3)
    if ridge > 0 and checked > 0:
        raise ValueError(f"ridge={ridge} needs degree=0, but degree is {checked}; change either")
    return checked
