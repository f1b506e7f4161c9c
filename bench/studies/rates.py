"""How the errors of default regression and density fits fall with n, beside n^(-2 / (d + 4))."""

import numpy as np
from matplotlib.figure import Figure

from bench.studies.common import fitted_slope, generators, print_table, save_figure
from kernfit import KernelDensity, KernelRegression

SIZES = (250, 500, 1000, 2000, 4000, 8000)
DIMENSIONS = (1, 2, 3)
QUERIES = 400


def regression_error(d, n, rng):
    """The mean squared error away from the boundary, with x uniform on the unit cube."""

    def surface(X):
        return np.sin(2 * np.pi * X).sum(axis=1) / np.sqrt(d)

    X, queries = rng.random((n, d)), rng.uniform(0.15, 0.85, (QUERIES, d))
    y = surface(X) + 0.5 * rng.normal(size=n)
    model = KernelRegression(n_threads=1, progress=False).fit(X, y)
    return np.mean((model.predict(queries) - surface(queries)) ** 2)


def density_error(d, n, rng):
    """The mean squared error for a standard normal, relative to the density's mean square."""
    X, queries = rng.normal(size=(n, d)), rng.normal(size=(QUERIES, d))
    truth = np.exp(-0.5 * (queries**2).sum(axis=1)) / (2 * np.pi) ** (d / 2)
    model = KernelDensity(n_threads=1, progress=False).fit(X)
    return np.mean((model.pdf(queries) - truth) ** 2) / np.mean(truth**2)


def errors(squared_error, d, sizes, draws):
    """The root mean squared error at each size."""
    runs = (generators(draws, squared_error.__name__, d, n) for n in sizes)
    squares = [
        [squared_error(d, n, rng) for rng in run] for n, run in zip(sizes, runs, strict=True)
    ]
    return np.sqrt(np.mean(squares, axis=1))


def run(scale):
    figure = Figure((9, 3.6), layout="constrained")
    studies = (("Regression", regression_error), ("Density", density_error))
    rows = []
    for ax, (name, squared_error) in zip(figure.subplots(1, 2), studies, strict=True):
        for d in DIMENSIONS:
            draws = max(2, round(scale * (60, 20, 8)[d - 1]))
            found, theory = errors(squared_error, d, SIZES, draws), -2 / (d + 4)
            slope = fitted_slope(SIZES, found)
            rows.append((name, d, draws, f"{slope:.3f}", f"{theory:.3f}"))
            (dots,) = ax.loglog(SIZES, found, "o", label=f"d = {d}: slope {slope:.2f}")
            line = np.power(SIZES, theory)
            ax.loglog(SIZES, line * np.exp(np.log(found / line).mean()), color=dots.get_color())
        ax.set(title=name, xlabel="n", ylabel="Root mean squared error")
        ax.set_xticks(SIZES, map(str, SIZES))
        ax.set_xticks([], minor=True)
        ax.legend()
    print_table("Rates", ["Estimate", "d", "Draws per n", "Fitted slope", "-2 / (d + 4)"], rows)
    save_figure(figure, "rates")
