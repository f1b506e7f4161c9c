"""A short run of the fuzzer, and proof that its checks can fail."""

import fuzz
import numpy as np
import pytest
from oracle import Case, TrueFit, TrueSums

from kernfit._engine import Rows


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("family", fuzz.FAMILIES)
def test_the_fuzzer_finds_nothing(seed, family):
    findings = (fuzz.run_case(seed, index, family) for index in range(60))
    assert list(filter(None, findings)) == []


# Cases, by seed and number, that are rare enough for a short run to miss.
HARD_CASES = {
    "stiff weights": (100, [3578, 9441, 32564, 50773, 66031, 72645, 72972, 73850, 75612]),
    "a heavy weight far out": (100, [14585, 28204, 49163]),
    "values that the polynomial nearly ignores": (100, [7881, 24398, 70943, 75722]),
    "leverages and variances": (100, [35905, 53989, 93627]),
    "a slope under a ridge, far from the data": (101, [32139]),
    "the same with a huge y and a tiny unit": (8, [979]),
    "a slope in range where the values underflow": (104, [46711]),
    "slopes whose nearest points lie at the query": (104, [72892]),
    "signs that cancel in one moment": (104, [80007]),
    "nearly dependent terms": (105, [9954]),
    "heavy weights far out, in sweeps and variances": (105, [12808, 35780]),
    "a light point that the polynomial passes through": (101, [89020]),
    "noise along a direction that only light points support": (102, [2143]),
    "columns that are equal but for the lightest points": (105, [63720]),
    "a fit that nearly passes through one heavy point": (106, [58466]),
    "noise only where the weights cancel": (107, [35147]),
    "too few points for a plane, under stiff weights": (109, [38902, 42490, 78289, 96455]),
    "tiny values at the very edge of a product kernel": (108, [38119]),
    "a y of 0 at a tied value, between neighbours that weigh nothing": (109, [81551]),
    "an outlier whose weight cancels but for faint points": (110, [15967]),
    "a constant column among stiff weights": (110, [25630]),
    "nearly dependent terms at the least rtol": (110, [701, 45374]),
    "an outlier that the fit weighs far less than the kernel does": (112, [88296]),
    "tiny values at far levels": (117, [39832]),
    "a slope that is identified but for the data's roundings": (117, [99932]),
    "subnormal terms in one column of the moments": (119, [3399]),
    "a polynomial through the means of near ties": (119, [43505]),
    "tiny values far from the query": (122, [36923]),
    "the slope of a huge value at the edge of a window": (122, [83079]),
    "a pivot that is only the error of an earlier term": (141, [39810]),
}
HARD_DISCRETE_CASES = {
    "an outlier whose weight cancels but for faint values": (111, [27924, 38298]),
    "a heavy weight far out, in high moments": (111, [30220]),
    "a slope that a faint value moves": (111, [35886]),
    "terms that only faint values keep independent": (111, [76, 3277, 5455, 35970, 38150]),
    "a fit far below the mean of values of one sign": (113, [26812, 40125]),
    "a polynomial through the means at a few values": (113, [78851]),
    "a slope beside products of faint columns, which underflow": (113, [73132]),
    "a slope beside a dummy's square, under stiff weights": (116, [11365, 39744]),
}


@pytest.mark.parametrize("kind", HARD_CASES | HARD_DISCRETE_CASES)
def test_hard_cases_meet_the_contract(kind):
    seed, indices = (HARD_CASES | HARD_DISCRETE_CASES)[kind]
    family = "discrete" if kind in HARD_DISCRETE_CASES else "any"
    findings = (fuzz.run_case(seed, index, family) for index in indices)
    assert list(filter(None, findings)) == []


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
@pytest.mark.parametrize("damage", [1 + 1e-7, np.nan])
def test_the_oracle_notices_one_wrong_answer(kernel, damage):
    points = np.linspace(0, 1, 30)[:, None]
    case = Case(points, Rows(points[::5]), 1 + points**2, 0.3, kernel)
    sums, values = case.sums().at(case.queries), case.local_fit(degree=2).at(case.queries).value
    sums[3] *= damage
    values[3] *= damage
    assert "query 3" in TrueSums(case).raw_faults(sums, 1e-9)[0]
    assert "query 3" in TrueSums(case).log_faults(np.log(sums), 1e-9)[0]
    assert "query 3" in TrueFit(case, degree=2).value_faults(values, 1e-9)[0]
