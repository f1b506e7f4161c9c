"""Compare the engine that the plan picks with each engine forced, over many kinds of work."""

import contextlib
import itertools
import math
import signal
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bench import measure
from bench.measure import best_time, format_time
from bench.work import SHAPES, Work, distances
from kernfit import _core

TOLERATED = 1.5
TURNS = 3
SECONDS = 2.0
MAX_PAIRS = 1e9
KERNELS = ("gaussian", "gaussian", "gaussian", "epanechnikov", "epanechnikov", "triweight")
NODES = {1: 1024, 2: 128, 3: 32}


def draw(rng: np.random.Generator) -> Work:
    d = int(rng.choice([1, 1, 1, 2, 2, 2, 3, 3, 5]))
    n, m = (int(10 ** rng.integers(2, 7)), int(10 ** rng.integers(0, 7)))
    on_grid = d in NODES and rng.random() < 0.25
    work = Work(
        n,
        d,
        h=float(rng.choice([0.003, 0.03, 0.1, 0.3, 1.0])),
        kernel=str(rng.choice(KERNELS)),
        degree=[None, None, 0, 1, 2][rng.integers(5)],
        m=None if on_grid else m,
        nodes=NODES[d] if on_grid else None,
    )
    return replace(work, shape=str(rng.choice(list(SHAPES))))


def query_count(work: Work) -> int:
    return work.nodes**work.d if work.nodes else work.m or work.n


def affordable(work: Work) -> bool:
    """Whether some engine should finish in about a second, judging by the terms to add."""
    terms = math.comb(2 * (work.degree or 0) + work.d, work.d)
    gaussian = work.kernel == "gaussian"
    if work.d == 1 or (gaussian and work.d <= 3 and work.h >= 0.1):
        return (work.n + query_count(work)) * terms * 8**work.d <= 3e8
    share = np.mean(distances(work.shape, work.d) <= work.h * (7 if gaussian else 1))
    return work.n * query_count(work) * (share + 1e-5) * terms <= MAX_PAIRS


def cases(count: int) -> Iterator[Work]:
    """The same cases on every run, so that their names can be asked for again."""
    rng = np.random.default_rng(0)
    return itertools.islice(filter(affordable, (draw(rng) for _ in itertools.count())), count)


def name_of(work: Work) -> str:
    task = "density" if work.degree is None else f"degree{work.degree}"
    queries = "grid" if work.nodes else f"m{work.m}"
    return f"{work.kernel}/{work.d}d/n{work.n}/{queries}/h{work.h:g}/{work.shape}/{task}"


def give_up(*_: object) -> None:
    raise TimeoutError


def time_engine(work: Work, engine: str, limit: float) -> tuple[float, str]:
    """The best time, or infinity if every run passes `limit`, and the engine that ran."""

    def run() -> str:
        # The core polls for signals, so the alarm stops it as Ctrl-C would.
        with contextlib.suppress(TimeoutError):
            try:
                signal.setitimer(signal.ITIMER_REAL, limit)
                work.estimate()
                return _core.last_engine()
            finally:
                signal.setitimer(signal.ITIMER_REAL, 0)
        return engine

    _core.force_engine(engine)
    try:
        seconds, ran = best_time(run, budget=0.03)
        return (seconds, ran) if seconds < limit else (math.inf, engine)
    except MemoryError:
        return math.inf, engine
    finally:
        _core.force_engine("")


def supports(engine: str, work: Work) -> bool:
    """A forced engine leaves what it cannot do to the tree, which a small case shows quickly."""
    small = replace(work, n=100, m=work.m and 10, h=1.0, shape="normal", nodes=work.nodes and 4)
    return time_engine(small, engine, SECONDS)[1] == engine


def compare(work: Work) -> tuple[float, list[str]]:
    """The plan's time over the best forced time, and the cells that show it."""
    # The first run draws the data, and is the only one that waits for the system to supply memory.
    time_engine(work, "", 5 * SECONDS)
    planned, choice = time_engine(work, "", 5 * SECONDS)
    # An engine much slower than the plan cannot be the best one.
    limit = min(SECONDS, 2 * planned + 0.005)
    forced = {e: time_engine(work, e, limit) for e in _core.ENGINES if supports(e, work)}
    times = {engine: seconds for engine, (seconds, ran) in forced.items() if ran == engine}
    # Further turns, so that a slow spell of the machine does not fall on one engine.
    for _ in range(TURNS - 1):
        planned = min(planned, time_engine(work, "", 5 * SECONDS)[0])
        times = {e: min(t, time_engine(work, e, limit)[0]) for e, t in times.items()}
    ratio = planned / min(planned, *times.values()) if math.isfinite(planned) else math.inf
    shown = {e: format_time(t) if math.isfinite(t) else "stopped" for e, t in times.items()}
    engines = [shown.get(engine, "") for engine in _core.ENGINES]
    return ratio, [choice, format_time(planned), *engines, f"{ratio:.2f}"]


def main() -> None:
    parser = measure.parser(__doc__)
    parser.add_argument("--cases", type=int, default=160, help="how many kinds of work to draw")
    options = parser.parse_args()
    works = {name_of(work): work for work in cases(options.cases)}
    names = measure.select(works, options)
    columns = ["Work", "Plan", "Its time", *_core.ENGINES, "Plan / best"]
    measure.start(options, columns)
    signal.signal(signal.SIGALRM, give_up)
    results = []
    for name in names:
        ratio, cells = compare(works[name].scaled(options.scale, options.seed))
        results.append((ratio, [name, *cells]))
        measure.print_row(results[-1][1])
    misses = sorted((result for result in results if result[0] > TOLERATED), reverse=True)
    print(f"\n{len(results) - len(misses)} of {len(results)} within {TOLERATED}x of the best.")
    if misses:
        measure.print_header(columns)
        for _, cells in misses:
            measure.print_row(cells)


if __name__ == "__main__":
    main()
