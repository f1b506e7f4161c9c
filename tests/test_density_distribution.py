"""Distribution functions, quantiles, draws and intervals of densities."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from kernfit import Grid, KernelDensity, kernels, reference

X = np.append(np.random.default_rng(0).beta(1, 2, 25), [0.0, 0.5, 0.5])
WEIGHTS = np.random.default_rng(1).normal(1, 1, len(X)).clip(0)
SETTINGS = [
    {"bandwidth": 0.1},
    {"bandwidth": 0.1, "adaptive": True, "bounds": (0, None)},
    {"bandwidth": 0.3, "bounds": (None, 1)},
    {"bandwidth": 0.2, "bounds": (0, 1), "adaptive": True},
    {"bandwidth": 3.3, "bounds": (0, 1)},
]


@pytest.mark.parametrize("kernel", kernels.NAMES)
@pytest.mark.parametrize("options", SETTINGS)
def test_cdf_ppf_and_draws(kernel, options):
    model = KernelDensity(kernel=kernel, **options).fit(X, sample_weight=WEIGHTS)
    at = np.array([-3, -0.05, 0, 1e-17, 0.01, 0.31, 0.5, 0.93, 1, 1.04, 4])
    expected = reference.cdf(X, at, kernel=kernel, sample_weight=WEIGHTS, **options)
    assert_allclose(model.cdf(at), expected, rtol=0, atol=3e-9)
    p = np.array([1e-6, 0.02, 0.3, 0.5, 0.9, 1 - 1e-6])
    assert_allclose(model.cdf(model.ppf(p)), p, rtol=0, atol=3e-9)
    assert stats.kstest(model.sample(2000, random_state=0), model.cdf).pvalue > 1e-3


def test_cdf_on_each_engine(engine):
    x, at = np.random.default_rng(2).normal(size=500), np.linspace(-5, 5, 41)
    for kernel in ("gaussian", "epanechnikov"):
        model = KernelDensity(0.3, kernel=kernel).fit(x)
        assert_allclose(
            model.cdf(Grid(at)), reference.cdf(x, at, bandwidth=0.3, kernel=kernel), 2e-9
        )


@pytest.mark.parametrize("offset", [0.0, 1.7e9])
@pytest.mark.parametrize("rtol", [1e-9, 1e-12])
def test_gaussian_cdf_at_crowded_queries(offset, rtol):
    x, weights = offset + np.array([0.0, 0.3, 9.0, 40.0]), np.array([1e-5, 1e-5, 1.0, 1.0])
    at = offset + np.random.default_rng(3).uniform(-10, 50, 5000)
    model = KernelDensity(1.0, rtol=rtol).fit(x, sample_weight=weights)
    expected = stats.norm.cdf(at[:, None] - x) @ weights / weights.sum()
    assert_allclose(model.cdf(at), expected, rtol=2 * rtol)


@pytest.mark.parametrize("bandwidth", [2.0, [[-2.0]]])
def test_one_gaussian_far_into_its_tail(bandwidth):
    model, law = KernelDensity(bandwidth).fit([3.0]), stats.norm(3, 2)
    assert_allclose(model.cdf([-60, -5, 4]), law.cdf([-60, -5, 4]), rtol=1e-9)
    p = np.array([[0, 1e-200, 1e-9], [0.5, 0.975, 1]])
    assert_allclose(model.ppf(p), law.ppf(p), rtol=1e-8)
    assert model.ppf(0.5) == pytest.approx(3)


def test_ppf_takes_the_start_of_a_gap_and_the_ends_of_the_support():
    model = KernelDensity(1.0, kernel="uniform").fit([0, 10, 99], sample_weight=[1, 1, 0])
    assert_allclose(model.ppf([0, 0.25, 0.5, 0.75, 1]), [-1, 0, 1, 10, 11], atol=1e-9)


@pytest.mark.parametrize("kernel", ["gaussian", "uniform", "triweight"])
def test_many_quantiles_are_those_found_a_few_at_a_time(kernel):
    rng = np.random.default_rng(4)
    model = KernelDensity(0.5, kernel=kernel).fit([0, 0.25, 64, 65])
    p = np.concatenate([[0.5, 0.5, 0.25], 10 ** rng.uniform(-300, 0, 500), rng.random(21_000)])
    many, some = model.ppf(p), np.r_[:10, : len(p) : 50]
    assert_allclose(many[some], model.ppf(p[some]), rtol=0, atol=1e-9)
    assert_allclose(model.cdf(many), p, rtol=0, atol=1e-9)


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov", "exponential"])
def test_cdf_at_few_queries_among_many_rows(kernel):
    x, at = np.random.default_rng(5).normal(size=30_000).round(3), np.linspace(-4.5, 4.5, 19)
    expected = reference.cdf(x, at, bandwidth=0.8, kernel=kernel)
    assert_allclose(KernelDensity(0.8, kernel=kernel).fit(x).cdf(at), expected, 2e-9)


@pytest.mark.parametrize("bounds", [None, (-1, 4)])
def test_cdf_takes_the_infinities(bounds):
    model = KernelDensity(1.0, bounds=bounds).fit([0, 3])
    assert_allclose(model.cdf([np.inf, 1.5, -np.inf]), [1, 0.5, 0], rtol=1e-9)
    assert model.cdf(np.inf) == 1
    with pytest.raises(ValueError, match="1 missing"):
        model.cdf([np.inf, np.nan])


def test_refusals():
    with pytest.raises(ValueError, match=r"marginal\(column\)"):
        KernelDensity(1.0).fit(np.eye(2)).cdf([[0, 0]])
    model = KernelDensity(1.0).fit(X)
    for p in (1.5, [0.5, np.nan]):
        with pytest.raises(ValueError, match="p contains"):
            model.ppf(p)
    with pytest.raises(ValueError, match="n_samples is -1"):
        model.sample(-1)
    with pytest.raises(ValueError, match="random_state is 'x'"):
        model.sample(1, "x")
    with pytest.raises(ValueError, match="level is 95"):
        model.interval(X, 95)


@pytest.mark.parametrize("kernel", kernels.NAMES)
@pytest.mark.parametrize(("d", "product"), [(2, False), (3, True), (7, False), (60, False)])
def test_draws_have_the_kernel_covariance(kernel, d, product):
    model = KernelDensity(2.0, kernel=kernel, product=product).fit(np.ones((1, d)))
    draws = (model.sample(40_000 // d, random_state=1) - 1) / 2
    assert np.mean(draws**2) == pytest.approx(kernels.get(kernel).variance_in(d, product), rel=0.04)
    assert abs(draws.mean()) < 0.02 * draws.std()
    assert np.isfinite(model.score(1 + 2 * draws[:200]))


def test_draws_under_a_matrix():
    matrix = np.array([[1.0, 0.5], [-2.0, 0.3]])
    draws = KernelDensity(matrix).fit([[5.0, -5.0]]).sample(20_000, random_state=0)
    assert_allclose(np.cov(draws.T), matrix @ matrix.T, rtol=0.04)
    assert_allclose(draws.mean(axis=0), [5, -5], atol=0.05)


def test_draws_of_labels_and_dates():
    frame = pd.DataFrame(
        {
            "when": pd.date_range("2024-03-01", periods=6, tz="Europe/Oslo"),
            "size": pd.Categorical(list("SSSSML"), list("SML"), ordered=True),
            "kind": list("aaaaab"),
        }
    )
    model = KernelDensity([pd.Timedelta(hours=5), 0.3, 0.1]).fit(frame)
    draws = model.sample(8000, random_state=0)
    assert draws["when"].dtype.kind == "M"
    shares = pd.DataFrame(draws).value_counts(["size", "kind"], normalize=True).reset_index()
    assert_allclose(shares["proportion"], model.marginal(["size", "kind"]).pdf(shares), atol=0.015)
    assert np.isfinite(model.score(draws))
    median = model.marginal("when").ppf(0.5)
    assert abs(median - np.datetime64("2024-03-03T11:00")) < np.timedelta64(1, "s")


def test_draws_are_seeded_and_shaped_like_the_data():
    model = KernelDensity(0.1).fit(X)
    for seed in (lambda: 3, lambda: np.random.RandomState(3), lambda: np.random.default_rng(3)):
        assert_array_equal(model.sample(5, seed()), model.sample(5, seed()))
    assert model.sample(0).shape == (0,)
    assert model.fit(X[:, None]).sample().shape == (1, 1)


def weighted_normal(rng):
    """Draws from a shifted normal, weighted back to the standard one."""
    x = rng.normal(0.5, 1.2, 400)
    return x, stats.norm.pdf(x) / stats.norm.pdf(x, 0.5, 1.2)


NORMAL_AT = np.array([-3.5, -2, -1, 0, 1.5, 3])
COVERAGE = {
    "plain": ({"bandwidth": 0.32}, lambda rng: (rng.normal(size=400), None), NORMAL_AT, stats.norm),
    "compact": (
        {"bandwidth": 0.7, "kernel": "epanechnikov"},
        lambda rng: (rng.normal(size=400), None),
        NORMAL_AT,
        stats.norm,
    ),
    "adaptive": (
        {"bandwidth": 0.32, "adaptive": True},
        lambda rng: (rng.normal(size=400), None),
        NORMAL_AT,
        stats.norm,
    ),
    "weighted": ({"bandwidth": 0.32}, weighted_normal, NORMAL_AT, stats.norm),
    "bounded": (
        {"bandwidth": 0.2, "bounds": (0, None)},
        lambda rng: (rng.exponential(size=400), None),
        np.array([0, 0.05, 0.2, 1, 4, 7]),
        stats.expon,
    ),
    "two columns": (
        {"bandwidth": 1.0, "kernel": "biweight"},
        lambda rng: (rng.normal(size=(400, 2)), None),
        np.array([[0, 0], [1, -1], [0, 2.5]]),
        stats.multivariate_normal([0, 0]),
    ),
}


@pytest.mark.parametrize("case", COVERAGE)
def test_intervals_cover(case):
    options, draw, at, law = COVERAGE[case]
    rng, truth, covered = np.random.default_rng(7), law.pdf(at), []
    for _ in range(300):
        x, weights = draw(rng)
        interval = KernelDensity(**options).fit(x, sample_weight=weights).interval(at)
        covered.append((interval.lower <= truth) & (truth <= interval.upper))
    assert np.mean(covered, axis=0).min() >= 0.9
    assert np.mean(covered) <= 0.985


def test_interval_in_an_empty_region_and_outside_the_bounds():
    model = KernelDensity(0.1, kernel="epanechnikov", bounds=(0, None)).fit(X)
    grid = Grid([-1.0, 0.2, 50.0])
    interval = model.interval(grid)
    assert_allclose(interval.estimate + interval.bias, model.pdf(grid))
    assert_array_equal(interval.lower[[0, 2]], 0)
    assert interval.upper[0] == 0
    assert 0 < interval.lower[1] < interval.estimate[1] < interval.upper[1]
    # A density this high leaves the window empty less than one time in twenty.
    assert (1 - 0.2 * interval.upper[2]) ** len(X) < 0.05
    assert interval.se[2] > 0


def test_interval_of_a_share_is_wilsons():
    model = KernelDensity(0.2).fit(["a"] * 8 + ["b"] * 32)
    interval = model.interval(["a"], level=0.9)
    expected = stats.binomtest(8, 40).proportion_ci(0.9, method="wilson")
    assert_allclose([interval.lower[0], interval.upper[0]], expected)


def test_equal_weights_give_the_interval_of_no_weights():
    plain = KernelDensity(0.1).fit(X).interval([0.1, 0.5])
    weights = np.append(np.full(len(X), 3.0), 0.0)
    weighted = KernelDensity(0.1).fit(np.append(X, 0.3), sample_weight=weights).interval([0.1, 0.5])
    assert_allclose([weighted.lower, weighted.upper], [plain.lower, plain.upper], rtol=1e-8)
