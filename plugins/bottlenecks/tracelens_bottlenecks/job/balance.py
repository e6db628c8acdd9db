"""The ideal job, in which like work takes equal time on all ranks.

A piece is one rank's work, on the host or on its device, between two communication kernels. Its
like are the same piece of the same step on the other ranks of its stage. In a pipeline, whose
stages see each micro-batch at another time, they are that piece of any step.
"""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from tracelens_bottlenecks.job.joined import Job, trusted
from tracelens_bottlenecks.job.outline import Part
from tracelens_core import Report
from tracelens_core.arrays import Floats, Ints, group_rows

# A stretch this many times as long as the longest of its like is a pause.
_A_PAUSE = 3


class Balance(NamedTuple):
    """The work of each node of the Job, had it been balanced in some way."""

    at_peers_pace: Floats  # no piece longer than its like's median
    keeping_pace: Floats  # the same, and no stage's device work longer than the median stage's
    within_stages: Floats  # device work shared out evenly, and host work at the median
    stage_factor: Floats  # for each node: what gives its stage the mean work of all
    transfers: Floats  # for each node: what gives a transfer its like's median

    @classmethod
    def of(cls, report: Report) -> Self:
        job = trusted(report)
        nodes, stage = job.nodes, job.stage[job.rank]
        own = np.flatnonzero(job.steady & (job.part != Part.COMMUNICATION))
        count = nodes.groupby(["rank", "step"])["piece"].transform("max").to_numpy()
        step = count if stage.any() else job.step
        like = group_rows(
            *(key[own] for key in (stage, step, nodes["piece"].to_numpy(), job.part))
        )[0]
        piece, first = group_rows(like, job.rank[own], nodes["step"].to_numpy()[own])
        time = pd.Series(np.bincount(piece, job.work[own]))
        by_like = time.groupby(like[first])
        median = _median(time.to_numpy(), like[first])
        even = np.where(job.part[own][first] == Part.HOST, median, by_like.transform("mean"))

        paced = job.work.copy()
        paced[own] = _at_pace(job.work[own], piece, like[first], evenly=True)
        shared_out = job.work.copy()
        shared_out[own] *= (even / time.to_numpy().clip(1))[piece]
        # Stages differ in their hosts' work, so between them only a pause counts.
        unpaused = np.ones(len(nodes))
        if stage.any() and len(host := own[job.part[own] == Part.HOST]):
            whole, heads = group_rows(job.rank[host], job.step[host])
            work = _at_pace(paced[host], whole, np.zeros(len(heads), np.int64), evenly=False)
            unpaused[host] = work / paced[host].clip(1)
        on_device = job.steady & (job.part == Part.DEVICE)
        totals, usual = (
            np.bincount(stage, work * on_device).clip(1) / _steady_steps(job)
            for work in (job.work, paced)
        )
        evened = np.where(on_device, (totals.mean() / totals)[stage], 1)
        hurried = (np.quantile(usual, 0.5, method="lower") / usual).clip(max=1)
        keeping_pace = unpaused * paced * np.where(on_device, hurried[stage], 1)
        return cls(paced, keeping_pace, shared_out * unpaused, evened, _even_transfers(job))

    @property
    def ideal(self) -> Floats:
        """With transfers as they were measured."""
        return self.within_stages * self.stage_factor


def _at_pace(work: Floats, piece: Ints, like: Ints, *, evenly: bool) -> Floats:
    """With no piece longer than its like's median. A pause lies in one place, and is cut there.
    What is slow throughout is, if `evenly`, made faster throughout.
    """
    time, work = np.bincount(piece, work).astype(np.float64), work.copy()
    longest = np.lexsort((work, piece))[np.cumsum(np.bincount(piece)) - 1]
    excess = (time - _median(time, like)).clip(0)
    is_pause = work[longest] > _A_PAUSE * _median(work[longest], like)
    cut = np.minimum(work[longest], excess) * is_pause
    work[longest] -= cut
    left: Floats = 1 - evenly * (excess - cut) / (time - cut).clip(1)
    return work * left[piece]


def _median(times: Floats, like: Ints) -> Floats:
    """For each, that of its like. Of two, the faster shows what is possible."""
    medians = pd.Series(times).groupby(like).quantile(0.5, interpolation="lower")
    return np.asarray(medians, np.float64)[like]


def _steady_steps(job: Job) -> Floats:
    """For each stage, over all its ranks."""
    steady = np.flatnonzero(job.steady)
    firsts = steady[group_rows(job.rank[steady], job.nodes["step"].to_numpy()[steady])[1]]
    return (
        np.bincount(job.stage[job.rank[firsts]], minlength=job.stage.max() + 1)
        .clip(1)
        .astype(float)
    )


def _even_transfers(job: Job) -> Floats:
    """Transfers are alike by their name and size; with no size, by their place in the step."""
    table = job.meetings[
        job.steady[job.meetings["node"]] & (job.meetings["meeting"] >= 0)
    ].drop_duplicates("node")
    node = table["node"].to_numpy()
    place = job.nodes["piece"].to_numpy()[node] * table["megabytes"].isna()
    time = pd.Series(job.work[node], table.index)
    median = time.groupby([table["name"], table["megabytes"], place], dropna=False).transform(
        "median"
    )
    factors = np.ones(len(job.work))
    factors[node] = median / time.clip(lower=1)
    return factors
