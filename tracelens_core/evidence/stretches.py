"""From a conclusion's evidence to a stretch of the recording that shows it, and is small.

Conclusions come from the steady part, whose times are cropped and joined. What is shown comes from
the whole recording, with the times that the file has. Events are matched by their uid.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tracelens_core.arrays import Ints, Mask, sort_order
from tracelens_core.engine.events import steps_at
from tracelens_core.engine.report import Report
from tracelens_core.model.evidence import Evidence


class Located(NamedTuple):
    """Evidence as rows of the whole recording, the largest first. `typical` marks those in the
    step whose share of it is the median; without steps, all.
    """

    rows: Ints
    time: Ints
    typical: Mask
    step: int | None  # its position


def located(evidence: Evidence, part: Report, whole: Report) -> Located:
    rows = evidence.rows if part is whole else whole.trace.rows_of(part.trace.uid[evidence.rows])
    # What stands in for a graph's ops never ran here, and is not in the file.
    kept = np.flatnonzero((rows >= 0) & ~whole.trace.grafted[rows])
    kept = kept[sort_order(-evidence.time[kept])]
    rows, time = rows[kept], evidence.time[kept]
    step = whole.cached(steps_at)[rows]
    sums = np.bincount(step + 1, time + 1.0, minlength=1)
    # A call that was already running when the first step began is in none.
    if not sums[1:].any() or sums[0] > sums[1:].sum():
        return Located(rows, time, np.ones(len(rows), bool), None)
    # The median by time, so that a stall in one step of ten leads to that step.
    order = np.argsort(sums[1:], kind="stable")
    running = np.cumsum(sums[1:][order])
    typical = int(order[np.searchsorted(running, running[-1] / 2)])
    return Located(rows, time, step == typical, typical)


def span_of_steps(whole: Report, first: int, last: int) -> tuple[int, int]:
    """From when the host begins one step until the devices have finished another."""
    steps = whole._found_steps
    return int(steps.host_start[first]), int(max(steps.host_end[last], steps._bounds[last + 1]))


def span_of(found: Located, whole: Report, most_events: int) -> tuple[int, int]:
    """The typical step; if that has too many events, the part around its largest evidence."""
    trace = whole.trace
    first, last = (
        trace.window if found.step is None else span_of_steps(whole, found.step, found.step)
    )
    if not found.typical.any():
        return narrowed(whole, (first, last), first, most_events)
    row = found.rows[found.typical][0]
    start, end = int(trace.start[row]), int(trace.start[row] + trace.duration[row])
    # The end of a host event is where the device has waited longest for it.
    focus = start if trace.on_device[row] else end
    return narrowed(whole, (min(first, start), max(last, end)), focus, most_events)


def narrowed(whole: Report, span: tuple[int, int], focus: int, most_events: int) -> tuple[int, int]:
    """The part of a span around a time in which at most so many events begin."""
    starts = whole.trace.start
    starts = np.sort(starts[(starts >= span[0]) & (starts < span[1])])
    if len(starts) <= most_events:
        return span
    first = int(
        np.clip(np.searchsorted(starts, focus) - most_events // 2, 0, len(starts) - most_events)
    )
    stop = first + most_events
    return int(starts[first]) if first else span[0], int(starts[stop]) if stop < len(
        starts
    ) else span[1]


def rows_in(whole: Report, span: tuple[int, int]) -> Ints:
    """The recorded events that touch a span, with the launches of its device events."""
    trace = whole.trace
    inside = (trace.start < span[1]) & (trace.start + np.maximum(trace.duration, 1) > span[0])
    launch = whole.tree.launches(trace, np.flatnonzero(inside & trace.on_device))
    inside[launch[launch >= 0]] = True
    return np.flatnonzero(inside & ~trace.grafted)
