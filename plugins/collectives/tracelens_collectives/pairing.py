"""Which receive each send is for, and the pipelines that those transfers make."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from tracelens_collectives import codes
from tracelens_collectives.alignment import Series, align
from tracelens_collectives.run import Run, ranked_table
from tracelens_core import Report
from tracelens_core.arrays import Ints

# Both ends of a transfer finish within this time of each other.
_TOGETHER_NS = 100_000


class Pairs(NamedTuple):
    """Each has a sender's column and a receiver's."""

    events: Ints  # a row per transfer, with its kernels' indices in `Run.events`
    ranks: Ints  # a row per link, also to a rank that has no trace


def pairs(report: Report) -> Pairs:
    run = report.cached(Run)
    events = run.events[run.events["group"] < 0]
    events = events.assign(uid=run.recorded("uid", events), event=events.index)
    ends = events.merge(ranked_table(report, "collective_peers"), on=["rank", "uid"])
    if len(ends):
        found = _by_peers(run, ends)
    else:
        linked = _by_time(run, events)
        found = Pairs(linked, np.unique(run.events["rank"].sort_index().to_numpy()[linked], axis=0))
    codes.POINT_TO_POINT.record(
        report.diagnostics, count=len(events) - len(np.unique(found.events))
    )
    return found


def _by_peers(run: Run, ends: pd.DataFrame) -> Pairs:
    members = zip(run.of_kind("members", ends), ends["peer"], strict=True)
    within = np.array([of[peer] if of and peer < len(of) else peer for of, peer in members])
    # Versions differ in whether they record the rank in the job or in the group.
    links = max((_links(ends, peer) for peer in (within, ends["peer"].to_numpy())), key=_agreement)
    found = [np.empty((0, 2), np.int64)]
    ways = dict(list(links.sort_values(["end", "start"]).groupby(["source", "target", "is_send"])))
    for (source, target, is_send), sends in ways.items():
        if is_send and (receives := ways.get((source, target, False))) is not None:
            partner = _partners(sends, receives)
            both = sends["event"].to_numpy()[partner], receives["event"].to_numpy()
            found.append(np.column_stack(both)[partner >= 0])
    return Pairs(np.concatenate(found), links[["source", "target"]].drop_duplicates().to_numpy())


def _links(ends: pd.DataFrame, peer: Ints) -> pd.DataFrame:
    rank, is_send = ends["rank"], ends["is_send"]
    links = ends.assign(source=rank.where(is_send, peer), target=rank.mask(is_send, peer))
    return links[links["source"] != links["target"]]


def _agreement(links: pd.DataFrame) -> int:
    counts = links.groupby(["source", "target"])["is_send"].agg(["sum", "size"])
    return int(np.minimum(counts["sum"], counts["size"] - counts["sum"]).sum())


def _partners(sends: pd.DataFrame, receives: pd.DataFrame) -> Ints:
    """They pair off in order, unless the ranks recorded different stretches."""
    sent, received = sends["end"].to_numpy(), receives["end"].to_numpy()
    if (
        len(sent) == len(received)
        and abs(np.median(received - sent)) <= np.ptp(sent) / len(sent) + _TOGETHER_NS
    ):
        return np.arange(len(sent))
    series = (
        Series(
            own["start"].to_numpy(),
            own["end"].to_numpy(),
            np.zeros(len(own), bool),
            np.full((len(own), 1), -1),
        )
        for own in (sends, receives)
    )
    return align(*series)[0]


def _by_time(run: Run, events: pd.DataFrame) -> Ints:
    """With no peers recorded, kernels of one group that end together are the ends of a transfer."""
    groups = pd.Series(run.of_kind("members", events).map(repr), events.index)
    events = events.assign(members=groups).sort_values(["members", "end"])
    before = events.shift()
    may_pair = (events["members"] == before["members"]) & (events["rank"] != before["rank"])
    gap = np.where(may_pair, events["end"] - before["end"], np.inf)
    around = np.minimum(np.append([np.inf], gap[:-1]), np.append(gap[1:], [np.inf]))
    second = np.flatnonzero((gap <= _TOGETHER_NS) & (gap < around))
    return events["event"].to_numpy(np.int64)[np.column_stack([second - 1, second])]


def stages(report: Report) -> "pd.Series[int]":
    """By rank: its place among the ranks that transfers connect it with. All are 0 if there are
    no pipelines of one length.
    """
    links = report.cached(pairs).ranks
    ranks = np.union1d(report.cached(Run).hosts.index, links)
    left, right = np.searchsorted(ranks, links).T
    lowest, before = np.arange(len(ranks)), np.full(len(ranks), -1)
    while (lowest != before).any():
        before = lowest.copy()
        np.minimum.at(lowest, left, lowest[right])
        np.minimum.at(lowest, right, lowest[left])
    pipelines = pd.Series(lowest, ranks).groupby(lowest)
    return pipelines.cumcount() * (pipelines.size().nunique() == 1)
