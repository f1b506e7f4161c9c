"""Sends calls that involve Dask collections to `kernfit.dask`, so that none is ever collected."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from kernfit._checks import is_dask


class OnDask:
    """The base of the states of models that were fitted on Dask collections."""


def accepts_dask[Estimator: type](cls: Estimator) -> Estimator:
    """Dispatch an estimator's own public methods, and the `score` that it may inherit."""
    for name in {*vars(cls), "score"}:
        if not name.startswith("_") and inspect.isfunction(method := getattr(cls, name, None)):
            setattr(cls, name, _dispatching(method))
    return cls


def _dispatching(method: Callable[..., Any]) -> Callable[..., Any]:
    reads_state = method.__name__ != "fit"

    @functools.wraps(method)
    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        on_dask = reads_state and isinstance(vars(self).get("_state"), OnDask)
        if on_dask or any(map(is_dask, (*args, *kwargs.values()))):
            from kernfit.dask.methods import run

            return run(self, method, args, kwargs)
        return method(self, *args, **kwargs)

    return call
