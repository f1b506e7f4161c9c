"""The kernels' functions and constants, against quadrature."""

import math
import pickle

import numpy as np
import pytest
from scipy import integrate

from kernfit import kernels, reference
from kernfit.reference import _kernels

each_kernel = pytest.mark.parametrize("name", kernels.NAMES)


def radial_integral(function, kernel, d):
    sphere = 2 * math.pi ** (d / 2) / math.gamma(d / 2)
    top = min(kernel.support, 100)
    return sphere * integrate.quad(lambda r: function(r) * r ** (d - 1), 0, top, epsabs=0)[0]


@each_kernel
def test_is_the_density_that_the_reference_uses(name):
    kernel, u = kernels.get(name), np.linspace(-3, 3, 49)
    expected = reference.kernel_sums([0.0], u, bandwidth=1, kernel=name)
    np.testing.assert_allclose(kernel(u), expected, rtol=1e-14)
    assert radial_integral(kernel, kernel, 1) == pytest.approx(1, rel=1e-10)
    assert kernel([np.inf, -1e300]).tolist() == [0, 0]


@each_kernel
@pytest.mark.parametrize("d", [1, 2, 3, 5])
def test_radial_constants(name, d):
    kernel = kernels.get(name)
    mass = radial_integral(kernel, kernel, d)
    variance = radial_integral(lambda r: r * r * kernel(r), kernel, d) / mass / d
    roughness = radial_integral(lambda r: kernel(r) ** 2, kernel, d) / mass**2
    assert math.exp(kernel.log_mass(d, False)) == pytest.approx(mass, rel=1e-9)
    assert kernel.variance_in(d, False) == pytest.approx(variance, rel=1e-9)
    assert kernel.roughness_in(d, False) == pytest.approx(roughness, rel=1e-9)
    ratio = (roughness * (4 * math.pi) ** (d / 2) / variance**2) ** (1 / (d + 4))
    assert kernel.gaussian_ratio(d, False) == pytest.approx(ratio, rel=1e-9)


@each_kernel
def test_product_constants(name):
    kernel = kernels.get(name)
    assert kernel.log_mass(3, True) == kernel.log_mass(0, False) == 0
    assert kernel.variance_in(3, True) == kernel.variance
    assert kernel.roughness_in(3, True) == pytest.approx(kernel.roughness**3, rel=1e-14)


@each_kernel
def test_constants_hold_in_hundreds_of_columns(name):
    kernel = kernels.get(name)
    assert kernel.log_mass(400, False) == pytest.approx(_kernels.log_mass(name, 400, False))
    assert 0 < kernel.gaussian_ratio(400, False) < np.inf


def test_names_ignore_case_and_include_aliases():
    assert kernels.get("GAUSSIAN").name == "gaussian"
    assert kernels.get("tophat") is kernels.get("uniform")
    assert kernels.get("Linear") is kernels.get("triangular")
    assert pickle.loads(pickle.dumps(kernels.get("cosine"))) is kernels.get("cosine")


@pytest.mark.parametrize("name", ["gauss", None, 3, ["gaussian"]])
def test_unknown_name_lists_the_choices(name):
    with pytest.raises(ValueError, match=r"kernel is .*'epanechnikov'"):
        kernels.get(name)
