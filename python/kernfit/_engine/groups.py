"""Queries answered group by group, and their results put back in order."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernfit._types import Ints

Arrays = tuple[NDArray[Any], ...]


def by_groups(groups: Ints, compute: Callable[[int, Ints], Sequence[NDArray[Any]]]) -> Arrays:
    """Join `compute(group, places)` over the groups that have members.

    `groups` numbers each query's group from 0. Each array has a row per place, or no rows.
    """
    sizes = np.bincount(groups)
    order = np.argsort(groups.astype(np.min_scalar_type(len(sizes))), kind="stable")
    results: list[NDArray[Any]] = []
    for group, places in enumerate(np.split(order, np.cumsum(sizes)[:-1])):
        if not len(places):
            continue
        parts = compute(group, places)
        results = results or [
            np.empty_like(part, shape=(len(groups), *part.shape[1:])) if len(part) else part
            for part in parts
        ]
        for result, part in zip(results, parts, strict=True):
            if len(part):
                result[places] = part
    return tuple(results)
