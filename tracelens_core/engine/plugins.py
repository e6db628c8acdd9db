"""Finding plugins, and calling them behind the one boundary that catches everything."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import attrs
import importlib_metadata
import pluggy

from tracelens_core.base.bundled import BUILT_IN, BUNDLED, install_hint
from tracelens_core.base.errors import InputError, NotApplicable, PluginError, suggestion
from tracelens_core.engine import hookspecs

# `--plugins` never turns these off.
_ALWAYS_ON = {"options", "sinks", "executors"}


@attrs.frozen
class Plugin:
    name: str
    version: str
    load: Callable[[], object]
    distribution: str = ""
    requirements: tuple[str, ...] = ()

    def requires(self, others: Iterable[Plugin]) -> list[str]:
        """The names of those that it depends on, without its extras."""
        from packaging.requirements import Requirement  # only `--plugins` pays for the import
        from packaging.utils import canonicalize_name

        needed = {
            canonicalize_name(one.name)
            for one in map(Requirement, self.requirements)
            if not one.marker or one.marker.evaluate({"extra": ""})
        }
        return [other.name for other in others if canonicalize_name(other.distribution) in needed]


@cache
def installed() -> list[Plugin]:
    """In the order in which they answer: third parties, bundled plugins, the built-in one."""
    found = [
        Plugin(
            point.name,
            point.dist.version,
            point.load,
            point.dist.name,
            tuple(point.dist.requires or ()),
        )
        for point in importlib_metadata.entry_points(group=hookspecs.PROJECT)
        if point.dist
    ]
    return sorted(found, key=lambda p: (p.name == BUILT_IN, p.name in BUNDLED, p.name))


def _given(plugin: object) -> Plugin:
    return Plugin(getattr(plugin, "__name__", type(plugin).__name__), "", lambda: plugin)


class Plugins:
    """The installed plugins, after any given as objects. Failures collect in `failures`."""

    def __init__(self, objects: Iterable[object] = ()) -> None:
        self.failures: list[PluginError] = []
        self.all = [*map(_given, objects), *installed()]
        self._active = {plugin.name for plugin in self.all}
        self._manager = pluggy.PluginManager(hookspecs.PROJECT)
        self._manager.add_hookspecs(hookspecs.Hooks)
        for plugin in reversed(self.all):  # pluggy asks the last registered first
            with self.reporting(plugin.name, "load"):
                self._register(plugin)

    def _register(self, plugin: Plugin) -> None:
        loaded = plugin.load()
        if self._manager.is_registered(loaded):  # installed, and now given as an object too
            self._manager.unregister(loaded)
        try:
            self._manager.register(loaded, plugin.name)
            self._manager.check_pending()
            for hook in self._manager.get_hookcallers(loaded) or ():
                if any(impl.wrapper or impl.hookwrapper for impl in hook.get_hookimpls()):
                    raise pluggy.PluginValidationError(loaded, "hook wrappers are not supported")
        except pluggy.PluginValidationError:
            if self._manager.is_registered(loaded):
                self._manager.unregister(loaded)
            raise

    def select(self, names: Collection[str]) -> None:
        """Keep these installed plugins and those that they require."""
        by_name = {plugin.name: plugin for plugin in self.all}
        for name in names:
            if name not in by_name:
                hint = install_hint(name) if name in BUNDLED else suggestion(name, by_name)
                raise InputError(f"No plugin named {name!r} is installed. {hint}")
        self._active = {BUILT_IN, *(p.name for p in self.all if not p.distribution)}
        pending = list(names)
        while pending:
            plugin = by_name[pending.pop()]
            if plugin.name not in self._active:
                self._active.add(plugin.name)
                pending += plugin.requires(self.all)
        self.failures[:] = [error for error in self.failures if error.plugin in self._active]

    def is_active(self, name: str) -> bool:
        return name in self._active

    def why_unusable(self, name: str) -> tuple[str, str] | None:
        """What keeps a bundled plugin from answering, and the remedy."""
        if all(plugin.name != name for plugin in self.all):
            return "is not installed", install_hint(name)
        if not self.is_active(name):
            return "is not selected", "Add it to --plugins."
        if any(failure.plugin == name for failure in self.failures):
            return "failed to load", install_hint(name)
        return None

    def hooks_of(self, name: str) -> list[str]:
        plugin = self._manager.get_plugin(name)
        hooks = self._manager.get_hookcallers(plugin) if plugin else None
        return sorted(hook.name.removeprefix("tracelens_") for hook in hooks or ())

    def answers(self, hook: str, **arguments: object) -> Iterator[tuple[str, Any]]:
        """Each plugin's name and answer, lazily and best first. One that fails is passed over."""
        caller: pluggy.HookCaller = getattr(self._manager.hook, f"tracelens_{hook}")
        for impl in reversed(caller.get_hookimpls()):
            if impl.plugin_name not in self._active and hook not in _ALWAYS_ON:
                continue
            answer = None
            with self.reporting(impl.plugin_name, f"answer the hook {hook}"):
                given = impl.function(*(arguments[name] for name in impl.argnames))
                answer = list(given) if isinstance(given, Iterator) else given
            if answer is not None:
                yield impl.plugin_name, answer

    def first(self, hook: str, **arguments: object) -> Any:
        return next((answer for _, answer in self.answers(hook, **arguments)), None)

    def collect(self, hook: str, **arguments: object) -> list[tuple[str, Any]]:
        """The items of every answer, each beside its plugin's name."""
        return [(name, item) for name, items in self.answers(hook, **arguments) for item in items]

    @contextmanager
    def blaming(self, plugin: str, task: str) -> Iterator[None]:
        """The plugin boundary, for work that the run cannot go on without."""
        try:
            yield
        except (InputError, NotApplicable, PluginError, MemoryError):
            raise
        except Exception as error:
            cause = traceback.format_exception_only(error)[-1].strip().splitlines()[0]
            raise PluginError(plugin, task, cause) from error

    @contextmanager
    def reporting(self, plugin: str, task: str) -> Iterator[None]:
        """The plugin boundary, for work that the run can go on without."""
        try:
            with self.blaming(plugin, task):
                yield
        except PluginError as error:
            self.record(error)

    @contextmanager
    def optional(self, plugin: str, task: str) -> Iterator[None]:
        """The same, for work that may also not apply to this trace."""
        with self.reporting(plugin, task), suppress(NotApplicable):
            yield

    def record(self, error: PluginError) -> None:
        if all((error.plugin, error.task) != (old.plugin, old.task) for old in self.failures):
            self.failures.append(error)
