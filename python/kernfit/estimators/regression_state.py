"""What a `KernelRegression` keeps from its fit."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

from kernfit._engine import Queries
from kernfit._types import Floats, Ints
from kernfit.estimators.base import Design
from kernfit.smoother import Smoother


class Settings(NamedTuple):
    """The checked parameters that only a regression has."""

    degree: int
    ridge: float
    trim: float | None
    fill_value: float | None


@dataclass(frozen=True, eq=False)
class RegressionState:
    """What a fit leaves behind."""

    design: Design
    settings: Settings
    y: Floats
    """(n, c)."""
    y_shape: tuple[int, ...]
    """The shape of one row of y as it was given: () or (c,)."""
    target_names: tuple[str, ...]
    clusters: Ints | None
    """Given to `fit`, or found by it."""

    @cached_property
    def smoother(self) -> Smoother:
        """The regression in the engine's terms."""
        design, (degree, ridge, trim, _) = self.design, self.settings
        return Smoother(
            design.sample, design.window(), self.y, design.weights, degree, ridge, trim, design.rtol
        )

    def locate(self, X: Any) -> tuple[Smoother, Queries, tuple[int, ...]]:
        """The smoother that knows X's levels, X as queries, and their shape."""
        queries, shape, tables = self.design.layout.regression_queries(X, self.design.lambdas)
        return self.smoother.with_level_weights(tables), queries, shape

    def cluster_labels(self, cluster: Any) -> Any:
        """What a method's `cluster` stands for: None is the fit's clusters, and False is none."""
        if cluster is None:
            return self.clusters
        return None if cluster is False else cluster

    def to_plain(self) -> dict[str, Any]:
        """Arrays and builtin types only."""
        return {
            "design": self.design.to_plain(),
            "settings": self.settings._asdict(),
            "y": self.y,
            "y_shape": self.y_shape,
            "target_names": self.target_names,
            "clusters": self.clusters,
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any], n_threads: int | None) -> Self:
        """The inverse of `to_plain`."""
        return cls(
            Design.from_plain(plain["design"], n_threads),
            Settings(**plain["settings"]),
            plain["y"],
            plain["y_shape"],
            plain["target_names"],
            plain.get("clusters"),
        )
