"""`-o report.html`: a report as one page that works offline."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tracelens_core import Sink, hookimpl

if TYPE_CHECKING:
    from collections.abc import Iterator
    from pathlib import Path

    from tracelens_core import Report, Table


def _write(report: Report, path: Path) -> None:
    from tracelens_html.page import render

    path.write_text(render(report), encoding="utf-8", errors="backslashreplace")


@hookimpl
def tracelens_sinks() -> Iterator[Sink]:
    from tracelens_core.writing.ownership import head_matches
    from tracelens_html.sources import PLUGIN_OF

    is_own = head_matches("<!doctype html>.{1,1000}<title>[^<]* · tracelens</title>".encode())
    yield Sink("html", (".html", ".htm"), _write, needs=tuple(PLUGIN_OF), is_own=is_own)


@hookimpl
def tracelens_analysers() -> Iterator[Table]:
    from tracelens_html import stack_times, timeline_overview

    yield timeline_overview.TABLE
    yield stack_times.TABLE
