"""GPU time by kernel. Copies and memsets are not kernels."""

import numpy as np
import pandas as pd

from tracelens_core import Column, Kind, NotApplicable, Report, RunOptions, Table, argument_columns
from tracelens_core.arrays import gather
from tracelens_core.builtin.options import TableOptions
from tracelens_core.op_columns import DEVICE, stat_columns

_DURATION, _SHORT = "Kernel duration (µs)", "Short Kernel duration (µs)"


def _kernels(report: Report) -> pd.DataFrame:
    trace, events = report.trace, report.work.events
    kernels = events[events["kind"] == Kind.KERNEL]
    if kernels.empty:
        raise NotApplicable("the trace has only copies and memsets")
    owner = kernels["owner"].to_numpy()
    return kernels.assign(
        parent=gather(trace.name, owner), signature=gather(trace.signature, owner)
    )


def _spans_us(report: Report, device: "pd.Series[int]") -> "pd.Series[float]":
    """gpu_timeline's total_time, for each row's device."""
    events = report.work.all_events.groupby("device")
    spans = (events["end"].max() - events["start"].min()) / 1e3
    return device.map(spans.where(spans > 0))


def kernel_summary(report: Report) -> pd.DataFrame:
    names = report.trace.names
    keys = ["category", "parent", "name", "stream", "device"]
    groups = _kernels(report).groupby(keys)
    stats = groups["duration"].agg(["sum", "count", "mean", "min", "max"])
    stats["library"] = groups["library"].first()
    stats = stats.reset_index().sort_values(
        "sum", ascending=False, kind="stable", ignore_index=True
    )
    table = pd.DataFrame(
        {
            "Parent op category": stats["category"],
            "Parent cpu_op": gather(names, stats["parent"].to_numpy(), None),
            "Kernel name": names[stats["name"]],
            "Kernel stream": stats["stream"].astype("Int64").where(stats["stream"] >= 0),
        }
    )
    for how in ("sum", "count", "mean", "min", "max"):
        table[f"{_DURATION}_{how}"] = stats[how] if how == "count" else stats[how] / 1e3
    table["Percent of kernels time (%)"] = 100 * stats["sum"] / (stats["sum"].sum() or np.nan)
    table["Percent of total time (%)"] = stats["sum"] / 10 / _spans_us(report, stats["device"])
    table["device"] = stats["device"]
    table["library"] = stats["library"]
    return table


def _short_kernels(report: Report) -> pd.DataFrame:
    limit = report.pipeline.options(RunOptions).short_kernel_us
    kernels = _kernels(report)
    short = kernels[kernels["duration"] < limit * 1e3]
    if short.empty:
        raise NotApplicable(f"no kernel is shorter than {limit:g} µs")
    return short


def short_kernel_histogram(report: Report) -> pd.DataFrame:
    bins = report.pipeline.options(TableOptions).short_kernel_bins
    counts, edges = np.histogram(_short_kernels(report)["duration"] / 1e3, bins)
    return pd.DataFrame({"bin_start": edges[:-1], "bin_end": edges[1:], "count": counts})


def short_kernels_summary(report: Report) -> pd.DataFrame:
    trace = report.trace
    groups = _short_kernels(report).groupby(["parent", "signature", "name", "device"])
    stats = groups["duration"].agg(["sum", "count"]).reset_index()
    arguments = argument_columns(trace, stats["signature"].to_numpy())
    keys = {
        "Parent cpu_op": gather(trace.names, stats["parent"].to_numpy(), None),
        "Input dims": arguments["Input Dims"],
        "Input strides": arguments["Input Strides"],
        "Concrete Inputs": arguments["Concrete Inputs"],
        "Kernel name": trace.names[stats["name"]],
    }
    # Signatures that differ only in their types share a row here.
    stats = stats.assign(**keys)
    row = [pd.factorize(stats[key])[0] for key in [*keys, "device"]]
    stats[["sum", "count"]] = stats.groupby(row)[["sum", "count"]].transform("sum")
    stats = stats[stats.groupby(row).cumcount() == 0]
    stats = stats.sort_values("sum", ascending=False, kind="stable", ignore_index=True)
    table, time = stats[list(keys)].copy(), stats["sum"] / 1e3
    table[f"{_SHORT} sum"] = time
    table["Short Kernel count"] = stats["count"]
    table[f"{_SHORT} mean"] = time / stats["count"]
    table[f"{_SHORT} percent of total time"] = 100 * time / _spans_us(report, stats["device"])
    table["device"] = stats["device"]
    return table


_PARENT = Column(
    "Parent cpu_op", "", "The op above the launch, else the launch; blank with neither."
)
_NAME = Column("Kernel name", "", "The kernel.")
_OF_SPAN = "The summed duration, as a share of the device's total_time in gpu_timeline."

TABLES = (
    Table(
        "kernel_summary",
        "Time per kernel, op and stream, communication included.",
        (
            Column("Parent op category", "", "The op's category, else the kernel's."),
            _PARENT,
            _NAME,
            Column("Kernel stream", "", "The stream that it ran on."),
            *stat_columns(_DURATION, "µs", "duration", ["sum", "mean", "min", "max"]),
            Column(f"{_DURATION}_count", "", "How often it ran."),
            Column("Percent of kernels time (%)", "%", "Its share of all kernels' summed time."),
            Column("Percent of total time (%)", "%", _OF_SPAN),
            DEVICE,
            Column("library", "", "The library that it comes from, if a plugin knows."),
        ),
        kernel_summary,
        preview=("Kernel name", "Parent cpu_op", f"{_DURATION}_sum", "library"),
    ),
    Table(
        "short_kernel_histogram",
        "The durations of short kernels, in equal bins from the least to the greatest.",
        (
            Column("bin_start", "µs", "The bin's lower edge."),
            Column("bin_end", "µs", "Its upper edge."),
            Column("count", "", "Kernels in it."),
        ),
        short_kernel_histogram,
    ),
    Table(
        "short_kernels_summary",
        "Kernels so short that launching them may cost more than running them.",
        (
            _PARENT,
            Column("Input dims", "", "The shape of each of the op's arguments."),
            Column("Input strides", "", "Their strides."),
            Column("Concrete Inputs", "", "The value of each scalar argument."),
            _NAME,
            Column(f"{_SHORT} sum", "µs", "The short runs' summed duration."),
            Column("Short Kernel count", "", "Their number."),
            Column(f"{_SHORT} mean", "µs", "Their mean duration."),
            Column(f"{_SHORT} percent of total time", "%", _OF_SPAN),
            DEVICE,
        ),
        short_kernels_summary,
        preview=("Parent cpu_op", "Kernel name", "Short Kernel count", f"{_SHORT} sum"),
    ),
)
