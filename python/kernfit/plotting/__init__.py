"""Plots of fitted models. They need matplotlib, which the `plot` extra installs."""

from kernfit.plotting.density import plot_density
from kernfit.plotting.regression import plot_partially_linear, plot_regression
from kernfit.plotting.selection import plot_selection

__all__ = ["plot_density", "plot_partially_linear", "plot_regression", "plot_selection"]
