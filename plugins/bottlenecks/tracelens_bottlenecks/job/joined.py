"""The ranks' graphs as one, in which a communication kernel ends a transfer's time after the last
of its partners has begun. Waiting is thus no input: it comes out of the replay.
"""

import numpy as np
import pandas as pd

from tracelens_bottlenecks.job.outline import Part
from tracelens_bottlenecks.solver import Solver
from tracelens_core import NotApplicable, Report
from tracelens_core.arrays import Floats, Ints, Mask, sort_order
from tracelens_core.base import codes

NEEDS = ("job_nodes", "job_edges", "collective_meetings")
MAX_ERROR_PCT = 5
_MOST_ROUNDS, _MOST_ALONE = 200, 0.4
_CHECK = "Check that the traces are of one capture, and see the table clock_offsets."


class Job:
    """Reach it as `report.cached(Job)`. Times are ns.

    `work` has each node's own time, with only the transfer of a communication kernel. `rank` is a
    node's position in `ranks`, and `stage` has the stage of each of those.
    """

    def __init__(self, report: Report) -> None:
        nodes, edges, meetings = (report[name] for name in NEEDS)
        self.nodes, (self.ranks, self.rank) = nodes, np.unique(nodes["rank"], return_inverse=True)
        self.part, self.steady = nodes["part"].to_numpy(), nodes["steady"].to_numpy()
        talks = nodes.loc[self.part == Part.COMMUNICATION, ["rank", "uid"]].reset_index(
            names="node"
        )
        self.meetings = meetings = meetings.merge(talks, on=["rank", "uid"])
        if set(report["ranks"]["rank"]) != set(self.ranks) or not meetings["waits"].any():
            raise NotApplicable("not all ranks have launches, and communication with the others")
        self.stage = meetings.groupby("rank")["stage"].first().reindex(self.ranks).to_numpy()
        end, self.work = meetings["node"].to_numpy(), nodes["work_ns"].to_numpy(copy=True)
        self.work[end] = np.minimum(self.work[end], meetings["transfer_ns"])
        self.waiting = nodes["work_ns"].to_numpy() - self.work

        time = nodes["time_ns"].to_numpy()
        began = (meetings["start_ns"] - time[end - 1]).groupby(self.rank[end]).median().to_numpy()
        self._began = began - began.min()
        self.skew = self._start_skew()
        self.step = self._common_steps()
        # Ranks wait for each other, so a step that is odd on one of them is odd on all.
        steps = pd.DataFrame({"steady": self.steady, "rank": self.rank}).groupby(self.step)
        everywhere = steps["steady"].transform("all") & (
            steps["rank"].transform("nunique") == len(self.ranks)
        )
        self.steady = (
            everywhere if everywhere.any() else steps["steady"].transform("any")
        ).to_numpy(bool)
        self._talks = np.flatnonzero(self.steady & (self.part == Part.COMMUNICATION))
        heads = (np.diff(self.rank, prepend=-1) != 0) | (np.diff(nodes["chain"], prepend=-2) != 0)
        self._heads = np.flatnonzero(heads)
        self._marks = self._step_ends(heads)
        self._tie(edges, heads, (time + self._began[self.rank]).astype(np.int64))

        self.error_pct = self._error_pct((time + self._began[self.rank])[self._marks])
        alone = meetings[meetings["meeting"] < 0]
        self.is_whole = not any(
            note.code == codes.MISSING_RANKS.name for note in report.diagnostics
        )
        if not self.is_whole:
            # A wait for an absent rank would be frozen, and hide what the others cost.
            least = meetings.groupby(["name", "megabytes"], dropna=False)["transfer_ns"].transform(
                "min"
            )
            self.work[alone["node"]] = least[alone.index]
            self.waiting = nodes["work_ns"].to_numpy() - self.work
        elif self.steady[alone["node"]].sum() > _MOST_ALONE * len(self._talks):
            raise NotApplicable(
                "much of its communication has no partner on the other ranks", _CHECK
            )
        self.baseline = self.length(self.work)

    def length(self, work: Floats, *, waits: bool = True) -> float:
        """Of the steady steps, without the start skew."""
        began = self._began + self.skew
        return self._steady_length(self._times(work, began, 0 if waits else -np.inf))

    def gain_pct(self, work: Floats) -> float:
        return max(100 * (1 - self.length(work) / self.baseline), 0)

    def waiting_without_skew(self) -> float:
        """Over the steady steps of all ranks. With no sync, a lead lasts, and is waited out in
        every collective.
        """
        times = self._times(self.work, self._began + self.skew, 0)[len(self._marks) :]
        ends, starts = np.split(times, 2)
        return float((ends - starts - self.work[self._talks]).sum())

    def _error_pct(self, recorded: Floats) -> float:
        """Of the whole; or, if that is more, by how much ranks fall out of step with each other."""
        if not (length := self._steady_length(recorded)) > 0:
            raise NotApplicable("no step is steady")
        replayed = self._times(self.work, self._began, 0)[: len(recorded)]
        apart = np.ptp((replayed - recorded)[self.steady[self._marks]])
        return float(100 * max(abs(self._steady_length(replayed) - length), apart) / length)

    def _times(self, work: Floats, began: Floats, tie: float) -> Floats:
        step = np.append(self.nodes["lag_ns"].to_numpy() + work, np.zeros(self._hubs))
        step[self._heads] += began[self.rank[self._heads]]
        weights = (
            self._lags,
            np.zeros(self._arrivals),
            work[self._freed] + tie,
        )
        return self._solver.times(step, np.concatenate(weights)[self._usable])

    def _start_skew(self) -> Floats:
        """A rank that began to record early waits that out when it first meets each partner."""
        meetings = self.meetings[self.meetings["waits"]]
        partners = meetings.groupby("meeting")["rank"].agg(["min", "max", "size"])
        firsts = meetings.join(partners, on="meeting").sort_values("start_ns", kind="stable")
        node = firsts.drop_duplicates(["rank", *partners.columns])["node"].unique()
        waited = np.bincount(self.rank[node], self.waiting[node], len(self.ranks))
        skew: Floats = np.minimum(self._began.max() - self._began, waited)
        return skew

    def _common_steps(self) -> Ints:
        """Ranks may have recorded different steps. Each node's, as the first rank counts them."""
        step, node = self.nodes["step"].to_numpy(), self.meetings["node"].to_numpy()
        ends = pd.DataFrame(
            {"meeting": self.meetings["meeting"], "rank": self.rank[node], "step": step[node]}
        )
        ends = ends[ends["meeting"] >= 0]
        first = ends.sort_values("rank").groupby("meeting")[["rank", "step"]].transform("first")
        links = ends.assign(other=first["rank"], ahead=first["step"] - ends["step"])
        votes = links[links["other"] < links["rank"]].value_counts(["rank", "other", "ahead"])
        shift = np.zeros(len(self.ranks), np.int64)
        for rank, other, ahead in sorted(votes.groupby(level=0).head(1).index):
            shift[rank] = shift[other] + ahead
        common: Ints = step + shift[self.rank]
        return common

    def _step_ends(self, heads: Mask) -> Ints:
        """The last node of each chain in each step. A step is over once all of them are."""
        marks = np.flatnonzero(np.append(heads[1:] | (np.diff(self.step) != 0), True))
        marks = marks[sort_order(self.step[marks])]
        self._steps = np.unique(self.step[marks], return_index=True)[1]
        return marks

    def _steady_length(self, times: Floats) -> float:
        """The job has begun once all its ranks have."""
        done = np.append(
            self._began.max(), np.maximum.reduceat(times[: len(self._marks)], self._steps)
        )
        return float(
            np.diff(np.maximum.accumulate(done))[self.steady[self._marks[self._steps]]].sum()
        )

    def _tie(self, edges: pd.DataFrame, heads: Mask, time: Ints) -> None:
        """Each meeting is one more node, which all its kernels' starts lead to."""
        first = np.searchsorted(self.nodes["rank"], edges["rank"])
        meetings = self.meetings[self.meetings["meeting"] >= 0]
        hub, end = pd.factorize(meetings["meeting"])[0] + len(time), meetings["node"].to_numpy()
        waits = meetings["waits"].to_numpy()
        self._hubs, self._arrivals = hub.max() + 1 - len(time), len(hub)
        self._lags = edges["lag_ns"].to_numpy()
        self._freed = end[waits]
        source = np.concatenate([edges["source"].to_numpy() + first, end - 1, hub[waits]])
        target = np.concatenate([edges["target"].to_numpy() + first, hub, self._freed])
        chain = np.cumsum(np.append(heads, np.ones(self._hubs, bool)))
        rank = _order(
            chain, np.append(time - time.min(), np.zeros(self._hubs, np.int64)), source, target
        )
        self._usable = rank[source] < rank[target]
        watched = np.concatenate([self._marks, self._talks, self._talks - 1])
        self._solver = Solver(chain, rank, source[self._usable], target[self._usable], watched)


def _order(chain: Ints, time: Ints, source: Ints, target: Ints) -> Ints:
    """The measured order, with each node moved behind what it waits for if clocks disagree."""
    apart = chain * (2 * int(time.max()) + _MOST_ROUNDS)
    for _ in range(_MOST_ROUNDS):
        time = np.maximum.accumulate(time + apart) - apart
        early = time[target] <= time[source]
        if not early.any():
            break
        np.maximum.at(time, target[early], time[source[early]] + 1)
    time = np.maximum.accumulate(time + apart) - apart
    rank: Ints = np.argsort(np.argsort(time, kind="stable"), kind="stable")
    return rank


def trusted(report: Report) -> Job:
    job = report.cached(Job)
    if job.error_pct > MAX_ERROR_PCT:
        raise NotApplicable(
            f"an unchanged replay of the job is {job.error_pct:.1f}% off its measured time",
            _CHECK,
        )
    return job
