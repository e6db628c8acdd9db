"""System findings about launching: its overhead, and the syncs that keep the host from running
ahead, or the step from being captured.
"""

from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from tracelens_advisor import evidence, remedies
from tracelens_advisor.change import LIKELY, LOW, Change, Left
from tracelens_advisor.finding import Finding
from tracelens_advisor.remedies import Remedy
from tracelens_advisor.rules.idle import MIN_HOST_GAIN_PCT, Gaps, generates_tokens, short_kernels
from tracelens_advisor.rules.system import is_worth_listing, system_finding
from tracelens_advisor.setting import Setting
from tracelens_advisor.workload import transfers
from tracelens_core import Kind, Report
from tracelens_core.arrays import Ints, gather
from tracelens_core.engine.copies import waiting_calls
from tracelens_core.engine.syncs import framework_syncs
from tracelens_core.model import activities
from tracelens_core.model.vocabulary import CopyDirection, IdleCause

OVERHEAD, SYNC = "launch_overhead", "blocking_sync"
# A graph leaves its own launch, and the loop around it. If only parts can be captured, half stays.
_LEFT_BY_A_GRAPH: Left = (0.6, 0.2, 0)
_LEFT_BY_FUSING: Left = (0.9, 0.65, 0.3)
# A read-back with this share of its step's launches on either side lies inside the step.
_INSIDE = 0.2
_MANY_NEW_SHAPES = 0.2


def findings(report: Report, setting: Setting, causes: Sequence[Finding]) -> Iterator[Finding]:
    """`causes` are the findings about what else the host does while the GPU is idle."""
    if "idle_attribution" not in report:
        return
    copies = report.cached(transfers).get(CopyDirection.DEVICE_TO_HOST, np.empty(0, np.int64))
    waits = waiting_calls(report.trace, report.tree, copies)
    waits = waits[(waits >= 0).any(axis=1)]
    sync, overhead = _sync(report, waits), _overhead(report, setting)
    if overhead and not is_worth_listing(report, overhead, MIN_HOST_GAIN_PCT):
        overhead = None
    inside = _count_inside(report, waits.max(axis=1))
    if (
        sync
        and overhead
        and overhead.remedy == remedies.CAPTURE
        and 2 * inside >= evidence.steps(report)
    ):
        blockers = evidence.count_each(report, inside, "read-back")
        yield attrs.evolve(
            sync,
            evidence=(
                f"{sync.evidence} Graph capture needs this fix first: {blockers} would fall "
                "inside the graph."
            ),
        )
        words = f"{overhead.evidence} Its gain comes on top of removing the read-backs."
        yield attrs.evolve(overhead, needs=SYNC, evidence=words).rated(report, sync.change)
        return
    # Without its sync the host runs ahead, which only hides such a fault. That should go first.
    root = max(causes, key=lambda cause: cause.time_us, default=None)
    if sync and sync.gain and root and root.gain and 2 * root.gain.likely > sync.gain.likely:
        words = f"{sync.evidence} Its gain comes on top of the fix for: {root.title}."
        sync = attrs.evolve(sync, needs=root.fix_code, evidence=words).rated(report, root.change)
    if sync and is_worth_listing(report, sync, MIN_HOST_GAIN_PCT):
        yield sync
    if overhead:
        yield overhead


def _overhead(report: Report, setting: Setting) -> Finding | None:
    gaps = Gaps.of(report, IdleCause.HOST_OVERHEAD, IdleCause.LAUNCH_LATENCY)
    if not gaps.time_us:
        return None
    remedy = _against_overhead(report, setting)
    left = _LEFT_BY_A_GRAPH if remedy == remedies.CAPTURE else _LEFT_BY_FUSING
    words, measures = short_kernels(report)
    found = system_finding(
        report,
        OVERHEAD,
        "Launch overhead",
        gaps.time_us,
        evidence=f"{gaps.words(report)} {words}",
        cause="The GPU runs out of queued work while the host is in Python and dispatch.",
        remedy=remedy,
        change=Change(causes=((IdleCause.HOST_OVERHEAD, left),)),
        place=gaps.place("frame"),
    ).rated(report)
    found = attrs.evolve(found, measures=found.measures + measures)
    verdict = report.get("verdict")
    if found.gain is None or verdict is None or not (cost := verdict["profiler_pct"].iloc[0]) > 0:
        return found
    if "unprofiled_step_us" in verdict and verdict["unprofiled_step_us"].notna().any():
        return found  # the cost was measured, and the replay has left it out
    # The profiler's cost goes with the dispatch, but a run without the profiler never paid it.
    low = max(100 * (1 - (100 - found.gain.low) / (100 - cost)), 0)
    return attrs.evolve(found, gain=found.gain._replace(low=round(low, 2)))


def _against_overhead(report: Report, setting: Setting) -> Remedy:
    if (
        gather(report.trace.graph_launches, report.work.events["launch"].to_numpy(), False).mean()
        > 0.5
    ):
        return remedies.BEYOND_GRAPHS
    if setting.is_cuda is False or _shapes_vary(report):
        return remedies.FEWER_KERNELS
    return remedies.CAPTURE


def _shapes_vary(report: Report) -> bool:
    """Whether most of the later steps call ops with many arguments that no earlier one had."""
    trace, ops = report.trace, np.unique(report.work.events["op"])
    ops = ops[(ops >= 0) & (trace.signature[ops] >= 0)]
    shapes = np.unique([repr(one.dims) for one in trace.signatures], return_inverse=True)[1]
    step, shape = report.steps.at(trace.start[ops]), shapes[trace.signature[ops]]
    first = np.full(len(shapes), len(report.steps))
    np.minimum.at(first, shape, step)
    later = step > 0
    return bool(later.any() and np.mean(first[shape[later]] == step[later]) > _MANY_NEW_SHAPES)


def _sync(report: Report, read_backs: Ints) -> Finding | None:
    """`read_backs` has the calls that wait for each, as `waiting_calls` gives them."""
    trace, reading = report.trace, read_backs[read_backs >= 0]
    explicit = np.union1d(
        evidence.named(report, activities.ANY_SYNC.search, Kind.RUNTIME),
        np.flatnonzero(framework_syncs(trace, report.tree) & report.within),
    )
    of_copies = waiting_calls(trace, report.tree, np.flatnonzero(trace.kind == Kind.MEMCPY))
    # The profiler itself ends with a sync.
    last_launch = gather(trace.start, report.work.events["launch"].to_numpy()).max()
    explicit = explicit[~np.isin(explicit, of_copies) & (trace.start[explicit] < last_launch)]
    kinds = [
        (reading, len(read_backs), "read-back", remedies.KEEP_ON_DEVICE),
        (explicit, len(explicit), "explicit sync", remedies.DROP_SYNC),
    ]
    if not (kinds := [kind for kind in kinds if kind[1]]):
        return None
    calls = np.concatenate([kind[0] for kind in kinds])
    worst, _, _, remedy = max(kinds, key=lambda kind: trace.duration[kind[0]].sum())
    counts = " and ".join(evidence.count_each(report, count, noun) for _, count, noun, _ in kinds)
    held_us = evidence.host_us(report, calls)
    # If it goes badly, only the half that hold the host up least can be removed.
    easy = calls[np.argsort(trace.duration[calls], kind="stable")[: len(calls) // 2]]
    idle_us = Gaps.of(report, IdleCause.BLOCKING_SYNC).time_us
    place = evidence.place(report, worst)
    if remedy == remedies.KEEP_ON_DEVICE:
        remedy = _for_read_backs(report, worst)
    return system_finding(
        report,
        SYNC,
        "A blocking sync",
        idle_us,
        evidence=f"The host waits in {counts}, for {evidence.time_each(report, held_us)}.",
        cause="While the host waits for a result, it queues no further work.",
        remedy=remedies.SCHEDULE_AHEAD if generates_tokens(report) else remedy,
        change=Change(scaled=((calls, (1, 1, 0)),), unblocked=((easy, LOW), (calls, LIKELY))),
        place=place,
    ).rated(report)


def _for_read_backs(report: Report, calls: Ints) -> Remedy:
    op = report.trace.names[
        report.trace.name[report.tree.parent[calls[report.trace.duration[calls].argmax()]]]
    ]
    if "scalar" in op:
        return remedies.KEEP_ON_DEVICE
    return remedies.KEEP_SIZES_ON_DEVICE if "copy" in op else remedies.FIX_THE_SHAPE


def _count_inside(report: Report, calls: Ints) -> int:
    """A read-back at either end of a step, such as of the loss, can stay outside a graph."""
    launch = report.work.events["launch"].to_numpy()
    launched, edges = np.sort(report.trace.start[launch[launch >= 0]]), report.steps.host_edges
    time = report.trace.start[calls]
    step = np.searchsorted(edges[1:-1], time, side="right")
    first, own, stop = (
        np.searchsorted(launched, at) for at in (edges[step], time, edges[step + 1])
    )
    return int(
        np.sum(np.minimum(own - first, stop - own - 1) >= np.maximum(_INSIDE * (stop - first), 1))
    )
