"""Our op tables, of a frame of calls that the caller may have filtered."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from tracelens_compat.event_dicts import ARGUMENTS
from tracelens_core.engine.kernel_details import Details, details
from tracelens_core.op_columns import ranked

DIRECT, SUBTREE = "total_direct_kernel_time", "total_subtree_kernel_time"
THREAD = ("process_name", "process_label", "thread_name")
KERNEL_TIME = "Kernel Time (µs)"
_PERCENTAGES = ["Percentage (%)", "Cumulative Percentage (%)"]


def _groups(calls: pd.DataFrame, *keys: str) -> Any:
    present = [key for key in (*keys, "is_recompute") if key in calls]
    return calls.groupby(present, sort=False, dropna=False, observed=True)


def by_name(calls: pd.DataFrame) -> pd.DataFrame:
    groups = _groups(calls, "name")
    sums = groups[[DIRECT, SUBTREE]].sum()
    table = pd.concat([sums.add_suffix("_sum"), (sums / 1e3).add_suffix("_ms")], axis=1)
    table["Count"] = groups.size()
    table["Categories"] = groups["op category"].unique().map(sorted)
    return ranked(table.reset_index(), f"{DIRECT}_sum", "name")


def by_category(calls: pd.DataFrame) -> pd.DataFrame:
    groups = _groups(calls, "op category")
    table = pd.DataFrame({"Count": groups.size(), f"{DIRECT}_ms": groups[DIRECT].sum() / 1e3})
    return ranked(table.reset_index(), f"{DIRECT}_ms", "op category")


def _firsts(calls: pd.DataFrame, keys: Sequence[str]) -> tuple[pd.DataFrame, Any]:
    """Each group's keys, and the groups. Keys go by their text, as tuples do not sort."""
    keys = [key for key in (*keys, "is_recompute") if key in calls]
    number = calls[keys].map(repr).groupby(keys, sort=False).ngroup().to_numpy()
    first = np.unique(number, return_index=True)[1]
    return calls[keys].iloc[first].reset_index(drop=True), calls.groupby(number)


def by_arguments(
    calls: pd.DataFrame, name: str | None, metrics: Sequence[str], percentages: bool
) -> pd.DataFrame:
    calls = calls if name is None else calls[calls["name"] == name]
    table, groups = _firsts(calls, ["name", "op category", *THREAD, *ARGUMENTS])
    table["operation_count"] = groups.size()
    for how in dict.fromkeys([*metrics, "sum"]):
        for time in (DIRECT, SUBTREE):
            table[f"{time}_{how}"] = groups[time].agg(how)
    table["ex_UID"] = groups["UID"].first()
    if "kernel_details" in calls:
        table["kernel_details_summary"], table["trunc_kernel_details"] = _kernels(groups)
    table = ranked(table, f"{DIRECT}_sum", "ex_UID")
    return table if percentages else table.drop(columns=_PERCENTAGES)


def by_shape(calls: pd.DataFrame, name: str) -> pd.DataFrame:
    table, groups = _firsts(calls[calls["name"] == name], ARGUMENTS[:3])
    table["Count"] = groups.size()
    for word, how in (("Total", "sum"), ("Mean", "mean"), ("Std", "std")):
        table[f"{word} {KERNEL_TIME}"] = groups[DIRECT].agg(how)
    for word in ("Max", "Min"):
        table[f"{word} Direct Kernel Count"] = groups["direct_kernel_count"].agg(word.lower())
    table["Total Kernel Time (ms)"] = table[f"Total {KERNEL_TIME}"] / 1e3
    return ranked(table, f"Total {KERNEL_TIME}", "Count")


def by_params(calls: pd.DataFrame, metrics: Sequence[str]) -> pd.DataFrame:
    if calls.empty:
        return pd.DataFrame()
    params = [column for column in calls if str(column).startswith("param: ")]
    texts = {str(column): calls[column].map(str) for column in params}
    table, groups = _firsts(calls.assign(**texts), ["name", *texts])
    wanted = {
        **dict.fromkeys(("GFLOPS", "Data Moved (MB)", "FLOPS/Byte"), ("first",)),
        **dict.fromkeys(("TB/s", "TFLOPS/s"), metrics),
        **dict.fromkeys((*THREAD, "Compute Spec", "Roofline Time (µs)"), ("first",)),
        "Roofline Bound": ("first",),
        **dict.fromkeys(("Pct Roofline", "Non-Data-Mov TFLOPS/s"), metrics),
        **dict.fromkeys(ARGUMENTS, ("first",)),
        **dict.fromkeys((KERNEL_TIME, f"Non-Data-Mov {KERNEL_TIME}"), (*metrics, "sum")),
        "name": ("count",),
        "UID": ("first",),
    }
    for column, hows in wanted.items():
        for how in hows if column in calls else ():
            plain = column in ("Compute Spec", "Roofline Bound")
            table[column if plain else f"{column}_{how}"] = groups[column].agg(how)
    if "kernel_details" in calls:
        full, brief = _kernels(groups)
        table["kernel_details__summarize_kernel_stats"], table["trunc_kernel_details"] = full, brief
    order = [f"{KERNEL_TIME}_sum", "UID_first"]
    return table.sort_values(order, ascending=[False, True], ignore_index=True)


def _kernels(groups: Any) -> Details:
    listed = [
        (row, kernel["name"], kernel["stream"], kernel["dur"])
        for row, (_, calls) in enumerate(groups["kernel_details"])
        for kernels in calls
        for kernel in kernels
    ]
    events = pd.DataFrame(listed, columns=["row", "name", "stream", "us"])
    name, names = pd.factorize(events["name"].to_numpy(object))
    row, stream = (events[column].to_numpy() for column in ("row", "stream"))
    ns = np.rint(1e3 * events["us"].to_numpy(float)).astype(np.int64)
    return details(groups.ngroups, row, names, name, stream, ns)
