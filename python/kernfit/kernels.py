"""The kernels: each one's function, support, variance and roughness.

A kernel is a one-dimensional density K. In d columns a point's weight is ``K(||u||)``, or with
``product=True`` the product of ``K(u_j)``.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kernfit._types import Floats

__all__ = ["NAMES", "Kernel", "get"]


@dataclass(frozen=True, eq=False)
class Kernel:
    """A symmetric density on the line. Call it on an array to evaluate it.

    Attributes
    ----------
    name : str
        The canonical name.
    support : float
        K is 0 where ``|u| > support``, which is 1 or infinity.

    Examples
    --------
    >>> from kernfit import kernels
    >>> kernels.get("epanechnikov")([0.0, 0.5, 2.0])
    array([0.75  , 0.5625, 0.    ])
    """

    name: str
    support: float
    _profile: Callable[[Floats], Floats] = field(repr=False)
    """K(r) for r in [0, support]."""
    log_moment: Callable[[int, int], float] = field(repr=False)
    """(p, s) to the log of the integral of r^p K(r)^s over r > 0, for s = 1 or 2."""

    def __call__(self, u: ArrayLike) -> Floats:
        radius = np.abs(np.asarray(u, dtype=np.float64))
        with np.errstate(over="ignore", under="ignore"):
            return self._profile(np.minimum(radius, self.support)) * (radius <= self.support)

    def __reduce__(self) -> tuple[Any, ...]:
        return get, (self.name,)

    @property
    def variance(self) -> float:
        """The integral of ``u^2 K(u)``."""
        return self.variance_in(1)

    @property
    def roughness(self) -> float:
        """The integral of ``K(u)^2``."""
        return self.roughness_in(1)

    def log_mass(self, d: int, product: bool = False) -> float:
        """The log of the weight's integral over d columns, by which a density is divided."""
        return 0.0 if product or d <= 1 else _log_radial_integral(self, d, 0, 1)

    def variance_in(self, d: int, product: bool = False) -> float:
        """The variance along each axis of the kernel in d columns, scaled to integrate to 1."""
        d = 1 if product else max(d, 1)
        return math.exp(_log_radial_integral(self, d, 2, 1) - self.log_mass(d)) / d

    def roughness_in(self, d: int, product: bool = False) -> float:
        """The integral of the square of the kernel in d columns, scaled to integrate to 1."""
        with np.errstate(over="ignore", under="ignore"):
            return float(np.exp(self._log_roughness(d, product)))

    def gaussian_ratio(self, d: int = 1, product: bool = False) -> float:
        """This kernel's asymptotically best bandwidth in d columns, over the Gaussian's."""
        if self.name == "gaussian":
            return 1.0
        excess = self._log_roughness(d, product) + d / 2 * math.log(4 * math.pi)
        return math.exp((excess - 2 * math.log(self.variance_in(d, product))) / (d + 4))

    def _log_roughness(self, d: int, product: bool) -> float:
        if product or d <= 1:
            return d * _log_radial_integral(self, 1, 0, 2)
        return _log_radial_integral(self, d, 0, 2) - 2 * self.log_mass(d)


@cache
def _log_radial_integral(kernel: Kernel, d: int, p: int, s: int) -> float:
    """The log of the integral of ||u||^p K(||u||)^s over d columns."""
    log_sphere = math.log(2) + d / 2 * math.log(math.pi) - math.lgamma(d / 2)
    return log_sphere + kernel.log_moment(d - 1 + p, s)


def _polynomial(name: str, peak: float, a: int, b: int) -> Kernel:
    """peak * (1 - |u|^a)^b, whose moments are beta functions."""

    def log_moment(p: int, s: int) -> float:
        factors = (a * j / (p + 1 + a * j) for j in range(1, b * s + 1))
        return math.log(peak**s / (p + 1) * math.prod(factors))

    return Kernel(name, 1.0, lambda r: peak * (1 - r**a) ** b, log_moment)


def _stretched_exponential(name: str, peak: float, a: int) -> Kernel:
    """peak * exp(-|u|^a / a), whose moments are gamma functions."""

    def log_moment(p: int, s: int) -> float:
        shape = (p + 1) / a
        return math.log(peak**s / a) + math.lgamma(shape) + shape * math.log(a / s)

    return Kernel(name, math.inf, lambda r: peak * np.exp(-(r**a) / a), log_moment)


def _cosine_log_moment(p: int, s: int) -> float:
    """Integrates the Taylor series in t = 1 - r of sin(pi t / 2), or of (1 - cos(pi t)) / 2."""
    rate = s * math.pi / 2
    term, total = 1 / (p + 1), 0.0
    for j in range(1, 40):
        term *= rate / (p + 1 + j)
        if j % 2 == s % 2:
            total += term * (-1) ** ((j - 1) // 2)
    return math.log((math.pi / 4) ** s * total / s)


_KERNELS = (
    _stretched_exponential("gaussian", 1 / math.sqrt(2 * math.pi), 2),
    _polynomial("epanechnikov", 3 / 4, 2, 1),
    _polynomial("biweight", 15 / 16, 2, 2),
    _polynomial("triweight", 35 / 32, 2, 3),
    _polynomial("tricube", 70 / 81, 3, 3),
    _polynomial("triangular", 1.0, 1, 1),
    # As a sine, it is exactly 0 at the edge.
    Kernel("cosine", 1.0, lambda r: np.pi / 4 * np.sin(np.pi / 2 * (1 - r)), _cosine_log_moment),
    _polynomial("uniform", 1 / 2, 1, 0),
    _stretched_exponential("exponential", 1 / 2, 1),
)

NAMES = tuple(kernel.name for kernel in _KERNELS)
"""The canonical names."""

_BY_NAME = {kernel.name: kernel for kernel in _KERNELS}
_BY_NAME |= {"tophat": _BY_NAME["uniform"], "linear": _BY_NAME["triangular"]}


def get(name: str) -> Kernel:
    """The kernel of that name.

    Parameters
    ----------
    name : str
        One of `NAMES` in any letter case, or scikit-learn's "tophat" or "linear".

    Returns
    -------
    Kernel
    """
    kernel = _BY_NAME.get(name.lower()) if isinstance(name, str) else None
    if kernel is None:
        raise ValueError(f"kernel is {name!r}; pass one of {', '.join(map(repr, NAMES))}")
    return kernel
