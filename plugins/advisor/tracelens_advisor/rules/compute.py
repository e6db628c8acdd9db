"""Compute findings: ops that are slower than a good kernel, and large ones with no model."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from tracelens_advisor import finding, wording
from tracelens_advisor.change import HIGH, Change
from tracelens_advisor.columns import as_records, take
from tracelens_advisor.finding import HEURISTIC, ROOFLINE, Finding, Impact, LazyFinding
from tracelens_advisor.remedies import REWORK
from tracelens_advisor.rules.causes import Call, explain, general_advice
from tracelens_advisor.workload import Workload
from tracelens_core import RunOptions
from tracelens_core.arrays import Columns, Floats, Ints, Mask, gather, group_rows, lookup
from tracelens_core.model.vocabulary import Category
from tracelens_core.text import format_time

# Behind the graph-replay gate, kernels with no op are listed down to this share, up to this many.
FLOOR_PCT, MAX_KERNELS = 0.5, 40
# As a share of the heuristic saving: a kernel with no known fault gains 4% of its time.
_BY_TUNING = 0.09
_BANDS_PCT = (30, 60)
# Up to this multiple of its expected time, a kernel is within the fitted models' own error.
_AS_FAST = 1.15


class Outcome(NamedTuple):
    leads: list[LazyFinding]
    dropped: int  # kernels with no op, below the floor or past the cap


def _gaps(ops: Columns) -> Floats:
    """The share of its time that each op takes beyond a good library's kernel. Where that is not
    known, it is the share beyond its roofline.
    """
    of_roofline = (1 - ops["efficiency_pct"] / 100).clip(0)
    reached = ops["of_expected"]
    gaps: Floats = np.where(reached * _AS_FAST >= 1, 0, np.fmin(1 - reached, of_roofline))
    return gaps


def leads(work: Workload, free: Mask) -> Outcome:
    """Of the `free` calls: those that no fusion has claimed."""
    ops = work.ops(free)
    ops["band"] = np.digitize(ops["efficiency_pct"], _BANDS_PCT)
    ops["saving"] = _gaps(ops)
    ops["saving"][np.isnan(ops["saving"])] = finding.HEURISTIC_SAVING
    ops["saving_us"] = ops["saving"] * ops["share_us"]
    ops = take(ops, np.argsort(-ops["saving_us"], kind="stable"))
    per_score = work.total_us / 100

    rest = np.isnan(ops["efficiency_pct"])
    modelled = ~rest & (ops["saving_us"] >= finding.MIN_ROW_SCORE * per_score)
    groups: list[tuple[str, Ints]] = []
    dropped = 0
    if work.is_gated:
        kernels, rest = rest & ~ops["has_op"], rest & ops["has_op"]
        listed = np.flatnonzero(kernels & (ops["share_us"] >= FLOOR_PCT * per_score))[:MAX_KERNELS]
        groups += [(HEURISTIC, one) for one in listed.reshape(-1, 1)]
        dropped = int(kernels.sum()) - len(listed)
    for estimate, chosen, keys in (
        (ROOFLINE, np.flatnonzero(modelled), ("category", "bound", "library", "band")),
        (HEURISTIC, np.flatnonzero(rest), ("name",)),
    ):
        number, _ = group_rows(*(ops[key][chosen] for key in keys))
        mid_us = np.bincount(number, ops["saving_us"][chosen]) * finding.low_and_mid(estimate)[1]
        large = np.flatnonzero(mid_us >= finding.MIN_COMPUTE_SCORE * per_score)
        groups += [(estimate, chosen[number == one]) for one in large]
    found = [_lead(work, free, estimate, take(ops, rows)) for estimate, rows in groups]
    return Outcome(found, dropped)


def _lead(work: Workload, free: Mask, estimate: str, ops: Columns) -> LazyFinding:
    gap = gather(ops["saving"], lookup(ops["key"], work.calls["key"]), 0) * free
    mid = finding.low_and_mid(estimate)[1]
    rows, gap = work.of_events(gap)

    def closing(share: float) -> Change:
        """At best, as much of the gap closes as the mid score says."""
        return Change(scaled=((rows, 1 - np.outer([share / 4, share, max(mid, share)], gap)),))

    saving_us = mid * ops["saving_us"].sum() / work.devices
    describe = partial(_finding, work, estimate, ops, closing, saving_us)
    return LazyFinding.worth(closing(0).saved_pct(work.report, HIGH), saving_us, describe)


def _as_recorded(work: Workload, ops: Columns) -> Columns:
    """Efficiencies and scores are measurements, which cover the calls of the warm-up too."""
    if work.report._recorded is work.report:
        return ops
    whole = work.report._recorded.cached(Workload).ops()
    efficiency = gather(whole["efficiency_pct"], lookup(whole["key"], ops["key"]), np.nan)
    efficiency = np.where(np.isnan(efficiency), ops["efficiency_pct"], efficiency)
    ops = ops | {"efficiency_pct": efficiency}
    return ops | {"saving_us": _gaps(ops) * ops["share_us"]}


def _finding(
    work: Workload,
    estimate: str,
    ops: Columns,
    closing: Callable[[float], Change],
    saving_us: float,
) -> Finding:
    ops = _as_recorded(work, ops) if estimate == ROOFLINE else ops
    rows = as_records(ops)
    top = rows[0]
    name = top["name"] if top["has_op"] else wording.short_kernel(top["name"])
    tensors = work.tensors(top["signature"])
    evidence = (
        f"{name}{' on ' if tensors else ''}{', '.join(map(str, tensors[:3]))} takes "
        f"{format_time(top['time_us'])} in {wording.counted(top['calls'], 'call')}"
    )
    if estimate == ROOFLINE:
        model = work.models.get(top["key"], {})
        cause = explain(
            Call(
                category=top["category"],
                bound=top["bound"],
                mean_us=(mean_us := top["time_us"] / top["calls"]),
                is_short=mean_us < work.report.pipeline.options(RunOptions).short_kernel_us,
                tensors=tensors,
                kernels=work.kernel_times[top["key"]],
                spec=model.get("Compute Spec") or "",
                params=model.get("perf_params") or {},
                tiling=work.tilings.get(top["key"], {}) if top["category"] == Category.GEMM else {},
            )
        )
        title, (_, reason, action, closes) = f"{name} {cause.title}", cause
        evidence += f", at {top['efficiency_pct']:.1f}% of its {top['bound']} roofline."
        if top["expected_us"]:
            good = format_time(top["expected_us"] / top["calls"])
            evidence += f" A call takes {format_time(mean_us)}, and a good library's {good}."
    else:
        time = format_time(ops["share_us"].sum() / work.devices)
        title, action, closes = f"{name} takes {time}", general_advice(top["category"]), _BY_TUNING
        why = "It has no roofline" if top["has_op"] else "The trace has no op or shapes for it"
        reason = f"{why}, so the saving is only a guess."
        evidence += "."
    if len(rows) > 1:
        rest_us = ops["time_us"][1:].sum()
        evidence += (
            f" {wording.counted(len(rows) - 1, 'similar row')}: {format_time(rest_us)} more."
        )

    is_unknown = work.is_gated and not top["has_op"] and top["category"] == Category.OTHER
    return Finding(
        tier=finding.COMPUTE,
        category="unknown" if is_unknown else wording.category_name(top["category"]),
        title=title,
        evidence=evidence,
        cause=reason,
        action=action,
        effort=REWORK,
        fix_code="kernel_tuning",
        place=work.place(top["row"]),
        op=top["name"] if top["has_op"] else None,
        kernel=None if top["has_op"] else top["name"],
        bound=top["bound"],
        efficiency_pct=top["efficiency_pct"],
        impact=Impact.of(ops["saving_us"].sum(), work.scored_us, estimate),
        change=closing(closes),
        time_us=ops["share_us"].sum() / work.devices,
        saving_us=saving_us,
        estimate=estimate,
        library=wording.library_name(top["library"]),
        rows=tuple(map(work.row, rows)),
    ).rated(work.report)
