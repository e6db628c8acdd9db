"""What is kept of each trace of a run: only small tables."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TypeVar

import attrs
import numpy as np
import pandas as pd

from tracelens_core.base.errors import InputError, NotApplicable
from tracelens_core.engine.context import Context
from tracelens_core.engine.report import Report
from tracelens_core.engine.selection import NothingSelected
from tracelens_core.engine.tables import STEADY
from tracelens_core.model.trace import Trace
from tracelens_core.ranks.discovery import Candidate
from tracelens_core.ranks.worker import run_all
from tracelens_core.reading.source import Progress

T = TypeVar("T")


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
    tables: Mapping[str, pd.DataFrame | NotApplicable]
    identity: str
    refusal: str | None  # why the selection matches nothing in it


def placed(trace: Trace, candidate: Candidate) -> Trace:
    """The trace with the rank in its file's name, unless it states one."""
    return attrs.evolve(trace, rank=candidate.path_rank) if trace.rank is None else trace


def reduce(
    pipeline: Context, candidate: Candidate, traces: Iterable[Trace], tables: Sequence[str]
) -> list[Part]:
    """Build the named tables of each trace, and let go of everything else."""
    return [_part(pipeline, candidate, index, trace, tables) for index, trace in enumerate(traces)]


def ask_each(
    pipeline: Context, candidate: Candidate, traces: Iterable[Trace], ask: Callable[[Report], T]
) -> list[T]:
    return [ask(pipeline.report(placed(trace, candidate), candidate.name)) for trace in traces]


def _table(report: Report, name: str) -> pd.DataFrame:
    return report.steady[name.removeprefix(STEADY)] if name.startswith(STEADY) else report[name]


def _part(
    pipeline: Context, candidate: Candidate, index: int, loaded: Trace, tables: Sequence[str]
) -> Part:
    built: dict[str, pd.DataFrame | NotApplicable] = {}
    refusal = None
    try:
        report = pipeline.report(placed(loaded, candidate), candidate.name)
    except NothingSelected as error:
        refusal, window, recorded = str(error), loaded.window, loaded.window
    else:
        report._scopes = {"trace"}
        for name in sorted(tables, key=lambda name: name == "diagnostics"):
            try:
                built[name] = _table(report, name)
            except NotApplicable as reason:
                built[name] = NotApplicable(reason.reason, reason.remedy)  # without its frames
        window, recorded = report.trace.window, report._recorded_window
        report.release()
    origin = loaded.origin_ns
    return Part(
        candidate=candidate,
        index=index,
        header_rank=loaded.rank,
        world_size=loaded.world_size,
        origin_ns=origin,
        window=(origin + recorded[0], origin + recorded[1]),
        selected=(origin + window[0], origin + window[1]),
        devices=tuple(np.unique(loaded.device[loaded.on_device]).tolist()),
        tables=built,
        identity=loaded.identity,
        refusal=refusal,
    )


def analyse_all(
    pipeline: Context,
    candidates: Sequence[Candidate],
    tables: Sequence[str],
    progress: Progress | None = None,
) -> dict[Candidate, list[Part] | InputError]:
    """Each candidate's parts or refusal, in their order."""
    done = dict(run_all(pipeline, partial(reduce, tables=tables), candidates, progress))
    return {candidate: done[candidate] for candidate in candidates}
