"""`tracelens what-if`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from tracelens_core import PipelineCommand, progress_bar
from tracelens_core.base.terminal import print_json
from tracelens_core.cli.flags import json_flag

if TYPE_CHECKING:
    from tracelens_bottlenecks.scaling import Prediction
    from tracelens_bottlenecks.target import TargetPrediction
    from tracelens_core import Pipeline, Report

_MAX_FACTOR = 1e6
_ASSUMPTIONS = (
    "The replay keeps the order of events and every duration that was not named. Kernels that run "
    "together do not slow each other."
)
_OF_A_TARGET = (
    "The host, the batch and the types stay as they are. A kernel is as well tuned for the target "
    "as it is for this device. Whether the run fits the target's memory is not checked."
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
    shows=(
        "steps",
        "range",
        "within",
        "all_steps",
        "arch",
        "tflops",
        "bandwidth",
        "target",
        "capture_folder",
        "jobs",
        "executor",
        "strict",
    ),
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
    "or annotation of that name. host:NAME takes its host time instead, and rank:N all of one "
    "rank's own work. May be repeated.",
)
@click.option(
    "--fix",
    "fixes",
    metavar="N",
    type=click.IntRange(min=1),
    multiple=True,
    help="Make the screen's fix N, as it likely goes. May be repeated.",
)
@click.option(
    "--balance", is_flag=True, help="For a folder: give like work equal time on all ranks."
)
@json_flag
def what_if(
    pipeline: Pipeline,
    trace: str,
    scales: Sequence[tuple[str, float]],
    fixes: Sequence[int],
    balance: bool,
    as_json: bool,
) -> None:
    """Replay a trace, or a folder of ranks, with changed durations, and predict how long it would
    take.

    With --target, predict it on another GPU.
    With no --scale, --fix or --target, replay it unchanged and answer the standard questions.
    """
    from tracelens_bottlenecks.asking import answer
    from tracelens_bottlenecks.job.joined import NEEDS
    from tracelens_bottlenecks.target import name_of
    from tracelens_core import RunOptions, print_warnings
    from tracelens_core.cells import records

    target = name_of(pipeline)  # a misspelt one is refused before the long read
    with progress_bar("Reading") as progress:
        recorded = pipeline.analyse(trace, tables=NEEDS, progress=progress)
    result = answer(recorded, scales, balance=balance, fixes=fixes)
    if as_json:
        matched = {"matched": [one._asdict() for one in result.matched]}
        questions = (
            {}
            if scales or fixes or target or recorded.scope == "run"
            else {"questions": records(recorded["what_if"])}
        )
        print_json(result._asdict() | matched | questions)
    else:
        others = ["balanced ranks"] * balance + [f"fix {n}" for n in fixes]
        _print(recorded.steady, result, [target, *others] if target else others)
    print_warnings(recorded)
    warned = any(note.severity == "warning" for note in recorded.notes())
    if warned and pipeline.options(RunOptions).strict:
        raise click.exceptions.Exit(1)


def _print(report: Report, result: Prediction | TargetPrediction, others: list[str]) -> None:
    from tracelens_bottlenecks.target import TargetPrediction
    from tracelens_core import RunOptions, show
    from tracelens_core.engine.selection import described
    from tracelens_core.text import format_time, printable

    baseline, predicted, _, matched, error_pct = result[:5]
    changes = [f"{one.selector} × {one.factor:g}" for one in matched]
    change = ", ".join(others + changes) or "no change"
    lines = [f"measured   {format_time(baseline)}", f"predicted  {format_time(predicted)}"]
    if predicted and baseline:
        share = 100 * (predicted / baseline - 1)
        lines.append(f"speed-up   {baseline / predicted:.2f}× ({share:+.1f}% time)")
    if isinstance(result, TargetPrediction) and result.speedup_low and result.speedup_high:
        lines.append(f"range      {result.speedup_low:.2f}× to {result.speedup_high:.2f}×")
    if report.scope == "run":
        lines[0] += ", spanning all ranks' steady steps, without start skew"
        lines.append(f"An unchanged replay of the job is {abs(error_pct):.1f}% off.")
    elif report._recorded is not report:
        lines[0] += ", in the steady part (--all-steps keeps all)"
    if selection := described(report.pipeline.options(RunOptions)):
        lines.insert(0, f"Selected: {selection}")
    show(f"With {change}", "\n".join(lines))
    if isinstance(result, TargetPrediction):
        show(f"GPU time, from {result.source} to {result.target}", _gpu_time(result, report.scope))
    if matched:
        show(
            "What the selectors matched",
            "\n".join(
                printable(
                    f"{one.selector}: {one.calls:,} on the {one.where}, "
                    f"{format_time(one.time_us)} in all"
                )
                for one in matched
            ),
        )
    elif report.scope != "run" and not others:
        show("Standard questions", report["what_if"][["question", "predicted_us", "gain_pct"]])
    if isinstance(result, TargetPrediction):
        show("Assumptions", _OF_A_TARGET)
    else:
        show("Assumptions", _ASSUMPTIONS + " Other ranks do not change." * (report.scope != "run"))


def _gpu_time(result: TargetPrediction, scope: str) -> str:
    from tracelens_core.engine.shared_tables import MUCH_IDLE_PCT
    from tracelens_core.text import format_time

    if result.source == result.target and result.target_kernel_us == result.kernel_us:
        return "This is the trace's own device, so nothing changes."
    low, high = map(format_time, (result.target_kernel_low_us, result.target_kernel_high_us))
    by_roofline = max(100 - result.fitted_pct - result.guessed_pct, 0)
    text = (
        f"{format_time(result.kernel_us)} becomes {format_time(result.target_kernel_us)} ({low} to "
        f"{high}). Of that time, {result.fitted_pct:.0f}% is scaled by models fitted to both "
        f"devices, {by_roofline:.0f}% by rooflines, and {result.guessed_pct:.0f}% is only guessed. "
        "The table target_times has each event."
    )
    # Streams may overlap, so the sum is the most that the GPU can be busy.
    idle_pct = (
        100 * (1 - result.target_kernel_us / result.predicted_us) if result.predicted_us else 0
    )
    if scope != "run" and idle_pct >= MUCH_IDLE_PCT:
        text += (
            f"\nThat GPU would be idle for {idle_pct:.0f}% of the time or more, so the speed-up "
            "also depends on the host."
        )
    return text
