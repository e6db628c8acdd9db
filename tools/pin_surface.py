"""Adds what is newly public to the snapshot. It never removes a line, as that would be a break."""

import contextlib
import importlib
import inspect
import pkgutil
from collections.abc import Iterator
from typing import Any

import attrs
import click
import importlib_metadata
import public_names
from public_names import PLUGINS, ROOT

from tracelens_core import Pipeline, PipelineCommand, Table
from tracelens_core.cli.command import Invocation
from tracelens_core.engine.config import option_classes
from tracelens_core.engine.tables import WorkingTable

SNAPSHOT = ROOT / "tests" / "integration" / "public_surface.txt"


def _called(path: str, thing: Any) -> Iterator[str]:
    """A line per parameter, so that adding an optional one changes no line."""
    given = public_names.parameters(thing)
    if given is None:
        yield path
        return
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    needed = [p.name for p in given if p.default is p.empty and p.kind not in variadic]
    yield f"{path}({', '.join(needed)})"
    for place, parameter in enumerate(given):
        where = "keyword" if parameter.kind >= parameter.KEYWORD_ONLY else f"argument {place}"
        if parameter.name not in needed:
            yield f"{path} {where} {public_names.spelt(parameter)}"
        elif parameter.kind == parameter.KEYWORD_ONLY:
            yield f"{path} keyword {parameter.name}"


def python_names() -> Iterator[str]:
    for module in public_names.modules():
        for name in module.__all__:
            path, thing = f"python {module.__name__}.{name}", getattr(module, name)
            yield from _called(path, thing)
            if inspect.isclass(thing):
                for member, value in public_names.members(thing).items():
                    number = f" = {value:d}" if isinstance(value, thing) else ""
                    yield from _called(f"{path}.{member}{number}", value)
    classes = (public_names.members(cls) for _, cls in public_names.hook_classes())
    for name, spec in (pair for hooks in classes for pair in hooks.items()):
        yield f"hook {name}"
        yield from (f"hook {name} gets {p.name}" for p in public_names.parameters(spec) or ())


def _flags(path: str, command: click.Command, options: set[str]) -> Iterator[str]:
    yield f"command {path}"
    # `run` spells every option out as a flag; the others are said to share them.
    shares = isinstance(command, PipelineCommand) and path != "run"
    shared = options - {parameter.name for parameter in command.params} if shares else set()
    for parameter in command.get_params(click.Context(command, obj=Invocation())):
        if isinstance(parameter, click.Argument):
            yield f"command {path} {parameter.name.upper()}{'...' * (parameter.nargs < 0)}"
        elif parameter.name in shared:
            yield f"command {path} takes the options of a pipeline"
        elif "--help" not in parameter.opts:
            value = "" if parameter.is_flag else " VALUE"
            yield from (
                f"command {path} {f}{value}" for f in parameter.opts + parameter.secondary_opts
            )
    for name, inner in getattr(command, "commands", {}).items():
        yield from _flags(f"{path} {name}", inner, options)


def commands(pipeline: Pipeline) -> Iterator[str]:
    options = set()
    for plugin, cls in option_classes(pipeline._plugins):
        for field in attrs.fields(cls):
            options.add(field.name)
            yield f"option [{plugin}] {field.name} = {field.default!r}"
    for _, command in pipeline._plugins.collect("commands"):
        yield from _flags(command.name, command, options)
    for _, sink in pipeline._plugins.collect("sinks", pipeline=pipeline):
        yield from (f"output {suffix or 'folder'}" for suffix in sink.suffixes)


def scripts() -> Iterator[str]:
    """The stand-ins for AMD TraceLens's commands."""
    for point in importlib_metadata.entry_points(group="console_scripts"):
        if point.module.startswith("tracelens_compat."):
            script = point.load()
            for command, flags in {"": script.flags, **script.subcommands}.items():
                path = f"script {point.name} {command}".strip()
                yield from (f"{path} {name}" for flag in flags for name in flag.names)


def tables(pipeline: Pipeline) -> Iterator[str]:
    """Every declaration, those of commands too; then what the sample shows of the rest."""
    declared = [table for _, table in pipeline.tables.values()]
    for package in map(importlib.import_module, PLUGINS):
        for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            with contextlib.suppress(ModuleNotFoundError):  # it needs an extra
                for value in vars(importlib.import_module(found.name)).values():
                    held = value if isinstance(value, tuple | list) else [value]
                    declared += [one for one in held if isinstance(one, Table)]
    for table in (one for one in declared if not isinstance(one, WorkingTable)):
        yield from (f"column {table.name}: {c.name} [{c.unit}]" for c in table.columns)
    report = pipeline.analyse(ROOT / "examples" / "synthetic_gpt.json.gz")
    for name, frame in report.items():
        varying = (c for c in frame.columns if report.declaration(name).column(c).name != c)
        yield from (f"column {name}: {column}" for column in varying)
    yield from (f"metric {metric}" for metric in report["summary"]["metric"])


def routes() -> Iterator[str]:
    from tracelens_index.server import ENDPOINTS

    return (f"route {endpoint}" for endpoint in ENDPOINTS)


def diagnostics() -> Iterator[str]:
    return (f"diagnostic {code.name}" for _, code in public_names.diagnostic_codes())


def surface() -> set[str]:
    pipeline = Pipeline()
    return {
        *python_names(),
        *commands(pipeline),
        *scripts(),
        *tables(pipeline),
        *routes(),
        *diagnostics(),
    }


def pinned() -> set[str]:
    return set(SNAPSHOT.read_text(encoding="utf-8").splitlines())


if __name__ == "__main__":
    lines = sorted(pinned() | surface())
    SNAPSHOT.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
