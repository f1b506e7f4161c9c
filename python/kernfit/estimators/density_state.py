"""What a fit of `KernelDensity` leaves behind."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from kernfit._engine import Rows
from kernfit._types import Floats
from kernfit.density import Density
from kernfit.density.distribution import Distribution
from kernfit.density.interval import Intervals
from kernfit.density.marginal import marginal_kernel, marginal_whitening
from kernfit.estimators.base import Design


@dataclass(frozen=True, eq=False)
class DensityState:
    """A design with its bounds and stretches. It builds the engine's objects on first use."""

    design: Design
    bounds: Floats | None
    flat: bool
    """Whether X was one-dimensional."""
    stretch: Floats | None = None
    _marginals: dict[tuple[int, ...], DensityState] = field(default_factory=dict, init=False)

    @cached_property
    def density(self) -> Density:
        """The estimate."""
        design = self.design
        window = design.window(density=True)
        if self.stretch is not None:
            window = window._replace(stretch=self.stretch)
        log_volume = design.layout.log_volume
        return Density(design.sample, window, design.weights, self.bounds, design.rtol, log_volume)

    @cached_property
    def distribution(self) -> Distribution:
        """The distribution function."""
        layout = self.design.layout
        if len(layout.labels) != 1 or layout.categorical:
            raise ValueError(
                f"cdf and ppf need one continuous column, but the model has the columns "
                f"{list(layout.labels)}, {len(layout.continuous)} of them continuous; call them on "
                "marginal(column)"
            )
        return Distribution(self.density)

    @cached_property
    def intervals(self) -> Intervals:
        """The confidence intervals."""
        return Intervals(self.density)

    def marginal(self, positions: tuple[int, ...]) -> DensityState:
        """The state with all other columns integrated out."""
        if positions not in self._marginals:
            self._marginals[positions] = self._integrated(positions)
        return self._marginals[positions]

    def _integrated(self, positions: tuple[int, ...]) -> DensityState:
        design, joint, sample = self.design, self.design.layout, self.design.sample
        kept = [joint.continuous.index(j) for j in positions if j in joint.continuous]
        coded = [joint.categorical.index(j) for j in positions if j in joint.categorical]
        has_matrix = joint.whitening is not None
        kernel = marginal_kernel(design.kernel, design.product, sample.d, len(kept), has_matrix)
        layout = joint.subset(positions)
        if not layout.header.named:
            header = layout.header._replace(labels=tuple(range(len(positions))))
            layout = layout._replace(header=header)
        if joint.whitening is None:
            points = sample.points[:, kept]
        else:
            whitening, projection = marginal_whitening(joint.whitening, kept)
            layout, points = layout._replace(whitening=whitening), sample.points @ projection
        codes = None if sample.codes is None else sample.codes[:, coded]
        marginal = design._replace(
            layout=layout,
            sample=sample.with_rows(np.ascontiguousarray(points), codes),
            kernel=kernel,
            h=design.h[kept],
            lambdas=design.lambdas[coded],
        )
        bounds = None if self.bounds is None else self.bounds[kept]
        if bounds is not None and not np.isfinite(bounds).any():
            bounds = None
        return DensityState(marginal, bounds, len(positions) == 1, self.stretch if kept else None)

    def user_rows(self, rows: Rows) -> NDArray[Any]:
        """Rows as an array of numbers, or as a structured array if their columns' types differ."""
        layout = self.design.layout
        columns = layout.user_columns(*rows)
        if self.flat:
            return columns[0]
        if all(column.dtype.kind in "iuf" for column in columns):
            return np.column_stack(columns)
        fields = [(str(name), x.dtype) for name, x in zip(layout.labels, columns, strict=True)]
        return np.asarray(np.rec.fromarrays(columns, dtype=np.dtype(fields)), np.dtype(fields))

    def to_plain(self) -> dict[str, Any]:
        """Arrays and builtin types only."""
        return {
            "design": self.design.to_plain(),
            "bounds": self.bounds,
            "flat": self.flat,
            "stretch": self.stretch,
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any], n_threads: int | None) -> Self:
        """The inverse of `to_plain`."""
        design = Design.from_plain(plain["design"], n_threads)
        return cls(design, plain["bounds"], plain["flat"], plain["stretch"])
