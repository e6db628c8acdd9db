"""Whom each of a trace's kernels sends to and receives from."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from tracelens_collectives.launch_context import ANNOTATION, annotations
from tracelens_collectives.records import kernels, side_column
from tracelens_core import Column, Report
from tracelens_core.arrays import Ints, Mask, gather, group_rows, lookup
from tracelens_core.engine.tables import WorkingTable


class _Ends(NamedTuple):
    kernel: Ints  # a position in `kernels`, or -1
    is_send: Mask
    peer: Ints


def collective_peers(report: Report) -> pd.DataFrame:
    table = report.cached(kernels)
    rows, launch = table["row"], table["launch"]
    ends = _recorded(report, rows, launch) or _annotated(report, launch)
    # An op and its kernel may both tell it.
    kept = group_rows(*ends)[1]
    kernel, is_send, peer = (column[kept[ends.kernel[kept] >= 0]] for column in ends)
    return pd.DataFrame({"is_send": is_send, "peer": peer, "uid": report.trace.uid[rows[kernel]]})


def _recorded(report: Report, rows: Ints, launch: Ints) -> _Ends | None:
    """Calls that are coalesced launch nothing. The next kernel of their thread does their work."""
    trace = report.trace
    if (side := trace.side.get("collectives")) is None:
        return None
    name = side_column(side, "name")
    sends = (name == "send") | (name == "isend")
    receives = (name == "recv") | (name == "irecv")
    peers = (side_column(side, column) for column in ("destination_rank", "source_rank"))
    peer = np.where(sends, *peers).astype(float)
    own = np.concatenate([np.flatnonzero(way & (peer >= 0)) for way in (sends, receives)])
    if not len(own):
        return None
    row = trace.rows_of(side["uid"].to_numpy(np.int64)[own])
    kernel = lookup(rows, row)
    on_host = (row >= 0) & ~trace.on_device[row]
    kernel[on_host] = _next_kernel(report, row[on_host], launch)
    return _Ends(kernel, sends[own], peer[own].astype(np.int64))


def _next_kernel(report: Report, calls: Ints, launch: Ints) -> Ints:
    trace, found = report.trace, np.full(len(calls), -1)
    for thread in np.unique(trace.thread[calls]).tolist():
        own = np.flatnonzero(gather(trace.thread, launch) == thread)
        own = own[np.argsort(trace.start[launch[own]], kind="stable")]
        here = trace.thread[calls] == thread
        found[here] = np.append(own, [-1])[
            np.searchsorted(trace.start[launch[own]], trace.start[calls[here]])
        ]
    return found


def _annotated(report: Report, launch: Ints) -> _Ends:
    trace = report.trace
    names, which = np.unique(gather(trace.name, annotations(report, launch)), return_inverse=True)
    found = [ANNOTATION.match(name) for name in gather(trace.names, names, "")]
    is_send = np.array([bool(one and one[1] == "send") for one in found])[which]
    peer = np.array([int(one[2]) if one and one[2] else -1 for one in found])[which]
    kernel = np.flatnonzero(peer >= 0)
    return _Ends(kernel, is_send[kernel], peer[kernel])


TABLES = (
    WorkingTable(
        "collective_peers",
        "The sends and receives that a trace's kernels do.",
        (
            Column("is_send", "", "False for a receive."),
            Column("peer", "", "The other rank as recorded: in the job, or within the group."),
            Column("uid", "", "The kernel's position among the file's events."),
        ),
        collective_peers,
        on_request=True,
    ),
)
