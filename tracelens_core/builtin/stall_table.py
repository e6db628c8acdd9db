"""`stalls`, and the part of the screen that says what was left out."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from tracelens_core import Column, Headline, Kind, Metric, Report, RunOptions, Section, Table
from tracelens_core.arrays import gather, objects
from tracelens_core.cells import records
from tracelens_core.engine.recurrence import Stall
from tracelens_core.engine.selection import spelt_as_ranges
from tracelens_core.model.vocabulary import Recurrence, StallKind
from tracelens_core.text import format_time, printable, short_frame, short_kernel

WORDS = {
    StallKind.START_UP: "library start-up",
    StallKind.COMPILATION: "compilation",
    StallKind.AUTOTUNING: "autotuning",
    StallKind.ALLOCATION: "a burst of allocation",
    StallKind.CHECKPOINT: "saving a checkpoint",
    StallKind.GARBAGE_COLLECTION: "garbage collection",
    StallKind.DATA_LOADING: "a late batch",
    StallKind.SLOW_STEP: "extra work in a slow step",
    StallKind.LONG_CALL: "a long pause on the host",
    StallKind.UNRECORDED_WAIT: "a wait for something unrecorded",
    StallKind.PEER_WAIT: "a wait for another rank",
    StallKind.PROFILER: "the profiler's own work",
    StallKind.QUEUED_WORK: "a wait for work queued before recording",
    StallKind.EMPTY_QUEUE: "idle time that the previous step's GPU work would hide",
    StallKind.WARM_UP: "warm-up",
    StallKind.OUTSIDE_STEPS: "time before the first step or after the last",
    StallKind.CUT_OFF: "a step that was cut short",
    StallKind.LOST_RECORDS: "steps whose GPU records were lost",
}
_TREATMENTS = {
    Recurrence.RECURS: "Counted, since it recurs",
    Recurrence.MAY_RECUR: "Counted, with too few steps to tell whether it recurs",
}
_LINES, _MIN_PCT, _CALL_LENGTH = 4, 2, 48


def stalls(report: Report) -> pd.DataFrame:
    report = report._recorded
    trace, steps, found = report.trace, report.steps, report._steadiness.stalls
    step, row = (np.array([getattr(s, field) for s in found], int) for field in ("step", "row"))
    begin, end = trace.window
    duration = np.array([stall.spans.length for stall in found], float)
    names = gather(trace.names, gather(trace.name, row), None)
    op = gather(report.tree.nearest(trace.kind == Kind.OP), row) if (row >= 0).any() else row
    frames = trace.labels.get("frame")
    leaves_out = not report.pipeline.options(RunOptions).all_steps
    texts = {
        "kind": [stall.kind.value for stall in found],
        "description": [WORDS[stall.kind] for stall in found],
        "call": [stall.name or name for stall, name in zip(found, names, strict=True)],
        "op": gather(trace.names, gather(trace.name, op), None),
        "frame": [None] * len(found)
        if frames is None
        else gather(objects(frames[row]), np.where(row >= 0, np.arange(len(row)), -1), None),
        "recurrence": [stall.recurrence.value for stall in found],
    }
    return pd.DataFrame(
        {
            "start_us": np.array([stall.spans.start[0] - begin for stall in found], float) / 1e3,
            "duration_us": duration / 1e3,
            "share_pct": 100 * duration / ((end - begin) or 1),
            "step": pd.Series(gather(steps.number, step), dtype="Int64").where(step >= 0),
            **{name: pd.Series(values, dtype=object) for name, values in texts.items()},
            "left_out": np.array([leaves_out and _is_left_out(report, one) for one in found], bool),
            "uid": pd.Series(gather(trace.uid, row), dtype="Int64").where(row >= 0),
        }
    )


def _is_left_out(report: Report, stall: Stall) -> bool:
    """One that may recur goes with its step, if that is left out for another reason."""
    is_doubtful = stall.recurrence == Recurrence.MAY_RECUR and stall.step >= 0
    return stall.is_one_off or (is_doubtful and not report.steps.steady[stall.step])


def steady_metrics(report: Report) -> Iterator[Metric]:
    part = report.steady
    begin, end = part.trace.window
    length = part.steps.length[part.steps.whole]
    yield Metric("steady_us", (end - begin) / 1e3, "µs")
    yield Metric("steady_steps", len(part.steps) or None)
    yield Metric("steady_step_us", float(np.median(length)) / 1e3 if len(length) else None, "µs")
    if "devices" in part:
        for name in ("compute_us", "exposed_comm_us", "exposed_memcpy_us", "idle_us"):
            yield Metric(f"steady_{name}", float(part["devices"][name].mean()), "µs")


def section(report: Report) -> str:
    ranks = len(report["ranks"]) if report.scope == "run" else 1
    return "\n".join(map(printable, stall_lines(report["stalls"], ranks)))


def stall_lines(table: pd.DataFrame, ranks: int) -> list[str]:
    """The large stalls. For a run, each kind's time is a mean over the ranks."""
    groups = table.groupby(["left_out", "recurrence", "description"], sort=False)
    large = [group for _, group in groups if group["share_pct"].sum() >= _MIN_PCT * ranks]
    large.sort(key=lambda group: -group["duration_us"].sum())
    lines = [_line(group, ranks) for group in large[:_LINES]]
    if lines and len(large) > _LINES:
        lines.append("The table stalls has the rest.")
    return lines


def _line(stalls: pd.DataFrame, ranks: int) -> str:
    (longest,) = records(stalls.nlargest(1, "duration_us"))
    call, op, frame = (longest[name] for name in ("call", "op", "frame"))
    where = f", in {short_kernel(short_frame(call))[:_CALL_LENGTH]}" if call else ""
    where += f" under {op[:_CALL_LENGTH]}" if op and op != call and not frame else ""
    where += f" at {short_frame(frame)}" if frame and frame != call else ""
    # Lost records run on through many steps, of which the row names only the first.
    steps = np.unique(
        stalls["step"][stalls["kind"] != StallKind.LOST_RECORDS].dropna().to_numpy(int)
    )
    when = (
        f" ({'steps' if len(steps) > 1 else 'step'} {spelt_as_ranges(steps)})" if len(steps) else ""
    )
    lead = "Left out" if longest["left_out"] else _TREATMENTS.get(longest["recurrence"], "Counted")
    if longest["left_out"] and longest["recurrence"] == Recurrence.MAY_RECUR:
        lead = "Left out with its step, though it may recur"
    time = format_time(stalls["duration_us"].sum() / ranks)
    return f"{lead}: {time} of {longest['description']}{where}{when}."


TABLE = Table(
    "stalls",
    "Time that further steps may not pay again. The verdict and the fixes leave one-offs out.",
    (
        Column("start_us", "µs", "When it began, from the window's start."),
        Column("duration_us", "µs", "The time that it cost."),
        Column("share_pct", "%", "Its share of the window."),
        Column("step", "", "The step that it is in."),
        Column("kind", "", f"One of: {', '.join(StallKind)}."),
        Column("description", "", "The same in words."),
        Column("call", "", "The call that the host was in."),
        Column("op", "", "The op around that call."),
        Column("frame", "", "The nearest line of Python outside the framework."),
        Column(
            "recurrence", "", "one_off, recurs, or may_recur where the steps are too few to tell."
        ),
        Column("left_out", "", "Whether the steady part is without it."),
        Column("uid", "", "The call's position among the file's events."),
    ),
    stalls,
    preview=("step", "duration_us", "kind", "call", "recurrence"),
)
PARTS: list[Headline | Section] = [
    Headline(steady_metrics),
    Section("Stalls", section, 21, id="stalls", scope="any", needs=("stalls",)),
]
