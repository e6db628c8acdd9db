"""Options: one attrs class per plugin yields its flags, TOML section and Python keywords."""

from __future__ import annotations

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import attrs
import msgspec

from tracelens_core.errors import InputError, suggestion
from tracelens_core.plugins import BUILT_IN, BUNDLED, Plugins

CONFIG_NAME = "tracelens.toml"

T = TypeVar("T")


def option(
    default: T,
    help: str,
    *,
    metavar: str | None = None,
    validator: Any = None,
    flag: bool = True,
) -> T:
    """A field of an options class. `max_rows` becomes `--max-rows`, unless `flag` is false.

    Values are converted to the field's annotation. `tuple[str, ...]` takes a comma-separated flag.
    """
    metadata = {"help": help, "metavar": metavar, "flag": flag}
    field: T = attrs.field(default=default, validator=validator, metadata=metadata)
    return field


@attrs.frozen
class RunOptions:
    """What the core itself needs to know."""

    plugins: tuple[str, ...] = option(
        (), "Use only these plugins and those they require.  [default: all]", metavar="A,B"
    )
    tables: tuple[str, ...] = option(
        (),
        "Give only these tables. Takes patterns such as 'ops_*', and 'default' for the usual set.",
        metavar="A,B",
    )
    group_by: tuple[str, ...] = option(
        (), "Split the op tables by these labels, such as is_recompute or module.", metavar="A,B"
    )
    arch: str | None = option(
        None, "The hardware spec to use.  [default: detected]", metavar="NAME|FILE"
    )
    jobs: int | None = option(
        None,
        "Use at most this many processes.  [default: by cores and free memory]",
        metavar="N",
        validator=attrs.validators.optional(attrs.validators.ge(1)),
    )
    executor: str | None = option(
        None, "Where ranks are analysed.  [default: local]", metavar="NAME"
    )
    output: tuple[str, ...] = option((), "Where to write, as -o does.", flag=False)
    strict: bool = option(False, "Exit with 1 if there is any warning.")
    max_inflation: int = option(
        300,
        "Refuse a file that inflates to more than this many times its size.",
        metavar="N",
        validator=attrs.validators.ge(1),
    )
    max_event_mb: int = option(
        64,
        "Refuse a JSON file in which one event, or the header, is larger than this.",
        metavar="MB",
        validator=attrs.validators.ge(2),
    )
    max_json_depth: int = option(
        10_000,
        "Refuse a JSON file whose brackets nest deeper than this.",
        metavar="N",
        validator=attrs.validators.ge(1000),
    )


def option_classes(plugins: Plugins) -> list[tuple[str, type]]:
    """Every options class beside its plugin's name. Keywords are shared, so none may repeat."""
    classes: list[tuple[str, type]] = [(BUILT_IN, attrs.resolve_types(RunOptions))]
    for plugin, cls in reversed(list(plugins.answers("options"))):
        with plugins.reporting(plugin, "declare its options"):
            taken = {name for _, other in classes for name in attrs.fields_dict(other)}
            if clash := taken & set(attrs.fields_dict(attrs.resolve_types(cls))):
                raise ValueError(f"another plugin has the option {min(clash)}")
            classes.append((plugin, cls))
    return classes


def read_text(path: Path) -> str:
    """A small text file as any editor saves it: UTF-8, or UTF-16 with its byte order mark."""
    try:
        data = path.read_bytes()
        return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 at byte {error.start}. Save it as UTF-8.") from error


def read_config(path: Path, classes: list[tuple[str, type]]) -> dict[str, Any]:
    """A config file's settings, by keyword. The core's stand at the top, a plugin's in [name]."""
    try:
        document = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        hint = " Put Windows paths in 'single quotes'." if "scape" in str(error) else ""
        raise InputError(f"{path}: not valid TOML: {error}.{hint}") from error
    home = {name: plugin for plugin, cls in classes for name in attrs.fields_dict(cls)}
    sections = set(home.values()) - {BUILT_IN}
    settings: dict[str, Any] = {}

    def take(section: str, key: str, value: object) -> None:
        name = key.replace("-", "_")
        if name not in home:
            known = [*home, *sections, *BUNDLED]
            raise InputError(f"{path}: unknown key {key!r}. {suggestion(name, known)}")
        if home[name] != section:
            place = "at the top" if home[name] == BUILT_IN else f"under [{home[name]}]"
            raise InputError(f"{path}: {key!r} belongs {place}.")
        settings[name] = value

    for key, value in document.items():
        if isinstance(value, dict) and key in sections:
            for inner, setting in value.items():
                take(key, inner, setting)
        elif not (isinstance(value, dict) and key in BUNDLED):  # a team's file may name more
            take(BUILT_IN, key, value)
    return settings


def instantiate(classes: list[type], settings: Mapping[str, Any]) -> dict[type, Any]:
    """One validated instance of each options class."""
    known = [name for cls in classes for name in attrs.fields_dict(cls)]
    for name in settings:
        if name not in known:
            raise InputError(f"Unknown option {name!r}. {suggestion(name, known)}")
    return {cls: _instance(cls, settings) for cls in classes}


def _instance(cls: type, settings: Mapping[str, Any]) -> Any:
    instance = cls()
    for field in attrs.fields(cls):
        if field.name not in settings:
            continue
        value = settings[field.name]
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        if isinstance(value, str) and field.type == tuple[str, ...]:
            value = [part.strip() for part in value.split(",") if part.strip()]
        try:
            value = msgspec.convert(value, field.type, strict=False)
            instance = attrs.evolve(instance, **{field.name: value})
        except (msgspec.ValidationError, ValueError) as error:
            raise InputError(f"Bad value for {field.name}: {error.args[0]}.") from error
    return instance
