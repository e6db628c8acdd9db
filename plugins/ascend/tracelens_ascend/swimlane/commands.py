"""`tracelens swimlane` and its steps. Heavy imports wait until one runs."""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from tracelens_core.base.terminal import print_json
from tracelens_core.cli.flags import json_flag, output_flag

Command = Callable[..., None]

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


class _Steps(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """With no step named, all are run."""
        if args and args[0] not in (*self.commands, *ctx.help_option_names):
            args = ["run", *args]
        return super().parse_args(ctx, args)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


def func_ids(text: str) -> tuple[int, ...]:
    return tuple(int(part) for part in text.split(","))


def task_id(text: str) -> int:
    return int(text, 16)


def _interpreter(_: click.Context, __: click.Parameter, name: str | None) -> str:
    """Absolute, as the test runs in its project; not resolved, which would leave a venv."""
    found = shutil.which(name or sys.executable)
    if not found:
        raise click.BadParameter(f"{name} is no program")
    return str(Path(found).absolute())


def _together(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


_loop_count = click.option(
    "--loop-count",
    type=click.IntRange(1),
    metavar="N",
    help="Warn if a cube core shows fewer iterations: exports can lose their tail.",
)
_scene = _together(
    click.argument("test", type=_FILE),
    click.option("--case", metavar="NAME", help="[default: the first for the CPU simulator]"),
    click.option(
        "-p",
        "--platform",
        "arch",
        type=click.Choice(["a2a3", "a5"]),
        default="a2a3",
        show_default=True,
    ),
    click.option(
        "--python",
        metavar="PROGRAM",
        callback=_interpreter,
        help="The interpreter that can run the test.  [default: this one]",
    ),
    click.option(
        "--project-root",
        "root",
        type=_FOLDER,
        help="[default: the nearest folder above the test with simpler_setup or .git]",
    ),
)
_kernel = _together(
    click.option(
        "--func-id",
        "func_ids",
        type=func_ids,
        required=True,
        metavar="ID[,ID…]",
        help="The kernel, or all the kernels of a mixed task.",
    ),
    click.option("--dump-json", type=_FILE, help="Use this manifest, and do not run the test."),
    click.option("--task-id", type=task_id, metavar="HEX", help="[default: the lowest]"),
    click.option(
        "--set-arg",
        "settings",
        multiple=True,
        metavar="SLOT=VALUE",
        help="Replace a scalar, or fill an integer tensor. Repeatable.",
    ),
    click.option(
        "--spmd-block-num",
        "block_num",
        type=click.IntRange(1, 1 << 16),
        metavar="N",
        help="The number of blocks that the kernel is told of.",
    ),
)
_workspace = _together(
    output_flag("The workspace.", "DIR", default="swimlane", show_default=True),
    click.option("--source-lines", is_flag=True, help="Build with -g, to see source lines."),
)


@click.group(cls=_Steps, short_help="Replay one Ascend kernel, to see its pipes' timeline.")
def swimlane() -> None:
    """Replay one kernel of a test in the AICore simulator, with its real arguments.

    `tracelens swimlane TEST --func-id ID` runs every step. Building and simulating need CANN.
    """


@swimlane.command()
@_together(_scene, _kernel, _workspace, _loop_count, json_flag)
def run(as_json: bool, loop_count: int | None, **given: Any) -> None:
    """Do all the steps below (the default)."""
    from tracelens_ascend.swimlane import steps

    result = steps.collect(steps.generate(given), loop_count)
    print_json(result) if as_json else steps.show_result(result)


@swimlane.command()
@_together(_scene, json_flag)
def kernels(as_json: bool, **given: Any) -> None:
    """List the kernels of the test's CALLABLE."""
    import pandas as pd

    from tracelens_ascend.swimlane import steps
    from tracelens_core import show

    rows = [
        {"func_id": one.func_id, "name": one.title, "core": one.core_type, "source": one.source}
        for one in steps.read_scene(given).incores
    ]
    print_json(rows) if as_json else show("", pd.DataFrame(rows))


@swimlane.command()
@_together(_scene, json_flag)
def dump(as_json: bool, **given: Any) -> None:
    """Run the test, and print the path of its dump."""
    from tracelens_ascend.swimlane import scene, steps

    path = str(scene.dump(steps.read_scene(given)))
    print_json({"manifest": path}) if as_json else click.echo(path)


@swimlane.command()
@_together(_scene, _kernel, json_flag)
def args(as_json: bool, **given: Any) -> None:
    """Show the arguments that the replay would get."""
    from tracelens_ascend.swimlane import steps

    planned = steps.plan(given)
    print_json(steps.describe(planned)) if as_json else steps.show_arguments(planned)


@swimlane.command()
@_together(_scene, _kernel, _workspace)
def generate(**given: Any) -> None:
    """Write the replay workspace."""
    from tracelens_ascend.swimlane import steps

    steps.generate(given)


@swimlane.command()
@_together(click.argument("workspace", type=_FOLDER), _loop_count, json_flag)
def collect(workspace: Path, loop_count: int | None, as_json: bool) -> None:
    """Build and simulate a workspace, and convert its trace."""
    from tracelens_ascend.swimlane import steps

    result = steps.collect(workspace, loop_count)
    print_json(result) if as_json else steps.show_result(result)


@swimlane.command()
@click.argument("trace", type=_FILE)
@output_flag("The file to write.", "OUT", required=True)
@_together(_loop_count, json_flag)
def convert(trace: Path, output: Path, loop_count: int | None, as_json: bool) -> None:
    """Rewrite the simulator's trace.json for Perfetto."""
    from tracelens_ascend.swimlane import steps

    result = steps.convert(trace, output, loop_count)
    print_json(result) if as_json else steps.show_result(result)
