"""Sums over pairs of a block and a part, without the pairs that are out of reach.

A kernel of unbounded support has no reach of its own, since a query far from all data needs far
points. So each part gets one: a few observations from every block give a lower bound on its sums,
and the reach is the distance beyond which all the data together stay under `rtol` of that bound.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from kernfit import kernels
from kernfit._engine import Own, Queries, Sample, Sums, Window, count
from kernfit._geometry import log_peak, reach_of, restrict, subset
from kernfit._slices import slices
from kernfit._types import Bools, Floats
from kernfit.dask.data import Asked, Block, Data, Part, box_of
from kernfit.dask.partitions import FAN_IN, Task, combined, compute, constant, task
from kernfit.grid import Grid

# A task's result holds at most this many numbers, or as many as a block if that is more.
RESULT_SIZE = 2**20
# A task meets a block in runs of queries, which bounds its temporaries. Some engines pass over the
# block for each run, so a run has at least this many queries, and this share of the block's rows.
RUN_QUERIES, RUN_SHARE = 2**13, 1 / 16


class Summand(NamedTuple):
    """Something that adds over blocks, as a row of numbers per query."""

    build: Callable[[Sample, Window, Block], Callable[[Queries], Floats]]
    """For one block, the function from queries to their rows."""
    add: Callable[[Floats, Floats], Floats]
    zero: Floats
    """The row of a query that no observation reaches."""
    finish: Callable[[Floats], Any] = np.asarray
    """Turns the totals of some queries into their result."""
    join: Callable[[Any], Any] = np.concatenate
    """Makes one result of a sequence of them."""


def add_up(
    data: Data, asked: Asked, window: Window, summand: Summand, log_tolerance: float
) -> dict[int, Task]:
    """The finished total for each filled part. A pass over the queries finds what they reach.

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
    return {
        i: _part_total(data, asked, i, window, summand, box, reach * window.bandwidth)
        for i, (box, reach) in zip(asked.filled, surroundings, strict=True)
    }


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
        shares = np.ascontiguousarray(some.sizes()[:, used] / totals[used])
        sums = Sums(sample, window, shares, log_factor=-log_peak(window), rtol=0.1)
        scaled, log_scale = sums.moments(part.queries)
        with np.errstate(divide="ignore"):
            least = min(least, (np.log(scaled.min(axis=(1, 2)).clip(0)) + log_scale).min())
    return box, float(reach_of(window.kernel, 1 - least - log_tolerance))


def _part_total(
    data: Data,
    asked: Asked,
    i: int,
    window: Window,
    summand: Summand,
    box: Floats,
    distances: Floats,
) -> Task:
    """The result for part i, whose queries lie in `box` and reach these distances."""
    near, m = in_reach(data, box, distances), asked.lengths[i]
    size, largest = m * len(summand.zero), max(map(data.block_size, near), default=0)
    # Several results wait to be added. If they outweigh the blocks, a task holds those instead.
    step = FAN_IN if size >= largest else 1
    groups = [near[start : start + step] for start in range(0, len(near) or 1, step)]
    own = {i: Own(leave_out=asked.leave_out)} if asked.own else {}
    # The engines need a grid whole, and gain nothing from the cutting of one column.
    is_whole = asked.is_grid or len(summand.zero) == 1
    n_pieces = 1 if is_whole else math.ceil(size / max(RESULT_SIZE, largest))
    results = []
    for rows in slices(m, math.ceil(m / n_pieces)):
        terms = [
            task(
                _over_blocks,
                asked.parts[i],
                *(data.blocks[j] for j in group),
                rows=rows,
                regions=[widened(data.extents[j].box, distances) for j in group],
                own=[own.get(j) for j in group],
                summand=summand,
                window=window,
                n_threads=data.n_threads,
            )
            for group in groups
        ]
        results.append(task(_finish, combined(terms, summand.add), summand=summand))
    return results[0] if n_pieces == 1 else task(_join, *results, summand=summand)


def _over_blocks(
    part: Part,
    *blocks: Block,
    rows: slice,
    regions: list[Floats],
    own: list[Own | None],
    summand: Summand,
    window: Window,
    n_threads: int | None,
) -> Floats:
    """The total over some blocks, each of which reaches those of `rows` in its region."""
    window = window._replace(level_weights=part.tables or window.level_weights)
    total = np.tile(summand.zero, (rows.stop - rows.start, 1))
    for block, region, itself in zip(blocks, regions, own, strict=True):
        sample = Sample(block.points, block.codes, n_threads=n_threads)
        queries = itself or part.queries
        if len(total) < part.size:
            queries = subset(queries, np.r_[rows])
        _add_pair(total, summand, sample, window, block, *restrict(queries, region))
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
    step = max(RUN_QUERIES, int(RUN_SHARE * sample.n))
    if isinstance(queries, Grid) or total.shape[1] == 1 or m <= step:
        total[near] = summand.add(total[near], at(queries))
        return
    places = None if isinstance(near, slice) else np.flatnonzero(near)
    for run in slices(m, step):
        rows = run if places is None else places[run]
        total[rows] = summand.add(total[rows], at(subset(queries, np.r_[run])))


def _finish(total: Floats, summand: Summand) -> Any:
    return summand.finish(total)


def _join(*results: Any, summand: Summand) -> Any:
    return summand.join(results)
