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

        shared_out = job.work.copy()
        shared_out[own] *= (even / time.to_numpy().clip(1))[piece]
        on_device = job.steady & (job.part == Part.DEVICE)
        # A pause lies in one place. What is slow throughout is made faster throughout.
        paced: Floats = job.work.copy()
        work = paced[own]
        longest = np.lexsort((work, piece))[np.cumsum(np.bincount(piece)) - 1]
        pause = work[longest] - _median(work[longest], like[first])
        excess = (time - median).to_numpy().clip(0)
        cut = np.minimum(pause.clip(0), excess)
        work[longest] -= cut
        paced[own] = work * (1 - (excess - cut) / (time.to_numpy() - cut).clip(1))[piece]
        totals, usual = (
            np.bincount(stage, work * on_device).clip(1) / _steady_steps(job)
            for work in (job.work, paced)
        )
        evened = np.where(on_device, (totals.mean() / totals)[stage], 1)
        hurried = (np.quantile(usual, 0.5, method="lower") / usual).clip(max=1)
        keeping_pace = paced * np.where(on_device, hurried[stage], 1)
        return cls(paced, keeping_pace, shared_out, evened, _even_transfers(job))

    @property
    def ideal(self) -> Floats:
        """With transfers as they were measured."""
        return self.within_stages * self.stage_factor


def _median(times: Floats, like: Ints) -> Floats:
    """For each, that of its like. Of two, the faster shows what is possible."""
    medians = pd.Series(times).groupby(like).quantile(0.5, interpolation="lower")
    return medians.to_numpy(np.float64)[like]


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
