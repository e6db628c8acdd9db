"""The data of the charts about ops: the drill-down, the flame graphs and the roofline."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from tracelens_core import NotApplicable, Report
from tracelens_core.cells import records
from tracelens_core.model.names import module_class
from tracelens_html.paths import Path, nested, totals
from tracelens_html.sources import count_of, need, optional

_NODES, _POINTS, _ROOFS = 4000, 400, 3
_KERNEL_DEPTH = 4
_TIME = "total_direct_kernel_time_sum"


def _shape(dims: object) -> str:
    """The tensors' shapes, as `8×64, 64×32`."""
    if not isinstance(dims, tuple | list):
        return "(no shapes recorded)"
    if dims and all(isinstance(size, int) for size in dims):
        return "×".join(map(str, dims))
    return ", ".join(_shape(one) for one in dims if one) or "(no tensors)"


def _tree(
    times: dict[Path, float], among: int, what: str, calls: dict[Path, float] | None = None
) -> dict[str, Any]:
    means = {path: time / among for path, time in times.items()}
    root = nested(means, _NODES, calls and {path: n / among for path, n in calls.items()})
    if not root["children"]:
        raise NotApplicable("no time was recorded")
    return {"root": root, "note": f"Times are means over {among} {what}." if among > 1 else ""}


def _gpu_tree(
    report: Report,
    table: pd.DataFrame,
    times: dict[Path, float],
    calls: dict[Path, float] | None = None,
) -> dict[str, Any]:
    ranks = count_of(table, "rank")
    tree = _tree(times, ranks, "ranks", calls)
    devices = optional(report, "devices")
    if devices is not None and len(devices) > count_of(devices, "rank"):
        tree["note"] += " A trace's devices are added up."
    return tree | {"colour": "compute"}


def drill_down(report: Report) -> dict[str, Any]:
    keys = ["name", "op category", "Input Dims", "kernel_details_summary"]
    if "gpu_timeline" not in report and optional(report, "host_ops") is not None:
        return _host_ops(report)
    table = need(report, "ops_unique_args", *keys, _TIME, "operation_count")
    own_category = _kernel_categories(report)
    times: list[tuple[Path, float]] = []
    calls: dict[Path, float] = {}
    rows = table[[*keys, _TIME, "operation_count"]].itertuples(index=False)
    for name, category, dims, kernels, time, count in rows:
        shape, launched = _shape(dims), []
        for kernel, share, launches in _kernel_shares(kernels):
            kind = category
            # A graph replay spans categories. What kernel_summary lacks of it is no kernel.
            if category == "mixed" and own_category:
                kind = own_category.get((name, kernel), "copies and memsets")
            path = (str(kind), str(name), shape, kernel)
            times.append((path, time * share))
            launched.append((path, launches))
        # No more calls can have had a part in a category than there were kernels in it.
        for branch, events in totals(launched).items():
            runs = events if len(branch) == _KERNEL_DEPTH else min(count, events)
            calls[branch] = calls.get(branch, 0) + runs
    tree = _gpu_tree(report, table, totals(times), calls)
    return tree | {"heading": "Category, op, shapes, kernel"}


def _kernel_shares(kernels: object) -> Iterator[tuple[str, float, int]]:
    """Kernels of one op may overlap, so they divide its time in proportion to their durations."""
    if not isinstance(kernels, list) or not kernels:
        yield "(no kernels recorded)", 1, 0
        return
    whole = sum(kernel.get("total_duration_us", 0) for kernel in kernels)
    for kernel in kernels:
        share = kernel.get("total_duration_us", 0) / whole if whole else 1 / len(kernels)
        yield str(kernel["name"]), share, kernel.get("count", 0)


def _kernel_categories(report: Report) -> dict[tuple[str, str], str]:
    columns = ["Parent cpu_op", "Kernel name", "Parent op category"]
    table = optional(report, "kernel_summary", *columns)
    if table is None:
        return {}
    rows = table[columns].fillna({"Parent cpu_op": "(no launch recorded)"}).drop_duplicates()
    return {(op, kernel): category for op, kernel, category in rows.itertuples(index=False)}


def _host_ops(report: Report) -> dict[str, Any]:
    table = need(report, "host_ops", "name", "self_us", "calls")
    rows = records(table.groupby("name", as_index=False)[["self_us", "calls"]].sum())
    times: dict[Path, float] = {(row["name"],): row["self_us"] for row in rows}
    calls: dict[Path, float] = {(row["name"],): row["calls"] for row in rows}
    return _tree(times, count_of(table, "rank"), "ranks", calls) | {
        "heading": "Op",
        "colour": "host",
        "table": "host_ops",
        "lead": "Host time in each op, less that of the ops it calls.",
    }


def module_flame(report: Report) -> dict[str, Any]:
    table = need(report, "modules", "module", "gpu_us")
    # Block_0 and Block_1 become one box, or a deep model would be all slivers.
    classes = table["module"].map(module_class)
    sums = table["gpu_us"].groupby(classes).sum()
    times = {tuple(str(module).split("/")): time for module, time in sums.items()}
    return _gpu_tree(report, table, times)


def stack_flame(report: Report) -> dict[str, Any]:
    table = need(report, "stack_times", "stack", "time_us", "measured_on")
    on_gpu = table[table["measured_on"] == "GPU"]
    table = on_gpu if len(on_gpu) else table
    times: dict[Path, float] = {}
    for stack, time in zip(map(tuple, table["stack"]), table["time_us"], strict=True):
        times[stack] = times.get(stack, 0) + time
    if len(on_gpu):
        return _gpu_tree(report, table, times)
    tree = _tree(times, count_of(table, "rank"), "ranks")
    return tree | {"colour": "host", "lead": "Host time by Python frame and op, over all threads."}


def idle_flame(report: Report) -> dict[str, Any]:
    levels = ["cause", "within", "frame", "op"]
    table = need(report, "idle_attribution", *levels, "idle_us")
    sums = table.fillna(dict.fromkeys(levels, "")).groupby(levels)["idle_us"].sum().reset_index()
    leaves = (
        (tuple(dict.fromkeys(str(name) for name in names if name)), time)
        for *names, time in sums.itertuples(index=False)
    )
    return _tree(totals(leaves), count_of(table, "rank", "device"), "devices") | {"colour": "idle"}


def roofline(report: Report) -> dict[str, Any]:
    names = {"FLOPS/Byte": "intensity", "TFLOPS/s_mean": "tflops", "Kernel Time (µs)_sum": "us"}
    table = need(report, "unified_perf_summary", "name", "op category", "Input Dims", *names)
    table = table.rename(columns=names)
    table = table.assign(**{c: table.get(c) for c in ("Compute Spec", "Pct Roofline_mean")})
    table = table.astype(dict.fromkeys([*names.values(), "Pct Roofline_mean"], float))
    placed = table[(table["intensity"] > 0) & (table["tflops"] > 0)]
    if placed.empty:
        raise NotApplicable(
            "no op has known FLOPs and bytes",
            "They come from tensor shapes: in PyTorch, profile with record_shapes=True.",
        )
    placed = placed.assign(shape=placed["Input Dims"].map(_shape))
    keys = ["name", "op category", "shape", "Compute Spec", "intensity"]
    points = placed.groupby(keys, dropna=False, as_index=False).agg(
        tflops=("tflops", "mean"), pct=("Pct Roofline_mean", "mean"), us=("us", "sum")
    )
    points = points.nlargest(_POINTS, "us")
    note = f"The points hold {100 * points['us'].sum() / table['us'].sum():.0f}% of the ops' time."
    points["us"] /= count_of(table, "rank")
    roofs = _roofs(report, points)
    if not roofs:
        note += " The device's limits are not known: name it with --arch."
    points = points.rename(columns={"op category": "category", "Compute Spec": "spec"})
    return {"points": records(points), "roofs": roofs, "note": note}


def _roofs(report: Report, points: pd.DataFrame) -> list[dict[str, Any]]:
    """The limits that apply to the most time."""
    arch = optional(report, "arch", "figure", "value", "in_roofline")
    if arch is None:
        return []
    peaks = arch[arch["in_roofline"].eq(True)].groupby("figure")["value"].first().to_dict()
    specs = points.groupby("Compute Spec")["us"].sum().nlargest(_ROOFS).index
    by_peak: dict[float, list[str]] = {}
    for spec in specs.intersection(list(peaks), sort=False) if "bw_gbps" in peaks else ():
        by_peak.setdefault(peaks[spec], []).append(spec)
    return [
        {"name": ", ".join(names), "tflops": tflops, "tbps": peaks["bw_gbps"] / 1e3}
        for tflops, names in by_peak.items()
    ]
