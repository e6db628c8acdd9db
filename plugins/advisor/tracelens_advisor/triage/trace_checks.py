"""Checks of a trace: whether it can support an analysis."""

import re
from collections.abc import Iterator

import numpy as np

from tracelens_advisor import wording
from tracelens_advisor.columns import as_records, take
from tracelens_advisor.triage.issue import Check, Issue
from tracelens_advisor.workload import Workload, timeline_us
from tracelens_core import Kind, Report
from tracelens_core.base import codes
from tracelens_core.engine.shared_tables import MUCH_IDLE_PCT
from tracelens_core.model.vocabulary import Category
from tracelens_core.text import format_bytes

_MIN_BYTES, _MAX_BYTES = 100e3, 5e9
_MIN_SHAPED_OPS = 10
_MIN_KERNELS_PER_OP = 0.1
_MAX_SPREAD = 0.25
_SIGNIFICANT_PCT, _TOP_PCT = 4, 90
_ZERO_PCT = 0.005
_SERVER = re.compile(r"(^|/)(vllm|sglang)(/|::)")
# The core's warnings for a file that it could read only in part.
_DAMAGE = {
    code.name
    for code in (
        codes.DAMAGED_CONTAINER,
        codes.BROKEN_HEADER,
        codes.PARTIAL_TRACE,
        codes.UNFINISHED_DATABASE,
    )
}


def check(report: Report) -> Iterator[Issue]:
    trace = report.trace
    if trace.path and trace.path.is_file():
        size = trace.path.stat().st_size
        if not _MIN_BYTES <= size <= _MAX_BYTES:
            yield Check.TRACE_SIZE, f"The file has {format_bytes(size)}."
    kernels, is_op = int((trace.kind == Kind.KERNEL).sum()), trace.kind == Kind.OP
    for note in trace.diagnostics:
        if note.severity == "warning" and note.code != "graph_replays":  # that has its own check
            kind = Check.CORRUPT_TRACE if note.code in _DAMAGE else Check.DOUBTFUL_TRACE
            yield kind, note.message
    if not kernels or "findings" not in report:
        yield Check.NO_KERNELS, f"None of its {len(trace):,} events is a kernel that took time."
        return
    if (shaped := int((is_op & (trace.signature >= 0)).sum())) < _MIN_SHAPED_OPS:
        yield Check.FEW_SHAPES, f"{shaped} of {is_op.sum():,} ops have shapes."
    if kernels < _MIN_KERNELS_PER_OP * is_op.sum():
        yield Check.FEW_KERNELS, f"There are {kernels:,} kernels for {is_op.sum():,} ops."
    if trace.named(_SERVER.search).any() and "inference_steps" not in report:
        yield Check.NO_INFERENCE_ANNOTATIONS, "It has a server's calls, but no inference_steps."
    time_us = timeline_us(report)
    if (idle_pct := 100 * (1 - time_us["busy_time"] / time_us["total_time"])) > MUCH_IDLE_PCT:
        yield Check.HIGH_IDLE, f"It is idle for {idle_pct:.1f}% of its timeline."
    work = report.cached(Workload)
    if work.is_gated:
        yield Check.GRAPH_REPLAY, f"They hold {work.replay_pct:.1f}% of kernel time."
        if not trace.grafted.any():
            yield Check.CAPTURE_MISSING, "No capture was merged into the replays."
    yield from _significant_ops(work)


def _significant_ops(work: Workload) -> Iterator[Issue]:
    ops = work.ops()
    ops = take(ops, np.argsort(-ops["share_us"], kind="stable"))
    ops["pct"] = 100 * ops["share_us"] / (ops["share_us"].sum() or 1)
    ahead_pct = ops["pct"].cumsum() - ops["pct"]
    for op in as_records(take(ops, (ops["pct"] >= _SIGNIFICANT_PCT) & (ahead_pct < _TOP_PCT))):
        evidence = f"{wording.cut(op['name'])} takes {op['pct']:.1f}% of kernel time."
        if not op["has_op"]:
            yield Check.SYNTHETIC_OP, evidence
            continue
        if op["category"] == Category.OTHER:
            yield Check.UNCLASSIFIED_OP, evidence
        if op["flops"] is None and op["bytes"] is None:
            yield Check.NO_THROUGHPUT, evidence
        elif op["efficiency_pct"] is None:
            yield Check.NO_ROOFLINE, evidence
        elif op["efficiency_pct"] < _ZERO_PCT:
            yield Check.ZERO_EFFICIENCY, evidence
        if (op["spread"] or 0) > _MAX_SPREAD:
            yield Check.UNSTEADY_OPS, f"{evidence} Its std/mean is {op['spread']:.2f}."
