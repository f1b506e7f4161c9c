"""Fit and predict ten thousand times, and fail if the process keeps growing."""

import contextlib
import gc
import itertools
import sys
from collections.abc import Callable
from dataclasses import replace

import psutil

from bench import measure
from bench.work import Work, mixed_data, partially_linear_data
from kernfit import KernelIndex, KernelRegression, Neighbors, PartiallyLinear, _core

ROUNDS = 10_000

# At ten thousand rounds this finds a leak of 200 bytes a round, far below one row-sized array.
TOLERATED_BYTES = 2e6


def jobs(seed: int) -> list[Callable[[], object]]:
    """Calls that between them reach every engine, a search, and an error inside a fit."""
    line = Work(300, 1, 0.4, degree=1, seed=seed)
    plane = Work(300, 2, 0.6, seed=seed)
    X, y = partially_linear_data(line, 2)
    mixed, response, kinds = mixed_data(line)
    categorical = KernelRegression([0.4, 0.2, 0.2, 0.2], categorical=kinds)

    def refused() -> None:
        with contextlib.suppress(ValueError):
            KernelRegression(0.4).fit(line.X, line.y * float("nan"))

    return [
        line.estimate,
        plane.estimate,
        replace(line, kernel="epanechnikov").estimate,
        replace(line, kernel="biweight", degree=None, nodes=64).estimate,
        lambda: line.estimate(bandwidth=Neighbors(20)),
        lambda: line.fit().interval(line.queries[:20]),
        lambda: replace(line, degree=None).estimate(bandwidth="auto"),
        lambda: KernelIndex(plane.X).sums(plane.queries, bandwidth=0.5),
        lambda: PartiallyLinear([0], 0.4).fit(X, y).predict(X),
        lambda: categorical.fit(mixed, response).predict(mixed),
        refused,
    ]


def main() -> None:
    options = measure.parser(__doc__, names=False).parse_args()
    measure.start(options, ["Rounds", "Resident memory", "Python blocks"])
    schedule = itertools.cycle(itertools.product(["", *_core.ENGINES], jobs(options.seed)))
    tenth = max(100, round(ROUNDS * options.scale / 10))
    sizes = []
    # The first tenth is extra: it fills the caches and the allocator's pools.
    for done in range(0, 11 * tenth, tenth):
        for engine, job in itertools.islice(schedule, tenth):
            _core.force_engine(engine)
            job()
        gc.collect()
        sizes.append(psutil.Process().memory_info().rss)
        measure.print_row([f"{done:,}", f"{sizes[-1] / 1e6:.1f} MB", str(sys.getallocatedblocks())])
    growth = sizes[-1] - sizes[0]
    print(f"\nGrew by {growth / 1e6:.2f} MB in {10 * tenth:,} rounds.")
    sys.exit(growth > TOLERATED_BYTES)


if __name__ == "__main__":
    main()
