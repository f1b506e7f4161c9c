"""The benchmarks' own arithmetic: their errors must be real and their verdicts right."""

from dataclasses import replace

import numpy as np
import pytest

from bench.contests import Outcome, Target, at_most
from bench.errors import Check, relative_error
from bench.work import SHAPES, Work, distances
from kernfit import reference


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov", "exponential"])
@pytest.mark.parametrize("estimate", ["pdf", "log_pdf", "kernel_sums"])
@pytest.mark.parametrize("queries", [{"m": 30}, {"nodes": 12}])
def test_dropping_far_points_does_not_change_the_reference(kernel, estimate, queries):
    work = Work(300, 2, 0.8 if kernel == "epanechnikov" else 0.05, kernel, **queries)
    exact = getattr(reference, estimate)(work.X, work.queries, **work.window)
    check = Check(work, estimate)
    assert check(exact) < 1e-13
    assert check(exact * 1.001) == pytest.approx(1e-3)


def test_leave_one_out_check_leaves_the_row_out():
    work = Work(100, h=0.1, degree=1)
    exact = reference.regression(work.X, work.y, degree=1, leave_one_out=True, **work.window)
    assert Check(work, leave_out=True)(exact) < 1e-9
    assert Check(work, own=True)(exact) > 1e-3


def test_a_missing_value_on_one_side_is_not_hidden():
    assert relative_error([1, np.nan], [1, np.nan]) == 0
    assert np.isnan(relative_error([1, np.nan], [1, 2]))


@pytest.mark.parametrize("shape", SHAPES)
def test_other_shapes_keep_as_many_pairs_in_reach(shape):
    normal = Work(1000, 2, 0.3, "epanechnikov")
    other = normal.reshaped(shape)
    shares = [np.mean(distances(work.shape, 2) <= work.h) for work in (normal, other)]
    assert shares[1] == pytest.approx(shares[0], rel=0.05)
    assert replace(other, shape="normal", h=0.3) == normal


def test_targets_point_the_right_way():
    assert Outcome(1.0, 10.0, target=Target(8)).met
    assert not Outcome(1.0, 5.0, target=Target(8)).met
    assert Outcome(2.0, 1.0, target=at_most(3)).met
    assert not Outcome(4.0, 1.0, target=at_most(3)).met
    assert Outcome(1.0, target=Target(8)).met is None
