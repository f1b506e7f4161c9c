"""The plot of a bandwidth search."""

from typing import Any

import numpy as np

from kernfit.plotting import canvas
from kernfit.plotting.columns import Columns


def plot_selection(model: Any, ax: Any = None) -> Any:
    """Draw the selector's criterion at each bandwidth that it tried, and mark the one chosen.

    With several columns there is a panel for each, and every dot is a try at which the other
    columns' bandwidths had values of their own.

    Parameters
    ----------
    model : KernelRegression, KernelDensity or PartiallyLinear
        Fitted with a selector that searches, such as "cv".
    ax : Axes, or one Axes per panel, optional

    Returns
    -------
    Axes, or an array of them
        `ax` if it was given.
    """
    design, path = model._fitted().design, model.bandwidth_path_
    if path is None:
        raise ValueError(
            f"bandwidth is {model.bandwidth!r}, which involves no search to plot; fit with a "
            "cross-validation selector"
        )
    layout, columns = design.layout, Columns(design)
    is_scored = np.isfinite(path["score"])
    tried, scores = path["bandwidth"][is_scored], path["score"][is_scored]
    chosen = np.r_[design.h, design.lambdas][np.argsort(layout.continuous + layout.categorical)]
    titles = [_title(columns, j) for j in range(len(chosen))]
    if design.neighbors is not None:
        chosen, titles = np.array([design.neighbors]), ["Neighbours"]
    axes, result = canvas.panels(ax, len(titles))
    for j, one in enumerate(axes):
        order = np.argsort(tried[:, j])
        one.plot(tried[order, j], scores[order], ".-" if len(axes) == 1 else ".")
        one.axvline(chosen[j], color="0.3", linestyle="--", linewidth=1)
        if design.neighbors is not None or j in layout.continuous:
            one.set_xscale("log")
            one.tick_params("x", which="minor", labelbottom=np.ptp(np.log10(tried[:, j])) < 0.5)
        one.set_xlabel(titles[j], **canvas.PLAIN)
        one.set_ylabel("Criterion")
        # The worst tries can be orders of magnitude off, and would flatten the minimum.
        if len(scores) and (rise := 2 * (np.quantile(scores, 0.7) - scores.min())) > 0:
            rise = min(rise, np.ptp(scores))
            one.set_ylim(scores.min() - 0.05 * rise, scores.min() + 1.05 * rise)
    return result


def _title(columns: Columns, j: int) -> str:
    if columns.levels(j):
        return f"Lambda of {columns.names[j]}"
    return f"Bandwidth of {columns.names[j]}" + " (seconds)" * (columns.clock(j) is not None)
