"""Student's t quantiles for a million degrees of freedom at once."""

from functools import lru_cache

import numpy as np
from scipy.special import stdtrit

from kernfit._types import Floats

# A quantile is smooth in 1 / dof: this many steps interpolate it to 1e-4.
STEPS = 1024
# This many numbers stay in the cache between passes.
BLOCK = 8192


def t_quantile(tail: float, dof: Floats, out: Floats | None = None) -> Floats:
    """The value that t exceeds with probability `tail` < 1/2, for each dof >= 1 (or NaN)."""
    intercepts, slopes = _table(tail)
    quantiles = np.empty(dof.shape) if out is None else out
    for start in range(0, len(dof), BLOCK):
        block = slice(start, start + BLOCK)
        place = np.divide(STEPS, dof[block], out=quantiles[block])
        step = np.fmin(place, STEPS, out=place).astype(np.intp)
        place *= slopes.take(step)
        place += intercepts.take(step)
    return quantiles


@lru_cache(maxsize=16)
def _table(tail: float) -> tuple[Floats, Floats]:
    with np.errstate(divide="ignore"):
        quantiles = np.abs(stdtrit(STEPS / np.arange(STEPS + 1.0), tail))
    slopes = np.append(np.diff(quantiles), 0.0)
    return quantiles - slopes * np.arange(STEPS + 1), slopes
