"""The per-query accuracy contract, on every engine, over tolerances and shapes of data."""

import itertools

import numpy as np
import pytest
from oracle import Case, TrueFit, TrueSums, forced

from kernfit import Grid, _core, kernels
from kernfit._engine import Own, Rows

RTOLS = (1e-3, 1e-6, 1e-9, 1e-12)
SHAPES = ("normal", "clustered", "heavy-tailed", "tied", "offset", "far outlier")
POLYNOMIAL = ("epanechnikov", "biweight", "triweight", "uniform")


def draw(shape, n, d, m=60):
    """Points; queries among them, beside them and beyond them; smooth, step and sparse values."""
    rng = np.random.default_rng([n, d])
    points = rng.normal(size=(n, d))
    values = np.column_stack(
        [np.cos(3 * points[:, 0]), points[:, 0] > 0, rng.normal(size=n) * (rng.random(n) < 0.02)]
    )
    if shape == "clustered":
        points = points * rng.choice([0.02, 0.3], (n, 1)) + rng.choice([-4, 0, 9], (n, 1))
    elif shape == "heavy-tailed":
        points /= np.abs(rng.normal(size=(n, 1)))
    elif shape == "tied":
        points = np.round(points, 1)
    elif shape == "offset":
        points += 1.7e9
    elif shape == "far outlier":
        points[0], values[0] = 1e12, 1e15
    steps = rng.normal(size=(m, d)) * rng.choice([0, 0.3, 0.3, 3], (m, 1))
    return points, points[:m] + steps, values


def serving(case):
    """The engines that must take the case when they are forced."""
    engines = ["tree", "direct"]
    if case.d == 1 and case.kernel != "gaussian":
        engines.append("sweep")
    if case.d <= 3 and case.kernel == "gaussian":
        engines.append("gauss_transform")
    separable = case.d == 1 or (case.product and case.d <= 3)
    if isinstance(case.queries, Grid) and separable and case.kernel in POLYNOMIAL:
        engines.append("grid")
    return engines


def assert_holds(truth, rtols=(1e-9,), instruction_sets=("",)):
    for engine, instruction_set, rtol in itertools.product(
        ["", *serving(truth.case)], instruction_sets, rtols
    ):
        with forced(engine, instruction_set):
            assert truth.faults(rtol) == [], (engine, instruction_set, rtol)
            assert engine in ("", _core.last_engine())


@pytest.mark.parametrize("kernel", kernels.NAMES)
@pytest.mark.parametrize(
    ("d", "product"), [(1, False), *itertools.product([2, 3, 6], [False, True])]
)
def test_every_kernel_on_every_instruction_set(kernel, d, product):
    points, queries, values = draw("normal", 203, d, m=21)
    h = np.linspace(0.5, 0.7, d) * d**0.7
    for place in (Rows(queries), Own(np.arange(0, 203, 12), leave_out=True)):
        case = Case(points, place, values, h, kernel, product)
        assert_holds(TrueSums(case), instruction_sets=_core.instruction_sets())


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("kernel", "d"),
    [
        *itertools.product(kernels.NAMES, [1]),
        *itertools.product(["gaussian", "epanechnikov"], [2, 3]),
    ],
)
def test_sums_over_tolerances_and_shapes(shape, kernel, d):
    points, queries, values = draw(shape, 400, d, m=30)
    assert_holds(TrueSums(Case(points, Rows(queries), values, 0.35 * d, kernel)), RTOLS)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("kernel", "d", "degree"),
    [
        *itertools.product(["gaussian", "epanechnikov"], [1, 2], [0, 1, 2]),
        ("gaussian", 1, 4),
        ("gaussian", 3, 1),
        ("tricube", 1, 3),
        ("exponential", 1, 1),
    ],
)
def test_fits_over_tolerances_and_shapes(shape, kernel, d, degree):
    points, queries, values = draw(shape, 400, d, m=16)
    case = Case(points, Rows(queries), values, 0.4 * d, kernel)
    assert_holds(TrueFit(case, degree=degree), RTOLS)


@pytest.mark.parametrize("d", [1, 2, 3])
@pytest.mark.parametrize(
    ("kernel", "product"),
    [("gaussian", False), ("epanechnikov", False), ("triweight", False), ("biweight", True)],
)
def test_wide_windows_hold_thousands_of_points(kernel, product, d):
    points, _, values = draw("normal", 4000, d)
    extremes = np.append(np.argsort(np.abs(points).sum(axis=1))[-4:], np.arange(6))
    weights = np.random.default_rng(0).exponential(size=4000)
    h = 0.8 if kernel == "gaussian" else 2.5
    place = Own(np.union1d(extremes, np.arange(100)), leave_out=True)
    checked = np.searchsorted(place.rows, extremes)
    case = Case(points, place, values, h, kernel, product, weights, checked=checked)
    assert_holds(TrueSums(case), (1e-6, 1e-12))
    assert_holds(TrueFit(case, degree=1))


AXES = {
    "wider than the data": np.linspace(-7, 7, 41),
    "narrower than the data": np.linspace(0.1, 0.4, 13),
    "coarser than h": np.linspace(-4, 4, 4),
    "uneven": np.array([-30, -1, -0.999999, -0.2, 0, 0.1, 0.6, 0.7, 1.3, 2.9, 1e9]),
}


@pytest.mark.parametrize("axis", AXES)
@pytest.mark.parametrize(
    ("kernel", "d", "product"),
    [
        *itertools.product(["gaussian", *POLYNOMIAL, "tricube", "cosine"], [1], [False]),
        *itertools.product(["gaussian", "epanechnikov", "uniform"], [2, 3], [True]),
        ("biweight", 2, False),
    ],
)
def test_grids(axis, kernel, d, product):
    points, _, values = draw("tied" if axis == "uneven" else "normal", 500, d)
    grid = Grid(*(AXES[axis][:: d + j if len(AXES[axis]) > 20 else 1 + j] for j in range(d)))
    checked = np.random.default_rng(0).permutation(grid.size)[:16]
    case = Case(points, grid, values, 0.7, kernel, product, checked=checked)
    assert_holds(TrueSums(case), (1e-4, 1e-12))
    assert_holds(TrueFit(case, degree=1))


@pytest.mark.parametrize("kernel", [*POLYNOMIAL, "tricube", "triangular", "cosine"])
@pytest.mark.parametrize("d", [2, 3])
@pytest.mark.parametrize(
    "last", [AXES["uneven"], *(np.linspace(-2, 2, size) for size in (1, 9, 30, 55, 130))]
)
def test_radial_kernels_on_grids_of_any_length(instruction_set, kernel, d, last):
    points, _, values = draw("tied", 300, d)
    grid = Grid(*[np.linspace(-3, 1, 7)] * (d - 1), last)
    checked = np.random.default_rng(0).permutation(grid.size)[:24]
    case = Case(points, grid, values, 0.9, kernel, checked=checked)
    with forced("grid", instruction_set):
        for truth in (TrueSums(case), TrueFit(case, degree=0)):
            assert truth.faults(1e-12) == []
            assert _core.last_engine() == "grid"


def test_radial_kernels_on_grids_give_the_same_bits_on_any_threads():
    points, _, values = draw("normal", 40_000, 2)
    grid = Grid(*[np.linspace(-3, 3, 50)] * 2)
    case = Case(points, grid, values, 0.5, "biweight", checked=np.arange(0, grid.size, 311))
    with forced("grid"):
        assert TrueSums(case).faults() == []
        assert _core.last_engine() == "grid"
        np.testing.assert_array_equal(case.sums(1).at(grid), case.sums(5).at(grid))


@pytest.mark.parametrize("kernel", ["gaussian", "exponential"])
@pytest.mark.parametrize("distance", [1e2, 1e4, 1e6])
def test_fits_keep_their_accuracy_far_from_the_data(engine, kernel, distance):
    rng = np.random.default_rng(0)
    points, values = rng.uniform(0, 3 / distance, (50, 1)), rng.uniform(size=(50, 1))
    case = Case(points, Rows(np.array([[distance], [-distance]])), values, 1.0, kernel)
    expected = (TrueFit(case).fit.weights @ values).astype(float)
    np.testing.assert_allclose(case.local_fit().at(case.queries).value, expected, rtol=1e-8)


@pytest.mark.parametrize(("d", "product"), [(1, False), (2, False), (2, True), (3, True)])
def test_all_paths_share_one_membership_test(engine, instruction_set, d, product):
    axis = np.arange(12) / 10
    points = Grid(*[axis] * d).nodes()
    u = (points[:, None] - points[::7]) / 0.5
    inside = (np.abs(u) <= 1).all(axis=2) if product else (u * u).sum(axis=2) <= 1
    for place in (Own(), Grid(*[axis] * d)):
        case = Case(points, place, np.ones((len(points), 1)), 0.5, "uniform", product)
        counts = case.sums().at(place)[::7, 0] * 2 ** (d if product else 1)
        np.testing.assert_allclose(counts, inside.sum(axis=0), rtol=1e-9)
