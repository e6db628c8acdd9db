"""Taking off compression and text encodings, which are told by content and never by suffix."""

import codecs
import itertools
import re
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import PurePosixPath
from typing import IO, Any

if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd

try:
    from isal import isal_zlib

    _inflater: Any = isal_zlib
except ImportError:
    _inflater = zlib

_READ_BYTES = 1 << 16
_INFLATE_BYTES = 1 << 20
_MAX_LAYERS = 3  # a gzipped trace, gzipped again by a download, in a zip
_GZIP, _ZIP = b"\x1f\x8b", b"PK\x03\x04"
_ZSTD = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")  # a frame, or a skippable one
_ENCODINGS = (
    (re.compile(rb"\xef\xbb\xbf"), "utf-8-sig"),
    (re.compile(rb"\xff\xfe|\xfe\xff"), "utf-16"),
    (re.compile(rb'[{\["]\x00[\s -~]\x00'), "utf-16-le"),
    (re.compile(rb'\x00[{\["]\x00[\s -~]'), "utf-16-be"),
)


class Damaged(Exception):
    """The container cannot be read any further."""


class Corrupt(Damaged):
    """Unlike a cut, this shows late, often only in the checksum. Text before it may be garbled."""


def is_wrapped(start: bytes) -> bool:
    return bool(start.startswith((_GZIP, _ZIP)) or _ZSTD.match(start) or _encoding(start))


def unwrap(file: IO[bytes], guard: Callable[[int], None]) -> Iterator[bytes]:
    """The file's content in chunks, inflated and, if it is marked as text, in UTF-8.

    `guard` is told how much an inner zip has taken on disk, and may refuse it.
    """
    zipped = file.read(len(_ZIP)) == _ZIP
    file.seek(0)
    chunks = _unzip(file) if zipped else iter(partial(file.read, _READ_BYTES), b"")
    start, chunks = _peek(chunks)
    for _ in range(_MAX_LAYERS):
        if start.startswith(_GZIP):
            start, chunks = _peek(_gunzip(chunks))
        elif _ZSTD.match(start):
            start, chunks = _peek(_unzstd(chunks))
        elif start.startswith(_ZIP):
            start, chunks = _peek(_unzip_inner(chunks, guard))
    if encoding := _encoding(start):
        chunks = (text.encode() for text in codecs.iterdecode(chunks, encoding, "replace"))
    yield from chunks


def _encoding(start: bytes) -> str | None:
    return next((name for mark, name in _ENCODINGS if mark.match(start)), None)


def _peek(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    start = b""
    for chunk in chunks:
        start += chunk
        if len(start) >= len(_ZIP):
            break
    return start, itertools.chain([start], chunks)


def _gunzip(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Unlike `gzip.open`, this gives all that precedes a cut."""
    member = None
    for data in chunks:
        while data := data if member else data.lstrip(b"\0"):  # tape padding may follow a member
            member = member or _inflater.decompressobj(wbits=31)
            try:
                yield member.decompress(data)
            except _inflater.error as error:
                raise Corrupt("the gzip data is corrupt") from error
            data = member.unused_data
            member = None if member.eof else member
    if member:
        raise Damaged("the gzip data is cut short")


def _unzstd(chunks: Iterator[bytes]) -> Iterator[bytes]:
    frame = None
    for data in chunks:
        while data or (frame and not frame.needs_input):
            frame = frame or zstd.ZstdDecompressor()
            try:
                yield frame.decompress(data, _INFLATE_BYTES)
            except zstd.ZstdError as error:
                raise Corrupt("the zstd data is corrupt") from error
            data = frame.unused_data
            frame = None if frame.eof else frame
    if frame:
        raise Damaged("the zstd data is cut short")


def _unzip(file: IO[bytes]) -> Iterator[bytes]:
    try:
        with zipfile.ZipFile(file) as archive:
            members = [info for info in archive.infolist() if _is_content(info)]
            if "xl/workbook.xml" in archive.namelist():
                raise Damaged("it is a workbook, which only the export plugin reads, as a report")
            if len(members) != 1:
                raise Damaged(f"the zip holds {len(members)} files, not one, so unpack it first")
            with archive.open(members[0]) as member:
                yield from iter(partial(member.read, _READ_BYTES), b"")
    # zipfile has no error of its own for encryption, unknown methods or wild offsets.
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise Corrupt(f"the zip cannot be read ({error})") from error


def _unzip_inner(chunks: Iterator[bytes], guard: Callable[[int], None]) -> Iterator[bytes]:
    """A zip lists its files at its end, so it cannot be read as a stream."""
    with tempfile.TemporaryFile() as file:
        for chunk in chunks:
            file.write(chunk)
            guard(file.tell())
        yield from _unzip(file)


def _is_content(info: zipfile.ZipInfo) -> bool:
    """macOS adds hidden companions to what it zips."""
    return not info.filename.endswith("/") and not PurePosixPath(info.filename).name.startswith(".")
