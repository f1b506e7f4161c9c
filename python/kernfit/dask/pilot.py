"""A sample of the rows, small enough for memory, from which columns and bandwidths are learnt."""

from dataclasses import replace
from typing import Any

import numpy as np

from kernfit._columns import read_declarations, read_table
from kernfit._columns.levels import MAX_LEVELS
from kernfit._types import Ints
from kernfit.bandwidth import Selection
from kernfit.dask.partitions import Partitions, compute, concatenate, take, task

PILOT_ROWS = 50_000


def draw_pilot(X: Partitions, others: list[Partitions | None], categorical: Any) -> list[Any]:
    """Random rows of X and of the `others`, which are cut like it, with a row for every level.

    The random rows do not depend on how X is cut. If there are few rows, they are all of them.
    """
    n = sum(X.lengths)
    if n == 0:
        raise ValueError(f"{X.name} has no rows; pass at least one observation")
    rows = np.sort(np.random.default_rng(0).choice(n, min(n, PILOT_ROWS), replace=False))
    starts = np.cumsum([0, *X.lengths])
    given = [X, *(other for other in others if other is not None)]
    tasks = [
        task(_draw, *(one.parts[i] for one in given), rows=own - starts[i], categorical=categorical)
        for i, own in enumerate(np.split(rows, np.searchsorted(rows, starts[1:-1])))
        if X.lengths[i]
    ]
    drawn, spare = zip(*compute(tasks), strict=True)
    pilot = [concatenate(parts) for parts in zip(*drawn, *spare, strict=True)]
    kept = np.union1d(np.arange(len(rows)), _first_of_each_level(pilot[0], categorical))
    found = (take(part, kept) for part in pilot)
    return [None if one is None else next(found) for one in (X, *others)]


def rescaled(selection: Selection, share: float, degree: int = 0) -> Selection:
    """A selection on this share of the rows, carried to all of them at the optimal rates."""
    d, bias_order = len(selection.h), 2 if degree < 2 else 4
    rate = np.repeat([1, bias_order], [d, len(selection.lambdas)]) / (d + 2 * bias_order)
    factors = share**rate
    factors[list(selection.smoothed_away)] = 1.0
    return replace(selection, h=selection.h * factors[:d], lambdas=selection.lambdas * factors[d:])


def _draw(*parts: Any, rows: Ints, categorical: Any) -> tuple[list[Any], list[Any]]:
    """The partitions' rows that were drawn, and spare ones that show their levels."""
    spare = _first_of_each_level(parts[0], categorical)
    return [take(part, rows) for part in parts], [take(part, spare) for part in parts]


def _first_of_each_level(part: Any, categorical: Any) -> Ints:
    table = read_table(part)
    declared = read_declarations(categorical, table)
    rows = [np.empty(0, dtype=np.intp)]
    for position in range(len(table.labels)):
        column = table.column(position)
        if position in declared or column.levels is not None:
            rows.append(np.unique(column.coded()[0], return_index=True)[1][: MAX_LEVELS + 1])
    return np.unique(np.concatenate(rows))
