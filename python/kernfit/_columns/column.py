"""One column of any array or series, reduced to numbers, times or coded labels."""

import datetime as dt
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple, NoReturn

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pandas, get_pyarrow
from numpy.typing import NDArray

from kernfit._types import Bools, Floats, Ints

type Level = bool | int | float | str
# numpy's datetime64 has no time zone, so it is a kind of its own that may stand for either.
type Kind = Literal[
    "number", "boolean", "text", "category", "naive", "zoned", "datetime64", "duration"
]
TIME_KINDS = ("naive", "zoned", "datetime64", "duration")

_NUMBERS = (Real, Decimal, np.bool_)
_MISSING_TYPES = ("NoneType", "NAType", "NaTType")
_CONTENTS = {
    "number": "numbers",
    "boolean": "booleans",
    "text": "text",
    "category": "categories",
    "naive": "dates without a time zone",
    "zoned": "dates with a time zone",
    "datetime64": "dates without a time zone",
    "duration": "durations",
}


class CellTypeError(TypeError, ValueError):
    """A cell holds an object that is no data. scikit-learn expects a TypeError for that."""


class Column(NamedTuple):
    """A column without missing values, except that numbers may still be NaN or infinite."""

    title: str
    """How messages call it, such as "X column 'age'"."""
    kind: Kind
    values: NDArray[Any]
    """Numbers, datetime64 (UTC if zoned) or timedelta64; for labels, positions in `levels`."""
    levels: tuple[Level, ...] | None = None
    ordered: bool = False

    @property
    def contents(self) -> str:
        """What it holds, for messages."""
        return describe(self.kind)

    def numbers(self) -> Floats:
        """The values as floats, which may share the caller's memory and may not be finite."""
        if self.kind == "number":
            try:
                return self.values.astype(np.float64, copy=False)
            except OverflowError as error:
                raise ValueError(f"{self.title} holds a number past 1e308; rescale it") from error
        if self.levels is None:
            raise ValueError(f"{self.title} holds {self.contents}; pass numbers")
        if texts := [level for level in self.levels if isinstance(level, str)]:
            # Most often one odd cell has turned a column of numbers into text.
            odd = next((text for text in texts if text.strip("0123456789.+-")), texts[0])
            raise ValueError(f"{self.title} holds text, such as {odd!r:.40}; pass numbers")
        numbers: Floats = np.array(self.levels, dtype=np.float64).take(self.values)
        return numbers

    def require_present(self) -> None:
        """Refuse missing numbers."""
        if self.values.dtype.kind == "f":
            _refuse_rows(np.isnan(self.values), self.title)

    def require_finite(self) -> None:
        """Refuse missing and infinite numbers."""
        self.require_present()
        if self.values.dtype.kind == "f":
            _refuse_rows(np.isinf(self.numbers()), self.title, "infinite")

    def coded(self) -> tuple[Ints, tuple[Level, ...]]:
        """Each row's position among the levels, and the levels, whatever the column holds."""
        if self.levels is not None:
            return self.values, self.levels
        self.require_finite()
        distinct, codes = np.unique(self.values, return_inverse=True)
        if self.kind in TIME_KINDS:
            return codes, tuple(map(_as_level, distinct))
        return codes, tuple(distinct.tolist())


def describe(kind: str) -> str:
    """A kind in words."""
    return _CONTENTS[kind]


def read_column(source: Any, title: str) -> Column:
    """Read a 1-D numpy array or a narwhals series."""
    if isinstance(source, np.ndarray):
        return _from_array(source, title)
    dtype = source.dtype
    if dtype.is_nested():
        raise ValueError(f"{title} holds the nested type {dtype}; give each field a column")
    if dtype in (nw.Int128, nw.UInt128):
        source = source.cast(nw.Float64)
    if dtype.is_integer() or dtype.is_float():
        return _from_array(source.to_numpy(), title)
    _refuse_rows(source.is_null().to_numpy(), title)
    if dtype == nw.Datetime and dtype.time_zone is not None:
        utc = source.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return _from_array(utc.to_numpy(), title)._replace(kind="zoned")
    if dtype in (nw.Categorical, nw.Enum):
        return _from_categories(source, title)
    column = _from_array(source.to_numpy(), title)
    return column._replace(kind="naive") if column.kind == "datetime64" else column


def _from_array(array: NDArray[Any], title: str) -> Column:
    kind = array.dtype.kind
    if kind in "iuf":
        return Column(title, "number", array)
    if kind == "b":
        return Column(title, "boolean", array.astype(np.intp), (False, True))
    if kind in "Mm":
        _refuse_rows(np.isnat(array), title)
        return Column(title, "datetime64" if kind == "M" else "duration", array)
    if kind in "OUST":
        return _from_objects(array.tolist(), title)
    raise ValueError(f"{title} has dtype {array.dtype}; pass real numbers, dates or labels")


def _from_categories(series: Any, title: str) -> Column:
    if series.implementation.is_pandas_like() and series.to_native().dtype != "category":
        # pandas has no accessor for the levels of an Arrow dictionary.
        series = nw.from_native(get_pyarrow().chunked_array([series.to_arrow()]), series_only=True)
    ordered = nw.is_ordered_categorical(series)
    # Other libraries list unordered categories as they met them, so that order means nothing.
    has_order = ordered or series.implementation.is_pandas_like()
    order = series.cat.get_categories().to_list() if has_order else None
    codes, levels = _factorize(series.to_list(), order)
    return Column(title, "category", codes, levels, ordered)


def _from_objects(cells: list[Any], title: str) -> Column:
    types = set(map(type, cells))

    def all_are(*classes: Any) -> bool:
        return all(issubclass(found, classes) for found in types)

    if types and all_are(bool, np.bool_):
        return _from_array(np.array(cells, dtype=bool), title)
    # numpy registers timedelta64 as an integer.
    if all_are(*_NUMBERS) and np.timedelta64 not in types:
        array = np.array(cells)
        # Integers past 64 bits stay objects, as they may be labels that floats would merge.
        is_exact = array.dtype != object or all_are(Integral)
        return Column(title, "number", array if is_exact else array.astype(np.float64))
    if not all_are(str, bytes):
        _refuse_rows(np.fromiter(map(_is_missing, cells), bool, len(cells)), title)
    if all_are(dt.date, np.datetime64):
        return _from_dates(cells, title)
    if all_are(dt.timedelta, dt.time, np.timedelta64):
        return Column(title, "duration", np.array(list(map(as_timedelta, cells))))
    if (pandas := get_pandas()) and all_are(pandas.Period):
        return Column(title, "naive", pandas.PeriodIndex(cells).to_timestamp().to_numpy())
    for found in types:
        if not issubclass(found, (str, bytes, *_NUMBERS)):
            _refuse_type(cells, found, title)
    codes, levels = _factorize(cells)
    blank = np.array([isinstance(level, str) and not level.strip() for level in levels])
    _refuse_rows(blank[codes], title, "missing (blank)")
    return Column(title, "text", codes, levels)


def _from_dates(cells: list[Any], title: str) -> Column:
    zoned = {getattr(cell, "tzinfo", None) is not None for cell in cells}
    if len(zoned) > 1:
        raise ValueError(f"{title} mixes dates with and without a time zone; give all of them one")
    values = np.array(list(map(_as_datetime, cells)))
    if all(isinstance(cell, np.datetime64) for cell in cells):
        return Column(title, "datetime64", values)
    return Column(title, "zoned" if zoned.pop() else "naive", values)


def _as_datetime(cell: Any) -> Any:
    if hasattr(cell, "to_datetime64"):  # pandas, whose nanoseconds numpy would drop
        return cell.to_datetime64()
    if getattr(cell, "tzinfo", None) is not None:
        cell = cell.astimezone(dt.UTC).replace(tzinfo=None)
    return np.datetime64(cell)


def as_timedelta(cell: Any) -> Any:
    """Any library's duration, or a time of day counted from midnight, as numpy's."""
    if hasattr(cell, "to_timedelta64"):
        return cell.to_timedelta64()
    if isinstance(cell, dt.time):
        cell = dt.datetime.combine(dt.date.min, cell, tzinfo=None) - dt.datetime.min
    return np.timedelta64(cell)


def _factorize(cells: list[Any], order: list[Any] | None = None) -> tuple[Ints, tuple[Level, ...]]:
    """Codes and levels: those of `order`, or else the distinct cells, sorted."""
    if order is None:
        order = list(dict.fromkeys(cells))
        order.sort(key=str if len(set(map(type, order))) > 1 else None)
    place = dict(zip(order, range(len(order)), strict=True))
    codes = np.fromiter(map(place.__getitem__, cells), np.intp, len(cells))
    return codes, tuple(map(_as_level, order))


def _as_level(cell: Any) -> Level:
    """A builtin value that is equal for equal cells of any library, and safe to pickle."""
    if isinstance(cell, str):
        return str(cell)
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if isinstance(cell, bool | np.bool_):
        return bool(cell)
    if isinstance(cell, dt.date | np.datetime64):
        return str(np.datetime_as_string(_as_datetime(cell), unit="auto"))
    if isinstance(cell, dt.timedelta | dt.time | np.timedelta64):
        return f"{as_timedelta(cell) / np.timedelta64(1, 's')} s"
    if isinstance(cell, Integral):
        return int(cell)
    return float(cell) if isinstance(cell, Real | Decimal) else str(cell)


def _is_missing(cell: Any) -> bool:
    if isinstance(cell, float | np.floating | np.datetime64 | np.timedelta64):
        return bool(cell != cell)
    return type(cell).__name__ in _MISSING_TYPES


def _refuse_rows(bad: Bools, title: str, what: str = "missing (NaN or null)") -> None:
    if bad.any():
        count = int(np.count_nonzero(bad))
        fix = "drop or fill the column" if count == len(bad) > 1 else "drop or fill those rows"
        raise ValueError(
            f"{title} has {count} {what} value{'s' * (count > 1)}, the first in row "
            f"{bad.argmax()}; {fix}"
        )


def _refuse_type(cells: list[Any], found: type, title: str) -> NoReturn:
    row = list(map(type, cells)).index(found)
    raise CellTypeError(
        f"{title} holds {cells[row]!r:.60} ({found.__name__}) in row {row}; each cell of the "
        "argument must be a string or a number, or the whole column dates or durations"
    )
