"""`kernel_sources` as the screen and the audit file show it."""

import json
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd

from tracelens_core import Report
from tracelens_core.cells import records
from tracelens_kernel_source.options import NAME
from tracelens_kernel_source.symbols import symbol_of

_SECTION_ROWS = 5


def over_ranks(table: pd.DataFrame) -> pd.DataFrame:
    """One row per kernel and place, with times and shares over all ranks."""
    groups = table.groupby(["name", "verdict", "source_file", "line"], sort=False, dropna=False)
    merged = table.assign(time_us=groups["time_us"].transform("sum"))[groups.cumcount() == 0]
    merged = merged.assign(gpu_pct=100 * merged["time_us"] / (merged["time_us"].sum() or np.nan))
    return merged.sort_values("time_us", ascending=False, kind="stable")


def brief(table: pd.DataFrame, rows: int) -> pd.DataFrame:
    """The top kernels, narrow enough for a terminal."""
    top = records(over_ranks(table).head(rows))
    places = []
    for row in top:
        if row["patchable"]:
            mark = " (ambiguous)" if row["ambiguous"] else " (a guess)" * (row["confidence"] < 1)
            file = Path(row["source_file"])
            places.append(f"{Path(file.parent.name, file.name)}:{row['line']}{mark}")
        elif row["kind"]:
            places.append(f"not editable: {row['kind'].replace('_', ' ')}")
        else:
            places.append("not found" + (f" ({row['library']})" if row["library"] else ""))
    kernels = [symbol_of(row["name"]).function[:40] for row in top]
    return pd.DataFrame(
        {"kernel": kernels, "GPU_pct": [r["gpu_pct"] for r in top], "source": places}
    )


def section(report: Report) -> pd.DataFrame:
    return brief(report[NAME], _SECTION_ROWS)


def audit(report: Report) -> bytes:
    entries = []
    for number, row in enumerate(records(over_ranks(report[NAME])), 1):
        entry = {"kernel_id": f"k{number:03}", "name": row["name"], "gpu_pct": row["gpu_pct"] or 0}
        entry |= {key: row[key] or "" for key in ("source_file", "method", "reason", "verdict")}
        if row["patchable"]:
            entry |= {"source_line": int(row["line"]), "source_function": row["function"]}
            entry |= {"confidence": row["confidence"], "candidates": row["candidates"]}
        entries.append(entry)
    maker = f"tracelens-kernel-source {version('tracelens-kernel-source')}"
    document = {"schema_version": "1.0.0", "generated_by": maker, "entries": entries}
    return json.dumps(document, indent=2).encode() + b"\n"
