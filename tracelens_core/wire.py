"""Protobuf messages as columns, for those too numerous to decode one by one.

All messages of a batch advance together, one field at a time.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tracelens_core.arrays import Ints

__all__ = [
    "FIXED32",
    "FIXED64",
    "PADDING",
    "SIZED",
    "VARINT",
    "DecodeError",
    "Fields",
    "fields",
    "tag",
    "varints",
]

VARINT, FIXED64, SIZED, FIXED32 = 0, 1, 2, 5
_MAX_VARINT_BYTES = 10
# After the last message, so that a tag and a varint can be read before their bounds are checked.
PADDING = bytes(2 * _MAX_VARINT_BYTES)


class DecodeError(ValueError):
    """The bytes are no protobuf message."""


class Fields(NamedTuple):
    """One field of each of some messages. A sized field's `value` is the length of its bytes."""

    message: Ints
    tag: Ints
    value: Ints
    position: Ints  # of a sized field's bytes


def tag(number: int, kind: int) -> int:
    return number << 3 | kind


def varints(data: NDArray[np.uint8], position: Ints) -> tuple[Ints, Ints]:
    """The integer at each position, wrapped to int64, and the position after it."""
    first = data[position]
    value, after = (first & 0x7F).astype(np.int64), position + 1
    longer = np.flatnonzero(first > 0x7F)
    for place in range(1, _MAX_VARINT_BYTES):
        if not len(longer):
            break
        byte = data[after[longer]]
        value[longer] |= (byte & 0x7F).astype(np.int64) << 7 * place
        after[longer] += 1
        longer = longer[byte > 0x7F]
    if len(longer):
        raise DecodeError("a number does not end")
    return value, after


def fields(data: NDArray[np.uint8], start: Ints, end: Ints) -> Fields:
    """Every field of the messages `data[start:end]`."""
    message = np.flatnonzero(start < end)
    position, end = start[message], end[message]
    found = [Fields(*[message[:0]] * len(Fields._fields))]
    while len(message):
        tags, position = varints(data, position)
        kind = tags & 7
        fixed = (kind == FIXED64) | (kind == FIXED32)
        sized = kind == SIZED
        if not (fixed | sized | (kind == VARINT)).all():
            raise DecodeError("a field has an unknown type")
        # The bytes of a fixed field are no varint, so the padding is read in their place.
        value, after = varints(data, np.where(fixed, len(data) - 1, position))
        after[fixed] = position[fixed] + np.where(kind[fixed] == FIXED64, 8, 4)
        length = value * sized
        if ((length < 0) | (length > end - after)).any():
            raise DecodeError("a field overruns its message")
        found.append(Fields(message, tags, value, after))
        position = after + length
        if not (more := position < end).all():
            message, position, end = message[more], position[more], end[more]
    return Fields(*map(np.concatenate, zip(*found, strict=True)))
