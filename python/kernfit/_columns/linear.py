"""The columns that enter a model linearly, as a matrix with a name for each term."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from kernfit._columns.categories import code_known_rows, learn_levels
from kernfit._columns.clock import Clock
from kernfit._columns.column import TIME_KINDS
from kernfit._columns.levels import Levels
from kernfit._columns.table import Label, Table
from kernfit._types import Floats

# 16 GB of indicators.
MAX_INDICATOR_CELLS = 2**31


class LinearTerms(NamedTuple):
    """Numbers stay, times become seconds, and categories become indicators less the first level."""

    labels: tuple[Label, ...]
    """Per column."""
    scales: tuple[Levels | Clock | None, ...]
    """Per column."""

    @classmethod
    def learn(cls, table: Table, declared: Mapping[int, Any]) -> LinearTerms:
        """`declared` maps positions in `table` to entries of the `categorical` argument."""
        scales: list[Levels | Clock | None] = []
        for position in range(len(table.labels)):
            column = table.column(position)
            levels = learn_levels(column, declared.get(position), needs_order=False)
            if levels is None:
                scales.append(Clock.learn(column) if column.kind in TIME_KINDS else None)
                continue
            used = np.flatnonzero(np.bincount(code_known_rows(column, levels)))
            if len(used) == 1:
                raise ValueError(
                    f"{column.title} has the one level {levels.values[used[0]]!r}, and g absorbs "
                    "the intercept; drop the column"
                )
            scales.append(Levels(levels.values[code] for code in used))
        return cls(table.labels, tuple(scales))

    @property
    def names(self) -> list[str]:
        """Per term: "educ", "region[south]"; columns without names are "x0", "x1", ..."""
        names = []
        for label, scale in zip(self.labels, self.scales, strict=True):
            name = label if isinstance(label, str) else f"x{label}"
            if isinstance(scale, Levels):
                names += [f"{name}[{_shown(level)}]" for level in scale.values[1:]]
            else:
                names.append(name)
        return names

    @property
    def term_labels(self) -> list[Label]:
        """Per term, the label of the column that it comes from."""
        pairs = zip(self.labels, self.scales, strict=True)
        return [label for label, scale in pairs for _ in range(_width(scale))]

    def matrix(self, table: Table) -> Floats:
        """The finite terms in a new C-ordered array. An unseen level is an error."""
        width = sum(map(_width, self.scales))
        if table.numbers is not None and not any(self.scales):
            terms = np.array(table.numbers, dtype=np.float64, order="C")
        else:
            if table.n_rows * (width - len(self.scales)) > MAX_INDICATOR_CELLS:
                raise ValueError(
                    f"{table.name} expands to {table.n_rows:,} rows of {width:,} terms, past the "
                    f"limit of {MAX_INDICATOR_CELLS:,} indicator cells; merge rare levels"
                )
            terms = np.zeros((table.n_rows, width))
            self._fill(terms, table)
        if not np.isfinite(terms).all():
            table.require_finite()
        return terms

    def to_plain(self) -> dict[str, Any]:
        """Builtin types only."""
        scales = list(enumerate(self.scales))
        return {
            "labels": self.labels,
            "levels": {j: one.to_plain() for j, one in scales if isinstance(one, Levels)},
            "clocks": {j: one._asdict() for j, one in scales if isinstance(one, Clock)},
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> LinearTerms:
        """The inverse of `to_plain`."""
        scales: dict[int, Levels | Clock] = {j: Levels(**one) for j, one in plain["levels"].items()}
        scales |= {j: Clock(**one) for j, one in plain["clocks"].items()}
        return cls(plain["labels"], tuple(map(scales.get, range(len(plain["labels"])))))

    def _fill(self, terms: Floats, table: Table) -> None:
        start = 0
        for position, scale in enumerate(self.scales):
            column = table.column(position)
            if isinstance(scale, Levels):
                codes = code_known_rows(column, scale)
                rows = np.flatnonzero(codes)
                terms[rows, start + codes[rows] - 1] = 1.0
            else:
                terms[:, start] = column.numbers() if scale is None else scale.seconds(column)
            start += _width(scale)


def _width(scale: Levels | Clock | None) -> int:
    return scale.count - 1 if isinstance(scale, Levels) else 1


def _shown(level: Any) -> Any:
    return int(level) if isinstance(level, float) and level.is_integer() else level
