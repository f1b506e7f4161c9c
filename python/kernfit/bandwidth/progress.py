"""The progress bar of a long search."""

import threading

from tqdm.auto import tqdm

_QUIET_SECONDS = 2.0


class Progress(tqdm):  # type: ignore[misc]
    """Counts evaluations. "auto" appears after two seconds, in a terminal or a notebook only."""

    # tqdm's watchdog thread would outlive the search, and make a later fork unsafe.
    monitor_interval = 0

    def __init__(self, progress: bool | str) -> None:
        automatic = progress == "auto"
        super().__init__(
            desc="Selecting bandwidths",
            unit=" fits",
            disable=None if automatic else not progress,
            delay=_QUIET_SECONDS if automatic else 0,
            miniters=1,
            leave=False,
        )


# The default lock is shared between processes, which can start a resource tracker.
Progress.set_lock(threading.RLock())
