"""The bandwidths of the partially linear model."""

import numpy as np
import pytest
from bandwidth_cases import assert_is_a_minimum, problem, regression, values

from kernfit import KernfitWarning, Neighbors, PartiallyLinear, reference
from kernfit.bandwidth import errors, select_partially_linear


def model(n=150, k=2):
    rng = np.random.default_rng(0)
    z = rng.uniform(-1, 1, n)
    x = np.sin(z[:, None] * 3 * np.arange(k)) + 0.5 * rng.normal(size=(n, k))
    return z, x.sum(axis=1) + np.cos(5 * z) + 0.3 * rng.normal(size=n), x


def select(z, y, x, method="cv", degree=1, **options):
    return select_partially_linear(problem(z, **options), y, x, degree=degree, method=method)


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_each_regressor_gets_its_own_cv_bandwidth(kernel):
    z, y, x = model()
    for found, column in zip(select(z, y, x, kernel=kernel)[1], x.T, strict=True):
        alone = regression(z, column, degree=1, kernel=kernel)
        assert found.h == pytest.approx(alone.h, rel=1e-4)
        assert found.path_scores == pytest.approx(alone.path_scores, rel=1e-4)


def test_the_shared_bandwidth_minimises_the_error_with_beta_refitted():
    z, y, x = model()
    weights = np.random.default_rng(1).uniform(0.5, 2, len(z))
    columns = np.column_stack([y, x])

    def criterion(h):
        options = {"degree": 1, "leave_one_out": True, "sample_weight": weights}
        residuals = columns - reference.regression(z, columns, bandwidth=h, **options)
        residuals *= np.sqrt(weights / weights.sum())[:, None]
        return np.linalg.lstsq(residuals[:, 1:], residuals[:, 0])[1][0]

    found = select(z, y, x, sample_weight=weights)[0]
    assert found.score == pytest.approx(criterion(found.h), rel=1e-5)
    assert_is_a_minimum(criterion, found.h)


@pytest.mark.parametrize("method", ["cv", "aicc", "plugin", "rule_of_thumb", Neighbors()])
def test_adding_regressors_to_y_and_rescaling_them_changes_nothing(method):
    z, y, x = model()
    plain, _ = select(z, y, x, method)
    found, own = select(z, y + x @ [1000, -30] + 1e4, x * [1e-9, 1e9], method)
    assert found.h == pytest.approx(plain.h, rel=1e-4)
    assert found.neighbors == plain.neighbors
    assert len(own) == 2


def test_categorical_smoothing_columns():
    z, y, x = model()
    level = np.arange(len(z)) % 3
    found, _ = select(np.column_stack([z, level]), y + 2 * level, x, categorical={1: "unordered"})
    assert (values(found) < [0.3, 0.05]).all()


def test_regressors_that_the_model_will_refuse_pass_through():
    z, y, x = model()
    x = np.column_stack([x, 2 * x[:, 0], np.ones(len(z)), 3 * z + 1])
    found, own = select(z, y, x)
    assert 0.03 < found.h[0] < 0.3
    assert own[3].smoothed_away == own[4].smoothed_away == (0,)


def test_an_isolated_row_is_reported_once():
    z, y, x = model()
    z[0] = 100
    with pytest.warns(KernfitWarning, match="isolated") as caught:
        select(z, y, x)
    assert len(caught) == 1


def test_the_columns_share_one_scan(monkeypatch):
    widths = []

    class Counted(errors.LocalFit):
        def __init__(self, sample, window, y, **options):
            widths.append(y.shape[1])
            super().__init__(sample, window, y, **options)

    monkeypatch.setattr(errors, "LocalFit", Counted)
    select(*model(4000, 6))
    assert widths.count(7) <= 22
    assert widths.count(1) <= 6 * 9


@pytest.mark.filterwarnings("ignore::kernfit.KernfitWarning")
@pytest.mark.parametrize("place", [12.0, 30.0])
def test_a_huge_y_in_a_far_row_leaves_the_bandwidth_alone(place):
    z, x, noise = np.random.default_rng(0).normal(size=(3, 1500))
    y = np.sin(2 * z) + x + 0.5 * noise
    z[0] = place
    usual = PartiallyLinear([0]).fit(np.column_stack([z, x]), y).bandwidth_
    y[0] = 1e12
    assert PartiallyLinear([0]).fit(np.column_stack([z, x]), y).bandwidth_ == pytest.approx(
        usual, 0.05
    )
