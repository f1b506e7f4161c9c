"""Live cross-checks against scipy, scikit-learn and statsmodels, where they are right."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import neighbors
from statsmodels.nonparametric import kernel_density, kernel_regression

import kernfit
from kernfit import KernelDensity, KernelRegression

RNG = np.random.default_rng(0)
X, QUERIES = RNG.normal(size=(300, 3)), RNG.uniform(-1, 1, size=(12, 3))
Y, WEIGHTS = np.sin(X.sum(axis=1)) + RNG.normal(size=300) / 4, RNG.random(300)


def test_scipy_density_and_distribution_function(engine):
    peer = stats.gaussian_kde(X[:, 0], weights=WEIGHTS)
    model = KernelDensity(np.sqrt(peer.covariance[0, 0])).fit(X[:, 0], sample_weight=WEIGHTS)
    at = QUERIES[:, 0]
    assert_allclose(model.pdf(at), peer(at), rtol=2e-9)
    assert_allclose(model.score_samples(50 * at), peer.logpdf(50 * at), rtol=1e-9)
    assert_allclose(model.cdf(at), [peer.integrate_box_1d(-np.inf, q) for q in at], rtol=2e-9)


def test_scipy_full_covariance(engine):
    peer = stats.gaussian_kde(X.T)
    matrix = np.linalg.cholesky(peer.covariance)
    sums = kernfit.kernel_sums(X, QUERIES, bandwidth=matrix, product=True)
    assert_allclose(sums / len(X) / np.linalg.det(matrix), peer(QUERIES.T), rtol=1e-9)


@pytest.mark.parametrize("kernel", ["gaussian", "tophat", "epanechnikov", "exponential", "linear"])
@pytest.mark.parametrize("d", [1, 2, 3])
def test_scikit_learn_density(engine, kernel, d):
    peer = neighbors.KernelDensity(bandwidth=0.9, kernel=kernel).fit(X[:, :d], None, WEIGHTS)
    model = KernelDensity(0.9, kernel=kernel).fit(X[:, :d], None, WEIGHTS)
    expected = peer.score_samples(QUERIES[:, :d])
    assert_allclose(model.score_samples(QUERIES[:, :d]), expected, atol=1e-9, rtol=0)


def test_scikit_learn_moving_window(engine):
    expected = neighbors.RadiusNeighborsRegressor(0.9).fit(X, Y).predict(QUERIES)
    got = KernelRegression(0.9, kernel="uniform").fit(X, Y).predict(QUERIES)
    assert_allclose(got, expected, atol=1e-9)


@pytest.mark.parametrize(("degree", "name"), [(0, "lc"), (1, "ll")])
def test_statsmodels_regression(engine, degree, name):
    h = [0.5, 0.7, 0.9]
    values, slopes = kernel_regression.KernelReg(Y, X, "ccc", name, h, rng=0).fit(QUERIES)
    model = KernelRegression(h, degree=degree).fit(X, Y)
    assert_allclose(model.predict(QUERIES), values, atol=1e-9)
    if degree:
        assert_allclose(model.gradient(QUERIES), slopes, atol=1e-8)


def test_statsmodels_mixed_density(engine):
    data = np.column_stack([X[:, 0], np.digitize(X[:, 1], [-0.5, 0.5])])
    expected = kernel_density.KDEMultivariate(data, "cu", [0.4, 0.2], rng=0).pdf(data[:12])
    model = KernelDensity([0.4, 0.2], categorical={1: "unordered"}).fit(data)
    assert_allclose(model.pdf(data[:12]), expected, rtol=2e-9)
