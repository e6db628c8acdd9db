"""`tracelens what-if`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from tracelens_core import InputError, NotApplicable, PipelineCommand, progress_bar
from tracelens_core.base.terminal import print_json
from tracelens_core.cli.flags import json_flag

if TYPE_CHECKING:
    from tracelens_core import Pipeline, Report

_MAX_FACTOR = 1e6
_ASSUMPTIONS = (
    "The replay keeps the order of events and every duration that was not named. Kernels that run "
    "together do not slow each other, and other ranks do not change."
)


def _scales(_: click.Context, __: click.Parameter, given: Sequence[str]) -> list[tuple[str, float]]:
    scales = []
    for text in given:
        selector, _sign, number = text.rpartition("=")
        try:
            factor = float(number)
        except ValueError:
            factor = math.nan
        if not selector or not 0 <= factor <= _MAX_FACTOR:
            raise click.BadParameter(
                f"{text!r} is not SELECTOR=FACTOR with a factor from 0 to {_MAX_FACTOR:,.0f}, "
                "such as gpu=0.5."
            )
        scales.append((selector, factor))
    return scales


@click.command(
    "what-if",
    cls=PipelineCommand,
    shows=("steps", "range", "within", "all_steps", "arch", "capture_folder", "strict"),
    short_help="Predict what a change would gain.",
)
@click.argument("trace", metavar="TRACE")
@click.option(
    "--scale",
    "scales",
    metavar="SELECTOR=FACTOR",
    multiple=True,
    callback=_scales,
    help="Multiply the durations of gpu, host, communication, an op category, or the op, kernel "
    "or annotation of that name. May be repeated.",
)
@json_flag
def what_if(
    pipeline: Pipeline, trace: str, scales: Sequence[tuple[str, float]], as_json: bool
) -> None:
    """Replay a trace with changed durations, and predict how long it would take.

    With no --scale, replay it unchanged and answer the standard questions.
    """
    from tracelens_bottlenecks.critical_path import stretches
    from tracelens_bottlenecks.replay import Replay
    from tracelens_bottlenecks.scaling import factors_of
    from tracelens_core import RunOptions, print_warnings
    from tracelens_core.cells import records

    with progress_bar("Reading") as progress:
        recorded = pipeline.analyse(trace, tables=(), progress=progress)
    report = recorded.steady
    try:
        report.cached(Replay)
        report.cached(stretches)  # for its warning of what no replay can explain
        predicted = report.predict(factors_of(report, scales))
    except NotApplicable as reason:
        raise InputError(f"{report.name}: cannot be replayed, because {reason}") from reason
    if predicted is None:  # the plugin that was asked has failed, and is named on the way out
        return
    baseline = (report.trace.window[1] - report.trace.window[0]) / 1e3
    speedup = baseline / predicted if predicted else None
    if as_json:
        result = {"baseline_us": baseline, "predicted_us": predicted, "speedup": speedup}
        questions = {} if scales else {"questions": records(report["what_if"])}
        print_json(result | questions)
    else:
        _print(report, scales, baseline, predicted)
    print_warnings(recorded)
    warned = any(note.severity == "warning" for note in recorded.notes())
    if warned and pipeline.options(RunOptions).strict:
        raise click.exceptions.Exit(1)


def _print(
    report: Report, scales: Sequence[tuple[str, float]], baseline: float, predicted: float
) -> None:
    from tracelens_core import RunOptions, show
    from tracelens_core.engine.selection import described
    from tracelens_core.text import format_time

    change = ", ".join(f"{selector} × {factor:g}" for selector, factor in scales) or "no change"
    lines = [f"measured   {format_time(baseline)}", f"predicted  {format_time(predicted)}"]
    if predicted and baseline:
        share = 100 * (predicted / baseline - 1)
        lines.append(f"speed-up   {baseline / predicted:.2f}× ({share:+.1f}% time)")
    if report._recorded is not report:
        lines[0] += ", in the steady part (--all-steps keeps all)"
    if selection := described(report.pipeline.options(RunOptions)):
        lines.insert(0, f"Selected: {selection}")
    show(f"With {change}", "\n".join(lines))
    if not scales:
        show("Standard questions", report["what_if"][["question", "predicted_us", "gain_pct"]])
    show("Assumptions", _ASSUMPTIONS)
