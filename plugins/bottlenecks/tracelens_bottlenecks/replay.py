"""Running the dependency graph again, with other durations."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracelens_bottlenecks import codes
from tracelens_bottlenecks.graph import Graph, previous_places
from tracelens_bottlenecks.host import Host, nested
from tracelens_bottlenecks.solver import Solver
from tracelens_bottlenecks.streams import Streams
from tracelens_bottlenecks.waits import Waits
from tracelens_core import Report, intervals
from tracelens_core.arrays import Floats, Ints, Mask, gather
from tracelens_core.intervals import Intervals

Saved = Callable[[slice], NDArray[Any]]


class Replay:
    """Reach it as `report.cached(Replay)`. Results are the window's length in µs."""

    def __init__(self, report: Report) -> None:
        self._trace, self._graph = report.trace, report.cached(Graph.of)
        self._host, self._streams = report.cached(Host.of), report.cached(Streams.of)
        self._within = None if report.within.all() else report.within
        graph = self._graph
        self._solver = Solver(graph.chain, graph.rank, graph.edges.source, graph.edges.target)
        codes.INFERRED_WAITS.record(
            report.diagnostics,
            count=report.cached(Waits.of).inferred,
            remedy=report.trace.capture_hints.get("syncs", ""),
        )

    def predict(self, factors: Floats) -> float:
        """As the `predict` hook asks: with a factor for each row of the trace."""
        trace, host, of_events = self._trace, self._host, factors[self._streams.row]
        changed = (factors != 1) & ~trace.on_device
        if not changed.any():
            return self.run(of_events)
        # Time outside every event changes only as far as all the host's events do.
        own = nested(trace)
        least, most = factors.min(where=own, initial=np.inf), factors.max(where=own, initial=0)
        spans = host.within(changed)

        def saved(segments: slice) -> Floats:
            shares: Floats = 1 - factors[host.row[segments]]
            outside = np.flatnonzero(host.row[segments] < 0)
            span = spans.at(segments.start + outside)
            shares[outside] = 1 - gather(factors, span, np.clip(1.0, least, most))
            return shares

        return self.run(of_events, saved)

    def run(
        self,
        events: Floats | None = None,
        saved: Saved | None = None,
        freed: Mask | None = None,
    ) -> float:
        """`events` has a factor for each entry of Streams, and `saved` gives the share that goes
        of some segments of Host. The calls marked in `freed` no longer wait for the device.
        """
        graph, count = self._graph, len(self._streams)
        target, work = graph.edges.target, graph.work.astype(np.float64)
        kept = np.ones(len(work))
        if self._within is not None:
            events, saved, freed = self._only_within(self._within, events, saved, freed)
        if events is not None:
            work[:count] *= events
            kept[:count] = events > 0  # an event that is gone takes its lags with it
        if saved is not None:
            node, bounds = self._host_work
            times = self._host.elapsed(bounds, saved)
            work[count:-1] -= np.bincount(node, times[1::2] - times[::2], len(graph.place))
        weight = graph.lag * kept[target] + np.where(target < count, work[target], 0)
        if freed is not None:
            weight[gather(freed, graph.edges.call, False)] = -np.inf
        return max(self._solver.last_time(graph.order_lag * kept + work, weight), 0) / 1e3

    def _only_within(
        self, within: Mask, events: Floats | None, saved: Saved | None, freed: Mask | None
    ) -> tuple[Floats | None, Saved | None, Mask | None]:
        """A change applies only to what `--within` names."""

        def saved_within(segments: slice) -> NDArray[Any]:
            shares: NDArray[Any] = gather(within, self._host.row[segments], False)
            return shares * saved(segments) if saved else shares

        return (
            None if events is None else np.where(within[self._streams.row], events, 1),
            saved and saved_within,
            None if freed is None else freed & within,
        )

    @cached_property
    def _host_work(self) -> tuple[Ints, Ints]:
        """The stretches of host work: the node that each leads up to, and each's start and end."""
        place = self._graph.place
        since = previous_places(self._host.axis, place, self._trace.window[0])
        working = intervals.subtract(Intervals(since, place), self._graph.waiting)
        return np.searchsorted(place, working.end), np.column_stack(working).ravel()
