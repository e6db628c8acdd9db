"""Running a task on many traces, here or in a pool that survives the death of a worker."""

from __future__ import annotations

import contextlib
import gc
import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, as_completed
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeAlias, TypeVar

import attrs

from tracelens_core.base.bundled import BUNDLED, install_hint
from tracelens_core.base.errors import InputError, PluginError, suggestion
from tracelens_core.base.options import RunOptions
from tracelens_core.base.processes import rank_workers_for
from tracelens_core.declarations import Executor
from tracelens_core.engine.context import Context
from tracelens_core.model.trace import Trace
from tracelens_core.ranks.discovery import Candidate
from tracelens_core.reading.source import Progress, Source

T = TypeVar("T")
# Its first argument is the pipeline, of the caller's own class.
Task: TypeAlias = Callable[[Any, Candidate, Iterator[Trace]], T]

_LOCAL = "local"


@attrs.frozen
class Outcome(Generic[T]):
    candidate: Candidate
    result: T | InputError
    failures: Sequence[PluginError] = ()


def _attempt(pipeline: Context, candidate: Candidate, task: Task[T]) -> Outcome[T]:
    source = Source(candidate.path, pipeline.options(RunOptions), name=candidate.name)
    result: T | InputError
    try:
        with pipeline._plugins.wrap_errors(_owner(task), f"work on {candidate.name}"):
            result = task(pipeline, candidate, pipeline.load(source))
    except InputError as error:
        result = InputError(str(error))
    except PluginError as error:
        pipeline._plugins.record(error)
        result = source.refuse("a plugin failed on it")
    return Outcome(candidate, result, list(pipeline.failures))


def _owner(task: Task[T]) -> str:
    """The plugin that a task comes from, as far as its module's name tells."""
    function = task.func if isinstance(task, partial) else task
    return function.__module__.partition(".")[0].removeprefix("tracelens_")


def work(
    candidate: Candidate,
    kind: type[Context],
    objects: list[object],
    settings: dict[str, Any],
    task: Task[T],
) -> Outcome[T]:
    """What a worker process runs."""
    gc.collect(1)  # the previous trace's cycles, which are too few objects to set off a collection
    # The other cores have ranks of their own.
    return _attempt(kind._of(objects, settings | {"jobs": 1}), candidate, task)


def run_all(
    pipeline: Context, task: Task[T], candidates: Sequence[Candidate], progress: Progress | None
) -> Iterator[tuple[Candidate, T | InputError]]:
    if not candidates:
        return
    options = pipeline.options(RunOptions)
    sizes = [Source(candidate.path)._estimated_bytes for candidate in candidates]
    jobs = min(options.jobs or rank_workers_for(sizes), len(candidates))
    outcomes: Iterator[Outcome[T]]
    if _executor(pipeline).name == _LOCAL and jobs == 1:
        outcomes = (_attempt(pipeline, candidate, task) for candidate in candidates)
    else:
        outcomes = _in_workers(pipeline, candidates, task, jobs)
    for done, outcome in enumerate(outcomes, 1):
        for failure in outcome.failures:
            pipeline._plugins.record(failure)
        if progress:
            progress(done / len(candidates))
        yield outcome.candidate, outcome.result


def _executor(pipeline: Context) -> Executor:
    offered: list[Executor] = [
        one for _, one in pipeline._plugins.collect("executors", pipeline=pipeline)
    ]
    implied = next((one.name for one in offered if one.implied), _LOCAL)
    name = pipeline.options(RunOptions).executor or implied
    for executor in offered:
        if executor.name == name:
            return executor
    hint = install_hint(name) if name in BUNDLED else suggestion(name, (e.name for e in offered))
    raise InputError(f"No executor is named {name!r}. {hint}")


def _in_workers(
    pipeline: Context, candidates: Sequence[Candidate], task: Task[T], jobs: int
) -> Iterator[Outcome[T]]:
    """A worker that dies takes its pool with it, so what was unfinished is tried again singly."""
    unfinished: list[Candidate] = []
    yield from _in_pool(pipeline, candidates, task, jobs, unfinished)
    while unfinished:
        pending, unfinished = unfinished, []
        yield from _in_pool(pipeline, pending, task, 1, unfinished)
        if unfinished:  # one worker takes them in order, so it died on the first
            fatal = unfinished.pop(0)
            cause = f"{fatal.name}: its worker died, most likely for lack of memory."
            yield Outcome(fatal, InputError(cause))


def _in_pool(
    pipeline: Context,
    candidates: Sequence[Candidate],
    task: Task[T],
    jobs: int,
    unfinished: list[Candidate],
) -> Iterator[Outcome[T]]:
    settings = dict(pipeline._settings)
    for option in ("arch", "target"):
        if (spec := getattr(pipeline.options(RunOptions), option)) and Path(spec).is_file():
            settings[option] = str(Path(spec).absolute())  # a remote worker starts elsewhere
    finished = set()
    with _executor(pipeline).start(jobs) as pool:
        futures = set()
        with contextlib.suppress(BrokenExecutor):
            for candidate in candidates:
                futures.add(
                    pool.submit(work, candidate, type(pipeline), pipeline._objects, settings, task)
                )
        for future in as_completed(futures):
            futures.remove(future)  # or every result would stay in memory to the end
            with contextlib.suppress(BrokenExecutor):
                outcome = future.result()
                finished.add(outcome.candidate)
                yield outcome
    unfinished += itertools.filterfalse(finished.__contains__, candidates)
