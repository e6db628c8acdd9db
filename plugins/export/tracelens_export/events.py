"""Every event with its parent, for queries that no other table answers."""

from typing import Any

import numpy as np
import pandas as pd

from tracelens_core import Column, Kind, Report, Role, Table, argument_columns
from tracelens_core.arrays import Ints, Mask, categorical
from tracelens_core.op_columns import CALL_KEY_COLUMNS


def _where(known: Mask, values: Ints) -> pd.arrays.IntegerArray:
    return pd.arrays.IntegerArray(values.astype(np.int64), ~known)


def _events(report: Report) -> pd.DataFrame:
    trace, tree = report.trace, report.tree
    owner, role = np.full(len(trace), -1), np.full(len(trace), -1)
    if trace.on_device.any():
        work = report.work.all_events
        owner[trace.on_device], role[trace.on_device] = work["owner"], work["role"]
    columns: dict[str, Any] = {
        "id": np.arange(len(trace)),
        "parent_id": _where(tree.parent >= 0, tree.parent),
        "last_id": tree.stop.astype(np.int64) - 1,
        "owner_id": _where(owner >= 0, owner),
        "uid": trace.uid,
        "kind": categorical((kind.name.lower() for kind in Kind), trace.kind),
        "name": categorical(trace.names, trace.name),
        "start_ns": trace.start,
        "duration_ns": trace.duration,
        "pid": categorical((str(thread.pid) for thread in trace.threads), trace.thread),
        "tid": categorical((str(thread.tid) for thread in trace.threads), trace.thread),
        "device": _where(trace.on_device, trace.device),
        "stream": _where(trace.stream >= 0, trace.stream),
        "role": categorical((one.name.lower() for one in Role), role),
        **argument_columns(trace, trace.signature),
    }
    labels = {name: label for name, label in trace.labels.items() if name not in columns}
    return pd.DataFrame(columns | labels, copy=False)


TABLE = Table(
    "events",
    "Every host and GPU event, with its place in the tree.",
    (
        Column("id", "", "Numbers the events of a trace, each before those inside it."),
        Column("parent_id", "", "The event that encloses or launched it; blank for a root."),
        Column("last_id", "", "The events from id to this one are its subtree."),
        Column("owner_id", "", "For a GPU event, the op or launch that its time counts for."),
        Column("uid", "", "Its position in the file, by which other tables point at it."),
        Column("kind", "", "step, annotation, frame, op, runtime, kernel, memcpy or memset."),
        Column("name", "", "Its name."),
        Column("start_ns", "ns", "Its start, counted from the origin of its trace."),
        Column("duration_ns", "ns", "Its duration."),
        Column("pid", "", "For a host event, its process."),
        Column("tid", "", "For a host event, its thread."),
        Column("device", "", "For a GPU event, its device."),
        Column("stream", "", "For a GPU event, its stream."),
        Column("role", "", "For a GPU event: compute, communication or copy."),
        *(column for column in CALL_KEY_COLUMNS if "Input" in column.name),
        Column("*", "", "A label that a plugin gave the events, such as module."),
    ),
    _events,
    on_request=True,
)
