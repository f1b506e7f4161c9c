"""Bandwidth selection for regressions, densities and partially linear models."""

from kernfit.bandwidth.clusters import find_clusters
from kernfit.bandwidth.density import select_density
from kernfit.bandwidth.partially_linear import select_partially_linear
from kernfit.bandwidth.problem import Neighbors, Problem, Selection
from kernfit.bandwidth.regression import select_regression

__all__ = [
    "Neighbors",
    "Problem",
    "Selection",
    "find_clusters",
    "select_density",
    "select_partially_linear",
    "select_regression",
]
