"""A report as a folder of Parquet files, one per table."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from tracelens_core import InputError, Report, Table
from tracelens_core.arrays import Ints, objects
from tracelens_core.cells import LazyTables, as_tuples
from tracelens_export.columns import distinct

VERSION = 1
_KEY = b"tracelens"
_ROW_GROUP = 250_000


class _Versioned(msgspec.Struct):
    """All that a later version is sure to keep."""

    schema_version: int


class _About(_Versioned):
    """What a file's metadata says of its table."""

    position: int = 0
    description: str = ""
    json_columns: list[str] = []
    tuple_columns: list[str] = []  # JSON has only lists, but tuples serve as keys


def write_parquet(report: Report, folder: Path) -> None:
    for position, (name, table) in enumerate(report.items()):
        typed = _typed(table, report.declaration(name), position)
        with (folder / f"{name}.parquet").open("wb") as file:
            pq.write_table(typed, file, row_group_size=_ROW_GROUP, compression="zstd")


def _typed(table: pd.DataFrame, declaration: Table, position: int) -> pa.Table:
    about = _About(VERSION, position, declaration.description)
    fields, arrays = [], []
    for label, column in table.items():
        name = str(label)
        if pd.api.types.is_float_dtype(column):
            array = pa.array(column.where(np.isfinite(column)), from_pandas=True)
        elif pd.api.types.is_numeric_dtype(column):
            array = pa.array(column)
        else:
            codes, values = distinct(column)
            # Its type must not depend on whether this report happens to have a metric of text.
            is_mixed = (declaration.name, name) == ("summary", "value")
            array = None if is_mixed else _scalars(values)
            if array is None:
                array = pa.array(list(map(_json, values)), pa.string())
                about.json_columns.append(name)
                if any(isinstance(value, tuple) for value in values):
                    about.tuple_columns.append(name)
            array = _spread(array, codes, shared=isinstance(column.dtype, pd.CategoricalDtype))
        meaning = declaration.column(name)
        metadata = {"unit": meaning.unit, "description": meaning.description}
        fields.append(pa.field(name, array.type, metadata=metadata))
        arrays.append(array)
    return pa.table(arrays, schema=pa.schema(fields, {_KEY: msgspec.json.encode(about)}))


def _scalars(values: list[Any]) -> pa.Array | None:
    """None unless the values share one of Parquet's plain types."""
    kinds = {type(value) for value in values if value is not None}
    if kinds <= {str}:
        return pa.array(values, pa.string())
    try:
        return pa.array(values) if kinds == {bool} or kinds <= {int, float} else None
    except (OverflowError, pa.ArrowInvalid):  # an integer that its type cannot hold
        return None


def _json(value: Any) -> str | None:
    return None if value is None else json.dumps(value, ensure_ascii=False)


def _spread(values: pa.Array, codes: Ints, *, shared: bool) -> pa.Array:
    """A value for each code. `shared` text is held once, however often it repeats."""
    if not pa.types.is_string(values.type):
        return values.take(codes)
    if not shared:
        return values.cast(pa.large_string()).take(codes)
    encoded = values.dictionary_encode()
    return pa.DictionaryArray.from_arrays(encoded.indices.take(codes), encoded.dictionary)


def read_parquet(folder: Path) -> Mapping[str, pd.DataFrame]:
    # macOS leaves hidden files with the same suffix in a folder that it copies.
    files = {path: _about(path) for path in sorted(folder.glob("[!.]*.parquet"))}
    ordered = sorted(files, key=lambda path: files[path].position)
    return LazyTables({path.stem: partial(_read_table, path, files[path]) for path in ordered})


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with path.open("rb") as file:
            yield pq.ParquetFile(file)
    except (OSError, ValueError, pa.ArrowException) as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise InputError(f"{path}: cannot be read: {cause}. Write the report again.") from error


def _about(path: Path) -> _About:
    with _opened(path) as file:
        if (text := (file.schema_arrow.metadata or {}).get(_KEY)) is None:
            return _About(VERSION)  # a table that the user added
        if msgspec.json.decode(text, type=_Versioned).schema_version > VERSION:
            raise InputError(
                f"{path}: a newer tracelens wrote this report. Upgrade tracelens-export."
            )
        return msgspec.json.decode(text, type=_About)


def _read_table(path: Path, about: _About) -> pd.DataFrame:
    with _opened(path) as file:
        stored = file.read()
        columns = {}
        for name, array in zip(stored.column_names, stored.columns, strict=True):
            if name in about.json_columns:
                encoded = array.combine_chunks().dictionary_encode()
                values = map(msgspec.json.decode, encoded.dictionary.to_pylist())
                cells = objects(
                    [*(map(as_tuples, values) if name in about.tuple_columns else values), None]
                )
                columns[name] = pd.Series(
                    cells[encoded.indices.fill_null(-1).to_numpy()], dtype=object
                )
            elif array.null_count and pa.types.is_integer(array.type):
                # As floats, times in nanoseconds would lose their last digits.
                columns[name] = array.to_pandas(types_mapper=lambda _: pd.Int64Dtype())
            else:
                columns[name] = array.to_pandas()
    return pd.DataFrame(columns, copy=False)
