"""The simulated bias and variance of Nadaraya-Watson beside their asymptotic formulas.

x is standard normal with density f, and y = g(x) + sigma(x) * noise for g(x) = sin(x) + x^2 / 2.
"""

import numpy as np

from bench.studies.common import generators, print_table
from kernfit import KernelRegression, kernels

POINTS = np.array([-1.0, 0.0, 0.5, 1.5])
SETTINGS = (("gaussian", 0.15), ("epanechnikov", 0.35))
N = 5000


def curve(x):
    return np.sin(x) + x**2 / 2


def sigma(x):
    return np.sqrt(0.5 + 0.1 * x**2)


def formulas(kernel, h):
    """h^2 mu_2 (g'' / 2 + g' f' / f), and sigma^2 R / (n h f)."""
    x, constants = POINTS, kernels.get(kernel)
    density = np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi)
    bias = h**2 * constants.variance * ((1 - np.sin(x)) / 2 - (np.cos(x) + x) * x)
    return bias, sigma(x) ** 2 * constants.roughness / (N * h * density)


def simulated(kernel, h, draws):
    """The bias and the variance. The bias comes from noise-free y, whose fit has the same mean."""
    fits = []
    for rng in generators(draws, "asymptotics", kernel):
        x = rng.normal(size=N)
        y = np.column_stack([curve(x), curve(x) + sigma(x) * rng.normal(size=N)])
        fits.append(KernelRegression(h, kernel=kernel, n_threads=1).fit(x, y).predict(POINTS))
    return np.mean(fits, axis=0)[:, 0] - curve(POINTS), np.var(fits, axis=0, ddof=1)[:, 1]


def run(scale):
    draws, rows = round(4000 * scale), []
    for kernel, h in SETTINGS:
        found, expected = simulated(kernel, h, draws), formulas(kernel, h)
        columns = (found[0], expected[0], 1000 * found[1], 1000 * expected[1])
        for x, *numbers in zip(POINTS, *columns, strict=True):
            rows.append([f"{kernel}, h = {h}", x, *(f"{number:.4f}" for number in numbers)])
    header = ["Kernel", "x", "Bias", "Formula", "1000 x variance", "Formula"]
    print_table(f"Nadaraya-Watson, n = {N} ({draws} draws)", header, rows)
