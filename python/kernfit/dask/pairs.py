"""Sums over pairs of a block and a part, without the pairs that are out of reach.

A kernel of unbounded support has no reach of its own, since a query far from all data needs far
points. So each part gets one: a few observations from every block give a lower bound on its sums,
and the reach is the distance beyond which all the data together stay under `rtol` of that bound.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kernfit import kernels
from kernfit._engine import Own, Queries, Sample, Sums, Window, count
from kernfit._geometry import log_peak, reach_of, restrict, subset
from kernfit._types import Bools, Floats
from kernfit.dask.data import Asked, Block, Data, Part, box_of
from kernfit.dask.partitions import FAN_IN, Task, combined, compute, constant, task
from kernfit.grid import Grid

# Wide rows are worked out for this many queries at a time, which bounds the temporaries.
QUERIES_AT_ONCE = 2**14


class Summand(NamedTuple):
    """Something that adds over blocks, as a row of numbers per query."""

    build: Callable[[Sample, Window, Block], Callable[[Queries], Floats]]
    """For one block, the function from queries to their rows."""
    add: Callable[[Floats, Floats], Floats]
    zero: Floats
    """The row of a query that no observation reaches."""


def add_up(
    data: Data, asked: Asked, window: Window, summand: Summand, log_tolerance: float
) -> dict[int, Task]:
    """The total over blocks for each filled part. A pass over the queries finds what they reach.

    What is skipped is at most exp(log_tolerance) of each query's absolute sums.
    """
    options = {"totals": data.totals, "log_tolerance": log_tolerance, "leave_out": asked.leave_out}
    witnesses = constant(data.witnesses) if len(data.extents) > 1 else None
    surroundings = compute(
        [
            task(_surroundings, asked.parts[i], witnesses, window=window, **options)
            for i in asked.filled
        ]
    )
    totals = {}
    for i, (box, reach) in zip(asked.filled, surroundings, strict=True):
        distances = reach * window.bandwidth
        near = in_reach(data, box, distances)
        # Several results wait to be added. If they outweigh the blocks, hold those instead.
        size = asked.lengths[i] * len(summand.zero)
        step = FAN_IN if all(data.block_size(j) <= size for j in near) else 1
        terms = [
            task(
                _over_blocks,
                asked.parts[i],
                *(data.blocks[j] for j in group),
                regions=[widened(data.extents[j].box, distances) for j in group],
                own=[
                    Own(leave_out=asked.leave_out) if asked.own and i == j else None for j in group
                ],
                summand=summand,
                window=window,
                n_threads=data.n_threads,
            )
            for group in (near[start : start + step] for start in range(0, len(near) or 1, step))
        ]
        totals[i] = combined(terms, summand.add)
    return totals


def in_reach(data: Data, box: Floats, distances: Floats) -> list[int]:
    """The blocks that come within these distances of the box in every column."""
    low, high = widened(box, distances).T
    return [
        j
        for j, extent in data.extents.items()
        if (extent.box[:, 0] <= high).all() and (extent.box[:, 1] >= low).all()
    ]


def widened(box: Floats, distances: Floats) -> Floats:
    """The box grown on all sides, and by enough more that rounding loses no point on its edge."""
    outward = np.array([-1.0, 1.0])
    grown = box + np.outer(distances * (1 + 1e-9), outward)
    return np.asarray(np.nextafter(grown, outward * np.inf))


def _surroundings(
    part: Part,
    witnesses: Block | None,
    window: Window,
    totals: Floats,
    log_tolerance: float,
    leave_out: bool,
) -> tuple[Floats, float]:
    """The queries' box, and their reach in bandwidths."""
    box, support = box_of(part.queries), kernels.get(window.kernel).support
    if math.isfinite(support) or witnesses is None or len(box) == 0:
        return box, support
    window = window._replace(level_weights=part.tables or window.level_weights)
    # A query that is left out of its sum may be a witness, but not in both halves.
    halves = 2 if leave_out else 1
    used, least = totals > 0, np.inf
    for half in range(halves):
        some = witnesses.take(np.arange(half, len(witnesses.points), halves))
        sample = Sample(some.points, some.codes, n_threads=1)
        sizes = np.ascontiguousarray(some.sizes()[:, used])
        sums = Sums(sample, window, sizes, log_factor=-log_peak(window), rtol=0.1)
        least = min(least, (sums.log_at(part.queries) - np.log(totals[used])).min())
    return box, float(reach_of(window.kernel, 1 - least - log_tolerance))


def _over_blocks(
    part: Part,
    *blocks: Block,
    regions: list[Floats],
    own: list[Own | None],
    summand: Summand,
    window: Window,
    n_threads: int | None,
) -> Floats:
    """The total over some blocks, each of which reaches the queries in its region."""
    window = window._replace(level_weights=part.tables or window.level_weights)
    total = np.tile(summand.zero, (part.size, 1))
    for block, region, itself in zip(blocks, regions, own, strict=True):
        sample = Sample(block.points, block.codes, n_threads=n_threads)
        _add_pair(total, summand, sample, window, block, *restrict(itself or part.queries, region))
    return total


def _add_pair(
    total: Floats,
    summand: Summand,
    sample: Sample,
    window: Window,
    block: Block,
    near: Bools | slice,
    queries: Queries,
) -> None:
    """Add one block's rows for `queries`, which stand at `near`."""
    m = count(sample, queries)
    if m == 0:
        return
    at = summand.build(sample, window, block)
    if isinstance(queries, Grid) or total.shape[1] == 1 or m <= QUERIES_AT_ONCE:
        total[near] = summand.add(total[near], at(queries))
        return
    places = np.arange(len(total))[near]
    for some in np.array_split(np.arange(m), math.ceil(m / QUERIES_AT_ONCE)):
        rows = places[some]
        total[rows] = summand.add(total[rows], at(subset(queries, some)))
