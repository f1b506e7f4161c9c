"""Intervals for the regression curve and its gradient, against the reference and by formula."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from kernfit import Grid, KernelRegression, KernfitWarning, Neighbors, kernels, reference
from kernfit._engine import LocalFit
from kernfit.inference.student import t_quantile
from kernfit.inference.undersmoothed import equivalent_roughness


def data(n=300, d=1, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((n, d))
    y = np.sin(5 * X).sum(axis=1) + (0.2 + 0.4 * X[:, 0]) * rng.normal(size=n)
    return X, y, rng.uniform(0.05, 0.95, (12, d))


def assert_same(got, expected, rtol=1e-5):
    for name in ("estimate", "bias", "se", "lower", "upper"):
        if hasattr(expected, name):
            assert_allclose(getattr(got, name), getattr(expected, name), rtol, 1e-7, err_msg=name)


@pytest.mark.parametrize("degree", [0, 1, 2, 3])
@pytest.mark.parametrize(("d", "kernel", "h"), [(1, "gaussian", 0.1), (1, "epanechnikov", 0.25)])
def test_default_interval_matches_the_reference(engine, degree, d, kernel, h):
    X, y, Q = data(d=d)
    options = {"bandwidth": h, "kernel": kernel, "degree": degree}
    got = KernelRegression(**options).fit(X, y).interval(Q)
    assert_same(got, reference.interval(X, y, Q, **options))


@pytest.mark.parametrize(
    ("d", "options"),
    [
        (2, {"bandwidth": [0.15, 0.2]}),
        (2, {"bandwidth": 0.5, "kernel": "biweight", "product": True, "degree": 1}),
        (2, {"bandwidth": [[0.2, 0.05], [0.0, 0.2]]}),
        (2, {"bandwidth": Neighbors(60), "kernel": "tricube"}),
        (4, {"bandwidth": 0.35}),
    ],
)
def test_other_windows_match_the_reference(d, options):
    X, y, Q = data(d=d)
    got = KernelRegression(**options).fit(X, y).interval(Q)
    assert_same(got, reference.interval(X, y, Q, **options))


def test_weights_and_categories_match_the_reference():
    X, y, Q = data(d=2)
    X[:, 1], Q[:, 1] = np.floor(3 * X[:, 1]), np.floor(3 * Q[:, 1])
    weights = np.random.default_rng(1).integers(4, size=len(y))
    options = {"bandwidth": [0.15, 0.3], "categorical": {1: "ordered"}}
    got = KernelRegression(**options).fit(X, y, weights).interval(Q)
    assert_same(got, reference.interval(X, y, Q, sample_weight=weights, **options))


@pytest.mark.parametrize("method", ["bias_corrected", "undersmoothed"])
def test_rows_of_weight_zero_and_the_scale_of_weights_change_nothing(method):
    X, y, Q = data()
    weights = np.r_[np.zeros(50), np.full(250, 7.0)]
    y[:50] = 1e12
    got = KernelRegression(0.1).fit(X, y, weights).interval(Q, method=method)
    assert_same(got, KernelRegression(0.1).fit(X[50:], y[50:]).interval(Q, method=method))


@pytest.mark.parametrize(
    "options",
    [{}, {"method": "undersmoothed"}, {"simultaneous": True}, {"cluster": np.arange(300) % 17}],
)
def test_columns_of_y_are_independent_and_keep_their_units(options):
    X, y, Q = data()
    both = (
        KernelRegression(0.1).fit(X, np.column_stack([y[::-1], y * 1e200])).interval(Q, **options)
    )
    alone = KernelRegression(0.1).fit(X, y).interval(Q, **options)
    assert both.se.shape == (len(Q), 2)
    assert_allclose(both.se[:, 1], 1e200 * alone.se, 1e-5)
    assert_allclose(both.upper[:, 1], 1e200 * alone.upper, 1e-4)


@pytest.mark.parametrize(
    "options", [{}, {"simultaneous": True}, {"cluster": np.arange(300) // 2}], ids=str
)
def test_a_grid_gives_its_nodes_in_its_shape(options):
    X, y, _ = data(d=2)
    model, grid = KernelRegression(0.2).fit(X, y), Grid([0.2, 0.5, 0.9], [0.1, 0.6])
    assert_same(
        model.interval(grid, **options), model.interval(grid.nodes(), **options).reshaped((3, 2))
    )


@pytest.mark.parametrize(
    "options", [{}, {"method": "undersmoothed"}, {"simultaneous": True}, {"cluster": [0, 1] * 150}]
)
def test_no_queries_give_empty_arrays(options):
    X, y, _ = data()
    assert KernelRegression(0.1).fit(X, y).interval(np.empty((0, 1)), **options).se.shape == (0,)


def test_a_ridge_shows_as_bias_and_does_not_move_the_estimate():
    X, y, Q = data()
    model = KernelRegression(0.1, ridge=5.0).fit(X, y)
    interval = model.interval(Q)
    assert_allclose(interval.estimate, KernelRegression(0.1, degree=2).fit(X, y).predict(Q))
    assert_allclose(interval.bias, model.predict(Q) - interval.estimate, atol=1e-9)


def test_limits_approach_the_normal_ones_in_full_windows():
    X, y, Q = data(4000)
    interval = KernelRegression(0.1).fit(X, y).interval(Q, 0.9)
    reach = (interval.upper - interval.estimate) / interval.se
    assert_allclose(reach, stats.norm.ppf(0.95), 5e-3)
    assert (reach > stats.norm.ppf(0.95)).all()
    assert_allclose(interval.lower + interval.upper, 2 * interval.estimate)


@pytest.mark.parametrize("tail", [0.4, 0.025, 1e-6])
def test_t_quantiles(tail):
    dof = np.r_[np.geomspace(1, 1e6, 200), np.inf]
    assert_allclose(t_quantile(tail, 1 / dof), stats.t.isf(tail, dof), 1e-4)


def test_a_later_call_builds_nothing(monkeypatch):
    X, y, Q = data()
    model = KernelRegression(0.1).fit(X, y, np.linspace(1, 2, len(y)))
    first = [model.interval(Q), model.interval(Q, method="undersmoothed")]
    monkeypatch.setattr(LocalFit, "__init__", None)
    assert_same(model.interval(Q), first[0])
    assert_same(model.interval(Q, method="undersmoothed"), first[1])


def test_a_pointwise_interval_allocates_little_more_than_its_five_arrays():
    X, y, _ = data(50_000)
    model, Q = KernelRegression(0.1).fit(X, y), np.vstack([X, [[1.5]]])
    model.interval(Q[:1])
    tracemalloc.start()
    model.interval(Q)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * Q.nbytes


def test_conditional_variance_is_the_local_mean_of_squared_residuals():
    X, y, Q = data()
    model = KernelRegression(0.1, degree=1).fit(X, y)
    expected = reference.regression(X, (y - model.leave_one_out()) ** 2, Q, bandwidth=0.1)
    assert_allclose(model.conditional_variance(Q), expected, 1e-7)


def test_conditional_variance_of_an_empty_window_is_nan():
    X, y, _ = data()
    with pytest.warns(KernfitWarning, match="1 of 2 queries"):
        got = KernelRegression(0.1, kernel="uniform").fit(X, y).conditional_variance([0.5, 9])
    assert_array_equal(np.isnan(got), [False, True])


@pytest.mark.parametrize(("d", "kernel", "h"), [(1, "gaussian", 0.1), (2, "epanechnikov", 0.5)])
def test_undersmoothed_interval_follows_the_classical_formula(d, kernel, h):
    X, y, Q = data(d=d)
    n, small = len(y), h * len(y) ** (-1 / (2 * (d + 4)))
    model = KernelRegression(h, kernel=kernel).fit(X, y)
    got = model.interval(Q, method="undersmoothed")
    density = reference.pdf(X, Q, bandwidth=small, kernel=kernel)
    roughness = kernels.get(kernel).roughness_in(d)
    se = np.sqrt(model.conditional_variance(Q) * roughness / (n * small**d * density))
    assert_allclose(got.estimate, reference.regression(X, y, Q, bandwidth=small, kernel=kernel))
    assert_allclose(got.se, se, 1e-6)
    assert_allclose(got.upper - got.estimate, stats.norm.ppf(0.975) * se, 1e-6)


@pytest.mark.parametrize("bandwidth", [[0.08, 0.5], Neighbors(400)], ids=str)
def test_undersmoothed_variance_agrees_with_the_smoothers_weights(bandwidth):
    rng = np.random.default_rng(2)
    X = np.column_stack([rng.random(3000), rng.integers(3, size=3000)])
    y, weights = rng.normal(size=3000), rng.uniform(0.2, 3, 3000)
    shrink = (weights.sum() ** 2 / (weights**2).sum()) ** -0.1
    if isinstance(bandwidth, Neighbors):
        X, options, small = X[:, :1], {}, Neighbors(int(np.ceil(400 * shrink)))
    else:
        options, small = {"categorical": {1: "unordered"}}, [0.08 * shrink, 0.5]
    Q = X[abs(X[:, 0] - 0.5) < 0.005]
    model = KernelRegression(bandwidth, degree=2, **options).fit(X, y, weights)
    rows = KernelRegression(small, degree=2, **options).fit(X, y, weights).weights(Q)
    expected = np.sqrt(model.conditional_variance(Q) * (rows.toarray() ** 2).sum(axis=1))
    assert_allclose(model.interval(Q, method="undersmoothed").se, expected, 0.08)


@pytest.mark.parametrize("product", [False, True])
@pytest.mark.parametrize("name", ["gaussian", "biweight", "triangular"])
def test_equivalent_roughness_is_that_of_a_quadratic_fit_on_a_lattice(name, product):
    kernel = kernels.get(name)
    axis = np.linspace(-1, 1, 201) * min(kernel.support, 7)
    u, v = Grid(axis, axis).nodes().T
    weights = kernel(u) * kernel(v) if product else kernel(np.hypot(u, v))
    terms = np.column_stack([u**0, u, v, u * u, u * v, v * v])
    smoother = np.linalg.solve(terms.T * weights @ terms, terms.T * weights)[0]
    expected = (smoother**2).sum() / (axis[1] - axis[0]) ** 2
    assert equivalent_roughness(kernel, 2, product, 2) == pytest.approx(expected, 2e-3)


@pytest.mark.parametrize("cluster", [None, np.arange(80) % 40])
def test_gradient_interval_uses_the_weights_of_the_local_slope(cluster):
    X, y, Q = data(80, 2)
    model = KernelRegression([0.3, 0.4], degree=1).fit(X, y)
    weights = KernelRegression([0.3, 0.4], degree=2).fit(X, np.eye(80)).gradient(Q)
    scores = weights * (y - model.leave_one_out())
    got = model.gradient_interval(Q, cluster=cluster)
    assert_allclose(got.estimate, weights @ y, 1e-6)
    assert_allclose(got.bias, model.gradient(Q) - got.estimate, atol=1e-7)
    if cluster is None:
        assert_allclose(got.se, np.sqrt((scores**2).sum(axis=2)), 1e-5)
    else:
        ratio = got.se / np.sqrt(((scores[..., :40] + scores[..., 40:]) ** 2).sum(axis=2))
        assert ((ratio > 1) & (ratio < 1.1)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level": 95}, "level is 95"),
        ({"level": np.nan}, "level is nan"),
        ({"method": "bootstrap"}, "method is 'bootstrap'"),
        ({"simultaneous": "yes"}, "simultaneous is 'yes'"),
        ({"simultaneous": True, "level": 1 - 1e-9}, "limit of 0.9999"),
        ({"simultaneous": True, "random_state": -1}, "random_state is -1"),
        ({"cluster": [1, 2, 3]}, "cluster has 3 rows"),
        ({"cluster": np.r_[np.nan, np.ones(299)]}, "cluster"),
    ],
)
def test_bad_options_are_named(options, message):
    X, y, Q = data()
    with pytest.raises(ValueError, match=message):
        KernelRegression(0.1).fit(X, y).interval(Q, **options)
