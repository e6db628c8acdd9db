"""Launch statistics, the depth of each stream's queue, and how much communication is hidden."""

import numpy as np
import pandas as pd

from tracelens_bottlenecks.labels import name_texts
from tracelens_core import Column, NotApplicable, Report, Table, intervals
from tracelens_core.op_columns import DEVICE

_SLOW_NS, _LATE_NS = 50_000, 100_000


def _linked(report: Report) -> pd.DataFrame:
    """The events that have a launch, with when that began and returned."""
    trace, events = report.trace, report.work.events
    events = events.loc[events["launch"] >= 0, ["device", "stream", "start", "duration", "launch"]]
    if events.empty:
        raise trace.lacks("launches")
    launch = events["launch"].to_numpy()
    called = trace.start[launch]
    return events.assign(called=called, returned=called + trace.duration[launch])


def launch_stats(report: Report) -> pd.DataFrame:
    trace = report.trace
    groups = _linked(report).groupby(["device", "launch"], as_index=False)
    launches = groups.agg(
        gpu_events=("start", "size"),
        start=("start", "min"),
        gpu=("duration", "sum"),
        returned=("returned", "first"),
    )
    rows = launches["launch"].to_numpy()
    call, delay = trace.duration[rows], (launches["start"] - launches["returned"]).clip(lower=0)
    launches = launches.assign(
        call=trace.name[rows],
        launches=1,
        call_us=call / 1e3,
        gpu_us=launches["gpu"] / 1e3,
        delay_us=delay / 1e3,
        short_launches=(call <= _SLOW_NS) & (call > launches["gpu"]),
        slow_launches=call > _SLOW_NS,
        late_launches=delay > _LATE_NS,
    )
    sums = ["launches", "gpu_events", "call_us", "gpu_us", "delay_us"]
    sums += ["short_launches", "slow_launches", "late_launches"]
    by_call = launches.groupby(["device", "call"])
    table = by_call[sums].sum()
    table["median_call_us"] = by_call["call_us"].median()
    table["median_delay_us"] = by_call["delay_us"].median()
    table = table.reset_index()
    table["call"] = name_texts(trace, table["call"].to_numpy())
    return table.sort_values(["device", "launches"], ascending=[True, False], ignore_index=True)


def queue_depth(report: Report) -> pd.DataFrame:
    begin, end = report.trace.window
    lines = []
    for (device, stream), events in _linked(report).groupby(["device", "stream"]):
        left = events["start"].to_numpy()
        joined = np.clip(events["called"].to_numpy(), begin, left)
        depth = np.arange(1, len(left) + 1) - np.searchsorted(
            np.sort(left), np.sort(joined), "right"
        )
        window = (end - begin) or np.nan
        empty = 100 * (1 - intervals.union_length(joined, left) / window)
        lines.append(
            (device, stream, len(left), max(depth.max(), 0), (left - joined).sum() / window, empty)
        )
    columns = ["device", "stream", "gpu_events", "max_depth", "mean_depth", "empty_pct"]
    return pd.DataFrame(lines, columns=columns)


def compute_comm_overlap(report: Report) -> pd.DataFrame:
    lines = []
    for device, timeline in report.work.timelines.items():
        total, exposed = timeline.communication.length / 1e3, timeline.exposed_comm.length / 1e3
        if total:
            lines.append((device, total, total - exposed, exposed, 100 * (1 - exposed / total)))
    if not lines:
        raise NotApplicable("the trace has no communication kernels")
    columns = ["device", "comm_us", "overlapped_comm_us", "exposed_comm_us", "overlap_pct"]
    return pd.DataFrame(lines, columns=columns)


TABLES = (
    Table(
        "launch_stats",
        "What launching costs, per runtime call. A graph launch counts once.",
        (
            DEVICE,
            Column("call", "", "The runtime call."),
            Column("launches", "", "Calls that launched work."),
            Column("gpu_events", "", "The events that they launched."),
            Column("call_us", "µs", "Total time in the calls."),
            Column("gpu_us", "µs", "Total time of their events."),
            Column("delay_us", "µs", "Total time from a call's return to its first event's start."),
            Column("short_launches", "", "Calls of up to 50 µs that outlast their work."),
            Column("slow_launches", "", "Calls of over 50 µs."),
            Column("late_launches", "", "Launches with a delay of over 100 µs."),
            Column("median_call_us", "µs", "The median time in a call."),
            Column("median_delay_us", "µs", "The median delay."),
        ),
        launch_stats,
        preview=("call", "launches", "call_us", "gpu_us", "median_delay_us"),
    ),
    Table(
        "queue_depth",
        "How many events had been launched and not yet started, per stream.",
        (
            DEVICE,
            Column("stream", "", "The stream."),
            Column("gpu_events", "", "Its events that have a launch."),
            Column("max_depth", "", "The most that were queued at once."),
            Column("mean_depth", "", "The mean over the window, weighted by time."),
            Column("empty_pct", "%", "The share of the window in which nothing was queued."),
        ),
        queue_depth,
    ),
    Table(
        "compute_comm_overlap",
        "How much of each device's communication ran behind compute.",
        (
            DEVICE,
            Column("comm_us", "µs", "Time in which communication ran."),
            Column("overlapped_comm_us", "µs", "The part of it in which compute ran too."),
            Column("exposed_comm_us", "µs", "The rest."),
            Column("overlap_pct", "%", "The overlapped share."),
        ),
        compute_comm_overlap,
    ),
)
