"""Pointwise confidence intervals for a density.

The centre is f_h + gain * (f_h - f_wide), with the estimates at h and at sqrt(2) h. A gain of 1
cancels the bias of order h^2. Near a bound, mirroring leaves a bias of order h, and the gain rises
to cancel that. Categorical columns are not smoothed, since a lambda brings a bias of its own. Nor
are bandwidths adaptive: the bias of the square-root law in the tails is not of order h^2.

The variance is in proportion to the true density f, so the limits are the f that solve
(centre - f)^2 = z^2 variance(f), as in Wilson's interval for a proportion. They are never negative,
and where no observation is near they still allow the density that a few would have made.
"""

import math
from dataclasses import replace
from functools import cache, cached_property

import numpy as np
from scipy.integrate import quad
from scipy.special import gammaincinv, ndtr, ndtri

from kernfit import kernels
from kernfit._engine import Rows
from kernfit._geometry import inside, log_peak
from kernfit._mirror import narrowed
from kernfit._types import Floats
from kernfit.density.estimate import Density
from kernfit.grid import Grid
from kernfit.inference.interval import Interval

_WIDENING = math.sqrt(2)
# Below this many observations in a window, Wilson's lower limit is too high.
_FEW = 6
# Densities are worked out in a unit of 2 to a multiple of this, in which they cannot overflow.
_UNIT_STEP = 256


class Intervals:
    """Gives a density's intervals, and keeps the sums that they need."""

    def __init__(self, density: Density) -> None:
        if density.bounds is not None:
            density = replace(density, window=narrowed(density.window, density.bounds))
        log_one = density.log_factor + log_peak(density.window)
        self._exponent = _UNIT_STEP * round(log_one / math.log(2) / _UNIT_STEP)
        if self._exponent:
            log_unit = self._exponent * math.log(2)
            density = replace(density, log_jacobian=density.log_jacobian + log_unit)
        window = density.window
        self._density = self._narrow = density
        if window.level_weights or window.stretch is not None:
            tables = tuple(np.eye(*table.shape) for table in window.level_weights)
            window = window._replace(level_weights=tables, stretch=None)
            self._narrow = replace(density, window=window)
        self._wide = replace(
            density, window=window._replace(bandwidth=window.bandwidth * _WIDENING)
        )

    def at(self, queries: Rows | Grid, level: float) -> Interval:
        """The intervals, as flat arrays."""
        density = self._density
        narrow, wide = self._narrow.pdf(queries), self._wide.pdf(queries)
        gain, overlap = self._near_bounds(queries)
        centre = np.maximum(narrow + gain * (narrow - wide), 0.0)

        # variance(f) = f * (slope - curve * f). The second term is left out where that is the safe
        # side: with unequal weights, and where it would take over half of the first.
        slope = self._slope(gain) * overlap * self._local_weight(queries, wide)
        curve: float | Floats = 0.0
        if self._squared is None:
            with np.errstate(divide="ignore", over="ignore"):
                curve = np.minimum(1 / density.total_weight, slope / (2 * centre))
        se = np.sqrt(centre) * np.sqrt(slope - curve * centre)
        z = float(ndtri((1 + level) / 2))
        pull = z * z * slope / 2
        far = centre + pull + np.hypot(z * se, pull)
        lower, upper = centre * (centre / far), far / (1 + z * z * curve)
        few = np.flatnonzero((centre > 0) & (centre < _FEW * slope))
        count = centre[few] / np.broadcast_to(slope, centre.shape)[few]
        # Near Poisson's exact limit at one observation, and near Wilson's at `_FEW`.
        poisson = gammaincinv(count * (1 + 1 / _FEW), (1 - level) / 2) / count
        lower[few] = np.minimum(lower[few], centre[few] * poisson)
        if density.sample.d == 0:
            upper = np.minimum(upper, 1.0)
        if density.bounds is not None:
            upper *= inside(_points(queries), density.bounds)
        own = narrow if self._narrow is density else density.pdf(queries)
        # A standard error of 0 would claim certainty where there are merely no data.
        se = np.maximum(se, (upper - lower) / (2 * z))
        arrays = centre, own - centre, se, lower, upper
        with np.errstate(over="ignore"):
            return Interval(*(np.ldexp(array, self._exponent, out=array) for array in arrays))

    def _slope(self, gain: float | Floats) -> float | Floats:
        """The integral of the square of the centre's kernel, over the total weight."""
        density, window, d = self._density, self._density.window, self._density.sample.d
        log_square, cross = _overlaps(window.kernel, d, window.product)
        volume = math.pow(_WIDENING, d)
        shape = (1 + gain) ** 2 - 2 * gain * (1 + gain) * cross + gain**2 / volume
        return shape * math.exp(density.log_factor + log_peak(window) + log_square)

    def _local_weight(self, queries: Rows | Grid, wide: Floats) -> float | Floats:
        """The weighted mean of the weights near each query, by which the variance grows.

        One typical observation joins the mean, and decides it where there are no others.
        """
        if self._squared is None:
            return 1.0
        squared, typical = self._squared
        one = math.exp(self._wide.log_factor + log_peak(self._wide.window))
        return typical * (squared.pdf(queries) + one) / (wide + one)

    @cached_property
    def _squared(self) -> tuple[Density, float] | None:
        """If the weights differ: the wide estimate under their squares, and their weighted mean."""
        weights = self._wide.weights
        if weights is None or np.ptp(weights[weights > 0]) == 0:
            return None
        typical = float(np.average(weights, weights=weights))
        return replace(self._wide, weights=weights**2 / typical), typical

    def _near_bounds(self, queries: Rows | Grid) -> tuple[float | Floats, float | Floats]:
        """The gain, and the factor by which a kernel's overlap with its images adds variance.

        Both treat the kernel as a Gaussian of its variance, which errs toward wider intervals.
        """
        density, window, d = self._density, self._density.window, self._density.sample.d
        if density.bounds is None:
            return 1.0, 1.0
        low, high = density.bounds.T
        points = _points(queries).clip(low, high)
        sd = window.bandwidth * math.sqrt(kernels.get(window.kernel).variance_in(d, window.product))
        t, width = np.minimum(points - low, high - points) / sd, (high - low) / sd

        nearest = np.minimum(t.min(axis=1), 1.0)
        bias, wide_bias = _fold_bias(nearest), _WIDENING * _fold_bias(nearest / _WIDENING)
        gain = np.maximum(bias / (wide_bias - bias), 1.0)

        # Images lie at 2 k width and at 2 t + 2 k width. In a narrow box their sum is an integral.
        t, width = np.minimum(t, 30.0), np.minimum(width, 60.0)
        shifts = (k * width for k in range(-5, 6))
        overlap = sum(np.exp(-(shift**2)) + np.exp(-((t + shift) ** 2)) for shift in shifts)
        overlap = np.where(width < 0.8, 2 * math.sqrt(math.pi) / width, overlap)
        return gain, overlap.prod(axis=1)


def _points(queries: Rows | Grid) -> Floats:
    return queries.nodes() if isinstance(queries, Grid) else queries.points


def _fold_bias(t: Floats) -> Floats:
    """The integral of (u - t) phi(u) over u > t: mirroring's bias at t from a bound, per slope."""
    return np.exp(-t * t / 2) / math.sqrt(2 * math.pi) - t * ndtr(-t)


@cache
def _overlaps(name: str, d: int, product: bool) -> tuple[float, float]:
    """For the kernel k in d columns: log of (k, k) / k(0), and (k, k_wide) / (k, k)."""
    if d == 0:
        return 0.0, 1.0
    if d > 1 and (product or name == "gaussian"):
        log_square, cross = _overlaps(name, 1, False)
        return d * log_square, cross**d
    kernel = kernels.get(name)
    # Without compact support, the integrands peak near r = d / 2 and are gone by 2 d + 40.
    end = min(kernel.support, 2.0 * d + 40)

    def integral(widening: float) -> float:
        def integrand(r: float) -> float:
            return float((r / end) ** (d - 1) * kernel(r) * kernel(r / widening))

        return quad(integrand, 0, end, epsabs=0, epsrel=1e-6, limit=200)[0]

    square = integral(1.0)
    return math.log(square / integral(math.inf)), integral(_WIDENING) / square / _WIDENING**d
