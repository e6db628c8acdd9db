"""The dependency graph of a run.

Each stream and each thread is a chain of nodes. A stream's nodes are the ends of its events. A
thread's are the moments at which it launches, or goes on after a wait; what lies between them is
host work. One last node is the end of the window.

An edge has a lag: the time from its source until its target can begin. The edge that a node was
seen to wait for keeps the lag that was measured. The others never showed theirs, and get the
trace's usual one.
"""

from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np

from tracelens_bottlenecks.calls import made_at
from tracelens_bottlenecks.host import Axis, Host
from tracelens_bottlenecks.streams import Streams
from tracelens_bottlenecks.threads import Threads, has_launches
from tracelens_bottlenecks.waits import Waits
from tracelens_core import Kind, Report, intervals
from tracelens_core.arrays import Ints, Mask, gather, sort_order
from tracelens_core.engine.cropping import HOLES
from tracelens_core.intervals import Intervals


class EdgeKind(IntEnum):
    """What an edge between chains stands for."""

    LAUNCH = 0
    STREAM_WAIT = 1
    SYNC = 2
    HANDOVER = 3
    FINISH = 4


class HostNodeKind(IntEnum):
    """The kinds of host node, in the order that they take when they coincide."""

    RETURNS = 0
    WAKES_ANOTHER = 1
    IS_WOKEN = 2
    LAUNCHES = 3
    FINISHES = 4


class Edges(NamedTuple):
    source: Ints
    target: Ints
    kind: Ints
    call: Ints  # the row of the call that waits, for a sync; else -1


class Graph(NamedTuple):
    """The nodes are the entries of Streams, then the host's, then the window's end."""

    chain: Ints
    rank: Ints  # a topological order
    time: Ints  # as measured, from the start of the window
    work: Ints  # an event's duration, or the host work since the node before
    order_lag: Ints  # of the edge from the node before
    place: Ints  # of each host node
    waiting: Intervals  # the places at which threads wait, and so do no work
    edges: Edges  # those between chains
    lag: Ints
    held_by: Ints  # the edge that each node was seen to wait for, or -1 for the node before

    @classmethod
    def of(cls, report: Report) -> Self:
        if not has_launches(report):
            raise report.trace.lacks("launches")
        streams = report.cached(Streams.of)
        axis, (begin, end) = report.cached(Host.of).axis, report.trace.window
        place, waiting, moment, edges = _host_nodes(report)
        thread, clock = axis.thread(place), axis.time(place)
        events, size = len(streams), len(streams) + len(place)

        chain = np.concatenate([streams.lane, len(streams.bounds) + thread, [-1]])
        # Ordering by issue rather than by start keeps the graph acyclic whatever the clocks say.
        issue = np.append(streams.issued, clock)
        kind = np.append(np.full(events, len(HostNodeKind)), moment)
        rank = np.full(size + 1, size)
        rank[sort_order(issue, kind, np.append(streams.end, clock))] = np.arange(size)
        edges = Edges(*(column[rank[edges.source] < rank[edges.target]] for column in edges))

        time = np.concatenate([streams.end, clock, [end]]) - begin
        since = previous_places(axis, place, begin)
        idle = _holes(report, waiting)
        waiting = intervals.merge(*map(np.concatenate, zip(waiting, idle, strict=True)))
        host_work = place - since - intervals.covered(waiting, since, place)
        work = np.concatenate([streams.end - streams.start, host_work, [0]])
        order_lag, lag, held_by = _lags(streams, chain, time, work, edges)
        order_lag[events:-1] -= np.minimum(
            intervals.covered(idle, since, place), order_lag[events:-1].clip(0)
        )
        return cls(chain, rank, time, work, order_lag, place, waiting, edges, lag, held_by)


def _holes(report: Report, waiting: Intervals) -> Intervals:
    """The places between steps that were joined, at which no thread has anything to do."""
    holes, axis = report.trace.side.get(HOLES), report.cached(Host.of).axis
    if holes is None:
        return Intervals(waiting.start[:0], waiting.end[:0])
    threads = report.cached(Threads.of).active[:, None]
    start = holes["start"].to_numpy()
    ends = (
        axis.place(threads, time).ravel() for time in (start, start + holes["duration"].to_numpy())
    )
    return intervals.subtract(intervals.merge(*ends), waiting)


def previous_places(axis: Axis, place: Ints, window_start: int) -> Ints:
    """Where the work before each host node begins."""
    begin = axis.place(axis.thread(place), np.full(len(place), window_start))
    since: Ints = np.maximum(begin, np.append(0, place[:-1]))
    return since


def _edges(kind: EdgeKind, source: Ints, target: Ints, call: Ints | None = None) -> Edges:
    unknown = np.full(len(source), -1)
    return Edges(source, target, np.full(len(source), kind), unknown if call is None else call)


def _host_nodes(report: Report) -> tuple[Ints, Intervals, Ints, Edges]:
    """The host nodes' places, where threads wait, each node's kind, and all the cross edges."""
    trace, host = report.trace, report.cached(Host.of)
    streams, threads = report.cached(Streams.of), report.cached(Threads.of)
    waits, axis = report.cached(Waits.of), host.axis

    def in_window(place: Ints) -> Ints:
        return axis.place(axis.thread(place), axis.time(place).clip(trace.window[0]))

    calls, which, blocked, returns = _blocked_calls(report)
    awaited, began, went_on = waits.unrecorded
    blocked = np.append(blocked, began)
    returns = np.append(
        returns, np.minimum(axis.place(threads.main, streams.end[awaited]), went_on)
    )
    waiting = intervals.merge(
        in_window(np.append(blocked, threads.asleep)), in_window(np.append(returns, threads.woken))
    )

    def before_waiting(place: Ints) -> Ints:
        """A thread that waits has got no further than where the wait began."""
        place = in_window(place)
        wait = np.searchsorted(waiting.start, place) - 1
        return np.where(place < gather(waiting.end, wait), gather(waiting.start, wait), place)

    leads = streams.leads
    launches = axis.place(trace.thread[streams.launch[leads]], streams.handed[leads])
    groups = (  # in the order of HostNodeKind
        in_window(returns),
        before_waiting(threads.waker),
        in_window(threads.woken),
        before_waiting(launches),
        before_waiting(_last_places(report)),
    )
    place, sizes = np.concatenate(groups), [len(group) for group in groups]
    order = sort_order(place)
    node = np.empty_like(order)
    node[order] = len(streams) + np.arange(len(order))
    returned, waker, woken, launched, finished = np.split(node, np.cumsum(sizes)[:-1])
    lasts = np.append(streams.bounds[1:] - 1, finished)
    parts = (
        _edges(EdgeKind.LAUNCH, launched, leads),
        _edges(EdgeKind.STREAM_WAIT, *waits.of_events),
        _edges(EdgeKind.SYNC, waits.of_calls.event, returned[which], calls[which]),
        _edges(EdgeKind.SYNC, awaited, returned[len(calls) :]),
        _edges(EdgeKind.HANDOVER, waker, woken),
        _edges(EdgeKind.FINISH, lasts, np.full(len(lasts), len(streams) + len(place))),
    )
    edges = Edges(*map(np.concatenate, zip(*parts, strict=True)))
    return place[order], waiting, np.repeat(list(HostNodeKind), sizes)[order], edges


def _blocked_calls(report: Report) -> tuple[Ints, Ints, Ints, Ints]:
    """The calls that wait, each link's position among them, and the places of their waits.

    The rest of such a call, before the wait or after it, is host work.
    """
    trace, streams = report.trace, report.cached(Streams.of)
    axis, (event, waiter) = report.cached(Host.of).axis, report.cached(Waits.of).of_calls
    calls, which = np.unique(waiter, return_inverse=True)
    start = trace.start[calls]
    end = start + trace.duration[calls]
    made = made_at(trace, calls)
    freed = made.copy()
    np.maximum.at(freed, which, np.maximum(streams.end[event], streams.issued[event] + 1))
    freed = np.minimum(freed, end)
    # A launch still has its usual work to do, however long it waits.
    is_launch = np.isin(calls, streams.launch)
    own = np.where(is_launch, np.maximum(streams.call_ns - (end - freed), 0), 0)
    blocked = np.clip(start + own, made, freed)
    copies = streams.launch[event] == waiter
    blocked[which[copies]] = streams.handed[event[copies]]
    thread = trace.thread[calls]
    return calls, which, axis.place(thread, blocked), axis.place(thread, freed)


def _last_places(report: Report) -> Ints:
    """Where each active thread ends the last of the steps, else ops, that make the window."""
    trace, host = report.trace, report.cached(Host.of)
    rows = trace.steps if len(trace.steps) else np.flatnonzero(trace.kind == Kind.OP)
    rows = rows[np.isin(trace.thread[rows], report.cached(Threads.of).active)]
    last = np.full(int(trace.thread.max()) + 1, -1)
    np.maximum.at(last, trace.thread[rows], host.places(rows)[1])
    last = last[last >= 0]
    ended: Ints = host.axis.place(
        host.axis.thread(last), host.axis.time(last).clip(max=trace.window[1])
    )
    return ended


def _lags(
    streams: Streams, chain: Ints, time: Ints, work: Ints, edges: Edges
) -> tuple[Ints, Ints, Ints]:
    """The lags of the edges along the chains and across them, and the edge that held each node."""
    count = len(chain)
    on_device: Mask = np.arange(count) < len(streams)
    is_head = np.diff(chain, prepend=-2) != 0
    order_slack = time - work - np.where(is_head, 0, np.roll(time, 1))
    order_usual = np.where(on_device & ~is_head, streams.gap_ns, 0)
    slack = (time - np.where(on_device, work, 0))[edges.target] - time[edges.source]
    usual = np.select(
        [edges.kind == EdgeKind.LAUNCH, edges.kind == EdgeKind.STREAM_WAIT],
        [streams.latency_ns, streams.gap_ns],
    )

    target = np.append(np.arange(count), edges.target)
    slack, usual = np.append(order_slack, slack), np.append(order_usual, usual)
    # The start of the window holds a stream, or the window's end, only if nothing else does.
    last_resort = np.append(is_head & (on_device | (chain < 0)), np.zeros(len(edges.kind), bool))
    by_node = sort_order(target, last_resort.view(np.int8), slack - usual)
    tightest = by_node[np.diff(target[by_node], prepend=-1) != 0]
    lag = np.minimum(slack, usual)
    lag[tightest] = slack[tightest]
    return lag[:count], lag[count:], np.maximum(tightest - count, -1)
