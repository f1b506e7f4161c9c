"""One weighted polynomial fit, by Gram-Schmidt on the window's own points."""

from decimal import Decimal, localcontext
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from kernfit.reference._arrays import Array, Wide

# A term is dependent when less than this share of its norm is left by the terms before it.
RANK_TOLERANCE = 1e-7
# A term's overlap with each polynomial is good to one part in this many of the term's norm.
PRECISION = int(1 / (8 * np.finfo(Wide).eps))
# Enough for weights that span the range of doubles.
DIGITS = 700


class Solution(NamedTuple):
    """The fit as linear maps of y."""

    degree: int
    """The highest degree, up to the one asked for, that identifies the value."""
    maps: Array
    """(1 + d, n): the weights on y of the value and of each slope; NaN if not identified."""
    leverage: Any
    """The value's weight on a point of weight 1 at the query."""
    sizes: Array
    """(1 + d, n): a bound on the terms that add up to each entry of `maps`, before they cancel."""


def solve(
    points: Array, weights: Array, query: Array, degree: int, tolerance: float = RANK_TOLERANCE
) -> Solution:
    """Fit a polynomial to `points`, (n, d), under positive weights, and read it at `query`."""
    solution, in_doubt = _solve(points.astype(Wide), weights, query, degree, tolerance)
    if not in_doubt:
        return solution
    exact = np.frompyfunc(_as_decimal, 1, 1)
    rounded = np.frompyfunc(lambda x: Wide(f"{x:.25e}"), 1, 1)
    with localcontext(prec=DIGITS):
        solution, _ = _solve(exact(points), exact(weights), exact(query), degree, exact(tolerance))
    maps, leverage, sizes = (np.asarray(rounded(part), dtype=Wide) for part in solution[1:])
    return Solution(solution.degree, maps, leverage[()], sizes)


def _solve(
    points: Array, weights: Array, query: Array, degree: int, tolerance: Any
) -> tuple[Solution, bool]:
    """In the arguments' own arithmetic; and whether `Wide` could not tell what is identified."""
    shares = weights / weights.sum()
    origin = points[weights.argmax()]
    mean = shares @ (points - origin)
    centred, target = points - origin - mean, query - origin - mean
    spread = np.sqrt(shares @ centred**2)
    unit = np.where(spread > 0, spread, np.where(target != 0, np.abs(target), 1))
    centred, target = centred / unit, target / unit
    ranges = centred.max(axis=0) - centred.min(axis=0)
    per_range = shares.sum() / np.append(1, np.where(spread > 0, ranges, 1))

    # An orthonormal polynomial is kept as its values at the points, and its readings at the query:
    # its value there, then its slopes.
    d = points.shape[1]
    basis = shares[None] ** 0
    readings = np.eye(1, 1 + d, dtype=int) * basis[:, :1]
    reading_sizes = readings
    identified, in_doubt = np.ones(1 + d, dtype=bool), False
    maps = np.full((1 + d, len(points)), np.nan, dtype=points.dtype)
    maps[0] = shares
    solution = Solution(0, maps, 1 / weights.sum(), maps)

    for order in range(1, degree + 1):
        for axes in combinations_with_replacement(range(d), order):
            term = centred[:, axes].prod(axis=1)
            reading = _monomial_reading(target, axes)
            own_norm = np.sqrt(shares @ term**2)
            size = np.abs(reading) + own_norm * per_range
            inherited = own_norm + np.abs(basis @ (shares * term)) @ reading_sizes
            # Weights can span hundreds of decades, and each pass removes only so many digits.
            for _ in range(3):
                overlap = basis @ (shares * term)
                term = term - overlap @ basis
                reading = reading - overlap @ readings
                size += np.abs(overlap) @ np.abs(readings)
            norm = np.sqrt(shares @ term**2)
            if norm > tolerance * own_norm:
                basis = np.vstack([basis, term / norm])
                readings = np.vstack([readings, reading / norm])
                reading_sizes = np.vstack([reading_sizes, (size + inherited) / norm])
            else:
                gain = own_norm * np.abs(readings).sum(axis=0)
                over_ranges = np.where(spread > 0, ranges, 1)[list(axes)].prod() * per_range
                # Under stiff weights, the data's own roundings can pass the tolerance.
                allowed = tolerance * size + np.minimum(gain / 10**15, over_ranges / 10**12)
                misses = identified & ~(np.abs(reading) <= allowed)
                in_doubt |= (misses & (np.abs(reading) <= allowed + gain / PRECISION)).any()
                identified &= ~misses
        if not identified[0]:
            break
        factors = shares / np.append(1, unit)[:, None]
        maps = np.where(identified[:, None], readings.T @ basis * factors, np.nan)
        sizes = np.sqrt(np.outer((reading_sizes**2).sum(axis=0), (basis**2).sum(axis=0))) * factors
        solution = Solution(order, maps, (readings[:, 0] ** 2).sum() / weights.sum(), sizes)
    return solution, in_doubt


def _monomial_reading(at: Array, axes: tuple[int, ...]) -> Array:
    """The value and the gradient of the product of those coordinates."""
    reading = np.zeros(1 + len(at), dtype=at.dtype)
    reading[0] = at[list(axes)].prod()
    for place, axis in enumerate(axes):
        reading[1 + axis] += at[list(axes[:place] + axes[place + 1 :])].prod()
    return reading


def _as_decimal(number: Any) -> Decimal:
    numerator, denominator = number.as_integer_ratio()
    return Decimal(numerator) / Decimal(denominator)
