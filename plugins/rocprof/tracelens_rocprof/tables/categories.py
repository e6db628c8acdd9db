"""Kernel time by category, communication included. What a kernel is comes from the classifiers."""

import numpy as np
import pandas as pd

from tracelens_core import Column, KernelInfo, Kind, NotApplicable, Report, Role, Table, Timeline
from tracelens_core.arrays import group_rows
from tracelens_core.op_columns import PERCENT_COLUMNS, ranked
from tracelens_rocprof.tables.common import device_events

_TIME = "total_direct_kernel_time_ms"
_REST, _RCCL = "xla", "rccl"
_COMPUTE_ROWS = (
    *(_REST, "aiterfwd", "aiterbwd", "gemm", "ckbwd", "ckfwd", "te"),
    *("memcpy/memset", "fillBuffer"),
)
_ATTENTION = {"SDPA_fwd": "fwd", "InferenceAttention": "fwd", "SDPA_bwd": "bwd"}
_GEMMS = ("GEMM", "GroupedGEMM_fwd")


def _row(role: int, info: KernelInfo) -> str:
    """The row of category_summary."""
    if role != Role.COMPUTE:
        return _RCCL if role == Role.COMMUNICATION else "memcpy/memset"
    if info.library in ("AITER", "CK") and info.category in _ATTENTION:
        return info.library.lower() + _ATTENTION[info.category]
    if info.library == "Transformer Engine":
        return "te"
    if (info.library, info.category) == ("Runtime", "fill"):
        return "fillBuffer"
    return "gemm" if info.category in _GEMMS else _REST


def classified(report: Report) -> pd.DataFrame:
    """Each kernel by its own name: the events' category is that of the ROCTx range above."""
    kernels = device_events(report, Kind.KERNEL)[["name", "role", "device", "start", "end"]]
    which, first = group_rows(kernels["name"].to_numpy(), kernels["role"].to_numpy())
    categories, rows = [], []
    for name, role in kernels[["name", "role"]].iloc[first].itertuples(index=False):
        info = report.pipeline.classify_kernel(report.trace.names[name])
        by_role = {Role.COMMUNICATION: "communication", Role.COPY: "copy"}.get(role, "other")
        categories.append(info.category or by_role)
        rows.append(_row(role, info))
    return kernels.assign(
        category=pd.Categorical(categories)[which],
        row=pd.Categorical(rows, [*_COMPUTE_ROWS, _RCCL])[which],
        duration=kernels["end"] - kernels["start"],
    )


def kernel_summary_by_category(report: Report) -> pd.DataFrame:
    groups = report.cached(classified).groupby("category", observed=True)["duration"]
    table = pd.DataFrame({"Count": groups.size(), _TIME: groups.sum() / 1e6})
    table.insert(0, "op category", table.index.astype(object))
    return ranked(table, _TIME, "op category")


def category_summary(report: Report) -> pd.DataFrame:
    tables = {
        device: _device_rows(kernels)
        for device, kernels in report.cached(classified).groupby("device")
    }
    tables["Avg"] = pd.concat(tables).groupby(level=1, sort=False).mean()
    return pd.concat(tables, names=["GPU ID", "Category"]).reset_index()


def _device_rows(kernels: pd.DataFrame) -> pd.DataFrame:
    groups = kernels.groupby("row", observed=False)["duration"]
    time = {str(row): float(ns) for row, ns in groups.sum().items()}
    count = {str(row): float(n) for row, n in groups.size().items()}
    timeline = Timeline.of(kernels)
    compute, exposed = sum(time[row] for row in _COMPUTE_ROWS), timeline.exposed_comm.length
    time["overlapped_comm"] = timeline.communication.length - exposed
    time["non_overlapped_comm"] = exposed
    time["compute_total"], time["total_incl_comm"] = compute, compute + exposed
    count["compute_total"], count["total_incl_comm"] = len(kernels) - count[_RCCL], len(kernels)
    times = pd.Series(time)
    return pd.DataFrame(
        {
            "Total runtime (ms)": times / 1e6,
            "Total count": pd.Series(count).reindex(times.index),
            "Fraction of compute runtime": times / (compute or np.nan),
            "Fraction of total runtime": times / (compute + exposed or np.nan),
        }
    )


def xla_top(report: Report) -> pd.DataFrame:
    kernels = report.cached(classified)
    stats = kernels[kernels["row"] == _REST].groupby("name")["duration"].agg(["sum", "count"])
    if stats.empty:
        raise NotApplicable("every kernel has a row of its own in category_summary")
    table = pd.DataFrame(
        {
            "Kernel": report.trace.names[stats.index],
            "Total time (ms)": stats["sum"] / 1e6,
            "Count": stats["count"],
            "Fraction of XLA": stats["sum"] / (stats["sum"].sum() or np.nan),
        }
    )
    return table.sort_values(
        ["Total time (ms)", "Kernel"], ascending=[False, True], ignore_index=True
    )


TABLES = (
    Table(
        "kernel_summary_by_category",
        "Summed kernel time per category of kernel, communication included.",
        (
            Column("op category", "", "The kernel's own category, whatever range launched it."),
            Column("Count", "", "Kernels."),
            Column(_TIME, "ms", "Their summed duration."),
            *PERCENT_COLUMNS,
        ),
        kernel_summary_by_category,
    ),
    Table(
        "category_summary",
        "Summed kernel time per GPU, in the categories of a JAX training run.",
        (
            Column("GPU ID", "", "The device's number in the trace, or Avg for the mean of all."),
            Column(
                "Category",
                "",
                "A kind of kernel, with xla for all the rest; communication with and without "
                "compute beside it; all but rccl; and that plus non_overlapped_comm.",
            ),
            Column("Total runtime (ms)", "ms", "Summed duration; wall time for the two *_comm."),
            Column("Total count", "", "Kernels."),
            Column("Fraction of compute runtime", "fraction", "Its share of compute_total."),
            Column("Fraction of total runtime", "fraction", "Its share of total_incl_comm."),
        ),
        category_summary,
    ),
    Table(
        "xla_top",
        "The kernels in the xla row of category_summary, over all GPUs.",
        (
            Column("Kernel", "", "The kernel."),
            Column("Total time (ms)", "ms", "Its summed duration."),
            Column("Count", "", "How often it ran."),
            Column("Fraction of XLA", "fraction", "Its share of the table's time."),
        ),
        xla_top,
    ),
)
