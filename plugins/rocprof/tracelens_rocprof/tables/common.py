"""What the tables share."""

from typing import Any

import numpy as np
import pandas as pd

from tracelens_core import Column, Kind, NotApplicable, Report, Trace
from tracelens_core.text import format_time
from tracelens_rocprof.recording import FORMAT

# AMD TraceLens's word for each statistic, and what it means.
STATISTICS = {
    "Avg": "Mean",
    "Med": "Median",
    "Min": "Least",
    "Max": "Greatest",
    "StdDev": "Population standard deviation of the",
}


def rocprof_trace(report: Report) -> Trace:
    if report.trace.format != FORMAT:
        raise NotApplicable("the trace is not from rocprofv3")
    return report.trace


def device_events(report: Report, kind: Kind) -> pd.DataFrame:
    """The rows of `work.events` of one kind, with their uid."""
    trace, events = rocprof_trace(report), report.work.events
    events = events[events["kind"] == kind]
    if events.empty:
        raise NotApplicable(f"the trace has no {'kernels' if kind == Kind.KERNEL else 'copies'}")
    return events.assign(uid=trace.uid[events.index])


def known(values: Any) -> Any:
    """Integers, blank where they are -1."""
    values = np.asarray(values, np.int64)
    return pd.arrays.IntegerArray(values, values < 0)


def statistics(groups: Any) -> pd.DataFrame:
    """Of a grouped column, by the names in STATISTICS."""
    table: pd.DataFrame = groups.agg(Avg="mean", Med="median", Min="min", Max="max")
    return table.assign(StdDev=groups.std(ddof=0))


def timing(groups: Any) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """For grouped durations, longest total first: the figures as text, the keys, the figures."""
    total = groups.sum().sort_values(ascending=False, kind="stable")
    stats = statistics(groups).reindex(total.index).reset_index(drop=True)
    count, keys = groups.size().reindex(total.index).to_numpy(), total.index.to_frame(index=False)
    stats.insert(0, "Total Time", total.to_numpy())
    share = 100 * stats["Total Time"] / (total.sum() or np.nan)
    text = stats.map(lambda ns: format_time(ns / 1e3))
    text.insert(0, "Time", share.map("{:.1f}%".format, na_action="ignore"))
    text.insert(2, "Instances", count)
    figures = stats.add_suffix(" (ns)")
    figures.insert(0, "Time %", share)
    return text, keys, figures


TIMING_TEXT = (
    Column("Time", "", "Time %, as text."),
    Column("Total Time", "", "Total Time (ns), as text."),
    Column("Instances", "", "How often it ran."),
    *(Column(name, "", f"{name} (ns), as text.") for name in STATISTICS),
)
TIMING_FIGURES = (
    Column("Time %", "%", "The row's share of the table's time."),
    Column("Total Time (ns)", "ns", "The summed duration."),
    *(Column(f"{name} (ns)", "ns", f"{word} duration.") for name, word in STATISTICS.items()),
)
