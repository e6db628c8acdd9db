"""Cutting a table back to AMD TraceLens's columns. tracelens adds its own only at the end."""

from fnmatch import fnmatchcase

import pandas as pd

from tracelens_core import Report

CUMULATIVE = "Cumulative Percentage (%)"
SHORT_SHARE = "Short Kernel duration (µs) percent of total time"
ROOFLINE = ("Roofline *", "Pct Roofline_*")
OVERLAP = ("*overlap*",)


def matching(table: pd.DataFrame, *patterns: str) -> list[str]:
    return [name for name in table.columns if any(fnmatchcase(name, p) for p in patterns)]


def without(table: pd.DataFrame, *patterns: str) -> pd.DataFrame:
    return table.drop(columns=matching(table, *patterns))


def through(table: pd.DataFrame | None, last: str, *also: str) -> pd.DataFrame | None:
    """The columns up to `last`, and the later ones that match a pattern in `also`.

    `rank`, and `device` within a rank, stay where there are several: rows would look like repeats.
    """
    if table is None:
        return None
    names = list(table.columns)
    lanes = table.reindex(columns=["rank", "device"]).fillna(-1).drop_duplicates()
    several = {"device": lanes["rank"].duplicated().any(), "rank": lanes["rank"].nunique() > 1}
    kept = [lane for lane, needed in several.items() if needed]
    return table[
        list(dict.fromkeys([*names[: names.index(last) + 1], *matching(table, *also, *kept)]))
    ]


def or_headings(report: Report, name: str) -> pd.DataFrame:
    """The table; if the trace has nothing for it, only its headings."""
    empty = pd.DataFrame(columns=[column.name for column in report.declaration(name).columns])
    return report.get(name, empty)


def with_known_threads(table: pd.DataFrame) -> pd.DataFrame:
    """AMD TraceLens has `Unknown` where an op has no thread, as within a graph replay."""
    names = matching(table, "process_name*", "process_label*", "thread_name*")
    return table.assign(
        **{name: table[name].astype(object).where(table[name].notna(), "Unknown") for name in names}
    )


def as_lists(value: object) -> object:
    """A cell with lists for its tuples, as trace files and roofline tables have arguments."""
    return list(map(as_lists, value)) if isinstance(value, tuple) else value


def top(table: pd.DataFrame | None, rows: int | None) -> pd.DataFrame | None:
    return table if table is None else table.iloc[:rows]
