"""Clustered standard errors on each route, and average effects."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from kernfit import KernelRegression, KernfitWarning, Neighbors, reference
from kernfit._engine import Rows, Sample, Window
from kernfit.inference import clusters, responses
from kernfit.inference.influence import influence
from kernfit.smoother import Smoother


def data(n, groups):
    rng = np.random.default_rng(0)
    x, cluster = rng.random(n), rng.integers(groups, size=n)
    return x, np.sin(5 * x) + rng.normal(size=n) + rng.normal(size=groups)[cluster], cluster


@pytest.fixture(params=["columns", "weights"])
def route(request, monkeypatch):
    """Each exact route in turn, in many small batches."""
    plan = clusters.plan_groups

    def forced(*arguments, **options):
        return plan(*arguments, **options)._replace(by_columns=request.param == "columns")

    monkeypatch.setattr(clusters, "plan_groups", forced)
    monkeypatch.setattr("kernfit.inference.effects.plan_groups", forced)
    monkeypatch.setattr(responses, "BATCH_VALUES", 2000)


@pytest.mark.parametrize("groups", [5, 120])
@pytest.mark.parametrize(("kernel", "h"), [("gaussian", 0.1), ("epanechnikov", 0.15)])
def test_clustered_variance_matches_the_reference(route, groups, kernel, h):
    x, y, cluster = data(300, groups)
    queries, options = np.linspace(0, 1, 60), {"bandwidth": h, "kernel": kernel}
    weights = reference.smoother_weights(x, queries, degree=2, **options)
    shares = weights @ (cluster[:, None] == np.arange(groups))
    number = abs(shares).sum(axis=1) ** 2 / (shares**2).sum(axis=1)
    plain = reference.interval(x, y, queries, cluster=cluster, **options).se
    is_thin = (shares**2).sum(axis=1) ** 2 <= 2 * (shares**4).sum(axis=1)
    plain = np.maximum(plain, is_thin * reference.interval(x, y, queries, **options).se)
    got = KernelRegression(**options).fit(x, y).interval(queries, cluster=cluster.astype(str))
    assert_allclose(got.se, plain * np.sqrt(number / (number - 1)), 1e-5)


def test_a_balanced_panel_gets_the_textbook_factor_and_quantile(route):
    x, cluster = np.tile(np.linspace(0, 1, 40), 6), np.repeat(np.arange(6), 40)
    y = np.random.default_rng(0).normal(size=240)
    got = KernelRegression(0.2).fit(x, y).interval([0.5], cluster=cluster)
    plain = reference.interval(x, y, [0.5], bandwidth=0.2, cluster=cluster).se
    assert_allclose(got.se, plain * np.sqrt(6 / 5), 1e-5)
    assert_allclose((got.upper - got.estimate) / got.se, 2.5706, 1e-4)


def test_merged_clusters_estimate_the_same_variance(monkeypatch):
    x, y, cluster = data(3000, 1500)
    model, queries = KernelRegression(0.2).fit(x, y), np.linspace(0.1, 0.9, 2000)
    exact = model.interval(queries[::100], cluster=cluster).se
    monkeypatch.setattr(clusters, "EXACT_COST", 0)
    merged = model.interval(queries, cluster=cluster).se[::100]
    assert_allclose(merged, exact, 0.1)
    assert not np.allclose(merged, exact, 1e-4)


def test_a_band_draws_once_per_cluster():
    x = np.tile(np.linspace(0, 1, 50), 40)
    cluster = np.repeat(np.arange(40), 50)
    y = np.random.default_rng(0).normal(size=40)[cluster]
    model, queries = KernelRegression(0.05).fit(x, y), np.linspace(0.2, 0.8, 20)
    band = model.interval(queries, cluster=cluster, simultaneous=True)
    # All queries share one error, so holding them together costs nothing.
    assert_allclose((band.upper - band.estimate) / band.se, 2.023, 0.08)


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
def test_effects_have_the_variance_of_their_weights_on_y(route, cluster, second, h, kernel):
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
