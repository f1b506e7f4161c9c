"""Kernel sums and their moments."""

from typing import Literal

import numpy as np

from kernfit import _core
from kernfit._engine.cells import ByCell
from kernfit._engine.sample import Queries, Sample, Window
from kernfit._types import Floats, Ints

Variant = Literal["plain", "slope", "tail"]


def exponents(n_columns: int, order: int) -> Ints:
    """The multi-indices a with |a| <= order, as (terms, d) in the core's order: by total degree."""
    return np.array(_core.exponents(n_columns, order), dtype=np.intp)


class Sums:
    """S[j, a, c] = exp(log_factor) * sum_i K(u_ij) u_ij^a weights[i] values[i, c].

    K includes its one-dimensional constant (once if radial, d times if a product, not at all if
    d = 0) and the level weights. `values=None` is one column of ones. The arrays are borrowed and
    must not change. What a call builds is kept, and any thread may call. `atol` is on the scale of
    the result. `reused` tells the plan that more calls will follow the first.

    `variant` replaces K by the "slope" -dK/du_axis, or (in one column) by the "tail"
    sign(u) * integral of K from |u| to infinity. The distribution function at q is then the sum of
    tails, plus the weight of the points below q, plus half the weight of those at q.
    """

    def __init__(
        self,
        sample: Sample,
        window: Window,
        values: Floats | None = None,
        *,
        weights: Floats | None = None,
        order: int = 0,
        variant: Variant = "plain",
        axis: int = 0,
        log_factor: float = 0.0,
        rtol: float = 1e-9,
        atol: float = 0.0,
        reused: bool = False,
    ) -> None:
        def build(sources: _core.Sources) -> _core.Sums:
            return _core.Sums(sources, order, variant, axis, log_factor, rtol, atol, reused)

        self._sums = ByCell(sample, window, values, weights, build)

    def at(self, queries: Queries, *, atol: float | None = None) -> Floats:
        """The sums of order 0, as (m, c). They may underflow to 0."""
        return self._sums.run(queries, lambda sums, at: (sums.plain(at, atol),))[0]

    def log_at(self, queries: Queries) -> Floats:
        """The logs of sums of one column of values, none negative, as (m, 1). Ignores `atol`."""
        return self._sums.run(queries, lambda sums, at: (sums.log(at),))[0]

    def moments(self, queries: Queries) -> tuple[Floats, Floats]:
        """Moments (m, terms, c) and log scales (m,): S = moments * exp(log scale).

        Terms follow `exponents(d, order)`. The error of order |a| is within `rtol` of the absolute
        sum of order 0, times the typical size of u^a.
        """
        moments, log_scale = self._sums.run(queries, lambda sums, at: sums.moments(at))
        return moments, log_scale


def product_terms(d: int, degree: int) -> Ints:
    """For each pair of terms of that degree, their product's place among those of twice that."""
    powers = exponents(d, degree)
    place = {tuple(power): k for k, power in enumerate(exponents(d, 2 * degree))}
    return np.array([[place[tuple(a + b)] for b in powers] for a in powers])
