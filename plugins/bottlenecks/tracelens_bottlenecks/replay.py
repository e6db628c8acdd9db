"""Running the dependency graph again, with other durations."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tracelens_bottlenecks import codes
from tracelens_bottlenecks.graph import Graph
from tracelens_bottlenecks.host import Host, Points, nested
from tracelens_bottlenecks.host_nodes import previous_places
from tracelens_bottlenecks.recording_cost import Measurement, RecordingCost
from tracelens_bottlenecks.solver import Solver
from tracelens_bottlenecks.streams import Streams
from tracelens_bottlenecks.threads import Threads
from tracelens_bottlenecks.waits import Waits
from tracelens_core import Kind, NotApplicable, Report, Role, intervals
from tracelens_core.arrays import Floats, Ints, Mask, gather
from tracelens_core.engine.shared_tables import MUCH_IDLE_PCT
from tracelens_core.engine.stalls import OVERHEAD
from tracelens_core.intervals import Intervals
from tracelens_core.model.activities import SLOW_CALL_NS

Saved = Callable[[slice], NDArray[Any]]
_HALF = 0.5


class Gains(NamedTuple):
    """What each resource, were it twice as fast, would save: in % of the span."""

    host: float
    kernels: float
    communication: float
    copies: float


class Replay:
    """Reach it as `report.cached(Replay)`. Results are the window's length in µs.

    Where the profiler's own cost was measured, or is what holds the GPU up, a change is replayed
    without that cost. Its result is then scaled to the recorded window, so that it is the gain
    which carries over.
    """

    def __init__(self, report: Report) -> None:
        self._trace, self._graph = report.trace, report.cached(Graph.of)
        self._host, self._streams = report.cached(Host.of), report.cached(Streams.of)
        self._within = None if report.within.all() else report.within
        self._main = report.cached(Threads.of).main
        self._step_starts, self._step_ends = report.steps.host_start, report.steps.host_end
        # Whether the host had queued whole steps by the time that earlier work was done.
        whole = report._recorded.steps
        self.ran_from_a_backlog = bool(np.sum(whole.host_start < whole._queued_until) > 1)
        self._known_gains: dict[bool, Gains] = {}
        self._known_lengths: dict[bool, float] = {}
        graph = self._graph
        self._solver = Solver(
            graph.chain,
            graph.rank,
            graph.edges.source,
            graph.edges.target,
            np.array([len(graph.chain) - 1]),
        )
        self.recorded_us = (report.trace.window[1] - report.trace.window[0]) / 1e3
        busy = np.mean([timeline.busy.length for timeline in report.work.timelines.values()])
        self._busy_us = float(busy) / 1e3
        self._cost: Saved | None = None
        self.measured: Measurement | None = None
        with suppress(NotApplicable):
            cost = report.cached(RecordingCost.of)
            self._cost = cost.fitted(lambda one: self._length(None, one.shares, None)).shares
            self.measured = cost.measured
        codes.INFERRED_WAITS.record(
            report.diagnostics,
            count=report.cached(Waits.of).inferred,
            remedy=report.trace.capture_hints.get("syncs", ""),
        )

    def predict(
        self, factors: Floats, more: Saved | None = None, freed: Mask | None = None
    ) -> float:
        """With a factor for each row of the trace. The rest is as for `run`."""
        return self.run(factors[self._streams.row], _both(self._saved_by(factors), more), freed)

    def work_with(self, factors: Floats) -> Floats:
        """The work of each node of the graph, with a factor for each row of the trace."""
        events, saved = factors[self._streams.row], self._saved_by(factors)
        if self._within is not None:
            return self._work(*self._only_within(self._within, events, saved, None)[:2])
        return self._work(events, saved)

    def _saved_by(self, factors: Floats) -> Saved | None:
        trace, host = self._trace, self._host
        changed = (factors != 1) & ~trace.on_device
        if not changed.any():
            return None
        # Time outside every event changes only as far as all the host's events do.
        own = nested(trace)
        of_all = 1.0
        if own.any() and not (own & ~changed).any():
            of_all = np.clip(1.0, factors[own].min(), factors[own].max())
        spans = host.within(changed)

        def saved(segments: slice) -> Floats:
            shares: Floats = 1 - factors.take(host.row[segments])
            outside = np.flatnonzero(host.row[segments] < 0)
            span = spans.at(segments.start + outside)
            shares[outside] = 1 - gather(factors, span, of_all)
            return shares

        return saved

    def run(
        self, events: Floats | None = None, saved: Saved | None = None, freed: Mask | None = None
    ) -> float:
        """`events` has a factor for each entry of Streams, and `saved` gives the share that goes
        of some segments of Host. The calls marked in `freed` no longer wait for the device.
        """
        if self._within is not None:
            events, saved, freed = self._only_within(self._within, events, saved, freed)
        unchanged = self._unchanged(self._left_out)
        changed = self._length(events, _both(self._left_out, saved), freed)
        return changed * self.recorded_us / unchanged if unchanged else changed

    @cached_property
    def profiler_us(self) -> float | None:
        """How much shorter the window is without the profiler's host time. None if not known."""
        return self._cost and self._unchanged(None) - self._unchanged(self._cost)

    @cached_property
    def profiler_holds_the_gpu_up(self) -> bool:
        """Whether the run is host-bound as recorded, and would not be without the profiler."""
        return (
            self._cost is not None
            and self._is_host_bound(None)
            and not self._is_host_bound(self._cost)
        )

    @property
    def error_pct(self) -> float:
        return 100 * (self._unchanged(None) / self.recorded_us - 1) if self.recorded_us else 0

    @property
    def is_host_bound(self) -> bool:
        return self._is_host_bound(self._left_out)

    @property
    def gains(self) -> Gains:
        """Of the whole run, whatever `--within` names."""
        return self._gains(self._left_out)

    @property
    def _left_out(self) -> Saved | None:
        return self._cost if self.measured or self.profiler_holds_the_gpu_up else None

    def _is_host_bound(self, cost: Saved | None) -> bool:
        """The GPU is often idle, and a faster host would gain more than anything on the GPU."""
        if self._busy_us > (1 - MUCH_IDLE_PCT / 100) * self._unchanged(cost):
            return False
        return self._gains(cost).host > max(self._gains(cost)[1:])

    def _gains(self, cost: Saved | None) -> Gains:
        def gain(events: Floats | None, saved: Saved | None) -> float:
            length = self._length(events, _both(cost, saved), None)
            return max(100 * (1 - length / (self._unchanged(cost) or np.inf)), 0)

        if (known := self._known_gains.get(cost is None)) is None:
            roles = (np.where(self._streams.role == role, _HALF, 1) for role in Role)
            on_device = (gain(one, None) if (one < 1).any() else 0.0 for one in roles)
            halved = gain(None, lambda segments: np.full(len(self._host.row[segments]), _HALF))
            known = self._known_gains[cost is None] = Gains(halved, *on_device)
        return known

    def _unchanged(self, cost: Saved | None) -> float:
        if (cost is None) not in self._known_lengths:
            self._known_lengths[cost is None] = self._length(None, cost, None)
        return self._known_lengths[cost is None]

    def _work(self, events: Floats | None, saved: Saved | None) -> Floats:
        work, count = self._graph.work.astype(np.float64), len(self._streams)
        if events is not None:
            work[:count] *= events
        if saved is not None:
            node, bounds = self._host_work
            times = self._host.between(bounds, saved)[::2]
            work[count:-1] -= np.bincount(node, times, len(self._graph.place))
        return work

    def _length(self, events: Floats | None, saved: Saved | None, freed: Mask | None) -> float:
        graph, count = self._graph, len(self._streams)
        target, work = graph.edges.target, self._work(events, saved)
        kept = np.ones(len(work))
        if events is not None:
            kept[:count] = events > 0  # an event that is gone takes its lags with it
        weight = graph.lag * kept[target] + work[target] * (target < count)
        if freed is not None:
            weight[gather(freed, graph.edges.call, False)] = -np.inf
        length = max(float(self._solver.times(graph.order_lag * kept + work, weight)[0]), 0)
        return max(length, self._host_floor(work, saved)) / 1e3

    def _host_floor(self, work: Floats, saved: Saved | None) -> float:
        """The main thread's work for these steps, with what it did before the window began. In the
        long run it has no such head start, however fast the device becomes.
        """
        early = self._head_start
        if not early.length:
            return 0
        own = self._main_nodes
        floor = early.length + work[own].sum()
        if saved is not None:
            floor -= self._saved_early(saved)
        if self.ran_from_a_backlog:
            return float(floor)
        # Over one step, what the host did early may be no part of every step. Nor is the profiler.
        recorded = early.length + self._graph.work[own].sum()
        unprofiled = 1 if self._cost is None or self.measured else 1 - self._early_profiler_share
        return float(floor * min(1e3 * self.recorded_us / recorded, unprofiled))

    @cached_property
    def _main_nodes(self) -> Ints:
        axis, place = self._host.axis, self._graph.place
        # What follows the last step, such as stopping the profiler, is no part of it.
        in_steps = axis.time(place) <= max(self._step_ends, default=self._trace.window[1])
        return len(self._streams) + np.flatnonzero((axis.thread(place) == self._main) & in_steps)

    def _saved_early(self, saved: Saved) -> float:
        bounds = self._host.points(np.column_stack(self._head_start).ravel())
        return float(self._host.between(bounds, saved)[::2].sum())

    @cached_property
    def _early_profiler_share(self) -> float:
        return self._saved_early(self._cost) / self._head_start.length if self._cost else 0

    @cached_property
    def _head_start(self) -> Intervals:
        """The places at which the main thread worked for the first step before the window."""
        trace, host = self._trace, self._host
        # Once its last step is over, a host that is far ahead does nothing for these steps.
        last = min(trace.window[0], max(self._step_ends, default=trace.window[0]))
        ends = np.array([[self._step_starts.min(initial=last)], [last]])
        early = intervals.merge(*host.axis.place(self._main, ends))
        if (own := trace.side.get(OVERHEAD)) is not None:  # such as a request for a buffer
            times = np.stack([own["start"], own["start"] + own["duration"]])
            early = intervals.subtract(early, intervals.merge(*host.axis.place(self._main, times)))
        waits = np.flatnonzero((trace.kind == Kind.RUNTIME) & (trace.duration >= SLOW_CALL_NS))
        return intervals.subtract(early, intervals.merge(*host.places(waits)))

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
    def _host_work(self) -> tuple[Ints, Points]:
        """The stretches of host work: the node that each leads up to, and each's start and end."""
        place = self._graph.place
        since = previous_places(self._host.axis, place, self._trace.window[0])
        working = intervals.subtract(Intervals(since, place), self._graph.waiting)
        bounds = self._host.points(np.column_stack(working).ravel())
        return np.searchsorted(place, working.end), bounds


def _both(first: Saved | None, second: Saved | None) -> Saved | None:
    """The second takes its share of what the first leaves."""
    if first is None or second is None:
        return first or second
    return lambda segments: 1 - (1 - first(segments)) * (1 - 1.0 * second(segments))
