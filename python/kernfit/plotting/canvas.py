"""Panels, labels and marks, with no knowledge of models."""

import math
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from kernfit._types import Floats

PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Keeps users' text, such as "cost in $ per $", from being read as mathematics."""

MAX_PANELS = 24


def panels(ax: Any, count: int) -> tuple[list[Axes], Any]:
    """`count` Axes to draw on, and what the plot function returns.

    `ax` is None for a new figure, one Axes (which is divided if need be), or `count` of them.
    """
    if count > MAX_PANELS:
        raise ValueError(
            f"the plot would have {count} panels, past the limit of {MAX_PANELS}; pass fewer "
            "columns"
        )
    across = count if count <= 3 else min(4, math.ceil(math.sqrt(count)))
    down = math.ceil(count / across)
    if ax is None:
        size = None if count == 1 else (3.3 * across, 2.9 * down)
        figure = plt.figure(figsize=size, layout="constrained")
        made = [figure.add_subplot(down, across, k + 1) for k in range(count)]
        return made, made[0] if count == 1 else np.array(made)
    if isinstance(ax, Axes) and count > 1:
        ax.set_axis_off()
        corners = (((k % across) / across, 1 - (k // across + 0.7) / down) for k in range(count))
        return [ax.inset_axes((x, y, 0.72 / across, 0.7 / down)) for x, y in corners], ax
    given = list(np.ravel(ax))
    if len(given) != count or not all(isinstance(one, Axes) for one in given):
        raise ValueError(f"ax is {ax!r}; pass None, or one matplotlib Axes, or {count} of them")
    return given, ax


def dots(ax: Axes, x: Floats, y: Floats, color: Any, size: float = 14) -> None:
    """Observations, smaller and fainter the more there are."""
    crowding = math.sqrt(max(len(x), 200) / 200)
    style = {"s": size / crowding, "alpha": 0.55 / crowding**0.4, "linewidths": 0}
    ax.scatter(x, y, color=color, rasterized=len(x) > 1000, zorder=1.5, **style)


def band(ax: Axes, x: Floats, lower: Floats, upper: Floats, color: Any, *, bars: bool) -> None:
    """Confidence limits. Where they flare over thin data they run off the plot, not rescale it."""
    before = ax.dataLim.frozen()
    if bars:
        ax.vlines(x, lower, upper, color="black", linewidth=1.2, zorder=1.8)
    else:
        ax.fill_between(x, lower, upper, color=color, alpha=0.25, linewidth=0)
    ax.dataLim.set(before)
    widths = upper - lower
    if np.isfinite(widths).any():
        usual = widths <= max(2 * np.nanmedian(widths), 0.6 * before.height)
        ax.update_datalim(
            np.column_stack([np.tile(x[usual], 2), np.r_[lower[usual], upper[usual]]])
        )
    ax.autoscale_view()


def legend(ax: Axes, handles: Sequence[Artist], labels: Sequence[str], title: str) -> None:
    """A legend of users' text, which matplotlib would drop if it began with an underscore."""
    box = ax.legend(handles, [" "] * len(labels))
    box.set_title(title)
    box.get_title().set(**PLAIN)
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=label, **PLAIN)
