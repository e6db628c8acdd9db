"""Host time by op, which is all that a trace without GPU events can give."""

import numpy as np
import pandas as pd

from tracelens_core import Column, Kind, Report, Table, Tree
from tracelens_core.arrays import Ints, Mask, gather, sort_order


def host_ops(report: Report) -> pd.DataFrame:
    trace, tree = report.trace, report.tree
    counted = ((trace.kind == Kind.OP) | (trace.kind == Kind.RUNTIME)) & ~trace.grafted
    if not counted.any():
        counted = trace.kind == Kind.FRAME
    rows = np.flatnonzero(counted)
    if not len(rows):
        raise trace.lacks("ops")
    name, duration, count = trace.name[rows], trace.duration[rows], len(trace.names)
    calls = np.bincount(name, minlength=count)
    table = pd.DataFrame({"name": trace.names, "calls": calls})
    outer = _outside_their_own_kind(tree, rows, name)
    table["total_us"] = np.bincount(name[outer], duration[outer], count) / 1e3
    # Each row's caller by its place in `rows`, counted from 1, so that 0 is none.
    above = gather(tree.nearest(counted), tree.parent[rows])
    caller = gather(np.cumsum(counted, dtype=np.int32), above, 0)
    own = duration - np.bincount(caller, duration, len(rows) + 1)[1:]
    table["self_us"] = np.bincount(name, own.clip(0), count) / 1e3
    table["self_pct"] = 100 * table["self_us"] / (table["self_us"].sum() or np.nan)
    table = table[calls > 0]
    return table.sort_values(["self_us", "name"], ascending=[False, True], ignore_index=True)


def _outside_their_own_kind(tree: Tree, rows: Ints, name: Ints) -> Mask:
    """The rows with none of their name above them: an op that calls itself counts once."""
    order = sort_order(name)
    lift = name[order].astype(np.int64) << 32  # so that no name's subtrees reach into the next's
    rows = rows[order]
    reached = np.maximum.accumulate(lift + tree.stop[rows])
    outer = np.ones(len(rows), bool)
    outer[order[1:]] = (lift + rows)[1:] >= reached[:-1]
    return outer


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
