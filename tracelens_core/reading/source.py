"""The Source: an input's bytes, for loaders to sniff and read."""

import shutil
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import IO

from tracelens_core.base import codes
from tracelens_core.base.diagnostics import Diagnostics
from tracelens_core.base.errors import InputError
from tracelens_core.base.options import RunOptions
from tracelens_core.base.scratch import scratch_folder
from tracelens_core.reading import containers

STANDARD_INPUT = "-"
HEAD_BYTES = 1 << 18
# Small files may compress as well as they like.
_INFLATION_FLOOR_BYTES = 32 << 20
_USUAL_INFLATION = 20

Progress = Callable[[float], None]


class Source:
    """A file or a folder. A file's bytes come inflated, and in UTF-8 if marked as other text.

    A loader counts what it drops or repairs in `diagnostics`, and refuses with `raise refuse(…)`.
    """

    path: Path
    name: str
    limits: RunOptions
    diagnostics: Diagnostics

    def __init__(
        self,
        path: Path,
        limits: RunOptions | None = None,
        progress: Progress | None = None,
        name: str | None = None,
    ) -> None:
        self.path = path
        self.name = name or str(path)
        self.limits = limits or RunOptions()
        self.diagnostics = Diagnostics()
        self._progress = progress
        self._is_piped = False
        self._is_damage_noted = False

    @property
    def is_folder(self) -> bool:
        return self.path.is_dir()

    @cached_property
    def head(self) -> bytes:
        """The first 256 kB, or nothing for a folder."""
        head = b""
        if not self.is_folder:
            with closing(self._chunks()) as chunks:
                for chunk in chunks:
                    head += chunk[:HEAD_BYTES]
                    if len(head) >= HEAD_BYTES:
                        break
        return head[:HEAD_BYTES]

    @property
    def _estimated_bytes(self) -> int:
        """About how long the content is, without reading it; of all its files, for a folder."""
        total = 0
        for file in self.path.rglob("*") if self.is_folder else [self.path]:
            with suppress(OSError), file.open("rb") as stream:
                packed = containers.is_wrapped(stream.read(4))
                total += file.stat().st_size * (_USUAL_INFLATION if packed else 1)
        return total

    def chunks(self) -> Iterator[bytes]:
        """The whole content, in order. A damaged container gives what it can, with a warning."""
        return self._chunks(self._note_damage, self._progress)

    def companion(self, path: Path) -> "Source":
        """Another file of the same input, under the same limits and diagnostics."""
        other = Source(path, self.limits, self._progress)
        other.diagnostics = self.diagnostics
        return other

    @contextmanager
    def as_file(self) -> Iterator[Path]:
        """The content as a plain file, for libraries that need one. Never write to it."""
        with self.path.open("rb") as file:
            wrapped = containers.is_wrapped(file.read(4))
        if wrapped:
            with scratch_folder() as folder:
                plain = Path(folder, "content")
                with plain.open("wb") as file_out:
                    file_out.writelines(self.chunks())
                yield plain
        else:
            yield self.path

    def refuse(self, cause: str, remedy: str = "") -> InputError:
        return InputError(f"{self.name}: {cause}. {remedy}".strip())

    def _check_inflation(self, file: IO[bytes], inflated: int) -> None:
        if inflated > max(self.limits.max_inflation * file.tell(), _INFLATION_FLOOR_BYTES):
            raise self.refuse(
                f"it inflates to over {self.limits.max_inflation} times its size",
                "If it really is a trace, raise --max-inflation.",
            )

    def _chunks(
        self,
        on_damage: Callable[[containers.Damaged], None] | None = None,
        progress: Progress | None = None,
    ) -> Generator[bytes]:
        given = 0
        try:
            with self.path.open("rb") as file:
                size = self.path.stat().st_size
                for chunk in containers.unwrap(file, partial(self._check_inflation, file)):
                    given += len(chunk)
                    self._check_inflation(file, given)
                    if progress:
                        progress(file.tell() / max(size, 1))
                    yield chunk
        except OSError as error:
            raise self.refuse(error.strerror or str(error)) from error
        except containers.Damaged as error:
            if not given:
                raise self.refuse(str(error)) from error
            if on_damage:
                on_damage(error)

    def _confirm_corruption(self) -> bool:
        """For a reader that meets much garbled text, and stops there if the container is why."""
        damage: list[containers.Damaged] = []
        for _ in self._chunks(damage.append):
            pass
        if not damage or not isinstance(damage[0], containers.Corrupt):
            return False  # the reader will come to a cut by itself
        self._note_damage(damage[0])
        return True

    def _note_damage(self, error: containers.Damaged) -> None:
        """Once for each file, though its reader and `_confirm_corruption` may both meet it."""
        message = f"Only the start of the file could be read: {error}."
        if isinstance(error, containers.Corrupt):
            message = f"Events may be missing or wrong, because {error}."
        if not self._is_damage_noted:
            self._is_damage_noted = True
            codes.DAMAGED_CONTAINER.record(self.diagnostics, message)


@contextmanager
def open_source(name: str, limits: RunOptions, progress: Progress | None) -> Iterator[Source]:
    """The Source for a command-line input. A pipe is kept in a file, since it is read twice."""
    path = Path(name)
    if name != STANDARD_INPUT and not path.exists():
        raise InputError(f"{name}: no such file or folder. Check the path.")
    if name != STANDARD_INPUT and (path.is_file() or path.is_dir()):
        yield Source(path, limits, progress)
        return
    with scratch_folder() as folder:
        kept = Path(folder, "input")
        with kept.open("wb") as file:
            if name == STANDARD_INPUT:
                shutil.copyfileobj(sys.stdin.buffer, file)
            else:
                with path.open("rb") as pipe:
                    shutil.copyfileobj(pipe, file)
        source = Source(
            kept, limits, progress, "standard input" if name == STANDARD_INPUT else name
        )
        source._is_piped = True
        yield source
