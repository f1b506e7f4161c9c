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


def warn_of_windows(
    total: int, degree: int, *, empty: int, dropped: int, no_slope: int = 0, if_empty: str = "NaN"
) -> None:
    """Give one warning with the counts of a regression's faulty windows, if there are any."""
    counts = {
        f"an empty window, which gives {if_empty}": empty,
        f"a window that cannot identify degree {degree} and uses a lower one": dropped,
        "a slope that is not identified and is NaN": no_slope,
    }
    found = [f"{n} of {total} queries have {fault}" for fault, n in counts.items() if n]
    if found:
        warn(f"{'; '.join(found)}; a larger bandwidth gives the windows more observations")
