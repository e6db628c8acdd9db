"""Every op's GPU time beside its cost: grouped in `unified_perf_summary`, singly in `op_costs`."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tracelens_core import Column, Report, Table
from tracelens_core.arrays import objects
from tracelens_core.op_columns import (
    CALL_KEY,
    CALL_KEY_COLUMNS,
    KERNEL_DETAIL_COLUMNS,
    OVERLAP_COLUMNS,
    PERCENT_COLUMNS,
    STATS,
    ranked,
)
from tracelens_perfmodels.tables import columns, stacks
from tracelens_perfmodels.tables.asking import is_modelled
from tracelens_perfmodels.tables.columns import KERNEL_TIME, declared, stats
from tracelens_perfmodels.tables.costing import costing, field, overlapped

_ORDER_STATS = ("median", "min", "max")


def unified_perf_summary(report: Report, overlap: bool = False) -> pd.DataFrame:
    costed = report.cached(costing)
    keys = [*CALL_KEY, *report.work.group_labels]
    if overlap:
        groups = report.cached(overlapped).group_by([*keys, "overlapping_kernel_names"])
    else:
        groups = costed.calls.group_by(keys)
    frame, first = groups.calls.frame, groups.first
    modelled = np.bincount(groups.group, frame["modelled"]) > 0
    # Of the first call that has a cost, if any has.
    params = objects(dict(cost.params) if cost else None for cost in costed.costs)
    of_costs = np.where(list(map(is_modelled, costed.costs)), params, np.array(None))
    params = np.where(modelled, columns.first_known(groups, of_costs), params[first["answer"]])
    full, brief = groups.kernel_details()
    mean_host = groups.stat("host_us", "mean")
    values: dict[str, Any] = {
        **{column.name: first[column.name].to_numpy(object) for column in CALL_KEY_COLUMNS},
        **{key: first[key] for key in groups.by[len(CALL_KEY) :]},
        "ex_UID": first["uid"],
        "operation_count": groups.count(),
        "total_duration_us": np.where(np.isnan(mean_host), np.nan, groups.stat("host_us", "sum")),
        "mean_duration_us": mean_host,
        "std_duration_us": groups.stat("host_us", "std"),
        **columns.work(groups),
        "Compute Spec": columns.first_known(groups, field(costed.costs, "compute_spec")),
        **stats(groups, "TB/s", ("mean", "std")),
        **stats(groups, "TFLOPS/s", ("mean", "std")),
        **stats(groups, KERNEL_TIME, ("mean", "std", "sum")),
    }
    for measure in ("duration_us", "TB/s", "TFLOPS/s", KERNEL_TIME):
        values |= stats(groups, measure, _ORDER_STATS)
    values |= {
        "kernel_details_summary": full,
        "trunc_kernel_details": brief,
        "perf_params": params,
        "has_perf_model": modelled,
        **stacks.columns(report, groups),
    }
    last = columns.limits(groups, costed) | columns.caveats(groups, costed) if costed.arch else {}
    if overlap:
        last |= groups.overlap_columns()
    table = ranked(pd.DataFrame(values | last), f"{KERNEL_TIME}_sum", "ex_UID")
    return table[[*values, *(column.name for column in PERCENT_COLUMNS), *last]]


def op_costs(report: Report) -> pd.DataFrame:
    costed = report.cached(costing)
    frame = costed.calls.frame
    texts = {
        **{name: frame[name].to_numpy(object) for name in ("name", "op category")},
        "bound": field(costed.rooflines, "bound")[costed.answers],
        "peak_basis": field(costed.rooflines, "basis")[costed.answers],
        "expected_basis": field(costed.expected, "basis")[costed.answers],
    }
    # As objects, a call's texts are pointers and not copies.
    own = {name: pd.Series(values, dtype=object) for name, values in texts.items()}
    own["kernel_time_us"] = frame["time_us"]
    shared = {c.name: (own if c.name in own else frame)[c.name] for c in _OP_COSTS}
    return pd.DataFrame(shared, copy=False)


_UNIFIED = (
    *CALL_KEY_COLUMNS,
    Column("ex_UID", "", "The first call's position among the file's events."),
    Column("operation_count", "", "Calls with these arguments."),
    Column("total_duration_us", "µs", "Total host time of the calls."),
    Column("mean_duration_us", "µs", "Mean host time of a call."),
    Column("std_duration_us", "µs", "Sample standard deviation of the host time of a call."),
    *columns.work_columns(),
    columns.SPEC,
    *declared("TB/s"),
    *declared("TFLOPS/s"),
    *declared(KERNEL_TIME, (*STATS, "sum")),
    *declared("duration_us", _ORDER_STATS),
    *KERNEL_DETAIL_COLUMNS,
    Column("perf_params", "", "The sizes that the model read; or, under `unreadable`, why not."),
    Column("has_perf_model", "", "Whether the row has FLOPs or bytes."),
    *stacks.COLUMNS,
    *PERCENT_COLUMNS,
    *columns.ROOFLINE_COLUMNS,
)
_OP_COSTS = (
    Column("uid", "", "The op's position among the file's events; the kernel's, if it has no op."),
    *CALL_KEY_COLUMNS[:2],
    Column("kernel_time_us", "µs", "The GPU time of the events below it."),
    Column("flops", "", "The arithmetic that it needs."),
    Column("bytes", "", "The least that it reads and writes."),
    Column("roofline_time_us", "µs", "The least time that it can take."),
    Column("bound", "", columns.BOUND),
    columns.BASIS,
    columns.FLAG,
    columns.EXPECTED,
    columns.EXPECTED_BASIS,
)

_PREVIEW = ("name", "Input Dims", "Percentage (%)", "Pct Roofline_mean")
TABLES = (
    Table(
        "unified_perf_summary",
        "GPU time, FLOPs, bytes and roofline per op and arguments, without communication.",
        _UNIFIED,
        unified_perf_summary,
        preview=_PREVIEW,
    ),
    Table(
        "unified_perf_summary_kl_overlap",
        "unified_perf_summary, split by the kernels that ran alongside on other streams.",
        (*_UNIFIED, *OVERLAP_COLUMNS),
        partial(unified_perf_summary, overlap=True),
        on_request=True,
        preview=_PREVIEW,
    ),
    Table(
        "op_costs",
        "The calls behind unified_perf_summary, one by one, in time order.",
        _OP_COSTS,
        op_costs,
        on_request=True,
        preview=("name", "kernel_time_us", "roofline_time_us", "bound"),
    ),
)
