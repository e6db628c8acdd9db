"""The gate: whether the typical step has grown by more than a limit, and more than its noise."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from tracelens_core import Diagnostics, suggestion
from tracelens_core.engine.recurrence import ENOUGH_STEPS
from tracelens_core.model.vocabulary import Recurrence
from tracelens_diff import codes
from tracelens_diff.budgets import Pair
from tracelens_diff.changes import DECIMALS, TOTAL, changes
from tracelens_diff.options import DiffOptions
from tracelens_diff.partition import IDLE
from tracelens_diff.sides import Side

PASS, FAIL, NOISE, CANNOT_JUDGE = "pass", "fail", "within noise", "cannot judge"
# A step is no part of the scatter around the median if it is beyond it by three standard
# deviations,
# taken from the median deviation, and by 2%; and in any case by a quarter.
_DEVIATIONS, _LEAST, _MOST = 3 * 1.4826, 0.02, 0.25
# A median scatters more than a mean does: its variance is π/2 times as large.
_OF_A_MEDIAN = np.pi / 2
# Two recordings of one run can differ by a stall, and stalls differ in length.
_STALLS_BY_CHANCE = 1.5


def check_limits(options: DiffOptions, components: set[str], notes: Diagnostics) -> None:
    """A misspelt category would otherwise pass for ever."""
    for name in options.fail_above_by_category or {}:
        if name not in components:
            message = f"{name!r} has a limit, but no time in the runs compared."
            codes.UNUSED_LIMIT.record(notes, message, remedy=suggestion(name, components))


def typical_step(steps: pd.DataFrame) -> tuple["pd.Series[float]", "pd.Series[float]"]:
    """The median, and what slow steps add to it if they recur, spread over all steps."""
    median = steps.median()
    scatter = _DEVIATIONS * (steps - median).abs().median()
    is_slow = steps > median + scatter.clip(_LEAST * median, _MOST * median)
    recurs = (is_slow.sum() > 1) | (len(steps) <= ENOUGH_STEPS)
    spread = (steps - median).where(is_slow).sum() * recurs / len(steps)
    return median + spread, _OF_A_MEDIAN * steps.where(~is_slow).var() / (~is_slow).sum()


def gate(
    sides: Sequence[Side], pair: Pair, options: DiffOptions, reason: str | None
) -> pd.DataFrame:
    """The rows that have a limit, with `limit_pct`, `result` and `reason`."""
    limits = dict(options.fail_above_by_category or {})
    if options.fail_above is not None:
        limits[TOTAL] = options.fail_above
    table = pd.concat(changes(pair, typical_step), ignore_index=True)
    if by_chance := _stalls_by_chance(sides, pair):
        stalls = table["component"].isin([TOTAL, IDLE])
        table.loc[stalls, "noise_us"] = table["noise_us"].fillna(0) + by_chance
    table = table[table["component"].isin(list(limits))]
    table = table.assign(limit_pct=table["component"].map(limits).astype(float))
    return table.assign(result=CANNOT_JUDGE if reason else list(_results(table)), reason=reason)


def _stalls_by_chance(sides: Sequence[Side], pair: Pair) -> float:
    """A stall that comes every so many steps may recur in one recording, and look like a one-off
    in the other.
    """
    before, after = (
        side.table("stalls", "duration_us", text=("kind", "recurrence")) for side in sides
    )
    if before is None or after is None:
        return 0
    kept = after[(after["recurrence"] != Recurrence.ONE_OFF) & after["kind"].isin(before["kind"])]
    like = before[before["kind"].isin(kept["kind"])]
    if like.empty:
        return 0
    left_out = like["duration_us"][like["recurrence"] == Recurrence.ONE_OFF].sum() / sides[0].ranks
    chance = left_out + _STALLS_BY_CHANCE * like["duration_us"].mean()
    return float(chance * pair.scales[1] / len(pair.times[1]))


def _results(table: pd.DataFrame) -> Iterator[str]:
    allowed = table["baseline_us"] * table["limit_pct"] / 100
    for delta, limit, noise in zip(table["delta_us"], allowed, table["noise_us"], strict=True):
        if round(delta - limit, DECIMALS) <= 0:
            yield PASS
        else:
            yield NOISE if delta <= noise else FAIL
