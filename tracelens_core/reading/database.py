"""Reading a SQLite input into columns, without leaving anything beside it."""

import itertools
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tracelens_core.arrays import Interner
from tracelens_core.base import codes
from tracelens_core.reading.source import Source

_BATCH_ROWS = 1 << 9  # few enough to stay in the cache, and to set off no garbage collection
_COPY_AGAIN = "Copy or export the file again."


class Database:
    """Get one from `open_database`. Table and column names are the caller's, never the file's."""

    def __init__(self, connection: sqlite3.Connection, source: Source) -> None:
        self._connection, self._source = connection, source

    def columns(self, table: str) -> set[str]:
        """The columns of a table or view; none if there is no such table."""
        found = self._connection.execute("SELECT name FROM pragma_table_info(?)", (table,))
        return {name.decode(errors="replace") for (name,) in found}

    def read(
        self,
        table: str,
        integers: Mapping[str, str],
        texts: Mapping[str, str] | None = None,
        reals: Mapping[str, str] | None = None,
        tidy: Callable[[str], str] = str,
    ) -> pd.DataFrame:
        """A table in its own order. Each mapping is from a new name to the file's: `a` or `a|b`.

        Texts come as categoricals, after `tidy`. NULL or a missing column gives -1, "" or NaN,
        and a missing table gives no rows.
        """
        present, texts, reals = self.columns(table), texts or {}, reals or {}
        selected = [
            next((form % name for name in names.split("|") if name in present), blank)
            for wanted, form, blank in (
                (integers, 'IFNULL("%s", -1)', "-1"),
                (texts, "IFNULL(CAST(\"%s\" AS TEXT), '')", "''"),
                (reals, '"%s"', "NULL"),
            )
            for names in wanted.values()
        ]
        words = {name: Interner[str]() for name in texts}
        types: dict[str, type] = dict.fromkeys(integers, np.int64)
        types |= dict.fromkeys(texts, np.int32) | dict.fromkeys(reals, np.float64)
        pieces: dict[str, list[Any]] = {name: [np.empty(0, kind)] for name, kind in types.items()}
        query = f'SELECT {", ".join(selected)} FROM "{table}"'
        rows = self._connection.execute(query) if present else iter(())
        while batch := list(itertools.islice(rows, _BATCH_ROWS)):
            for name, values in zip(types, zip(*batch, strict=True), strict=True):
                if name in words:
                    raw = Interner[bytes]()
                    codes = raw.ids(values)
                    tidied = (tidy(text.decode(errors="replace")) for text in raw)
                    pieces[name].append(words[name].ids(tidied)[codes])
                    continue
                try:
                    pieces[name].append(np.array(values, types[name]))
                except (ValueError, OverflowError) as error:
                    cause = f"the database is corrupt: {table} has no number where one belongs"
                    raise self._source.refuse(cause, _COPY_AGAIN) from error
        columns: dict[str, Any] = {name: np.concatenate(pieces.pop(name)) for name in types}
        for name, known in words.items():
            columns[name] = pd.Categorical.from_codes(columns[name], pd.Index(known, dtype=object))
        return pd.DataFrame(columns, copy=False)


@contextmanager
def open_database(source: Source) -> Iterator[Database]:
    """Within the block, SQLite's errors become an InputError that names the cause."""
    with source.as_file() as path:
        _check_whole(source, path)
        address = f"{path.absolute().as_uri()}?mode=ro&immutable=1"
        try:
            with closing(sqlite3.connect(address, uri=True)) as connection:
                connection.text_factory = bytes
                connection.execute("PRAGMA cell_size_check = ON")
                yield Database(connection, source)
        # SQLite quotes a damaged schema in its message, which then may not be UTF-8.
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            raise source.refuse(f"the database is corrupt ({error})", _COPY_AGAIN) from error


def _check_whole(source: Source, path: Path) -> None:
    """SQLite would take the missing end of a page for zeros, and immutable ignores the log."""
    head = source.head
    page_bytes = int.from_bytes(head[16:18])
    expected = (1 << 16 if page_bytes == 1 else page_bytes) * int.from_bytes(head[28:32])
    if (size := path.stat().st_size) < max(expected, 512):
        raise source.refuse(f"the database is cut short, after {size:,} bytes", _COPY_AGAIN)
    logs = (Path(f"{source.path}-{suffix}") for suffix in ("wal", "journal"))
    if any(log.is_file() and log.stat().st_size for log in logs):
        codes.UNFINISHED_DATABASE.record(source.diagnostics)
