"""The tables that every report has, whatever the plugins."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import attrs
import numpy as np
import pandas as pd

from tracelens_core.arrays import objects
from tracelens_core.base import codes
from tracelens_core.base.diagnostics import Diagnostic
from tracelens_core.base.errors import NotApplicable
from tracelens_core.cells import records
from tracelens_core.declarations import Column, Table
from tracelens_core.op_columns import RANK

if TYPE_CHECKING:
    from tracelens_core.engine.report import Report


# Before a name in `Pipeline.analyse(tables=…)`: that table of each rank's steady part.
STEADY = "steady:"


class WorkingTable(Table):
    """What the bundled plugins pass between ranks or to each other. It is not in the reference,
    and may change in any release.
    """


def left_out_message(reason: str, tables: Sequence[str]) -> str:
    return f"Left out, because {reason}: {', '.join(tables)}."


def why_left_out(diagnostics: pd.DataFrame, table: str) -> NotApplicable | None:
    """Reads `left_out_message` back from a saved report, which keeps the reason nowhere else."""
    for note in records(diagnostics):
        found = re.fullmatch(r"Left out, because (.*): (.*)\.", str(note.get("message")), re.DOTALL)
        if (
            note.get("code") == codes.TABLES_LEFT_OUT.name
            and found
            and table in found[2].split(", ")
        ):
            return NotApplicable(found[1], note.get("remedy") or "")
    return None


def _summary(report: Report) -> pd.DataFrame:
    rows = [attrs.astuple(metric) for metric in report.metrics()]
    return pd.DataFrame(rows, columns=["metric", "value", "unit"], dtype=object)


def _diagnostics(report: Report) -> pd.DataFrame:
    notes = report.notes()
    cells = {name: [getattr(n, name) for n in notes] for name in attrs.fields_dict(Diagnostic)}
    numbers = {"count": np.int64, "time_pct": np.float64}
    return pd.DataFrame(
        {
            name: np.array(values, numbers[name]) if name in numbers else values or objects(())
            for name, values in cells.items()
        }
    )


# In every report, whatever `--plugins` and `--tables` say.
ALWAYS = (
    Table(
        "summary",
        "The headline figures. Times are means over the devices.",
        (
            Column("metric", "", "The figure's name."),
            Column("value", "", "Its value; blank if it cannot be known."),
            Column("unit", "", "Its unit."),
        ),
        _summary,
    ),
    Table(
        "diagnostics",
        "Whatever was repaired, dropped, guessed or doubted, and the tables that were left out.",
        (
            Column("severity", "", "warning if it limits trust in the figures, else info."),
            Column("code", "", "A stable name for the kind of finding."),
            Column("count", "", "How many events, steps or tables it concerns."),
            Column("message", "", "What happened."),
            Column("time_pct", "%", "The share of time concerned; the message says of what."),
            Column("remedy", "", "What to do about it."),
        ),
        _diagnostics,
    ),
)
RANKS = Table(
    "ranks",
    "The traces of the run.",
    (
        RANK,
        Column("file", "", "Where its trace is."),
        Column("origin_ns", "ns", "The time on its own clock from which its events are counted."),
        Column("window_start_ns", "ns", "The start of its window, on its own clock."),
        Column("window_end_ns", "ns", "The end of its window, on its own clock."),
    ),
    lambda report: report["ranks"],  # a run's report has it from the start
    scope="run",
)
