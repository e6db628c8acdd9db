"""`critical_path`: the chain of work and waits that sets the window's length."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from tracelens_bottlenecks import codes
from tracelens_bottlenecks.graph import EdgeKind, Graph
from tracelens_bottlenecks.host import Host
from tracelens_bottlenecks.options import BottleneckOptions
from tracelens_bottlenecks.streams import Streams
from tracelens_core import Column, Kind, NotApplicable, Report, Role, Table, intervals, suggestion
from tracelens_core.arrays import Ints, gather, lookup, ranges
from tracelens_core.base.diagnostics import MATERIAL_PCT
from tracelens_core.intervals import Intervals

HOST, LATENCY, GAP, UNEXPLAINED = "host", "launch latency", "kernel gap", "unexplained"
COMPUTE, COMMUNICATION, COPY = (role.name.lower() for role in Role)
KINDS = (COMPUTE, COMMUNICATION, COPY, HOST, LATENCY, GAP, UNEXPLAINED)  # roles keep their numbers
_BETWEEN_EVENTS = "(between recorded events)"


class Stretches(NamedTuple):
    """The path in order of time. A stretch has either an event or a thread, and the other is -1."""

    start: Ints
    end: Ints
    kind: Ints  # a position in KINDS
    event: Ints  # a position in Streams
    thread: Ints


def stretches(report: Report) -> Stretches:
    graph, streams = report.cached(Graph.of), report.cached(Streams.of)
    begin, finish = report.trace.window
    node = _walk(graph)
    # With negative lags a node may come before what it waited for; the later one keeps the time.
    end = begin + np.minimum.accumulate(graph.time[node][::-1])[::-1].clip(0)
    start = np.append(begin, end[:-1])
    is_event = node < len(streams)
    event = np.where(is_event, node, -1)
    runs = np.clip(gather(streams.start, event, begin), start, end)

    launched = gather(graph.edges.kind, graph.held_by[node]) == EdgeKind.LAUNCH
    delay = np.where(launched, KINDS.index(LATENCY), KINDS.index(GAP))
    delay[~streams.is_prompt(event, runs - start)] = KINDS.index(UNEXPLAINED)
    on_host = ~is_event & (node < len(graph.time) - 1)
    place = gather(graph.place, np.where(on_host, node - len(streams), -1))
    thread = np.where(on_host, report.cached(Host.of).axis.thread(place), -1)
    role = gather(streams.role, event, KINDS.index(UNEXPLAINED))
    # Each node is a wait, and then its work.
    waits = start, runs, delay, event, np.full(len(node), -1)
    works = runs, end, np.where(on_host, KINDS.index(HOST), role), event, thread
    kept = np.column_stack([runs > start, end > runs])
    path = Stretches(*(np.column_stack(pair)[kept] for pair in zip(waits, works, strict=True)))

    unexplained = (path.end - path.start)[path.kind == KINDS.index(UNEXPLAINED)]
    share = 100 * unexplained.sum() / ((finish - begin) or 1)
    if share >= MATERIAL_PCT:
        codes.UNEXPLAINED_WAITS.record(
            report.diagnostics,
            f"For {share:.0f}% of the window the run waits for something that the trace does not "
            "show. Predictions leave that time as it is.",
            len(unexplained),
            time_pct=float(share),
        )
    return path


def _walk(graph: Graph) -> Ints:
    """The nodes of the path. It is followed backwards, a whole run of one chain at a time."""
    enters = (graph.held_by >= 0) | (np.diff(graph.chain, prepend=-2) != 0)
    entry = np.maximum.accumulate(np.where(enters, np.arange(len(enters)), 0))
    came_from = gather(graph.edges.source, graph.held_by)
    lasts = [len(enters) - 1]
    while (earlier := came_from[entry[lasts[-1]]]) >= 0:
        lasts.append(earlier)
    last = np.array(lasts[::-1])
    return ranges(entry[last], last + 1)[1]


def _span(report: Report) -> Intervals:
    """The part of the window that `--critical-path-in` names; by default, all of it."""
    trace, wanted = report.trace, report.pipeline.options(BottleneckOptions).critical_path_in
    if wanted is None:
        return Intervals(*np.array([trace.window]).T)
    name, _, number = wanted.rpartition("@")
    if wanted in trace.names or not number.isdecimal():
        name, number = wanted, ""
    is_span = np.isin(trace.kind, (Kind.STEP, Kind.ANNOTATION, Kind.OP))
    rows = np.flatnonzero(is_span & trace.named(name.__eq__))
    rows = rows[np.argsort(trace.start[rows], kind="stable")]
    chosen = rows[int(number) - 1 : int(number)] if number else rows
    if not len(chosen):
        known = trace.names[np.unique(trace.name[trace.kind < Kind.FRAME])]
        remedy = f"It occurs {len(rows)} times." if len(rows) else suggestion(name, known)
        reason = f"no step, annotation or op is {wanted!r}"
        codes.NO_SUCH_SPAN.record(report.diagnostics, f"No critical path: {reason}.", remedy=remedy)
        raise NotApplicable(reason, remedy)
    return intervals.merge(trace.start[chosen], trace.start[chosen] + trace.duration[chosen])


def critical_path(report: Report) -> pd.DataFrame:
    trace, host, path = report.trace, report.cached(Host.of), report.cached(stretches)
    start, end = intervals.intersect(Intervals(path.start, path.end), _span(report))
    _, _, kind, event, thread = (column[np.searchsorted(path.end, end)] for column in path)
    on_host, is_whole = thread >= 0, report.within.all()
    # By kind and by name. The last column, or -1, is for no name.
    totals = np.zeros((len(KINDS), len(trace.names) + 1), np.int64)
    places = host.axis.place(thread, np.stack([start, end]))[:, on_host]
    for _, segment, length in host.pieces(*places):
        row = host.row[segment]
        length = length * gather(report.within, row, is_whole)
        np.add.at(totals[KINDS.index(HOST)], gather(trace.name, row), length)
    events = report.work.all_events
    speakers = np.where(events["has_own_op"], events["op"], events.index)
    row = gather(report.cached(Streams.of).row, event[~on_host])
    length = (end - start)[~on_host] * gather(report.within, row, is_whole)
    speaker = gather(speakers, lookup(events.index.to_numpy(), row))
    np.add.at(totals, (kind[~on_host], gather(trace.name, speaker)), length)

    kind, name = np.nonzero(totals)
    order = np.argsort(-totals[kind, name], kind="stable")
    kind, name = kind[order], name[order]
    ns = totals[kind, name]
    return pd.DataFrame(
        {
            "kind": np.array(KINDS, object)[kind],
            "name": pd.Series(np.append(trace.names, _BETWEEN_EVENTS)[name], dtype=object),
            "time_us": ns / 1e3,
            "share_pct": 100 * ns / (ns.sum() or 1),
        }
    )


TABLE = Table(
    "critical_path",
    "The chain of work and waits that sets the window's length. Its rows add up to the window.",
    (
        Column("kind", "", f"One of: {'; '.join(KINDS)}."),
        Column("name", "", "The innermost host event; or the op, else the kernel, on the device."),
        Column("time_us", "µs", "Its time on the path."),
        Column("share_pct", "%", "Its share of the path."),
    ),
    critical_path,
)
