"""The classical interval: a bandwidth small enough to hide the bias, and the limiting variance."""

import math

import numpy as np

from kernfit import kernels
from kernfit._engine import Fit, Queries, Sums
from kernfit._types import Floats
from kernfit.inference.kept import kept
from kernfit.inference.residuals import scaled_variance
from kernfit.smoother import Smoother

# The limiting variance says nothing about a window with fewer effective observations than this.
FEWEST_POINTS = 3


def undersmoothed(smoother: Smoother) -> Smoother:
    """The model's fit with h times n^(-1 / (2 (d + 4))), for the effective sample size n."""

    def build() -> Smoother:
        window, weights, d = smoother.window, smoother.weights, smoother.sample.d
        n = smoother.sample.n if weights is None else weights.sum() ** 2 / (weights**2).sum()
        factor = n ** (-1 / (2 * (d + 4)))
        if window.neighbors is None:
            window = window._replace(bandwidth=window.bandwidth * factor)
        else:
            window = window._replace(neighbors=math.ceil(window.neighbors * factor**d))
        return smoother.with_(window=window, ridge=0.0)

    return kept(smoother, "undersmoothed", build)


def limiting_variance(smoother: Smoother, queries: Queries, fit: Fit) -> Floats:
    """(m, c): the asymptotic variance of the undersmoothed `fit`, on the residuals' scale."""
    factor = _variance_factor(undersmoothed(smoother), queries, fit)
    factor[factor * FEWEST_POINTS > 1] = np.nan
    return scaled_variance(smoother, queries) * factor[:, None]


def _variance_factor(smoother: Smoother, queries: Queries, fit: Fit) -> Floats:
    """(m,): R / (n h^d f(x)), which times sigma^2(x) is the asymptotic variance.

    n h^d f(x) is the kernel sum over the kernel's mass. Sample weights and level weights v
    multiply the factor by sum K v^2 / sum K v, the local form of the effective sample size.
    """
    window, weights, d = smoother.window, smoother.weights, smoother.sample.d
    kernel = kernels.get(window.kernel)
    log_factor = kernel.log_mass(d, window.product) - fit.log_mass
    if weights is not None or window.level_weights:

        def build() -> Sums:
            tables = tuple(table**2 for table in window.level_weights)
            squares = None if weights is None else weights**2
            squared = window._replace(level_weights=tables)
            return Sums(smoother.sample, squared, weights=squares, rtol=smoother.rtol, reused=True)

        log_factor += kept(smoother, "squared weights", build).log_at(queries)[:, 0] - fit.log_mass
    roughness = equivalent_roughness(kernel, d, window.product, smoother.degree)
    factor: Floats = np.exp(log_factor + np.log(roughness))
    return factor


def equivalent_roughness(kernel: kernels.Kernel, d: int, product: bool, degree: int) -> float:
    """The integral of the squared equivalent kernel in d columns, for degrees 0 to 3.

    By symmetry the odd terms drop out, and at degrees 2 and 3 the equivalent kernel is K times
    the a + b s, with s = ||u||^2, that keeps the mass at 1 and makes the mean of s zero.
    """
    if d == 0:
        return 1.0
    roughness = kernel.roughness_in(d, product)
    if degree < 2:
        return roughness
    first, second = _radius_moments(kernel, d, product, 1)
    a, b = second / (second - first**2), -first / (second - first**2)
    first, second = _radius_moments(kernel, d, product, 2)
    return roughness * (a * a + 2 * a * b * first + b * b * second)


def _radius_moments(
    kernel: kernels.Kernel, d: int, product: bool, power: int
) -> tuple[float, float]:
    """The means of ||u||^2 and ||u||^4 under the density proportional to the kernel's power."""
    offset = 0 if product else d - 1
    mass, first, second = (kernel.log_moment(offset + p, power) for p in (0, 2, 4))
    first, second = math.exp(first - mass), math.exp(second - mass)
    return (d * first, d * second + d * (d - 1) * first**2) if product else (first, second)
