"""Timing, peak memory, and what the commands share: their options and their tables."""

import argparse
import multiprocessing
import os
import platform
import resource
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatch
from time import perf_counter
from typing import Any, NamedTuple

import kernfit
from kernfit import _core

# Imported once for all isolated processes, so that no case is charged for an import.
PRELOADED = [
    "bench.calls",
    "dask.dataframe",
    "distributed",
    "formulaic",
    "matplotlib.backends.backend_agg",
    "matplotlib.pyplot",
    "scipy.optimize.elementwise",
]


class Side(NamedTuple):
    """A call to time, and how to judge what it returns."""

    run: Callable[[], Any]
    error: Callable[[Any], float] | None = None
    name: str = "kernfit"
    note: Callable[[Any], str] | None = None


class Measured(NamedTuple):
    seconds: float
    error: float | None = None
    note: str = ""


def best_time(run: Callable[[], Any], budget: float = 0.25) -> tuple[float, Any]:
    """The shortest time of several runs, and a result.

    Runs repeat for `budget` seconds. To reach three runs they may take six times as long.
    """
    times: list[float] = []
    while sum(times) < (6 * budget if len(times) < 3 else budget):
        result = None  # or two results would be in memory at once
        start = perf_counter()
        result = run()
        times.append(perf_counter() - start)
    return min(times), result


def measure(side: Side, budget: float = 0.25) -> Measured:
    seconds, result = best_time(side.run, budget)
    error = side.error(result) if side.error else None
    return Measured(seconds, error, side.note(result) if side.note else "")


def measure_in_turns(*sides: Side, turns: int = 6, budget: float = 6.0) -> list[Measured]:
    """Sides take turns for up to `budget` seconds, so that a slow spell does not fall on one."""
    start = perf_counter()
    best = [measure(side, 0.1) for side in sides]
    for _ in range(turns - 1):
        if perf_counter() - start > budget:
            break
        best = [
            so_far._replace(seconds=min(so_far.seconds, best_time(side.run, 0.1)[0]))
            for side, so_far in zip(sides, best, strict=True)
        ]
    return best


def peak_memory() -> int:
    """The most bytes that this process has had in memory."""
    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def memory_limit(inputs_and_outputs: int) -> float:
    return 4 * inputs_and_outputs + 200e6


def isolated(
    steps: Callable[..., Iterable[Any]], *arguments: Any, options: argparse.Namespace, limit: float
) -> list[Any]:
    """What a generator yields in a new process, where each step has `limit` seconds.

    If a step fails or runs out of time, the list ends with the exception.
    """
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_send_steps, args=(sender, steps, arguments, options))
    process.start()
    sender.close()
    results = []
    try:
        while receiver.poll(limit):
            results.append(receiver.recv())
        results.append(TimeoutError(f"over {limit:g} s"))
    except EOFError:
        process.join()
        if process.exitcode:
            results.append(RuntimeError(f"exit status {process.exitcode}"))
    finally:
        process.kill()
        process.join()
        receiver.close()
    return results


def _send_steps(sender: Any, steps: Any, arguments: Any, options: argparse.Namespace) -> None:
    apply(options)
    try:
        for result in steps(*arguments):
            sender.send(result)
    except Exception as error:
        sender.send(RuntimeError(describe(error)))


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:120]}"


def parser(description: str | None, *, names: bool = True) -> argparse.ArgumentParser:
    """The options that every command takes."""
    result = argparse.ArgumentParser(description=description)
    if names:
        result.add_argument("names", nargs="*", help="run only these; * matches any text")
        result.add_argument("--list", action="store_true", help="print the names and stop")
    result.add_argument("--seed", type=int, default=0, help="draw other data")
    result.add_argument("--scale", type=float, default=1.0, help="multiplies the numbers of rows")
    result.add_argument("--instruction-set", choices=_core.instruction_sets())
    return result


def apply(options: argparse.Namespace) -> None:
    """Set up this process as the options ask."""
    _core.force_instruction_set(options.instruction_set or "")
    # Tails and outliers bring empty windows, and the peers warn of much else.
    warnings.simplefilter("ignore")


def select(names: Iterable[str], options: argparse.Namespace) -> list[str]:
    """The names that the command line asks for."""
    names = list(names)
    for pattern in options.names:
        if not any(fnmatch(name, pattern) for name in names):
            sys.exit(f"no name matches {pattern!r}; --list prints them")
    chosen = [name for name in names if any(fnmatch(name, p) for p in options.names or ["*"])]
    if options.list:
        print(*chosen, sep="\n")
        sys.exit()
    return chosen


def start(options: argparse.Namespace, columns: Sequence[str]) -> None:
    """Apply the options, say what is being measured, and begin a table."""
    apply(options)
    print(
        f"kernfit {kernfit.__version__}, {kernfit.instruction_set()}, {os.cpu_count()} cores, "
        f"{platform.system()} {platform.machine()}, seed {options.seed}, scale {options.scale:g}"
    )
    print_header(columns)


def print_header(columns: Sequence[str]) -> None:
    print()
    print_row(columns)
    print_row(["---"] * len(columns))


def print_row(cells: Iterable[str]) -> None:
    """One line of a Markdown table, at once, so that a long run shows its progress."""
    print("|", " | ".join(cell.replace("|", r"\|") for cell in cells), "|", flush=True)


def format_time(seconds: float) -> str:
    for unit, size in (("us", 1e-6), ("ms", 1e-3)):
        if seconds < 999.5 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} s"


def format_error(error: float | None) -> str:
    return "" if error is None else f"{error:.0e}" if error else "0"


def format_bytes(count: float) -> str:
    return f"{count / 1e6:.0f} MB"
