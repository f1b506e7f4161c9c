"""Selection, and the intervals that follow it, when rows come in clusters."""

import pickle

import numpy as np
import pytest
from bandwidth_cases import assert_is_a_minimum, problem
from numpy.random import default_rng
from numpy.testing import assert_array_equal

from kernfit import KernelRegression, KernfitWarning, Neighbors, reference
from kernfit.bandwidth import find_clusters, select_partially_linear

QUERIES = np.linspace(-0.7, 0.7, 8)


def grouped(groups=60, size=10, shock=0.4, noise=0.4, seed=0):
    """A regressor and a shock that are both constant within each group."""
    rng = default_rng(seed)
    labels = rng.permutation(np.repeat(np.arange(groups), size))
    x = rng.uniform(-1, 1, groups)[labels]
    errors = shock * rng.normal(size=groups)[labels] + noise * rng.normal(size=len(x))
    return x, np.sin(3 * x) + errors, labels


@pytest.mark.parametrize(("d", "degree"), [(1, 0), (1, 1), (2, 0)])
def test_cv_minimises_the_error_of_predicting_each_cluster_from_the_others(d, degree):
    rng = default_rng(0)
    labels, X = np.arange(160) % 8, rng.uniform(-1, 1, (160, d))
    y = np.sin(3 * X).sum(axis=1) + 0.3 * rng.normal(size=8)[labels] + 0.3 * rng.normal(size=160)
    weights = rng.uniform(0.5, 2, 160) * (np.arange(160) > 4)

    def criterion(h):
        fitted = np.empty(160)
        for out in labels == np.arange(8)[:, None]:
            options = {"bandwidth": h, "degree": degree, "sample_weight": weights[~out]}
            fitted[out] = reference.regression(X[~out], y[~out], X[out], **options)
        return np.average((y - fitted) ** 2, weights=weights)

    model = KernelRegression(degree=degree).fit(X, y, weights, labels)
    assert model.bandwidth_score_ == pytest.approx(criterion(model.bandwidth_), rel=1e-5)
    assert_is_a_minimum(criterion, model.bandwidth_)


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
@pytest.mark.parametrize("method", ["cv", "aicc", "plugin", Neighbors()])
def test_a_regressor_that_is_constant_within_clusters(method, kernel):
    x, y, labels = grouped()
    model = KernelRegression(method, degree=1, kernel=kernel).fit(x, y, cluster=labels)
    # A curve through the clusters' own means would have the shocks' variance, 0.16.
    assert np.mean((model.predict(QUERIES) - np.sin(3 * QUERIES)) ** 2) < 0.04
    assert np.isfinite(model.interval(QUERIES).se).all()


def test_the_selection_is_close_to_that_for_the_clusters_means():
    x, y, labels = grouped(200)
    means = [np.bincount(labels, column) / 10 for column in (x, y)]
    found = KernelRegression().fit(x, y, cluster=labels).bandwidth_
    assert found == pytest.approx(KernelRegression().fit(*means).bandwidth_, rel=0.1)


def test_labels_and_units_do_not_matter():
    x, y, labels = grouped()
    names = np.array([f"firm {k}" for k in default_rng(1).permutation(60)])[labels]
    plain = KernelRegression().fit(x, y, cluster=labels).bandwidth_
    found = KernelRegression().fit(-1e6 * x, y, cluster=names).bandwidth_
    assert found == pytest.approx(1e6 * plain, rel=1e-4)


@pytest.mark.parametrize(
    "errors",
    [
        lambda model, **options: model.interval(QUERIES, **options).se,
        lambda model, **options: model.gradient_interval(QUERIES, **options).se,
        lambda model, **options: model.average_effects(**options).se,
    ],
)
def test_intervals_use_the_clusters_of_the_fit_unless_told_otherwise(errors):
    x, y, labels = grouped()
    plain = KernelRegression(0.2).fit(x, y)
    model = pickle.loads(pickle.dumps(KernelRegression(0.2).fit(x, y, cluster=labels)))
    assert errors(model) == pytest.approx(errors(plain, cluster=labels))
    assert errors(model, cluster=labels // 2) == pytest.approx(errors(plain, cluster=labels // 2))
    assert errors(model, cluster=False) == pytest.approx(errors(plain))


def test_clusters_of_one_row_are_left_out_singly():
    x, y, _ = grouped(size=1)
    found = KernelRegression().fit(x, y, cluster=np.arange(60))
    assert_array_equal(found.bandwidth_, KernelRegression().fit(x, y).bandwidth_)


@pytest.mark.parametrize("stretches", [2, 4, 10])
def test_a_few_stretches_of_x_do_not_widen_the_window_to_bridge_them(stretches):
    rng = default_rng(0)
    x = rng.uniform(size=500)
    y = np.sin(12 * x) + 0.3 * rng.normal(size=500)
    found = KernelRegression(degree=1).fit(x, y, cluster=(x * stretches).astype(int))
    assert found.bandwidth_ == pytest.approx(KernelRegression(degree=1).fit(x, y).bandwidth_)


def test_a_level_for_each_cluster_is_not_smoothed_away():
    rng = default_rng(0)
    X = np.column_stack([rng.uniform(-1, 1, 300), np.arange(300) % 12])
    y = X[:, 0] + 2 * rng.normal(size=12)[np.arange(300) % 12] + 0.2 * rng.normal(size=300)
    model = KernelRegression(categorical={1: "unordered"}).fit(X, y, cluster=X[:, 1])
    assert model.bandwidth_[1] < 0.01


def test_unusable_clusters_are_refused():
    x, y, labels = grouped()
    with pytest.raises(ValueError, match="cluster has 599 rows"):
        KernelRegression().fit(x, y, cluster=labels[1:])
    with pytest.raises(ValueError, match=r"1 cluster.*at least 2"):
        KernelRegression().fit(x, y, labels < 30, labels < 30)


@pytest.mark.parametrize("others", [0, 1])
def test_shocks_shared_by_tied_rows_are_found(others):
    x, y, labels = grouped()
    X = np.column_stack([default_rng(1).uniform(size=(600, others)), x])
    with pytest.warns(KernfitWarning, match=f"column {others} .* 60 values as clusters"):
        model = KernelRegression().fit(X, y)
    told = KernelRegression().fit(X, y, cluster=labels)
    assert_array_equal(model.bandwidth_, told.bandwidth_)
    assert model.average_effects().se == pytest.approx(told.average_effects().se)


def test_false_leaves_rows_out_singly():
    x, y, _ = grouped()
    model = KernelRegression().fit(x, y, cluster=False)
    expected = reference.cv(x, y, bandwidth=model.bandwidth_)
    assert model.bandwidth_score_ == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_other_ties_are_not_taken_for_clusters(seed):
    x, y, labels = grouped(seed=seed)
    on_a_grid = np.argsort(np.argsort(np.bincount(labels, x)))[labels]
    cases = {
        "independent": (x, grouped(shock=0, seed=seed)[1]),
        "a precise curve": (x, grouped(shock=0, noise=1e-5, seed=seed)[1]),
        "a step": (x, 50 * (x > 0) + grouped(shock=0, seed=seed)[1]),
        "copies": (x, grouped(noise=0, seed=seed)[1]),
        "whole numbers": (on_a_grid, y),
        "their logs": (np.log1p(on_a_grid), y),
    }
    for name, (column, values) in cases.items():
        assert find_clusters(problem(column), values[:, None]) is None, name


@pytest.mark.parametrize("method", ["cv", "plugin"])
def test_the_partially_linear_search_leaves_clusters_out(method):
    z, y, labels = grouped()
    x = grouped(shock=0.6)[1][:, None] + default_rng(1).normal(size=(600, 1))
    options = {"degree": 1, "method": method}
    shared, (own,) = select_partially_linear(problem(z, clusters=labels), y + x[:, 0], x, **options)
    assert 0.08 < shared.h[0] < 0.4
    assert 0.08 < own.h[0] < 0.6
