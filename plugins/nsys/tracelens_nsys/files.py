"""Telling exports and reports by content. Every input comes by here, so it imports little."""

from collections.abc import Sequence
from pathlib import Path

from tracelens_core import Source

_REPORT = b"NVIDIA Tegra Profiler Report"
_REPORT_SUFFIXES = (".nsys-rep", ".qdrep")


def is_database(source: Source) -> bool:
    return source.head.startswith(b"SQLite format 3\0")


def claims(source: Source) -> bool:
    if not is_database(source):
        return source.head.startswith(_REPORT) or (
            source.path.suffix in _REPORT_SUFFIXES and b"\0" in source.head
        )
    if b"StringIds" in source.head or b"rocpd_" in source.head:
        return b"StringIds" in source.head
    from tracelens_core import open_database

    # As tables are added, SQLite moves its list of them to wherever the file then ends.
    with open_database(source) as database:
        return bool(database.columns("StringIds"))


def redundant(paths: Sequence[Path]) -> dict[Path, str]:
    """Reports that lie beside their export."""
    exports = {path.with_suffix("") for path in paths if path.suffix not in _REPORT_SUFFIXES}
    reports = (path for path in paths if path.suffix in _REPORT_SUFFIXES)
    return {path: "" for path in reports if path.with_suffix("") in exports}
