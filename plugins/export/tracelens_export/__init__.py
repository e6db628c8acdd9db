"""Reports as Excel workbooks and as folders of Parquet files, and the table of all events."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from tracelens_core import Sink, hookimpl

if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping
    from pathlib import Path

    import pandas as pd

    from tracelens_core import Pipeline, Report, Table

_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


# Every output and saved report passes by these sinks, so the libraries load only when needed.
def _write_workbook(report: Report, path: Path) -> None:
    from tracelens_export.workbook_writer import write_workbook

    write_workbook(report, path)


def _read_workbook(pipeline: Pipeline, path: Path) -> Mapping[str, pd.DataFrame] | None:
    if path.suffix.lower() not in _WORKBOOK_SUFFIXES or not path.is_file():
        return None
    from tracelens_export.workbook_reader import read_workbook

    return read_workbook(pipeline, path)


def _is_own_workbook(path: Path) -> bool:
    from tracelens_export.workbook_reader import is_own

    return is_own(path)


def _write_parquet(report: Report, folder: Path) -> None:
    from tracelens_export.parquet import write_parquet

    write_parquet(report, folder)


def _read_parquet(folder: Path) -> Mapping[str, pd.DataFrame] | None:
    if not (folder / "diagnostics.parquet").is_file():  # every report has this table
        return None
    from tracelens_export.parquet import read_parquet

    return read_parquet(folder)


@hookimpl
def tracelens_sinks(pipeline: Pipeline) -> Iterator[Sink]:
    yield Sink(
        "xlsx",
        (".xlsx",),
        _write_workbook,
        read=partial(_read_workbook, pipeline),
        is_own=_is_own_workbook,
    )
    yield Sink("parquet", (".parquet",), _write_parquet, folder=True, read=_read_parquet)


@hookimpl
def tracelens_analysers() -> Iterator[Table]:
    from tracelens_export.events import TABLE

    yield TABLE
