"""The distribution function and the quantiles of a density in one continuous column."""

import math
from functools import cached_property

import numpy as np

from kernfit import kernels
from kernfit._checks import MIN_RTOL
from kernfit._engine import Rows, Sums
from kernfit._geometry import reach_of
from kernfit._mirror import MAX_IMAGES, narrowed, too_many_images
from kernfit._slices import slices
from kernfit._stretched import OpenSums, open_sums
from kernfit._types import Floats
from kernfit.density.estimate import Density, log_normaliser
from kernfit.density.quantiles import Table, quantiles

# Observations at which the distribution function is tabulated, to bracket quantiles.
_KNOTS = 1024
# Gauss-Legendre with this many nodes integrates a Gaussian estimate over a quarter of a bandwidth
# to 1e-12 of the distribution function, wherever that is at least `_LEAST_START`.
_NODES, _LEAST_START = 6, 1e-6
# Queries in a quarter of a bandwidth from which quadrature is cheaper than their own tail sums.
_CROWD = 8
# The share of the weight at which the left tail ends.
_BULK = 1e-3


class Distribution:
    """The integral of a density, and its inverse. Building it sorts the observations once."""

    def __init__(self, density: Density) -> None:
        sample, window, weights = density.sample, density.window, density.weights
        self._bounds = np.array([[-np.inf, np.inf]]) if density.bounds is None else density.bounds
        self._low, self._high = self._bounds[0].tolist()
        self._window = window = narrowed(window, self._bounds)
        self._total = density.total_weight
        x = sample.points[:, 0]
        self._below: Floats | None = None
        if weights is None:
            self._sorted = np.sort(x)
        else:
            order = np.argsort(x)
            self._sorted, self._below = x[order], np.append(0.0, np.cumsum(weights[order]))
            self._total = float(self._below[-1])

        radius = window.bandwidth[0] * (1.0 if window.stretch is None else window.stretch)
        used = slice(None) if weights is None else weights > 0
        self._narrowest, self._widest = float(np.min(radius)), float(np.max(radius))
        reach = radius * kernels.get(window.kernel).support
        self._first = max(float((x - reach)[used].min()), self._low)
        self._last = min(float((x + reach)[used].max()), self._high)

        # Each image of a query brings its own error.
        copies = 1 + 2 * self._widest / (self._high - self._low)
        self._rtol = max(density.rtol / copies, MIN_RTOL)
        self._tails = Sums(
            sample,
            window,
            weights=weights,
            variant="tail",
            log_factor=-math.log(self._total),
            rtol=self._rtol,
            reused=True,
        )
        self._pdf: OpenSums | None = None
        if window.kernel == "gaussian":
            self._pdf = open_sums(
                sample,
                window,
                weights=density.heights,
                log_factor=log_normaliser(window, self._total),
                rtol=self._rtol,
                reused=True,
            )

    def cdf(self, at: Floats) -> Floats:
        """The probability of a value of at most each of `at`, (m,)."""
        if not (is_finite := np.isfinite(at)).all():
            ends = (at > 0).astype(np.float64)
            ends[is_finite] = self.cdf(at[is_finite])
            return ends
        at = np.clip(at, self._low, self._high)
        result = self._unbounded(at, 0.0)
        if math.isfinite(self._low) or math.isfinite(self._high):
            result += self._folded_in(at)
            result[at <= self._low] = 0.0
            result[at >= self._high] = 1.0
        return np.clip(result, 0.0, 1.0, out=result)

    def ppf(self, p: Floats) -> Floats:
        """The least values at which the distribution function reaches each of `p`, (m,)."""
        result = np.where(p == 0, self._first, self._last)
        inner = np.flatnonzero((p > 0) & (p < 1))
        if len(inner):
            scale = min(self._narrowest, self._high - self._low)
            result[inner] = quantiles(self.cdf, self._table, p[inner], self._rtol * scale)
        return result

    def _unbounded(self, at: Floats, atol: float) -> Floats:
        """The distribution function without bounds.

        Tail sums need a search, but a Gaussian density is a lookup. So queries that crowd
        a cell share the tail sum at its start, and integrate the density from there.
        """
        if self._pdf is None or len(at) < _CROWD**2:
            return self._by_tails(at, atol)
        step = self._narrowest / 4
        # Far from 0, the quadrature's nodes would round too coarsely.
        fine = np.flatnonzero(np.abs(at) < 1e15 * self._rtol * step)
        cells, place, sizes = np.unique(
            np.floor(at[fine] / step), return_inverse=True, return_counts=True
        )
        starts, start_values = cells * step, np.zeros(len(cells))
        start_values[sizes >= _CROWD] = self._by_tails(starts[sizes >= _CROWD], atol)
        shares = start_values[place] >= _LEAST_START
        rows, place = fine[shares], place[shares]

        result, rest = np.empty(len(at)), np.ones(len(at), dtype=bool)
        rest[rows] = False
        result[rest] = self._by_tails(at[rest], atol)
        start, half, total = starts[place], (at[rows] - starts[place]) / 2, start_values[place]
        for node, weight in zip(*np.polynomial.legendre.leggauss(_NODES), strict=True):
            nodes = Rows((start + (1 + node) * half)[:, None])
            pdf = self._pdf.at(nodes, atol=self._rtol * _LEAST_START / step)[:, 0]
            total += weight * half * pdf
        result[rows] = total
        return result

    def _by_tails(self, at: Floats, atol: float) -> Floats:
        """Steps at the observations, smoothed by the kernel's tails."""
        order = np.argsort(at)
        at = at[order]
        before, through = (np.searchsorted(self._sorted, at, side) for side in ("left", "right"))
        steps = before + through if self._below is None else self._below[[before, through]].sum(0)
        steps = steps / (2 * self._total)
        # The result is at least half the steps, so past the left tail the tails may cancel freely.
        bulk = int(np.searchsorted(steps, _BULK))
        result = np.empty(len(at))
        for part, floor in ((slice(bulk), 0.0), (slice(bulk, None), self._rtol * _BULK / 2)):
            tails = self._tails.at(Rows(at[part, None]), atol=max(atol, floor))[:, 0]
            result[order[part]] = steps[part] + tails
        return result

    def _folded_in(self, at: Floats) -> Floats:
        """The mass from beyond the bounds that lands below each query, less the mass below `low`.

        The query's images cut the line into stretches that fold to below it and to above it in
        turn. So they count with alternating signs: the mass beneath each image below the bounds,
        and the mass over each image above them.
        """
        allowed = self._rtol / max(self._total, 1e3)
        reach = float(reach_of(self._window.kernel, -math.log(allowed / 10)))
        reach *= self._widest
        width = self._high - self._low
        if reach > width * MAX_IMAGES / 2:
            raise too_many_images(self._window.bandwidth, self._bounds)
        copies = np.arange(int(reach / width) + 1)
        starts, odd = np.append(0.0, copies[1:] * width), copies % 2 == 1
        result, step = np.zeros(len(at)), MAX_IMAGES // len(copies)
        for bound, outward, beyond in ((self._low, -1, 0), (self._high, 1, 1)):
            near = np.flatnonzero(np.abs(at - bound) <= reach)
            for rows in (near[part] for part in slices(len(near), step)):
                gap = np.abs(at[rows, None] - bound)
                mirrored = bound + outward * (starts + np.where(odd, width - gap, gap))
                mass = beyond - self._unbounded(mirrored.ravel(), allowed).reshape(mirrored.shape)
                result[rows] += np.where(odd, -mass, mass).sum(axis=1)
        return result

    @cached_property
    def _table(self) -> Table:
        x = self._sorted
        margin = self._widest * reach_of(self._window.kernel, np.array([750.0, 40.0, 5.0]))
        inner = x[np.linspace(0, len(x) - 1, min(len(x), _KNOTS)).astype(np.intp)]
        knots = np.concatenate([x[0] - margin, inner, x[-1] + margin])
        knots = np.unique(knots.clip(self._first, self._last))
        values = np.maximum.accumulate(self.cdf(knots))
        values[0], values[-1] = 0.0, 1.0
        return Table(knots, values)
