"""Kernel densities in engine terms: values, distribution functions, draws and intervals."""

from kernfit.density.estimate import Density

__all__ = ["Density"]
