"""A window's moments in a form that adds over blocks, and the local polynomial that they give.

A query's row holds the log of its mass, then the window's means of u^a, of u^a y and of |y|.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from kernfit._engine import EMPTY, TRIMMED, Queries, Sample, Sums, Window, exponents, product_terms
from kernfit._slices import slices
from kernfit._types import Bools, Floats, Ints
from kernfit.dask.data import Block
from kernfit.dask.pairs import Summand

# The Gram matrices that are solved together hold this many numbers.
GRAM_ENTRIES = 2**16


class Fitted(NamedTuple):
    """The fit at one part of the queries."""

    value: Floats
    """(m, c); NaN where the window is empty or trimmed. With a ridge an empty window gives 0."""
    degree: Ints
    """The degree that the window supports, or EMPTY, or TRIMMED."""
    log_mass: Floats
    doubtful: Bools
    """Where the careful pass has yet to decide."""
    extrapolates: Bools
    """Where the smoother's squared weights sum to more than 1, if that was asked for."""


class Settings(NamedTuple):
    """What turns moments into a fit."""

    d: int
    degree: int
    ridge: float
    trim: float | None
    heaviest: float | None
    """The largest weight, if windows that may extrapolate are to count as doubtful."""
    max_gain: float
    """A fit that magnifies the moments' errors more than this is doubtful."""


def summand(columns: Ints, settings: Settings, rtol: float) -> Summand:
    """What gives a `Fitted` for these columns of the blocks' values, from moments within `rtol`."""
    d, degree = settings.d, settings.degree if settings.d else 0
    width = math.comb(d + 2 * degree, d) + (math.comb(d + degree, d) + (degree > 0)) * len(columns)
    build = partial(_build, columns=columns, degree=degree, rtol=rtol)
    solve = partial(_solve, c=len(columns), settings=settings)
    return Summand(build, _merge, np.append(-np.inf, np.zeros(width)), solve, _join)


def _solve(moments: Floats, c: int, settings: Settings) -> Fitted:
    d, degree, ridge, trim, heaviest, max_gain = settings
    m, log_mass = len(moments), moments[:, 0].copy()
    doubtful = np.zeros(m, dtype=bool)
    with np.errstate(divide="ignore", over="ignore"):
        if degree and d:
            value, gain, leverage = _polynomial(moments[:, 1:], d, c, degree)
            doubtful = ~(gain <= max_gain)
            if heaviest is not None:
                doubtful |= ~(np.log(np.abs(leverage) * heaviest) <= log_mass)
        else:
            value = moments[:, 2:].copy()
        if ridge:
            value /= 1 + np.exp(math.log(ridge) - log_mass)[:, None]
        degrees = np.where(log_mass == -np.inf, EMPTY, degree).astype(np.int8)
        if trim is not None:
            degrees[log_mass <= np.log(trim)] = TRIMMED
    value[(degrees == TRIMMED) if ridge else (degrees < 0)] = np.nan
    return Fitted(value, degrees, log_mass, doubtful & (degrees >= 0), np.zeros(m, dtype=bool))


def _build(
    sample: Sample, window: Window, block: Block, columns: Ints, degree: int, rtol: float
) -> Callable[[Queries], Floats]:
    y = block.values
    assert y is not None
    if len(columns) < y.shape[1]:
        y = y.take(columns, axis=1)
    requests: list[tuple[Floats | None, int, float]]
    if degree:
        requests = [(None, 2 * degree, rtol), (y, degree, rtol), (np.abs(y), 0, 0.01)]
    else:
        requests = [(np.column_stack([np.ones(sample.n), y]), 0, rtol)]
    sums = [
        Sums(sample, window, values, weights=block.weights, order=order, rtol=tolerance)
        for values, order, tolerance in requests
    ]
    return partial(_rows, sums)


def _rows(sums: list[Sums], queries: Queries) -> Floats:
    found = [one.moments(queries) for one in sums]
    mass, log_scale = found[0][0][:, 0, 0], found[0][1]
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        means = [
            moments.reshape(len(mass), -1) * (np.exp(own_scale - log_scale) / mass)[:, None]
            for moments, own_scale in found
        ]
        result = np.column_stack([np.log(mass) + log_scale, *means])
    # A column of zeros has no scale of its own.
    result[np.isnan(result)] = 0.0
    result[~(mass > 0)] = np.append(-np.inf, np.zeros(result.shape[1] - 1))
    return result


def _merge(first: Floats, second: Floats) -> Floats:
    top = np.maximum(first[:, :1], second[:, :1])
    top[top == -np.inf] = 0.0
    a, b = np.exp(first[:, :1] - top), np.exp(second[:, :1] - top)
    means = (a * first[:, 1:] + b * second[:, 1:]) / np.maximum(a + b, 1.0)
    return np.hstack([np.logaddexp(first[:, :1], second[:, :1]), means])


def _join(fits: Sequence[Fitted]) -> Fitted:
    return Fitted._make(map(np.concatenate, zip(*fits, strict=True)))


def _polynomial(means: Floats, d: int, c: int, degree: int) -> tuple[Floats, Floats, Floats]:
    """The value, the factor by which it magnifies the moments' errors, and leverage times mass."""
    doubled, pattern = exponents(d, 2 * degree), product_terms(d, degree)
    value, gain, leverage = np.empty((len(means), c)), np.empty(len(means)), np.empty(len(means))
    for rows in slices(len(means), GRAM_ENTRIES // pattern.size):
        gram, right = means[rows, pattern], means[rows, len(doubled) : -c]
        # Errors are in proportion to the size of u^a, or to 1 where that is smaller.
        unit = np.sqrt(np.maximum(np.einsum("qaa->qa", gram), 1.0))
        gram = gram / unit[:, :, None] / unit[:, None]
        right = right.reshape(len(gram), -1, c) / unit[:, :, None]
        spectrum, vectors = np.linalg.eigh(gram)
        regular = spectrum[:, 0] > 1e-9
        spectrum[~regular] = 1.0
        inverse = vectors / spectrum[:, None] @ vectors.swapaxes(1, 2)
        coefficients = inverse @ right
        sizes = np.abs(coefficients).sum(axis=1) / np.maximum(means[rows, -c:], 1e-300)
        value[rows], leverage[rows] = coefficients[:, 0], inverse[:, 0, 0]
        magnified = np.abs(inverse[:, 0]).sum(axis=1) * (1 + sizes.max(axis=1))
        gain[rows] = np.where(regular, magnified, np.inf)
    return value, gain, leverage
