"""What a selector is given, and what it returns."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from kernfit._checks import as_integer
from kernfit._columns.levels import Levels, level_weights
from kernfit._engine import Sample, Window
from kernfit._types import Floats, Ints


@dataclass(frozen=True)
class Neighbors:
    """A regression bandwidth that follows the data: each window holds the k nearest observations.

    With the columns divided by their standard deviations, h at a query is the distance to the
    nearest observation strictly farther than the k-th.

    Parameters
    ----------
    k : int, optional
        The number of neighbours. By default it is chosen by leave-one-out cross-validation.
    """

    k: int | None = None

    def __post_init__(self) -> None:
        if self.k is not None:
            object.__setattr__(self, "k", as_integer(self.k, "Neighbors' k", 1))


@dataclass(frozen=True)
class Problem:
    """Everything that a selector needs but y."""

    sample: Sample
    levels: tuple[Levels, ...] = ()
    labels: tuple[str, ...] = ()
    """For messages: the continuous columns, then the categorical ones."""
    weights: Floats | None = None
    kernel: str = "gaussian"
    product: bool = False
    progress: bool | str = "auto"
    clusters: Ints | None = None
    """For a regression, a number for each row, shared by those that are left out together."""

    def window(self, h: Floats, lambdas: Floats, *, density: bool = False) -> Window:
        """The window with these bandwidths."""
        tables = level_weights(self.levels, lambdas, density=density)
        return Window(h, self.kernel, self.product, tables)

    def take(self, rows: Ints, weights: Floats | None = None) -> Problem:
        """The problem on some of its rows, with their own weights unless others are given."""
        if weights is None and self.weights is not None:
            weights = self.weights[rows]
        part = self.sample.with_rows(*self.sample.rows.take(rows))
        clusters = None if self.clusters is None else self.clusters[rows]
        return replace(self, sample=part, weights=weights, clusters=clusters)

    @cached_property
    def n_effective(self) -> float:
        """Kish's effective sample size."""
        if self.weights is None:
            return float(self.sample.n)
        return float(self.weights.sum() ** 2 / np.einsum("i,i", self.weights, self.weights))


@dataclass(frozen=True)
class Selection:
    """A selector's answer, as plain data."""

    h: Floats
    """One per continuous column. With `neighbors`, the columns' standard deviations."""
    lambdas: Floats
    neighbors: int | None = None
    score: float | None = None
    """The criterion at the answer; lower is better. None for rules and plug-ins."""
    path: Floats = field(default_factory=lambda: np.empty((0, 0)))
    """What was tried, in order, as (tries, d + k): h then lambdas. One column, k, for Neighbors."""
    path_scores: Floats = field(default_factory=lambda: np.empty(0))
    smoothed_away: tuple[int, ...] = ()
    """Positions in `Problem.labels` of the columns that ended at their upper bound."""


def selector_name(method: object, names: tuple[str, ...]) -> str:
    """`method` as one of `names`, in any letter case."""
    if not isinstance(method, str) or method.lower() not in names:
        raise ValueError(
            f"bandwidth is {method!r}; pass numbers, or one of {', '.join(map(repr, names))}"
        )
    return method.lower()
