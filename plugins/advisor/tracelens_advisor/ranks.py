"""`run_findings`: the fixes for a run of several ranks."""

from typing import Any

import pandas as pd

from tracelens_advisor.change import Gain
from tracelens_advisor.finding import MEASURED, SYSTEM
from tracelens_advisor.ordering import Candidate, ordered
from tracelens_advisor.remedies import EDIT
from tracelens_advisor.rules.traffic import COMMUNICATION
from tracelens_advisor.tables import FINDINGS, GAIN_COLUMNS, PREVIEW, framed, gain_columns, gain_in
from tracelens_core import Column, Report, Table
from tracelens_core.cells import records
from tracelens_core.text import format_time

STRAGGLER = "straggler"
_SAME_FIX = ["tier", "category", "fix_code", "op", "bound", "place", "kernel"]
_GAINS = [column.name for column in GAIN_COLUMNS]
_SUMS = [*_GAINS, "time_us", "saving_us", "impact_low", "impact_mid", "impact_high"]
_COLUMNS = (
    *(column for column in FINDINGS if column.name != "rank"),
    Column("ranks", "", "How many ranks have it."),
    Column("example_rank", "", "The rank that the texts describe."),
)


def run_findings(report: Report) -> pd.DataFrame:
    found, devices = report["findings"], report["devices"]
    straggler = _straggler(report)
    rows = []
    if straggler:
        # Its peers' wait and its own slowness are the same time, which is claimed once.
        own = found[found["trace_rank"] == straggler["example_rank"]]
        peers = found[found["trace_rank"] != straggler["example_rank"]]
        usual = peers.groupby("category")["time_us"].sum() / (devices["rank"].nunique() - 1 or 1)
        excess = own["time_us"] - own["category"].map(usual).fillna(0)
        for index in excess[excess >= straggler["time_us"] / 2].nlargest(1).index:
            (cause,) = records(found.loc[[index]])
            straggler |= {name: cause[name] for name in ("place", "action", "code", "watch")}
            straggler["cause"] += f" Its own finding: {cause['title']}."
            found = found.drop(index=index)
        rows.append(straggler)

    found = found.sort_values("saving_us", ascending=False, kind="stable")
    found["place"], places = found["place"].where(found["tier"] != SYSTEM), found["place"]
    for _, same in found.groupby(_SAME_FIX, dropna=False, sort=False):
        row = records(same.head(1).assign(place=places))[0]
        row |= {name: same[name].sum(min_count=1) / devices["rank"].nunique() for name in _SUMS}
        row |= {"ranks": same["trace_rank"].nunique(), "example_rank": row["trace_rank"]}
        if straggler and row["category"] == COMMUNICATION:
            for name in (*_GAINS, "time_us", "saving_us"):
                row[name] = max(row[name] - straggler[name], 0)
        rows.append(row)
    table = framed(rows, _COLUMNS)
    window_us = devices["window_us"].mean()
    fixes = [
        Candidate(row["fix_code"], worth(row, window_us), row["effort"], row["needs"])
        for row in records(table)
    ]
    return table.iloc[ordered(fixes)].reset_index(drop=True)


def worth(fix: dict[str, Any], window_us: float) -> Gain:
    return gain_in(fix) or Gain.unreplayed(100 * fix["saving_us"] / window_us)


def _straggler(report: Report) -> dict[str, Any] | None:
    table = report.get("straggler_summary")
    if table is None or not table["is_straggler"].any():
        return None
    row = records(table[table["is_straggler"]])[0]
    cost = format_time(row["cost_us"])
    return {
        "tier": SYSTEM,
        "category": STRAGGLER,
        "title": f"Rank {row['rank']} is a straggler",
        "evidence": f"It holds the others up for {cost}, and is last in "
        f"{row['times_arrived_last']:,} of {row['num_collectives']:,} collectives.",
        "cause": f"Against its peers, most of its extra time is in: {row['cause'] or 'unknown'}.",
        "action": "Check its input, its host's load and its GPU's clocks, and balance the work.",
        "fix_code": STRAGGLER,
        "effort": EDIT,
        **gain_columns(Gain.around([row["cost_pct"] / 2, row["cost_pct"], row["cost_pct"]])),
        "time_us": row["cost_us"],
        "saving_us": row["cost_us"],
        "estimate": MEASURED,
        "measures": (("Time that its peers lose", cost, True),),
        "ranks": 1,
        "example_rank": row["rank"],
    }


TABLE = Table(
    "run_findings",
    "What to fix in the whole run, in order. Figures are means over the ranks.",
    _COLUMNS,
    run_findings,
    scope="run",
    preview=PREVIEW,
    needs=("findings", "devices", "straggler_summary"),
)
