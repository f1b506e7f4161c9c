"""Nadaraya-Watson and local polynomial regression."""

from typing import Any, NamedTuple

import numpy as np

from kernfit.reference._arrays import Array, Wide, as_queries, as_rows, narrow
from kernfit.reference._polynomial import RANK_TOLERANCE, Solution, solve
from kernfit.reference._window import View, Window

EMPTY = -1
TRIMMED = -2
# Weights below this share of a window's largest count as 0.
NEGLIGIBLE = 1e-300


class LocalFit(NamedTuple):
    """A smoother at m queries, as matrices that multiply y."""

    weights: Array
    """(m, n). Rows of empty and trimmed windows are 0."""
    slope_weights: Array
    """(m, d, n), per unit of x; NaN where a local slope is not identified."""
    degree: Array
    """(m,): the degree that the window supports; -1 if it is empty, -2 if it is trimmed."""
    log_mass: Array
    """(m,): the log of the kernel sum."""
    leverage: Array
    """(m,): the weight on a point of weight 1 at the query."""
    sizes: Array
    """(m, 1 + d, n): the size of each weight's terms before they cancel; it scales rounding."""


class Interval(NamedTuple):
    """The centre and the standard error of the bias-corrected interval."""

    estimate: Array
    bias: Array
    se: Array


def local_fit(
    X: Any,
    queries: Any = None,
    *,
    degree: int = 0,
    ridge: float = 0.0,
    trim: float | None = None,
    leave_one_out: bool = False,
    rank_tolerance: float = RANK_TOLERANCE,
    negligible: float = NEGLIGIBLE,
    **window: Any,
) -> LocalFit:
    """The smoother of degree 0 to 4 at each query, in extended precision.

    A window that does not identify the value drops a degree. The slope at degree 0 is the curve's
    derivative, with a neighbour window held at its width.
    """
    data = Window(X, **window)
    rows, _ = as_queries(queries, data.rows)
    m = len(rows)
    fit = LocalFit(
        np.zeros((m, data.n), dtype=Wide),
        np.zeros((m, data.d, data.n), dtype=Wide),
        np.zeros(m, dtype=int),
        np.full(m, -np.inf, dtype=Wide),
        np.full(m, np.nan, dtype=Wide),
        np.zeros((m, 1 + data.d, data.n), dtype=Wide),
    )
    for j, query in enumerate(rows):
        view = data.view(query, j if leave_one_out else None)
        inside = view.relative > negligible
        if inside.any():
            fit.log_mass[j] = view.log_scale + np.log(view.relative.sum())
        if trim is not None and fit.log_mass[j] <= _log(trim):
            fit.degree[j] = TRIMMED
            continue
        if not inside.any():
            fit.degree[j] = 0 if ridge else EMPTY
            continue
        if degree == 0:
            solution = _weighted_mean(data, view, ridge)
            inside[:] = True
        else:
            at = query[data.continuous]
            solution = solve(data.points[inside], view.relative[inside], at, degree, rank_tolerance)
        fit.weights[j, inside] = solution.maps[0]
        fit.slope_weights[j][:, inside] = solution.maps[1:]
        fit.sizes[j][:, inside] = solution.sizes
        fit.degree[j] = solution.degree
        log_peak = data.log_kernel(np.zeros((1, data.d)))[0]
        with np.errstate(over="ignore", invalid="ignore"):
            fit.leverage[j] = solution.leverage * np.exp(log_peak - view.log_scale)
    return fit


def _log(number: float) -> Any:
    return np.log(Wide(number)) if number > 0 else -np.inf


def _weighted_mean(data: Window, view: View, ridge: float) -> Solution:
    """Degree 0, with the quotient rule for its slope."""
    with np.errstate(over="ignore"):
        extra = np.exp(_log(ridge) - view.log_scale)
    share = 1 / (view.relative.sum() + extra)
    weights = view.relative * share
    if data.kernel in ("gaussian", "exponential"):
        # The relative weights stay accurate in the far tails, where the logs do not.
        radii = data.radii(view.u)
        rate = view.u if data.kernel == "gaussian" else view.u / np.where(radii > 0, radii, 1)
        rise = rate * weights[:, None]
    else:
        rise = data.descent(view.u, view.log_others - view.log_scale) * share
    slopes = (rise - weights[:, None] * rise.sum(axis=0)).T
    per_unit = data.scaled(np.eye(data.d, dtype=Wide)) / view.stretch
    sizes = (np.abs(rise) + weights[:, None] * np.abs(rise).sum(axis=0)).T
    maps = np.vstack([weights, per_unit @ slopes])
    return Solution(0, maps, share, np.vstack([weights, np.abs(per_unit) @ sizes]))


def regression(
    X: Any, y: Any, queries: Any = None, *, fill_value: float | None = None, **options: Any
) -> Array:
    """The fitted values: NaN in an empty window and 0 in a trimmed one, or `fill_value`.

    `options` are those of `local_fit`.
    """
    fit = local_fit(X, queries, **options)
    values = fit.weights @ as_rows(y)
    values[fit.degree == EMPTY] = np.nan
    if fill_value is not None:
        values[fit.degree < 0] = fill_value
    return narrow(values).reshape(as_queries(queries, as_rows(X))[1] + np.shape(y)[1:])


def gradient(X: Any, y: Any, queries: Any = None, **options: Any) -> Array:
    """The slopes along the continuous columns, as (m, d), or (m, d, c) for several y columns."""
    fit = local_fit(X, queries, **options)
    slopes = fit.slope_weights @ as_rows(y)
    slopes[fit.degree == EMPTY] = np.nan
    shape = as_queries(queries, as_rows(X))[1]
    return narrow(slopes).reshape((*shape, slopes.shape[1], *np.shape(y)[1:]))


def smoother_weights(X: Any, queries: Any = None, **options: Any) -> Array:
    """The dense (m, n) matrix that turns y into fitted values."""
    return narrow(local_fit(X, queries, **options).weights)


def interval(
    X: Any, y: Any, queries: Any = None, *, degree: int = 0, cluster: Any = None, **window: Any
) -> Interval:
    """The fit of degree max(2, degree + 1), with the variance sum l_i^2 e_i^2.

    e holds the leave-one-out residuals at `degree`; y is one column. With `cluster`, l_i e_i is
    summed within each cluster first. No small-sample factor is applied.
    """
    y = np.asarray(y, dtype=np.float64)
    residuals = y - regression(X, y, degree=degree, leave_one_out=True, **window)
    fit = local_fit(X, queries, degree=max(2, degree + 1), **window)
    scores = np.where(fit.weights != 0, fit.weights * residuals, 0)
    if cluster is not None:
        labels = np.asarray(cluster)
        scores = np.column_stack([scores[:, labels == g].sum(axis=1) for g in np.unique(labels)])
    empty = np.where(fit.degree == EMPTY, np.nan, 0)
    estimate = narrow(fit.weights @ y) + empty
    bias = regression(X, y, queries, degree=degree, **window).ravel() - estimate
    return Interval(estimate, bias, narrow(np.sqrt((scores**2).sum(axis=1))) + empty)
