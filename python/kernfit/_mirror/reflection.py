"""The mirror images of points about the faces of a box, and the way back."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kernfit._types import Floats, Ints

# Images held at once, beyond eight per observation. It is also the limit for a single row.
MAX_IMAGES = 4_000_000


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
