"""Kernels by launch grid. One kernel name often hides problems of very different sizes."""

import numpy as np
import pandas as pd

from tracelens_core import Column, Device, Kind, NotApplicable, Report, Table
from tracelens_core.arrays import gather, group_rows, lookup
from tracelens_core.model.occupancy import occupancy
from tracelens_core.op_columns import DEVICE

_GRID, _BLOCK = ([f"{what}_{axis}" for axis in "xyz"] for what in ("grid", "block"))
_LAUNCH = [*_GRID, *_BLOCK, "registers", "shared_memory"]


def kernel_grids(report: Report) -> pd.DataFrame:
    trace, events = report.trace, report.work.events
    kernels = events.loc[events["kind"] == Kind.KERNEL, ["name", "device", "duration"]]
    geometry = trace.side.get("geometry")
    if geometry is None or geometry.empty or kernels.empty:
        raise NotApplicable("the trace has no launch grids")
    found = lookup(geometry["uid"].to_numpy(), trace.uid[kernels.index])
    launches = [geometry[name].to_numpy(np.int64) for name in _LAUNCH]
    own = [kernels["name"].to_numpy(), kernels["device"].to_numpy()]
    which, first = group_rows(*own, gather(group_rows(*launches)[0], found))
    keys = [*(key[first] for key in own), *(gather(key, found[first]) for key in launches)]
    time = kernels["duration"].to_numpy() / 1e3
    calls, time_us = np.bincount(which), np.bincount(which, time)
    rows = []
    for name, number, *sizes, registers, shared in zip(*(k.tolist() for k in keys), strict=True):
        grid, block, device = sizes[:3], sizes[3:], trace.devices.get(number, Device())
        known = min(sizes) > 0
        fit = occupancy(device, int(np.prod(block)), registers, shared) if known else None
        units = device.compute_units if known else None
        per_unit = np.prod(grid, dtype=float) / units if units else None
        rows.append(
            {
                "kernel": trace.names[name],
                "grid": tuple(grid) if known else None,
                "block": tuple(block) if known else None,
                "registers": registers if registers > 0 else None,
                "shared_memory_bytes": shared if shared >= 0 else None,
                "occupancy_pct": fit and fit.pct,
                "limited_by": fit and fit.limited_by,
                "blocks_per_unit": per_unit,
                "waves": per_unit / fit.blocks if fit and per_unit else None,
                DEVICE.name: number,
            }
        )
    table = pd.DataFrame(rows).assign(
        calls=calls,
        time_us=time_us,
        mean_us=time_us / calls,
        share_pct=100 * time_us / (time.sum() or np.nan),
    )
    table = table.astype(dict.fromkeys(("registers", "shared_memory_bytes"), "Int64"))
    table = table.astype(dict.fromkeys(("occupancy_pct", "blocks_per_unit", "waves"), float))
    table = table[[column.name for column in TABLE.columns]]
    return table.sort_values("time_us", ascending=False, kind="stable", ignore_index=True)


TABLE = Table(
    "kernel_grids",
    "Time per kernel and launch configuration.",
    (
        Column("kernel", "", "The kernel."),
        Column("grid", "", "Its blocks along x, y and z."),
        Column("block", "", "Each block's threads along x, y and z."),
        Column("calls", "", "How often it ran so."),
        Column("time_us", "µs", "The summed duration."),
        Column("mean_us", "µs", "The mean duration."),
        Column("share_pct", "%", "Its share of all kernels' summed time."),
        Column("registers", "", "Per thread."),
        Column("shared_memory_bytes", "B", "Per block, static and dynamic."),
        Column(
            "occupancy_pct",
            "%",
            "Theoretical: the share of an SM's or CU's warps that a large grid would fill.",
        ),
        Column("limited_by", "", "What sets that: warps, blocks, registers or shared memory."),
        Column("blocks_per_unit", "", "The grid's blocks per SM or CU. Below 1, some stay idle."),
        Column("waves", "", "How many times the grid fills the device."),
        DEVICE,
    ),
    kernel_grids,
    preview=("kernel", "grid", "block", "calls", "share_pct", "occupancy_pct"),
)
