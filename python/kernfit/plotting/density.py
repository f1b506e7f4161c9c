"""Plots of a density."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from kernfit import KernelDensity
from kernfit._engine import Rows
from kernfit._types import Bools, Floats
from kernfit.estimators.density_state import DensityState
from kernfit.inference.interval import Interval, as_level
from kernfit.plotting import canvas
from kernfit.plotting.columns import Columns
from kernfit.plotting.scene import Scene, arrange

# The plot runs this many of the kernel's standard deviations past the data.
MARGIN = 2.5
RUG_ROWS = 500


def plot_density(
    model: KernelDensity,
    ax: Any = None,
    *,
    columns: Any = None,
    at: Mapping[Any, Any] | None = None,
    data: bool = True,
    band: bool = True,
    level: float = 0.95,
    **style: Any,
) -> Any:
    """Draw a fitted density with its confidence band and a rug of the data.

    One column gives a curve, two continuous ones contours, and a categorical second column a curve
    per level. More columns give a panel each. Columns that do not vary are integrated out where
    `KernelDensity.marginal` can do that; otherwise, or if `at` is given, they are held fixed.

    The arguments and the result are those of `plot_regression`.
    """
    state, checked = model._fitted(), as_level(level)
    joint = Columns(state.design, at)
    arrangement = arrange(joint, columns)
    axes, result = canvas.panels(ax, len(arrangement))
    for one, varied in zip(axes, arrangement, strict=True):
        shown, view, title = state, joint, "Density"
        if len(varied) < len(joint.base):
            marginal = None if at else _marginal(state, varied)
            if marginal is None:
                title = "Density, others held fixed"
            else:
                shown, view = marginal, Columns(marginal.design)
                view.names = [joint.names[j] for j in varied]
                varied = list(range(len(varied)))
        scene = DensityScene(view, title, shown, checked if band else None, data=data, style=style)
        scene.draw(one, varied)
    return result


def _marginal(state: DensityState, varied: list[int]) -> DensityState | None:
    try:
        return state.marginal(tuple(varied))
    except ValueError:  # most radial kernels integrate to none of the nine
        return None


class DensityScene(Scene):
    """A density, which reaches past its data but not past its bounds."""

    def __init__(
        self, columns: Columns, title: str, state: DensityState, level: float | None, **options: Any
    ) -> None:
        super().__init__(columns, title, **options)
        self._state, self._level = state, level

    def draw(self, ax: Axes, varied: list[int]) -> None:
        if len(varied) == 2 and not self.columns.levels(varied[1]):
            self.style = {"cmap": "Blues"} | self.style
            super().draw(ax, varied)
        else:
            super().draw(ax, varied)
            ax.set_ylim(0, auto=None)

    def span(self, j: int) -> tuple[float, float]:
        (low, high), margin = self.columns.span(j), MARGIN * self.columns.width(j)
        limits = np.array([low - margin, high + margin])
        if self._state.bounds is not None:
            limits = limits.clip(*self._state.bounds[self.columns.layout.continuous.index(j)])
        return limits[0], limits[1]

    def values(self, queries: Rows, *, supported: bool = False) -> Floats:
        return self._state.density.pdf(queries).ravel()

    def interval(self, queries: Rows) -> Interval | None:
        if self._level is None:
            return None
        return self._state.intervals.at(queries, self._level).reshaped((-1,))

    def show_data(
        self, ax: Axes, varied: list[int], members: Bools, offset: float, color: Any
    ) -> None:
        columns, j = self.columns, varied[0]
        if not columns.levels(j):
            step = 1 + len(members) // RUG_ROWS
            x = columns.on_axis(j, columns.data[::step, j][members[::step]])
            along = ax.get_xaxis_transform()
            ax.plot(x, np.full(len(x), 0.015), "|", color=color, alpha=0.4, transform=along)
