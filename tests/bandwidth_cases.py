"""Short ways to call the selectors on arrays."""

import numpy as np

from kernfit._checks import as_weights
from kernfit._columns.levels import Levels
from kernfit._engine import Sample
from kernfit.bandwidth import Problem, select_density, select_regression


def problem(X, *, categorical=None, sample_weight=None, **options):
    """The problem for an array whose categorical columns, if any, come last."""
    X = np.asarray(X, dtype=float).reshape(len(X), -1)
    kinds = categorical or {}
    d = X.shape[1] - len(kinds)
    coded = [np.unique(X[:, j], return_inverse=True) for j in sorted(kinds)]
    levels = tuple(
        Levels(values.tolist(), kinds[j] == "ordered")
        for j, (values, _) in zip(sorted(kinds), coded, strict=True)
    )
    codes = np.column_stack([codes for _, codes in coded]) if kinds else None
    return Problem(
        Sample(np.ascontiguousarray(X[:, :d]), codes),
        levels,
        tuple(map(str, range(X.shape[1]))),
        as_weights(sample_weight, len(X)),
        **options,
    )


def regression(X, y, method="cv", *, degree=0, ridge=0.0, trim=None, **options):
    y = np.asarray(y, dtype=float).reshape(len(y), -1)
    return select_regression(
        problem(X, **options), y, method, degree=degree, ridge=ridge, trim=trim
    )


def density(X, method="auto", *, bounds=None, **options):
    bounds = None if bounds is None else np.array(bounds, dtype=float).reshape(-1, 2)
    return select_density(problem(X, **options), method, bounds=bounds)


def values(selection):
    """h and the lambdas, in the order of the columns."""
    return np.concatenate([selection.h, selection.lambdas])


def wavy(n, d=1, seed=0, noise=0.3):
    """Uniform columns, and a y that depends on the first two."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n, d))
    return X, np.sin(4 * X[:, 0]) + (d > 1) * 2 * X[:, 1 % d] ** 2 + noise * rng.normal(size=n)


def assert_is_a_minimum(criterion, bandwidth, highest=np.inf, slack=1e-5):
    """No single bandwidth can move by a fifth and lower the criterion by more than `slack`."""
    here = criterion(bandwidth)
    for j in range(len(bandwidth)):
        for factor in (0.8, 1.25):
            moved = bandwidth.copy()
            moved[j] *= factor
            assert criterion(np.minimum(moved, highest)) >= here - slack * abs(here)
