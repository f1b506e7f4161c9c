"""How a fit responds to other values of y: many columns at once, or its weights, in batches."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from kernfit import kernels
from kernfit._engine import Fit, LocalFit, Queries, Rows, count
from kernfit._types import Floats
from kernfit.smoother import Smoother

# Numbers in one batch of columns or of weights: 32 MB.
BATCH_VALUES = 2**22
# The engines keep tables for each column, so small samples are held to this many too.
BATCH_COLUMNS = 128
# Standard errors need no more digits than this.
RTOL = 1e-7


def is_linear(smoother: Smoother) -> bool:
    """Whether a fit costs n + m at any bandwidth, rather than the pairs in reach."""
    window = smoother.window
    most_columns = 3 if window.kernel == "gaussian" else 1
    return window.neighbors is None and smoother.sample.d <= most_columns


def kernel_width(smoother: Smoother) -> float:
    """The kernel's standard deviation along each column, in bandwidths."""
    window = smoother.window
    return math.sqrt(kernels.get(window.kernel).variance_in(smoother.sample.d, window.product))


def column_batches(
    smoother: Smoother, queries: Queries, total: int, width: int, other_rows: int = 0
) -> Iterator[range]:
    """Splits `total` items, each `width` columns of y, into batches of bounded memory."""
    rows = max(smoother.sample.n, count(smoother.sample, queries), other_rows)
    size = max(1, min(BATCH_COLUMNS, BATCH_VALUES // rows) // width)
    return (range(start, min(start + size, total)) for start in range(0, total, size))


def refit(smoother: Smoother, queries: Queries, y: Floats, floor: Floats, *, slopes: bool) -> Fit:
    """The smoother applied to y, (n, items, width). Errors far below `floor`, (width,), pass."""
    fit = LocalFit(
        smoother.sample,
        smoother.window,
        y.reshape(len(y), -1),
        weights=smoother.weights,
        degree=smoother.degree,
        rtol=RTOL,
        y_floor=np.tile(floor, y.shape[1]),
    )
    return fit.at(queries, slopes=slopes)


def targets(fit: Fit, slopes: bool) -> Floats:
    """What an interval is for, as (m, t, c): the value (t = 1), or the slope along each column."""
    return fit.slope if slopes else fit.value[:, None]


def weight_batches(smoother: Smoother, queries: Rows) -> Iterator[tuple[slice, csr_array]]:
    """The smoother matrix, a few rows at a time."""
    n, m = smoother.sample.n, len(queries.points)
    safe = max(1, BATCH_VALUES // n)
    start, size = 0, safe
    while start < m:
        part = slice(start, min(start + size, m))
        try:
            matrix = smoother.fit.weights(queries.take(part), max(n, BATCH_VALUES))
        except ValueError:
            if size == safe:
                raise
            size = max(safe, size // 4)
            continue
        yield part, csr_array(matrix, shape=(part.stop - start, n))
        start = part.stop
        # Narrow windows allow many more queries in a batch than the safe number.
        if 4 * len(matrix[0]) < BATCH_VALUES:
            size *= 2
