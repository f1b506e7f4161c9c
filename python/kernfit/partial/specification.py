"""Whether a polynomial g would do: the wild-bootstrap test of Härdle and Mammen.

Their statistic compares the kernel fit with the smooth of the parametric fit. The smoother is
linear, so that difference is the smooth of the parametric residuals. Dividing by the residuals'
variance makes up for the shrinking that a second least-squares fit brings to each draw.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import orth

from kernfit import kernels
from kernfit._checks import as_integer
from kernfit._engine import Own, Sample, exponents
from kernfit._types import Floats, Ints
from kernfit.inference.interval import as_generator
from kernfit.partial.smoothing import floored_fit
from kernfit.smoother import Smoother

MAX_DEGREE = 10
MAX_TERMS = 500
MAX_DRAWS = 1_000_000
# Draws go through the engine together, as y columns, up to this many numbers at a time.
BATCH_SIZE = 2**22
# The statistic is only ranked among its draws.
RTOL = 1e-6
# Other levels weigh enough to steady small cells, and too little to hide a cell's own shape.
RULE_LAMBDA = 0.1
# Beside y, residuals smaller than this are rounding.
EXACT_FIT = 1e-12


@dataclass(frozen=True)
class PolynomialTest:
    """The outcome of `PartiallyLinear.polynomial_test`.

    Attributes
    ----------
    statistic : float
        The mean square of the polynomial model's smoothed residuals, over that of the residuals.
    pvalue : float
        Small if a polynomial of this degree does not describe g. At least 1 / (draws + 1).
    degree, draws : int
        As requested.
    """

    statistic: float
    pvalue: float
    degree: int
    draws: int


def rule_bandwidth(smoother: Smoother, n_effective: float) -> tuple[Floats, Floats]:
    """h and lambdas from z alone. One tuned on y would follow the noise that the test ranks."""
    sample, window = smoother.sample, smoother.window
    ratio = kernels.get(window.kernel).gaussian_ratio(sample.d, window.product)
    h = _standardised(sample, smoother.weights)[1] * ratio * n_effective ** (-1 / (sample.d + 4))
    return h, np.full(len(window.level_weights), RULE_LAMBDA)


def polynomial_test(
    smoother: Smoother, cluster: Ints | None, degree: Any, draws: Any, random_state: Any
) -> PolynomialTest:
    """The test in the window of `smoother`, whose y is [X, y]."""
    degree = as_integer(degree, "degree", 0, MAX_DEGREE)
    draws = as_integer(draws, "draws", 1, MAX_DRAWS)
    rng = as_generator(random_state)
    n = smoother.sample.n
    root = np.ones((n, 1)) if smoother.weights is None else np.sqrt(smoother.weights)[:, None]
    basis = _null_basis(smoother, degree, root)
    target = smoother.y[:, -1:] * root
    observed = target - basis @ (basis.T @ target)
    size = np.linalg.norm(observed)
    if size <= EXACT_FIT * np.linalg.norm(target):
        return PolynomialTest(0.0, 1.0, degree, draws)
    observed *= math.sqrt(n) / size
    local_mean = smoother.with_(degree=0, ridge=0.0, trim=None, rtol=max(smoother.rtol, RTOL))

    statistic = _statistics(local_mean, observed, root)[0]
    if statistic <= (10 * RTOL) ** 2:  # as when the polynomial has a term for each value of z
        return PolynomialTest(0.0, 1.0, degree, draws)
    units, step = n if cluster is None else int(cluster.max()) + 1, max(1, BATCH_SIZE // n)
    as_large = 0
    for start in range(0, draws, step):
        flips = rng.integers(2, size=(units, min(step, draws - start)), dtype=bool)
        drawn = np.where(flips if cluster is None else flips[cluster], observed, -observed)
        drawn -= basis @ (basis.T @ drawn)
        # With few clusters, some draws are the data themselves, up to the engine's error.
        threshold = statistic * (1 - 10 * RTOL)
        as_large += int(np.count_nonzero(~(_statistics(local_mean, drawn, root) < threshold)))
    return PolynomialTest(float(statistic), (as_large + 1) / (draws + 1), degree, draws)


def _statistics(smoother: Smoother, weighted: Floats, root: Floats) -> Floats:
    """One per column of residuals, which come multiplied by `root` and have a size near 1."""
    residuals = np.divide(weighted, root, out=np.zeros_like(weighted), where=root > 0)
    fit = floored_fit(smoother.with_(y=residuals), np.ones(residuals.shape[1])).at(Own())
    smooth = fit.value
    smooth[fit.degree < 0] = 0.0  # only a row of weight 0 can have an empty window
    smooth *= root
    ratio: Floats = np.einsum("ij,ij->j", smooth, smooth) / np.einsum(
        "ij,ij->j", weighted, weighted
    )
    return ratio


def _null_basis(smoother: Smoother, degree: int, root: Floats) -> Floats:
    """An orthonormal basis of X, the polynomials in z and its levels' indicators, weighted."""
    sample = smoother.sample
    counts = [table.shape[1] for table in smoother.window.level_weights]
    terms = math.comb(sample.d + degree, degree) + sum(counts) - len(counts)
    limit = min(MAX_TERMS, np.count_nonzero(root) - smoother.y.shape[1])
    if terms > limit:
        raise ValueError(
            f"degree is {degree}, which gives g {terms:,} terms, past the limit of {limit} for "
            "these data; pass a lower degree, or merge levels"
        )
    z = _standardised(sample, smoother.weights)[0]
    powers = exponents(sample.d, degree) if sample.d else [0]
    parts = [smoother.y[:, :-1], *(np.prod(z**a, axis=1) for a in powers)]
    if sample.codes is not None:
        parts += [
            c[:, None] == np.arange(1, k) for c, k in zip(sample.codes.T, counts, strict=True)
        ]
    design = np.column_stack(parts) * root
    size = np.linalg.norm(design, axis=0)
    basis: Floats = orth(design / np.where(size > 0, size, 1.0))
    return basis


def _standardised(sample: Sample, weights: Floats | None) -> tuple[Floats, Floats]:
    """The continuous columns with mean 0 and variance 1, and their standard deviations."""
    width = np.where(sample.high > sample.low, sample.high - sample.low, 1.0)
    z = (sample.points - sample.low) / width
    share = np.full(sample.n, 1 / sample.n) if weights is None else weights / weights.sum()
    z -= share @ z
    spread = np.sqrt(share @ z**2)
    spread[spread == 0] = 1.0
    return z / spread, spread * width
