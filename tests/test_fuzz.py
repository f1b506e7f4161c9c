"""A short run of the fuzzer, and proof that its checks can fail."""

import fuzz
import numpy as np
import pytest
from oracle import Case, TrueFit, TrueSums

from kernfit._engine import Rows


@pytest.mark.parametrize("seed", range(4))
def test_the_fuzzer_finds_nothing(seed):
    assert [finding for index in range(60) if (finding := fuzz.run_case(seed, index))] == []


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
