"""The verdict: what bounds the run, in one sentence."""

import re

import numpy as np
import pandas as pd

from tracelens_bottlenecks import critical_path
from tracelens_bottlenecks.causes import WORDS
from tracelens_bottlenecks.questions import with_faster_gpu
from tracelens_bottlenecks.rooflines import rooflines
from tracelens_bottlenecks.streams import Streams
from tracelens_bottlenecks.threads import has_launches
from tracelens_core import Column, NotApplicable, Report, Role, Table
from tracelens_core.arrays import Floats, totals_by
from tracelens_core.cells import records
from tracelens_core.model.vocabulary import Bound, IdleCause
from tracelens_core.text import listing

HOST, COMPUTE, MEMORY, COMMUNICATION, COPY, UNCLEAR = (bound.value for bound in Bound)
_PARTS = {
    "host": (critical_path.HOST, critical_path.LATENCY),
    "kernels": (critical_path.COMPUTE, critical_path.GAP),
    "communication": (critical_path.COMMUNICATION,),
    "copies": (critical_path.COPY,),
    "unexplained": (critical_path.UNEXPLAINED,),
}
_SUBJECTS = {
    HOST: ("host_pct", "the host sets"),
    COMPUTE: ("kernels_pct", "kernels set"),
    MEMORY: ("kernels_pct", "kernels set"),
    COMMUNICATION: ("communication_pct", "communication sets"),
    COPY: ("copies_pct", "copies set"),
}
# For ops without a roofline: the categories that do little arithmetic per byte.
_MOVES_MEMORY = re.compile(r"elementwise|reduc|norm|multi_tensor|softmax|embedding|triton", re.I)
_DOES_ARITHMETIC = re.compile(r"gemm|conv|sdpa|attention|moe", re.I)
_MOST = 0.5
_MIN_JUDGED = 0.25
_WORTH_A_WORD_PCT = 20
# A product of so few rows does less arithmetic per weight than any GPU needs to be kept busy.
_FEW_TOKENS = 64


def verdict(report: Report) -> pd.DataFrame:
    if not report.trace.is_run:
        raise NotApplicable("this is a simulator trace of one kernel")
    streams = report.cached(Streams.of)
    if has_launches(report):
        path = report.cached(critical_path.stretches)
        time = path.end - path.start
        sums = np.bincount(path.kind, time, len(critical_path.KINDS))
        by_kind = dict(zip(critical_path.KINDS, sums, strict=True))
        times = {part: sum(by_kind[kind] for kind in kinds) for part, kinds in _PARTS.items()}
        computes = path.kind == Role.COMPUTE
        kernels = np.bincount(path.event[computes], time[computes], len(streams))
    else:
        parts = report["devices"][["idle_us", "compute_us", "exposed_comm_us", "exposed_memcpy_us"]]
        times = dict(zip(_PARTS, [*parts.mean(), 0], strict=True))
        kernels = report.trace.duration[streams.row] * (streams.role == Role.COMPUTE)
    if not sum(times.values()):
        raise NotApplicable("the window has no length")
    shares = {part: 100 * float(t / sum(times.values())) for part, t in times.items()}
    bound, sentence = _judgement(report, shares, kernels.astype(np.float64))
    lead = bound
    if not has_launches(report):
        sentence += " (no launches are recorded, so this goes by the GPU's timeline alone)"
    elif max(shares, key=shares.__getitem__) == "unexplained":
        lead = UNCLEAR
        sentence = f"{shares['unexplained']:.0f}% of the time is a wait for something not recorded"
        sentence += f"; the part that the trace explains is {bound}"
    elif shares["unexplained"] >= _WORTH_A_WORD_PCT:
        sentence += (
            f". Another {shares['unexplained']:.0f}% is a wait that the trace cannot explain"
        )
    elif bound == HOST:
        begin, end = report.trace.window
        gain = 100 - 1e5 * report.cached(with_faster_gpu) / ((end - begin) or 1)
        sentence += f"; a GPU twice as fast would save {max(gain, 0):.0f}%"
    row = {"bound": bound, "verdict": f"{lead}: {sentence}."}
    figures = {f"{part}_pct": share for part, share in shares.items()}
    return pd.DataFrame([row | figures | {"decode_batch": _decode_batch(report) or np.nan}])


def _decode_batch(report: Report) -> float | None:
    """The tokens per step, if a server spends most of the GPU's time on decoding a few."""
    phases = report.get("inference_phases")
    if phases is None:
        return None
    decode = phases[phases["phase"] == "decode"]
    if decode["gpu_us"].sum() <= _MOST * phases["gpu_us"].sum():
        return None
    tokens = (decode["tokens"] / decode["steps"]).fillna(decode["mean_requests"]).astype(float)
    return float(tokens.mean()) if tokens.mean() <= _FEW_TOKENS else None


def _judgement(report: Report, shares: dict[str, float], kernels: Floats) -> tuple[str, str]:
    part = max(("kernels", "host", "communication", "copies"), key=shares.__getitem__)
    share = f"{shares[part]:.0f}% of the time"
    if part == "communication":
        return COMMUNICATION, f"the run waits for communication {share}"
    if part == "copies":
        return COPY, f"the run waits for memory copies {share}"
    if part == "kernels":
        bound, why = _kernel_bound(report, kernels)
        return bound, f"kernels set the pace {share}{why}"
    if not has_launches(report):
        return HOST, f"the GPU is idle {share}"
    gaps = report["idle_attribution"]
    ranking = totals_by(gaps["cause"].to_numpy(), gaps["idle_us"].to_numpy())
    top = next(iter(ranking), WORDS[IdleCause.UNKNOWN])
    why = "" if top == WORDS[IdleCause.UNKNOWN] else f", chiefly through {top}"
    return HOST, f"the host sets the pace {share}{why}"


def _kernel_bound(report: Report, time: Floats) -> tuple[str, str]:
    """Whether arithmetic or bandwidth limits the entries of Streams, given each one's time."""
    category, modelled = report.cached(Streams.of).category, report.cached(rooflines)
    which, names = pd.factorize(category)
    batch = _decode_batch(report)
    memory = np.array([1.0 if batch else _memory_bound(name) for name in names])[which]
    memory[modelled.event] = modelled.memory_bound
    judged = time[~np.isnan(memory)].sum()
    if judged <= _MIN_JUDGED * time.sum():
        return (
            COMPUTE,
            ", though too few are recognised to rule out memory bandwidth as their limit",
        )
    is_memory = time[memory == 1].sum() > _MOST * judged
    leading = names[np.bincount(which, time * (memory == is_memory)).argmax()]
    bound, limit = (MEMORY, "memory bandwidth") if is_memory else (COMPUTE, "arithmetic")
    if time[modelled.event].sum() > _MOST * judged:
        return bound, f", led by {leading}, and the roofline shows {limit} as their limit"
    if batch and is_memory:
        why = f"decode steps of {batch:.0f} tokens mostly read weights"
        return bound, f", led by {leading}; {why}, so {limit} is probably their limit"
    return bound, f", led by {leading}; without a roofline, {limit} as their limit is a guess"


def _memory_bound(category: str) -> float:
    """1 or 0, as far as the category tells; else NaN."""
    if _DOES_ARITHMETIC.search(category):
        return 0.0
    return 1.0 if _MOVES_MEMORY.search(category) else np.nan


def run_verdict(report: Report) -> str:
    """The commonest bound among the ranks, and the ranks that differ."""
    ranks = report["verdict"]
    groups = sorted(ranks.groupby("bound"), key=lambda pair: -len(pair[1]))
    bound, typical = groups[0]
    column, subject = _SUBJECTS[str(bound)]
    sentence = (
        f"{bound}: on {len(typical)} of {len(ranks)} ranks {subject} the pace, "
        f"{typical[column].mean():.0f}% of the time on average"
    )
    for other, group in groups[1:]:
        named = listing(group["rank"].tolist())
        subject = f"rank {named} is" if len(group) == 1 else f"ranks {named} are"
        sentence += f"; {subject} {other}"
    stragglers = report.get("straggler_summary")
    if stragglers is not None and stragglers["is_straggler"].any():
        late = records(stragglers[stragglers["is_straggler"]])[0]
        sentence += (
            f". Rank {late['rank']} holds the others up for {late['cost_pct']:.0f}% of the time"
        )
    elif len(groups) > 1 and COMMUNICATION in ranks["bound"].to_numpy():
        sentence += ", so the communication may be time spent waiting for the other ranks"
    return f"{sentence}."


TABLE = Table(
    "verdict",
    "What bounds the run: the largest part of the critical path.",
    (
        Column("bound", "", f"One of: {HOST}, {COMPUTE}, {MEMORY}, {COMMUNICATION}, {COPY}."),
        Column("verdict", "", "The same in a sentence, as in summary."),
        Column("host_pct", "%", "The share of host work and launch latency."),
        Column("kernels_pct", "%", "The share of compute kernels and the gaps between them."),
        Column("communication_pct", "%", "The share of communication kernels."),
        Column("copies_pct", "%", "The share of copies."),
        Column("unexplained_pct", "%", "The share of waits that nothing in the trace explains."),
        Column(
            "decode_batch",
            "",
            f"Tokens per step, if decode steps of up to {_FEW_TOKENS} hold most GPU time.",
        ),
    ),
    verdict,
    reads=("op_costs", "inference_phases"),
    preview=("bound", "host_pct", "kernels_pct", "communication_pct", "copies_pct"),
)
