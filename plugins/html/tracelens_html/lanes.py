"""One trace as the timeline draws it: lanes, and columns of what lies in them.

The spans that the page holds have every event. Elsewhere there are only the long ones.
"""

import base64
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from tracelens_core import Kind, Report
from tracelens_core.arrays import Interner, Ints, Mask, gather, lookup, sort_order
from tracelens_core.engine.events import event_table
from tracelens_core.evidence.stretches import rows_in
from tracelens_core.intervals import Intervals
from tracelens_html.sources import optional

# What is drawn, besides the kinds of event. timeline_data.js has the same numbers.
OWN_FRAME, COMMUNICATION, STEP, STEP_LEFT_OUT, GAP, CRITICAL = range(len(Kind), len(Kind) + 6)
_DEVICES, _STREAMS, _THREADS = 8, 8, 6
_LONG_EVENTS, _SLICES, _MOST_STEPS, _TEXT_LENGTH = 12_000, 2000, 20_000, 1000
_TEXTS = ("name", "op", "shapes", "dtypes", "frame", "grid")
_NUMBERS = ("start", "duration", "lane", "style", "launch", "marks")

Columns = dict[str, Any]


class Lanes:
    """`marked` has the rows of each view's evidence. Times count from the window's start."""

    def __init__(self, whole: Report, held: Intervals, marked: Sequence[Ints]) -> None:
        self._whole, self._trace, self._held = whole, whole.trace, held
        self._begin = whole.trace.window[0]
        self._texts: Interner[str] = Interner()
        self._lanes: Interner[tuple[str, int, str]] = Interner()  # its sort, its device, its name
        self._lane = self._lane_of_each_row()
        parts = [self._events(marked), self._steps(), self._gaps(), self._critical_path()]
        self._columns = _in_order([part for part in parts if part])

    def packed(self) -> dict[str, Any]:
        columns = self._columns | {"start": np.diff(self._columns["start"], prepend=0)}
        return {
            "lanes": [{"sort": s, "device": d, "name": name} for s, d, name in self._lanes],
            "count": len(columns["start"]),
            "held": (np.stack(self._held, axis=1) - self._begin).tolist(),
            "columns": {name: _packed(column) for name, column in columns.items()},
            "texts": _deflated("\0".join(self._texts).encode(errors="replace")),
        }

    def _lane_of_each_row(self) -> Ints:
        """The busiest threads and streams get a lane each, and the others share one."""
        trace, lane = self._trace, np.full(len(self._trace), -1, np.int32)
        events = np.flatnonzero(trace.on_device)
        for device in np.unique(trace.device[events]).tolist()[:_DEVICES]:
            own = events[trace.device[events] == device]
            streams, which = np.unique(trace.stream[own], return_inverse=True)
            order = np.argsort(-np.bincount(which, trace.duration[own]), kind="stable")
            names = [f"Stream {number}" if number >= 0 else "Events" for number in streams[order]]
            lane[own] = self._ranked("stream", device, names, _STREAMS)[np.argsort(order)][which]
        on_host = np.flatnonzero(trace.thread >= 0)
        works = np.isin(trace.kind[on_host], (Kind.OP, Kind.RUNTIME, Kind.STEP))
        counts = np.bincount(trace.thread[on_host], 1e-9 + works, len(trace.threads))
        counts[trace.thread[on_host[trace.kind[on_host] == Kind.STEP]]] += len(
            trace
        )  # the loop's own thread comes first
        order = np.argsort(-counts, kind="stable")
        names = [_thread_name(trace.threads[number]) for number in order[counts[order] > 0]]
        self._of_thread = np.full(len(order), -1)
        self._of_thread[order[: len(names)]] = self._ranked("thread", -1, names, _THREADS)
        lane[on_host] = self._of_thread[trace.thread[on_host]]
        return lane

    def _ranked(self, sort: str, device: int, names: list[str], most: int) -> Ints:
        if len(names) > most + 1:
            names[most:] = [f"{len(names) - most:,} other {sort}s"] * (len(names) - most)
        return self._lanes.ids((sort, device, name) for name in names)

    def _is_shown(self, start: Ints, duration: Ints) -> Mask:
        """Of times on the trace's clock: whether each is held, or among the longest."""
        first, last = self._trace.window
        shown, end = np.zeros(len(start), bool), np.maximum(duration, 1)
        end += start
        for begins, ends in zip(*self._held, strict=True):
            shown |= (start < ends) & (end > begins)
        del end
        long = np.flatnonzero(~shown & (duration >= (last - first) / _SLICES))
        shown[long[np.argsort(-duration[long], kind="stable")[:_LONG_EVENTS]]] = True
        return shown

    def _events(self, marked: Sequence[Ints]) -> Columns:
        trace, whole = self._trace, self._whole
        shown = self._is_shown(trace.start, trace.duration)
        for span in zip(*self._held, strict=True):
            shown[rows_in(whole, span)] = True
        rows = np.flatnonzero(shown & (self._lane >= 0))
        table = event_table(whole, (*_TEXTS, "role"), rows)
        style, on_device = trace.kind[rows].copy(), trace.on_device[rows]
        style[(table["role"] == "communication").to_numpy()] = COMMUNICATION
        is_own = table["name"].isin(table["frame"].dropna().unique().tolist()).to_numpy()
        style[(style == Kind.FRAME) & is_own] = OWN_FRAME
        launch, marks = np.full(len(rows), -1), np.zeros(len(rows), np.int64)
        launch[on_device] = lookup(rows, whole.tree.launches(trace, rows[on_device]))
        for bit, evidence in enumerate(marked):
            marks |= np.isin(rows, evidence).astype(np.int64) << bit
        numbers = (
            trace.start[rows] - self._begin,
            trace.duration[rows],
            self._lane[rows],
            style,
            launch,
            marks,
        )
        texts = {name: self._ids(table[name]) for name in _TEXTS}
        return dict(zip(_NUMBERS, numbers, strict=True)) | texts

    def _ids(self, texts: "pd.Series[Any]") -> Ints:
        codes, distinct = pd.factorize(texts)
        cut = (text[:_TEXT_LENGTH].replace("\0", " ") for text in distinct)
        return gather(self._texts.ids(cut), codes)

    def _steps(self) -> Columns:
        """Where the devices run each step, which may be long after the host has."""
        steps = self._whole.steps
        if not 0 < len(steps) <= _MOST_STEPS:
            return {}
        names = [
            f"Step {number}{f', {phase}' if phase else ''}{'' if steady else ' (left out)'}"
            for number, phase, steady in zip(steps.number, steps.phase, steps.steady, strict=True)
        ]
        return {
            "start": steps._bounds[:-1] - self._begin,
            "duration": steps.length,
            "lane": self._lanes["steps", -1, "Steps"],
            "style": np.where(steps.steady, STEP, STEP_LEFT_OUT),
            "name": self._texts.ids(names),
        }

    def _shown_of(self, name: str) -> pd.DataFrame | None:
        if (table := optional(self._whole, name, "start_ns", "duration_ns")) is None:
            return None
        start, duration = (table[column].to_numpy() for column in ("start_ns", "duration_ns"))
        return table[self._is_shown(start + self._begin, duration)]

    def _gaps(self) -> Columns:
        if (gaps := self._shown_of("idle_gaps")) is None:
            return {}
        gaps = gaps[gaps["device"].isin([device for _, device, _ in self._lanes])]
        which, devices = pd.factorize(gaps["device"])
        lanes = self._lanes.ids(("gaps", int(device), "Idle, and why") for device in devices)
        return {
            "start": gaps["start_ns"].to_numpy(),
            "duration": gaps["duration_ns"].to_numpy(),
            "lane": lanes[which],
            "style": GAP,
            "name": self._ids(gaps["cause"]),
        }

    def _critical_path(self) -> Columns:
        if (path := self._shown_of("critical_stretches")) is None or path.empty:
            return {}
        trace = self._trace
        lane = gather(self._lane, trace.rows_of(path["uid"].to_numpy(np.int64, na_value=-1)))
        # Processes may share a thread id. The busiest is then the one that launches.
        busiest_last = np.argsort(-self._of_thread, kind="stable")
        threads = {
            str(trace.threads[n].tid): self._of_thread[n]
            for n in busiest_last
            if self._of_thread[n] >= 0
        }
        on_host = path["thread"].map(threads).to_numpy(float, na_value=-1).astype(np.int64)
        lane = np.where(path["thread"].notna(), on_host, lane)
        start = path["start_ns"].to_numpy()
        end = start + path["duration_ns"].to_numpy()
        begins = np.append(True, (lane[1:] != lane[:-1]) | (start[1:] != end[:-1]))
        first = np.flatnonzero(begins)
        length, kept = np.maximum.reduceat(end, first) - start[first], lane[first] >= 0
        return {
            "start": start[first][kept],
            "duration": length[kept],
            "lane": lane[first][kept],
            "style": CRITICAL,
        }


def _thread_name(thread: Any) -> str:
    is_named = thread.name != "Unknown" and str(thread.tid) not in thread.name
    named = f" ({thread.name})" if is_named else ""
    return f"Thread {thread.tid}{named}"[:100]


def _in_order(parts: list[Columns]) -> Columns:
    """By lane and start, the enclosing one first. The events are the first part."""
    columns = {
        name: np.concatenate(
            [
                np.broadcast_to(p.get(name, 0 if name == "marks" else -1), len(p["start"]))
                for p in parts
            ]
        ).astype(np.int64)
        for name in (*_NUMBERS, *_TEXTS)
    }
    order = sort_order(columns["lane"], columns["start"], -columns["duration"])
    columns["launch"] = gather(np.argsort(order), columns["launch"])
    columns = {name: column[order] for name, column in columns.items()}
    # Relative places repeat from step to step, and so compress.
    own = np.arange(len(order))
    return columns | {"launch": np.where(columns["launch"] >= 0, columns["launch"] - own, 0)}


def _packed(column: Ints) -> dict[str, Any]:
    """Whole numbers above their least, as planes of bytes from the lowest, which compress well."""
    least = int(column.min(initial=0))
    raised = (column - least).astype("<u8")
    planes = -(-int(raised.max(initial=0)).bit_length() // 8)
    data = raised.view(np.uint8).reshape(-1, 8).T[:planes].tobytes()
    return {"least": least, "data": _deflated(data)}


def _deflated(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data, 2)).decode()
