"""Work in batches."""

from collections.abc import Iterator


def slices(count: int, size: int) -> Iterator[slice]:
    """Consecutive ranges that cover `count` items, each of at most `size` and at least one."""
    step = max(size, 1)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))
