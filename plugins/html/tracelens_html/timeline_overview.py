"""The table behind the page's timeline: the window in a fixed number of slices."""

import numpy as np
import pandas as pd

from tracelens_core import Column, NotApplicable, Report, Table
from tracelens_core.arrays import Ints, gather, ranges
from tracelens_core.op_columns import DEVICE, PART_COLUMNS

_SLICES, _FEWEST_SLICES = 2000, 250


def timeline_overview(report: Report) -> pd.DataFrame:
    work, (first, last) = report.work, report.trace.window
    if first == last:
        raise NotApplicable("the window has no length")
    count = min(max(_SLICES // len(work.timelines), _FEWEST_SLICES), last - first)
    edges = first + np.linspace(0, last - first, count + 1).round().astype(np.int64)
    start, end = edges[:-1], edges[1:]
    tables = []
    for device, timeline in work.timelines.items():
        columns = {
            "device": device,
            "start_us": (start - first) / 1e3,
            "duration_us": (end - start) / 1e3,
            **timeline.parts(start, end),
            "top_op": gather(report.trace.names, _top_names(report, device, edges), None),
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def _top_names(report: Report, device: int, edges: Ints) -> Ints:
    """For each slice, the id of the name with the most GPU time in it, or -1."""
    events = report.work.all_events
    events = events[events["device"] == device]
    start, end, op = (events[column].to_numpy() for column in ("start", "end", "op"))
    name = np.where(events["has_own_op"], report.trace.name[op], events["name"])
    event, place = ranges(np.searchsorted(edges, start, "right") - 1, np.searchsorted(edges, end))
    time = np.minimum(end[event], edges[place + 1]) - np.maximum(start[event], edges[place])
    pieces = pd.DataFrame({"place": place, "name": name[event], "time": time})
    sums = pieces.groupby(["place", "name"], as_index=False).sum()
    top = sums.sort_values("time", kind="stable").drop_duplicates("place", keep="last")
    names = np.full(len(edges) - 1, -1)
    names[top["place"].to_numpy()] = top["name"].to_numpy()
    return names


TABLE = Table(
    "timeline_overview",
    f"The window in equal slices: {_SLICES:,} shared among the devices, at least "
    f"{_FEWEST_SLICES} each.",
    (
        DEVICE,
        Column("start_us", "µs", "The slice's start, from that of the window."),
        Column("duration_us", "µs", "Its length."),
        *PART_COLUMNS,
        Column("top_op", "", "The op with the most GPU time in it; the kernel, if it has no op."),
    ),
    timeline_overview,
    on_request=True,
)
