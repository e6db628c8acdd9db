"""`tracelens explain` and `tracelens sql`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tracelens_core import InputError, PipelineCommand, RunOptions, complain, progress_bar
from tracelens_core.base.terminal import print_json
from tracelens_core.cli.flags import json_flag, output_flag

if TYPE_CHECKING:
    from collections.abc import Sequence

    from tracelens_core import Pipeline, Report

_SHOWS = ("steps", "range", "within", "all_steps", "arch", "capture_folder", "jobs", "cache")
_SCREEN_ROWS = 100


def _read(pipeline: Pipeline, trace: str, tables: Sequence[str]) -> Report:
    with progress_bar("Reading") as progress:
        return pipeline._of_traces([trace], tables, progress)


def _finish(report: Report) -> None:
    from tracelens_core import print_warnings

    print_warnings(report)
    is_doubted = any(note.severity == "warning" for note in report.notes())
    if is_doubted and report.pipeline.options(RunOptions).strict:
        raise click.exceptions.Exit(1)


@click.command(cls=PipelineCommand, shows=_SHOWS, short_help="Show the events behind a conclusion.")
@click.argument("trace", metavar="TRACE")
@click.argument("subject", metavar="[N|verdict|NAME]", required=False)
@click.option("--rank", type=int, metavar="N", help="In a folder, look at this rank.")
@click.option(
    "--limit",
    type=click.IntRange(min=1),
    default=8,
    metavar="N",
    show_default=True,
    help="How many groups and events to give.",
)
@output_flag("Write that stretch as a small trace, for Perfetto.", "FILE.json[.gz]")
@json_flag
def explain(
    pipeline: Pipeline,
    trace: str,
    subject: str | None,
    rank: int | None,
    limit: int,
    output: Path | None,
    as_json: bool,
) -> None:
    """Show why fix N was given, or the verdict; or where an op or a kernel of that NAME ran.

    With only -o and --steps or --range, write that stretch of the trace.
    """
    import numpy as np

    from tracelens_core import check_writable
    from tracelens_core.evidence import ranks
    from tracelens_core.evidence.explanation import check_rank, explanation
    from tracelens_query import cutting
    from tracelens_query.printing import print_explanation

    options = pipeline.options(RunOptions)
    is_selected = bool(options.steps or options.range)
    if output:
        if not output.name.endswith((".json", ".json.gz")):
            raise InputError(f"{output}: a stretch is written as .json or .json.gz.")
        check_writable(output, [trace], is_own=cutting.is_own)
    only_cuts = subject is None and output is not None and is_selected
    report = _read(pipeline, trace, () if only_cuts else ranks.NEEDS)
    own, marked, data = report, np.empty(0, np.int64), dict[str, object]()
    if only_cuts:
        if report.scope == "run":
            own = report.rank(int(report["ranks"]["rank"].iloc[0]) if rank is None else rank)
        check_rank(own, rank if own is report else None)
        whole, span = own._unselected, cutting.selected_span(own)
    else:
        data, own, marked, span = explanation(report, subject or "verdict", rank, limit)
        whole, span = own._unselected, cutting.selected_span(own) if is_selected else span
    if output:
        count = cutting.write_stretch(output, whole, span, marked)
        data["output"] = str(output)
    if as_json:
        print_json(data)
    elif not only_cuts:
        print_explanation(data)
    _finish(report)
    if output:
        complain(f"wrote {output}: {count:,} events of {own.name}. Open it in Perfetto.")


@click.command(cls=PipelineCommand, shows=_SHOWS, short_help="Query a trace's events and tables.")
@click.argument("trace", metavar="TRACE", required=False)
@click.argument("query", metavar="QUERY", required=False)
@click.option("--schema", is_flag=True, help="List the columns of events, or of the table QUERY.")
@click.option(
    "--limit",
    type=click.IntRange(min=1),
    metavar="N",
    help=f"Give at most this many rows.  [default: {_SCREEN_ROWS} on a terminal, else all]",
)
@json_flag
def sql(
    pipeline: Pipeline,
    trace: str | None,
    query: str | None,
    schema: bool,
    limit: int | None,
    as_json: bool,
) -> None:
    """Run one DuckDB query over `events` and the report's tables. With - it comes from standard
    input. It can reach no file, extension or network.
    """
    if schema:
        _print_schema(pipeline, query or (trace if trace in pipeline.tables else None), as_json)
        return
    if trace is None or query is None:
        raise click.UsageError('Give a trace and a query, such as "SELECT name FROM events".')
    from tracelens_query import database
    from tracelens_query.printing import print_rows

    query = sys.stdin.read().removeprefix("\ufeff") if query == "-" else query
    wanted, saved, tables = database.needs(query), None, list[str]()
    if wanted.has_others:
        saved = pipeline.report_instead(trace)
        tables = database.tables_named(wanted, set(pipeline.tables) - {database.EVENTS})
    report = _read(pipeline, trace, tables) if saved is None else saved
    limit = limit or (_SCREEN_ROWS if sys.stdout.isatty() and not as_json else None)
    found = database.answer(report, query, limit)
    if as_json:
        print_json(found.records())
    else:
        print_rows(found.columns, found.rows)
    if found.is_cut:
        complain(f"only the first {limit:,} rows are shown. Raise --limit for more.")
    _finish(report)


def _print_schema(pipeline: Pipeline, table: str | None, as_json: bool) -> None:
    import attrs

    from tracelens_core import show, suggestion
    from tracelens_core.engine.events import COLUMNS
    from tracelens_core.engine.tables import WorkingTable
    from tracelens_query.printing import print_rows

    # The export plugin has a table of that name too, with other columns.
    listed = (one for _, one in pipeline.tables.values() if not isinstance(one, WorkingTable))
    tables = {one.name: one.columns for one in listed} | {"events": COLUMNS}
    if table and table not in tables:
        raise InputError(f"No table is named {table!r}. {suggestion(table, tables)}")
    if as_json:
        print_json(
            [
                {"table": name, **attrs.asdict(column)}
                for name in ([table] if table else tables)
                for column in tables[name]
            ]
        )
        return
    print_rows(["column", "unit", "meaning"], list(map(attrs.astuple, tables[table or "events"])))
    if not table:
        show(
            "Other tables (--schema TABLE lists the columns of one)",
            ", ".join(name for name in tables if name != "events"),
        )
