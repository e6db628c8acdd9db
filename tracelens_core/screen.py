"""The terminal screen. It reads only tables, and prints text from a trace as text."""

from __future__ import annotations

import errno
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from tracelens_core.cells import merged_notes, plain_rows, records
from tracelens_core.cli.command import complain
from tracelens_core.declarations import SCREEN_BARS
from tracelens_core.options import RunOptions
from tracelens_core.report import Report
from tracelens_core.text import format_bytes, format_time, printable

_MAX_WIDTH = 100
_MIN_TEXT_WIDTH = 14
_BAR_ORDER = 20
_MAX_ROWS = 20
_MAX_HINTS = 3
_MIN_HINT_PCT = 1
# Glyphs tell the parts apart where there is no colour.
_PARTS = (
    ("compute_us", "compute", "█", "#", "blue"),
    ("exposed_comm_us", "communication", "▓", "=", "magenta"),
    ("exposed_memcpy_us", "copies", "▒", "+", "yellow"),
    ("idle_us", "idle", "·", ".", "bright_black"),
)
FORMATS = {"_us": format_time, "_bytes": format_bytes, "_pct": "{:.1f}%".format}


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError(errno.EPIPE, "closed pipe")  # rich would exit with 1


def _console() -> Console:
    console = _Console(markup=False, highlight=False, emoji=False)
    console.width = min(console.width, _MAX_WIDTH)
    return console


def show(title: str, content: str | pd.DataFrame) -> None:
    """Print a paragraph or a small table as a Section of the screen would look."""
    console = _console()
    if title:
        console.print()
        console.print(Text(printable(title), "bold"))
    if isinstance(content, str):
        for paragraph in content.split("\n"):
            _print_wrapped(console, paragraph)
    else:
        for line in _grid(content, console.width - 2):
            console.print(Text("  ") + line, no_wrap=True, overflow="crop")


def show_report(report: Report) -> None:
    console = _console()
    console.print(Text(printable(Path(report.name).name or report.name), "bold"))
    if asked := report.pipeline.options(RunOptions).tables:
        _show_tables(report)
    else:
        sections = report.sections()
        for section, content in sections:
            if section.order <= _BAR_ORDER:
                show(section.title, content)
        if "devices" in report:
            _show_bars(console, report["devices"])
        for section, content in sections:
            if section.order > _BAR_ORDER:
                show(section.title, content)
    _show_notes(console, "Warnings", "yellow", note_lines(report, "warning"))
    if not asked:
        _show_notes(console, "To see more", "none", note_lines(report, "info")[:_MAX_HINTS])


def _show_tables(report: Report) -> None:
    for name in report:
        if (
            name not in ("summary", "diagnostics")
            or name in report.pipeline.options(RunOptions).tables
        ):
            table = report[name]
            first = [c for c in report.declaration(name).preview if c in table]
            first = [c for c in ("rank",) if first and c in table and c not in first] + first
            show(name, (table[first] if first else table).head(_MAX_ROWS))
            rows = f"{len(table):,} row{'s' * (len(table) != 1)}"
            show("", f"{rows} of {len(table.columns)} columns; -o DIR writes them all.")


def print_warnings(report: Report) -> None:
    """The report's warnings on standard error, for commands that print no screen."""
    for line in note_lines(report, "warning"):
        complain(f"warning: {line}")


def note_lines(report: Report, severity: str) -> list[str]:
    """Warnings, or the notes that matter and have a remedy."""
    return [
        f"{note['message']} {note['remedy']}".strip()
        for note in merged_notes(report["diagnostics"])
        if note["severity"] == severity
        and note["code"] not in ("plugin_failed", "tables_left_out")
        and (severity == "warning" or _is_hint(note))
    ]


def _is_hint(note: dict[str, Any]) -> bool:
    return bool(note["remedy"]) and (note["time_pct"] is None or note["time_pct"] >= _MIN_HINT_PCT)


def _show_notes(console: Console, title: str, colour: str, lines: list[str]) -> None:
    if lines:
        console.print()
        console.print(Text(title, f"bold {colour}"))
        for line in lines:
            _print_wrapped(console, line, "- ")


def _print_wrapped(console: Console, paragraph: str, bullet: str = "") -> None:
    lead = "  " + bullet
    for line in Text(printable(paragraph)).wrap(console, console.width - len(lead)):
        line.rstrip()
        console.print(Text(lead) + line)
        lead = " " * len(lead)


def _show_bars(console: Console, devices: pd.DataFrame) -> None:
    rows = records(devices)
    labels = [f"rank {r['rank']}" if "rank" in r else f"GPU {r['device']}" for r in rows]
    if len(set(labels)) < len(labels):
        labels = [f"rank {row['rank']} GPU {row['device']}" for row in rows]
    label_width = max(map(len, labels)) + 1 if len(rows) > 1 else 0
    glyphs = [part[3 if console.options.ascii_only else 2] for part in _PARTS]
    times = devices[[part[0] for part in _PARTS]]
    width = console.width - 2 - label_width
    # Rounding the running total keeps every bar on one scale, without drift.
    edges = (times.cumsum(axis=1) * width / (times.sum(axis=1).max() or 1)).round().astype(int)

    console.print()
    mean = " (figures are means)" if len(rows) > 1 else ""
    console.print(Text(f"Where the GPU's time went{mean}", "bold"))
    for label, ends in list(zip(labels, edges.to_numpy().tolist(), strict=True))[:SCREEN_BARS]:
        bar = Text("  " + label.ljust(label_width)[:label_width])
        for glyph, part, start, end in zip(glyphs, _PARTS, [0, *ends], ends, strict=False):
            bar.append(glyph * (end - start), part[4])
        console.print(bar, no_wrap=True)
    if len(rows) > SCREEN_BARS:
        console.print(f"  and {len(rows) - SCREEN_BARS:,} more, in the table devices")
    means = times.mean()
    for glyph, (column, name, *_, colour) in zip(glyphs, _PARTS, strict=True):
        if not means[column]:
            continue
        share = 100 * means[column] / (means.sum() or 1)
        figures = f" {name:<14}{format_time(means[column]):>9}{share:>7.1f}%"
        console.print(Text.assemble("  ", (glyph, colour), figures))


def _grid(table: pd.DataFrame, width: int) -> Iterator[Text]:
    """Lines of at most `width`: long text is cut first, then columns go from the right."""
    columns: list[list[str]] = []
    numeric: list[bool] = []
    for name, values in zip(
        map(str, table.columns), zip(*plain_rows(table), strict=True), strict=False
    ):
        suffix = next((suffix for suffix in FORMATS if name.endswith(suffix)), "")
        stem = name.removesuffix(suffix)
        heading = name if sum(stem + end in table for end in ("", *FORMATS)) > 1 else stem
        columns.append([printable(heading), *(cell_text(v, suffix) for v in values)])
        numeric.append(all(isinstance(value, int | float | None) for value in values))
    widths = [max(map(cell_len, column)) for column in columns]
    least = [w if n else min(w, _MIN_TEXT_WIDTH) for w, n in zip(widths, numeric, strict=True)]
    while len(least) > 1 and sum(least) + 2 * len(least) - 2 > width:
        least.pop()
    widths = widths[: len(least)]
    while (excess := sum(widths) + 2 * len(widths) - 2 - width) > 0 and widths != least:
        widest = max(range(len(widths)), key=lambda i: (widths[i] > least[i], widths[i]))
        widths[widest] -= min(max(excess // 4, 1), widths[widest] - least[widest])
    for number, cells in enumerate(zip(*columns, strict=True)):
        line = Text(style="dim" if number == 0 else "")
        for cell, room, right in zip(cells, widths, numeric, strict=False):
            text = Text(cell)
            text.truncate(room, overflow="ellipsis")
            text.align("right" if right else "left", room)
            line += text + "  "
        line.rstrip()
        yield line


def cell_text(value: object, suffix: str) -> str:
    if value is None:
        return ""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return printable(str(value))
    if suffix:
        return FORMATS[suffix](value)
    return f"{value:,}" if isinstance(value, int) else f"{value:,.2f}"
