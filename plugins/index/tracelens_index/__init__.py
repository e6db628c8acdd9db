"""`tracelens index`: questions in SQL across every trace that a team has taken."""

from collections.abc import Iterator

import click

from tracelens_core import hookimpl

__all__: list[str] = []


@hookimpl
def tracelens_commands() -> Iterator[click.Command]:
    from tracelens_index.commands import index

    yield index
