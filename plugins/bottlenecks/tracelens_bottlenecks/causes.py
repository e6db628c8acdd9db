"""Why the host was not launching, for each of its segments."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Self

import numpy as np

from tracelens_bottlenecks.calls import CallKinds, Sync, named_among
from tracelens_bottlenecks.hooks import Cause
from tracelens_bottlenecks.host import Host, Stepwise, nested
from tracelens_bottlenecks.labels import label_codes
from tracelens_bottlenecks.streams import Streams
from tracelens_bottlenecks.threads import Threads
from tracelens_core import Kind, Report
from tracelens_core.arrays import Floats, Ints, Mask, gather, group_rows, ranges, sort_order
from tracelens_core.model import activities
from tracelens_core.model.activities import SLOW_CALL_NS
from tracelens_core.model.vocabulary import IdleCause, StallKind

WORDS = {
    IdleCause.HOST_OVERHEAD: "Python or dispatch overhead",
    IdleCause.DATA_LOADING: "data loading or preprocessing",
    IdleCause.DRIVER_CALL: "slow driver call",
    IdleCause.BLOCKING_SYNC: "blocking sync",
    IdleCause.ALLOCATION: "allocation",
    IdleCause.COMPILATION: "compilation",
    IdleCause.STREAM_WAIT: "waiting on another stream",
    IdleCause.LAUNCH_LATENCY: "launch latency",
    IdleCause.UNKNOWN: "unknown",
    IdleCause.GARBAGE_COLLECTION: "garbage collection",
    IdleCause.CHECKPOINT: "saving a checkpoint",
    IdleCause.STALL: "a stall",
    IdleCause.HOST_CODE: "host code that launches nothing",
}

# A cause's number, in columns. Those of other plugins follow.
NUMBER = {cause: number for number, cause in enumerate(IdleCause)}

# Short stretches between events are the interpreter at work. Of a long one, nothing is known.
_UNRECORDED_NS = 5_000_000
# Dispatching an op takes tens of µs. So much Python between two launches is doing something else.
_NO_DISPATCH_NS = 2_000_000


class Causes(NamedTuple):
    words: dict[str, str]  # by code, in the order of their numbers
    cause: Ints  # the number, for each segment of Host
    within: Stepwise  # the row of the event that gave the cause away, or -1

    @classmethod
    def of(cls, report: Report) -> Self:
        trace, tree, host = report.trace, report.tree, report.cached(Host.of)
        words = {cause.value: WORDS[cause] for cause in IdleCause}
        # The strongest evidence so far, by row. The one more row serves segments outside events.
        strength = np.zeros(len(trace) + 1, np.int8)
        within = np.full(len(trace) + 1, -1, np.int32)
        is_nested, annotations, numbers = nested(trace), {}, [NUMBER[IdleCause.HOST_OVERHEAD]]
        for plugin, one in reversed(report.pipeline.collect("bottlenecks_causes", report=report)):
            with report.pipeline.on_behalf_of(plugin, f"mark the cause {one.code}"):
                tops = np.flatnonzero(tree.outermost(one.events & is_nested))
                top, rows = ranges(tops, tree.stop[tops])
                strength[rows], within[rows] = len(numbers), tops[top]
                if (one.events & (trace.kind == Kind.ANNOTATION)).any():
                    annotations[len(numbers)] = host.within(one.events)
                words.setdefault(one.code, one.words)
                numbers.append(list(words).index(one.code))
        strength, within = strength[host.row], within[host.row]
        for value, spans in annotations.items():
            found = spans.spread(len(strength))
            wins = (found >= 0) & (strength < value)
            strength[wins], within[wins] = value, found[wins]
        cause = np.array(numbers, np.int8)[strength]
        long = host.long_segments(_UNRECORDED_NS)
        long = long[(host.row[long] < 0) & (within[long] < 0)]
        # A range that holds little else says what the host did.
        around = gather(trace.duration, host.within(trace.kind == Kind.ANNOTATION).at(long), -1)
        is_named = (around > 0) & (around < 2 * (host.edges[long + 1] - host.edges[long]))
        cause[long[~is_named]] = NUMBER[IdleCause.UNKNOWN]
        cause[_between_launches(report, cause == NUMBER[IdleCause.HOST_OVERHEAD])] = NUMBER[
            IdleCause.HOST_CODE
        ]
        first = np.flatnonzero(np.append(True, within[1:] != within[:-1]))
        return cls(words, cause, Stepwise(first, within[first]))

    def saving(self, factors: Mapping[str, float]) -> Callable[[slice], Floats]:
        """The share of each segment that goes, given a factor for some causes."""
        shares = np.array([1.0 - factors.get(code, 1) for code in self.words])
        return lambda segments: shares.take(self.cause[segments])


def _between_launches(report: Report, is_overhead: Mask) -> Ints:
    """The main thread's segments of overhead, where much of it comes with no launch at all."""
    trace, host, streams = report.trace, report.cached(Host.of), report.cached(Streams.of)
    launches = np.sort(trace.start[streams.launch[streams.launch >= 0]]).clip(*trace.window)
    times = np.concatenate([trace.window[:1], launches, trace.window[1:]])
    places = host.axis.place(report.cached(Threads.of).main, times)
    points = host.points(places)
    long = np.flatnonzero(host.between(points, is_overhead.__getitem__) >= _NO_DISPATCH_NS)
    _, segments = ranges(points.segment[long], np.searchsorted(host.edges, places[long + 1]))
    return segments[is_overhead[segments]]


def _compiles(name: str) -> bool:
    return bool(activities.COMPILATION.search(name) or activities.AUTOTUNING.search(name))


def _returning_late(report: Report, syncs: Ints) -> Ints:
    """Those that go on for long after all devices have finished. They wait for the driver."""
    trace, streams = report.trace, report.cached(Streams.of)
    syncs = syncs[trace.duration[syncs] >= SLOW_CALL_NS]
    if not len(syncs):
        return syncs
    end, order = trace.end[syncs], sort_order(streams.start)
    begun = np.searchsorted(streams.start[order], end) - 1
    # Before the first event, a sync may wait for work that was not recorded.
    finished = gather(np.maximum.accumulate(streams.end[order]), begun, trace.end.max())
    late: Ints = syncs[end - finished >= SLOW_CALL_NS]
    return late


def known_causes(report: Report) -> list[Cause]:
    trace, kinds = report.trace, report.cached(CallKinds.of)
    streams = report.cached(Streams.of)
    slow = kinds.is_call & (trace.duration >= SLOW_CALL_NS)

    blocking = (kinds.sync != Sync.NONE) & ~kinds.frees
    late = _returning_late(report, np.flatnonzero(blocking))
    blocking[late], slow[late] = False, True
    blocking[streams.launch[streams.blocks]] = True
    callers = report.tree.parent[blocking]
    callers = callers[gather(trace.kind, callers) == Kind.OP]
    # An op that does nothing else, such as `.item()`, is all sync; a marker range is not.
    blocking[callers[~holds(report, Kind.KERNEL, callers)]] = True

    # The first launch of a kernel loads its code, and may have to compile it.
    by_time = sort_order(streams.start)
    firsts = by_time[group_rows(trace.name[streams.row[by_time]])[1]]
    firsts = streams.launch[firsts[trace.kind[streams.row[firsts]] == Kind.KERNEL]]
    firsts = firsts[firsts >= 0]
    on_host = np.flatnonzero(~trace.on_device)
    compiles = named_among(trace, on_host, _compiles)
    compiles[firsts[slow[firsts] & (report.tree.stop[firsts] == firsts + 2)]] = True

    data = np.flatnonzero(named_among(trace, on_host, activities.handles_data))
    handles_data = np.zeros(len(trace), bool)
    handles_data[data] = label_codes(trace, "module", data) < 0
    stalls = report["stalls"]
    stalls = stalls[(stalls["kind"] == StallKind.LONG_CALL) & stalls["uid"].notna()]
    stalled = np.isin(trace.uid, stalls["uid"].to_numpy(np.int64))
    evidence = {
        IdleCause.GARBAGE_COLLECTION: named_among(
            trace, on_host, activities.GARBAGE_COLLECTION.search
        ),
        IdleCause.CHECKPOINT: named_among(trace, on_host, activities.CHECKPOINT.search),
        IdleCause.COMPILATION: compiles,
        IdleCause.ALLOCATION: named_among(
            trace, np.flatnonzero(kinds.is_call), activities.ALLOCATION.search
        ),
        IdleCause.BLOCKING_SYNC: blocking,
        IdleCause.DRIVER_CALL: slow,
        IdleCause.DATA_LOADING: handles_data,
        IdleCause.STALL: stalled,
    }
    return [Cause(cause.value, WORDS[cause], events) for cause, events in evidence.items()]


def holds(report: Report, kind: Kind, rows: Ints) -> Mask:
    """Whether each row has an event of this kind below it."""
    found = np.flatnonzero(report.trace.kind == kind)
    result: Mask = np.searchsorted(found, report.tree.stop[rows]) > np.searchsorted(found, rows)
    return result
