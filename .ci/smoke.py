"""A short check of an installed kernfit, needing none of the extras. It also suits an emulator."""

import argparse
import itertools
import platform
import sys
import sysconfig
from importlib import metadata

import numpy as np
from numpy.testing import assert_allclose

import kernfit
from kernfit import _core, reference


def check_installation() -> None:
    files = {file.name for file in metadata.files("kernfit") or []}
    assert {"LICENSE", "third-party-notices.txt", "py.typed", "_core.pyi"} <= files
    assert kernfit.__version__ == metadata.version("kernfit")
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        assert not sys._is_gil_enabled(), "importing kernfit turned the GIL on"


def check_sums(rng: np.random.Generator) -> None:
    """Every engine on every instruction set of this CPU, against the reference."""
    places = ["rows", "grid", "product grid"]
    for d, kernel, place in itertools.product([1, 2, 3], kernfit.kernels.NAMES, places):
        points, values = rng.normal(size=(300, d)), rng.uniform(1, 2, 300)
        grid = kernfit.Grid(*[np.linspace(-1, 1, 3)] * d)
        queries = rng.normal(size=(20, d)) if place == "rows" else grid
        window = {"bandwidth": 0.9, "kernel": kernel, "product": place == "product grid"}
        exact = reference.kernel_sums(points, queries, values, **window)
        for name, engine in itertools.product(_core.instruction_sets(), _core.ENGINES):
            _core.force_instruction_set(name)
            _core.force_engine(engine)
            sums = kernfit.kernel_sums(points, queries, values, **window)
            assert_allclose(sums, exact, rtol=1e-9, atol=1e-13, err_msg=f"{name} {engine} {window}")
    _core.force_instruction_set("")
    _core.force_engine("")


def check_estimators(rng: np.random.Generator) -> None:
    """Each estimator with its default bandwidth search."""
    z, x, noise = rng.normal(size=(3, 400))
    y, at = np.sin(2 * z) + 0.5 * x + 0.3 * noise, np.linspace(-1, 1, 5)

    curve = kernfit.KernelRegression(degree=1).fit(z, y)
    exact = reference.regression(z, y, at, bandwidth=curve.bandwidth_, degree=1)
    assert_allclose(curve.predict(at), exact, atol=1e-8)

    density = kernfit.KernelDensity().fit(z)
    assert_allclose(density.pdf(at), reference.pdf(z, at, bandwidth=density.bandwidth_), rtol=1e-8)

    model = kernfit.PartiallyLinear([0]).fit(np.column_stack([z, x]), y)
    assert abs(model.coef_[0] - 0.5) < 4 * model.se_[0] < 0.1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baseline-only", action="store_true", help="fail on a CPU with AVX2")
    if parser.parse_args().baseline_only:
        assert len(_core.instruction_sets()) == 1, _core.instruction_sets()
    rng = np.random.default_rng(0)
    check_installation()
    check_sums(rng)
    check_estimators(rng)
    print(
        f"kernfit {kernfit.__version__} works: Python {platform.python_version()}, "
        f"numpy {np.__version__}, {' '.join(_core.instruction_sets())}, from {kernfit.__path__[0]}"
    )


if __name__ == "__main__":
    main()
