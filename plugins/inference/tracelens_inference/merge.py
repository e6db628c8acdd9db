"""Merging captures into replays: the ops of a capture go between a launch and its events."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import attrs
import numpy as np
import pandas as pd

from tracelens_core import (
    InputError,
    Kind,
    Pipeline,
    RunOptions,
    Source,
    Trace,
    Tree,
    arrange,
    extend,
)
from tracelens_core.arrays import Ints
from tracelens_inference import codes, grammar
from tracelens_inference.captures import Capture
from tracelens_inference.catalogue import Catalogue
from tracelens_inference.pairing import COPY, FILL, UNCHECKED, Refused, Replayed, pair
from tracelens_inference.replays import PAIRINGS, Replays
from tracelens_inference.steps import annotated_steps, device_events


class _Graft(NamedTuple):
    """Rows of a capture to add, and the parents that they and the paired events then have."""

    rows: Ints
    launch: Ints
    parent: Ints  # a position in rows, or -1 for the launch
    events: Ints
    event_parent: Ints  # a position in rows


def merge_captures(
    pipeline: Pipeline, folder: Path, trace: Trace, tree: Tree
) -> tuple[Trace, Tree]:
    if not (replays := Replays.of(trace, tree, *device_events(trace, tree))):
        return trace, tree
    merger = _Merger(pipeline, replays, tree)
    parent = tree.parent.copy()
    for path, groups in merger.plan(Catalogue(folder, trace, pipeline.options(RunOptions))).items():
        if (capture := merger.read(path, groups)) and (
            grafts := list(merger.grafts(path, capture, groups))
        ):
            trace, parent = _grafted(trace, parent, capture, grafts)
    merger.count_doubts()
    if not merger.paired:
        return trace, tree
    pairings = pd.DataFrame(merger.paired, columns=["uid", "capture", "pairing"])
    return arrange(attrs.evolve(trace, side={**trace.side, PAIRINGS: pairings}), parent)


def _grafted(
    trace: Trace, parent: Ints, capture: Capture, grafts: Sequence[_Graft]
) -> tuple[Trace, Ints]:
    parents, first = [parent], len(trace)
    for graft in grafts:
        parent[graft.events] = first + graft.event_parent
        parents.append(np.where(graft.parent >= 0, first + graft.parent, graft.launch))
        first += len(graft.rows)
    added = capture.trace.take(np.concatenate([graft.rows for graft in grafts]))
    start = trace.start[np.concatenate([graft.launch for graft in grafts])]
    zero = np.zeros(len(added), np.int64)
    added = attrs.evolve(added, start=start, duration=zero, correlation=zero, thread=zero - 1)
    return extend(trace, added), np.concatenate(parents)


def _describe(replays: Replays, replay: int) -> list[Replayed]:
    trace, rows = replays.trace, replays.rows(replay)
    work = trace.names[trace.name[rows]]
    work[trace.kind[rows] == Kind.MEMCPY], work[trace.kind[rows] == Kind.MEMSET] = COPY, FILL
    return list(map(Replayed, work, trace.stream[rows].tolist(), replays.nodes(replay).tolist()))


def _fingerprint(replays: Replays, replay: int) -> bytes:
    """Equal for replays that are described alike."""
    trace, rows = replays.trace, replays.rows(replay)
    columns = (trace.name[rows], trace.stream[rows], replays.nodes(replay))
    return b"".join(column.tobytes() for column in columns)


class _Merger:
    """Pairs replays with captures, and keeps count. A group is one pass through a capture."""

    def __init__(self, pipeline: Pipeline, replays: Replays, tree: Tree) -> None:
        self._tree = tree
        self._pipeline, self._replays, self._trace = pipeline, replays, replays.trace
        self._refused: dict[str, list[int]] = defaultdict(list)
        self._in_doubt = 0
        self.paired: list[tuple[int, str, str]] = []

    def plan(self, catalogue: Catalogue) -> dict[Path, list[list[int]]]:
        plan: dict[Path, list[list[int]]] = defaultdict(list)
        steps, start = (
            annotated_steps(self._trace, self._tree),
            self._trace.start[self._replays.launch],
        )
        step = np.full(len(start), -1)
        if steps:
            step = np.where(
                start < steps.core.host_end[steps.core.at(start)], steps.core.at(start), -1
            )
        graphs = self._replays.recorded_graphs()
        recorded = {graph: catalogue.recorded(graph) for graph in set(graphs) if graph}
        by_step: dict[int, list[int]] = defaultdict(list)
        for replay, graph in enumerate(graphs):
            if graph and (path := recorded[graph]):
                plan[path].append([replay])
            else:
                by_step[int(step[replay])].append(replay)
        for number, group in by_step.items():
            if steps and number < 0:
                self._refused["they are outside every step, so their batch is unknown"] += group
            elif path := catalogue.choose(
                steps.batches[number] if steps else grammar.Batch(), len(group)
            ):
                plan[path].append(group)
            else:
                self._refused["no one capture of this rank fits their batch"] += group
        return plan

    def read(self, path: Path, groups: list[list[int]]) -> Capture | None:
        pipeline = self._pipeline
        try:
            trace = next(pipeline.load(Source(path, pipeline.options(RunOptions))))
        except InputError as error:
            codes.UNREADABLE_CAPTURE.record(self._trace.diagnostics, f"Skipped the capture {error}")
            self._refused["their capture cannot be read"] += [r for g in groups for r in g]
            return None
        for note in trace.diagnostics:
            if note.severity == "warning":
                message = f"In the capture {path.name}: {note.message}"
                codes.DAMAGED_CAPTURE.record(self._trace.diagnostics, message, note.count)
        return Capture.of(*pipeline.build_tree(trace))

    def grafts(self, path: Path, capture: Capture, groups: list[list[int]]) -> Iterator[_Graft]:
        replays, pieces = self._replays, len(capture.segments)
        alike: dict[tuple[int, bytes], list[int]] = defaultdict(list)
        for group in groups:
            if pieces not in (1, len(group)):
                self._refused[f"their step's launches do not match its {pieces} graphs"] += group
                continue
            for place, replay in enumerate(group):
                if len(replays.rows(replay)):
                    alike[place % pieces, _fingerprint(replays, replay)].append(replay)

        for (piece, _), members in alike.items():
            segment = capture.segments[piece]
            try:
                pairing = pair(segment.dispatches, _describe(replays, members[0]))
            except Refused as reason:
                self._refused[str(reason)] += members
                continue
            launch, dispatch = replays.launch[members], np.array(pairing.dispatch)
            self.paired += [(uid, path.name, pairing.method) for uid in self._trace.uid[launch]]
            self._in_doubt += len(members) * int((dispatch < 0).sum())
            sure = np.flatnonzero(dispatch >= 0)
            leaves = segment.leaves[dispatch[sure]]
            rows, parent = capture.callers(leaves)
            copy = len(rows) * np.arange(len(members))[:, None]
            yield _Graft(
                np.tile(rows, len(members)),
                np.repeat(launch, len(rows)),
                np.where(parent >= 0, copy + parent, -1).ravel(),
                replays.events[replays.bounds[members][:, None] + sure].ravel(),
                (copy + np.searchsorted(rows, leaves)).ravel(),
            )

    def count_doubts(self) -> None:
        trace, notes = self._trace, self._trace.diagnostics
        total = trace.duration[trace.on_device].sum() or 1
        for reason, refused in self._refused.items():
            time = sum(trace.duration[self._replays.rows(replay)].sum() for replay in refused)
            codes.REPLAYS_NOT_MERGED.record(
                notes,
                f"Graph replays were left without ops, because {reason}.",
                len(refused),
                time_pct=float(100 * time / total),
            )
        codes.KERNELS_NOT_PAIRED.record(notes, count=self._in_doubt)
        codes.REPLAYS_PAIRED_UNCHECKED.record(
            notes, count=sum(method == UNCHECKED for _, _, method in self.paired)
        )
        codes.REPLAYS_MERGED.record(notes, count=len(self.paired))
