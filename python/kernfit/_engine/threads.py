"""The thread count, threadpoolctl's handle on it, and keeping BLAS off the cores."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import threadpoolctl

from kernfit import _core
from kernfit._checks import as_integer


def thread_request(n_threads: int | None) -> int:
    """The core's form of `n_threads`, where 0 asks for every core that the process may use."""
    if n_threads is None or n_threads == -1:
        return 0
    return as_integer(n_threads, "n_threads", 1, 4096)


@contextmanager
def serial_blas() -> Iterator[None]:
    """For steps that mix small matrix products, or scipy's optimisers, with kernel sums.

    Once woken, OpenBLAS's threads spin for a while on the cores that the sums need.
    """
    with ExitStack() as stack:
        # The limit is the process's, so only one caller at a time may set and restore it.
        if _limiting_blas.acquire(blocking=False):
            stack.callback(_limiting_blas.release)
            stack.enter_context(_blas().limit(limits=1))
        yield


_limiting_blas = threading.Lock()


@cache
def _blas() -> Any:
    """The libraries loaded at the first call, so the backend layer, before scipy, must not ask."""
    return threadpoolctl.ThreadpoolController().select(user_api="blas")


class _Controller(threadpoolctl.LibController):  # type: ignore[misc]
    user_api = internal_api = "kernfit"
    filename_prefixes = ("_core",)
    check_symbols = ("kernfit_thread_limit",)

    def get_num_threads(self) -> Any:
        return self.dynlib.kernfit_thread_limit()

    def set_num_threads(self, num_threads: int) -> None:
        self.dynlib.kernfit_set_thread_limit(num_threads)

    def get_version(self) -> str:
        return _core.__version__

    def set_additional_attributes(self) -> None:
        self.architecture = _core.instruction_set()


threadpoolctl.register(_Controller)
