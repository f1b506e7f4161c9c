"""The partially linear model's rows in memory, in the engine's terms."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from kernfit._engine import Window
from kernfit._types import Floats, Ints
from kernfit.partial import final_step
from kernfit.partial.final_step import Residuals, Solution
from kernfit.partial.smoothing import residualise
from kernfit.smoother import Smoother


class OneBlock(NamedTuple):
    """All rows after smoothing, as `beta.Blocks`."""

    residuals: Residuals
    cluster: Ints | None
    """Numbered from 0."""

    def total[T](self, function: Callable[..., T], **constants: Any) -> T:
        """``function(residuals, **constants)``."""
        return function(self.residuals, **constants)

    def cluster_sums(self, solution: Solution) -> Floats | None:
        """The scores of the clusters that have a used row."""
        if self.cluster is None:
            return None
        sums = final_step.cluster_scores(self.residuals, solution, self.cluster)
        return np.asarray(sums[np.bincount(self.cluster, self.residuals.used) > 0])


class Model(NamedTuple):
    """Everything that decides beta. `smoother` is S, and its y is [X, y] less `centre`."""

    smoother: Smoother
    centre: Floats
    spread: Floats
    """The standard deviations of [X, y]."""
    own: tuple[Window, ...]
    """Each regressor's window for the instruments; empty for Robinson's estimator."""
    leave_one_out: bool
    cluster: Ints | None

    def smoothed(self) -> OneBlock:
        """The rows after smoothing, which are as large as the data and so are not kept."""
        block = residualise(self.smoother, self.own, self.spread, leave_one_out=self.leave_one_out)
        return OneBlock(block, self.cluster)
