"""Gaussian sums with a bandwidth per observation, in linear time.

A Gaussian of width s is the convolution of two, of widths a and sqrt(s^2 - a^2). So observations of
similar widths are spread onto a lattice, each by its own second factor, and the nodes are summed at
the one width a, which the fast engines can do. All terms are positive, and the lattice rule's error
for a product of Gaussians is relative wherever the query lies. Only cutting the lattice off adds an
absolute error, and the few queries whose sums are small enough to notice it are redone by pairs.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kernfit._checks import MAX_BANDWIDTH, MIN_RTOL
from kernfit._engine import Own, Queries, Sample, Sums, Window, count
from kernfit._geometry import in_unit, located, log_peak, reach_of, rows_of, subset
from kernfit._types import Floats, Ints
from kernfit.grid import Grid

# The kernels that share a lattice have volumes within this factor.
_VOLUME_RATIO = 4.0
# With fewer points or queries than this, their pairs cost less than laying out lattices.
_FEW = 1000
# The share of one observation's peak below which the lattices' ends may count.
_FAINT = 1e-4
# Spreading, the lattice rule, the nodes' sum and the ends each get a share of `rtol`, which leaves
# room to subtract a left-out row.
_SHARES = 8


class _Lattice(NamedTuple):
    """Nodes around some observations. Along each axis they are runs of multiples of a step."""

    rows: Ints
    least: float
    """The least stretch of those rows."""
    steps: Floats
    runs: list[tuple[Ints, Ints]]
    """Per axis, each run's first multiple and length."""

    @property
    def size(self) -> int:
        return math.prod(int(lengths.sum()) for _, lengths in self.runs)

    def grid(self) -> Grid:
        multiples = (
            np.repeat(firsts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
            for firsts, lengths in self.runs
        )
        return Grid(*(step * axis for step, axis in zip(self.steps, multiples, strict=True)))


class StretchedSums:
    """`Sums` of the weights under a Gaussian window with a stretch and no levels."""

    def __init__(
        self,
        sample: Sample,
        window: Window,
        *,
        weights: Floats | None,
        log_factor: float,
        rtol: float,
        atol: float,
        reused: bool,
    ) -> None:
        assert window.stretch is not None
        self._sample, self._window, self._stretch = sample, window, window.stretch
        self._weights = np.ones(sample.n) if weights is None else weights
        self._rtol, self._atol, self._reused = rtol, atol, reused
        self._pairs = Sums(
            sample, window, weights=weights, log_factor=log_factor, rtol=rtol, reused=reused
        )
        # Inside, sums are in units of the kernel's peak.
        self._log_unit = log_factor + log_peak(window)

    def at(self, queries: Queries, *, atol: float | None = None) -> Floats:
        """The sums, as (m, 1)."""
        atol = self._atol if atol is None else atol
        if not self._is_worth_spreading(queries):
            return self._pairs.at(queries, atol=atol)
        with np.errstate(over="ignore"):
            return np.exp(self._logs(queries, in_unit(atol, self._log_unit)))

    def log_at(self, queries: Queries) -> Floats:
        """The logs of the sums, as (m, 1). Ignores `atol`."""
        if not self._is_worth_spreading(queries):
            return self._pairs.log_at(queries)
        return self._logs(queries, 0.0)

    def _is_worth_spreading(self, queries: Queries) -> bool:
        """A node costs as much as a query, but most nodes lie where the data are thin."""
        m = count(self._sample, queries)
        return m >= _FEW and 0 < sum(lattice.size for lattice in self._lattices) <= 4 * m

    def _logs(self, queries: Queries, floor: float) -> Floats:
        places, total = located(queries, self._sample), np.zeros(count(self._sample, queries))
        for part in self._parts:
            total += part.at(places)[:, 0]
        error = self._rtol * (total * 3 / _SHARES + _FAINT)
        if isinstance(queries, Own) and queries.leave_out:
            total -= self._weights if queries.rows is None else self._weights[queries.rows]
        redo = np.flatnonzero(error > self._rtol * total + floor)
        with np.errstate(divide="ignore"):
            logs: Floats = np.log(np.maximum(total, 0))[:, None] + self._log_unit
        if len(redo):
            logs[redo] = self._pairs.log_at(subset(queries, redo))
        return logs

    @cached_property
    def _lattices(self) -> list[_Lattice]:
        """One for each band of stretches whose nodes would not outnumber the observations."""
        octaves = np.log2(self._stretch) - np.log2(self._stretch.min())
        bands = (octaves * (self._sample.d / math.log2(_VOLUME_RATIO))).astype(np.intp)
        members = (np.flatnonzero(bands == band) for band in np.flatnonzero(np.bincount(bands)))
        lattices = filter(None, map(self._lattice, members))
        return [lattice for lattice in lattices if lattice.size <= self._sample.n]

    def _lattice(self, rows: Ints) -> _Lattice | None:
        """None if doubles cannot hold the nodes exactly."""
        d, stretch = self._sample.d, self._stretch[rows]
        least = float(stretch.min())
        if least * float(self._window.bandwidth.max()) > MAX_BANDWIDTH:
            return None
        # With a = least / sqrt(2), the two factors' product has a width w of at least least / 2.
        # The rule's error along an axis is 2 exp(-2 (pi w / step)^2).
        ratio = math.pi / math.sqrt(2 * math.log(2 * d * _SHARES / self._rtol))
        h = least * self._window.bandwidth
        mantissas, exponents = np.frexp(ratio * h)
        steps = np.ldexp(np.floor(16 * mantissas) / 16, exponents)
        mass = max(float(self._weights.sum()), 1.0) * 2 ** (d / 2)
        reach = reach_of("gaussian", math.log(mass * _SHARES / (self._rtol * _FAINT)))
        margins = np.ceil(reach * math.sqrt((stretch.max() / least) ** 2 - 0.5) * (h / steps))
        runs = []
        for column, step, margin in zip(self._sample.points.T, steps, margins, strict=True):
            x = np.sort(column[rows])
            if max(-x[0], x[-1]) / 2**48 > step:
                return None
            nearest = np.rint(x / step)
            breaks = np.flatnonzero(np.diff(nearest) > 2 * margin)
            firsts, lasts = nearest[np.r_[0, breaks + 1]], nearest[np.r_[breaks, -1]]
            lengths = lasts - firsts + 2 * margin + 1
            runs.append(((firsts - margin).astype(np.int64), lengths.astype(np.int64)))
        return _Lattice(rows, least, steps, runs)

    @cached_property
    def _parts(self) -> list[Sums]:
        """The sums over each lattice, and over the observations that have none."""
        parts, rest = list(map(self._spread, self._lattices)), np.ones(self._sample.n, dtype=bool)
        for lattice in self._lattices:
            rest[lattice.rows] = False
        if rest.any():
            window = self._window._replace(stretch=self._stretch[rest])
            parts.append(self._sums(self._sample.points[rest], window, self._weights[rest]))
        return parts

    def _spread(self, lattice: _Lattice) -> Sums:
        rows, grid, d = lattice.rows, lattice.grid(), self._sample.d
        h, stretch = lattice.least * self._window.bandwidth, self._stretch[rows] / lattice.least
        second = np.sqrt(stretch**2 - 0.5)
        weights = self._weights[rows] * (stretch / second) ** d
        masses = self._sums(self._sample.points[rows], Window(h, stretch=second), weights).at(grid)
        kept = np.flatnonzero(masses[:, 0] >= min(self._slack, masses.max()))
        cell = np.prod(lattice.steps / h / math.sqrt(math.pi))
        nodes = rows_of(grid, kept).points
        return self._sums(nodes, Window(h * math.sqrt(0.5)), cell * masses[kept, 0])

    @property
    def _slack(self) -> float:
        """The absolute error of each step of each part."""
        return self._rtol * _FAINT / (_SHARES * (len(self._lattices) + 1))

    def _sums(self, points: Floats, window: Window, weights: Floats) -> Sums:
        return Sums(
            self._sample.with_rows(points),
            window,
            weights=weights,
            log_factor=-log_peak(window),
            rtol=self._rtol / _SHARES,
            atol=self._slack,
            reused=self._reused,
        )


type OpenSums = Sums | StretchedSums


def open_sums(
    sample: Sample,
    window: Window,
    *,
    weights: Floats | None = None,
    log_factor: float = 0.0,
    rtol: float = 1e-9,
    atol: float = 0.0,
    reused: bool = False,
) -> OpenSums:
    """Sums of the weights with `at` and `log_at`, through lattices where those can serve."""
    has_form = window.kernel == "gaussian" and window.stretch is not None
    is_plain = sample.d <= 2 and not window.level_weights
    may_spread = has_form and is_plain and sample.n >= _FEW and rtol >= _SHARES * MIN_RTOL
    build: Callable[..., OpenSums] = StretchedSums if may_spread else Sums
    return build(
        sample, window, weights=weights, log_factor=log_factor, rtol=rtol, atol=atol, reused=reused
    )
