"""System findings about the host: why the GPU has nothing to do."""

from collections.abc import Iterator
from typing import NamedTuple

import attrs
import numpy as np

from tracelens_advisor import finding
from tracelens_advisor.columns import Columns, take
from tracelens_advisor.finding import Finding
from tracelens_advisor.setting import Setting
from tracelens_advisor.workload import labels
from tracelens_core import Kind, Report, RunOptions
from tracelens_core.arrays import gather, totals_by
from tracelens_core.text import format_time, short_frame

UNEXPLAINED = "idle"
MAX_IDLE_PCT = 15
_MIN_CAUSE_PCT = 5
_OVERHEAD, _SYNC = "launch_overhead", "blocking_sync"
# A sync is the root of another cause's idle time if removing it recovers this share of that.
_ROOT_SHARE = 0.9
_BEYOND_GRAPHS = "Graphs are in use: move the work between replays into them, or enlarge the batch."
_IN_A_SERVER = (
    "Have the server schedule the next step while this one runs (async or overlap scheduling). "
    "It must read each step's tokens, but need not wait for them."
)
_WITHOUT_GRAPHS = "Launch fewer, larger kernels: fuse or compile the step, or enlarge the batch."


class _Rule(NamedTuple):
    category: str
    title: str
    causes: tuple[str, ...]  # as cause_code in idle_attribution
    question: str  # as question_code in what_if
    where: tuple[str, ...]  # the columns of idle_attribution that name the place, the best first
    reason: str
    action: str


_RULES = (
    _Rule(
        _OVERHEAD,
        "Launch overhead",
        ("host_overhead", "launch_latency"),
        "no_host_overhead",
        ("frame",),
        "The GPU runs out of queued work while the host is in Python and dispatch.",
        'Capture the step in a graph [PyTorch: mode="reduce-overhead"], or enlarge the batch.',
    ),
    _Rule(
        "input_preparation",
        "Slow data loading or preprocessing",
        ("data_loading",),
        "no_data_loading",
        ("within", "frame", "op"),
        "The next input is prepared only when the GPU already needs it.",
        "Prepare inputs ahead in workers [PyTorch: num_workers], or on the GPU.",
    ),
    _Rule(
        _SYNC,
        "A blocking sync",
        ("blocking_sync",),
        "no_blocking_copies",
        ("frame", "op", "within"),
        "While the host waits for a result or a copy, it queues no further work.",
        "Read results back less often [PyTorch: .item(), .cpu()]. Copy without blocking, from "
        "pinned memory.",
    ),
    _Rule(
        "allocation",
        "Slow memory allocation",
        ("allocation",),
        "no_allocation",
        ("frame", "op", "within"),
        "The driver's allocation calls are slow, and frees wait for the device.",
        "Keep shapes steady and reuse buffers [PyTorch: no empty_cache()].",
    ),
    _Rule(
        "compilation",
        "Compilation during the run",
        ("compilation",),
        "no_compilation",
        ("frame", "within", "op"),
        "Kernels are compiled or loaded inside the recorded window.",
        "Warm up before profiling. If it recurs, find out why [PyTorch: TORCH_LOGS=recompiles].",
    ),
)


def findings(report: Report, setting: Setting) -> Iterator[Finding]:
    trace, (window_us, idle_us) = report.trace, _window_and_idle_us(report)
    gaps = report.get("idle_attribution")
    found, hint = [], "install the bottlenecks plugin."
    if gaps is not None:
        columns = {str(name): column.to_numpy() for name, column in gaps.items()}
        idle_us = columns["idle_us"].sum() / len(report.work.timelines)  # less with --within
        found = _claimed_once(sorted(_by_cause(report, columns), key=lambda one: -one.time_us))
        has_stacks = (trace.kind == Kind.FRAME).any()
        hint = "see idle_attribution." if has_stacks else "record host events with Python stacks."
    if rest := unexplained(idle_us - sum(one.time_us for one in found), window_us, hint):
        found.append(rest)

    durations = trace.duration[trace.kind == Kind.KERNEL]
    short_us = report.pipeline.options(RunOptions).short_kernel_us
    kernels, short = len(durations), int((durations < short_us * 1e3).sum())
    counts = (
        ("Kernels", f"{kernels}", False),
        (f"Kernels under {short_us:g} µs", f"{short}", 2 * short > kernels),
    )
    launches = report.work.events["launch"].to_numpy()
    for one in found:
        action, evidence = one.action, one.evidence
        if one.category == _OVERHEAD and gather(trace.graph_launches, launches, False).mean() > 0.5:
            action = _BEYOND_GRAPHS
        elif one.category == _OVERHEAD and setting.is_cuda is False:
            action = _WITHOUT_GRAPHS
        elif one.category == _SYNC and _generates_tokens(report):
            action = _IN_A_SERVER
        if one.category in (_OVERHEAD, UNEXPLAINED):
            evidence += f" Kernels under {short_us:g} µs: {short:,} of {kernels:,}."
        yield attrs.evolve(one, action=action, evidence=evidence, measures=one.measures + counts)


def _generates_tokens(report: Report) -> bool:
    phases = report.get("inference_phases")
    return phases is not None and bool(phases["phase"].isin(["decode", "mixed"]).any())


def _window_and_idle_us(report: Report) -> tuple[float, float]:
    start, end = report.trace.window
    return (end - start) / 1e3, float(report["devices"]["idle_us"].to_numpy().mean())


def _by_cause(report: Report, gaps: Columns) -> Iterator[Finding]:
    (window_us, idle_us), gains = _window_and_idle_us(report), _gains(report)
    is_idle = 100 * idle_us > MAX_IDLE_PCT * window_us
    for rule in _RULES:
        own = take(gaps, np.isin(gaps["cause_code"], rule.causes))
        time_us, gain = own["idle_us"].sum() / len(report.work.timelines), gains.get(rule.question)
        is_large = is_idle and 100 * time_us >= _MIN_CAUSE_PCT * window_us
        # A sync costs little idle time itself, but keeps the host from running ahead.
        if time_us and (is_large or (gain or 0) >= _MIN_CAUSE_PCT):
            replayed = f" Replayed without it, the window is {gain:.1f}% shorter." if gain else ""
            yield Finding(
                tier=finding.SYSTEM,
                category=rule.category,
                title=rule.title,
                evidence=f"The GPU is idle during it for {_share(time_us, window_us)}.{replayed}",
                cause=rule.reason,
                action=rule.action,
                place=(rule.category == _SYNC and _longest_wait(report, own))
                or _place(own, rule.where),
                predicted_gain_pct=gain,
                time_us=time_us,
                saving_us=time_us,
                measures=(("Idle time of this cause", _share(time_us, window_us), True),),
            )


def _claimed_once(found: list[Finding]) -> list[Finding]:
    """Without its sync the host runs ahead, which hides the same idle time as another fix ends."""
    gains = {n: one.predicted_gain_pct for n, one in enumerate(found) if one.predicted_gain_pct}
    sync = next((n for n in gains if found[n].category == _SYNC), None)
    if sync is None or len(gains) < 2:
        return found
    other = max(gains.keys() - {sync}, key=gains.__getitem__)
    keeps, loses = (sync, other) if gains[sync] >= _ROOT_SHARE * gains[other] else (other, sync)
    found[loses] = attrs.evolve(
        found[loses],
        predicted_gain_pct=round(max(gains[loses] - gains[keeps], 0), 2),
        evidence=f"{found[loses].evidence} Its gain leaves out the idle time that it shares with "
        f'"{found[keeps].title}": either fix recovers that.',
    )
    return found


def _longest_wait(report: Report, gaps: Columns) -> str | None:
    """The line whose syncs hold the host longest. The GPU's idle time during them says little."""
    trace, parent = report.trace, report.tree.parent
    calls = np.flatnonzero((trace.kind == Kind.RUNTIME) & (parent >= 0))
    calls = calls[trace.named(set(gaps["op"]).__contains__, parent[calls])]
    frames = totals_by(labels(report, "frame", calls), trace.duration[calls])
    return next(map(short_frame, frames), None)


def unexplained(idle_us: float, window_us: float, hint: str) -> Finding | None:
    if 100 * idle_us <= MAX_IDLE_PCT * window_us:
        return None
    return Finding(
        tier=finding.SYSTEM,
        category=UNEXPLAINED,
        title="The GPU is often idle",
        evidence=f"No cause is known for {_share(idle_us, window_us)}.",
        cause="No work is queued for it.",
        action=f"Find out what the host does meanwhile: {hint}",
        time_us=idle_us,
        saving_us=idle_us,
        measures=(("Idle time", _share(idle_us, window_us), True),),
    )


def _share(time_us: float, window_us: float) -> str:
    return f"{format_time(time_us)}, {100 * time_us / window_us:.1f}% of the time"


def _gains(report: Report) -> dict[str, float]:
    if (answers := report.get("what_if")) is None:
        return {}
    pairs = zip(answers["question_code"], answers["gain_pct"], strict=True)
    return {question: round(max(gain, 0), 2) for question, gain in pairs}


def _place(gaps: Columns, columns: tuple[str, ...]) -> str | None:
    places = (place for name in columns for place in totals_by(gaps[name], gaps["idle_us"]))
    return next(map(short_frame, places), None)
