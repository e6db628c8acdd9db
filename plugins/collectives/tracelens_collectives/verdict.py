"""The headline figures, the section of the screen, and the doubts that go with them."""

from collections.abc import Iterator

import pandas as pd

from tracelens_collectives import codes
from tracelens_collectives.listings import WITHIN
from tracelens_collectives.parallelism import parallelism
from tracelens_collectives.records import COPIES, IDLE, NEEDS
from tracelens_collectives.run import Run
from tracelens_collectives.stragglers import (
    OTHER_COMMUNICATION,
    REPLAYED,
    findings,
    has_hidden_groups,
)
from tracelens_core import Headline, Metric, Report, Section
from tracelens_core.cells import records
from tracelens_core.engine.shared_tables import MUCH_IDLE_PCT
from tracelens_core.text import format_time, listing

_MAX_CAUSES = 3
_MINOR_CAUSE = 0.2  # of the main one
_WORDING = {IDLE: "idle", COPIES: "in copies", OTHER_COMMUNICATION: "in other communication"}

_MOSTLY_PCT = 75


def metrics(report: Report) -> Iterator[Metric]:
    run = report.cached(Run)
    _note_doubts(report)
    yield Metric("parallelism", None if run.several_devices else parallelism(run))
    table = report["straggler_summary"]
    yield Metric("collectives_matched", int((run.collectives["present"] > 1).sum()))
    yield Metric("collectives_unmatched", len(report["unmatched_collectives"]))
    yield Metric("collective_wait_us", float(table["total_wait_time_us"].mean()), "µs")
    yield Metric("collective_transfer_us", float(table["total_transfer_time_us"].mean()), "µs")
    count = int(table["is_straggler"].sum())
    yield Metric("stragglers", None if not count and has_hidden_groups(run) else count)
    first = table.iloc[0]
    named = first["is_straggler"]
    yield Metric("straggler_rank", int(first["rank"]) if named else None)
    yield Metric("straggler_cost_us", float(first["cost_us"]) if named else None, "µs")


def _note_doubts(report: Report) -> None:
    """Counted with `summary`, which every report has, and so counted once."""
    unmatched = report["unmatched_collectives"]
    for position, some in unmatched.groupby("position"):
        ranks = sorted({rank for missing in some["missing_ranks"] for rank in missing})
        who = f"{'rank' if len(ranks) == 1 else 'ranks'} {listing(ranks)}"
        remedy = "The table unmatched_collectives lists them."
        if position == WITHIN:
            message = f"Collectives are missing from the middle of the trace of {who}."
            codes.LOST_COLLECTIVES.record(report.diagnostics, message, len(some), remedy=remedy)
        else:
            message = f"Collectives lie outside what {who} recorded."
            codes.UNMATCHED_COLLECTIVES.record(
                report.diagnostics, message, len(some), remedy=remedy
            )
    clocks = report.cached(Run).clocks
    moved = clocks[clocks["applied"] != 0]
    if len(moved):
        most = format_time(moved["applied"].abs().max() / 1e3)
        message = f"Ranks' clocks were aligned, by up to {most}; see `clock_offsets`."
        codes.CLOCKS_ALIGNED.record(report.diagnostics, message, len(moved))
    apart = clocks["offset"].abs() > clocks["uncertainty"]
    unsure = clocks.index[apart & (clocks["confidence"] == "low")].tolist()
    codes.UNSURE_CLOCKS.record(
        report.diagnostics,
        f"The clock offsets of these ranks are unsure, and so are their waits: {listing(unsure)}.",
        len(unsure),
    )


def _unexplained(ranks: pd.DataFrame, waiting_pct: float) -> str:
    """The replay evens out the ranks' work, but not a rank's wait for something unrecorded."""
    (last,) = records(ranks.nlargest(1, "pct_arrived_last"))
    if waiting_pct <= MUCH_IDLE_PCT or not (last["pct_arrived_last"] or 0) > _MOSTLY_PCT:
        return "None that matters."
    return (
        f"Rank {last['rank']} arrives last in {last['pct_arrived_last']:.0f}% of the collectives, "
        "though its recorded work is no longer than the others'. Run on its file to see why it "
        "idles."
    )


def section(report: Report) -> str:
    report = report._recorded
    run, table = report.cached(Run), report["straggler_summary"]
    wait, transfer = (
        format_time(table[f"total_{part}_time_us"].mean()) for part in ("wait", "transfer")
    )
    who = "GPU" if run.several_devices else "rank"
    split = f"On average a {who} waits {wait} and transfers {transfer}."
    members = report.cached(findings).cost.index
    if (job := report.get("job")) is not None and not run.several_devices:
        (row,) = records(job)
        shares = (
            f"Communication is {row['waiting_pct']:.0f}% of the time waiting for other ranks, and "
            f"{row['transfer_pct']:.0f}% transfer."
        )
        skew = (
            f"Another {row['skew_pct']:.0f}% is start skew: the ranks began to record at "
            "different times." * (row["skew_pct"] >= 1)
        )
        finding = row["finding"] or _unexplained(table, row["waiting_pct"])
        return " ".join(filter(None, [finding, shares, skew]))
    if has_hidden_groups(run):
        return (
            "It cannot be told: the ranks work in several groups, and the traces do not name them. "
            "A recent PyTorch records each collective's group."
        )
    if members.empty and (run.events["group"] < 0).any():
        return (
            "None is late for the collectives. A pipeline's stages are compared only by the "
            f"replay of the whole job, which this run lacks. {split}"
        )
    if members.empty:
        return f"None that matters. {split}"
    first, (label, *others) = table.iloc[0], map(run.label, members)
    sentences = [
        f"{label[0].upper()}{label[1:]} holds the others up for {format_time(first['cost_us'])}, "
        f"{first['cost_pct']:.0f}% of the window.",
        _why(report, first["rank"], first["device"]),
        f"Also late: {listing(others)}." if others else "",
        split,
    ]
    return " ".join(filter(None, sentences))


def _why(report: Report, rank: int, device: int) -> str:
    causes = report["straggler_causes"]
    causes = causes[(causes["rank"] == rank) & (causes["device"] == device)].head(_MAX_CAUSES)
    causes = causes[causes["excess_us"] > max(_MINOR_CAUSE * causes["excess_us"].max(), 0)]
    phrases = [
        f"{format_time(excess)} more {_WORDING.get(part, f'in {part}')}"
        for part, excess in zip(causes["part"], causes["excess_us"], strict=True)
    ]
    if not phrases:
        return ""
    hint = ": look at its host" if causes["part"].iloc[0] == IDLE else ""
    return f"Against its peers it spends {', '.join(phrases)}{hint}."


PARTS: list[Headline | Section] = [
    Headline(metrics, scope="any", needs=(*NEEDS, *REPLAYED)),
    Section(
        "Straggler", section, order=30, id="straggler", scope="any", needs=("straggler_summary",)
    ),
]
