"""The result of every `interval` method."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

from kernfit._types import Floats


@dataclass(frozen=True, eq=False)
class Interval:
    """Estimates with confidence limits. All arrays have one shape.

    Attributes
    ----------
    estimate : ndarray
        The estimate that the interval is built around.
    bias : ndarray
        The estimated bias of the model's own fit: that fit minus `estimate`.
    se : ndarray
        The standard error of `estimate`.
    lower, upper : ndarray
        The limits. They and `se` are NaN where the data cannot support an interval.
    """

    estimate: Floats
    bias: Floats
    se: Floats
    lower: Floats
    upper: Floats

    def reshaped(self, shape: tuple[int, ...]) -> "Interval":
        """The same interval with every array in the given shape."""
        return Interval(*(array.reshape(shape) for array in vars(self).values()))


def as_level(level: Any) -> float:
    """A confidence level, strictly between 0 and 1."""
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise ValueError(f"level is {level!r}; pass a number between 0 and 1, such as 0.95")
    return float(level)
