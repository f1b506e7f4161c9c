from collections.abc import Sequence
from typing import final

from kernfit._types import Floats, Ints

__version__: str
ENGINES: tuple[str, ...]

@final
class Index:
    def __init__(self, points: Floats, threads: int, copy: bool = True) -> None: ...
    def without_trees(self) -> Index: ...
    @property
    def finite(self) -> bool: ...
    @property
    def points(self) -> Floats: ...
    @property
    def low(self) -> Floats: ...
    @property
    def high(self) -> Floats: ...

@final
class Sources:
    def __init__(
        self,
        index: Index,
        bandwidth: Floats,
        kernel: str,
        product: bool,
        values: Floats | None,
        weights: Floats | None,
        stretch: Floats | None,
        codes: Ints | None,
        level_weights: Sequence[Floats],
        /,
    ) -> None: ...
    def share_in_reach(self) -> float: ...

@final
class Queries:
    @staticmethod
    def rows(points: Floats, codes: Ints | None, threads: int, /) -> Queries: ...
    @staticmethod
    def own(
        index: Index, codes: Ints | None, rows: Ints | None, leave_out: bool, threads: int, /
    ) -> Queries: ...
    @staticmethod
    def grid(axes: Sequence[Floats], threads: int, /) -> Queries: ...

@final
class Neighbors:
    def __init__(self, sources: Sources, k: int, /) -> None: ...
    def stretch(self, queries: Queries, /) -> None: ...

@final
class Sums:
    def __init__(
        self,
        sources: Sources,
        order: int,
        variant: str,
        axis: int,
        log_factor: float,
        rtol: float,
        atol: float,
        reused: bool,
        /,
    ) -> None: ...
    def plain(self, queries: Queries, atol: float | None, /) -> Floats: ...
    def log(self, queries: Queries, /) -> Floats: ...
    def moments(self, queries: Queries, /) -> tuple[Floats, Floats]: ...

@final
class LocalFit:
    def __init__(
        self,
        sources: Sources,
        degree: int,
        ridge: float,
        trim: float | None,
        rtol: float,
        y_floor: Sequence[float],
        reused: bool,
        /,
    ) -> None: ...
    def fit(
        self,
        queries: Queries,
        details: bool,
        slopes: bool,
        sensitivity: bool,
        variance: Variance | None,
        /,
    ) -> tuple[Floats, Ints, Floats, Floats, Floats, Floats, Floats]: ...
    def weights(self, queries: Queries, most_entries: int, /) -> tuple[Floats, Ints, Ints]: ...

@final
class Variance:
    def __init__(self, fit: LocalFit, noise: Floats, /) -> None: ...
    def at(self, queries: Queries, target: int, /) -> Floats: ...

def instruction_set() -> str: ...
def exponents(dims: int, order: int, /) -> list[list[int]]: ...
def force_engine(name: str, /) -> None: ...
def last_engine() -> str: ...
def instruction_sets() -> list[str]: ...
def force_instruction_set(name: str, /) -> None: ...
