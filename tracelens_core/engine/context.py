"""The Context: chosen plugins and options, and all that a table may ask of them."""

from __future__ import annotations

import fnmatch
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias, TypeVar, cast
from weakref import WeakKeyDictionary

import attrs

from tracelens_core.arrays import Ints
from tracelens_core.base import codes
from tracelens_core.base.bundled import BUILT_IN
from tracelens_core.base.errors import InputError, PluginError, suggestion
from tracelens_core.base.options import OF_THE_RUN, RunOptions
from tracelens_core.declarations import Headline, KernelInfo, Loader, Section, Table
from tracelens_core.engine.answers import expect
from tracelens_core.engine.archs import named_arch
from tracelens_core.engine.config import instantiate, option_classes, read_config
from tracelens_core.engine.cropping import Subject
from tracelens_core.engine.fixed_report import FixedReport
from tracelens_core.engine.plugins import Plugins
from tracelens_core.engine.report import Report
from tracelens_core.engine.selection import Selection, described
from tracelens_core.engine.steps import Steps, steps_of
from tracelens_core.engine.tables import ALWAYS, RANKS
from tracelens_core.model.arch import Arch
from tracelens_core.model.op_call import Cost, OpCall
from tracelens_core.model.trace import Device, Trace
from tracelens_core.model.tree import Tree, tree_order
from tracelens_core.reading.formats import unclaimed
from tracelens_core.reading.source import Source

if TYPE_CHECKING:
    from tracelens_core.pipeline import Pipeline

T = TypeVar("T")
PathLike: TypeAlias = str | os.PathLike[str]


class Context:
    """The lower half of a Pipeline, which is the only kind of Context that is ever made."""

    def __init__(
        self, plugins: Iterable[object] = (), config: PathLike | None = None, **options: Any
    ) -> None:
        chosen: list[Any] = plugins.split(",") if isinstance(plugins, str) else list(plugins)
        self._objects = [plugin for plugin in chosen if not isinstance(plugin, str)]
        if names := [plugin.strip() for plugin in chosen if isinstance(plugin, str) and plugin]:
            options["plugins"] = names
        self._plugins = Plugins(self._objects)
        classes = option_classes(self._plugins)
        self._settings = (read_config(Path(config), classes) if config else {}) | options
        self._options = instantiate([cls for _, cls in classes], self._settings)
        if selected := self.options(RunOptions).plugins:
            self._plugins.select(selected)
        Selection.of(self.options(RunOptions))  # a misspelt one is refused before the long read
        self._steps: WeakKeyDictionary[Trace, Steps] = WeakKeyDictionary()
        self._kernels: dict[tuple[str, str | None], KernelInfo] = {}

    @classmethod
    def _of(cls, objects: Sequence[object], settings: dict[str, Any]) -> Self:
        """From another pipeline's plugin objects and settings, which name the installed ones."""
        options = dict(settings)
        names = options.pop("plugins", ())
        return cls([*objects, *(names.split(",") if isinstance(names, str) else names)], **options)

    @property
    def _whole(self) -> Pipeline:
        return cast("Pipeline", self)

    @property
    def failures(self) -> list[PluginError]:
        """The plugins that have failed so far. A command that has any exits with 3."""
        return self._plugins.failures

    def uses(self, plugin: str) -> bool:
        """Whether a plugin is installed and selected."""
        return self._plugins.is_active(plugin)

    def changed(self, **options: Any) -> Self:
        """A pipeline with these options in place of this one's. Its failures count here too."""
        other = self._of(self._objects, self._settings | options)
        for failure in other.failures:
            self._plugins.record(failure)
        other._plugins.failures = self.failures
        return other

    def _flags(self) -> list[str]:
        """The settings that bear on results, as a command line gives them."""
        flags = []
        for instance in self._options.values():
            for field in attrs.fields(type(instance)):
                value, flag = getattr(instance, field.name), field.name.replace("_", "-")
                is_flag = field.metadata.get("flag", True) and field.name not in OF_THE_RUN
                if is_flag and value != getattr(type(instance)(), field.name):
                    text = ",".join(map(str, value)) if isinstance(value, tuple) else value
                    switch = f"--{'' if value else 'no-'}{flag}"
                    flags.append(switch if isinstance(value, bool) else f"--{flag}={text}")
        return flags

    def options(self, kind: type[T]) -> T:
        """The values for an options class that a plugin gave to the `options` hook."""
        instance: T = self._options[kind]
        return instance

    def saved_report(self, path: PathLike) -> Report | None:
        """The report that a sink can read at this path; None if it is something else."""
        for plugin, sink in self._plugins.collect("sinks", pipeline=self):
            with self._plugins.wrap_errors(plugin, f"read {path}"):
                if sink.read and Path(path).exists() and (tables := sink.read(Path(path))):
                    if selection := described(self.options(RunOptions)):
                        raise InputError(
                            f"{path}: a saved report has no events, so it cannot be narrowed to "
                            f"{selection}. Give the trace."
                        )
                    return FixedReport(self._whole, os.fspath(path), tables)
        return None

    @cached_property
    def _loaders(self) -> list[tuple[str, Loader]]:
        return self._plugins.collect("loaders", pipeline=self)

    def _loader_for(self, source: Source) -> tuple[str, Loader] | None:
        for plugin, loader in self._loaders:
            with self._plugins.record_errors(plugin, "examine the input"):
                if loader.claims(source):
                    return plugin, loader
        return None

    def load(self, source: Source) -> Iterator[Trace]:
        """The traces in a source, one at a time, as their loader gives them."""
        if not (claim := self._loader_for(source)):
            raise unclaimed(source, self._plugins.why_unusable)
        count = 0
        with self._plugins.wrap_errors(claim[0], f"read {source.name}"):
            for count, trace in enumerate(claim[1].load(source), 1):  # noqa: B007
                for entry in source.diagnostics:
                    expect(trace, Trace).diagnostics.add(entry)
                yield attrs.evolve(expect(trace, Trace), path=source.path)
        if not count:
            raise source.refuse("it holds no events", "Check that the profiler was active.")

    def build_tree(self, trace: Trace) -> tuple[Trace, Tree]:
        """The trace in tree order, with its tree; for companion traces that a refiner loads."""
        order, tree = self._tree_order(trace)
        return trace.take(order), tree

    def _tree_order(self, trace: Trace) -> tuple[Ints, Tree]:
        for plugin, parent in self._plugins.answers("build_tree", trace=trace, pipeline=self):
            with self._plugins.record_errors(plugin, "build the tree"):
                return tree_order(trace, parent)
        raise self._plugins.failures[-1]

    def report(self, trace: Trace, name: str) -> Report:
        """Build the tree, run the refiners, and give the lazy report."""
        return self._report(*self._refined(trace), name)

    def _refined(self, trace: Trace) -> tuple[Trace, Tree]:
        order, tree = self._tree_order(trace)
        # Taken apart first, so that each column is freed as soon as it has been reordered.
        fields, columns = attrs.asdict(trace, recurse=False), list(trace._columns())
        del trace
        for name in columns:
            fields[name] = fields[name][order]
        fields["labels"] = {name: label[order] for name, label in fields["labels"].items()}
        trace = Trace(**fields)
        del order, fields
        refiners = self._plugins.collect("refiners", pipeline=self)
        for plugin, refiner in sorted(refiners, key=lambda pair: pair[1].order):
            with self._plugins.optional(plugin, f"run the refiner {refiner.name}"):
                refined, new_tree = refiner.refine(trace, tree)
                trace, tree = expect(refined, Trace), expect(new_tree, Tree)
        return trace, tree

    def _report(self, trace: Trace, tree: Tree, name: str) -> Report:
        options = self.options(RunOptions)
        report = Report(self._whole, name, trace.diagnostics, (trace, tree))
        if any(selection := Selection.of(options)):
            whole = Subject(trace, tree, report._found_steps)
            part, within = selection.applied(whole, name)
            if part is not whole or within is not None:
                before, report = report, report._narrowed(part, within)
                report._before = before
                message = f"The tables cover only: {described(options)}."
                codes.SELECTION.record(report.diagnostics, message)
        return report

    def steps(self, trace: Trace, tree: Tree) -> Steps:
        """The steps of a trace, for refiners. A table has `report.steps`."""
        if trace not in self._steps:
            self._steps[trace] = self._find_steps(trace, tree)
        return self._steps[trace]

    def _find_steps(self, trace: Trace, tree: Tree) -> Steps:
        for plugin, marks in self._plugins.answers("steps", trace=trace, tree=tree, pipeline=self):
            with self._plugins.record_errors(plugin, "find the steps"):
                return steps_of(trace, tree, marks)
        return steps_of(trace, tree, None)

    def collect(self, hook: str, **arguments: object) -> list[tuple[str, Any]]:
        """Ask a hook that a plugin added, named without `tracelens_`. Gives the items of every
        answer, each beside its plugin's name. A plugin that fails is named, and passed over.
        """
        return self._plugins.collect(hook, pipeline=self, **arguments)

    def on_behalf_of(self, plugin: str, task: str) -> AbstractContextManager[None]:
        """A block that calls what a plugin gave. If it raises, it ends, and the plugin is named."""
        return self._plugins.optional(plugin, task)

    @cached_property
    def tables(self) -> dict[str, tuple[str, Table]]:
        """Every declared table and its plugin, the built-in ones first."""
        declared = self._plugins.collect("analysers", pipeline=self)
        best = {table.name: (plugin, table) for plugin, table in reversed(declared)}
        order = sorted(declared, key=lambda pair: pair[0] != BUILT_IN)
        always = {table.name: (BUILT_IN, table) for table in (*ALWAYS, RANKS)}
        return always | {t.name: best[t.name] for _, t in order if t.name not in always}

    @cached_property
    def _selected(self) -> list[str]:
        """The tables to write, by `--tables`."""
        usual = [name for name, (_, table) in self.tables.items() if not table.on_request]
        names = {table.name for table in ALWAYS}
        for pattern in self.options(RunOptions).tables or ["default"]:
            matches = usual if pattern == "default" else fnmatch.filter(self.tables, pattern)
            if not matches:
                raise InputError(
                    f"No table is named {pattern!r}. {suggestion(pattern, self.tables)}"
                )
            names.update(matches)
        return [name for name in self.tables if name in names]

    @cached_property
    def _summary_parts(self) -> list[tuple[str, Headline | Section]]:
        parts = self._plugins.collect("summary", pipeline=self)
        return sorted(parts, key=lambda pair: pair[0] != BUILT_IN)

    @cached_property
    def archs(self) -> list[Arch]:
        found = self._plugins.collect("archs", pipeline=self)
        return [
            attrs.evolve(arch, matches=partial(self._matches, plugin, arch))
            if arch.matches
            else arch
            for plugin, arch in found
        ]

    def _matches(self, plugin: str, arch: Arch, device: Device) -> bool | None:
        with self._plugins.record_errors(plugin, f"match a device with {arch.name}"):
            return arch.matches and arch.matches(device)
        return None

    @cached_property
    def arch(self) -> Arch | None:
        """The spec that `--arch` names."""
        name = self.options(RunOptions).arch
        return named_arch(name, self.archs) if name else None

    @cached_property
    def _target(self) -> Arch | None:
        """The spec that `--target` names. Peaks given by flag are those of the trace's device."""
        name = self.options(RunOptions).target
        return self.changed(arch=name, tflops=None, bandwidth=None).arch if name else None

    def perf_model(self, call: OpCall) -> Cost | None:
        cost: Cost | None = self._plugins.first("perf_model", call=call, pipeline=self)
        return cost

    def classify_op(self, name: str) -> str | None:
        category: str | None = self._plugins.first("classify_op", name=name, pipeline=self)
        return category

    def classify_kernel(self, name: str, parent_op: str | None = None) -> KernelInfo:
        if (name, parent_op) not in self._kernels:
            fields: dict[str, Any] = {}
            asked = {"name": name, "parent_op": parent_op, "pipeline": self}
            for _, info in self._plugins.answers("classify_kernel", **asked):
                known = attrs.asdict(info, recurse=False, filter=lambda _, v: v is not None)
                fields = known | fields
            self._kernels[name, parent_op] = KernelInfo(**fields)
        return self._kernels[name, parent_op]
