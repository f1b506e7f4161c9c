"""The public backend layer: kernel_sums, partial_out, KernelIndex and Grid."""

import gc
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Case, TrueFit, TrueSums, forced

from kernfit import (
    Grid,
    KernelIndex,
    KernfitWarning,
    _core,
    kernel_sums,
    kernels,
    partial_out,
    reference,
)
from kernfit._engine import Own, Rows

RNG = np.random.default_rng(0)
POINTS, QUERIES, VALUES = RNG.normal(size=(90, 2)), RNG.normal(size=(11, 2)), RNG.random((90, 3))
WEIGHTS = RNG.random(90)
GRID = Grid([-1, 0, 0.5], [0, 1])
BANDWIDTHS = {"number": 1.5, "per column": [1.2, 2.0], "matrix": [[1.5, 0.6], [-0.4, 2.0]]}


@pytest.mark.parametrize("kernel", kernels.NAMES)
@pytest.mark.parametrize("product", [False, True])
@pytest.mark.parametrize("bandwidth", BANDWIDTHS)
def test_sums_and_residuals_match_the_reference(kernel, product, bandwidth):
    options = {"bandwidth": BANDWIDTHS[bandwidth], "kernel": kernel, "product": product}
    for queries, leave_one_out in [(QUERIES, False), (GRID, False), (None, True)]:
        arguments = {"queries": queries, "values": VALUES, "leave_one_out": leave_one_out}
        expected = reference.kernel_sums(POINTS, **arguments, **options)
        assert_allclose(kernel_sums(POINTS, **arguments, **options), expected, rtol=1e-9)
    options |= {"degree": 1, "sample_weight": WEIGHTS[:30]}
    expected = reference.partial_out(POINTS[:30] / 2, VALUES[:30], **options)
    assert_allclose(partial_out(POINTS[:30] / 2, VALUES[:30], **options), expected, atol=1e-8)


@pytest.mark.parametrize(
    "options", [{}, {"ridge": 0.4}, {"degree": 2}, {"degree": 3, "leave_one_out": True}]
)
def test_partial_out_options(engine, options):
    options = options | {"bandwidth": 0.9, "sample_weight": 1e9 * WEIGHTS[:40]}
    expected = reference.partial_out(POINTS[:40, 0], VALUES[:40], **options)
    assert_allclose(partial_out(POINTS[:40, 0], VALUES[:40], **options), expected, atol=1e-8)


@pytest.mark.parametrize(
    ("queries", "shape"), [(None, (90,)), (QUERIES, (11,)), (QUERIES[:0], (0,)), (GRID, (3, 2))]
)
def test_results_take_the_shape_of_queries_and_values(engine, queries, shape):
    assert kernel_sums(POINTS, queries, bandwidth=1).shape == shape
    assert kernel_sums(POINTS, queries, VALUES[:, 0], bandwidth=1).shape == shape
    assert kernel_sums(POINTS, queries, VALUES[:, :1], bandwidth=1).shape == (*shape, 1)
    assert kernel_sums(POINTS, queries, VALUES, bandwidth=1).shape == (*shape, 3)


def test_a_matrix_bandwidth_loses_nothing_to_an_offset():
    options = {"bandwidth": BANDWIDTHS["matrix"], "rtol": 1e-12}
    expected = reference.kernel_sums(POINTS + 1e9, QUERIES + 1e9, **options)
    assert_allclose(kernel_sums(POINTS + 1e9, QUERIES + 1e9, **options), expected, rtol=1e-12)


def test_an_empty_window_gives_nan_and_one_warning():
    with pytest.warns(KernfitWarning, match=r"\b2\b") as caught:
        got = partial_out(
            [0, 0.5, 5, 9], [1, 2, 3, 4], bandwidth=1, kernel="biweight", leave_one_out=True
        )
    assert_allclose(got, [-1, 1, np.nan, np.nan])
    assert [warning.filename for warning in caught] == [__file__]


def test_an_index_serves_any_bandwidth_from_its_own_copy(engine):
    points = POINTS.copy()
    index = KernelIndex(points)
    points[:] = 0
    for bandwidth in [0.2, *BANDWIDTHS.values(), 0.2]:
        for kernel in ("gaussian", "epanechnikov"):
            options = {"bandwidth": bandwidth, "kernel": kernel}
            expected = reference.kernel_sums(POINTS, QUERIES, VALUES, **options)
            assert_allclose(index.sums(QUERIES, VALUES, **options), expected, rtol=1e-9)


def test_the_callers_arrays_do_not_change(engine):
    arguments = [array.copy() for array in (POINTS, QUERIES, VALUES, WEIGHTS)]
    kernel_sums(*arguments[:3], bandwidth=0.5, kernel="biweight")
    partial_out(arguments[0], arguments[2], bandwidth=0.5, sample_weight=arguments[3])
    for after, before in zip(arguments, (POINTS, QUERIES, VALUES, WEIGHTS), strict=True):
        assert_array_equal(after, before)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("points", np.full((90, 2), np.nan)),
        ("points", np.zeros((90, 2, 1))),
        ("points", POINTS + 1j),
        ("points", [["a", "b"]] * 90),
        ("points", np.ma.masked_greater(POINTS, 1)),
        ("queries", [[0, np.inf]]),
        ("queries", np.zeros((4, 3))),
        ("queries", Grid([0, 1])),
        ("values", np.ones(89)),
        ("values", np.full(90, np.nan)),
        ("bandwidth", 0),
        ("bandwidth", np.inf),
        ("bandwidth", "cv"),
        ("bandwidth", [1, 2, 3]),
        ("bandwidth", [[1, 2], [2, 4]]),
        ("kernel", "gauss"),
        ("leave_one_out", True),
        ("rtol", 1e-16),
        ("rtol", np.nan),
        ("atol", -1),
        ("n_threads", 0),
        ("n_threads", 1.5),
    ],
)
def test_kernel_sums_names_a_bad_argument(name, value):
    with pytest.raises(ValueError, match=name):
        kernel_sums(**{"points": POINTS, "queries": QUERIES, "bandwidth": 1} | {name: value})


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("Z", {"Z": np.full(90, np.inf)}),
        ("values", {"values": VALUES[:5]}),
        ("degree", {"degree": 4}),
        ("ridge", {"ridge": -1}),
        ("ridge", {"ridge": 1, "degree": 1}),
        ("sample_weight", {"sample_weight": -WEIGHTS}),
    ],
)
def test_partial_out_names_a_bad_argument(name, change):
    with pytest.raises(ValueError, match=name):
        partial_out(**{"Z": POINTS, "values": VALUES, "bandwidth": 1} | change)


@pytest.mark.parametrize("axes", [(), ([],), ([1, 1],), ([2, 1],), ([0, np.nan],), ([[0, 1]],)])
def test_bad_grids_are_refused(axes):
    with pytest.raises(ValueError, match="Grid"):
        Grid(*axes)


def test_the_backend_imports_neither_scipy_nor_scikit_learn():
    script = """
import sys, kernfit
kernfit.kernel_sums([0, 1], kernfit.Grid([0, 1]), bandwidth=1)
kernfit.partial_out([0, 1], [1, 2], bandwidth=1, degree=1)
kernfit.KernelIndex([0, 1]).sums(bandwidth=1)
kernfit.reference.kernel_sums([0, 1], bandwidth=1)
kernfit.kernels.get("cosine").variance
print(sorted({"scipy", "sklearn"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


@st.composite
def cases(draw):
    n, d = draw(st.integers(1, 40)), draw(st.integers(1, 3))
    coordinates = st.one_of(st.floats(-5, 5, width=32), st.integers(-3, 3).map(float))
    return Case(
        draw(arrays(float, (n, d), elements=coordinates)),
        Rows(draw(arrays(float, (4, d), elements=coordinates))),
        draw(arrays(float, (n, 2), elements=st.floats(-1e12, 1e12, allow_subnormal=False))),
        draw(st.floats(0.01, 20)),
        draw(st.sampled_from(kernels.NAMES)),
        draw(st.booleans()),
    )


seeded = settings(max_examples=60, derandomize=True, database=None, deadline=None)
engines = st.sampled_from(_core.ENGINES)


def public_sums(case, points, queries, values, bandwidth):
    options = {"bandwidth": bandwidth, "kernel": case.kernel, "product": case.product}
    return kernel_sums(points, queries, values, **options)


@seeded
@given(cases(), engines, st.randoms(use_true_random=False), st.integers(-400, 400))
def test_sums_ignore_row_order_units_and_reflection(case, engine, random, exponent):
    order, unit = random.sample(range(case.n), case.n), 2.0**exponent
    points, queries = -unit * case.points[order], -unit * case.queries.points
    with forced(engine):
        got = public_sums(case, points, queries, case.values[order], unit * case.bandwidth)
    assert TrueSums(case).raw_faults(got, 1e-9) == []


@seeded
@given(cases(), engines)
def test_sums_add_over_points_and_ignore_batch_size(case, engine):
    parts = [part for part in (slice(0, None, 2), slice(1, None, 2)) if len(case.points[part])]
    with forced(engine):
        got = [
            sum(
                public_sums(case, case.points[part], [query], case.values[part], case.bandwidth)[0]
                for part in parts
            )
            for query in case.queries.points
        ]
    assert TrueSums(case).raw_faults(np.array(got), 1e-9) == []


@seeded
@given(cases(), engines, st.integers(0, 2), st.booleans())
def test_fits_match_the_reference(case, engine, degree, leave_out):
    own = Own(np.arange(min(case.n, 4)), leave_out)
    case = Case(case.points, own, case.values, case.bandwidth, case.kernel, case.product)
    with forced(engine):
        assert TrueFit(case, degree=degree).faults() == []


@pytest.mark.parametrize(("points", "h"), [([0, 0.1, 1e160], 1.0), ([1e10, 2e10], 1e-300)])
def test_a_range_whose_square_overflows_is_refused(points, h):
    with pytest.raises(ValueError, match="1e150 bandwidths"):
        kernel_sums(points, bandwidth=h)


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_a_few_queries_among_many_points_need_no_whole_index(kernel):
    points = np.random.default_rng(7).normal(size=(30_000, 2))
    queries = [[0, 0], [3.5, 0], [9, 9]]
    got = kernel_sums(points, queries, bandwidth=0.02, kernel=kernel)
    expected = reference.kernel_sums(points, queries, bandwidth=0.02, kernel=kernel)
    assert_allclose(got, expected, rtol=1e-9)


def test_an_index_without_a_copy_keeps_its_points_alive(engine):
    index = KernelIndex(np.asfortranarray(POINTS), copy=False)
    gc.collect()
    np.zeros(POINTS.shape)  # would take the freed memory
    expected = reference.kernel_sums(POINTS, QUERIES, bandwidth=0.5)
    assert_allclose(index.sums(QUERIES, bandwidth=0.5), expected, rtol=1e-9)
