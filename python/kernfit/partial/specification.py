"""Whether a polynomial g would do: the wild-bootstrap test of Härdle and Mammen.

Their statistic compares the kernel fit with the smooth of the parametric fit. The smoother is
linear, so that difference is the smooth of the parametric residuals. Dividing by the residuals'
variance makes up for the shrinking that a second least-squares fit brings to each draw.

Rows, or clusters, are dealt at random into groups whose signs flip together. The statistic is then
a ratio of two quadratic forms in the groups' signs, so draws need no pass over the rows. Groups are
as independent as their members, which keeps the size; the power loses only the pairs of rows that
share a group.
"""

import math
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import qr

from kernfit import kernels
from kernfit._checks import as_integer
from kernfit._engine import Own, Sample, Sums, exponents, serial_blas
from kernfit._geometry import bulk_spread
from kernfit._slices import slices
from kernfit._types import Floats, Ints
from kernfit.inference.interval import as_generator
from kernfit.smoother import Smoother

MAX_DEGREE = 10
MAX_TERMS = 500
MAX_DRAWS = 1_000_000
GROUPS = 128
# Draws are compared with the data at this many rows for each degree of freedom of the smoother.
QUERIES_PER_DOF, MIN_QUERIES = 64, 8192
# Temporaries hold this many numbers.
BATCH_SIZE = 2**21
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
    caps = [bulk_spread(column, smoother.weights) or np.inf for column in sample.points.T]
    spread = np.minimum(_standardised(sample, smoother.weights)[1], caps)
    h = spread * ratio * n_effective ** (-1 / (sample.d + 4))
    return h, np.full(len(window.level_weights), RULE_LAMBDA)


@serial_blas()
def polynomial_test(
    smoother: Smoother, cluster: Ints | None, degree: Any, draws: Any, random_state: Any
) -> PolynomialTest:
    """The test in the window of `smoother`, whose y is [X, y]."""
    degree = as_integer(degree, "degree", 0, MAX_DEGREE)
    draws = as_integer(draws, "draws", 1, MAX_DRAWS)
    rng = as_generator(random_state)
    n = smoother.sample.n
    root = np.ones(n) if smoother.weights is None else np.sqrt(smoother.weights)
    basis = _null_basis(smoother, degree, root)
    weighted = smoother.y[:, -1] * root
    whole = np.linalg.norm(weighted)
    weighted -= basis @ (weighted @ basis)
    size = np.linalg.norm(weighted)
    if size <= EXACT_FIT * whole:
        return PolynomialTest(0.0, 1.0, degree, draws)
    weighted *= math.sqrt(n) / size
    local_mean = smoother.with_(degree=0, ridge=0.0, trim=None, rtol=max(smoother.rtol, RTOL))
    statistic, points = _observed(local_mean, weighted, root, rng)
    if statistic <= (10 * RTOL) ** 2:  # as when the polynomial has a term for each value of z
        return PolynomialTest(0.0, 1.0, degree, draws)

    groups = _groups(n, cluster, rng)
    explained = np.array([weighted[rows] @ basis[rows] for rows in groups])
    squares = [weighted[rows] @ weighted[rows] for rows in groups]
    denominator = np.diag(squares) - explained @ explained.T
    numerator = np.zeros_like(denominator)
    basis *= root[:, None]
    weighted *= root
    for some in slices(len(points.rows), BATCH_SIZE // len(groups)):
        at = _Points(points.rows[some], points.mass[some], points.weights[some])
        smooths = _group_smooths(local_mean, at, groups, weighted, basis, explained)
        numerator += smooths.T @ smooths
    # With few clusters, some draws are the data themselves, up to rounding.
    excess = numerator - (1 - RTOL) * numerator.sum() / denominator.sum() * denominator
    as_large = 0
    for some in slices(draws, BATCH_SIZE // len(groups)):
        signs = rng.choice([-1.0, 1.0], (some.stop - some.start, len(groups)))
        as_large += int(np.count_nonzero(np.einsum("ij,ij->i", signs @ excess, signs) >= 0))
    return PolynomialTest(statistic, (as_large + 1) / (draws + 1), degree, draws)


class _Points(NamedTuple):
    """The rows at which draws are compared with the data."""

    rows: Ints
    mass: Floats
    """Their kernel sums."""
    weights: Floats
    """Their own weights, over their chance of being chosen."""


def _observed(
    local_mean: Smoother, weighted: Floats, root: Floats, rng: np.random.Generator
) -> tuple[float, _Points]:
    """The statistic, and rows drawn in proportion to their hat values, as many to each window.

    `weighted` is the residuals times `root`, with a mean square of 1.
    """
    residuals = np.divide(weighted, root, out=np.zeros_like(root), where=root > 0)[:, None]
    fit = local_mean.with_(y=residuals).new_fit(np.ones(1)).at(Own(), details=True)
    # Only a row of weight 0 can have an empty window.
    smooth, chance, weights = fit.value[:, 0], fit.leverage, root**2
    smooth[weights == 0] = chance[weights == 0] = 0.0
    chance *= weights
    chance *= max(QUERIES_PER_DOF, MIN_QUERIES / chance.sum())
    rows = np.flatnonzero(rng.random(len(root)) < chance)
    points = _Points(rows, np.exp(fit.log_mass[rows]), weights[rows] / chance[rows].clip(max=1.0))
    return float(weights @ smooth**2 / len(root)), points


def _groups(n: int, cluster: Ints | None, rng: np.random.Generator) -> list[Ints]:
    """The rows of each group."""
    units = n if cluster is None else int(cluster.max()) + 1
    labels = rng.permutation(np.resize(np.arange(GROUPS, dtype=np.uint8), units))
    labels = labels if cluster is None else labels[cluster]
    groups = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels)))
    return [rows for rows in groups if len(rows)]


def _group_smooths(
    local_mean: Smoother,
    at: _Points,
    groups: list[Ints],
    residuals: Floats,
    basis: Floats,
    explained: Floats,
) -> Floats:
    """Per point and group, the smooth of the group's residuals less their least-squares fit.

    `residuals` and `basis` are multiplied by the weights, and `explained` holds the coefficients.
    """
    sample, window = local_mean.sample, local_mean.window

    def sums(sources: Sample, values: Floats, size: float) -> Floats:
        atol = local_mean.rtol * at.mass.min() * size
        values = np.ascontiguousarray(values)
        return Sums(sources, window, values, rtol=local_mean.rtol, atol=atol).at(queries)

    queries, smooths = sample.rows.take(at.rows), np.empty((len(at.rows), len(groups)))
    for g, rows in enumerate(groups):
        members = sample.with_rows(*sample.rows.take(rows))
        smooths[:, g] = sums(members, residuals[rows, None], 1 / len(groups))[:, 0]
    for terms in slices(basis.shape[1], BATCH_SIZE // sample.n):
        smooths -= sums(sample, basis[:, terms], 1 / math.sqrt(sample.n)) @ explained[:, terms].T
    smooths *= (np.sqrt(at.weights) / at.mass)[:, None]
    return smooths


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
    levels = () if sample.codes is None else zip(sample.codes.T, counts, strict=True)
    columns = chain(
        smoother.y.T[:-1],
        (np.prod(z**a, axis=1) for a in powers),
        (codes == level for codes, k in levels for level in range(1, k)),
    )
    design = np.empty((sample.n, smoother.y.shape[1] - 1 + terms), order="F")
    for target, column in zip(design.T, columns, strict=True):
        np.multiply(column, root, out=target)
        target /= np.linalg.norm(target) or 1.0
    basis, triangle, _ = qr(design, overwrite_a=True, mode="economic", pivoting=True)
    rank = np.count_nonzero(np.abs(triangle.diagonal()) > sample.n * np.finfo(float).eps)
    return np.asarray(basis[:, :rank])


def _standardised(sample: Sample, weights: Floats | None) -> tuple[Floats, Floats]:
    """The continuous columns with mean 0 and variance 1, and their standard deviations."""
    width = np.where(sample.high > sample.low, sample.high - sample.low, 1.0)
    z = (sample.points - sample.low) / width
    share = np.full(sample.n, 1 / sample.n) if weights is None else weights / weights.sum()
    z -= share @ z
    spread = np.sqrt(share @ z**2)
    spread[spread == 0] = 1.0
    return z / spread, spread * width
