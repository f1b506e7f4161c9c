"""Where the data cannot support an interval it is NaN or wide."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kernfit import KernelRegression, KernfitWarning

OPTIONS = [
    {},
    {"method": "undersmoothed"},
    {"simultaneous": True},
    {"cluster": np.arange(203) % 29},
]


def with_stragglers():
    """200 points in [0, 1], a pair near 3 and a point at 5."""
    rng = np.random.default_rng(0)
    x = np.r_[rng.random(200), 3.0, 3.1, 5.0]
    return x, np.r_[rng.normal(size=200), 0.5, 0.501, 0.0]


def warned_once(call, match):
    with pytest.warns(KernfitWarning, match=match) as record:
        result = call()
    assert [one.filename for one in record] == [__file__]
    return result


@pytest.mark.parametrize("options", OPTIONS)
def test_empty_windows_and_those_of_one_or_two_points_give_nan(options):
    model = KernelRegression(0.3, kernel="epanechnikov").fit(*with_stragglers())
    got = warned_once(lambda: model.interval([0.5, 3.05, 5.1, 9], **options), "3 of 4 queries")
    for array in (got.se, got.lower, got.upper):
        assert_array_equal(np.isnan(array), [False, True, True, True])


def test_a_row_that_nothing_predicts_gets_the_spread_of_all_y():
    x, y = with_stragglers()
    got = KernelRegression(0.3, kernel="epanechnikov").fit(x, y).interval([5.0])
    assert got.se >= y.std()
    assert got.upper - got.estimate > 12 * got.se


def test_one_observation_is_not_taken_as_exact():
    got = KernelRegression(1.0).fit([0.0], [2.0]).interval([0.0])
    assert got.upper - got.estimate > 20


def test_a_gaussian_window_beyond_the_data_is_wider_than_y():
    x, y = with_stragglers()
    got = KernelRegression(0.1).fit(x[:200], y[:200]).interval([-0.3, 1.4])
    assert (got.upper - got.lower > np.ptp(y)).all()


def test_a_trimmed_window_gives_nan_and_the_others_are_unchanged():
    x, y = with_stragglers()
    model = KernelRegression(0.1, trim=2.0).fit(x, y)
    got = warned_once(lambda: model.interval([0.5, 3.05]), "1 of 2 queries")
    assert np.isnan([got.estimate[1], got.lower[1]]).all()
    assert_allclose(got.upper[0], KernelRegression(0.1).fit(x, y).interval([0.5]).upper, 1e-6)


def test_a_single_cluster_gives_nan():
    x, y = with_stragglers()
    model = KernelRegression(0.1, kernel="biweight").fit(x, y)
    got = warned_once(lambda: model.interval([0.2, 0.5], cluster=x > 0.5), "1 of 2 queries")
    assert_array_equal(np.isnan(got.se), [True, False])
    got = warned_once(lambda: model.interval([0.5], cluster=np.zeros(203)), "single cluster")
    assert np.isnan(got.upper).all()


def test_a_fit_through_three_clusters_is_not_taken_as_exact():
    x = np.repeat([0.0, 1.0, 2.0], 10)
    y = np.random.default_rng(0).normal(size=30)
    got = KernelRegression(0.2).fit(x, y).interval([0.6], cluster=x)
    assert got.upper - got.estimate > y.std()


def test_cells_of_few_rows_are_at_least_as_wide_as_students_interval():
    x, y = np.repeat(["a", "b", "c"], [2, 3, 40]), np.random.default_rng(0).normal(size=45)
    got = KernelRegression([0.0]).fit(x, y).interval(["a", "b"])
    student = [12.706 * y[:2].std(ddof=1) / 2**0.5, 4.303 * y[2:5].std(ddof=1) / 3**0.5]
    assert (got.upper - got.estimate >= student).all()


def test_a_window_of_tied_y_in_noisy_data_gives_nan():
    x, y = with_stragglers()
    y[x < 0.5] = 7.0
    model = KernelRegression(0.1, kernel="epanechnikov").fit(x, y)
    got = warned_once(lambda: model.interval([0.2, 0.8]), "no variation")
    assert_array_equal(np.isnan(got.upper), [True, False])


@pytest.mark.parametrize("kernel", ["gaussian", "uniform"])
def test_an_event_that_is_absent_from_a_window_is_not_ruled_out(kernel):
    x = np.linspace(0, 1, 500)
    y = (x > 0.7) & (np.arange(500) % 2 == 0)
    got = KernelRegression(0.05, kernel=kernel).fit(x, y).interval([0.2])
    assert 0.03 < got.upper.item() < 0.2


def test_one_huge_y_widens_only_the_windows_near_it():
    x, y = with_stragglers()
    model = KernelRegression(0.1, kernel="epanechnikov")
    expected = model.fit(x, y).interval([0.8])
    y[x.argmin()] = 1e18
    assert_allclose(model.fit(x, y).interval([0.8]).upper, expected.upper, 1e-5)


def test_data_without_noise_give_no_width():
    x = np.linspace(0, 1, 100)
    got = KernelRegression(0.1, degree=1).fit(x, 2 + 3 * x).interval([0.0, 0.4])
    assert_allclose([got.lower, got.upper], [[2, 3.2]] * 2, 1e-7)
