"""The curse of dimensionality: a kernel density beside a Gaussian fitted by mean and covariance."""

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import multivariate_normal, norm

from bench.studies.common import generators, print_table, save_figure
from kernfit import KernelDensity

DIMENSIONS = range(1, 7)
SIZES = (1000, 10_000)
QUERIES = 500
# The distance of each of two modes from the origin, along the first column.
TRUTHS = {"Gaussian data": 0.0, "Two modes": 2.0}


def errors(shift, d, n, draws):
    """The relative root mean squared errors of the kernel density and the fitted Gaussian."""
    squares = []
    for rng in generators(draws, "dimension", shift, d, n):
        rows = rng.normal(size=(n + QUERIES, d))
        rows[:, 0] += rng.choice([-shift, shift], len(rows))
        X, queries = rows[:n], rows[n:]
        truth = (norm.pdf(queries[:, 0], shift) + norm.pdf(queries[:, 0], -shift)) / 2
        truth *= norm.pdf(queries[:, 1:]).prod(axis=1)
        kernel = KernelDensity(n_threads=1, progress=False).fit(X).pdf(queries)
        gaussian = multivariate_normal(X.mean(axis=0), np.cov(X.T)).pdf(queries)
        squares.append(np.mean(np.square([kernel - truth, gaussian - truth, truth]), axis=1))
    *wrong, size = np.mean(squares, axis=0)
    return np.sqrt(np.array(wrong) / size)


def run(scale):
    draws = max(2, round(20 * scale))
    figure = Figure((9, 3.6), layout="constrained")
    for ax, (name, shift) in zip(figure.subplots(1, 2, sharey=True), TRUTHS.items(), strict=True):
        rows = []
        for n, style in zip(SIZES, ("o--", "o-"), strict=True):
            found = 100 * np.array([errors(shift, d, n, draws) for d in DIMENSIONS])
            for k, estimate in enumerate(("Kernel", "Fitted Gaussian")):
                label = f"{estimate}, n = {n:,}"
                ax.plot(DIMENSIONS, found[:, k], style, color=f"C{k}", label=label)
                rows.append([label, *(f"{error:.1f}" for error in found[:, k])])
        ax.set(title=name, xlabel="Columns")
        header = ["Estimate", *(f"d = {d}" for d in DIMENSIONS)]
        print_table(f"{name}: relative error in % ({draws} draws)", header, rows)
    figure.axes[0].set(ylabel="Relative error (%)", ylim=(0, None))
    figure.axes[0].legend()
    save_figure(figure, "dimension")
