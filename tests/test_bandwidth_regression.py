"""Regression selectors, against the reference's criteria and on awkward data."""

import numpy as np
import pytest
from bandwidth_cases import assert_is_a_minimum, problem, regression, values, wavy
from numpy.random import default_rng
from statsmodels.datasets import engel

from kernfit import KernelRegression, KernfitWarning, Neighbors, kernels, reference
from kernfit.bandwidth.design import Design
from kernfit.bandwidth.errors import LeaveOneOut, Smoothing, Targets

SELECTORS = ["cv", "aicc", "plugin", "rule_of_thumb"]
MIXED = {1: "unordered", 2: "ordered"}


def mixed(n=150, seed=0):
    rng = default_rng(seed)
    X = np.column_stack([rng.uniform(-1, 1, n), rng.integers(3, size=n), rng.integers(5, size=n)])
    y = np.sin(3 * X[:, 0]) + (X[:, 1] == 1) + 0.2 * X[:, 2] + 0.3 * rng.normal(size=n)
    return X, y


@pytest.mark.parametrize("kernel", kernels.NAMES)
def test_cv_minimises_the_leave_one_out_error(kernel):
    X, y = wavy(100)
    found = regression(X, y, kernel=kernel)
    assert found.score == pytest.approx(reference.cv(X, y, bandwidth=found.h, kernel=kernel), 1e-6)
    others = [reference.cv(X, y, bandwidth=found.h * f, kernel=kernel) for f in (0.7, 1.4, 3)]
    assert found.score < np.nanmin(others)
    assert found.score == pytest.approx(found.path_scores.min(), rel=1e-8)
    assert found.path.shape == (len(found.path_scores), 1)


@pytest.mark.parametrize("degree", [0, 1, 2, 3])
@pytest.mark.parametrize("method", ["cv", "aicc"])
def test_weighted_criteria_match_the_reference(method, degree):
    X, y = wavy(80)
    options = {"degree": degree, "sample_weight": default_rng(1).uniform(0.2, 2, 80)}
    options["sample_weight"][:5] = 0
    found = regression(X, y, method, **options)

    def criterion(h):
        return getattr(reference, method)(X, y, bandwidth=h, **options)

    assert found.score == pytest.approx(criterion(found.h), rel=1e-5)
    assert_is_a_minimum(criterion, found.h)


@pytest.mark.parametrize(
    "options",
    [{}, {"degree": 1}, {"kernel": "biweight"}, {"kernel": "epanechnikov", "product": True}],
)
def test_cv_in_two_columns(options):
    X, y = wavy(150, 2)
    found = regression(X, y, **options)
    assert found.score == pytest.approx(reference.cv(X, y, bandwidth=found.h, **options), 1e-5)
    assert_is_a_minimum(
        lambda h: np.nan_to_num(reference.cv(X, y, bandwidth=h, **options), nan=9), found.h
    )


def test_a_ridge_is_part_of_the_criterion():
    X, y = wavy(80)
    found = regression(X, y + 3, ridge=0.5)
    assert found.score == pytest.approx(reference.cv(X, y + 3, bandwidth=found.h, ridge=0.5), 1e-6)


def test_trimmed_rows_are_not_free():
    X, y = wavy(200)
    found = regression(X, y, kernel="epanechnikov", trim=5.0)
    fitted = reference.regression(
        X, y, bandwidth=found.h, kernel="epanechnikov", trim=5.0, leave_one_out=True
    )
    assert np.count_nonzero(fitted == 0) <= 2


def test_analytic_slopes_match_differences_where_rows_are_capped():
    rng = default_rng(0)
    X = rng.lognormal(size=(300, 2))
    y = (X**2).sum(axis=1, keepdims=True) + rng.normal(size=(300, 2))
    design = Design(problem(X, sample_weight=rng.uniform(0.5, 2, 300)))
    criterion = LeaveOneOut(design, Targets.of(design, y, Smoothing(0)), Smoothing(0), 300)

    def window(log_h):
        return design.problem.window(np.exp(log_h), np.empty(0))

    at = np.log([0.4, 0.6])
    value, slopes = criterion.with_slopes(window(at))
    steps = 1e-3 * np.eye(2)
    differences = [(criterion(window(at + s)) - criterion(window(at - s))) / 2e-3 for s in steps]
    assert value == pytest.approx(criterion(window(at)), abs=1e-6)
    assert slopes == pytest.approx(differences, abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_steep_sparse_rows_do_not_drown_the_slope_of_the_criterion(seed):
    rng = default_rng(seed)
    X = rng.standard_cauchy((3000, 2))
    y = (np.sin(3 * X[:, 0]) + X[:, 1] ** 2 + rng.normal(size=3000))[:, None]
    design = Design(problem(X))
    criterion = LeaveOneOut(design, Targets.of(design, y, Smoothing(0)), Smoothing(0), 3000)
    log_h = np.linspace(-2.5, -1.5, 41)
    windows = [design.problem.window(np.exp([-1, t]), np.empty(0)) for t in log_h]
    scores, slopes = map(np.array, zip(*map(criterion.with_slopes, windows), strict=True))
    trend = np.polynomial.Polynomial.fit(log_h, scores, 2).deriv()(log_h)
    # Unbounded, single rows take the slope 0.7 to 1.1 away from the trend.
    assert slopes[:, 1] == pytest.approx(trend, abs=0.3)


def test_lambdas_come_from_the_same_search():
    X, y = mixed()
    found = regression(X, y, categorical=MIXED)

    def criterion(bandwidth):
        return reference.cv(X, y, bandwidth=bandwidth, categorical=MIXED)

    assert found.score == pytest.approx(criterion(values(found)), rel=1e-6)
    assert_is_a_minimum(criterion, values(found), [np.inf, 1, 1])


@pytest.mark.parametrize("method", [*SELECTORS, Neighbors(), Neighbors(10)])
def test_relabelling_unordered_levels_changes_nothing(method):
    X, y = mixed()
    relabelled = X.copy()
    relabelled[:, 1] = np.array([7, -2, 3])[X[:, 1].astype(int)]
    one, other = (regression(A, y, method, categorical=MIXED) for A in (X, relabelled))
    assert values(other) == pytest.approx(values(one), rel=1e-4, abs=1e-6)
    assert one.lambdas[0] < 0.5


def test_ordered_levels_may_be_far_apart():
    X, y = mixed()
    near, far = (regression(X * [1, 1, step], y, categorical=MIXED) for step in (1, 1000))
    assert far.lambdas[1] ** 1000 == pytest.approx(near.lambdas[1], rel=1e-3)


@pytest.mark.parametrize("method", SELECTORS)
def test_all_categorical(method):
    rng = default_rng(0)
    X = rng.integers(4, size=(300, 2))
    y = 3.0 * X[:, 0] + rng.normal(size=300)
    found = regression(X, y, method, categorical={0: "unordered", 1: "unordered"})
    assert found.h.shape == (0,)
    assert found.lambdas[0] < 0.01 < 0.3 < found.lambdas[1]


def test_an_irrelevant_column_is_smoothed_away():
    flagged = 0
    for seed in range(10):
        X, y = wavy(300, seed=seed)
        found = regression(np.column_stack([X, default_rng(seed + 9).uniform(size=300)]), y)
        assert found.h[0] < 0.1 < found.h[1]
        assert found.smoothed_away == ((1,) if found.h[1] > 19 else ())
        flagged += len(found.smoothed_away)
    # By chance the criterion has a finite minimum about half of the time.
    assert flagged >= 3


@pytest.mark.parametrize("method", [*SELECTORS, Neighbors()])
@pytest.mark.parametrize("d", [1, 2])
def test_selections_follow_the_units_of_x_and_ignore_those_of_y(method, d):
    X = default_rng(0).normal(size=(500, d))
    y = np.sin(2 * X).sum(axis=1) + 0.3 * default_rng(1).normal(size=500)
    plain = regression(X, y, method)
    for scale, y_scale, y_origin in [(1e-9, 1e100, 0), (0.01, -1, 1e6), (1e150, 1e-100, 0)]:
        scales = scale * np.array([1.0, 1000.0])[:d]
        found = regression(X * scales, y * y_scale + y_origin, method)
        assert found.h == pytest.approx(plain.h * scales, rel=1e-4, abs=0)
        assert found.neighbors == plain.neighbors
    assert np.array_equal(regression(X, y, method).h, plain.h)


def test_several_y_columns_are_standardised():
    X, y = wavy(150)
    Y = np.column_stack([y, X[:, 0] + default_rng(1).normal(size=150)])
    found = regression(X, Y * [1, 1e6])
    assert found.score == pytest.approx(reference.cv(X, Y / Y.std(0), bandwidth=found.h), 1e-6)


def test_a_minimum_below_the_spacing_of_the_data():
    x = np.linspace(0, 1, 30)
    found = regression(x, np.sin(14 * x) + 0.3 * default_rng(0).normal(size=30), degree=1)
    assert found.h == pytest.approx(0.027437, rel=0.01)
    assert found.score == pytest.approx(0.072459322, rel=1e-4)


def test_the_lower_of_two_minima_wins():
    x = np.linspace(0, 1, 200)
    y = 2 * np.sin(2 * np.pi * x) + 0.4 * np.sin(50 * np.pi * x)
    found = regression(x, y + 0.4 * default_rng(0).normal(size=200))
    assert found.h == pytest.approx(0.006105, rel=0.01)
    assert found.score == pytest.approx(0.204198164, rel=1e-4)


def test_a_scan_of_many_rows_finds_fine_structure():
    x = default_rng(0).uniform(size=5000)
    y = np.sin(6 * x) + 0.5 * np.sin(1200 * x) + 0.3 * default_rng(1).normal(size=5000)
    assert regression(x, y).h[0] < 1e-3


def test_a_criterion_that_never_turns_ends_at_the_flagged_bound():
    x = np.arange(20.0)
    found = regression(x, (-1) ** x)
    assert found.smoothed_away == (0,)
    assert found.score == pytest.approx(400 / 361, rel=1e-4)


@pytest.mark.parametrize("method", SELECTORS)
def test_copies_are_left_out_together(method):
    X, y = wavy(200)
    plain = regression(X, y, method).h
    assert regression(np.repeat(X, 2, 0), np.repeat(y, 2), method).h == pytest.approx(plain, 1e-4)
    draw = default_rng(1).integers(200, size=200)
    assert regression(X[draw], y[draw], method).h > plain / 3


def test_copies_count_as_neighbors():
    X, y = wavy(200)
    doubled = regression(np.tile(X, (2, 1)), np.tile(y, 2), Neighbors())
    assert doubled.neighbors == 2 * regression(X, y, Neighbors()).neighbors


def test_copies_are_found_among_real_ties():
    X, y = wavy(200)
    X = X.round(1)
    doubled = regression(np.tile(X, (2, 1)), np.tile(y, 2))
    assert doubled.h == pytest.approx(regression(X, y).h, rel=1e-4)


def test_exact_copies_do_not_score_zero():
    x = np.repeat(np.arange(10.0), 2)
    found = regression(x, np.sin(x))
    assert found.h[0] >= 0.25
    assert found.score > 0.1


@pytest.mark.parametrize("rate", [0.5, 0.03])
def test_real_ties_are_left_out_one_at_a_time(rate):
    rng = default_rng(0)
    x = rng.integers(20, size=300)
    y = rng.uniform(size=300) < rate * x / 10
    found = regression(x, y)
    assert found.score == pytest.approx(reference.cv(x, y, bandwidth=found.h), rel=1e-6)


@pytest.mark.parametrize("far", [50, 1e12])
@pytest.mark.parametrize(("kernel", "degree"), [("epanechnikov", 0), ("gaussian", 1)])
@pytest.mark.parametrize("method", ["cv", "aicc", "plugin"])
def test_an_isolated_row_is_reported_and_does_not_dictate(method, kernel, degree, far):
    x = np.linspace(0, 1, 29)
    y = np.sin(6 * x) + 0.2 * default_rng(0).normal(size=29)
    options = {"kernel": kernel, "degree": degree}
    with pytest.warns(KernfitWarning, match="1 isolated row.* in column 0"):
        found = regression(np.append(x, far), np.append(y, far), method, **options)
    assert found.h == pytest.approx(regression(x, y, method, **options).h, rel=0.1)


@pytest.mark.parametrize(("kernel", "degree"), [("epanechnikov", 0), ("gaussian", 1)])
def test_a_long_tail_does_not_flatten_the_bulk(kernel, degree):
    rng = default_rng(0)
    x = rng.lognormal(size=2000)
    y = np.sin(3 * x) + 0.3 * rng.normal(size=2000)
    h = regression(x, y, kernel=kernel, degree=degree).h[0]
    assert h / kernels.get(kernel).gaussian_ratio() < 0.25


@pytest.mark.filterwarnings("ignore:the bandwidth search did not score")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("degree", [0, 1])
@pytest.mark.parametrize("power", [1, 2])
def test_many_sparse_rows_do_not_smooth_a_column_away(power, degree, seed):
    rng = default_rng(seed)
    X, queries = rng.standard_cauchy((3000, 2)), rng.uniform(-2, 2, (500, 2))

    def mean(rows):
        return np.sin(3 * rows[:, 0]) + rows[:, 1] ** power

    y = mean(X) + rng.normal(size=3000)
    h = regression(X, y, degree=degree).h
    fitted = reference.regression(X, y, queries, bandwidth=h, degree=degree)
    # Without the sine, it would be 0.5.
    assert np.mean((fitted - mean(queries)) ** 2) < 0.2


def test_distant_clusters():
    X, y = wavy(200)
    x = X[:, 0] + 1e9 * (np.arange(200) % 2)
    assert 0.02 < regression(x, y).h[0] < 0.2


def test_noise_far_below_the_signal_is_resolved():
    X, y = wavy(300, noise=1e-6)
    found = regression(X, y, degree=3)
    assert found.score == pytest.approx(reference.cv(X, y, bandwidth=found.h, degree=3), rel=1e-2)
    assert found.score < 1e-9


@pytest.mark.parametrize("method", ["cv", "aicc", "plugin"])
def test_an_exact_fit_takes_the_widest_window(method):
    X, _ = wavy(50)
    assert regression(X, np.full(50, 0.1), method).smoothed_away == (0,)
    assert regression(X, 2 + 3 * X, method, degree=1).smoothed_away == (0,)


@pytest.mark.parametrize("n", [1000, 4000])
def test_the_plug_in_is_near_the_asymptotic_optimum(n):
    X, y = wavy(n)
    curvature = np.mean((16 * np.sin(4 * X)) ** 2)
    best = (0.3**2 * 2 / (2 * np.sqrt(np.pi) * curvature * n)) ** 0.2
    assert regression(X, y, "plugin", degree=1).h[0] == pytest.approx(best, rel=0.15)


def test_the_plug_in_treats_columns_separately():
    X, y = wavy(600, 3)
    h = regression(X, y, "plugin", degree=1).h
    assert h[0] < h[1] < h[2]


def test_the_rule_of_thumb():
    X, y = wavy(300, 2)
    expected = 1.06 * X.std(axis=0, ddof=1) * 300 ** (-1 / 6)
    assert regression(X, y, "Rule_of_Thumb").h == pytest.approx(expected)
    ratio = kernels.get("biweight").gaussian_ratio(2)
    assert regression(X, y, "rule_of_thumb", kernel="biweight").h == pytest.approx(expected * ratio)


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_neighbors_by_cross_validation(kernel):
    X, y = wavy(60, 2)
    found = regression(X, y, Neighbors(), kernel=kernel)
    scores = [reference.cv(X, y, bandwidth=Neighbors(k), kernel=kernel) for k in range(1, 20)]
    assert found.neighbors == 1 + np.argmin(scores)
    assert found.score == pytest.approx(min(scores), rel=1e-6)
    assert found.h == pytest.approx(X.std(axis=0, ddof=1))


@pytest.mark.parametrize("k", [0, -1, 2.5, True, "3"])
def test_a_bad_number_of_neighbors(k):
    with pytest.raises(ValueError, match="Neighbors' k is"):
        Neighbors(k)


@pytest.mark.parametrize("method", [*SELECTORS, Neighbors()])
@pytest.mark.parametrize("degree", [0, 1])
@pytest.mark.parametrize(("n", "d"), [(2, 1), (3, 2), (10, 1), (12, 4), (30, 10)])
def test_tiny_whole_number_data(method, degree, n, d):
    rng = default_rng(0)
    X = rng.integers(3, size=(n, d))
    X[:2] = [[0], [2]]
    h = regression(X, rng.integers(3, size=n), method, degree=degree).h
    assert h.shape == (d,)
    assert ((h > 0.1) & (h < 100)).all()


@pytest.mark.parametrize("method", [*SELECTORS, Neighbors()])
def test_data_without_a_scale_are_refused(method):
    with pytest.raises(ValueError, match=r"column 1 is constant.*bandwidth"):
        regression([[1, 7], [2, 7], [3, 7]], [1, 2, 3], method)
    with pytest.raises(ValueError, match="1 sample"):
        regression([[1, 7]], [1], method)
    with pytest.raises(ValueError, match="sample_weight"):
        regression(np.arange(4), np.arange(4), method, sample_weight=[0, 0, 5, 0])


def test_an_unknown_selector_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"bandwidth is 'scott'.*'aicc'"):
        regression(*wavy(20), "scott")


@pytest.mark.parametrize(("n", "d", "most"), [(50_000, 1, 28), (5000, 2, 30), (3000, 5, 50)])
def test_a_search_takes_few_evaluations(n, d, most):
    found = regression(*wavy(n, d))
    assert len(found.path) <= most
    assert found.score < 0.3**2 * 1.2


def test_the_rows_scored_stay_bounded_in_many_columns():
    design = Design(problem(default_rng(0).normal(size=(200_000, 6))))
    assert design.scan_rows == design.refine_rows(design.pilot) == 1000


def test_a_slight_gain_in_the_bulk_does_not_buy_a_wild_tail():
    data = engel.load_pandas().data
    model = KernelRegression(degree=1).fit(data["income"], data["foodexp"])
    # No household has an income between 2,823 and 4,958, or spends more than 2,033.
    assert 1500 < model.predict([3700])[0] < 2300


def test_the_y_of_a_row_out_of_reach_never_meets_the_engines():
    X, y = wavy(200)
    design = Design(problem(np.append(X, [1e12, 30])))
    targets = Targets.of(design, np.append(y, [1e24, 900])[:, None], Smoothing(0))
    assert targets.values[-2:, 0] * targets.unit == pytest.approx([0, 900], abs=1)


@pytest.mark.parametrize("shape", ["standard_normal", "lognormal", "standard_cauchy"])
def test_long_tails_add_few_evaluations(shape):
    x = getattr(default_rng(0), shape)(size=100_000)
    assert len(regression(x, np.sin(3 * x) + default_rng(1).normal(size=len(x))).path) <= 22


@pytest.mark.parametrize("seed", [4, 5])
def test_a_descent_does_not_leap_to_empty_windows(seed):
    rng = default_rng(seed)
    X = rng.lognormal(size=(5000, 2))
    found = regression(X, np.sin(3 * X[:, 0]) + X[:, 1] ** 2 + rng.normal(size=5000))
    assert (found.path / found.h).min() > 0.05
