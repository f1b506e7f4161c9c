"""KernelRegression against the worked example and the reference."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from kernfit import Grid, KernelRegression, KernfitWarning, Neighbors, _core, reference
from kernfit.estimators import regression

LENGTH = [0.66, 0.05, 0.27, 1.26, 1.51, 0.38, 1.79, 0.94, 0.48, 0.89]
SATISFACTION = [3, 5, 4, 1, 1, 3, 2, 5, 4, 2]

rng = np.random.default_rng(0)
X = rng.uniform(-1, 1, (200, 2))
Y = np.column_stack([np.sin(3 * X[:, 0]), X[:, 1] ** 2]) + 0.1 * rng.normal(size=(200, 2))
W = rng.uniform(0.5, 2, 200)
Q = rng.uniform(-0.8, 0.8, (15, 2))
MIXED = np.column_stack([rng.integers(3, size=200), X[:, 0], rng.choice([1, 2, 5], 200)])
KINDS = {0: "unordered", 2: "ordered"}
MATRIX = [[0.5, 0.2], [-0.1, 0.7]]


def close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-7, atol=1e-8, strict=True)


@pytest.mark.parametrize(
    ("options", "query", "expected"),
    [
        ({"kernel": "epanechnikov"}, 0.7, 3.4093545370),
        ({"kernel": "biweight"}, 0.7, 3.3465138226),
        ({"kernel": "biweight", "ridge": 0.2}, 0.7, 3.1477364825),
        ({"kernel": "biweight", "trim": 0.01}, 2.2, 2.0),
        ({"kernel": "biweight", "trim": 0.01}, 2.27, 0.0),
    ],
)
def test_worked_example(options, query, expected):
    model = KernelRegression(0.5, **options).fit(LENGTH, SATISFACTION)
    assert_allclose(model.predict([query]), [expected], rtol=1e-9)


@pytest.mark.parametrize(
    "options",
    [
        *({"bandwidth": [0.4, 0.6], "degree": degree} for degree in range(4)),
        {"bandwidth": 0.7, "kernel": "biweight"},
        {"bandwidth": 0.7, "kernel": "epanechnikov", "product": True, "degree": 1},
        {"bandwidth": 0.4, "ridge": 3.0},
        {"bandwidth": 0.3, "kernel": "triweight", "ridge": 0.5},
        {"bandwidth": 0.3, "trim": 9.0},
        {"bandwidth": MATRIX},
        {"bandwidth": MATRIX, "degree": 2, "product": True},
        {"bandwidth": Neighbors(30), "kernel": "tricube", "degree": 1},
    ],
    ids=str,
)
def test_every_method_matches_the_reference(options):
    model = KernelRegression(**options).fit(X, Y, W)
    options = options | {"sample_weight": W}
    close(model.predict(Q), reference.regression(X, Y, Q, **options))
    close(model.gradient(Q), reference.gradient(X, Y, Q, **options))
    close(model.leave_one_out(), reference.regression(X, Y, leave_one_out=True, **options))
    close(model.weights(Q).toarray(), reference.smoother_weights(X, Q, **options))


@pytest.mark.parametrize("degree", [0, 1])
def test_mixed_columns_match_the_reference(degree):
    options = {"bandwidth": [0.3, 0.4, 0.6], "categorical": KINDS, "degree": degree}
    model = KernelRegression(**options).fit(MIXED, Y[:, 0])
    queries = np.vstack([MIXED[:10], [[7, 0.1, 2], [1, 0.1, 3], [8, 0.1, 9]]])
    close(model.predict(queries), reference.regression(MIXED, Y[:, 0], queries, **options))
    close(model.gradient(queries), reference.gradient(MIXED, Y[:, 0], queries, **options))
    close(model.weights(queries) @ Y[:, 0], model.predict(queries))
    assert_array_equal(model.bandwidth_, [0.3, 0.4, 0.6])


def test_lambda_zero_gives_each_cell_its_own_mean():
    cells = MIXED[:, [0, 2]]
    model = KernelRegression(0.0, categorical={0: "unordered", 1: "ordered"}).fit(cells, Y[:, 0])
    means = [Y[(cells == row).all(axis=1), 0].mean() for row in cells[:10]]
    close(model.predict(cells[:10]), np.array(means))
    assert model.gradient(cells[:10]).shape == (10, 0)


def test_a_bandwidth_matrix_keeps_its_accuracy_at_a_large_offset():
    points, queries = np.round(X * 64) / 64, np.round(Q * 64) / 64
    near = KernelRegression(MATRIX, degree=1).fit(points, Y)
    far = KernelRegression(MATRIX, degree=1).fit(points + 2.0**42, Y)
    close(far.predict(queries + 2.0**42), near.predict(queries))
    assert_array_equal(far.bandwidth_, MATRIX)


@pytest.mark.parametrize("bandwidth", [0.5, MATRIX], ids=str)
def test_a_grid_gives_the_values_at_its_nodes(bandwidth):
    grid = Grid([-0.5, 0.0, 0.1], [-0.3, 0.2, 0.4, 0.7])
    model = KernelRegression(bandwidth, degree=1).fit(X, Y)
    close(model.predict(grid), model.predict(grid.nodes()).reshape(3, 4, 2))
    close(model.gradient(grid), model.gradient(grid.nodes()).reshape(3, 4, 2, 2))
    assert model.weights(grid).shape == (12, 200)


@pytest.mark.parametrize("y", [Y[:, 0], Y[:, :1], Y], ids=["flat", "one", "two"])
def test_results_end_in_the_shape_of_a_row_of_y(y):
    model, row = KernelRegression(0.5).fit(X, y), y.shape[1:]
    assert model.predict(Q).shape == model.conditional_variance(Q).shape == (15, *row)
    assert model.interval(Q).lower.shape == (15, *row)
    assert model.gradient(Q).shape == model.gradient_interval(Q).se.shape == (15, 2, *row)
    assert model.average_effects().estimate.shape == (2, *row)
    assert model.leave_one_out().shape == y.shape
    assert model.predict(Q[:0]).shape == (0, *row)
    assert model.gradient(Q[:0]).shape == (0, 2, *row)


@pytest.mark.parametrize("method", ["predict", "gradient", "weights"])
def test_one_warning_counts_empty_windows_and_dropped_degrees(method):
    model = KernelRegression(1.0, kernel="epanechnikov", degree=1)
    model.fit([1, 1, 1, 5, 5.5, 6], [1, 2, 6, 0, 1, 2])
    with pytest.warns(KernfitWarning, match="2 of 4 .* empty.* 1 of 4 .* degree 1") as caught:
        getattr(model, method)([1.5, 3.5, 5.4, 20])
    assert len(caught) == 1
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"fill_value": -1}, -1),
        ({"fill_value": np.nan}, np.nan),
        ({"trim": 0.0}, 0),
        ({"trim": 0.1, "fill_value": 7}, 7),
        ({"ridge": 0.1}, 0),
    ],
    ids=str,
)
def test_a_chosen_value_for_empty_windows_comes_without_a_warning(options, expected):
    model = KernelRegression(1.0, kernel="epanechnikov", **options).fit([0, 0.5, 9], [1, 2, 3])
    assert_array_equal(model.predict([5.0]), [expected])
    assert_array_equal(model.leave_one_out()[2], expected)


def test_leave_one_out_returns_an_array_of_its_own():
    model = KernelRegression(0.5).fit(X, Y)
    first = model.leave_one_out().copy()
    model.leave_one_out()[:] = 0
    assert_array_equal(model.leave_one_out(), first)


def test_score_is_weighted_r_squared_or_nan():
    model, y = KernelRegression(0.5, kernel="biweight").fit(X, Y[:, 0]), Y[:, 0]
    share = W @ (y - model.predict(X)) ** 2 / (W @ (y - np.average(y, weights=W)) ** 2)
    assert model.score(X, y, W) == pytest.approx(1 - share)
    with pytest.warns(KernfitWarning, match="empty"):
        assert np.isnan(model.score([[0, 0], [9, 9]], [1, 2]))


def test_weights_are_refused_past_the_limit(monkeypatch):
    monkeypatch.setattr(regression, "MAX_WEIGHTS", 999)
    with pytest.raises(ValueError, match="999"):
        KernelRegression(0.5).fit(X, Y).weights(Q)


def test_a_selected_bandwidth_is_in_column_order_and_can_be_given_back():
    y = Y[:, 0] + MIXED[:, 2]
    model = KernelRegression(categorical=KINDS).fit(MIXED, y)
    again = KernelRegression(model.bandwidth_, categorical=KINDS).fit(MIXED, y)
    assert_array_equal(again.predict(MIXED), model.predict(MIXED))
    assert model.bandwidth_[0] > 0.3 > model.bandwidth_[2]
    assert model.bandwidth_score_ == pytest.approx(np.mean((y - model.leave_one_out()) ** 2), 1e-4)
    best = model.bandwidth_path_["bandwidth"][np.nanargmin(model.bandwidth_path_["score"])]
    assert_allclose(best, model.bandwidth_, atol=0.05)
    assert again.bandwidth_score_ is again.bandwidth_path_ is None


def test_neighbors_come_back_with_k_filled_in():
    model = KernelRegression(Neighbors(), kernel="epanechnikov").fit(X, Y[:, 0])
    again = KernelRegression(model.bandwidth_, kernel="epanechnikov").fit(X, Y[:, 0])
    assert 1 < model.bandwidth_.k < 50
    assert_array_equal(again.predict(Q), model.predict(Q))


@pytest.mark.parametrize(
    "options",
    [
        {"bandwidth": 0.0},
        {"bandwidth": np.nan},
        {"bandwidth": None},
        {"bandwidth": [1, 2, 3]},
        {"bandwidth": [[1, 2], [2, 4]]},
        {"bandwidth": "best"},
        {"degree": 4},
        {"degree": 1.5},
        {"ridge": -1},
        {"ridge": 1, "degree": 1},
        {"trim": "a"},
        {"fill_value": "mean"},
        {"kernel": "round"},
        {"product": "no"},
        {"categorical": [0]},
        {"categorical": {0: "nominal"}},
        {"categorical": {2: "ordered"}},
        {"rtol": 0},
        {"n_threads": 0},
        {"progress": "yes"},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        KernelRegression(**{"bandwidth": 0.5} | options).fit(X, Y)


def test_slopes_under_a_matrix_have_no_interval():
    with pytest.raises(ValueError, match="matrix"):
        KernelRegression(MATRIX).fit(X, Y).gradient_interval(Q)


def test_the_model_shares_nothing_with_the_caller():
    arrays = [X.copy(), Y.copy(), W.copy(), np.array([0.4, 0.6])]
    model = KernelRegression(arrays[3]).fit(*arrays[:3])
    for array, original in zip(arrays[:3], (X, Y, W), strict=True):
        assert_array_equal(array, original)
    for array in (*arrays, model.bandwidth_):
        array[:] = 1
    assert_array_equal(model.predict(Q), KernelRegression([0.4, 0.6]).fit(X, Y, W).predict(Q))


def test_an_interrupted_fit_leaves_the_model_as_it_was(monkeypatch):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    monkeypatch.setattr(regression, "select_regression", interrupt)
    fitted, fresh = KernelRegression(0.5).fit(X, Y), KernelRegression()
    before = fitted.predict(Q)
    for model in (fitted.set_params(bandwidth="cv"), fresh):
        with pytest.raises(KeyboardInterrupt):
            model.fit(X[:, 0], Y[:, 0])
    assert_array_equal(fitted.predict(Q), before)
    with pytest.raises(NotFittedError):
        fresh.predict(Q)


def test_refitting_leaves_nothing_behind():
    model = KernelRegression(0.5).fit({"a": X[:, 0], "b": X[:, 1]}, Y)
    model.leave_one_out()
    model.fit(X[:50], Y[:50])
    assert not hasattr(model, "feature_names_in_")
    assert_array_equal(
        model.leave_one_out(), KernelRegression(0.5).fit(X[:50], Y[:50]).leave_one_out()
    )


def test_unseen_levels_that_come_again_build_nothing(monkeypatch):
    model = KernelRegression([0.3, 0.4, 0.5], categorical=KINDS).fit(MIXED, Y)
    queries = [[[7, 0.1, 2]], [[1, 0.1, 3]], [[8, 0.2, 4]], [[1, 0.1, 2]]]
    before = [(model.predict(query), model.interval(query).se) for query in queries]
    monkeypatch.delattr(_core, "Sources")
    for query, (value, se) in zip(queries, before, strict=True):
        close(model.predict(query), value)
        close(model.interval(query).se, se)
    close(model.predict([[9, 0.1, 2]]), before[0][0])


def test_more_unseen_levels_than_are_kept():
    options = {"bandwidth": [0.3, 0.4, 0.5], "categorical": KINDS}
    model = KernelRegression(**options).fit(MIXED, Y)
    for level in [*range(-2, 9), -2]:
        query = [[1, 0.1, level]]
        close(model.predict(query), reference.regression(MIXED, Y, query, **options))
