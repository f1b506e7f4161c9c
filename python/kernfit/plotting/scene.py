"""Draws a fitted function of one or two columns: curves, points per level, or contours."""

import warnings
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from kernfit._engine import Rows
from kernfit._types import Bools, Floats
from kernfit.exceptions import KernfitWarning
from kernfit.inference import Interval
from kernfit.plotting import canvas
from kernfit.plotting.columns import Columns

CURVE_NODES = (200, 2000)
CONTOUR_NODES = 80
# More levels than matplotlib has colours get a panel of their own.
MAX_CURVES = 10
_POINTS: dict[str, Any] = {"marker": "o", "linestyle": "", "markeredgecolor": "black"}


class Scene(ABC):
    """A fitted function, and how to show the data behind it."""

    def __init__(self, columns: Columns, title: str, *, data: bool, style: dict[str, Any]) -> None:
        self.columns, self.title, self.data, self.style = columns, title, data, style

    @abstractmethod
    def values(self, queries: Rows, *, supported: bool = False) -> Floats:
        """(m,). With `supported`, NaN where the value is only an extrapolation."""

    @abstractmethod
    def interval(self, queries: Rows) -> Interval | None:
        """(m,) arrays, or None for no band."""

    @abstractmethod
    def show_data(
        self, ax: Axes, varied: list[int], members: Bools, offset: float, color: Any
    ) -> None:
        """Draw the shown rows in `members` along the first varied column, shifted by `offset`."""

    def span(self, j: int) -> tuple[float, float]:
        """The range to draw along a continuous column."""
        return self.columns.span(j)

    def draw(self, ax: Axes, varied: list[int]) -> None:
        """Draw along the columns of one entry of `arrange`."""
        # The gaps that a method would warn of show in the picture.
        with warnings.catch_warnings(action="ignore", category=KernfitWarning):
            if len(varied) == 2 and not self.columns.levels(varied[1]):
                self._contours(ax, *varied)
            else:
                self._curves(ax, varied)

    def _curves(self, ax: Axes, varied: list[int]) -> None:
        columns, j = self.columns, varied[0]
        is_discrete = bool(columns.levels(j))
        if is_discrete:
            nodes = np.arange(float(len(columns.levels(j))))
            is_inside = np.ones(len(columns.data), bool)
        else:
            low, high = self.span(j)
            count = np.clip(4 * (high - low) / columns.width(j), *CURVE_NODES)
            nodes = np.linspace(low, high, int(count))
            is_inside = (columns.data[:, j] >= low) & (columns.data[:, j] <= high)
        groups = columns.levels(varied[1]) if len(varied) == 2 else [""]
        codes = np.repeat(np.arange(len(groups)), len(nodes))
        rows = columns.varied(dict(zip(varied, (np.tile(nodes, len(groups)), codes), strict=False)))
        queries = columns.queries(rows)
        # With other columns held fixed, the whole curve may lie far from the data.
        is_whole = len(varied) == len(columns.base)
        values, interval = self.values(queries, supported=is_whole), self.interval(queries)
        style = _POINTS | self.style if is_discrete else self.style
        lines: list[Line2D] = []
        for code in range(len(groups)):
            offset = 0.8 * ((code + 0.5) / len(groups) - 0.5) if is_discrete else 0.0
            x, part = columns.on_axis(j, nodes) + offset, codes == code
            lines += ax.plot(x, values[part], **style)
            color = lines[-1].get_color()
            if self.data and len(varied) == 1:
                self.show_data(ax, varied, is_inside, offset, "0.45")
            elif self.data:
                members = is_inside & (columns.data[:, varied[1]] == code)
                self.show_data(ax, varied, members, offset, color)
            if interval is not None:
                limits = interval.lower[part], interval.upper[part]
                canvas.band(ax, x, *limits, color, bars=is_discrete)
        if len(varied) == 2:
            canvas.legend(ax, lines, groups, columns.names[varied[1]])
        if is_discrete:
            ax.set_xlim(-0.5, len(nodes) - 0.5)
        columns.label(ax.xaxis, j)
        ax.set_ylabel(self.title, **canvas.PLAIN)

    def _contours(self, ax: Axes, across: int, up: int) -> None:
        columns = self.columns
        x, y = np.meshgrid(*(np.linspace(*self.span(j), CONTOUR_NODES) for j in (across, up)))
        queries = columns.queries(columns.varied({across: x.ravel(), up: y.ravel()}))
        values = np.ma.masked_invalid(self.values(queries, supported=True).reshape(x.shape))
        x, y = columns.on_axis(across, x), columns.on_axis(up, y)
        if values.count():
            style = {"levels": 12, **self.style}
            filled = ax.contourf(x, y, values, **style)
            ax.figure.colorbar(filled, ax=ax).set_label(self.title, **canvas.PLAIN)
        if self.data:
            points = (columns.on_axis(j, columns.data[:, j]) for j in (across, up))
            canvas.dots(ax, next(points), next(points), "black", size=5)
        ax.set(xlim=(x.min(), x.max()), ylim=(y.min(), y.max()))
        columns.label(ax.xaxis, across)
        columns.label(ax.yaxis, up)


def arrange(columns: Columns, chosen: Any) -> list[list[int]]:
    """The columns of each panel. Two share one, a categorical one coming last to split curves."""
    positions = columns.positions(chosen)
    if len(positions) == 2:
        pair = sorted(positions, key=lambda j: bool(columns.levels(j)))
        if len(columns.levels(pair[1])) <= MAX_CURVES:
            return [pair]
    return [[j] for j in positions]
