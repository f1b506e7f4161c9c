"""Every result follows a change of units or origin."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kernfit import KernelDensity

# Multiples of 2^-12, which the offsets below leave exact.
X, QUERIES = np.random.default_rng(0).integers(0, 4096, size=(2, 70, 3)) / 4096
WEIGHTS = np.arange(70) % 4


def fitted(d, scale=1.0, offset=0.0, *, bounded=False, **options):
    bounds = [(offset, offset + scale)] * d if bounded else None
    model = KernelDensity(scale / 8, bounds=bounds, **options)
    return model.fit(X[:, :d] * scale + offset, sample_weight=WEIGHTS)


def results(d, scale, offset, options):
    """In the original units: what does not round with the offset, and what does."""
    model, at = fitted(d, scale, offset, **options), QUERIES[:, :d] * scale + offset
    densities = np.array([model.pdf(at), *vars(model.interval(at)).values()]) * scale**d
    logs = np.array([model.score_samples(at), model.leave_one_out()]) + d * np.log(scale)
    shares = model.cdf(at) if d == 1 else model.conditional_pdf(at, 0) * scale
    places = np.append(model.sample(9, 0), model.marginal(0).ppf([1e-6, 0.5, 0.99]))
    return np.vstack([densities, logs, shares]), (places - offset) / scale


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize(("scale", "offset"), [(1e-150, 0), (1e150, 0), (1, -(2.0**36))])
@pytest.mark.parametrize(
    "options",
    [{}, {"adaptive": True, "bounded": True}, {"kernel": "biweight", "product": True}],
    ids=["plain", "adaptive-bounded", "compact"],
)
def test_results_follow_the_units(d, scale, offset, options):
    values, places = results(d, scale, offset, options)
    expected_values, expected_places = results(d, 1.0, 0.0, options)
    assert_allclose(values, expected_values, rtol=1e-8, atol=1e-8)
    assert_allclose(places, expected_places, atol=1e-8 + abs(offset) * 3e-16)


@pytest.mark.parametrize("bounded", [False, True])
@pytest.mark.parametrize(("scale", "expected"), [(1e200, 0.0), (1e-200, np.inf)])
def test_intervals_past_the_range_of_doubles_round_as_the_density_does(scale, expected, bounded):
    model, at = fitted(2, scale, bounded=bounded), np.array([[0.5, 0.5]]) * scale
    interval = model.interval(at)
    limits = [interval.estimate, interval.se, interval.lower, interval.upper]
    assert_array_equal([model.pdf(at), *limits], expected)
    assert not np.isnan(interval.bias).any()


def test_interval_of_a_window_far_wider_than_its_box_is_flat():
    interval = KernelDensity(1e200, bounds=[(0, 2), (0, 4)]).fit(X[:, :2]).interval([[1, 1]])
    assert_allclose(interval.estimate, 1 / 8)
    assert ((interval.lower < 1 / 8) & (interval.upper > 1 / 8) & (interval.upper < 1)).all()


@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_plot_follows_the_units(scale):
    plt.switch_backend("agg")
    plain, scaled = (fitted(1, s).plot().lines[0].get_xydata() for s in (1.0, scale))
    plt.close("all")
    assert_allclose(scaled * [1 / scale, scale], plain, rtol=1e-8, atol=1e-12)
