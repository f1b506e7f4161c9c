"""The backend layer: kernel sums and the partial-out step, on plain arrays."""

from importlib import import_module
from typing import Any

import numpy as np

from kernfit import _checks, kernels
from kernfit._engine import EMPTY, LocalFit, Own, Queries, Rows, Sample, Sums, Window
from kernfit._types import Floats
from kernfit.exceptions import warn_of_windows
from kernfit.grid import Grid


class KernelIndex:
    """Points prepared once for many kernel sums, at any bandwidth and from any thread.

    Parameters
    ----------
    points : array-like of shape (n,) or (n, d)
    copy : bool
        By default the points are copied, so changing them afterwards changes nothing here. False
        saves that time and memory, and they must then stay as they are.
    n_threads : int, optional
        The default for `sums`: every core that the process may use.
    """

    def __init__(self, points: Any, *, copy: bool = True, n_threads: int | None = None) -> None:
        matrix = _checks.as_matrix(points, "points", check_finite=False)
        self._sample = Sample(matrix, n_threads=n_threads, name="points", copy=bool(copy))
        self._unit_sums: tuple[object, Sums] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return KernelIndex, (np.array(self._sample.points),)

    def sums(
        self,
        queries: Any = None,
        values: Any = None,
        *,
        bandwidth: Any,
        kernel: str = "gaussian",
        product: bool = False,
        leave_one_out: bool = False,
        rtol: float = 1e-9,
        atol: float = 0.0,
        n_threads: int | None = None,
    ) -> Floats:
        """Kernel sums over the points; see `kernel_sums` for the arguments."""
        sample = self._sample if n_threads is None else self._sample.with_threads(n_threads)
        at = _as_queries(queries, sample.d, leave_one_out)
        shape = queries.shape if isinstance(queries, Grid) else (-1,)
        rtol, atol = _checks.as_rtol(rtol), _checks.as_number(atol, "atol")
        sample, window, at = _place(sample, at, bandwidth, kernel, product)
        if values is not None:
            columns, trailing = _as_values(values, sample.n)
            result = Sums(sample, window, columns, rtol=rtol).at(at, atol=atol)
            return result.reshape(shape + trailing)
        # Without values, which the caller could change, what was built serves the next call too.
        key = (sample.index, sample.threads, window.bandwidth.tobytes(), *window[1:3], rtol)
        kept = self._unit_sums
        if kept is None or kept[0] != key:
            kept = self._unit_sums = key, Sums(sample, window, rtol=rtol)
        return kept[1].at(at, atol=atol).reshape(shape)


def kernel_sums(
    points: Any,
    queries: Any = None,
    values: Any = None,
    *,
    bandwidth: Any,
    kernel: str = "gaussian",
    product: bool = False,
    leave_one_out: bool = False,
    rtol: float = 1e-9,
    atol: float = 0.0,
    n_threads: int | None = None,
) -> Floats:
    """For each query q, the sum over points of ``K((x_i - q) / bandwidth) * values[i]``.

    Parameters
    ----------
    points : array-like of shape (n,) or (n, d)
    queries : array-like of shape (m,) or (m, d), or Grid, optional
        By default the points themselves.
    values : array-like of shape (n,) or (n, c), optional
        By default ones.
    bandwidth : float, array-like of shape (d,), or matrix of shape (d, d)
        The radius of a compact kernel, or the standard deviation of the Gaussian.
    kernel : str
        A name from `kernfit.kernels`. K includes its one-dimensional constant.
    product : bool
        Multiply the columns' kernels, instead of applying K to the Euclidean distance.
    leave_one_out : bool
        Leave each point out of its own sum. Needs ``queries=None``.
    rtol, atol : float
        Each sum is within ``rtol * sum(abs(K * values)) + atol`` of the true one.
    n_threads : int, optional
        By default every core that the process may use. Results do not depend on it.

    Returns
    -------
    ndarray of shape (m,) or (m, c)
        With a `Grid`, its shape stands in place of m. Dask inputs go to `kernfit.dask.kernel_sums`.
    """
    options: dict[str, Any] = {
        "bandwidth": bandwidth,
        "kernel": kernel,
        "product": product,
        "leave_one_out": leave_one_out,
        "rtol": rtol,
        "atol": atol,
    }
    result: Floats
    if _checks.is_dask(points) or _checks.is_dask(queries) or _checks.is_dask(values):
        on_dask = import_module("kernfit.dask").kernel_sums
        result = on_dask(points, queries, values, n_threads=n_threads, **options)
    else:
        index = KernelIndex(points, copy=False, n_threads=n_threads)
        result = index.sums(queries, values, **options)
    return result


def partial_out(
    Z: Any,
    values: Any,
    *,
    bandwidth: Any,
    kernel: str = "gaussian",
    product: bool = False,
    degree: int = 0,
    ridge: float = 0.0,
    sample_weight: Any = None,
    leave_one_out: bool = False,
    rtol: float = 1e-9,
    n_threads: int | None = None,
) -> Floats:
    """`values` minus their kernel regression on Z, all columns in one pass.

    Parameters
    ----------
    Z : array-like of shape (n,) or (n, d)
    values : array-like of shape (n,) or (n, c)
    bandwidth, kernel, product, rtol, n_threads
        As in `kernel_sums`.
    degree : int
        0 for Nadaraya-Watson, up to 3 for local polynomials.
    ridge : float
        Added to the kernel sum, which shrinks each smooth toward 0. Needs ``degree=0``.
    sample_weight : array-like of shape (n,), optional
        Relative weights.
    leave_one_out : bool
        Smooth each row without itself.

    Returns
    -------
    ndarray shaped like `values`
        NaN, with one warning, in rows whose window is empty.
    """
    points = _checks.as_matrix(Z, "Z", check_finite=False)
    sample = Sample(points, n_threads=n_threads, name="Z", copy=False)
    columns, trailing = _as_values(values, sample.n)
    ridge = _checks.as_number(ridge, "ridge")
    degree = _checks.as_degree(degree, ridge)
    weights = _checks.as_weights(sample_weight, sample.n)
    sample, window, at = _place(sample, Own(None, bool(leave_one_out)), bandwidth, kernel, product)
    fit = LocalFit(
        sample,
        window,
        columns,
        weights=weights,
        degree=degree,
        ridge=ridge,
        rtol=_checks.as_rtol(rtol),
    ).at(at)
    if fit.degree.min() < degree:
        empty = int(np.count_nonzero(fit.degree == EMPTY))
        dropped = int(np.count_nonzero(fit.degree < degree)) - empty
        warn_of_windows(sample.n, degree, empty=empty, dropped=dropped)
    residuals: Floats = np.subtract(columns, fit.value, out=fit.value)
    return residuals.reshape((-1, *trailing))


def _as_values(values: Any, n_rows: int) -> tuple[Floats, tuple[int, ...]]:
    """The values as columns, and the shape that each result has."""
    array = _checks.as_floats(values, "values")
    columns = _checks.as_matrix(array, "values")
    _checks.require_rows(columns, n_rows, "values")
    return columns, array.shape[1:]


def _as_queries(queries: Any, n_columns: int, leave_one_out: bool) -> Queries:
    if queries is None:
        return Own(None, bool(leave_one_out))
    if leave_one_out:
        raise ValueError("leave_one_out=True sums at the points themselves; pass queries=None")
    at: Rows | Grid
    if not isinstance(queries, Grid):
        at = Rows(_checks.as_matrix(queries, "queries"))
    else:
        at = Grid(*(_checks.as_floats(axis, "queries") for axis in queries.axes))
    found = len(at.axes) if isinstance(at, Grid) else at.points.shape[1]
    if found != n_columns:
        raise ValueError(
            f"queries has {found} columns but points has {n_columns}; pass a row per query "
            "(a 1-D array is one column)"
        )
    return at


def _place(
    sample: Sample, at: Queries, bandwidth: Any, kernel: str, product: bool
) -> tuple[Sample, Window, Queries]:
    """The window; and for a bandwidth matrix, the data in coordinates where it is the identity."""
    name = kernels.get(kernel).name
    if isinstance(bandwidth, float) or _checks.as_floats(bandwidth, "bandwidth").ndim < 2:
        return sample, Window(_checks.as_bandwidth(bandwidth, sample.d), name, bool(product)), at
    matrix = _checks.as_bandwidth_matrix(bandwidth, sample.d)
    centre = np.median(sample.points, axis=0)

    def transformed(rows: Floats) -> Floats:
        return np.ascontiguousarray(np.linalg.solve(matrix, (rows - centre).T).T)

    if not isinstance(at, Own):
        at = Rows(transformed(at.nodes() if isinstance(at, Grid) else at.points))
    moved = sample.with_rows(transformed(sample.points), name="points")
    return moved, Window(np.ones(sample.d), name, bool(product)), at
