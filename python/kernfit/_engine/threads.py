"""The thread count, and threadpoolctl's handle on it."""

from typing import Any

import threadpoolctl

from kernfit import _core
from kernfit._checks import as_integer


def thread_request(n_threads: int | None) -> int:
    """The core's form of `n_threads`, where 0 asks for every core that the process may use."""
    if n_threads is None or n_threads == -1:
        return 0
    return as_integer(n_threads, "n_threads", 1, 4096)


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
