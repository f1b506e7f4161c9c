"""A model's columns as a plot sees them: a few of the rows, ranges, typical values and scales."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axis import Axis

from kernfit import kernels
from kernfit._columns.clock import Clock
from kernfit._engine import Rows
from kernfit._types import Floats
from kernfit.estimators.base import Design
from kernfit.plotting.canvas import PLAIN

SHOWN_ROWS = 4000
MAX_TICKS = 30
_TILTED: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
_TIME_UNITS = (("days", 86400.0), ("hours", 3600.0), ("minutes", 60.0), ("seconds", 1.0))


class Columns:
    """Rows here have the user's order of columns: numbers, times in seconds, levels as codes.

    Attributes
    ----------
    names : the columns' names, or "x0", "x1", ...
    shown : the places in the sample of a fixed random subset of the rows of positive weight.
    data : those rows.
    weights : their weights, or None.
    base : the row at which columns are held while others vary.
    """

    def __init__(self, design: Design, at: Mapping[Any, Any] | None = None) -> None:
        self.design, self.layout = design, design.layout
        sample, layout, weights = design.sample, design.layout, design.weights
        prefix = "" if layout.header.named else "x"
        self.names = ["x"] if layout.labels == (0,) else [f"{prefix}{j}" for j in layout.labels]
        self.shown = np.arange(sample.n) if weights is None else np.flatnonzero(weights)
        if len(self.shown) > SHOWN_ROWS:
            rng = np.random.default_rng(0)
            self.shown = np.sort(rng.choice(self.shown, SHOWN_ROWS, replace=False))
        self.weights = None if weights is None else weights[self.shown]
        self.data = np.empty((len(self.shown), len(layout.labels)))
        self.data[:, layout.continuous] = layout.unwhitened(sample.points[self.shown])
        if sample.codes is not None:
            self.data[:, layout.categorical] = sample.codes[self.shown]
        self.base = np.quantile(self.data, 0.5, axis=0, method="lower")
        for j in layout.categorical:
            self.base[j] = np.bincount(self.data[:, j].astype(int), self.weights).argmax()
        if not isinstance(at, Mapping | None):
            raise ValueError(f"at is {at!r}; pass a dict from columns to the values to hold")
        for key, value in (at or {}).items():
            j = layout.header.position(key, "at")
            self.base[j] = self._read(j, value)

    def positions(self, columns: Any) -> list[int]:
        """The places of the columns that the user names; all of them for None."""
        if columns is None:
            return list(range(len(self.base)))
        return list(self.layout.header.positions(columns, "columns"))

    def levels(self, j: int) -> list[str]:
        """A categorical column's levels as text; none for a continuous one."""
        if j not in self.layout.categorical:
            return []
        return list(map(str, self.layout.levels[self.layout.categorical.index(j)].values))

    def width(self, j: int) -> float:
        """The kernel's standard deviation along a continuous column."""
        design, k = self.design, self.layout.continuous.index(j)
        whitening = self.layout.whitening
        h = design.h[k] if whitening is None else np.hypot.reduce(np.abs(whitening.matrix[k]))
        variance = kernels.get(design.kernel).variance_in(design.sample.d, design.product)
        return float(h * variance**0.5)

    def span(self, j: int) -> tuple[float, float]:
        """The range of a continuous column, less stray values that would squeeze the rest."""
        values = self.data[:, j]
        low, high = np.quantile(values, [0.02, 0.98], method="nearest")
        if low < high:
            values = values[abs(values - (low + high) / 2) <= 2 * (high - low)]
        margin = 0.0 if values.min() < values.max() else self.width(j)
        return values.min() - margin, values.max() + margin

    def varied(self, values: Mapping[int, Any]) -> Floats:
        """Copies of `base` with the given values in some columns."""
        rows = np.tile(self.base, (max(map(np.size, values.values())), 1))
        for j, column in values.items():
            rows[:, j] = column
        return rows

    def queries(self, rows: Floats) -> Rows:
        """Rows in the engine's terms."""
        layout = self.layout
        points = layout.whiten(np.ascontiguousarray(rows[:, layout.continuous]))
        codes = np.ascontiguousarray(rows[:, layout.categorical], np.int32)
        return Rows(points, codes if layout.categorical else None)

    def on_axis(self, j: int, values: Floats) -> Floats:
        """A column's values as matplotlib's coordinates."""
        clock = self.clock(j)
        if clock is None:
            return values
        if clock.kind == "duration":
            return (values + clock.origin) / self._time_unit(j)[1]
        return np.asarray(dates.date2num(clock.times(values)))  # type: ignore[no-untyped-call]

    def label(self, axis: Axis, j: int) -> None:
        """Give an axis the column's name and ticks."""
        name, clock = self.names[j], self.clock(j)
        if levels := self.levels(j):
            step = 1 + (len(levels) - 1) // MAX_TICKS
            crowded = axis.axis_name == "x" and sum(map(len, levels[::step])) > 24  # type: ignore[attr-defined]
            tilt = _TILTED if crowded else {}
            axis.set_ticks(range(0, len(levels), step), levels[::step], **PLAIN, **tilt)
        elif clock is not None and clock.kind == "duration":
            name += f" ({self._time_unit(j)[0]})"
        elif clock is not None:
            name += " (UTC)" * (clock.kind == "zoned")
            axis.axis_date("UTC")
            locator = dates.AutoDateLocator("UTC", 3, 7)  # type: ignore[no-untyped-call]
            axis.set_major_locator(locator)
            axis.set_major_formatter(dates.ConciseDateFormatter(locator, "UTC"))  # type: ignore[no-untyped-call]
        axis.set_label_text(name, **PLAIN)

    def clock(self, j: int) -> Clock | None:
        """The scale of a column of times."""
        return dict(zip(self.layout.continuous, self.layout.clocks, strict=True)).get(j)

    def _time_unit(self, j: int) -> tuple[str, float]:
        low, high = self.span(j)
        return next((unit for unit in _TIME_UNITS if high - low >= 3 * unit[1]), _TIME_UNITS[-1])

    def _read(self, j: int, value: Any) -> float:
        if j in self.layout.continuous:
            number = float(self.layout.coordinates(j, [value], "at")[0])
            if not np.isfinite(number):
                raise ValueError(f"at has {value!r} for {self.names[j]!r}; pass a finite value")
            return number
        levels = self.layout.levels[self.layout.categorical.index(j)]
        if value not in levels.values:
            raise ValueError(
                f"at has {value!r} for {self.names[j]!r}; pass one of its levels, such as "
                f"{levels.values[0]!r}"
            )
        return levels.values.index(value)
