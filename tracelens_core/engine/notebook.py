"""A Report as a notebook shows it. It builds only what the terminal screen needs too."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from html import escape
from typing import TYPE_CHECKING

from tracelens_core.base.display import cell_text, note_lines, unit_suffix
from tracelens_core.cells import records
from tracelens_core.text import printable

if TYPE_CHECKING:
    from tracelens_core.engine.report import Report


def report_html(report: Report) -> str:
    figures = list(_figures(report))
    warnings = note_lines(report["diagnostics"], "warning")  # after the figures, which may add some
    tables = [(name, report.declaration(name).description) for name in report._offered()]
    parts = [f"<h4>{_text(report.name)}</h4>"]
    if warnings:
        items = "".join(f"<li>{_text(line)}</li>" for line in warnings)
        parts.append(f"<strong>Warnings</strong><ul>{items}</ul>")
    parts.append(_table(figures))
    parts.append(
        "<details><summary>Tables: <code>report[name]</code> gives a DataFrame, or says why "
        f"this input has none</summary>{_table(tables)}</details>"
    )
    # The classes keep MathJax from reading the text between two dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _figures(report: Report) -> Iterator[tuple[str, str]]:
    """The known metrics. Those that each rank has are given as their range over the ranks."""
    summary = report.get("summary")
    by_name: dict[str, list[object]] = {}
    for row in [] if summary is None else records(summary):
        if row["value"] is not None:
            by_name.setdefault(row["metric"], []).append(row["value"])
    for name, values in by_name.items():
        suffix = unit_suffix(name)
        numbers = [v for v in values if isinstance(v, int | float) and not isinstance(v, bool)]
        ends = [min(numbers), max(numbers)] if numbers else values
        shown = list(dict.fromkeys(cell_text(value, suffix) for value in ends))
        yield name, " to ".join(shown) if numbers or len(shown) == 1 else "differs between ranks"


def _table(rows: Iterable[tuple[str, str]]) -> str:
    left = 'style="text-align:left"'
    cells = (f"<th {left}>{_text(name)}</th><td {left}>{_text(text)}</td>" for name, text in rows)
    return f"<table>{''.join(f'<tr>{row}</tr>' for row in cells)}</table>"


def _text(text: str) -> str:
    return escape(printable(text))
