"""Fixes that are one switch of the framework's, each only where the trace shows it to be off."""

import re
from collections.abc import Iterator

import numpy as np

from tracelens_advisor import evidence, remedies
from tracelens_advisor.change import Change
from tracelens_advisor.finding import Finding
from tracelens_advisor.rules.causes import TRANSPOSE
from tracelens_advisor.rules.precision import OPTIMIZER, mixed_precision, quantisation
from tracelens_advisor.rules.serving import wide_cache
from tracelens_advisor.rules.system import is_worth_listing, system_finding
from tracelens_core import Kind, Report
from tracelens_core.model.vocabulary import Category

_FUSED = re.compile(r"Fused|_fused_|^triton_|AdamFunctor|SGDFunctor|LAMB")
_FOREACH = re.compile(r"multi_tensor_apply")
_HAVE_FUSED = ("Adam", "AdamW", "SGD")
_HAVE_FOREACH = ("Adadelta", "Adagrad", "Adamax", "ASGD", "NAdam", "RAdam", "RMSprop", "Rprop")
# The place of `benchmark` among the arguments of aten::_convolution.
_BENCHMARK = 9
_ROOMY = 0.6


def findings(report: Report) -> Iterator[Finding]:
    for rule in (
        mixed_precision,
        quantisation,
        wide_cache,
        _optimizer,
        _channels_last,
        _benchmark,
        _recomputation,
    ):
        if (found := rule(report)) and is_worth_listing(report, found := found.rated(report)):
            yield found


def _optimizer(report: Report) -> Finding | None:
    trace, calls = report.trace, evidence.named(report, OPTIMIZER.match, Kind.OP, Kind.ANNOTATION)
    if not len(calls):
        return None
    name = (
        trace.names[trace.name[calls[trace.duration[calls].argmax()]]].split("#")[1].split(".")[0]
    )
    on_host, kernels = evidence.inside(report, calls)
    is_foreach = trace.named(_FOREACH.search, kernels).any()
    flag = (
        "fused"
        if name in _HAVE_FUSED
        else "foreach"
        if name in _HAVE_FOREACH and not is_foreach
        else None
    )
    if not flag or not len(kernels) or trace.named(_FUSED.search, kernels).any():
        return None
    # Unfused, Adam passes over its state about three times as often as it must, and SGD twice.
    on_gpu = (
        (1, 1, 0.8) if flag == "foreach" else (0.9, 0.6, 0.45) if name == "SGD" else (0.6, 0.4, 0.3)
    )
    host = (0.9, 0.6, 0.3) if is_foreach else (0.3, 0.1, 0.03)
    time_us = evidence.gpu_us(report, kernels)
    remedy = remedies.FUSE_OPTIMIZER
    return system_finding(
        report,
        "fused_optimizer",
        f"{name} is not fused",
        time_us,
        evidence=(
            f"It runs {evidence.count_each(report, len(kernels), 'kernel')}, which take "
            f"{evidence.time_each(report, time_us)}. It takes the host "
            f"{evidence.time_each(report, trace.duration[calls].sum() / 1e3)}."
        ),
        cause="Each term of the update is a pass of its own over the parameters.",
        remedy=remedy._replace(pytorch=remedy.pytorch.format(optimizer=name, flag=flag)),
        change=Change(scaled=((kernels, on_gpu), (on_host, host))),
        place=evidence.place(report, kernels) if "frame" in trace.labels else None,
        saving_us=time_us * (1 - on_gpu[1]),
    )


def _channels_last(report: Report) -> Finding | None:
    events = report.work.events
    convolutions = [name for name in events["category"].unique() if Category.CONV.covers(name)]
    if not convolutions:
        return None
    rows = events.index.to_numpy()[events["category"].isin(convolutions) | ~events["has_own_op"]]
    if not len(rows := rows[report.trace.named(TRANSPOSE.search, rows)]):
        return None
    time_us = evidence.gpu_us(report, rows)
    return system_finding(
        report,
        "channels_last",
        "Convolutions convert between NCHW and NHWC",
        time_us,
        evidence=(
            f"That takes {evidence.count_each(report, len(rows), 'kernel')}, and "
            f"{evidence.time_each(report, time_us)}."
        ),
        cause="The fast kernels work in NHWC, so each call converts its operands and its result.",
        remedy=remedies.CHANNELS_LAST,
        change=Change(scaled=((rows, (0.5, 0.1, 0)),)),
    )


def _benchmark(report: Report) -> Finding | None:
    trace, calls = report.trace, evidence.named(report, "aten::_convolution".__eq__, Kind.OP)
    used = [trace.signatures[n].values or () for n in np.unique(trace.signature[calls]) if n >= 0]
    if {str(values[_BENCHMARK]) for values in used if len(values) > _BENCHMARK} != {"False"}:
        return None
    # A search pays only if its shapes come back.
    if len(report.steps) > 1 and len(calls) < len(used) * len(report.steps):
        return None
    events = report.work.events
    convolutions = [name for name in events["category"].unique() if Category.CONV.covers(name)]
    rows = events.index.to_numpy()[events["category"].isin(convolutions)]
    time_us = evidence.gpu_us(report, rows)
    return system_finding(
        report,
        "cudnn_benchmark",
        "Convolution algorithms are chosen untimed",
        time_us,
        evidence=f"Convolutions take {evidence.time_each(report, time_us)}, with benchmark=False.",
        cause="The library's rule of thumb does not always find the fastest algorithm.",
        remedy=remedies.BENCHMARK,
        change=Change(scaled=((rows, (1, 0.94, 0.75)),)),
        saving_us=0.06 * time_us,
    )


def _recomputation(report: Report) -> Finding | None:
    trace = report.trace
    if not len(rows := np.flatnonzero(np.asarray(trace.labels.get("is_recompute", ())))):
        return None
    used = _memory_used(report)
    if used is not None and used > _ROOMY:
        return None
    time_us = evidence.gpu_us(report, rows[trace.on_device[rows]])
    room = (
        "The trace does not show how much memory is free."
        if used is None
        else f"At its peak, {used:.0%} of the memory is in use."
    )
    # Whoever checkpoints is likely short of memory, unless the trace shows otherwise.
    left = (1, 0.85, 0) if used is None else (0.7, used, 0)
    return system_finding(
        report,
        "recomputation",
        "Activations are recomputed",
        time_us,
        evidence=f"That takes {evidence.time_each(report, time_us)}. {room}",
        cause="Checkpointing runs the forward pass again, to save memory.",
        remedy=remedies.RECOMPUTE_LESS,
        change=Change(scaled=((rows, left),)),
        saving_us=time_us * (1 - left[1]),
    )


def _memory_used(report: Report) -> float | None:
    """The peak of what is allocated, as a share of the smallest device's memory."""
    table = report.trace.side.get("allocations")
    sizes = [one.memory_bytes for one in report.trace.devices.values() if one.memory_bytes]
    if (
        table is None
        or not sizes
        or not (peak := table["total_allocated"][table["device"] >= 0].max()) > 0
    ):
        return None
    return float(peak / min(sizes))
