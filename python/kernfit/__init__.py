"""Exact kernel regression, density estimation and partially linear models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kernfit import kernels
from kernfit._core import __version__, instruction_set
from kernfit.exceptions import KernfitWarning
from kernfit.grid import Grid
from kernfit.sums import KernelIndex, kernel_sums, partial_out

if TYPE_CHECKING:
    from kernfit import reference
    from kernfit.bandwidth import Neighbors
    from kernfit.estimators.density import KernelDensity
    from kernfit.estimators.partially_linear import PartiallyLinear
    from kernfit.estimators.regression import KernelRegression

# Importing scikit-learn takes most of a second, which users of the sums alone should not pay.
_HOME_OF = {
    "KernelDensity": "kernfit.estimators.density",
    "KernelRegression": "kernfit.estimators.regression",
    "Neighbors": "kernfit.bandwidth",
    "PartiallyLinear": "kernfit.estimators.partially_linear",
}

__all__ = [
    "Grid",
    "KernelDensity",
    "KernelIndex",
    "KernelRegression",
    "KernfitWarning",
    "Neighbors",
    "PartiallyLinear",
    "__version__",
    "instruction_set",
    "kernel_sums",
    "kernels",
    "partial_out",
    "reference",
]


def __getattr__(name: str) -> Any:
    if name == "reference":
        return import_module("kernfit.reference")
    if name not in _HOME_OF:
        raise AttributeError(f"module 'kernfit' has no attribute {name!r}")
    globals()[name] = getattr(import_module(_HOME_OF[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
