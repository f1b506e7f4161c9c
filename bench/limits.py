"""Rows that hold kernfit against itself: other data, other calls, more rows and more threads."""

import argparse
import signal
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from time import perf_counter

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from bench.contests import Outcome, Row, Target, at_most, race, sized
from bench.errors import Check
from bench.measure import (
    Side,
    best_time,
    format_bytes,
    format_time,
    isolated,
    memory_limit,
    peak_memory,
)
from bench.work import SHAPES, WORK, Work
from kernfit import KernelDensity, KernelRegression


def density(name: str, options: argparse.Namespace) -> Work:
    return sized(replace(WORK[name], degree=None), options)


def other_shape(shape: str, work: Work, options: argparse.Namespace) -> Outcome:
    normal, other = sized(work, options), sized(work.reshaped(shape), options)
    baseline = Side(normal.estimate, name="normal data")
    outcome = race(Side(other.estimate, Check(other)), baseline, at_most(2))
    return outcome._replace(note=f"h = {other.h:.2g}")


def search(shape: str, name: str, options: argparse.Namespace) -> Outcome:
    """Each search picks its own windows, so the pairs in reach differ and there is no target."""

    def default_fit(work: Work) -> Side:
        return Side(
            lambda: KernelRegression().fit(work.X, work.y),
            name="normal data",
            note=lambda model: f"{len(model.bandwidth_path_['score'])} tries",
        )

    normal = sized(WORK[name], options)
    return race(default_fit(replace(normal, shape=shape)), default_fit(normal), None)


def wider(name: str, h: float, options: argparse.Namespace) -> Outcome:
    """A wide window has fewer nodes, but a query that misses has every point in reach."""
    work = sized(WORK[name], options)
    wide = replace(work, h=h)
    baseline = Side(work.estimate, name=f"h = {work.h}")
    return race(Side(wide.estimate, Check(wide)), baseline, at_most(1.5))


def regression(name: str, options: argparse.Namespace) -> Outcome:
    work = sized(replace(WORK[name], degree=0), options)
    baseline = Side(density(name, options).estimate, name="density")
    return race(Side(work.estimate, Check(work)), baseline, at_most(2))


def binary(name: str, options: argparse.Namespace) -> Outcome:
    work = sized(replace(WORK[name], degree=0), options)
    other = replace(work, is_binary=True)
    return race(Side(other.estimate, Check(other)), Side(work.estimate, name="continuous y"), None)


def trimmed(shape: str, options: argparse.Namespace) -> Outcome:
    """Most nodes of the grid are far from these data, and a trimmed fit need not reach for them."""
    work = RESHAPED["nw-2d-grid"]
    normal, other = sized(work, options), sized(work.reshaped(shape), options)
    baseline = Side(partial(normal.estimate, trim=1e-3), name="normal data")
    return race(Side(partial(other.estimate, trim=1e-3)), baseline, at_most(2))


def interval(shape: str, work: Work, options: argparse.Namespace) -> Outcome:
    """The grid reaches far beyond these data, where each node is an extrapolation."""

    def on_grid(work: Work) -> Side:
        return Side(lambda: work.fit().interval(work.queries), name="normal data")

    other = sized(work.reshaped(shape), options)
    return race(on_grid(other), on_grid(sized(work, options)), at_most(2))


def copies(options: argparse.Namespace) -> Outcome:
    """What the memory system alone charges for a second column, where the first fits its cache."""
    work = sized(WORK["linear-1d-grid"], options)
    both = Side(lambda: (work.X.copy(), work.y.copy()))
    return race(both, Side(work.X.copy, name="X alone"), None)._replace(note="numpy copies X and y")


def log_density(name: str, options: argparse.Namespace) -> Outcome:
    work = density(name, options)
    ours = Side(lambda: work.fit().score_samples(work.queries), Check(work, "log_pdf"))
    return race(ours, Side(work.estimate, name="pdf"), at_most(2))


def raw_sums(name: str, options: argparse.Namespace) -> Outcome:
    work = density(name, options)
    ours = Side(work.sums, Check(work, "kernel_sums"))
    return race(ours, Side(work.estimate, name="pdf"), at_most(1))


def frames(name: str, options: argparse.Namespace) -> Outcome:
    work = density(name, options)
    X, queries = (
        pd.DataFrame({f"x{j}": column for j, column in enumerate(array.T)})
        for array in (work.X, work.queries)
    )

    def converted() -> object:
        points, rows = (frame.to_numpy().copy(order="C") for frame in (X, queries))
        return KernelDensity(**work.window).fit(points).pdf(rows)

    ours = Side(lambda: KernelDensity(**work.window).fit(X).pdf(queries), Check(work))
    return race(ours, Side(converted, name="converting first"), at_most(1))


def growth(name: str, options: argparse.Namespace) -> Outcome:
    small = sized(WORK[name], options)
    large = sized(replace(WORK[name], n=10 * WORK[name].n), options)
    return race(Side(large.estimate), Side(small.estimate, name="a tenth of the rows"), at_most(15))


def memory_and_limit(work: Work) -> Iterator[tuple[int, float]]:
    before = peak_memory()
    arrays = [work.X, work.estimate()]
    arrays += [] if work.nodes else [work.queries]
    arrays += [] if work.degree is None else [work.y]
    yield peak_memory() - before, memory_limit(sum(array.nbytes for array in arrays))


def memory(name: str, factor: int, options: argparse.Namespace) -> Outcome:
    """How far a new process grows, from before it draws the data."""
    work = WORK[name].scaled(factor * options.scale, options.seed)
    result = isolated(memory_and_limit, work, options=options, limit=60)[-1]
    if isinstance(result, Exception):
        raise result
    return Outcome(*result, "the limit", at_most(1), note=f"{work.n:,} rows", show=format_bytes)


def threads(name: str, options: argparse.Namespace) -> Outcome:
    work = sized(WORK[name], options)
    two, one = (Side(partial(work.estimate, n_threads=n), name="one thread") for n in (2, 1))
    outcome = race(two, one, Target(1.7))
    return outcome if outcome.theirs > 0.05 else outcome._replace(target=None)


def tile_rate(options: argparse.Namespace) -> Outcome:
    """With every pair in reach in eight columns, no pair is skipped and no proxy stands in."""
    work = sized(Work(20_000, 8, 100.0, "epanechnikov"), options)
    # A dot product, the rest of the squared distance, the cut at 0, and the weighted sum.
    operations = work.n**2 * (2 * work.d + 4)
    square = work.rng(0).normal(size=(1500, 1500))
    with threadpool_limits(1):
        peak = 2 * len(square) ** 3 / best_time(lambda: square @ square)[0]
        seconds = best_time(work.sums)[0]
    note = f"{operations / seconds / 1e9:.1f} against {peak / 1e9:.1f} GFLOP/s on one core"
    return Outcome(seconds, operations / peak, "at matmul's rate", at_most(2), note=note)


def interrupt(work: Work, options: argparse.Namespace) -> Outcome:
    """The longest that a signal, such as Ctrl-C, waits during a long call."""
    work = sized(work, options)
    seen = [perf_counter()]
    signal.signal(signal.SIGALRM, lambda *_: seen.append(perf_counter()))
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    try:
        work.estimate()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    seen.append(perf_counter())
    note = f"in a call of {format_time(seen[-1] - seen[0])}"
    return Outcome(float(np.diff(seen).max()), 1.0, "the limit", at_most(1), note=note)


LONG = {
    "sweep": Work(10_000_000, 1, 0.15, "tricube", degree=2),
    "grid": Work(10_000_000, 2, 0.15, "epanechnikov", nodes=512),
    "gauss-3d": Work(10_000_000, 3, 0.1),
    "tree": Work(10_000_000, 5, 0.3, "epanechnikov", m=100_000),
    "wide-tree": Work(1_000_000, 10, 2.0, degree=1, m=200),
}
LINEAR = ("gauss-1d-grid", "epa-1d-grid", "gauss-1d", "gauss-2d-grid", "gauss-2d", "gauss-3d")
TYPICAL = ("epa-1d", "gauss-1d", "gauss-2d", "epa-2d-narrow")
SLOW = ("epa-1d", "epa-2d-narrow", "epa-2d-wide", "epa-3d", "gauss-8d", "gauss-2d", "gauss-3d")
RESHAPED = {
    **{name: work for name, work in WORK.items() if name.startswith(("epa", "gauss", "linear"))},
    "quadratic-1d": replace(WORK["gauss-1d"], degree=2),
    "linear-2d": replace(WORK["gauss-2d"], degree=1),
    "quadratic-2d": replace(WORK["gauss-2d"], degree=2),
    "nw-1d-grid": replace(WORK["gauss-1d-grid"], degree=0),
    "nw-2d-grid": replace(WORK["gauss-2d-grid"], degree=0),
    "linear-2d-grid": replace(WORK["gauss-2d-grid"], degree=1),
    "radial-2d-grid": replace(WORK["gauss-2d-grid"], h=0.24, kernel="epanechnikov"),
    "small-1d": Work(10_000, 1, 0.1, degree=1),
    "wide-2d": replace(WORK["gauss-2d"], h=1.0),
}
INTERVALS = {
    "nw-1d-grid": RESHAPED["nw-1d-grid"],
    "nw-2d-grid": Work(100_000, 2, 0.1, degree=0, nodes=100),
}

ROWS: dict[str, Row] = {
    **{
        f"{shape}/{name}": partial(other_shape, shape, work)
        for name, work in RESHAPED.items()
        for shape in SHAPES
        if shape != "normal"
    },
    **{
        f"search/{shape}/{name}": partial(search, shape, name)
        for name in ("cv-1d", "cv-2d-small", "cv-2d")
        for shape in ("clustered", "skewed", "heavy-tailed")
    },
    **{f"trim/{shape}/nw-2d-grid": partial(trimmed, shape) for shape in ("clustered", "skewed")},
    **{
        f"interval/{shape}/{name}": partial(interval, shape, work)
        for name, work in INTERVALS.items()
        for shape in ("clustered", "skewed")
    },
    "wide/gauss-2d": partial(wider, "gauss-2d", 1.0),
    **{f"nw/{name}": partial(regression, name) for name in (*LINEAR, "epa-1d", "epa-3d")},
    "nw/copies": copies,
    **{f"binary/{name}": partial(binary, name) for name in TYPICAL[:3]},
    **{f"log/{name}": partial(log_density, name) for name in TYPICAL},
    **{f"sums/{name}": partial(raw_sums, name) for name in TYPICAL},
    **{f"frames/{name}": partial(frames, name) for name in ("gauss-1d", "gauss-2d")},
    **{f"growth/{name}": partial(growth, name) for name in ("gauss-1d-grid", *TYPICAL[:3])},
    **{f"memory/{name}": partial(memory, name, 10) for name in TYPICAL[:3]},
    **{f"memory/{name}": partial(memory, name, 1) for name in ("epa-2d-narrow", "gauss-3d")},
    **{f"threads/{name}": partial(threads, name) for name in SLOW},
    **{f"interrupt/{name}": partial(interrupt, work) for name, work in LONG.items()},
    "tile-rate": tile_rate,
}
