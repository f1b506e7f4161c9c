"""What mirroring makes of a window that is wide for its box."""

import math

import numpy as np

from kernfit._engine import Window
from kernfit._geometry import reach_of
from kernfit._types import Floats

# A Gaussian of this many widths of the box folds to a constant, within 1e-13.
_FLAT_WIDTHS = 2.5


def narrowed(window: Window, bounds: Floats) -> Window:
    """A window that folds to the same density with fewer images."""
    if window.kernel != "gaussian":
        return window
    least = 1.0 if window.stretch is None else window.stretch.min()
    flat = _FLAT_WIDTHS * (bounds[:, 1] - bounds[:, 0]) / least
    return window._replace(bandwidth=np.minimum(window.bandwidth, flat))


def flat_stretch(window: Window, bounds: Floats) -> float:
    """The stretch from which a point's kernel folds to a constant in every column, or infinity."""
    if window.kernel != "gaussian":
        return math.inf
    return float((_FLAT_WIDTHS * (bounds[:, 1] - bounds[:, 0]) / window.bandwidth).max())


def log_crowd(window: Window, bounds: Floats) -> float:
    """The log of a generous count of a point's images that are about equally far from a query."""
    widest = 1.0 if window.stretch is None else window.stretch.max()
    spread = reach_of(window.kernel, 50.0) * widest * window.bandwidth
    return float(np.log(2 + 2 * spread / (bounds[:, 1] - bounds[:, 0])).sum())
