"""The two columns in which an op table's row lists its kernels."""

from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tracelens_core.arrays import Ints, group_rows, objects

Details: TypeAlias = tuple[NDArray[np.object_], NDArray[np.object_]]

_SHORT_NAME_LENGTH = 64


def details(
    rows: int, row: Ints, names: NDArray[np.object_], name: Ints, stream: Ints, ns: Ints
) -> Details:
    """Per row of a table, its events' statistics by name and stream; in full and in brief."""
    key, example = group_rows(row, name, stream)
    durations = pd.Series(ns).groupby(key)
    stats = [durations.agg(how) for how in ("count", "sum", "mean", "median", "min", "max")]
    columns: list[Any] = [row[example], names[name[example]], stream[example], *stats]
    lines = zip(*(column.tolist() for column in (*columns, durations.std(ddof=0))), strict=True)
    full: list[list[dict[str, Any]]] = [[] for _ in range(rows)]
    for number, kernel, queue, count, total, mean, median, least, most, std in lines:
        full[number].append(
            {
                "name": kernel,
                "stream": queue,
                "count": count,
                "total_duration_us": total / 1e3,
                "mean_duration_us": mean / 1e3,
                "median_duration_us": median / 1e3,
                "std_dev_duration_us": std / 1e3,
                "min_duration_us": least / 1e3,
                "max_duration_us": most / 1e3,
            }
        )
    for kernels in full:
        kernels.sort(key=itemgetter("total_duration_us", "name", "stream"))
    return objects(full), objects([_brief(kernel) for kernel in kernels] for kernels in full)


def _brief(kernel: dict[str, Any]) -> dict[str, Any]:
    name = kernel["name"]
    return {
        "name": name if len(name) <= _SHORT_NAME_LENGTH else name[:_SHORT_NAME_LENGTH] + "...",
        "stream": kernel["stream"],
        "mean_duration_us": round(kernel["mean_duration_us"], 2),
    }
