"""How much of each kernel's time goes to padding: Tessera computes whole tiles, full or not."""

from __future__ import annotations

from math import ceil, prod
from typing import TYPE_CHECKING

from tracelens_core import Column, NotApplicable, Table
from tracelens_tilelog.kernels import tile_of
from tracelens_tilelog.loader import FORMAT
from tracelens_tilelog.shapes import sizes_of

if TYPE_CHECKING:
    import pandas as pd

    from tracelens_core import Report

_COLUMNS = (
    Column("kernel", "", "The kernel."),
    Column("M", "", "Rows of the result."),
    Column("N", "", "Columns of the result."),
    Column("K", "", "The length of each dot product."),
    Column("calls", "", "How often the kernel ran with these sizes."),
    Column("time_us", "µs", "The summed time of those calls."),
    Column("padding_pct", "%", "The share of the tiles' work that lies outside the matrices."),
    Column("wasted_us", "µs", "That share of the time: the most that a better tile could save."),
)


def _build(report: Report) -> pd.DataFrame:
    import pandas as pd

    trace = report.trace
    if trace.format != FORMAT:
        raise NotApplicable("the trace is not a tilelog")  # follows "Left out, because"
    events = report.work.events
    owned = events[events["op"] >= 0]
    owned = owned.assign(signature=trace.signature[owned["op"]])
    groups = owned.groupby(["name", "signature"], as_index=False).agg(
        calls=("duration", "size"), time=("duration", "sum")
    )

    # This loop is over distinct calls, which are few, and never over events.
    rows = []
    for name, signature, calls, time in groups.to_numpy().tolist():
        kernel = trace.names[name]
        tile, sizes = tile_of(kernel), sizes_of(trace.signatures[signature])
        if tile and sizes:
            share, time_us = _padding_share(sizes, tile), time / 1e3
            rows.append((kernel, *sizes, calls, time_us, 100 * share, share * time_us))
    table = pd.DataFrame(rows, columns=[column.name for column in _COLUMNS])

    left_out = len(events) - int(table["calls"].sum())
    message = "tile_padding leaves out kernels whose tile or sizes are unknown."
    report.diagnostics.info("tilelog_unknown_tiles", message, left_out)
    return table.sort_values("wasted_us", ascending=False, kind="stable", ignore_index=True)


def _padding_share(sizes: tuple[int, ...], tile: tuple[int, ...]) -> float:
    padded = (ceil(size / edge) * edge for size, edge in zip(sizes, tile, strict=True))
    return 1 - prod(sizes) / prod(padded)


TILE_PADDING = Table(
    "tile_padding", "Time spent on padding, per kernel and size, most first.", _COLUMNS, _build
)
