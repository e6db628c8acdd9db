"""Worker processes on this machine, and how many of them fit."""

import contextlib
import gc
import itertools
import os
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from pathlib import Path

# Less text than this is read sooner than workers start.
_WORTH_A_PROCESS_BYTES = 100 << 20
# However small a trace, its tables take as long as reading this much text.
_BYTES_PER_RANK = 8 << 20
# What a rank's worker needs besides its columns, which take less room than their text.
_RANK_WORKER_BYTES = 150 << 20
# A decoder takes about 60 MB, which should stay small beside the columns that it helps to make.
_BYTES_PER_DECODER = 400 << 20
# One process inflates a file for all that decode it, and cannot feed more than this many.
_MAX_DECODERS = 8
_WATCH_INTERVAL_S = 0.5
_OBJECTS_PER_COLLECTION = 200_000
# With a safe path, a `random.py` in the working folder is not taken for Python's own.
WORKER_ENVIRONMENT = {"PYTHONSAFEPATH": "1", "OPENBLAS_NUM_THREADS": "1"}
_ENVIRONMENT_LOCK = threading.Lock()


@contextlib.contextmanager
def local_pool(jobs: int) -> Iterator[Executor]:
    # Unlike the standard pool, loky's needs no `__main__` guard in the caller's script, and
    # can send plugins that were defined there.
    import loky

    with contextlib.ExitStack() as stack:
        with _worker_environment():
            pool = loky.ProcessPoolExecutor(jobs, initializer=_serve, initargs=(os.getpid(),))
            stack.callback(pool.shutdown, kill_workers=True)
            pool.submit(int)  # starts the processes
        yield pool


@contextlib.contextmanager
def _worker_environment() -> Iterator[None]:
    """Set in this process for the moment, since loky's own helpers take no other."""
    with _ENVIRONMENT_LOCK:
        added = WORKER_ENVIRONMENT.keys() - os.environ.keys()
        os.environ.update({name: WORKER_ENVIRONMENT[name] for name in added})
        try:
            yield
        finally:
            for name in added:
                del os.environ[name]


def collect_seldom() -> None:
    """For our own processes. Importing pandas makes objects by the hundred thousand, none of them
    garbage, and every full collection would visit them again.
    """
    gc.set_threshold(_OBJECTS_PER_COLLECTION)


def _serve(main_pid: int) -> None:
    """In a worker: leave Ctrl-C to the main process, and end if that is killed."""
    import psutil

    def watch() -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            main = psutil.Process(main_pid)
            while main.is_running() and main.status() != psutil.STATUS_ZOMBIE:
                time.sleep(_WATCH_INTERVAL_S)
        os._exit(1)

    collect_seldom()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def decoders_for(text_bytes: int) -> int:
    """How many processes, this one included, should decode one file."""
    wanted = min(1 + round(text_bytes / _BYTES_PER_DECODER), _MAX_DECODERS)
    return min(wanted, _cores()) if wanted > 1 else 1


def rank_workers_for(text_bytes: Sequence[int]) -> int:
    """As many as there are cores, while the largest files fit in memory together."""
    if sum(text_bytes) + _BYTES_PER_RANK * len(text_bytes) < _WORTH_A_PROCESS_BYTES:
        return 1
    needs = itertools.accumulate(_RANK_WORKER_BYTES + n for n in sorted(text_bytes, reverse=True))
    free = _free_memory()
    return max(min(_cores(), sum(need <= free for need in needs)), 1)


def _cores() -> int:
    import multiprocessing

    # Neither may start processes: a worker of the caller's own pool, or a program that is ending.
    if multiprocessing.current_process().daemon or not threading.main_thread().is_alive():
        return 1
    import loky

    return int(loky.cpu_count())


def _free_memory() -> int:
    import psutil

    free = psutil.virtual_memory().available
    with contextlib.suppress(OSError, ValueError):  # a container's or a Slurm job's own limit
        group = Path("/proc/self/cgroup").read_text().rpartition("::/")[2].strip()
        folder = Path("/sys/fs/cgroup", group)
        for limit in (parent / "memory.max" for parent in (folder, *folder.parents)):
            if limit.is_file() and (text := limit.read_text().strip()).isdigit():
                free = min(free, int(text))
    return free
