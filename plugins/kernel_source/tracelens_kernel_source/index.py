"""The definitions under some roots, by name. Each root's are cached, and renewed file by file."""

import hashlib
import os
import re
import stat
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import attrs
import msgspec
import platformdirs

from tracelens_core import Diagnostics, InputError, staged
from tracelens_core.text import listing
from tracelens_kernel_source import codes, native, triton
from tracelens_kernel_source.definitions import Definition
from tracelens_kernel_source.roots import ASIDE, Root

CACHE_VARIABLE = "TRACELENS_KSI_CACHE_DIR"
# Raise it whenever a scanner would give something else for the same file.
_SCANNER_VERSION = 1
# Inductor's cache holds copies of users' kernels, which are not the ones to edit.
INDUCTOR_CACHE = re.compile(
    r"torchinductor|inductor_cache|torch_compile_cache|\bc[a-z2-7]{51}\.py\b"
)


class _File(msgspec.Struct, array_like=True):
    stamp: tuple[int, int, int]
    definitions: list[Definition] = msgspec.field(default_factory=list)
    # Parsing Python would double the time to index, so it waits until one of these is asked for.
    python_names: list[str] = msgspec.field(default_factory=list)
    unread: bool = False


_Files = dict[bytes, _File]


@attrs.frozen
class Hit:
    file: Path
    definition: Definition
    framework: str = ""

    def __str__(self) -> str:
        return f"{self.file}:{self.definition.line}"


class Index:
    def __init__(self, roots: Sequence[Root], diagnostics: Diagnostics) -> None:
        self.roots, self._diagnostics = roots, diagnostics
        self._by_name: dict[str, list[tuple[Root, bytes, _File]]] = defaultdict(list)
        self._parsed: dict[Path, list[Definition]] = {}
        unread = []
        for root in roots:
            for path, file in _current(root, diagnostics).items():
                unread += [os.fsdecode(path)] if file.unread else []
                for name in {*file.python_names, *(one.function for one in file.definitions)}:
                    self._by_name[name].append((root, path, file))
        self._count_unread(unread)

    def named(self, function: str) -> list[Hit]:
        """Each definition once, though roots overlap or files are linked."""
        hits = {}
        for root, name, file in self._by_name.get(function, ()):
            path = Path(os.fsdecode(name)).resolve()
            for one in file.definitions or self._triton_kernels(path):
                if one.function == function:
                    hits[path, one] = Hit(path, one, root.framework_of(path))
        return list(hits.values())

    def _triton_kernels(self, path: Path) -> list[Definition]:
        if path not in self._parsed:
            try:
                self._parsed[path] = triton.scan(path.read_bytes())
            except (OSError, SyntaxError):
                self._parsed[path] = []
                self._count_unread([str(path)])
        return self._parsed[path]

    def _count_unread(self, paths: list[str]) -> None:
        codes.SOURCES_UNREAD.record(
            self._diagnostics,
            f"Not searched, as they could not be read or parsed: {listing(paths)}.",
            len(paths),
        )


def _current(root: Root, diagnostics: Diagnostics) -> _Files:
    folder = os.environ.get(CACHE_VARIABLE) or platformdirs.user_cache_path("tracelens") / "sources"
    key = hashlib.sha256(ascii((_SCANNER_VERSION, str(root.path), root.framework)).encode())
    cache = Path(folder, f"{key.hexdigest()[:32]}.index")
    known = _load(cache)
    files = {
        path: known[path] if path in known and known[path].stamp == stamp else _scan(path, stamp)
        for path, stamp in _stamps(root)
    }
    if files != known:
        try:
            with staged(cache, is_own=lambda _: True) as scratch:
                scratch.write_bytes(zlib.compress(msgspec.msgpack.encode(files), 1))
        except InputError as error:
            remedy = f"Set {CACHE_VARIABLE} to a folder that can be written."
            codes.SOURCES_NOT_CACHED.record(diagnostics, f"{error}", remedy=remedy)
    return files


def _load(cache: Path) -> _Files:
    try:  # zlib's checksum finds damage that would still decode
        return msgspec.msgpack.decode(zlib.decompress(cache.read_bytes()), type=_Files)
    except (OSError, zlib.error, msgspec.DecodeError):
        return {}


def _stamps(root: Root) -> Iterator[tuple[bytes, tuple[int, int, int]]]:
    """Each source file, with what changes when it does. A folder that cannot be listed counts."""
    for path in _paths(root):
        try:
            status = os.stat(path)  # noqa: PTH116, since a Path for each file triples the time
        except OSError:  # a dangling link
            continue
        if stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode):
            yield os.fsencode(path), (status.st_mtime_ns, status.st_ctime_ns, status.st_size)


def _paths(root: Root) -> Iterator[str]:
    if root.path.is_file():
        yield str(root.path)
        return
    skipped = {"__pycache__", "node_modules", *(ASIDE if root.framework else ())}
    suffixes = (*native.SUFFIXES, ".py")
    refused: list[OSError] = []
    for folder, inner, names in os.walk(root.path, onerror=refused.append):
        inner[:] = sorted(
            name
            for name in inner
            if name not in skipped and name[0] != "." and not INDUCTOR_CACHE.search(name)
        )
        yield from (folder + os.sep + name for name in sorted(names) if name.endswith(suffixes))
    yield from (error.filename for error in refused)


def _scan(path: bytes, stamp: tuple[int, int, int]) -> _File:
    file = Path(os.fsdecode(path))
    try:
        if file.suffix != ".py":
            return _File(stamp, native.scan(file.read_text(encoding="utf-8", errors="replace")))
        if INDUCTOR_CACHE.search(file.name):
            return _File(stamp)
        return _File(stamp, python_names=triton.possible_names(file.read_bytes()))
    except OSError:
        return _File(stamp, unread=True)
