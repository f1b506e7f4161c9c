"""Average effects: slopes, contrasts, and numeric columns of a few values."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kernfit import KernelRegression, KernfitWarning, Neighbors
from kernfit._engine import Rows, Sample, Window
from kernfit.inference.influence import influence
from kernfit.smoother import Smoother


def frame(n=200):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"kind": rng.choice(["a", "b", "c"], n), "x": rng.random(n)})
    return X, 3 * X.x + 2 * (X.kind == "b") + 0.1 * rng.normal(size=n)


def test_effects_recover_slopes_and_unshrunk_contrasts():
    X, y = frame()
    effects = KernelRegression([0.05, 0.1]).fit(X, y).average_effects()
    assert effects.names == ("kind: b vs a", "kind: c vs a", "x")
    assert ((effects.lower < [2, 0, 3]) & (effects.upper > [2, 0, 3])).all()
    assert (effects.se < 0.2).all()
    assert effects.bias[0] < -0.1
    assert "kind: b vs a" in repr(effects)


@pytest.mark.parametrize("cluster", [None, np.arange(60) % 12])
@pytest.mark.parametrize(
    ("second", "h", "kernel"),
    [
        (None, [], "gaussian"),
        (None, [], "epanechnikov"),
        (np.cos(np.arange(60)), [0.9], "gaussian"),
        (np.cos(np.arange(60)), [1e5], "gaussian"),
        (np.cos(np.arange(60)), [3.0], "biweight"),
    ],
)
def test_effects_have_the_variance_of_their_weights_on_y(cluster, second, h, kernel):
    X, y = frame(60)
    if second is not None:
        X["second"] = second
    weights = np.linspace(1, 2, 60)
    model = KernelRegression([0.2, 0.4, *h], kernel=kernel)
    on_y = model.fit(X, np.eye(60), weights).average_effects().estimate
    got = model.fit(X, y, weights).average_effects(cluster=cluster)
    labels = np.arange(60) if cluster is None else cluster
    scores = on_y * (y.to_numpy() - model.leave_one_out()) @ np.eye(60)[labels]
    counts = {kind: len(set(labels[X.kind == kind])) for kind in "abc"}
    groups = np.full(len(got.names), len(set(labels)))
    groups[:2] = [min(counts["a"], counts[kind]) for kind in "bc"]
    assert_allclose(got.estimate, on_y @ y, 1e-6)
    assert_allclose(got.se, np.sqrt((scores**2).sum(axis=1) * groups / (groups - 1)), 1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {"bandwidth": [0.2, 1e6]},
        {"bandwidth": [[0.3, 10.0], [0.0, 30.0]]},
        {"bandwidth": Neighbors(50), "kernel": "tricube"},
        {"bandwidth": [0.4, 40], "kernel": "uniform"},
    ],
)
def test_effects_are_in_the_users_units_under_any_window(options):
    X = np.random.default_rng(0).random((200, 2)) * [1, 100]
    effects = KernelRegression(**options).fit(X, X @ [2, -0.5]).average_effects()
    assert_allclose(effects.estimate, [2, -0.5], 1e-5)


@pytest.mark.parametrize(("kernel", "h"), [("gaussian", 0.7), ("gaussian", 0.1), ("uniform", 1.5)])
def test_influence_is_right_where_slopes_are_not_identified(kernel, h):
    points = np.tile([[0.0], [1.0]], (10, 1))
    smoother = Smoother(Sample(points), Window(np.array([h]), kernel), points, degree=2)
    got = influence(smoother, Rows(points[:2]), np.array([1.0, -3.0]))
    assert_allclose(got, np.tile([0.1, -0.3], 10), 1e-5)


def test_a_level_seen_once_has_no_contrast():
    X, y = frame()
    X.loc[0, "kind"] = "d"
    with pytest.warns(KernfitWarning, match="kind: d vs a"):
        effects = KernelRegression([0.05, 0.1]).fit(X, y).average_effects()
    assert list(np.isnan(effects.se)) == [False, False, True, False]


def with_a_dummy(n=300):
    rng = np.random.default_rng(0)
    x, dummy = rng.random(n), rng.integers(2, size=n)
    return np.column_stack([x, dummy]), np.sin(3 * x) + dummy * (2 + x) + rng.normal(0, 0.2, n)


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
@pytest.mark.parametrize("h", [0.01, 0.5, 1e5])
def test_a_column_of_zeros_and_ones_gives_the_contrast_of_its_levels(kernel, h):
    X, y = with_a_dummy()
    declared = KernelRegression([0.2, 0.0], kernel=kernel, categorical={1: "unordered"})
    expected = declared.fit(X, y).average_effects()
    model = KernelRegression([0.2, h], kernel=kernel).fit(X, y)
    got = model.average_effects()
    assert_allclose(got.estimate[1], expected.estimate[1], 1e-7)
    assert got.lower[1] < 2 + X[:, 0].mean() < got.upper[1]
    own = model.predict(X * [1, 0] + [0, 1]) - model.predict(X * [1, 0])
    assert_allclose(got.estimate[1] + got.bias[1], own.mean(), atol=1e-7)
    if h == 0.01:
        assert_allclose(got.upper[1], expected.upper[1], 1e-6)


@pytest.mark.parametrize("bandwidth", [0.1, Neighbors(40), [[0.2, 0.05], [0.02, 0.1]]], ids=str)
@pytest.mark.parametrize("values", [[0, 1], [-0.3, 7.1], [0, 1, 2, 5]])
def test_a_column_of_few_values_gives_its_effect_per_unit(bandwidth, values):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.random(300), rng.choice(values, 300)])
    effects = KernelRegression(bandwidth).fit(X, X[:, 0] ** 2 - 3 * X[:, 1]).average_effects()
    assert_allclose(effects.estimate[1], -3, 1e-6)
    assert effects.n_rows[1] > 280


def test_a_lone_dummy_gives_the_difference_of_means_and_ignores_rows_of_no_weight():
    X, y = with_a_dummy()
    x, weights = np.r_[X[:, 1], 0.5], np.r_[np.ones(300), 0]
    got = KernelRegression(0.01).fit(x, np.r_[y, 1e6], weights).average_effects()
    treated, control = y[X[:, 1] == 1], y[X[:, 1] == 0]
    welch = np.sqrt(sum(side.var(ddof=1) / len(side) for side in (treated, control)))
    assert_allclose(got.estimate, treated.mean() - control.mean())
    assert_allclose(got.se, welch, 0.01)
    assert_array_equal(got.n_rows, [300])


@pytest.mark.parametrize(
    ("X", "options"),
    [
        (np.random.default_rng(0).random((60, 2)), {"bandwidth": Neighbors(25)}),
        (np.random.default_rng(0).random((60, 4)), {"bandwidth": 0.6}),
        (np.arange(60)[:, None] % [2, 3] > 0, {"bandwidth": [0.1, 0.3]}),
        (np.arange(60)[:, None] % [2, 7], {"bandwidth": 0.8}),
    ],
)
def test_effects_have_the_variance_of_their_weights_under_any_window(X, options):
    y, model = np.random.default_rng(1).normal(size=60), KernelRegression(**options)
    on_y = model.fit(X, np.eye(60)).average_effects().estimate
    got = model.fit(X, y).average_effects()
    ratio = got.se / np.linalg.norm(on_y * (y - model.leave_one_out()), axis=1)
    # The factor G / (G - 1), for G from the 20 rows of a level to all 60.
    assert ((ratio**2 > 60 / 59 - 1e-4) & (ratio**2 < 20 / 19 + 1e-4)).all()


@pytest.mark.parametrize("outlier", [1e6, 1e10, 1e12, 1e100])
def test_a_far_outlier_changes_no_effect(outlier):
    rng = np.random.default_rng(11)
    X = rng.normal(size=(400, 2))
    y = 2 * X[:, 0] - X[:, 1] + rng.normal(size=400)
    clean = KernelRegression(0.6).fit(X[1:], y[1:]).average_effects()
    X[0] = outlier
    effects = KernelRegression(0.6).fit(X, y).average_effects()
    assert_allclose(effects.estimate, clean.estimate, rtol=1e-7)
    assert_allclose(effects.se, clean.se, rtol=1e-5)


def test_a_far_outlier_leaves_the_effect_under_neighbors_near_the_truth():
    rng = np.random.default_rng(12)
    x = np.append(1e12, rng.normal(size=2000))
    y = np.sin(2 * x) + 0.1 * rng.normal(size=2001)
    effects = KernelRegression(Neighbors(200)).fit(x, y).average_effects()
    assert_allclose(effects.estimate, 2 * np.cos(2 * x[1:]).mean(), atol=0.05)
