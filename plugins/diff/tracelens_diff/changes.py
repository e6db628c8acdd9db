"""The change in time, and its noise."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np
import pandas as pd

from tracelens_core.engine.steps import SLOW_STEP
from tracelens_diff.budgets import Pair

# A figure for each component, from steps of one kind; and its variance.
Estimate: TypeAlias = Callable[[pd.DataFrame], tuple["pd.Series[float]", "pd.Series[float]"]]
TOTAL = "total"
# A difference of means counts as noise up to this many standard errors.
_STANDARD_ERRORS = 2
# Below a nanosecond, a difference is only the rounding of sums.
DECIMALS = 3


def with_deltas(table: pd.DataFrame) -> pd.DataFrame:
    """Adds `delta_us` and `delta_pct`, and puts the largest change first."""
    delta = table["candidate_us"] - table["baseline_us"]
    size = delta.abs().round(DECIMALS)
    delta = delta.where(size > 0, 0.0)
    baseline = table["baseline_us"].where(table["baseline_us"] > 0)
    table = table.assign(delta_us=delta, delta_pct=100 * delta / baseline)
    # An op that grows into idle time changes both alike, and the op is the cause.
    order = pd.DataFrame({"size": size, "delta": delta, "time": table["baseline_us"]})
    return table.loc[order.sort_values(list(order.columns), ascending=False).index].reset_index(
        drop=True
    )


def mean_step(steps: pd.DataFrame) -> tuple["pd.Series[float]", "pd.Series[float]"]:
    return steps.mean(), steps.var() / len(steps)


def changes(pair: Pair, estimate: Estimate = mean_step) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The change in the total, and in each component."""
    aligned = pair.times[0].align(pair.times[1], axis=1, fill_value=0.0)
    before, after = (
        steps.assign(**{TOTAL: steps.sum(axis=1)}) * scale
        for steps, scale in zip(aligned, pair.scales, strict=True)
    )
    parts = (
        list(_by_kind(before, after, estimate))
        if pair.has_like_steps
        else [_compared(before, after, estimate, 1)]
    )
    table = pd.concat(parts).groupby(level=0).sum(min_count=1)
    table = with_deltas(table.rename_axis("component").reset_index())
    table["noise_us"] = _STANDARD_ERRORS * table.pop("variance") ** 0.5
    is_total = table["component"] == TOTAL
    return table[is_total].reset_index(drop=True), table[~is_total].reset_index(drop=True)


def _by_kind(
    before: pd.DataFrame, after: pd.DataFrame, estimate: Estimate
) -> Iterator[pd.DataFrame]:
    """Kinds of step are mixed as in the candidate, so that another mix does not count as change."""
    for kind, steps in after.groupby(level=0):
        yield _compared(before[before.index == kind], steps, estimate, len(steps) / len(after))


def _compared(
    before: pd.DataFrame, after: pd.DataFrame, estimate: Estimate, weight: float
) -> pd.DataFrame:
    (baseline, own), (candidate, other) = estimate(before), estimate(after)
    variances = [pd.concat([own, other], axis=1).sum(axis=1, min_count=1)]
    if len(before) == len(after) and _unlike(before) and _unlike(after):
        # Step k is then compared with step k. What is left after one common change, by an amount
        # or by a factor, is noise.
        before, after = before.reset_index(drop=True), after.reset_index(drop=True)
        factor = (after / before.where(before > 0)).median().fillna(1)
        variances += [
            left.var() / len(before) for left in (after - before, after - before * factor)
        ]
    variance = pd.concat(variances, axis=1).min(axis=1)
    return (
        pd.DataFrame(
            {"baseline_us": baseline, "candidate_us": candidate, "variance": variance * weight}
        )
        * weight
    )


def _unlike(steps: pd.DataFrame) -> bool:
    """Steps so far apart differ by nature, and not by chance."""
    return bool(np.max(steps[TOTAL]) > SLOW_STEP * np.min(steps[TOTAL]))
