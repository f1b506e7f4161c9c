"""The levels of a categorical column, and the weights between them."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from kernfit._columns.column import Level
from kernfit._types import Floats

# The table of weights between 2,000 levels takes 32 MB.
MAX_LEVELS = 2_000


class Levels:
    """The values that a categorical column takes; a row's code is its value's place among them.

    Tables of weights are indexed [query's code, observation's code].
    """

    def __init__(self, values: Iterable[Level], ordered: bool = False) -> None:
        self.values = tuple(values)
        self.ordered = ordered
        self.count = len(self.values)
        self.code_of = {value: code for code, value in enumerate(self.values)}
        is_text = any(isinstance(value, str) for value in self.values)
        numbers = np.array(() if is_text else self.values, dtype=np.float64)
        steps = np.diff(numbers)
        self.numeric = not is_text and bool((steps > 0).all() or (steps < 0).all())
        """Whether `positions` are the values themselves, which must be numbers in order."""
        self.positions: Floats = numbers if self.numeric else np.arange(float(self.count))

    def regression_weights(self, lam: float, unseen: Sequence[Level] = ()) -> Floats:
        """1 for the same level, else lam or lam^distance. Each unseen level adds a row."""
        distances = self.distances
        if unseen:
            extra = np.ones((len(unseen), self.count))
            if self.ordered:
                extra = np.abs(np.array(unseen, dtype=np.float64)[:, None] - self.positions)
            distances = np.vstack([distances, extra])
        return np.power(float(lam), distances)

    def density_weights(self, lam: float) -> Floats:
        """Weights whose sum over the query's levels is 1 for each observation."""
        if self.ordered or self.count == 1:
            weights = self.regression_weights(lam)
            weights /= weights.sum(axis=0)
            return weights
        return np.where(self.distances == 0, 1.0 - lam, lam / (self.count - 1))

    def max_lambda(self, density: bool) -> float:
        """The lambda at which all levels weigh the same."""
        return (self.count - 1) / self.count if density and not self.ordered else 1.0

    @cached_property
    def distances(self) -> Floats:
        """The power of lambda between two levels, in regression."""
        if self.ordered:
            return np.abs(self.positions[:, None] - self.positions)
        return 1.0 - np.eye(self.count)

    def to_plain(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return {"values": self.values, "ordered": self.ordered}


def level_weights(
    levels: Sequence[Levels], lambdas: Floats, *, density: bool = False
) -> tuple[Floats, ...]:
    """The tables for `Window.level_weights`."""
    weights = Levels.density_weights if density else Levels.regression_weights
    return tuple(weights(one, lam) for one, lam in zip(levels, lambdas.tolist(), strict=True))
