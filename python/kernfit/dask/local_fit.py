"""Local polynomial fits over blocks: from moments, and with more care where those fall short."""

import copy
import math
from dataclasses import dataclass

import numpy as np

from kernfit import kernels
from kernfit._checks import MIN_RTOL
from kernfit._engine import EMPTY, Rows, Window
from kernfit._geometry import log_peak, reach_of, rows_of
from kernfit._types import Floats, Ints
from kernfit.dask import careful, moments
from kernfit.dask.data import Asked, Data, Part, box_of
from kernfit.dask.moments import Fitted
from kernfit.dask.pairs import add_up, in_reach
from kernfit.dask.partitions import Task, combined, compute, persist, task
from kernfit.exceptions import warn_of_windows
from kernfit.partial.smoothing import MAX_SQUARED_WEIGHTS
from kernfit.smoother import value_without_data

# Moments are this much more accurate than the fit, which leaves room for ill-conditioning.
MOMENT_MARGIN = 1e-3
# The careful pass ignores what is below exp(-depth) of a window; if that may matter, it goes on.
DEPTHS = (80.0, 600.0)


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
        gap = value_without_data(self.ridge, self.trim, fill_value)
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
        gain = 4 * self.rtol / rtol
        settings = moments.Settings(d, self.degree, self.ridge, self.trim, heaviest, gain)
        summand = moments.summand(self.columns, settings, rtol)
        # The points that are skipped weigh more in the high moments than in the mass.
        solved = add_up(self.data, asked, self.window, summand, math.log(rtol) - 10 * degree)
        fits = dict(zip(solved, persist(list(solved.values())), strict=True))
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
