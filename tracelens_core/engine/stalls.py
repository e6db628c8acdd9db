"""Finding stalls: time in a recording that further steps may not pay again."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from tracelens_core import intervals
from tracelens_core.arrays import Ints, Mask, gather, sort_order
from tracelens_core.engine.cropping import Subject
from tracelens_core.engine.culprits import Culprits
from tracelens_core.engine.recurrence import (
    ENOUGH_STEPS,
    FIRST_TIME_ONLY,
    PERIODIC,
    Stall,
    joined,
    judged,
    span,
)
from tracelens_core.engine.steps import SLOW_STEP
from tracelens_core.intervals import Intervals
from tracelens_core.model import activities
from tracelens_core.model.kinds import Kind, Role
from tracelens_core.model.names import is_migration, is_pageable
from tracelens_core.model.vocabulary import Recurrence, StallKind

# Side tables, which docs/architecture.md describes.
LOST, OVERHEAD = "lost", "overhead"
# A stall adds this share to a usual step. With no usual step, it is this share of the window.
_OF_A_STEP, _OF_THE_WINDOW = 0.25, 0.05
# What only the recording's start and end cause is left out from this share on.
_NOTICEABLE = 0.01
_MOST_GAPS = 500


def find_stalls(subject: Subject, odd_elsewhere: Mask) -> list[Stall]:
    """In order of time. No time counts twice, except that a step may be left out as a whole."""
    if not subject.trace.is_run or subject.trace.window[0] == subject.trace.window[1]:
        return []
    return sorted(_Finder(subject).all(odd_elsewhere), key=lambda stall: stall.spans.start[0])


class _Finder:
    def __init__(self, subject: Subject) -> None:
        self._trace, self._tree, self._steps = trace, tree, steps = subject
        events = np.flatnonzero(trace.on_device)
        self._events = events[sort_order(trace.start[events])]
        self._launch = tree.launches(trace, self._events)
        self._start = trace.start[self._events]
        self._end = self._start + trace.duration[self._events]
        self._window = span(*trace.window)
        self._idle = intervals.subtract(self._window, intervals.merge(self._start, self._end))
        self._edges = steps._bounds if len(steps) else np.array(trace.window)
        # Each step's like steps, and their usual length; NaN where they are too few to tell.
        lengths = pd.Series(steps._own_length, dtype=float).where(steps.whole)
        self._phase = pd.factorize(steps.phase, use_na_sentinel=False)[0]
        by_phase = lengths.groupby(self._phase)
        self._like = by_phase.transform("count").to_numpy()
        self._usual = by_phase.transform("median").where(self._like >= ENOUGH_STEPS).to_numpy()

    def all(self, odd_elsewhere: Mask) -> Iterator[Stall]:
        found: list[Stall] = []
        if len(self._events):
            for find in (
                self._lost,
                self._profiler,
                self._queued,
                self._empty_queue,
                self._in_gaps,
            ):
                taken = joined(found)
                rest = (
                    one._replace(spans=intervals.subtract(one.spans, taken)) for one in find(taken)
                )
                found += [stall for stall in rest if stall.spans.length]
            found += self._peer_waits(found)
            found += self._slow_steps(found)
        found = judged(found, self._like)
        yield from found
        yield from self._outside_steps(joined(found))
        yield from self._odd_steps(found, odd_elsewhere)

    def _step_at(self, time: Ints) -> Ints:
        step = np.searchsorted(self._edges, time, side="right") - 1
        return np.where(step < len(self._steps), step, -1)

    def _is_noticeable(self, spans: Intervals) -> bool:
        return bool(spans.length >= _NOTICEABLE * (self._edges[1] - self._edges[0]))

    def _lost(self, _: Intervals) -> Iterator[Stall]:
        if (table := self._trace.side.get(LOST)) is None:
            return
        start = table["start"].to_numpy()
        spans = intervals.merge(start, start + table["duration"].to_numpy())
        spans = intervals.intersect(spans, self._window)
        # With nothing intact to go by, they stay, and the verdict says that it cannot tell.
        intact = ~intervals.covered(spans, self._start, self._start + 1).astype(bool)
        recurrence = Recurrence.ONE_OFF if intact.any() else Recurrence.RECURS
        for begin, end, step in zip(*spans, self._step_at(spans.start), strict=True):
            yield Stall(StallKind.LOST_RECORDS, span(begin, end), step, recurrence=recurrence)

    def _profiler(self, _: Intervals) -> Iterator[Stall]:
        table = self._trace.side.get(
            OVERHEAD, pd.DataFrame({"start": [], "duration": [], "name": []})
        )
        for name, calls in table.groupby("name", observed=True):
            start = calls["start"].to_numpy()
            spans = intervals.merge(start, start + calls["duration"].to_numpy())
            if self._is_noticeable(idle := intervals.intersect(spans, self._idle)):
                step = int(self._step_at(idle.start)[0])
                yield Stall(StallKind.PROFILER, idle, step, name=str(name))

    def _queued(self, _: Intervals) -> Iterator[Stall]:
        """The first launch had to wait for earlier work, with records or without."""
        linked = self._launch >= 0
        own = intervals.merge(self._start[linked], self._end[linked])
        begin = self._edges[0] if self._steps.found_by == "repetition" else self._trace.window[0]
        waiting = intervals.subtract(span(begin, self._steps._queued_until), own)
        if self._is_noticeable(waiting):
            first = np.searchsorted(self._start, self._steps._queued_until)
            # A selection may have cut that kernel off.
            call = self._waiting_call(waiting, int(np.append(self._launch, [-1])[first]))
            yield Stall(StallKind.QUEUED_WORK, waiting, min(len(self._steps) - 1, 0), call)

    def _waiting_call(self, spans: Intervals, launch: int) -> int:
        """The runtime call in which the host spent most of this time; else the launch."""
        trace = self._trace
        calls = np.flatnonzero(
            (trace.kind == Kind.RUNTIME) & (trace.thread == trace.thread[launch])
        )
        time = intervals.covered(
            spans, trace.start[calls], trace.start[calls] + trace.duration[calls]
        )
        return int(calls[time.argmax()]) if 2 * time.max(initial=0) > spans.length else launch

    def _empty_queue(self, taken: Intervals) -> Iterator[Stall]:
        """A later step begins while the device still runs the last one's work, which hides the
        host's first calls. The first recorded step finds the device idle.
        """
        steps, trace = self._steps, self._trace
        if (
            not len(steps)
            or not steps._warm[0]
            or (steps.host_start[0] < self._edges[0] and steps._clipped[0])
        ):
            return
        calls = np.flatnonzero(trace.kind == Kind.RUNTIME)
        syncs = calls[trace.named(activities.ANY_SYNC.search, calls)]
        copies = (trace.kind[self._events] == Kind.MEMCPY) & (self._launch >= 0)
        waits = trace.named(is_pageable, self._events[copies])
        waits |= trace.named(activities.SYNCHRONOUS_COPY.search, self._launch[copies])
        blocking = np.append(syncs, self._launch[copies][waits])
        if len(steps) > 1:
            lead = int(np.median(self._edges[1:-1] - steps.host_start[1:]))
        else:
            # The profiler itself ends with a device sync.
            is_last = trace.start[blocking] == trace.start[calls].max(initial=0)
            own = blocking[~(is_last & trace.named(activities.DEVICE_SYNC.search, blocking))]
            ends = trace.start[own] + trace.duration[own]
            lead = int(self._edges[-1] - ends.max(initial=steps.host_end[0]))
        begin = int(self._edges[0])
        # Time that was already left out gives the host no further lead.
        free = intervals.subtract(span(begin, self._edges[1]), taken)
        reached = np.cumsum(free.end - free.start)
        if lead <= 0 or not len(reached) or self._steps._queued_until > begin:
            return
        stretch = min(int(np.searchsorted(reached, lead)), len(reached) - 1)
        until = min(free.end[stretch] - reached[stretch] + lead, self._edges[1])
        blocked = trace.start[blocking][trace.start[blocking] >= begin].min(initial=until)
        hidden = intervals.intersect(intervals.subtract(span(begin, blocked), taken), self._idle)
        if self._is_noticeable(hidden):
            yield Stall(StallKind.EMPTY_QUEUE, hidden, 0)

    def _in_gaps(self, taken: Intervals) -> Iterator[Stall]:
        gaps = intervals.subtract(self._idle, taken)
        length = gaps.end - gaps.start
        following = np.searchsorted(self._start, gaps.end)
        following[following == len(self._events)] = -1
        step = self._step_at(gaps.end - 1)
        usual = gather(self._usual, step, np.nan)
        has_usual = ~np.isnan(usual)
        least = np.where(has_usual, _OF_A_STEP * usual, _OF_THE_WINDOW * self._window.length)
        large = np.flatnonzero(length >= np.maximum(least, activities.SLOW_CALL_NS))
        if not len(large) or not (self._launch >= 0).any():
            return
        excess = length - np.where(has_usual, self._usual_gaps(length, step, following), 0)
        slower = gather(self._steps._own_length, step, 0) - usual
        for gap in np.sort(large[np.argsort(-length[large])[:_MOST_GAPS]]).tolist():
            start, end = int(gaps.start[gap]), int(gaps.end[gap])
            # A gap that only moved within its step has cost nothing.
            is_odd = excess[gap] >= least[gap] and not slower[gap] < least[gap]
            stalled = int(excess[gap] if is_odd else length[gap])
            kind, row, is_one_call, is_growth = self._culprits.of_gap(
                start, end, stalled, following[gap]
            )
            if kind == StallKind.UNRECORDED_WAIT and is_migration(self._name(following[gap])):
                continue
            if has_usual[gap]:
                counts = is_odd or kind in (*PERIODIC, *FIRST_TIME_ONLY)
            else:  # with no usual step to compare it with, it takes more than a busy host
                counts = is_one_call and kind != StallKind.DATA_LOADING
            if counts:
                yield Stall(
                    kind, span(end - stalled, end), int(step[gap]), row, is_growth=is_growth
                )

    def _name(self, event: int) -> str:
        return str(self._trace.names[self._trace.name[self._events[event]]])

    def _usual_gaps(self, length: Ints, step: Ints, following: Ints) -> Ints:
        """For each gap: the longest one before the same kernel, in a usual step of its phase."""
        kernel = gather(self._trace.name[self._events], following)
        keys = {"phase": gather(self._phase, step), "kernel": kernel}
        gaps = pd.DataFrame(keys | {"step": step, "length": length})
        longest = (
            gaps[step >= 0].groupby([*keys, "step"])["length"].max().sort_values(ascending=False)
        )
        # The median over the steps, of which those without such a gap have one of no length.
        place = longest.groupby(list(keys)).cumcount().to_numpy()
        middle = self._like[longest.index.get_level_values("step")] // 2
        usual = longest[place == middle].droplevel("step").groupby(list(keys)).first()
        return gaps.join(usual.rename("usual"), on=list(keys))["usual"].fillna(0).to_numpy(np.int64)

    def _peer_waits(self, found: list[Stall]) -> Iterator[Stall]:
        """A collective that makes a step slow is waiting for a rank that has stalled."""
        is_collective = self._trace.role[self._events] == Role.COMMUNICATION
        if not is_collective.any() or np.isnan(self._usual).all():
            return
        others = intervals.merge(self._start[~is_collective], self._end[~is_collective])
        exposed = intervals.merge(self._start[is_collective], self._end[is_collective])
        exposed = intervals.subtract(intervals.subtract(exposed, others), joined(found))
        time = pd.Series(intervals.covered(exposed, self._edges[:-1], self._edges[1:]))
        excess = (time - time.groupby(self._phase).transform("median")).to_numpy()
        slower = self._steps._own_length - self._usual
        for step in np.flatnonzero(
            np.minimum(excess, slower) >= (SLOW_STEP - 1) * self._usual
        ).tolist():
            own = intervals.intersect(exposed, span(*self._edges[step : step + 2]))
            longest = (own.end - own.start).argmax()
            start, end = own.start[longest], own.end[longest]
            running = is_collective & (self._start < end) & (self._end >= end)
            row = self._events[running][0]
            yield Stall(
                StallKind.PEER_WAIT, span(start, min(end, start + int(excess[step]))), step, row
            )

    def _slow_steps(self, found: list[Stall]) -> Iterator[Stall]:
        """A checkpoint, an evaluation or a burst of allocation may leave no one long gap."""
        steps, taken = self._steps, joined(found)
        if np.isnan(self._usual).all() or not (self._launch >= 0).any():
            return
        begins, ends = self._edges[:-1], self._edges[1:]
        excess = steps.length - intervals.covered(taken, begins, ends) - self._usual
        idle = pd.Series(intervals.covered(intervals.subtract(self._idle, taken), begins, ends))
        more_idle = (idle - idle.groupby(self._phase).transform("median")).to_numpy()
        is_slow = steps._warm & (
            excess >= np.maximum((SLOW_STEP - 1) * self._usual, activities.SLOW_CALL_NS)
        )
        # A server's steps differ in their GPU work by nature.
        is_slow &= pd.isna(steps.phase) | (2 * more_idle > excess)
        for step in np.flatnonzero(is_slow)[:_MOST_GAPS].tolist():
            start, end, stalled = int(begins[step]), int(ends[step]), int(excess[step])
            culprit = self._culprits.of_step(start, end, stalled)
            spans = intervals.subtract(span(end - stalled, end), taken)
            if spans.length:
                yield Stall(culprit.kind, spans, step, culprit.row)

    @cached_property
    def _culprits(self) -> Culprits:
        return Culprits(self._trace, self._tree, self._events, self._launch)

    def _outside_steps(self, taken: Intervals) -> Iterator[Stall]:
        if not len(self._steps):
            return
        ends = (self._trace.window[0], self._edges[0]), (self._edges[-1], self._trace.window[1])
        for start, end in ends:
            spans = intervals.subtract(span(start, end), taken)
            if spans.length >= _NOTICEABLE * self._window.length and not self._ends_a_step(spans):
                yield Stall(StallKind.OUTSIDE_STEPS, spans, -1)

    def _ends_a_step(self, spans: Intervals) -> bool:
        """Long GPU work after the last of some repeats shows that those were parts of one step."""
        return bool(
            self._steps.found_by == "repetition"
            and spans.start[0] >= self._edges[-1]
            and intervals.subtract(spans, self._idle).length > 2 * self._steps.length.max()
        )

    def _odd_steps(self, found: list[Stall], odd_elsewhere: Mask) -> Iterator[Stall]:
        """Warm-up and a cut-off step, as far as no stall has told their time already."""
        steps, taken = self._steps, joined(found)
        lasting = [stall for stall in found if not stall.is_one_off]
        for step in np.flatnonzero(~steps._warm).tolist() if steps._warm.any() else ():
            whole = span(*self._edges[step : step + 2])
            stalled = sum(stall.spans.length for stall in lasting if stall.step == step)
            usual = np.median(steps.length[steps._warm])
            is_explained = whole.length - stalled <= SLOW_STEP * usual
            if steps.whole[step] and is_explained and not odd_elsewhere[step]:
                continue  # slow through something that comes back, and so no warm-up
            if (spans := intervals.subtract(whole, taken)).length:
                yield Stall(
                    StallKind.WARM_UP if steps.whole[step] else StallKind.CUT_OFF, spans, step
                )
