"""The number of neighbours, by cross-validation."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import optimize

from kernfit._types import Floats
from kernfit.bandwidth.design import Design
from kernfit.bandwidth.problem import Selection
from kernfit.bandwidth.progress import Progress
from kernfit.bandwidth.search import Criterion, Search
from kernfit.bandwidth.space import Space

# Pairs of rows for one evaluation at the largest k; no engine is linear for these windows.
_PAIRS = 5e7
# Up to this many values of k are tried one by one around the scan's best.
_ALL_OF = 24
# A costly scan stops after two steps that are each this much worse than the best.
_CLEARLY_WORSE = 0.05


def select_neighbors(
    design: Design,
    criterion_on: Callable[[int], Criterion],
    deviations: Floats,
    k: int | None,
    progress: Progress,
) -> Selection:
    """k unless it is given, and the lambdas, each by a search with the other held fixed."""
    criterion = criterion_on(design.n if design.thorough else design.rows_within(_PAIRS / design.n))

    def lambdas_at(neighbors: int) -> Selection:
        space = Space(design, h=deviations, neighbors=neighbors)
        search = Search(space, lambda _: criterion, progress)
        search.scan()
        return replace(search.refine(most_rows=0), neighbors=neighbors)

    if k is not None:
        return lambdas_at(k)
    if not design.problem.levels:
        return _best_k(design, criterion, Selection(deviations, np.empty(0)), progress)
    selection = Selection(deviations, np.empty(0), neighbors=math.isqrt(design.n))
    for _ in range(2):
        assert selection.neighbors is not None
        selection = _best_k(design, criterion, lambdas_at(selection.neighbors), progress)
    return selection


def _best_k(design: Design, criterion: Criterion, rest: Selection, progress: Progress) -> Selection:
    """Scan upwards, since large k is the costly end, then close in."""
    window = design.problem.window(rest.h, rest.lambdas)
    values: dict[int, float] = {}

    def value(k: int) -> float:
        if k not in values:
            values[k] = criterion(window._replace(neighbors=k))
            progress.update()
        return values[k]

    def best() -> int:
        """The largest k that is as good as any, to rounding."""
        least = min(values.values())
        return max(k for k in values if values[k] <= least + 1e-9)

    most, factor = design.n - 1, 1.25 if design.thorough else 2.0
    steps = math.ceil(math.log(most, factor)) + 1
    grid = np.unique(np.geomspace(1, most, steps).round()).astype(int).tolist()
    worse = 0
    for k in grid:
        worse = worse + 1 if value(k) > min(values.values()) + _CLEARLY_WORSE else 0
        if worse == 2 and not design.thorough:
            break
    place = grid.index(best())
    low, high = grid[max(place - 1, 0)], grid[min(place + 1, len(grid) - 1)]
    if high - low <= _ALL_OF:
        for k in range(low, high):
            value(k)
    else:
        optimize.minimize_scalar(
            lambda k: value(round(k)),
            bounds=(low, high),
            method="bounded",
            options={"xatol": max(1.0, low / 50)},
        )
    k, scores = best(), criterion.scores(np.array(list(values.values())))
    return replace(
        rest,
        neighbors=k,
        score=float(scores[list(values).index(k)]),
        path=np.array(list(values), dtype=np.float64)[:, None],
        path_scores=scores,
    )
