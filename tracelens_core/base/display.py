"""Cells and diagnostics as a person should see them, on the terminal or in a notebook."""

from typing import Any

import pandas as pd

from tracelens_core.cells import merged_notes
from tracelens_core.text import format_bytes, format_time, printable

FORMATS = {"_us": format_time, "_bytes": format_bytes, "_pct": "{:.1f}%".format}
_MIN_HINT_PCT = 1


def unit_suffix(column: str) -> str:
    """The end of a column's name that says how to format it, or ""."""
    return next((suffix for suffix in FORMATS if column.endswith(suffix)), "")


def cell_text(value: object, suffix: str) -> str:
    if value is None:
        return ""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return printable(str(value))
    if suffix:
        return FORMATS[suffix](value)
    return f"{value:,}" if isinstance(value, int) else f"{value:,.2f}"


def note_lines(diagnostics: pd.DataFrame, severity: str) -> list[str]:
    """Warnings, or the notes that matter and have a remedy."""
    return [
        f"{note['message']} {note['remedy']}".strip()
        for note in merged_notes(diagnostics)
        if note["severity"] == severity
        and note["code"] not in ("plugin_failed", "tables_left_out")
        and (severity == "warning" or _is_hint(note))
    ]


def _is_hint(note: dict[str, Any]) -> bool:
    return bool(note["remedy"]) and (note["time_pct"] is None or note["time_pct"] >= _MIN_HINT_PCT)
