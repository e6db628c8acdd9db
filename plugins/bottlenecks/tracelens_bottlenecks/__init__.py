"""Why the GPU waits, and what a fix would gain: idle blame, critical path, what-if and memory."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tracelens_bottlenecks.hooks import Answer, Cause, Hooks
from tracelens_bottlenecks.options import BottleneckOptions
from tracelens_core import NotApplicable, hookimpl

if TYPE_CHECKING:
    import click

    from tracelens_core import Headline, Report, Section, Table
    from tracelens_core.arrays import Floats


__all__ = ["Answer", "Cause"]


@hookimpl
def tracelens_hookspecs() -> type:
    return Hooks


@hookimpl
def tracelens_bottlenecks_causes(report: Report) -> list[Cause]:
    from tracelens_bottlenecks.causes import known_causes

    return known_causes(report)


@hookimpl
def tracelens_bottlenecks_questions(report: Report) -> list[Answer]:
    from tracelens_bottlenecks.questions import standard_answers

    return list(standard_answers(report))


@hookimpl
def tracelens_options() -> type:
    return BottleneckOptions


@hookimpl
def tracelens_commands() -> list[click.Command]:
    from tracelens_bottlenecks.command import what_if

    return [what_if]


@hookimpl
def tracelens_predict(report: Report, factors: Floats) -> float | None:
    from tracelens_bottlenecks.replay import Replay

    try:
        return report.cached(Replay).predict(factors)
    except NotApplicable:
        return None


@hookimpl
def tracelens_analysers() -> list[Table]:
    from tracelens_bottlenecks import (
        critical_path,
        idle,
        launches,
        memory,
        questions,
        sequences,
        verdict,
    )

    return [
        verdict.TABLE,
        idle.TABLE,
        critical_path.TABLE,
        questions.TABLE,
        *launches.TABLES,
        *sequences.TABLES,
        *memory.TABLES,
    ]


@hookimpl
def tracelens_summary() -> list[Headline | Section]:
    from tracelens_bottlenecks.overview import PARTS

    return PARTS
