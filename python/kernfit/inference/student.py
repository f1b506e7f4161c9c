"""Student's t quantiles for a million degrees of freedom at once."""

from functools import lru_cache

import numpy as np
from scipy.special import stdtrit

from kernfit._types import Floats

# The log of a quantile is nearly linear in 1 / dof: this many steps interpolate it to 1e-5.
STEPS = 256


def t_quantile(tail: float, dof: Floats) -> Floats:
    """The value that t exceeds with probability `tail` < 1/2, for each dof >= 1 (or NaN)."""
    logs, slopes = _table(tail)
    place = np.fmin(STEPS / dof, STEPS)
    step = place.astype(np.intp)
    place -= step
    place *= slopes[step]
    place += logs[step]
    return np.exp(place, out=place)


@lru_cache(maxsize=16)
def _table(tail: float) -> tuple[Floats, Floats]:
    with np.errstate(divide="ignore"):
        logs = np.log(np.abs(stdtrit(STEPS / np.arange(STEPS + 1.0), tail)) + 1e-300)
    return logs, np.append(np.diff(logs), 0.0)
