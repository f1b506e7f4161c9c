"""The warning that kernfit gives."""

import inspect
import warnings


class KernfitWarning(UserWarning):
    """A result needs attention: an empty window, a dropped degree, a bandwidth at its bound."""


def warn(message: str) -> None:
    """Warn, pointing at the first caller outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] == "kernfit":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, KernfitWarning, stacklevel=level)
