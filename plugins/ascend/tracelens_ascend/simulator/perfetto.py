"""Rewriting the simulator's trace for Perfetto, which drops slices that partly overlap."""

from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd

from tracelens_ascend import codes
from tracelens_ascend.simulator.slices import (
    PIPE,
    SLICE_PHASES,
    Event,
    lanes_of,
    placed,
    read_slices,
)
from tracelens_core import JsonStream, Source, write_trace_events

_FLOW_PHASES = ("s", "t", "f")
_SORT_INDEX = "thread_sort_index"
_LANES_PER_PIPE = 100
_ONCE_PER_LOOP = ("MMAD", "FIX_L0C_TO_DST")


def convert(source: Source, output: Path, loop_count: int | None = None) -> dict[str, int]:
    """Write the converted trace, and give its counts of slices and lanes."""
    stream = JsonStream(source, {"traceEvents": Event})
    events = [event for _, batch in stream for event in batch if event]
    places = placed(events)
    slices = read_slices([places], source)
    slices["lane"] = lanes_of(slices)
    is_split = slices.groupby(PIPE)["lane"].transform("max") > 0
    slices["tid"] = slices["pipe"].mask(is_split, slices["pipe"] + "#" + slices["lane"].map(str))
    if loop_count:
        _check_tail(slices, loop_count, source)

    is_flow = places["ph"].isin(_FLOW_PHASES) & (places["start"] >= 0)
    has_lanes = pd.MultiIndex.from_frame(places[PIPE]).isin(pd.MultiIndex.from_frame(slices[PIPE]))
    is_order = (places["ph"] == "M") & (places["name"] == _SORT_INDEX) & has_lanes
    others = places.index[~(is_flow | is_order | places["ph"].isin(SLICE_PHASES))]
    order = list(_lane_order([events[place] for place in places.index[is_order]], slices))
    batches = (
        [events[place] for place in others],
        order,
        list(_whole_slices(events, slices)),
        list(_flows(events, places[is_flow], slices)),
    )
    write_trace_events(output, batches, stream.header)
    return {"slices": len(slices), "lanes": len(order)}


def _microseconds(ns: int) -> Decimal:
    return Decimal(int(ns)).scaleb(-3)


def _whole_slices(events: list[Event], slices: pd.DataFrame) -> Iterator[Event]:
    for place, tid, start, end in slices[["tid", "start", "end"]].itertuples():
        times = {"ts": _microseconds(start), "dur": _microseconds(end - start)}
        yield events[place] | {"ph": "X", "tid": tid} | times


def _lane_order(recorded: list[Event], slices: pd.DataFrame) -> Iterator[Event]:
    """A pipe's lanes stay together. Pipes with no recorded place follow the others."""
    index: dict[tuple[str, str], int] = {}
    for event in recorded:
        args = event.get("args")
        if isinstance(args, dict) and isinstance(args.get("sort_index"), int):
            index[str(event.get("pid")), str(event.get("tid"))] = args["sort_index"]
    lanes = slices[[*PIPE, "lane", "tid"]].drop_duplicates().sort_values([*PIPE, "lane"])
    for core, pipe, lane, tid in lanes.itertuples(index=False):
        place = index.setdefault((core, pipe), max(index.values(), default=-1) + 1)
        args = {"sort_index": place * _LANES_PER_PIPE + int(lane)}
        yield {"name": _SORT_INDEX, "ph": "M", "pid": core, "tid": tid, "args": args}


def _flows(events: list[Event], flows: pd.DataFrame, slices: pd.DataFrame) -> Iterator[Event]:
    """A flow is stamped at the end of its flag, where Perfetto no longer sees that slice."""
    flows = flows.sort_values("start", kind="stable")
    # Perfetto reads a text id as hex. An id may be used again, so each use gets a number.
    use = flows.groupby(["id", flows["ph"] == "s"]).cumcount()
    numbers = flows.groupby(["id", use]).ngroup() + 1
    stamps = flows[[*PIPE, "id", "start"]].rename(columns={"start": "end"})
    targets = slices.assign(row=np.arange(len(slices))).sort_values("end")
    flags = targets[targets["name"].str.endswith("_FLAG")]
    by_id, by_time = (
        pd.merge_asof(stamps, among, on="end", by=keys, direction="nearest")["row"]
        for among, keys in ((targets, [*PIPE, "id"]), (flags, PIPE))
    )
    rows = by_id.fillna(by_time).fillna(-1).astype(int)
    tid, start, end = (slices[key].to_numpy() for key in ("tid", "start", "end"))
    for place, time, number, row in zip(flows.index, flows["start"], numbers, rows, strict=True):
        moved: Event = {"id": int(number)}
        if row >= 0:
            inside = max(start[row], min(time, end[row] - 1))
            moved |= {"tid": tid[row], "ts": _microseconds(inside)}
        yield events[place] | moved


def _check_tail(slices: pd.DataFrame, loop_count: int, source: Source) -> None:
    for core, names in slices[slices["core"].str.contains("cube")].groupby("core")["name"]:
        counts = {name: int((names == name).sum()) for name in _ONCE_PER_LOOP}
        if any(counts.values()) and min(counts.values()) < loop_count:
            found = " and ".join(f"{count} {name}" for name, count in counts.items())
            codes.SHORT_EXPORT.record(
                source.diagnostics,
                f"{core} has {found} for {loop_count} iterations: the export may lack its tail.",
            )
