"""How often nominal 95% intervals around a regression hold the truth, at the default bandwidth."""

import warnings
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from bench.studies.common import generators, print_table, save_figure
from kernfit import KernelRegression, KernfitWarning

POINTS = np.linspace(0, 1, 21)


class Setting(NamedTuple):
    """A way to draw data: y = sin(2 pi x) + x + (0.2 + 0.4 x) * noise, for x in [0, 1]."""

    n: int
    design: str = "uniform"
    """Or "skewed": an exponential density that falls twentyfold from 0 to 1."""
    clusters: int | None = None
    """If given, half the noise's variance is shared within each of this many clusters."""
    degree: int = 0

    def __str__(self):
        clustered = f", {self.clusters} clusters" if self.clusters else ""
        return f"{self.design}{clustered}{', local linear' if self.degree else ''}"


SETTINGS = (
    *(Setting(n, design) for design in ("uniform", "skewed") for n in (300, 1000, 5000)),
    Setting(20_000, "skewed"),
    Setting(1000, "skewed", degree=1),
    Setting(1000, clusters=20),
    Setting(1000, "skewed", clusters=100),
)


def curve(x):
    return np.sin(2 * np.pi * x) + x


def draw(setting, rng):
    """x, y and the cluster labels."""
    x, noise, cluster = rng.random(setting.n), rng.normal(size=setting.n), None
    if setting.design == "skewed":
        x = -np.log1p(-0.95 * x) / np.log(20)
    if setting.clusters:
        cluster = rng.integers(setting.clusters, size=setting.n)
        noise = (noise + rng.normal(size=setting.clusters)[cluster]) / np.sqrt(2)
    return x, curve(x) + (0.2 + 0.4 * x) * noise, cluster


def holds(interval, truth):
    """A NaN interval counts as a miss."""
    return (interval.lower <= truth) & (truth <= interval.upper)


def curve_coverage(setting, draws, band_draws):
    """The shares of draws that hold the truth, by name: one per point, or one for the band."""
    found = {"default": [], "undersmoothed": [], "gradient": [], "band": []}
    slope = 2 * np.pi * np.cos(2 * np.pi * POINTS) + 1
    for number, rng in enumerate(generators(draws, *setting)):
        x, y, cluster = draw(setting, rng)
        model = KernelRegression(degree=setting.degree, n_threads=1, progress=False)
        with warnings.catch_warnings(action="ignore", category=KernfitWarning):
            model.fit(x, y)
            found["default"].append(holds(model.interval(POINTS, cluster=cluster), curve(POINTS)))
            if cluster is None:
                classical = model.interval(POINTS, method="undersmoothed")
                found["undersmoothed"].append(holds(classical, curve(POINTS)))
                found["gradient"].append(
                    holds(model.gradient_interval(POINTS), slope[:, None])[:, 0]
                )
            if number < band_draws:
                band = model.interval(POINTS, simultaneous=True, cluster=cluster, random_state=rng)
                found["band"].append(holds(band, curve(POINTS)).all())
    return {name: np.mean(hits, axis=0) for name, hits in found.items() if hits}


def surface_coverage(n, draws):
    """With two continuous columns, a category and weights: coverage per point and per effect."""
    axis = np.linspace(0, 1, 5)
    points = np.array([(a, b, level) for level in (0, 1) for a in axis for b in axis])
    hits, effect_hits = [], []

    def surface(X):
        return np.sin(3 * X[:, 0]) + X[:, 1] ** 2 + 0.5 * X[:, 2]

    for rng in generators(draws, "surface", n):
        X = np.column_stack([rng.random((n, 2)), rng.integers(2, size=n)])
        y, weights = surface(X) + (0.2 + 0.4 * X[:, 0]) * rng.normal(size=n), rng.uniform(1, 4, n)
        model = KernelRegression(categorical={2: "unordered"}, n_threads=1, progress=False)
        slopes = np.average([3 * np.cos(3 * X[:, 0]), 2 * X[:, 1]], axis=1, weights=weights)
        with warnings.catch_warnings(action="ignore", category=KernfitWarning):
            model.fit(X, y, sample_weight=weights)
            hits.append(holds(model.interval(points), surface(points)))
            effect_hits.append(holds(model.average_effects(), [*slopes, 0.5]))
    return np.mean(hits, axis=0), np.mean(effect_hits, axis=0)


def span(shares):
    return "" if shares is None else f"{100 * shares.min():.1f} to {100 * shares.max():.1f}"


def run(scale):
    draws, band_draws, surface_draws = round(1000 * scale), round(400 * scale), round(400 * scale)
    results = {}

    def rows():
        for setting in SETTINGS:
            found = results[setting] = curve_coverage(setting, draws, band_draws)
            default, classical = found["default"], found.get("undersmoothed")
            yield (
                setting,
                setting.n,
                span(default),
                f"{100 * default[0]:.1f}, {100 * default[-1]:.1f}",
                f"{100 * found['band']:.1f}",
                span(found.get("gradient")),
                span(None if classical is None else classical[2:-2]),
            )

    print_table(
        f"Coverage in % ({draws} draws; {band_draws} for the band)",
        ["Design", "n", "Curve", "Curve at 0, 1", "Band", "Gradient", "Undersmoothed, 0.1 to 0.9"],
        rows(),
    )
    points, effects = surface_coverage(500, surface_draws)
    print_table(
        f"Coverage in %, mixed columns with weights, n = 500 ({surface_draws} draws)",
        ["Surface", "Mean over points", "Effect of x1", "Effect of x2", "Contrast"],
        [[span(points), *(f"{100 * share:.1f}" for share in (points.mean(), *effects))]],
    )
    save_figure(picture(results), "coverage")


def picture(results):
    figure = Figure((9, 3.2), layout="constrained")
    for ax, design in zip(figure.subplots(1, 2, sharey=True), ("uniform", "skewed"), strict=True):
        for setting, found in results.items():
            if setting == Setting(setting.n, design):
                ax.plot(POINTS, 100 * found["default"], ".-", label=f"n = {setting.n}")
        ax.axhline(95, color="0.4", linestyle="--", linewidth=1)
        ax.set(title=f"{design.capitalize()} design", xlabel="x", ylim=(88, 100))
    figure.axes[0].set_ylabel("Coverage of the default interval (%)")
    figure.axes[0].legend(ncols=3, loc="lower center")
    return figure
