"""The density estimate."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kernfit import kernels
from kernfit._engine import Own, Queries, Sample, Window
from kernfit._geometry import log_peak
from kernfit._mirror import MirroredSums, bounded_sums, flat_stretch
from kernfit._stretched import OpenSums
from kernfit._types import Floats


@dataclass(frozen=True, eq=False)
class Density:
    """A fitted density. It does no work until asked, keeps what it builds, and suits any thread."""

    sample: Sample
    window: Window
    weights: Floats | None = None
    """Of mean 1 over the rows where they are positive."""
    bounds: Floats | None = None
    """(d, 2), with infinities for open sides."""
    rtol: float = 1e-9
    log_jacobian: float = 0.0
    """log |det H|, if the sample and the queries are in the coordinates of a bandwidth matrix."""

    def pdf(self, queries: Queries) -> Floats:
        """The density, within `rtol` of itself plus the peak of one average observation."""
        return self._sums.at(queries)[:, 0]

    def log_pdf(self, queries: Queries) -> Floats:
        """The log density, accurate in the far tails."""
        return self._sums.log_at(queries)[:, 0]

    def leave_one_out(self) -> Floats:
        """At each observation, the log density of the others. Stretches stay as they are."""
        weights, total = self.weights, self.total_weight
        require_others(round(total))
        logs = self.log_pdf(Own(leave_out=True))
        if weights is None:
            logs -= math.log1p(-1 / total)
            return logs
        logs -= np.log(other_weights(weights)) - math.log(total)
        return logs

    def adaptive_stretch(self) -> Floats:
        """The square-root law: at each observation, this density over its geometric mean, ^-1/2."""
        log_pilot = self.log_pdf(Own())
        used = slice(None) if self.weights is None else self.weights > 0
        weights = None if self.weights is None else self.weights[used]
        stretch = np.ones(self.sample.n)
        stretch[used] = np.exp((np.average(log_pilot[used], weights=weights) - log_pilot[used]) / 2)
        if self.bounds is not None:
            # A lone row of tiny weight gets a huge stretch, which would only add images.
            np.minimum(stretch, flat_stretch(self.window, self.bounds), out=stretch)
        return stretch

    @cached_property
    def total_weight(self) -> float:
        """The sum of the weights, which is the number of rows where they are positive."""
        return float(self.sample.n if self.weights is None else self.weights.sum())

    @cached_property
    def heights(self) -> Floats | None:
        """Each observation's factor on the kernel: its weight over its relative volume."""
        if self.window.stretch is None:
            return self.weights
        heights: Floats = self.window.stretch**-self.sample.d
        return heights if self.weights is None else heights * self.weights

    @cached_property
    def log_factor(self) -> float:
        """The log of the constant that turns a kernel sum into the density."""
        return log_normaliser(self.window, self.total_weight) - self.log_jacobian

    @cached_property
    def _sums(self) -> OpenSums | MirroredSums:
        return bounded_sums(
            self.sample,
            self.window,
            self.bounds,
            weights=self.heights,
            log_factor=self.log_factor,
            rtol=self.rtol,
            atol=pdf_floor(self.window, self.log_factor, self.rtol),
            reused=True,
        )


def require_others(n_weighted: int) -> None:
    """Refuse to leave out the only observation that has weight."""
    if n_weighted < 2:
        raise ValueError(
            "leave_one_out needs two observations of positive weight, but there is one; "
            "fit more rows"
        )


def other_weights(weights: Floats) -> Floats:
    """For each row, the total weight of the others."""
    others: Floats = weights.sum() - weights
    # Only the heaviest row can hold so much of the total that the subtraction cancels.
    heaviest = int(weights.argmax())
    others[heaviest] = weights[:heaviest].sum() + weights[heaviest + 1 :].sum()
    return others


def log_normaliser(window: Window, total_weight: float) -> float:
    """The log of the factor that makes a kernel sum integrate to 1."""
    h = window.bandwidth.tolist()
    log_mass = kernels.get(window.kernel).log_mass(len(h), window.product)
    return -(math.log(total_weight) + sum(map(math.log, h)) + log_mass)


def pdf_floor(window: Window, log_factor: float, rtol: float) -> float:
    """`rtol` times the peak that one observation of weight 1 contributes."""
    level_peak = math.prod(float(table.diagonal().min()) for table in window.level_weights)
    return rtol * level_peak * math.exp(min(log_factor + log_peak(window), 700.0))
