"""The costs of ops that ran on the CPU."""

import numpy as np
import pandas as pd

from tracelens_core import Column, NotApplicable, Report, Table, argument_columns
from tracelens_core.op_columns import CALL_KEY_COLUMNS
from tracelens_perfmodels.tables.asking import ask, outermost


def host_op_costs(report: Report) -> pd.DataFrame:
    trace = report.trace
    if trace.on_device.any():
        raise NotApplicable("the trace has GPU events, so host time does not measure an op")
    if not (trace.signature >= 0).any():
        raise trace.lacks("shapes")
    answers = ask(report)
    rows = np.unique(outermost(report, answers.modelled, answers.modelled))
    rows = rows[report.within[rows]]
    if not len(rows):
        raise NotApplicable("no op of that kind was modelled")
    calls = pd.DataFrame({"row": rows, "time": trace.duration[rows] / 1e3})
    groups = calls.groupby(answers.of(rows))
    first, time = groups["row"].first(), groups["time"].sum().to_numpy()
    costs = [cost for answer in first.index if (cost := answers.costs[answer])]
    table = pd.DataFrame(
        {
            "name": trace.names[trace.name[first]],
            **argument_columns(trace, trace.signature[first]),
            "calls": groups.size().to_numpy(),
            "host_time_us": time,
            "flops": np.array([cost.flops for cost in costs], float),
            "bytes": np.array([cost.bytes for cost in costs], float),
        }
    )
    mean = table["host_time_us"].where(time > 0) / table["calls"]
    table["tflops"] = table["flops"] / mean / 1e6
    table["bandwidth_gbps"] = table["bytes"] / mean / 1e3
    table = table.sort_values(["host_time_us", "name"], ascending=[False, True], ignore_index=True)
    share = 100 * table["host_time_us"] / (time.sum() or np.nan)
    return table.assign(host_time_pct=share, cumulative_pct=share.cumsum())


TABLES = (
    Table(
        "host_op_costs",
        "For a trace without a GPU: the FLOPs and bytes of its modelled ops, over host time.",
        (
            Column("name", "", "The op."),
            *CALL_KEY_COLUMNS[5:],
            Column("calls", "", "Calls with these arguments."),
            Column("host_time_us", "µs", "Their total time."),
            Column("flops", "", "The arithmetic that one call needs."),
            Column("bytes", "", "The least that it reads and writes."),
            Column("tflops", "TFLOPS/s", "FLOPs over the mean time."),
            Column("bandwidth_gbps", "GB/s", "Bytes over the mean time."),
            Column("host_time_pct", "%", "The row's share of the table's time."),
            Column("cumulative_pct", "%", "The share of this row and those above it."),
        ),
        host_op_costs,
        preview=("name", "Input Dims", "calls", "host_time_us", "tflops"),
    ),
)
