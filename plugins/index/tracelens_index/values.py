"""Report cells as values that SQLite can store. A saved report may hold anything."""

import json
from collections import Counter
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, TypeAlias

from tracelens_core.text import encodable

Row: TypeAlias = dict[str, Any]


def text(value: object) -> str | None:
    """Lone surrogates, from file names and broken JSON, are spelt out."""
    return None if value is None else encodable(str(value))


def as_json(value: object) -> str | None:
    if value is None:
        return None
    return text(json.dumps(value, ensure_ascii=False, separators=(",", ":")))


def number(value: object) -> float | None:
    """SQLite makes it an integer where the column is one."""
    try:
        converted = float(value) if isinstance(value, int | float | str) else None
    except (ValueError, OverflowError):
        return None
    return converted if converted is not None and abs(converted) < float("inf") else None


def numbers(row: Row, sources: Mapping[str, str], unreadable: Counter[str]) -> Row:
    """For each of our columns, the number in the report's. What is no number is counted."""
    found = {column: number(row.get(source)) for column, source in sources.items()}
    unreadable.update(
        source
        for column, source in sources.items()
        if found[column] is None and row.get(source) is not None
    )
    return found


def date(seconds: float) -> str:
    """A Unix time as SQLite's `datetime()` writes it, so that dates compare as text."""
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M:%S")
