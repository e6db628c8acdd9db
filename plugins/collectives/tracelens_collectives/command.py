"""`tracelens merge`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tracelens_core import PipelineCommand
from tracelens_core.base.terminal import print_json
from tracelens_core.cli.flags import json_flag, output_flag

if TYPE_CHECKING:
    from tracelens_core import Pipeline

_RANKS = re.compile(r"\s*(\d{1,9})\s*(?:-\s*(\d{1,9})\s*)?")


def _ranges(_: click.Context, __: click.Parameter, text: str | None) -> list[range]:
    spans = []
    for part in text.split(",") if text else ():
        match = _RANKS.fullmatch(part)
        if not match or not (span := range(int(match[1]), int(match[2] or match[1]) + 1)):
            raise click.BadParameter(f"{part!r} is no rank or range. Write them as 0,4-7.")
        spans.append(span)
    return spans


def _names(_: click.Context, __: click.Parameter, text: str | None) -> frozenset[str] | None:
    if text is None:
        return None
    return frozenset(filter(None, (name.strip().lower() for name in text.split(","))))


@click.command(
    cls=PipelineCommand,
    shows=("jobs", "executor", "align_clocks", "strict"),
    short_help="Put all ranks on one timeline, for Perfetto.",
)
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@output_flag("The .json.gz or .json file to write.", "FILE", required=True)
@click.option("--ranks", metavar="0,4-7", callback=_ranges, help="Keep only these ranks.")
@click.option(
    "--categories",
    metavar="A,B",
    callback=_names,
    help="Keep only these categories of event, such as kernel,gpu_memcpy.",
)
@click.option(
    "--drop-categories",
    metavar="A,B",
    callback=_names,
    help="Leave these out.  [default: python_function,Trace, unless --categories is given]",
)
@json_flag
def merge(
    pipeline: Pipeline,
    inputs: Sequence[str],
    output: Path,
    ranks: list[range],
    categories: frozenset[str] | None,
    drop_categories: frozenset[str] | None,
    as_json: bool,
) -> None:
    """Write the ranks of a run as one trace, with their clocks aligned.

    INPUT is a folder of ranks, or their files. Open the result at ui.perfetto.dev.
    """
    from tracelens_collectives.merging import Selection, merge_run
    from tracelens_core import RunOptions, print_warnings, show
    from tracelens_core.text import format_time

    report, outcome = merge_run(
        pipeline, inputs, output, Selection.of(ranks, categories, drop_categories)
    )
    print_warnings(report)
    if as_json:
        print_json({"output": str(output), **outcome})
    else:
        most = max(map(abs, outcome["applied_us"]))
        clocks = f"aligned by up to {format_time(most)}" if most else "left as recorded"
        show(
            "",
            f"Wrote {outcome['events']:,} events to {output}, and left out "
            f"{outcome['left_out']:,}. Ranks: {len(outcome['ranks']):,}; clocks {clocks}.",
        )
    if pipeline.options(RunOptions).strict and "warning" in set(report["diagnostics"]["severity"]):
        raise click.exceptions.Exit(1)
