"""What inference builds for a smoother stays with it, so that later calls do no O(n) work."""

from collections.abc import Callable
from typing import cast

from kernfit.smoother import Smoother


def kept[T](smoother: Smoother, key: str, build: Callable[[], T]) -> T:
    """The object stored under `key`, built on first need. Threads that race get the same one."""
    if key not in smoother.cache:
        smoother.cache.setdefault(key, build())
    return cast(T, smoother.cache[key])


def corrected(smoother: Smoother) -> Smoother:
    """The fit at the same bandwidth whose degree is high enough to remove the leading bias."""
    degree = max(2, smoother.degree + 1)
    return kept(smoother, "corrected", lambda: smoother.with_(degree=degree, ridge=0.0))
