"""Everything that the private face of the core offers, against the reference."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Case, TrueFit, TrueSums, forced

from kernfit import Grid, _core, kernels, reference
from kernfit._engine import EMPTY, TRIMMED, LocalFit, Own, Rows, Sample, Window, cells, exponents

WINDOWS = [
    *((kernel, 1, False) for kernel in kernels.NAMES),
    *itertools.product(["gaussian", "epanechnikov", "tricube", "exponential"], [2], [False, True]),
    ("gaussian", 3, False),
    ("biweight", 4, False),
]
each_window = pytest.mark.parametrize(("kernel", "d", "product"), WINDOWS)


def make(kernel, d, product=False, n=150, m=9, **options):
    rng = np.random.default_rng(d)
    points = rng.normal(size=(n, d))
    values = np.column_stack([np.sin(points.sum(axis=1)), rng.normal(size=n)])
    queries = Rows(np.vstack([rng.normal(size=(m - 2, d)), points[:1], np.full((1, d), 6.0)]))
    h = np.linspace(0.6, 0.9, d) * (1 if kernel in ("gaussian", "exponential") else d)
    weights = rng.exponential(size=n) * (np.arange(n) % 10 > 0)
    return Case(points, queries, values, h, kernel, product, weights, **options)


def assert_everywhere(faults):
    for setting in itertools.product(_core.ENGINES, _core.instruction_sets()):
        with forced(*setting):
            assert faults() == [], setting


def test_terms_come_by_total_degree():
    terms = exponents(3, 4)
    assert len({tuple(row) for row in terms}) == len(terms) == 35
    assert (np.diff(terms.sum(axis=1)) >= 0).all()
    assert_array_equal(terms[1:4], np.eye(3))


@each_window
def test_moments(kernel, d, product):
    order = (8, 4, 2, 2)[d - 1]
    assert_everywhere(TrueSums(make(kernel, d, product), order=order).faults)


@each_window
def test_slope_sums(kernel, d, product):
    assert_everywhere(TrueSums(make(kernel, d, product), variant="slope", axis=d - 1).faults)


@pytest.mark.parametrize("kernel", kernels.NAMES)
def test_tail_sums(kernel):
    assert_everywhere(TrueSums(make(kernel, 1), variant="tail").faults)


@each_window
def test_log_sums_do_not_underflow(kernel, d, product):
    case = make(kernel, d, product)
    case = replace(case, values=np.abs(case.values[:, :1]), queries=Rows(case.queries.points**5))
    truth = TrueSums(case)
    assert_everywhere(lambda: truth.log_faults(case.sums().log_at(case.queries), 1e-9))


def test_log_factor_and_atol_are_on_the_scale_of_the_result(engine):
    case = make("gaussian", 1)
    got = case.sums(log_factor=300.0, atol=1e-6 * np.exp(300)).at(case.queries)
    assert TrueSums(case).raw_faults(got / np.exp(300), 1e-9, atol=1e-6) == []


@each_window
def test_each_point_may_have_its_own_bandwidth(kernel, d, product):
    stretch = np.random.default_rng(0).lognormal(size=150)
    assert_everywhere(TrueSums(make(kernel, d, product, stretch=stretch)).faults)


@each_window
@pytest.mark.parametrize("degree", [0, 1, 2])
def test_values_details_and_slopes(kernel, d, product, degree):
    truth = TrueFit(make(kernel, d, product), degree=degree)
    assert_everywhere(lambda: truth.faults(details=True, slopes=True))


@pytest.mark.parametrize(("kernel", "d"), [*itertools.product(["gaussian", "biweight"], [1, 2])])
@pytest.mark.parametrize(
    "options", [{"degree": 3}, {"degree": 4}, {"ridge": 0.5}, {"trim": 3.0, "degree": 1}]
)
def test_high_degrees_ridge_and_trim(kernel, d, options):
    case = replace(make(kernel, d), queries=Own(np.arange(9), leave_out=True))
    truth = TrueFit(case, **options)
    assert_everywhere(lambda: truth.faults(slopes=True))


def test_degree_tells_what_each_window_supports(engine):
    sample = Sample(np.array([[1.0], [1], [1], [2], [2], [5]]))
    window = Window(np.array([0.9]), "epanechnikov")
    y, queries = np.arange(6.0)[:, None], Rows(np.array([[0.5], [1], [1.5], [9], [5.8]]))
    fit = LocalFit(sample, window, y, degree=2).at(queries, slopes=True)
    assert fit.degree.tolist() == [0, 2, 1, EMPTY, 0]
    assert_allclose(fit.slope.ravel(), [np.nan, np.nan, 2.5, np.nan, np.nan])
    trimmed = LocalFit(sample, window, y, trim=0.5).at(queries)
    assert trimmed.degree.tolist() == [0, 0, 0, TRIMMED, TRIMMED]


@pytest.mark.parametrize(("d", "degree"), [(1, 0), (1, 1), (1, 3), (2, 0), (2, 2), (4, 1)])
def test_sensitivity_is_the_derivative_in_log_bandwidth(d, degree):
    case = replace(make("gaussian", d), queries=Own(np.arange(9), leave_out=True))

    def value(step):
        moved = replace(case, bandwidth=case.bandwidth * np.exp(step))
        return TrueFit(moved, degree=degree).fit.weights @ case.values

    expected = np.stack([(value(s) - value(-s)) / 2e-5 for s in 1e-5 * np.eye(d)], axis=1)
    for engine in _core.ENGINES:
        with forced(engine):
            got = case.local_fit(degree=degree).at(case.queries, sensitivity=True).sensitivity
        assert_allclose(got, expected.astype(float), rtol=1e-6, atol=1e-7, err_msg=engine)


@each_window
@pytest.mark.parametrize(("degree", "slope"), [(0, None), (2, None), (1, 0)])
def test_variances(kernel, d, product, degree, slope):
    case = make(kernel, d, product)
    truth, noise = TrueFit(case, degree=degree), case.values**2

    def faults():
        got = case.local_fit(degree=degree).variance(case.queries, noise, slope=slope)
        return truth.variance_faults(got, noise, 1e-9, slope)

    assert_everywhere(faults)


@each_window
@pytest.mark.parametrize("degree", [0, 1])
def test_smoother_weights(kernel, d, product, degree):
    case = make(kernel, d, product)
    got = case.local_fit(degree=degree).weights(case.queries, 10**6)
    assert TrueFit(case, degree=degree).weight_faults(got, 1e-9) == []


@pytest.mark.parametrize("pairs_per_point", [0, 10**9], ids=["by cell", "by pair"])
@pytest.mark.parametrize(
    ("kernel", "d"), [*itertools.product(["gaussian", "epanechnikov"], [1, 2])]
)
@pytest.mark.parametrize("own", [False, True])
def test_level_weights(monkeypatch, pairs_per_point, kernel, d, own):
    monkeypatch.setattr(cells, "PAIRS_PER_POINT", pairs_per_point)
    rng, case = np.random.default_rng(0), make(kernel, d)
    queries = Rows(case.queries.points, rng.integers(4, size=(9, 2)))
    case = replace(
        case,
        queries=Own(np.arange(9), leave_out=True) if own else queries,
        codes=rng.integers(3, size=(case.n, 2)),
        lambdas=(0.3, 0.0),
    )
    sums, fit, noise = TrueSums(case, order=1), TrueFit(case, degree=1), case.values**2

    def faults():
        variances = case.local_fit(degree=1).variance(case.queries, noise)
        found = sums.faults() + fit.faults(details=True, slopes=True)
        return found + fit.variance_faults(variances, noise, 1e-9)

    assert_everywhere(faults)


def test_a_sample_may_have_no_continuous_column(engine):
    rng = np.random.default_rng(0)
    codes, y = rng.integers(3, size=(40, 1)), rng.normal(size=(40, 1))
    window = Window(np.empty(0), level_weights=(np.where(np.eye(3), 1, 0.2),))
    fit = LocalFit(Sample(np.empty((40, 0)), codes), window, y, degree=1)
    options = {"bandwidth": 0.2, "categorical": {0: "unordered"}, "leave_one_out": True}
    expected = reference.regression(codes, y, **options)
    assert_allclose(fit.at(Own(leave_out=True)).value, expected, rtol=1e-9)


@each_window
@pytest.mark.parametrize("tied", [False, True])
def test_neighbour_windows(kernel, d, product, tied):
    case = make(kernel, d, product, neighbors=25)
    if tied:
        case = replace(case, points=np.round(case.points * 4), queries=Own(np.arange(9), True))
    for truth in (TrueFit(case), TrueFit(case, degree=1)):
        assert truth.faults(details=True, slopes=True) == []


@pytest.mark.parametrize(
    ("engine", "kernel", "d", "n"),
    [
        ("direct", "gaussian", 2, 600),
        ("tree", "gaussian", 4, 1500),
        ("tree", "epanechnikov", 2, 8000),
        ("sweep", "epanechnikov", 1, 100_000),
        ("gauss_transform", "gaussian", 1, 100_000),
        ("gauss_transform", "gaussian", 2, 20_000),
        ("grid", "epanechnikov", 1, 200_000),
        ("grid", "biweight", 2, 50_000),
        ("", "gaussian", 1, 20_000),
        ("", "epanechnikov", 3, 3000),
    ],
    indirect=["engine"],
)
def test_bits_do_not_depend_on_the_thread_count(engine, kernel, d, n):
    case = make(kernel, d, engine == "grid", n=n)
    case = replace(case, bandwidth=case.bandwidth / 2)
    place = Grid(*[np.linspace(-3, 3, (2000, 45)[d - 1])] * d) if engine == "grid" else Own()

    def results(threads):
        fit = case.local_fit(threads, degree=1).at(place)
        return np.column_stack([case.sums(threads).at(place), fit.value, fit.degree])

    alone = results(1)
    for threads in (2, 5):
        assert_array_equal(results(threads), alone)


@pytest.mark.parametrize("d", [2, 3])
@pytest.mark.parametrize("product", [False, True])
def test_mostly_empty_windows_keep_the_points_on_their_edges(instruction_set, d, product):
    rng = np.random.default_rng(13)
    x = rng.integers(60, size=(200, d)) / 4
    queries = np.vstack([rng.uniform(0, 15, (100, d)), x[:30] + np.eye(d)[-1] / 8])
    case = Case(x, Rows(queries), rng.normal(size=(200, 1)), 1 / 8, "uniform", product)
    with forced("tree", instruction_set):
        assert TrueFit(case, degree=1).faults() == []
        assert (case.local_fit(degree=1).at(case.queries).degree[100:] >= 0).all()


@pytest.mark.parametrize("kernel", kernels.NAMES)
def test_tails_keep_their_digits_at_the_edge_of_the_support(kernel):
    queries = Rows(2.0 ** -np.arange(4, 30, 5)[:, None] - 1)
    case = Case(np.zeros((1, 1)), queries, np.ones((1, 1)), 1.0, kernel)
    assert_everywhere(TrueSums(case, variant="tail").faults)


def test_small_weights_times_small_values_do_not_underflow(engine):
    case = Case(np.zeros((1, 1)), Rows(np.array([[31.0]])), np.array([[1e-150]]), 1.0)
    assert TrueSums(case).log_faults(case.sums().log_at(case.queries), 1e-9) == []
    assert TrueSums(case, order=1).faults() == []


@pytest.mark.parametrize("degree", [0, 1])
def test_tiny_values_count_where_their_products_with_raw_weights_underflow(engine, degree):
    x = np.array([[0.0], [0.1], [0.2], [20.0]])
    y = np.array([[0.0], [0.0], [0.0], [1e-150]])
    case = Case(x, Rows(np.linspace(-8, -7, 9)[:, None]), y, 1.0)
    assert TrueFit(case, degree=degree).faults() == []


def test_a_slope_has_a_variance_where_its_terms_per_bandwidth_underflow(engine):
    h = 1e-40
    case = Case(h * np.array([[-1.0], [1], [21]]), Rows(np.zeros((1, 1))), np.ones((3, 1)), h)
    noise = np.array([[0], [0], [1e-150]])
    variance = case.local_fit(degree=1).variance(case.queries, noise, slope=0)
    assert_allclose(variance, (21 * np.exp(-220) / 2 / h) ** 2 * 1e-150, rtol=1e-6)


def test_a_huge_value_counts_where_its_raw_weight_underflows(engine):
    case = Case(np.array([[0.0], [19]]), Rows(np.array([[-20.0]])), np.array([[0], [1e150]]), 1.0)
    assert TrueFit(case).faults() == []


@pytest.mark.parametrize("degree", [1, 2, 3])
@pytest.mark.parametrize("wide", [6.0, 15.0, 300.0])
@pytest.mark.parametrize("d", [2, 3])
def test_a_column_that_is_smoothed_away_keeps_its_polynomial(engine, degree, wide, d):
    rng = np.random.default_rng(5)
    x, queries = rng.normal(size=(1500, d)), rng.normal(size=(40, d))
    y = np.sin(x[:, 0]) + x[:, -1] ** 2 + rng.normal(size=len(x))
    options = {"bandwidth": [0.9] * (d - 1) + [wide], "degree": degree}
    fit = LocalFit(Sample(x), Window(np.array(options["bandwidth"])), y[:, None], degree=degree)
    smoother = reference.smoother_weights(x, queries, **options)
    error = np.abs(fit.at(Rows(queries)).value[:, 0] - smoother @ y)
    assert (error <= 1e-8 * (np.abs(smoother) @ np.abs(y))).all()


@pytest.mark.parametrize("degree", [2, 3])
def test_a_dummy_column_needs_none_of_its_higher_powers(engine, degree):
    rng = np.random.default_rng(6)
    x = np.column_stack([rng.normal(size=800), rng.integers(2, size=800)])
    y = np.sin(x[:, 0]) + x[:, 1] + rng.normal(size=len(x))
    fit = LocalFit(Sample(x), Window(np.array([0.7, 0.6])), y[:, None], degree=degree)
    got = fit.at(Rows(x[:50]))
    smoother = reference.smoother_weights(x, x[:50], bandwidth=[0.7, 0.6], degree=degree)
    assert (got.degree == degree).all()
    assert (np.abs(got.value[:, 0] - smoother @ y) <= 1e-8 * (np.abs(smoother) @ np.abs(y))).all()


@pytest.mark.parametrize("degree", [2, 3])
@pytest.mark.parametrize("dummy", [0, 1])
def test_a_dummy_column_leaves_the_slope_along_another_identified(degree, dummy):
    rng = np.random.default_rng(6)
    x, d = rng.normal(size=200), rng.integers(2, size=200)
    points, y = np.column_stack([x, d] if dummy else [d, x]), (x**2 + 3 * x * d)[:, None]
    fit = LocalFit(Sample(points), Window(np.full(2, 0.5)), y, degree=degree)
    got = fit.at(Rows(points[:30]), slopes=True).slope
    expected = reference.local_fit(points, points[:30], bandwidth=0.5, degree=degree)
    for slopes in (got, (expected.slope_weights @ y).astype(float)):
        np.testing.assert_allclose(slopes[:, 1 - dummy, 0], (2 * x + 3 * d)[:30], atol=1e-7)
        assert np.isnan(slopes[:, dummy]).all()


@pytest.mark.parametrize("h", np.arange(0.26, 0.5, 0.03).round(2))
def test_years_of_schooling_with_a_gap_before_the_last(engine, h):
    rng = np.random.default_rng(9)
    x = np.column_stack([rng.uniform(0, 40, 400), rng.choice([12, 13, 14, 16], 400)])
    y = np.sin(x[:, :1] / 9) + x[:, 1:] / 9 + rng.normal(size=(400, 1))
    case = Case(x, Rows(x[:8]), y, [5.0, h])
    truth = TrueFit(case, degree=2)
    assert truth.faults(details=True) == []
    variance = case.local_fit(degree=2).variance(case.queries, y**2)
    assert truth.variance_faults(variance, y**2, 1e-9) == []


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
@pytest.mark.parametrize("h", [0.03, 0.1, 0.14, 0.16, 0.2])
@pytest.mark.parametrize("spike", [1.0, 1e12])
def test_levels_out_of_reach_of_each_other_are_fitted_apart(engine, kernel, h, spike):
    rng = np.random.default_rng(7)
    x = np.column_stack([rng.normal(size=400), np.arange(400) % 4])
    y = np.sin(x[:, :1] * x[:, 1:]) + rng.normal(size=(400, 1))
    y[1] *= spike
    case = Case(x, Rows(x[:8]), y, [1.0, h], kernel)
    truth = TrueFit(case, degree=2)
    assert truth.faults() == []
    variance = case.local_fit(degree=2).variance(case.queries, y**2)
    assert truth.variance_faults(variance, y**2, 1e-9) == []


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
@pytest.mark.parametrize("h", [0.05, 0.15, 0.3])
@pytest.mark.parametrize("leave_out", [False, True])
def test_values_of_one_column_are_fitted_apart_where_their_own_gaps_allow(
    engine, kernel, h, leave_out
):
    rng = np.random.default_rng(8)
    x = np.append(rng.choice([0.0, 0.1, 0.2, 1.2, 3.0], 199), 9.0)[:, None]
    y = np.sin(x) + rng.normal(size=(200, 1))
    case = Case(x, Own(None, leave_out), y, h, kernel, checked=np.r_[:12, 199])
    assert TrueFit(case, degree=1).faults(details=True) == []


def test_an_outlier_that_the_polynomial_ignores_does_not_widen_the_tolerance(engine):
    # A quadratic passes through the means at three values, so at one of them the others weigh 0.
    x = np.repeat([-2.5, 0.0, 2.5], 6)[:, None]
    y = np.cos(np.arange(18.0))
    y[-1] = 1e7
    fit = LocalFit(Sample(x), Window(np.ones(1)), y[:, None], degree=2, rtol=1e-6)
    error = abs(fit.at(Rows(x[6:7])).value[0, 0] - y[6:12].mean())
    assert error <= 1e-5 * np.abs(y[6:12]).mean()


def test_log_sums_take_one_column():
    case = make("gaussian", 1)
    with pytest.raises(ValueError, match="one column"):
        case.sums().log_at(case.queries)
