"""The advisor's tables for one trace."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
import pandas as pd

from tracelens_advisor import wording
from tracelens_advisor.advice import Advice, kernel_findings
from tracelens_advisor.change import Gain
from tracelens_advisor.columns import as_records, take
from tracelens_advisor.finding import Impact
from tracelens_advisor.remedies import EFFORTS
from tracelens_advisor.workload import Workload, labels, timeline_us
from tracelens_core import Column, Report, Table
from tracelens_core.arrays import objects, totals_by
from tracelens_core.engine.shared_tables import SUSPECT_PCT

_MAX_SPREAD, _MIN_SPREAD_CALLS, _MIN_SPREAD_PCT = 1, 10, 5
_MIN_SUSPECT_PCT = 1


def findings(report: Report) -> pd.DataFrame:
    rows = [
        attrs.asdict(one, recurse=False)
        | {"rank": rank}
        | gain_columns(one.gain)
        | {f"impact_{name}": getattr(one.impact, name, None) for name in Impact._fields}
        for rank, one in report.cached(Advice).ranked
    ]
    return framed(rows, FINDINGS)


def gain_columns(gain: Gain | None) -> dict[str, float | None]:
    values = (gain.likely, gain.low, gain.high) if gain else (None, None, None)
    return {column.name: value for column, value in zip(GAIN_COLUMNS, values, strict=True)}


def gain_in(row: dict[str, Any]) -> Gain | None:
    likely, low, high = (row[column.name] for column in GAIN_COLUMNS)
    return None if likely is None else Gain(low, likely, high)


def finding_ops(report: Report) -> pd.DataFrame:
    rows = [
        attrs.asdict(row, recurse=False) | {"tier": one.tier, "finding_rank": rank}
        for rank, one in report.cached(Advice).ranked
        for row in one.rows
    ]
    return framed(rows, _FINDING_OPS)


def framed(rows: Sequence[dict[str, Any]], columns: Sequence[Column]) -> pd.DataFrame:
    def cells(column: Column) -> Any:
        values = [row.get(column.name, np.nan) for row in rows]
        return np.array(values, float) if column.unit else values or objects(())

    return pd.DataFrame({column.name: cells(column) for column in columns})


def advice_basis(report: Report) -> pd.DataFrame:
    report.cached(Advice)  # says why, if there can be no advice
    dropped, work = report.cached(kernel_findings).dropped, report.cached(Workload)
    ops = work.ops()
    ops["pct"] = 100 * ops["share_us"] / work.total_us
    suspect = (ops["efficiency_pct"] > SUSPECT_PCT) & (ops["pct"] >= _MIN_SUSPECT_PCT)
    uneven = (ops["spread"] > _MAX_SPREAD) & (ops["calls"] > _MIN_SPREAD_CALLS)
    warnings = [
        f"{op['name']} runs at {op['efficiency_pct']:.0f}% of its roofline, so its data is in the "
        "cache, or its model or the hardware spec is wrong. It gets no score."
        for op in as_records(take(ops, suspect))
    ] + [
        f"The time of {wording.cut(op['name'])} varies widely over its {op['calls']:,} calls "
        f"(std/mean {op['spread']:.1f}), so its mean says little."
        for op in as_records(take(ops, uneven & (ops["pct"] >= _MIN_SPREAD_PCT)))
    ]
    specs = (work.models.get(key, {}).get("Compute Spec") for key in ops["key"])
    dtypes = objects(spec.partition("_")[2] if spec else None for spec in specs)
    calls = report._recorded.cached(Workload).calls
    category, share_us = (calls[n][~calls["is_copy"]] for n in ("category", "share_us"))
    row = {
        "graph_replay_pct": work.replay_pct,
        "is_gated": work.is_gated,
        "dropped_kernels": dropped,
        "model": _outermost_module(work),
        "precision": next(iter(totals_by(dtypes, ops["time_us"])), None),
        "categories": [
            (name, time_us / work.devices, int((category == name).sum()))
            for name, time_us in sorted(totals_by(category, share_us).items())
        ],
        "timeline_us": timeline_us(report._recorded),
        "warnings": warnings,
    }
    return framed([row], _BASIS)


def _outermost_module(work: Workload) -> str | None:
    """The class that holds most of the GPU's time, if one does."""
    share_us = work.calls["share_us"]
    paths = totals_by(labels(work.report, "module", work.calls["row"]), share_us)
    classes = objects(wording.module_classes(path)[0] for path in paths)
    times = totals_by(classes, np.array(list(paths.values())))
    return next((name for name, time_us in times.items() if 2 * time_us > share_us.sum()), None)


_TIER = Column("tier", "", "compute, fusion or system.")
_BOUND = Column("bound", "", "compute or memory, by the roofline.")
_EFFICIENCY = Column("efficiency_pct", "%", "The mean of its roofline time over its GPU time.")
GAIN_COLUMNS = (
    Column("predicted_gain_pct", "%", "How much shorter the steady step likely becomes."),
    Column("gain_low_pct", "%", "The same if the fix goes badly."),
    Column("gain_high_pct", "%", "The same at best."),
)
FINDINGS = (
    _TIER,
    Column("rank", "", "Its place in its tier: the P number of analysis.md."),
    Column("category", "", "The op category in lower case; else the rule that found it."),
    Column("title", "", "What is wrong."),
    Column("op", "", "The op that matters most in it."),
    Column("kernel", "", "The kernel that it is about, if no op explains that."),
    _BOUND,
    _EFFICIENCY,
    Column("impact_low", "%", "The low estimate of the share of GPU time that the fix saves."),
    Column("impact_mid", "%", "The middle estimate. System findings have no scores."),
    Column("impact_high", "%", "The high estimate. No time counts in two findings."),
    GAIN_COLUMNS[0],
    Column("evidence", "", "What was measured."),
    Column("action", "", "What to change."),
    Column("cause", "", "Why it is slow."),
    Column("place", "", "Where in the code."),
    Column("time_us", "µs", "The time that it concerns, as a mean over the devices."),
    Column("saving_us", "µs", "The part of that which the fix would remove."),
    Column("estimate", "", "What the saving rests on: roofline, measured or heuristic."),
    Column("library", "", "The library of the op's longest kernel."),
    Column("confidence", "", "For a fusion, how well its name and ops fit a known pattern."),
    Column("measures", "", "For a system finding: each figure, its value, and if it is flagged."),
    Column("fix_code", "", "A stable name for the kind of fix. The advisor's README lists them."),
    *GAIN_COLUMNS[1:],
    Column("code", "", "The change as a line of code, where the framework is known."),
    Column("watch", "", "What to watch for."),
    Column("effort", "", f"One of: {', '.join(EFFORTS)}."),
    Column("needs", "", "The fix_code that must be made first. The gain is then on top of that's."),
)
PREVIEW = ("fix_code", "title", "predicted_gain_pct", "gain_low_pct", "gain_high_pct")
_FINDING_OPS = (
    _TIER,
    Column("finding_rank", "", "The finding's rank in that tier."),
    Column("op", "", "The op; blank for a kernel that no op explains."),
    Column("category", "", "Its category."),
    Column("args", "", "The shape and type of each tensor argument."),
    Column("kernel_path", "", "Its line of code, else its modules, else its library."),
    Column("kernels", "", "Its kernels, the longest first."),
    Column("time_us", "µs", "Its GPU time within this finding."),
    Column("e2e_pct", "%", "Its share of the time that scores are measured against."),
    Column("calls", "", "How often it ran."),
    Column("flops_per_byte", "FLOPs/byte", "Its arithmetic intensity."),
    _EFFICIENCY,
    Column("peak_tflops", "TFLOPS", "The limit of an op that is compute-bound."),
    Column("peak_bw_gbps", "GB/s", "The limit of one that is memory-bound."),
    _BOUND,
)
_BASIS = (
    Column("graph_replay_pct", "%", "The share of kernel time in replays that no op explains."),
    Column("is_gated", "", "Whether that is so much that scores are shares of kernel time."),
    Column("dropped_kernels", "", "Kernels with no op that were then too small or many to list."),
    Column("model", "", "The outermost module's class."),
    Column("precision", "", "The type in which most modelled time is spent."),
    Column("categories", "", "Each op category, its µs of compute per device, and its calls."),
    Column("timeline_us", "", "Rows of gpu_timeline, in µs per device."),
    Column("warnings", "", "Ops whose figures are doubtful."),
)

READS = (
    "op_costs",
    "unified_perf_summary",
    "GEMM",
    "verdict",
    "idle_attribution",
    "what_if",
    "inference_phases",
    "decode_roofline",
    "decode_kernels",
)
TABLES = (
    Table(
        "findings",
        "What to fix, in order: by the likely gain, but the cheaper fix first where ranges "
        "overlap.",
        FINDINGS,
        findings,
        preview=PREVIEW,
        reads=READS,
        steady=True,
    ),
    Table(
        "finding_ops",
        "The ops behind each compute or fusion finding.",
        _FINDING_OPS,
        finding_ops,
        preview=("tier", "finding_rank", "op", "time_us", "efficiency_pct"),
        reads=READS,
        steady=True,
    ),
    Table(
        "advice_basis",
        "How much of the trace the findings explain.",
        _BASIS,
        advice_basis,
        reads=READS,
        steady=True,
    ),
)
