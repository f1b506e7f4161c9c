"""What the studies share: seeds, fitted rates, tables and figures."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from zlib import crc32

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

IMAGES = Path(__file__).parents[2] / "docs" / "img"


def generators(draws: float, *setting: object) -> Iterator[np.random.Generator]:
    """One generator per draw, seeded by the setting, so that a shorter run is a prefix."""
    seed = crc32(" ".join(map(str, setting)).encode())
    return (np.random.default_rng([seed, draw]) for draw in range(max(2, round(draws))))


def fitted_slope(sizes: ArrayLike, errors: ArrayLike) -> float:
    """The exponent b of the least-squares fit of error = a * size^b, on log scales."""
    return float(np.polyfit(np.log(sizes), np.log(errors), 1)[0])


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is known."""
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def save_figure(figure: Figure, name: str) -> None:
    """Write docs/img/<name>.png."""
    IMAGES.mkdir(parents=True, exist_ok=True)
    figure.savefig(IMAGES / f"{name}.png", dpi=110)
