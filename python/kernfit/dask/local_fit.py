"""Local polynomial fits from moments that add over blocks."""

import copy
import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from kernfit import kernels
from kernfit._checks import MIN_RTOL
from kernfit._engine import EMPTY, TRIMMED, Queries, Rows, Sample, Sums, Window, exponents
from kernfit._mirror import log_peak, reach_of, rows_of
from kernfit._types import Bools, Floats, Ints
from kernfit.dask import careful
from kernfit.dask.data import Asked, Block, Data, Part, box_of
from kernfit.dask.pairs import Summand, add_up, in_reach
from kernfit.dask.partitions import Task, combined, compute, persist, task
from kernfit.exceptions import warn_of_windows
from kernfit.partial.smoothing import MAX_SQUARED_WEIGHTS

# Moments are this much more accurate than the fit, which leaves room for ill-conditioning.
MOMENT_MARGIN = 1e-3
# The careful pass ignores what is below exp(-depth) of a window; if that may matter, it goes on.
DEPTHS = (80.0, 600.0)


class Fitted(NamedTuple):
    """The fit at one part of the queries."""

    value: Floats
    """(m, c); NaN where the window is empty or trimmed. With a ridge an empty window gives 0."""
    degree: Ints
    """The degree that the window supports, or EMPTY, or TRIMMED."""
    log_mass: Floats
    doubtful: Bools
    """Where the careful pass has yet to decide."""
    extrapolates: Bools
    """Where the smoother's squared weights sum to more than 1, if that was asked for."""


@dataclass(frozen=True, eq=False)
class DaskSmoother:
    """The local polynomial regression of some columns of the blocks' values."""

    data: Data
    window: Window
    columns: Ints
    degree: int
    ridge: float
    trim: float | None
    rtol: float

    def predict(self, asked: Asked, fill_value: float | None = None) -> dict[int, Task]:
        """The values that users see for each filled part, with at most one warning."""
        fits = self.fit(asked)
        gap = fill_value
        if gap is None:
            gap = math.nan if self.trim is None and self.ridge == 0 else 0.0
        counts = compute([task(_count_faults, fit, degree=self.degree) for fit in fits.values()])
        empty, lower = np.sum([(0, 0), *counts], axis=0)
        empty *= fill_value is None and math.isnan(gap)
        warn_of_windows(sum(asked.lengths), self.degree, empty=empty, dropped=lower)
        return {i: task(_filled, fit, gap=gap) for i, fit in fits.items()}

    def fit(self, asked: Asked, *, find_extrapolation: bool = False) -> dict[int, Task]:
        """A `Fitted` for each filled part, computed and kept on the workers."""
        heaviest = None
        if find_extrapolation:
            heaviest = max(extent.heaviest for extent in self.data.extents.values())
        d = len(self.window.bandwidth)
        degree = self.degree if d else 0
        rtol = max(self.rtol * (MOMENT_MARGIN if degree else 0.5), MIN_RTOL)
        width = 1 + math.comb(d + 2 * degree, d)
        width += (math.comb(d + degree, d) + (degree > 0)) * len(self.columns)
        summand = Summand(
            partial(_moments, columns=self.columns, degree=degree, rtol=rtol),
            _merge,
            np.append(-np.inf, np.zeros(width - 1)),
        )
        # The points that are skipped weigh more in the high moments than in the mass.
        moments = add_up(self.data, asked, self.window, summand, math.log(rtol) - 10 * degree)
        settings = _Settings(d, len(self.columns), self.degree, self.ridge, self.trim, heaviest)
        gain = 4 * self.rtol / rtol
        solved = [task(_solve, m, settings=settings, max_gain=gain) for m in moments.values()]
        fits = dict(zip(moments, persist(solved), strict=True))
        for depth in DEPTHS if degree else ():
            fits |= self._refit(asked, fits, depth)
        return fits

    def _refit(self, asked: Asked, fits: dict[int, Task], depth: float) -> dict[int, Task]:
        """The fits of the parts that have doubtful queries, after a careful pass."""
        data, window = self.data, self.window
        counts = compute([task(_count_doubtful, fit) for fit in fits.values()])
        parts = [i for i, count in zip(fits, counts, strict=True) if count]
        options = {"window": window, "total": data.totals[0], "depth": depth}
        doubtful = persist([task(_doubtful, asked.parts[i], fits[i], **options) for i in parts])
        surroundings = compute([task(_surroundings, some) for some in doubtful])
        pairs = [
            [(data.blocks[j], asked.leave_out and i == j) for j in in_reach(data, *around)]
            for i, around in zip(parts, surroundings, strict=True)
        ]
        origins = persist(
            [
                combined(
                    [task(careful.heaviest, block, some, leave_out=out) for block, out in blocks],
                    careful.heavier,
                )
                for some, blocks in zip(doubtful, pairs, strict=True)
            ]
        )
        # Waiting here lets each block be dropped between the two rounds.
        compute([task(len, origin) for origin in origins])
        is_last = depth == DEPTHS[-1] or math.isfinite(kernels.get(window.kernel).support)
        least_norm = 0.0 if is_last else 1e8 * math.exp(-depth / 2)
        options = {"degree": self.degree, "columns": self.columns}
        refitted = []
        for i, some, origin, blocks in zip(parts, doubtful, origins, pairs, strict=True):
            factors = [
                task(careful.factors, block, some, origin, leave_out=out, **options)
                for block, out in blocks
            ]
            whole = combined(factors, careful.stacked)
            refitted.append(
                task(
                    _amend, fits[i], some, origin, whole, degree=self.degree, least_norm=least_norm
                )
            )
        return dict(zip(parts, persist(refitted), strict=True))


class _Settings(NamedTuple):
    d: int
    n_columns: int
    degree: int
    ridge: float
    trim: float | None
    heaviest: float | None


def _moments(
    sample: Sample,
    window: Window,
    block: Block,
    queries: Queries,
    columns: Ints,
    degree: int,
    rtol: float,
) -> Floats:
    """Per query: the log of the mass, then the window's means of u^a, of u^a y and of |y|."""
    assert block.values is not None
    y = block.values.take(columns, axis=1)
    requests: list[tuple[Floats | None, int, float]]
    if degree:
        requests = [(None, 2 * degree, rtol), (y, degree, rtol), (np.abs(y), 0, 0.01)]
    else:
        requests = [(np.column_stack([np.ones(sample.n), y]), 0, rtol)]
    found = [
        Sums(sample, window, values, weights=block.weights, order=order, rtol=tol).moments(queries)
        for values, order, tol in requests
    ]
    mass, log_scale = found[0][0][:, 0, 0], found[0][1]
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        means = [
            moments.reshape(len(mass), -1) * (np.exp(own_scale - log_scale) / mass)[:, None]
            for moments, own_scale in found
        ]
        result = np.column_stack([np.log(mass) + log_scale, *means])
    # A column of zeros has no scale of its own.
    result[np.isnan(result)] = 0.0
    result[~(mass > 0)] = np.append(-np.inf, np.zeros(result.shape[1] - 1))
    return result


def _merge(first: Floats, second: Floats) -> Floats:
    """Combines two results of `_moments`."""
    top = np.maximum(first[:, :1], second[:, :1])
    top[top == -np.inf] = 0.0
    a, b = np.exp(first[:, :1] - top), np.exp(second[:, :1] - top)
    means = (a * first[:, 1:] + b * second[:, 1:]) / np.maximum(a + b, 1.0)
    return np.hstack([np.logaddexp(first[:, :1], second[:, :1]), means])


def _solve(moments: Floats, settings: _Settings, max_gain: float) -> Fitted:
    d, c, degree, ridge, trim, heaviest = settings
    m, log_mass = len(moments), moments[:, 0].copy()
    doubtful = np.zeros(m, dtype=bool)
    with np.errstate(divide="ignore", over="ignore"):
        if degree and d:
            value, gain, leverage = _polynomial(moments[:, 1:], d, c, degree)
            doubtful = ~(gain <= max_gain)
            if heaviest is not None:
                doubtful |= ~(np.log(np.abs(leverage) * heaviest) <= log_mass)
        else:
            value = moments[:, 2:].copy()
        if ridge:
            value /= 1 + np.exp(math.log(ridge) - log_mass)[:, None]
        degrees = np.where(log_mass == -np.inf, EMPTY, degree).astype(np.int8)
        if trim is not None:
            degrees[log_mass <= np.log(trim)] = TRIMMED
    value[(degrees == TRIMMED) if ridge else (degrees < 0)] = np.nan
    return Fitted(value, degrees, log_mass, doubtful & (degrees >= 0), np.zeros(m, dtype=bool))


def _polynomial(means: Floats, d: int, c: int, degree: int) -> tuple[Floats, Floats, Floats]:
    """The value, the factor by which it magnifies the moments' errors, and leverage times mass."""
    powers, doubled = exponents(d, degree), exponents(d, 2 * degree)
    place = {tuple(power): k for k, power in enumerate(doubled.tolist())}
    pattern = np.array([[place[tuple(a + b)] for b in powers] for a in powers])
    value, gain, leverage = np.empty((len(means), c)), np.empty(len(means)), np.empty(len(means))
    step = 2**20 // pattern.size + 1
    for rows in (slice(start, start + step) for start in range(0, len(means), step)):
        gram, right = means[rows, pattern], means[rows, len(doubled) : -c]
        # Errors are in proportion to the size of u^a, or to 1 where that is smaller.
        unit = np.sqrt(np.maximum(np.einsum("qaa->qa", gram), 1.0))
        gram = gram / unit[:, :, None] / unit[:, None]
        right = right.reshape(len(gram), -1, c) / unit[:, :, None]
        spectrum, vectors = np.linalg.eigh(gram)
        regular = spectrum[:, 0] > 1e-9
        spectrum[~regular] = 1.0
        inverse = vectors / spectrum[:, None] @ vectors.swapaxes(1, 2)
        coefficients = inverse @ right
        sizes = np.abs(coefficients).sum(axis=1) / np.maximum(means[rows, -c:], 1e-300)
        value[rows], leverage[rows] = coefficients[:, 0], inverse[:, 0, 0]
        magnified = np.abs(inverse[:, 0]).sum(axis=1) * (1 + sizes.max(axis=1))
        gain[rows] = np.where(regular, magnified, np.inf)
    return value, gain, leverage


def _filled(fit: Fitted, gap: float) -> Floats:
    return np.where(fit.degree[:, None] < 0, gap, fit.value)


def _count_faults(fit: Fitted, degree: int) -> tuple[int, int]:
    empty = int(np.count_nonzero(fit.degree < 0))
    return empty, int(np.count_nonzero(fit.degree < degree)) - empty


def _count_doubtful(fit: Fitted) -> int:
    return int(np.count_nonzero(fit.doubtful))


def _doubtful(
    part: Part, fit: Fitted, window: Window, total: float, depth: float
) -> careful.Doubtful:
    rows = np.flatnonzero(fit.doubtful)
    window = window._replace(level_weights=part.tables or window.level_weights)
    log_share = fit.log_mass[rows] - log_peak(window) - math.log(total)
    points, codes = rows_of(part.queries, rows)
    return careful.Doubtful(rows, points, codes, window, reach_of(window.kernel, depth - log_share))


def _surroundings(doubtful: careful.Doubtful) -> tuple[Floats, Floats]:
    return box_of(Rows(doubtful.points)), doubtful.reach.max() * doubtful.window.bandwidth


def _amend(
    fit: Fitted,
    doubtful: careful.Doubtful,
    origins: Floats,
    triangles: Floats,
    degree: int,
    least_norm: float,
) -> Fitted:
    fit = copy.deepcopy(fit)
    # A point on the very edge of a window can count in the moments, yet round to outside it here.
    seen = origins[:, 0] > -np.inf
    rows, lost = doubtful.rows[seen], doubtful.rows[~seen]
    fit.value[lost], fit.degree[lost], fit.doubtful[lost] = np.nan, EMPTY, False
    if len(rows):
        u = (doubtful.points[seen] - origins[seen, 1:]) / doubtful.window.bandwidth
        with np.errstate(over="ignore", invalid="ignore"):
            solved = careful.solve(u, triangles[seen], degree)
        fit.value[rows], fit.degree[rows] = solved.value, solved.degree
        fit.extrapolates[rows] = ~(solved.squared_weights <= MAX_SQUARED_WEIGHTS)
        fit.doubtful[rows] = solved.least_norm < least_norm
    return fit
