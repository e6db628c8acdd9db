"""Table cells as plain Python values, for sinks, and back again."""

import ast
import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from tracelens_core.text import encodable

__all__ = [
    "LazyTables",
    "as_tuples",
    "is_report",
    "merged_notes",
    "plain",
    "plain_rows",
    "records",
    "restored",
]

_SLICE_ROWS = 20_000
_ARGUMENT_COLUMNS = ("Input ", "Concrete Inputs")
# Every report, ours or AMD TraceLens's, has one of these.
_TELLTALES = {
    "diagnostics",
    "gpu_timeline",
    "ops_summary",
    "kernel_summary",
    "unified_perf_summary",
}


def plain(value: Any) -> Any:
    """The value with no numpy or pandas type inside it. Whatever is unknown becomes None."""
    if value is None or type(value) in (int, bool):
        return value
    if type(value) is str:
        return encodable(value)
    if isinstance(value, np.generic | np.ndarray):
        return plain(value.tolist())
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    if isinstance(value, list):
        return list(map(plain, value))
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    return None if value is pd.NA or value is pd.NaT else str(value)


def plain_rows(table: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    """In slices, so that a long table never exists whole as Python objects."""
    for first in range(0, len(table), _SLICE_ROWS):
        columns = table.iloc[first : first + _SLICE_ROWS].items()
        yield from zip(*(_plain_cells(column) for _, column in columns), strict=True)


def _plain_cells(column: "pd.Series[Any]") -> Iterable[Any]:
    """Most columns hold only finite numbers, which need no look at each."""
    cells: list[Any] = column.tolist()
    is_numeric = isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"
    return cells if is_numeric and np.isfinite(column.to_numpy()).all() else map(plain, cells)


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """The rows as JSON holds them."""
    names = [str(name) for name in table.columns]
    return [dict(zip(names, row, strict=True)) for row in plain_rows(table)]


def merged_notes(diagnostics: pd.DataFrame) -> list[dict[str, Any]]:
    """The rows of `diagnostics` as a reader should see them.

    What ranks share is said once, and `message` names the ranks and the count.
    """
    alike: dict[tuple[str, ...], list[dict[str, Any]]] = {}
    for row in records(diagnostics):
        is_own = row["code"] == "tables_left_out" or row.get("rank") is None
        alike.setdefault((row["severity"], row["code"], row["message"] * is_own), []).append(row)
    notes = []
    for (_, code, own_words), rows in alike.items():
        row = max(rows, key=lambda row: row["time_pct"] or 0)
        message = row["message"]
        if code != "tables_left_out" and row["count"] > 1:
            message = f"{message.removesuffix('.')} ({row['count']:,}×)."
        if not own_words:
            ranks = len({row["rank"] for row in rows})
            where = f"On {ranks} ranks, such as" if ranks > 1 else "Rank"
            message = f"{where} {int(row['rank'])}: {message}"
        notes.append(row | {"message": message, "remedy": row["remedy"] or ""})
    return notes


def is_report(tables: Iterable[str]) -> bool:
    """Whether tables with these names are a saved report, and not just any files or sheets."""
    return not _TELLTALES.isdisjoint(tables)


class LazyTables(Mapping[str, pd.DataFrame]):
    """A saved report's tables, each read when it is first asked for."""

    def __init__(self, readers: Mapping[str, Callable[[], pd.DataFrame]]) -> None:
        self._readers = {name: cache(read) for name, read in readers.items()}

    def __getitem__(self, name: str) -> pd.DataFrame:
        return self._readers[name]()

    def __contains__(self, name: object) -> bool:
        return name in self._readers

    def __iter__(self) -> Iterator[str]:
        return iter(self._readers)

    def __len__(self) -> int:
        return len(self._readers)


def restored(table: pd.DataFrame) -> pd.DataFrame:
    """A table that was read from a file, with its structured cells as Python values again.

    Arguments become nested tuples however they were stored, so that they can be keys.
    """
    columns = {}
    for name, column in table.items():
        if pd.api.types.is_object_dtype(column) or pd.api.types.is_string_dtype(column):
            parse = cache(_parsed)
            cells = [parse(cell) if isinstance(cell, str) else cell for cell in column]
            if any(isinstance(cell, list | tuple | dict) for cell in cells):
                keep = as_tuples if str(name).startswith(_ARGUMENT_COLUMNS) else lambda cell: cell
                cells = [keep(cell) if cell == cell else None for cell in cells]
                columns[name] = pd.Series(cells, table.index, object)
    return pd.DataFrame({name: columns.get(name, column) for name, column in table.items()})


def _parsed(text: str) -> Any:
    """The tuple, list or dict that the text spells, else the text. Nothing is evaluated."""
    if not text.startswith(("(", "[", "{")):
        return text
    try:
        with warnings.catch_warnings(action="ignore"):  # Python would comment on odd escapes
            value = ast.literal_eval(_WithoutNumpy().visit(ast.parse(text, mode="eval")))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return text
    return value if isinstance(value, tuple | list | dict) else text


class _WithoutNumpy(ast.NodeTransformer):
    """AMD TraceLens's cells hold `np.float64(1.5)`, `np.True_` and `nan`."""

    def visit_Call(self, node: ast.Call) -> Any:
        is_cast = len(node.args) == 1 and ast.unparse(node.func).startswith("np.")
        return self.visit(node.args[0]) if is_cast else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        return ast.Constant(node.attr == "True_") if node.attr in ("True_", "False_") else node

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(None) if node.id in ("nan", "inf") else node

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        # A shortened list, `[0, 1, ..., 63]`, is no value and must stay text.
        return ast.Name("...") if node.value is ... else node


def as_tuples(value: Any) -> Any:
    """Nested lists as nested tuples, which can be keys."""
    return tuple(map(as_tuples, value)) if isinstance(value, list | tuple) else value
