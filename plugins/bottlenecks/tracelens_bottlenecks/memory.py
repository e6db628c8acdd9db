"""Memory, from the trace's allocation events: the peak, who holds it, and the curve."""

import re

import numpy as np
import pandas as pd

from tracelens_bottlenecks.host import Host
from tracelens_bottlenecks.labels import label_codes, label_texts, name_texts
from tracelens_core import Column, Kind, Report, Table
from tracelens_core.arrays import Ints, gather, sort_order

_EARLIER = "(allocated before recording)"
_BUCKETS = 500
# These only allocate for the op above them.
_ALLOCATES = re.compile(r"::(new_)?(empty|resize_)")


def _in_use(report: Report) -> tuple[Ints, Ints]:
    """The allocations' order by device and time; and in that order, the bytes in use after each."""
    if "allocations" not in report.trace.side:
        raise report.trace.lacks("memory")
    table = report.trace.side["allocations"]
    device = table["device"].to_numpy(np.int64)
    order = sort_order(device, table["start"].to_numpy())
    size = table["bytes"].to_numpy(np.int64)
    total = table["total_allocated"].to_numpy(np.int64, na_value=-1)
    in_use = []
    for rows in np.split(order, np.flatnonzero(np.diff(device[order])) + 1):
        running, known = np.cumsum(size[rows]), np.flatnonzero(total[rows] >= 0)
        if len(known):
            latest = np.searchsorted(known, np.arange(len(rows)), side="right") - 1
            in_use.append(running + (total[rows] - running)[known[latest.clip(0)]])
        else:  # what was there before is at least what is later freed of it
            in_use.append(running - running.min(initial=0))
    return order, np.concatenate(in_use)


def gpu_peak_bytes(report: Report) -> int | None:
    order, in_use = report.cached(_in_use)
    on_gpu = in_use[report.trace.side["allocations"]["device"].to_numpy(np.int64)[order] >= 0]
    return int(on_gpu.max()) if len(on_gpu) else None


def _allocations(report: Report) -> pd.DataFrame:
    """By device and time, with the bytes `allocated` after each."""
    order, in_use = report.cached(_in_use)
    table = report.trace.side["allocations"].iloc[order].reset_index(drop=True)
    reserved = table["total_reserved"].astype("Int64")
    return table.assign(
        allocated=in_use,
        reserved_bytes=reserved.where(reserved > 0),
        time_us=(table["start"] - report.trace.window[0]) / 1e3,
    )


def _peaks(report: Report) -> pd.DataFrame:
    table = report.cached(_allocations)
    return table.loc[table.groupby("device")["allocated"].idxmax()]


def _owners(report: Report, allocations: pd.DataFrame) -> pd.DataFrame:
    """The op, module and frame that made each allocation."""
    trace, tree, host = report.trace, report.tree, report.cached(Host.of)
    thread, start = allocations["thread"].to_numpy(), allocations["start"].to_numpy()
    known = (thread >= 0) & (thread <= trace.thread.max())
    row = gather(host.row, np.where(known, host.segment_at(host.axis.place(thread, start)), -1))
    is_op = trace.kind == Kind.OP
    op = gather(tree.nearest(is_op & ~trace.named(_ALLOCATES.search)), row)
    op = np.where(op >= 0, op, gather(tree.nearest(is_op), row))
    owners = {"op": name_texts(trace, gather(trace.name, op))}
    for label in ("module", "frame"):
        owners[label] = label_texts(trace, label, label_codes(trace, label, row))
    return pd.DataFrame(owners)


def memory_peak(report: Report) -> pd.DataFrame:
    peaks = _peaks(report).rename(columns={"allocated": "peak_bytes"}).reset_index(drop=True)
    return peaks[["device", "peak_bytes", "time_us", "reserved_bytes"]].join(_owners(report, peaks))


def memory_owners(report: Report) -> pd.DataFrame:
    table, peaks = report.cached(_allocations), _peaks(report)
    peak_at = table["device"].map(pd.Series(peaks.index, peaks["device"]))
    latest = table[table.index <= peak_at].drop_duplicates(["device", "address"], keep="last")
    live = latest[latest["bytes"] > 0].reset_index(drop=True)
    live = live[["device", "bytes"]].join(_owners(report, live))
    groups = live.groupby(["device", "op", "module", "frame"], dropna=False)["bytes"]
    owners = groups.agg(allocations="size", live_bytes="sum").reset_index()

    peak = peaks.set_index("device")["allocated"]
    rest = peak - live.groupby("device")["bytes"].sum().reindex(peak.index, fill_value=0)
    earlier = rest[rest > 0].rename("live_bytes").reset_index().assign(op=_EARLIER)
    owners = owners.astype(
        {"allocations": "Int64"} | dict.fromkeys(("op", "module", "frame"), object)
    )
    owners = pd.concat([owners, earlier], ignore_index=True)
    owners["share_pct"] = 100 * owners["live_bytes"] / owners["device"].map(peak.where(peak > 0))
    return owners.sort_values(["device", "live_bytes"], ascending=[True, False], ignore_index=True)


def memory_timeline(report: Report) -> pd.DataFrame:
    """Of each slice of time the highest and the lowest point stay, so the peak does."""
    table = report.cached(_allocations)
    times = table.groupby("device")["start"]
    first, last = times.transform("min"), times.transform("max")
    bucket = ((table["start"] - first) / (last - first + 1) * _BUCKETS).astype(np.int64)
    few = times.transform("size") <= 2 * _BUCKETS
    groups = table.groupby(["device", bucket])["allocated"]
    kept = [groups.idxmax(), groups.idxmin(), times.head(1).index, times.tail(1).index]
    points = table[few | table.index.isin(np.concatenate([np.asarray(rows) for rows in kept]))]
    points = points.rename(columns={"allocated": "allocated_bytes"}).reset_index(drop=True)
    return points[["device", "time_us", "allocated_bytes", "reserved_bytes"]]


_DEVICE = Column("device", "", "The device's number in the trace; -1 is the host's memory.")
_TIME = Column("time_us", "µs", "When, from the start of the window.")
_RESERVED = Column("reserved_bytes", "B", "What the allocator then held from the driver.")
_OWNER = (
    Column("op", "", "The op that allocated."),
    Column("module", "", "The modules around it."),
    Column("frame", "", "The nearest line of Python outside the framework."),
)

TABLES = (
    Table(
        "memory_peak",
        "The most memory in use on each device, and the allocation that reached it.",
        (_DEVICE, Column("peak_bytes", "B", "The bytes in use."), _TIME, _RESERVED, *_OWNER),
        memory_peak,
    ),
    Table(
        "memory_owners",
        "Who allocated the bytes that are in use at the peak. A device's rows add up to its peak.",
        (
            _DEVICE,
            *_OWNER,
            Column("allocations", "", "How many blocks; blank for those from before the trace."),
            Column("live_bytes", "B", "Their size."),
            Column("share_pct", "%", "Their share of the peak."),
        ),
        memory_owners,
        preview=("device", "op", "frame", "live_bytes", "share_pct"),
    ),
    Table(
        "memory_timeline",
        "Memory in use over time: up to 1,002 points per device, which include the peak.",
        (_DEVICE, _TIME, Column("allocated_bytes", "B", "The bytes in use from then."), _RESERVED),
        memory_timeline,
    ),
)
