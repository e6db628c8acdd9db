"""Tables as plain arrays. The rules make many small steps, for which DataFrames are slow."""

from typing import Any

from tracelens_core.arrays import Columns, Ints, Mask
from tracelens_core.cells import plain


def take(columns: Columns, rows: Ints | Mask) -> Columns:
    return {name: column[rows] for name, column in columns.items()}


def as_records(columns: Columns) -> list[dict[str, Any]]:
    """As plain values, with None for what is unknown."""
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, map(plain, row), strict=True)) for row in rows]
