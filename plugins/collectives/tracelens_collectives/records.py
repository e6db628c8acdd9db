"""What each trace contributes: its communication kernels, in tables small enough to send."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from tracelens_collectives import columns as c
from tracelens_collectives.launch_context import from_annotations, passes
from tracelens_collectives.operations import UNKNOWN, operation_in
from tracelens_core import Column, NotApplicable, Report, Role, Table, dtype_of, intervals
from tracelens_core.arrays import Ints, gather, lookup, objects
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


def kernels(report: Report) -> pd.DataFrame:
    """The communication events in the order of their ends, with their metadata and `kind`."""
    events = report.work.all_events
    events = events[events["role"] == Role.COMMUNICATION]
    if events.empty:
        raise NotApplicable("the trace has no communication kernels")
    events = events.sort_values(["end", "start"])
    table = _metadata(report, events.index.to_numpy())
    for field, values in from_annotations(report, events["launch"].to_numpy()).items():
        known = table[_RECORDED[field]]
        table[_RECORDED[field]] = known.where(known.notna(), pd.Series(values, dtype=known.dtype))
    table["row"], table["launch"] = events.index.to_numpy(), events["launch"].to_numpy()
    for column in ("device", "stream", "start", "end"):
        table[column] = events[column].to_numpy()

    which, name_ids = pd.factorize(events["name"].to_numpy())
    kernel_names = report.trace.names[name_ids]
    implied = objects(operation_in(name).name or None for name in kernel_names)[which]
    name = table[c.NAME.name].to_numpy()
    # A batch of calls is recorded as `coalesced`, which says less than its kernel may.
    name = np.where(pd.isna(name) | ((name == "coalesced") & pd.notna(implied)), implied, name)
    table[c.NAME.name] = pd.Series(name, dtype=object)
    unnamed = np.where(pd.isna(name), kernel_names[which], np.array(None))
    table[c.KERNEL.name] = pd.Series(unnamed, dtype=object)
    table["kind"] = table.groupby(_KIND_KEY, dropna=False, sort=False).ngroup()
    return table


def _metadata(report: Report, rows: Ints) -> pd.DataFrame:
    """Each field is the kernel's own, else that of the op which launched it."""
    trace, fields = report.trace, [*_RECORDED, "sequence"]
    side = trace.side.get("collectives", pd.DataFrame({"uid": np.array([], np.int64)}))
    described = trace.rows_of(side["uid"].to_numpy(np.int64))
    marked = np.zeros(len(trace), bool)
    marked[described[described >= 0]] = True
    above = report.tree.nearest(marked & ~trace.on_device)[rows]
    own, inherited = lookup(described, rows), np.where(above < 0, -1, lookup(described, above))
    table = {}
    for field in fields:
        values = side[field].to_numpy(object) if field in side else np.full(len(side), None)
        values = np.where(pd.isna(values), np.array(None), values)
        first = gather(values, own, None)
        found = np.where(pd.isna(first), gather(values, inherited, None), first)
        table[field] = pd.Series(found, dtype="Int64" if field in _NUMBERS else object)
    return pd.DataFrame(table).rename(columns=_RECORDED)


def collective_kinds(report: Report) -> pd.DataFrame:
    table = report.cached(kernels).drop_duplicates("kind").sort_values("kind", ignore_index=True)
    table = table[["kind", *_KIND_KEY]].copy()
    types = (dtype_of(name) if name else None for name in table[c.DTYPE.name])
    size = np.array([dtype.size if dtype else np.nan for dtype in types])
    for megabytes, elements in ((c.IN_MB, c.IN_ELEMENTS), (c.OUT_MB, c.OUT_ELEMENTS)):
        table[megabytes.name] = table[elements.name].to_numpy(float, na_value=np.nan) * size / c.MB
    table["operation"] = [(operation_in(n) if n else UNKNOWN).name for n in table[c.NAME.name]]
    groups = _groups(report, table)
    table["group"] = pd.Series([group for group, _ in groups], dtype=object)
    table["members"] = pd.Series(objects(members for _, members in groups))
    side = report.trace.side.get("collectives", pd.DataFrame())
    described = (
        side.reindex(columns=["group", "group_description"]).dropna().drop_duplicates("group")
    )
    purposes = dict(zip(described["group"], described["group_description"], strict=True))
    table["purpose"] = pd.Series(objects(map(purposes.get, table["group"])))
    return table


def _groups(report: Report, kinds: pd.DataFrame) -> list[tuple[str | None, Sequence[int] | None]]:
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
    by_device = report.cached(kernels).groupby("device")
    return pd.concat([_on_device(report, own) for _, own in by_device], ignore_index=True)


def _on_device(report: Report, own: pd.DataFrame) -> pd.DataFrame:
    device = int(own["device"].iloc[0])
    timeline = report.work.timelines[device]
    start, end = own["start"].to_numpy(), own["end"].to_numpy()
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
    compute = events[(events["device"] == device) & (events["role"] == Role.COMPUTE)]
    for category, some in compute.groupby("category"):
        busy = intervals.merge(some["start"].to_numpy(), some["end"].to_numpy())
        spent[f"compute: {category}"] = intervals.covered(busy, previous, end)
    return pd.DataFrame(
        {
            "kind": own["kind"].to_numpy(np.int32),
            "sequence": own["sequence"].to_numpy(np.int64, na_value=-1),
            "start_ns": recorded_times(report.trace, device, start),
            "duration_ns": end - start,
            "hidden_ns": hidden,
            "share": share,
            "uid": report.trace.uid[own["row"]],
            "pass": passes(report, own["launch"].to_numpy()),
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
