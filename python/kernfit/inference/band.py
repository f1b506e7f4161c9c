"""Uniform bands by the multiplier bootstrap."""

import math

import numpy as np
from scipy.special import ndtr

from kernfit._engine import Queries
from kernfit._types import Floats, Ints
from kernfit.inference.residuals import Residuals
from kernfit.inference.responses import column_batches, refit, targets
from kernfit.smoother import Smoother

FEWEST_DRAWS = 1000
DRAWS_IN_TAIL = 10
HIGHEST_LEVEL = 0.9999


def band_tails(
    smoother: Smoother,
    queries: Queries,
    residuals: Residuals,
    deviation: Floats,
    level: float,
    codes: Ints | None,
    rng: np.random.Generator,
    slopes: bool,
) -> Floats:
    """(c,): the one-sided tail probability per query that gives `level` over all queries at once.

    A draw multiplies each residual (or each cluster's) by a standard normal number and smooths the
    result. Divided by `deviation`, (m, t, c), that is standard normal at every query, with the
    correlations of the estimate's error. Queries whose deviation is NaN take no part.
    """
    n, c = residuals.values.shape
    draws = max(FEWEST_DRAWS, round(DRAWS_IN_TAIL / (1 - level)))
    units = n if codes is None else int(codes.max()) + 1
    inverse = np.divide(1.0, deviation, out=np.zeros_like(deviation), where=deviation > 0)
    largest = np.empty((draws, c))
    for batch in column_batches(smoother, queries, draws, c):
        multipliers = rng.standard_normal((len(batch), units), dtype=np.float32).T
        per_row = multipliers if codes is None else multipliers[codes]
        y = np.multiply(per_row[:, :, None], residuals.values[:, None], order="C")
        errors = targets(refit(smoother, queries, y, residuals.typical, slopes=slopes), slopes)
        ratios = errors.reshape(*inverse.shape[:2], len(batch), c) * inverse[:, :, None]
        largest[batch] = np.fmax.reduce(np.abs(ratios), axis=(0, 1), initial=0.0)
    critical = np.sort(largest, axis=0)[min(math.ceil(level * (draws + 1)), draws) - 1]
    # Chance in the draws must not make the band narrower than the pointwise interval.
    tails: Floats = np.minimum(ndtr(-critical), (1 - level) / 2)
    return tails
