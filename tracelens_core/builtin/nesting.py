"""The tree builder: host events nest by time, and device events hang on their launch."""

from bisect import bisect_left

import numpy as np
import pandas as pd

from tracelens_core import Kind, Trace, intervals
from tracelens_core.arrays import Ints, Mask, gather, lookup, sort_order
from tracelens_core.base import codes

# Clocks and rounding let a child outlast its parent by this much.
_TOLERANCE_NS = 1000
# Rows become Python lists in batches of this size, to bound the memory.
_BATCH = 1 << 16
# The loop is quicker than columns for a thread this short, or one that needs more leaps.
_FEW_ROWS = 200
_MAX_LEAPS = 4096
_NEVER = (1 << 63) - 1


def parents(trace: Trace) -> Ints:
    parent = np.full(len(trace), -1, dtype=np.int32)
    nested = (trace.kind >= Kind.FRAME) & ~trace.on_device
    rows = _nesting_order(trace, np.flatnonzero(nested).astype(np.int32))
    overruns = 0
    for thread_rows in np.split(rows, np.flatnonzero(np.diff(trace.thread[rows])) + 1):
        overruns += _nest(trace, thread_rows, parent)
    codes.OVERRUNNING_EVENTS.record(trace.diagnostics, count=overruns)
    _link(trace, parent)
    return parent


def _nesting_order(trace: Trace, rows: Ints) -> Ints:
    """By thread and start; of equal starts, the enclosing event first."""
    rows = rows[sort_order(trace.thread[rows], trace.start[rows])]
    tied = np.diff(trace.start[rows]) == 0
    # Few events share a start, so only they pay for the further keys.
    places = np.flatnonzero(np.append(tied, False)[: len(rows)] | np.append(False, tied))
    ties = rows[places]
    keys = (trace.start[ties], -trace.duration[ties], trace.kind[ties], trace.correlation[ties])
    rows[places] = ties[sort_order(trace.thread[ties], *keys)]
    return rows


def _nest(trace: Trace, rows: Ints, parent: Ints) -> int:
    """Fill in the parents of one thread's rows, and count the overruns."""
    start = trace.start[rows]
    end = start + trace.duration[rows]
    # On a coarse clock, a call of no length at an op's very end is the op's.
    start -= (end == start) & (trace.kind[rows] == Kind.RUNTIME)
    if (
        len(rows) > _FEW_ROWS
        and (around := intervals.open_at_start(start, end, _MAX_LEAPS)) is not None
    ):
        parent[rows] = gather(rows, around)
        in_doubt = _near_overruns(start, end, around)
        rows, start, end = rows[in_doubt], start[in_doubt], end[in_doubt]
    return _nest_one_by_one(trace, rows, start, end, parent)


def _near_overruns(start: Ints, end: Ints, around: Ints) -> Mask:
    """The events that touch the start or the overhang of one that outlasts the event around it.

    Only their parents can differ from `around`, and all that may hold them is among them.
    """
    limit = gather(end, around, _NEVER)
    stepped_back = np.flatnonzero(start[1:] < start[:-1]) + 1  # calls of no length
    limit[stepped_back] = start[stepped_back]
    late = np.flatnonzero(end > limit)
    if not len(late):
        return np.zeros(len(start), bool)
    trouble = intervals.merge(
        np.append(start[late], limit[late]) - 1, np.append(start[late], end[late]) + 2
    )
    following = np.searchsorted(trouble.end, start, side="right")
    touches: Mask = np.append(trouble.start, _NEVER)[following] <= end
    return touches


def _nest_one_by_one(trace: Trace, rows: Ints, starts: Ints, ends: Ints, parent: Ints) -> int:
    are_ops = trace.kind[rows] == Kind.OP
    calls = [*np.sort(starts[trace.kind[rows] == Kind.RUNTIME]).tolist(), _NEVER]
    stack: list[tuple[int, int]] = []
    top, top_end = -1, _NEVER
    overruns = 0
    for first in range(0, len(rows), _BATCH):
        batch = [
            column[first : first + _BATCH].tolist() for column in (rows, starts, ends, are_ops)
        ]
        found = []
        for row, start, end, is_op in zip(*batch, strict=True):
            while start >= top_end:
                top, top_end = stack.pop()
            if end > top_end:
                overran = False
                while end > top_end + _TOLERANCE_NS:
                    if top_end - start >= _TOLERANCE_NS:
                        overran = True
                        # Cutting an op short would cost it its later launches.
                        if not is_op:
                            break
                    top, top_end = stack.pop()
                # So would one that lies mostly past the end, or makes a call there.
                while is_op and (
                    end - top_end > top_end - start or calls[bisect_left(calls, top_end)] < end
                ):
                    top, top_end = stack.pop()
                overruns += overran
                end = min(end, top_end)
            found.append(top)
            stack.append((top, top_end))
            top, top_end = row, end
        parent[batch[0]] = found
    return overruns


def _link(trace: Trace, parent: Ints) -> None:
    """A launch owns every device event with its id, so a graph launch needs no special case."""
    calls = np.flatnonzero((trace.kind == Kind.RUNTIME) & (trace.correlation != 0))
    events = np.flatnonzero(trace.on_device)
    calls = calls[lookup(trace.correlation[events], trace.correlation[calls]) >= 0]
    # Where a runtime call and the driver call inside it share an id, the outer one is the launch.
    above = parent[calls]
    same_id = gather(trace.correlation, above, 0) == trace.correlation[calls]
    calls = calls[~(same_id & (gather(trace.kind, above) == Kind.RUNTIME))]
    parent[events] = gather(calls, lookup(trace.correlation[calls], trace.correlation[events]))
    repeated = calls[pd.Series(trace.correlation[calls]).duplicated(keep=False).to_numpy()]
    if len(repeated):
        _link_by_time(trace, parent, repeated, events)


def _link_by_time(trace: Trace, parent: Ints, calls: Ints, events: Ints) -> None:
    """Of several calls with an event's id, as in merged files, the last before it is its launch."""

    def table(rows: Ints) -> pd.DataFrame:
        columns = {"row": rows, "start": trace.start[rows], "id": trace.correlation[rows]}
        return pd.DataFrame(columns).sort_values("start", kind="stable")

    pairs = pd.merge_asof(table(events), table(calls), on="start", by="id").dropna()
    parent[pairs["row_x"].to_numpy(np.int64)] = pairs["row_y"].to_numpy(np.int64)
    pids = np.array([str(thread.pid) for thread in trace.threads], dtype=object)
    processes = pd.Series(gather(pids, trace.thread[calls], "")).groupby(trace.correlation[calls])
    codes.SHARED_LAUNCH_IDS.record(trace.diagnostics, count=(processes.nunique() > 1).sum())
