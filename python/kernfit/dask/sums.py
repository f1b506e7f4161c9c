"""Kernel sums and the partial-out step on Dask collections."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from kernfit import kernels
from kernfit._checks import MIN_RTOL, as_degree, as_number, as_rtol
from kernfit._columns import Header, Layout, bandwidth_matrix, read_table, split_bandwidth
from kernfit._engine import Queries, Rows, Sample, Sums, Window
from kernfit._engine.threads import thread_request
from kernfit._types import Floats
from kernfit.dask.data import Asked, Block, Data, aligned, read_values
from kernfit.dask.local_fit import DaskSmoother
from kernfit.dask.pairs import Summand, add_up
from kernfit.dask.partitions import Partitions, task
from kernfit.dask.pilot import draw_pilot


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
) -> Any:
    """`kernfit.kernel_sums`, where `points`, `queries` and `values` may be Dask collections.

    `n_threads` applies to each task.

    Returns
    -------
    Dask array or ndarray
        A lazy array if the queries are a Dask collection, or are None and the points are one.
    """
    rtol, atol = as_rtol(rtol), as_number(atol, "atol")
    if leave_one_out and queries is not None:
        raise ValueError("leave_one_out=True needs queries=None, which stands for the points")
    layout, window, data = _read(
        points, values, None, "points", bandwidth, kernel, product, n_threads
    )
    asked = (
        data.own(leave_one_out) if queries is None else Asked.read(queries, layout, None, "queries")
    )
    width = max(len(data.totals) - 1, 1)
    sums = partial(_sums, rtol=max(0.75 * rtol, MIN_RTOL), atol=atol / len(data.extents))
    summand = Summand(sums, np.add, np.zeros(width))
    totals = add_up(data, asked, window, summand, math.log(rtol / 4))
    return asked.result(totals, width, values is None or np.ndim(values) == 1)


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
) -> Any:
    """`kernfit.partial_out` on Dask collections.

    Returns
    -------
    Dask array
        `values` less their kernel regression on Z, in Z's partitions.
    """
    ridge, rtol = as_number(ridge, "ridge"), as_rtol(rtol)
    degree = as_degree(degree, ridge)
    if values is None:
        raise ValueError("values is None; pass the columns to smooth")
    _, window, data = _read(Z, values, sample_weight, "Z", bandwidth, kernel, product, n_threads)
    width, asked = len(data.totals) - 1, data.own(leave_one_out)
    smooths = DaskSmoother(data, window, np.arange(width), degree, ridge, None, rtol).predict(asked)
    residuals = {i: task(_residuals, data.blocks[i], smooth) for i, smooth in smooths.items()}
    return asked.result(residuals, width, np.ndim(values) == 1)


def _read(
    points: Any,
    values: Any,
    weights: Any,
    name: str,
    bandwidth: Any,
    kernel: str,
    product: bool,
    n_threads: int | None,
) -> tuple[Layout, Window, Data]:
    """Every column counts as a number, and queries match them by position."""
    kernel = kernels.get(kernel).name
    thread_request(n_threads)
    rows = Partitions.of(points, name)
    y, sample_weight = aligned(rows, values=values, sample_weight=weights)
    table = read_table(draw_pilot(rows.first(), [], None)[0], name)
    positions = tuple(range(len(table.labels)))
    layout = Layout(Header(positions, False), positions, (None,) * len(positions))
    if (matrix := bandwidth_matrix(layout, bandwidth)) is None:
        h, _ = split_bandwidth(layout, bandwidth)
    else:
        layout, h = layout.whitened(matrix, table), np.ones(len(matrix))
    data = Data.read(rows, y, sample_weight, partial(_numbers, layout=layout, name=name), n_threads)
    return layout, Window(h, kernel, bool(product)), data


def _numbers(X: Any, values: Any, layout: Layout, name: str) -> tuple[Rows, Floats | None]:
    rows = layout.rows(X, name)
    return rows, None if values is None else read_values(values, "values")


def _sums(
    sample: Sample, window: Window, block: Block, rtol: float, atol: float
) -> Callable[[Queries], Floats]:
    return Sums(sample, window, block.values, rtol=rtol, atol=atol).at


def _residuals(block: Block, smooth: Floats) -> Floats:
    assert block.values is not None
    return block.values - smooth
