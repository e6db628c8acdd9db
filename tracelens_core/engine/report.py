"""The Report: a lazy, cached mapping from table name to DataFrame."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import attrs
import numpy as np
import pandas as pd

from tracelens_core.arrays import Floats, Mask
from tracelens_core.base import codes
from tracelens_core.base.diagnostics import Diagnostic, Diagnostics
from tracelens_core.base.errors import NotApplicable, PluginError, suggestion
from tracelens_core.base.options import RunOptions
from tracelens_core.declarations import Headline, Metric, Scope, Section, Table
from tracelens_core.engine.answers import expect
from tracelens_core.engine.archs import arch_of
from tracelens_core.engine.cropping import Subject
from tracelens_core.engine.events import joined_events
from tracelens_core.engine.shared_tables import SHARED
from tracelens_core.engine.steady import Steadiness
from tracelens_core.engine.steps import Steps
from tracelens_core.engine.tables import left_out_message
from tracelens_core.engine.work import Work
from tracelens_core.model.arch import Arch
from tracelens_core.model.evidence import Evidence
from tracelens_core.model.trace import Trace
from tracelens_core.model.tree import Tree

if TYPE_CHECKING:
    from tracelens_core.pipeline import Pipeline

T = TypeVar("T")


class Report(Mapping[str, pd.DataFrame]):
    """Any declared table can be asked for; iteration gives the selected ones that apply.

    `report["diagnostics"]` is made anew each time, and covers the tables built so far.
    """

    pipeline: Pipeline
    name: str
    diagnostics: Diagnostics
    scope: Scope = "trace"

    def __init__(
        self,
        pipeline: Pipeline,
        name: str,
        diagnostics: Diagnostics,
        subject: tuple[Trace, Tree] | None = None,
    ) -> None:
        self.pipeline, self.name, self.diagnostics = pipeline, name, diagnostics
        self._scopes = {self.scope, "any"}  # of the headlines and sections that it answers for
        self._subject = subject
        self._built: dict[str, pd.DataFrame] = {}
        self._left_out: dict[str, NotApplicable] = {}
        self._building: list[str] = []
        self._shared: dict[object, Any] = {}
        self._is_narrowed = self._has_looked = False
        self._steady: Report | None = None
        self._whole: Report | None = None
        self._before: Report | None = None
        self._within: Mask | None = None
        self._odd_steps: frozenset[int] = frozenset()  # those that most ranks of its job leave out
        self._recorded_window = subject[0].window if subject else (0, 0)

    def _narrowed(self, part: Subject, within: Mask | None) -> Report:
        report = Report(self.pipeline, self.name, part.trace.diagnostics, (part.trace, part.tree))
        report._found_steps, report._within, report._is_narrowed = part.steps, within, True
        report._recorded_window, report._scopes = self._recorded_window, self._scopes
        return report

    @property
    def trace(self) -> Trace:
        return self._one_trace()[0]

    @property
    def tree(self) -> Tree:
        return self._one_trace()[1]

    @cached_property
    def steps(self) -> Steps:
        if self._whole is not None:
            return self._found_steps
        leaves_out = not self.pipeline.options(RunOptions).all_steps
        steady = self._steadiness.steady
        return attrs.evolve(self._found_steps, _steady=steady if leaves_out else steady | True)

    @cached_property
    def _found_steps(self) -> Steps:
        return self.pipeline.steps(self.trace, self.tree)

    @cached_property
    def _steadiness(self) -> Steadiness:
        return Steadiness.of(Subject(self.trace, self.tree, self._found_steps), self._odd_steps)

    @property
    def steady(self) -> Report:
        """The report of the steady part, without warm-up and one-off stalls. Conclusions and the
        screen come from it. It is this report where nothing is left out, and with `--all-steps`.
        """
        if self._whole is not None or self.pipeline.options(RunOptions).all_steps:
            return self
        if not self._has_looked:
            self._steady, self._has_looked = self._steady_part(), True
            if self._steady is not None:
                self._steady._whole = self
        return self if self._steady is None else self._steady

    def _steady_part(self) -> Report | None:
        if self._subject is None:
            return None
        whole = Subject(self.trace, self.tree, self._found_steps)
        if (part := self._steadiness.part(whole)) is whole:
            return None
        # With counters of its own, or what both reports notice would count twice.
        part = part._replace(trace=attrs.evolve(part.trace, diagnostics=Diagnostics()))
        rows = None if self._within is None else self.trace.rows_of(part.trace.uid)
        return self._narrowed(part, None if rows is None else self.within[rows])

    @property
    def _recorded(self) -> Report:
        """The report of which this is the steady part; else this one."""
        return self if self._whole is None else self._whole

    @property
    def _unselected(self) -> Report:
        """The report of the whole recording, whatever was selected or left out."""
        before = self._recorded._before
        return self._recorded if before is None else before

    @property
    def within(self) -> Mask:
        """The rows of the trace that time is attributed to: all, unless `--within` names some."""
        return np.ones(len(self.trace), bool) if self._within is None else self._within

    @cached_property
    def work(self) -> Work:
        """The device events. Raises NotApplicable if there are none."""
        return Work(self.trace, self.tree, self.pipeline, self._within)

    @property
    def arch(self) -> Arch:
        """The spec that `--arch` names, else the device's. Raises NotApplicable with neither."""
        return self.cached(_arch)

    def predict(
        self,
        factors: Floats,
        *,
        causes: Mapping[str, float] | None = None,
        unblocked: Mask | None = None,
    ) -> float | None:
        """Ask the `predict` hook. None if no plugin can tell."""
        window_us: float | None = self.pipeline._plugins.first(
            "predict", report=self, factors=factors, causes=causes or {}, unblocked=unblocked
        )
        return window_us

    @property
    def events(self) -> pd.DataFrame:
        """A row per event, of every rank. docs/tasks/ask-further.md lists the columns."""
        return joined_events(self, None)

    def _evidence(self, about: str) -> Evidence | None:
        found: Evidence | None = self.pipeline._plugins.first("evidence", report=self, about=about)
        return found

    def rank(self, number: int) -> Report:
        """From a folder's report, that rank's own, with its trace. It is read again."""
        raise NotApplicable(
            "the input is no run of several ranks", "Give a folder with a trace per rank."
        )

    def _of_each_rank(self, ask: Callable[[Report], T]) -> dict[int, T]:
        return {self.trace.rank or 0: ask(self)}

    def cached(self, make: Callable[[Report], T]) -> T:
        """`make(report)`, computed once: for what several tables of a plugin share."""
        if make not in self._shared:
            try:
                self._shared[make] = make(self)
            except NotApplicable as reason:
                self._shared[make] = reason
        if isinstance(self._shared[make], NotApplicable):
            raise self._shared[make]
        value: T = self._shared[make]
        return value

    def release(self) -> None:
        """Free the trace now, rather than when the garbage collector finds the cycles."""
        if self._steady is not None:
            self._steady.release()
        self._subject = self._steady = self._before = None
        self._shared.clear()
        self._left_out.clear()
        vars(self).pop("work", None)

    def _one_trace(self) -> tuple[Trace, Tree]:
        if self._subject is None:
            raise NotApplicable("the input holds several traces", "Give one rank's file.")
        return self._subject

    def declaration(self, name: str) -> Table:
        """A table's description, and its columns' units."""
        if name not in self.pipeline.tables:
            raise NotApplicable(
                f"no table is named {name!r}", suggestion(name, self.pipeline.tables)
            )
        return self.pipeline.tables[name][1]

    def __getitem__(self, name: str) -> pd.DataFrame:
        table = self.declaration(name)
        if name == "diagnostics":
            return self._build(table)
        if name in self._building:
            raise RuntimeError(f"tables need each other: {' → '.join([*self._building, name])}")
        if name not in self._built and name not in self._left_out:
            self._building.append(name)
            try:
                with self.pipeline._plugins.wrap_errors(
                    self.pipeline.tables[name][0], f"build {name}"
                ):
                    self._built[name] = self._build(table)
            except NotApplicable as reason:
                self._left_out[name] = reason
            except PluginError as error:
                self.pipeline._plugins.record(error)
                self._left_out[name] = NotApplicable(f"plugin {error.plugin} failed")
                self._left_out[name].__cause__ = error
            finally:
                self._building.pop()
        if name in self._left_out:
            raise self._left_out[name]
        return self._built[name].copy(deep=False)

    def _build(self, table: Table) -> pd.DataFrame:
        if table.scope == "run" and self.scope == "trace":
            raise NotApplicable("it compares ranks", "Give a folder with a trace per rank.")
        if table.steady and self.steady is not self:
            return self.steady[table.name]
        frame = expect(table.build(self), pd.DataFrame)
        if table.name in SHARED:
            SHARED[table.name].check(frame)
        return frame

    def __iter__(self) -> Iterator[str]:
        names = [name for name in self.pipeline._selected if name != "diagnostics" and name in self]
        return iter([*names, "diagnostics"])

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return f"<Report of {self.name}>"

    def _repr_html_(self) -> str:
        from tracelens_core.engine.notebook import report_html

        return report_html(self)

    def _offered(self) -> list[str]:
        """The tables that iteration may give, as far as is known without building any."""
        usable = (n for n in self.pipeline._selected if n not in self._left_out)
        return [n for n in usable if self.scope == "run" or self.declaration(n).scope != "run"]

    def metrics(self) -> list[Metric]:
        """What the plugins' headlines give for this report."""
        found: list[Metric] = []
        for plugin, headline in self.pipeline._summary_parts:
            if isinstance(headline, Headline) and headline.scope in self._scopes:
                with self.pipeline._plugins.optional(plugin, "add to the summary"):
                    found += [expect(metric, Metric) for metric in headline.build(self)]
        return found

    def sections(self) -> list[tuple[Section, str | pd.DataFrame]]:
        """The sections of the screen that have something to show, from the top."""
        if self.steady is not self:
            return self.steady.sections()
        parts = self.pipeline._summary_parts
        own = [(n, p) for n, p in parts if isinstance(p, Section) and p.scope in self._scopes]
        built, replaced = {}, set[str]()

        def is_wanted(section: Section) -> bool:
            return replaced.isdisjoint((section.id, section.title))

        # Those that replace others go first, so that what they replace is never built.
        for plugin, section in sorted(own, key=lambda pair: not pair[1].replaces):
            with self.pipeline._plugins.optional(plugin, "add to the screen"):
                if is_wanted(section) and len(content := section.build(self)):
                    built[id(section)] = expect(content, str | pd.DataFrame)
                    replaced.update(section.replaces)
        found = [(s, built[id(s)]) for _, s in own if id(s) in built and is_wanted(s)]
        return sorted(found, key=lambda pair: pair[0].order)

    def notes(self) -> list[Diagnostic]:
        """The counters so far, with failed plugins and the tables that were left out."""
        notes = Diagnostics()
        for failure in self.pipeline.failures:
            codes.PLUGIN_FAILED.record(notes, f"{failure}")
        for entry in self.diagnostics:
            notes.add(entry)
        known = {entry.code for entry in self.diagnostics}
        for entry in self._steady.diagnostics if self._steady is not None else ():
            if entry.code not in known:
                notes.add(entry)
        by_reason: dict[tuple[str, str], list[str]] = {}
        for name, why in self._left_out.items():
            by_reason.setdefault((why.reason, why.remedy), []).append(name)
        for (reason, remedy), names in by_reason.items():
            message = left_out_message(reason, names)
            codes.TABLES_LEFT_OUT.record(notes, message, len(names), remedy=remedy)
        return list(notes)


def _arch(report: Report) -> Arch:
    return arch_of(report.trace, report.pipeline.archs, report.pipeline.arch)
