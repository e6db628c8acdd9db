"""The headline and the charts of a diff."""

from typing import Any

from tracelens_core import Report
from tracelens_core.cells import records
from tracelens_core.text import format_change, format_time
from tracelens_html.headline import Figure, Headline
from tracelens_html.sources import PART_COLUMNS, need, optional
from tracelens_html.time_charts import stacked

_COMPONENTS, _OPS = 10, 12
_BASES = {"step": "per step", "window": "in the window", "GPU span": "in the GPU span"}


def _change(run: dict[str, Any]) -> str:
    if run["delta_pct"] is None:
        return f"{run['name']} differs by {format_change(run['delta_us'])}"
    if round(run["delta_pct"], 1) == 0:
        return f"{run['name']} takes the same time"
    change = "is {:.1f}% slower" if run["delta_pct"] > 0 else "takes {:.1f}% less time"
    noisy = ", within noise" if abs(run["delta_us"]) <= (run["noise_us"] or 0) else ""
    return f"{run['name']} {change.format(abs(run['delta_pct']))}{noisy}"


def _figure(run: dict[str, Any], note: str) -> Figure:
    device = f" · {run['device_name']}" if run["device_name"] else ""
    return Figure(run["name"], format_time(run["time_us"]), note + device)


def of_diff(report: Report) -> Headline:
    baseline, *candidates = records(report["diff_runs"])
    figures = [_figure(baseline, "baseline")]
    figures += [_figure(run, format_change(run["delta_us"])) for run in candidates]
    if (gate := optional(report, "diff_gate", "result")) is not None:
        failed = int((gate["result"] == "fail").sum())
        note = f"{failed} of {len(gate)} limits exceeded"
        figures.append(Figure("Gate", "Fail" if failed else "Pass", note))
    explanation = f"Against {baseline['name']}, {_BASES.get(baseline['basis'], baseline['basis'])}."
    parts = report["diff_summary"]
    most = records(parts.loc[[parts["delta_us"].abs().idxmax()]])[0]
    if most["delta_us"]:
        explanation += (
            f" The largest change is in {most['component']}: {format_change(most['delta_us'])}."
        )
    return Headline("; ".join(map(_change, candidates)), explanation, [], figures, [], [])


def waterfalls(report: Report) -> dict[str, Any]:
    table = need(report, "diff_summary", "component", "baseline_us", "delta_us", "candidate")
    baseline = str(report["diff_runs"]["name"].iloc[0])
    found = []
    for candidate, rows in table.groupby("candidate", sort=False):
        changed = rows[rows["delta_us"] != 0].sort_values("delta_us", key=abs, ascending=False)
        steps = changed[["component", "delta_us"]].head(_COMPONENTS).to_numpy().tolist()
        if len(rest := changed.iloc[_COMPONENTS:]):
            steps.append([f"{len(rest)} others", rest["delta_us"].sum()])
        start = rows["baseline_us"].sum()
        found.append({"from": baseline, "to": str(candidate), "start": start, "steps": steps})
    return {"waterfalls": found}


def runs(report: Report) -> dict[str, Any]:
    table = need(report, "diff_runs", "name", *PART_COLUMNS)
    return stacked(table.set_index("name")[PART_COLUMNS], "{}")


def changed_ops(report: Report) -> dict[str, Any]:
    table = need(report, "diff_ops", "name", "delta_us", "candidate")
    sums = table.groupby(["name", "candidate"], as_index=False)[["delta_us"]].sum()
    top = sums.sort_values("delta_us", key=abs, ascending=False).head(_OPS)
    names = top["name"]
    if sums["candidate"].nunique() > 1:
        names = top["candidate"].astype(str) + ": " + names
    return {"names": names.tolist(), "deltas": top["delta_us"].tolist()}
