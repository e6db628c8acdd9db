"""Reading a JSON document of any size whose bulk is arrays of records.

The text comes in pieces, and msgspec decodes each whole. If a piece starts at a true boundary and
decodes, its end was one too. Only a piece that fails is walked record by record, in json_walk.py.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, TypeVar

from tracelens_core.base import codes
from tracelens_core.base.diagnostics import Diagnostics
from tracelens_core.base.processes import decoders_for
from tracelens_core.reading.json_repair import (
    RecordDecoder,
    repair,
    salvage_header,
)
from tracelens_core.reading.json_walk import Walk, several_writers
from tracelens_core.reading.pieces import Pieces, as_array, cuts
from tracelens_core.reading.source import Source

T = TypeVar("T")

_PIECE_BYTES = 2 << 20
_CUTS_TRIED = 3


def _as_they_are(records: list[Any], _: Diagnostics) -> list[Any]:
    return records


def _digest_array(
    record: type, digest: Callable[[list[Any], Diagnostics], T], array: bytes
) -> tuple[T, Diagnostics] | None:
    notes = Diagnostics()
    records: list[Any] | None = RecordDecoder(record, notes).array(array)
    return None if records is None else (digest(records, notes), notes)


class JsonStream:
    """Yields `(key, records)` in batches, for every array found under one of the given keys.

    `arrays` maps each key to a record type, as `decode_records` takes. A document that is itself an
    array counts as the first key's. A record that is beyond repair comes blank, so that positions
    are kept. Once all is read, `header` holds the rest of the document, with those arrays empty.
    """

    header: dict[str, Any]

    def __init__(
        self, source: Source, arrays: Mapping[str, type], _piece_bytes: int = _PIECE_BYTES
    ) -> None:
        self.header = {}
        self._source, self._arrays = source, arrays
        self._decoders: dict[str, RecordDecoder[Any]] = {
            key: RecordDecoder(record, source.diagnostics) for key, record in arrays.items()
        }
        keys = b"|".join(re.escape(key.encode()) for key in arrays)
        self._opening = re.compile(rb'"(%b)"\s*+:\s*+\[' % keys)
        self._event_limit = source.limits.max_event_mb << 20
        self._pieces = Pieces(source.chunks(), _piece_bytes)
        self._buffer = bytearray()
        self._exhausted = False
        self._closed = False  # whether the array being read has met its bracket

    def __iter__(self) -> Iterator[tuple[str, list[Any]]]:
        return self._read(_as_they_are, workers=0)

    def map(self, digest: Callable[[list[Any], Diagnostics], T]) -> Iterator[tuple[str, T]]:
        """As iterating does, with `digest(records, diagnostics)` in place of each batch.

        A large file's batches are digested on every core, so `digest` must be a module's function
        that keeps no state, and its result should be quick to pickle.
        """
        jobs = decoders_for(self._source._estimated_bytes)
        return self._read(digest, workers=min(jobs, self._source.limits.jobs or jobs) - 1)

    def _read(
        self, digest: Callable[[list[Any], Diagnostics], T], workers: int
    ) -> Iterator[tuple[str, T]]:
        rest = bytearray()
        bare = self._source.head.lstrip().startswith(b"[")
        while key := self._open_array(rest, bare=bare and not rest):
            with self._pieces.shared(partial(_digest_array, self._arrays[key], digest), workers):
                yield from ((key, batch) for batch in self._read_array(key, digest))
            if not self._closed:
                # The Trace Event format lets a bare array go without its closing bracket.
                if not bare:
                    self._cut_short()
                self.header = salvage_header(rest.decode(errors="replace"))
                return
            rest += b"]"
        self.header = self._parse_header(rest.decode(errors="replace").strip())

    def _read_array(self, key: str, digest: Callable[[list[Any], Diagnostics], T]) -> Iterator[T]:
        self._closed = False
        self._pieces.opening = bytes(self._buffer[: self._buffer.find(b":", 0, 64) + 1].lstrip())
        while not self._closed and (self._buffer or not self._exhausted):
            # With nothing left in the buffer, the next piece starts at a true boundary.
            if not self._buffer and (ready := self._pieces.take_decoded()):
                for note in ready[1]:
                    self._source.diagnostics.add(note)
                yield ready[0]
            elif records := self._next_records(self._decoders[key]):
                yield digest(records, self._source.diagnostics)

    def _fill(self, size: int) -> None:
        while len(self._buffer) < size and not self._exhausted:
            chunk = self._pieces.take_text()
            self._exhausted = chunk is None
            self._buffer += chunk or b""

    def _grow(self, held: int, what: str) -> None:
        """Double the buffer, which holds the start of something that has not ended yet."""
        if held > self._event_limit:
            raise self._source.refuse(
                f"{what} is larger than {self._event_limit >> 20} MB",
                "If it really is a trace, raise --max-event-mb.",
            )
        self._fill(len(self._buffer) + min(max(held, 64), self._event_limit + 1 - held))

    def _open_array(self, rest: bytearray, *, bare: bool) -> str | None:
        """Move the text up to the next wanted array into `rest`, and give its key."""
        opening = re.compile(rb"\[") if bare else self._opening
        while not (match := opening.search(self._buffer)) and not self._exhausted:
            self._grow(len(rest) + len(self._buffer), "the text outside the events")
        key = None if not match else next(iter(self._decoders)) if bare else match[1].decode()
        end = match.end() if match else len(self._buffer)
        rest += self._buffer[:end]
        del self._buffer[:end]
        return key

    def _next_records(self, decoder: RecordDecoder[Any]) -> list[Any]:
        self._fill(1)
        # A cut inside a string or a nested list fails to decode, and is moved.
        for cut in cuts(self._buffer, self._pieces.opening)[: -_CUTS_TRIED - 1 : -1]:
            records = decoder.array(as_array(self._buffer, cut.start() + 1))
            if records is not None:
                del self._buffer[: cut.end()]
                return records
        return self._walk(decoder)

    def _walk(self, decoder: RecordDecoder[Any]) -> list[Any]:
        walk = Walk(self._source, decoder, self._buffer, self._opening, is_last=self._exhausted)
        walk.run()
        self._closed = walk.is_closed
        if walk.is_garbled:
            self._buffer.clear()
            self._exhausted = True
            return walk.records
        if walk.is_cut_short:
            self._cut_short()
        if walk.needs_more and not walk.position:
            if self._opening.search(self._buffer) and len(self._buffer) > self._event_limit:
                raise several_writers(self._source)
            self._grow(len(self._buffer), "one event")
        del self._buffer[: walk.position]
        return walk.records

    def _parse_header(self, text: str) -> dict[str, Any]:
        def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
            arrays = [key for key, _ in pairs if key in self._decoders]
            if len(set(arrays)) < len(arrays):
                raise several_writers(self._source)
            return dict(pairs)

        decoder = json.JSONDecoder(strict=False, object_pairs_hook=without_repeats)
        try:
            header, end = decoder.raw_decode(text)
        except (ValueError, RecursionError):
            if re.search(r'"ts"\s*+:', text):
                raise several_writers(self._source) from None
            codes.BROKEN_HEADER.record(self._source.diagnostics)
            fixed = repair(text.encode())
            return salvage_header(fixed.decode() if fixed else text)
        if re.search(r'"\s*+:|}\Z', text[end:]):
            raise several_writers(self._source)
        codes.TRAILING_TEXT.record(self._source.diagnostics, count=end < len(text))
        return header if isinstance(header, dict) else {}

    def _cut_short(self) -> None:
        if all(entry.code != "partial_trace" for entry in self._source.diagnostics):
            codes.PARTIAL_TRACE.record(self._source.diagnostics)
