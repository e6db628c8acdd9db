"""System findings about data on its way: copies to and from the host, and communication."""

import re
from collections.abc import Iterator

import attrs
import numpy as np

from tracelens_advisor import evidence, finding, remedies, wording
from tracelens_advisor.change import LIKELY, Change, Left
from tracelens_advisor.finding import Finding
from tracelens_advisor.rules.system import is_worth_listing, system_finding
from tracelens_advisor.workload import labels, timeline_us, transfers
from tracelens_core import Device, Kind, Report, Role, intervals
from tracelens_core.arrays import Floats, Ints, gather, lookup, totals_by
from tracelens_core.engine.copies import waiting_calls
from tracelens_core.engine.steps import follows_in_step
from tracelens_core.model import activities
from tracelens_core.model.names import is_migration, is_pageable
from tracelens_core.model.vocabulary import CopyDirection
from tracelens_core.text import format_time

COMMUNICATION = "exposed_communication"
MAX_EXPOSED_PCT = 5
_MAX_COPIES = 10
_MIN_OVERLAP, _MIN_COMMUNICATION_US = 0.7, 100
# Much of what is exposed has nothing to overlap with, or is a wait for another rank.
LEFT_BY_OVERLAP: Left = (1, 0.75, 0.2)
_LEFT_BY_A_STREAM: Left = (0.8, 0.3, 0)
_LINK = "The link to the host is far slower than the GPU's memory."
# What 16 lanes of PCIe 3, 4 and 5 deliver, by the compute capability that came with each.
_LINK_GBPS = {7: 12, 8: 24, 9: 48}
_COPY_LATENCY_NS, _SMALL_COPY_NS = 2_000, 10_000
_ALL_REDUCE = re.compile(r"c10d::allreduce_$")
# A model has hundreds of parameters, and a few dozen buckets. A bucket of 25 MB takes this long.
_MANY_COLLECTIVES, _BUCKET_NS, _NEARLY_ALL = 50, 500_000, 0.9


def findings(report: Report) -> Iterator[Finding]:
    for direction, rows in report.cached(transfers).items():
        if len(rows := rows[~report.trace.named(is_migration, rows)]) and (
            found := _copies(report, direction, rows)
        ):
            yield found
    time_us, events = timeline_us(report), report.work.events
    rows = events.index.to_numpy()[events["role"] == Role.COMMUNICATION]
    if bucketing := _bucketing(report, rows):
        yield bucketing
    elif found := communication(
        *(time_us[n] for n in ("exposed_comm_time", "total_comm_time", "total_time"))
    ):
        change = Change(scaled=((rows, LEFT_BY_OVERLAP),))
        yield _located(report, attrs.evolve(found, change=change), rows)


def migrations(report: Report, idle_us: float) -> Finding | None:
    """Handling the faults, which is not recorded, takes longer than moving the pages."""
    rows = evidence.named(report, is_migration, Kind.MEMCPY)
    time_us = evidence.gpu_us(report, rows)
    found = system_finding(
        report,
        "page_migrations",
        "Unified memory migrates pages",
        time_us + idle_us,
        evidence=(
            f"The run makes {evidence.count_each(report, len(rows), 'migration')}, which take "
            f"{evidence.time_each(report, time_us)}."
        ),
        cause="Each first touch of a page from the other side faults, and waits for the page.",
        remedy=remedies.PREFETCH_PAGES,
    )
    return found if len(rows) and is_worth_listing(report, found) else None


def _copies(report: Report, direction: str, rows: Ints) -> Finding | None:
    trace, timelines, exposed_ns = report.trace, report.work.timelines, 0
    for device, timeline in timelines.items():
        here = rows[trace.device[rows] == device]
        running = intervals.merge(trace.start[here], trace.start[here] + trace.duration[here])
        exposed_ns += intervals.intersect(running, timeline.exposed_copy).length
    times = evidence.gpu_us(report, rows), exposed_ns / 1e3 / len(timelines)
    total_us, count = timeline_us(report)["total_time"], round(len(rows) / evidence.steps(report))
    is_small = (
        np.median(trace.duration[rows]) < _SMALL_COPY_NS
        and trace.duration[rows].max() < 10 * _SMALL_COPY_NS
    )
    if direction == CopyDirection.DEVICE_TO_HOST:
        # Waiting for them is another rule's. This one is about the time that they take.
        found = None if is_small else copies(direction, *times, total_us)
        change = Change(scaled=((rows, _LEFT_BY_A_STREAM),))
        return found and _located(report, attrs.evolve(found, change=change), rows)

    waits = waiting_calls(trace, report.tree, rows)
    pageable = rows[trace.named(is_pageable, rows)]
    unblocked = ((waits[waits >= 0], LIKELY),)
    if len(pageable):
        kind, remedy = "from pageable memory", remedies.MAKE_ON_DEVICE if is_small else remedies.PIN
        left = _left_by_pinning(report, pageable)
        change = Change(scaled=((pageable, np.stack([left, left, 0 * left])),), unblocked=unblocked)
    else:
        kind, remedy = "that compute does not hide", remedies.COPY_ASIDE
        change, simpler = (
            Change(((rows, _LEFT_BY_A_STREAM),), (), unblocked),
            Change(unblocked=unblocked),
        )
        if 2 * (simpler.saved_pct(report, LIKELY) or 0) > (change.saved_pct(report, LIKELY) or 0):
            kind, remedy, change = "that block the host", remedies.UNBLOCK, simpler
    held_us = evidence.host_us(report, waits[waits >= 0])
    held = f", and the host waits in them for {evidence.time_each(report, held_us)}" * bool(held_us)
    found = system_finding(
        report,
        f"{direction}_copies",
        f"Uploads {kind}",
        times[1],
        evidence=(
            f"The run makes {evidence.count_each(report, len(rows), 'upload')}. They take "
            f"{evidence.time_each(report, times[0])}{held}."
        ),
        cause="A blocking upload waits for all work before it, so the host cannot run ahead."
        if held_us
        else _LINK,
        remedy=remedy,
        fix_code="copy_overlap" if remedy == remedies.COPY_ASIDE else f"{direction}_copies",
        change=change,
        measures=_copy_measures(times[0], total_us, count),
    )
    found = _located(report, found, rows)
    return found if is_worth_listing(report, found) else None


def _left_by_pinning(report: Report, rows: Ints) -> Floats:
    """A pinned copy runs at the link's speed. Without its size, it is taken to halve."""
    trace, size = report.trace, np.full(len(rows), np.nan)
    if (sizes := trace.side.get("copies")) is not None:
        size = gather(
            sizes["bytes"].to_numpy(float), lookup(sizes["uid"].to_numpy(), trace.uid[rows]), np.nan
        )
    major = max((one.capability or (0, 0))[0] for one in (Device(), *trace.devices.values()))
    link = _LINK_GBPS.get(min(major, max(_LINK_GBPS)), min(_LINK_GBPS.values()))
    left = (size / link + _COPY_LATENCY_NS) / np.maximum(trace.duration[rows], 1)
    return np.where(np.isnan(left), 0.5, left.clip(max=1))


def _bucketing(report: Report, collectives: Ints) -> Finding | None:
    """Many small all-reduces, none of them in the forward pass, as tensor parallelism's are."""
    trace = report.trace
    calls = evidence.named(report, _ALL_REDUCE.match, Kind.OP)
    if len(calls) < _MANY_COLLECTIVES * evidence.steps(report) or not len(collectives):
        return None
    backward = evidence.named(report, activities.BACKWARD.match, Kind.OP)
    is_gradient = follows_in_step(report.steps, trace.start[calls], trace.start[backward])
    on_host, kernels = evidence.inside(report, calls)
    kernels = np.intersect1d(kernels, collectives)
    if (
        is_gradient.mean() < _NEARLY_ALL
        or not len(kernels)
        or np.median(trace.duration[kernels]) > _BUCKET_NS
    ):
        return None
    times, host_us = timeline_us(report), trace.duration[calls].sum() / 1e3
    hidden = 1 - times["exposed_comm_time"] / (times["total_comm_time"] or 1)
    found = system_finding(
        report,
        "gradient_bucketing",
        "Gradients are reduced one by one",
        times["exposed_comm_time"],
        evidence=(
            f"The run makes {evidence.count_each(report, len(calls), 'all-reduce')}. They take "
            f"{evidence.time_each(report, evidence.gpu_us(report, kernels))}, of which compute "
            f"hides {hidden:.0%}, and launching them takes the host "
            f"{evidence.time_each(report, host_us)}."
        ),
        cause="Each collective has a fixed cost, on the host and between the ranks.",
        remedy=remedies.BUCKET,
        change=Change(scaled=((on_host, (0.3, 0.08, 0.02)), (kernels, (0.7, 0.3, 0.05)))),
    )
    return _located(report, found, kernels)


def copies(kind: str, all_us: float, exposed_us: float, total_us: float) -> Finding | None:
    if 100 * all_us <= MAX_EXPOSED_PCT * total_us:
        return None
    return Finding(
        tier=finding.SYSTEM,
        category=f"{kind}_copies",
        title=f"Slow {kind.replace('_', '-')} copies",
        evidence=(
            f"They take {format_time(all_us)}, and no kernel runs during "
            f"{format_time(exposed_us)} of that."
        ),
        cause=_LINK,
        remedy=remedies.COPY_ASIDE,
        time_us=exposed_us,
        saving_us=exposed_us,
        measures=_copy_measures(all_us, total_us, None),
    )


def _copy_measures(
    all_us: float, total_us: float, count: int | None
) -> tuple[tuple[str, str, bool], ...]:
    share = 100 * all_us / total_us
    return (
        ("Share of GPU time", f"{share:.2f}%", bool(share > MAX_EXPOSED_PCT)),
        ("Copies", f"{count or ''}", (count or 0) > _MAX_COPIES),
    )


def communication(exposed_us: float, all_us: float, total_us: float) -> Finding | None:
    if not all_us:
        return None
    share, overlap = 100 * exposed_us / total_us, 1 - exposed_us / all_us
    is_exposed = bool(share > MAX_EXPOSED_PCT)
    is_serial = bool(overlap < _MIN_OVERLAP and all_us >= _MIN_COMMUNICATION_US)
    if not (is_exposed or is_serial):
        return None
    return Finding(
        tier=finding.SYSTEM,
        category=COMMUNICATION,
        title="Exposed communication",
        evidence=f"Collectives run alone for {format_time(exposed_us)}, {share:.1f}% of GPU time. "
        f"Compute hides {overlap:.0%} of them.",
        cause="Compute waits for them. Their time includes any wait for a slower rank.",
        remedy=remedies.OVERLAP,
        time_us=exposed_us,
        saving_us=exposed_us,
        measures=(
            ("Exposed communication", f"{share:.2f}%", is_exposed),
            ("Overlap with compute", f"{overlap:.2f}", is_serial),
        ),
    )


def _located(report: Report, found: Finding, rows: Ints) -> Finding:
    """With its gain, and the code and op that most of these events' time is from."""
    trace, events = report.trace, report.work.events
    ops = events["op"].reindex(rows, fill_value=-1).to_numpy()
    op, frame = (
        next(iter(totals_by(texts, trace.duration[rows])), None)
        for texts in (
            gather(trace.names, gather(trace.name, ops), None),
            labels(report, "frame", rows),
        )
    )
    return attrs.evolve(found, op=op, place=wording.place(frame)).rated(report)
