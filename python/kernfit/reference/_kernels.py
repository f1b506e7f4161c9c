"""The kernels, written out. Their integrals come from quadrature."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from kernfit.reference._arrays import Array, Wide

Curve = Callable[[Array], Array]

# For r in [0, 1]: K(r) and -K'(r).
COMPACT: dict[str, tuple[Curve, Curve]] = {
    "epanechnikov": (lambda r: 3 / 4 * (1 - r * r), lambda r: 3 / 2 * r),
    "biweight": (lambda r: 15 / 16 * (1 - r * r) ** 2, lambda r: 15 / 4 * r * (1 - r * r)),
    "triweight": (lambda r: 35 / 32 * (1 - r * r) ** 3, lambda r: 105 / 16 * r * (1 - r * r) ** 2),
    "tricube": (lambda r: 70 / 81 * (1 - r**3) ** 3, lambda r: 70 / 9 * r * r * (1 - r**3) ** 2),
    "triangular": (lambda r: 1 - r, np.ones_like),
    "cosine": (
        lambda r: np.pi / 4 * np.sin(np.pi / 2 * (1 - r)),
        lambda r: np.pi**2 / 8 * np.sin(np.pi / 2 * r),
    ),
    "uniform": (lambda r: np.full_like(r, 1 / 2), np.zeros_like),
}


def canonical(name: str) -> str:
    """The name without aliases or capitals."""
    return {"tophat": "uniform", "linear": "triangular"}.get(name.lower(), name.lower())


def reach(name: str) -> float:
    """The radius beyond which the kernel is below 1e-20 of its peak."""
    return {"gaussian": 10.0, "exponential": 48.0}.get(name, 1.0)


def log_profile(name: str, r: Array) -> Array:
    """log K(r), for r >= 0."""
    if name == "gaussian":
        return np.asarray(-r * r / 2 - math.log(2 * math.pi) / 2)
    if name == "exponential":
        return -r - math.log(2)
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(COMPACT[name][0](np.minimum(r, 1)) * (r <= 1)))


def log_descent(name: str, r: Array) -> Array:
    """log -K'(r), for r >= 0. At a corner the derivative counts as 0."""
    with np.errstate(divide="ignore"):
        if name in COMPACT:
            return np.asarray(np.log(COMPACT[name][1](np.minimum(r, 1)) * ((r > 0) & (r < 1))))
        return np.asarray(log_profile(name, r) + np.log(r if name == "gaussian" else r > 0))


def tail(name: str, r: Array) -> Array:
    """The integral of K from r >= 0 to infinity."""
    if name == "gaussian":
        erfc = np.vectorize(math.erfc, otypes=[float])
        return np.asarray(erfc(np.minimum(r, 50).astype(float) / math.sqrt(2)) / 2)
    if name == "exponential":
        return np.asarray(np.exp(-r) / 2)
    nodes, weights = quadrature(12)
    start = np.minimum(r, 1)[..., None]
    heights = COMPACT[name][0](start + (1 - start) * nodes)
    return np.asarray(((1 - start) * heights) @ weights)


@cache
def quadrature(count: int) -> tuple[Array, Array]:
    """Gauss-Legendre nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return (nodes.astype(Wide) + 1) / 2, weights.astype(Wide) / 2


def log_mass(name: str, d: int, product: bool) -> float:
    """The log of the integral of a point's weight over d columns."""
    if product or d <= 1:
        return 0.0
    if name == "gaussian":
        return (d - 1) / 2 * math.log(2 * math.pi)
    log_sphere = math.log(2) + d / 2 * math.log(math.pi) - math.lgamma(d / 2)
    if name == "exponential":
        return log_sphere + math.lgamma(d) - math.log(2)
    r, weights = quadrature(d // 2 + 12)
    return log_sphere + math.log((r ** (d - 1) * COMPACT[name][0](r)) @ weights)
