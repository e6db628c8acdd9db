"""The verdict on a run of several ranks."""

from typing import Any

import pandas as pd

from tracelens_bottlenecks.job.blame import Blame
from tracelens_bottlenecks.job.lateness import who
from tracelens_core import Report
from tracelens_core.cells import records
from tracelens_core.engine.shared_tables import MUCH_IDLE_PCT
from tracelens_core.model.vocabulary import Bound
from tracelens_core.text import listing

NEEDS = ("verdict", "job", "straggler_summary")
_SUBJECTS = {
    Bound.HOST: ("idle_pct", "the GPU is idle"),
    Bound.UNCLEAR: ("idle_pct", "the GPU is idle"),
    Bound.COMPUTE: ("compute_pct", "kernels run"),
    Bound.MEMORY: ("compute_pct", "kernels run"),
    Bound.COMMUNICATION: ("exposed_comm_pct", "only communication runs"),
    Bound.COPY: ("exposed_memcpy_pct", "only copies run"),
}


def of_run(report: Report) -> dict[str, Any]:
    report = report._recorded
    ranks, job = report["verdict"], report.get("job")
    if job is None or 2 * (ranks["bound"] == Bound.UNCLEAR).sum() > len(ranks):
        bound, reason = _by_vote(report)
    else:
        bound, reason = _by_replay(report, ranks, records(job)[0])
    return {"bound": bound.value, "verdict": f"{bound}: {reason}.", "reason": f"{reason}."}


def _by_replay(report: Report, ranks: pd.DataFrame, job: dict[str, Any]) -> tuple[Bound, str]:
    """What would gain most on all ranks. Of communication, only transfers can be faster."""
    devices = report.steady["devices"]
    compute, copies, idle = (
        100 * devices[f"{part}_us"].sum() / devices["window_us"].sum()
        for part in ("compute", "exposed_memcpy", "idle")
    )
    on_gpu = ranks["bound"][ranks["bound"].isin([Bound.COMPUTE, Bound.MEMORY])]
    kernels = Bound(on_gpu.mode().iloc[0]) if len(on_gpu) else Bound.COMPUTE
    gains = {kernels: "kernels", Bound.COMMUNICATION: "communication", Bound.COPY: "copies"}
    # A rank's own verdict has ruled out the profiler's cost.
    if (ranks["bound"] == Bound.HOST).any() or idle > MUCH_IDLE_PCT + ranks["profiler_pct"].fillna(
        0
    ).mean():
        gains[Bound.HOST] = "host"
    bound = max(gains, key=lambda bound: job[f"faster_{gains[bound]}_gain_pct"])
    reason = {
        kernels: f"kernels run {compute:.0f}% of the time",
        Bound.COMMUNICATION: f"transfers alone take {job['transfer_pct']:.0f}% of the time",
        Bound.COPY: f"only copies run {copies:.0f}% of the time",
        Bound.HOST: f"the GPUs are idle {idle:.0f}% of the time",
    }[bound]
    if job["waiting_pct"] >= 1:
        reason += f", and on average a rank waits for others for {job['waiting_pct']:.0f}%"
    if (blame := report.cached(Blame.of)).named.any():
        reason += f". {who(report)} for {blame.cost_pct:.0f}%"
    elif job["imbalance"]:
        reason += f". Imbalance costs {job['imbalance_pct']:.0f}%"
    return bound, reason


def _by_vote(report: Report) -> tuple[Bound, str]:
    """Where the job cannot be replayed: the commonest bound, and the ranks that differ."""
    ranks = report["verdict"]
    groups = sorted(ranks.groupby("bound"), key=lambda pair: -len(pair[1]))
    bound, typical = Bound(str(groups[0][0])), groups[0][1]
    column, subject = _SUBJECTS[bound]
    reason = (
        f"on {len(typical)} of {len(ranks)} ranks {subject} "
        f"{typical[column].mean():.0f}% of the time on average"
    )
    if bound == Bound.UNCLEAR:
        reason += ", and the trace does not show why"
    for other, group in groups[1:]:
        named = listing(group["rank"].tolist())
        subject = f"rank {named} is" if len(group) == 1 else f"ranks {named} are"
        reason += f"; {subject} {other}"
    stragglers = report.get("straggler_summary")
    if stragglers is not None and stragglers["is_straggler"].any():
        late = records(stragglers[stragglers["is_straggler"]])[0]
        reason += (
            f". Rank {late['rank']} holds the others up for {late['cost_pct']:.0f}% of the time"
        )
    elif len(groups) > 1 and Bound.COMMUNICATION in ranks["bound"].to_numpy():
        reason += ", so the communication may be time spent waiting for the other ranks"
    return bound, reason
