"""From a Kineto file to a Trace."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from tracelens_core import Diagnostics, JsonStream, Kind, Source, Thread, Trace, likely_plugin
from tracelens_core.arrays import Columns, Interner, Ints, Mask, sort_order
from tracelens_core.base.codes import INVALID_TIMES
from tracelens_core.model.op_call import LazySignatures
from tracelens_core.reading.formats import first_events
from tracelens_core.reading.left_out import record_unknown
from tracelens_core.trace_events import pair_spans
from tracelens_pytorch import batch, codes, frames, header, merged, schema, side_tables
from tracelens_pytorch.recording import Recording
from tracelens_pytorch.recording_cost import recording_costs, unprofiled_steps
from tracelens_pytorch.signatures import NO_ARGUMENTS, parse

FORMAT = "pytorch"
_CAPTURE_HINTS = {
    "gpu": "Profile with activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA].",
    "ops": "Profile with ProfilerActivity.CPU among the activities.",
    "launches": "Profile with activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA].",
    "shapes": "Profile with record_shapes=True.",
    "stacks": "Profile with with_stack=True.",
    "steps": "Give the profiler a schedule, and call its step() after each iteration.",
    "memory": "Profile with profile_memory=True.",
    "syncs": "Profile with experimental_config=_ExperimentalConfig(enable_cuda_sync_events=True).",
    "counters": "Profile with experimental_config=_ExperimentalConfig(profiler_metrics=[...]).",
}
_FRACTION_SINCE_1970 = re.compile(rb'"ts"\s*:\s*"?\d{14,}\.\d*[1-9]')
_LAUNCHES_IN_THREADS = ("hipExtModuleLaunchKernel", "hipHccModuleLaunchKernel")
_MAX_DEVICE = np.iinfo(np.int16).max
# Rounding makes many frames end a little late; only those beyond it are worth a word.
_LATE_FRAME_NS = 1000


def claims(source: Source) -> bool:
    # Other profilers write Trace Event JSON too, and their plugins may not be installed.
    return likely_plugin(source) == FORMAT


def load(source: Source) -> Iterator[Trace]:
    opening = first_events(source) or source.head
    event = schema.ExactEvent if _FRACTION_SINCE_1970.search(opening) else schema.Event
    stream = JsonStream(source, {"traceEvents": event})
    recording = Recording()
    for _, piece in stream.map(batch.digest):
        recording.add(piece)
    yield from _traces(recording, stream.header, source)


def _traces(recording: Recording, head: dict[str, object], source: Source) -> Iterator[Trace]:
    spans = recording.take("spans")
    if not len(spans["uid"]):
        raise source.refuse(
            "it holds no PyTorch profiler events",
            "Its events have no category that PyTorch uses."
            if any(schema.is_unknown(ph, cat) for ph, cat, _, _ in recording.values["lane"])
            else "Check that the profiler was active, and its schedule reached an active step.",
        )
    threads, thread_of_lane = _threads(recording)
    spans["thread"] = thread_of_lane[spans["lane"]]
    _close_pairs(recording, spans, thread_of_lane)
    _clip_frames(recording, spans, source.diagnostics)
    rank_of_thread = merged.ranks_of(threads)
    ranks = np.unique(rank_of_thread[rank_of_thread >= 0]).tolist()
    rank_of_row = rank_of_thread[spans["thread"]] if ranks else np.zeros(0, np.int64)
    device_events = recording.take("device")
    in_file_order = sort_order(device_events["row"])
    device_events |= {name: column[in_file_order] for name, column in device_events.items()}
    _place_on_devices(recording, spans, device_events)
    del spans["lane"]
    uid = spans["uid"][device_events["row"]]
    side = side_tables.of_records(recording) | side_tables.of_device_events(
        recording, device_events, uid
    )
    signatures = recording.values["signature"]
    spans["signature"][spans["signature"] == signatures.get(NO_ARGUMENTS, -1)] = -1
    names = _interpret_names(recording, spans)
    _count_grids_in_blocks(side["geometry"], spans, names)
    keep = (spans["kind"] >= 0) & _has_sound_times(spans, source.diagnostics)
    if not keep.any():
        raise source.refuse("none of its events has a usable time", "Capture the trace again.")
    _count_unknown(recording, spans, keep, source.diagnostics)
    for table in side.values():
        if "lane" in table:
            table["thread"] = thread_of_lane[table.pop("lane").to_numpy()]
    fields: dict[str, Any] = header.describe(head) | {
        "names": names,
        "signatures": LazySignatures(list(signatures), parse),
    }
    if not ranks:
        if not keep.all():
            for name in spans:
                spans[name] = spans[name][keep]
        yield _trace(spans, side, threads, head, fields)
    for rank in ranks:
        if (own := keep & (rank_of_row == rank)).any():
            tables = {
                name: table[table["uid"].isin(spans["uid"][own])]
                if "uid" in table
                else table[rank_of_thread[table["thread"]] == rank]
                if "thread" in table
                else table
                for name, table in side.items()
            }
            columns = {name: column[own] for name, column in spans.items()}
            size = max(fields["world_size"] or 0, ranks[-1] + 1)
            yield _trace(
                columns, tables, threads, head, fields | {"rank": rank, "world_size": size}
            )


def _trace(
    spans: Columns,
    side: dict[str, pd.DataFrame],
    threads: list[Thread],
    head: dict[str, object],
    fields: dict[str, Any],
) -> Trace:
    origin = int(spans["start"].min())
    spans["start"] -= origin
    identity = (
        f"{origin} {len(spans['uid'])} {spans['duration'].sum()} "
        f"{threads[spans['thread'].max()].pid}"
    )
    for name, table in side.items():
        if "start" in table:
            side[name] = table[table["start"] >= 0].assign(start=table["start"] - origin)
    side["recording_costs"] = recording_costs()
    side["unprofiled_steps"] = unprofiled_steps(head)
    return Trace(
        **spans,  # type: ignore[arg-type]
        threads=threads,
        side={name: table for name, table in side.items() if len(table)},
        origin_ns=origin + header.base_time_ns(head),
        base_ns=header.base_time_ns(head),
        identity=identity,
        format=FORMAT,
        capture_hints=_CAPTURE_HINTS,
        **fields,
    )


def _count_unknown(recording: Recording, spans: Columns, keep: Mask, notes: Diagnostics) -> None:
    if len((unknown := recording.take("unknown"))["start"]):
        lanes = recording.values["lane"]
        categories = [cat for ph, cat, _, _ in lanes if schema.is_unknown(ph, cat)]
        start = spans["start"][keep]
        window = (int(start.min()), int((start + spans["duration"][keep]).max()))
        record_unknown(notes, categories, unknown["start"], unknown["end"], window)


def _threads(recording: Recording) -> tuple[list[Thread], Ints]:
    """The distinct threads, and each lane's. `"123"` and `123` are the same id."""

    def plain(value: int | str) -> int | str:
        return int(value) if re.fullmatch(r"-?\d{1,20}", str(value)) else value

    ids = [(plain(pid), plain(tid)) for _, _, pid, tid in recording.values["lane"]]
    found = recording.take("titles")
    titles = {
        (what, ids[lane] if what == "thread_name" else ids[lane][0]): str(title)
        for lane, (what, title) in zip(found["lane"], recording.spelt("title", found), strict=True)
        if title is not None
    }
    distinct: Interner[tuple[int | str, int | str]] = Interner()
    thread_of_lane = distinct.ids(ids)
    threads = [
        Thread(
            pid,
            tid,
            titles.get(("thread_name", (pid, tid)), "Unknown"),
            titles.get(("process_name", pid), "Unknown"),
            titles.get(("process_labels", pid), "Unknown"),
        )
        for pid, tid in distinct
    ]
    return threads, thread_of_lane


def _close_pairs(recording: Recording, spans: Columns, thread_of_lane: Ints) -> None:
    """Give each `B` event the duration that its `E` implies."""
    rows = np.flatnonzero(
        np.array([lane[0] == "B" for lane in recording.values["lane"]])[spans["lane"]]
    )
    ends = recording.take("ends")
    uid, lane, time = (np.append(spans[key][rows], ends[key]) for key in ("uid", "lane", "start"))
    order = np.argsort(uid)
    duration = pair_spans(thread_of_lane[lane[order]], time[order], order < len(rows))
    spans["duration"][rows] = duration[np.argsort(order)[: len(rows)]]


def _clip_frames(recording: Recording, spans: Columns, diagnostics: Diagnostics) -> None:
    rows = np.flatnonzero(spans["kind"] == Kind.FRAME)
    start, number, thread = (spans[key][rows] for key in ("start", "correlation", "thread"))
    end = start + spans["duration"][rows]
    clipped = frames.clipped_ends(start, end, number, recording.take("frames")["caller"], thread)
    spans["duration"][rows] = clipped - start
    codes.CLIPPED_FRAMES.record(diagnostics, count=(end - clipped > _LATE_FRAME_NS).sum())


def _place_on_devices(recording: Recording, spans: Columns, found: Columns) -> None:
    """Fill in device and stream, from the arguments or else from pid and tid."""
    rows = found["row"]
    ids = np.array(
        [[schema.number_in(part) for part in lane[2:]] for lane in recording.values["lane"]]
    )
    pid, tid = ids[spans["lane"][rows]].T
    device = np.where(found["device"] >= 0, found["device"], np.maximum(pid, 0))
    if device.max(initial=0) > _MAX_DEVICE:  # process ids, in a file that names no devices
        device = np.unique(device, return_inverse=True)[1] % _MAX_DEVICE
    stream = np.array([schema.number_in(s) for s in recording.values["queue"]], np.int64)[
        found["queue"]
    ]
    spans["device"] = np.full(len(spans["uid"]), -1, np.int16)
    spans["stream"] = np.full(len(spans["uid"]), -1, np.int64)
    spans["device"][rows], spans["stream"][rows] = device, np.where(stream >= 0, stream, tid)
    spans["thread"][rows] = -1


def _interpret_names(recording: Recording, spans: Columns) -> list[str]:
    """Settle kinds and roles, once per distinct pair of kind and name."""
    spelt: Interner[str] = Interner()
    spans["name"] = spelt.ids(map(frames.with_backslashes, recording.values["name"]))[spans["name"]]
    names = list(spelt)
    pair = spans["name"] * np.int64(len(Kind)) + spans["kind"]
    kinds, roles = np.zeros((2, len(names) * len(Kind)), np.int8)
    for code in np.flatnonzero(np.bincount(pair)).tolist():
        name, kind = divmod(code, len(Kind))
        kinds[code] = kind = schema.kind_by_name(kind, names[name])
        roles[code] = schema.role_of(kind, names[name])
    spans["kind"], spans["role"] = kinds[pair], roles[pair]
    return names


def _count_grids_in_blocks(geometry: pd.DataFrame, spans: Columns, names: list[str]) -> None:
    """These launches take their grid in threads, and Kineto writes down what they were given."""
    ids = [number for number, name in enumerate(names) if name in _LAUNCHES_IN_THREADS]
    if not ids:
        return
    calls = spans["correlation"][np.isin(spans["name"], ids)]
    own = np.isin(spans["correlation"][np.searchsorted(spans["uid"], geometry["uid"])], calls)
    grids, blocks = ([f"{what}_{axis}" for axis in "xyz"] for what in ("grid", "block"))
    grid, block = geometry[grids].to_numpy(), geometry[blocks].to_numpy().clip(1)
    own &= (grid % block == 0).all(axis=1)  # else a profiler has already divided
    geometry[grids] = np.where(own[:, None], grid // block, grid)


def _has_sound_times(spans: Columns, diagnostics: Diagnostics) -> Mask:
    """A time of 0 means "not recorded", unless the trace's clock really starts there."""
    start, duration = spans["start"], spans["duration"]
    sound = (start >= 0) & (duration >= 0)
    later = sound & (start > 0)
    if later.any() and (first := start[later].min()) > (start + duration)[later].max() - first:
        sound = later
    INVALID_TIMES.record(diagnostics, count=(~sound).sum())
    return sound
