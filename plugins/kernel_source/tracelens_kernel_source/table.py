"""Resolves every kernel of a trace, for the table `kernel_sources`."""

from collections.abc import Sequence

import attrs
import numpy as np
import pandas as pd

from tracelens_core import Kind, NotApplicable, Report
from tracelens_core.arrays import gather, objects
from tracelens_core.cells import records
from tracelens_kernel_source import codes
from tracelens_kernel_source.resolver import Resolution, Resolver


def kernel_sources(report: Report, search_paths: Sequence[str] | None) -> pd.DataFrame:
    trace, resolver = report.trace, Resolver(report.pipeline, search_paths, report.diagnostics)
    launches = _distinct_launches(report)
    launches["op"] = gather(trace.names, launches["op"].to_numpy(), None)
    launches["name"] = trace.names[launches["name"]]
    hip = _is_rocm(report)
    found = objects(
        resolver.resolve(
            one["name"], one["op"] or "", _stack(report, one["row"]), one["file"], hip=hip
        )
        for one in records(launches)
    )
    place = pd.factorize(objects((r.verdict, r.source_file, r.line) for r in found))[0]
    groups = launches.assign(found=found).groupby([launches["name"], place], sort=False)
    table = groups.head(1).loc[:, ["name", "op", "found"]].reset_index(drop=True)
    table["count"] = groups["count"].sum().to_numpy()
    table["time_us"] = groups["time"].sum().to_numpy() / 1e3
    table["gpu_pct"] = 100 * table["time_us"] / (table["time_us"].sum() or np.nan)
    for field in attrs.fields_dict(Resolution):
        table[field] = [getattr(resolution, field) for resolution in table["found"]]
    table = table.astype({"line": "Int64", "confidence": "float64"})
    doubted = table[table["confidence"] < 1]
    codes.SOURCES_IN_DOUBT.record(
        report.diagnostics, count=len(doubted), time_pct=float(doubted["gpu_pct"].sum())
    )
    return table.sort_values(["time_us", "name"], ascending=[False, True], ignore_index=True)


def _distinct_launches(report: Report) -> pd.DataFrame:
    """Kernels by name, op, calling frame and recorded file, most time first, with an example."""
    trace, events = report.trace, report.work.events
    events = events[events["kind"] == Kind.KERNEL]
    if events.empty:
        raise NotApplicable("the trace has no kernels")
    rows, op = events.index.to_numpy(), events["op"].to_numpy()
    launches = pd.DataFrame({"name": trace.name[rows], "op": gather(trace.name, op), "file": ""})
    launches["frame"] = trace.labels["frame"][rows] if "frame" in trace.labels else ""
    if (files := trace.side.get("kernel_files")) is not None:
        by_uid = files.set_index("uid")["file"]
        launches["file"] = by_uid.reindex(gather(trace.uid, op), fill_value="").to_numpy()
    groups = launches.assign(row=rows, time=trace.duration[rows]).groupby(
        list(launches.columns), sort=False, dropna=False, observed=True, as_index=False
    )
    distinct = groups.agg(row=("row", "first"), count=("row", "size"), time=("time", "sum"))
    return distinct.sort_values("time", ascending=False, kind="stable", ignore_index=True)


def _is_rocm(report: Report) -> bool | None:
    trace, launch = report.trace, report.work.events["launch"].to_numpy()
    calls = trace.names[np.unique(trace.name[launch[launch >= 0]])]
    return next((call.startswith("hip") for call in calls if call.startswith(("hip", "cu"))), None)


def _stack(report: Report, row: int) -> list[str]:
    """The frames above a row, outermost first."""
    trace, frames = report.trace, []
    while (row := int(report.tree.parent[row])) >= 0:
        if trace.kind[row] == Kind.FRAME:
            frames.append(trace.names[trace.name[row]])
    return frames[::-1]
