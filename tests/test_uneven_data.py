"""Clusters, tails and gaps, where lattices, trees and the direct sum share the queries."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from oracle import Case, TrueFit, TrueSums, forced

from kernfit import Grid, _core
from kernfit._engine import Own, Rows


@pytest.mark.parametrize("shape", ["tiles", "regions"])
def test_bits_do_not_depend_on_the_threads_that_share_lattices(shape):
    rng = np.random.default_rng(11)
    x = rng.uniform(0, 3, (20_000, 3)) if shape == "tiles" else rng.standard_cauchy((100_000, 2))
    case = Case(x, Own(), rng.normal(size=(len(x), 2)), 0.12, checked=np.arange(8))
    with forced("gauss_transform"):
        assert TrueSums(case).faults() == []
        alone = case.sums(1).at(Own())
        for threads in (2, 5):
            assert_array_equal(case.sums(threads).at(Own()), alone)


@pytest.mark.parametrize("rtol", [1e-3, 1e-9, 1e-12])
@pytest.mark.parametrize("columns", [1, 2, 3])
def test_runs_of_neighbouring_points_are_spread_together(instruction_set, columns, rtol):
    rng = np.random.default_rng(14)
    lengths = rng.integers(1, 50, 300)
    x = np.repeat(rng.uniform(0, 1, (len(lengths), 3)), lengths, axis=0)
    x[:, 2] += rng.uniform(0, 0.5, len(x))
    queries = Rows(rng.uniform(0, 1, (8, 3)))
    case = Case(x, queries, rng.normal(size=(len(x), columns)), 0.5)
    with forced("gauss_transform", instruction_set):
        assert TrueSums(case).faults(rtol) == []
        assert _core.last_engine() == "gauss_transform"


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("h", [0.05, 4.0])
@pytest.mark.parametrize("degree", [0, 1])
def test_the_farthest_rows_of_heavy_tails(d, h, degree):
    x = np.random.default_rng(15).standard_cauchy((5000, d))
    farthest = np.argsort(-np.abs(x).min(axis=1))[:300:10]
    case = Case(x, Own(None, True), x[:, -1:] ** 2, h, checked=farthest)
    assert TrueFit(case, degree=degree).faults() == []


@pytest.mark.parametrize("d", [1, 2, 3])
@pytest.mark.parametrize("distance", [14, 22, 27, 34])
def test_a_huge_value_reaches_a_cluster_that_has_its_own_lattice(d, distance):
    rng, first = np.random.default_rng(12), np.eye(d)[0]
    x = rng.uniform(-1, 0, (3000, d))
    x[:1000] += 1e4
    values = np.ones((len(x), 1))
    # It weighs about as much as one of the cluster's own points.
    x[-1], values[-1] = 1e4 + distance * first, np.exp(distance**2 / 2)
    case = Case(x, Rows(np.vstack([x[:3], np.full(d, 1e4), x[-3:-1]])), values, 1.0)
    with forced("gauss_transform"):
        assert TrueSums(case).faults() == []


def test_more_far_clusters_than_there_can_be_lattices():
    rng = np.random.default_rng(17)
    x = (1e8 * np.arange(200) + rng.normal(size=(500, 200))).reshape(-1, 1)
    case = Case(x, Own(), np.ones((len(x), 1)), 1.0, checked=np.arange(4))
    with forced("gauss_transform"):
        assert TrueSums(case).faults() == []


def test_lattices_that_fit_in_memory_only_one_at_a_time():
    rng = np.random.default_rng(16)
    centres = np.outer(np.arange(6), [100, 60, 0])
    x = (centres[:, None] + rng.uniform(0, 12, (6, 2000, 3))).reshape(-1, 3)
    values = rng.normal(size=(len(x), 6))
    # It weighs about as much as a point of the last cluster does at that cluster's corner.
    x[0], values[0] = centres[-1] - [14, 0, 0], np.exp(14**2 / 2)
    case = Case(x, Rows(np.vstack([centres, centres + 6, centres + 13])), values, 1.0)
    with forced("gauss_transform"):
        assert TrueSums(case).faults() == []
        assert _core.last_engine() == "gauss_transform"


@pytest.mark.parametrize(("d", "degree"), [(1, 2), (2, 1), (2, 2)])
@pytest.mark.parametrize("shape", ["tight clusters", "heavy tails", "a huge y far away"])
def test_what_a_lattice_misses_among_many_rows_is_answered_exactly(d, degree, shape):
    # Enough rows for finer lattices, several regions, and trees over the points near the misses.
    rng, n = np.random.default_rng(9), 120_000
    x = rng.standard_cauchy((n, d)) if shape == "heavy tails" else rng.normal(size=(n, d))
    if shape == "tight clusters":
        x = 0.025 * x + rng.integers(3, size=(n, d))
    y = np.sin(x[:, :1]) + rng.normal(size=(n, 1))
    if shape == "a huge y far away":
        x[0], y[0] = 1e12, 1e24
    # From the middle of the data to their thinnest parts.
    order = np.argsort(np.abs(x - x.round() * (shape == "tight clusters")).min(axis=1))
    case = Case(x, Own(None, True), y, 0.15, checked=order[[0, n // 2, -3000, -300, -30, -3]])
    assert TrueFit(case, degree=degree).faults() == []


@pytest.mark.parametrize("h", [0.2, 0.8, 4.0])
def test_queries_off_the_empty_corners_of_heavy_tails_find_their_neighbours(h):
    rng, n = np.random.default_rng(11), 100_000
    x = rng.standard_cauchy((n, 2))
    corners = np.geomspace(10, 3000, 8)[:, None] * np.resize([1, -1, 1], (8, 2))
    queries = Rows(np.vstack([corners, rng.standard_cauchy((n, 2))]))
    case = Case(x, queries, np.arctan(x[:, :1]) + rng.normal(size=(n, 1)), h, checked=np.arange(8))
    assert TrueFit(case, degree=0).faults() == []


@pytest.mark.parametrize("degree", [0, 2])
def test_fits_and_variances_far_from_any_y_but_0_find_the_points_that_they_lack(degree):
    rng, n = np.random.default_rng(10), 60_000
    x = rng.normal(size=(n, 1))
    y = np.maximum(x + 0.3 * rng.normal(size=(n, 1)), 0)
    case = Case(x, Rows(x), y, 0.08, checked=np.argsort(x[:, 0])[[0, 100, 1000, 5000, n // 2]])
    truth = TrueFit(case, degree=degree)
    assert truth.faults() == []
    variance = case.local_fit(degree=degree).variance(case.queries, y**2)
    assert truth.variance_faults(variance, y**2, 1e-9) == []


@pytest.mark.parametrize(("d", "degree"), [(1, 0), (1, 2), (2, 0), (2, 1), (3, 0)])
@pytest.mark.parametrize("shape", ["binary", "censored", "one row", "no row", "two columns"])
@pytest.mark.parametrize("leave_out", [False, True])
def test_lattices_take_the_sums_of_y_from_far_rows_where_near_ones_are_0(
    d, degree, shape, leave_out
):
    rng, n = np.random.default_rng(11), 3000
    x = rng.uniform(-2, 2, size=(n, d))
    latent = x[:, :1] - 1 + 0.1 * rng.normal(size=(n, 1))
    y = {
        "binary": 1.0 * (latent > 0),
        "censored": np.maximum(latent, 0) * np.sign(rng.normal(size=(n, 1))),
        "one row": 1e6 * (latent == latent.max()),
        "no row": np.zeros((n, 1)),
        "two columns": np.column_stack([latent > 0, latent < -2.5]).astype(float),
    }[shape]
    weights = rng.exponential(size=n) * (np.arange(n) % 10 > 0)
    checked = np.argsort(latent[:, 0])[[*range(0, n, n // 8), -1]]
    case = Case(x, Own(None, leave_out), y, 0.1 * d, weights=weights, checked=checked)
    with forced("gauss_transform"):
        assert TrueFit(case, degree=degree).faults() == []
        assert _core.last_engine() == "gauss_transform"


@pytest.mark.parametrize("d", [1, 2])
def test_few_queries_far_apart_take_the_sums_of_y_from_far_rows(d):
    rng, n = np.random.default_rng(12), 8000
    x = rng.uniform(0, [400, 4][:d], size=(n, d))
    y = 1.0 * (x[:, :1] % 50 < 2)
    queries = np.column_stack([np.arange(14, 400, 50), np.full(8, 2.0)])[:, :d]
    with forced("gauss_transform"):
        assert TrueFit(Case(x, Rows(queries), y, 1.0), degree=1).faults() == []


@pytest.mark.parametrize(("d", "degree"), [(1, 1), (1, 2), (2, 1), (3, 1)])
def test_queries_without_a_point_in_reach_are_fitted_from_the_nearest(d, degree):
    rng = np.random.default_rng(13)
    x = (rng.uniform(-3000, 3000, size=(12, 1, d)) + rng.normal(size=(12, 20, d))).reshape(-1, d)
    queries = np.vstack([x[::40] + offset for offset in (0.5, 6, 9, 14, 60)])
    case = Case(x, Rows(queries), rng.normal(size=(len(x), 1)), 1.0)
    with forced("tree"):
        assert TrueFit(case, degree=degree).faults() == []


@pytest.mark.parametrize(("kernel", "h"), [("gaussian", 0.12), ("exponential", 0.04)])
@pytest.mark.parametrize(("d", "degree"), [(2, 0), (3, 1), (4, 0)])
@pytest.mark.parametrize("spike", [1.0, 1e9])
def test_far_points_of_near_leaves_are_dropped_only_if_they_are_light(kernel, h, d, degree, spike):
    rng, n = np.random.default_rng(14), 4000
    x = rng.uniform(0, 2, size=(n, d))
    y = rng.normal(size=(n, 1)) * np.where(np.arange(n) % 300 == 7, spike, 1)[:, None]
    case = Case(x, Own(None, True), y, h, kernel, checked=np.arange(0, n, 200))
    with forced("tree"):
        assert TrueFit(case, degree=degree).faults() == []


@pytest.mark.parametrize("shape", ["clusters", "an edge"])
@pytest.mark.parametrize("d", [2, 3])
def test_queries_below_a_cliff_of_points(d, shape):
    rng, n = np.random.default_rng(18), 60_000
    x = rng.exponential(2.0, size=(n, d))
    if shape == "clusters":
        x = 0.1 * x + 40 * rng.integers(2, size=(n, d))
    queries = Rows(np.outer(np.arange(-9, 1.0), np.eye(d)[0]))
    with forced("gauss_transform"):
        assert TrueSums(Case(x, queries, np.ones((n, 1)), 1.0)).faults() == []


@pytest.mark.parametrize(
    ("engine", "kernel"), [("gauss_transform", "gaussian"), ("grid", "tricube")]
)
@pytest.mark.parametrize("columns", [1, 4])
def test_sorted_points_come_in_runs_of_one_cell(instruction_set, engine, kernel, columns):
    rng, n = np.random.default_rng(19), 20_003
    x = np.sort(rng.normal(size=(n, 1)), axis=0)
    case = Case(x, Grid(np.linspace(-3, 3, 5)), rng.normal(size=(n, columns)), 2.0, kernel)
    with forced(engine, instruction_set):
        for truth in (TrueSums(case), TrueFit(case, degree=1)):
            assert truth.faults() == []
            assert _core.last_engine() == engine
