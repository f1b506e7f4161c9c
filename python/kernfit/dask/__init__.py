"""Kernel sums and estimators on Dask arrays and data frames. Needs the ``dask`` extra.

The estimators are those of `kernfit` itself, which come here when given a Dask collection. Work
runs on whichever scheduler is active. A result is a Dask array if the queries are a Dask
collection, and a numpy array if they are in memory.
"""

from kernfit.dask.sums import kernel_sums, partial_out
from kernfit.estimators.density import KernelDensity
from kernfit.estimators.partially_linear import PartiallyLinear
from kernfit.estimators.regression import KernelRegression

__all__ = ["KernelDensity", "KernelRegression", "PartiallyLinear", "kernel_sums", "partial_out"]
