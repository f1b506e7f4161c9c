"""The reference is itself right: against known answers, exact arithmetic and quadrature."""

import ast
import itertools
import math
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from statsmodels.regression.linear_model import OLS
from stress_cases import CASES, DEGREES, HOUR, LENGTH, SATISFACTION, assert_answer

from kernfit import kernels, reference


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_imports_only_numpy_and_itself():
    modules = set()
    for path in Path(reference.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                modules |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                modules.add(node.module)
    outside = {name.partition(".")[0] for name in modules if "kernfit.reference" not in name}
    allowed = {"numpy", "math", "itertools", "functools", "typing", "collections", "decimal"}
    assert outside <= allowed


@pytest.mark.parametrize("name", CASES)
def test_stress_case(name):
    stress = CASES[name]
    options = {"bandwidth": stress.h, "kernel": stress.kernel, "sample_weight": stress.weights}
    for key in stress.answers:
        task, leave_one_out = key.removeprefix("loo_"), key.startswith("loo_")
        where = {"queries": None if leave_one_out else stress.query, "leave_one_out": leave_one_out}
        if task in DEGREES:
            got = reference.regression(stress.x, stress.y, degree=DEGREES[task], **where, **options)
        else:
            got = getattr(reference, task)(stress.x, **where, **options)
        assert_answer(stress, key, got)


def exact_fit(points, weights, y, query, degree):
    """The value and slopes from the normal equations, solved in rational numbers."""
    d = points.shape[1]
    terms = [
        axes
        for order in range(degree + 1)
        for axes in itertools.combinations_with_replacement(range(d), order)
    ]
    exact = np.vectorize(Fraction, otypes=[object])
    offsets = exact(points) - exact(query)
    design = np.array([[math.prod(row[list(axes)]) for axes in terms] for row in offsets])
    system = design.T * exact(weights) @ np.column_stack([design, exact(y)])
    for k in range(len(terms)):
        system[k] /= system[k, k]
        for other in set(range(len(terms))) - {k}:
            system[other] -= system[other, k] * system[k]
    return system[: 1 + d, -1].astype(float)


@pytest.mark.parametrize(("d", "degree"), [(1, 1), (1, 2), (1, 4), (2, 1), (2, 2), (3, 1)])
@pytest.mark.parametrize("distance", [0, 3, 12])
def test_local_polynomials_match_exact_arithmetic(rng, d, degree, distance):
    x, y = 1e6 + rng.uniform(-2, 2, (25, d)), rng.normal(size=25)
    query = np.full((1, d), 1e6 + distance)
    squares = ((x - query) ** 2).sum(axis=1)
    expected = exact_fit(x, np.exp((squares.min() - squares) / 2), y, query[0], degree)
    options = {"bandwidth": 1, "degree": degree}
    assert_allclose(reference.regression(x, y, query, **options), expected[:1], rtol=1e-9)
    assert_allclose(reference.gradient(x, y, query, **options)[0], expected[1:], rtol=1e-9)


def test_a_line_survives_weights_that_span_200_decades():
    x = np.array([0.0, 1.0])
    assert_allclose(reference.regression(x, 2 + 3 * x, [460], bandwidth=1, degree=1), 1382)


def test_weights_are_compared_without_cancellation_far_from_the_data():
    got = reference.regression([0, 1e-12], [0, 1], [1e12], bandwidth=1)
    assert_allclose(got, 1 / (1 + math.exp(-1)), rtol=1e-14)


def test_singular_windows_drop_a_degree_or_lose_their_slopes():
    x, options = [1, 1, 1, 2, 2], {"bandwidth": 0.9, "kernel": "epanechnikov", "degree": 2}
    fit = reference.local_fit(x, [0.5, 1, 1.5, 9], **options)
    assert fit.degree.tolist() == [0, 2, 1, -1]
    slopes = reference.gradient(x, [1, 2, 6, 5, 5], [0.5, 1, 1.5, 9], **options)
    assert_allclose(slopes[:, 0], [np.nan, np.nan, 2, np.nan])


@pytest.mark.parametrize("kernel", kernels.NAMES)
@pytest.mark.parametrize("product", [False, True])
def test_gradient_of_degree_0_is_the_curves_derivative(rng, kernel, product):
    x, y, at = rng.normal(size=(40, 2)), rng.normal(size=40), rng.normal(size=(4, 2)) / 2
    options = {"bandwidth": [1.0, 1.5], "kernel": kernel, "product": product, "ridge": 0.3}
    differences = [
        reference.regression(x, y, at + step, **options)
        - reference.regression(x, y, at - step, **options)
        for step in 1e-6 * np.eye(2)
    ]
    got = reference.gradient(x, y, at, **options)
    assert_allclose(got, np.transpose(differences) / 2e-6, atol=1e-8)


def test_neighbour_windows_end_at_the_first_point_beyond_the_kth():
    x, y = np.array([0.0, 1, 1, 3, 7]), np.arange(5.0)
    for k, h in [(1, 1), (2, 3), (3, 3), (4, 7)]:
        options = {"kernel": "triangular", "queries": [0]}
        got = reference.regression(x, y, bandwidth=SimpleNamespace(k=k), **options)
        assert_allclose(got, reference.regression(x, y, bandwidth=h, **options))


def test_lambda_0_fits_cell_by_cell(rng):
    x, level, y = rng.normal(size=30), rng.integers(2, size=30), rng.normal(size=30)
    options = {"bandwidth": [0.5, 0], "categorical": {1: "unordered"}, "degree": 1}
    got = reference.regression(np.column_stack([x, level]), y, **options)[level == 1]
    assert_allclose(
        got, reference.regression(x[level == 1], y[level == 1], bandwidth=0.5, degree=1)
    )


@pytest.mark.parametrize("kernel", kernels.NAMES)
@pytest.mark.parametrize(
    "options",
    [{}, {"bounds": (0, None)}, {"bounds": (0, 1)}, {"bounds": (0, 1), "adaptive": True}],
)
def test_cdf_runs_from_0_to_1_with_the_density_as_its_slope(rng, kernel, options):
    x, at = rng.uniform(size=6), rng.uniform(size=5)
    options = options | {"bandwidth": 0.7, "kernel": kernel, "sample_weight": rng.random(6)}
    assert_allclose(reference.cdf(x, [-99, 99], **options), [0, 1], atol=1e-12)
    rise = reference.cdf(x, at + 1e-6, **options) - reference.cdf(x, at - 1e-6, **options)
    assert_allclose(rise / 2e-6, reference.pdf(x, at, **options), rtol=1e-7)


def test_categorical_density_sums_to_1(rng):
    x = rng.choice([0, 1, 4], size=(20, 2))
    options = {"bandwidth": [0.3, 0.6], "categorical": {0: "unordered", 1: "ordered"}}
    cells = list(itertools.product([0, 1, 4], repeat=2))
    assert reference.pdf(x, cells, **options).sum() == pytest.approx(1)


def test_matrix_bandwidth_gives_a_normal_density(rng):
    matrix, at = np.array([[1.0, 0.5], [-0.3, 2.0]]), rng.normal(size=(5, 2))
    expected = stats.multivariate_normal([0, 0], matrix @ matrix.T).pdf(at)
    assert_allclose(reference.pdf([[0, 0]], at, bandwidth=matrix), expected)


def test_criteria_have_their_known_values():
    x = np.linspace(0, 1, 30)
    y = np.sin(14 * x) + 0.3 * np.random.default_rng(0).normal(size=30)
    assert reference.cv(x, y, bandwidth=0.027437, degree=1) == pytest.approx(0.072459322)
    flat = np.log(y.var()) + 31 / 27
    assert reference.aicc(x, y, bandwidth=9, kernel="uniform") == pytest.approx(flat)
    assert reference.likelihood_cv(x, bandwidth=9, kernel="uniform") == pytest.approx(-np.log(18))
    rng = np.random.default_rng(19)
    x = np.append(rng.normal(0, 1, 25), rng.normal(3, 0.05, 8))
    assert reference.lscv(x, bandwidth=0.097816) == pytest.approx(-0.322560203)


@pytest.mark.parametrize("kernel", ["gaussian", "biweight"])
def test_bounded_lscv_integrates_the_squared_density(rng, kernel):
    x, nodes = rng.uniform(size=8), np.linspace(0, 1, 201)
    options = {"bandwidth": 0.4, "kernel": kernel, "bounds": (0, 1)}
    square = integrate.simpson(reference.pdf(x, nodes, **options) ** 2, x=nodes)
    expected = square - 2 * reference.pdf(x, leave_one_out=True, **options).mean()
    assert reference.lscv(x, **options) == pytest.approx(expected, rel=1e-6)


def test_radial_lscv_of_two_distant_points():
    roughness = kernels.get("biweight").roughness_in(2)
    got = reference.lscv([[0, 0], [2, 0.33]], bandwidth=1, kernel="biweight")
    assert got == pytest.approx(roughness / 2, rel=1e-3)


def test_partially_linear_worked_example():
    options = {"bandwidth": 0.5, "kernel": "epanechnikov", "degree": 0, "leave_one_out": False}
    fit = reference.partially_linear(HOUR, LENGTH, SATISFACTION, ridge=0.2, **options)
    assert_allclose(fit.coef, -0.801813064417, rtol=1e-11)


@pytest.mark.parametrize("cov_type", ["classical", "HC0", "HC1", "HC3", "cluster"])
def test_partially_linear_covariances_are_those_of_least_squares(rng, cov_type):
    z, x, y, groups = rng.random(40), rng.normal(size=(40, 2)), rng.random(40), np.arange(40) % 7
    residuals = reference.partial_out(z, np.column_stack([y, x]), bandwidth=0.2, degree=1)
    peer = OLS(residuals[:, 0], residuals[:, 1:]).fit(
        cov_type=cov_type.replace("classical", "nonrobust"),
        cov_kwds={"groups": groups} if cov_type == "cluster" else None,
    )
    options = {"cluster": groups} if cov_type == "cluster" else {"cov_type": cov_type}
    fit = reference.partially_linear(z, x, y, bandwidth=0.2, leave_one_out=False, **options)
    assert_allclose(fit.coef, peer.params)
    assert_allclose(fit.cov, peer.cov_params())


def test_interval_of_a_flat_window_is_that_of_a_global_quadratic(rng):
    x, y = rng.uniform(-1, 1, 30), rng.normal(size=30)
    got = reference.interval(x, y, [0], bandwidth=9, kernel="uniform")
    weights = np.linalg.pinv(np.vander(x, 3))[-1]
    assert_allclose(got.estimate, weights @ y)
    assert_allclose(got.bias, y.mean() - weights @ y)
    assert_allclose(got.se, np.linalg.norm(weights * (y - y.mean()) * 30 / 29))
