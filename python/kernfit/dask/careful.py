"""Local polynomials at the queries whose moments are too ill-conditioned to solve.

Each block reduces its rows of a query's weighted design to a triangular factor, and factors stack
and reduce again, so the conditioning is never squared. The design is centred on the window's
heaviest observation, which a first round finds. That keeps a slope that only faint points identify.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kernfit import kernels
from kernfit._engine import Window, exponents
from kernfit._types import Bools, Floats, Ints
from kernfit.dask.data import Block

# A term depends on earlier ones when they leave less than this share of its norm.
RANK_TOLERANCE = 1e-7


class Doubtful(NamedTuple):
    """The queries of one part that need care."""

    rows: Ints
    """Their places in the part."""
    points: Floats
    codes: Ints | None
    window: Window
    reach: Floats
    """For each, the distance in bandwidths beyond which observations are ignored."""


class Solved(NamedTuple):
    """The fits at doubtful queries."""

    value: Floats
    degree: Ints
    squared_weights: Floats
    least_norm: Floats
    """Of the terms less their projections on earlier ones, under weights that sum to 1."""


def heaviest(block: Block, doubtful: Doubtful, leave_out: bool) -> Floats:
    """For each query, the largest log weight in the block and then that observation's point."""
    found = np.full((len(doubtful.rows), 1 + block.points.shape[1]), -np.inf)
    for q, rows, logs in _windows(block, doubtful, leave_out):
        found[q] = logs.max(), *block.points[rows[logs.argmax()]]
    return found


def heavier(first: Floats, second: Floats) -> Floats:
    """Combines two results of `heaviest`."""
    return np.where(first[:, :1] >= second[:, :1], first, second)


def factors(
    block: Block, doubtful: Doubtful, origins: Floats, degree: int, columns: Ints, leave_out: bool
) -> Floats:
    """Per query, the factors of [terms, y] under the weights and under their squares."""
    assert block.values is not None
    powers = exponents(block.points.shape[1], degree)
    size = len(powers) + len(columns)
    result = np.zeros((len(doubtful.rows), 2, len(powers), size))
    for q, rows, logs in _windows(block, doubtful, leave_out):
        u = (block.points[rows] - origins[q, 1:]) / doubtful.window.bandwidth
        design = np.hstack([_terms(u, powers), block.values[np.ix_(rows, columns)]])
        weights = np.exp(np.outer([0.5, 1.0], logs - origins[q, 0]))
        result[q] = _triangle(design * weights[:, :, None], len(powers))
    return result


def stacked(first: Floats, second: Floats) -> Floats:
    """Combines two results of `factors`."""
    return _triangle(np.concatenate([first, second], axis=-2), first.shape[-2])


def solve(u: Floats, triangles: Floats, degree: int) -> Solved:
    """At `u` from the origins, the fit of the highest degree that identifies the value."""
    m, d = u.shape
    powers = exponents(d, degree)
    n_terms, orders = len(powers), powers.sum(axis=1)
    left = triangles[:, 0].copy()
    own_norms = np.linalg.norm(left[:, :, :n_terms], axis=1)
    # Gram-Schmidt on the factor's columns, which stand for polynomials with these coefficients.
    coefficients = np.tile(np.eye(n_terms, left.shape[2]), (m, 1, 1))
    at_query = _terms(u, powers)

    value, weight_polynomial = np.zeros((m, left.shape[2] - n_terms)), np.zeros((m, n_terms))
    best = Solved(value.copy(), np.zeros(m, dtype=np.intp), np.ones(m), np.full(m, np.inf))
    identified: Bools = np.ones(m, dtype=bool)
    for k in range(n_terms):
        norm = np.linalg.norm(left[:, :, k], axis=1)
        np.minimum(best.least_norm, norm / own_norms[:, 0], out=best.least_norm)
        pieces = coefficients[:, :, k] * at_query
        reading, independent = pieces.sum(axis=1), norm > RANK_TOLERANCE * own_norms[:, k]
        size = np.abs(pieces).sum(axis=1) + own_norms[:, k] / own_norms[:, 0]
        identified &= independent | (np.abs(reading) <= RANK_TOLERANCE * size)

        norm = np.where(independent, norm, np.inf)[:, None]
        direction, polynomial = left[:, :, k] / norm, coefficients[:, :, k] / norm
        overlaps = np.einsum("qr,qrc->qc", direction, left)
        left -= direction[:, :, None] * overlaps[:, None]
        coefficients -= polynomial[:, :, None] * overlaps[:, None]
        value += reading[:, None] / norm * overlaps[:, n_terms:]
        weight_polynomial += reading[:, None] / norm * polynomial

        if k + 1 == n_terms or orders[k + 1] > orders[k]:
            weights = np.einsum("qrt,qt->qr", triangles[:, 1, :, :n_terms], weight_polynomial)
            best.value[identified], best.degree[identified] = value[identified], orders[k]
            best.squared_weights[identified] = (weights[identified] ** 2).sum(axis=1)
    return best


def _terms(u: Floats, powers: Ints) -> Floats:
    table = np.vander(u.ravel(), int(powers.max()) + 1, increasing=True).reshape(*u.shape, -1)
    terms: Floats = table[:, np.arange(u.shape[1]), powers].prod(axis=2)
    return terms


def _triangle(rows: Floats, n_terms: int) -> Floats:
    """The leading rows of R in a QR factorisation.

    Zero rows on top turn Householder's method into modified Gram-Schmidt, whose accuracy does not
    depend on the order or the sizes of the rows.
    """
    zeros = np.zeros((*rows.shape[:-2], n_terms, rows.shape[-1]))
    factor = np.linalg.qr(np.concatenate([zeros, rows], axis=-2), mode="r")
    return np.asarray(factor)[..., :n_terms, :]


def _windows(
    block: Block, doubtful: Doubtful, leave_out: bool
) -> Iterator[tuple[int, Ints, Floats]]:
    """For each query that reaches the block: its number, the rows reached and their log weights."""
    window, h = doubtful.window, doubtful.window.bandwidth
    axis = int(np.argmax(np.ptp(block.points, axis=0) / h))
    order = np.argsort(block.points[:, axis])
    line, centres = block.points[order, axis], doubtful.points[:, axis]
    radii = doubtful.reach * h[axis] * (1 + 1e-9) + np.spacing(np.abs(centres))
    starts, stops = np.searchsorted(line, [centres - radii, centres + radii])
    for q in np.flatnonzero(starts < stops).tolist():
        rows = order[starts[q] : stops[q]]
        if leave_out:
            rows = rows[rows != doubtful.rows[q]]
        u = np.abs(block.points[rows] - doubtful.points[q]) / h
        near = (u <= doubtful.reach[q]).all(axis=1)
        rows, u = rows[near], u[near]
        with np.errstate(divide="ignore"):
            logs = _log_kernel(window, u)
            if block.weights is not None:
                logs += np.log(block.weights[rows])
            if block.codes is not None and doubtful.codes is not None:
                for k, table in enumerate(window.level_weights):
                    logs += np.log(table[doubtful.codes[q, k], block.codes[rows, k]])
        if (counted := logs > -np.inf).any():
            yield q, rows[counted], logs[counted]


def _log_kernel(window: Window, u: Floats) -> Floats:
    """Up to a constant."""
    radii = u if window.product else np.linalg.norm(u, axis=1, keepdims=True)
    kernel = kernels.get(window.kernel)
    if math.isfinite(kernel.support):
        logs = np.log(kernel(radii))
    else:
        logs = -(radii**2) / 2 if window.kernel == "gaussian" else -radii
    return np.asarray(logs.sum(axis=1))
