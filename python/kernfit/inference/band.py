"""Uniform bands by the multiplier bootstrap."""

import copy
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from kernfit._engine import Queries
from kernfit._types import Floats, Ints
from kernfit.inference.draws import Source, merged_sources, own_source
from kernfit.inference.residuals import Residuals
from kernfit.inference.responses import column_batches, refit, targets
from kernfit.smoother import Smoother

FEWEST_DRAWS = 1000
DRAWS_IN_TAIL = 10
HIGHEST_LEVEL = 0.9999
# With fewer degrees of freedom than this, a query's error may be unlike its neighbours'.
FEWEST_DOF = 30
# A merging that changes some query's standard error by a larger factor is too coarse.
MOST_CHANGE = 1.25


class Bootstrap(NamedTuple):
    """Smooths the residuals, each (or each cluster's) times a standard normal number."""

    level: float
    codes: Ints | None
    rng: np.random.Generator
    residuals: Residuals
    slopes: bool

    @property
    def draws(self) -> int:
        """How many the level needs."""
        return max(FEWEST_DRAWS, round(DRAWS_IN_TAIL / (1 - self.level)))

    def tails(
        self, centre: Smoother, queries: Queries, deviation: Floats, inverse_dof: Floats
    ) -> Floats:
        """(c,): the one-sided tail probability per query that gives the level over all at once.

        Divided by `deviation`, (m, t, c), a draw is standard normal at every query, with the
        correlations of the estimate's error. Queries whose deviation is NaN take no part.
        """
        source, deviation = self._smallest_source(centre, queries, deviation, inverse_dof)
        inverse = np.where(deviation > 0, 1 / deviation, 0.0)[:, :, None]
        largest = [
            np.fmax.reduce(np.abs(errors * inverse), axis=(0, 1), initial=0.0)
            for errors in self._errors(source, self.rng)
        ]
        rank = min(math.ceil(self.level * (self.draws + 1)), self.draws)
        critical = np.sort(np.concatenate(largest), axis=0)[rank - 1]
        # Chance in the draws must not make the band narrower than the pointwise interval.
        tails: Floats = np.minimum(ndtr(-critical), (1 - self.level) / 2)
        return tails

    def _smallest_source(
        self, centre: Smoother, queries: Queries, deviation: Floats, inverse_dof: Floats
    ) -> tuple[Source, Floats]:
        """The smallest source that is true to the model, and the deviation of its draws."""
        is_thin = (inverse_dof > 1 / FEWEST_DOF) | ~(deviation > 0).all(axis=(1, 2))
        values = self.residuals.values
        for source in merged_sources(centre, queries, values, self.codes, is_thin):
            # The band meets the same draws again, scaled by their own spread. So only their
            # correlations count, which merging changes far less than their size.
            batches = self._errors(source, copy.deepcopy(self.rng))
            squares = sum(np.einsum("mtbc,mtbc->mtc", errors, errors) for errors in batches)
            found, expected = np.sqrt(squares / self.draws), deviation[source.places]
            is_close = np.abs(np.log(found / expected)) <= math.log(MOST_CHANGE)
            if is_close[expected > 0].all():
                return source, np.where(expected > 0, found, np.nan)
        return own_source(centre, queries, values, self.codes), deviation

    def _errors(self, source: Source, rng: np.random.Generator) -> Iterator[Floats]:
        """The smoothed draws, in batches of shape (m, t, draws, c). NaN where a degree is lost."""
        smoother, loadings, queries, _ = source
        c, units = len(self.residuals.typical), loadings.shape[1]
        for batch in column_batches(smoother, queries, self.draws, c, units):
            multipliers = rng.standard_normal((len(batch), units), dtype=np.float32).T
            y = (loadings @ multipliers).reshape(-1, c, len(batch)).swapaxes(1, 2)
            fit = refit(smoother, queries, y, self.residuals.typical, slopes=self.slopes)
            errors = targets(fit, self.slopes)
            errors[fit.degree != smoother.degree] = np.nan
            yield errors.reshape(*errors.shape[:2], len(batch), c)
