"""A report as a workbook: its contents, a sheet per table, and what the columns mean."""

import itertools
import textwrap
from collections.abc import Container, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs
import pandas as pd

from tracelens_core import Report, Table
from tracelens_core.arrays import objects
from tracelens_export import codes, sheets, workbook_layout as layout
from tracelens_export.columns import distinct
from tracelens_export.sheets import Cell, Sheet, Style

_BLOCK_CELLS = 200_000
_SAMPLE_ROWS = 200  # that decide the widths of columns, and that are made tall enough
_MAX_WIDTH = 50
_MAX_PROSE = 600  # characters
_DESCRIPTION_WIDTH = 100
_HEADER_MARGIN = 6  # for its indent, its bold type and its filter button
_PIECE_LENGTH = sheets.MAX_CELL_LENGTH // 2  # a character is at most two UTF-16 units
# Smaller numbers would show as 0.
_LEAST_SHOWN = {Style.TWO_DECIMALS: 0.005, Style.THREE_DECIMALS: 0.0005}
# Excel keeps the name History for itself.
_RESERVED = (layout.CONTENTS, layout.COLUMNS, layout.LONG_CELLS, "History")


@attrs.frozen
class _Part:
    """The rows of a table that go on one sheet."""

    declaration: Table
    sheet: str
    rows: pd.DataFrame
    notice: str


def write_workbook(report: Report, path: Path) -> None:
    sheets.write(path, _Writer(report).all_sheets())


def _is_too_long(text: str) -> bool:
    return len(text.encode("utf-16-le", "backslashreplace")) > 2 * sheets.MAX_CELL_LENGTH


def _is_prose(cell: object) -> bool:
    """Sentences wrap. A kernel's name or a list would make its row as tall as the screen."""
    return isinstance(cell, str) and _MAX_WIDTH < len(cell) < _MAX_PROSE and cell.endswith(".")


def _lines(text: str, width: int) -> int:
    return len(textwrap.wrap(text, width)) or 1


def _parts(report: Report) -> Iterator[_Part]:
    taken = {name.casefold() for name in _RESERVED}
    room = sheets.MAX_ROWS - 1
    for name, table in report.items():
        height, width = table.shape
        for first in range(0, height or 1, room):
            notices = []
            if height > room:
                notices.append(
                    f"Too long for one sheet: this has rows {first + 1:,} to "
                    f"{min(first + room, height):,} of {height:,}."
                )
            if width > sheets.MAX_COLUMNS:
                notices.append(
                    f"The workbook has only the first {sheets.MAX_COLUMNS:,} of the {width:,} "
                    f"columns of {name}."
                )
                if not first:
                    remedy = "Write CSV or Parquet for the rest."
                    codes.WORKBOOK_COLUMNS_CUT.record(
                        report.diagnostics, notices[-1], remedy=remedy
                    )
            sheet = next(one for one in _sheet_names(name) if one.casefold() not in taken)
            taken.add(sheet.casefold())
            rows = table.iloc[first : first + room, : sheets.MAX_COLUMNS]
            yield _Part(report.declaration(name), sheet, rows, " ".join(notices))


def _sheet_names(table: str) -> Iterator[str]:
    for suffix in itertools.chain([""], (f" ({number})" for number in itertools.count(2))):
        yield table[: sheets.MAX_NAME_LENGTH - len(suffix)] + suffix


class _Writer:
    def __init__(self, report: Report) -> None:
        self._report = report
        self._parts = list(_parts(report))
        self._long: dict[str, int] = {}

    def all_sheets(self) -> Iterator[Sheet]:
        yield self._contents()
        yield from map(self._table, self._parts)
        yield self._columns()
        if self._long:
            yield self._long_cells()

    def _header(self, names: Iterable[object], numeric: Container[object] = ()) -> list[Cell]:
        return [
            Cell(str(name), Style.NUMBERS_HEADER if name in numeric else Style.HEADER)
            for name in names
        ]

    def _contents(self) -> Sheet:
        title = Path(self._report.name).name or self._report.name
        rows = [
            [Cell(title, Style.TITLE)],
            [Cell(layout.VERSION_LABEL), Cell(layout.VERSION, Style.WHOLE)],
            [Cell(self._warnings(), Style.NOTICE)],
            self._header(layout.CONTENTS_HEADER, ["Rows"]),
        ]
        top, lines = len(rows), {1: 2}
        for part in self._parts:
            rows.append(
                [
                    Cell(part.declaration.name, Style.LINK, part.sheet),
                    Cell(len(part.rows), Style.WHOLE),
                    Cell(part.declaration.description, Style.WRAPPED),
                    Cell(part.sheet),
                    Cell(part.notice, Style.NOTICE),
                ]
            )
            lines[len(rows)] = _lines(part.declaration.description, _DESCRIPTION_WIDTH)
        about_columns = Cell("The unit and meaning of every column.")
        rows.append([Cell(layout.COLUMNS, Style.LINK, layout.COLUMNS), Cell(), about_columns])
        name_width = max(len(layout.VERSION_LABEL), *(len(p.declaration.name) for p in self._parts))
        widths = (name_width + 4, 10, _DESCRIPTION_WIDTH, name_width + 4, 70)
        return Sheet(layout.CONTENTS, widths, len(rows), rows, (top, 0), False, lines)

    def _warnings(self) -> str:
        severities = self._report["diagnostics"].get("severity", ())
        count = sum(severity == "warning" for severity in severities)
        return f"Warnings that limit trust in the figures: {count}. See diagnostics." * bool(count)

    def _table(self, part: _Part) -> Sheet:
        table = part.rows
        if not len(table.columns):
            return Sheet(part.sheet, [_MAX_WIDTH], 1, [], filtered=False)
        units = [part.declaration.column(str(name)).unit for name in table.columns]
        sample = table.head(_SAMPLE_ROWS)
        widths = [_width(str(name), column) for name, column in sample.items()]
        lines = {1: 2}
        for number, row in enumerate(sample.to_numpy(object).tolist(), 2):
            if prose := list(filter(_is_prose, row)):
                lines[number] = max(_lines(text, _MAX_WIDTH) for text in prose)

        def rows() -> Iterator[Sequence[Cell]]:
            yield self._header(table.columns, sample.select_dtypes("number").columns)
            step = max(_BLOCK_CELLS // len(units), 1)
            for first in range(0, len(table), step):
                columns = (column for _, column in table.iloc[first : first + step].items())
                yield from zip(*map(self._column, columns, units), strict=True)

        return Sheet(part.sheet, widths, len(table) + 1, rows(), frozen=(1, 1), lines=lines)

    def _column(self, column: "pd.Series[Any]", unit: str) -> list[Cell]:
        codes, values = distinct(column)
        decimals = Style.TWO_DECIMALS if unit == "%" else Style.THREE_DECIMALS
        cells: list[Cell] = objects(self._cell(v, decimals) for v in values)[codes].tolist()
        return cells

    def _cell(self, value: object, decimals: Style) -> Cell:
        if isinstance(value, float):
            is_extreme = value and not _LEAST_SHOWN[decimals] <= abs(value) < 10**sheets.MAX_DIGITS
            return Cell(value, Style.SCIENTIFIC if is_extreme else decimals)
        if value is None:
            return Cell()
        if isinstance(value, bool):
            return Cell(value)
        if isinstance(value, int) and abs(value) < 10**sheets.MAX_DIGITS:
            return Cell(value, Style.WHOLE)
        text = str(value)
        if _is_too_long(text):
            text = layout.shortened(text, self._long.setdefault(text, len(self._long) + 1))
        return Cell(text, Style.WRAPPED if _is_prose(text) else Style.TEXT)

    def _columns(self) -> Sheet:
        rows = [self._header(("Table", "Column", "Unit", "Meaning"))]
        lines = {}
        for table, part in {part.declaration.name: part for part in self._parts}.items():
            for name in map(str, part.rows.columns):
                column = part.declaration.column(name)
                meaning = Cell(column.description, Style.WRAPPED)
                rows.append([Cell(table), Cell(name), Cell(column.unit), meaning])
                lines[len(rows)] = _lines(column.description, _DESCRIPTION_WIDTH)
        return Sheet(layout.COLUMNS, (32, 44, 12, _DESCRIPTION_WIDTH), len(rows), rows, lines=lines)

    def _long_cells(self) -> Sheet:
        rows = [self._header(("Number", "Text too long for one cell, continued to the right"))]
        for text, number in self._long.items():
            pieces = (text[at : at + _PIECE_LENGTH] for at in range(0, len(text), _PIECE_LENGTH))
            rows.append([Cell(number, Style.WHOLE), *map(Cell, pieces)])
        width = max(map(len, rows))
        widths = [10, *[_MAX_WIDTH] * (width - 1)]
        return Sheet(layout.LONG_CELLS, widths, len(rows), rows, filtered=False)


def _width(name: str, sample: "pd.Series[Any]") -> int:
    _, values = distinct(sample)
    shown = (f"{v:,.3f}" if type(v) in (int, float) else str(v) for v in values if v is not None)
    # Numbers that do not fit show as ###, and later rows may be longer than the sample's.
    content = max(map(len, shown), default=0) + 4
    # A header wraps at its spaces, here into two lines.
    header = max(len(name) * 2 // 3, *map(len, name.split(" "))) + _HEADER_MARGIN
    return min(max(content, header), _MAX_WIDTH)
