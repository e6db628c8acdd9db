"""Fusion findings: neighbours on a stream that could be one kernel.

A trace does not say which tensor an op reads. A call is taken to feed the next if sizes fit.
"""

import math
import re
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tracelens_advisor import finding, wording
from tracelens_advisor.change import HIGH, Change
from tracelens_advisor.columns import as_records, take
from tracelens_advisor.finding import MEASURED, ROOFLINE, Finding, Impact, LazyFinding
from tracelens_advisor.remedies import EDIT, REWORK, Remedy
from tracelens_advisor.workload import Workload, labels
from tracelens_core import NotApplicable
from tracelens_core.arrays import Columns, Floats, Ints, Mask, gather, objects, ranges, sort_order
from tracelens_core.model.vocabulary import Category
from tracelens_core.text import format_time

_LIGHT = [Category.ELEMENTWISE, Category.REDUCE, Category.COPY, Category.SOFTMAX, Category.FILL]
_COPY = re.compile(r"copy|clone|contiguous")
_TELLING_NAME = re.compile(r"attention|attn|norm|mlp|rope|rotary|silu", re.IGNORECASE)
# How much of the shorter of its memory and matrix time a fused kernel fails to hide.
_UNHIDDEN = 0.15
_OPS_NAMED = 6
_SIZES = ("largest", "smallest", "total", "product", "left")


class _Pattern(NamedTuple):
    category: str
    title: str
    cause: str
    remedy: Remedy
    reached: tuple[
        float, float, float
    ]  # of the ideal saving: if it goes badly, likely, and at best


_ATTENTION = _Pattern(
    "attention_fusion",
    "Unfused attention",
    "The whole score matrix is written to memory and read back at each step.",
    Remedy(
        "Call a fused attention kernel.",
        EDIT,
        "The attention weights are no longer returned, and some masks need a slower kernel.",
        "F.scaled_dot_product_attention(q, k, v)",
        "jax.nn.dot_product_attention(q, k, v)",
    ),
    (0.6, 0.875, 1),
)
_CHAIN = _Pattern(
    "elementwise_fusion",
    "Unfused elementwise ops",
    "Each is a launch of its own, and reads from memory what the last one wrote.",
    Remedy(
        "Compile this code, or call a fused kernel.",
        EDIT,
        "Compiling takes time at start-up, and again for new shapes.",
        "module = torch.compile(module)",
    ),
    (0.4, 0.8, 1),
)
_EPILOGUE = _Pattern(
    "epilogue_fusion",
    "Unfused op after a GEMM",
    "It reads back the GEMM's whole result, though the GEMM's epilogue could do its work.",
    Remedy(
        "Make it the GEMM's epilogue.",
        REWORK,
        "A generated GEMM can be slower than the library's.",
        'module = torch.compile(module, mode="max-autotune")',
    ),
    (0, 0.5, 1),
)

# A finding holds on to these columns, for what may be most of the calls.
_OF_MEMBERS = ("call", "row", "name", "signature", "category", "kernels", "time_us", "share_us")


class _Runs(NamedTuple):
    """Stretches `first[i]:stop[i]` of the line, and the time that each would take as one kernel."""

    first: Ints
    stop: Ints
    fused_us: Floats
    is_modelled: Mask


def leads(work: Workload) -> tuple[list[LazyFinding], Mask]:
    """What can be fused, and which calls are left for other rules."""
    line = _line(work)
    found, free = [], np.ones(len(work), bool)
    for pattern, search in ((_ATTENTION, _attention), (_CHAIN, _chains), (_EPILOGUE, _epilogues)):
        line["free"] = free[line["call"]] & line["is_fusible"]
        for members in _sites(work, line, search(work, line)):
            found.append(_lead(work, pattern, members))
            free[members["call"]] = False
    return found, free


def _line(work: Workload) -> Columns:
    """The calls in the order of each stream, with element counts that are 0 where unknown."""
    order = sort_order(work.calls["lane"], work.calls["gpu_start"])
    line = take(work.calls, order) | {"call": order}
    which, signatures = pd.factorize(line["signature"])
    sizes = np.array(
        [_sizes(work.tensors(signature)) for signature in signatures.tolist()], np.float64
    )
    line |= {name: column[which] for name, column in zip(_SIZES, sizes.T, strict=True)}
    line["is_light"] = np.isin(line["category"], _LIGHT)
    # What XLA has left apart, it could not fuse.
    line["is_fusible"] = line["has_op"] & ~line["is_copy"] & (line["library"] != "XLA")
    return line


def _sizes(tensors: list[wording.Tensor]) -> tuple[int, ...]:
    """Of its operands; then, were the call a matrix product, of its result and left operand."""
    counts = [math.prod(one.shape) for one in tensors] or [0]
    matrices = [one.shape for one in tensors if len(one.shape) > 1][-2:]
    product = left = 0
    if len(matrices) == 2 and matrices[0][-1]:
        left, depth = math.prod(matrices[0]), matrices[0][-1]
        product = left // depth * (math.prod(matrices[1][-2:]) // depth)
    return max(counts), min(counts), sum(counts), product, left


def _sums(values: NDArray[Any], first: Ints, stop: Ints) -> Floats:
    total = np.append([0.0], np.cumsum(values))
    sums: Floats = total[stop] - total[first]
    return sums


def _attention(work: Workload, line: Columns) -> _Runs:
    """A product, light ops with a softmax of its result, and a product that reads as much."""
    named, products = work.report.trace.named, np.flatnonzero(line["category"] == Category.GEMM)
    first, last = products[:-1], products[1:]
    result = line["product"][first]
    run, member = ranges(first + 1, last)
    is_scores = (line["category"][member] == Category.SOFTMAX) & (
        line["largest"][member] == result[run]
    )
    is_scores &= ~named(lambda name: "log_softmax" in name, line["row"][member])  # that is a loss
    fits = np.bincount(run, is_scores, len(first)) == 1
    fits &= _sums(~line["is_light"], first + 1, last) == 0
    fits &= _sums(~line["free"], first, last + 1) == 0
    # With no shapes, only batched products tell attention from a classifier or a router.
    batched = named(lambda name: "bmm" in name, line["row"][products])
    fits &= np.where(result > 0, result == line["left"][last], batched[:-1] & batched[1:])
    fits &= (line["lane"][first] == line["lane"][last]) & (last - first < finding.MAX_FUSED_KERNELS)
    fits[1:] &= ~fits[:-1].copy()  # a product belongs to one run
    a, b = take(line, first[fits]), take(line, last[fits])

    # Scores that stay on the chip are neither written by one product nor read by the other.
    with np.errstate(invalid="ignore"):  # with no shapes, this is unknown
        moved = a["bytes"] * a["total"] / (a["total"] + a["product"])
        moved += b["bytes"] * (1 - b["left"] / (b["total"] + b["product"]))
    bandwidth, rate = _peaks(work, a["key"])
    times = np.stack([moved / bandwidth / 1e3, (a["flops"] + b["flops"]) / rate / 1e6])
    ideal = times.max(axis=0) + _UNHIDDEN * times.min(axis=0)
    is_modelled = np.isfinite(ideal)
    fused = np.where(is_modelled, ideal, a["time_us"] + b["time_us"])
    return _Runs(first[fits], last[fits] + 1, fused, is_modelled)


def _peaks(work: Workload, keys: Ints) -> tuple[float, Floats]:
    """The bandwidth in GB/s, and the TFLOPS of each key; NaN where unknown."""
    try:
        arch = work.report.arch
    except NotApplicable:
        return np.nan, np.full(len(keys), np.nan)
    which, distinct = pd.factorize(keys)
    specs = (work.models.get(key, {}).get("Compute Spec") or "" for key in distinct.tolist())
    peaks = [arch.peak_bw_gbps(), *map(arch.peak_tflops, specs)]
    bandwidth, *rates = (peak.value if peak else np.nan for peak in peaks)
    return bandwidth, np.array(rates, np.float64)[which]


def _before(line: Columns, *names: str) -> Columns:
    """Columns of the call before each; `follows` says whether there is one on its stream."""
    follows = np.diff(line["lane"], prepend=-1) == 0
    return {name: np.roll(line[name], 1) for name in names} | {"follows": follows}


def _chains(_: Workload, line: Columns) -> _Runs:
    """Light ops, each of which can read the last one's result. A repeated call is a loop."""
    last = _before(line, "is_light", "free", "key", "category", "largest", "total")
    feeds = (line["largest"] == last["largest"]) | (line["smallest"] == last["largest"])
    feeds |= (last["category"] == Category.COPY) & (line["largest"] == last["total"])
    feeds |= (last["category"] == Category.REDUCE) & (
        last["largest"] % line["smallest"].clip(1) == 0
    )
    linked = feeds & last["follows"] & (line["key"] != last["key"]) & (line["largest"] > 0)
    linked &= line["is_light"] & line["free"] & last["is_light"] & last["free"]
    place = np.arange(len(linked))
    linked &= (place - np.maximum.accumulate(place * ~linked)) % finding.MAX_FUSED_KERNELS > 0
    first = np.flatnonzero(~linked)
    stop = np.append(first[1:], [len(linked)])
    # The fused kernel still moves what the largest of them does.
    fused = np.maximum.reduceat(np.fmin(line["roofline_time_us"], line["time_us"]), first)
    is_modelled = _sums(np.isnan(line["roofline_time_us"]), first, stop) == 0
    several = stop - first > 1
    return _Runs(first[several], stop[several], fused[several], is_modelled[several])


def _epilogues(work: Workload, line: Columns) -> _Runs:
    """An elementwise op on the whole result of the product before it, which is not claimed."""
    last = _before(line, "category", "product")
    fits = (
        (line["category"] == Category.ELEMENTWISE)
        & line["free"]
        & (last["category"] == Category.GEMM)
    )
    fits &= (line["largest"] == last["product"]) & (line["largest"] > 0) & last["follows"]
    first = np.flatnonzero(fits)
    first = first[~work.report.trace.named(_COPY.search, line["row"][first])]
    # A second operand of full size, such as a residual, must still be read: one of three passes.
    kept = np.where(line["total"] >= 2 * line["largest"], line["time_us"] / 3, 0)[first]
    return _Runs(first, first + 1, kept, np.zeros(len(first), bool))


def _sites(work: Workload, line: Columns, runs: _Runs) -> Iterator[Columns]:
    """The members of the runs, for each place in the code that is worth a finding."""
    run, member = ranges(runs.first, runs.stop)
    time_us = _sums(line["time_us"], runs.first, runs.stop)
    saving = (1 - runs.fused_us / np.where(time_us > 0, time_us, np.inf)).clip(0, 1)[run]
    saving_us = saving * line["share_us"][member]
    by_time = member[np.lexsort((line["time_us"][member], run))]
    longest = by_time[np.cumsum(runs.stop - runs.first) - 1]

    # The class of the longest call's module, else its line, else its name.
    which, paths = pd.factorize(labels(work.report, "module", line["row"][longest]))
    site = gather(objects(wording.module_classes(path)[-1] for path in paths), which, None)
    for other in (labels(work.report, "frame", line["row"][longest]), line["name"][longest]):
        site = np.where(pd.isna(site), other, site)
    number = pd.factorize(site)[0][run]
    more = {"run": run, "saving": saving, "saving_us": saving_us, "modelled": runs.is_modelled[run]}
    kept = {name: line[name] for name in _OF_MEMBERS}
    for one, total_us in enumerate(np.bincount(number, saving_us)):
        if finding.is_worth_fusing(total_us, work.total_us):
            yield take(kept, member[number == one]) | take(more, number == one)


def _lead(work: Workload, pattern: _Pattern, members: Columns) -> LazyFinding:
    estimate = ROOFLINE if members["modelled"].all() else MEASURED
    mid = finding.low_and_mid(estimate)[1]
    saving = np.zeros(len(work))
    saving[members["call"]] = members["saving"]
    events, saving = work.of_events(saving)
    # One call of each run remains, and the host no longer makes the others.
    gone = members["row"][(np.diff(members["run"], prepend=-1) == 0) | (pattern is _EPILOGUE)]
    rows = ranges(gone, work.report.tree.stop[gone])[1]
    low, likely, high = pattern.reached
    on_host = rows[~work.report.trace.on_device[rows]], (1, 1 - likely, 1 - high)
    change = Change(scaled=((events, 1 - np.outer([low, likely, high], saving)), on_host))
    saving_us = mid * members["saving_us"].sum() / work.devices
    describe = partial(_finding, work, pattern, members, estimate, change, saving_us)
    return LazyFinding.worth(change.saved_pct(work.report, HIGH), saving_us, describe)


def _finding(
    work: Workload,
    pattern: _Pattern,
    members: Columns,
    estimate: str,
    change: Change,
    saving_us: float,
) -> Finding:
    longest = np.bincount(members["run"], members["time_us"]).argmax()
    example = as_records(take(members, members["run"] == longest))
    top = max(example, key=lambda call: call["time_us"])
    names = [call["name"].removeprefix("aten::") for call in example]
    sequence = " → ".join(names[:_OPS_NAMED] + ["…"] * (len(names) > _OPS_NAMED))
    tensors = work.tensors(top["signature"])
    shape = f" on {max(tensors, key=lambda one: math.prod(one.shape))}" if tensors else ""
    place = work.place(top["row"])
    signs = bool(_TELLING_NAME.search(place or "")) + (
        any(call["category"] in (Category.SOFTMAX, Category.REDUCE) for call in example)
        or len(set(names)) > 2
    )
    chosen = np.zeros(len(work), bool)
    chosen[members["call"]] = True
    return Finding(
        tier=finding.FUSION,
        category=pattern.category,
        title=pattern.title,
        evidence=f"{sequence}{shape}, and the like, take {format_time(members['time_us'].sum())} "
        f"in {wording.counted(members['kernels'].sum(), 'kernel')}, over "
        f"{wording.counted(len(pd.unique(members['run'])), 'run')}.",
        cause=pattern.cause,
        remedy=pattern.remedy,
        place=place,
        op=top["name"],
        impact=Impact.of(members["saving_us"].sum(), work.scored_us, estimate),
        change=change,
        time_us=members["share_us"].sum() / work.devices,
        saving_us=saving_us,
        estimate=estimate,
        confidence=finding.CONFIDENCES[2 - signs],
        rows=tuple(map(work.row, as_records(work.ops(chosen)))),
    ).rated(work.report)
