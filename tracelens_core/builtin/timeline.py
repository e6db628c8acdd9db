"""Tables that partition each device's wall time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from tracelens_core import Column, Device, Report, Table, Timeline
from tracelens_core.builtin.options import TableOptions
from tracelens_core.op_columns import DEVICE, PART_COLUMNS


def devices(report: Report) -> pd.DataFrame:
    start, end = np.array([report.trace.window]).T
    tables = [
        pd.DataFrame(
            {"device": number, "name": report.trace.devices.get(number, Device()).name or None}
            | {"window_us": (end - start) / 1e3}
            | timeline.parts(start, end)
        )
        for number, timeline in report.work.timelines.items()
    ]
    return pd.concat(tables, ignore_index=True)


def steps(report: Report) -> pd.DataFrame:
    found = report.steps
    if not len(found):
        raise report.trace.lacks("steps")
    tables = []
    for number, timeline in report.work.timelines.items():
        start, end = found.device_edges[number][:-1], found.device_edges[number][1:]
        columns: dict[str, Any] = {
            "step": found.number,
            "duration_us": (end - start) / 1e3,
            **timeline.parts(start, end),
            "host_duration_us": (found.host_end - found.host_start) / 1e3,
            "device": number,
            "found_by": found.found_by,
            "phase": found.phase,
            "steady": found.steady,
            "start_us": (start - report.trace.window[0]) / 1e3,
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def gpu_timeline(report: Report) -> pd.DataFrame:
    work, labels = report.work, report.trace.labels
    flags = [name for name in work.group_labels if labels[name].dtype == bool]
    rows = work.all_events.index.to_numpy()
    events = work.all_events.assign(**{name: labels[name][rows] for name in flags})
    micro_idle_us = report.pipeline.options(TableOptions).micro_idle_us
    lines = []
    for (device, *values), group in events.groupby(["device", *flags]):
        total = int(group["end"].max() - group["start"].min())
        lines += [
            (kind, time / 1e6, 100 * time / total if total else None, *values, device)
            for kind, time in _timeline_rows(group, total, micro_idle_us)
        ]
    return pd.DataFrame(lines, columns=["type", "time ms", "percent", *flags, "device"])


def _timeline_rows(
    events: pd.DataFrame, total: int, micro_idle_us: float | None
) -> Iterator[tuple[str, int]]:
    timeline = Timeline.of(events)
    busy = timeline.busy
    yield "computation_time", timeline.compute.length
    yield "exposed_comm_time", timeline.exposed_comm.length
    yield "exposed_memcpy_time", timeline.exposed_copy.length
    yield "busy_time", busy.length
    if micro_idle_us is None:
        yield "idle_time", total - busy.length
    else:
        gaps = np.append(busy.start, events["end"].max()) - np.append(
            events["start"].min(), busy.end
        )
        micro = gaps < micro_idle_us * 1e3
        yield "micro_idle_time", int(gaps[micro].sum())
        yield "macro_idle_time", int(gaps[~micro].sum())
    yield "total_time", total
    yield "total_comm_time", timeline.communication.length
    yield "total_memcpy_time", timeline.copy.length


TABLES = (
    Table(
        "devices",
        "How the window divides on each device.",
        (
            DEVICE,
            Column("name", "", "The device's name, if the trace has it."),
            Column(
                "window_us", "µs", "From the first step or op to the last, with all GPU events."
            ),
            *PART_COLUMNS,
        ),
        devices,
    ),
    Table(
        "gpu_timeline",
        "How each device's time divides, from its first event to its last.",
        (
            Column("type", "", "The kind of time. Exposed time is not hidden behind computation."),
            Column("time ms", "ms", "Its length; events that overlap count once."),
            Column("percent", "%", "Its share of total_time."),
            DEVICE,
        ),
        gpu_timeline,
    ),
    Table(
        "steps",
        "How each step divides on each device. The steps add up to the window.",
        (
            Column("step", "", "The step's number, which --steps takes."),
            Column(
                "duration_us",
                "µs",
                "Until the next step has begun, and this one's work on the device is done. The "
                "first and last steps reach to the ends of the window.",
            ),
            *PART_COLUMNS,
            Column("host_duration_us", "µs", "The step's length on the host."),
            DEVICE,
            Column(
                "found_by", "", "profiler, server, optimizer or repetition; or a plugin's word."
            ),
            Column(
                "phase", "", "For a server's step: prefill, decode, mixed, diffusion or unknown."
            ),
            Column(
                "steady", "", "False for warm-up, a one-off stall and a step that was cut short."
            ),
            Column("start_us", "µs", "When it begins on the device, from the window's start."),
        ),
        steps,
        preview=("step", "duration_us", "compute_us", "idle_us", "steady", "found_by"),
    ),
)
