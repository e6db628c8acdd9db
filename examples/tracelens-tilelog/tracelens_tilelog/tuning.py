"""Writes the input of Tessera's autotuner: the sizes that deserve a better tile, worst first."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from tracelens_tilelog.padding import TILE_PADDING

if TYPE_CHECKING:
    from tracelens_core import Report


def write(report: Report, path: Path) -> None:
    from tracelens_core.cells import records

    # For a folder of logs, the table has each size once per rank.
    wasted = report[TILE_PADDING.name].groupby(["kernel", "M", "N", "K"])["wasted_us"].sum()
    worst = wasted[wasted > 0].sort_values(ascending=False, kind="stable").reset_index()
    with path.open("w", encoding="utf-8") as file:
        for row in records(worst):
            file.write("retile {kernel} [{M}x{N}x{K}]  # {wasted_us:.1f} us\n".format_map(row))
