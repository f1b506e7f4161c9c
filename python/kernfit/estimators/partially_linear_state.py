"""What a fit of `PartiallyLinear` leaves behind, and its form in a pickle."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from kernfit._engine import Queries, Window
from kernfit._types import Floats, Ints
from kernfit.bandwidth import Neighbors
from kernfit.estimators.base import Design
from kernfit.partial.columns import Roles
from kernfit.partial.curve import Curve
from kernfit.partial.estimate import Estimate
from kernfit.partial.model import Model
from kernfit.partial.settings import Settings
from kernfit.smoother import Smoother


@dataclass(frozen=True, eq=False)
class Inputs:
    """The checked data and settings, as plain data."""

    columns: Floats
    """[X, y] less `centre`."""
    centre: Floats
    spread: Floats
    cluster: Ints | None
    settings: Settings
    own: list[tuple[Floats, Floats, int | None]]
    """Each regressor's h, lambdas and neighbours, if a selector chose the bandwidths."""
    response: str

    def model(self, design: Design) -> Model:
        """These inputs in the engine's terms."""
        degree, ridge, trim, leave_one_out, _ = self.settings
        data = (design.sample, design.window(), self.columns, design.weights)
        smoother = Smoother(*data, degree, ridge, trim, design.rtol)
        own = self.own_windows(design)
        return Model(smoother, self.centre, self.spread, own, leave_one_out, self.cluster)

    def own_windows(self, design: Design) -> tuple[Window, ...]:
        """`own` as the engine's windows."""
        return tuple(
            design._replace(h=h, lambdas=lambdas, neighbors=k).window()
            for h, lambdas, k in self.own
        )


@dataclass(frozen=True, eq=False)
class PartialState:
    """What a fit leaves behind."""

    roles: Roles
    design: Design
    inputs: Inputs
    estimate: Estimate

    @cached_property
    def curve(self) -> Curve:
        """g."""
        return Curve(self.inputs.model(self.design), self.estimate)

    def queries(self, Z: Any) -> tuple[Queries, tuple[int, ...], tuple[Floats, ...]]:
        """The result of `Layout.regression_queries` for z, or for a whole X."""
        return self.design.layout.regression_queries(self.roles.z(Z), self.design.lambdas, "Z")

    def to_plain(self) -> dict[str, Any]:
        """Arrays and builtin types only."""
        return {
            "roles": self.roles.to_plain(),
            "design": self.design.to_plain(),
            "inputs": vars(self.inputs) | {"settings": self.inputs.settings._asdict()},
            "estimate": self.estimate._asdict(),
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any], n_threads: int | None) -> Self:
        """The inverse of `to_plain`."""
        return cls(
            Roles.from_plain(plain["roles"]),
            Design.from_plain(plain["design"], n_threads),
            Inputs(**plain["inputs"] | {"settings": Settings(**plain["inputs"]["settings"])}),
            Estimate(**plain["estimate"]),
        )


def shown_bandwidth(design: Design) -> str:
    """The bandwidth as text, such as "3.2 (exper), 0.1 (region)"."""
    bandwidth = design.attributes()["bandwidth_"]
    names = [label if isinstance(label, str) else f"x{label}" for label in design.layout.labels]
    if isinstance(bandwidth, Neighbors):
        return f"{bandwidth.k} neighbours ({', '.join(names)})"
    if bandwidth.ndim == 2:
        return f"{bandwidth.tolist()} ({', '.join(names)})"
    entries = (
        f"{entry:.4g}" if isinstance(entry, float) else str(entry.astype("m8[us]").item())
        for entry in bandwidth
    )
    return ", ".join(f"{entry} ({name})" for entry, name in zip(entries, names, strict=True))
