"""The steps that the subcommands are made of. Each says on standard error what it did."""

from pathlib import Path
from typing import Any

import attrs
import click
import pandas as pd

from tracelens_ascend.simulator import perfetto
from tracelens_ascend.swimlane import arguments, replay, scene, workspace
from tracelens_ascend.swimlane.manifest import read_manifest
from tracelens_core import Diagnostics, Source, check_writable, complain, show


def read_scene(given: dict[str, Any]) -> scene.Scene:
    return scene.read_scene(*(given[key] for key in ("test", "python", "case", "arch", "root")))


def plan(given: dict[str, Any]) -> replay.Replay:
    """From the test file and the command's options to the kernel and its arguments."""
    test, notes = read_scene(given), Diagnostics()
    kernels = replay.kernels_of(test, given["func_ids"])
    if path := given["dump_json"]:
        complain(f"using {path}, and taking on trust that its run passed the golden check")
    else:
        complain(f"running case {test.case.name} to dump its arguments")
        path = scene.dump(test)
        complain(f"the golden check passed; --dump-json {path} reuses its dump")
    manifest = read_manifest(path, notes)
    planned = replay.plan(test, kernels, manifest, given["task_id"], given["block_num"], notes)
    changed = arguments.overridden(planned.arguments, given["settings"], notes)
    _warn(notes)
    return attrs.evolve(planned, arguments=changed)


def generate(given: dict[str, Any]) -> Path:
    folder: Path = given["output"]
    check_writable(folder, folder=True)
    planned = plan(given)
    workspace.write_workspace(planned, folder, source_lines=given["source_lines"])
    complain(f"wrote the replay of {planned.name}, task {planned.task_id}, to {folder}")
    return folder


def collect(folder: Path, loop_count: int | None) -> dict[str, object]:
    complain("building and simulating")
    return convert(workspace.collect(folder), folder / workspace.CONVERTED, loop_count)


def convert(trace: Path, output: Path, loop_count: int | None) -> dict[str, object]:
    check_writable(output, [str(trace)])
    source = Source(trace)
    counts = perfetto.convert(source, output, loop_count)
    _warn(source.diagnostics)
    return {"trace": str(trace), "perfetto": str(output), **counts}


def describe(planned: replay.Replay) -> dict[str, object]:
    return {
        "kernel": planned.name,
        "task_id": planned.task_id,
        "launched_blocks": planned.launched_blocks,
        "block_num": planned.block_num,
        "arguments": [arguments.describe(argument) for argument in planned.arguments],
    }


def show_arguments(planned: replay.Replay) -> None:
    def text(argument: arguments.Argument) -> str:
        if isinstance(argument, arguments.Scalar):
            return f"= {argument.value}"
        view = f" strides {list(argument.strides)} from {argument.start_offset}"
        fill = f", all {argument.fill}" if argument.fill else ""
        return f"{list(argument.shape)}{'' if argument.is_contiguous else view}{fill}"

    rows = [(one.slot, one.dtype.name, text(one)) for one in planned.arguments]
    table = pd.DataFrame(rows, columns=["slot", "dtype", "shape or value"])
    show(f"{planned.name}, task {planned.task_id}", table)


def show_result(result: dict[str, object]) -> None:
    click.echo(result["perfetto"])
    complain(
        f"wrote {result['slices']} slices on {result['lanes']} lanes, for Perfetto. "
        f"`tracelens run` names the limiting pipe; MindStudio Insight takes {result['trace']}"
    )


def _warn(notes: Diagnostics) -> None:
    for note in notes:
        if note.severity == "warning":
            count = f" ({note.count}×)" if note.count > 1 else ""
            complain(f"warning: {note.message}{count} {note.remedy}".strip())
