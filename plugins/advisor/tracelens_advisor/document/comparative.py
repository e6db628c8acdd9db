"""The Analysis of a baseline against a target, from the tables of `tracelens diff`."""

from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np
import pandas as pd

from tracelens_advisor import finding, wording
from tracelens_advisor.document.analysis import Analysis, Category, Side
from tracelens_advisor.document.standalone import warnings
from tracelens_advisor.finding import MEASURED, Finding, Impact, OpRow
from tracelens_advisor.rules import traffic
from tracelens_advisor.rules.causes import general_advice
from tracelens_advisor.rules.unexplained import unexplained
from tracelens_advisor.setting import Setting
from tracelens_advisor.workload import BOUNDS
from tracelens_core import NotApplicable, Report
from tracelens_core.arrays import group_rows
from tracelens_core.cells import records
from tracelens_core.text import format_time, listing, short_frame

_GROUP = "lowest_common_ancestor_id"
_ARGUMENTS = ("Input Dims", "Input type", "Input Strides", "Concrete Inputs")


@attrs.define
class _Op:
    """A row of `diff_ops`. The two times are what no fusion has claimed."""

    row: OpRow
    time_us: float
    target_us: float
    target_ops: list[str]
    library: str | None = None

    @property
    def saving_us(self) -> float:
        """The gap, as far as the baseline's own roofline allows."""
        least_us = self.time_us * (self.row.efficiency_pct or 0) / 100
        return max(self.time_us - max(self.target_us, least_us), 0)


def analysis(report: Report) -> Analysis:
    runs = records(report["diff_runs"])
    if len(runs) > 2:
        raise NotApplicable("it compares two runs", "Give one candidate.")
    if "diff_ops" not in report or "gpu_timeline" not in report or not runs[0]["compute_us"]:
        raise NotApplicable(
            "it needs the GPU timelines and ops of both runs",
            "Give two GPU traces, and no --tables.",
        )
    sides = [_side(report, run, is_baseline=run is runs[0]) for run in runs]
    # The gaps of ops that run side by side can add up to more than the timeline.
    total_us = max(sides[0].total_us, -report["diff_ops"]["delta_us"].clip(upper=0).sum())
    ops = _ops(report, total_us)
    found: list[Finding] = []
    if (kernels := report.get("diff_stats")) is not None:
        kernels = kernels[kernels["category"] != "communication"]
        _name_kernels(report, ops, kernels[kernels["source"] == "trace1"])
        found += _fusions(ops, kernels, total_us)
    found += _slower(list(ops.values()), total_us)
    found += _system(sides[0], report["gpu_timeline"], runs[0]["name"])
    found = [one.worded_for(Setting()) for one in found]
    return Analysis(
        sides=sides,
        findings=list(zip(finding.ranks_of(found), found, strict=True)),
        warnings=warnings(report["diagnostics"]),
        scope=f"Trace 1 is {runs[0]['name']}, and trace 2, its target, is {runs[1]['name']}."
        + " Times are those of a mean step." * (runs[0]["basis"] == "step"),
    )


def _timeline_us(timeline: pd.DataFrame, name: str) -> dict[str, float]:
    time_ms = timeline.groupby("type")[f"{name}::time ms"].mean().dropna()
    return {str(kind): 1e3 * time for kind, time in time_ms.items()}


def _side(report: Report, run: dict[str, Any], *, is_baseline: bool) -> Side:
    ops = report["diff_ops"].fillna({"op category": "other"})
    columns = ["baseline_us", "baseline_count", "candidate_us"]
    sums = ops.groupby("op category")[
        columns if is_baseline else ["candidate_us", "candidate_count"]
    ]
    categories = [Category(*row) for row in sums.sum().itertuples()]
    time_us = _timeline_us(report["gpu_timeline"], run["name"])
    if not time_us:
        raise NotApplicable(f"{run['name']} has no GPU events")
    return Side.of(run["device_name"] or run["name"], time_us, categories)


def _key(name: object, row: dict[str, Any]) -> str:
    return repr((name, *(row.get(column) for column in _ARGUMENTS)))


def _operands(row: dict[str, Any]) -> str:
    """What a wrapper and the op inside it share. The models price one, and diff pairs the other."""
    found = wording.tensors(row.get("Input Dims"), None)[:2]
    return repr((row["op category"], [sorted(one.shape) for one in found] or row["name"]))


def _ops(report: Report, total_us: float) -> dict[str, _Op]:
    models = records(report.get("unified_perf_summary", pd.DataFrame()))
    exact = {_key(model["name"], model): model for model in models}
    alike = {_operands(model): model for model in reversed(models)}
    ops: dict[str, _Op] = {}
    for op in records(report["diff_ops"].query("baseline_us > 0")):
        key = _key(op["name"], op)
        model = exact.get(key) or alike.get(_operands(op), {})
        row = OpRow(
            op=op["name"],
            category=op["op category"] or "other",
            args=wording.argument_texts(wording.tensors(op["Input Dims"], op["Input type"])),
            kernel_path=model.get("entry_point") or "Not found",
            time_us=op["baseline_us"],
            e2e_pct=100 * op["baseline_us"] / total_us,
            calls=op["baseline_count"],
            flops_per_byte=model.get("FLOPS/Byte"),
            efficiency_pct=model.get("Pct Roofline_mean"),
            bound=BOUNDS.get(model.get("Roofline Bound", "")),
            target_us=op["candidate_us"],
            target_calls=op["candidate_count"],
        )
        ops[key if key not in ops else f"{key}{len(ops)}"] = _Op(
            row, op["baseline_us"], op["candidate_us"], op["candidate_ops"]
        )
    return ops


def _per_op(kernels: pd.DataFrame, *more: str) -> Iterator[tuple[dict[str, Any], float]]:
    """An example of each op and arguments (and further columns), and its time; longest first."""
    names = ("cpu_op_name", *_ARGUMENTS, *more)
    number, first = group_rows(*(kernels[name].to_numpy() for name in names))
    total = np.bincount(number, kernels["kernel_time"])
    order = np.argsort(-total, kind="stable")
    return zip(records(kernels.iloc[first[order]]), total[order].tolist(), strict=True)


def _name_kernels(report: Report, ops: dict[str, _Op], kernels: pd.DataFrame) -> None:
    for kernel, _ in _per_op(kernels, "name"):
        name = kernel["name"]
        if op := ops.get(_key(kernel["cpu_op_name"], kernel)):
            op.row = attrs.evolve(op.row, kernels=(*op.row.kernels, name))
        elif op := ops.get(_key(name, {})):
            op.row = attrs.evolve(op.row, op=None, kernel_path=None, kernels=(name,))
        else:
            continue
        library = report.pipeline.classify_kernel(name, op.row.op).library
        op.library = op.library or wording.library_name(library)


def _fusions(ops: dict[str, _Op], kernels: pd.DataFrame, total_us: float) -> Iterator[Finding]:
    """Calls below which the target does the work of several ops in fewer kernels."""
    before, after = (kernels[kernels["source"] == source] for source in ("trace1", "trace2"))
    # diff_stats has every aligned event, and diff_ops has means over steps and devices.
    scale = sum(op.time_us for op in ops.values()) / (before["kernel_time"].sum() or 1)
    ours, theirs = (side[side["semantic_block"].isna()].groupby(_GROUP) for side in (before, after))
    extra = ours.size() - theirs.size()
    gap_us = ours["busy_time"].first() - theirs["busy_time"].first()
    is_fused = extra.between(1, finding.MAX_FUSED_KERNELS) & (gap_us > 0)
    is_fused &= (ours["cpu_op_uid"].nunique() > 1).reindex(extra.index, fill_value=False)
    fused = before[before[_GROUP].isin(extra.index[is_fused])]
    for name, members in fused.groupby("lowest_common_ancestor_name"):
        groups = members[_GROUP].unique()
        time_us = scale * members["kernel_time"].sum()
        saving_us = min(scale * gap_us[groups].sum(), time_us)
        if not finding.is_worth_fusing(saving_us, total_us):
            continue
        rows = []
        for example, own_us in _per_op(members):
            if op := ops.get(_key(example["cpu_op_name"], example)):
                op.time_us = max(op.time_us - scale * own_us, 0)
                op.target_us = max(op.target_us - scale * own_us * (1 - saving_us / time_us), 0)
                rows.append(attrs.evolve(op.row, time_us=scale * own_us))
        target = after[after[_GROUP].isin(groups)]
        names = [wording.short_kernel(one) for one in target["name"].unique()]
        yield Finding(
            tier=finding.FUSION,
            category="kernel_fusion",
            title="Trace 2 does this work in fewer kernels",
            evidence=f"Trace 1 runs {len(members):,} kernels where trace 2 runs {len(target):,}, "
            f"and takes {format_time(saving_us)} longer.",
            cause="Each further kernel is a launch, and a pass over memory.",
            action=f"Use the kernels of trace 2, or their like: {listing(names)}.",
            place=short_frame(str(name)),
            impact=Impact.of(saving_us, total_us, MEASURED),
            time_us=time_us,
            saving_us=saving_us,
            confidence="high" if len(target) == len(groups) else "medium",
            rows=tuple(rows),
        )


def _slower(ops: list[_Op], total_us: float) -> Iterator[Finding]:
    groups: dict[object, list[_Op]] = {}
    for op in sorted(ops, key=lambda op: -op.saving_us):
        if 100 * op.saving_us >= finding.MIN_ROW_SCORE * total_us:
            groups.setdefault((op.row.category, op.row.bound, op.library), []).append(op)
    for group in groups.values():
        time_us, target_us, saving_us = np.sum(
            [(op.time_us, op.target_us, op.saving_us) for op in group], axis=0
        ).tolist()
        impact, top = Impact.of(saving_us, total_us, MEASURED), group[0]
        if impact.mid < finding.MIN_COMPUTE_SCORE:
            continue
        name = top.row.op or wording.short_kernel(top.row.kernels[0])
        others = [wording.short_kernel(one) for one in top.target_ops if one != top.row.op]
        cause = f"Trace 2 does this with {listing(others)}." if others else "Both run the same op."
        if not top.target_ops:
            cause = "Trace 2 has no such work here."
        if saving_us < 0.99 * (time_us - target_us):
            cause += " The roofline of trace 1's GPU allows only a part of the gap to be closed."
        yield Finding(
            tier=finding.COMPUTE,
            category=wording.category_name(top.row.category),
            title=f"{name} is slower than in trace 2",
            evidence=f"These ops take {format_time(time_us)}, against {format_time(target_us)}.",
            cause=cause,
            action=general_advice(top.row.category),
            impact=impact,
            time_us=time_us,
            saving_us=saving_us,
            library=top.library,
            rows=tuple(
                attrs.evolve(op.row, time_us=op.time_us, target_us=op.target_us) for op in group
            ),
        )


def _system(side: Side, timeline: pd.DataFrame, name: str) -> Iterator[Finding]:
    """Of the baseline, as far as its timeline tells."""
    time_us = _timeline_us(timeline, name)
    copies_us = time_us["total_memcpy_time"], time_us["exposed_memcpy_time"]
    found = (
        unexplained(side.idle_us, side.total_us, "analyse trace 1 alone."),
        traffic.copies("memory", *copies_us, side.total_us),
        traffic.communication(side.exposed_comm_us, time_us["total_comm_time"], side.total_us),
    )
    yield from filter(None, found)
