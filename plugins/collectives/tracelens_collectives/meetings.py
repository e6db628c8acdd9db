"""`collective_meetings`: where the ranks' work is tied together, for a replay of the whole job."""

import attrs
import numpy as np
import pandas as pd

from tracelens_collectives import columns as c
from tracelens_collectives.pairing import pairs, stages
from tracelens_collectives.run import Run, run_table
from tracelens_core import Column
from tracelens_core.op_columns import RANK


def collective_meetings(run: Run) -> pd.DataFrame:
    events, linked = run.events.sort_index(), run.report.cached(pairs).events
    first = events["collective"].max() + 1
    meetings = pd.concat(
        [
            events["collective"][events["compared"]],
            pd.Series(first + np.arange(linked.size) // 2, linked.ravel()),
        ]
    )
    # A collective of a known kind, and a receive, cannot end before the others have begun.
    must_wait = run.of_kind("together", events) & (run.of_kind("operation", events) != "")
    ties = pd.DataFrame(
        {
            "meeting": meetings,
            "must_wait": np.append(must_wait[events["compared"]], np.arange(linked.size) % 2 == 1),
        }
    )
    table = events.join(ties).fillna({"meeting": -1}).astype({"meeting": int})
    latest = (
        table.groupby("meeting")["start"]
        .transform("max")
        .where(table["meeting"] >= 0, table["start"])
    )
    waits = (table["meeting"] >= 0) & ((latest <= table["end"]) | table["must_wait"].eq(True))
    begun = latest.where(waits, table["start"]).groupby(level=0).transform("max")
    name = run.of_kind(c.NAME.name, table)
    return pd.DataFrame(
        {
            RANK.name: table["rank"],
            "uid": run.recorded("uid", table),
            "name": name.where(name.notna(), run.of_kind(c.KERNEL.name, table)),
            "megabytes": run.of_kind(c.IN_MB.name, table),
            "start_ns": table["start"],
            "transfer_ns": (table["end"] - begun).clip(lower=0),
            "meeting": table["meeting"],
            "waits": waits,
            "stage": table["rank"].map(run.report.cached(stages)),
        }
    ).reset_index(drop=True)


TABLES = (
    attrs.evolve(
        run_table(
            "collective_meetings",
            "Working table: each communication kernel, once for each collective or transfer that "
            "it is in.",
            (
                RANK,
                Column("uid", "", "Its position among its file's events."),
                Column("name", "", "The collective, else the kernel."),
                Column("megabytes", "MB", "The size of its input."),
                Column("start_ns", "ns", "Its start, on the aligned clock."),
                Column("transfer_ns", "ns", "From the last arrival that it waits for, to its end."),
                Column("meeting", "", "Numbers the collectives and transfers; -1 if it is alone."),
                Column("waits", "", "Whether it cannot end before all of them have arrived."),
                Column("stage", "", "Its rank's stage in a pipeline."),
            ),
            collective_meetings,
        ),
        on_request=True,
    ),
)
