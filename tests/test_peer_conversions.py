"""The bandwidth conversions of docs/coming-from.md, for the kernels that its examples leave out."""

import numpy as np
import pytest
from KDEpy import NaiveKDE
from numpy.testing import assert_allclose
from sklearn import neighbors

from kernfit import KernelDensity, kernels

X = np.random.default_rng(0).normal(size=(200, 2))
QUERIES = X[:20] + 0.05


@pytest.mark.parametrize("kernel", kernels.NAMES)
def test_kdepy_bandwidth_is_the_kernels_standard_deviation(kernel):
    name = {"epanechnikov": "epa", "triangular": "tri", "uniform": "box"}.get(kernel, kernel)
    theirs = NaiveKDE(name, bw=0.3).fit(X[:, 0]).evaluate(QUERIES[:, 0])
    h = 0.3 / np.sqrt(kernels.get(kernel).variance)
    assert_allclose(KernelDensity(h, kernel=kernel).fit(X[:, 0]).pdf(QUERIES[:, 0]), theirs)


@pytest.mark.parametrize("kernel", ["gaussian", "tophat", "epanechnikov", "exponential", "linear"])
def test_scikit_learn_names_and_bandwidths_carry_over(kernel):
    theirs = neighbors.KernelDensity(bandwidth=0.7, kernel=kernel).fit(X).score_samples(QUERIES)
    assert_allclose(KernelDensity(0.7, kernel=kernel).fit(X).score_samples(QUERIES), theirs)
