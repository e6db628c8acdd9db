"""Reading a JSON document of any size whose bulk is arrays of records.

The text comes in pieces, and msgspec decodes each whole. If a piece starts at a true boundary and
decodes, its end was one too. Only a piece that fails is walked record by record, and each decision
there rests on the text from that record on, so the result never depends on where the cuts fell.
"""

import itertools
import json
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, TypeVar

import numpy as np

from tracelens_core.base import codes
from tracelens_core.base.diagnostics import Diagnostics
from tracelens_core.base.errors import InputError
from tracelens_core.base.processes import decoders_for
from tracelens_core.reading.json_repair import (
    RecordDecoder,
    is_unfinished,
    repair,
    salvage_header,
    scan,
)
from tracelens_core.reading.pieces import Pieces, as_array, cuts
from tracelens_core.reading.source import Source

T = TypeVar("T")

_PIECE_BYTES = 2 << 20
_CUTS_TRIED = 3
_SHORT_RECORD_BYTES = 4096
_REPAIR_REACH_BYTES = 1 << 16  # how far past a fault the end of its record is sought
_REPAIR_ENDS_TRIED = 8

_SEPARATORS = re.compile(r"[\s,]*+")
_RECORD_END = re.compile(r'}(?=\s*+(?:,\s*+{\s*+"|,?+\s*+(?:]\s*+(?:}|,\s*+"|\Z)|\Z)))')
_AFTER_RECORD = re.compile(r"\s*+(?:[,\]{]|\Z)")
_NOT_A_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[^"\[\]{}]++', re.DOTALL)


class _NeedMore(Exception):
    """The buffer ends before the record can be judged."""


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
        """Take the records in the buffer, one by one."""
        text = self._buffer.decode("latin-1")  # so that offsets in both are the same
        records: list[Any] = []
        position = 0
        while not self._closed:
            position = _SEPARATORS.match(text, position).end()  # type: ignore[union-attr]
            if position >= len(text):
                break
            if text[position] == "]":
                self._closed = True
                position += 1
                continue
            try:
                position = self._take_record(text, position, decoder, records)
            except _NeedMore:
                if not position:
                    if self._opening.search(self._buffer) and len(text) > self._event_limit:
                        raise self._several_writers() from None
                    self._grow(len(text), "one event")
                break
        del self._buffer[:position]
        return records

    def _take_record(
        self, text: str, start: int, decoder: RecordDecoder[Any], records: list[Any]
    ) -> int:
        """Append the record at `start`, mended if need be, and give its end."""
        # An error counts the lines before it, so a record is first tried on a short slice.
        for size in (_SHORT_RECORD_BYTES, len(text)):
            if (
                size > _SHORT_RECORD_BYTES
                and not self._exhausted
                and is_unfinished(self._buffer[start:])
            ):
                raise _NeedMore
            try:
                fault = start + scan(text[start : start + size])[1]
            except json.JSONDecodeError as error:
                unterminated = error.msg.startswith("Unterminated")
                fault = start + (len(error.doc) if unterminated else error.pos)
                if fault + 16 < start + size:
                    break
            except RecursionError:
                end = self._skip_deep(start)
                records.append(decoder.lost())
                return end
            else:
                after = _AFTER_RECORD.match(text, fault)
                if after and (after[0].strip() or self._exhausted):
                    if not after[0].strip() and self._opening.search(self._buffer, start):
                        raise self._several_writers()  # the "record" is a whole document
                    records.append(decoder.one(text[start:fault].encode("latin-1")))
                    return fault
                break
        return self._take_broken(text, start, fault, decoder, records)

    def _take_broken(
        self, text: str, start: int, fault: int, decoder: RecordDecoder[Any], records: list[Any]
    ) -> int:
        reach = fault + _REPAIR_REACH_BYTES
        if reach + _REPAIR_REACH_BYTES > len(text) and not self._exhausted:
            raise _NeedMore
        matches = _RECORD_END.finditer(text, max(start, fault - 1), reach + _REPAIR_REACH_BYTES)
        ends = [m.end() for m in itertools.islice(matches, _REPAIR_ENDS_TRIED) if m.end() <= reach]
        for end in ends:
            if self._opening.search(self._buffer, start, end):
                raise self._several_writers()
            if mended := repair(text[start:end].encode("latin-1")):
                records.append(decoder.repaired(mended))
                return end
        end = ends[0] if ends else min(reach, len(text))
        if not ends and end == len(text):
            self._cut_short()
        else:
            records.append(decoder.lost())
        return end

    def _skip_deep(self, start: int) -> int:
        """The end of a record that nests too deeply for the decoders."""
        blanked = _NOT_A_BRACKET.sub(lambda m: b" " * len(m[0]), bytes(self._buffer[start:]))
        codes = np.frombuffer(blanked, np.uint8)
        opens, closes = np.isin(codes, list(b"[{")), np.isin(codes, list(b"]}"))
        depth = np.cumsum(opens.view(np.int8) - closes.view(np.int8), dtype=np.int32)
        end = int(np.argmax(depth == 0)) + 1 if (depth == 0).any() else len(depth)
        if depth[:end].max() > (limit := self._source.limits.max_json_depth):
            raise self._source.refuse(
                f"its brackets nest more than {limit} deep",
                "If it really is a trace, raise --max-json-depth.",
            )
        if depth[end - 1] and not self._exhausted:
            raise _NeedMore
        return start + end

    def _parse_header(self, text: str) -> dict[str, Any]:
        def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
            arrays = [key for key, _ in pairs if key in self._decoders]
            if len(set(arrays)) < len(arrays):
                raise self._several_writers()
            return dict(pairs)

        decoder = json.JSONDecoder(strict=False, object_pairs_hook=without_repeats)
        try:
            header, end = decoder.raw_decode(text)
        except (ValueError, RecursionError):
            if re.search(r'"ts"\s*+:', text):
                raise self._several_writers() from None
            codes.BROKEN_HEADER.record(self._source.diagnostics)
            mended = repair(text.encode())
            return salvage_header(mended.decode() if mended else text)
        if re.search(r'"\s*+:|}\Z', text[end:]):
            raise self._several_writers()
        codes.TRAILING_TEXT.record(self._source.diagnostics, count=end < len(text))
        return header if isinstance(header, dict) else {}

    def _cut_short(self) -> None:
        if all(entry.code != "partial_trace" for entry in self._source.diagnostics):
            codes.PARTIAL_TRACE.record(self._source.diagnostics)

    def _several_writers(self) -> InputError:
        return self._source.refuse(
            "it holds more than one trace, most likely because several ranks wrote to one path",
            "Give each rank its own file name.",
        )
