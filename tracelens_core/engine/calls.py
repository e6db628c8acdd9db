"""Op calls with their device events, and their grouping into the rows of op tables."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tracelens_core import intervals
from tracelens_core.arrays import Floats, Ints, Mask, gather, group_rows, objects, sort_order
from tracelens_core.engine.kernel_details import Details, details
from tracelens_core.model.vocabulary import Category
from tracelens_core.op_columns import STATS

if TYPE_CHECKING:
    from pandas.api.typing import DataFrameGroupBy

    from tracelens_core.engine.work import Work
    from tracelens_core.model.trace import Trace

NO_LAUNCH = "(no launch recorded)"
_ARGUMENTS = {
    "Input Dims": "dims",
    "Input type": "types",
    "Input Strides": "strides",
    "Concrete Inputs": "values",
}


@attrs.frozen(eq=False, slots=False)
class Calls:
    """`frame` has a row per call, in time order; `events` has their rows of `Work.events`.

    frame: row, uid, start, name, op category, process_name, process_label, thread_name,
    signature (an id), host_us, time_us (the union of its events), and every label of the trace.
    events also has `call` (a position in frame) and `time`, the ns that it adds to its call.
    """

    work: Work
    frame: pd.DataFrame
    events: pd.DataFrame

    @classmethod
    def _of(cls, work: Work, owner: pd.Series[int]) -> Calls:
        trace, events = work.trace, work.all_events
        events = events.take(np.searchsorted(events.index.to_numpy(), owner.index.to_numpy()))
        start, end, device = (events[name].to_numpy() for name in ("start", "end", "device"))
        owned = owner.to_numpy(np.int64)
        time = intervals.added_length(start, end, (owned << 16) + device.astype(np.int64))
        call, rows = pd.factorize(np.where(owned >= 0, owned, events.index))
        by_time = sort_order(trace.start[rows], rows)
        rows, call = rows[by_time], sort_order(by_time)[call]
        unlinked = np.bincount(call, owned < 0, len(rows)) > 0
        texts = {
            "name": np.where(unlinked, NO_LAUNCH, trace.names[trace.name[rows]]),
            "op category": _categories(events["category"].to_numpy(), call, unlinked),
        }
        for column in ("process_name", "process_label", "thread_name"):
            values = objects(getattr(t, column.removeprefix("thread_")) for t in trace.threads)
            texts[column] = gather(values, trace.thread[rows], None)
        off_host = trace.on_device[rows] | trace.grafted[rows]
        columns: dict[str, Any] = {
            "row": rows,
            "uid": trace.uid[rows],
            "start": trace.start[rows],
            # As objects, since pandas' own strings would copy each name for every call.
            **{name: pd.Series(values, dtype=object) for name, values in texts.items()},
            "signature": np.where(unlinked, -1, trace.signature[rows]),
            "host_us": np.where(off_host, np.nan, trace.duration[rows] / 1e3),
            "time_us": np.bincount(call, time, len(rows)) / 1e3,
            **{name: label[rows] for name, label in trace.labels.items()},
        }
        return cls(work, pd.DataFrame(columns, copy=False), events.assign(call=call, time=time))

    def assign(self, columns: dict[str, Any]) -> Calls:
        """The same calls with more columns, to group by or take statistics of."""
        return attrs.evolve(self, frame=self.frame.assign(**columns))

    def group_by(self, keys: Sequence[str]) -> CallGroups:
        columns = (self.frame[key] for key in keys)
        codes = (c.cat.codes if c.dtype == "category" else c for c in columns)
        return CallGroups(self, tuple(keys), group_rows(*(c.to_numpy() for c in codes))[0])

    def _subtree_us(self) -> Floats:
        """Of each call, the GPU time of all events below it. A lone event has only its own."""
        rows = self.frame["row"].to_numpy()
        below = self.work.subtree_time(rows) / 1e3
        return np.where(self.work.trace.on_device[rows], self.frame["time_us"], below)

    def with_overlap(self) -> Calls:
        """Adds `overlapping_kernel_names`, and `overlap_pct`, which is a fraction of the call."""
        trace, pairs = self.work.trace, self._overlaps
        event, other, end = pairs["event"].to_numpy(), pairs["other"].to_numpy(), trace.end
        call = pairs["call"].to_numpy()
        start = np.maximum(trace.start[event], trace.start[other])
        shared = intervals.added_length(start, np.minimum(end[event], end[other]), call)
        time = self.frame["time_us"].where(self.frame["time_us"] > 0)
        fraction = (np.bincount(call, shared, len(time)) / 1e3 / time).clip(upper=1).round(2)
        names = self._name_sets(call, trace.name[other])
        return self.assign({"overlapping_kernel_names": names, "overlap_pct": fraction})

    @cached_property
    def _overlaps(self) -> pd.DataFrame:
        """`Work._overlaps` for these calls' events, less what overlaps within one call."""
        pairs, call = self.work._overlaps, self.events["call"]
        pairs = pairs.assign(call=call.reindex(pairs["event"], fill_value=-1).to_numpy())
        other = call.reindex(pairs["other"], fill_value=-1).to_numpy()
        return pairs[(pairs["call"] >= 0) & (pairs["call"] != other)]

    def _name_sets(self, call: Ints, name: Ints) -> NDArray[np.object_]:
        """For each call, the distinct names paired with it, as a sorted tuple."""
        pairs = pd.DataFrame({"call": call, "name": name}).drop_duplicates().sort_values("name")
        # Sets are told apart by a sum of hashes, so that only distinct ones are ever built.
        digest = np.zeros(len(self.frame), np.uint64)
        hashes = pd.util.hash_array(pairs["name"].to_numpy(np.int64) + 1)
        np.add.at(digest, pairs["call"].to_numpy(), hashes)
        _, examples, which = np.unique(digest, return_index=True, return_inverse=True)
        members = pairs[pairs["call"].isin(examples)].groupby("call")["name"].agg(list)
        names = self.work.trace.names
        sets = objects(tuple(sorted(names[members.get(example, [])])) for example in examples)
        return sets[which]


@attrs.frozen(eq=False, slots=False)
class CallGroups:
    """Calls grouped into rows, in order of first appearance. `group` is each call's row."""

    calls: Calls
    by: tuple[str, ...]
    group: Ints

    @cached_property
    def first(self) -> pd.DataFrame:
        """Each row's earliest call, with the four argument columns beside `signature`."""
        frame = self.calls.frame
        first = frame.take(np.unique(self.group, return_index=True)[1]).reset_index(drop=True)
        arguments = argument_columns(self.calls.work.trace, first["signature"].to_numpy())
        return first.assign(**arguments)

    def keys(self) -> pd.DataFrame:
        """A new table of the key columns, with `signature` spelt out as the arguments."""
        spelt = [_ARGUMENTS if key == "signature" else [key] for key in self.by]
        return self.first[[column for columns in spelt for column in columns]].copy()

    def count(self) -> Ints:
        return np.bincount(self.group)

    def stat(self, column: str, how: str) -> Floats:
        """One of sum, mean, median, std (of the sample), min, max. Blanks are passed over."""
        return self._grouped[column].agg(how).to_numpy(np.float64)

    @cached_property
    def _grouped(self) -> DataFrameGroupBy[Any, Any]:
        return self.calls.frame.groupby(self.group)

    def kernel_details(self) -> tuple[NDArray[np.object_], NDArray[np.object_]]:
        """Per row, a list of its kernels' statistics, least time first; in full and in brief."""
        events = self.calls.events
        return self._details(self.group[events["call"].to_numpy()], events.index.to_numpy())

    def overlap_columns(self) -> dict[str, Any]:
        """The further columns of a `_kl_overlap` table, for calls that came `with_overlap`."""
        pairs = self.calls._overlaps
        pairs = pairs.assign(group=self.group[pairs["call"].to_numpy()])
        pairs = pairs.drop_duplicates(["group", "other"])
        full, brief = self._details(pairs["group"].to_numpy(), pairs["other"].to_numpy())
        return {
            "overlapping_kernels_details_summary": full,
            "trunc_overlapping_kernels_details": brief,
            **{f"overlap_pct_{how}": self.stat("overlap_pct", how) for how in STATS},
        }

    def _details(self, group: Ints, rows: Ints) -> Details:
        trace = self.calls.work.trace
        names, stream = trace.names, trace.stream[rows]
        return details(
            len(self.first), group, names, trace.name[rows], stream, trace.duration[rows]
        )


def _categories(own: NDArray[np.object_], call: Ints, unlinked: Mask) -> NDArray[np.object_]:
    """Each call's category, where its events agree. Those without a launch make one row."""
    code, distinct = pd.factorize(own)
    least, most = np.full(len(unlinked), len(distinct)), np.full(len(unlinked), -1)
    np.minimum.at(least, call, code)
    np.maximum.at(most, call, code)
    if unlinked.any():
        least[unlinked], most[unlinked] = least[unlinked].min(), most[unlinked].max()
    return np.where(least == most, distinct[least], Category.MIXED.value)


def argument_columns(trace: Trace, signature: Ints) -> dict[str, NDArray[np.object_]]:
    """`Input Dims`, `Input type`, `Input Strides` and `Concrete Inputs` for signature ids."""
    distinct, which = np.unique(signature, return_inverse=True)
    known = [trace.signatures[number] if number >= 0 else None for number in distinct]
    return {
        column: objects(getattr(one, field, None) for one in known)[which]
        for column, field in _ARGUMENTS.items()
    }
