"""Who owns each device event, what it is, and how the device's time divides."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tracelens_core import intervals
from tracelens_core.arrays import (
    Floats,
    Ints,
    Mask,
    gather,
    group_rows,
    objects,
    ranges,
    sort_order,
)
from tracelens_core.base import codes
from tracelens_core.base.errors import NotApplicable, suggestion
from tracelens_core.base.options import RunOptions
from tracelens_core.engine.calls import Calls
from tracelens_core.intervals import Intervals
from tracelens_core.model.kinds import Kind, Role
from tracelens_core.model.names import copy_direction
from tracelens_core.model.trace import Trace
from tracelens_core.model.tree import Tree
from tracelens_core.model.vocabulary import Category

if TYPE_CHECKING:
    from tracelens_core.engine.context import Context

# Kernels on two streams count as running together once they share this much time.
_MIN_OVERLAP_NS = 1000


@attrs.frozen
class Timeline:
    """When one device was busy. `compute`, `exposed_comm` and `exposed_copy` partition `busy`."""

    compute: Intervals
    communication: Intervals
    copy: Intervals
    exposed_comm: Intervals
    exposed_copy: Intervals
    busy: Intervals

    @classmethod
    def of(cls, events: pd.DataFrame) -> Timeline:
        """The timeline of some rows of `Work.events`."""
        start, end, role = (events[name].to_numpy() for name in ("start", "end", "role"))
        compute, comm, copy = (intervals.merge(start[role == r], end[role == r]) for r in Role)
        exposed_copy = intervals.subtract(intervals.subtract(copy, compute), comm)
        exposed_comm = intervals.subtract(comm, compute)
        return cls(compute, comm, copy, exposed_comm, exposed_copy, intervals.merge(start, end))

    def parts(self, start: Ints, end: Ints) -> dict[str, Floats]:
        """How each [start, end) divides, in µs: the columns of `op_columns.PART_COLUMNS`."""
        return {
            "compute_us": intervals.covered(self.compute, start, end) / 1e3,
            "exposed_comm_us": intervals.covered(self.exposed_comm, start, end) / 1e3,
            "exposed_memcpy_us": intervals.covered(self.exposed_copy, start, end) / 1e3,
            "idle_us": (end - start - intervals.covered(self.busy, start, end)) / 1e3,
        }


class Work:
    """The device events of a trace, attributed and classified. Reach it as `report.work`."""

    trace: Trace
    tree: Tree

    def __init__(self, trace: Trace, tree: Tree, pipeline: Context, within: Mask | None) -> None:
        if not trace.on_device.any():
            raise trace.lacks("gpu")
        self.trace, self.tree, self._pipeline = trace, tree, pipeline
        self._within = within

    @cached_property
    def events(self) -> pd.DataFrame:
        """The rows of `all_events` that time is attributed to: fewer only with `--within`."""
        if self._within is None:
            return self.all_events
        events = self.all_events[self._within[self.all_events.index]]
        if events.empty:
            raise NotApplicable("nothing that --within names runs on the GPU")
        return events

    @cached_property
    def all_events(self) -> pd.DataFrame:
        """One row per device event, in tree order, indexed by its row in the trace.

        start, end, duration (ns), device, stream, kind, name (an id), role, category, library;
        and three rows of the trace, each -1 if there is none: `launch`, `op` (the nearest above)
        and `owner` (the op, else the launch). `has_own_op` is false inside an opaque graph replay.
        """
        trace, rows = self.trace, np.flatnonzero(self.trace.on_device)
        launch = self.tree.launches(trace, rows)
        op = self.tree._nearest_to(trace.kind == Kind.OP, rows)
        columns = ("start", "duration", "device", "stream", "kind", "name")
        events: dict[str, Any] = {name: getattr(trace, name)[rows] for name in columns}
        events["end"] = events["start"] + events["duration"]
        events |= {"launch": launch, "op": op, "owner": np.where(op >= 0, op, launch)}
        # An op above a graph replay says nothing about each of its events.
        replayed = gather(trace.graph_launches, launch, False) & (op < launch)
        events["has_own_op"] = (op >= 0) & ~replayed

        parent_name = gather(trace.name, op)
        which, first = group_rows(events["name"], parent_name)
        pairs = trace.names[events["name"][first]], gather(trace.names, parent_name[first], None)
        known = list(map(self._pipeline.classify_kernel, *pairs))
        role = np.array([-1 if info.role is None else info.role for info in known], np.int8)[which]
        events["role"] = np.where(role >= 0, role, trace.role[rows])
        events["library"] = pd.Series(objects(i.library for i in known)[which], rows, object)
        own = objects(info.category or Category.OTHER.value for info in known)[which]
        events["category"] = pd.Series(self._categories(rows, events, own), rows, object)
        return pd.DataFrame(events, index=rows, copy=False)

    def _categories(
        self, rows: Ints, events: dict[str, Any], own: NDArray[np.object_]
    ) -> NDArray[np.object_]:
        """The op's category, else its classified ancestor's, else its first kernel's."""
        trace, op = self.trace, events["op"]
        is_op = trace.kind == Kind.OP
        by_name = np.full(len(trace.names), None)
        for name in pd.unique(trace.name[is_op]):
            by_name[name] = self._pipeline.classify_op(trace.names[name])
        classified = self.tree.nearest(is_op & pd.notna(by_name).take(trace.name))[rows]

        # A marker range, which has no namespace and no arguments, may hold any mix of kernels.
        is_operator = trace.named(lambda name: "::" in name, op) | (trace.signature[op] >= 0)
        follows = events["has_own_op"] & is_operator & (events["role"] != Role.COMMUNICATION)
        followers = np.flatnonzero(follows)
        is_filler = (events["kind"][followers] != Kind.KERNEL).view(np.int8)
        followers = followers[sort_order(is_filler, events["start"][followers])]
        which, first = group_rows(op[followers])
        category = own.copy()
        category[followers] = own[followers[first]][which]
        category = np.where(classified >= 0, by_name[trace.name[classified]], category)
        # An op that only moves data over a link does no work on the GPU, whatever its name.
        copies = np.flatnonzero(events["kind"] == Kind.MEMCPY)
        copies = copies[trace.named(copy_direction, rows[copies])]
        computes = np.zeros(len(trace) + 1, bool)
        computes[op[events["kind"] == Kind.KERNEL]] = True
        category[copies[~(computes[op[copies]] & events["has_own_op"][copies])]] = (
            Category.COPY.value
        )
        return category

    @cached_property
    def group_labels(self) -> list[str]:
        """The labels that `--group-by` adds to the keys of every op table."""
        wanted, labels = self._pipeline.options(RunOptions).group_by, self.trace.labels
        for name in wanted:
            if name not in labels:
                message = f"Not grouped by {name!r}, as the trace has no such label."
                codes.NO_SUCH_LABEL.record(
                    self.trace.diagnostics, message, remedy=suggestion(name, labels)
                )
        return [name for name in dict.fromkeys(wanted) if name in labels]

    @cached_property
    def timelines(self) -> dict[int, Timeline]:
        events = self.all_events
        device = events["device"].to_numpy()
        if len(numbers := np.unique(device).tolist()) == 1:
            return {numbers[0]: Timeline.of(events)}
        return {number: Timeline.of(events[device == number]) for number in numbers}

    @cached_property
    def owners(self) -> Calls:
        """What the op tables count: every event but communication, under its one owner."""
        counted = self.events["role"].to_numpy() != Role.COMMUNICATION
        return self.calls(self.events["owner"][counted])

    def calls(self, owner: pd.Series[int]) -> Calls:
        """Group events under other rows of the trace. `owner` is indexed as `events` is, and may
        leave events out. An event whose owner is -1 is a call of `(no launch recorded)`.
        """
        return Calls._of(self, owner)

    def subtree_time(self, rows: Ints) -> Ints:
        """For each row of the trace, the ns that the device events at or below it cover."""
        events = self.all_events
        start, end, device = (events[name].to_numpy() for name in ("start", "end", "device"))
        # Events that overlap no other simply add up, so only the rest are visited per subtree.
        shared = np.zeros(len(events), dtype=bool)
        for number in self.timelines:
            here = np.flatnonzero(device == number)
            here = here[np.argsort(start[here], kind="stable")]
            touches = start[here][1:] < np.maximum.accumulate(end[here])[:-1]
            shared[here] = np.append(touches, False) | np.append(False, touches)
        bounds = np.stack([rows, self.tree.stop[rows]])
        first, stop = np.searchsorted(events.index.to_numpy(), bounds)
        total = np.append([0], np.cumsum(np.where(shared, 0, end - start)))
        time: Ints = total[stop] - total[first]
        subtree, member = ranges(*np.searchsorted(events.index.to_numpy()[shared], bounds))
        member = np.flatnonzero(shared)[member]
        group = subtree * (int(device.max()) + 1) + device[member]
        np.add.at(time, subtree, intervals.added_length(start[member], end[member], group))
        return time

    @cached_property
    def _overlaps(self) -> pd.DataFrame:
        """`event` and `other` (rows of the trace) for events that ran together, both ways round."""
        found = []
        for _, events in self.all_events.groupby("device"):
            start, end, stream = (events[name].to_numpy() for name in ("start", "end", "stream"))
            a, b = intervals.overlapping_pairs(start, end)
            shared = np.minimum(end[a], end[b]) - np.maximum(start[a], start[b])
            keep = (stream[a] != stream[b]) & (shared >= _MIN_OVERLAP_NS)
            a, b = events.index.to_numpy()[a[keep]], events.index.to_numpy()[b[keep]]
            found.append(pd.DataFrame({"event": np.append(a, b), "other": np.append(b, a)}))
        return pd.concat(found, ignore_index=True)
