"""The table behind the flame graph of call stacks."""

import numpy as np
import pandas as pd

from tracelens_core import Column, Kind, Report, Table
from tracelens_core.arrays import Ints, Mask, gather, objects, ranges
from tracelens_html.paths import Path, largest, totals

_STACKS, _DEEPEST = 2000, 100


def stack_times(report: Report) -> pd.DataFrame:
    on_gpu = report.trace.on_device.any()
    times = _gpu_times(report) if on_gpu else _host_times(report)
    stacks = largest(times, _STACKS)
    return pd.DataFrame(
        {
            "stack": objects(stacks),
            "time_us": [times[stack] / 1e3 for stack in stacks],
            "measured_on": "GPU" if on_gpu else "host",
        }
    )


def _gpu_times(report: Report) -> dict[Path, float]:
    trace, events = report.trace, report.work.owners.events
    rows, op = events.index.to_numpy(), events["op"].to_numpy()
    # The backward thread has no Python stack, so its work goes under the forward op's.
    forward = np.full(len(rows), -1)
    if "forward_uid" in trace.labels:
        uids = np.asarray(trace.labels["forward_uid"])[rows]
        forward[uids >= 0] = trace.rows_of(uids[uids >= 0])
    anchor = np.where(forward >= 0, forward, rows)
    anchored = np.zeros(len(trace), dtype=bool)
    anchored[anchor] = True
    stack, stacks = _stacks(report, _calls(report) & report.tree.holding(anchored))
    keys = {
        "stack": stack[anchor],
        "backward_op": gather(trace.name, np.where(forward >= 0, op, -1)),
        "kernel": trace.name[rows],
    }
    sums = pd.DataFrame(keys | {"time": events["time"].to_numpy()}).groupby(list(keys)).sum()
    leaves = []
    for number, backward_op, kernel, time in sums.reset_index().to_numpy().tolist():
        backward = [f"{trace.names[backward_op]} (backward)"] if backward_op >= 0 else []
        leaves.append(((*stacks[number], *backward, trace.names[kernel]), time))
    return totals(leaves)


def _host_times(report: Report) -> dict[Path, float]:
    trace = report.trace
    shown = (_calls(report) | (trace.kind == Kind.RUNTIME)) & report.within
    stack, stacks = _stacks(report, shown)
    opens = shown & (stack != gather(stack, report.tree.parent, 0))
    times = np.bincount(stack[opens], trace.duration[opens], len(stacks))
    return dict(zip(stacks[1:], times[1:].tolist(), strict=True))


def _calls(report: Report) -> Mask:
    """Ops and frames; of the frames only the program's own, if the trace tells them apart."""
    trace = report.trace
    frames = trace.kind == Kind.FRAME
    if "frame" in trace.labels:
        own = set(pd.Series(trace.labels["frame"]).unique())
        frames &= trace.named(own.__contains__)
    calls: Mask = frames | (trace.kind == Kind.OP)
    return calls


def _stacks(report: Report, shown: Mask) -> tuple[Ints, list[Path]]:
    """The distinct stacks of shown events, the empty one first, and which each row lies in."""
    trace, nearest = report.trace, report.tree.nearest(shown)
    rows = np.flatnonzero(shown)
    above = gather(nearest, report.tree.parent[rows])
    order = np.argsort(above, kind="stable")
    rows, above = rows[order], above[order]
    stack, width = np.zeros(len(trace), np.int32), len(trace.names)
    stacks: list[Path] = [()]
    level, depth = np.array([-1]), 0
    while len(level):
        _, children = ranges(np.searchsorted(above, level), np.searchsorted(above, level, "right"))
        level, outer = rows[children], gather(stack, above[children], 0)
        depth += 1
        if depth > _DEEPEST:
            stack[level] = outer
            continue
        which, keys = pd.factorize(outer.astype(np.int64) * width + trace.name[level])
        stack[level] = len(stacks) + which
        stacks += [(*stacks[key // width], trace.names[key % width]) for key in keys.tolist()]
    return gather(stack, nearest, 0), stacks


TABLE = Table(
    "stack_times",
    f"The {_STACKS:,} call stacks with the most GPU time, without communication; with the most "
    "host time if the trace has no GPU events.",
    (
        Column("stack", "", "Frames outside the framework, ops and the kernel, outermost first."),
        Column("time_us", "µs", "Its time, with that of the stacks that continue it."),
        Column("measured_on", "", "GPU or host."),
    ),
    stack_times,
    on_request=True,
)
