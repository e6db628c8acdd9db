"""The per-trace tables of time that let ranks and saved reports be compared."""

import sys

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tracelens_core import Column, Report, Role, Table, Timeline, intervals
from tracelens_core.arrays import Floats, Ints, gather, objects, ranges
from tracelens_core.op_columns import DEVICE

COMMUNICATION, COPIES, IDLE = "exposed communication", "exposed copies", "idle"
# Those three, by the columns that the core's tables have for them.
COMPONENTS = {"exposed_comm_us": COMMUNICATION, "exposed_memcpy_us": COPIES, "idle_us": IDLE}
HOST_ONLY = "host (no GPU events)"
ANY_STEP, OF = "step", " of about "
# A server's batches are rounded to so many sizes, 4% apart, to find steps that are alike.
_PER_DOUBLING = 16


def time_by_component(report: Report) -> pd.DataFrame:
    trace = report.trace
    if not trace.on_device.any():
        return _rows({HOST_ONLY: np.diff(report.steps.host_edges) / 1e3}, None)
    tables, is_whole = [], report.within.all()
    for device, timeline in report.work.timelines.items():
        events = report.work.events[report.work.events["device"] == device]
        edges = report.steps.device_edges[device]
        rest = _rest(timeline if is_whole else Timeline.of(events), edges)
        if not is_whole:  # the time of the other modules is no idle time of this one
            del rest[IDLE]
        tables.append(_rows(_by_category(events, edges) | rest, device))
    return pd.concat(tables, ignore_index=True)


def steady_by_component(report: Report) -> pd.DataFrame:
    table = time_by_component(report)
    kinds = step_kinds(report)[table["step_index"]]
    return table.assign(step_kind=pd.Series(kinds, dtype=object))


def step_kinds(report: Report) -> NDArray[np.object_]:
    """For each step, a name that it shares with those that do the same work; one if no steps."""
    steps = report.steps
    sizes = np.round(2 ** (np.round(np.log2(steps.tokens) * _PER_DOUBLING) / _PER_DOUBLING))
    names = (
        (phase or ANY_STEP) + ("" if np.isnan(size) else f"{OF}{size:.0f} tokens")
        for phase, size in zip(steps.phase, sizes, strict=True)
    )
    return objects(list(map(sys.intern, names)) or [ANY_STEP])


def launch_times(report: Report, events: pd.DataFrame) -> Ints:
    """When each device event was launched; its own start if that was not recorded."""
    launch = events["launch"].to_numpy()
    return np.where(launch >= 0, gather(report.trace.start, launch), events["start"].to_numpy())


def _by_category(events: pd.DataFrame, edges: Ints) -> dict[str, Floats]:
    compute = events[events["role"] == Role.COMPUTE]
    start, end = compute["start"].to_numpy(), compute["end"].to_numpy()
    # An event is cut into one piece for each step that it runs in.
    event, step = ranges(np.searchsorted(edges, start, "right") - 1, np.searchsorted(edges, end))
    time = intervals.shares(
        np.maximum(start[event], edges[step]), np.minimum(end[event], edges[step + 1])
    )
    category, names = pd.factorize(compute["category"], sort=True)
    totals = np.zeros((len(names), len(edges) - 1))
    np.add.at(totals, (category[event], step), time)
    return dict(zip(names, totals / 1e3, strict=True))


def _rest(timeline: Timeline, edges: Ints) -> dict[str, Floats]:
    parts = timeline.parts(edges[:-1], edges[1:])
    return {component: parts[column] for column, component in COMPONENTS.items()}


def _rows(times: dict[str, Floats], device: int | None) -> pd.DataFrame:
    by_step = np.array(list(times.values())).T
    return pd.DataFrame(
        {
            "step_index": np.arange(len(by_step)).repeat(len(times)),
            # As objects, since pandas' own strings would copy the name for every step.
            "component": pd.Series(np.tile(objects(times), len(by_step)), dtype=object),
            "time_us": by_step.ravel(),
            "device": device,
        }
    )


TABLE = Table(
    "time_by_component",
    "How each device's window divides, by step and component.",
    (
        Column("step_index", "", "The step, counted from 0. A trace without steps has one."),
        Column("component", "", "An op category, exposed communication, exposed copies or idle."),
        Column("time_us", "µs", "Its time. Kernels that run together share their overlap equally."),
        DEVICE,
    ),
    time_by_component,
)


STEP_KIND = Column("step_kind", "", "The same for like steps: a server's phase and batch size.")
STEADY_TABLE = Table(
    "steady_by_component",
    "The same for the steady part. `tracelens diff` compares these.",
    (*TABLE.columns, STEP_KIND),
    steady_by_component,
    steady=True,
)
