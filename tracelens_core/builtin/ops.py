"""GPU time by the op that launched it. Communication is left out."""

from typing import Any

import numpy as np
import pandas as pd

from tracelens_core import CallGroups, Calls, Column, NotApplicable, Report, Table
from tracelens_core.arrays import group_rows
from tracelens_core.op_columns import (
    CALL_KEY,
    CALL_KEY_COLUMNS,
    KERNEL_DETAIL_COLUMNS,
    OVERLAP_COLUMNS,
    PERCENT_COLUMNS,
    STATS,
    ranked,
    stat_columns,
)

_DIRECT, _SUBTREE = "total_direct_kernel_time", "total_subtree_kernel_time"


def _counted(report: Report) -> Calls:
    if report.work.owners.frame.empty:
        raise NotApplicable("all GPU events are communication")
    return report.work.owners


def _owners(report: Report) -> Calls:
    calls = _counted(report)
    return calls.assign({_DIRECT: calls.frame["time_us"], _SUBTREE: calls._subtree_us()})


def ops_summary_by_category(report: Report) -> pd.DataFrame:
    calls, labels = _counted(report), report.work.group_labels
    call, time, category = (calls.events[name].to_numpy() for name in ("call", "time", "category"))
    keys = {"op category": category} | {name: calls.frame[name].array[call] for name in labels}
    group, first = group_rows(*(pd.factorize(key)[0] for key in keys.values()))
    table = {name: key[first] for name, key in keys.items()}
    table["Count"] = np.bincount(group[group_rows(group, call)[1]])
    table[f"{_DIRECT}_ms"] = np.bincount(group, time) / 1e6
    return ranked(pd.DataFrame(table), f"{_DIRECT}_ms", "op category")


def ops_summary(report: Report) -> pd.DataFrame:
    calls = report.cached(_owners)
    groups = calls.group_by(["name", *report.work.group_labels])
    table: dict[Any, Any] = dict(groups.keys().items())
    sums = {time: groups.stat(time, "sum") for time in (_DIRECT, _SUBTREE)}
    for suffix, scale in (("sum", 1), ("ms", 1e3)):
        table |= {f"{time}_{suffix}": total / scale for time, total in sums.items()}
    table["Count"] = groups.count()
    row, category = (
        groups.group[calls.events["call"].to_numpy()],
        calls.events["category"].to_numpy(),
    )
    table["Categories"] = [[] for _ in table["Count"]]
    for event in sorted(group_rows(row, category)[1], key=category.__getitem__):
        table["Categories"][row[event]].append(category[event])
    return ranked(pd.DataFrame(table), f"{_DIRECT}_sum", "name")


def _by_arguments(groups: CallGroups) -> pd.DataFrame:
    table: dict[Any, Any] = dict(groups.keys().items())
    table["operation_count"] = groups.count()
    for how in (*STATS, "sum"):
        table |= {f"{time}_{how}": groups.stat(time, how) for time in (_DIRECT, _SUBTREE)}
    table["ex_UID"] = groups.first["uid"]
    table["kernel_details_summary"], table["trunc_kernel_details"] = groups.kernel_details()
    return pd.DataFrame(table)


def ops_unique_args(report: Report) -> pd.DataFrame:
    groups = report.cached(_owners).group_by([*CALL_KEY, *report.work.group_labels])
    return ranked(_by_arguments(groups), f"{_DIRECT}_sum", "ex_UID")


def ops_unique_args_kl_overlap(report: Report) -> pd.DataFrame:
    keys = [*CALL_KEY, *report.work.group_labels, "overlapping_kernel_names"]
    groups = report.cached(_owners).with_overlap().group_by(keys)
    table = _by_arguments(groups).assign(**groups.overlap_columns())
    return ranked(table, f"{_DIRECT}_sum", "ex_UID")


_NAME, _CATEGORY = CALL_KEY_COLUMNS[:2]
_OWN = "GPU time of the events that the op launched itself"
_BELOW = "GPU time of all events below the op, communication included"
_BY_ARGUMENTS = (
    *CALL_KEY_COLUMNS,
    Column("operation_count", "", "Calls with these arguments."),
    *stat_columns(_DIRECT, "µs", _OWN, (*STATS, "sum")),
    *stat_columns(_SUBTREE, "µs", _BELOW, (*STATS, "sum")),
    Column("ex_UID", "", "The first call's position among the file's events."),
    *KERNEL_DETAIL_COLUMNS,
    *PERCENT_COLUMNS,
)

TABLES = (
    Table(
        "ops_summary_by_category",
        "GPU time per op category, without communication.",
        (
            _CATEGORY,
            Column("Count", "", "Calls with time in this category."),
            Column(f"{_DIRECT}_ms", "ms", f"Total {_OWN}."),
            *PERCENT_COLUMNS,
        ),
        ops_summary_by_category,
    ),
    Table(
        "ops_summary",
        "GPU time per op name, without communication.",
        (
            _NAME,
            *stat_columns(_DIRECT, "µs", _OWN, ["sum"]),
            *stat_columns(_SUBTREE, "µs", _BELOW, ["sum"]),
            Column(f"{_DIRECT}_ms", "ms", f"Total {_OWN}."),
            Column(f"{_SUBTREE}_ms", "ms", f"Total {_BELOW}."),
            Column("Count", "", "Calls that launched GPU work; events, if they have no launch."),
            Column("Categories", "", "The categories of those calls."),
            *PERCENT_COLUMNS,
        ),
        ops_summary,
        preview=("name", "Count", f"{_DIRECT}_ms", "Percentage (%)"),
    ),
    Table(
        "ops_unique_args",
        "GPU time per op and arguments, with the kernels that ran.",
        _BY_ARGUMENTS,
        ops_unique_args,
        preview=("name", "Input Dims", "operation_count", "Percentage (%)"),
    ),
    Table(
        "ops_unique_args_kl_overlap",
        "ops_unique_args, split by the kernels that ran alongside on other streams.",
        (*_BY_ARGUMENTS, *OVERLAP_COLUMNS),
        ops_unique_args_kl_overlap,
        on_request=True,
    ),
)
