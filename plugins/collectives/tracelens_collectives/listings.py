"""Tables that list: each rank's kernels, the collectives that some lack, and the clocks."""

import numpy as np
import pandas as pd

from tracelens_collectives import columns as c
from tracelens_collectives.records import NEEDS, framed, kernels
from tracelens_collectives.run import Run, run_table
from tracelens_core import Column, NotApplicable, Report, Table
from tracelens_core.arrays import gather, objects
from tracelens_core.op_columns import DEVICE, RANK, stat_columns

_STATS = ("sum", "mean", "std", "min", "max")
_MAX_MISSING_LISTED = 32
EDGE, WITHIN = "edge", "within"


def coll_analysis(report: Report) -> pd.DataFrame:
    events = framed(report.cached(kernels))
    durations = ((events["end"] - events["start"]) / 1e3).groupby(events["kind"])
    kinds = report["collective_kinds"]
    table = kinds[c.names(*c.ARGUMENTS)].assign(
        **{f"{size.name}_first": kinds[size.name] for size in (c.IN_MB, c.OUT_MB)},
        **{f"dur_{how}": durations.agg(how) for how in _STATS},
        operation_count=durations.size(),
        device=kinds["device"],
        kernel_name=kinds[c.KERNEL.name],
    )
    table.insert(0, RANK.name, report.trace.rank or 0)
    return table.sort_values("dur_sum", ascending=False, kind="stable", ignore_index=True)


def nccl_summary_long(run: Run) -> pd.DataFrame:
    table = run.report["coll_analysis"]
    keys = c.names(RANK, DEVICE, c.GROUP)
    groups = run.kinds.sort_values("group").drop_duplicates(keys, keep="last")[[*keys, "group"]]
    group = table[keys].merge(groups, how="left", on=keys)["group"]
    return table.assign(
        node_id=run.node_of(table["rank"].to_numpy()),
        node_span=run.node_spans.loc[group].to_numpy(),
    )


def nccl_long(run: Run) -> pd.DataFrame:
    events = run.events.sort_index()
    ids = gather(run.collectives["id"].to_numpy(object), events["collective"].to_numpy(), None)
    columns = {
        c.COLLECTIVE_ID.name: pd.Series(ids, dtype=object),
        "index_in_group": events["place"].astype("Int64").where(events["place"] >= 0),
        RANK.name: events["rank"],
        **{name: run.of_kind(name, events) for name in c.names(*c.ARGUMENTS, c.IN_MB, c.OUT_MB)},
        "ts": run.timestamps(events["start"]),
        "dur": events["duration"] / 1e3,
        c.NODE_ID.name: run.node_of(events["rank"].to_numpy()),
        c.NODE_SPAN.name: run.node_spans.loc[events["group"]].set_axis(events.index),
        "wait_us": events["wait"] / 1e3,
        "transfer_us": (events["duration"] - events["wait"]) / 1e3,
        **{name: run.of_kind(name, events) for name in c.names(DEVICE, c.KERNEL)},
    }
    return pd.DataFrame(columns, copy=False)


def unmatched_collectives(run: Run) -> pd.DataFrame:
    found, ranks = run.collectives, run.members["rank"].to_numpy()
    number, member = (run.events[name].to_numpy() for name in ("collective", "member"))
    extent = run.events.groupby(["group", "member"])["collective"].agg(["min", "max"])
    incomplete, missing, counts, where = [], [], [], []
    for group, own in found.groupby("group")["present"]:
        seen = run.seen[group]  # type: ignore[index]
        # A rank may have a trace, and none of its group's collectives in it.
        absent = run.hosts.index.intersection(pd.Index(run.ranks_of(group) or ()))  # type: ignore[arg-type]
        silent = absent.difference(pd.Index(ranks[seen])).tolist()
        first, final = extent.loc[group].to_numpy().T
        for collective in own.index[own < len(seen) + len(silent)]:
            present = member[slice(*np.searchsorted(number, [collective, collective + 1]))]
            lacks = ~np.isin(seen, present)
            lost = (lacks & (first < collective) & (collective < final)).any()
            incomplete.append(collective)
            missing.append(sorted([*ranks[seen[lacks]].tolist(), *silent])[:_MAX_MISSING_LISTED])
            counts.append(int(lacks.sum()) + len(silent))
            where.append(WITHIN if lost else EDGE)
    found = found.loc[incomplete]
    table = pd.DataFrame(
        {
            c.COLLECTIVE_ID.name: found["id"],
            **{name: run.of_kind(name, found) for name in c.names(c.GROUP, c.NAME, c.KERNEL)},
            "start_us": run.timestamps(found["first_start"]),
            c.PRESENT.name: found["present"],
            "ranks_missing": np.array(counts, np.int64),
            "missing_ranks": objects(missing),
            "position": objects(where),
        }
    )
    return table.sort_values("start_us", kind="stable", ignore_index=True)


def clock_offsets(run: Run) -> pd.DataFrame:
    if len(run.hosts) < 2:
        raise NotApplicable("one trace has one clock")
    clocks = run.clocks
    known = clocks["confidence"] != "none"
    table = pd.DataFrame(
        {
            "offset_us": clocks["offset"].where(known) / 1e3,
            "uncertainty_us": clocks["uncertainty"].where(known) / 1e3,
            "confidence": clocks["confidence"],
            "collectives": clocks["collectives"].astype("Int64").where(clocks["collectives"] > 0),
            "reference_rank": clocks["reference"].astype("Int64").where(known),
            "applied_us": clocks["applied"] / 1e3,
        }
    )
    return table.rename_axis(RANK.name).reset_index()


_BY_ARGUMENTS = (
    RANK,
    *c.ARGUMENTS,
    Column(f"{c.IN_MB.name}_first", "MiB", c.IN_MB.description),
    Column(f"{c.OUT_MB.name}_first", "MiB", c.OUT_MB.description),
    *stat_columns("dur", "µs", "duration, waiting included", _STATS),
    Column("operation_count", "", "The number of kernels."),
    DEVICE,
    c.KERNEL,
)
_PREVIEW = ("Collective name", "In msg nelems", "operation_count", "dur_sum", c.KERNEL.name)

TABLES = (
    Table(
        "coll_analysis",
        "Communication kernels by their arguments. Those without metadata have blank keys.",
        _BY_ARGUMENTS,
        coll_analysis,
        preview=_PREVIEW,
    ),
    Table(
        "nccl_summary_long",
        "Every rank's communication kernels by their arguments, with the nodes.",
        (*_BY_ARGUMENTS, c.NODE_ID, c.NODE_SPAN),
        lambda report: nccl_summary_long(report.cached(Run)),
        preview=_PREVIEW,
        scope="any",
        needs=(*NEEDS, "coll_analysis"),
    ),
    run_table(
        "nccl_long",
        "Every communication kernel of every rank.",
        (
            c.COLLECTIVE_ID,
            Column("index_in_group", "", "That place, from 0; blank for a send or a receive."),
            RANK,
            *c.ARGUMENTS,
            c.IN_MB,
            c.OUT_MB,
            Column("ts", "µs", "Its start, on the aligned clock."),
            Column("dur", "µs", "Its duration."),
            c.NODE_ID,
            c.NODE_SPAN,
            Column("wait_us", "µs", "The part spent waiting for the last member to start."),
            Column("transfer_us", "µs", "The rest."),
            DEVICE,
            c.KERNEL,
        ),
        nccl_long,
        preview=(c.COLLECTIVE_ID.name, "Collective name", "dur", "wait_us", "transfer_us"),
    ),
    run_table(
        "unmatched_collectives",
        "Collectives that are missing from the trace of some member of their group.",
        (
            c.COLLECTIVE_ID,
            c.GROUP,
            c.NAME,
            c.KERNEL,
            Column("start_us", "µs", "Its earliest start, on the aligned clock."),
            c.PRESENT,
            Column("ranks_missing", "", "The members whose traces lack it."),
            Column("missing_ranks", "", f"The first {_MAX_MISSING_LISTED} of their ranks."),
            Column(
                "position",
                "",
                "edge if it lies before or after all that they recorded; within if it was lost.",
            ),
        ),
        unmatched_collectives,
    ),
    run_table(
        "clock_offsets",
        "How far each rank's clock is ahead, judged by collectives that end together.",
        (
            RANK,
            Column("offset_us", "µs", "How far it is ahead of the reference rank's."),
            Column("uncertainty_us", "µs", "How far single collectives scatter around that."),
            Column("confidence", "", "reference, high, low, or none if it shares no collective."),
            Column("collectives", "", "The collectives behind the estimate's weakest link."),
            Column("reference_rank", "", "The lowest rank that collectives connect it to."),
            Column("applied_us", "µs", "What was taken off its times; 0 if it may be noise."),
        ),
        clock_offsets,
    ),
)
