"""The dependencies that the trace's synchronisation records state outright."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from tracelens_bottlenecks.calls import CallKinds, Sync, made_at
from tracelens_bottlenecks.streams import Streams
from tracelens_core import Kind, Report
from tracelens_core.arrays import Interner, Ints, gather, lookup


class Links(NamedTuple):
    """Each `waiter` waits for the end of an `event`, which is a position in Streams."""

    event: Ints
    waiter: Ints


def joined(parts: list[Links]) -> Links:
    nothing = Links(np.empty(0, np.int64), np.empty(0, np.int64))
    event, waiter = (np.concatenate(column) for column in zip(nothing, *parts, strict=True))
    return Links(event[event >= 0], waiter[event >= 0])


class Recorded(NamedTuple):
    calls: Ints  # the rows of the calls whose records say what they wait for
    of_calls: Links
    of_events: Links


def recorded(report: Report) -> Recorded:
    if "syncs" not in report.trace.side:
        return Recorded(np.empty(0, np.int64), joined([]), joined([]))
    records = _Records(report)
    return Recorded(records.calls, records.of_calls(), records.of_events())


class _Records:
    def __init__(self, report: Report) -> None:
        self._streams = streams = report.cached(Streams.of)
        trace, kinds = report.trace, report.cached(CallKinds.of)
        columns = ["correlation", "device", "stream", "wait_on_stream", "wait_on_correlation"]
        table = trace.side["syncs"][columns].astype(np.int64)
        rows = np.flatnonzero((trace.kind == Kind.RUNTIME) & (trace.correlation > 0))
        outer = report.tree.nearest(kinds.is_call)[rows]
        call, recorder = (
            gather(outer, lookup(trace.correlation[rows], table[column].to_numpy()))
            for column in ("correlation", "wait_on_correlation")
        )
        called, marked = made_at(trace, call), made_at(trace, recorder)
        lane, on_lane = _lanes(streams, table)
        # A record may name an event that was recorded again later, which says nothing.
        has_event = (call >= 0) & (recorder >= 0) & (on_lane >= 0) & (marked <= called)
        sync = gather(kinds.sync, call, Sync.NONE)
        on_stream, on_event = (sync == Sync.STREAM) & (lane >= 0), (sync == Sync.EVENT) & has_event
        is_wait = gather(kinds.is_stream_wait, call, False) & has_event & (lane >= 0)

        self.calls = call[on_stream | on_event | is_wait]
        self._syncs = pd.DataFrame(
            {
                "waiter": call,
                "lane": np.where(on_stream, lane, on_lane),
                "time": np.where(on_stream, called, marked),
            }
        )[on_stream | on_event]
        waits = pd.DataFrame({"lane": lane, "on": on_lane, "called": called, "time": marked})
        self._waits = waits[is_wait].sort_values("called")

    def of_calls(self) -> Links:
        """What stream and event syncs wait for. The waiters are rows of the trace."""
        return self._queued(self._syncs)

    def of_events(self) -> Links:
        """What the first event after each stream wait waits for."""
        streams, asked = self._streams, [self._syncs.iloc[:0]]
        for lane in streams.lanes:
            waits = self._waits[self._waits["lane"] == lane]
            before = streams.last(lane, streams.issued, waits["called"].to_numpy())
            after = np.where(before >= 0, before + 1, streams.bounds[lane])
            wanted = pd.DataFrame({"waiter": after, "lane": waits["on"], "time": waits["time"]})
            asked.append(wanted[after < streams.bounds[lane + 1]])
        return self._queued(pd.concat(asked))

    def _queued(self, asked: pd.DataFrame) -> Links:
        """The work in a lane at a time: its last event, and what it was then told to await."""
        streams, found = self._streams, []
        while len(asked):
            further = [asked.iloc[:0]]
            asked = asked.groupby(["lane", "waiter"], as_index=False)[["time"]].max()
            for _, group in asked.groupby("lane"):
                lane = int(group["lane"].iloc[0])
                waiter, time = group["waiter"].to_numpy(), group["time"].to_numpy()
                known = lane in streams.lanes
                event = (
                    streams.last(lane, streams.issued, time) if known else np.full_like(time, -1)
                )
                found.append(Links(event, waiter))
                since = gather(streams.issued, event, np.iinfo(np.int64).min)
                for on, waits in self._waits[self._waits["lane"] == lane].groupby("on"):
                    called = waits["called"].to_numpy()
                    latest = np.searchsorted(called, time) - 1
                    until = waits["time"].cummax().to_numpy()[latest]
                    pending = (latest >= 0) & (called[latest] >= since)
                    more = pd.DataFrame({"waiter": waiter, "lane": on, "time": until})
                    further.append(more[pending])
            asked = pd.concat(further)
        return joined(found)


def _lanes(streams: Streams, table: pd.DataFrame) -> tuple[Ints, Ints]:
    """The lane of each record's stream, and of the one that it waits on; -1 if it names none.

    Streams that ran nothing can still pass a wait on, and are numbered after the others.
    """
    firsts = streams.bounds[:-1]
    lanes: Interner[tuple[int, int]] = Interner()
    lanes.ids(zip(streams.device[firsts].tolist(), streams.stream[firsts].tolist(), strict=True))
    home = {stream: device for device, stream in lanes}

    def number(device: int, stream: int) -> int:
        if stream < 0:
            return -1
        # The awaited stream may be another device's, which the record does not say.
        return lanes[
            device if (device, stream) in lanes else home.setdefault(stream, device), stream
        ]

    def column(name: str) -> Ints:
        pairs, which = np.unique(table[["device", name]].to_numpy(), axis=0, return_inverse=True)
        return np.array([number(*pair) for pair in pairs.tolist()], np.int64)[which.ravel()]

    return column("stream"), column("wait_on_stream")
