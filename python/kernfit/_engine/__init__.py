"""The private Python face of the C++ core. It trusts its arguments and never warns."""

from kernfit._engine.groups import by_groups
from kernfit._engine.local_fit import EMPTY, TRIMMED, Fit, LocalFit
from kernfit._engine.sample import Own, Queries, Rows, Sample, Window, count, private_copy
from kernfit._engine.sums import Sums, exponents, product_terms
from kernfit._engine.threads import serial_blas

__all__ = [
    "EMPTY",
    "TRIMMED",
    "Fit",
    "LocalFit",
    "Own",
    "Queries",
    "Rows",
    "Sample",
    "Sums",
    "Window",
    "by_groups",
    "count",
    "exponents",
    "private_copy",
    "product_terms",
    "serial_blas",
]
