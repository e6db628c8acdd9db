"""The kernels under each op: sequences that repeat, and hardware counters."""

import numpy as np
import pandas as pd

from tracelens_bottlenecks.calls import CallKinds
from tracelens_bottlenecks.labels import name_texts
from tracelens_core import Column, Kind, NotApplicable, Report, Table
from tracelens_core.arrays import Ints, gather, lookup, objects, ranges
from tracelens_core.base.codes import UNMATCHED_COUNTERS
from tracelens_core.model.names import KERNEL_LAUNCH

_MIN_LENGTH, _MAX_LENGTH = 3, 64


def kernel_sequences(report: Report) -> pd.DataFrame:
    trace, events = report.trace, report.work.all_events
    rows, ops = events.index.to_numpy(), np.flatnonzero((trace.kind == Kind.OP) & report.within)
    first, stop = np.searchsorted(rows, np.stack([ops, report.tree.stop[ops]]))
    fits = (stop - first >= _MIN_LENGTH) & (stop - first <= _MAX_LENGTH)
    # Of nested ops that hold the same events, the outermost stands for all.
    calls = pd.DataFrame({"row": ops, "first": first, "stop": stop})[fits]
    calls = calls.drop_duplicates(["first", "stop"])
    ops, first, stop = (calls[column].to_numpy() for column in calls)

    call, member = ranges(first, stop)
    placed = trace.name[rows[member]].astype(np.int64) * _MAX_LENGTH + member - first[call]
    digest = np.zeros(len(ops), np.uint64)
    np.add.at(digest, call, pd.util.hash_array(placed + 1))
    calls = calls.assign(
        op=trace.name[ops],
        digest=digest,
        gpu_us=np.bincount(call, trace.duration[rows[member]], len(ops)) / 1e3,
        host_us=trace.duration[ops] / 1e3,
    )
    groups = calls.groupby(["op", "digest"])
    table = groups[["gpu_us", "host_us"]].sum().join(groups[["first", "stop"]].first())
    table = table.assign(occurrences=groups.size())
    table = table[table["occurrences"] > 1].reset_index()
    if table.empty:
        raise NotApplicable(f"no op repeats a sequence of {_MIN_LENGTH} or more kernels")
    table = table.sort_values(["gpu_us", "first"], ascending=[False, True], ignore_index=True)
    spans = zip(table["first"], table["stop"], strict=True)
    table["kernels"] = objects(list(trace.names[trace.name[rows[a:b]]]) for a, b in spans)
    table["length"] = table["stop"] - table["first"]
    table["op"] = name_texts(trace, table["op"].to_numpy())
    return pd.DataFrame(table[["op", "length", "occurrences", "gpu_us", "host_us", "kernels"]])


def _measured_events(report: Report, readings: pd.DataFrame) -> Ints:
    """For each reading, the row of its kernel or of that kernel's launch, or -1."""
    trace = report.trace
    if "uid" in readings:
        return trace.rows_of(readings["uid"].to_numpy(np.int64))
    # CUPTI's ranges have no id and no true time, so the nth belongs to the nth launch.
    measured = readings.sort_values(["start", "range"])["range"].unique()
    launches = np.flatnonzero(
        report.cached(CallKinds.of).is_call & trace.named(KERNEL_LAUNCH.search)
    )
    launches = launches[np.argsort(trace.start[launches], kind="stable")]
    if len(launches) != len(measured):
        UNMATCHED_COUNTERS.record(
            report.diagnostics,
            f"Counters were read for {len(measured):,} kernels but {len(launches):,} were "
            "launched, so they cannot be tied to ops.",
        )
        return np.full(len(readings), -1)
    return launches[lookup(np.asarray(measured), readings["range"].to_numpy())]


def op_counters(report: Report) -> pd.DataFrame:
    trace = report.trace
    if "counters" not in trace.side:
        raise trace.lacks("counters")
    readings = trace.side["counters"]
    op = gather(report.tree.nearest(trace.kind == Kind.OP), _measured_events(report, readings))
    readings = readings.assign(op=gather(trace.name, op))
    groups = readings.rename(columns={"name": "kernel"}).groupby(["op", "kernel", "counter"])
    table = groups["value"].agg(calls="size", total="sum", mean="mean").reset_index()
    return table.assign(op=name_texts(trace, table["op"].to_numpy()))


TABLES = (
    Table(
        "kernel_sequences",
        "Ops that launch the same 3 to 64 kernels more than once: candidates for fusing.",
        (
            Column("op", "", "The op. One inside it has its own row if it holds fewer kernels."),
            Column("length", "", "How many kernels, copies and memsets the sequence has."),
            Column("occurrences", "", "How often it ran."),
            Column("gpu_us", "µs", "Total time of its kernels."),
            Column("host_us", "µs", "Total time of the op on the host."),
            Column("kernels", "", "Their names, in launch order."),
        ),
        kernel_sequences,
    ),
    Table(
        "op_counters",
        "Hardware counters per op and kernel.",
        (
            Column("op", "", "The op that launched the kernel; blank if that cannot be told."),
            Column("kernel", "", "The kernel."),
            Column("counter", "", "The counter, as the profiler names it."),
            Column("calls", "", "How many runs of the kernel were measured."),
            Column("total", "", "The sum of their readings, in the counter's own unit."),
            Column("mean", "", "The mean reading."),
        ),
        op_counters,
    ),
)
