"""The columns that op tables share, as AMD TraceLens names them."""

from collections.abc import Sequence

import pandas as pd

from tracelens_core.declarations import Column

__all__ = [
    "CALL_KEY",
    "CALL_KEY_COLUMNS",
    "DEVICE",
    "KERNEL_DETAIL_COLUMNS",
    "OVERLAP_COLUMNS",
    "PART_COLUMNS",
    "PERCENT_COLUMNS",
    "RANK",
    "STATS",
    "ranked",
    "stat_columns",
]

STATS = ("mean", "median", "std", "min", "max")
CALL_KEY = ("name", "op category", "process_name", "process_label", "thread_name", "signature")

_STAT_WORDS = {
    "sum": "Total",
    "mean": "Mean",
    "median": "Median",
    "std": "Sample standard deviation of the",
    "min": "Least",
    "max": "Greatest",
}

RANK = Column("rank", "", "The process's rank in the run.")
DEVICE = Column("device", "", "The device's number in the trace.")
CALL_KEY_COLUMNS = (
    Column("name", "", "The op; the launch call if no op is above it; or (no launch recorded)."),
    Column("op category", "", "The op's category, its ancestor's or its kernel's; else other."),
    Column("process_name", "", "The process that called the op."),
    Column("process_label", "", "That process's label in the trace."),
    Column("thread_name", "", "The thread that called the op."),
    Column("Input Dims", "", "The shape of each argument."),
    Column("Input type", "", "The type of each argument."),
    Column("Input Strides", "", "The strides of each argument."),
    Column("Concrete Inputs", "", "The value of each scalar argument."),
)
KERNEL_DETAIL_COLUMNS = (
    Column("kernel_details_summary", "", "Per kernel name and stream: count and durations in µs."),
    Column("trunc_kernel_details", "", "The same in brief: short name, stream and mean duration."),
)
PART_COLUMNS = (
    Column("compute_us", "µs", "Time in which a compute kernel or memset ran."),
    Column("exposed_comm_us", "µs", "Time in which communication ran, and no compute."),
    Column("exposed_memcpy_us", "µs", "Time in which only copies ran."),
    Column("idle_us", "µs", "Time in which nothing ran."),
)
PERCENT_COLUMNS = (
    Column("Percentage (%)", "%", "The row's share of the table's time."),
    Column("Cumulative Percentage (%)", "%", "The share of this row and those above it."),
)


def stat_columns(
    prefix: str, unit: str, what: str, stats: Sequence[str] = STATS
) -> tuple[Column, ...]:
    """Declarations of `<prefix>_mean`, `<prefix>_median` and so on."""
    return tuple(Column(f"{prefix}_{how}", unit, f"{_STAT_WORDS[how]} {what}.") for how in stats)


OVERLAP_COLUMNS = (
    Column("overlapping_kernel_names", "", "Kernels on other streams that shared 1 µs or more."),
    Column("overlapping_kernels_details_summary", "", "Those kernels' counts and durations."),
    Column("trunc_overlapping_kernels_details", "", "The same in brief."),
    *stat_columns("overlap_pct", "fraction", "share of a call's GPU time that was overlapped"),
)


def ranked(table: pd.DataFrame, time: str, ties: str) -> pd.DataFrame:
    """The table sorted by a time column, most first, with the two percentage columns."""
    table = table.sort_values([time, ties], ascending=[False, True], ignore_index=True)
    times = table[time]
    table["Percentage (%)"] = share = times * 100 / (times.sum() or float("nan"))
    table["Cumulative Percentage (%)"] = share.cumsum()
    return table
