"""The tables that one plugin builds and another reads, with the columns that readers rely on.

Each is checked when it is built, so a fault is reported under its maker's name and not a reader's.
"""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import attrs

from tracelens_core.model.vocabulary import Bound, Phase

if TYPE_CHECKING:
    import pandas as pd

# Past this share of its roofline, a result says more about the model or the cache than the op.
SUSPECT_PCT = 110
# With less idle time than this, the GPU is what limits a run, and its idle time is no finding.
MUCH_IDLE_PCT = 15
# A smaller gain is within the spread of most jobs' steps: it is in no plan and not on the screen.
MIN_GAIN_PCT = 2
# Published replays miss a changed run's time by 3.3% on average (Lumos, arXiv 2504.09307). A small
# change cannot be that far off, so the margin is at most this share of the change.
REPLAY_ERROR, _OF_THE_CHANGE = 0.033, 0.2
# What an expected time rests on: a model fitted to the device's measured times, or its peaks alone.
FITTED, ROOFLINE = "fitted", "roofline"


def replay_margin(before: float, after: float) -> float:
    """How far off a replay that turns one length into another may be."""
    return min(REPLAY_ERROR * after, _OF_THE_CHANGE * abs(before - after))


@attrs.frozen
class SharedTable:
    """`allowed` lists the values of some columns, besides a blank. Readers can do without the
    `optional` columns, which some inputs, and some plugins that replace the table, do not give.
    """

    name: str
    plugin: str
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    allowed: Mapping[str, frozenset[str]] = attrs.field(factory=dict)

    def check(self, table: "pd.DataFrame") -> None:
        if missing := [column for column in self.required if column not in table]:
            raise ValueError(f"other plugins read {self.name}, which lacks {missing[0]!r}")
        for column, values in self.allowed.items():
            if column in table and (wrong := set(table[column].factorize()[1]) - values):
                raise ValueError(
                    f"{column!r} of {self.name} holds {wrong.pop()!r}, and may hold only "
                    f"{', '.join(sorted(values))}"
                )

    def fake(self, rows: Iterable[Mapping[str, Any]]) -> "pd.DataFrame":
        """A stand-in for tests. It has every column, blank where the rows leave it out."""
        import pandas as pd

        rows, columns = list(rows), [*self.required, *self.optional]
        if unknown := {column for row in rows for column in row} - set(columns):
            raise ValueError(f"{self.name} does not share {min(unknown)!r}")
        return pd.DataFrame(rows, columns=columns)


_ROOFLINE_BOUNDS = frozenset(bound.in_roofline for bound in (Bound.COMPUTE, Bound.MEMORY))
_PHASES = frozenset(map(str, Phase))
_FINDING = (
    ("title", "evidence", "action", "predicted_gain_pct"),
    ("place", "tier", "estimate", "gain_low_pct", "gain_high_pct", "code", "watch"),
)

SHARED = {
    table.name: table
    for table in (
        SharedTable("arch", "archspecs", ("figure", "value", "in_roofline"), ("unit",)),
        SharedTable(
            "op_costs",
            "perfmodels",
            ("uid", "op category"),
            (
                *("kernel_time_us", "flops", "bytes", "roofline_time_us", "bound"),
                *("expected_us", "expected_basis"),
            ),
            {"bound": _ROOFLINE_BOUNDS, "expected_basis": frozenset((FITTED, ROOFLINE))},
        ),
        SharedTable(
            "target_times",
            "perfmodels",
            (
                "uid",
                "basis",
                "time_us",
                "target_us",
                "target_low_us",
                "target_high_us",
                "guessed_us",
            ),
        ),
        SharedTable(
            "unified_perf_summary",
            "perfmodels",
            ("name", "op category", "Input Dims"),
            (
                *("ex_UID", "FLOPS/Byte", "Kernel Time (µs)_sum", "TFLOPS/s_mean", "Compute Spec"),
                *("perf_params", "entry_point", "Roofline Bound", "Pct Roofline_mean"),
            ),
            {"Roofline Bound": _ROOFLINE_BOUNDS},
        ),
        SharedTable(
            "GEMM", "perfmodels", ("UID_first",), ("tile", "num_tiles", "tile_eff", "wq_eff")
        ),
        SharedTable(
            "verdict",
            "bottlenecks",
            ("bound", "decode_batch"),
            ("faster_kernels_gain_pct", "profiler_pct", "unprofiled_step_us", "unexplained_pct"),
            allowed={"bound": frozenset(map(str, Bound))},
        ),
        SharedTable(
            "idle_attribution",
            "bottlenecks",
            ("cause", "op", "frame", "within", "idle_us"),
            ("device", "cause_code"),
        ),
        SharedTable("idle_gaps", "bottlenecks", ("device", "start_ns", "duration_ns", "cause")),
        SharedTable(
            "critical_stretches", "bottlenecks", ("start_ns", "duration_ns", "uid", "thread")
        ),
        SharedTable("what_if", "bottlenecks", ("question", "question_code", "gain_us", "gain_pct")),
        SharedTable(
            "memory_timeline",
            "bottlenecks",
            ("device", "time_us", "allocated_bytes", "reserved_bytes"),
        ),
        SharedTable(
            "inference_steps",
            "inference",
            ("step", "phase", "gpu_us", "idle_us"),
            allowed={"phase": _PHASES},
        ),
        SharedTable(
            "inference_phases",
            "inference",
            ("phase", "steps", "mean_requests", "tokens", "gpu_us"),
            allowed={"phase": _PHASES},
        ),
        SharedTable(
            "decode_roofline",
            "inference",
            (
                *("phase", "role", "kernels", "summed_us", "dtype", "bound"),
                *("floor_high_us", "peak_pct", "peak_high_pct", "steps", "tokens"),
            ),
            ("bytes_high", "flops"),
            allowed={
                "phase": _PHASES,
                "bound": frozenset((Bound.COMPUTE.limit, Bound.MEMORY.limit)),
            },
        ),
        SharedTable("decode_kernels", "inference", ("uid", "phase", "role")),
        SharedTable(
            "straggler_summary",
            "collectives",
            (
                *("rank", "is_straggler", "cost_us", "cost_pct", "cause"),
                *("times_arrived_last", "num_collectives"),
            ),
        ),
        SharedTable(
            "collective_meetings",
            "collectives",
            (
                "rank",
                "uid",
                "name",
                "megabytes",
                "start_ns",
                "transfer_ns",
                "meeting",
                "waits",
                "stage",
            ),
        ),
        SharedTable(
            "job",
            "bottlenecks",
            ("baseline_us", "imbalance_pct", "bubble_pct"),
            (
                *("skew_pct", "waiting_pct", "transfer_pct", "finding", "error_pct"),
                *("faster_kernels_gain_pct", "no_host_gain_pct", "no_transfer_gain_pct"),
            ),
        ),
        SharedTable(
            "job_ranks",
            "bottlenecks",
            (
                "rank",
                "is_straggler",
                "cost_us",
                "cost_pct",
                "late_in",
                "in_slow_stage",
                "likely_gain_pct",
            ),
        ),
        SharedTable("wait_heatmap", "collectives", ("band", "start_us", "end_us", "wait_pct")),
        SharedTable("findings", "advisor", *_FINDING),
        SharedTable("run_findings", "advisor", *_FINDING),
    )
}
