"""The backend layer's two functions."""

from typing import Any

import numpy as np

from kernfit.reference._arrays import Array, Wide, as_queries, as_rows, narrow
from kernfit.reference._regression import regression
from kernfit.reference._window import Window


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
) -> Array:
    """sum_i K(u_i) values[i] at each query. `rtol`, `atol` and `n_threads` change nothing."""
    data = Window(points, bandwidth=bandwidth, kernel=kernel, product=product)
    rows, shape = as_queries(queries, data.rows)
    columns = as_rows(np.ones(data.n) if values is None else values)
    sums = np.zeros((len(rows), columns.shape[1]), dtype=Wide)
    for j, query in enumerate(rows):
        weights = np.exp(data.log_kernel(data.offsets(data.points, query)))
        if leave_one_out:
            weights[j] = 0
        sums[j] = weights @ columns
    return narrow(sums).reshape(shape + np.shape(values)[1:])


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
) -> Array:
    """`values` minus their regression on Z. `rtol` and `n_threads` change nothing."""
    smooth = regression(
        Z,
        values,
        bandwidth=bandwidth,
        kernel=kernel,
        product=product,
        degree=degree,
        ridge=ridge,
        sample_weight=sample_weight,
        leave_one_out=leave_one_out,
    )
    return np.asarray(np.asarray(values, dtype=np.float64) - smooth)
