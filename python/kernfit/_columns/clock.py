"""Dates and durations as seconds from an origin inside the data."""

import datetime as dt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernfit._columns.column import Column, as_timedelta, describe
from kernfit._types import Floats, Ints

_SECOND = np.timedelta64(1, "s")
# Each unit with its ticks per second; 64 bits hold 292 years of nanoseconds.
_FINE_UNITS = (("ns", 10**9), ("us", 10**6), ("ms", 10**3), ("s", 1))


class Clock(NamedTuple):
    """The scale of a time column. The origin is subtracted in integers, before any rounding."""

    kind: str
    """One of "naive", "zoned" and "duration"."""
    origin: int
    """Whole seconds; since 1970 for dates."""

    @classmethod
    def learn(cls, column: Column) -> Clock:
        """The clock whose origin is a typical value, which a stray date cannot drag away."""
        some = np.sort(column.values[:: len(column.values) // 100 + 1])
        whole, _ = _split_seconds(some, column.title)
        return cls(
            "naive" if column.kind == "datetime64" else column.kind, int(whole[len(some) // 2])
        )

    def seconds(self, column: Column) -> Floats:
        """The column on this scale."""
        if not len(column.values):
            return np.empty(0)
        if column.kind != self.kind and (column.kind != "datetime64" or self.kind == "duration"):
            raise ValueError(
                f"{column.title} holds {column.contents}, but held {describe(self.kind)} at fit; "
                "convert it to the same"
            )
        whole, fraction = _split_seconds(column.values, column.title)
        return (whole - self.origin) + fraction

    def times(self, seconds: Floats) -> NDArray[Any]:
        """The inverse of `seconds`: datetime64 (UTC if zoned) or timedelta64. NaT if not finite."""
        unit, ticks = _finest_unit(abs(self.origin) + _largest(seconds))
        origin = np.array(
            self.origin * ticks, f"{'m' if self.kind == 'duration' else 'M'}8[{unit}]"
        )
        times: NDArray[Any] = origin + _as_ticks(seconds, unit, ticks)
        return times


def is_duration(value: Any) -> bool:
    """Whether `value` is a timedelta of Python, numpy or pandas."""
    return isinstance(value, dt.timedelta | np.timedelta64)


def to_seconds(duration: Any, name: str) -> float:
    """One timedelta in seconds."""
    value = as_timedelta(duration)
    _require_fixed_unit(value.dtype, name)
    return float(value / _SECOND)


def to_duration(seconds: float) -> Any:
    """Seconds as a timedelta64, in nanoseconds where they can hold it."""
    return _as_ticks(np.array(seconds), *_finest_unit(seconds))[()]


def _split_seconds(values: NDArray[Any], title: str) -> tuple[Ints, Floats]:
    if values.dtype.kind == "m":
        _require_fixed_unit(values.dtype, title)
    whole = values.astype(f"{values.dtype.kind}8[s]")
    return whole.view(np.int64), (values - whole) / _SECOND


def _require_fixed_unit(dtype: np.dtype[Any], name: str) -> None:
    if np.datetime_data(dtype)[0] in ("Y", "M", "generic"):
        raise ValueError(f"{name} has dtype {dtype}, whose unit has no fixed length; pass days")


def _largest(seconds: Floats) -> float:
    return float(np.abs(seconds).max(initial=0.0, where=np.isfinite(seconds)))


def _finest_unit(seconds: float) -> tuple[str, int]:
    return next((unit for unit in _FINE_UNITS if seconds * unit[1] < 9e18), _FINE_UNITS[-1])


def _as_ticks(seconds: Floats, unit: str, ticks: int) -> NDArray[Any]:
    return np.where(np.isfinite(seconds), np.rint(seconds * ticks), np.nan).astype(f"m8[{unit}]")
