"""The box of bandwidths that a search may try, in coordinates that suit an optimiser.

Every coordinate is 0 where its column is smoothed away, and grows as the window narrows. For h it
follows -log h while h is small and 1 / h^2 once h passes the data's width, so that a criterion
keeps its slope all the way to the bound. A lambda's follows -log lambda, then lambda near 0.
"""

import math
from collections.abc import Iterator

import numpy as np

from kernfit._columns.levels import Levels
from kernfit._engine import Window
from kernfit._types import Floats
from kernfit.bandwidth.design import Design

# A Gaussian this many widths of the data across weighs all rows alike, within 0.2%.
_WIDTHS = 20.0
# At this share of the resolution, a Gaussian gives the nearest other value 0.03% of its peak.
_FINEST = 0.25
# The weight of a neighbouring level, relative to its largest: where its coordinate turns linear,
# where the search stops (0 would empty the windows of lone rows), and where h is scanned.
_LEVEL_KNEE = 0.01
_LEAST_LEVEL_WEIGHT = 1e-8
_USUAL_LEVEL_WEIGHT = 0.2


class Space:
    """The coordinates: h for each continuous column unless `h` is given, then the lambdas."""

    def __init__(
        self,
        design: Design,
        *,
        density: bool = False,
        h: Floats | None = None,
        neighbors: int | None = None,
        floor: Floats | None = None,
    ) -> None:
        self.design = design
        self._density, self._given, self._neighbors = density, h, neighbors
        columns = design.columns if h is None else []
        self.n_h = len(columns)
        width = np.array([column.width for column in columns]) * design.ratio
        self._knee = width / 2
        # No density wants more than about a third of this (Terrell's oversmoothing bound).
        widths = design.problem.n_effective ** (-1 / (design.d + 4)) if density else _WIDTHS
        self.ceiling: Floats = width * widths
        if floor is None:
            floor = np.array([column.resolution for column in columns]) * _FINEST
        self.floor: Floats = np.minimum(floor * design.ratio, self.ceiling / 2)
        self._origin = _log_hypot(self._knee / self.ceiling)

        levels = design.problem.levels
        self._free = [j for j, one in enumerate(levels) if one.count > 1]
        self._max_lambda = np.array([levels[j].max_lambda(density) for j in self._free])
        self._level_gap = np.array([_typical_distance(levels[j]) for j in self._free])
        self.upper = self.point(self.floor, _LEAST_LEVEL_WEIGHT)
        self.size = len(self.upper)

    def point(self, h: Floats, level_weight: float = _USUAL_LEVEL_WEIGHT) -> Floats:
        """The coordinates of h, held within its bounds, and of one weight for other levels."""
        level = math.log((1 + _LEVEL_KNEE) / (level_weight + _LEVEL_KNEE))
        ratio = self._knee / np.clip(h, self.floor, self.ceiling)
        return np.append(_log_hypot(ratio) - self._origin, np.full(len(self._free), level))

    def bandwidths(self, point: Floats) -> tuple[Floats, Floats]:
        """h and the lambdas."""
        h = self._given
        if h is None:
            t = point[: self.n_h] + self._origin
            h = self._knee * np.exp(-t) / np.sqrt(-np.expm1(-2 * t))
        lambdas = np.zeros(len(self.design.problem.levels))
        if self._free:
            weight = 1 + (1 + _LEVEL_KNEE) * np.expm1(-point[self.n_h :])
            lambdas[self._free] = self._max_lambda * weight ** (1 / self._level_gap)
        return h, lambdas

    def window(self, point: Floats) -> Window:
        """The window at a point."""
        window = self.design.problem.window(*self.bandwidths(point), density=self._density)
        return window._replace(neighbors=self._neighbors)

    def log_h_rates(self, point: Floats) -> Floats:
        """The derivative of log h by its coordinate."""
        return 1 / np.expm1(-2 * (point[: self.n_h] + self._origin))

    def smoothed_away(self, point: Floats) -> tuple[int, ...]:
        """The columns at their upper bound."""
        columns = [*range(self.n_h), *(self.design.d + j for j in self._free)]
        return tuple(j for j, t in zip(columns, point, strict=True) if t == 0)

    def ray(self, factor: float) -> Iterator[Floats]:
        """Points from the widest windows to the narrowest, each narrower by `factor`."""
        if self.n_h == 0:
            steps = math.ceil(self.upper[0] / math.log(factor))
            yield from np.linspace(0, self.upper, steps + 1)
            return
        yield self.point(self.ceiling)
        scale = self.design.scale * self.design.ratio
        widest, usual = math.log((self._knee / scale).max()), math.log(factor)
        # Between the data's width and the scale of its clusters, a few long steps are enough.
        long_steps = min(8 if self.design.thorough else 3, max(1, round(widest / usual)))
        for t in np.linspace(widest, 0, long_steps, endpoint=False):
            yield self.point(scale * math.exp(t))
        while (scale > self.floor * 1.01).any():
            yield self.point(scale)
            scale = scale / factor
        yield self.point(self.floor)

    def alternatives(self, point: Floats) -> Iterator[tuple[int, float]]:
        """(coordinate, value) for a few distant values of each coordinate in turn."""
        scale = (self.design.scale * self.design.ratio)[: self.n_h]
        h = self.bandwidths(point)[0][: self.n_h]
        near = np.minimum(h, scale * 2)
        others = [
            np.zeros(self.size),
            self.point(near / 4, _LEAST_LEVEL_WEIGHT),
            self.point(near / 12, 0.3),
            self.point(near * 2, 0.05),
        ]
        # A narrow window already sees its column, and is costly to narrow further. A wide one may
        # have missed fine structure.
        counts = np.full(self.size, 2)
        counts[: self.n_h] = np.select([h < scale / 4, h > near], [0, 3], 2)
        for j, count in enumerate(counts):
            for other in others if self.design.thorough else others[:count]:
                yield j, float(other[j])


def _log_hypot(ratio: Floats) -> Floats:
    return np.log(np.hypot(1, ratio))


def _typical_distance(levels: Levels) -> float:
    """The power of lambda that a neighbouring level gets."""
    return float(np.median(np.abs(np.diff(levels.positions)))) if levels.ordered else 1.0
