"""A batch of Kineto events in, columns out. Workers run this, so it needs no pandas."""

import itertools
import struct
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Raw
from numpy.typing import NDArray

from tracelens_core import Diagnostics, Kind, decode_records
from tracelens_core.arrays import Columns, Ints
from tracelens_core.trace_events import nanoseconds
from tracelens_pytorch import schema
from tracelens_pytorch.schema import Event, Track

Lane = tuple[str, str, int | str, int | str]  # ph, cat, pid, tid

BLANK = -(1 << 63)  # in a column of integers that may be absent
_lane_of = attrgetter("ph", "cat", "pid", "tid")
_arguments_of = attrgetter("dims", "old_dims", "types", "strides", "values")


class Batch(NamedTuple):
    """`spans`, in file order, and sparser tables.

    `uid` counts the batch's events and `row` its spans. A column that is named in `values` holds
    positions in that list.
    """

    tables: dict[str, list[Columns]]
    values: dict[str, list[Any]]
    lane_counts: Ints
    spans: int


def digest(events: list[Event], diagnostics: Diagnostics) -> Batch:
    return _Reader(diagnostics).read(events)


def _ints(values: Sequence[int]) -> Ints:
    """Ids as int64. One that is too large keeps its low bits, which is all that a join needs."""
    try:
        return np.frombuffer(struct.pack(f"{len(values)}q", *values), np.int64)
    except struct.error:
        return np.array([(value - BLANK) % (1 << 64) + BLANK for value in values])


def _positions(values: Sequence[int]) -> Ints:
    return np.frombuffer(struct.pack(f"{len(values)}i", *values), np.int32)


def _numbering() -> dict[Any, int]:
    """As an Interner, but a third quicker, since Python has shortcuts for its own types."""
    return defaultdict(itertools.count().__next__)


def _lanes(events: list[Event]) -> tuple[Ints, list[Lane]]:
    """Each event's lane, and the lanes. Four look-ups cost less than making a tuple of four."""
    number = itertools.count().__next__
    nest: Any = defaultdict(lambda: defaultdict(lambda: defaultdict(lambda: defaultdict(number))))
    lane = _positions([nest[e.ph][e.cat][e.pid][e.tid] for e in events])
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(lane), prepend=-1))
    return lane, [_lane_of(events[place]) for place in firsts.tolist()]


def _fits(value: object) -> bool:
    return isinstance(value, int) and value.bit_length() < 64


def _text(value: object) -> str | None:
    if isinstance(value, Raw):
        return None if value == schema.ABSENT else bytes(value).decode(errors="replace").strip('"')
    return None if value is None else str(value)


def _link_ids(args: Sequence[schema.CallArgs]) -> Ints:
    """The correlation id. Without one the external id serves, negated to keep the two apart."""
    return _ints(
        [-(a.external or a.old_external) if a.correlation is None else a.correlation for a in args]
    )


class _Reader:
    def __init__(self, diagnostics: Diagnostics) -> None:
        self._diagnostics = diagnostics
        self._tables: dict[str, list[Columns]] = defaultdict(list)
        self._values: dict[str, dict[Any, int]] = defaultdict(_numbering)
        self._spans: Columns = {}

    def read(self, events: list[Event]) -> Batch:
        lane, lanes = _lanes(events)
        tracks = [schema.track_of(ph, cat) for ph, cat, _, _ in lanes]
        track = np.array(tracks, np.int8)[lane]
        uid = np.flatnonzero(track >= 0)
        self._spans = {"uid": uid, "lane": lane[uid], "kind": track[uid]}
        self._spans |= {n: np.empty_like(uid) for n in ("start", "duration", "correlation")}
        self._spans |= {n: np.full(len(uid), -1, np.int32) for n in ("name", "signature")}
        self._add("spans", **self._spans)
        for number in sorted(set(tracks) - {Track.IGNORED}):
            places = np.flatnonzero(track == number)
            group = events if len(places) == len(events) else [events[p] for p in places.tolist()]
            start = nanoseconds([event.ts for event in group])
            if number >= 0:
                self._read_spans(number, group, np.searchsorted(uid, places), start)
            else:
                self._read_records(number, group, places, lane[places], start)
        values = {name: list(numbers) for name, numbers in self._values.items()}
        return Batch(dict(self._tables), values | {"lane": lanes}, np.bincount(lane), len(uid))

    def _add(self, table: str, **columns: NDArray[Any]) -> None:
        self._tables[table].append(columns)

    def _ids(self, column: str, values: Iterable[Hashable]) -> Ints:
        numbers = self._values[column]
        return _positions([numbers[value] for value in values])

    def _args(self, kind: type[Any], raw: Sequence[Raw]) -> list[Any]:
        return decode_records(kind, raw, self._diagnostics)

    def _read_spans(self, kind: int, group: list[Event], rows: Ints, start: Ints) -> None:
        read = {Kind.FRAME: self._read_frames, Kind.RUNTIME: self._read_calls}.get(
            Kind(kind), self._read_device_events if kind >= Kind.KERNEL else self._read_ops
        )
        self._spans["start"][rows] = start
        self._spans["duration"][rows] = nanoseconds([event.dur for event in group])
        self._spans["name"][rows] = self._ids("name", [event.name for event in group])
        self._spans["correlation"][rows] = read([event.args for event in group], rows)

    def _read_frames(self, raw: list[Raw], rows: Ints) -> Ints:
        args = self._args(schema.FrameArgs, raw)
        self._add("frames", caller=_ints([a.parent or 0 for a in args]))
        return _ints([a.id or 0 for a in args])

    def _read_ops(self, raw: list[Raw], rows: Ints) -> Ints:
        args, uid = self._args(schema.OpArgs, raw), self._spans["uid"][rows]
        arguments = map(b",".join, map(_arguments_of, args))
        self._spans["signature"][rows] = self._ids("signature", arguments)
        sequence = _ints([a.sequence for a in args])
        if (numbered := sequence >= 0).any():
            thread = _ints([a.forward_thread for a in args])[numbered]
            self._add(
                "autograd", uid=uid[numbered], sequence=sequence[numbered], forward_thread=thread
            )
        self._read_collectives(uid, raw, args)
        self._add_names("kernel_files", "file", uid, [a.kernel_file for a in args])
        return _ints([a.external for a in args])

    def _read_calls(self, raw: list[Raw], rows: Ints) -> Ints:
        args = self._args(schema.CallArgs, raw)
        self._add_names("launches", "kernel", self._spans["uid"][rows], [a.kernel for a in args])
        return _link_ids(args)

    def _read_device_events(self, raw: list[Raw], rows: Ints) -> Ints:
        args = self._args(schema.DeviceArgs, raw)
        self._add(
            "device",
            row=rows,
            device=_ints([a.device for a in args]),
            queue=self._ids("queue", [a.stream for a in args]),
            bytes=_ints([a.bytes for a in args]),
            graph_node=_ints([a.graph_node for a in args]),
            registers=_ints([a.registers for a in args]),
            shared_memory=_ints([a.shared_memory for a in args]),
            geometry=self._ids("geometry", [(a.grid, a.block) for a in args]),
        )
        self._read_collectives(self._spans["uid"][rows], raw, args)
        return _link_ids(args)

    def _add_names(self, table: str, column: str, uid: Ints, names: list[str | None]) -> None:
        if any(names):
            named = uid[np.fromiter(map(bool, names), bool)]
            self._add(table, uid=named, **{column: self._ids(column, filter(None, names))})

    def _read_collectives(self, uid: Ints, raw: list[Raw], args: list[Any]) -> None:
        if places := [place for place, a in enumerate(args) if a.collective is not None]:
            fields = self._fields(schema.CollectiveArgs, [raw[place] for place in places])
            self._add("collectives", **fields, uid=uid[places])

    def _read_records(
        self, track: int, group: list[Event], uid: Ints, lane: Ints, start: Ints
    ) -> None:
        """Events that are no spans of the Trace."""
        raw = [event.args for event in group]
        if track == Track.END:
            self._add("ends", uid=uid, lane=lane, start=start)
        elif track == Track.UNKNOWN:
            self._add("unknown", start=start, end=start + nanoseconds([e.dur for e in group]))
        elif track == Track.AUTOGRAD_FLOW:
            flow = self._ids("flow", [event.id for event in group])
            self._add("flows", flow=flow, lane=lane, start=start)
        elif track == Track.METADATA:
            named = zip(group, self._args(schema.TitleArgs, raw), strict=True)
            titles = [(event.name, args.labels or args.name) for event, args in named]
            self._add("titles", lane=lane, title=self._ids("title", titles))
        elif track == Track.INSTANT:
            if any(wanted := [event.name == "[memory]" for event in group]):
                fields = self._fields(schema.AllocationArgs, list(itertools.compress(raw, wanted)))
                self._add("allocations", **fields, lane=lane[wanted], start=start[wanted])
        else:
            spans = {
                "start": start,
                "duration": nanoseconds([event.dur for event in group]).clip(0),
                "label": self._ids("label", [event.name for event in group]),
            }
            if track == Track.SYNC:
                self._add("syncs", **spans, **self._fields(schema.SyncArgs, raw))
            elif track == Track.OVERHEAD:
                self._add("overhead", **spans)
            else:
                self._read_counters(spans | {"uid": uid}, raw)

    def _read_counters(self, spans: Columns, raw: list[Raw]) -> None:
        readings = [
            (place, counter, float(value))
            for place, args in enumerate(self._args(dict[str, Any], raw))
            for counter, value in args.items()
            if isinstance(value, float) or _fits(value)
        ]
        if readings:
            places, counters, values = map(list, zip(*readings, strict=True))
            columns = {name: column[places] for name, column in spans.items()}
            counter = self._ids("counter", counters)
            self._add("counters", counter=counter, value=np.array(values), **columns)

    def _fields(self, kind: type[msgspec.Struct], raw: list[Raw]) -> Columns:
        """A column per field: integers, with BLANK where they may be absent; otherwise text."""
        rows = map(msgspec.structs.astuple, self._args(kind, raw))
        columns: Columns = {}
        fields = kind.__annotations__.items()
        for (name, hint), values in zip(fields, zip(*rows, strict=True), strict=True):
            if hint in (int, int | None):
                blank = -1 if hint is int else BLANK
                columns[name] = _ints([value if _fits(value) else blank for value in values])
            else:
                columns[name] = self._ids(name, map(_text, values))
        return columns
