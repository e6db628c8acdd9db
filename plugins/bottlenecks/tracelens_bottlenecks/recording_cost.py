"""The time that the profiler itself took.

The recorded events give an estimate, and say where on the host it fell. Steps that were timed with
the profiler off, where a trace has them, say how much it really was.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from tracelens_bottlenecks.host import Host
from tracelens_core import Kind, NotApplicable, Report
from tracelens_core.arrays import Floats, Ints

# Some of any stretch between two events is the program's own.
_MOST_OF_A_SEGMENT = 0.8
# A measured cost may be this many times the estimate, which it is fitted to in this many halvings.
_MOST_TIMES, _HALVINGS = 64, 10
# A fit is close enough within this share of the window.
_CLOSE = 0.005
# A measurement is used if its standard error is within this share of a step, or of itself.
_OF_A_STEP, _OF_THE_COST = 0.05, 0.25
# The standard error of the median of n normal samples is this times their quartile range over √n.
_ERROR_OF_A_MEDIAN = 0.93


class Measurement(NamedTuple):
    """The median step with the profiler and without. Either lasts until the GPU has done its work,
    so a host that runs ahead hides the cost in both. `error_ns` is that of their difference.
    """

    profiled_ns: float
    unprofiled_ns: float
    error_ns: float
    mean_ns: float  # of the profiled steps, which may hold a stall that recurs

    @classmethod
    def of(cls, report: Report) -> Self | None:
        timed, steps = report.trace.side.get("unprofiled_steps"), report._unselected.steps
        if timed is None or not steps.steady.any():
            return None
        on, off = steps.length[steps.steady], timed["ns"].to_numpy()
        errors = [np.ptp(np.percentile(one, [25, 75])) / np.sqrt(len(one)) for one in (on, off)]
        error = _ERROR_OF_A_MEDIAN * np.hypot(*errors)
        return cls(float(np.median(on)), float(np.median(off)), float(error), float(on.mean()))

    @property
    def is_sound(self) -> bool:
        """Steps of very different sizes cannot be compared. Nor can a profiler speed a step up."""
        cost = self.profiled_ns - self.unprofiled_ns
        slack = _OF_A_STEP * self.profiled_ns
        return cost >= -2 * slack and self.error_ns <= max(slack, _OF_THE_COST * cost)

    @property
    def share(self) -> float:
        """Of the recorded time."""
        return max(self.profiled_ns - self.unprofiled_ns, 0) / max(self.mean_ns, self.profiled_ns)


class RecordingCost(NamedTuple):
    """Reach it as `report.cached(RecordingCost.of)`."""

    host: Host
    ns: Ints  # for each row; the last is for none
    measured: Measurement | None  # if there is a sound one
    times: float = 1  # what the estimate is multiplied by

    @classmethod
    def of(cls, report: Report) -> Self:
        trace = report.trace
        if (costs := trace.side.get("recording_costs")) is None:
            raise NotApplicable("the cost of this profiler is not known")
        by_kind = np.zeros((len(Kind), 2), np.int16)
        for place, name in enumerate(("ns", "ns_with_arguments")):
            by_kind[costs["kind"].to_numpy(), place] = costs[name].to_numpy()
        measured = report.cached(Measurement.of)
        if measured := (measured if measured and measured.is_sound else None):
            # Tracing the GPU costs each runtime call something, which only a measurement includes.
            by_kind[Kind.RUNTIME] = by_kind[Kind.OP]
        ns = by_kind[trace.kind, (trace.signature >= 0).view(np.int8)] * ~trace.grafted
        return cls(report.cached(Host.of), np.append(ns, np.int16(0)), measured)

    def fitted(self, length_without: Callable[[Self], float]) -> Self:
        """Scaled so that a replay without it saves what was measured, or else as much as it can.

        Once the GPU sets the pace, a faster host saves nothing more. The measurement then fits many
        scales, of which this takes the nearest to the estimate.
        """
        if self.measured is None:
            return self

        def length(times: float) -> float:
            return length_without(self._replace(times=times))

        recorded, estimated = length(0), length(1)
        wanted = max(recorded * (1 - self.measured.share), length(_MOST_TIMES))
        if abs(estimated - wanted) <= _CLOSE * recorded:
            return self
        low, high = (1.0, float(_MOST_TIMES)) if estimated > wanted else (0.0, 1.0)
        wanted += np.sign(estimated - wanted) * _CLOSE * recorded / 2
        for _ in range(_HALVINGS):
            middle = np.sqrt(low * high) if low >= 1 else (low + high) / 2
            low, high = (middle, high) if length(middle) > wanted else (low, middle)
        return self._replace(times=(low + high) / 2)

    def shares(self, segments: slice) -> Floats:
        """How much of each segment is the profiler's. Half of an event's cost falls just inside
        its start, and half just after its end.
        """
        host = self.host
        first, stop, _ = segments.indices(len(host.row) - 1)
        row, before = host.row[first:stop], np.roll(host.row[first:stop], 1)
        before[:1] = host.row[first - 1] if first else -1
        # A segment begins where its own event does, or else where one inside that has ended.
        cost = self.ns.take(np.maximum(row, before)) * (self.times / 2)
        length = np.diff(host.edges[first : stop + 1])
        shares: Floats = np.minimum(cost / length, _MOST_OF_A_SEGMENT)
        return shares
