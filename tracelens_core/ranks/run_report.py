"""The Report of a run of several ranks, and the way from inputs to it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import TypeVar

import attrs
import pandas as pd

from tracelens_core.base import codes
from tracelens_core.base.diagnostics import Diagnostics
from tracelens_core.base.errors import InputError, NotApplicable
from tracelens_core.base.options import RunOptions
from tracelens_core.cache.traces import refined_traces
from tracelens_core.declarations import Section, Table
from tracelens_core.engine.context import Context
from tracelens_core.engine.report import Report
from tracelens_core.engine.selection import NothingSelected
from tracelens_core.engine.tables import ALWAYS, RANKS, STEADY
from tracelens_core.op_columns import RANK
from tracelens_core.ranks.captures import choose
from tracelens_core.ranks.discovery import Candidate, find
from tracelens_core.ranks.examining import examined, files_below
from tracelens_core.ranks.parts import (
    KeptTable,
    Part,
    analyse_all,
    ask_each,
    odd_steps_of,
    read_again,
    reduce,
    report_of,
    run_on_ranks,
    traces_of,
)
from tracelens_core.reading.source import Progress, Source
from tracelens_core.text import listing

T = TypeVar("T")
_ALWAYS = [table.name for table in ALWAYS]


class RunReport(Report):
    """Per-trace tables are joined with a `rank` column. Run-level rows leave it blank."""

    scope = "run"

    def __init__(
        self,
        pipeline: Context,
        name: str,
        diagnostics: Diagnostics,
        parts: dict[int, Part],
        odd_steps: frozenset[int],
    ) -> None:
        super().__init__(pipeline._whole, name, diagnostics)
        self.parts, self._odd_steps = parts, odd_steps
        rows = [
            (n, part.candidate.name, part.origin_ns, *part.selected) for n, part in parts.items()
        ]
        self._built[RANKS.name] = pd.DataFrame(rows, columns=[c.name for c in RANKS.columns])

    def declaration(self, name: str) -> Table:
        table = super().declaration(name)
        if table.scope != "trace" or RANK in table.columns:
            return table
        # A table may have a `rank` of its own, in another sense.
        clash = any(column.name == RANK.name for column in table.columns)
        column = attrs.evolve(RANK, name="trace_rank") if clash else RANK
        return attrs.evolve(table, columns=(*table.columns, column))

    def _build(self, table: Table) -> pd.DataFrame:
        # Ranks leave out different stretches, so what joins them is made from whole recordings.
        if self._whole is not None and (
            table.scope != "trace" or table.steady or table.name in _ALWAYS
        ):
            return self._whole[table.name]
        if table.scope != "trace":
            return super()._build(table)
        key = table.name if self._whole is None else STEADY + table.name
        if key not in next(iter(self.parts.values())).tables:
            self._fetch(key)
        found = {rank: part.tables[key] for rank, part in self.parts.items()}
        frames = {rank: kept.frame() for rank, kept in found.items() if isinstance(kept, KeptTable)}
        if not frames:
            raise next(why for why in found.values() if isinstance(why, NotApplicable))
        pieces: list[tuple[int | None, pd.DataFrame]] = list(frames.items())
        if table.name in _ALWAYS:
            pieces.insert(0, (None, super()._build(table)))
        filled = [frame for _, frame in pieces if len(frame)] or [pieces[0][1]]
        joined = pd.concat(filled, ignore_index=True)
        ranks = pd.array(
            [rank for rank, _ in pieces], "Int64" if table.name in _ALWAYS else "int64"
        )
        name = "trace_rank" if table.columns[-1].name == "trace_rank" else RANK.name
        return joined.assign(**{name: ranks.repeat([len(frame) for _, frame in pieces])})

    def rank(self, number: int) -> Report:
        if number not in self.parts:
            raise InputError(
                f"{self.name}: no trace has rank {number}. The ranks are "
                f"{listing(list(self.parts))}."
            )
        return _own_report(self.pipeline, self.parts[number], self._odd_steps)

    def _of_each_rank(self, ask: Callable[[Report], T]) -> dict[int, T]:
        """Read the traces again, in workers. `ask` and its answers must pickle."""
        task = partial(ask_each, ask=ask, odd_steps=self._odd_steps)
        return run_on_ranks(self.pipeline, self.parts, task)

    def _steady_part(self) -> Report:
        return RunReport(self.pipeline, self.name, Diagnostics(), self.parts, self._odd_steps)

    def _fetch(self, name: str) -> None:
        """Read the traces again, for a table that was not foreseen."""
        have = next(iter(self.parts.values())).tables
        wanted = [
            n for n in _per_trace(self.pipeline, [name, *self.pipeline._selected]) if n not in have
        ]
        for rank, more in read_again(self.pipeline, self.parts, wanted, self._odd_steps).items():
            part = self.parts[rank]
            self.parts[rank] = attrs.evolve(part, tables={**more.tables, **part.tables})


def _per_trace(pipeline: Context, names: Iterable[str]) -> list[str]:
    """The per-trace tables among these, and among what the run-level ones need."""
    pending, seen = list(names), dict[str, Table]()
    while pending:
        key = pending.pop(0)
        if (name := key.removeprefix(STEADY)) not in pipeline.tables:
            continue
        table = pipeline.tables[name][1]
        if table.scope == "run" or table.steady or name in _ALWAYS:
            key = name
        if key not in seen:
            seen[key] = table
            prefix = key.removesuffix(name) if table.scope == "trace" else ""
            pending += [prefix + needed for needed in table.needs]
    return [key for key, table in seen.items() if table.scope == "trace"]


def _first_pass(pipeline: Context, tables: Collection[str] | None) -> list[str]:
    needs = [
        STEADY * isinstance(part, Section) + name
        for _, part in pipeline._summary_parts
        if part.scope != "trace"
        for name in part.needs
    ]
    asked = pipeline._selected if tables is None else tables
    return _per_trace(pipeline, [*_ALWAYS, "devices", *needs, *asked])


def analyse_source(pipeline: Context, source: Source, tables: Collection[str] | None) -> Report:
    """The report of one input that a loader claims. It may hold several processes."""
    candidate = Candidate.at(source.path, source.name)
    traces = refined_traces(pipeline, source, candidate.path_rank)
    if (first := next(traces)).is_last:
        return pipeline._report(first.trace, first.tree, candidate.name)
    everything = itertools.chain([first], traces)
    parts = reduce(pipeline, candidate, everything, _first_pass(pipeline, tables))
    return _of_parts(pipeline, source.name, parts, Diagnostics(), all_named=True)


def analyse_many(
    pipeline: Context,
    inputs: Sequence[str],
    tables: Collection[str] | None,
    progress: Progress | None,
) -> Report:
    notes = Diagnostics()
    name = inputs[0] if len(inputs) == 1 else f"{len(inputs)} inputs"
    try:
        candidates = find(pipeline, inputs, notes)
    except InputError:
        if (report := examined(pipeline, files_below(pipeline, inputs), name)) is None:
            raise
        return report
    if len(candidates) == 1:
        only = candidates[0]
        source = Source(only.path, pipeline.options(RunOptions), progress, only.name)
        report = analyse_source(pipeline, source, tables)
        for note in notes:
            report.diagnostics.add(note)
        return report
    outcomes = analyse_all(pipeline, candidates, _first_pass(pipeline, tables), progress)
    refusals = [outcome for outcome in outcomes.values() if isinstance(outcome, InputError)]
    if len(refusals) == len(outcomes):
        raise refusals[0]
    for refusal in refusals:
        codes.UNREADABLE_TRACE.record(notes, f"Skipped {refusal}")
    parts = [part for outcome in outcomes.values() if isinstance(outcome, list) for part in outcome]
    return _of_parts(pipeline, name, parts, notes, all_named=len(inputs) >= len(candidates))


def _of_parts(
    pipeline: Context, name: str, parts: list[Part], notes: Diagnostics, *, all_named: bool
) -> Report:
    ranks = choose(parts, notes, all_named=all_named)
    if refusals := {rank: part.refusal for rank, part in ranks.items() if part.refusal}:
        first = next(iter(refusals.values()))
        if len(refusals) == len(ranks):
            raise NothingSelected(first)
        message = f"The selection matches nothing on ranks {listing(list(refusals))}. {first}"
        codes.NOTHING_SELECTED.record(notes, message, len(refusals))
        ranks = {rank: part for rank, part in ranks.items() if rank not in refusals}
    if len(ranks) > 1:
        odd_steps = odd_steps_of(ranks.values())
        keeping = {rank: part for rank, part in ranks.items() if odd_steps - part.left_out}
        tables = list(next(iter(ranks.values())).tables)
        ranks |= read_again(pipeline, keeping, tables, odd_steps)
        return RunReport(pipeline, name, notes, ranks, odd_steps)
    # With one trace left, the user should get its full report, tree and all.
    (part,) = ranks.values()
    report = _own_report(pipeline, part, frozenset())
    for note in notes:
        report.diagnostics.add(note)
    return report


def _own_report(pipeline: Context, part: Part, odd_steps: frozenset[int]) -> Report:
    again = next(itertools.islice(traces_of(pipeline, part.candidate), part.index, None))
    return report_of(pipeline, again, part.candidate.name, odd_steps)
