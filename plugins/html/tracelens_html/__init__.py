"""`-o report.html`: a report as one page that works offline."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tracelens_core import Sink, hookimpl
from tracelens_html.hooks import Hooks, View

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from pathlib import Path

    from tracelens_core import Pipeline, Report, Table


__all__ = ["View"]


def _write(report: Report, path: Path) -> None:
    from tracelens_html.page import render

    with path.open("w", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(render(report))


@hookimpl
def tracelens_hookspecs() -> type:
    return Hooks


@hookimpl
def tracelens_html_views() -> Iterable[View]:
    from tracelens_html.views import RUN_VIEWS

    return RUN_VIEWS


@hookimpl
def tracelens_sinks(pipeline: Pipeline) -> Iterator[Sink]:
    from tracelens_core.engine.tables import STEADY
    from tracelens_core.writing.ownership import head_matches
    from tracelens_html.sources import READ

    needs = [*READ, *(name for _, view in pipeline.collect("html_views") for name in view.needs)]
    needs += [STEADY + name for name in needs]
    is_own = head_matches("<!doctype html>.{1,1000}<title>[^<]* · tracelens</title>".encode())
    yield Sink("html", (".html", ".htm"), _write, needs=tuple(needs), is_own=is_own)


@hookimpl
def tracelens_analysers() -> Iterator[Table]:
    from tracelens_html import stack_times, timeline_overview

    yield timeline_overview.TABLE
    yield stack_times.TABLE
