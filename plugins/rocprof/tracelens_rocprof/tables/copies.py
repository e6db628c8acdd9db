"""Memory copies by size and direction."""

import pandas as pd

from tracelens_core import Column, Kind, Report, Table
from tracelens_core.op_columns import DEVICE
from tracelens_rocprof.tables.common import device_events, known


def memory_copy_by_copy_bytes(report: Report) -> pd.DataFrame:
    copies, sizes = device_events(report, Kind.MEMCPY), report.trace.side.get("copies")
    size = -1 if sizes is None else copies["uid"].map(sizes.set_index("uid")["bytes"]).fillna(-1)
    groups = copies.assign(size=size).groupby(["size", "name", "device"])["duration"]
    stats = groups.agg(["count", "sum"]).reset_index()
    names = pd.Series(report.trace.names[stats["name"]]).str.removeprefix("Memcpy ")
    direction = names.str.replace("to", "2").str.lower()
    moved = stats["size"].where(stats["size"] >= 0) * stats["count"]
    table = pd.DataFrame(
        {
            "copy_bytes": known(stats["size"]),
            "direction": direction + " (GPU " + stats["device"].astype(str) + ")",
            "count": stats["count"],
            "total_us": stats["sum"] / 1e3,
            "mean_us": stats["sum"] / 1e3 / stats["count"],
            "bandwidth_gbps": moved / stats["sum"].where(stats["sum"] > 0),
            "device": stats["device"],
        }
    )
    return table.sort_values(["copy_bytes", "direction"], ignore_index=True)


TABLES = (
    Table(
        "memory_copy_by_copy_bytes",
        "Copies by size and direction. Those that ran as kernels are in the kernel tables.",
        (
            Column("copy_bytes", "B", "The size of each; CSV files do not give it."),
            Column("direction", "", "h2d, d2h or d2d, and the device."),
            Column("count", "", "Copies."),
            Column("total_us", "µs", "Their summed duration."),
            Column("mean_us", "µs", "Their mean duration."),
            Column("bandwidth_gbps", "GB/s", "Their bytes over their summed duration."),
            DEVICE,
        ),
        memory_copy_by_copy_bytes,
    ),
)
