"""Time every public call over sizes, columns, kernels, degrees and data shapes, and rank the gaps.

Each case runs in a process of its own, under a time limit. Its gap is the largest of: its time over
half its peer's, its memory over the limit, its error over 1e-8, and, for data that are not normal,
its time over twice that of normal data. A gap above 1 is a miss.
"""

import argparse
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bench import errors, measure
from bench.calls import CALLS
from bench.measure import Measured, best_time, format_bytes, format_error, format_time
from bench.work import MILLION, SHAPES, Work
from kernfit import kernels

SIZES = (100, 10_000, MILLION)
BUDGET = 0.03
TOLERATED_ERROR = 1e-8
COLUMNS = ("Case", "Time", "Memory", "Error", "Peer", "Its time", "Its error", "Speed-up", "Gap")

NEEDS_TWO_COLUMNS = ("matrix", "product", "marginal", "conditional_pdf")
FEW_QUERIES = {"weights": 10, "interval.simultaneous": 200, "interval.cluster": 200}


@dataclass(frozen=True)
class Case:
    call: str
    n: int
    d: int = 1
    kernel: str = "gaussian"
    degree: int | None = None
    """If not the call's usual one."""
    shape: str = "normal"
    m: int | None = None
    nodes: int | None = None

    @property
    def name(self) -> str:
        parts = [self.call, f"1e{round(math.log10(self.n))}", f"{self.d}d"]
        parts += [self.kernel] * (self.kernel != "gaussian")
        parts += [f"degree{self.degree}"] * (self.degree is not None)
        parts += [self.shape] * (self.shape != "normal")
        parts += [f"m{self.m}"] * bool(self.m) + ["grid"] * bool(self.nodes)
        return "/".join(parts)

    def work(self, options: argparse.Namespace) -> Work:
        """The data, with a bandwidth that a user might choose for it."""
        degree = CALLS[self.call].degree if self.degree is None else self.degree
        work = Work(self.n, self.d, 1, self.kernel, degree, self.m, self.nodes)
        work = work.scaled(options.scale, options.seed)
        h = work.n ** (-1 / (self.d + 4)) * kernels.get(self.kernel).gaussian_ratio(self.d, False)
        work = replace(work, h=h, span=work.span if degree is None else None)
        return work if self.shape == "normal" else work.reshaped(self.shape)


def cases() -> Iterator[Case]:
    """Each call at each size, and then one factor at a time on the main calls."""
    for call in CALLS:
        d = 2 if call in NEEDS_TWO_COLUMNS else 1
        yield from (Case(call, n, d, m=FEW_QUERIES.get(call)) for n in SIZES)
    for d, nodes in ((1, 1024), (2, 256)):
        for kernel in ("gaussian", "epanechnikov"):
            yield Case("pdf", MILLION, d, kernel, nodes=nodes)
    yield Case("predict", MILLION, degree=1, nodes=1024)
    for d in (2, 3, 5, 10):
        yield from (Case(call, 10_000, d) for call in ("pdf", "predict", "density.auto"))
        yield Case("pdf", MILLION, d, m=None if d <= 3 else 1000)
        yield Case("cv", 10_000 if d <= 3 else 100, d)
    for kernel in kernels.NAMES:
        yield Case("predict", MILLION, 1, kernel)
        yield Case("predict", 10_000, 2, kernel)
    for degree in (1, 2, 3):
        yield Case("predict", MILLION, degree=degree)
        yield Case("predict", MILLION, 1, "epanechnikov", degree)
        yield Case("predict", 10_000, 3, degree=degree)
    for shape in SHAPES:
        yield Case("pdf", MILLION, 2, shape=shape)
        yield Case("predict", MILLION, 1, "epanechnikov", 1, shape)
        yield Case("cv", 10_000, shape=shape)
    yield Case("pdf", 10 * MILLION, 2)
    yield Case("predict", 10 * MILLION, 1, "epanechnikov")
    yield from (Case(call, 10 * MILLION) for call in ("pdf", "predict"))


def steps(call_name: str, work: Work, with_peer: bool) -> Iterator[tuple[str, Any]]:
    """What a case's process reports. kernfit goes first, before anything else takes memory."""
    errors.MAX_PAIRS //= 10  # there are many cases, and this process ends with this one
    call, before = CALLS[call_name], measure.peak_memory()
    inputs = [work.X, work.y, *([] if work.nodes else [work.queries])]
    side = call.build(work)
    seconds, result = best_time(side.run, BUDGET)
    size = sum(array.nbytes for array in inputs) + result_bytes(result)
    yield "seconds", seconds
    yield "memory", (measure.peak_memory() - before, measure.memory_limit(size))
    if side.error:
        yield "error", side.error(result)
    check = side.error if isinstance(side.error, errors.Check) else errors.Check(work)
    if call.peer and with_peer and (peer := call.peer(work, check)):
        yield "peer", (peer.name, measure.measure(peer, BUDGET))


def result_bytes(result: Any) -> int:
    parts = getattr(result, "__dict__", {"result": result}).values()
    return sum(part.nbytes for part in parts if isinstance(part, np.ndarray))


def judge(report: dict[str, Any], on_normal_data: float | None) -> tuple[float, list[str]]:
    """A case's gap, and its cells in the table."""
    if "seconds" not in report or "memory" not in report:
        return math.inf, [*[""] * 7, f"**{report['failure']}**"]
    seconds, (memory, limit), error = report["seconds"], report["memory"], report.get("error")
    name, peer = report.get("peer", ("", Measured(math.inf)))
    gaps = {
        "memory": memory / limit,
        "error": np.nan_to_num(error or 0, nan=math.inf, posinf=math.inf) / TOLERATED_ERROR,
        "peer": 2 * seconds / peer.seconds,
        "shape": seconds / (2 * (on_normal_data or math.inf)),
    }
    kind = max(gaps, key=gaps.get)
    verdict = f"**{gaps[kind]:.2g} ({kind})**" if gaps[kind] > 1 else ""
    if "failure" in report:
        verdict += f" checking it: {report['failure']}"
    ours = [format_time(seconds), format_bytes(memory), format_error(error), name]
    theirs = [format_time(peer.seconds), format_error(peer.error), f"{peer.seconds / seconds:.3g}x"]
    return gaps[kind], [*ours, *(theirs if name else [""] * 3), verdict]


def print_ranking(title: str, rows: list[tuple[float, list[str]]], count: int) -> None:
    print(f"\n{title}: {len(rows[:count]) or 'none'}")
    if rows:
        measure.print_header(COLUMNS)
    for _, cells in sorted(rows, reverse=True)[:count]:
        measure.print_row(cells)


def main() -> None:
    parser = measure.parser(__doc__)
    parser.add_argument("--no-peer", action="store_true", help="time no other library")
    parser.add_argument("--limit", type=float, default=6.0, help="seconds allowed for each case")
    options = parser.parse_args()
    named = {case.name: case for case in cases()}
    names = measure.select(named, options)
    measure.start(options, COLUMNS)
    times, gaps, costs, failed = {}, [], [], []
    for name in names:
        case = named[name]
        job = case.call, case.work(options), not options.no_peer
        results = measure.isolated(steps, *job, options=options, limit=options.limit)
        report = dict(("failure", r) if isinstance(r, Exception) else r for r in results)
        times[case] = report.get("seconds")
        gap, cells = judge(report, times.get(replace(case, shape="normal")))
        measure.print_row([name, *cells])
        if gap > 1:
            gaps.append((gap, [name, *cells]))
        if times[case] and case.n >= MILLION:
            costs.append((times[case] / case.n, [name, *cells]))
        if isinstance(report.get("failure"), RuntimeError):
            failed.append(name)
    print_ranking("Gaps, worst first", gaps, len(gaps))
    print_ranking("Slowest per row, from a million rows up", costs, 15)
    if failed:
        raise SystemExit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
