"""Intervals, standard errors and effects for a fitted regression."""

from kernfit.inference.effects import Effects, average_effects
from kernfit.inference.interval import Interval
from kernfit.inference.regression import gradient_interval, regression_interval
from kernfit.inference.residuals import conditional_variance

__all__ = [
    "Effects",
    "Interval",
    "average_effects",
    "conditional_variance",
    "gradient_interval",
    "regression_interval",
]
