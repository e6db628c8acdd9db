"""Steps: where each begins and ends on the host and on every device.

A host that runs ahead queues four steps within the first 400 µs, and the device then needs 1,000 µs
for each. So a step begins on a device only once the earlier steps' work there is done:

    host_edges        0    100    200    300         4020
    device_edges[0]   0   1020   2020   3020         4020
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from tracelens_core import intervals
from tracelens_core.arrays import Floats, Ints, Mask, gather, objects
from tracelens_core.declarations import StepMarks
from tracelens_core.model.trace import Trace
from tracelens_core.model.tree import Tree

# A step this many times as long as its like is no ordinary one.
SLOW_STEP = 1.5
# A last step this much shorter than its like, or with so few of their events, was cut off when
# recording stopped.
_CUT_OFF, _MOST_EVENTS = 0.2, 0.8
# An idle device starts a kernel well within this time of its launch.
_QUEUED_NS = 100_000
_NEVER = np.iinfo(np.int64).max


@attrs.frozen(eq=False, slots=False, kw_only=True)
class Steps:
    """A trace's steps in time order, as `report.steps` gives them. There may be none.

    `host_edges`, and each device's `device_edges`, cut the window into the steps: there is one more
    edge than steps, and the first and last reach to the window's ends. Times are ns.
    `found_by` is profiler, server, optimizer, repetition, or what a plugin says.
    """

    found_by: str
    number: Ints
    name: NDArray[np.object_]
    phase: NDArray[np.object_]
    tokens: Floats  # NaN where a step's batch is not known
    host_start: Ints
    host_end: Ints
    host_edges: Ints
    device_edges: Mapping[int, Ints]
    # Step k ran from _bounds[k] to _bounds[k + 1], on all devices and without the window's ends.
    _bounds: Ints = attrs.field(alias="_bounds")
    _stop: int = attrs.field(default=_NEVER, alias="_stop")
    # Until when the first step waited for work that was queued before it.
    _queued_until: int = attrs.field(default=0, alias="_queued_until")
    _clipped: Mask = attrs.field(alias="_clipped")
    _steady: Mask | None = attrs.field(default=None, alias="_steady")

    def __len__(self) -> int:
        return len(self.number)

    @property
    def length(self) -> Ints:
        """From each step's start until the next has begun and its own GPU work has ended."""
        return np.diff(self._bounds)

    @cached_property
    def whole(self) -> Mask:
        """False for a step that the end of the recording, or of the selection, cut short."""
        whole, length = ~self._clipped, self.length
        if len(self) > 1 and (like := self.phase[:-1] == self.phase[-1]).any():
            whole[-1] &= length[-1] >= _CUT_OFF * np.median(length[:-1][like])
        return whole

    @property
    def steady(self) -> Mask:
        """The steps that conclusions rest on: whole, warm, and with no one-off stall."""
        return self._warm if self._steady is None else self._steady

    @cached_property
    def _warm(self) -> Mask:
        """The whole steps after the warm-up, which is the first ones while they are slow."""
        steady, length = self.whole.copy(), self._own_length
        for step in np.flatnonzero(steady).tolist():
            later = steady & (self.phase == self.phase[step])
            later[: step + 1] = False
            # Steps that are slow later on too are no warm-up, and at most half can be one.
            usual = np.median(length[later]) if later.sum() > step else np.inf
            as_slow = length[later] > max(SLOW_STEP * usual, length[step] / SLOW_STEP)
            if length[step] <= SLOW_STEP * usual or as_slow.sum() > 1:
                break
            steady[step] = False
        return steady

    @property
    def _own_length(self) -> Ints:
        return np.diff(np.maximum(self._bounds, self._queued_until))

    def at(self, time: Ints) -> Ints:
        """The position of the step that owns what is launched at each host time, or -1."""
        step = np.searchsorted(self.host_start, time, side="right").astype(np.int32)
        step -= 1
        step[time >= self._stop] = -1
        return step


def steps_of(trace: Trace, tree: Tree, marks: StepMarks | None) -> Steps:
    marks = marks or StepMarks("", *np.empty((2, 0), np.int64))
    start, end = np.asarray(marks.start, np.int64), np.asarray(marks.end, np.int64)
    count, window = len(start), trace.window
    fields: dict[str, Any] = {
        "number": np.asarray(range(count) if marks.number is None else marks.number, np.int64),
        "name": objects([None] * count if marks.name is None else marks.name),
        "phase": objects([None] * count if marks.phase is None else marks.phase),
        "tokens": np.array([None] * count if marks.tokens is None else marks.tokens, float),
        "host_end": end,
    }
    if any(len(column) != count for column in fields.values()) or (np.diff(start) < 0).any():
        raise ValueError("steps must be in order, with one value for each in every field")
    stop = _NEVER if marks.stop is None else marks.stop
    on_host = np.append(start, end[-1]) if count else np.array(window)
    events = np.flatnonzero(trace.on_device)
    launch, device = tree.launches(trace, events), trace.device[events]
    on_device, queued = {}, []
    for number in np.unique(device).tolist():
        own = device == number
        on_device[number], until = _device_bounds(trace, events[own], launch[own], on_host, stop)
        queued.append(until)

    def to_the_ends(bounds: Ints) -> Ints:
        return np.concatenate([window[:1], bounds[1:-1].clip(*window), window[1:]])

    return Steps(
        found_by=marks.found_by,
        host_start=start,
        host_edges=to_the_ends(on_host),
        device_edges={number: to_the_ends(bounds) for number, bounds in on_device.items()},
        _bounds=np.maximum.reduce([on_host, *on_device.values()]).clip(*window)[: count + 1],
        _stop=stop,
        _queued_until=min(queued, default=0),
        _clipped=_lacks_work(
            marks,
            fields["phase"],
            np.where(launch >= 0, gather(trace.start, launch), trace.start[events]),
        ),
        **fields,
    )


def _lacks_work(marks: StepMarks, phase: NDArray[np.object_], issued: Ints) -> Mask:
    """Marks the last step if it has far fewer device events than any of several like it. Of steps
    that were found by their repeating, it takes only one fewer.
    """
    start, most = marks.start, 1 if marks.found_by == "repetition" else _MOST_EVENTS
    lacks = np.zeros(len(start), bool)
    if len(start) and (like := phase[:-1] == phase[-1]).sum() > 1:
        counts = np.bincount(np.searchsorted(start, issued, "right"), minlength=len(start) + 1)[1:]
        lacks[-1] = counts[-1] < most * counts[:-1][like].min()
    return lacks


def _device_bounds(
    trace: Trace, events: Ints, launch: Ints, on_host: Ints, stop: int
) -> tuple[Ints, int]:
    """Where the steps begin and end on one device, and until when it ran earlier work."""
    start = trace.start[events]
    end, linked = start + trace.duration[events], launch >= 0
    issued = np.where(linked, gather(trace.start, launch), start)
    step = np.searchsorted(on_host[:-1], issued, side="right") - 1
    if linked.any():  # what has no launch, and runs before all that have, was queued earlier
        step[~linked & (start < start[linked].min())] = -1
    owned = (step >= 0) & (issued < stop)
    done = np.zeros(len(on_host), np.int64)
    np.maximum.at(done, step[owned] + 1, end[owned])
    # Work that trails on a side stream, such as a prefetch, does not hold the next step back.
    streams, which = np.unique(trace.stream[events], return_inverse=True)
    main = owned & (which == np.bincount(which, minlength=len(streams)).argmax())
    begun = np.full(len(on_host), _NEVER)
    np.minimum.at(begun, step[main], start[main])
    begun = np.minimum.accumulate(begun[::-1])[::-1]
    bounds = np.maximum(on_host, np.minimum(np.maximum.accumulate(done), begun))

    if not (firsts := np.flatnonzero(main & linked & (start == begun[0]))).size:
        return bounds, 0
    first = firsts[0]
    handed = issued[first] + trace.duration[launch[first]]
    ran_first = owned & (start < start[first])
    own = intervals.merge(start[ran_first], end[ran_first].clip(max=start[first]))
    waited = start[first] - handed - intervals.covered(own, np.array([handed]), begun[:1])[0]
    # A device that was busy for longer than the host took to prepare was busy from the start.
    is_queued = waited > max(_QUEUED_NS, handed - on_host[0])
    return bounds, int(start[first]) if is_queued else 0


def follows_in_step(steps: Steps, time: Ints, marks: Ints) -> Mask:
    """Whether each host time comes after one of the times `marks` in its own step."""
    edges, marks = steps.host_edges, np.sort(marks)
    begun = edges[np.searchsorted(edges[1:-1], time, side="right")]
    return np.searchsorted(marks, time) > np.searchsorted(marks, begun)


def profiler_steps(trace: Trace) -> StepMarks | None:
    if not len(rows := trace.steps):
        return None
    names, start = list(trace.names[trace.name[rows]]), trace.start[rows]
    endings = (re.search(r"\d{1,18}$", name) for name in names)
    numbers = [int(digits[0]) if digits else place for place, digits in enumerate(endings)]
    return StepMarks("profiler", start, start + trace.duration[rows], number=numbers, name=names)
