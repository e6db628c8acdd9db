"""A stall, and whether further steps will pay for it again."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tracelens_core import intervals
from tracelens_core.arrays import Ints
from tracelens_core.intervals import Intervals
from tracelens_core.model.vocabulary import Recurrence, StallKind

# It takes this many like steps to know a usual one, and one more to call a stall a one-off.
ENOUGH_STEPS = 3
# What a program does once, before its first step is over.
FIRST_TIME_ONLY = (StallKind.START_UP, StallKind.COMPILATION, StallKind.AUTOTUNING)
# What comes back by its nature, however long it may take.
PERIODIC = (StallKind.GARBAGE_COLLECTION, StallKind.CHECKPOINT)


class Stall(NamedTuple):
    """`spans` is its time. `step` is a position in the Steps, and `row` the call, or -1."""

    kind: StallKind
    spans: Intervals
    step: int
    row: int = -1
    recurrence: Recurrence = Recurrence.ONE_OFF
    name: str | None = None  # of a call that is no row
    is_growth: bool = False  # memory is allocated, and none freed

    @property
    def is_one_off(self) -> bool:
        return self.recurrence == Recurrence.ONE_OFF


def span(start: int, end: int) -> Intervals:
    return intervals.merge(np.array([start]), np.array([end]))


def joined(stalls: list[Stall]) -> Intervals:
    spans = [span(0, 0), *(stall.spans for stall in stalls)]
    return intervals.merge(*map(np.concatenate, zip(*spans, strict=True)))


def judged(found: list[Stall], like: Ints) -> list[Stall]:
    """Whether each comes back. One call that spans several gaps is one stall."""
    merged: dict[object, Stall] = {}
    for number, stall in enumerate(found):
        key = (
            (stall.kind, stall.row)
            if stall.row >= 0 and stall.kind != StallKind.PEER_WAIT
            else number
        )
        if stall.kind == StallKind.ALLOCATION:
            key = (stall.kind, stall.step)
        earlier = merged.get(key)
        merged[key] = earlier._replace(spans=joined([earlier, stall])) if earlier else stall
    results = []
    for stall in merged.values():
        places = [other.step for other in merged.values() if other.kind == stall.kind]
        alike = int(like[stall.step]) if stall.step >= 0 else 0
        results.append(_with_recurrence(stall, places, alike, len(like)))
    return results


def _with_recurrence(stall: Stall, places: list[int], like: int, count: int) -> Stall:
    """`places` has the step of each stall of its kind, and `like` counts the steps of its phase."""
    steps = set(places) - {-1}
    own = (StallKind.LOST_RECORDS, StallKind.PROFILER, StallKind.QUEUED_WORK, StallKind.EMPTY_QUEUE)
    if stall.kind in own or (count and stall.step < 0):
        return stall
    # Only in the first few steps, with more steps after them that have none.
    is_leading = steps == set(range(len(steps))) and (len(steps) <= 1 or 2 * len(steps) < like)
    # What is no kind of setting up, and comes three times, is no warm-up wherever it falls.
    is_leading &= len(steps) < ENOUGH_STEPS or stall.kind not in (*PERIODIC, StallKind.LONG_CALL)
    # A backlog drains. Waits that come again and again are another process's turns on the GPU.
    if stall.kind == StallKind.UNRECORDED_WAIT and is_leading and len(places) < ENOUGH_STEPS:
        return stall._replace(kind=StallKind.QUEUED_WORK)
    if is_leading and stall.kind in FIRST_TIME_ONLY:
        return stall
    if len(steps) > 1 and not is_leading:
        return stall._replace(recurrence=Recurrence.RECURS)
    return (
        stall
        if like > ENOUGH_STEPS or stall.is_growth
        else stall._replace(recurrence=Recurrence.MAY_RECUR)
    )
