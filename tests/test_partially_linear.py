"""Beta, its covariance and g, against the reference and against what must hold exactly."""

import copy
import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from kernfit import Grid, KernelRegression, KernfitWarning, Neighbors, PartiallyLinear, reference
from kernfit.partial import final_step

COV_TYPES = ["classical", "HC0", "HC1", "HC3"]


def sample(n=150, seed=0):
    rng = np.random.default_rng(seed)
    z = rng.uniform(size=n)
    x = np.column_stack([np.sin(9 * z), z, 0 * z]) + 0.5 * rng.normal(size=(n, 3))
    y = x @ [1.0, -2.0, 0.1] + np.cos(5 * z) + (0.2 + 0.3 * z) * rng.normal(size=n)
    return np.column_stack([z, x]), y


def some_weights(n):
    weights = np.random.default_rng(1).uniform(0.2, 3, n)
    weights[::17] = 0
    return weights


def assert_matches(model, expected):
    assert_allclose(model.coef_, expected.coef, rtol=1e-7, atol=1e-9)
    assert_allclose(model.cov_, expected.cov, rtol=1e-6, atol=1e-9 * expected.cov.max())


@pytest.mark.parametrize("leave_one_out", [False, True])
@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
@pytest.mark.parametrize(
    "options",
    [{"degree": 0}, {}, {"degree": 2}, {"degree": 0, "ridge": 0.7}, {"trim": 14.0}],
    ids=str,
)
def test_robinson_matches_the_reference(engine, kernel, leave_one_out, options):
    X, y = sample()
    options = options | {"bandwidth": 0.12, "kernel": kernel, "leave_one_out": leave_one_out}
    model = PartiallyLinear(0, **options).fit(X, y)
    expected = reference.partially_linear(X[:, 0], X[:, 1:], y, **options)
    assert_matches(model, expected)
    assert model.n_trimmed_ == (~expected.kept).sum()
    assert (model.n_trimmed_ > 0) or "trim" not in options
    at = np.linspace(0, 1, 7)
    assert_allclose(model.g(at), expected.g(at), atol=1e-7)


@pytest.mark.parametrize("bandwidth", [0.1, "cv"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("cov_type", [*COV_TYPES, "cluster"])
def test_covariances_match_the_reference(cov_type, weighted, bandwidth):
    X, y = sample()
    data = {"sample_weight": some_weights(len(y)) if weighted else None}
    if cov_type == "cluster":
        cov_type, data["cluster"] = "HC1", [f"school {i % 12}" for i in range(len(y))]
    model = PartiallyLinear(0, bandwidth, cov_type=cov_type).fit(X, y, **data)
    bandwidths = {"bandwidth": model.bandwidth_, "x_bandwidths": model.x_bandwidths_}
    assert_matches(
        model,
        reference.partially_linear(X[:, 0], X[:, 1:], y, cov_type=cov_type, **bandwidths, **data),
    )


@pytest.mark.parametrize("cov_type", [*COV_TYPES, "cluster"])
def test_the_final_step_is_least_squares_on_residuals(cov_type):
    X, y = sample()
    cluster = np.arange(len(y)) % 9 if cov_type == "cluster" else None
    columns = np.column_stack([X[:, 1:], y])
    residuals = columns - KernelRegression(0.1, degree=1).fit(X[:, 0], columns).leave_one_out()
    peer = sm.OLS(residuals[:, -1], residuals[:, :-1]).fit(
        cov_type="nonrobust" if cov_type == "classical" else cov_type,
        cov_kwds=None if cluster is None else {"groups": cluster},
        use_t=True,
    )
    model = PartiallyLinear(0, 0.1, cov_type=cov_type if cluster is None else "HC1")
    model.fit(X, y, cluster=cluster)
    assert_allclose(model.se_, peer.bse, rtol=1e-7)
    assert_allclose(model.pvalues_, peer.pvalues, rtol=1e-5)
    assert_allclose(model.conf_int(0.9), peer.conf_int(0.1), rtol=1e-6)


@pytest.mark.parametrize("cov_type", COV_TYPES)
def test_the_final_step_adds_over_row_blocks(cov_type):
    rng = np.random.default_rng(0)
    n = 20_000
    values = rng.normal(size=(n, 4))
    instruments, weights = values[:, :3] + rng.normal(size=(n, 3)), rng.random(n)
    arrays = (values, values, instruments, weights, weights > 0)

    def cov(*parts):
        blocks = [final_step.Residuals(*(a[part] for a in arrays), 0) for part in parts]
        first, *rest = map(final_step.cross_products, blocks)
        products = sum(rest, first)
        solution = final_step.solve(products)
        first, *rest = (final_step.row_scores(block, solution, cov_type) for block in blocks)
        return final_step.covariance(products, solution, sum(rest, first), cov_type)

    assert_allclose(cov(slice(7), slice(7, 9000), slice(9000, n)), cov(slice(n)), rtol=1e-9)


def test_clusters_that_are_stretches_of_z_do_not_widen_the_bandwidth():
    X, y = sample(400)
    model = PartiallyLinear(0).fit(X, y, cluster=(4 * X[:, 0]).astype(int))
    assert_array_equal(model.coef_, PartiallyLinear(0).fit(X, y).coef_)


def test_cv_gives_each_regressor_its_own_bandwidth():
    model = PartiallyLinear(0).fit(*sample(400))
    wiggly, linear, _ = model.x_bandwidths_
    assert wiggly[0] < 0.1 < linear[0]
    assert (abs(model.coef_ - [1.0, -2.0, 0.1]) < 3 * model.se_).all()
    assert model.bandwidth_score_ == pytest.approx(model.bandwidth_path_["score"].min(), rel=1e-3)


@pytest.mark.parametrize("bandwidth", [0.1, "cv"])
def test_adding_regressors_to_y_adds_to_beta(bandwidth):
    X, y = sample()
    shift = np.array([100.0, -30.0, 7.0])
    before = PartiallyLinear(0, bandwidth).fit(X, y)
    after = PartiallyLinear(0, bandwidth).fit(X, y + X[:, 1:] @ shift)
    assert_allclose(after.coef_ - shift, before.coef_, atol=1e-6)
    assert_allclose(after.se_, before.se_, rtol=1e-5)


@pytest.mark.parametrize("bandwidth", ["aicc", "plugin", "rule_of_thumb", Neighbors()], ids=str)
def test_other_selectors_find_beta(bandwidth):
    model = PartiallyLinear(0, bandwidth).fit(*sample(400))
    assert (abs(model.coef_ - [1.0, -2.0, 0.1]) < 3 * model.se_).all()


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("kernel", "h"), [("gaussian", 0.1), ("biweight", 0.3)])
def test_isolated_rows_are_left_out(engine, kernel, h, weighted):
    X, y = sample()
    X[1:4, 0], y[1:4] = [1.28, -0.27, 9.0], [40.0, -40.0, 1e3]
    options = {"bandwidth": h, "kernel": kernel}
    weights = some_weights(len(y)) if weighted else None
    model = PartiallyLinear(0, **options).fit(X, y, weights)
    expected = reference.partially_linear(X[:, 0], X[:, 1:], y, sample_weight=weights, **options)
    assert model.n_trimmed_ == 3
    assert_matches(model, expected)


def test_rows_with_too_few_neighbours_for_the_degree_go_even_under_a_ridge():
    X, y = sample()
    X[:3, 0] = [5.0, 5.05, 9.0]
    options = {"kernel": "epanechnikov", "degree": 0}
    assert PartiallyLinear(0, 0.1, **options).fit(X, y).n_trimmed_ == 1
    assert PartiallyLinear(0, 0.1, ridge=0.5, **options).fit(X, y).n_trimmed_ == 1
    assert PartiallyLinear(0, 0.1, leave_one_out=False, **options).fit(X, y).n_trimmed_ == 0
    assert PartiallyLinear(0, 0.2, kernel="epanechnikov").fit(X, y).n_trimmed_ == 3
    with pytest.warns(KernfitWarning, match="2 of the 149 rows used .* lower"):
        PartiallyLinear(0, 0.2, kernel="epanechnikov", trim=0.0).fit(X, y)


def test_an_outlier_in_an_isolated_row_changes_nothing(engine):
    X, y = sample()
    X[0, :2], y[0] = [50.0, 1e12], -1e15
    model, clean = (PartiallyLinear(0, 0.1).fit(X[start:], y[start:]) for start in (0, 1))
    assert_allclose(model.coef_, clean.coef_, rtol=1e-7)
    assert_allclose(model.surviving_share_, clean.surviving_share_, rtol=1e-7)
    X[1:, 1] = 0
    with pytest.raises(ValueError, match=r"constant in column 1 \(in the rows used\)"):
        PartiallyLinear(0, 0.1).fit(X, y)


def test_losing_most_rows_is_reported():
    with pytest.warns(KernfitWarning, match="of 150 rows have too few neighbours"):
        PartiallyLinear(0, 0.002, kernel="uniform", degree=0).fit(*sample())


def test_weights_are_relative_and_zero_drops_a_row():
    X, y = sample()
    weights = some_weights(len(y))
    kept = weights > 0
    y[~kept], X[~kept, 1] = 1e18, -1e12
    model = PartiallyLinear(0, 0.1).fit(X, y, 1e-200 * weights)
    smaller = PartiallyLinear(0, 0.1).fit(X[kept], y[kept], weights[kept])
    assert model.n_trimmed_ == 0
    assert_allclose(model.coef_, smaller.coef_, rtol=1e-7)
    assert_allclose(model.se_, smaller.se_, rtol=1e-7)


def test_too_few_effective_rows_give_no_standard_errors():
    X, y = sample()
    with pytest.warns(KernfitWarning, match="effective rows"):
        model = PartiallyLinear(0, 0.1, degree=0).fit(X, y, np.r_[500.0, np.ones(len(y) - 1)])
    assert np.isnan(model.se_).all()
    assert np.isnan(model.conf_int()).all()


@pytest.mark.parametrize("kind", ["unordered", "ordered"])
def test_categorical_z_matches_the_reference(engine, kind):
    X, y = sample(200)
    X = np.column_stack([np.arange(200) % 3, X])
    y = y + X[:, 0] ** 2
    model = PartiallyLinear([1, 0], [0.15, 0.2], categorical={0: kind}).fit(X, y)
    Z = X[:, [1, 0]]
    expected = reference.partially_linear(
        Z, X[:, 2:], y, bandwidth=[0.15, 0.2], categorical={1: kind}
    )
    assert_matches(model, expected)
    assert_allclose(model.g(Z[:9]), expected.g(Z[:9]), atol=1e-7)


def test_lambda_zero_on_categorical_z_alone_is_the_within_estimator():
    X, y = sample()
    X[:, 0] = np.floor(5 * X[:, 0])
    options = {"categorical": {0: "unordered"}, "leave_one_out": False}
    model = PartiallyLinear(0, [0.0], **options).fit(X, y)
    dummies = np.linalg.lstsq(np.column_stack([X[:, 1:], X[:, :1] == range(5)]), y)[0]
    assert_allclose(np.r_[model.coef_, model.g(range(5))], dummies, rtol=1e-8)


def test_a_bandwidth_matrix_matches_its_diagonal():
    X, y = sample()
    matrix = PartiallyLinear([0, 3], np.diag([0.2, 0.9])).fit(X, y)
    diagonal = PartiallyLinear([0, 3], [0.2, 0.9]).fit(X, y)
    assert_allclose(matrix.predict(X), diagonal.predict(X), atol=1e-7)


def test_predict_g_and_score_agree():
    X, y = sample()
    model = PartiallyLinear(0, 0.1).fit(X, y)
    assert_allclose(model.predict(X), X[:, 1:] @ model.coef_ + model.g(X[:, 0]), atol=1e-8)
    assert_allclose(model.g(X), model.g(X[:, 0]), atol=1e-8)
    assert model.score(X, y) == pytest.approx(1 - np.mean((y - model.predict(X)) ** 2) / y.var())
    axis = np.linspace(0, 1, 5)
    assert_allclose(model.g(Grid(axis)), model.g(axis), atol=1e-8)
    on_grid = model.predict(Grid(axis, [0, 1], [0], [0]))
    assert_allclose(on_grid[:, 1, 0, 0], model.g(axis) + model.coef_[0], atol=1e-8)
    assert model.predict(X[:0]).shape == (0,)


def test_g_is_never_a_silent_number_in_an_empty_window():
    model = PartiallyLinear(0, 0.2, kernel="epanechnikov", trim=1.0).fit(*sample())
    with pytest.warns(KernfitWarning, match="1 of 2 queries have an empty window"):
        assert_array_equal(np.isnan(model.g([0.5, 7.0])), [False, True])


@pytest.mark.parametrize("bandwidth", [0.1, "cv", Neighbors(30)], ids=str)
def test_a_pickled_model_gives_the_same_bits(bandwidth):
    X, y = sample()
    model = PartiallyLinear(0, bandwidth).fit(X, y, some_weights(len(y)), np.arange(len(y)) // 3)
    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert_array_equal(loaded.interval([0.2, 0.6]).upper, model.interval([0.2, 0.6]).upper)
    assert str(loaded.summary()) == str(model.summary())


def test_the_model_and_the_callers_arrays_are_independent():
    X, y = sample()
    given = [X, y, some_weights(len(y)), np.arange(len(y)) // 3]
    saved = copy.deepcopy(given)
    model = PartiallyLinear(0, 0.1).fit(*given)
    for array, before in zip(given, saved, strict=True):
        assert_array_equal(array, before)
        array[:] = 1
    model.coef_[:] = 0
    fresh = PartiallyLinear(0, 0.1).fit(*saved)
    assert_array_equal(model.predict(saved[0]), fresh.predict(saved[0]))
    assert_array_equal(model.interval([0.5]).se, fresh.interval([0.5]).se)


def test_a_failed_fit_leaves_the_model_as_it_was():
    X, y = sample()
    model = PartiallyLinear(0, 0.1)
    with pytest.raises(ValueError, match="collinear"):
        model.fit(X[:, [0, 1, 1]], y)
    with pytest.raises(NotFittedError):
        model.summary()
    before = model.fit(X, y).predict(X)
    with pytest.raises(ValueError, match="collinear"):
        model.fit(X[:, [0, 1, 1]], y)
    assert_array_equal(model.predict(X), before)


@pytest.mark.parametrize(
    ("params", "data", "message"),
    [
        ({"smooth": []}, {}, "smooth is"),
        ({"smooth": [0, 0]}, {}, "smooth is"),
        ({"smooth": None}, {}, "smooth has None"),
        ({"smooth": "age"}, {}, "smooth has 'age'"),
        ({"smooth": range(4)}, {}, "no linear regressor"),
        ({"cov_type": "HC2"}, {}, "cov_type is 'HC2'"),
        ({"ridge": 0.5}, {}, "needs degree=0"),
        ({"trim": -1}, {}, "trim is -1"),
        ({"trim": 1e6}, {}, "only 0 rows"),
        ({"leave_one_out": "no"}, {}, "leave_one_out is 'no'"),
        ({"bandwidth": [1, 2]}, {}, "bandwidth has 2 entries"),
        ({}, {"y": np.ones((150, 2))}, "y has 2 columns"),
        ({}, {"y": np.ones(3)}, "y has 3 rows"),
        ({}, {"y": np.full(150, np.nan)}, "y has 150 missing"),
        ({}, {"y": 1e200 * np.arange(150)}, "spread of y"),
        ({}, {"X": sample()[0] * [1, 1e-200, 1, 1]}, "spread of column 1"),
        ({}, {"X": sample()[0] * [1, 1, np.nan, 1]}, "column 2 has 150 missing"),
        ({}, {"X": sample(4)[0], "y": np.arange(4)}, "too few for 3 regressors"),
        ({}, {"X": np.empty((0, 4)), "y": []}, "no rows"),
        ({}, {"cluster": np.ones(150)}, "cluster has 1 group"),
        ({}, {"cluster": [1, 2]}, "cluster has 2 rows"),
    ],
)
def test_bad_input_is_named(params, data, message):
    X, y = sample()
    with pytest.raises(ValueError, match=message):
        PartiallyLinear(**{"smooth": 0, "bandwidth": 0.1} | params).fit(**{"X": X, "y": y} | data)
