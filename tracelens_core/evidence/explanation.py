"""A subject's evidence as data: which events, grouped and one by one, and how to check it."""

import shlex
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tracelens_core.arrays import Ints, gather, group_rows, totals_by
from tracelens_core.base.errors import InputError
from tracelens_core.cells import records
from tracelens_core.engine.events import event_table
from tracelens_core.engine.report import Report
from tracelens_core.evidence.ranks import on_a_rank
from tracelens_core.evidence.stretches import Located, located, span_of
from tracelens_core.evidence.subjects import Subject, subject_of
from tracelens_core.model.kinds import Kind

EXAMPLES, _PLACES = 8, 3
# Perfetto opens this many at once, from a file of a few tens of MB.
_STRETCH_EVENTS = 150_000
_KEYS = ["name", "kind", "op", "shapes"]
_OF_AN_EVENT = (
    *("name", "kind", "uid", "step", "start_ns", "duration_ns", "device", "stream", "thread"),
    *("op", "shapes", "dtypes", "grid", "annotation", "module", "frame"),
)


class Explanation(NamedTuple):
    data: dict[str, Any]
    report: Report  # of the one trace that the events are in
    rows: Ints  # in its whole recording
    span: tuple[int, int]


def explanation(
    report: Report,
    asked: str,
    rank: int | None = None,
    limit: int = EXAMPLES,
    most_events: int = _STRETCH_EVENTS,
) -> Explanation:
    given = report
    if report.scope == "run":
        rank, report, subject, is_the_folders = on_a_rank(report, asked, rank)
    else:
        check_rank(report, rank)
        rank, subject, is_the_folders = report.trace.rank, subject_of(report, asked), False
    whole = report._unselected
    found = located(subject.evidence, subject.part, whole)
    span, begin = span_of(found, whole, most_events), whole.trace.window[0]
    # A host that is far ahead begins a step long before the part that the conclusion is about.
    earliest = whole.trace.start[found.rows].min(initial=subject.part.trace.window[0])
    if span[0] < earliest < span[1]:
        span = int(earliest), span[1]
    groups = _groups(whole, found)
    data = {
        "subject": subject.title,
        **subject.figures,
        "rank": rank,
        "measure": _measure(subject),
        "event_count": len(found.rows),
        "events_us": float(found.time.sum() / 1e3),
        "groups": records(groups.head(limit)),
        "places": _places(whole, found),
        "group_count": len(groups),
        "step": None if found.step is None else int(whole._found_steps.number[found.step]),
        "events": _examples(whole, found, limit),
        "stretch_ns": [span[0] - begin, span[1] - begin],
        "assumptions": list(subject.evidence.assumptions),
        "after_fix": subject.evidence.after,
        "what_if": _command(given if is_the_folders else report, subject),
    }
    return Explanation(data, report, found.rows, span)


def check_rank(report: Report, rank: int | None) -> None:
    if rank not in (None, report.trace.rank):
        raise InputError(f"{report.name}: --rank needs a folder with a trace per rank.")


def _measure(subject: Subject) -> str:
    trace, measure = subject.part.trace, subject.evidence.measure
    devices = np.unique(trace.device[subject.evidence.rows])
    is_summed = measure.startswith("GPU time") and len(devices[devices >= 0]) > 1
    return measure + f", summed over {len(devices[devices >= 0])} GPUs" * is_summed


def _groups(whole: Report, found: Located) -> pd.DataFrame:
    table = event_table(whole, _KEYS, found.rows)
    which, first = group_rows(*(table[key].cat.codes.to_numpy() for key in _KEYS))
    time_us = np.bincount(which, found.time / 1e3, len(first))
    groups = table.iloc[first].assign(
        count=np.bincount(which, minlength=len(first)),
        time_us=time_us,
        share_pct=100 * time_us / (time_us.sum() or np.nan),
    )
    groups["op"] = groups["op"].mask(groups["kind"] == "op")  # its name says that
    return groups.sort_values("time_us", ascending=False, kind="stable")


def _places(whole: Report, found: Located) -> list[dict[str, Any]]:
    frames = event_table(whole, ["frame"], found.rows)["frame"].array
    totals, all_ns = totals_by(frames, found.time), found.time.sum() or 1
    return [
        {"frame": frame, "time_us": float(ns / 1e3), "share_pct": float(100 * ns / all_ns)}
        for frame, ns in list(totals.items())[:_PLACES]
    ]


def _examples(whole: Report, found: Located, limit: int) -> list[dict[str, Any]]:
    """The typical step's largest events. One of each sort comes before any second."""
    trace, rows, time = whole.trace, found.rows[found.typical], found.time[found.typical]
    op = whole.tree._nearest_to(trace.kind == Kind.OP, rows)
    which, _ = group_rows(trace.name[rows], gather(trace.signature, op))
    turn = pd.Series(which).groupby(which).cumcount().to_numpy()
    chosen = np.lexsort((-np.bincount(which, time)[which], turn))[:limit]
    events = records(event_table(whole, _OF_AN_EVENT, rows[chosen]))
    return [
        event | _surroundings(whole, int(row)) | {"time_us": float(ns / 1e3)}
        for event, row, ns in zip(events, rows[chosen], time[chosen], strict=True)
    ]


def _surroundings(whole: Report, row: int) -> dict[str, Any]:
    trace = whole.trace
    below = row + np.flatnonzero(trace.on_device[row : whole.tree.stop[row]])
    is_its_own = (
        trace.kind[row] >= Kind.OP and (below := below[trace.kind[below] == Kind.KERNEL]).size
    )
    longest = below[trace.duration[below].argmax()] if is_its_own else None
    return {
        "kernel": None if longest is None else trace.names[trace.name[longest]],
        "stack": trace.names[trace.name[whole.tree.ancestors(row)]].tolist(),
        "file_ts_us": (trace.origin_ns - trace.base_ns + int(trace.start[row])) / 1000,
    }


def _command(report: Report, subject: Subject) -> str | None:
    """With the options that this answer was given under."""
    if not subject.question:
        return None
    name = report.name if not report.name.startswith("-") else f"./{report.name}"
    return shlex.join(["tracelens", "what-if", name, *subject.question, *report.pipeline._flags()])
