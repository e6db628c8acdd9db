"""What makes the stragglers late, and where the others wait for them, in words."""

import numpy as np
import pandas as pd

from tracelens_bottlenecks.job.balance import Balance
from tracelens_bottlenecks.job.blame import Blame
from tracelens_bottlenecks.job.joined import Job, trusted
from tracelens_bottlenecks.job.outline import Part
from tracelens_core import Report
from tracelens_core.arrays import Mask
from tracelens_core.engine.tables import STEADY
from tracelens_core.model.vocabulary import IdleCause
from tracelens_core.text import format_time, listing, short_frame, short_kernel

NEEDS = (STEADY + "idle_attribution", STEADY + "ops_summary")
_NAME_LENGTH = 60


def late_in(report: Report) -> str | None:
    """The op, range or line in which the stragglers spend most time beyond the other ranks'."""
    job, named = trusted(report), report.cached(Blame.of).named
    excess = (job.work - report.cached(Balance.of).keeping_pace) * named[job.rank]
    if excess[job.part == Part.HOST].sum() > excess[job.part == Part.DEVICE].sum():
        table = report.steady["idle_attribution"]
        within = table["within"].where(table["cause_code"] != IdleCause.UNKNOWN)
        place = table["frame"].where(table["frame"].notna(), within)
        place, time = place.where(place.notna(), table["op"]), table["idle_us"]
        found = _largest_excess(job, named, table["rank"], place, time)
        return f"on the host, in {short_frame(found)[:_NAME_LENGTH]}" if found else "on the host"
    table = report.steady["ops_summary"]
    found = _largest_excess(
        job, named, table["rank"], table["name"], table["total_direct_kernel_time_ms"]
    )
    return f"on the GPU, in {short_kernel(found)[:_NAME_LENGTH]}" if found else "on the GPU"


def _largest_excess(
    job: Job, named: Mask, rank: pd.Series, name: pd.Series, time: pd.Series
) -> str | None:
    weight = np.where(named, 1 / named.sum(), -1 / max((~named).sum(), 1))
    excess = (time * weight[np.searchsorted(job.ranks, rank)]).groupby(name).sum()
    return str(excess.idxmax()) if excess.max() > 0 else None


def waited_in(job: Job, named: Mask) -> str | None:
    """The collective or transfer in which the others wait longest, of those with a straggler."""
    meetings = job.meetings[job.meetings["meeting"] >= 0]
    node = meetings["node"].to_numpy()
    is_late = pd.Series(named[job.rank[node]], meetings.index)
    waiting = (
        job.waiting[node]
        * job.steady[node]
        * (is_late.groupby(meetings["meeting"]).transform("any") & ~is_late)
    )
    by_name = waiting.groupby(meetings["name"].replace("coalesced", "send/recv")).sum()
    return short_kernel(str(by_name.idxmax()))[:_NAME_LENGTH] if by_name.max() > 0 else None


def who(report: Report) -> str:
    """Such as `Ranks 4, 5 are slow`."""
    job, blame = trusted(report), report.cached(Blame.of)
    ranks = job.ranks[blame.named].tolist()
    names = f"rank{'s' * (len(ranks) > 1)} {listing(ranks)}"
    if not blame.stages:
        return f"R{names[1:]} {'hold' if len(ranks) > 1 else 'holds'} the others up"
    several = len(blame.stages) > 1
    return (
        f"Pipeline stage{'s' * several} {listing(blame.stages)} ({names}) "
        f"{'hold' if several else 'holds'} the others up"
    )


def straggler_words(report: Report) -> str:
    job, blame = trusted(report), report.cached(Blame.of)
    cost = format_time(blame.cost_pct * job.baseline / 1e5)
    where = waited_in(job, blame.named)
    text = (
        f"{who(report)} for {cost}, {blame.cost_pct:.0f}% of the time. The extra time is "
        f"{report.cached(late_in)}"
    )
    return f"{text}, and the others wait for it in {where}." if where else f"{text}."
