"""Host time by op, which is all that a trace without GPU events can give."""

import numpy as np
import pandas as pd

from tracelens_core import Column, Kind, Report, Table, intervals
from tracelens_core.arrays import gather, lookup


def host_ops(report: Report) -> pd.DataFrame:
    trace, tree = report.trace, report.tree
    counted = ((trace.kind == Kind.OP) | (trace.kind == Kind.RUNTIME)) & ~trace.grafted
    if not counted.any():
        counted = trace.kind == Kind.FRAME
    rows = np.flatnonzero(counted)
    if not len(rows):
        raise trace.lacks("ops")
    name, start, duration = trace.name[rows], trace.start[rows], trace.duration[rows]
    above = gather(tree.nearest(counted), tree.parent[rows])
    inner = above >= 0
    inside = np.bincount(lookup(rows, above[inner]), duration[inner], len(rows))
    # An op that calls itself must not count its time twice.
    group = name.astype(np.int64) * (len(trace.threads) + 1) + trace.thread[rows]
    times = {
        "total_us": intervals.added_length(start, start + duration, group),
        "self_us": np.maximum(duration - inside, 0),
    }
    calls = np.bincount(name, minlength=len(trace.names))
    table = pd.DataFrame({"name": trace.names, "calls": calls})
    for column, time in times.items():
        table[column] = np.bincount(name, time, len(trace.names)) / 1e3
    table["self_pct"] = 100 * table["self_us"] / (table["self_us"].sum() or np.nan)
    table = table[calls > 0]
    return table.sort_values(["self_us", "name"], ascending=[False, True], ignore_index=True)


TABLES = (
    Table(
        "host_ops",
        "Host time per op and runtime call, over all threads; per Python frame if there are none.",
        (
            Column("name", "", "The op, call or frame."),
            Column("calls", "", "How often it ran."),
            Column("total_us", "µs", "Time inside it, with what it called."),
            Column("self_us", "µs", "Time inside it, less the ops and runtime calls that it made."),
            Column("self_pct", "%", "Its share of the table's self_us."),
        ),
        host_ops,
    ),
)
