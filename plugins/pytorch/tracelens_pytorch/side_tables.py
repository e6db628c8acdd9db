"""The sparse tables of a trace, with `start` still on the file's clock and `lane` for a thread."""

from typing import Any

import numpy as np
import pandas as pd

from tracelens_core.arrays import Columns, Ints, categorical
from tracelens_pytorch import schema
from tracelens_pytorch.batch import BLANK
from tracelens_pytorch.recording import Recording


def of_records(recording: Recording) -> dict[str, pd.DataFrame]:
    plain = (
        "autograd",
        "kernel_files",
        "collectives",
        "allocations",
        "syncs",
        "counters",
        "overhead",
    )
    nullable = {"collectives": schema.CollectiveArgs, "allocations": schema.AllocationArgs}
    taken = {name: found for name in plain if (found := recording.take(name))}
    tables = {name: _frame(recording, found, nullable.get(name)) for name, found in taken.items()}
    if (allocations := tables.get("allocations")) is not None:
        on_host = allocations.pop("device_type") == schema.HOST_MEMORY
        allocations["device"] = allocations["device"].mask(on_host, -1)
    if (counters := tables.get("counters")) is not None:
        counters.insert(0, "range", pd.factorize(counters.pop("uid"))[0])

    found = recording.take("launches")
    kernel = categorical(recording.values["kernel"], found["kernel"])
    tables["launches"] = pd.DataFrame({"uid": found["uid"], "kernel": kernel})
    found = recording.take("flows")
    begins = np.array([lane[0] == "s" for lane in recording.values["lane"]])[found["lane"]]
    tables["autograd_flows"] = pd.DataFrame(
        {"id": found["flow"], "lane": found["lane"], "start": found["start"], "begins": begins}
    )
    return tables


def of_device_events(recording: Recording, found: Columns, uid: Ints) -> dict[str, pd.DataFrame]:
    distinct = [[*_three(grid), *_three(block)] for grid, block in recording.values["geometry"]]
    sizes = np.array(distinct, np.int64).reshape(-1, 6).T
    sized = np.flatnonzero(sizes[0][found["geometry"]] >= 0)
    names = (f"{what}_{axis}" for what in ("grid", "block") for axis in "xyz")
    geometry = dict(zip(names, sizes[:, found["geometry"][sized]], strict=True))
    geometry["uid"] = uid[sized]
    geometry |= {name: found[name][sized] for name in ("registers", "shared_memory")}
    copies, nodes = found["bytes"] >= 0, found["graph_node"] > 0
    return {
        "geometry": pd.DataFrame(geometry),
        "copies": pd.DataFrame({"uid": uid[copies], "bytes": found["bytes"][copies]}),
        "graph_nodes": pd.DataFrame({"uid": uid[nodes], "node": found["graph_node"][nodes]}),
    }


def _three(sizes: tuple[int, ...]) -> tuple[int, ...]:
    return (*sizes, 1, 1)[:3] if sizes and all(0 <= s < 1 << 62 for s in sizes) else (-1, -1, -1)


def _frame(recording: Recording, found: Columns, fields: type | None) -> pd.DataFrame:
    """Text is spelt out, and the integers that `fields` lets be absent become nullable."""
    columns: dict[str, Any] = dict(found)
    for name, column in found.items():
        if name in recording.values and name != "lane":
            columns[name] = pd.Series(recording.spelt(name, found), dtype=object)
        elif fields and fields.__annotations__.get(name) == int | None:
            columns[name] = pd.arrays.IntegerArray(column, column == BLANK)
    # It went by another name so far, to keep it from among the names of the spans.
    return pd.DataFrame({"name" if key == "label" else key: one for key, one in columns.items()})
