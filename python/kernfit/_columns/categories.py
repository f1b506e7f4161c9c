"""Decides which columns are categorical, learns their levels and codes later rows by them."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from kernfit._columns.column import Column, Level
from kernfit._columns.levels import MAX_LEVELS, Levels
from kernfit._columns.table import Table, read_table
from kernfit._types import Ints
from kernfit.exceptions import warn

_CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹]|USD|EUR|GBP|CHF)"
# A number with a sign, currency, separators or a short unit; not an ordinal or a range.
_NUMBER = re.compile(
    rf"[\s'\"=(<>~+\-\u2212]*{_CURRENCY}?[\s+\-\u2212]*[.,]?\d[\d.,'\u2019_\s]*(?:[eE][+-]?\d+)?"
    r"(?!(?:st|nd|rd|th)\b)\D{0,7}"
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"\s*(?:\d{{1,4}}[-/.]\s?\d\d?[-/.]\s?\d{{1,4}}|\d{{4}}-(?:0\d|1[0-2])$|\d\d?:\d\d"
    rf"|\d\d?[-\s.]+{_MONTH}[-\s,]+\d\d|(?:\w+,\s)?{_MONTH}[-\s]\d\d?\w*,?\s\d{{4}})",
    re.IGNORECASE,
)
# Text with more distinct values than this share of its rows, and this count, names the rows.
_UNIQUE_SHARE, _UNIQUE_COUNT = 0.8, 8


def read_declarations(categorical: Any, table: Table) -> dict[int, Any]:
    """The `categorical` argument by position: "unordered", "ordered" or the levels in order."""
    if categorical is None:
        return {}
    if not isinstance(categorical, Mapping):
        raise ValueError(
            f"categorical is {categorical!r}; pass a dict from a column's name or index to "
            "'unordered' or 'ordered'"
        )
    for key, kind in categorical.items():
        if kind not in ("unordered", "ordered") if isinstance(kind, str) else np.ndim(kind) != 1:
            raise ValueError(
                f"categorical[{key!r}] is {kind!r}; pass 'unordered', 'ordered' or a list of the "
                "levels in order"
            )
    return {table.position(key, "categorical"): kind for key, kind in categorical.items()}


def learn_levels(
    column: Column, declared: Any = None, *, needs_order: bool = True
) -> Levels | None:
    """The column's levels, or None if it is continuous."""
    if declared is None and column.levels is None:
        return None
    codes, values = column.coded()
    if declared is None and column.kind == "text":
        _require_labels(column.title, codes, values)
    ordered = column.ordered if declared is None else not _is(declared, "unordered")
    if declared is not None and not isinstance(declared, str):
        values = _listed_levels(declared, column.title)
    elif not (ordered and column.kind == "category"):
        # Only an order gives a meaning to the levels of a dtype that no row has.
        values = tuple(compress(values, np.bincount(codes).tolist()))
    if len(values) > MAX_LEVELS:
        raise ValueError(
            f"{column.title} has {len(values):,} levels, past the limit of {MAX_LEVELS:,}; "
            "merge rare levels, or pass it as numbers"
        )
    if needs_order and _is(declared, "ordered") and column.kind == "text" and len(values) > 2:
        warn(
            f"{column.title} is text, so its levels are ranked alphabetically: {values[:8]}; "
            "list them in order in `categorical`, or use an ordered category dtype"
        )
    return Levels(values, ordered)


def code_rows(column: Column, levels: Levels) -> tuple[Ints, list[Level]]:
    """Each row's code, and the unseen levels, whose codes follow those of `levels`."""
    codes, values = column.coded()
    recode = np.zeros(len(values), dtype=np.int32)
    unseen: list[Level] = []
    is_text = {isinstance(value, str) for value in levels.values}
    for used in np.flatnonzero(np.bincount(codes)).tolist():
        value = values[used]
        if value in levels.code_of:
            recode[used] = levels.code_of[value]
            continue
        if isinstance(value, str) not in is_text:
            raise ValueError(
                f"{column.title} holds {value!r}, but its levels are of another type, such as "
                f"{levels.values[0]!r}; convert it to the same"
            )
        recode[used] = levels.count + len(unseen)
        unseen.append(value)
    known = {_gist(value): value for value in levels.values} if unseen else {}
    for value in unseen[:MAX_LEVELS]:
        if (alike := known.get(_gist(value))) is not None:
            raise ValueError(
                f"{column.title} has {value!a} where the known level is {alike!a}; give it exactly"
            )
    return recode[codes], unseen


def refuse_unseen(column: Column, unseen: Sequence[Level], levels: Levels, why: str = "") -> None:
    """Name the first of `unseen`, if there is one."""
    if unseen:
        more = f" and {len(unseen) - 1} more" if len(unseen) > 1 else ""
        raise ValueError(
            f"{column.title} has the unseen level {unseen[0]!r}{more}{why}; pass only known "
            f"levels, such as {list(levels.values[:8])}"
        )


def code_known_rows(column: Column, levels: Levels) -> Ints:
    """Each row's code; an unseen level is an error."""
    codes, unseen = code_rows(column, levels)
    refuse_unseen(column, unseen, levels)
    return codes


def _is(declared: Any, word: str) -> bool:
    return isinstance(declared, str) and declared == word


def _listed_levels(listed: Any, title: str) -> tuple[Level, ...]:
    codes, values = read_table(listed, f"categorical for {title}").column(0).coded()
    if len(np.unique(codes)) < len(codes):
        raise ValueError(f"categorical repeats a level of {title}; list each level once")
    return tuple(values[code] for code in codes)


def _require_labels(title: str, codes: Ints, values: tuple[Level, ...]) -> None:
    """Refuse text that is more likely numbers, dates or identifiers than categories."""
    otherwise = "or list the column in `categorical` if these are its levels"
    counts = np.bincount(codes)
    some = [(str(values[j]), counts[j]) for j in range(0, len(values), len(values) // 500 + 1)]
    for matches, what in ((_DATE.match, "dates or times"), (_NUMBER.fullmatch, "numbers")):
        hits = [(text, count) for text, count in some if matches(text[:80])]
        rows = sum(count for _, count in hits)
        if 2 * len(hits) > len(some) or 2 * rows > sum(count for _, count in some):
            odd = next((text for text, _ in some if not matches(text[:80])), None)
            beside = "" if odd is None else f" (beside {odd!r:.40})"
            raise ValueError(
                f"{title} is text that holds {what}, such as {hits[0][0]!r:.40}{beside}; "
                f"convert it to {what}, {otherwise}"
            )
    if len(values) > max(_UNIQUE_COUNT, _UNIQUE_SHARE * len(codes)):
        raise ValueError(
            f"{title} is text with {len(values):,} different values in {len(codes):,} rows, such "
            f"as {values[0]!r:.40}; drop it, {otherwise}"
        )
    spellings: dict[Level, Level] = {}
    for value in values[:MAX_LEVELS]:
        if (first := spellings.setdefault(_gist(value), value)) != value:
            raise ValueError(
                f"{title} holds both {first!a} and {value!a}; spell them alike, {otherwise}"
            )


def _gist(level: Level) -> Level:
    """What is left of a level without the differences that are slips rather than meant."""
    if isinstance(level, str):
        text = unicodedata.normalize("NFKC", level).strip().rstrip(".")
        return text.casefold() if len(text) > 2 else text  # "Aa" and "AA" are distinct codes
    return float(f"{level:.6g}") if isinstance(level, float) and not level.is_integer() else level
