"""`tracelens kernel-source`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs
import click

from tracelens_core import (
    Diagnostics,
    InputError,
    NotApplicable,
    PipelineCommand,
    RunOptions,
    complain,
    progress_bar,
    read_text,
)
from tracelens_core.base.terminal import print_json
from tracelens_core.cli.flags import json_flag, table_outputs
from tracelens_core.text import printable
from tracelens_kernel_source.options import NAME, SourceOptions

if TYPE_CHECKING:
    from tracelens_core import Pipeline
    from tracelens_kernel_source.resolver import Resolution

_ROWS_SHOWN = 20


@click.command(
    "kernel-source",
    cls=PipelineCommand,
    shows=("steps", "range", "within", "jobs", "executor", "source_root"),
    short_help="Find the file and line that define a kernel.",
)
@click.argument("trace", required=False)
@click.option("--kernel", metavar="NAME", help="One kernel's name, mangled or not.")
@click.option(
    "--search-path",
    "search_paths",
    metavar="DIR",
    multiple=True,
    help="Search here.  [default: the installed frameworks]",
)
@click.option("--op-name", metavar="NAME", default="", help="The op that launched the kernel.")
@click.option("--call-stack-file", metavar="FILE", help="Its frames, one a line, outermost first.")
@click.option("--triton-kernel-file", metavar="FILE", default="", help="The op's kernel_file.")
@click.option("--no-gate", is_flag=True, help="Search even if the name says it is precompiled.")
@table_outputs("Write a trace's table as `run` does. A folder also gets the audit file.")
@json_flag
def kernel_source(
    pipeline: Pipeline,
    trace: str | None,
    kernel: str | None,
    search_paths: Sequence[str],
    op_name: str,
    call_stack_file: str | None,
    triton_kernel_file: str,
    no_gate: bool,
    outputs: Sequence[str],
    as_json: bool,
) -> None:
    """Find the source of one --kernel, or of every kernel in TRACE."""
    from tracelens_kernel_source.resolver import Resolver

    paths = [*search_paths, *pipeline.options(SourceOptions).source_root]
    pipeline = _with_roots(pipeline, paths)
    if trace:
        if kernel or op_name or call_stack_file or triton_kernel_file or no_gate:
            raise click.UsageError("A trace takes none of the flags that describe one kernel.")
        _whole_trace(pipeline, trace, [*outputs, *["-"] * as_json])
        return
    if not (kernel or triton_kernel_file):
        raise click.UsageError("Give a trace, or --kernel NAME.")
    if outputs:
        raise click.UsageError("-o needs a trace. For one kernel, use --json.")
    stack = read_text(Path(call_stack_file)).splitlines() if call_stack_file else []
    notes = Diagnostics()
    resolver = Resolver(pipeline, paths or None, notes)
    found = resolver.resolve(kernel or "", op_name, stack, triton_kernel_file, not no_gate)
    if as_json:
        print_json(attrs.asdict(found))
    else:
        click.echo(_described(found))
    _mention(map(attrs.asdict, notes))


def _with_roots(given: Pipeline, paths: Sequence[str]) -> Pipeline:
    """The workers that read ranks learn the roots from the pipeline's settings."""
    chosen = given.options(RunOptions).plugins
    plugins = [*chosen, "kernel_source"] if chosen else []
    return given.changed(source_root=paths, tables=[NAME], plugins=plugins)


def _described(found: Resolution) -> str:
    """Lines are not wrapped, so that a terminal can open the paths in them."""
    where = f": {found.source_file}:{found.line}" if found.patchable else ""
    lines = [found.verdict.replace("_", " ") + where, f"  {found.reason}"]
    lines += [f"    {candidate}" for candidate in found.candidates]
    lines += [f"  Generated code: {found.generated_file}"] * bool(found.generated_file)
    return "\n".join(map(printable, lines))


def _mention(notes: Iterable[dict[str, Any]]) -> None:
    ours = (note for note in notes if note["code"].startswith("sources_") and note["remedy"])
    for line in dict.fromkeys(f"{note['message']} {note['remedy']}" for note in ours):
        complain(line)


def _whole_trace(pipeline: Pipeline, trace: str, outputs: Sequence[str]) -> None:
    from tracelens_core import FixedReport, plan_outputs, print_warnings, show, write_outputs
    from tracelens_core.cells import records
    from tracelens_kernel_source.views import brief, over_ranks

    targets = plan_outputs(pipeline, outputs, [trace])
    with progress_bar("Reading") as progress:
        report = pipeline.analyse(trace, progress=progress)
    try:
        table = report[NAME]
    except NotApplicable as reason:
        raise InputError(f"{trace}: no kernel can be resolved, because {reason}") from reason
    if targets:
        tables = {NAME: table, "diagnostics": report["diagnostics"]}
        for path in write_outputs(FixedReport(pipeline, trace, tables), targets):
            complain(f"wrote {path}")
    else:
        shares = over_ranks(table).groupby("verdict")["gpu_pct"].agg(["size", "sum"]).reset_index()
        shares["verdict"] = shares["verdict"].str.replace("_", " ")
        show("Kernels by verdict", shares.set_axis(["verdict", "kernels", "GPU_pct"], axis=1))
        show("Top kernels", brief(table, _ROWS_SHOWN))
        show("", "-o DIR or --json gives every kernel, with full paths and reasons.")
    print_warnings(report)
    _mention(records(report["diagnostics"]))
