"""`tracelens split`. Heavy imports wait until it runs."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tracelens_core import PipelineCommand, complain, progress_bar
from tracelens_core.base.terminal import print_json
from tracelens_core.cli.flags import json_flag, output_flag

if TYPE_CHECKING:
    from tracelens_core import Pipeline

_PIECES_SHOWN = 12


@click.command(
    cls=PipelineCommand,
    shows=("steady_steps", "prefill_share"),
    short_help="Cut a server's trace into smaller traces.",
)
@click.argument("trace", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@output_flag("The folder for the pieces.", "DIR", required=True)
@click.option(
    "--by",
    type=click.Choice(["window", "phase", "step"]),
    default=["window"],
    multiple=True,
    help="A piece per steady-state window, per run of steps in one phase, or per step. "
    "May be repeated.  [default: window]",
)
@click.option(
    "-i",
    "--iterations",
    metavar="N|A:B",
    help="Only step N, or steps A to B-1, counted from 0. They replace the steady-state windows.",
)
@json_flag
def split(
    pipeline: Pipeline,
    trace: Path,
    output: Path,
    by: Sequence[str],
    iterations: str | None,
    as_json: bool,
) -> None:
    """Cut a PyTorch trace of an inference server at its steps. Each piece is a trace itself."""
    import pandas as pd

    from tracelens_core import print_warnings, show
    from tracelens_inference.split import split_trace

    with progress_bar("Splitting") as progress:
        details, report = split_trace(pipeline, trace, output, by, iterations, progress)
    print_warnings(report)
    if as_json:
        print_json(details)
    else:
        rows = [
            (f"{piece['first_step']}:{piece['first_step'] + piece['num_steps']}",
             piece["gpu_busy_duration"], Path(piece["output_path"]).name)
            for piece in details[:_PIECES_SHOWN]
        ]  # fmt: skip
        show("", pd.DataFrame(rows, columns=["steps", "gpu_us", "file"]))
    complain(f"wrote {len(details)} {'piece' if len(details) == 1 else 'pieces'} to {output}")
