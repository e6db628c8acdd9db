"""`tracelens triage` and `tracelens skill`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tracelens_core import InputError, PipelineCommand, RunOptions, complain
from tracelens_core.base.terminal import print_json
from tracelens_core.cli.flags import json_flag, table_outputs

if TYPE_CHECKING:
    from tracelens_core import Pipeline

SKILLS = Path(__file__).parent / "skills"
# Cursor also reads the folders of the other two.
_SKILL_FOLDERS = {"claude": ".claude", "codex": ".agents", "cursor": ".cursor"}


@click.command(
    cls=PipelineCommand,
    shows=("arch", "capture_folder", "strict"),
    short_help="Check a trace and its analysis.md.",
)
@click.argument(
    "folders",
    metavar="RUN_DIR...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
)
@click.option(
    "--stream-file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="An agent's log, to search for errors of its environment.",
)
@table_outputs("Write the issues.")
@json_flag
def triage(
    pipeline: Pipeline,
    folders: Sequence[Path],
    stream_file: Path | None,
    outputs: Sequence[str],
    as_json: bool,
) -> None:
    """Check each folder's trace, and its analysis.md against the contract and that trace.

    Exits with 1 on a failure, and with --strict on a warning too. -o DIR writes triage_details.csv.
    """
    from tracelens_advisor.triage.issue import FAILURE
    from tracelens_advisor.triage.runs import TABLE, details
    from tracelens_core import FixedReport, plan_outputs, show, write_outputs
    from tracelens_core.cells import records
    from tracelens_core.text import printable

    targets = plan_outputs(pipeline, [*outputs, *["-"] * as_json])
    table = details(pipeline, folders, stream_file)
    for path in write_outputs(
        FixedReport(pipeline, "triage", {TABLE.name: table}, [TABLE]), targets
    ):
        complain(f"wrote {path}")
    for folder in () if targets else folders:
        rows = records(table[table["Run"] == str(folder)].sort_values("Severity", kind="stable"))
        failures = sum(row["Severity"] == FAILURE for row in rows)
        lines = [
            f"{row['Severity']} {row['DIAG Tag']}: {row['Failure Mode']}. {row['Evidence']} "
            + (f"It follows from {row['Implied By']}." if row["Implied By"] else row["Remedy"])
            for row in rows
        ]
        verdict = f"{'Failed' if failures else 'Passed'}. Warnings: {len(rows) - failures}."
        show(str(folder), "\n".join(map(printable, [*lines, verdict])))
    if (table["Severity"] == FAILURE).any() or (pipeline.options(RunOptions).strict and len(table)):
        raise click.exceptions.Exit(1)


@click.group(short_help="Install the skills for coding agents.")
def skill() -> None:
    """Skills that teach a coding agent to collect and analyse traces."""


@skill.command("list")
@json_flag
def list_skills(as_json: bool) -> None:
    """Print each skill's name and its folder in this installation."""
    found = {path.parent.name: str(path.parent) for path in sorted(SKILLS.glob("*/SKILL.md"))}
    print_json(found) if as_json else "\n".join(map("  ".join, found.items()))


@skill.command()
@click.argument("folder", required=False, type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--agent",
    "agents",
    multiple=True,
    type=click.Choice(list(_SKILL_FOLDERS)),
    help="Install only for this agent.  [default: all]",
)
@click.option("--user", is_flag=True, help="Install in your home folder, not in this project.")
@click.option(
    "--force", is_flag=True, help="Replace files that differ, such as an older version's."
)
def install(folder: Path | None, agents: Sequence[str], user: bool, force: bool) -> None:
    """Copy the skills to FOLDER, or to where each agent looks for them."""
    from tracelens_core import check_writable, staged

    if folder and (agents or user):
        raise InputError("Give either FOLDER, or --agent and --user.")
    base = Path.home() if user else Path()
    homes = {base / _SKILL_FOLDERS[agent] / "skills" for agent in agents or ("claude", "codex")}
    places = [folder] if folder else sorted(homes)
    files = {
        place / source.relative_to(SKILLS): source.read_bytes()
        for place in places
        for source in sorted(SKILLS.rglob("*.md"))
    }
    for path, content in files.items():
        check_writable(path, is_own=lambda _: True)  # as the next line asks for consent
        if path.exists() and path.read_bytes() != content and not force:
            raise InputError(f"{path}: it differs from this version's. --force replaces it.")
    for path, content in files.items():
        with staged(path, is_own=lambda _: force) as scratch:
            scratch.write_bytes(content)
    for place in places:
        complain(f"installed the skills in {place}")
