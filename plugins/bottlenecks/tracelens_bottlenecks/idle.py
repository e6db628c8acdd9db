"""`idle_attribution`: every gap on a device, by what the launching thread was doing during it."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tracelens_bottlenecks.causes import NUMBER, WORDS, Causes
from tracelens_bottlenecks.graph import EdgeKind, Graph
from tracelens_bottlenecks.host import Host
from tracelens_bottlenecks.labels import label_codes, label_texts, name_texts
from tracelens_bottlenecks.streams import Streams
from tracelens_bottlenecks.threads import Threads, has_launches
from tracelens_core import Column, Kind, NotApplicable, Report, Table, intervals
from tracelens_core.arrays import Interner, Ints, Mask, gather, group_rows, lookup, objects, ranges
from tracelens_core.intervals import Intervals
from tracelens_core.model.vocabulary import IdleCause
from tracelens_core.op_columns import DEVICE


class _Parts(NamedTuple):
    """Parts of gaps. After the first three columns comes what a part is blamed on, as ids."""

    ns: Ints
    gap: Ints
    row: Ints  # the event that shows the cause; where the host was in none, the gap's end
    cause: Ints
    op: Ints
    frame: Ints
    module: Ints
    within: Ints


class Blamed(NamedTuple):
    """One device's gaps, summed in the three ways that are asked for."""

    device: int
    gaps: Intervals
    by_blame: list[Ints]  # as `_totals` gives them
    by_gap: tuple[Ints, Ints]  # each gap's largest cause, and that cause's ns
    by_event: Ints  # three rows: an event, a cause, and their ns. Pairs may repeat


def blamed(report: Report) -> list[Blamed]:
    """Use through `report.cached`."""
    if not report.trace.is_run:
        raise NotApplicable("this is a simulator trace of one kernel")
    trace, found = report.trace, []
    window = Intervals(*np.array([trace.window]).T)
    for device, timeline in report.work.timelines.items():
        gaps, rows = (
            intervals.subtract(window, timeline.busy),
            np.flatnonzero(trace.device == device),
        )
        if has_launches(report):
            batches = _explained(report, device, gaps)
        else:
            batches = iter([_unknown(gaps, gather(rows, lookup(trace.start[rows], gaps.end)))])
        # It stands for the gap that nothing ends.
        last = rows[(trace.start[rows] + trace.duration[rows]).argmax()]
        by_gap = np.zeros((len(gaps.start), len(cause_words(report))), np.int64)
        by_event: list[Ints] = []
        by_blame = _totals(_noted(part, last, by_gap, by_event) for part in batches)
        largest = by_gap.argmax(axis=1), by_gap.max(axis=1)
        found.append(Blamed(device, gaps, by_blame, largest, np.concatenate(by_event, axis=1)))
    return found


def _noted(part: _Parts, last: int, by_gap: Ints, by_event: list[Ints]) -> _Parts:
    count = by_gap.shape[1]
    np.add.at(by_gap.ravel(), part.gap * count + part.cause, part.ns)
    row = np.where(part.row >= 0, part.row, last).astype(np.int64)
    which, pairs = pd.factorize(row * count + part.cause)
    by_event.append(
        np.stack([*np.divmod(pairs, count), np.bincount(which, part.ns).astype(np.int64)])
    )
    return part


def cause_words(report: Report) -> Mapping[Any, str]:
    """By code, in the order of the causes' numbers."""
    return report.cached(Causes.of).words if has_launches(report) else WORDS


def idle_attribution(report: Report) -> pd.DataFrame:
    trace, tables = report.trace, []
    for one in report.cached(blamed):
        device, (ns, *rest) = one.device, one.by_blame
        table = np.stack([np.full(len(ns), device), ns, *rest])
        tables.append(table[:, np.argsort(-ns, kind="stable")])
    devices, ns, count, cause, op, frame, module, within = np.concatenate(tables, axis=1)
    words = cause_words(report)
    return pd.DataFrame(
        {
            "device": devices,
            "cause": pd.Series(objects(words.values())[cause], dtype=object),
            "op": name_texts(trace, op),
            "frame": label_texts(trace, "frame", frame),
            "module": label_texts(trace, "module", module),
            "gaps": count,
            "idle_us": ns / 1e3,
            "within": name_texts(trace, within),
            "cause_code": pd.Series(objects(map(str, words))[cause], dtype=object),
        }
    )


def _totals(batches: Iterable[_Parts]) -> list[Ints]:
    """For each distinct blame: its length, its number of gaps, and its ids."""
    blames: Interner[tuple[int, ...]] = Interner()
    lengths, pairs = [], []
    for ns, gap, _, *blame in batches:
        kept = np.flatnonzero(ns > 0)
        number, first = group_rows(*(column[kept] for column in blame))
        ids = blames.ids(zip(*(column[kept[first]].tolist() for column in blame), strict=True))
        lengths.append((ids, np.bincount(number, ns[kept], len(ids)).astype(np.int64)))
        pairs.append(pd.unique((ids[number].astype(np.int64) << 32) + gap[kept]))
    total = np.zeros(len(blames), np.int64)
    for ids, ns in lengths:
        total[ids] += ns
    pair = np.concatenate(pairs)
    pair.sort()
    count = np.bincount(pair[np.diff(pair, prepend=-1) != 0] >> 32, minlength=len(blames))
    return [total, count, *np.array(list(blames), np.int64).reshape(-1, len(_Parts._fields) - 3).T]


def _unknown(gaps: Intervals, enders: Ints) -> _Parts:
    gap, none = np.arange(len(gaps.start)), np.full(len(gaps.start), -1)
    cause = np.full(len(gap), NUMBER[IdleCause.UNKNOWN])
    return _Parts(gaps.end - gaps.start, gap, enders, cause, none, none, none, none)


def _explained(report: Report, device: int, gaps: Intervals) -> Iterator[_Parts]:
    """The parts of the gaps. Until the next event is launched, a gap is the host's doing."""
    trace, streams = report.trace, report.cached(Streams.of)
    axis, main = report.cached(Host.of).axis, report.cached(Threads.of).main
    here = np.flatnonzero(streams.device == device)[::-1]
    shift = streams.shift[here[0]]
    event = gather(here, lookup(trace.start[streams.row[here]], gaps.end))
    launch = gather(streams.launch, event)
    start, end = gaps.start + shift, gaps.end + shift
    handed = np.select([event < 0, launch < 0], [end, start], streams.handed[event])
    handed = handed.clip(start, end)
    thread = np.where(launch >= 0, trace.thread[launch], main)
    # Places stop at the ends of the trace, which a shifted gap may pass: the rest is latency.
    first, last = axis.place(thread, start), axis.place(thread, handed)
    rest = end - start - (last - first)

    graph = report.cached(Graph.of)
    edge = gather(graph.held_by, event)
    awaited = gather(graph.edges.kind, edge) == EdgeKind.STREAM_WAIT
    awaited &= streams.is_prompt(here[:1], gather(graph.lag, edge))
    prompt = streams.is_prompt(here[:1], rest) & ((launch >= 0) | (streams.issued[event] < start))
    cause = np.select(
        [awaited, prompt],
        [NUMBER[IdleCause.STREAM_WAIT], NUMBER[IdleCause.LAUNCH_LATENCY]],
        NUMBER[IdleCause.UNKNOWN],
    )
    enders = gather(streams.row, event)
    for part in _on_host(report, first, last):
        yield part._replace(row=np.where(part.row >= 0, part.row, enders[part.gap]))
    yield _Parts(
        ns=rest * _is_within(report, enders),
        gap=np.arange(len(rest)),
        row=enders,
        cause=cause,
        op=gather(trace.name, report.tree._nearest_to(trace.kind == Kind.OP, launch)),
        frame=np.where(launch >= 0, _frames(report, launch, trace.start[launch]), -1),
        module=label_codes(trace, "module", launch),
        within=gather(trace.name, np.where(cause == NUMBER[IdleCause.UNKNOWN], launch, -1)),
    )


def _on_host(report: Report, start: Ints, end: Ints) -> Iterator[_Parts]:
    """`start` and `end` are places, one pair for each gap."""
    trace, host, causes = report.trace, report.cached(Host.of), report.cached(Causes.of)
    threads, axis, gap = report.cached(Threads.of), host.axis, np.arange(len(start))
    # A sleeping worker waits for the main thread, which may in turn wait for another worker.
    to_main = axis.thread(threads.waker) == threads.main
    for handovers in (to_main, ~to_main):
        gap, start, end = _follow(report, np.flatnonzero(handovers), gap, start, end)
    ops = report.tree.nearest(trace.kind == Kind.OP)
    annotations = host.within(trace.kind == Kind.ANNOTATION)
    for which, segment, length in host.pieces(start, end):
        row = host.row[segment]
        op = gather(ops, row)
        within = causes.within.at(segment)
        shown = np.select([within >= 0, gather(trace.kind, row) == Kind.RUNTIME], [within, op], row)
        op[op < 0] = annotations.at(segment[op < 0])
        yield _Parts(
            ns=length * _is_within(report, row),
            gap=gap[which],
            row=np.where(shown >= 0, shown, np.where(row >= 0, row, op)),
            cause=causes.cause[segment],
            op=gather(trace.name, op),
            frame=_frames(report, row, axis.time(np.maximum(host.edges[segment], start[which]))),
            module=label_codes(trace, "module", row),
            within=gather(trace.name, within),
        )


def _is_within(report: Report, rows: Ints) -> Mask:
    """Time outside every event belongs to the whole run, and to no part that `--within` names."""
    return gather(report.within, rows, report.within.all())


def _frames(report: Report, rows: Ints, time: Ints) -> Ints:
    """Where a worker has no stack, the main thread's at that time shows who set it going."""
    host, main = report.cached(Host.of), report.cached(Threads.of).main
    frame = label_codes(report.trace, "frame", rows)
    if "frame" not in report.trace.labels:
        return frame
    on_main = host.row[host.segment_at(host.axis.place(main, time[frame < 0]))]
    frame[frame < 0] = label_codes(report.trace, "frame", on_main)
    return frame


def _follow(
    report: Report, handovers: Ints, gap: Ints, start: Ints, end: Ints
) -> tuple[Ints, Ints, Ints]:
    """Move the parts of some spans in which their thread slept to the thread that woke it."""
    threads = report.cached(Threads.of)
    handovers = handovers[np.argsort(threads.woken[handovers], kind="stable")]
    woken = threads.woken[handovers]
    asleep = np.clip(threads.asleep[handovers], np.append([0], woken[:-1]), woken)
    cuts = np.concatenate([[0], np.column_stack([asleep, woken]).ravel(), [np.iinfo(np.int64).max]])
    which, part = ranges(np.searchsorted(cuts, start, "right") - 1, np.searchsorted(cuts, end))
    start, end = np.maximum(start[which], cuts[part]), np.minimum(end[which], cuts[part + 1])
    handover = gather(handovers, np.where(part % 2 == 1, part // 2, -1))
    move = gather(threads.waker - threads.woken, handover, 0)
    return gap[which], start + move, end + move


TABLE = Table(
    "idle_attribution",
    "Why each device was idle. Its rows add up to the window less the busy time.",
    (
        DEVICE,
        Column("cause", "", f"In words: {'; '.join(WORDS.values())}."),
        Column("op", "", "The op or annotation that the host was in; after a launch, its op."),
        Column("frame", "", "The nearest line of Python outside the framework."),
        Column("module", "", "The enclosing modules."),
        Column("gaps", "", "How many gaps have a part in this row."),
        Column("idle_us", "µs", "The length of those parts."),
        Column(
            "within",
            "",
            "The outermost function, range or call that shows the cause. For an unknown one, the "
            "launch, if that had been made.",
        ),
        Column(
            "cause_code", "", f"A stable name for the cause: {', '.join(IdleCause)}; or a plugin's."
        ),
    ),
    idle_attribution,
    preview=("cause_code", "op", "frame", "idle_us"),
)
