"""What-if for another GPU: each event takes its time from `target_times`, and the host stays."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from tracelens_bottlenecks.scaling import Match, Prediction
from tracelens_core import InputError, NotApplicable, Pipeline, Report
from tracelens_core.arrays import Floats
from tracelens_core.engine.shared_tables import FITTED, replay_margin

# The columns of `target_times`: the likely time, the shortest and the longest.
LEVELS = ("target_us", "target_low_us", "target_high_us")


class TargetPrediction(NamedTuple):
    """A Prediction's fields, and more. Kernel times are sums over all GPU events, without a
    selector's or a fix's change, and the two shares are of `kernel_us`.
    """

    baseline_us: float
    predicted_us: float
    speedup: float | None
    matched: list[Match]
    error_pct: float
    source: str
    target: str
    speedup_low: float | None
    speedup_high: float | None
    guessed_pct: float
    fitted_pct: float
    kernel_us: float
    target_kernel_us: float
    target_kernel_low_us: float
    target_kernel_high_us: float


class Totals(NamedTuple):
    source: str
    measured_us: float
    guessed_us: float
    fitted_us: float
    levels_us: list[float]


class Retimed(NamedTuple):
    """`factors` has a row for each of LEVELS, and a column for each row of the trace."""

    factors: Floats
    totals: Totals

    @classmethod
    def of(cls, report: Report) -> Self:
        if "target_times" not in report.pipeline.tables:
            raise InputError("--target needs the perfmodels plugin.")
        try:
            table = report["target_times"]
        except NotApplicable as reason:
            raise InputError(
                f"{report.name}: --target cannot be used, because {reason}"
            ) from reason
        table = table[table["time_us"] > 0]
        factors = np.ones((len(LEVELS), len(report.trace)))
        rows = report.trace.rows_of(table["uid"].to_numpy(np.int64))
        factors[:, rows] = table[list(LEVELS)].to_numpy().T / table["time_us"].to_numpy()
        scaled_us = table["time_us"] - table["guessed_us"]
        totals = Totals(
            report.arch.name,
            float(table["time_us"].sum()),
            float(table["guessed_us"].sum()),
            float(scaled_us[table["basis"] == FITTED].sum()),
            [float(table[level].sum()) for level in LEVELS],
        )
        return cls(factors, totals)


def name_of(pipeline: Pipeline) -> str | None:
    """Refuses a `--target` that is no spec."""
    return pipeline._target.name if pipeline._target else None


def _speedup(end: Prediction, sign: int) -> float | None:
    """At one end of the range, with a margin for the replay's own error."""
    length = end.predicted_us + sign * replay_margin(end.baseline_us, end.predicted_us)
    return end.baseline_us / length if length > 0 else None


def combined(
    pipeline: Pipeline, levels: Sequence[Prediction], ranks: Sequence[Totals]
) -> TargetPrediction:
    likely, fastest, slowest = levels
    measured_us = sum(one.measured_us for one in ranks)
    return TargetPrediction(
        *likely,
        " and ".join(sorted({one.source for one in ranks})),
        str(name_of(pipeline)),
        _speedup(slowest, 1),
        _speedup(fastest, -1),
        100 * sum(one.guessed_us for one in ranks) / (measured_us or 1),
        100 * sum(one.fitted_us for one in ranks) / (measured_us or 1),
        measured_us,
        *np.sum([one.levels_us for one in ranks], axis=0).tolist(),
    )
