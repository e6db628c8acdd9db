"""From an op in a trace to a small program that runs it again."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tracelens_core import hookimpl
from tracelens_replay.command import replay

if TYPE_CHECKING:
    from collections.abc import Iterator

    import click

__all__: list[str] = []


@hookimpl
def tracelens_commands() -> Iterator[click.Command]:
    yield replay
