"""The Analysis of one trace, from the advisor's tables."""

from typing import Any

import attrs
import pandas as pd

from tracelens_advisor.document.analysis import Analysis, Category, Side
from tracelens_advisor.finding import SYSTEM, Finding, Impact, OpRow
from tracelens_advisor.ranks import STRAGGLER
from tracelens_advisor.rules.compute import FLOOR_PCT, MAX_KERNELS
from tracelens_advisor.tables import gain_in
from tracelens_advisor.workload import GRAPH_GATE_PCT
from tracelens_core import NotApplicable, Report
from tracelens_core.cells import merged_notes, records

UNKNOWN_PLATFORM = "Unknown GPU"
_BASES = (
    "This table covers the GPU's timeline, from its first event to its last. Predicted gains, and "
    "the idle time in system findings, are of the steady part, with the host's time around it."
)


def analysis(report: Report) -> Analysis:
    """Of a run of ranks, it describes the straggler, else the first rank with GPU events."""
    if "findings" not in report.pipeline.tables:
        raise NotApplicable("the advisor is turned off", "Add it to --plugins.")
    rank, scope, stragglers = None, "", []
    if report.scope == "run":
        stragglers = [
            row for row in records(report["run_findings"]) if row["category"] == STRAGGLER
        ]
        rank = stragglers[0]["example_rank"] if stragglers else report["advice_basis"]["rank"].min()
        scope = f"These are the figures of rank {rank:.0f}, one of {len(report['ranks'])}."

    def own(name: str) -> pd.DataFrame:
        table = report[name]
        if rank is None:
            return table
        ranks = table["trace_rank" if "trace_rank" in table else "rank"]
        return table[ranks.isna() | ranks.eq(rank)]

    (basis,), ops = records(own("advice_basis")), records(own("finding_ops"))
    found = [(row["rank"], _finding(row, ops)) for row in records(own("findings"))]
    found = [(place + len(stragglers) * (one.tier == SYSTEM), one) for place, one in found]
    found[:0] = [(1, _finding(row, [])) for row in stragglers]
    summary = own("summary").dropna(subset="value")
    facts = dict(zip(summary["metric"], summary["value"], strict=True))
    platform = facts.get("arch") or facts.get("device_name") or UNKNOWN_PLATFORM
    categories = [Category(*one) for one in basis["categories"]]
    side = Side.of(platform, basis["timeline_us"], categories)
    return Analysis(
        sides=[side],
        findings=found,
        model=basis["model"],
        precision=basis["precision"],
        hardware=_hardware(own("arch")) if "arch" in report else {},
        warnings=[*basis["warnings"], *warnings(own("diagnostics"))],
        scope=f"{scope} {_BASES}".strip(),
        banner=_banner(basis) if basis["is_gated"] else "",
    )


def warnings(diagnostics: pd.DataFrame) -> list[str]:
    notes = (note for note in merged_notes(diagnostics) if note["severity"] == "warning")
    return [f"{note['message']} {note['remedy']}".strip() for note in notes]


def _fields(cls: type, row: dict[str, Any]) -> dict[str, Any]:
    return {name: row[name] for name in attrs.fields_dict(cls) if name in row}


def _finding(row: dict[str, Any], ops: list[dict[str, Any]]) -> Finding:
    scores = [row[f"impact_{name}"] for name in Impact._fields]
    own = [op for op in ops if (op["tier"], op["finding_rank"]) == (row["tier"], row["rank"])]
    return Finding(
        **_fields(Finding, row),
        gain=gain_in(row),
        impact=None if None in scores else Impact(*scores),
        rows=tuple(OpRow(**_fields(OpRow, op)) for op in own),
    )


def _hardware(arch: pd.DataFrame) -> dict[str, str]:
    facts = {}
    for peak in records(arch[arch["in_roofline"].eq(True)]):
        if peak["figure"].startswith("matrix_"):
            dtype = peak["figure"].removeprefix("matrix_").upper()
            facts[f"Peak MAF ({dtype})"] = f"{peak['value']:g} TFLOPS"
        elif peak["unit"] == "GB/s":
            facts["Peak HBM BW"] = f"{peak['value'] / 1e3:g} TB/s"
    return facts


def _banner(basis: dict[str, Any]) -> str:
    return (
        f"{basis['graph_replay_pct']:.1f}% of kernel time is in replays whose ops the trace does "
        f"not record; the gate is {GRAPH_GATE_PCT}%. What is unknown of such kernels is left as a "
        "dash, and their scores are estimates. All scores are shares of kernel time. "
        f"Floor: {FLOOR_PCT} %E2E. Cap: {MAX_KERNELS} items. Dropped: {basis['dropped_kernels']}. "
        "For rooflines, also record the graph's capture, or profile in eager mode."
    )
