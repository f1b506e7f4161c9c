"""The `bounds` argument."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from kernfit._columns import Layout
from kernfit._engine import Sample
from kernfit._types import Floats


def read_bounds(bounds: Any, layout: Layout) -> Floats | None:
    """The continuous columns' bounds as (d, 2) with infinities, or None if all sides are open."""
    if bounds is None:
        return None
    limits = np.tile([-np.inf, np.inf], (len(layout.continuous), 1))
    for position, pair in _pairs(bounds, layout).items():
        name = f"bounds for column {layout.labels[position]!r}"
        if pair is not None and not (_is_sequence(pair) and len(pair) == 2):
            raise ValueError(f"{name} is {pair!r}; pass (low, high), with None for an open side")
        for side, value in enumerate(() if pair is None else pair):
            if value is None or (isinstance(value, float) and value == (-math.inf, math.inf)[side]):
                continue
            if position in layout.categorical:
                raise ValueError(f"{name} is {pair!r}, but that column is categorical; pass None")
            row = limits[layout.continuous.index(position)]
            row[side] = layout.coordinates(position, [value], name)[0]
            if not row[0] < row[1]:
                raise ValueError(f"{name} is {pair!r}; pass low < high, with None for an open side")
    # The largest doubles stand for open sides, and the width between them would overflow.
    limits = np.where(limits * [-1, 1] > 1e307, [-np.inf, np.inf], limits)
    if not np.isfinite(limits).any():
        return None
    if layout.whitening is not None:
        raise ValueError(
            "bounds cannot go with a bandwidth matrix that is not diagonal, since a mirror would "
            "turn the kernel; pass one bandwidth per column"
        )
    return limits


def user_bounds(bounds: Floats | None, layout: Layout) -> dict[int, tuple[Any, ...]] | None:
    """The inverse of `read_bounds`."""
    if bounds is None:
        return None
    pairs = {}
    for j, clock, pair in zip(layout.continuous, layout.clocks, bounds, strict=True):
        sides = zip(pair, pair.tolist() if clock is None else clock.times(pair), strict=True)
        pairs[j] = tuple(value if math.isfinite(side) else None for side, value in sides)
    return pairs


def require_inside(sample: Sample, bounds: Floats, layout: Layout) -> None:
    """Refuse observations outside the bounds."""
    for j in np.flatnonzero((sample.low < bounds[:, 0]) | (sample.high > bounds[:, 1])):
        x, (low, high) = sample.points[:, j], bounds[j]
        outside = np.flatnonzero((x < low) | (x > high))
        shown, clock = np.array([low, high, x[outside[0]]]), layout.clocks[j]
        low, high, first = shown if clock is None else clock.times(shown)
        raise ValueError(
            f"X column {layout.engine_labels[j]!r} has {len(outside)} values outside its bounds "
            f"({low}, {high}), such as {first}; widen the bounds or drop those rows"
        )


def _pairs(bounds: Any, layout: Layout) -> dict[int, Any]:
    """The user's entries by position."""
    if isinstance(bounds, Mapping):
        return {layout.header.position(key, "bounds"): pair for key, pair in bounds.items()}
    width = len(layout.labels)
    if _is_sequence(bounds):
        is_pair = len(bounds) == 2 and not any(map(_is_sequence, bounds))
        if is_pair and width == 1:
            return {0: bounds}
        if len(bounds) == width:
            return dict(enumerate(bounds))
    raise ValueError(
        f"bounds is {bounds!r} but X has {width} columns; pass one (low, high) per column, or a "
        "dict of them by column"
    )


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)
