"""The verdict: the judgement in a sentence, whose figures the screen also shows."""

import numpy as np
import pandas as pd

from tracelens_bottlenecks import critical_path, judgement
from tracelens_bottlenecks.causes import WORDS
from tracelens_bottlenecks.judgement import Aside, Facts, Ground
from tracelens_bottlenecks.kernel_limit import FEW_TOKENS, decode_batch
from tracelens_bottlenecks.replay import Gains
from tracelens_core import Column, NotApplicable, Report, Role, Table
from tracelens_core.model.vocabulary import Bound, IdleCause

_PATH = {
    "host": (critical_path.HOST, critical_path.LATENCY),
    "kernels": (critical_path.COMPUTE, critical_path.GAP),
    "communication": (critical_path.COMMUNICATION,),
    "copies": (critical_path.COPY,),
    "unexplained": (critical_path.UNEXPLAINED,),
}
_BAR = ("compute_pct", "exposed_comm_pct", "exposed_memcpy_pct", "idle_pct")
_ALONE = "(no launches are recorded, so this goes by the GPU's timeline alone)"


def verdict(report: Report) -> pd.DataFrame:
    if not report.trace.is_run:
        raise NotApplicable("this is a simulator trace of one kernel")
    facts = Facts.of(report)
    bound, reason = _worded(report, facts)
    if facts.busy[Role.COMMUNICATION] >= judgement.SOME_PCT and len(report.work.timelines) == 1:
        reason += ". Its communication time may be waiting for a peer: give all ranks' traces"
    replay = facts.replay
    gains = replay.gains if replay else Gains(*[np.nan] * len(Gains._fields))
    profiler_us, measured = (replay.profiler_us, replay.measured) if replay else (None, None)
    if measured:
        profiler_us = measured.share * facts.window_us
    row = {
        "bound": bound.value,
        "verdict": f"{bound}: {reason}.",
        **{f"{part}_pct": pct for part, pct in zip(_PATH, _path(report, facts), strict=True)},
        "decode_batch": decode_batch(report) or np.nan,
        **dict(zip(_BAR, (*facts.busy, facts.idle), strict=True)),
        **{f"faster_{part}_gain_pct": gain for part, gain in gains._asdict().items()},
        "profiler_pct": np.nan if profiler_us is None else 100 * profiler_us / facts.window_us,
        "reason": f"{reason}.",
        "unprofiled_step_us": measured.unprofiled_ns / 1e3 if measured else np.nan,
    }
    return pd.DataFrame([row])


def _path(report: Report, facts: Facts) -> list[float]:
    """The critical path's shares. Without launches, the timeline's stand for them."""
    if not facts.replay:
        return [facts.idle, *facts.busy, 0.0]
    path = report.cached(critical_path.stretches)
    sums = np.bincount(path.kind, path.end - path.start, len(critical_path.KINDS))
    by_kind = dict(zip(critical_path.KINDS, 100 * sums / (sums.sum() or 1), strict=True))
    return [sum(by_kind[kind] for kind in kinds) for kinds in _PATH.values()]


def _worded(report: Report, facts: Facts) -> tuple[Bound, str]:
    idle = f"the GPU is idle {facts.idle:.0f}% of the time"
    match judgement.ground(facts):
        case Ground.LOST_RECORDS:
            return Bound.UNCLEAR, "the profiler lost many GPU records, so the idle time may be work"
        case Ground.IDLE_TIMELINE:
            return Bound.HOST, f"{idle} {_ALONE}"
        case Ground.BUSY_TIMELINE:
            bound, reason = _of_the_gpu(report, facts)
            return bound, f"{reason} {_ALONE}"
        case Ground.UNKNOWN_WAIT:
            return Bound.UNCLEAR, (
                f"{idle}, mostly waiting for something that the trace does not show. "
                f"The rest is {_of_the_gpu(report, facts)[0]}"
            )
        case Ground.HOST_BEHIND_A_BACKLOG:
            return Bound.HOST, (
                "the host takes longer to launch a step than the GPU to run it, which work queued "
                "before recording hides here"
            )
        case Ground.HOST_IN_THE_WHOLE_RUN:
            return Bound.HOST, f"in the whole run, {idle}"
        case Ground.HOST:
            return Bound.HOST, f"{idle}, {_of_the_host(facts)}"
        case Ground.GPU:
            bound, reason = _of_the_gpu(report, facts)
            return bound, reason + _aside(facts)


def _of_the_host(facts: Facts) -> str:
    assert facts.replay is not None
    cause, share = next(iter(facts.causes.items()), (WORDS[IdleCause.UNKNOWN], facts.idle))
    why = f"of {cause}"
    if cause == WORDS[IdleCause.UNKNOWN]:
        why = "the host records nothing"
        if 2 * facts.late_starts > share:
            share, why = facts.late_starts, "launched work starts late, for no recorded reason"
    sentences = [f"{share:.0f}% because {why}"]
    if facts.rests_on_a_rare_stall:
        sentences.append("There are too few steps to tell whether that stall recurs")
    else:
        sentences.append(
            f"A host twice as fast would save {facts.replay.gains.host:.0f}%, and kernels twice "
            f"as fast {facts.replay.gains.kernels:.0f}%"
        )
    if facts.idle_without_profiler is not None:
        sentences.append(f"The GPU is idle {_without_profiler(facts)}")
    return ". ".join(sentences)


def _without_profiler(facts: Facts) -> str:
    return f"{facts.idle_without_profiler:.0f}% without the profiler, whose cost was measured"


def _of_the_gpu(report: Report, facts: Facts) -> tuple[Bound, str]:
    role = judgement.leading_role(facts)
    share = f"{facts.busy[role]:.0f}% of the time"
    if role == Role.COMMUNICATION:
        return Bound.COMMUNICATION, f"the GPU runs only communication {share}"
    if role == Role.COPY:
        return Bound.COPY, f"the GPU runs only memory copies {share}"
    bound, why = judgement.limit_of_the_kernels(report)
    return bound, f"kernels run {share}{why}"


def _aside(facts: Facts) -> str:
    idle = f"idle {facts.idle:.0f}% of the time"
    match judgement.aside(facts):
        case Aside.MEASURED_PROFILER:
            return f". The GPU is {idle} here, and {_without_profiler(facts)}"
        case Aside.ESTIMATED_PROFILER:
            return (
                f". The GPU is {idle}, but the profiler's own cost, about {facts.profiler:.0f}%, "
                "can explain most of that"
            )
        case Aside.UNKNOWN_WAIT:
            return f". Another {facts.unknown:.0f}% is a wait that the trace cannot explain"
        case Aside.LARGEST_CAUSE:
            return f". The GPU is also {idle}, most of all for {next(iter(facts.causes))}"
        case None:
            return ""


TABLE = Table(
    "verdict",
    "What bounds the steady part: the resource that would gain most if it were twice as fast.",
    (
        Column("bound", "", f"One of: {', '.join(Bound)}."),
        Column("verdict", "", "The same in a sentence, as in summary."),
        Column("host_pct", "%", "The critical path's share of host work and launch latency."),
        Column("kernels_pct", "%", "Its share of compute kernels and the gaps between them."),
        Column("communication_pct", "%", "Its share of communication kernels."),
        Column("copies_pct", "%", "Its share of copies."),
        Column("unexplained_pct", "%", "Its share of waits that nothing in the trace explains."),
        Column(
            "decode_batch",
            "",
            f"Tokens per step, if decode steps of up to {FEW_TOKENS} hold most GPU time.",
        ),
        Column("compute_pct", "%", "The share of the time in which compute kernels run."),
        Column("exposed_comm_pct", "%", "The share in which communication runs, and no compute."),
        Column("exposed_memcpy_pct", "%", "The share in which only copies run."),
        Column("idle_pct", "%", "The share in which the GPU is idle."),
        *(
            Column(f"faster_{part}_gain_pct", "%", f"The time saved if {part} took half as long.")
            for part in Gains._fields
        ),
        Column(
            "profiler_pct",
            "%",
            "The time saved without the profiler's own cost: an estimate, unless "
            "unprofiled_step_us is given.",
        ),
        Column("reason", "", "The sentence without the bound."),
        Column(
            "unprofiled_step_us",
            "µs",
            "The median step with the profiler off, if that was timed and the steps are alike.",
        ),
    ),
    verdict,
    reads=("op_costs", "inference_phases"),
    steady=True,
    preview=("bound", "compute_pct", "exposed_comm_pct", "idle_pct", "profiler_pct"),
)
