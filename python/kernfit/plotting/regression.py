"""Plots of a regression, and of the partially linear model's g."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from kernfit import KernelRegression, PartiallyLinear
from kernfit._checks import as_integer
from kernfit._engine import Own, Rows
from kernfit._types import Bools, Floats
from kernfit.inference import Interval, regression_interval
from kernfit.inference.responses import is_linear
from kernfit.plotting import canvas
from kernfit.plotting.columns import Columns
from kernfit.plotting.scene import Scene, arrange
from kernfit.smoother import Smoother

# A band needs every row's residual, which off the linear engines costs up to n^2.
MOST_ROWS_FOR_PAIRS = 50_000
# A leverage above this means less than half an observation's weight at the query.
LARGEST_LEVERAGE = 2.0


def plot_regression(
    model: KernelRegression,
    ax: Any = None,
    *,
    columns: Any = None,
    at: Mapping[Any, Any] | None = None,
    target: int = 0,
    data: bool = True,
    band: bool | None = None,
    level: float = 0.95,
    simultaneous: bool = False,
    cluster: Any = None,
    **style: Any,
) -> Any:
    """Draw a fitted regression with its bias-corrected band and the data.

    One column gives a curve, two continuous ones contours, and a categorical second column a curve
    per level. More columns give a panel each. Where columns are held fixed, the dots are partial
    residuals: the curve plus each row's leave-one-out residual. At most 4,000 rows are drawn.

    Parameters
    ----------
    model : KernelRegression
    ax : Axes, or one Axes per panel, optional
        By default a new figure is made. One Axes is divided if there are several panels.
    columns : name, index or list of them, optional
        The columns to vary; by default all.
    at : dict, optional
        Values at which to hold columns that do not vary. The default is the median, or the most
        common level.
    target : int, default 0
        The column of y to draw.
    data : bool, default True
        Whether to draw the observations.
    band : bool, optional
        Whether to draw the interval. By default it is drawn, except for more than 50,000 rows where
        their residuals would not take linear time.
    level, simultaneous, cluster
        As in `KernelRegression.interval`.
    **style
        Passed to matplotlib's `plot`, or for contours to `contourf`.

    Returns
    -------
    Axes, or an array of them
        `ax` if it was given.
    """
    state = model._fitted()
    smoother, width = state.smoother, state.smoother.y.shape[1]
    target = as_integer(target, "target", 0, width - 1)

    def interval(queries: Rows) -> Interval:
        options = {"simultaneous": simultaneous, "cluster": cluster}
        whole = regression_interval(smoother, queries, level, **options)
        return Interval(*(array[:, target] for array in vars(whole).values()))

    title = state.target_names[target]
    view = Columns(state.design, at)
    scene = RegressionScene(view, title, smoother, target, interval, band, data=data, style=style)
    return scene.draw_all(ax, columns)


def plot_partially_linear(
    model: PartiallyLinear,
    ax: Any = None,
    *,
    columns: Any = None,
    at: Mapping[Any, Any] | None = None,
    data: bool = True,
    band: bool | None = None,
    level: float = 0.95,
    simultaneous: bool = False,
    **style: Any,
) -> Any:
    """Draw g with its band and the partial residuals y - x'beta.

    The arguments and the result are those of `plot_regression`; `columns` and `at` refer to the
    smoothed columns. The band is `PartiallyLinear.interval`, with the clusters given to `fit`.
    """
    state = model._fitted()

    def interval(queries: Rows) -> Interval:
        return state.curve.interval(queries, (), level, simultaneous=simultaneous, random_state=0)

    view, smoother = Columns(state.design, at), state.curve.smoother
    title = f"{state.inputs.response} less the linear part"
    scene = RegressionScene(view, title, smoother, 0, interval, band, data=data, style=style)
    return scene.draw_all(ax, columns)


class RegressionScene(Scene):
    """One column of a smoother's y."""

    def __init__(
        self,
        columns: Columns,
        title: str,
        smoother: Smoother,
        target: int,
        interval: Callable[[Rows], Interval],
        band: bool | None,
        **options: Any,
    ) -> None:
        super().__init__(columns, title, **options)
        self._smoother, self._target, self._interval = smoother, target, interval
        is_quick = is_linear(smoother) or smoother.sample.n <= MOST_ROWS_FOR_PAIRS
        self._has_band = is_quick if band is None else band

    def draw_all(self, ax: Any, chosen: Any) -> Any:
        """Draw every panel, on one scale."""
        arrangement = arrange(self.columns, chosen)
        axes, result = canvas.panels(ax, len(arrangement))
        for one, varied in zip(axes, arrangement, strict=True):
            self.draw(one, varied)
        if len(axes) > 1:
            limits = np.array([one.get_ylim() for one in axes])
            for one in axes:
                one.set_ylim(limits.min(), limits.max())
            # The panels share their scale, and a label between two of them would overlap one.
            for one in axes[1:]:
                one.set_ylabel("")
        return result

    def values(self, queries: Rows, *, supported: bool = False) -> Floats:
        fit = self._smoother.fit.at(queries, details=supported)
        if supported:
            fit.value[~(fit.leverage <= LARGEST_LEVERAGE)] = np.nan
        return fit.value[:, self._target]

    def interval(self, queries: Rows) -> Interval | None:
        return self._interval(queries) if self._has_band else None

    def show_data(
        self, ax: Axes, varied: list[int], members: Bools, offset: float, color: Any
    ) -> None:
        columns, j = self.columns, varied[0]
        rows = columns.data[members]
        if len(varied) == rows.shape[1]:
            y = self._smoother.y[columns.shown[members], self._target]
        else:
            held = columns.varied({k: rows[:, k] for k in varied})
            y = self.values(columns.queries(held)) + self._residuals[members]
        x = columns.on_axis(j, rows[:, j]) + offset
        if columns.levels(j):
            reach = 0.2 / (len(columns.levels(varied[1])) if len(varied) == 2 else 1)
            x += np.random.default_rng(0).uniform(-reach, reach, len(x))
        canvas.dots(ax, x, y, color)

    @cached_property
    def _residuals(self) -> Floats:
        shown = self.columns.shown
        fit = self._smoother.fit.at(Own(shown, leave_out=True), details=True)
        residuals = (self._smoother.y[shown] - fit.value)[:, self._target]
        return np.where(fit.leverage <= LARGEST_LEVERAGE, residuals, np.nan)
