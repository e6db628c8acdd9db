"""Cutting JSON text at what look like record boundaries, and decoding the pieces on every core."""

import contextlib
import pickle
import re
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Any, NamedTuple

from tracelens_core.base.scratch import scratch_folder
from tracelens_core.reading.decoder_process import Decode, DecoderProcess

_CUT = re.compile(rb"}\s*+,\s*+(?={|\Z)")
_NEAR_THE_END_BYTES = 8192
# Per worker: the pieces that wait for it, and all that are held ahead of the reader.
_QUEUED, _AHEAD = 3, 6


def cuts(text: bytearray, opening: bytes) -> list[re.Match[bytes]]:
    """The last gaps between objects. `opening` is how records begin, as those in them seldom do."""
    found = list(_CUT.finditer(text, max(len(text) - _NEAR_THE_END_BYTES, 0)))
    found = found or list(_CUT.finditer(text))
    return [c for c in found if text.startswith(opening, c.end()) or c.end() == len(text)] or found


def as_array(text: bytearray, end: int) -> bytes:
    with memoryview(text) as view:
        return b"".join([b"[", view[:end], b"]"])


class _Piece(NamedTuple):
    text: bytearray
    records_end: int  # 0 if it ends at no cut


class _Job(NamedTuple):
    """`future` gives the result; or, if there is a `slot`, ends once the result is in that file."""

    piece: _Piece
    future: Future[Any]
    slot: Path | None = None


class Pieces:
    """A file's text in order. Each piece is taken once, either as text or already decoded."""

    def __init__(self, chunks: Iterator[bytes], size: int) -> None:
        self.opening = b""
        self._chunks, self._size = chunks, size
        self._uncut = bytearray()
        self._ahead: deque[_Job] = deque()
        self._decoders: _DecoderPool | None = None

    def take_text(self) -> bytearray | None:
        piece = self._ahead.popleft().piece if self._ahead else self._cut()
        return piece.text if piece else None

    def take_decoded(self) -> Any:
        """The next piece's result; or None, which leaves the piece to be taken as text."""
        decoders, ahead = self._decoders, self._ahead
        if not decoders or not decoders.is_ready():
            return None
        while len(ahead) < _AHEAD * decoders.workers:
            hungry = sum(not job.future.done() for job in ahead) < _QUEUED * decoders.workers
            if (not hungry and ahead[0].future.done()) or not (piece := self._cut()):
                break
            # While the workers have enough, this process decodes a share rather than wait.
            ahead.append(decoders.send(piece, ahead) if hungry else decoders.decode_here(piece))
        try:
            result = decoders.result(ahead[0]) if ahead else None
        except OSError:
            result = self._decoders = None
        if result is not None:
            ahead.popleft()
        return result

    @contextlib.contextmanager
    def shared(self, decode: Decode, workers: int) -> Iterator[None]:
        """Within the block, workers decode ahead. Where none can start, all stays text."""
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError):
                if workers:
                    folder = stack.enter_context(scratch_folder())
                    started = (contextlib.closing(DecoderProcess(decode)) for _ in range(workers))
                    processes = list(map(stack.enter_context, started))
                    self._decoders = _DecoderPool(processes, decode, folder)
            try:
                yield
            finally:
                self._decoders = None
                self._uncut[:0] = b"".join(job.piece.text for job in self._ahead)
                self._ahead.clear()

    def _cut(self) -> _Piece | None:
        while len(self._uncut) < self._size and (chunk := next(self._chunks, None)) is not None:
            self._uncut += chunk
        text = self._uncut[: self._size] if len(self._uncut) > 2 * self._size else self._uncut
        inner = [cut for cut in cuts(text, self.opening) if cut.end() < len(text)]
        records_end, end = (inner[-1].start() + 1, inner[-1].end()) if inner else (0, len(text))
        if text is self._uncut:  # the piece keeps the buffer, which saves a copy
            self._uncut = text[end:]
        else:
            del self._uncut[:end]
        del text[end:]
        return _Piece(text, records_end) if end else None


class _DecoderPool:
    """Pieces and results travel in scratch files.

    A pipe holds so little that a worker would wait on it whenever this process is busy decoding.
    """

    def __init__(self, processes: list[DecoderProcess], decode: Decode, folder: Path) -> None:
        self.workers = len(processes)
        self._processes, self._decode, self._folder = processes, decode, folder
        self._last_use: dict[Path, Future[Any]] = {}

    def is_ready(self) -> bool:
        return any(process.is_ready() for process in self._processes)

    def decode_here(self, piece: _Piece) -> _Job:
        future: Future[Any] = Future()
        array = as_array(piece.text, piece.records_end)
        future.set_result(self._decode(array) if piece.records_end else None)
        return _Job(piece, future)

    def send(self, piece: _Piece, awaited: Iterable[_Job]) -> _Job:
        held = {job.slot for job in awaited}
        free = (slot for slot, use in self._last_use.items() if use.done() and slot not in held)
        slot = next(free, self._folder / str(len(self._last_use)))
        if piece.records_end:
            with contextlib.suppress(OSError):
                # Written over and never truncated, so that its pages are reused.
                with slot.open("r+b" if slot in self._last_use else "wb") as file:
                    file.writelines([b"[", memoryview(piece.text)[: piece.records_end], b"]"])
                ready = filter(DecoderProcess.is_ready, self._processes)
                future = min(ready, key=DecoderProcess.pending).decode(slot, piece.records_end + 2)
                self._last_use[slot] = future
                return _Job(piece, future, slot)
        return self.decode_here(piece)

    def result(self, job: _Job) -> Any:
        result = job.future.result()
        if job.slot is None:
            return result
        with job.slot.open("rb") as file:
            return pickle.load(file)
