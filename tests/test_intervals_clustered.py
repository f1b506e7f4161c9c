"""Clustered standard errors on each route."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from kernfit import KernelRegression, reference
from kernfit.inference import clusters, responses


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


def test_narrow_windows_need_no_merging(monkeypatch):
    x, y, cluster = data(3000, 1500)
    model, queries = KernelRegression(0.03, kernel="biweight").fit(x, y), np.linspace(0, 1, 2000)
    exact = model.interval(queries[::100], cluster=cluster).se
    monkeypatch.setattr(clusters, "EXACT_COST", 0)
    assert_allclose(model.interval(queries, cluster=cluster).se[::100], exact, 1e-6)
