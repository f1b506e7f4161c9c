"""Seeded workloads: data of several shapes, with queries and a window."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from kernfit import Grid, KernelDensity, KernelRegression, kernel_sums

Size = tuple[int, int]


def clustered(rng: np.random.Generator, size: Size) -> np.ndarray:
    # Points and queries are drawn apart, and must share the centres.
    centres = np.random.default_rng(size[1]).uniform(-3, 3, (12, size[1]))
    cluster = rng.integers(12, size=size[0])
    return centres[cluster] + np.geomspace(0.02, 0.3, 12)[cluster, None] * rng.normal(size=size)


def in_order(rng: np.random.Generator, size: Size) -> np.ndarray:
    points = rng.normal(size=size)
    return points[np.argsort(points[:, 0])]


def with_outlier(rng: np.random.Generator, size: Size) -> np.ndarray:
    points = rng.normal(size=size)
    points[size[0] // 2] = 1e12
    return points


SHAPES: dict[str, Callable[[np.random.Generator, Size], np.ndarray]] = {
    "normal": lambda rng, size: rng.normal(size=size),
    "clustered": clustered,
    "skewed": lambda rng, size: rng.lognormal(size=size),
    "heavy-tailed": lambda rng, size: rng.standard_cauchy(size),
    "tied": lambda rng, size: rng.normal(size=size).round(2),
    "sorted": in_order,
    "outlier": with_outlier,
}


@dataclass(frozen=True)
class Work:
    """n points in d columns, and queries that are drawn like them or lie on a grid."""

    n: int
    d: int = 1
    h: float = 0.3
    kernel: str = "gaussian"
    degree: int | None = None
    """The degree of the regression, or None for a density."""
    m: int | None = None
    """The number of scattered queries, if it is not n."""
    nodes: int | None = None
    """If given, the queries are a grid with this many nodes per axis."""
    span: tuple[float, float] | None = (-6.0, 6.0)
    """The grid's ends, or None for the range of the data."""
    shape: str = "normal"
    is_binary: bool = False
    """Whether y is 0 or 1, by a probit so steep that the left tail has only zeros."""
    seed: int = 0

    def rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, stream])

    @cached_property
    def X(self) -> np.ndarray:
        return SHAPES[self.shape](self.rng(0), (self.n, self.d))

    @cached_property
    def y(self) -> np.ndarray:
        """sin 3x + x^2 + noise, with the first column in the sine and the last in the square."""
        noise = self.rng(1).normal(size=self.n)
        if self.is_binary:
            return (self.X[:, 0] + 0.3 * noise > 0).astype(float)
        return np.sin(3 * self.X[:, 0]) + self.X[:, -1] ** 2 + noise

    @cached_property
    def queries(self) -> Any:
        if self.nodes is None:
            return SHAPES[self.shape](self.rng(2), (self.m or self.n, self.d))
        ends = [self.span or (column.min(), column.max()) for column in self.X.T]
        return Grid(*(np.linspace(low, high, self.nodes) for low, high in ends))

    @property
    def window(self) -> dict[str, Any]:
        return {"bandwidth": self.h, "kernel": self.kernel}

    def fit(self, **options: Any) -> Any:
        """The density or the regression, fitted with this window unless `options` differ."""
        if self.degree is None:
            return KernelDensity(**self.window | options).fit(self.X)
        return KernelRegression(degree=self.degree, **self.window | options).fit(self.X, self.y)

    def estimate(self, **options: Any) -> np.ndarray:
        """Fit and evaluate: all that a user waits for."""
        model = self.fit(**options)
        return model.pdf(self.queries) if self.degree is None else model.predict(self.queries)

    def sums(self) -> np.ndarray:
        return kernel_sums(self.X, self.queries, **self.window)

    def scaled(self, scale: float, seed: int) -> Work:
        """The same with `scale` times the rows, and other random numbers."""
        m = self.m and max(1, round(self.m * scale))
        return replace(self, n=scaled_rows(self.n, scale), m=m, seed=seed)

    def reshaped(self, shape: str) -> Work:
        """Data of another shape, with the bandwidth that keeps as many pairs in reach."""
        reach = {"gaussian": 6.0, "exponential": 20.0}.get(self.kernel, 1.0)
        share = np.mean(distances(self.shape, self.d) <= reach * self.h)
        radius = np.quantile(distances(shape, self.d), min(share, 0.9))
        return replace(self, shape=shape, h=float(radius / reach))


def distances(shape: str, d: int) -> np.ndarray:
    """A sample of the distances between a query and a point."""
    sample = Work(1500, d, shape=shape)
    return cdist(sample.X, sample.queries).ravel()


def scaled_rows(n: int, scale: float) -> int:
    return max(100, round(n * scale))


def partially_linear_data(work: Work, k: int) -> tuple[np.ndarray, np.ndarray]:
    """[z, x] and y, where z is `work.X`, the k columns of x depend on z, and beta is all ones."""
    x = work.rng(3).normal(size=(work.n, k)) + np.sin(work.X[:, :1] * np.linspace(0.5, 2, k))
    return np.hstack([work.X, x]), work.y + x.sum(axis=1)


def mixed_data(work: Work) -> tuple[np.ndarray, np.ndarray, dict[int, str]]:
    """X, y and `categorical`, for three categorical columns that make three dozen cells."""
    codes = work.rng(4).integers([2, 3, 6], size=(work.n, 3))
    kinds = dict(enumerate(["unordered", "unordered", "ordered"], start=work.d))
    return np.hstack([work.X, codes]), work.y + codes @ [0.5, 0.3, 0.1], kinds


MILLION = 1_000_000

WORK = {
    "epa-1d": Work(MILLION, 1, 0.15, "epanechnikov", degree=0),
    "epa-2d-narrow": Work(MILLION, 2, 0.02, "epanechnikov"),
    "epa-2d-wide": Work(300_000, 2, 0.3, "epanechnikov"),
    "epa-3d": Work(400_000, 3, 0.4, "epanechnikov"),
    "epa-5d": Work(200_000, 5, 0.8, "epanechnikov"),
    "gauss-8d": Work(50_000, 8, 0.5),
    "tiny": Work(100, 1, 0.3),
    "gauss-1d-grid": Work(MILLION, 1, 0.067, nodes=1024),
    "epa-1d-grid": Work(MILLION, 1, 0.15, "epanechnikov", nodes=1024),
    "gauss-1d": Work(MILLION, 1, 0.067),
    "gauss-2d-grid": Work(MILLION, 2, 0.1, nodes=256),
    "gauss-2d": Work(MILLION, 2, 0.1),
    "gauss-3d": Work(MILLION, 3, 0.14),
    "linear-1d-grid": Work(MILLION, 1, 0.067, degree=1, nodes=1024, span=None),
    "cv-1d": Work(MILLION, 1, degree=0),
    "cv-2d-small": Work(2000, 2, degree=0),
    "cv-2d": Work(100_000, 2, degree=0),
    "plm": Work(MILLION, 1, 0.067, degree=1),
}
