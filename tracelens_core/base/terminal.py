"""Messages and the progress bar, on standard error. Cheap to import."""

import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import click

from tracelens_core.text import printable

_PROGRESS_DELAY_S = 0.5


def complain(message: str, error: BaseException | None = None) -> None:
    """One line on standard error, after the error's traceback if one is given."""
    if error:
        traceback.print_exception(error)
    click.echo(f"tracelens: {printable(message)}", err=True)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None] | None]:
    """A callback for the fraction done. It draws only on a terminal, and only for long reads."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn())
    bar = Progress(*columns, console=Console(stderr=True), transient=True)
    task = bar.add_task(printable(label), total=1)
    began = time.monotonic()
    with ExitStack() as stack:

        def advance(fraction: float) -> None:
            if not bar.live.is_started and time.monotonic() - began > _PROGRESS_DELAY_S:
                stack.enter_context(bar)
            bar.update(task, completed=fraction)

        yield advance
