"""Copying a file's events, as written, into the pieces that they belong to. One pass serves all."""

import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Self

import attrs
import msgspec
import numpy as np
import pandas as pd
from msgspec import Raw

from tracelens_core import (
    Diagnostics,
    JsonStream,
    Kind,
    Source,
    Trace,
    decode_records,
    write_trace_events,
)
from tracelens_core.arrays import Ints, Mask, gather
from tracelens_core.trace_events import nanoseconds
from tracelens_inference import windows
from tracelens_inference.steps import ServerSteps, between

_NOT_LOADED = -2


class _Link(msgspec.Struct, gc=False):
    correlation: int = 0


class _Other(msgspec.Struct, gc=False):
    """An event that is no row of the Trace: a name, a flow, an instant, a span on the GPU."""

    ph: str = ""
    cat: str = ""
    ts: float = float("nan")
    dur: float = 0.0
    id: int | str = 0
    args: _Link = msgspec.field(default_factory=_Link)


@attrs.frozen(eq=False)
class Places:
    """The first and last step that each event of the file needs."""

    first: Ints  # by uid
    last: Ints
    by_correlation: "pd.Series[int]"
    steps: ServerSteps
    gpu_edges: Ints
    origin_ns: int  # on the file's clock

    @classmethod
    def of(cls, trace: Trace, steps: ServerSteps, step: Ints, gpu_edges: Ints) -> Self:
        first, last = np.full((2, trace.uid.max() + 1), _NOT_LOADED, np.int32)
        first[trace.uid], last[trace.uid] = windows.extents(trace, steps, step)
        linked = (trace.kind >= Kind.RUNTIME) & (trace.correlation != 0)
        links = pd.Series(step[linked], trace.correlation[linked])
        links = links[~links.index.duplicated()]
        return cls(first, last, links, steps, gpu_edges, trace.origin_ns - trace.base_ns)

    def of_batch(self, events: list[Raw], first_uid: int) -> tuple[Ints, Ints, Mask]:
        """Also which events every piece needs."""
        uid = np.arange(first_uid, first_uid + len(events))
        uid[uid >= len(self.first)] = -1
        first, last = gather(self.first, uid, _NOT_LOADED), gather(self.last, uid, _NOT_LOADED)
        places = np.flatnonzero(first == _NOT_LOADED)
        raw = [events[place] for place in places.tolist()]
        others = decode_records(_Other, raw, Diagnostics())  # the loader has counted any damage
        everywhere = np.zeros(len(events), bool)
        if others:
            everywhere[places] = [event.ph == "M" for event in others]
            first[places], last[places] = self._of_others(others)
        return first, last, everywhere

    def _of_others(self, events: list[_Other]) -> tuple[Ints, Ints]:
        start = nanoseconds([event.ts for event in events]) - self.origin_ns
        duration = nanoseconds([event.dur for event in events])
        first, last = (
            self.steps.core.at(start),
            self.steps.core.at(start + np.maximum(duration - 1, 0)),
        )
        on_gpu = np.array([event.cat == "gpu_user_annotation" for event in events])
        first[on_gpu] = last[on_gpu] = between(self.gpu_edges, (start + duration // 2)[on_gpu])
        links = [event.id if event.cat == "ac2g" else event.args.correlation for event in events]
        found = self.by_correlation.index.get_indexer(pd.Index(links))
        first[found >= 0] = last[found >= 0] = self.by_correlation.to_numpy()[found[found >= 0]]
        return first, last


def write_pieces(source: Source, places: Places, pieces: Mapping[Path, range]) -> list[int]:
    """Gives each piece's number of events.

    A file lists its events by category, not by time, so they wait in a spool until all are read.
    """
    spans = list(pieces.values())
    starts, stops = np.array([(span.start, span.stop) for span in spans]).T
    extents: list[list[tuple[int, int]]] = [[] for _ in spans]
    counts, uid = [0] * len(spans), 0
    stream = JsonStream(source, {"traceEvents": Raw})
    # On the output's disk, since the temporary folder is often small or in memory.
    disk = next(parent for parent in next(iter(pieces)).absolute().parents if parent.is_dir())
    with tempfile.TemporaryFile(dir=disk) as spool:
        for _, events in stream:
            first, last, everywhere = places.of_batch(events, uid)
            uid += len(events)
            present = np.unique(first)
            touched = np.searchsorted(present, starts) < np.searchsorted(present, stops)
            for piece in np.flatnonzero(touched | everywhere.any()).tolist():
                own = np.flatnonzero(windows.inside(spans[piece], first, last) | everywhere)
                if len(own):
                    text = b",\n".join([events[place] for place in own.tolist()])
                    extents[piece].append((spool.tell(), spool.write(text)))
                    counts[piece] += len(own)
        for path, parts in zip(pieces, extents, strict=True):
            write_trace_events(path, _spooled(spool, parts), stream.header)
    return counts


def _spooled(spool: IO[bytes], extents: list[tuple[int, int]]) -> Iterator[list[Raw]]:
    for offset, size in extents:
        spool.seek(offset)
        yield [Raw(spool.read(size))]
