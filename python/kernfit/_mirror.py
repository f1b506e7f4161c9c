"""Kernel sums over observations and their mirror images about the bounds of a box.

Reflections in the faces of the box tile space with copies of it, so whatever mass a kernel puts
outside comes back in, at any bandwidth. The images near the box join the sample, which keeps the
queries among the data, where the fast engines are accurate. The few queries whose sums are so small
that farther images count are redone the other way round: images of the query, against the plain
sample, in logs.

`bounds` is (d, 2) throughout, with infinities for open sides.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kernfit import kernels
from kernfit._checks import MIN_RTOL
from kernfit._engine import Own, Queries, Rows, Sample, Sums, Window, count
from kernfit._types import Bools, Floats, Ints
from kernfit.grid import Grid

# Images held at once, beyond eight per observation. It is also the limit for a single row.
MAX_IMAGES = 4_000_000
# A Gaussian of this many widths of the box folds to a constant, within 1e-13.
_FLAT_WIDTHS = 2.5
# The share of one observation's peak below which far images may count.
_FAINT = 0.01
# Rows left out at once, each under a level of its own.
_LEFT_OUT_ROWS = 1024


class Images(NamedTuple):
    """Mirror images, without the originals."""

    points: Floats
    rows: Ints
    """The row that each one mirrors."""


def images(
    points: Floats,
    bounds: Floats,
    bandwidth: Floats,
    reach: float | Floats,
    *,
    ball: bool = True,
    depth: Floats | None = None,
) -> Iterator[Images]:
    """The images within `reach` bandwidths of the box, in pieces of bounded size (at least one).

    `reach` is one number or one per row. Distance is Euclidean if `ball`, else column by column.
    `depth`, (d,), also limits how far beyond the box an image may lie, in the data's units.
    """
    reaches = np.broadcast_to(reach, len(points))
    limit = MAX_IMAGES + 8 * len(points)
    pending = [(0, len(points))]
    while pending:
        start, stop = pending.pop()
        rows = slice(start, stop)
        piece = _reflect(points[rows], bounds, bandwidth, reaches[rows], ball, depth, limit)
        if piece is not None:
            yield Images(piece.points, piece.rows + start)
        elif stop - start > 1:
            pending += [((start + stop) // 2, stop), (start, (start + stop) // 2)]
        else:
            raise too_many_images(bandwidth, bounds)


def too_many_images(bandwidth: Floats, bounds: Floats) -> ValueError:
    """The refusal of a window that covers too many copies of the box."""
    return ValueError(
        f"bandwidth {bandwidth.tolist()} is so wide for bounds {bounds.tolist()} that one row has "
        f"more mirror images than the limit of {MAX_IMAGES:,}; use a smaller bandwidth, or bound "
        "fewer columns"
    )


def _reflect(
    points: Floats,
    bounds: Floats,
    bandwidth: Floats,
    reach: Floats,
    ball: bool,
    depth: Floats | None,
    limit: int,
) -> Images | None:
    """Mirror column after column, images included, which yields the corners. None past `limit`."""
    n = len(points)
    rows = np.arange(n)
    for j in np.flatnonzero(np.isfinite(bounds).any(axis=1)):
        low, high = bounds[j]
        x, width = points[:, j], high - low
        # The margin keeps images on the closed edge of a support, however they round.
        room = reach * (bandwidth[j] * (1 + 1e-9))
        if depth is not None:
            room = np.minimum(room, depth[j])
        parts, total = [(points, rows, reach)], len(points)
        for bound, outward in ((low, -1.0), (high, 1.0)):
            if math.isinf(bound):
                continue
            source = np.flatnonzero(np.abs(x - bound) <= room)
            gap = np.abs(x[source] - bound)
            copies = np.floor(room[source] / width) + 1
            total += copies.sum()
            if total > limit + n:
                return None
            if copies.max(initial=1) > 1:
                repeats = copies.astype(np.intp)
                copy = np.arange(repeats.sum()) - np.repeat(np.cumsum(repeats) - repeats, repeats)
                source, gap = np.repeat(source, repeats), np.repeat(gap, repeats)
                gap = copy * width + np.where(copy % 2, width - gap, gap)
                near = gap <= room[source]
                source, gap = source[near], gap[near]
            mirrored, left = points[source], reach[source]
            mirrored[:, j] = bound + outward * gap
            if ball:
                left = np.sqrt(np.maximum(left**2 - (gap / bandwidth[j]) ** 2, 0))
            parts.append((mirrored, rows[source], left))
        points, rows, reach = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    return Images(points[n:], rows[n:])


def fold(points: Floats, bounds: Floats) -> Floats:
    """The points of the box whose images are `points`, in a new array."""
    folded = points.copy()
    for x, (low, high) in zip(folded.T, bounds, strict=True):
        outside = (x < low) | (x > high)
        bound, inward = (low, 1.0) if math.isfinite(low) else (high, -1.0)
        gap = np.abs(x[outside] - bound) % (2 * (high - low))
        x[outside] = np.clip(bound + inward * np.minimum(gap, 2 * (high - low) - gap), low, high)
    return folded


def inside(points: Floats, bounds: Floats) -> Bools:
    """Which rows lie in the closed box."""
    return np.asarray(((points >= bounds[:, 0]) & (points <= bounds[:, 1])).all(axis=1))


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


def reach_of(kernel: str, log_ratio: float | Floats) -> Floats:
    """The distance, in bandwidths, beyond which a kernel is below exp(-log_ratio) of its peak."""
    ratio = np.asarray(log_ratio, dtype=np.float64)
    if kernel == "gaussian":
        return np.sqrt(2 * ratio)
    return ratio if kernel == "exponential" else np.ones_like(ratio)


def log_peak(window: Window) -> float:
    """The log of the weight that `Sums` gives a point at the query itself."""
    d = len(window.bandwidth)
    return (d if window.product else min(d, 1)) * math.log(kernels.get(window.kernel)(0.0))


def log_crowd(window: Window, bounds: Floats) -> float:
    """The log of a generous count of a point's images that are about equally far from a query."""
    widest = 1.0 if window.stretch is None else window.stretch.max()
    spread = reach_of(window.kernel, 50.0) * widest * window.bandwidth
    return float(np.log(2 + 2 * spread / (bounds[:, 1] - bounds[:, 0])).sum())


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
        narrowing = np.log(window.bandwidth / self._window.bandwidth).sum()
        self._log_unit = log_factor + log_peak(window) + float(narrowing)
        self._compact = math.isfinite(kernels.get(window.kernel).support)
        self._ball = not (self._compact and window.product)
        self._widest = 1.0 if window.stretch is None else float(window.stretch.max())
        self._log_crowd = log_crowd(self._window, bounds)
        self._log_total = math.log(sample.n if weights is None else weights.sum())
        self._kept: tuple[Sums, Images] | None = None
        self._fits_in_memory = True

    def at(self, queries: Queries, *, atol: float | None = None) -> Floats:
        """The sums, as (m, 1)."""
        atol = self._atol if atol is None else atol
        floor = math.exp(min(math.log(atol) - self._log_unit, 700)) if atol else 0.0
        with np.errstate(over="ignore"):
            return np.exp(self._logs(queries, floor))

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
            at = queries if number == 0 else self._as_rows(queries)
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

    def _pieces(self) -> Iterator[tuple[Sums, Images]]:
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

    def _sums_over(self, part: Images) -> Sums:
        codes = None if self._sample.codes is None else self._sample.codes[part.rows]
        stretch, weights = (
            None if array is None else array[part.rows]
            for array in (self._window.stretch, self._weights)
        )
        sample = Sample(part.points, codes, n_threads=self._sample.threads or None)
        return self._sums(sample, self._window._replace(stretch=stretch), weights)

    def _sums(self, sample: Sample, window: Window, weights: Floats | None) -> Sums:
        return Sums(
            sample,
            window,
            weights=weights,
            log_factor=-log_peak(window),
            rtol=max(self._rtol / 4, MIN_RTOL),
            reused=self._reused,
        )

    @cached_property
    def _plain(self) -> Sums:
        return self._sums(self._sample, self._window, self._weights)

    def _as_rows(self, queries: Queries) -> Rows | Grid:
        if not isinstance(queries, Own):
            return queries
        own = Rows(self._sample.points, self._sample.codes)
        return own if queries.rows is None else rows_of(own, queries.rows)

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
        window, at = self._window, rows_of(self._as_rows(queries), chosen)
        left_out = None
        if isinstance(queries, Own) and queries.leave_out:
            left_out = chosen if queries.rows is None else queries.rows[chosen]
        logs = self._plain.log_at(at if left_out is None else Own(left_out, True))[:, 0]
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
        for start in range(0, len(distinct), _LEFT_OUT_ROWS):
            batch = distinct[start : start + _LEFT_OUT_ROWS]
            level = np.full(sample.n, len(batch))
            level[batch] = np.arange(len(batch))
            members = np.flatnonzero((place >= start) & (place < start + len(batch)))
            codes = level[:, None]
            if sample.codes is not None and window.level_weights:
                codes = np.column_stack([sample.codes, level])
            tables = (*window.level_weights, 1 - np.eye(len(batch) + 1))
            marked = Sample(sample.points, codes, n_threads=sample.threads or None)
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
) -> Sums | MirroredSums:
    """Sums of the weights with `at` and `log_at`, mirrored if there are bounds."""
    if bounds is None or not np.isfinite(bounds).any():
        return Sums(
            sample,
            window,
            weights=weights,
            log_factor=log_factor,
            rtol=rtol,
            atol=atol,
            reused=reused,
        )
    return MirroredSums(
        sample,
        window,
        bounds,
        weights=weights,
        log_factor=log_factor,
        rtol=rtol,
        atol=atol,
        reused=reused,
    )


def rows_of(queries: Rows | Grid, chosen: Ints) -> Rows:
    """The chosen queries, written out."""
    if isinstance(queries, Grid):
        places = zip(queries.axes, np.unravel_index(chosen, queries.shape), strict=True)
        return Rows(np.column_stack([axis[place] for axis, place in places]))
    return Rows(queries.points[chosen], None if queries.codes is None else queries.codes[chosen])


def restrict(queries: Queries, bounds: Floats) -> tuple[Bools | slice, Queries]:
    """Where the queries inside the bounds stand among all, and those queries."""
    if isinstance(queries, Own):
        return slice(None), queries
    if isinstance(queries, Rows):
        within = inside(queries.points, bounds)
        if within.all():
            return slice(None), queries
        codes = None if queries.codes is None else queries.codes[within]
        return within, Rows(queries.points[within], codes)
    kept = [(x >= low) & (x <= high) for x, (low, high) in zip(queries.axes, bounds, strict=True)]
    within = np.zeros(queries.shape, dtype=bool)
    within[np.ix_(*kept)] = True
    if not within.any():
        return within.ravel(), Rows(np.empty((0, len(bounds))))
    return within.ravel(), Grid(*(x[keep] for x, keep in zip(queries.axes, kept, strict=True)))
