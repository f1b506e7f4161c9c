"""The bandwidths that balance asymptotic bias and variance."""

import math

import numpy as np
from scipy import optimize

from kernfit._types import Floats


def balance(bias: Floats, variance: float, most: Floats) -> Floats:
    """The t <= `most` that minimises (t^2)' bias (t^2) + variance / prod(t), for bias >= 0.

    The answer should be within a few powers of ten of 1.
    """
    if len(bias) == 1:
        best = (variance / (4 * bias[0, 0])) ** 0.2 if bias[0, 0] > 0 else math.inf
        return np.minimum(best, most)

    def log_error(log_t: Floats) -> tuple[float, Floats]:
        squares = np.exp(2 * log_t)
        parts, noise = squares * (bias @ squares), variance * math.exp(-log_t.sum())
        error = max(parts.sum(), 0.0) + noise
        return math.log(error), (4 * parts - noise) / error

    if variance == 0:
        return np.zeros(len(bias)) if bias.any() else most
    highest = np.log(most)
    found = optimize.minimize(
        log_error,
        np.minimum(0.0, highest),
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(np.minimum(0.0, highest) - 10, highest),
        options={"ftol": 1e-14, "gtol": 1e-8},
    )
    return np.where(found.x < highest, np.exp(found.x), most)
