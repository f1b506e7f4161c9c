"""The weight that one query gives to each observation."""

from typing import Any, NamedTuple

import numpy as np

from kernfit.reference import _kernels
from kernfit.reference._arrays import Array, Wide, as_rows, relative_weights

# A neighbour window that holds every point ends this far beyond the last, relative to its distance.
JUST_BEYOND = 1e-6


class View(NamedTuple):
    """The observations as one query sees them."""

    u: Array
    """(n, d): offsets in bandwidths."""
    log_scale: Any
    """The log of the largest weight; -inf in an empty window."""
    relative: Array
    """(n,): the weights over the largest, kernel, levels and sample weight together."""
    log_others: Array
    """(n,): the log of the level weights times the sample weight."""
    stretch: Any
    """What the bandwidth was multiplied by."""


class Window:
    """Observations with a kernel, its bandwidths and the categorical columns' lambdas."""

    def __init__(
        self,
        X: Any,
        *,
        bandwidth: Any,
        kernel: str = "gaussian",
        product: bool = False,
        categorical: dict[int, str] | None = None,
        sample_weight: Any = None,
        neighbors: int | None = None,
        density: bool = False,
    ) -> None:
        self.rows = as_rows(X)
        self.n, columns = self.rows.shape
        self.kernel, self.product, self.density = _kernels.canonical(kernel), product, density
        self.kinds = dict(categorical or {})
        self.continuous = [j for j in range(columns) if j not in self.kinds]
        self.points, self.d = self.rows[:, self.continuous], len(self.continuous)
        self.weights = relative_weights(sample_weight, self.n)
        self.neighbors = getattr(bandwidth, "k", neighbors)
        if hasattr(bandwidth, "k"):
            mean = np.average(self.rows, axis=0, weights=self.weights)
            bandwidth = np.average((self.rows - mean) ** 2, axis=0, weights=self.weights) ** 0.5
        given = np.asarray(bandwidth, dtype=np.float64)
        self.matrix = given if given.ndim == 2 else None
        if self.matrix is None:
            self.bandwidth = np.broadcast_to(given, columns)
            self.h = self.bandwidth[self.continuous]

    def scaled(self, offsets: Array) -> Array:
        """Offsets in units of the bandwidth, in their own precision."""
        if self.matrix is None:
            return np.asarray(offsets / self.h)
        return np.asarray(offsets @ np.linalg.inv(self.matrix).T)

    def log_volume(self) -> float:
        """The log of the bandwidths' product."""
        if self.matrix is None:
            return float(np.log(self.h).sum())
        return float(np.linalg.slogdet(self.matrix)[1])

    def level_weights(self, j: int, level: float) -> Array:
        """The weight that a query at `level` of column j gives to each observation."""
        column, lam = self.rows[:, j], Wide(self.bandwidth[j])
        if self.kinds[j] == "unordered":
            if not self.density:
                return np.asarray(np.where(column == level, 1, lam))
            other = lam / max(len(np.unique(column)) - 1, 1)
            return np.asarray(np.where(column == level, 1 - lam, other))
        weights = lam ** np.abs(column - level)
        if self.density:
            weights /= (lam ** np.abs(column[:, None] - np.unique(column))).sum(axis=1)
        return np.asarray(weights)

    def log_others(self, query: Array, skip: int | None) -> Array:
        """The log of all that multiplies the kernel: level weights and sample weights."""
        weights = self.weights.copy()
        for j in self.kinds:
            weights *= self.level_weights(j, query[j])
        if skip is not None:
            weights[skip] = 0
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(weights))

    def offsets(self, points: Array, at: Array, stretch: Any = 1.0) -> Array:
        """u. For a compact kernel it is rounded as in float64, which decides membership."""
        if self.kernel not in _kernels.COMPACT:
            return np.asarray(self.scaled(points.astype(Wide) - at) / stretch)
        with np.errstate(over="ignore"):
            u = self.scaled(points - at) / np.asarray(stretch, dtype=np.float64)
        return np.asarray(np.clip(u, -1e100, 1e100), dtype=Wide)

    def radii(self, u: Array) -> Array:
        """The kernel's arguments, whose values multiply: (n, d) for a product, else (n, 1)."""
        parts = np.abs(u)[:, :, None] if self.product or self.d <= 1 else u[:, None, :]
        radii = np.sqrt((parts * parts).sum(axis=2))
        if self.kernel not in _kernels.COMPACT:
            return np.asarray(radii)
        if self.neighbors is not None:
            # The point that sets the window's width lies exactly on its edge.
            return np.asarray(np.where(np.abs(radii - 1) < 2 * np.finfo(float).eps, 1, radii))
        inside = (parts.astype(np.float64) ** 2).sum(axis=2) <= 1
        return np.asarray(np.where(inside, np.minimum(radii, 1), np.maximum(radii, 2)))

    def log_kernel(self, u: Array) -> Array:
        """log K(u), as (n,)."""
        return np.asarray(_kernels.log_profile(self.kernel, self.radii(u)).sum(axis=1))

    def descent(self, u: Array, log_factor: Array) -> Array:
        """-dK/du times exp(log_factor), as (n, d)."""
        radii = self.radii(u)
        log_descent = _kernels.log_descent(self.kernel, radii)
        log_profile = _kernels.log_profile(self.kernel, radii)
        for j in range(radii.shape[1]):
            log_descent[:, j] += np.delete(log_profile, j, axis=1).sum(axis=1)
        direction = u / np.where(radii > 0, radii, 1)
        return np.asarray(direction * np.exp(log_descent + log_factor[:, None]))

    def view(self, query: Array, skip: int | None = None) -> View:
        """The window at `query`, without row `skip`."""
        at = query[self.continuous]
        stretch = 1.0 if self.neighbors is None else self._neighbor_distance(at, skip)
        u = self.offsets(self.points, at, stretch)
        log_others = self.log_others(query, skip)
        log_weights = self.log_kernel(u) + log_others
        log_scale = log_weights.max(initial=-np.inf)
        if log_scale == -np.inf:
            return View(u, log_scale, np.zeros(self.n, dtype=Wide), log_others, stretch)
        if self.kernel not in _kernels.COMPACT and log_scale < -50:
            # Far from the data the exponents agree in their leading digits, and even the heaviest
            # point is not known until they have been compared without cancellation.
            for _ in range(2):
                log_weights = self._log_ratios(u, int(log_weights.argmax()), stretch) + log_others
        return View(u, log_scale, np.exp(log_weights - log_weights.max()), log_others, stretch)

    def _log_ratios(self, u: Array, pivot: int, stretch: Any) -> Array:
        """log K(u_i) - log K(u_pivot), from a^2 - b^2 = (a - b)(a + b)."""
        squares = self.offsets(self.points, self.points[pivot], stretch) * (u + u[pivot])
        if self.kernel == "gaussian":
            return np.asarray(-squares.sum(axis=1) / 2)
        if not self.product:
            squares = squares.sum(axis=1, keepdims=True)
        both = self.radii(u) + self.radii(u)[pivot]
        return np.asarray(-(squares / np.where(both > 0, both, 1)).sum(axis=1))

    def _neighbor_distance(self, at: Array, skip: int | None) -> float:
        counted = (self.weights > 0) & (np.arange(self.n) != skip)
        squares = np.sort((self.scaled(self.points[counted] - at) ** 2).sum(axis=1))
        if not squares.any():
            return 1.0
        farther = squares[squares > squares[: self.neighbors][-1]]
        return float(farther[0] ** 0.5 if len(farther) else squares[-1] ** 0.5 * (1 + JUST_BEYOND))
