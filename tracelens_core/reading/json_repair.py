"""Repairing one broken JSON record, or a broken header. Clean input never comes here."""

import json
import re
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

import msgspec

from tracelens_core.base import codes
from tracelens_core.base.diagnostics import Diagnostics

T = TypeVar("T")

# What msgspec raises for bytes that are not the JSON it was asked for.
UNDECODABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

_STRING = r'"(?:[^"\\]++|\\.)*+"'
_BARE = r'(?![\[{"])[^{}\[\]",]*+(?:,[^{}\[\]":,]++(?=[,}]))*+'
_BRACKETED_WORD = r'\[(?!true|false|null)[A-Za-z_][^{}\[\]"]*+\]'
_STRING_OR_BARE_VALUE = re.compile(rf'({_STRING})|:\s*+({_BRACKETED_WORD}|{_BARE})|".*', re.DOTALL)
_LITERAL = re.compile(r"(?:true|false|null|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?)\s*")
_VALID_ESCAPES = re.compile(r'(?:[^\\]++|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+')
_UNFIT = re.compile(r"[\x00-\x1f\ud800-\udfff]")
# Profilers write a name unescaped. It ends at the quote before the next key of the event.
_NAME_START = re.compile(r'"name"\s*+:\s*+"')
_NAME_END = re.compile(r'"\s*+(?=,\s*+"(?:pid|tid|ts|ph|cat|dur|id|args)"\s*+:|}\Z)')
_HEADER_KEY = re.compile(r'"([^"\\]{1,200}+)"\s*+:\s*+')

scan = json.JSONDecoder(strict=False, parse_int=str, parse_float=str).raw_decode
_parse = json.JSONDecoder(strict=False).raw_decode


def is_unfinished(data: bytearray) -> bool:
    """Whether the data is the sound start of one value. Unlike `scan`, this builds no objects."""
    try:
        msgspec.json.decode(data, type=msgspec.Raw)
    except UNDECODABLE as error:
        return "truncated" in str(error)
    return False


def repair(record: bytes) -> bytes | None:
    """Valid JSON for a record with bare quotes, stray bytes or bare values; None if past help."""
    text = record.decode(errors="replace")
    for attempt in (text, _with_name_quoted(text)):
        fixed = _STRING_OR_BARE_VALUE.sub(_fix_token, attempt).encode()
        try:
            msgspec.json.decode(fixed, type=dict[str, msgspec.Raw])
        except UNDECODABLE:
            continue
        return fixed
    return None


def _with_name_quoted(text: str) -> str:
    if (start := _NAME_START.search(text)) and (end := _NAME_END.search(text, start.end())):
        name = json.dumps(text[start.end() : end.start()])
        return text[: start.end() - 1] + name + text[end.start() + 1 :]
    return text


def _fix_token(match: re.Match[str]) -> str:
    string, bare = match.groups()
    if string:
        # One impossible escape shows that the backslashes are a Windows path's.
        value = _parse(string)[0] if _VALID_ESCAPES.fullmatch(string) else string[1:-1]
        return json.dumps(_UNFIT.sub(lambda c: " " if c[0].isspace() else "\ufffd", value))
    return match[0] if bare is None or _LITERAL.fullmatch(bare) else ":null"


def salvage_header(text: str) -> dict[str, Any]:
    """Every `"key": value` that still parses. The first of a name wins."""
    found: dict[str, Any] = {}
    position, budget = 0, 8 * len(text)  # sections broken at their far end are scanned again
    while budget > 0 and (key := _HEADER_KEY.search(text, position)):
        position = key.end()
        try:
            value, position = _parse(text, position)
        except json.JSONDecodeError as error:
            budget -= error.pos // 64 + error.pos - position + 1
        except (ValueError, RecursionError):
            budget -= len(text) // 8 + 1
        else:
            found.setdefault(key[1], value)
    return found


class RecordDecoder(Generic[T]):
    """Decodes JSON objects into a msgspec Struct whose fields all have defaults.

    Numbers written as text are accepted. A broken record is repaired, a field of the wrong type
    takes its default, and both are counted.
    """

    def __init__(self, record: type[T], diagnostics: Diagnostics) -> None:
        self._one = msgspec.json.Decoder(record, strict=False)
        self._many = msgspec.json.Decoder(list[record], strict=False)  # type: ignore[valid-type]
        self._diagnostics = diagnostics
        self.losses = 0

    def array(self, data: bytes | bytearray) -> list[T] | None:
        """The records of a JSON array, or None unless all are sound."""
        try:
            return self._many.decode(data)
        except UNDECODABLE:
            return None

    def one(self, record: bytes) -> T:
        """The record, or a blank one if it cannot be saved, so that positions are kept."""
        try:
            return self._one.decode(record)
        except UNDECODABLE:
            pass
        if record == b"null":
            return self._one.decode(b"{}")
        fixed = repair(record)
        if fixed is None:
            return self.lost()
        return self.repaired(fixed, was_valid=self._is_json(record))

    def repaired(self, fixed: bytes, *, was_valid: bool = False) -> T:
        if not was_valid:
            codes.REPAIRED_EVENTS.record(self._diagnostics)
        if not self._fits(fixed):
            fields = msgspec.json.decode(fixed, type=dict[str, msgspec.Raw])
            sound = {k: v for k, v in fields.items() if self._fits(msgspec.json.encode({k: v}))}
            codes.UNREADABLE_FIELDS.record(
                self._diagnostics,
                count=sum(
                    bytes(value) != b"null" for key, value in fields.items() if key not in sound
                ),
            )
            fixed = msgspec.json.encode(sound)
        return self._one.decode(fixed)

    def lost(self) -> T:
        codes.DROPPED_EVENTS.record(self._diagnostics)
        self.losses += 1
        return self._one.decode(b"{}")

    def _fits(self, record: bytes) -> bool:
        try:
            self._one.decode(record)
        except UNDECODABLE:
            return False
        return True

    @staticmethod
    def _is_json(record: bytes) -> bool:
        try:
            msgspec.json.decode(record)
        except UNDECODABLE:
            return False
        return True


def decode_records(
    record: type[T], raw: Sequence[msgspec.Raw], diagnostics: Diagnostics
) -> list[T]:
    """One result for each JSON object, such as the `args` that a first pass left as Raw.

    `record` is a msgspec Struct whose fields all have defaults. Damage is repaired and counted.
    """
    decoder = RecordDecoder(record, diagnostics)
    decoded = decoder.array(b"[%b]" % b",".join(raw))
    return [decoder.one(bytes(one)) for one in raw] if decoded is None else decoded
