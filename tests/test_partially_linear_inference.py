"""The interval for g, the polynomial test, and short runs of the Monte Carlo studies."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bench.studies import partially_linear as study
from bench.studies.common import fitted_slope
from kernfit import Grid, KernelRegression, PartiallyLinear, reference
from kernfit.partial import specification

AT = np.linspace(0.1, 0.9, 5)


def draw(design="uniform", n=300):
    return study.simulate(design, n, np.random.default_rng(0))


def test_the_interval_for_g_is_centred_like_a_regressions():
    X, y, _, _ = draw()
    model = PartiallyLinear(0, 0.08).fit(X, y)
    plain = KernelRegression(0.08, degree=1).fit(X[:, 0], y - X[:, 1:] @ model.coef_).interval(AT)
    interval = model.interval(AT)
    assert_allclose(interval.estimate, plain.estimate, atol=1e-8)
    assert_allclose(interval.bias, model.g(AT) - interval.estimate, atol=1e-8)
    assert_allclose(model.interval(Grid(AT)).upper, interval.upper, atol=1e-5)
    band = model.interval(AT, simultaneous=True)
    assert (band.lower < interval.lower).all()
    assert (interval.upper < band.upper).all()


def test_far_from_the_data_the_error_of_g_is_that_of_beta():
    X, y, _, _ = draw()
    X[:, 1] += 1e4
    model = PartiallyLinear(0, 0.08).fit(X, y)
    interval = model.interval(AT)
    assert_allclose(interval.se, 1e4 * model.se_[0], rtol=1e-3)
    assert_allclose(interval.upper - interval.lower, 1e4 * np.diff(model.conf_int()[0])[0], 1e-3)


@pytest.mark.parametrize("clustered", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_in_one_wide_window_the_error_of_g_is_that_of_least_squares(weighted, clustered):
    # The noise lies in the treated rows, so g at x = 0 is far surer than the mean of y.
    rng = np.random.default_rng(0)
    n = 3000
    z, treated = rng.uniform(-1, 1, n), np.arange(n) // 5 % 2
    y = treated * (1 + 2 * rng.normal(size=n)) + 0.7 * rng.normal(size=n)
    w = rng.uniform(0.5, 2, n) if weighted else np.ones(n)
    cluster = np.arange(n) // 5 if clustered else np.arange(n)
    model = PartiallyLinear(0, 100.0)
    model.fit(np.c_[z, treated], y, w if weighted else None, cluster if clustered else None)

    design = np.c_[np.ones(n), z, z**2, treated]
    solver = np.linalg.solve(design.T * w @ design, design.T * w)
    scores = np.bincount(cluster, solver[0] * (y - design @ (solver @ y)))
    assert_allclose(model.interval([0.0]).se, np.linalg.norm(scores), rtol=0.04)


def test_the_statistic_is_the_smoothed_share_of_the_null_residuals():
    X, y, _, _ = draw()
    w = np.arange(len(y)) % 4.0
    design = np.c_[X, np.ones(len(y)), X[:, 0] ** 2]
    e = y - design @ np.linalg.solve(design.T * w @ design, design.T * w @ y)
    smooth = reference.regression(X[:, 0], e, X[:, 0], bandwidth=0.08, sample_weight=w)
    test = PartiallyLinear(0, 0.08).fit(X, y, w).polynomial_test(2, draws=199)
    assert test.statistic == pytest.approx(w @ smooth**2 / (w @ e**2), rel=1e-5)
    assert test.pvalue == 1 / 200


def test_the_test_is_seeded_and_free_of_units():
    X, y, _, _ = draw("weak g")
    model = PartiallyLinear(0).fit(X, y)
    first = model.polynomial_test()
    assert 0.01 < first.pvalue < 1
    assert model.polynomial_test() == first
    assert model.polynomial_test(random_state=1).pvalue != first.pvalue
    rescaled = PartiallyLinear(0, "rule_of_thumb").fit(X * [1e6, 1e-6, 1] + 3, 1e9 * y)
    assert rescaled.polynomial_test().pvalue == first.pvalue


def test_draws_in_several_batches_give_the_same_verdict(monkeypatch):
    X, y, _, _ = draw("weak g")
    model = PartiallyLinear(0, 0.08).fit(X, y)
    whole = model.polynomial_test()
    monkeypatch.setattr(specification, "BATCH_SIZE", 1000)
    assert model.polynomial_test().pvalue == whole.pvalue


@pytest.mark.parametrize("weighted", [False, True])
def test_with_few_clusters_the_pvalue_is_that_of_all_sign_flips(weighted):
    X, y, _, _ = draw("weak g", 120)
    cluster, w = np.arange(120) % 6, np.arange(120) % 5.0 if weighted else np.ones(120)
    design = np.c_[X, np.ones(120)]
    annihilator = np.eye(120) - design @ np.linalg.solve(design.T * w @ design, design.T * w)
    signs = np.array(list(itertools.product([1, -1], repeat=6))).T
    e = annihilator @ (signs[cluster] * (annihilator @ y)[:, None])
    smooth = reference.regression(X[:, 0], e, X[:, 0], bandwidth=0.1, sample_weight=w)
    statistics = w @ smooth**2 / (w @ e**2)
    exact = np.mean(statistics >= statistics[0] * (1 - 1e-9))
    test = PartiallyLinear(0, 0.1).fit(X, y, w, cluster).polynomial_test(draws=100_000)
    assert 0.05 < exact < 0.95
    assert test.pvalue == pytest.approx(exact, abs=0.006)


def test_on_many_rows_a_bend_in_a_sparse_tail_is_found():
    rng = np.random.default_rng(0)
    z, x, noise = rng.normal(size=(3, 100_000))
    model = PartiallyLinear(0, 0.2, degree=0)
    assert model.fit(np.c_[z, x], x + z + noise).polynomial_test().pvalue > 0.05
    assert model.fit(np.c_[z, x], x + z + noise + 2 * (z > 3.2)).polynomial_test().pvalue < 0.01


def test_the_null_model_has_cross_terms_and_an_intercept_per_level():
    rng = np.random.default_rng(0)
    a, b, x, noise = rng.uniform(-1, 1, (4, 400))
    level = np.arange(400) % 3
    X, y = np.c_[a, b, level, x], x + a * b + (level == 1) + 0.2 * noise
    model = PartiallyLinear([0, 1, 2], [0.4, 0.4, 0.1], categorical={2: "unordered"}).fit(X, y)
    assert model.polynomial_test(1, draws=199).pvalue < 0.01
    assert model.polynomial_test(2, draws=199).pvalue > 0.05


@pytest.mark.parametrize("categorical", [None, {0: "unordered"}])
def test_two_values_of_z_are_always_on_a_line(categorical):
    X, y, _, _ = draw()
    X[:, 0] = X[:, 0] > 0.5
    model = PartiallyLinear(0, categorical=categorical).fit(X, y)
    assert model.polynomial_test().pvalue == 1


def test_an_exact_polynomial_is_not_rejected():
    X = draw().X
    model = PartiallyLinear(0, 0.08).fit(X, X @ [1.0, 2.0, 3.0])
    assert model.polynomial_test().pvalue == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"degree": -1}, "degree is -1"),
        ({"degree": 10}, "66 terms, past the limit"),
        ({"draws": 0}, "draws is 0"),
        ({"random_state": "x"}, "random_state is 'x'"),
    ],
)
def test_bad_test_options_are_named(options, message):
    X, y, _, _ = draw(n=50)
    with pytest.raises(ValueError, match=message):
        PartiallyLinear([0, 1], 2.0).fit(X, y).polynomial_test(**options)


@pytest.mark.parametrize("design", study.DESIGNS)
def test_default_intervals_cover(design):
    # About 120 intervals give a standard error of 2 points. "skewed" lies nearer the limit.
    beta, g = study.coverage(design, 300, {"ten large": 12, "skewed": 180}.get(design, 60))
    assert beta.mean() >= 0.89
    assert g.mean() >= 0.86


@pytest.mark.parametrize("design", ["uniform", "clustered"])
def test_the_test_holds_its_size_and_has_power(design):
    assert 0.01 <= study.rejection_rate(design, 300, 0.0, 150) <= 0.10
    assert study.rejection_rate(design, 300, 0.5, 20) >= 0.7


def test_the_error_of_beta_falls_as_the_root_of_n_unless_the_ridge_grows():
    sizes = [250, 4000]
    trimmed, _, _, growing = np.array([study.beta_errors(n, 60) for n in sizes]).T
    assert fitted_slope(sizes, trimmed) == pytest.approx(-0.5, abs=0.12)
    assert fitted_slope(sizes, growing) > -0.25


@pytest.mark.filterwarnings("ignore::kernfit.KernfitWarning")
@pytest.mark.parametrize("tails", ["one outlier", "cauchy"])
def test_far_values_of_z_do_not_hide_a_curve_from_the_polynomial_test(tails):
    rng = np.random.default_rng(13)
    z, x, noise = rng.normal(size=(3, 1500))
    z = rng.standard_cauchy(1500) if tails == "cauchy" else np.append(1e12, z[1:])
    y = x + np.sin(z) + noise
    model = PartiallyLinear([0]).fit(np.column_stack([z, x]), y)
    assert model.polynomial_test(draws=199).pvalue <= 0.01
