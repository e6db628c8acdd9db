"""Whether matrix work runs in a type that is wider than it needs to be."""

import re

import numpy as np
import pandas as pd

from tracelens_advisor import evidence, remedies, wording
from tracelens_advisor.change import Change, Left
from tracelens_advisor.finding import Finding
from tracelens_advisor.rules.server_switches import server, switches
from tracelens_advisor.rules.serving import weight_readers
from tracelens_advisor.rules.system import system_finding
from tracelens_advisor.workload import Workload
from tracelens_core import Kind, Report, Role
from tracelens_core.arrays import Ints, Mask, gather, group_rows, lookup
from tracelens_core.model.names import product_type
from tracelens_core.model.vocabulary import Category

_MATRIX = (Category.GEMM, Category.GROUPED_GEMM, Category.CONV, Category.SDPA)
# In the names of kernels. Tensile's give the types as letters, such as _S_ and _BBS_.
_NARROW = re.compile(
    r"fp[48]|f[48]_|e2m1|e4m3|e5m2|int[48]|_[is][48]_|_F8|marlin|awq|gptq|w[48]a\d", re.I
)
_OF_FLOATS = re.compile(r"<float[,>]")
_DOUBLE = re.compile(r"dgemm|f64|double|^Cijk_\w{4}_\w{4}_DB?_")
_NO_MATRIX_UNITS = re.compile(r"GTX|maxwell_|pascal_|Tesla [KMP]\d")
_NO_BF16 = re.compile(r"volta_|turing_")
_FIRST_WITH_UNITS, _FIRST_WITH_BF16 = 7, 8
# Peaks in 16 bits are 8 times fp32's on Volta, 16 times later, and twice TF32's. Real kernels get
# about a third of the first two. Kernels that only move activations move half the bytes.
_LEFT_ON_VOLTA: Left = (0.55, 0.36, 0.2)
_LEFT_OF_FP32: Left = (0.4, 0.22, 0.1)
_LEFT_OF_TF32: Left = (0.85, 0.62, 0.45)
_LEFT_OF_THE_REST: Left = (0.95, 0.72, 0.55)
# The host also casts each product's weights and inputs.
_WITH_CASTS: Left = (1.4, 1.15, 1)
_READ_WEIGHTS = (Category.GEMM, Category.GROUPED_GEMM, Category.MOE)
_LEFT_OF_HALF_THE_BYTES: Left = (0.95, 0.7, 0.5)
_QUANTISED = 0.2
OPTIMIZER = re.compile(r"Optimizer\.step#")


def mixed_precision(report: Report) -> Finding | None:
    trace, events = report.trace, report.work.events
    is_kernel = events["kind"].to_numpy() == Kind.KERNEL
    events = events[is_kernel & (events["role"].to_numpy() == Role.COMPUTE)]
    kinds = [c for c in events["category"].unique() if any(kind.covers(c) for kind in _MATRIX)]
    matrix = events[events["category"].isin(kinds)]
    rows, time = matrix.index.to_numpy(), matrix["duration"].to_numpy()
    is_wide = _is_fp32(report, matrix)
    # What stays in fp32 beside narrower work was left so on purpose.
    if 2 * time[is_wide].sum() <= time.sum() or not (generation := _generation(report, rows)):
        return None
    has_bf16 = generation >= _FIRST_WITH_BF16
    is_tf32 = has_bf16 & _is_tf32(report, matrix)
    mostly_tf32 = 2 * time[is_wide & is_tf32].sum() > time[is_wide].sum()
    optimizer = evidence.named(report, OPTIMIZER.match, Kind.OP, Kind.ANNOTATION)
    rest = events.index.to_numpy()
    rest = rest[lookup(np.append(rows, evidence.inside(report, optimizer)[1]), rest) < 0]
    ops = np.unique(matrix["op"][is_wide & matrix["has_own_op"]])
    scaled = (
        (rows[is_wide & ~is_tf32], _LEFT_OF_FP32 if has_bf16 else _LEFT_ON_VOLTA),
        (rows[is_wide & is_tf32], _LEFT_OF_TF32),
        (rest, _LEFT_OF_THE_REST),
        (evidence.inside(report, ops)[0], _WITH_CASTS),
    )
    longest = trace.names[np.bincount(trace.name[rows], time * is_wide).argmax()]
    time_us = evidence.gpu_us(report, rows[is_wide])
    remedy = remedies.AUTOCAST if mostly_tf32 else remedies.AUTOCAST_OR_TF32
    return system_finding(
        report,
        "mixed_precision",
        f"Matrix work runs in {'TF32' if mostly_tf32 else 'fp32'}",
        time_us,
        evidence=(
            f"It takes {evidence.time_each(report, time_us)}, led by "
            f"{wording.short_kernel(longest)}."
        ),
        cause="The GPU's matrix units are fastest in 16 bits, which also halves the bytes moved.",
        remedy=remedy if has_bf16 else remedies.AUTOCAST_FP16,
        change=Change(scaled=scaled),
        saving_us=time_us * (1 - _LEFT_OF_TF32[1]),
    )


def quantisation(report: Report) -> Finding | None:
    verdict, events = report.get("verdict"), report.work.events
    if verdict is None or np.isnan(batch := verdict["decode_batch"].iloc[0]):
        return None
    kinds = [c for c in events["category"].unique() if c.startswith(_READ_WEIGHTS)]
    products = events[events["category"].isin(kinds)]
    rows, ops = products.index.to_numpy(), products["op"].to_numpy()
    is_narrow = report.trace.named(_NARROW.search, rows)
    is_narrow |= products["has_own_op"].to_numpy() & report.trace.named(_NARROW.search, ops)
    rows, narrow = weight_readers(report) or (rows, rows[is_narrow])
    # What stays wide in a quantised model, such as its head, was left so on purpose.
    if evidence.gpu_us(report, narrow) > _QUANTISED * (time_us := evidence.gpu_us(report, rows)):
        return None
    remedy = remedies.QUANTISE
    if report.cached(server):
        remedy = remedy._replace(action=f"{remedy.action} Try {switches(report, 'quantisation')}.")
    return system_finding(
        report,
        "quantisation",
        "Decoding reads wide weights",
        time_us,
        evidence=(
            f"At {batch:.0f} tokens a step, GEMMs take {evidence.time_each(report, time_us)}."
        ),
        cause="With so few tokens, a GEMM's time is that of reading its weights.",
        remedy=remedy,
        change=Change(scaled=((rows, _LEFT_OF_HALF_THE_BYTES),)),
        saving_us=time_us * (1 - _LEFT_OF_HALF_THE_BYTES[1]),
    )


def _is_fp32(report: Report, matrix: pd.DataFrame) -> Mask:
    """By the op's types, else by the name of the op's longest kernel that tells."""
    trace, rows = report.trace, matrix.index.to_numpy()
    other = _named_for(report, rows, "fp16", "bf16")
    other |= trace.named(lambda name: _NARROW.search(name) or _DOUBLE.search(name), rows)
    is_wide = _named_for(report, rows, "fp32", "tf32") | trace.named(_OF_FLOATS.search, rows)
    is_wide &= ~other
    op = _ops(matrix)
    call = group_rows(op)[0]
    by_names = np.bincount(call, matrix["duration"].to_numpy() * (1 * is_wide - other))[call] > 0
    used, which = np.unique(gather(trace.signature, op), return_inverse=True)
    types = [_first_type(report, number) for number in used.tolist()]
    is_known = np.array([one is not None for one in types], bool)[which]
    by_types = np.array([one == "fp32" for one in types], bool)[which]
    return np.where(is_known, by_types & ~other, by_names)


def _is_tf32(report: Report, matrix: pd.DataFrame) -> Mask:
    """As the roofline has it. Where it has no peak for an op, the names of its kernels decide."""
    rows, op = matrix.index.to_numpy(), _ops(matrix)
    specs = report.cached(Workload).specs(rows)
    by_names = np.isin(op, op[_named_for(report, rows, "tf32")])
    return np.where(pd.notna(specs), specs == "matrix_tf32", by_names)


def _named_for(report: Report, kernels: Ints, *types: str) -> Mask:
    return report.trace.named(lambda name: product_type([name]) in types, kernels)


def _ops(kernels: pd.DataFrame) -> Ints:
    return np.where(kernels["has_own_op"], kernels["op"], kernels.index)


def _first_type(report: Report, signature: int) -> str | None:
    if signature < 0:
        return None
    known = report.trace.signatures[signature]
    return next((one.dtype for one in wording.tensors(known.dims, known.types)), None)


def _generation(report: Report, kernels: Ints) -> int:
    """As NVIDIA's major compute capability; 0 for a GPU with no matrix units."""
    trace = report.trace
    names = [one.name or "" for one in trace.devices.values()]
    names += trace.names[np.unique(trace.name[kernels])].tolist()
    majors = [one.capability[0] for one in trace.devices.values() if one.capability]
    guess = _FIRST_WITH_UNITS if any(map(_NO_BF16.search, names)) else _FIRST_WITH_BF16
    major = min(majors, default=guess)
    return 0 if major < _FIRST_WITH_UNITS or any(map(_NO_MATRIX_UNITS.search, names)) else major
