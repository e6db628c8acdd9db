"""What is kept of each trace of a run: only small tables."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import attrs
import numpy as np
import pandas as pd

from tracelens_core.base.errors import InputError, NotApplicable
from tracelens_core.engine.context import Context
from tracelens_core.model.trace import Trace
from tracelens_core.ranks.discovery import Candidate
from tracelens_core.ranks.worker import run_all
from tracelens_core.reading.source import Progress


@attrs.frozen
class Part:
    """What is kept of one trace."""

    candidate: Candidate
    index: int  # among the traces of its file
    header_rank: int | None
    world_size: int | None
    origin_ns: int
    window: tuple[int, int]  # on the profiler's clock
    devices: tuple[int, ...]
    tables: Mapping[str, pd.DataFrame | NotApplicable]
    identity: str


def placed(trace: Trace, candidate: Candidate) -> Trace:
    """The trace with the rank in its file's name, unless it states one."""
    return attrs.evolve(trace, rank=candidate.path_rank) if trace.rank is None else trace


def reduce(
    pipeline: Context, candidate: Candidate, traces: Iterable[Trace], tables: Sequence[str]
) -> list[Part]:
    """Build the named tables of each trace, and let go of everything else."""
    parts = []
    for index, loaded in enumerate(traces):
        rank = loaded.rank
        report = pipeline.report(placed(loaded, candidate), candidate.name)
        report._scopes = {"trace"}
        built: dict[str, pd.DataFrame | NotApplicable] = {}
        for name in sorted(tables, key=lambda name: name == "diagnostics"):
            try:
                built[name] = report[name]
            except NotApplicable as reason:
                built[name] = NotApplicable(reason.reason, reason.remedy)  # without its frames
        trace = report.trace
        start, end = (trace.origin_ns + time for time in trace.window)
        devices = tuple(np.unique(trace.device[trace.on_device]).tolist())
        size, origin = trace.world_size, trace.origin_ns
        parts.append(
            Part(candidate, index, rank, size, origin, (start, end), devices, built, trace.identity)
        )
        report.release()
    return parts


def analyse_all(
    pipeline: Context,
    candidates: Sequence[Candidate],
    tables: Sequence[str],
    progress: Progress | None = None,
) -> dict[Candidate, list[Part] | InputError]:
    """Each candidate's parts or refusal, in their order."""
    done = dict(run_all(pipeline, partial(reduce, tables=tables), candidates, progress))
    return {candidate: done[candidate] for candidate in candidates}
