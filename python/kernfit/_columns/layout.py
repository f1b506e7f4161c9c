"""The smoothed columns as learnt at fit: how the user's rows map to the engine's."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernfit._columns.categories import code_known_rows, code_rows, learn_levels, refuse_unseen
from kernfit._columns.clock import Clock
from kernfit._columns.column import TIME_KINDS, Column, Level, read_column
from kernfit._columns.levels import MAX_LEVELS, Levels
from kernfit._columns.table import Header, Label, Table, read_table, result_shape
from kernfit._engine import Rows, Sample, serial_blas
from kernfit._types import Floats, Ints
from kernfit.grid import Grid


class Whitening(NamedTuple):
    """The change of coordinates that turns the bandwidth matrix H into bandwidths of 1."""

    matrix: Floats
    inverse: Floats
    centre: Floats
    """Subtracted first, or a large offset would swamp the differences."""


class Layout(NamedTuple):
    """The kind and scale of each smoothed column.

    The engine sees the continuous columns (times in seconds from an origin), then the categorical.
    """

    header: Header
    continuous: tuple[int, ...]
    """Positions in `labels`."""
    clocks: tuple[Clock | None, ...]
    """Per continuous column; None for numbers."""
    categorical: tuple[int, ...] = ()
    """Positions in `labels`."""
    levels: tuple[Levels, ...] = ()
    """Per categorical column."""
    whitening: Whitening | None = None

    @classmethod
    def learn(cls, table: Table, declared: Mapping[int, Any]) -> Layout:
        """`declared` maps positions in `table` to entries of the `categorical` argument."""
        if table.n_rows == 0:
            raise ValueError(f"{table.name} has no rows; pass at least one observation")
        width = len(table.labels)
        if table.numbers is not None and not declared:
            return cls(table.header, tuple(range(width)), (None,) * width)
        clocks: dict[int, Clock | None] = {}
        levels: dict[int, Levels] = {}
        for position in range(width):
            column = table.column(position)
            if (learnt := learn_levels(column, declared.get(position))) is not None:
                levels[position] = learnt
            else:
                clocks[position] = Clock.learn(column) if column.kind in TIME_KINDS else None
        return cls._of(table.header, clocks, levels)

    @classmethod
    def _of(
        cls, header: Header, clocks: dict[int, Clock | None], levels: dict[int, Levels]
    ) -> Layout:
        return cls(header, (*clocks,), (*clocks.values(),), (*levels,), (*levels.values(),))

    @property
    def labels(self) -> tuple[Label, ...]:
        """Each column's name or index, in the user's order."""
        return self.header.labels

    @property
    def engine_labels(self) -> tuple[Label, ...]:
        """The labels of the continuous columns, then the categorical ones."""
        return tuple(self.labels[j] for j in self.continuous + self.categorical)

    @property
    def log_volume(self) -> float:
        """log |det H| for a bandwidth matrix, else 0. Subtract it from the engine's log density."""
        return 0.0 if self.whitening is None else np.linalg.slogdet(self.whitening.matrix)[1]

    def whitened(self, matrix: Floats, table: Table) -> Layout:
        """This layout under a bandwidth matrix, centred inside the data of `table`."""
        points = self._points(table)
        if not np.isfinite(points).all():
            table.require_finite()
        centre = np.median(points[:: len(points) // 100 + 1], axis=0)
        inverse = np.asarray(np.linalg.inv(matrix), dtype=np.float64)
        return self._replace(whitening=Whitening(matrix, inverse, centre))

    def subset(self, positions: Sequence[int]) -> Layout:
        """The layout of some columns, in the order given and without any bandwidth matrix."""
        clocks = dict(zip(self.continuous, self.clocks, strict=True))
        levels = dict(zip(self.categorical, self.levels, strict=True))
        return self._of(
            self.header._replace(labels=tuple(self.labels[j] for j in positions)),
            {new: clocks[old] for new, old in enumerate(positions) if old in clocks},
            {new: levels[old] for new, old in enumerate(positions) if old in levels},
        )

    def sample(self, table: Table, n_threads: int | None) -> Sample:
        """The observations. An array of float64 is copied and checked once, by `Sample`."""
        points, codes = self._points(table), self._codes(table)
        try:
            return Sample(points, codes, n_threads=n_threads, name=table.name)
        except ValueError as error:
            failure = error
        table.require_finite()  # names the column, which `Sample` cannot
        raise failure

    def rows(self, X: Any, name: str = "X") -> Rows:
        """Query rows. An unseen level is an error."""
        table = self.header.align(X, name)
        return Rows(self._finite_points(table), self._codes(table))

    def queries(self, X: Any, name: str = "X") -> tuple[Rows | Grid, tuple[int, ...]]:
        """Rows or a `Grid` as queries, and the result's shape. An unseen level is an error."""
        return self.regression_queries(X, None, name)[:2]

    def regression_queries(
        self, X: Any, lambdas: Floats | None, name: str = "X"
    ) -> tuple[Rows | Grid, tuple[int, ...], tuple[Floats, ...]]:
        """Like `queries`, but unseen levels get the weight that `lambdas` give a different level.

        The last result is empty, or if there are such levels the level weights with rows for them.
        """
        shape: tuple[int, ...]
        if isinstance(X, Grid):
            columns, shape = self._axes(X), X.shape
            axes = [self.coordinates(j, columns[j]) for j in self.continuous]
            if not self.categorical and self.whitening is None:
                if not any(self.clocks):
                    return X, shape, ()
                if all((np.diff(axis) > 0).all() for axis in axes):
                    return Grid(*axes), shape, ()
            points = self.whiten(_mesh(axes, self.continuous, shape, np.float64))
            columns = [columns[j] for j in self.categorical]
        else:
            table = self.header.align(X, name)
            points, shape = self._finite_points(table), result_shape(X, table.n_rows)
            columns = [table.column(j) for j in self.categorical]
        if not columns:
            return Rows(points), shape, ()
        codes, tables = self._open_codes(columns, lambdas)
        if isinstance(X, Grid):
            return Rows(points, _mesh(codes, self.categorical, shape, np.int32)), shape, tables
        return Rows(points, np.column_stack(codes)), shape, tables

    def coordinates(self, position: int, values: Any, name: str = "X") -> Floats:
        """1-D values of the continuous column at `position` on its scale, before any whitening."""
        column = values if isinstance(values, Column) else read_table(values, name).column(0)
        clock = self.clocks[self.continuous.index(position)]
        return column.numbers() if clock is None else clock.seconds(column)

    def whiten(self, points: Floats) -> Floats:
        """(m, d) points on the columns' scales as the engine's: the inverse of `unwhitened`."""
        if self.whitening is None:
            return points
        # On a few rows, setting the limit would take longer than answering them.
        blas = serial_blas() if len(points) > 1000 else nullcontext()
        with blas, np.errstate(over="ignore", invalid="ignore"):  # callers refuse infinities
            whitened: Floats = (points - self.whitening.centre) @ self.whitening.inverse.T
        return whitened

    def unwhitened(self, points: Floats) -> Floats:
        """The engine's (m, d) points before the bandwidth matrix, if there is one."""
        if self.whitening is None:
            return points
        original: Floats = points @ self.whitening.matrix.T + self.whitening.centre
        return original

    def user_columns(self, points: Floats, codes: Ints | None = None) -> list[NDArray[Any]]:
        """The engine's rows as one array per column in the user's order: the inverse of `rows`."""
        columns: dict[int, NDArray[Any]] = {}
        for j, clock, values in zip(
            self.continuous, self.clocks, self.unwhitened(points).T, strict=True
        ):
            columns[j] = values if clock is None else clock.times(values)
        for k, (j, levels) in enumerate(zip(self.categorical, self.levels, strict=True)):
            assert codes is not None
            is_text = any(isinstance(value, str) for value in levels.values)
            columns[j] = np.array(levels.values, dtype=object if is_text else None)[codes[:, k]]
        return [columns[j] for j in range(len(columns))]

    def user_slopes(self, slopes: Floats) -> Floats:
        """The engine's (m, d, c) slopes per unit of the user's columns (per second for times)."""
        return slopes if self.whitening is None else self.whitening.inverse.T @ slopes

    def to_plain(self) -> dict[str, Any]:
        """Arrays and builtin types only."""
        clocks = zip(self.continuous, self.clocks, strict=True)
        levels = zip(self.categorical, self.levels, strict=True)
        return {
            "header": self.header._asdict(),
            "clocks": {j: clock and clock._asdict() for j, clock in clocks},
            "levels": {j: one.to_plain() for j, one in levels},
            "whitening": self.whitening and self.whitening._asdict(),
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Layout:
        """The inverse of `to_plain`."""
        layout = cls._of(
            Header(**plain["header"]),
            {j: clock and Clock(**clock) for j, clock in plain["clocks"].items()},
            {j: Levels(**one) for j, one in plain["levels"].items()},
        )
        return layout._replace(whitening=plain["whitening"] and Whitening(**plain["whitening"]))

    def _points(self, table: Table) -> Floats:
        if table.numbers is not None and not self.categorical and not any(self.clocks):
            return self.whiten(np.ascontiguousarray(table.numbers, dtype=np.float64))
        columns = [self.coordinates(j, table.column(j)) for j in self.continuous]
        if len(columns) == 1:
            return self.whiten(np.ascontiguousarray(columns[0])[:, None])
        return self.whiten(np.column_stack(columns) if columns else np.empty((table.n_rows, 0)))

    def _finite_points(self, table: Table) -> Floats:
        points = self._points(table)
        if not np.isfinite(points).all():
            table.require_finite()
            raise ValueError(f"{table.name} overflows under the bandwidth matrix; rescale both")
        return points

    def _codes(self, table: Table) -> Ints | None:
        if not self.categorical:
            return None
        columns = [table.column(j) for j in self.categorical]
        return np.column_stack(list(map(code_known_rows, columns, self.levels, strict=True)))

    def _open_codes(
        self, columns: list[Column], lambdas: Floats | None
    ) -> tuple[list[Ints], tuple[Floats, ...]]:
        if lambdas is None:
            return list(map(code_known_rows, columns, self.levels, strict=True)), ()
        coded = list(map(_code_for_regression, columns, self.levels, lambdas, strict=True))
        codes, unseen = [one for one, _ in coded], [extra for _, extra in coded]
        if not any(unseen):
            return codes, ()
        return codes, tuple(
            map(Levels.regression_weights, self.levels, lambdas, unseen, strict=True)
        )

    def _axes(self, grid: Grid) -> list[Column]:
        if len(grid.axes) != len(self.labels):
            raise ValueError(
                f"Grid has {len(grid.axes)} axes but the model has {len(self.labels)} columns; "
                f"pass one axis for each of {list(self.labels)}"
            )
        return [read_column(axis, f"Grid axis {j}") for j, axis in enumerate(grid.axes)]


def _code_for_regression(column: Column, levels: Levels, lam: float) -> tuple[Ints, list[Level]]:
    codes, unseen = code_rows(column, levels)
    if lam == 0:
        refuse_unseen(column, unseen, levels, ", to which a lambda of 0 gives no weight")
    if not levels.ordered:
        return np.minimum(codes, levels.count), unseen[:1]  # all unseen levels weigh alike
    if not levels.numeric:
        refuse_unseen(column, unseen, levels, ", whose place in the order is unknown")
    if len(unseen) > MAX_LEVELS:
        refuse_unseen(column, unseen, levels, f", past the limit of {MAX_LEVELS:,}")
    return codes, unseen


def _mesh(
    axes: Sequence[NDArray[Any]], positions: Sequence[int], shape: tuple[int, ...], dtype: type
) -> NDArray[Any]:
    """The given axes' values at each node of a grid, as rows."""
    nodes: NDArray[Any] = np.empty((*shape, len(axes)), dtype=dtype)
    for k, (axis, position) in enumerate(zip(axes, positions, strict=True)):
        nodes[..., k] = axis.reshape(-1, *(1,) * (len(shape) - 1 - position))
    return nodes.reshape(np.prod(shape), len(axes))
