"""What a row of `bench.rows` is: kernfit against something else, with a target for the ratio."""

import argparse
from collections.abc import Callable
from typing import NamedTuple

from bench.errors import Check
from bench.measure import Side, format_error, format_time, measure, measure_in_turns
from bench.work import Work

COLUMNS = ("Row", "kernfit", "Error", "Against", "Its figure", "Its error", "Ratio", "Target", "")


class Target(NamedTuple):
    """kernfit is at least `factor` times as fast or, if not `faster`, costs at most that many."""

    factor: float
    faster: bool = True


def at_most(factor: float) -> Target:
    return Target(factor, faster=False)


class Outcome(NamedTuple):
    """Two costs, in seconds unless `show` says otherwise."""

    ours: float
    theirs: float | None = None
    against: str = ""
    target: Target | None = None
    our_error: float | None = None
    their_error: float | None = None
    note: str = ""
    show: Callable[[float], str] = format_time

    @property
    def is_speed_up(self) -> bool:
        """Whether the ratio is theirs over ours."""
        return self.target.faster if self.target else self.ours <= (self.theirs or 0)

    @property
    def ratio(self) -> float | None:
        if self.theirs is None:
            return None
        return self.theirs / self.ours if self.is_speed_up else self.ours / self.theirs

    @property
    def met(self) -> bool | None:
        if self.target is None or self.ratio is None:
            return None
        factor, faster = self.target
        return self.ratio >= factor if faster else self.ratio <= factor

    def cells(self) -> list[str]:
        factor, faster = self.target or (None, self.is_speed_up)
        verdict = {True: "met", False: "**missed**", None: ""}[self.met]
        return [
            self.show(self.ours),
            format_error(self.our_error),
            self.against,
            "" if self.theirs is None else self.show(self.theirs),
            format_error(self.their_error),
            "" if self.ratio is None else f"{self.ratio:.3g}x {'as fast' if faster else 'as much'}",
            "" if factor is None else f"{'at least' if faster else 'at most'} {factor:g}x",
            "; ".join(filter(None, [verdict, self.note])),
        ]


Row = Callable[[argparse.Namespace], Outcome]
Peer = Callable[[Work, Check], Side]


def race(ours: Side, theirs: Side | None, target: Target | None) -> Outcome:
    if theirs is None:
        mine = measure(ours)
        return Outcome(mine.seconds, target=target, our_error=mine.error, note=mine.note)
    mine, other = measure_in_turns(ours, theirs)
    note = ", its ".join(filter(None, [mine.note, other.note]))
    return Outcome(mine.seconds, other.seconds, theirs.name, target, mine.error, other.error, note)


def sized(work: Work, options: argparse.Namespace) -> Work:
    """The work that the options ask for, with its data drawn before any clock starts."""
    work = work.scaled(options.scale, options.seed)
    work.y, work.queries  # noqa: B018
    return work
