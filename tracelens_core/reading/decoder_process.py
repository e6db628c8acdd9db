"""A process that decodes pieces of JSON for this one.

It is a plain subprocess, since a pool brings two idle helper processes, which take a tenth of a
large trace's memory. It ends when its input closes, and so also if this process is killed.
"""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from io import BufferedReader
from pathlib import Path
from typing import IO, Any, cast

from tracelens_core.base.processes import WORKER_ENVIRONMENT, collect_seldom

# Gives None for a JSON array that is not sound.
Decode = Callable[[bytes], Any]

_START = f"""
import pickle, sys
sys.path[:] = pickle.load(sys.stdin.buffer)
from {__name__} import serve
serve()
"""
_DONE = b"."


class DecoderProcess:
    """If it fails, so do its futures, with an OSError. The caller then meets the cause itself."""

    def __init__(self, decode: Decode) -> None:
        import cloudpickle  # which can send a plugin that was defined in the caller's script

        opening = pickle.dumps(sys.path) + cloudpickle.dumps(decode)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=WORKER_ENVIRONMENT | dict(os.environ),
            bufsize=0,
        )
        self._jobs = cast(IO[bytes], self._process.stdin)
        self._answers = cast(IO[bytes], self._process.stdout)
        self._listener = ThreadPoolExecutor(1)
        self._asked = self._answered = 0
        self._started = self._ask(opening)

    def is_ready(self) -> bool:
        return self._started.done() and not self._started.exception()

    def pending(self) -> int:
        return self._asked - self._answered

    def decode(self, slot: Path, size: int) -> Future[None]:
        """Replace the file's first `size` bytes with their result, pickled."""
        return self._ask(pickle.dumps((str(slot), size)))

    def close(self) -> None:
        with self._process, self._listener:
            self._process.kill()

    def _ask(self, message: bytes) -> Future[None]:
        with contextlib.suppress(OSError):  # the missing answer tells of it
            self._jobs.write(message)
        self._asked += 1
        return self._listener.submit(self._await_answer)

    def _await_answer(self) -> None:
        if self._answers.read(1) != _DONE:
            raise ChildProcessError("a decoder has ended")
        self._answered += 1


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the main process's
    collect_seldom()
    jobs, answers = cast(BufferedReader, sys.stdin.buffer), os.dup(1)
    os.dup2(2, 1)  # so that what a plugin prints is no answer
    decode: Decode = pickle.load(jobs)
    decode(b"[]")  # it may import more
    while os.write(answers, _DONE) and jobs.peek(1):
        slot, size = pickle.load(jobs)
        with Path(slot).open("r+b") as file:
            result = decode(file.read(size))
            file.seek(0)
            pickle.dump(result, file, pickle.HIGHEST_PROTOCOL)
