"""Idle time for which there is no fix, only a place to look."""

import attrs

from tracelens_advisor import evidence, finding, remedies
from tracelens_advisor.finding import Finding
from tracelens_advisor.rules.idle import UNEXPLAINED, UNEXPLAINED_CAUSES, Gaps, short_kernels
from tracelens_core import Kind, Report
from tracelens_core.arrays import totals_by
from tracelens_core.engine.shared_tables import MUCH_IDLE_PCT
from tracelens_core.model.vocabulary import IdleCause
from tracelens_core.text import format_time


def unknown_idle(report: Report) -> Finding | None:
    if has_causes := "idle_attribution" in report:
        idle_us = Gaps.of(report, *UNEXPLAINED_CAUSES).time_us
        has_stacks = (report.trace.kind == Kind.FRAME).any()
        hint = "see idle_attribution." if has_stacks else "record host events with Python stacks."
    else:
        idle_us = float(report["devices"]["idle_us"].mean())
        hint = "install the bottlenecks plugin."
    if not (found := unexplained(idle_us, evidence.window_us(report), hint)):
        return None
    if has_causes and (better := _held_elsewhere(report, found) or _in_the_driver(report, found)):
        return better
    words, measures = short_kernels(report)
    return attrs.evolve(
        found, evidence=f"{found.evidence} {words}", measures=found.measures + measures
    )


def _held_elsewhere(report: Report, found: Finding) -> Finding | None:
    """A GPU that has work queued and runs none is not waiting for the host. Processes that share
    a GPU take turns of some milliseconds, and the trace shows only this one's.
    """
    unknown = Gaps.of(report, IdleCause.UNKNOWN).table
    by_launch = totals_by(unknown["within"], unknown["idle_us"])
    if 2 * (late_us := sum(by_launch.values()) / len(report.work.timelines)) < found.time_us:
        return None
    cost_us = late_us
    words = f"Work is launched, and none runs, for {evidence.time_each(report, late_us)}."
    # While the host goes on launching, a late start costs nothing.
    if (verdict := report.get("verdict")) is not None and "unexplained_pct" in verdict:
        waits_pct = verdict["unexplained_pct"].iloc[0]
        cost_us = min(late_us, waits_pct / 100 * evidence.window_us(report))
        words += f" Of that, {evidence.time_each(report, cost_us)} holds the run up."
    return attrs.evolve(
        found,
        title="The GPU does not start its queued work",
        evidence=words,
        cause="Something that the trace does not show holds the GPU.",
        action="Look for other processes on this GPU (nvidia-smi or amd-smi). If there are none, "
        "it waits for work that the trace lacks.",
        effort=remedies.SETTING,
        time_us=cost_us,
        saving_us=cost_us,
    )


def _in_the_driver(report: Report, found: Finding) -> Finding | None:
    calls = Gaps.of(report, IdleCause.DRIVER_CALL)
    if 2 * calls.time_us < found.time_us:
        return None
    led = f", led by {name}" if (name := calls.place("within", "op")) else ""
    return attrs.evolve(
        found,
        title="The GPU waits for the driver",
        evidence=f"For {evidence.time_each(report, calls.time_us)} the host is in slow driver "
        f"calls{led}.",
        cause="The trace does not show why they are slow.",
        action="Record later in the run, since most such calls are start-up. If they stay, sample "
        "the host's native stacks (perf, or py-spy --native).",
    )


def unexplained(idle_us: float, window_us: float, hint: str) -> Finding | None:
    if 100 * idle_us <= MUCH_IDLE_PCT * window_us:
        return None
    share = f"{format_time(idle_us)}, {100 * idle_us / window_us:.1f}% of the time"
    return Finding(
        tier=finding.SYSTEM,
        category=UNEXPLAINED,
        title="The GPU is often idle",
        evidence=f"No cause is known for {share}.",
        cause="No work is queued for it.",
        action=f"Find out what the host does meanwhile: {hint}",
        effort=remedies.REWORK,
        time_us=idle_us,
        saving_us=idle_us,
        measures=(("Idle time", share, True),),
    )
