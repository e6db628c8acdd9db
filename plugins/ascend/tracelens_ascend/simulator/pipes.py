"""Busy time, waits and overlap per core and pipe, and the pipe that limits each core."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from tracelens_core import Column, Headline, Metric, NotApplicable, Report, Section, Table
from tracelens_core.arrays import Mask
from tracelens_core.intervals import Intervals, intersect, merge, subtract
from tracelens_core.text import format_time

SIDE_TABLE = "pipe_slices"
_WAIT = r"WAIT_|BAR(RIER)?$"
_SIGNAL = r"SET_(FLAG|CROSS_CORE|INTRA_BLOCK)"
# Tracks that show stalls, and execute nothing.
_STALL_TRACKS = ("CACHEMISS", "ALL")
_PIPES_SHOWN = 5


def _is_wait(slices: pd.DataFrame) -> Mask:
    return (slices["name"].str.match(_WAIT) | slices["pipe"].isin(_STALL_TRACKS)).to_numpy(bool)


def is_work(slices: pd.DataFrame) -> Mask:
    """Setting a flag lasts until the pipe has drained, so it is neither work nor a wait."""
    return ~_is_wait(slices) & ~slices["name"].str.match(_SIGNAL).to_numpy(bool)


def _union(slices: pd.DataFrame) -> Intervals:
    start = slices["start"].to_numpy()
    return merge(start, start + slices["duration"].to_numpy())


def pipe_summary(report: Report) -> pd.DataFrame:
    if SIDE_TABLE not in report.trace.side:
        raise NotApplicable("the trace is not from the Ascend simulator")
    slices = report.trace.side[SIDE_TABLE]
    slices = slices.assign(work=is_work(slices), wait=_is_wait(slices))
    rows = []
    for core, own in slices.groupby("core"):
        span = (own["start"] + own["duration"]).max() - own["start"].min()
        work = own[own["work"]]
        for pipe, on_pipe in own.groupby("pipe"):
            busy, others = _union(on_pipe[on_pipe["work"]]), _union(work[work["pipe"] != pipe])
            waiting = subtract(_union(on_pipe[on_pipe["wait"]]), busy).length
            shared = intersect(busy, others).length
            times = np.array([span, busy.length, waiting, shared, busy.length - shared]) / 1e3
            share = 100 * busy.length / span if span else np.nan
            rows.append((core, pipe, int(on_pipe["work"].sum()), *times, share))
    table = pd.DataFrame(rows, columns=[column.name for column in TABLE.columns[:-1]])
    table = table.sort_values(["core", "busy_us"], ascending=[True, False], ignore_index=True)
    return table.assign(is_limiting=~table["core"].duplicated() & (table["busy_us"] > 0))


def _busiest_core(report: Report) -> pd.DataFrame:
    """The pipes of the core that has the busiest pipe of all, which comes first."""
    table = report["pipe_summary"]
    core: str = table.nlargest(1, "busy_us")["core"].iloc[0]
    return table[table["core"] == core]


def _verdict(report: Report) -> str:
    top = _busiest_core(report).iloc[0]
    if not top["is_limiting"]:
        return ""
    return (
        f"{top['pipe']} on {top['core']}: busy for {top['busy_pct']:.0f}% of that core's "
        f"{format_time(top['core_us'])}, and for {format_time(top['alone_us'])} with no other "
        "pipe at work."
    )


def _pipes(report: Report) -> pd.DataFrame:
    columns = ["pipe", "busy_us", "wait_us", "overlap_us", "alone_us"]
    return _busiest_core(report)[columns].head(_PIPES_SHOWN)


def _metrics(report: Report) -> Iterator[Metric]:
    top = _busiest_core(report).iloc[0]
    if top["is_limiting"]:
        yield Metric("limiting_pipe", top["pipe"])
        yield Metric("limiting_pipe_busy_pct", float(top["busy_pct"]), "%")


TABLE = Table(
    "pipe_summary",
    "Busy time, waits and overlap per core and pipe of a simulated Ascend kernel.",
    (
        Column("core", "", "The core, such as core0.veccore1."),
        Column("pipe", "", "The pipe."),
        Column("instructions", "", "Its instructions, without flags and barriers."),
        Column("core_us", "µs", "From the core's first slice to the end of its last."),
        Column("busy_us", "µs", "Time with at least one instruction in flight on the pipe."),
        Column("wait_us", "µs", "Time in a wait, barrier or cache miss, with none in flight."),
        Column("overlap_us", "µs", "Busy time during which another pipe of the core was busy."),
        Column("alone_us", "µs", "The rest of its busy time, which nothing hides."),
        Column("busy_pct", "%", "busy_us as a share of core_us."),
        Column("is_limiting", "", "Whether it is the core's busiest pipe."),
    ),
    pipe_summary,
)
PARTS: tuple[Headline | Section, ...] = (
    Headline(_metrics),
    Section("Limiting pipe", _verdict, order=10),
    Section(
        "Pipes of that core",
        _pipes,
        order=11,
        replaces=("GPU time by category (without communication)",),
    ),
)
