"""Student's t quantiles for a million degrees of freedom at once."""

from functools import lru_cache

import numpy as np
from scipy.special import stdtrit

from kernfit._types import Floats

# A quantile is smooth in 1 / dof: this many steps interpolate it to 1e-4.
STEPS = 1024


def t_quantile(tail: float, inverse_dof: Floats, out: Floats | None = None) -> Floats:
    """The value that t exceeds with probability `tail` < 1/2, for each 1 / dof in [0, 1]."""
    table = _table(tail)
    # In a large sample nearly all lie within the first step, and need no look-up.
    few = np.nonzero(inverse_dof > 1 / STEPS)
    looked_up = np.interp(STEPS * inverse_dof[few], np.arange(STEPS + 1), table)
    quantiles: Floats = np.multiply(inverse_dof, STEPS * (table[1] - table[0]), out=out)
    quantiles += table[0]
    quantiles[few] = looked_up
    return quantiles


@lru_cache(maxsize=16)
def _table(tail: float) -> Floats:
    with np.errstate(divide="ignore"):
        quantiles: Floats = np.abs(stdtrit(STEPS / np.arange(STEPS + 1.0), tail))
    return quantiles
