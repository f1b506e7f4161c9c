"""Every public call, as something to time on a `Work`. Each includes the fit that it needs."""

import io
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from matplotlib.figure import Figure

import kernfit.dask
import kernfit.plotting
from bench import peers
from bench.errors import Check, curve_error, relative_error, selection_error
from bench.measure import Side
from bench.work import Work, mixed_data, partially_linear_data
from kernfit import (
    KernelDensity,
    KernelIndex,
    KernelRegression,
    Neighbors,
    PartiallyLinear,
    partial_out,
    reference,
)


class Call(NamedTuple):
    build: Callable[[Work], Side]
    degree: int | None = None
    """The degree of the regression, or None for a density or a sum."""
    peer: Callable[[Work, Check], Side | None] | None = None


def estimate(work: Work) -> Side:
    return Side(work.estimate, Check(work))


def method(name: str, exact: str | None = None, **options: Any) -> Callable[[Work], Side]:
    """A method that takes queries; `exact` names its twin in the reference."""

    def build(work: Work) -> Side:
        check = Check(work, exact) if exact else None
        return Side(lambda: getattr(work.fit(), name)(work.queries, **options), check)

    return build


def on_model(use: Callable[[Any, Work], Any], **options: Any) -> Callable[[Work], Side]:
    """A call that has no twin in the reference, or none that is quick enough."""
    return lambda work: Side(lambda: use(work.fit(**options), work))


def leave_one_out(work: Work) -> Side:
    check = Check(work, "log_pdf" if work.degree is None else None, leave_out=True)
    return Side(lambda: work.fit().leave_one_out(), check)


def selector(bandwidth: str) -> Callable[[Work], Side]:
    return lambda work: Side(lambda: work.fit(bandwidth=bandwidth), selection_error(work))


def at_two(exact: Callable[[np.ndarray], Any], queries: np.ndarray) -> Callable[[Any], float]:
    """The error at the first two queries, against the reference over all points."""
    return lambda result: relative_error(result[:2], exact(queries[:2]))


def cdf(work: Work) -> Side:
    exact = partial(reference.cdf, work.X, **work.window)
    return Side(lambda: work.fit().cdf(work.queries), at_two(exact, work.queries))


def ppf(work: Work) -> Side:
    p = work.rng(6).random(work.n)
    return Side(
        lambda: work.fit().ppf(p),
        lambda x: relative_error(reference.cdf(work.X, x[:2], **work.window), p[:2]),
    )


def bounded(work: Work) -> Side:
    X, queries = abs(work.X), abs(work.queries)
    options = work.window | {"bounds": [(0, None)] * work.d}
    exact = partial(reference.pdf, X, **options)
    return Side(lambda: KernelDensity(**options).fit(X).pdf(queries), at_two(exact, queries))


def matrix(work: Work) -> Side:
    H = work.h * (np.eye(work.d) + 0.5 * np.eye(work.d, k=-1))
    exact = partial(reference.pdf, work.X, bandwidth=H, kernel=work.kernel)
    return Side(lambda: work.estimate(bandwidth=H), at_two(exact, work.queries))


def product(work: Work) -> Side:
    exact = partial(reference.pdf, work.X, product=True, **work.window)
    return Side(lambda: work.estimate(product=True), at_two(exact, work.queries))


def weighted(work: Work) -> Side:
    w = work.rng(6).exponential(size=work.n)
    model = KernelRegression(degree=work.degree, **work.window)
    options = work.window | {"degree": work.degree, "sample_weight": w}
    exact = partial(reference.regression, work.X, work.y, **options)
    return Side(
        lambda: model.fit(work.X, work.y, w).predict(work.queries), at_two(exact, work.queries)
    )


def neighbors(work: Work) -> Side:
    window = work.window | {"bandwidth": Neighbors(30)}
    exact = partial(reference.regression, work.X, work.y, degree=work.degree, **window)
    return Side(lambda: work.estimate(**window), at_two(exact, work.queries))


def categorical(work: Work) -> Side:
    X, y, kinds = mixed_data(work)
    window = {"bandwidth": [*[work.h] * work.d, 0.1, 0.1, 0.3], "categorical": kinds}
    exact = partial(reference.regression, X, y, **window)
    return Side(lambda: KernelRegression(**window).fit(X, y).predict(X), at_two(exact, X))


def smoother_weights(work: Work) -> Side:
    check = Check(work)
    return Side(lambda: work.fit().weights(work.queries), lambda weights: check(weights @ work.y))


def interval(clustered: bool = False, **options: Any) -> Callable[[Work], Side]:
    def build(work: Work) -> Side:
        check = Check(replace(work, degree=max(2, work.degree + 1)))
        cluster = work.rng(6).integers(50, size=work.n) if clustered else None
        return Side(
            lambda: work.fit().interval(work.queries, cluster=cluster, **options),
            None if "method" in options else lambda band: check(band.estimate),
        )

    return build


def plot(model: Any, work: Work) -> None:
    figure = Figure()
    model.plot(figure.subplots())
    figure.savefig(io.BytesIO())


def index_sums(work: Work) -> Side:
    def run() -> np.ndarray:
        return KernelIndex(work.X).sums(work.queries, **work.window)

    return Side(run, Check(work, "kernel_sums"))


def residuals(work: Work) -> Side:
    check = Check(work, own=True)
    return Side(
        lambda: partial_out(work.X, work.y, degree=work.degree, **work.window),
        lambda result: check(work.y - result),
    )


def partially_linear(
    use: Callable[[PartiallyLinear, np.ndarray], Any] | None = None,
    clustered: bool = False,
    wrap: Callable[[np.ndarray], Any] = np.asarray,
    **options: Any,
) -> Callable[[Work], Side]:
    """A fit with three regressors and then `use`."""

    def build(work: Work) -> Side:
        X, y = partially_linear_data(work, 3)
        cluster = work.rng(6).integers(50, size=work.n) if clustered else None
        data = wrap(X), wrap(y)

        def run() -> PartiallyLinear:
            model = PartiallyLinear(list(range(work.d)), **work.window | options)
            model.fit(*data, cluster=cluster)
            if use:
                use(model, X)
            return model

        return Side(run, curve_error(work, X, y))

    return build


def formula(work: Work) -> Side:
    X, y = partially_linear_data(work, 2)
    data = pd.DataFrame(X, columns=["z", "a", "b"]).assign(y=y, c=np.arange(work.n) % 4)
    return Side(lambda: PartiallyLinear.from_formula("y ~ a + b + C(c) | z", data, **work.window))


def table(make: Callable[[dict[str, np.ndarray]], Any]) -> Callable[[Work], Side]:
    def build(work: Work) -> Side:
        X, queries = (
            make({f"x{j}": column.copy() for j, column in enumerate(array.T)})
            for array in (work.X, work.queries)
        )
        model = KernelRegression(degree=work.degree, **work.window)
        return Side(lambda: model.fit(X, work.y).predict(queries), Check(work))

    return build


def in_parts(array: np.ndarray) -> da.Array:
    return da.from_array(array, chunks=(-(-len(array) // 4), *array.shape[1:]), name=False)


def dask_sums(work: Work) -> Side:
    X, queries = in_parts(work.X), in_parts(work.queries)
    return Side(
        lambda: kernfit.dask.kernel_sums(X, queries, **work.window).compute(),
        Check(work, "kernel_sums"),
    )


def dask_estimate(work: Work) -> Side:
    X, y = in_parts(work.X), in_parts(work.y)

    def run() -> np.ndarray:
        if work.degree is None:
            return KernelDensity(**work.window).fit(X).pdf(work.queries)
        return KernelRegression(degree=work.degree, **work.window).fit(X, y).predict(work.queries)

    return Side(run, Check(work))


def density_peer(work: Work, check: Check) -> Side | None:
    """The fastest library that takes the work."""
    if work.n <= 1000 and work.d == 1 and work.kernel == "gaussian" and not work.nodes:
        return peers.scipy_kde(work, check)
    if work.d <= 3 and work.shape not in ("heavy-tailed", "outlier", "skewed"):
        return peers.kdepy(work, check)
    if work.n <= 10_000 and work.kernel == "gaussian":
        return peers.blocked_numpy(work, check)
    return None


def regression_peer(work: Work, check: Check) -> Side | None:
    if work.kernel != "gaussian":
        return None
    if work.nodes and work.d == 1:
        return peers.locpoly(work, check)
    return peers.statsmodels(work, check) if work.n <= 1000 and work.degree <= 1 else None


def cv_peer(work: Work, check: Check) -> Side | None:
    return peers.statsmodels_cv(work, check)._replace(note=None) if work.n <= 100 else None


DENSITY_SELECTORS = ("auto", "sheather_jones", "plugin", "silverman", "scott", "cv_ls", "cv_ml")

CALLS = {
    "kernel_sums": Call(lambda work: Side(work.sums, Check(work, "kernel_sums"))),
    "index.sums": Call(index_sums),
    "partial_out": Call(residuals, 1),
    "pdf": Call(estimate, None, density_peer),
    "score_samples": Call(method("score_samples", "log_pdf")),
    "density.score": Call(method("score")),
    "density.leave_one_out": Call(leave_one_out),
    "cdf": Call(cdf),
    "ppf": Call(ppf),
    "sample": Call(on_model(lambda model, work: model.sample(work.n, 0))),
    "density.interval": Call(method("interval")),
    "density.plot": Call(on_model(plot)),
    "bounds": Call(bounded),
    "adaptive": Call(on_model(lambda model, work: model.pdf(work.queries), adaptive=True)),
    "matrix": Call(matrix),
    "product": Call(product),
    "marginal": Call(on_model(lambda model, work: model.marginal(0).pdf(work.queries[:, 0]))),
    "conditional_pdf": Call(method("conditional_pdf", given=0)),
    **{f"density.{name}": Call(selector(name)) for name in DENSITY_SELECTORS},
    "predict": Call(estimate, 0, regression_peer),
    "sample_weight": Call(weighted, 0),
    "gradient": Call(method("gradient", "gradient"), 1),
    "leave_one_out": Call(leave_one_out, 1),
    "weights": Call(smoother_weights, 0),
    "conditional_variance": Call(method("conditional_variance"), 1),
    "interval": Call(interval(), 1),
    "interval.undersmoothed": Call(interval(method="undersmoothed"), 1),
    "interval.simultaneous": Call(interval(simultaneous=True), 1),
    "interval.cluster": Call(interval(clustered=True), 1),
    "gradient_interval": Call(method("gradient_interval"), 1),
    "average_effects": Call(on_model(lambda model, work: model.average_effects()), 1),
    "plot": Call(on_model(plot), 1),
    "categorical": Call(categorical, 0),
    "neighbors": Call(neighbors, 0),
    "neighbors.cv": Call(on_model(lambda model, work: model, bandwidth=Neighbors()), 0),
    "cv": Call(selector("cv"), 0, cv_peer),
    **{name: Call(selector(name), 1) for name in ("aicc", "plugin", "rule_of_thumb")},
    "plm.summary": Call(partially_linear(lambda model, X: str(model.summary())), 1),
    "plm.cv": Call(partially_linear(bandwidth="cv"), 1),
    "plm.cluster": Call(partially_linear(clustered=True), 1),
    "plm.predict": Call(partially_linear(PartiallyLinear.predict), 1),
    "plm.interval": Call(partially_linear(lambda model, X: model.interval(X[:200])), 1),
    "plm.polynomial_test": Call(partially_linear(lambda model, X: model.polynomial_test()), 1),
    "plm.plot": Call(partially_linear(plot), 1),
    "plm.formula": Call(formula, 1),
    "pandas": Call(table(pd.DataFrame), 0),
    "polars": Call(table(pl.DataFrame), 0),
    "pyarrow": Call(table(pa.table), 0),
    "dask.kernel_sums": Call(dask_sums),
    "dask.pdf": Call(dask_estimate),
    "dask.predict": Call(dask_estimate, 1),
    "dask.plm": Call(partially_linear(wrap=in_parts), 1),
}
