"""Host time by op, which is all that a trace without GPU events can give."""

import numpy as np
import pandas as pd

from tracelens_core import Column, Kind, Report, Table, Trace, Tree, intervals
from tracelens_core.arrays import Ints, Mask, gather, sort_order


def host_ops(report: Report) -> pd.DataFrame:
    trace, tree = report.trace, report.tree
    counted = ((trace.kind == Kind.OP) | (trace.kind == Kind.RUNTIME)) & ~trace.grafted
    if not counted.any():
        counted = trace.kind == Kind.FRAME
    counted &= report.within
    if not counted.any():
        raise trace.lacks("ops")
    calls = np.bincount(trace.name[counted], minlength=len(trace.names))
    table = pd.DataFrame({"name": trace.names, "calls": calls})
    table["total_us"] = _total_times(trace, tree, counted) / 1e3
    table["self_us"] = _self_times(trace, tree, counted) / 1e3
    table["self_pct"] = 100 * table["self_us"] / (table["self_us"].sum() or np.nan)
    table = table[calls > 0]
    return table.sort_values(["self_us", "name"], ascending=[False, True], ignore_index=True)


def _total_times(trace: Trace, tree: Tree, counted: Mask) -> Ints:
    """By name. An op that calls itself must not count its time twice."""
    rows, count = np.flatnonzero(counted).astype(np.int32), len(trace.names)
    name = trace.name[rows]
    # Few call themselves, so only they pay for it.
    again = rows[_calling_themselves(tree, rows, name, count)[name]]
    start, duration = trace.start[again], trace.duration[again]
    group = trace.name[again].astype(np.int64) * (len(trace.threads) + 1) + trace.thread[again]
    twice = duration - intervals.added_length(start, start + duration, group)
    total = np.zeros(count, np.int64)
    np.add.at(total, name, trace.duration[counted])
    np.subtract.at(total, trace.name[again], twice)
    return total


def _self_times(trace: Trace, tree: Tree, counted: Mask) -> Ints:
    """By name."""
    above = tree.parent[counted]
    if not gather(counted, above, True).all():  # Python frames stand in between
        above = gather(tree.nearest(counted), above)
    own = np.append(trace.duration, [0])  # the last place stands for no caller
    np.subtract.at(own, above, trace.duration[counted])
    own[:-1][~counted] = 0
    total = np.zeros(len(trace.names), np.int64)
    np.add.at(total, trace.name, own.clip(0, out=own)[:-1])
    return total


def _calling_themselves(tree: Tree, rows: Ints, name: Ints, count: int) -> Mask:
    """For each name, whether one of its rows lies below another."""
    order = sort_order(name)
    rows, name = rows[order], name[order]
    nested = (rows[1:] < tree.stop[rows[:-1]]) & (name[1:] == name[:-1])
    return np.bincount(name[1:][nested], minlength=count) > 0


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
