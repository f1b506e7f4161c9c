"""What the estimators share: the smoothed columns, an atomic fit and the pickle format."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from kernfit import kernels
from kernfit._checks import as_rtol
from kernfit._columns import (
    Header,
    Layout,
    Table,
    bandwidth_matrix,
    join_bandwidth,
    level_weights,
    read_declarations,
    read_weights,
    split_bandwidth,
)
from kernfit._engine import Sample, Window
from kernfit._types import Floats, Ints
from kernfit.bandwidth import Neighbors, Problem, Selection

PICKLE_FORMAT = 1
_NEIGHBORS_KEY = "kernfit.Neighbors"

_NOT_CHOSEN = np.empty(0)
# The most by which a uniform window over times may widen. Only a density's value depends on h.
_REGRESSION_SLACK, _DENSITY_SLACK = 1e-6, 1e-12


class Design(NamedTuple):
    """The smoothed columns of a model, with their weights, kernel and bandwidth."""

    layout: Layout
    sample: Sample
    weights: Floats | None
    kernel: str
    product: bool
    rtol: float
    h: Floats
    """Per continuous column; ones under a bandwidth matrix, which `layout` applies."""
    lambdas: Floats
    """Per categorical column."""
    neighbors: int | None = None
    selector: str | Neighbors | None = None
    """What the user asked for, while `h` and `lambdas` are still to be chosen by it."""

    def problem(self, progress: bool | str, clusters: Ints | None = None) -> Problem:
        """What the selectors take."""
        labels = tuple(map(repr, self.layout.engine_labels))
        return Problem(
            self.sample,
            self.layout.levels,
            labels,
            self.weights,
            self.kernel,
            self.product,
            progress,
            clusters,
        )

    def selected(self, selection: Selection) -> Design:
        """This design at a selector's bandwidth, and free of the indexes that its search built."""
        return self._replace(
            sample=self.sample.without_indexes(),
            h=selection.h,
            lambdas=selection.lambdas,
            neighbors=selection.neighbors,
            selector=None,
        )

    def window(self, *, density: bool = False) -> Window:
        """The engine's window."""
        levels = self.layout.levels
        tables = level_weights(levels, self.lambdas, density=density) if levels else ()
        h = self.h
        if self.kernel == "uniform" and self.neighbors is None and any(self.layout.clocks):
            # Fractions of a second are rounded, which must not push a time off the window's edge.
            rounding = 1e-15 * (np.maximum(-self.sample.low, self.sample.high) + h)
            slack = np.minimum(rounding, h * (_DENSITY_SLACK if density else _REGRESSION_SLACK))
            h = h + slack * [clock is not None for clock in self.layout.clocks]
        return Window(h, self.kernel, self.product, tables, self.neighbors)

    def attributes(self, selection: Selection | None = None) -> dict[str, Any]:
        """The public attributes that describe the bandwidth and how it was chosen."""
        layout = self.layout
        bandwidth: Any = join_bandwidth(layout, self.h, self.lambdas)
        if self.neighbors is not None:
            bandwidth = Neighbors(self.neighbors)
        score, path, away = None, None, []
        if selection is not None:
            score = selection.score
            away = [layout.engine_labels[j] for j in selection.smoothed_away]
            if len(selection.path):
                tried = selection.path
                if self.neighbors is None:
                    tried = tried[:, np.argsort(layout.continuous + layout.categorical)]
                path = {"bandwidth": tried, "score": selection.path_scores}
        return {
            "bandwidth_": bandwidth,
            "bandwidth_score_": score,
            "bandwidth_path_": path,
            "smoothed_away_": away,
        }

    def to_plain(self) -> dict[str, Any]:
        """Arrays and builtin types only."""
        plain = self._asdict()
        del plain["sample"], plain["selector"]
        points = np.array(self.sample.points)
        return plain | {
            "layout": self.layout.to_plain(),
            "points": points,
            "codes": self.sample.codes,
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any], n_threads: int | None) -> Design:
        """The inverse of `to_plain`."""
        fields: dict[str, Any] = plain | {"layout": Layout.from_plain(plain["layout"])}
        sample = Sample(fields.pop("points"), fields.pop("codes"), n_threads=n_threads)
        return cls(sample=sample, **fields)


class State(Protocol):
    """Everything private that a fit leaves behind. It builds engine objects on first use."""

    def to_plain(self) -> dict[str, Any]:
        """Arrays and builtin types only. The keys are part of the pickle format."""

    @classmethod
    def from_plain(cls, plain: dict[str, Any], n_threads: int | None) -> Self:
        """The inverse of `to_plain`."""


class KernelEstimator[StateT: State](BaseEstimator):  # type: ignore[misc]
    """The base of the estimators. `fit` changes nothing until its one call of `_commit`."""

    _state_type: ClassVar[type[State]]

    bandwidth: Any
    kernel: str
    product: bool
    categorical: Mapping[Any, Any] | None
    rtol: float
    n_threads: int | None
    progress: bool | str

    def _design(
        self,
        table: Table,
        sample_weight: Any,
        *,
        declared: Mapping[int, Any] | None = None,
        density: bool = False,
    ) -> Design:
        """Check the shared parameters, and read the columns to smooth and any given bandwidth.

        If `table` is a part of X, pass the `categorical` entries by position in it as `declared`.
        """
        kernel, rtol = kernels.get(self.kernel).name, as_rtol(self.rtol)
        product = as_flag(self.product, "product")
        if self.progress != "auto":
            as_flag(self.progress, "progress", "'auto', True or False")
        if declared is None:
            declared = read_declarations(self.categorical, table)
        layout = Layout.learn(table, declared)
        selector, h, lambdas = None, _NOT_CHOSEN, _NOT_CHOSEN
        if isinstance(self.bandwidth, str | Neighbors):
            selector = self.bandwidth
        elif (matrix := bandwidth_matrix(layout, self.bandwidth)) is not None:
            layout, h = layout.whitened(matrix, table), np.ones(len(matrix))
        else:
            h, lambdas = split_bandwidth(layout, self.bandwidth, density=density)
        sample = layout.sample(table, self.n_threads)
        weights = read_weights(sample_weight, sample.n)
        return Design(layout, sample, weights, kernel, product, rtol, h, lambdas, None, selector)

    def _commit(self, state: StateT, header: Header, attributes: dict[str, Any]) -> Self:
        """Replace all that an earlier fit left, in one step that Ctrl-C cannot split."""
        fresh = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        fresh.update(attributes, _state=state, n_features_in_=len(header.labels))
        if header.named and all(isinstance(label, str) for label in header.labels):
            fresh["feature_names_in_"] = np.array(header.labels, dtype=object)
        self.__dict__ = fresh
        return self

    def _fitted(self) -> StateT:
        """The state, which a method reads once so that a concurrent refit cannot mix two fits."""
        state: StateT | None = vars(self).get("_state")
        if state is None:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first")
        return state

    def __sklearn_is_fitted__(self) -> bool:
        return "_state" in vars(self)

    def __getstate__(self) -> dict[str, Any]:
        attributes = dict(vars(self))
        state = attributes.pop("_state", None)
        return {
            "format": PICKLE_FORMAT,
            "attributes": {name: _to_plain(value) for name, value in attributes.items()},
            "state": None if state is None else state.to_plain(),
        }

    def __setstate__(self, stored: dict[str, Any]) -> None:
        if stored["format"] > PICKLE_FORMAT:
            raise ValueError(
                f"This {type(self).__name__} was pickled in format {stored['format']}, but this "
                f"version of kernfit reads formats up to {PICKLE_FORMAT}; upgrade kernfit"
            )
        attributes = {name: _from_plain(value) for name, value in stored["attributes"].items()}
        if stored["state"] is not None:
            n_threads = attributes["n_threads"]
            attributes["_state"] = self._state_type.from_plain(stored["state"], n_threads)
        self.__dict__ = attributes


def _to_plain(value: Any) -> Any:
    """`value` with any `Neighbors` spelt out, so that a pickle does not name its module."""
    if isinstance(value, Neighbors):
        return {_NEIGHBORS_KEY: value.k}
    return list(map(_to_plain, value)) if type(value) is list else value


def _from_plain(value: Any) -> Any:
    if type(value) is dict and _NEIGHBORS_KEY in value:
        return Neighbors(value[_NEIGHBORS_KEY])
    return list(map(_from_plain, value)) if type(value) is list else value


def as_flag(value: Any, name: str, choices: str = "True or False") -> bool:
    """A boolean, and nothing that merely has a truth value."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} is {value!r}; pass {choices}")
    return bool(value)
