"""Queries many bandwidths from all data, whose sums are taken relative to a nearest point."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Case, TrueFit, TrueSums, forced

from kernfit import Grid
from kernfit._engine import TRIMMED, Rows


def beside_dense_points(d):
    """A tight cluster and a wall of points, and a grid that reaches 50 bandwidths from them."""
    rng, n = np.random.default_rng(20), 6000
    x = np.vstack([0.4 * rng.normal(size=(n, d)), 45 + rng.exponential(4, size=(n, d))])
    y = np.column_stack([np.sin(x.sum(axis=1)), rng.random(2 * n) < 0.01])
    grid = Grid(*[np.linspace(-45, 55, (900, 70)[d - 1])] * d)
    return Case(x, grid, y, 1.0, checked=np.sort(rng.permutation(grid.size)[:60]))


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("engine", ["", "tree"], indirect=True)
def test_each_query_of_a_far_block_keeps_its_own_accuracy(engine, d):
    case = beside_dense_points(d)
    assert TrueSums(case).faults() == []
    for degree in (0, 1):
        assert TrueFit(case, degree=degree).faults() == []


@pytest.mark.parametrize("trim", [0.0, 1e-200, 1e-20, 0.01, 50.0])
@pytest.mark.parametrize(("d", "degree"), [(1, 0), (1, 1), (2, 0)])
@pytest.mark.parametrize("engine", ["", "tree"], indirect=True)
def test_trimming_needs_only_to_know_that_a_far_sum_is_small(engine, d, degree, trim):
    case = beside_dense_points(d)
    whole = case.local_fit(degree=degree).at(case.queries, details=True)
    fit = case.local_fit(degree=degree, trim=trim).at(case.queries)
    is_kept = whole.log_mass > (np.log(trim) if trim > 0 else -np.inf)
    assert_array_equal(fit.degree, np.where(is_kept, whole.degree, TRIMMED))
    assert_allclose(fit.value[is_kept], whole.value[is_kept], rtol=1e-6, atol=1e-6)


def beside_a_tight_cluster(d, distance):
    """Enough points for proxies, and one block of queries."""
    rng, n = np.random.default_rng(21), 8000
    x = 0.15 * rng.normal(size=(n, d))
    queries = Rows(distance / np.sqrt(d) + rng.uniform(0, 2, (32, d)))
    y = 3 + np.sin(9 * x[:, :1]) + rng.normal(size=(n, 1))
    return Case(x, queries, y, 1.0, weights=rng.uniform(0.5, 2, n), checked=np.arange(0, 32, 8))


@pytest.mark.parametrize("rtol", [1e-3, 1e-9, 1e-12])
@pytest.mark.parametrize("distance", [3, 12, 30, 90])
@pytest.mark.parametrize("d", [1, 2])
def test_proxies_stand_in_for_a_far_cluster_within_rtol(instruction_set, d, distance, rtol):
    case = beside_a_tight_cluster(d, distance)
    positive = replace(case, values=np.abs(case.values))
    with forced("tree", instruction_set):
        assert TrueSums(case).faults(rtol) == []
        logs = positive.sums(rtol=rtol).log_at(case.queries)
        assert TrueSums(positive).log_faults(logs, rtol) == []


@pytest.mark.parametrize("distance", [4, 25, 90])
@pytest.mark.parametrize(("d", "degree"), [(1, 0), (1, 1), (1, 3), (2, 1), (2, 2)])
def test_a_polynomial_about_the_anchor_is_read_at_the_query(instruction_set, d, degree, distance):
    truth = TrueFit(beside_a_tight_cluster(d, distance), degree=degree)
    with forced("tree", instruction_set):
        assert truth.faults(details=True) == []
        assert truth.faults(slopes=True) == []


@pytest.mark.parametrize("distance", [4, 25, 90])
@pytest.mark.parametrize(("d", "degree"), [(1, 0), (1, 2), (2, 1), (2, 2)])
@pytest.mark.parametrize("engine", ["tree", "gauss_transform"], indirect=True)
def test_a_variance_meets_the_kernel_at_its_anchor(engine, d, degree, distance):
    case = beside_a_tight_cluster(d, distance)
    # The second column's noise is all on the cluster's far side.
    noise = np.column_stack([case.values**2, case.points.sum(axis=1) < 0])
    truth, fitter = TrueFit(case, degree=degree), case.local_fit(degree=degree)
    for slope in [None, 0] if degree else [None]:
        variance = fitter.variance(case.queries, noise, slope=slope)
        assert truth.variance_faults(variance, noise, 1e-9, slope) == []


@pytest.mark.parametrize("distance", [10, 60, 2000, 1e7])
@pytest.mark.parametrize("degree", [0, 1])
def test_one_block_between_two_clusters_is_not_lost_to_overflow(degree, distance):
    rng = np.random.default_rng(22)
    x = np.repeat([-distance, distance], 200)[:, None] + rng.normal(size=(400, 1))
    middle = (x[:200].max() + x[200:].min()) / 2
    queries = Rows(middle + np.linspace(-4, 4, 32)[:, None])
    with forced("tree"):
        assert TrueFit(Case(x, queries, np.sign(x) + 2, 1.0), degree=degree).faults() == []


@pytest.mark.parametrize("degree", [0, 1])
def test_far_fits_have_the_same_bits_on_any_threads(degree):
    case = beside_dense_points(2)
    alone, shared = (case.local_fit(n, degree=degree).at(case.queries).value for n in (1, 3))
    assert_array_equal(shared, alone)
