"""Where the GPU ran work that the profiler has no records of, and only seems idle."""

import re

import numpy as np
import pandas as pd

from tracelens_core import Kind, Steps, Trace, intervals
from tracelens_core.arrays import Ints, gather, lookup
from tracelens_core.intervals import Intervals
from tracelens_core.model.activities import ANY_SYNC
from tracelens_core.model.names import GRAPH_LAUNCH, KERNEL_LAUNCH

LAUNCH = re.compile(f"{KERNEL_LAUNCH.pattern}|{GRAPH_LAUNCH.pattern}")
_MIN_LOST = 2
_LOST_FRACTION = 0.5


def lost_records(trace: Trace, steps: Steps, events: Ints, launch: Ints) -> tuple[Intervals, int]:
    """The times that are affected, and the number of launches. Without steps, the trace is one."""
    # The calls that launch are known by having done so, or by name if none was so lucky.
    launches = launch[(trace.kind[events] == Kind.KERNEL) & (launch >= 0)]
    calls = np.flatnonzero(trace.kind == Kind.RUNTIME)
    proven = np.isin(trace.name[calls], trace.name[launches])
    calls = calls[proven | trace.named(LAUNCH.search, calls)]
    edges = steps.host_edges
    step = np.searchsorted(edges[1:-1], trace.start[calls], side="right")
    # A graph's replay weighs as much as the launches that it stands for.
    recorded = np.bincount(lookup(calls, launch) + 1, minlength=len(calls) + 1)[1:]
    lost = np.bincount(step[recorded == 0], minlength=len(edges) - 1)
    bad = lost > _LOST_FRACTION * (lost + np.bincount(step, recorded, len(lost)))
    bad &= lost[bad].sum() >= _MIN_LOST

    begin, end = _thinned_replays(trace, events, launch)
    count = int(lost[bad].sum()) + len(begin)
    if steps.found_by not in ("", "repetition"):  # lost kernels upset that one
        bad[np.searchsorted(edges[1:-1], begin, side="right")] = True
        begin = end = begin[:0]
    return intervals.merge(np.append(edges[:-1][bad], begin), np.append(edges[1:][bad], end)), count


def _thinned_replays(trace: Trace, events: Ints, launch: Ints) -> tuple[Ints, Ints]:
    """From the launch of each replay that kept few records, until the next replay's launch.

    Such a replay has a small part of a fuller one's kernels, and the device then seems to stand
    idle for the rest although it is waited for, or has more work queued.
    """
    replayed = gather(trace.graph_launches, launch, False)
    rows = events[replayed]
    if not len(rows):
        return rows, rows
    start, end = trace.start[rows], trace.start[rows] + trace.duration[rows]
    table = pd.DataFrame(
        {"launch": launch[replayed], "name": trace.name[rows], "start": start, "end": end}
    )
    replays = table.groupby("launch").agg(
        size=("name", "size"), start=("start", "min"), end=("end", "max")
    )
    replays = replays.assign(span=replays["end"] - replays["start"]).sort_values("start")
    # For each replay: the fullest that runs its kernels too, by the kernel that is least shared.
    table = table.join(replays[["size", "span"]], on="launch")
    fullest = table.loc[table.groupby("name")["size"].transform("idxmax"), ["size", "span"]]
    full = fullest.groupby(table["launch"].to_numpy()).min().loc[replays.index]
    ended, missing = replays["end"].to_numpy(), (full["span"] - replays["span"]).to_numpy()

    order = events[np.argsort(trace.start[events], kind="stable")]
    following = np.searchsorted(trace.start[order], ended)
    never = np.iinfo(np.int64).max
    resumed = np.append(trace.start[order], never)[following]
    own_launch = launch[lookup(events, order)]
    queued = np.append(gather(trace.start, own_launch, never), never)[following] <= ended
    calls = np.flatnonzero(trace.kind == Kind.RUNTIME)
    calls = calls[trace.named(ANY_SYNC.search, calls)]
    waits = intervals.merge(trace.start[calls], trace.start[calls] + trace.duration[calls])
    awaited = intervals.covered(waits, ended, ended + missing.clip(0)) > _LOST_FRACTION * missing
    thinned = (replays["size"] < _LOST_FRACTION * full["size"]).to_numpy() & (missing > 0)
    thinned &= (resumed - ended > _LOST_FRACTION * missing) & (awaited | queued)
    if thinned.sum() < _MIN_LOST:
        return rows[:0], rows[:0]
    launched = trace.start[replays.index]
    return launched[thinned], np.append(launched[1:], trace.window[1])[thinned]
