"""The host time that the profiler itself took, estimated from the number of recorded events."""

from typing import NamedTuple, Self

import numpy as np

from tracelens_bottlenecks.host import Host
from tracelens_core import Kind, NotApplicable, Report
from tracelens_core.arrays import Floats, Ints, gather

# Some of any stretch between two events is the program's own.
_MOST_OF_A_SEGMENT = 0.8


class RecordingCost(NamedTuple):
    """Reach it as `report.cached(RecordingCost.of)`."""

    host: Host
    ns: Ints  # for each row; the last is for none

    @classmethod
    def of(cls, report: Report) -> Self:
        trace = report.trace
        if (costs := trace.side.get("recording_costs")) is None:
            raise NotApplicable("the cost of this profiler is not known")
        by_kind = np.zeros((len(Kind), 2), np.int16)
        by_kind[costs["kind"]] = costs[["ns", "ns_with_arguments"]].to_numpy()
        ns = by_kind[trace.kind, (trace.signature >= 0).view(np.int8)] * ~trace.grafted
        return cls(report.cached(Host.of), np.append(ns, np.int16(0)))

    def shares(self, segments: slice) -> Floats:
        """How much of each segment is the profiler's. Half of an event's cost falls just inside
        its start, and half just after its end.
        """
        host = self.host
        first, stop, _ = segments.indices(len(host.row) - 1)
        row, before = host.row[first:stop], gather(host.row, np.arange(first - 1, stop - 1))
        # A segment begins where its own event does, or else where one inside that has ended.
        cost = self.ns[np.maximum(row, before)] / 2
        length = np.diff(host.edges[first : stop + 1])
        shares: Floats = np.minimum(cost / length, _MOST_OF_A_SEGMENT)
        return shares
