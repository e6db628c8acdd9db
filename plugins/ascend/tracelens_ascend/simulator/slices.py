"""The simulator's instructions and flags as slices, and lanes in which none overlap."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from tracelens_ascend import codes
from tracelens_core import Source
from tracelens_core.arrays import Ints
from tracelens_core.base.codes import INVALID_TIMES
from tracelens_core.trace_events import nanoseconds

Event = dict[str, Any]

SLICE_PHASES = ("X", "B", "E")
PIPE = ["core", "pipe"]


def placed(events: list[Event]) -> pd.DataFrame:
    """Each event's phase, place and times. Whole ns, since float32 noise would fake overlaps."""
    start = [_number(event.get("ts")) for event in events]
    end = [ts + _number(event.get("dur", 0)) for ts, event in zip(start, events, strict=True)]
    keys = {"ph": "ph", "core": "pid", "pipe": "tid", "name": "name", "id": "id"}
    texts = {column: [str(e.get(key, "")) for e in events] for column, key in keys.items()}
    return pd.DataFrame(texts, dtype=object).assign(start=nanoseconds(start), end=nanoseconds(end))


def _number(value: object) -> float:
    return value if isinstance(value, int | float) and abs(value) < 1e18 else np.nan


def read_slices(batches: Iterable[pd.DataFrame], source: Source) -> pd.DataFrame:
    """One row per slice of the `placed` events, indexed by its first event's place in the file."""
    events = pd.concat([placed([]), *batches], ignore_index=True)
    events = events[events["ph"].isin(SLICE_PHASES)]
    sound = (events["start"] >= 0) & (events["end"] >= 0)
    INVALID_TIMES.record(source.diagnostics, count=(~sound).sum())
    events = events[sound].copy()
    if events.empty:
        raise source.refuse("it holds no instructions", "Check the kernel name given to msprof.")
    if events["core"].str.isdigit().all():
        raise source.refuse(
            "its pids are numbers, as in one core's own file, and name no cores",
            "Give the trace.json that lies beside the cores' folders.",
        )

    halves = events[events["ph"] != "X"]
    pairs = np.array(list(_pairs(halves)), np.int64).reshape(-1, 2)
    begins, ends = pd.Index(pairs[:, 0]), pd.Index(pairs[:, 1])
    events.loc[halves.index, "end"] = halves["start"]
    events.loc[begins, "end"] = events.loc[ends, "start"].to_numpy()
    codes.UNPAIRED_FLAGS.record(source.diagnostics, count=len(halves) - 2 * len(begins))
    slices = events.drop(index=ends, columns="ph")
    start, end = slices["start"].to_numpy(), slices["end"].to_numpy()
    codes.REVERSED_SLICES.record(source.diagnostics, count=(end < start).sum())
    return slices.assign(start=np.minimum(start, end), end=np.maximum(start, end))


def _pairs(halves: pd.DataFrame) -> Iterator[tuple[int, int]]:
    """A stack per pipe and id. Unlike the core's pairing, this keeps reversed pairs together."""
    stacks: dict[int, list[int]] = defaultdict(list)
    keys = halves.groupby([*PIPE, "id"]).ngroup()
    for place, key, phase in zip(halves.index, keys, halves["ph"], strict=True):
        if phase == "B":
            stacks[key].append(place)
        elif stacks[key]:
            yield stacks[key].pop(), place


def lanes_of(slices: pd.DataFrame) -> Ints:
    """The lowest lane of its pipe that is free when each slice starts, the longest first."""
    start, end = slices["start"].to_numpy(), slices["end"].to_numpy()
    lane = np.zeros(len(slices), np.int64)
    for places in slices.groupby(PIPE).indices.values():
        rows = np.asarray(places)
        rows = rows[np.lexsort((-end[rows], start[rows]))]
        taken: list[tuple[int, int]] = []
        free: list[int] = []
        chosen = []
        for begins, ends in zip(start[rows].tolist(), end[rows].tolist(), strict=True):
            while taken and taken[0][0] <= begins:
                heapq.heappush(free, heapq.heappop(taken)[1])
            chosen.append(heapq.heappop(free) if free else len(taken))
            heapq.heappush(taken, (ends, chosen[-1]))
        lane[rows] = chosen
    return lane
