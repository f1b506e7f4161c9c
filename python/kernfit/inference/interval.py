"""The result of every `interval` method, and the arguments that they share."""

from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any, Self

import numpy as np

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

    def reshaped(self, shape: tuple[int, ...]) -> Self:
        """The same interval with every array in the given shape."""
        names = (field.name for field in fields(Interval))
        return replace(self, **{name: getattr(self, name).reshape(shape) for name in names})


def as_level(level: Any) -> float:
    """A confidence level, strictly between 0 and 1."""
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise ValueError(f"level is {level!r}; pass a number between 0 and 1, such as 0.95")
    return float(level)


def as_generator(random_state: Any) -> np.random.Generator:
    """The generator for a seed, a Generator, a RandomState, or None for fresh entropy."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31, size=4)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"random_state is {random_state!r}; pass a seed of 0 or more, or a numpy Generator"
        ) from error
