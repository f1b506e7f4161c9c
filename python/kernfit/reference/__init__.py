"""kernfit's estimates in plain numpy: slow, obvious, and sharing no code with the fast path.

Every function visits every pair of query and observation, in extended precision where the
platform has it. Arguments are arrays of numbers; nothing is validated and nothing warns.

=============  ==================================================================================
Sums           `kernel_sums`, `partial_out`
Regression     `regression`, `gradient`, `smoother_weights`, `local_fit`, `interval`
Density        `pdf`, `log_pdf`, `cdf`, `adaptive_stretch`
Partly linear  `partially_linear`
Criteria       `cv`, `aicc`, `lscv`, `likelihood_cv`
=============  ==================================================================================

The functions share these arguments.

queries
    Rows, or a `Grid`. None stands for the observations, and `leave_one_out=True` then leaves each
    out of its own estimate.
bandwidth
    A number, one entry per column (lambda for a categorical one), a matrix over the continuous
    columns or, in regression, a `Neighbors` with k given.
kernel, product, sample_weight
    As in the estimators.
categorical
    Maps a column's index to "unordered" or "ordered". Levels are numbers.
neighbors
    In regression, a count k: each query stretches `bandwidth` to the first point beyond its k-th
    nearest. ``Neighbors(k)`` does so with the columns' standard deviations.

Examples
--------
>>> from kernfit import reference
>>> reference.regression([0, 1, 2], [1, 2, 6], [0.5], bandwidth=1, kernel="uniform")
array([1.5])
"""

from kernfit.reference._criteria import aicc, cv, likelihood_cv, lscv
from kernfit.reference._density import adaptive_stretch, cdf, log_pdf, pdf
from kernfit.reference._partially_linear import PartiallyLinearFit, partially_linear
from kernfit.reference._regression import (
    Interval,
    LocalFit,
    gradient,
    interval,
    local_fit,
    regression,
    smoother_weights,
)
from kernfit.reference._sums import kernel_sums, partial_out

__all__ = [
    "Interval",
    "LocalFit",
    "PartiallyLinearFit",
    "adaptive_stretch",
    "aicc",
    "cdf",
    "cv",
    "gradient",
    "interval",
    "kernel_sums",
    "likelihood_cv",
    "local_fit",
    "log_pdf",
    "lscv",
    "partial_out",
    "partially_linear",
    "pdf",
    "regression",
    "smoother_weights",
]
