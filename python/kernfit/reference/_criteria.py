"""The criteria that bandwidth selectors optimise."""

import itertools
from typing import Any

import numpy as np

from kernfit.reference import _kernels
from kernfit.reference._arrays import Array, as_rows, narrow, relative_weights
from kernfit.reference._density import continuous_limits, log_pdf, pdf, reflections
from kernfit.reference._regression import local_fit, regression
from kernfit.reference._window import Window


def cv(X: Any, y: Any, **options: Any) -> float:
    """The mean squared leave-one-out residual, over y's columns; NaN if a window is empty."""
    residuals = as_rows(y) - regression(X, as_rows(y), leave_one_out=True, **options)
    return _mean((residuals**2).mean(axis=1), options)


def aicc(X: Any, y: Any, **options: Any) -> float:
    """The corrected Akaike criterion, log(mean squared residual) + (n + t) / (n - t - 2).

    t is the smoother's trace, and n counts the rows of positive weight. Infinite if t + 2 >= n.
    """
    smoother = local_fit(X, **options).weights
    residuals = narrow(as_rows(y) - smoother @ as_rows(y))
    n = np.count_nonzero(relative_weights(options.get("sample_weight"), len(residuals)))
    trace = smoother.trace()
    if trace + 2 >= n:
        return np.inf
    variance = _mean((residuals**2).mean(axis=1), options)
    return float(np.log(variance) + (n + trace) / (n - trace - 2))


def likelihood_cv(X: Any, **options: Any) -> float:
    """The mean leave-one-out log density. Larger is better."""
    return _mean(log_pdf(X, leave_one_out=True, **options), options)


def lscv(X: Any, *, bounds: Any = None, **window: Any) -> float:
    """The integral of the squared density, minus twice the mean leave-one-out density.

    For a radial kernel other than the Gaussian in several columns, the integral is a midpoint sum
    with about three correct digits.
    """
    data = Window(X, density=True, **window)
    limits = continuous_limits(data, bounds)
    if data.d <= 1 or data.product or data.kernel == "gaussian":
        integral = _separable_integral(data, limits)
    else:
        nodes, volume = _midpoints(data, limits)
        integral = float((pdf(X, nodes, bounds=bounds, **window) ** 2).sum() * volume)
    return integral - 2 * _mean(pdf(X, bounds=bounds, leave_one_out=True, **window), window)


def _mean(terms: Array, options: dict[str, Any]) -> float:
    weights = relative_weights(options.get("sample_weight"), len(terms))
    return float(np.average(terms[weights > 0], weights=weights[weights > 0]))


def _separable_integral(data: Window, limits: Array) -> float:
    """The integral of each pair of observations' bumps is a product over the columns."""
    overlap = np.ones((data.n, data.n))
    for column, h, (low, high) in zip(data.points.T, data.h, limits, strict=True):
        overlap *= _column_overlap(data.kernel, column / h, low / h, high / h) / h
    for j in data.kinds:
        bumps = narrow([data.level_weights(j, level) for level in np.unique(data.rows[:, j])])
        overlap *= bumps.T @ bumps
    shares = data.weights / data.weights.sum()
    return float(shares @ overlap @ shares)


def _column_overlap(kernel: str, column: Array, low: float, high: float) -> Array:
    """Quadrature between the points where a bump has a corner, in pieces no longer than h."""
    reach = _kernels.reach(kernel)
    images = np.array(reflections(column, low, high, reach))
    if kernel in _kernels.COMPACT:
        cuts = images.reshape(-1, 1) + np.array([-1, 0, 1])
    else:
        cuts = np.round(images.reshape(-1, 1)) + np.arange(-reach, reach + 1)
        cuts = np.append(cuts, images) if kernel == "exponential" else cuts
    cuts = np.unique(cuts.clip(low, high))
    overlap = np.zeros((len(column), len(column)))
    for node, weight in zip(*map(narrow, _kernels.quadrature(12)), strict=True):
        at = (cuts[:-1] + node * np.diff(cuts))[:, None]
        bumps = sum(np.exp(_kernels.log_profile(kernel, np.abs(image - at))) for image in images)
        overlap += np.transpose(bumps) * (weight * np.diff(cuts)) @ bumps
    return overlap


def _midpoints(data: Window, limits: Array) -> tuple[Array, float]:
    """A lattice over the density's support and all levels, with the volume of a cell."""
    axes = {j: np.unique(data.rows[:, j]) for j in data.kinds}
    volume = 1.0
    for j, h, (low, high) in zip(data.continuous, data.h, limits, strict=True):
        margin = h * min(_kernels.reach(data.kernel), 6)
        start = max(data.rows[:, j].min() - margin, low)
        length = min(data.rows[:, j].max() + margin, high) - start
        count = int(np.ceil(10 * length / h))
        axes[j] = start + (np.arange(count) + 0.5) * length / count
        volume *= length / count
    return np.array(list(itertools.product(*(axes[j] for j in sorted(axes))))), volume
