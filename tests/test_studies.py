"""Short runs of the Monte Carlo studies. Each bound allows for the chance in so few draws."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bench.studies import asymptotics, coverage, dimension, rates
from bench.studies.common import fitted_slope


@pytest.mark.parametrize(
    "setting",
    [coverage.Setting(300), coverage.Setting(300, "skewed"), coverage.Setting(300, clusters=30)],
    ids=str,
)
def test_intervals_and_bands_hold_their_level(setting):
    found = coverage.curve_coverage(setting, 150, 60)
    # For a true 95%, 150 draws give less than 88% once in 5,000 times.
    assert found["default"].min() >= 0.88
    assert 0.93 <= found["default"].mean() <= 0.98
    assert found["band"] >= 0.88


def test_surfaces_and_effects_hold_their_level():
    points, effects = coverage.surface_coverage(250, 30)
    assert points.mean() >= 0.91
    assert effects.mean() >= 0.88


@pytest.mark.parametrize("squared_error", [rates.regression_error, rates.density_error])
def test_errors_fall_at_the_optimal_rate(squared_error):
    sizes = (250, 1000, 4000)
    assert fitted_slope(sizes, rates.errors(squared_error, 1, sizes, 20)) == pytest.approx(
        -0.4, abs=0.08
    )


def test_a_right_parametric_model_wins_and_a_wrong_one_loses():
    one, six = (dimension.errors(0.0, d, 1000, 4) for d in (1, 6))
    assert six[0] > 5 * one[0]
    assert six[0] > 3 * six[1]
    kernel, gaussian = dimension.errors(2.0, 1, 1000, 4)
    assert gaussian > 3 * kernel


@pytest.mark.parametrize(("kernel", "h"), asymptotics.SETTINGS)
def test_bias_and_variance_match_their_formulas(kernel, h):
    (bias, variance), expected = (
        asymptotics.simulated(kernel, h, 400),
        asymptotics.formulas(kernel, h),
    )
    assert_allclose(bias, expected[0], 0.1, 1e-3)
    assert_allclose(variance, expected[1], 4 * np.sqrt(2 / 400))
