"""Local polynomial fits."""

from typing import NamedTuple

import numpy as np

from kernfit import _core
from kernfit._engine.cells import ByCell
from kernfit._engine.groups import Arrays
from kernfit._engine.sample import Queries, Sample, Window
from kernfit._engine.sums import Sums
from kernfit._types import Floats, Ints

EMPTY = -1
TRIMMED = -2


class Fit(NamedTuple):
    """A fit at m queries, for c columns of y. What was not asked for is empty."""

    value: Floats
    """(m, c); NaN where the window is empty or trimmed. With a ridge an empty window gives 0."""
    degree: Ints
    """(m,): the degree that the window supports, or EMPTY, or TRIMMED."""
    log_mass: Floats
    """(m,), with `details`: the log of the kernel sum, sum_i K_i w_i."""
    leverage: Floats
    """(m,), with `details`: the smoother's weight on a point of weight 1 at the query.

    Times w_i it is the hat value of an own row. Times max(w) it bounds sum_i l_i^2.
    """
    slope: Floats
    """(m, d, c), with `slopes`: per unit of x; NaN where it is not identified."""
    sensitivity: Floats
    """(m, d, c), with `sensitivity`: d value / d log bandwidth[j]. Gaussian kernel only.

    It steers searches, and may be a few digits short of rtol.
    """
    variance: Floats
    """With `noise`: what `LocalFit.variance` gives for the value, for less work."""


class LocalFit:
    """The local polynomial regression (degree 0 to 4) of y, (n, c), on the sample.

    The arrays are borrowed and must not change. What a call builds is kept, and any thread may
    call. `y_floor`, (c,), adds `rtol * y_floor` to the error allowed in each value: criteria that
    need no relative accuracy in values near 0 should pass y's scale, which saves redone queries.
    `reused` tells the plan that more calls will follow the first.
    """

    def __init__(
        self,
        sample: Sample,
        window: Window,
        y: Floats,
        *,
        weights: Floats | None = None,
        degree: int = 0,
        ridge: float = 0.0,
        trim: float | None = None,
        rtol: float = 1e-9,
        y_floor: Floats | None = None,
        reused: bool = False,
    ) -> None:
        self._sample, self._window, self._y, self._weights = sample, window, y, weights
        self._degree, self._ridge, self._rtol = degree, ridge, rtol
        floor = [0.0] * y.shape[1] if y_floor is None else y_floor.tolist()

        def build(sources: _core.Sources) -> _core.LocalFit:
            return _core.LocalFit(
                sources, degree if sample.d else 0, ridge, trim, rtol, floor, reused
            )

        self._fits = ByCell(sample, window, y, weights, build)
        self._slope_sums: list[Sums] | None = None
        self._variances: tuple[Floats | None, dict[_core.LocalFit, _core.Variance]] = None, {}

    def at(
        self,
        queries: Queries,
        *,
        details: bool = False,
        slopes: bool = False,
        sensitivity: bool = False,
        noise: Floats | None = None,
    ) -> Fit:
        """Fit at the queries. Slopes are the curve's derivative at degree 0, else local slopes."""
        d = self._sample.d
        by_sums = slopes and d > 0 and self._degree == 0 and self._window.kernel != "gaussian"
        wanted = (details or by_sums, slopes and d > 0 and not by_sums, sensitivity and d > 0)

        def run(fits: _core.LocalFit, at: _core.Queries) -> Arrays:
            return fits.fit(at, *wanted, None if noise is None else self._variance_of(fits, noise))

        fit = Fit(*self._fits.run(queries, run))
        if by_sums:
            fit = fit._replace(slope=self._ratio_slopes(queries, fit))
        if d == 0:
            fit.degree[fit.degree == 0] = self._degree
            along_no_column = np.empty((len(fit.value), 0, fit.value.shape[1]))
            fit = fit._replace(slope=along_no_column, sensitivity=along_no_column)
        return fit

    def variance(self, queries: Queries, noise: Floats, *, slope: int | None = None) -> Floats:
        """sum_i l_i^2 noise[i, c] as (m, c), for noise >= 0 of shape (n, c), to about 1e-6.

        l holds the smoother's weights for the value, or for the local slope (degree >= 1, per unit
        of x) along column `slope`. NaN where that is not defined. Pass the same `noise` object
        again to reuse what was built for it.
        """
        term = 0 if slope is None else slope + 1
        return self._fits.run(
            queries, lambda fits, at: (self._variance_of(fits, noise).at(at, term),)
        )[0]

    def weights(self, queries: Queries, max_entries: int) -> tuple[Floats, Ints, Ints]:
        """The smoother's weights in CSR form: (data, indices, indptr). Empty windows have none.

        Entries that total less than `rtol` of their row are dropped. More than `max_entries` is a
        ValueError. The cost is that of the pairs in reach.
        """
        data, indices, indptr = self._fits.run_whole(
            queries, lambda fits, at: fits.weights(at, max_entries)
        )
        return data, indices, indptr

    def _variance_of(self, fits: _core.LocalFit, noise: Floats) -> _core.Variance:
        last_noise, kept = self._variances
        if noise is not last_noise:
            kept = {}
            self._variances = noise, kept
        variance = kept.get(fits) or _core.Variance(fits, noise)
        if self._fits.is_kept(fits):
            kept[fits] = variance
        return variance

    def _ratio_slopes(self, queries: Queries, fit: Fit) -> Floats:
        """The quotient rule: (sum K' w y - value * sum K' w) / (ridge + sum K w)."""
        if self._slope_sums is None:
            values = np.column_stack([np.ones(len(self._y)), self._y])
            self._slope_sums = [
                Sums(
                    self._sample,
                    self._window,
                    values,
                    weights=self._weights,
                    variant="slope",
                    axis=axis,
                    rtol=self._rtol,
                )
                for axis in range(self._sample.d)
            ]
        slopes = []
        with np.errstate(all="ignore"):
            log_mass = np.logaddexp(fit.log_mass, np.log(self._ridge))
            for sums, h in zip(self._slope_sums, self._window.bandwidth, strict=True):
                moments, log_scale = sums.moments(queries)
                change = moments[:, 0, 1:] - fit.value * moments[:, 0, :1]
                slopes.append(change * np.exp(log_scale - log_mass)[:, None] / h)
        return np.stack(slopes, axis=1)
