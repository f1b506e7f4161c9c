"""Inputs on which a plain solve gives a plausible wrong beta, on every engine."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from kernfit import KernfitWarning, PartiallyLinear

pytestmark = pytest.mark.usefixtures("engine")

ROW = np.arange(100.0)
Z = ROW / 99
X = Z + np.cos(ROW**2)
Y = 2 * X + np.sin(6 * Z)


def fit(*regressors, y=Y, z=Z, **options):
    options = {"bandwidth": 0.05, "degree": 0, "leave_one_out": False} | options
    return PartiallyLinear(-1, **options).fit(np.column_stack([*regressors, z]), y)


def test_an_offset_costs_no_digits():
    assert_allclose(fit(X).coef_, 1.999800078485, rtol=1e-9)
    assert_allclose(fit(X + 1e8, y=Y + 1e8).coef_, 1.999800078485, rtol=1e-7)


@pytest.mark.parametrize("units", [(1.0, 1.0), (1e-9, 1e9), (1e70, 1e-70)])
def test_units_divide_beta(units):
    model = fit(units[0] * X, units[1] * np.sin(ROW**2))
    assert_allclose(model.coef_ * units, [1.999897144101, -0.005370528231], rtol=1e-9)


@pytest.mark.parametrize(
    "options",
    [{}, {"bandwidth": "cv"}, {"kernel": "epanechnikov", "bandwidth": 0.1, "ridge": 0.2}],
    ids=str,
)
@pytest.mark.parametrize("constant", [1.0, 0.0, 0.1])
def test_a_constant_regressor_is_refused(constant, options):
    with pytest.raises(ValueError, match="constant in column 0, but g absorbs the intercept"):
        fit(np.full(100, constant), X, y=Y + 10, **options)


@pytest.mark.parametrize("bandwidth", [0.05, "cv"])
def test_collinear_regressors_are_named(bandwidth):
    with pytest.raises(ValueError, match="column 0, column 1 are collinear"):
        fit(X, 2 * X, bandwidth=bandwidth)
    with pytest.raises(ValueError, match="in column 0, column 2, column 3 are collinear"):
        fit(X, np.sin(ROW), np.cos(ROW), 5 + X - 1e3 * np.cos(ROW), bandwidth=bandwidth)


@pytest.mark.parametrize("bandwidth", [0.05, "cv"])
def test_a_function_of_z_is_refused(bandwidth):
    with pytest.raises(ValueError, match="column 0 is a function of z"):
        fit(3 * Z + 1, degree=1, bandwidth=bandwidth)


@pytest.mark.parametrize("bandwidth", [0.05, "cv"])
def test_a_sum_that_is_a_function_of_z_is_refused(bandwidth):
    with pytest.raises(ValueError, match="column 0, column 2 are collinear given z"):
        fit(X, np.sin(ROW), 4 * Z - X, degree=1, bandwidth=bandwidth)


def test_a_regressor_that_barely_survives_is_reported():
    with pytest.warns(KernfitWarning, match=r"barely identified: only 0\.16% .* column 0") as seen:
        model = fit(Z**2)
    assert len(seen) == 1
    assert_allclose(model.coef_, 1.497963723879, rtol=1e-9)
    assert_allclose(model.surviving_share_, 0.0016, rtol=0.04)


def test_a_sum_that_barely_survives_is_reported():
    with pytest.warns(KernfitWarning, match="a combination of column 0, column 2 survives"):
        fit(X, np.sin(ROW), 4 * Z - X)


@pytest.mark.parametrize("leave_one_out", [False, True])
@pytest.mark.parametrize("degree", [0, 1])
def test_windows_of_one_row_blame_the_bandwidth(degree, leave_one_out):
    with pytest.raises(ValueError, match=r"at bandwidth 0\.001.*pass a larger bandwidth"):
        fit(X, kernel="epanechnikov", bandwidth=0.001, degree=degree, leave_one_out=leave_one_out)


@pytest.mark.parametrize(("ridge", "beta"), [(0.2, -0.801813064417), (0.0, -1.797260273973)])
def test_the_call_centre_example(ridge, beta):
    length = [0.66, 0.05, 0.27, 1.26, 1.51, 0.38, 1.79, 0.94, 0.48, 0.89]
    satisfaction = [3, 5, 4, 1, 1, 3, 2, 5, 4, 2]
    hour = [18, 19, 17, 13, 11, 19, 16, 12, 16, 10]
    model = fit(length, y=satisfaction, z=hour, kernel="epanechnikov", bandwidth=0.5, ridge=ridge)
    assert_allclose(model.coef_, beta, rtol=1e-9)


@pytest.mark.filterwarnings("ignore::kernfit.KernfitWarning")
@pytest.mark.parametrize("d", [1, 2])
def test_heavy_tailed_controls_leave_beta_as_precise_as_the_noise_allows(d):
    errors = []
    for rng in map(np.random.default_rng, range(6)):
        Z = rng.standard_cauchy((1200, d))
        x = np.tanh(Z[:, 0]) + rng.normal(size=1200)
        y = x + Z[:, 0] + np.sin(Z).sum(axis=1) + rng.normal(size=1200)
        errors.append(PartiallyLinear(list(range(d))).fit(np.column_stack([Z, x]), y).coef_[0] - 1)
    # With the true curves, the standard error is 1200 ** -0.5.
    assert np.abs(errors).max() < 3 * 1200**-0.5
