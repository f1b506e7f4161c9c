"""Uniform bands: their critical values, and the merged rows that large samples draw from."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from test_intervals import data

from kernfit import Grid, KernelRegression
from kernfit.inference import band, responses


def test_band_over_one_query_is_the_pointwise_interval():
    X, y, _ = data()
    model = KernelRegression(0.1).fit(X, y)
    band, pointwise = model.interval([0.5], simultaneous=True), model.interval([0.5])
    assert 1 <= ((band.upper - band.lower) / (pointwise.upper - pointwise.lower)).item() < 1.1


def test_band_over_independent_windows_is_sidaks():
    X, y, _ = data(4000)
    model = KernelRegression(0.045, kernel="uniform").fit(X, y)
    band = model.interval(np.linspace(0.05, 0.95, 10), simultaneous=True)
    expected = stats.norm.ppf((1 + 0.95**0.1) / 2)
    assert_allclose((band.upper - band.estimate) / band.se, expected, 0.05)


def test_band_depends_on_the_seed_and_not_on_the_batches(monkeypatch):
    X, y, Q = data()
    model = KernelRegression(0.1).fit(X, y)
    first, other = (model.interval(Q, simultaneous=True, random_state=seed) for seed in (0, 1))
    assert not np.allclose(first.upper, other.upper, 1e-6)
    monkeypatch.setattr(responses, "BATCH_VALUES", 37 * len(y))
    assert_allclose(model.interval(Q, simultaneous=True).upper, first.upper, 1e-5)


def test_gradient_band_is_wider_than_the_pointwise_interval():
    X, y, Q = data(d=2)
    model = KernelRegression(0.2).fit(X, y)
    assert (
        model.gradient_interval(Q, simultaneous=True).upper > model.gradient_interval(Q).upper
    ).all()


@pytest.fixture
def sizes(monkeypatch):
    """The numbers of rows and of queries in each batch that a band smooths."""
    seen, refit = [], band.refit

    def counted(smoother, queries, y, *arguments, **options):
        fit = refit(smoother, queries, y, *arguments, **options)
        seen.append((len(y), len(fit.value)))
        return fit

    monkeypatch.setattr(band, "refit", counted)
    return seen


def reach(interval):
    return np.median((interval.upper - interval.estimate) / interval.se)


def exact_reach(scores):
    """The 95% point of the largest standardised sum of `scores`, (m, units), with normal signs."""
    values, vectors = np.linalg.eigh(np.corrcoef(np.hstack([scores, -scores])))
    normal = np.random.default_rng(0).normal(size=(20_000, len(scores)))
    return np.quantile(abs(normal @ (vectors * np.sqrt(abs(values))).T).max(axis=1), 0.95)


@pytest.mark.parametrize("cluster", [None, np.arange(8000) % 1000], ids=["rows", "clusters"])
@pytest.mark.parametrize(
    ("d", "options"),
    [
        (1, {"bandwidth": 0.03}),
        (1, {"bandwidth": 0.1, "kernel": "epanechnikov"}),
        (2, {"bandwidth": 0.2}),
        (2, {"bandwidth": [0.08, 0.1], "categorical": {1: "unordered"}}),
    ],
)
def test_merged_rows_give_the_critical_value_of_all_rows(sizes, cluster, d, options):
    X, y, _ = data(8000, d)
    if "categorical" in options:
        X[:, 1] = X[:, 1] > 0.5
    Q, weights = X[:100], np.random.default_rng(1).integers(4, size=8000)
    model = KernelRegression(**options).fit(X, y, weights)
    scores = KernelRegression(degree=2, **options).fit(X, y, weights).weights(Q).toarray()
    scores *= y - model.leave_one_out()
    if cluster is not None:
        scores = scores.reshape(100, 8, 1000).sum(axis=1)
    # The critical value of 1,000 draws has a standard error of 1.5%.
    got = reach(model.interval(Q, simultaneous=True, cluster=cluster))
    assert got == pytest.approx(exact_reach(scores), 0.045)
    assert max(sizes)[0] < 1000


def test_dense_queries_are_thinned_and_hold_no_less(sizes):
    X, y, _ = data(8000)
    model = KernelRegression(0.05).fit(X, y)
    few, many = (
        reach(model.interval(Grid(np.linspace(0, 1, m)), simultaneous=True)) for m in (400, 20_000)
    )
    assert many == pytest.approx(few, 2e-3)
    assert max(sizes)[1] < 1000


def test_rows_that_merging_would_misplace_stay(sizes):
    """Each window sees one tight clump, and fits a parabola within it."""
    rng = np.random.default_rng(0)
    x, y = np.arange(3000) % 3 + 1e-5 * rng.random(3000), rng.normal(size=3000)
    model, options = KernelRegression(0.1, kernel="biweight"), {"simultaneous": True}
    got = reach(model.fit(x, y).interval(x[:60], **options))
    assert sizes[-1] == (3000, 60)
    scores = model.set_params(degree=2).fit(x, y).weights(x[:60]).toarray() * y
    assert got == pytest.approx(exact_reach(scores), 0.045)


def test_columns_of_y_get_their_own_bands_from_merged_rows():
    X, y, Q = data(4000)
    other = y * (X[:, 0] > 0.5) * 100 + y
    both = KernelRegression(0.1).fit(X, np.column_stack([y, other])).interval(Q, simultaneous=True)
    for upper, column in zip(both.upper.T, (y, other), strict=True):
        alone = KernelRegression(0.1).fit(X, column).interval(Q, simultaneous=True)
        assert_allclose(upper, alone.upper, 1e-4)
