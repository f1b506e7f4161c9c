"""Kernel sums over observations and their mirror images.

The images near the box join the sample, which keeps the queries among the data, where the fast
engines are accurate. The few queries whose sums are so small that farther images count are redone
the other way round: images of the query, against the plain sample, in logs.
"""

import math
from collections.abc import Callable, Iterator
from functools import cached_property, partial

import numpy as np

from kernfit import kernels
from kernfit._checks import MIN_RTOL
from kernfit._engine import Own, Queries, Rows, Sample, Window, count
from kernfit._geometry import in_unit, located, log_peak, reach_of, restrict, rows_of, subset
from kernfit._mirror.reflection import Images, images
from kernfit._mirror.window import log_crowd, narrowed
from kernfit._slices import slices
from kernfit._stretched import OpenSums, open_sums
from kernfit._types import Bools, Floats, Ints

# The share of one observation's peak below which far images may count.
_FAINT = 0.01
# Rows left out at once, each under a level of its own.
_LEFT_OUT_ROWS = 1024


class MirroredSums:
    """`Sums` of the weights of a sample inside `bounds`, with all its images; 0 outside the bounds.

    Weights should have a mean of about 1. A row that is left out takes its images with it.
    """

    def __init__(
        self,
        sample: Sample,
        window: Window,
        bounds: Floats,
        *,
        weights: Floats | None = None,
        log_factor: float = 0.0,
        rtol: float = 1e-9,
        atol: float = 0.0,
        reused: bool = False,
    ) -> None:
        self._sample, self._bounds, self._weights = sample, bounds, weights
        self._window = narrowed(window, bounds)
        self._rtol, self._atol, self._reused = rtol, atol, reused
        # Inside, sums are in units of the kernel's peak.
        narrowing = (np.log(window.bandwidth) - np.log(self._window.bandwidth)).sum()
        self._log_unit = log_factor + log_peak(window) + float(narrowing)
        self._compact = math.isfinite(kernels.get(window.kernel).support)
        self._ball = not (self._compact and window.product)
        self._widest = 1.0 if window.stretch is None else float(window.stretch.max())
        self._log_crowd = log_crowd(self._window, bounds)
        self._log_total = math.log(sample.n if weights is None else weights.sum())
        self._kept: tuple[OpenSums, Images] | None = None
        self._fits_in_memory = True

    def at(self, queries: Queries, *, atol: float | None = None) -> Floats:
        """The sums, as (m, 1)."""
        atol = self._atol if atol is None else atol
        with np.errstate(over="ignore"):
            return np.exp(self._logs(queries, in_unit(atol, self._log_unit)))

    def log_at(self, queries: Queries) -> Floats:
        """The logs of the sums, as (m, 1). Ignores `atol`."""
        return self._logs(queries, 0.0)

    def _logs(self, queries: Queries, floor: float) -> Floats:
        logs = np.full(count(self._sample, queries), -np.inf)
        within, queries = restrict(queries, self._bounds)
        if count(self._sample, queries):
            logs[within] = self._logs_inside(queries, floor) + self._log_unit
        return logs[:, None]

    def _logs_inside(self, queries: Queries, floor: float) -> Floats:
        m = count(self._sample, queries)
        if isinstance(queries, Own) and queries.rows is None:
            # The sample that answers goes on with images, which are no queries.
            queries = Own(np.arange(m), queries.leave_out)
        slack = 0.0 if self._compact else self._rtol * _FAINT
        total, own, unsure = np.zeros(m), np.zeros(m), np.zeros(m, dtype=bool)
        for number, (sums, mirrored) in enumerate(self._pieces()):
            if not self._fits_in_memory and 8 * m < self._sample.n:
                return self._by_query_images(queries, np.arange(m))
            at = queries if number == 0 else located(queries, self._sample)
            total += sums.at(at, atol=max(floor, slack) / 2 ** (number + 2))[:, 0]
            if isinstance(queries, Own) and queries.leave_out:
                weight, on_edge = self._own_images(mirrored)
                own += weight[queries.rows]
                unsure |= on_edge[queries.rows]
        total -= own
        redo = np.flatnonzero(unsure | (own > total) | (self._rtol * total + floor < 4 * slack))
        with np.errstate(divide="ignore"):
            logs = np.log(np.maximum(total, 0))
        if len(redo):
            logs[redo] = self._by_query_images(queries, redo)
        return logs

    def _pieces(self) -> Iterator[tuple[OpenSums, Images]]:
        """Sums over the sample with the first piece of images, then over each further piece."""
        if self._kept is not None:
            yield self._kept
            if self._fits_in_memory:
                return
        sample, window = self._sample, self._window
        log_ratio = self._log_total + self._log_crowd - math.log(self._rtol * _FAINT)
        reach = reach_of(window.kernel, max(log_ratio, 1.0))
        if window.stretch is not None:
            reach = reach * window.stretch
        pieces = images(sample.points, self._bounds, window.bandwidth, reach, ball=self._ball)
        first, piece = next(pieces), next(pieces, None)
        if self._kept is None:
            self._fits_in_memory = piece is None
            points = np.concatenate([sample.points, first.points])
            rows = np.concatenate([np.arange(sample.n), first.rows])
            self._kept = self._sums_over(Images(points, rows)), first
            yield self._kept
        while piece is not None:
            if len(piece.rows):
                yield self._sums_over(piece), piece
            piece = next(pieces, None)

    def _sums_over(self, part: Images) -> OpenSums:
        codes = None if self._sample.codes is None else self._sample.codes[part.rows]
        stretch, weights = (
            None if array is None else array[part.rows]
            for array in (self._window.stretch, self._weights)
        )
        sample = self._sample.with_rows(part.points, codes)
        return self._sums(sample, self._window._replace(stretch=stretch), weights)

    def _sums(self, sample: Sample, window: Window, weights: Floats | None) -> OpenSums:
        return open_sums(
            sample,
            window,
            weights=weights,
            log_factor=-log_peak(window),
            rtol=max(self._rtol / 4, MIN_RTOL),
            reused=self._reused,
        )

    @cached_property
    def _plain(self) -> OpenSums:
        return self._sums(self._sample, self._window, self._weights)

    def _own_images(self, mirrored: Images) -> tuple[Floats, Bools]:
        """What each row gets from its own images, and whether one lies on a jump of the kernel."""
        sample, window, rows = self._sample, self._window, mirrored.rows
        u = np.abs(mirrored.points - sample.points[rows]) / window.bandwidth
        if window.stretch is not None:
            u /= window.stretch[rows, None]
        if not window.product:
            u = np.linalg.norm(u, axis=1, keepdims=True)
        kernel = kernels.get(window.kernel)
        weight = np.zeros(sample.n)
        weight += np.bincount(rows, (kernel(u) / kernel(0.0)).prod(axis=1), sample.n)
        if self._weights is not None:
            weight *= self._weights
        if sample.codes is not None:
            for table, codes in zip(window.level_weights, sample.codes.T, strict=False):
                weight *= table[codes, codes]
        on_edge = np.zeros(sample.n, dtype=bool)
        if window.kernel == "uniform":
            on_edge[rows[(np.abs(u - 1) < 1e-9).any(axis=1)]] = True
        return weight, on_edge

    def _by_query_images(self, queries: Queries, chosen: Ints) -> Floats:
        """The logs at the chosen queries, from the plain sample at the queries' images."""
        window, at = self._window, rows_of(located(queries, self._sample), chosen)
        asked = subset(queries, chosen)
        left_out = asked.rows if isinstance(asked, Own) and asked.leave_out else None
        logs = self._plain.log_at(asked)[:, 0]
        # No image is nearer to a query than its original, so an empty window stays empty.
        live = np.flatnonzero(logs > -np.inf)
        negligible = self._log_crowd - math.log(self._rtol / 4)
        reach = reach_of(window.kernel, negligible + self._log_total - logs[live])
        # Past one whole copy of the box, images fade even beside a far original.
        beyond = reach_of(window.kernel, negligible)
        if window.kernel == "exponential" and not window.product:
            beyond = np.sqrt(2 * reach.max(initial=0) * beyond)
        depth = np.diff(self._bounds)[:, 0] + beyond * self._widest * window.bandwidth
        for points, rows in images(
            at.points[live],
            self._bounds,
            window.bandwidth,
            reach * self._widest,
            ball=self._ball,
            depth=depth,
        ):
            if len(rows):
                rows = live[rows]
                mirrored = Rows(points, None if at.codes is None else at.codes[rows])
                if left_out is None:
                    terms = self._plain.log_at(mirrored)[:, 0]
                else:
                    terms = self._logs_without(mirrored, left_out[rows])
                logs += np.log1p(np.bincount(rows, np.exp(terms - logs[rows]), len(logs)))
        return logs

    def _logs_without(self, queries: Rows, left_out: Ints) -> Floats:
        """Plain log sums, each without one row: a level that has no weight for itself drops it."""
        sample, window = self._sample, self._window
        distinct, place = np.unique(left_out, return_inverse=True)
        logs = np.empty(len(place))
        for part in slices(len(distinct), _LEFT_OUT_ROWS):
            batch = distinct[part]
            level = np.full(sample.n, len(batch))
            level[batch] = np.arange(len(batch))
            members = np.flatnonzero((place >= part.start) & (place < part.stop))
            codes = level[:, None]
            if sample.codes is not None and window.level_weights:
                codes = np.column_stack([sample.codes, level])
            tables = (*window.level_weights, 1 - np.eye(len(batch) + 1))
            marked = sample.with_rows(sample.points, codes)
            sums = self._sums(marked, window._replace(level_weights=tables), self._weights)
            at = Rows(queries.points[members], codes[left_out[members]].astype(np.int32))
            logs[members] = sums.log_at(at)[:, 0]
        return logs


def bounded_sums(
    sample: Sample,
    window: Window,
    bounds: Floats | None,
    *,
    weights: Floats | None = None,
    log_factor: float = 0.0,
    rtol: float = 1e-9,
    atol: float = 0.0,
    reused: bool = False,
) -> OpenSums | MirroredSums:
    """Sums of the weights with `at` and `log_at`, mirrored if there are bounds."""
    build: Callable[..., OpenSums | MirroredSums] = open_sums
    if bounds is not None and np.isfinite(bounds).any():
        build = partial(MirroredSums, bounds=bounds)
    return build(
        sample, window, weights=weights, log_factor=log_factor, rtol=rtol, atol=atol, reused=reused
    )
