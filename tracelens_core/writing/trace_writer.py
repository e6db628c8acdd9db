"""Writing Trace Event JSON of any size, as a stream."""

import gzip
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from tracelens_core.writing.output import staged
from tracelens_core.writing.ownership import IsOwn

try:
    from isal import igzip

    _gzip: Any = igzip
except ImportError:
    _gzip = gzip

_encode = msgspec.json.Encoder(decimal_format="number").encode


def write_trace_events(
    path: Path,
    batches: Iterable[Sequence[object]],
    header: Mapping[str, object],
    *,
    is_own: IsOwn | None = None,
) -> int:
    """Write the events whole or not at all, gzipped if the name ends in .gz. Gives their number.

    Events are whatever msgspec encodes; a Decimal is written as an exact number. Keys that
    `header` gains while the batches are read, as JsonStream's does, are written after the events.
    `is_own` is as for a Sink.
    """
    count = 0
    early = {key: value for key, value in header.items() if key != "traceEvents"}
    with (
        staged(path, is_own=is_own) as scratch,
        _gzip.open(scratch, "wb", 2) if path.suffix == ".gz" else scratch.open("wb") as file,
    ):
        file.write(_encode(early | {"traceEvents": []}).removesuffix(b"]}"))
        for events in filter(None, batches):
            file.write((b",\n" if count else b"\n") + _encode(events)[1:-1])
            count += len(events)
        late = {k: v for k, v in header.items() if k not in early and k != "traceEvents"}
        file.write(b"\n]" + (b"," if late else b"") + _encode(late)[1:] + b"\n")
    return count
