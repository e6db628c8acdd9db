"""What bounds the steady part: first the facts, then the decision. verdict.py words it.

For example, kernels run 55% of the time and the GPU is idle for 45%. The replay says that a host
twice as fast saves 8%, and kernels twice as fast 26%. So the ground is GPU, the bound is that of
the kernels, and the idle time gets an aside. Had the host saved more, the ground would be HOST.
"""

from __future__ import annotations

from enum import Enum, auto

import attrs
import numpy as np

from tracelens_bottlenecks.causes import WORDS
from tracelens_bottlenecks.kernel_limit import kernel_bound
from tracelens_bottlenecks.replay import Replay
from tracelens_bottlenecks.streams import Streams
from tracelens_bottlenecks.threads import has_launches
from tracelens_core import NotApplicable, Report, Role
from tracelens_core.arrays import totals_by
from tracelens_core.engine.shared_tables import MUCH_IDLE_PCT
from tracelens_core.model.vocabulary import Bound, IdleCause, Recurrence, StallKind

SOME_PCT, _WORTH_A_WORD_PCT = 5, 20
_MOST = 0.5
_BUSY = ("compute_us", "exposed_comm_us", "exposed_memcpy_us")  # in the order of Role


class Ground(Enum):
    """Why the bound is what it is."""

    LOST_RECORDS = auto()
    IDLE_TIMELINE = auto()  # this and the next are for traces without launches
    BUSY_TIMELINE = auto()
    UNKNOWN_WAIT = auto()
    HOST_BEHIND_A_BACKLOG = auto()
    HOST_IN_THE_WHOLE_RUN = auto()  # with --within, the causes are only the selection's
    HOST = auto()
    GPU = auto()


class Aside(Enum):
    """What is worth saying of the idle time, where the GPU's work is the bound."""

    MEASURED_PROFILER = auto()
    ESTIMATED_PROFILER = auto()
    UNKNOWN_WAIT = auto()
    LARGEST_CAUSE = auto()


@attrs.frozen
class Facts:
    """Shares are percentages of the window. `busy` goes by Role, and `causes` largest first."""

    window_us: float
    busy: list[float]
    idle: float
    causes: dict[str, float]
    late_starts: float  # the part of the unknown cause that follows a launch
    lost_records: float
    may_recur: float  # stalls seen too seldom to tell
    profiler: float
    is_whole: bool  # without --within
    replay: Replay | None

    @classmethod
    def of(cls, report: Report) -> Facts:
        devices = report["devices"]
        times = [devices[name].to_numpy().mean() for name in (*_BUSY, "idle_us")]
        if not (window_us := float(sum(times))):
            raise NotApplicable("the window has no length")
        *busy, idle = (float(100 * time / window_us) for time in times)
        replay = report.cached(Replay) if has_launches(report) else None
        causes, late, profiler = {}, 0.0, 0.0
        if replay:
            gaps, total_us = report["idle_attribution"], devices["window_us"].sum()
            causes = totals_by(
                gaps["cause"].to_numpy(), 100 * gaps["idle_us"].to_numpy() / total_us
            )
            is_late = (gaps["cause_code"] == IdleCause.UNKNOWN) & gaps["within"].notna()
            late = 100 * gaps["idle_us"][is_late].sum() / total_us
            profiler = 100 * (replay.profiler_us or 0) / replay.recorded_us
        stalls = report["stalls"]
        kept_pct = stalls["share_pct"].to_numpy() * ~stalls["left_out"].to_numpy()
        lost = kept_pct[stalls["kind"].to_numpy() == StallKind.LOST_RECORDS].sum()
        may_recur = kept_pct[stalls["recurrence"].to_numpy() == Recurrence.MAY_RECUR].sum()
        is_whole = bool(report.within.all())
        return cls(window_us, busy, idle, causes, late, lost, may_recur, profiler, is_whole, replay)

    @property
    def unknown(self) -> float:
        return self.causes.get(WORDS[IdleCause.UNKNOWN], 0)

    @property
    def rests_on_a_rare_stall(self) -> bool:
        return self.may_recur > _MOST * self.idle

    @property
    def idle_without_profiler(self) -> float | None:
        """If its cost was measured. The GPU's work stays, in a window shorter by that cost."""
        if not (self.replay and self.replay.measured and self.profiler >= SOME_PCT):
            return None
        return max(100 * (self.idle - self.profiler) / (100 - self.profiler), 0)


def ground(facts: Facts) -> Ground:
    """The first that holds."""
    replay, busiest = facts.replay, max(facts.busy)
    if facts.lost_records >= _WORTH_A_WORD_PCT:
        return Ground.LOST_RECORDS
    if replay is None:
        return Ground.IDLE_TIMELINE if facts.idle > busiest else Ground.BUSY_TIMELINE
    if not replay.is_host_bound:
        is_unknown = facts.unknown > max(busiest, _MOST * facts.idle)
        return Ground.UNKNOWN_WAIT if is_unknown else Ground.GPU
    if replay.ran_from_a_backlog and facts.idle < busiest:
        return Ground.HOST_BEHIND_A_BACKLOG
    return Ground.HOST if facts.is_whole else Ground.HOST_IN_THE_WHOLE_RUN


def aside(facts: Facts) -> Aside | None:
    much_idle, much_unknown = facts.idle >= MUCH_IDLE_PCT, facts.unknown >= _WORTH_A_WORD_PCT
    if facts.idle_without_profiler is not None and much_idle and not much_unknown:
        return Aside.MEASURED_PROFILER
    held_up = facts.replay and facts.replay.profiler_holds_the_gpu_up
    if held_up and facts.profiler > _MOST * facts.idle:
        return Aside.ESTIMATED_PROFILER
    if much_unknown:
        return Aside.UNKNOWN_WAIT
    return Aside.LARGEST_CAUSE if much_idle and facts.causes and facts.is_whole else None


def leading_role(facts: Facts) -> Role:
    """The part of the GPU's work that would gain most. Where none would gain much, the largest."""
    worth = np.array(facts.replay.gains[1:]) if facts.replay else np.zeros(len(Role))
    # Twice as fast, a part that alone sets the pace saves half of its time.
    is_telling = worth.max() >= _MOST * max(facts.busy) / 2
    return Role(int(np.argmax(worth if is_telling else facts.busy)))


def limit_of_the_kernels(report: Report) -> tuple[Bound, str]:
    streams = report.cached(Streams.of)
    counts = (streams.role == Role.COMPUTE) * report.within[streams.row]
    return kernel_bound(report, ((streams.end - streams.start) * counts).astype(np.float64))
