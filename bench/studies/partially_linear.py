"""The partially linear model: coverage for beta and g, the polynomial test, and beta's rate."""

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from statsmodels.regression.linear_model import OLS

from bench.studies.common import fitted_slope, generators, print_table, save_figure
from kernfit import KernfitWarning, PartiallyLinear

DESIGNS = ("uniform", "skewed", "clustered", "ten large", "weak g")
COVERAGE_DRAWS = {300: 600, 1000: 250, 5000: 250}
# Where beta is hardest to cover, the draws are multiplied by this.
MORE_DRAWS = {("skewed", 1000): 4}
TEST_SIZES = {"uniform": (300, 1000), "skewed": (300, 1000, 30_000), "clustered": (300, 1000)}
# The sines have these heights at 1,000 rows, and shrink as the root of n beyond that.
BUMPS = (0.15, 0.3)
TEST_DRAWS = 1000
POWER_DRAWS = 100
BOOTSTRAP_DRAWS = 99
RATE_DRAWS = 200
RATE_SIZES = (250, 500, 1000, 2000, 4000, 8000, 16000)
RATE_SMOOTHERS = ("trimmed", "ridge 1", "ridge 1, x and g shifted by 10", "ridge 0.1 n h")
CLUSTER_SIZE = 6
G_POINTS = np.array([0.0, 0.25, 0.5, 0.75, 1.0])


class Draw(NamedTuple):
    """One data set; z is the first column of X."""

    X: np.ndarray
    y: np.ndarray
    beta: np.ndarray
    cluster: np.ndarray | None


def true_g(design: str, z: np.ndarray) -> np.ndarray:
    """The curve of a design."""
    return 0.2 * z**2 if design == "weak g" else 1 + np.sin(2 * np.pi * z)


def true_x(design: str, z: np.ndarray, k: int) -> np.ndarray:
    """The means of k regressors given z."""
    sines = np.sin(np.pi * np.outer(z, 2 + np.arange(k) % 3) + np.arange(k))
    return 3 * sines if design == "weak g" else sines


def simulate(design: str, n: int, rng: np.random.Generator) -> Draw:
    """Data whose noise grows with z and with the part of the first regressor that z leaves."""
    k = 10 if design == "ten large" else 2
    z = 0.3 * rng.exponential(size=n) if design == "skewed" else rng.uniform(size=n)
    own, noise, cluster = rng.normal(size=(n, k)), rng.normal(size=n), None
    if design == "clustered":
        cluster = np.arange(n) // CLUSTER_SIZE
        own = (own + rng.normal(size=(n, k))[cluster]) / np.sqrt(2)
        noise = (noise + rng.normal(size=n)[cluster]) / np.sqrt(2)
    x = true_x(design, z, k) + (0.5 * own if design == "weak g" else own)
    beta = np.linspace(5.0, 14.0, k) if design == "ten large" else np.array([1.0, -0.5])
    noise *= (0.5 + np.minimum(z, 1)) * (0.4 + 0.3 * np.abs(own[:, 0]))
    return Draw(np.column_stack([z, x]), x @ beta + true_g(design, z) + noise, beta, cluster)


def fit(draw: Draw, **options: object) -> PartiallyLinear:
    """The model on one thread. A column that is smoothed away is no fault here."""
    with warnings.catch_warnings(action="ignore", category=KernfitWarning):
        model = PartiallyLinear(0, n_threads=1, progress=False, **options)
        return model.fit(draw.X, draw.y, cluster=draw.cluster)


def coverage(design: str, n: int, draws: float) -> tuple[np.ndarray, np.ndarray]:
    """Whether each default 95% interval holds the truth: (draws, k) for beta, (draws, 5) for g."""
    beta_hits, g_hits = [], []
    truth = true_g(design, G_POINTS)
    for rng in generators(draws, "partially linear", design, n):
        draw = simulate(design, n, rng)
        model = fit(draw)
        lower, upper = model.conf_int().T
        beta_hits.append((lower <= draw.beta) & (draw.beta <= upper))
        with warnings.catch_warnings(action="ignore", category=KernfitWarning):
            interval = model.interval(G_POINTS)  # a NaN interval counts as a miss
        g_hits.append((interval.lower <= truth) & (truth <= interval.upper))
    return np.array(beta_hits), np.array(g_hits)


def oracle_coverage(design: str, n: int, draws: float) -> float:
    """The first coefficient's coverage in the draws of `coverage`, if nothing needs smoothing.

    This is least squares with the true curves taken off, so its distance from 95% is mostly chance.
    """
    hits = []
    for rng in generators(draws, "partially linear", design, n):
        X, y, beta, cluster = simulate(design, n, rng)
        z, x = X[:, 0], X[:, 1:]
        unexplained, noise = x - true_x(design, z, len(beta)), y - x @ beta - true_g(design, z)
        errors = {"cov_type": "HC1"}
        if cluster is not None:
            errors = {"cov_type": "cluster", "cov_kwds": {"groups": cluster}}
        hits.append(OLS(noise, unexplained).fit(use_t=True, **errors).pvalues[0] > 0.05)
    return float(np.mean(hits))


def rejection_rate(design: str, n: int, bump: float, draws: float) -> float:
    """How often the test rejects a linear g at 5%, when g is a line plus `bump` times a sine."""
    rejected = []
    for rng in generators(draws, "polynomial test", design, n, bump):
        draw = simulate(design, n, rng)
        z = draw.X[:, 0]
        y = draw.y - true_g(design, z) + z + bump * np.sin(2 * np.pi * z)
        # The test is the same after every selector, so the quickest one serves.
        model = fit(draw._replace(y=y), bandwidth="rule_of_thumb")
        test = model.polynomial_test(draws=BOOTSTRAP_DRAWS, random_state=rng)
        rejected.append(test.pvalue <= 0.05)
    return float(np.mean(rejected))


def beta_errors(n: int, draws: float) -> np.ndarray:
    """The root mean squared error of beta under each of `RATE_SMOOTHERS`, for normal z."""
    h = 2 * n**-0.25
    options = {"bandwidth": h, "kernel": "epanechnikov", "degree": 0}
    errors = []
    for rng in generators(draws, "partially linear rate", n):
        z, own, noise = rng.normal(size=(3, n))
        x = np.sin(2 * z) + own
        y = x + 2 * np.sin(2 * z) + noise * (0.5 + 0.5 * np.abs(own))
        draw = Draw(np.column_stack([z, x]), y, np.ones(1), None)
        shifted = draw._replace(X=draw.X + np.array([0, 10]), y=y + 20)
        models = [
            fit(draw, trim=np.sqrt(n * h) / 10, **options),
            fit(draw, ridge=1.0, **options),
            fit(shifted, ridge=1.0, **options),
            fit(draw, ridge=0.1 * n * h, **options),
        ]
        errors.append([model.coef_[0] - 1 for model in models])
    return np.sqrt(np.mean(np.square(errors), axis=0))


def _percent(share: float) -> str:
    return f"{100 * share:.1f}%"


def _coverage_rows(scale: float) -> Iterator[list[object]]:
    for design in DESIGNS:
        for n, draws in COVERAGE_DRAWS.items():
            beta, g = coverage(design, n, draws * MORE_DRAWS.get((design, n), 1) * scale)
            first = beta[:, 0].mean(), oracle_coverage(design, n, len(beta))
            shares = (beta.mean(), *first, g.mean(), g.mean(axis=0).min())
            yield [design, n, len(beta), *map(_percent, shares)]


def _test_rows(scale: float) -> Iterator[list[object]]:
    for design, sizes in TEST_SIZES.items():
        for n in sizes:
            size = rejection_rate(design, n, 0.0, TEST_DRAWS * scale)
            bumps = (bump * min(1, (1000 / n) ** 0.5) for bump in BUMPS)
            power = [rejection_rate(design, n, bump, POWER_DRAWS * scale) for bump in bumps]
            yield [design, n, *map(_percent, (size, *power))]


def _rates(scale: float) -> None:
    errors = np.array([beta_errors(n, RATE_DRAWS * scale) for n in RATE_SIZES]).T
    figure = Figure(figsize=(6.4, 4.4), layout="constrained")
    ax = figure.subplots()
    rows = []
    for name, error, marker in zip(RATE_SMOOTHERS, errors, "oxs^", strict=True):
        slope = fitted_slope(RATE_SIZES, error)
        ax.loglog(RATE_SIZES, error, marker=marker, label=f"{name}: slope {slope:.2f}")
        rows.append([name, f"{error[0]:.4f}", f"{error[-1]:.4f}", f"{slope:.2f}"])
    ax.loglog(RATE_SIZES, 0.8 / np.sqrt(RATE_SIZES), "k:", label="slope -1/2")
    ax.set(xlabel="rows", ylabel="root mean squared error of beta")
    figure.legend(loc="outside upper center", ncols=2, frameon=False, fontsize="small")
    save_figure(figure, "partially-linear-rate")
    header = ["Smoother", f"Error at n = {RATE_SIZES[0]}", f"At n = {RATE_SIZES[-1]}", "Slope"]
    print_table("The error of beta", header, rows)


def run(scale: float = 1.0) -> None:
    """Print the three tables and draw the figure; `scale` multiplies the numbers of draws."""
    header = [
        "Design",
        "n",
        "Draws",
        "beta, all",
        "beta, first",
        "Oracle",
        "g, mean",
        "g, worst point",
    ]
    print_table("Coverage of 95% intervals", header, _coverage_rows(scale))
    header = ["Design", "n", "Size", "Power, small sine", "Power, large sine"]
    print_table("The test of a linear g at 5%", header, _test_rows(scale))
    _rates(scale)
