"""Plug-in density bandwidths, from kernel estimates of the integrals of squared derivatives.

The rules are those of Sheather and Jones (1991) and, in several columns, the diagonal plug-in of
Wand and Jones (1994) with one pilot for all columns. Everything is for the Gaussian kernel, in
units of the columns' robust standard deviations.
"""

import math
from functools import cache
from itertools import product

import numpy as np
from numpy.polynomial import hermite_e
from scipy import optimize

from kernfit._engine import Own, Sums, Window, exponents
from kernfit._mirror import images
from kernfit._types import Floats
from kernfit.bandwidth.amise import balance
from kernfit.bandwidth.columns import robust_deviations
from kernfit.bandwidth.design import Design
from kernfit.bandwidth.rows import subset

MOST_COLUMNS = 6
"""The plug-in's moments grow as d^4, so beyond this it gives way to the normal reference."""

# The integrals come from at most this many rows, in two columns and in more.
_ROWS_2D, _ROWS_BEYOND = 30_000, 2000
# One column of more rows than this is first counted into cells, this many to a usual bandwidth.
_CELLS_FROM_ROWS, _CELLS_PER_BANDWIDTH, _MOST_CELLS = 20_000, 200, 2**17
# On rounded data, a pilot below this many steps sees the rounding as structure, and a bandwidth
# below the second number shows it.
_LEAST_PILOT, _LEAST_BANDWIDTH = 1.25, 0.5
# Mirror images beyond this many pilots add less than 1e-6 to a sixth derivative.
_REACH = 7.0


def normal_reference(design: Design) -> Floats:
    """The best Gaussian bandwidth if the columns were independent and normal."""
    h = robust_deviations(design.problem) * _normal_rate(design)
    return np.maximum(h, _LEAST_BANDWIDTH * _steps(design))


def plug_in(design: Design, bounds: Floats | None) -> Floats:
    """The direct plug-in: two stages in one or two columns, one stage in more."""
    d = design.d
    if d > MOST_COLUMNS:
        return normal_reference(design)
    h = _plug_in(design, _Integrals(design, bounds, robust_deviations(design.problem)))
    if d == 1:
        return h
    # One pilot cannot suit a smooth column and a detailed one, until their units allow for that.
    return _plug_in(design, _Integrals(design, bounds, h / _normal_rate(design)))


def _plug_in(design: Design, integrals: _Integrals) -> Floats:
    d = design.d

    def pilot(order: int, next_roughness: float) -> float:
        """The pilot at which a row's own term cancels the smoothing bias."""
        ratio = 2 * _peak_derivative(d, order) / (integrals.n * next_roughness)
        return float(ratio ** (1 / (d + 2 * order + 2)))

    def normal_roughness(order: int) -> float:
        return float(_peak_derivative(d, order) / 2 ** (d / 2 + order))

    third = normal_roughness(3)
    if d <= 2:
        third = integrals.roughness(3, pilot(3, normal_roughness(4)))
    curvature = integrals.by_axes(2, pilot(2, third)).reshape(d, d)
    variance = (4 * math.pi) ** (-d / 2) / design.problem.n_effective
    return integrals.in_data_units(balance(curvature / 4, variance, integrals.widest))


def sheather_jones(design: Design, bounds: Floats | None) -> Floats:
    """The solve-the-equation rule, for one column: the pilot is tied to the bandwidth sought."""
    integrals = _Integrals(design, bounds, robust_deviations(design.problem))
    n, widest = integrals.n, math.log(integrals.widest[0])
    second = integrals.roughness(2, 1.24 * n ** (-1 / 7))
    link = 1.357 * (second / integrals.roughness(3, 1.23 * n ** (-1 / 9))) ** (1 / 7)

    def log_best(roughness: float) -> float:
        # The rule's authors divide by n (n - 1), not by n^2.
        return -math.log(2 * math.sqrt(math.pi) * n * roughness * n / (n - 1)) / 5

    @cache
    def excess(log_h: float) -> float:
        return log_best(integrals.roughness(2, link * math.exp(5 / 7 * log_h))) - log_h

    here = min(log_best(second), widest)
    step = math.copysign(0.5, excess(here))
    while excess(there := min(here + step, widest)) * step > 0 and there < widest:
        here = there
    if excess(here) * excess(there) < 0:
        there = optimize.brentq(excess, here, there, xtol=1e-6)
    return integrals.in_data_units(np.exp([there]))


def _normal_rate(design: Design) -> float:
    d = design.d
    return float((4 / ((d + 2) * design.problem.n_effective)) ** (1 / (d + 4)))


def _peak_derivative(d: int, order: int) -> float:
    """The size of the Laplacian, applied `order` times, of the standard normal density at 0."""
    return float(math.prod(range(d, d + 2 * order, 2)) / (2 * math.pi) ** (d / 2))


def _steps(design: Design) -> Floats:
    """The spacing of each column that is mostly ties, and 0 for the others."""
    return np.array([column.gap * (column.tied > 0.5) for column in design.columns])


class _Integrals:
    """Estimates of the integrals of squared derivatives, over the bounds if there are any."""

    def __init__(self, design: Design, bounds: Floats | None, unit: Floats) -> None:
        problem = design.problem
        self._unit = unit
        self._bounds, self._steps = bounds, _steps(design)
        self.widest = np.array([column.width for column in design.columns]) / self._unit
        self._least_pilot = _LEAST_PILOT * self._steps
        most = design.n if design.d == 1 else _ROWS_2D if design.d == 2 else _ROWS_BEYOND
        if most < design.n:
            problem = problem.take(subset(design.n, most))
        self.n = problem.n_effective
        self._sample, self._weights = problem.sample, problem.weights
        if design.d == 1 and design.n > _CELLS_FROM_ROWS:
            self._count_into_cells(float(design.pilot[0]) / _CELLS_PER_BANDWIDTH)

    def in_data_units(self, h: Floats) -> Floats:
        """A bandwidth in the units of the data, and wide enough to hide their rounding."""
        return np.maximum(h * self._unit, _LEAST_BANDWIDTH * self._steps)

    def roughness(self, order: int, pilot: float) -> float:
        """The integral of the squares of all derivatives of that order."""
        # Only rounding can make it negative, where bounded data are flat.
        return max(float(self.by_axes(order, pilot).sum()), 1e-12)

    def by_axes(self, order: int, pilot: float) -> Floats:
        """The integral of the squared derivative along each sequence of `order` axes."""
        sample, weights = self._sample, self._weights
        d, total = sample.d, sample.n if weights is None else weights.sum()
        pilots = np.minimum(np.maximum(pilot, self._least_pilot / self._unit), self.widest)
        moments = self._moments(pilots * self._unit, 2 * order) / total**2
        powers = exponents(d, 2 * order)
        integrals = []
        for axes in product(range(d), repeat=order):
            # The derivatives of a Gaussian are Hermite polynomials times itself.
            degrees = 2 * np.bincount(axes, minlength=d)
            terms = _hermite(2 * order)[degrees, powers].prod(axis=1)
            integrals.append((-1) ** order * terms @ moments / np.prod(pilots ** (degrees + 1)))
        return np.array(integrals)

    def _moments(self, h: Floats, order: int) -> Floats:
        """The weighted total over all pairs of rows, of the normal density at u times u^a."""
        sample, weights, rows = self._sample, self._weights, None
        if self._bounds is not None:
            pieces = list(images(sample.points, self._bounds, h, _REACH))
            rows = np.arange(sample.n)
            points = np.concatenate([sample.points, *(piece.points for piece in pieces)])
            sample = sample.with_rows(points)
            if weights is not None:
                weights = weights[np.concatenate([rows, *(piece.rows for piece in pieces)])]
        sums = Sums(sample, Window(h, product=True), weights=weights, order=order)
        moments, log_scale = sums.moments(Own(rows))
        factors = np.exp(log_scale) * (1.0 if self._weights is None else self._weights)
        totals: Floats = np.einsum("i,ia->a", factors, moments[:, :, 0])
        return totals

    def _count_into_cells(self, step: float) -> None:
        """Move each row to the nearest node of a fine lattice; far rows stay as they are."""
        sample, weights = self._sample, self._weights
        x = sample.points[:, 0]
        start = max(np.median(x[subset(len(x), 1001)]) - step * _MOST_CELLS / 2, sample.low[0])
        places = x - (start - 1.5 * step)
        places /= step
        cells = np.clip(places, 0, _MOST_CELLS + 1, out=places).astype(np.intp)
        counts = np.bincount(cells, weights, _MOST_CELLS + 2)
        occupied = np.flatnonzero(counts[1:-1])
        far = np.empty(0, dtype=np.intp)
        if counts[0] or counts[-1]:
            far = np.flatnonzero((cells == 0) | (cells > _MOST_CELLS))
        points = np.append(np.minimum(start + step * occupied, sample.high[0]), x[far])
        self._sample = sample.with_rows(points[:, None])
        self._weights = np.append(
            counts[1:-1][occupied], np.ones(len(far)) if weights is None else weights[far]
        )
        self._least_pilot = np.maximum(self._least_pilot, 5 * step)


@cache
def _hermite(order: int) -> Floats:
    """[degree, power]: the coefficients of the probabilists' Hermite polynomials."""
    table = np.zeros((order + 1, order + 1))
    for degree in range(order + 1):
        table[degree, : degree + 1] = hermite_e.herme2poly([0] * degree + [1])
    return table
