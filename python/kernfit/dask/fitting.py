"""What the fits of all estimators on Dask collections share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

from kernfit._checks import is_dask
from kernfit._columns import read_clusters
from kernfit._engine import Rows
from kernfit._types import Floats, Ints
from kernfit.bandwidth import Neighbors, Selection
from kernfit.dask.data import Data, aligned
from kernfit.dask.partitions import Partitions
from kernfit.dask.pilot import draw_pilot, rescaled
from kernfit.estimators.base import Design, KernelEstimator
from kernfit.estimators.dispatch import OnDask


@dataclass(frozen=True, eq=False)
class DaskState(OnDask):
    """What a fit leaves behind: the graph that loads the data, and not the data."""

    design: Design
    """Its sample and weights are those of the pilot."""
    data: Data

    def to_plain(self) -> NoReturn:
        raise TypeError(
            "a model fitted on Dask data holds a task graph and cannot be pickled; store its "
            "bandwidth_ and fit again, which selects nothing"
        )


class Pilot(NamedTuple):
    """A sample of the rows, in memory. It has weights and clusters if a selector will use them."""

    X: Any
    y: Any
    weights: Any
    cluster: Any

    def codes(self) -> Ints | None:
        """The clusters, numbered from 0."""
        return read_clusters(self.cluster, len(self.X))


class Training(NamedTuple):
    """The arguments of a fit, cut alike, and a sample of their rows in memory."""

    X: Partitions
    y: Partitions | None
    weights: Partitions | None
    clusters: Partitions | None
    pilot: Pilot
    n_threads: int | None

    @classmethod
    def of(
        cls, model: KernelEstimator[Any], X: Any, y: Any, sample_weight: Any, cluster: Any = None
    ) -> Training:
        """Drawing the pilot takes a pass, unless there is no selector and no level to find."""
        if not is_dask(X):
            raise ValueError(
                "X is in memory but another argument is a Dask collection; pass X as one too, or "
                "compute the other"
            )
        if isinstance(model.bandwidth, Neighbors):
            raise ValueError(
                f"bandwidth is {model.bandwidth!r}, which is not offered on Dask data; pass "
                "numbers or a selector's name"
            )
        rows = Partitions.of(X, "X")
        targets, weights, clusters = aligned(
            rows, y=y, sample_weight=sample_weight, cluster=cluster
        )
        selects = isinstance(model.bandwidth, str)
        dtypes = X.dtypes if X.ndim == 2 and hasattr(X, "columns") else [X.dtype]
        sources = [rows, targets, *((weights, clusters) if selects else (None, None))]
        if not (selects or model.categorical) and all(dtype.kind in "iuf" for dtype in dtypes):
            sources = [None if source is None else source.first() for source in sources]
        assert sources[0] is not None
        pilot = Pilot(*draw_pilot(sources[0], sources[1:], model.categorical))
        return cls(rows, targets, weights, clusters, pilot, model.n_threads)

    @property
    def share(self) -> float:
        """The pilot's share of the rows."""
        return len(self.pilot.X) / sum(self.X.lengths)

    def rescaled(self, selection: Selection, degree: int = 0) -> Selection:
        """A selection on the pilot, for all rows."""
        return rescaled(selection, self.share, degree)

    def smoother_options(self, degree: int, ridge: float, trim: float | None) -> dict[str, Any]:
        """The selectors' arguments. A ridge and a trim are kernel sums, so they shrink with n."""
        return {"degree": degree, "ridge": ridge * self.share, "trim": trim and trim * self.share}

    def data(self, reader: Callable[[Any, Any], tuple[Rows, Floats | None]]) -> Data:
        """All rows, checked in one pass."""
        return Data.read(self.X, self.y, self.weights, reader, self.n_threads)
