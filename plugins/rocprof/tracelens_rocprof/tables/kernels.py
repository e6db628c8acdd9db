"""Kernels with their launch geometry and registers."""

from typing import Any

import pandas as pd

from tracelens_core import Column, Kind, NotApplicable, Report, Table
from tracelens_core.arrays import gather, lookup
from tracelens_core.op_columns import DEVICE
from tracelens_rocprof.tables.common import (
    TIMING_FIGURES,
    TIMING_TEXT,
    device_events,
    known,
    timing,
)

_RESOURCES = {
    "vgprs": Column("VGPR", "", "Vector registers per work-item."),
    "accum_vgprs": Column("AccumVGPR", "", "Accumulation registers per work-item."),
    "sgprs": Column("SGPR", "", "Scalar registers per wavefront."),
    "shared_memory": Column("LDS", "B", "Local data share per workgroup."),
    "scratch": Column("Scratch", "B", "Scratch memory per work-item, such as spilled registers."),
}
_SIZES = {"items": "Grid", "block": "Block"}
_SIZE_KEYS = [f"{what}_{axis}" for what in _SIZES for axis in "xyz"]
_SIZE_WORDS = {"items": "Work-items in all", "block": "Work-items per workgroup"}


def _kernels(report: Report, columns: list[str]) -> pd.DataFrame:
    """The kernels, with these columns of the side tables."""
    kernels = device_events(report, Kind.KERNEL)[["uid", "name", "duration", "stream", "device"]]
    found: dict[str, Any] = dict.fromkeys(columns, -1)
    for side in (report.trace.side.get(name) for name in ("dispatches", "geometry")):
        if side is not None:
            rows = lookup(side["uid"].to_numpy(), kernels["uid"].to_numpy())
            found |= {name: gather(side[name].to_numpy(), rows) for name in columns if name in side}
    return kernels.assign(**found)


def kernel_geometry(report: Report) -> pd.DataFrame:
    kernels = _kernels(report, [*_SIZE_KEYS, *_RESOURCES])
    if (kernels["block_x"] < 0).all():
        raise NotApplicable("the trace has no launch geometry")
    groups = kernels.groupby(["name", *_SIZE_KEYS, *_RESOURCES, "device"])
    table, keys, figures = timing(groups["duration"])
    for what, title in _SIZES.items():
        sizes = keys[[f"{what}_{axis}" for axis in "xyz"]].itertuples(index=False)
        table[f"{title}XYZ"] = [" ".join(map(str, xyz)) if min(xyz) > 0 else None for xyz in sizes]
    for name, column in _RESOURCES.items():
        table[column.name] = known(keys[name])
    table = table.assign(Name=report.trace.names[keys["name"]]).join(figures)
    for what, title in _SIZES.items():
        for axis in "xyz":
            table[title + axis.upper()] = known(keys[f"{what}_{axis}"])
    return table.assign(device=keys["device"])


def kernel_details(report: Report) -> pd.DataFrame:
    kernels = _kernels(report, ["dispatch", *_SIZE_KEYS, "agent", "thread"])
    kernels = kernels.sort_values(["duration", "uid"], ascending=[False, True], ignore_index=True)
    names = {"stream": "stream", "dispatch": "dispatch_id"}
    names |= {key: key.replace("items", "grid") for key in _SIZE_KEYS}
    names |= {"agent": "agent_id", "thread": "thread_id"}
    return pd.DataFrame(
        {
            "name": report.trace.names[kernels["name"]],
            "Kernel duration (µs)": kernels["duration"] / 1e3,
            **{title: known(kernels[name]) for name, title in names.items()},
            "device": kernels["device"],
        }
    )


TABLES = (
    Table(
        "kernel_geometry",
        "Time per kernel, launch geometry and use of registers and memory.",
        (
            *TIMING_TEXT,
            *(
                Column(f"{_SIZES[what]}XYZ", "", f"{it}, as text.")
                for what, it in _SIZE_WORDS.items()
            ),
            *_RESOURCES.values(),
            Column("Name", "", "The kernel."),
            *TIMING_FIGURES,
            *(
                Column(_SIZES[what] + axis.upper(), "", f"{words}, along {axis}.")
                for what, words in _SIZE_WORDS.items()
                for axis in "xyz"
            ),
            DEVICE,
        ),
        kernel_geometry,
    ),
    Table(
        "kernel_details",
        "Every dispatch, the longest first.",
        (
            Column("name", "", "The kernel."),
            Column("Kernel duration (µs)", "µs", "Its duration."),
            Column("stream", "", "Its stream."),
            Column("dispatch_id", "", "Its number among the process's dispatches."),
            *(
                Column(f"{_SIZES[what].lower()}_{axis}", "", f"{words}, along {axis}.")
                for what, words in _SIZE_WORDS.items()
                for axis in "xyz"
            ),
            Column("agent_id", "", "Its GPU's number among all agents, CPUs included."),
            Column("thread_id", "", "The thread that dispatched it."),
            DEVICE,
        ),
        kernel_details,
        on_request=True,
    ),
)
