"""The flags that many commands have."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])

json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def output_flag(help: str, metavar: str, **settings: Any) -> Callable[[F], F]:
    """`-o` for a command that writes one file or folder, passed as the Path `output`."""
    settings.setdefault("type", click.Path(path_type=Path))
    return click.option("-o", "--output", metavar=metavar, help=help, **settings)


def table_outputs(help: str) -> Callable[[F], F]:
    """`-o`, repeatable and passed as `outputs`, for a command whose tables go to any sink."""
    return click.option("-o", "--output", "outputs", metavar="OUT", multiple=True, help=help)
