"""System findings about data on its way: copies to and from the host, and communication."""

from collections.abc import Iterator

import attrs
import numpy as np

from tracelens_advisor import finding, wording
from tracelens_advisor.finding import Finding
from tracelens_advisor.workload import labels, predicted_gain, timeline_us, transfers
from tracelens_core import Report, Role, intervals
from tracelens_core.arrays import Ints, gather, totals_by
from tracelens_core.text import format_time

COMMUNICATION = "exposed_communication"
MAX_EXPOSED_PCT = 5
_MAX_COPIES = 10
_MIN_OVERLAP, _MIN_COMMUNICATION_US = 0.7, 100


def findings(report: Report) -> Iterator[Finding]:
    trace, timelines, time_us = report.trace, report.work.timelines, timeline_us(report)
    for direction, rows in report.cached(transfers).items():
        exposed_ns = 0
        for device, timeline in timelines.items():
            here = rows[trace.device[rows] == device]
            running = intervals.merge(trace.start[here], trace.start[here] + trace.duration[here])
            exposed_ns += intervals.intersect(running, timeline.exposed_copy).length
        own_us, exposed_us = (
            ns / 1e3 / len(timelines) for ns in (trace.duration[rows].sum(), exposed_ns)
        )
        if found := copies(direction, own_us, exposed_us, time_us["total_time"], len(rows)):
            yield _located(report, found, rows)
    names = ("exposed_comm_time", "total_comm_time", "total_time")
    if found := communication(*(time_us[name] for name in names)):
        events = report.work.events
        yield _located(report, found, events.index.to_numpy()[events["role"] == Role.COMMUNICATION])


def copies(
    kind: str, all_us: float, exposed_us: float, total_us: float, count: int | None = None
) -> Finding | None:
    share = 100 * all_us / total_us
    is_long, are_many = bool(share > MAX_EXPOSED_PCT), (count or 0) > _MAX_COPIES
    if not (is_long or are_many):
        return None
    calls = f" in {wording.counted(count, 'call')}" if count else ""
    return Finding(
        tier=finding.SYSTEM,
        category=f"{kind}_copies",
        title=f"{'Slow' if is_long else 'Frequent'} {kind.replace('_', '-')} copies",
        evidence=f"They take {format_time(all_us)}{calls}, and no kernel runs during "
        f"{format_time(exposed_us)} of that.",
        cause="The link to the host is far slower than the GPU's memory, and each copy has a "
        "fixed cost.",
        action="Keep the data on the GPU, or copy it in fewer pieces from pinned memory. A "
        "stream of their own lets compute hide them.",
        time_us=exposed_us,
        saving_us=exposed_us,
        measures=(
            ("Share of GPU time", f"{share:.2f}%", is_long),
            ("Copies", f"{count or ''}", are_many),
        ),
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
        action="Overlap collectives with compute, or send less. Tune prefetching and bucket "
        "sizes, and analyse all ranks together to rule out a straggler.",
        time_us=exposed_us,
        saving_us=exposed_us,
        measures=(
            ("Exposed communication", f"{share:.2f}%", is_exposed),
            ("Overlap with compute", f"{overlap:.2f}", is_serial),
        ),
    )


def _located(report: Report, found: Finding, rows: Ints) -> Finding:
    """With the gain were these events gone, and the code and op that most of their time is from."""
    trace, events = report.trace, report.work.events
    factors = np.ones(len(trace))
    factors[rows] = 0
    ops = events["op"].to_numpy()[np.searchsorted(events.index.to_numpy(), rows)]
    op, frame = (
        next(iter(totals_by(texts, trace.duration[rows])), None)
        for texts in (
            gather(trace.names, gather(trace.name, ops), None),
            labels(report, "frame", rows),
        )
    )
    gain = predicted_gain(report, factors)
    return attrs.evolve(found, op=op, place=wording.place(frame), predicted_gain_pct=gain)
