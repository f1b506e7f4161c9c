"""Adaptive Gaussian densities at sizes where they go through lattices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from kernfit import Grid, KernelDensity, _engine, reference
from kernfit._geometry import located


@pytest.fixture
def by_pairs(monkeypatch):
    """The sample, window and queries of each sum that has a bandwidth per point."""
    calls, run = [], _engine.cells.ByCell.run

    def counted(self, queries, call):
        if self._window.stretch is not None:
            calls.append((self._sample, self._window, queries))
        return run(self, queries, call)

    monkeypatch.setattr(_engine.cells.ByCell, "run", counted)
    return calls


def draw(law, n, d=1):
    rng = np.random.default_rng(0)
    return {
        "normal": rng.normal(size=(n, d)),
        "heavy": rng.standard_cauchy(size=(n, d)),
        "edged": rng.uniform(size=(n, d)),
        "apart": rng.normal(size=(n, d)) + 1e9 * rng.integers(1, 3, size=(n, 1)),
    }[law]


@pytest.mark.parametrize(
    ("law", "n", "d", "options"),
    [
        ("normal", 2000, 1, {"bandwidth": 0.2}),
        ("heavy", 3000, 1, {"bandwidth": 0.2}),
        ("apart", 2000, 1, {"bandwidth": 0.2}),
        ("edged", 2000, 1, {"bandwidth": 0.02}),
        ("edged", 2000, 1, {"bandwidth": 0.05, "bounds": (0, 1)}),
        ("edged", 12_000, 2, {"bandwidth": [0.1, 0.2], "product": True}),
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_matches_the_reference_into_the_tails(law, n, d, options, weighted, by_pairs):
    X = draw(law, n, d)
    weights = np.random.default_rng(1).lognormal(size=n) * (np.arange(n) % 9 > 0)
    weights = weights if weighted else None
    model = KernelDensity(adaptive=True, **options).fit(X, sample_weight=weights)
    density = model._fitted().density
    options = options | {"sample_weight": weights, "stretch": density.window.stretch}
    queries = X.copy()
    queries[:20] = X.max(axis=0) + np.geomspace(0.01, 30, 20)[:, None]
    exact = reference.log_pdf(X, queries[:40], **options)
    floor = 1e-9 * np.exp(density.log_factor) / np.sqrt(2 * np.pi) ** d
    assert_allclose(model.pdf(queries)[:40], np.exp(exact), rtol=1e-9, atol=floor)
    assert_allclose(model.score_samples(queries)[:40], exact, rtol=1e-14, atol=1e-9)
    assert isinstance(by_pairs[0][2], Grid)


@pytest.mark.parametrize("bounds", [None, (0, None)])
def test_leave_one_out_and_the_distribution_function(bounds):
    x = np.append(np.abs(draw("normal", 1200)), 9.0)
    model = KernelDensity(0.2, adaptive=True, bounds=bounds).fit(x)
    stretch = model._fitted().stretch
    options = {"bandwidth": 0.2, "bounds": bounds}
    logs = model.leave_one_out()
    for i in (0, 1, np.argsort(x)[-2], 1200):
        others = np.arange(len(x)) != i
        exact = reference.log_pdf(x[others], x[[i]], stretch=stretch[others], **options)
        assert_allclose(logs[i], exact, rtol=0, atol=1e-9)
    axis = np.linspace(0, 4, 2001)
    exact = reference.cdf(x, axis[::100], stretch=stretch, **options)
    assert_allclose(model.cdf(Grid(axis))[::100], exact, rtol=2e-9, atol=2e-9 * bool(bounds))


def pairs_in_reach(sample, window, queries):
    places = located(queries, sample)
    at = np.sort(places.axes[0] if isinstance(places, Grid) else places.points[:, 0])
    x, reach = sample.points[:, 0], 8 * window.bandwidth * window.stretch
    return (np.searchsorted(at, x + reach) - np.searchsorted(at, x - reach)).sum()


@pytest.mark.parametrize("law", ["normal", "heavy"])
def test_pairs_grow_no_faster_than_the_rows(law, by_pairs):
    per_row = []
    for n in (5000, 40_000):
        by_pairs.clear()
        x = draw(law, n)
        model = KernelDensity(0.1, adaptive=True).fit(x)
        for result in (model.pdf(x), model.score_samples(x), model.leave_one_out(), model.cdf(x)):
            assert np.isfinite(result).all()
        per_row.append(sum(pairs_in_reach(*call) for call in by_pairs) / n)
    assert per_row[1] < 1.5 * per_row[0]


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-150, 0), (1e150, 0), (1, 1e15)])
def test_extreme_weights_scales_and_offsets(scale, offset):
    x = np.append(draw("normal", 2000), [30.0, 50.0]) * scale + offset
    weights = np.append(np.ones(2000), [1e-200, 0.0])
    model = KernelDensity(0.2 * scale, adaptive=True).fit(x, sample_weight=weights)
    options = {"bandwidth": 0.2 * scale, "stretch": model._fitted().stretch}
    exact = reference.log_pdf(x, x[-20:], sample_weight=weights, **options)
    assert_allclose(model.score_samples(x)[-20:], exact, rtol=1e-14, atol=1e-9)


def test_threads_do_not_change_the_result():
    x = draw("heavy", 30_000)
    one, two = (KernelDensity(0.1, adaptive=True, n_threads=k).fit(x).pdf(x) for k in (1, 2))
    assert (one == two).all()
