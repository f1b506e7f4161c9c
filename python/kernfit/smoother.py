"""A fitted regression in the engine's terms."""

import dataclasses
import math
from functools import cached_property
from typing import Any

import numpy as np

from kernfit._engine import Fit, LocalFit, Own, Queries, Sample, Window
from kernfit._types import Floats
from kernfit.exceptions import warn_of_windows

# A smoother keeps its variants for this many sets of unseen levels; each holds its own indexes.
_KEPT_VARIANTS = 4


def value_without_data(ridge: float, trim: float | None, fill_value: float | None = None) -> float:
    """The estimate in an empty or trimmed window, which trimming and the ridge define as 0."""
    if fill_value is not None:
        return fill_value
    return math.nan if trim is None and ridge == 0 else 0.0


@dataclasses.dataclass(frozen=True, eq=False)
class Smoother:
    """The local polynomial regression of y, (n, c), on a sample. The arrays must not change.

    What is costly is built on first use and kept.
    """

    sample: Sample
    window: Window
    y: Floats
    weights: Floats | None = None
    degree: int = 0
    ridge: float = 0.0
    trim: float | None = None
    rtol: float = 1e-9

    @cached_property
    def cache(self) -> dict[object, Any]:
        """Where other modules keep what they derive from this smoother."""
        return {}

    @cached_property
    def fit(self) -> LocalFit:
        """The engine's object, for many calls."""
        return self.new_fit(reused=True)

    def new_fit(self, y_floor: Floats | None = None, *, reused: bool = False) -> LocalFit:
        """An engine's object that is not kept. The arguments are those of `LocalFit`."""
        return LocalFit(
            self.sample,
            self.window,
            self.y,
            weights=self.weights,
            degree=self.degree,
            ridge=self.ridge,
            trim=self.trim,
            rtol=self.rtol,
            y_floor=y_floor,
            reused=reused,
        )

    @property
    def loo(self) -> Fit:
        """The fit at each observation, made without it."""
        if not self._loo:
            self._loo.append(self.fit.at(Own(leave_out=True)))
        return self._loo[0]

    @cached_property
    def loo_residuals(self) -> Floats:
        """y less its leave-one-out fit, (n, c); NaN where that window is empty or trimmed."""
        return self.y - self.loo.value

    def with_(self, **changes: Any) -> Smoother:
        """A smoother with some fields changed. It shares the sample's indexes, but no results."""
        return dataclasses.replace(self, **changes)

    def with_level_weights(self, tables: tuple[Floats, ...]) -> Smoother:
        """This smoother with rows for unseen levels in its tables; itself if none are given.

        The latest few are kept, so a level that comes again costs no pass over the observations.
        """
        if not tables:
            return self
        pairs = zip(tables, self.window.level_weights, strict=True)
        key = tuple(new[len(old) :].tobytes() for new, old in pairs)
        variant = self._variants.pop(key, None)
        if variant is None:
            variant = self.with_(window=self.window._replace(level_weights=tables))
            vars(variant)["_loo"] = self._loo
        self._variants[key] = variant
        for stale in list(self._variants)[:-_KEPT_VARIANTS]:
            self._variants.pop(stale, None)
        return variant

    def predict(self, queries: Queries, fill_value: float | None = None) -> Floats:
        """The values that users see, (m, c), with at most one warning."""
        return self.filled(self.fit.at(queries), fill_value)

    def filled(self, fit: Fit, fill_value: float | None = None) -> Floats:
        """`fit.value` with its gaps filled in place, warning of NaN and of dropped degrees."""
        is_whole = fit.degree.min(initial=self.degree) == self.degree
        if is_whole or (self.ridge > 0 and self.trim is None):
            return fit.value
        empty = np.flatnonzero(fit.degree < 0)
        fit.value[empty] = value_without_data(self.ridge, self.trim, fill_value)
        self.report(fit, "NaN" if fill_value is None else None)
        return fit.value

    def slopes(self, queries: Queries) -> Floats:
        """The slopes that users see, (m, d, c), with at most one warning."""
        fit = self.fit.at(queries, slopes=True)
        fit.slope[fit.degree < 0] = value_without_data(self.ridge, self.trim)
        self.report(fit, "NaN", slopes=True)
        return fit.slope

    def report(self, fit: Fit, if_empty: str | None, *, slopes: bool = False) -> None:
        """Give one warning that counts the empty windows, dropped degrees and unknown slopes.

        `if_empty` says what an empty window gave. It is None if the user chose that value.
        """
        is_empty = fit.degree < 0
        n_empty = int(np.count_nonzero(is_empty))
        is_unasked = if_empty is not None and math.isnan(value_without_data(self.ridge, self.trim))
        no_slope = np.isnan(fit.slope).any(axis=(1, 2)) & ~is_empty if slopes else False
        warn_of_windows(
            len(fit.degree),
            self.degree,
            empty=n_empty * is_unasked,
            dropped=int(np.count_nonzero(fit.degree < self.degree)) - n_empty,
            no_slope=int(np.count_nonzero(no_slope)),
            if_empty=if_empty or "",
        )

    @cached_property
    def _loo(self) -> list[Fit]:
        """Holds `loo` once it is known. Variants share it: no observation has an unseen level."""
        return []

    @cached_property
    def _variants(self) -> dict[tuple[bytes, ...], Smoother]:
        """By the rows for unseen levels, with the latest used last."""
        return {}
