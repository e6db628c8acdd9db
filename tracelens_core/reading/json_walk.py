"""The slow way through a piece of JSON that did not decode whole: record by record.

For each record in turn:

1. Scan it. If it is sound, and a comma or a bracket follows, take it.
2. Else look past the fault for the places where a record could end, and take the first up to which
   the text can be repaired.
3. Else it is lost, as far as the first such place. With none, the file ends within it.

In `{"name": "say "hi"", "ts": 1}, {"name": "b"}` the scan stops at the h. The first end after that
is the brace before `, {"`. Up to there the text reads, once the name's quotes are escaped, and the
walk goes on at the second record.

Each decision rests on the text from that record on, so it never depends on where the pieces were
cut. Where the text so far cannot settle one, the walk stops and asks for more.
"""

import itertools
import json
import re
from typing import Any

import numpy as np

from tracelens_core.base.errors import InputError
from tracelens_core.reading.json_repair import RecordDecoder, is_unfinished, repair, scan
from tracelens_core.reading.source import Source

_SHORT_RECORD_BYTES = 4096
_TOKEN_BYTES = 16  # a fault this near the end of a slice may be only its cut
_REPAIR_REACH_BYTES = 1 << 16  # how far past a fault the end of its record is sought
_REPAIR_ENDS_TRIED = 8
# One wrong byte in compressed data is copied all through what follows, numbers included.
_SUSPECT_LOSSES = 8

_SEPARATORS = re.compile(r"[\s,]*+")
_RECORD_END = re.compile(r'}(?=\s*+(?:,\s*+{\s*+"|,?+\s*+(?:]\s*+(?:}|,\s*+"|\Z)|\Z)))')
_AFTER_RECORD = re.compile(r"\s*+(?:[,\]{]|\Z)")
_NOT_A_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[^"\[\]{}]++', re.DOTALL)


class _NeedMore(Exception):
    """The buffer ends before the record can be judged."""


def several_writers(source: Source) -> InputError:
    return source.refuse(
        "it holds more than one trace, most likely because several ranks wrote to one path",
        "Give each rank its own file name.",
    )


class Walk:
    """`opening` finds the start of an array, and `is_last` says that no text follows the buffer.

    After `run`, `records` are those up to `position`, and the flags say why it stopped.
    """

    def __init__(
        self,
        source: Source,
        decoder: RecordDecoder[Any],
        buffer: bytearray,
        opening: re.Pattern[bytes],
        *,
        is_last: bool,
    ) -> None:
        self._source, self._decoder, self._buffer = source, decoder, buffer
        self._opening, self._is_last = opening, is_last
        self._text = buffer.decode("latin-1")  # so that offsets in both are the same
        self.records: list[Any] = []
        self.position = 0
        self.is_closed = self.needs_more = self.is_cut_short = self.is_garbled = False

    def run(self) -> None:
        while not (self.is_closed or self.needs_more or self.is_garbled):
            start = self.position = _SEPARATORS.match(self._text, self.position).end()  # type: ignore[union-attr]
            if start >= len(self._text):
                return
            if self._text[start] == "]":
                self.is_closed, self.position = True, start + 1
                return
            losses = self._decoder.losses
            try:
                self.position = self._take(start)
            except _NeedMore:
                self.needs_more = True
            if losses < _SUSPECT_LOSSES == self._decoder.losses:
                self.is_garbled = self._source._confirm_corruption()

    def _take(self, start: int) -> int:
        """Append the record at `start`, and give its end."""
        try:
            stop, is_value = self._scan(start)
        except RecursionError:
            end = self._end_of_deep(start)
            self.records.append(self._decoder.lost())
            return end
        if is_value and self._ends_a_record(start, stop):
            self.records.append(self._decoder.one(self._text[start:stop].encode("latin-1")))
            return stop
        ends = self._possible_ends(start, fault=stop)
        return self._take_fixed(start, ends) or self._give_up(ends, fault=stop)

    def _scan(self, start: int) -> tuple[int, bool]:
        """Where the value at `start` ends; or its first fault, and False."""
        # An error counts the lines before it, so a record is first tried on a short slice.
        stop, is_value = self._scan_slice(start, _SHORT_RECORD_BYTES)
        if is_value or stop + _TOKEN_BYTES < start + _SHORT_RECORD_BYTES:
            return stop, is_value
        if not self._is_last and is_unfinished(self._buffer[start:]):
            raise _NeedMore
        return self._scan_slice(start, len(self._text))

    def _scan_slice(self, start: int, size: int) -> tuple[int, bool]:
        try:
            return start + scan(self._text[start : start + size])[1], True
        except json.JSONDecodeError as error:
            is_open = error.msg.startswith("Unterminated")
            return start + (len(error.doc) if is_open else error.pos), False

    def _ends_a_record(self, start: int, stop: int) -> bool:
        if not (after := _AFTER_RECORD.match(self._text, stop)):
            return False
        if after[0].strip():
            return True
        if self._is_last and self._opening.search(self._buffer, start):
            raise several_writers(self._source)  # the "record" is a whole document
        return self._is_last

    def _possible_ends(self, start: int, fault: int) -> list[int]:
        reach = fault + _REPAIR_REACH_BYTES
        if reach + _REPAIR_REACH_BYTES > len(self._text) and not self._is_last:
            raise _NeedMore
        found = _RECORD_END.finditer(self._text, max(start, fault - 1), reach + _REPAIR_REACH_BYTES)
        return [m.end() for m in itertools.islice(found, _REPAIR_ENDS_TRIED) if m.end() <= reach]

    def _take_fixed(self, start: int, ends: list[int]) -> int | None:
        for end in ends:
            if self._opening.search(self._buffer, start, end):
                raise several_writers(self._source)
            if fixed := repair(self._text[start:end].encode("latin-1")):
                self.records.append(self._decoder.repaired(fixed))
                return end
        return None

    def _give_up(self, ends: list[int], fault: int) -> int:
        end = ends[0] if ends else min(fault + _REPAIR_REACH_BYTES, len(self._text))
        if not ends and end == len(self._text):
            self.is_cut_short = True
        else:
            self.records.append(self._decoder.lost())
        return end

    def _end_of_deep(self, start: int) -> int:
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
        if depth[end - 1] and not self._is_last:
            raise _NeedMore
        return start + end
