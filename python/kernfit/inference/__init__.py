"""Intervals, standard errors and effects for a fitted regression."""

from kernfit.inference.interval import Interval

__all__ = ["Interval"]
