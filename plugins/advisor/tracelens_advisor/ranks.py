"""`run_findings`: the fixes for a run of several ranks."""

from collections.abc import Iterator
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from tracelens_advisor import remedies
from tracelens_advisor.change import Gain
from tracelens_advisor.finding import MEASURED, SYSTEM
from tracelens_advisor.ordering import Candidate, ordered
from tracelens_advisor.remedies import Remedy
from tracelens_advisor.rules.idle import INPUT, RULES, UNEXPLAINED
from tracelens_advisor.rules.launching import OVERHEAD, SYNC
from tracelens_advisor.rules.traffic import COMMUNICATION, LEFT_BY_OVERLAP
from tracelens_advisor.tables import FINDINGS, GAIN_COLUMNS, PREVIEW, framed, gain_columns, gain_in
from tracelens_core import Column, Report, Table
from tracelens_core.cells import records
from tracelens_core.engine.shared_tables import MIN_GAIN_PCT
from tracelens_core.text import format_time, listing

STRAGGLER = "straggler"
_ON_KERNELS = (
    "mixed_precision",
    "quantisation",
    "channels_last",
    "cudnn_benchmark",
    "recomputation",
)
_ON_THE_HOST = (INPUT, OVERHEAD, SYNC, *(rule.code for rule in RULES.values()))
_MIN_SHARE_PCT = 5
_SAME_FIX = ["tier", "category", "fix_code", "op", "bound", "place", "kernel"]
_GAINS = [column.name for column in GAIN_COLUMNS]
_SUMS = [*_GAINS, "time_us", "saving_us", "impact_low", "impact_mid", "impact_high"]
_COLUMNS = (
    *(column for column in FINDINGS if column.name != "rank"),
    Column("ranks", "", "How many ranks have it."),
    Column("example_rank", "", "The rank that the texts describe."),
)


def run_findings(report: Report) -> pd.DataFrame:
    found, count = report["findings"], len(report["ranks"])
    job = next(iter(records(report.get("job", pd.DataFrame()))), None)
    straggler = _straggler(report, job)
    rows = list(_of_the_job(job)) if job else []
    if straggler:
        # Its peers' wait and its own slowness are the same time, which is claimed once.
        own = found[found["trace_rank"] == straggler["example_rank"]]
        peers = found[found["trace_rank"] != straggler["example_rank"]]
        usual = peers.groupby("category")["time_us"].sum() / (count - 1 or 1)
        excess = (own["time_us"] - own["category"].map(usual).fillna(0))[
            (own["tier"] == SYSTEM) & ~own["category"].isin([COMMUNICATION, OVERHEAD])
        ]
        for index in excess[excess >= straggler["time_us"] / 2].nlargest(1).index:
            (cause,) = records(found.loc[[index]])
            if cause["category"] != UNEXPLAINED:
                straggler |= {name: cause[name] for name in ("place", "action", "code", "watch")}
                straggler["cause"] += f" Its own finding: {cause['title']}."
            found = found.drop(index=index)
        rows.append(straggler)

    found = found.sort_values("saving_us", ascending=False, kind="stable")
    found["place"], places = found["place"].where(found["tier"] != SYSTEM), found["place"]
    for _, same in found.groupby(_SAME_FIX, dropna=False, sort=False):
        row = records(same.head(1).assign(place=places))[0]
        row |= {name: same[name].sum(min_count=1) / count for name in _SUMS}
        row |= {"ranks": same["trace_rank"].nunique(), "example_rank": row["trace_rank"]}
        if (having := row["ranks"]) < count:  # or one rank's figures would read as the job's
            which = "rank" if having == 1 else f"{having} ranks, such as"
            row["evidence"] = f"On {which} {row['example_rank']}: {row['evidence']}"
        if job:
            row |= _in_the_job(report, row, job)
        elif straggler and row["category"] == COMMUNICATION:
            for name in (*_GAINS, "time_us", "saving_us"):
                row[name] = max(row[name] - straggler[name], 0)
        rows.append(row)
    table, window_us = framed(rows, _COLUMNS), report["devices"]["window_us"].mean()
    fixes = [
        Candidate(row["fix_code"], worth(row, window_us), row["effort"], row["needs"])
        for row in records(table)
    ]
    table = table.iloc[ordered(fixes)]
    # So that a fix has the same number here, on the screen and in `explain`.
    is_minor = ~np.array(are_worthwhile(records(table), window_us), bool)
    return table.iloc[np.argsort(is_minor, kind="stable")].reset_index(drop=True)


def are_worthwhile(fixes: list[dict[str, Any]], window_us: float) -> list[bool]:
    """Those that likely gain something, and those that they need."""
    gainful = [worth(fix, window_us).likely >= MIN_GAIN_PCT for fix in fixes]
    needed = {STRAGGLER, *(fix["needs"] for fix in compress(fixes, gainful))}
    return [gains or fix["fix_code"] in needed for fix, gains in zip(fixes, gainful, strict=True)]


def _in_the_job(report: Report, fix: dict[str, Any], job: dict[str, Any]) -> dict[str, float]:
    """A rank's own replay keeps its waits for the others. The job's shows what carries over."""
    if fix["category"] == COMMUNICATION:
        most = job["no_transfer_gain_pct"]
        shares = [1 - left for left in LEFT_BY_OVERLAP]
        gains = gain_columns(Gain.around([most * share for share in shares]))
        time_us = job["transfer_pct"] * job["baseline_us"] / 100
        return {name: gain or 0 for name, gain in gains.items()} | {
            "time_us": time_us,
            "saving_us": time_us,
        }
    if fix["tier"] != SYSTEM or fix["fix_code"] in _ON_KERNELS:
        alone = report["verdict"]["faster_kernels_gain_pct"].mean() if "verdict" in report else 0
        ratio = job["faster_kernels_gain_pct"] / alone if alone >= 1 else 1
        return {name: min(fix[name] * ratio, 2 * job["faster_kernels_gain_pct"]) for name in _GAINS}
    if fix["fix_code"] in _ON_THE_HOST:
        return {name: min(fix[name], job["no_host_gain_pct"]) for name in _GAINS}
    return {}


def _of_the_job(job: dict[str, Any]) -> Iterator[dict[str, Any]]:
    # Twice the micro-batches halve a bubble, though smaller ones use the GPU less well.
    faults = (
        (
            "imbalance",
            "The ranks' work is uneven",
            job["imbalance_pct"],
            remedies.EVEN_OUT,
            (0.3, 0.7, 1),
        ),
        (
            "pipeline_bubble",
            "The pipeline's bubble",
            job["bubble_pct"] or 0,
            remedies.SHRINK_BUBBLE,
            (0, 0.35, 0.5),
        ),
    )
    for code, title, share_pct, remedy, reached in faults:
        if share_pct >= _MIN_SHARE_PCT:
            time_us = share_pct * job["baseline_us"] / 100
            evidence = f"It costs {format_time(time_us)}, {share_pct:.0f}% of the time."
            yield _row(
                code,
                title,
                evidence,
                remedy,
                time_us,
                Gain.around([share_pct * r for r in reached]),
            )


def _row(
    code: str, title: str, evidence: str, remedy: Remedy, time_us: float, gain: Gain
) -> dict[str, Any]:
    return {
        "tier": SYSTEM,
        "category": code,
        "fix_code": code,
        "title": title,
        "evidence": evidence,
        "cause": "",
        **{name: getattr(remedy, name) for name in ("action", "effort", "watch")},
        **gain_columns(gain),
        "time_us": time_us,
        "saving_us": time_us,
        "estimate": MEASURED,
        "measures": (("Time that it costs", format_time(time_us), True),),
    }


def worth(fix: dict[str, Any], window_us: float) -> Gain:
    return gain_in(fix) or Gain.unreplayed(
        100 * fix["saving_us"] / window_us, is_fix=fix["fix_code"] != UNEXPLAINED
    )


def _straggler(report: Report, job: dict[str, Any] | None) -> dict[str, Any] | None:
    table = report.get("straggler_summary")
    if table is None or not (late := records(table[table["is_straggler"]])):
        return None
    row, ranks = late[0], sorted({one["rank"] for one in late})
    title = (
        f"Ranks {listing(ranks)} are stragglers"
        if len(ranks) > 1
        else f"Rank {ranks[0]} is a straggler"
    )
    remedy, evidence = (
        remedies.CHECK_THE_RANK,
        f"The others are held up for {format_time(row['cost_us'])}.",
    )
    likely_pct = row["cost_pct"]
    if job and (named := records(report["job_ranks"].query("is_straggler"))):
        first, likely_pct = named[0], named[0]["likely_gain_pct"]
        evidence += f" The extra time is {first['late_in']}."
        if first["in_slow_stage"]:
            evidence += " The likely gain is from sharing its work out."
            title, remedy = (
                f"A pipeline stage is slow (rank{'s' * (len(ranks) > 1)} {listing(ranks)})",
                remedies.MOVE_LAYERS,
            )
    else:
        evidence += (
            f" It is last in {row['times_arrived_last']:,} of {row['num_collectives']:,} "
            "collectives."
        )
    gain = Gain.around([likely_pct / 2, likely_pct, row["cost_pct"]])
    return _row(STRAGGLER, title, evidence, remedy, row["cost_us"], gain) | {
        "cause": f"Against its peers, most of its extra time is in: {row['cause'] or 'unknown'}.",
        "ranks": len(ranks),
        "example_rank": row["rank"],
    }


TABLE = Table(
    "run_findings",
    "What to fix in the whole run, in order. Figures are means over the ranks.",
    _COLUMNS,
    run_findings,
    scope="run",
    preview=PREVIEW,
    needs=("findings", "devices", "verdict", "straggler_summary", "job", "job_ranks"),
    reads=("verdict", "straggler_summary", "job", "job_ranks"),
)
