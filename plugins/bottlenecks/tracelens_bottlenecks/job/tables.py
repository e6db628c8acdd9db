"""`job` and `job_ranks`: what the replay of the whole job shows."""

import numpy as np
import pandas as pd

from tracelens_bottlenecks.job import joined, lateness, outline
from tracelens_bottlenecks.job.balance import Balance
from tracelens_bottlenecks.job.blame import Blame
from tracelens_bottlenecks.job.joined import Job, trusted
from tracelens_bottlenecks.job.outline import Part
from tracelens_bottlenecks.replay import Gains
from tracelens_core import Column, Report, Table
from tracelens_core.engine.tables import STEADY
from tracelens_core.op_columns import RANK

_NEEDS = (*joined.NEEDS, *lateness.NEEDS, STEADY + "devices")
# Any job has some jitter, and any pipeline some bubble.
_WORTH_A_WORD_PCT = 5


def job_table(report: Report) -> pd.DataFrame:
    job, blame, ideal = trusted(report), report.cached(Blame.of), report.cached(Balance.of).ideal
    copies = job.nodes["copy_ns"].to_numpy()
    host, device, transfers = (job.work * (job.part == part) for part in Part)
    halves = zip(Gains._fields, (host, device - copies, transfers, copies), strict=True)
    bubble = job.length(ideal) - job.length(ideal, waits=False) if job.stage.any() else np.nan
    bubble_pct = 100 * bubble / job.baseline
    imbalance_pct = max(blame.balance_gain_pct - blame.cost_pct, 0)
    imbalance = imbalance_pct >= _WORTH_A_WORD_PCT
    findings = [lateness.straggler_words(report)] if blame.named.any() else []
    if imbalance:
        lead = "There is also" if blame.named.any() else "No rank is a straggler, but there is"
        findings.append(
            f"{lead} imbalance: the ranks' work is uneven, which costs {imbalance_pct:.0f}% of "
            "the time."
        )
    if not job.is_whole:
        findings.append(
            "Some ranks have no trace. One of them may be slow, and a wait for it can look like "
            "transfer."
        )
    if bubble_pct >= _WORTH_A_WORD_PCT:
        findings.append(
            f"The pipeline's own bubble, with even stages, is {bubble_pct:.0f}% of the time."
        )
    row = {
        "baseline_us": job.baseline / 1e3,
        "error_pct": job.error_pct,
        **_communication(report, job),
        "balance_gain_pct": blame.balance_gain_pct,
        "imbalance": imbalance,
        "imbalance_pct": imbalance_pct,
        "bubble_pct": bubble_pct,
        **{f"faster_{name}_gain_pct": job.gain_pct(job.work - time / 2) for name, time in halves},
        "no_host_gain_pct": job.gain_pct(job.work - host),
        "no_transfer_gain_pct": job.gain_pct(job.work - transfers),
        "finding": " ".join(findings) or None,
    }
    return pd.DataFrame([row])


def _communication(report: Report, job: Job) -> dict[str, float]:
    """The bar's share of communication, divided as the kernels' own time is."""
    devices, measured = report.steady["devices"], job.waiting[job.steady].sum()
    waiting = min(job.waiting_without_skew(), measured)
    transfer = job.work[job.steady & (job.part == Part.COMMUNICATION)].sum()
    share_pct = 100 * devices["exposed_comm_us"].sum() / devices["window_us"].sum()
    parts = {"skew_pct": measured - waiting, "waiting_pct": waiting, "transfer_pct": transfer}
    return {name: share_pct * time / (measured + transfer or 1) for name, time in parts.items()}


def job_ranks(report: Report) -> pd.DataFrame:
    job, blame = trusted(report), report.cached(Blame.of)
    cost_pct = np.where(blame.named, blame.cost_pct, np.nan)
    words = report.cached(lateness.late_in) if blame.named.any() else None
    return pd.DataFrame(
        {
            RANK.name: job.ranks,
            "stage": job.stage,
            "slowdown_pct": 100 * blame.slowdown / job.baseline,
            "is_straggler": blame.named,
            "in_slow_stage": np.isin(job.stage, blame.stages),
            "cost_us": cost_pct * job.baseline / 1e5,
            "cost_pct": cost_pct,
            "likely_gain_pct": np.where(blame.named, blame.likely_gain_pct, np.nan),
            "late_in": pd.Series(
                np.where(blame.named, np.array(words), np.array(None)), dtype=object
            ),
            "start_skew_us": job.skew / 1e3,
        }
    )


TABLES = (
    *outline.TABLES,
    Table(
        "job",
        "One replay of all ranks together, over their steady steps.",
        (
            Column("baseline_us", "µs", "Their length, without start skew."),
            Column("error_pct", "%", "How far an unchanged replay is from the measured time."),
            Column("skew_pct", "%", "Exposed communication that waits for a late profiler."),
            Column("waiting_pct", "%", "That which waits for a late rank."),
            Column("transfer_pct", "%", "The rest of it."),
            Column("balance_gain_pct", "%", "The time saved if like work took equal time."),
            Column("imbalance", "", "Whether 5% or more of that is no straggler's."),
            Column("imbalance_pct", "%", "That part."),
            Column("bubble_pct", "%", "In a pipeline, the waiting that would be left then."),
            *(
                Column(
                    f"faster_{part}_gain_pct", "%", f"The time saved if {part} took half as long."
                )
                for part in Gains._fields
            ),
            Column("no_host_gain_pct", "%", "The time saved if the hosts took none."),
            Column("no_transfer_gain_pct", "%", "The same for transfers."),
            Column("finding", "", "The straggler, imbalance and bubble in words."),
        ),
        job_table,
        scope="run",
        needs=_NEEDS,
        reads=("collective_meetings",),
        preview=("error_pct", "waiting_pct", "transfer_pct", "balance_gain_pct", "bubble_pct"),
    ),
    Table(
        "job_ranks",
        "Each rank's part in the job's slowdown.",
        (
            RANK,
            Column("stage", "", "Its stage in a pipeline; else 0."),
            Column(
                "slowdown_pct",
                "%",
                "What a job that keeps pace loses if only this rank keeps its times. Blank for the "
                "unlikely ones of many.",
            ),
            Column("is_straggler", "", "Whether it is a root of the slowdown."),
            Column("in_slow_stage", "", "Whether its whole stage is."),
            Column("cost_us", "µs", "What the job gains if all stragglers keep pace."),
            Column("cost_pct", "%", "Its share of the time."),
            Column(
                "likely_gain_pct", "%", "The same; for a stage, the gain from sharing its work out."
            ),
            Column("late_in", "", "Where the stragglers spend their extra time."),
            Column("start_skew_us", "µs", "How long it waited because it began to record early."),
        ),
        job_ranks,
        scope="run",
        needs=_NEEDS,
        reads=("collective_meetings",),
        preview=("stage", "slowdown_pct", "is_straggler", "late_in"),
    ),
)
