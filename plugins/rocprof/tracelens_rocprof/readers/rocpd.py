"""The rocpd database, through its views. Where two names are given, schemas differ."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from tracelens_core import Database, Source, markers, open_database
from tracelens_core.arrays import categorical
from tracelens_rocprof.recording import AXES, Gpu, Recording

# `corr_id` is the program's own id, which is usually 0. `stack_id` joins a kernel to its launch.
_EVENT = {"start": "start", "end": "end", "thread": "tid", "correlation": "stack_id", "pid": "pid"}
_KERNEL = _EVENT | {
    "agent": "agent_abs_index|agent_absolute_index",
    "queue": "queue_id",
    "stream": "stream_id",
    "dispatch": "dispatch_id",
    **{f"items_{axis}": f"grid_{axis}|grid_size_{axis}" for axis in AXES},
    **{f"block_{axis}": f"workgroup_{axis}|workgroup_size_{axis}" for axis in AXES},
    "lds": "lds_size|lds_block_size",
    "scratch": "scratch_size",
    "vgprs": "vgpr_count|arch_vgpr_count",
    "accum_vgprs": "accum_vgpr_count",
    "sgprs": "sgpr_count",
}
_COPY = _EVENT | {
    "source": "src_agent_abs_index|src_agent_absolute_index",
    "target": "dst_agent_abs_index|dst_agent_absolute_index",
    "stream": "stream_id",
    "bytes": "size",
}
_GUID = {"guid": "guid"}
_NAMED = _GUID | {"name": "name"}


def read(source: Source) -> Iterator[Recording]:
    with open_database(source) as database:
        if not {"start", "end", "name", "pid"} <= database.columns("kernels"):
            raise source.refuse(
                "it is a rocpd database, but lacks the `kernels` view that rocprofv3 writes",
                "Profile with rocprofv3, and let it finish.",
            )
        frames = {
            "calls": _calls(database),
            "kernels": database.read("kernels", _KERNEL, _NAMED),
            "copies": database.read("memory_copies", _COPY, _NAMED),
            "counters": database.read(
                "counters_collection",
                {"pid": "pid", "dispatch": "dispatch_id"},
                _GUID | {"name": "counter_name"},
                {"value": "value"},
            ),
        }
        processes = database.read("rocpd_info_process", {"pid": "pid"}, _GUID | {"run": "command"})
        agents = database.read(
            "rocpd_info_agent",
            {"agent": "absolute_index", "logical_node_type_id": "type_index"},
            _NAMED | {column: column for column in ("type", "product_name", "extdata")},
        )
    processes = processes.drop_duplicates(["pid", "guid"])
    for pid, guid, command in processes.itertuples(index=False):
        own = {
            name: frame
            if len(processes) == 1
            else frame[(frame["pid"] == pid) & (frame["guid"] == guid)]
            for name, frame in frames.items()
        }
        gpus = agents[(agents["guid"] == guid) & (agents["type"] == "GPU")].to_dict("records")
        described = {gpu["agent"]: Gpu.of_agent(_object(gpu["extdata"]) | gpu) for gpu in gpus}
        yield Recording(pid, command.partition(" ")[0], described, **own)


def _calls(database: Database) -> pd.DataFrame:
    columns = _NAMED | {"domain": "category", "message": "extdata"}
    calls = database.read("regions", _EVENT, columns, tidy=_message)
    message = calls.pop("message")
    known = [*calls["name"].cat.categories, *message.cat.categories]
    first_message = len(calls["name"].cat.categories)
    key = (message.cat.codes.astype(int) + first_message).where(
        message != "", calls["name"].cat.codes
    )
    return calls.assign(name=categorical(known, np.asarray(key, np.int64)))


def _message(text: str) -> str:
    """A region's `extdata` is an object, in which a marker has its text."""
    is_object = text.startswith(('{"', "{}"))
    return markers.without_ids(str(_object(text).get("message", "")) if is_object else text)


def _object(text: str) -> dict[Any, Any]:
    try:
        value = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}
