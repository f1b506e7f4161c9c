"""The same work done by other libraries. Each function converts the bandwidth for its library."""

import sys
from contextlib import redirect_stdout
from typing import Any

import mlpack
import numpy as np
import r2py_kernsmooth
from KDEpy import FFTKDE
from scipy.interpolate import RegularGridInterpolator
from scipy.stats import gaussian_kde
from sklearn.neighbors import KernelDensity
from statsmodels.nonparametric.kernel_regression import KernelReg

from bench.errors import Check
from bench.measure import Side
from bench.work import Work
from kernfit import Grid, kernels

KDEPY_NAMES = {"epanechnikov": "epa", "triangular": "tri", "uniform": "box"}
KDEPY_NODES = {1: 1024, 2: 256, 3: 64}
SKLEARN_NAMES = {"triangular": "linear", "uniform": "tophat"}


def argsort(work: Work, check: Check) -> Side:
    """Not a smoother, but a yardstick that every machine has."""
    column = work.X[:, 0].copy()
    return Side(lambda: np.argsort(column), name="np.argsort")


def mlpack_tree(work: Work, check: Check, rtol: float = 1e-8) -> Side:
    def run() -> Any:
        # It reorders the arrays that it is given unless told to copy them.
        return mlpack.kde(
            reference=work.X,
            query=work.queries,
            rel_error=rtol,
            copy_all_inputs=True,
            **work.window,
        )["predictions"]

    return Side(run, check, "mlpack")


def blocked_numpy(work: Work, check: Check) -> Side:
    """A Gaussian density from one matrix product and one exp per block of 32 queries."""

    def run() -> np.ndarray:
        points, queries = work.X / work.h, work.queries / work.h
        left = np.column_stack([queries, -(queries**2).sum(axis=1) / 2, np.ones(len(queries))])
        right = np.vstack([points.T, np.ones(work.n), -(points**2).sum(axis=1) / 2])
        sums = np.empty(len(queries))
        for start in range(0, len(queries), 32):
            block = left[start : start + 32] @ right
            sums[start : start + 32] = np.exp(block, out=block).sum(axis=1)
        return sums / (work.n * (work.h * np.sqrt(2 * np.pi)) ** work.d)

    return Side(run, check, "numpy in blocks")


def sklearn_model(work: Work, rtol: float = 1e-8) -> KernelDensity:
    kernel = SKLEARN_NAMES.get(work.kernel, work.kernel)
    return KernelDensity(bandwidth=work.h, kernel=kernel, rtol=rtol).fit(work.X)


def sklearn(work: Work, check: Check, rtol: float = 1e-8) -> Side:
    return Side(
        lambda: np.exp(sklearn_model(work, rtol).score_samples(work.queries)), check, "scikit-learn"
    )


def scipy_kde(work: Work, check: Check) -> Side:
    """One column only: its bandwidth is a factor on the standard deviation."""
    x = work.X[:, 0]
    return Side(lambda: gaussian_kde(x, work.h / x.std(ddof=1))(work.queries.T), check, "scipy")


def kdepy(work: Work, check: Check, nodes: int | None = None) -> Side:
    """Binning and an FFT on a grid, then linear interpolation if the queries are scattered."""
    name = KDEPY_NAMES.get(work.kernel, work.kernel)
    bw = work.h * np.sqrt(kernels.get(work.kernel).variance)
    # It refuses data outside its grid.
    low, high = min(-6, work.X.min() - 0.1), max(6, work.X.max() + 0.1)
    axis = np.linspace(low, high, nodes or KDEPY_NODES[work.d])
    grid = work.queries if work.nodes else Grid(*[axis] * work.d)
    rows = grid.nodes()

    def run() -> np.ndarray:
        values = FFTKDE(name, bw).fit(work.X).evaluate(rows).reshape(grid.shape)
        if work.nodes:
            return values
        if work.d == 1:
            return np.interp(work.queries[:, 0], axis, values)
        interpolate = RegularGridInterpolator(grid.axes, values, bounds_error=False, fill_value=0)
        return interpolate(work.queries)

    return Side(run, check, "KDEpy" if work.nodes else "KDEpy, interpolated")


def locpoly(work: Work, check: Check) -> Side:
    """Binned local polynomials on a grid over the range of the data."""
    options = {"degree": work.degree, "bandwidth": work.h, "gridsize": work.nodes}
    return Side(
        lambda: r2py_kernsmooth.locpoly(work.X[:, 0], work.y, **options)["y"], check, "locpoly"
    )


def statsmodels_model(work: Work, bandwidth: Any) -> KernelReg:
    kind = ["lc", "ll"][work.degree or 0]
    return KernelReg(work.y, work.X, "c" * work.d, kind, bw=bandwidth, rng=0)


def statsmodels(work: Work, check: Check) -> Side:
    bandwidth = [work.h] * work.d
    return Side(
        lambda: statsmodels_model(work, bandwidth).fit(work.queries)[0], check, "statsmodels"
    )


def statsmodels_cv(work: Work, check: Check) -> Side:
    return Side(
        lambda: statsmodels_model(work, "cv_ls"),
        lambda model: Check(work, bandwidth=abs(model.bw)).evaluating(lambda q: model.fit(q)[0]),
        "statsmodels",
        lambda model: cv_note(work, abs(model.bw)),
    )


def fastlpr_cv(work: Work, check: Check) -> Side:
    """Generalised cross-validation over 25 bandwidths, which are in standard deviations."""
    with redirect_stdout(sys.stderr):  # it prints a banner
        import fastlpr

    per_column = round(25 ** (1 / work.d))
    candidates = fastlpr.get_hlist([per_column] * work.d, [[0.01, 0.5]] * work.d)
    sd = work.X.std(axis=0, ddof=1)
    fastlpr.cv_fastlpr(work.X[:200], work.y[:200], h=candidates)  # compiles, off the clock
    return Side(
        lambda: fastlpr.cv_fastlpr(work.X, work.y, h=candidates),
        lambda fit: Check(work, bandwidth=np.ravel(fit.h) * sd, own=True)(fit.yhat),
        "fastlpr",
        lambda fit: cv_note(work, np.ravel(fit.h) * sd),
    )


def cv_note(work: Work, bandwidth: np.ndarray) -> str:
    """How good a chosen bandwidth is, by the exact leave-one-out squared error."""
    residuals = work.y - work.fit(bandwidth=bandwidth).leave_one_out()
    return f"CV score {np.mean(residuals**2):.5f}"
