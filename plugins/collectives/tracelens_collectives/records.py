"""What each trace contributes: its communication kernels, in tables small enough to send."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tracelens_collectives import columns as c
from tracelens_collectives.launch_context import from_annotations, passes
from tracelens_collectives.operations import UNKNOWN, operation_in
from tracelens_core import Column, NotApplicable, Report, Role, Table, dtype_of, intervals
from tracelens_core.arrays import Columns, Ints, gather, group_rows, lookup, objects, sort_order
from tracelens_core.engine.cropping import recorded_times
from tracelens_core.op_columns import DEVICE

SPENT = "spent_ns:"
IDLE, COPIES, COMMUNICATION = "idle", "copies", "communication"
NEEDS = ("collective_kinds", "collective_events", "collective_hosts", "collective_peers")

_RECORDED = {
    "group": c.GROUP.name,
    "group_ranks": c.GROUP_RANKS.name,
    "name": c.NAME.name,
    "group_size": c.GROUP_SIZE.name,
    "dtype": c.DTYPE.name,
    "in_elements": c.IN_ELEMENTS.name,
    "out_elements": c.OUT_ELEMENTS.name,
    "in_splits": c.IN_SPLITS.name,
    "out_splits": c.OUT_SPLITS.name,
}
_NUMBERS = ("group_size", "in_elements", "out_elements", "sequence")
_WHOLE_LIST = re.compile(r"[\[(]\s*\d{1,18}(\s*,\s*\d{1,18})*,?\s*[\])]")


def numbers_in(text: object) -> list[int] | None:
    """A recorded list. None if it is absent, empty, or shortened with dots."""
    if isinstance(text, str) and _WHOLE_LIST.fullmatch(text):
        return [int(digits) for digits in re.findall(r"\d+", text)]
    return None


def kernels(report: Report) -> Columns:
    """The communication events in the order of their ends, with their metadata and `kind`."""
    events = report.work.all_events
    own = np.flatnonzero(events["role"].to_numpy() == Role.COMMUNICATION)
    if not len(own):
        raise NotApplicable("the trace has no communication kernels")
    own = own[sort_order(events["end"].to_numpy()[own], events["start"].to_numpy()[own])]
    table = {
        name: events[name].to_numpy()[own]
        for name in ("launch", "device", "stream", "start", "end")
    }
    table["row"] = events.index.to_numpy()[own]
    fields = _metadata(report, table["row"])
    for field, values in from_annotations(report, table["launch"]).items():
        fields[field] = np.where(pd.isna(fields[field]), values, fields[field])

    which, name_ids = pd.factorize(report.trace.name[table["row"]])
    kernel_names = report.trace.names[name_ids]
    implied = objects(operation_in(name).name or None for name in kernel_names)[which]
    name = fields["name"]
    # A batch of calls is recorded as `coalesced`, which says less than its kernel may.
    name = np.where(pd.isna(name) | ((name == "coalesced") & pd.notna(implied)), implied, name)
    table |= {_RECORDED.get(field, field): v for field, v in (fields | {"name": name}).items()}
    table[c.KERNEL.name] = np.where(pd.isna(name), kernel_names[which], np.array(None))
    table["kind"] = group_rows(*(table[key] for key in _KIND_KEY))[0]
    return table


def framed(table: Columns) -> pd.DataFrame:
    """Columns of `kernels` as a table. Counts may be blank, and a blank text stays None."""
    counts = {_RECORDED.get(field, field) for field in _NUMBERS}
    return pd.DataFrame(
        {
            name: pd.Series(values, dtype="Int64" if name in counts else object)
            if values.dtype == object
            else values
            for name, values in table.items()
        }
    )


def _metadata(report: Report, rows: Ints) -> Columns:
    """Each field is the kernel's own, else that of the op which launched it."""
    trace, fields = report.trace, [*_RECORDED, "sequence"]
    if (side := trace.side.get("collectives")) is None:
        return {field: np.full(len(rows), None) for field in fields}
    described = trace.rows_of(side["uid"].to_numpy(np.int64))
    marked = np.zeros(len(trace), bool)
    marked[described[described >= 0]] = True
    above = report.tree.nearest(marked & ~trace.on_device)[rows]
    own, inherited = lookup(described, rows), np.where(above < 0, -1, lookup(described, above))
    table = {}
    for field in fields:
        values = side_column(side, field)
        first = gather(values, own, None)
        table[field] = np.where(pd.isna(first), gather(values, inherited, None), first)
    return table


def side_column(side: pd.DataFrame, name: str) -> NDArray[np.object_]:
    """With None for what is blank. Loaders give only the columns that their format has."""
    values = side[name].to_numpy(object) if name in side else np.full(len(side), None)
    return np.where(pd.isna(values), np.array(None), values)


def collective_kinds(report: Report) -> pd.DataFrame:
    events = report.cached(kernels)
    first = np.unique(events["kind"], return_index=True)[1]
    table = {name: events[name][first] for name in ("kind", *_KIND_KEY)}
    types = (dtype_of(name) if name else None for name in table[c.DTYPE.name])
    size = np.array([dtype.size if dtype else np.nan for dtype in types])
    for megabytes, elements in ((c.IN_MB, c.IN_ELEMENTS), (c.OUT_MB, c.OUT_ELEMENTS)):
        table[megabytes.name] = table[elements.name].astype(float) * size / c.MB
    table["operation"] = np.array(
        [(operation_in(name) if name else UNKNOWN).name for name in table[c.NAME.name]]
    )
    table["group"], table["members"] = map(objects, zip(*_groups(report, table), strict=True))
    table["purpose"] = objects(map(_purposes(report).get, table["group"]))
    return framed(table)


def _purposes(report: Report) -> dict[str, str]:
    """Each group's first description."""
    if (side := report.trace.side.get("collectives")) is None:
        return {}
    group, words = side_column(side, "group"), side_column(side, "group_description")
    known = np.flatnonzero(pd.notna(group) & pd.notna(words))
    first = known[group_rows(group[known])[1]]
    return dict(zip(group[first], words[first], strict=True))


def _groups(report: Report, kinds: Columns) -> list[tuple[str | None, Sequence[int] | None]]:
    """Each kind's group and members. One with none joins the only group on its stream."""
    lanes = list(zip(kinds["device"], kinds["stream"], strict=True))
    members: dict[tuple[int, str], Sequence[int] | None] = {}
    on_lane: dict[tuple[int, int], set[str]] = {}
    recorded = (kinds[name] for name in c.names(c.GROUP, c.GROUP_RANKS, c.GROUP_SIZE))
    for lane, group, text, size in zip(lanes, *recorded, strict=True):
        if group is not None:
            on_lane.setdefault(lane, set()).add(group)
            if not members.get((lane[0], group)):
                listed = numbers_in(text) or report.trace.process_groups.get(group)
                whole = listed and (pd.isna(size) or size == len(listed))
                members[lane[0], group] = _compact(listed) if listed and whole else None
    only = {lane: next(iter(groups)) for lane, groups in on_lane.items() if len(groups) == 1}
    found = []
    for lane, own in zip(lanes, kinds[c.GROUP.name], strict=True):
        name = only.get(lane) if own is None else own
        found.append((name, None if name is None else members[lane[0], name]))
    return found


def _compact(members: Sequence[int]) -> Sequence[int]:
    """A range where one will do, or every rank would send a list of all the others."""
    step = (members[1] - members[0] if len(members) > 1 else 1) or 1
    evenly = range(members[0], members[0] + step * len(members), step)
    return evenly if list(evenly) == list(members) else tuple(members)


def collective_events(report: Report) -> pd.DataFrame:
    events = report.cached(kernels)
    parts = [
        _on_device(report, {name: v[events["device"] == device] for name, v in events.items()})
        for device in np.unique(events["device"])
    ]
    return pd.concat(parts, ignore_index=True)


def _on_device(report: Report, own: Columns) -> pd.DataFrame:
    device = int(own["device"][0])
    timeline = report.work.timelines[device]
    start, end = own["start"], own["end"]
    previous = np.append(report.trace.window[0], end[:-1])
    # Collectives on several streams share their overlap, so that it is counted once.
    share = intervals.shares(start, end) / np.maximum(end - start, 1)
    hidden = end - start - intervals.covered(timeline.exposed_comm, start, end)
    spent = {
        IDLE: end - previous - intervals.covered(timeline.busy, previous, end),
        COPIES: intervals.covered(timeline.exposed_copy, previous, end),
        COMMUNICATION: intervals.covered(timeline.exposed_comm, previous, end),
    }
    events = report.work.all_events
    on, role, begun, ended, kind = (
        events[name].to_numpy() for name in ("device", "role", "start", "end", "category")
    )
    compute = np.flatnonzero((on == device) & (role == Role.COMPUTE))
    which, categories = pd.factorize(kind[compute], sort=True)
    for number, category in enumerate(categories):
        some = compute[which == number]
        busy = intervals.merge(begun[some], ended[some])
        spent[f"compute: {category}"] = intervals.covered(busy, previous, end)
    return pd.DataFrame(
        {
            "kind": own["kind"].astype(np.int32),
            "sequence": np.where(pd.isna(own["sequence"]), -1, own["sequence"]).astype(np.int64),
            "start_ns": recorded_times(report.trace, device, start),
            "duration_ns": end - start,
            "hidden_ns": hidden,
            "share": share,
            "uid": report.trace.uid[own["row"]],
            "pass": passes(report, own["launch"]),
        }
        | {SPENT + part: time for part, time in spent.items()}
    )


def collective_hosts(report: Report) -> pd.DataFrame:
    trace = report.trace
    row = {
        "origin_ns": trace.origin_ns,
        "base_ns": trace.base_ns,
        "window_start_ns": trace.window[0],
        "window_ns": trace.window[1] - trace.window[0],
        "gpus": len(trace.devices),
        "steps": len(report.steps),
    }
    return pd.DataFrame([row])


_KIND = Column("kind", "", "Numbers the distinct sets of arguments within a trace.")
_KIND_KEY = c.names(*c.ARGUMENTS, c.KERNEL, DEVICE)

TABLES = (
    Table(
        "collective_kinds",
        "Working table: the distinct arguments of a trace's communication kernels.",
        (
            _KIND,
            *c.ARGUMENTS,
            c.KERNEL,
            DEVICE,
            c.IN_MB,
            c.OUT_MB,
            Column("operation", "", "The kind of collective, in one spelling; empty if unknown."),
            Column("group", "", "The recorded group, else the only one on the same stream."),
            Column("members", "", "That group's members, if all are known."),
            Column("purpose", "", "That group's description."),
        ),
        collective_kinds,
        on_request=True,
    ),
    Table(
        "collective_events",
        "Working table: a trace's communication kernels, and what the device did between them.",
        (
            _KIND,
            Column("sequence", "", "Its recorded number in the group, or -1."),
            Column("start_ns", "ns", "Its start, from the trace's origin."),
            Column("duration_ns", "ns", "Its length."),
            Column("hidden_ns", "ns", "The part of it during which compute ran."),
            Column("share", "fraction", "Its share of its time, where collectives overlap."),
            Column("uid", "", "Its position among the file's events."),
            Column("pass", "", "0 in a forward pass, 1 after that, and -1 if that is not known."),
            Column(f"{SPENT}*", "ns", "Time of one kind, from the end of the one before to its."),
        ),
        collective_events,
        on_request=True,
    ),
    Table(
        "collective_hosts",
        "Working table: a trace's clock and size.",
        (
            Column("origin_ns", "ns", "The time on its clock from which its events are counted."),
            Column("base_ns", "ns", "The time from which its file counts."),
            Column("window_start_ns", "ns", "The start of its window, from its origin."),
            Column("window_ns", "ns", "The window's length."),
            Column("gpus", "", "The devices that it lists."),
            Column("steps", "", "Its number of steps."),
        ),
        collective_hosts,
        on_request=True,
    ),
)
