"""The tables of AMD TraceLens's JAX report that the common ones do not give."""

import re
from typing import Any

import numpy as np
import pandas as pd

from tracelens_core import Column, Kind, NotApplicable, Report, Role, Table, argument_columns
from tracelens_core.arrays import gather, objects
from tracelens_core.op_columns import (
    CALL_KEY_COLUMNS,
    DEVICE,
    KERNEL_DETAIL_COLUMNS,
    PERCENT_COLUMNS,
    STATS,
    ranked,
    stat_columns,
)
from tracelens_jax.options import JaxOptions

INPUTS = "hlo_inputs"  # a side table of `uid` and `bytes`
_DIRECT, _SUBTREE = "total_direct_kernel_time", "total_subtree_kernel_time"
_LIBRARY_CATEGORIES = ("GEMM", "CONV", "SDPA")


def _events(report: Report) -> pd.DataFrame:
    if "hlo_op" not in report.trace.labels:
        raise NotApplicable("the trace has no XLA instructions")
    return report.work.events


def _kernels(report: Report) -> pd.DataFrame:
    events = _events(report)
    kernels = events[events["kind"] == Kind.KERNEL]
    if words := report.pipeline.options(JaxOptions).hlo_keywords:
        origins = [report.trace.labels.get(label) for label in ("hlo_scope", "frame")]
        wanted = np.zeros(len(report.trace), bool)
        for origin in origins:
            if isinstance(origin, pd.Categorical):
                wanted |= origin.isin([c for c in origin.categories if any(w in c for w in words)])
        kernels = kernels[wanted[kernels.index]]
    if kernels.empty:
        raise NotApplicable("no kernel matches --hlo-keywords" if words else "no kernel ran")
    return kernels.sort_values("start", kind="stable")


def _generated(report: Report) -> pd.DataFrame:
    kernels = report.cached(_kernels)
    library = [c for c in kernels["category"].unique() if c.startswith(_LIBRARY_CATEGORIES)]
    kernels = kernels[~kernels["category"].isin(library) & (kernels["role"] == Role.COMPUTE)]
    if kernels.empty:
        raise NotApplicable("every kernel is a GEMM, convolution, attention, collective or copy")
    return kernels


def gpu_events_averages(report: Report) -> pd.DataFrame:
    events, timeline = _events(report), report["gpu_timeline"]
    # A device that only copies would dilute the others' computation.
    computing = events["device"][events["role"] == Role.COMPUTE].unique()
    if len(computing):
        timeline = timeline[timeline["device"].isin(computing)]
    flags = [label for label in report.work.group_labels if label in timeline]
    mean = timeline.groupby(["type", *flags], sort=False)["time ms"].sum()
    table = (mean / timeline["device"].nunique()).reset_index()
    total = table["time ms"].where(table["type"] == "total_time")
    total = total.groupby([table[flag] for flag in flags] or np.zeros(len(table))).transform("max")
    table["percent"] = 100 * table["time ms"] / total.where(total > 0)
    return table[["type", "time ms", "percent", *flags]]


def _per_kernel(report: Report, kernels: pd.DataFrame) -> pd.DataFrame:
    trace, rows = report.trace, kernels.index.to_numpy()
    names, time = trace.names[kernels["name"]], kernels["duration"].to_numpy() / 1e3
    launch, op = kernels["launch"].to_numpy(), kernels["op"].to_numpy()
    latency = np.where(launch >= 0, kernels["start"] - trace.start[launch], np.nan) / 1e3
    return pd.DataFrame(
        {
            "name": names,
            "UID": trace.uid[rows],
            "op category": kernels["category"].to_numpy(),
            _DIRECT: time,
            _SUBTREE: time,
            "direct_kernel_count": 1,
            "pid": kernels["device"].to_numpy() + 1,
            "tid": kernels["stream"].astype("Int64").where(kernels["stream"] >= 0).array,
            **argument_columns(trace, gather(trace.signature, op)),
            "kernel_details": objects(
                [{"name": n, "dur": t}] for n, t in zip(names, time.tolist(), strict=True)
            ),
            "GPU_kernel_launch_latency": latency,
        }
    )


def _origins(report: Report, kernels: pd.DataFrame) -> dict[str, Any]:
    rows, labels = kernels.index.to_numpy(), report.trace.labels
    found = {name: labels[name][rows] if name in labels else None for name in _ORIGINS}
    return {"device": kernels["device"].to_numpy(), **found}


def kernel_launchers(report: Report) -> pd.DataFrame:
    kernels = report.cached(_kernels)
    return _per_kernel(report, kernels).assign(**_origins(report, kernels))


def df_xla_perf(report: Report) -> pd.DataFrame:
    kernels, trace = _generated(report), report.trace
    size = trace.side[INPUTS].set_index("uid")["bytes"][trace.uid[kernels.index]].to_numpy()
    return _per_kernel(report, kernels).assign(total_input_bytes=size, **_origins(report, kernels))


def _with_time_per_gpu(report: Report, table: pd.DataFrame) -> pd.DataFrame:
    devices = report.cached(_kernels)["device"].nunique()
    return table.assign(**{_PER_GPU.name: table[f"{_DIRECT}_ms"] / devices})


def _by_name(report: Report, kernels: pd.DataFrame, names: Any) -> pd.DataFrame:
    groups = kernels.assign(name=names).groupby("name")
    time = groups["duration"].sum()
    table = pd.DataFrame({f"{which}_sum": time / 1e3 for which in (_DIRECT, _SUBTREE)})
    table[f"{_DIRECT}_ms"] = table[f"{_SUBTREE}_ms"] = time / 1e6
    table["Count"] = groups.size()
    table["Categories"] = groups["category"].unique().map(sorted)
    return _with_time_per_gpu(report, ranked(table.reset_index(), f"{_DIRECT}_sum", "name"))


def xla_summary(report: Report) -> pd.DataFrame:
    kernels = _generated(report)
    which, distinct = pd.factorize(kernels["name"].to_numpy())
    stems = objects(re.sub(r"\d+", "", name) for name in report.trace.names[distinct])
    return _by_name(report, kernels, stems[which])


def kernel_launchers_summary(report: Report) -> pd.DataFrame:
    kernels = report.cached(_kernels)
    return _by_name(report, kernels, report.trace.names[kernels["name"]])


def kernel_launchers_summary_by_category(report: Report) -> pd.DataFrame:
    groups = report.cached(_kernels).groupby("category", observed=True)["duration"]
    table = pd.DataFrame({"Count": groups.size(), f"{_DIRECT}_ms": groups.sum() / 1e6})
    table = table.rename_axis("op category").reset_index()
    return _with_time_per_gpu(report, ranked(table, f"{_DIRECT}_ms", "op category"))


def kernel_launchers_unique_args(report: Report) -> pd.DataFrame:
    kernels = report.cached(_kernels).sort_index()
    calls = report.work.calls(pd.Series(kernels.index, kernels.index))
    op = kernels["op"][calls.frame["row"]].to_numpy()
    calls = calls.assign({"signature": gather(report.trace.signature, op)})
    groups = calls.group_by(["name", "op category", "signature"])
    table = groups.keys().assign(operation_count=groups.count())
    for how in (*STATS, "sum"):
        table[f"{_DIRECT}_{how}"] = table[f"{_SUBTREE}_{how}"] = groups.stat("time_us", how)
    table["ex_UID"] = groups.first["uid"]
    table["kernel_details_summary"] = groups.kernel_details()[0]
    return ranked(table, f"{_DIRECT}_sum", "ex_UID")


_ORIGINS = {
    "hlo_module": "The compiled program.",
    "hlo_op": "The instruction.",
    "hlo_scope": "JAX's name for it, with the scopes and transformations around it.",
    "frame": "The line of the user's code that it comes from.",
}
_SAME = "The same: a kernel has nothing below it."
_PER_KERNEL = (
    Column("name", "", "The kernel."),
    Column("UID", "", "Its number among the trace's events."),
    CALL_KEY_COLUMNS[1],
    Column(_DIRECT, "µs", "Its duration."),
    Column(_SUBTREE, "µs", _SAME),
    Column("direct_kernel_count", "", "Always 1."),
    Column("pid", "", "The device's number plus 1."),
    Column("tid", "", "The stream."),
    *CALL_KEY_COLUMNS[-4:],
    Column("kernel_details", "", "Its name and its duration in µs."),
    Column("GPU_kernel_launch_latency", "µs", "From the start of its launch to its own."),
)
_COUNT = Column("Count", "", "How often they ran.")
_TIME_MS = Column(f"{_DIRECT}_ms", "ms", "Their summed duration.")
_PER_GPU = Column("time ms per gpu", "ms", "The time, divided among the devices with kernels.")
_BY_NAME = (
    Column(f"{_DIRECT}_sum", "µs", "Their summed duration."),
    Column(f"{_SUBTREE}_sum", "µs", _SAME),
    _TIME_MS,
    Column(f"{_SUBTREE}_ms", "ms", _SAME),
    _COUNT,
    Column("Categories", "", "The categories of their ops."),
    *PERCENT_COLUMNS,
    _PER_GPU,
)
_ORIGIN_COLUMNS = (DEVICE, *(Column(name, "", meaning) for name, meaning in _ORIGINS.items()))
_GENERATED = "that are no GEMM, convolution, attention, collective or copy"

TABLES = (
    Table(
        "gpu_events_averages",
        "An XLA profile's gpu_timeline, averaged over the devices that compute.",
        (
            Column("type", "", "The kind of time, as in gpu_timeline."),
            Column("time ms", "ms", "Its mean length."),
            Column("percent", "%", "Its share of the mean total_time."),
        ),
        gpu_events_averages,
    ),
    Table(
        "xla_summary",
        f"An XLA profile's kernels {_GENERATED}.",
        (Column("name", "", "The kernel's name without its digits."), *_BY_NAME),
        xla_summary,
    ),
    Table(
        "kernel_launchers_summary",
        "The rows of kernel_launchers, added up by name.",
        (_PER_KERNEL[0], *_BY_NAME),
        kernel_launchers_summary,
        on_request=True,
    ),
    Table(
        "kernel_launchers_summary_by_category",
        "The rows of kernel_launchers, added up by category.",
        (CALL_KEY_COLUMNS[1], _COUNT, _TIME_MS, *PERCENT_COLUMNS, _PER_GPU),
        kernel_launchers_summary_by_category,
        on_request=True,
    ),
    Table(
        "kernel_launchers_unique_args",
        "The rows of kernel_launchers, grouped by name and arguments.",
        (
            _PER_KERNEL[0],
            CALL_KEY_COLUMNS[1],
            *CALL_KEY_COLUMNS[-4:],
            Column("operation_count", "", "How often it ran with these arguments."),
            *stat_columns(_DIRECT, "µs", "duration", (*STATS, "sum")),
            *stat_columns(_SUBTREE, "µs", "duration, once more", (*STATS, "sum")),
            Column("ex_UID", "", "The first one's number among the trace's events."),
            KERNEL_DETAIL_COLUMNS[0],
            *PERCENT_COLUMNS,
        ),
        kernel_launchers_unique_args,
        on_request=True,
    ),
    Table(
        "kernel_launchers",
        "Every kernel of an XLA profile, with its instruction, arguments and launch latency.",
        (*_PER_KERNEL, *_ORIGIN_COLUMNS),
        kernel_launchers,
        on_request=True,
    ),
    Table(
        "df_xla_perf",
        f"The rows of kernel_launchers {_GENERATED}.",
        (
            *_PER_KERNEL,
            Column("total_input_bytes", "B", "The size of its instruction's operands."),
            *_ORIGIN_COLUMNS,
        ),
        df_xla_perf,
        on_request=True,
    ),
)
