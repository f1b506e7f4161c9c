"""Hands work to the core, cell by cell where categorical columns would hide its fast engines.

All queries of one cell give a point the same level weight, so for them the sum is a continuous one
with other observation weights.
"""

from collections.abc import Callable

import numpy as np

from kernfit import _core
from kernfit._engine.groups import Arrays, by_groups
from kernfit._engine.sample import Own, Queries, Rows, Sample, Window, distinct_rows, with_a_column
from kernfit._types import Floats, Ints
from kernfit.grid import Grid

# A cell costs a pass over all points, worth about this many pairs per point (bench: mixed-1d).
PAIRS_PER_POINT = 40
# Rows of reweighted observations that one object keeps.
KEPT_ROWS = 4_000_000


def core_sources(
    sample: Sample, window: Window, values: Floats | None, weights: Floats | None
) -> _core.Sources:
    """The observations and their window, as the core takes them."""
    return _core.Sources(
        sample.index,
        window.bandwidth if sample.d else np.ones(1),
        window.kernel if sample.d else "",
        window.product,
        values,
        weights,
        window.stretch,
        sample.codes if window.level_weights else None,
        window.level_weights,
    )


def core_queries(sample: Sample, window: Window, queries: Queries) -> _core.Queries:
    """The queries as the core takes them."""
    if isinstance(queries, Rows):
        codes = queries.codes if window.level_weights else None
        return _core.Queries.rows(with_a_column(queries.points), codes, sample.threads)
    if isinstance(queries, Own):
        codes = sample.codes if window.level_weights else None
        rows, leave_out = queries
        return _core.Queries.own(sample.index, codes, rows, leave_out, sample.threads)
    return _core.Queries.grid(queries.axes, sample.threads)


class ByCell[Plan]:
    """Builds and keeps the core's objects for one window, and runs queries through them."""

    def __init__(
        self,
        sample: Sample,
        window: Window,
        values: Floats | None,
        weights: Floats | None,
        build: Callable[[_core.Sources], Plan],
    ) -> None:
        self._sample, self._window, self._values, self._weights = sample, window, values, weights
        self._build = build
        self._sources = core_sources(sample, window, values, weights)
        self._whole = build(self._sources)
        self._kept: dict[bytes, Plan] = {}
        self._neighbors = None
        if window.neighbors is not None:
            radial = core_sources(sample, Window(window.bandwidth), None, weights)
            self._neighbors = _core.Neighbors(radial, window.neighbors)

    def run_whole(self, queries: Queries, call: Callable[[Plan, _core.Queries], Arrays]) -> Arrays:
        """`call`'s arrays from the object that weighs levels pair by pair."""
        at = core_queries(self._sample, self._window, queries)
        if self._neighbors is not None:
            self._neighbors.stretch(at)
        return call(self._whole, at)

    def is_kept(self, plan: Plan) -> bool:
        """Whether later calls will meet this object again."""
        return plan is self._whole or plan in list(self._kept.values())

    def run(self, queries: Queries, call: Callable[[Plan, _core.Queries], Arrays]) -> Arrays:
        """`call`'s arrays, which have a row per query or no rows."""
        window = self._window
        if window.level_weights and window.neighbors is None and not isinstance(queries, Grid):
            cells, place = self._cells_of(queries)
            new_cells = sum(cell.tobytes() not in self._kept for cell in cells)
            if len(cells) and self._is_worth_splitting(new_cells, len(place)):
                return self._run_cells(queries, cells, place, call)
        return self.run_whole(queries, call)

    def _cells_of(self, queries: Rows | Own) -> tuple[Ints, Ints]:
        if isinstance(queries, Rows):
            assert queries.codes is not None
            return distinct_rows(queries.codes.astype(np.int32, copy=False))
        cells, place = self._sample.cells
        if queries.rows is None:
            return cells, place
        used, place = np.unique(place[queries.rows], return_inverse=True)
        return cells[used], place

    def _is_worth_splitting(self, new_cells: int, n_queries: int) -> bool:
        sample = self._sample
        # A call from Python costs about as much as a thousand points.
        cost = new_cells * PAIRS_PER_POINT * (sample.n + 1000)
        pairs = n_queries * sample.n
        if sample.d > 3 or cost >= pairs:
            return False
        return new_cells == 0 or cost < pairs * self._sources.share_in_reach()

    def _run_cells(
        self,
        queries: Rows | Own,
        cells: Ints,
        place: Ints,
        call: Callable[[Plan, _core.Queries], Arrays],
    ) -> Arrays:
        continuous = self._window._replace(level_weights=())

        def in_cell(number: int, members: Ints) -> Arrays:
            part = (
                Rows(queries.points[members])
                if isinstance(queries, Rows)
                else queries.take(members)
            )
            return call(self._for(cells[number]), core_queries(self._sample, continuous, part))

        return by_groups(place, in_cell)

    def _for(self, cell: Ints) -> Plan:
        plan = self._kept.get(cell.tobytes())
        if plan is None:
            cells, place = self._sample.cells
            tables = zip(self._window.level_weights, cell, cells.T, strict=True)
            weights = np.prod([table[code, codes] for table, code, codes in tables], axis=0)[place]
            if self._weights is not None:
                weights *= self._weights
            continuous = self._window._replace(level_weights=())
            plan = self._build(core_sources(self._sample, continuous, self._values, weights))
            if len(self._kept) * self._sample.n < KEPT_ROWS:
                self._kept[cell.tobytes()] = plan
        return plan
