"""What is kept of each trace of a run: only small tables."""

from __future__ import annotations

import pickle
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TypeVar

import attrs
import numpy as np
import pandas as pd

from tracelens_core.base.errors import InputError, NotApplicable
from tracelens_core.base.options import RunOptions
from tracelens_core.cache.traces import Refined, refined_traces
from tracelens_core.engine.context import Context
from tracelens_core.engine.report import Report
from tracelens_core.engine.selection import NothingSelected
from tracelens_core.engine.tables import STEADY
from tracelens_core.ranks.discovery import Candidate
from tracelens_core.ranks.worker import Task, run_all
from tracelens_core.reading.containers import zstd
from tracelens_core.reading.source import Progress, Source

T = TypeVar("T")


class KeptTable:
    """A rank's table. From a worker it arrives compressed, and stays so until it is joined, since
    a thousand ranks' tables would otherwise be in memory twice.
    """

    def __init__(self, content: pd.DataFrame | bytes) -> None:
        self._content = content

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        if isinstance(self._content, bytes):
            return KeptTable, (self._content,)
        return KeptTable, (zstd.compress(pickle.dumps(self._content), level=1),)

    def frame(self) -> pd.DataFrame:
        content = self._content
        return pickle.loads(zstd.decompress(content)) if isinstance(content, bytes) else content


@attrs.frozen
class Part:
    """What is kept of one trace."""

    candidate: Candidate
    index: int  # among the traces of its file
    header_rank: int | None
    world_size: int | None
    origin_ns: int
    window: tuple[int, int]  # on the profiler's clock
    selected: tuple[int, int]  # the part of it that the tables cover
    devices: tuple[int, ...]
    tables: Mapping[str, KeptTable | NotApplicable]
    identity: str
    steps: tuple[int, ...]  # their numbers
    left_out: frozenset[int]  # those that are not steady
    refusal: str | None  # why the selection matches nothing in it


def traces_of(pipeline: Context, candidate: Candidate) -> Iterator[Refined]:
    source = Source(candidate.path, pipeline.options(RunOptions), name=candidate.name)
    return refined_traces(pipeline, source, candidate.path_rank)


def report_of(pipeline: Context, trace: Refined, name: str, odd_steps: frozenset[int]) -> Report:
    report = pipeline._report(trace.trace, trace.tree, name)
    report._odd_steps = odd_steps
    return report


def reduce(
    pipeline: Context,
    candidate: Candidate,
    traces: Iterable[Refined],
    tables: Sequence[str],
    odd_steps: frozenset[int] = frozenset(),
) -> list[Part]:
    """Build the named tables of each trace, and let go of everything else."""
    return [_part(pipeline, candidate, n, one, tables, odd_steps) for n, one in enumerate(traces)]


def ask_each(
    pipeline: Context,
    candidate: Candidate,
    _: object,
    ask: Callable[[Report], T],
    odd_steps: frozenset[int],
) -> list[T]:
    traces = traces_of(pipeline, candidate)
    return [ask(report_of(pipeline, one, candidate.name, odd_steps)) for one in traces]


def _reduce_file(
    pipeline: Context,
    candidate: Candidate,
    _: object,
    tables: Sequence[str],
    odd_steps: frozenset[int],
) -> list[Part]:
    return reduce(pipeline, candidate, traces_of(pipeline, candidate), tables, odd_steps)


def _table(report: Report, name: str) -> pd.DataFrame:
    return report.steady[name.removeprefix(STEADY)] if name.startswith(STEADY) else report[name]


def _part(
    pipeline: Context,
    candidate: Candidate,
    index: int,
    refined: Refined,
    tables: Sequence[str],
    odd_steps: frozenset[int],
) -> Part:
    built: dict[str, KeptTable | NotApplicable] = {}
    refusal, loaded = None, refined.trace
    steps, left_out = list[int](), list[int]()
    try:
        report = report_of(pipeline, refined, candidate.name, odd_steps)
    except NothingSelected as error:
        refusal, window, recorded = str(error), loaded.window, loaded.window
    else:
        report._scopes = {"trace"}
        for name in sorted(tables, key=lambda name: name == "diagnostics"):
            try:
                built[name] = KeptTable(_table(report, name))
            except NotApplicable as reason:
                built[name] = NotApplicable(reason.reason, reason.remedy)  # without its frames
        window, recorded = report.trace.window, report._recorded_window
        number = report.steps.number
        steps, left_out = number.tolist(), number[~report.steps.steady].tolist()
        report.release()
    origin = loaded.origin_ns
    return Part(
        candidate=candidate,
        index=index,
        header_rank=refined.header_rank,
        world_size=loaded.world_size,
        origin_ns=origin,
        window=(origin + recorded[0], origin + recorded[1]),
        selected=(origin + window[0], origin + window[1]),
        devices=tuple(np.unique(loaded.device[loaded.on_device]).tolist()),
        tables=built,
        identity=loaded.identity,
        steps=tuple(steps),
        left_out=frozenset(left_out),
        refusal=refusal,
    )


def analyse_all(
    pipeline: Context,
    candidates: Sequence[Candidate],
    tables: Sequence[str],
    progress: Progress | None = None,
) -> dict[Candidate, list[Part] | InputError]:
    """Each candidate's parts or refusal, in their order."""
    task = partial(_reduce_file, tables=tables, odd_steps=frozenset())
    done = dict(run_all(pipeline, task, candidates, progress))
    return {candidate: done[candidate] for candidate in candidates}


def odd_steps_of(parts: Collection[Part]) -> frozenset[int]:
    """The steps that half of the ranks or more leave out. Ranks move in step, so one that keeps
    such a step has only fallen on the other side of a threshold.
    """
    if len(recorded := {part.steps for part in parts}) > 1:
        return frozenset()
    votes = Counter(step for part in parts for step in part.left_out)
    odd = frozenset(step for step, count in votes.items() if 2 * count >= len(parts))
    return odd if odd < set(recorded.pop()) else frozenset()


def run_on_ranks(pipeline: Context, parts: Mapping[int, Part], task: Task[list[T]]) -> dict[int, T]:
    """Read these ranks' files again. `task` gives an answer for each trace of a file."""
    candidates = list(dict.fromkeys(part.candidate for part in parts.values()))
    answers = {}
    for candidate, outcome in run_all(pipeline, task, candidates, None):
        if isinstance(outcome, InputError):
            raise outcome
        answers[candidate] = outcome
    return {rank: answers[part.candidate][part.index] for rank, part in parts.items()}


def read_again(
    pipeline: Context, parts: Mapping[int, Part], tables: Sequence[str], odd_steps: frozenset[int]
) -> dict[int, Part]:
    """These ranks, with these tables."""
    return run_on_ranks(pipeline, parts, partial(_reduce_file, tables=tables, odd_steps=odd_steps))
