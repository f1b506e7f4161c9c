"""Bounded densities, and the mirrored sums behind them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kernfit import Grid, KernelDensity, kernels, reference


def uniform(*shape, seed=0):
    return np.random.default_rng(seed).uniform(size=shape)


def assert_matches_reference(X, queries, sample_weight=None, **options):
    model = KernelDensity(**options).fit(X, sample_weight=sample_weight)
    options["sample_weight"] = sample_weight
    logs = reference.log_pdf(X, queries, **options)
    assert_allclose(model.score_samples(queries), logs, rtol=1e-12, atol=3e-9)
    assert_allclose(model.pdf(queries), np.exp(logs), rtol=3e-9, atol=1e-9 * np.exp(logs).max())
    left_out = reference.log_pdf(X, leave_one_out=True, **options)
    assert_allclose(model.leave_one_out(), left_out, rtol=1e-12, atol=3e-9)


@pytest.mark.parametrize("kernel", kernels.NAMES)
@pytest.mark.parametrize("bounds", [(0, 1), (0, None), (None, 1)])
@pytest.mark.parametrize("h", [0.004, 0.11, 3.7])
def test_one_column(kernel, bounds, h):
    x = np.append(uniform(30), [0.0, 0.999])
    queries = np.append(uniform(20, seed=1), [-0.1, 0, 1, 1.1])
    assert_matches_reference(x, queries, bandwidth=h, kernel=kernel, bounds=bounds)


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov", "uniform", "exponential"])
@pytest.mark.parametrize("product", [False, True])
@pytest.mark.parametrize(("h", "adaptive"), [(0.02, False), (0.3, False), (0.15, True)])
def test_corners(kernel, product, h, adaptive):
    queries = np.vstack([uniform(10, 2, seed=1), [[0, 0], [1, 0], [1, 3], [0.5, -1]]])
    assert_matches_reference(
        uniform(25, 2),
        queries,
        (uniform(25, seed=2) - 0.1).clip(0),
        bandwidth=[h, 1.5 * h],
        kernel=kernel,
        product=product,
        adaptive=adaptive,
        bounds=[(0, 1), (0, None)],
    )


@pytest.mark.parametrize("kernel", ["gaussian", "biweight"])
def test_on_each_engine(engine, kernel):
    grid = Grid(np.linspace(-0.2, 1.2, 8), np.linspace(0, 1, 5))
    options = {"bandwidth": 0.1, "kernel": kernel, "product": True}
    assert_matches_reference(uniform(100, 2), grid, bounds=[(0, 1), (0, 1)], **options)
    assert_matches_reference(uniform(100), Grid(grid.axes[0]), bounds=(0, 1), **options)


def test_with_a_categorical_column():
    X = np.column_stack([np.arange(40) % 3, uniform(40) ** 3])
    for h in (0.003, 0.4):
        options = {"bandwidth": [0.1, h], "categorical": {0: "unordered"}}
        assert_matches_reference(X, X[:9], bounds=[None, (0, 1)], **options)


@pytest.mark.parametrize("kernel", ["gaussian", "exponential"])
def test_far_tails_keep_their_images(kernel):
    free = KernelDensity(0.5, kernel=kernel)
    bounded = KernelDensity(0.5, kernel=kernel, bounds=(0, None))
    for x, query in (([300.0, 301.0], [0.0]), ([0.0], [300.0])):
        expected = free.fit(x).score(query) + np.log(2)
        assert bounded.fit(x).score(query) == pytest.approx(expected, abs=1e-8)


def test_left_out_row_takes_its_images():
    model = KernelDensity(1.0, bounds=(0, None)).fit([0.0, 30.0])
    assert_allclose(model.leave_one_out(), -450 + np.log(2 / np.sqrt(2 * np.pi)), rtol=1e-12)


def test_own_image_on_the_edge_of_the_uniform_kernel():
    x = np.array([0.25, 0.375, 0.5, 0.625, 0.125])
    assert_matches_reference(x, x, bandwidth=0.5, kernel="uniform", bounds=(0, None))


@pytest.mark.parametrize("kernel", kernels.NAMES)
@pytest.mark.parametrize("h", [0.1, 2.3, 40.0])
def test_integrates_to_one_at_any_bandwidth(kernel, h):
    model = KernelDensity(h, kernel=kernel, bounds=(0, 1), adaptive=True).fit(uniform(6))
    # The midpoint rule is only of first order at the uniform kernel's jumps.
    n_nodes = 20_000 if kernel == "uniform" else 2000
    nodes = (np.arange(n_nodes) + 0.5) / n_nodes
    assert model.pdf(nodes).mean() == pytest.approx(1, abs=1e-3 if kernel == "uniform" else 1e-5)


def test_huge_gaussian_is_flat():
    model = KernelDensity(1e12, bounds=[(0, 1), (0, 4)]).fit(uniform(5, 2))
    assert_allclose(model.pdf([[0, 0], [0.3, 3.9]]), 0.25, rtol=1e-9)


def test_adaptive_with_a_lone_row_of_tiny_weight():
    model = KernelDensity(0.01, bounds=(0, 1), adaptive=True)
    model.fit([0.1, 0.9], sample_weight=[1, 1e-40])
    assert model.score([0.7]) == pytest.approx(np.log(1e-40))


def test_images_in_pieces(monkeypatch):
    monkeypatch.setattr("kernfit._mirror.reflection.MAX_IMAGES", 100)
    monkeypatch.setattr("kernfit._mirror.sums._LEFT_OUT_ROWS", 2)
    for m in (3, 30):
        assert_matches_reference(uniform(60), uniform(m, seed=1), bandwidth=1.1, bounds=(0, 1))
    assert_matches_reference(uniform(40, 2), uniform(5, 2), bandwidth=0.003, bounds=[(0, 1)] * 2)


def test_too_many_images_are_refused():
    model = KernelDensity(1e9, kernel="biweight", bounds=(0, 1)).fit([0.5, 0.6])
    for method in (model.pdf, model.cdf):
        with pytest.raises(ValueError, match="mirror images than the limit"):
            method([0.5])


def test_forms_of_bounds():
    X = pd.DataFrame(uniform(30, 2), columns=["a", "b"])
    expected = KernelDensity(0.3, bounds=[None, (0, None)]).fit(X).pdf(X)
    for bounds in (
        {"b": (0, None)},
        [(-1e308, 1e308), (0, np.inf)],
        np.array([[-np.inf, np.inf], [0, np.inf]]),
    ):
        assert_array_equal(KernelDensity(0.3, bounds=bounds).fit(X).pdf(X), expected)
    assert_array_equal(KernelDensity(0.3 * np.eye(2), bounds=bounds).fit(X).pdf(X), expected)


def test_dates_as_bounds():
    days = np.datetime64("2020-01-01") + np.array([0, 1, 5, 9], "m8[D]")
    model = KernelDensity(np.timedelta64(2, "D"), bounds=(days[0], None)).fit(days)
    plain = KernelDensity(2.0, bounds=(0, None)).fit([0, 1, 5, 9])
    assert_allclose(model.pdf(days) * 86400, plain.pdf([0, 1, 5, 9]))
    with pytest.raises(ValueError, match="such as 2019-12-31"):
        model.fit(days - np.timedelta64(1, "D"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": [(0, 1), (0.5, 1)]}, r"column 1 has \d+ values outside its bounds \(0.5, 1.0"),
        ({"bounds": [(1, 0), None]}, "low < high"),
        ({"bounds": [(np.nan, 1), None]}, "bounds for column 0"),
        ({"bounds": [("a", 1), None]}, "bounds for column 0"),
        ({"bounds": (0, 1)}, r"pass \(low, high\)"),
        ({"bounds": [(0, 1)]}, "X has 2 columns"),
        ({"bounds": {5: (0, 1)}}, "no column of X"),
        ({"bounds": [(0, 1), None], "categorical": {0: "ordered"}}, "categorical"),
        ({"bounds": [(0, 1), None], "bandwidth": [[1, 0], [0.5, 1]]}, "matrix"),
    ],
)
def test_bad_bounds(options, message):
    with pytest.raises(ValueError, match=message):
        KernelDensity(**{"bandwidth": 0.3 * np.ones(2)} | options).fit(uniform(20, 2))
