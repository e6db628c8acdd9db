"""The steady part of a recording: what every further step will pay."""

from collections.abc import Collection
from typing import NamedTuple, Self

import attrs
import numpy as np

from tracelens_core import intervals
from tracelens_core.arrays import Mask
from tracelens_core.engine.cropping import FAR, Subject, keep_steps, keep_time
from tracelens_core.engine.recurrence import ENOUGH_STEPS, Stall, joined
from tracelens_core.engine.stalls import find_stalls
from tracelens_core.intervals import Intervals
from tracelens_core.model.vocabulary import StallKind

_WHOLE_STEPS = (StallKind.WARM_UP, StallKind.CUT_OFF)
# The step itself is sound. Only the state in which the recording found the device is not.
_LEAD_IN = (StallKind.QUEUED_WORK, StallKind.EMPTY_QUEUE)
# Cuts this small show in no figure, and are not worth a second copy of the trace.
_UNSEEN = 0.001
_CUT_OUT = (*_LEAD_IN, StallKind.PROFILER, StallKind.OUTSIDE_STEPS)


class Steadiness(NamedTuple):
    """A trace's stalls, and which of its steps stay."""

    stalls: list[Stall]
    steady: Mask

    @classmethod
    def of(cls, subject: Subject, odd_steps: Collection[int]) -> Self:
        """`odd_steps` has the numbers of those that the other ranks of its job leave out."""
        steps = subject.steps
        odd_elsewhere = np.isin(steps.number, list(odd_steps))
        stalls = find_stalls(subject, odd_elsewhere)
        one_offs = [stall for stall in stalls if stall.is_one_off]
        first, last = subject.trace.window
        if all(stall.kind in _CUT_OUT for stall in one_offs) and (
            joined(one_offs).length < _UNSEEN * (last - first)
        ):
            stalls, one_offs = [stall for stall in stalls if not stall.is_one_off], []
        steady = ~odd_elsewhere
        steady[[stall.step for stall in one_offs if stall.kind in _WHOLE_STEPS]] = False
        if lost := [stall for stall in one_offs if stall.kind == StallKind.LOST_RECORDS]:
            time = intervals.covered(joined(lost), steps.host_edges[:-1], steps.host_edges[1:])
            steady &= (2 * time <= np.diff(steps.host_edges))[: len(steps)]
        # A stall also drains the queue, which the rest of its step pays for. So that step goes too,
        # if enough others are left.
        calm = steady.copy()
        calm[[s.step for s in one_offs if s.kind not in _CUT_OUT and s.step >= 0]] = False
        for phase in set(steps.phase):
            if calm[like := steps.phase == phase].sum() >= ENOUGH_STEPS:
                steady[like] = calm[like]
        return cls(stalls, steady if steady.any() else ~steady)

    def part(self, subject: Subject) -> Subject:
        """The subject itself, if there is nothing to leave out."""
        cuts = [
            stall
            for stall in self.stalls
            if stall.is_one_off and (stall.step < 0 or self.steady[stall.step])
        ]
        part, dropped = subject, subject.steps.number[~self.steady]
        if cuts:
            kept = intervals.subtract(Intervals(np.array([-FAR]), np.array([FAR])), joined(cuts))
            lead_in = max((s.spans.end[-1] for s in cuts if s.kind in _LEAD_IN), default=-FAR)
            part = keep_time(subject, kept, lead_in)
        if (is_dropped := np.isin(part.steps.number, dropped)).any() and not is_dropped.all():
            part = keep_steps(part, ~is_dropped)
        if part is subject:
            return subject
        every = np.ones(len(part.steps), bool)
        return part._replace(steps=attrs.evolve(part.steps, _clipped=~every, _steady=every))
