"""A Dask client as a standard Executor that never waits for ever."""

import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from typing import Any, ParamSpec, TypeVar

import distributed

from tracelens_core import InputError

P = ParamSpec("P")
T = TypeVar("T")

_POLL_S = 0.5
_TRANSFER_S = 120


class Pool(Executor):
    """Dask's own executor waits without end for workers, and raises errors of its own."""

    def __init__(self, client: distributed.Client, worker_timeout_s: float) -> None:
        self._client, self._worker_timeout_s = client, worker_timeout_s
        self._address = client.scheduler.address
        self._pending: dict[distributed.Future, Future[Any]] = {}
        self._finished: queue.SimpleQueue[distributed.Future | None] = queue.SimpleQueue()
        self._failure: Exception | None = None
        self._lock = threading.Lock()
        self._collector = threading.Thread(target=self._collect, daemon=True)
        self._collector.start()

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future: Future[T] = Future()
        with self._lock:
            if self._failure:
                raise self._failure
            task = self._client.submit(fn, *args, pure=False, **kwargs)
            self._pending[task] = future
        task.add_done_callback(self._finished.put)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """What is unfinished is dropped by the scheduler when the client closes."""
        self._finished.put(None)
        if wait:
            self._collector.join()

    def _collect(self) -> None:
        try:
            self._deliver_results()
        except (OSError, CancelledError):
            self._failure = self._lost_scheduler()
        except Exception as error:  # noqa: BLE001  (raised again, in the thread that waits)
            self._failure = error
        with self._lock:
            for future in self._pending.values():
                future.set_exception(self._failure or CancelledError())

    def _deliver_results(self) -> None:
        had_workers = time.monotonic()
        while True:
            try:
                task = self._finished.get(timeout=_POLL_S)
            except queue.Empty:
                if self._client.status != "running":
                    raise self._lost_scheduler() from None
                if self._client.nthreads():
                    had_workers = time.monotonic()
                elif time.monotonic() - had_workers > self._worker_timeout_s:
                    raise InputError(
                        f"{self._address}: the scheduler has had no worker for "
                        f"{self._worker_timeout_s:g} s. Start some, or raise --worker-timeout-s."
                    ) from None
                continue
            if task is None:
                return
            had_workers = time.monotonic()
            self._deliver(task)

    def _deliver(self, task: distributed.Future) -> None:
        with self._lock:
            future = self._pending[task]
        try:
            if task.status == "error":
                future.set_exception(self._explained(task.exception()))
            else:
                future.set_result(task.result(timeout=_TRANSFER_S))
        except TimeoutError:  # its worker died before handing it over, so it runs again
            task.add_done_callback(self._finished.put)
            return
        with self._lock:
            del self._pending[task]
        task.release()

    def _explained(self, error: BaseException) -> BaseException:
        if isinstance(error, distributed.KilledWorker):  # Dask has tried it on several workers
            return BrokenExecutor(str(error))
        cause = error.__cause__ or error
        if isinstance(cause, ImportError):
            return InputError(
                f"{self._address}: the cluster cannot run tracelens ({cause}). Install the same "
                "versions of it and its plugins for the scheduler and the workers."
            )
        return error

    def _lost_scheduler(self) -> InputError:
        return InputError(f"{self._address}: the Dask scheduler went away. Start it again.")
