"""The `tracelens` command: finding subcommands, and turning outcomes into exit codes."""

from __future__ import annotations

import gc
import io
import os
import signal
import sys
import traceback
from collections.abc import Sequence

import click

from tracelens_core.base.bundled import PLUGIN_BY_COMMAND, install_hint
from tracelens_core.base.errors import InputError, NotApplicable, PluginError
from tracelens_core.base.processes import collect_seldom
from tracelens_core.base.terminal import ENDING_SIGNALS, complain, outliving_closed_pipes
from tracelens_core.cli.command import DEBUG, Invocation

BAD_INPUT, FAILED, INTERRUPTED = 2, 3, 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run any command as the shell would, and give its exit code."""
    with outliving_closed_pipes():
        return _exit_code(Invocation(), argv)


def _exit_code(invocation: Invocation, argv: Sequence[str] | None) -> int:
    try:
        code = _run(invocation, argv)
        sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        code = BAD_INPUT
    except (InputError, NotApplicable) as error:
        complain(str(error), error if invocation.debug else None)
        code = BAD_INPUT
    except (KeyboardInterrupt, click.Abort):
        complain("interrupted.")
        return INTERRUPTED
    except PluginError as error:
        invocation.failures.append(error)
        code = FAILED
    except MemoryError:
        complain("out of memory. Profile fewer steps, or turn Python stacks off.")
        return FAILED
    except Exception as error:  # noqa: BLE001  (commands come from plugins, so this is their boundary)
        cause = traceback.format_exception_only(error)[-1].strip()
        complain(f"failed: {cause}. --debug shows where.", error if invocation.debug else None)
        return FAILED
    failures = {str(failure): failure for failure in invocation.failures}
    for line, failure in failures.items():
        complain(line, failure if invocation.debug else None)
    return FAILED if failures and code != BAD_INPUT else code


def _run(invocation: Invocation, argv: Sequence[str] | None) -> int:
    group = click.Group(
        "tracelens",
        help="Why is this run slow, what do I fix first, and what will I gain?",
        epilog="Start with: tracelens run TRACE",
        params=[DEBUG],
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    click.version_option(package_name="tracelens-core", prog_name="tracelens")(group)
    for _, command in reversed(invocation.plugins.collect("commands")):
        group.add_command(command)
    arguments = list(sys.argv[1:] if argv is None else argv)
    word = next((word for word in arguments if word != "--debug"), "")
    if word not in group.commands and (plugin := PLUGIN_BY_COMMAND.get(word)):
        _, remedy = invocation.plugins.why_unusable(plugin) or ("", install_hint(plugin))
        raise InputError(f"The command {word} needs the {plugin} plugin. {remedy}")
    try:
        with group.make_context("tracelens", arguments, obj=invocation) as context:
            group.invoke(context)
    except click.exceptions.Exit as done:
        return done.exit_code
    return 0


def console() -> None:
    collect_seldom()
    # As an exit rather than a kill, so that workers and scratch files are cleared away.
    for ending in ENDING_SIGNALS:
        if signal.getsignal(ending) != signal.SIG_IGN:  # as nohup leaves it
            signal.signal(ending, lambda number, _: sys.exit(128 + number))
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    code = main()
    try:
        sys.stdout.flush()
    except OSError:  # already dealt with; keep the flush at exit from reporting it again
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    gc.freeze()  # spares the interpreter a last search for garbage
    sys.exit(code)
