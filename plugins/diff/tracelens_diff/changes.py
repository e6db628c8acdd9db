"""The change in time, its noise, and the gate."""

from collections.abc import Iterator, Sequence

import pandas as pd

from tracelens_core import Diagnostics, suggestion
from tracelens_diff import codes
from tracelens_diff.options import DiffOptions

TOTAL = "total"
# A difference of means counts as noise up to this many standard errors.
_STANDARD_ERRORS = 2
# Steps this far apart differ by nature, as a warm-up step does, and not by chance.
_UNLIKE_RATIO = 1.5
# Below a nanosecond, a difference is only the rounding of sums.
_DECIMALS = 3


def with_deltas(table: pd.DataFrame) -> pd.DataFrame:
    """Adds `delta_us` and `delta_pct`, and puts the largest change first."""
    delta = table["candidate_us"] - table["baseline_us"]
    size = delta.abs().round(_DECIMALS)
    delta = delta.where(size > 0, 0.0)
    baseline = table["baseline_us"].where(table["baseline_us"] > 0)
    table = table.assign(delta_us=delta, delta_pct=100 * delta / baseline)
    # An op that grows into idle time changes both alike, and the op is the cause.
    order = pd.DataFrame({"size": size, "delta": delta, "time": table["baseline_us"]})
    return table.loc[order.sort_values(list(order.columns), ascending=False).index].reset_index(
        drop=True
    )


def component_changes(
    baseline: pd.DataFrame, candidate: pd.DataFrame, *, per_step: bool
) -> pd.DataFrame:
    """A row per column of two budgets."""
    baseline, candidate = baseline.align(candidate, axis=1, fill_value=0.0)
    scales = [1 if per_step else len(steps) for steps in (baseline, candidate)]
    table = pd.DataFrame(
        {"baseline_us": baseline.mean() * scales[0], "candidate_us": candidate.mean() * scales[1]}
    )
    noise = _STANDARD_ERRORS * _variance(baseline, candidate, scales) ** 0.5
    table = with_deltas(table.rename_axis("component").reset_index())
    return table.assign(noise_us=table["component"].map(noise))


def _variance(
    baseline: pd.DataFrame, candidate: pd.DataFrame, scales: Sequence[int]
) -> "pd.Series[float]":
    """Of the difference between the scaled mean steps. Blank with one step a side."""
    if len(baseline) == len(candidate) and _unlike(baseline) and _unlike(candidate):
        # Step k is then compared with step k. What is left after one common change, by an amount
        # or by a factor, is noise.
        before, after = baseline.reset_index(drop=True), candidate.reset_index(drop=True)
        factor = (after / before.where(before > 0)).median().fillna(1)
        left = pd.concat([(after - before).var(), (after - before * factor).var()], axis=1)
        return left.min(axis=1) / len(before) * scales[0] ** 2
    own = (s.var() / len(s) * k**2 for s, k in zip((baseline, candidate), scales, strict=True))
    return pd.concat(own, axis=1).sum(axis=1, min_count=1)


def _unlike(steps: pd.DataFrame) -> bool:
    lengths = steps.sum(axis=1)
    return bool(lengths.max() > _UNLIKE_RATIO * lengths.min())


def total_change(
    baseline: pd.DataFrame, candidate: pd.DataFrame, *, per_step: bool
) -> pd.DataFrame:
    totals = (steps.sum(axis=1).to_frame(TOTAL) for steps in (baseline, candidate))
    return component_changes(*totals, per_step=per_step)


def check_limits(options: DiffOptions, components: set[str], notes: Diagnostics) -> None:
    """A misspelt category would otherwise pass for ever."""
    for name in options.fail_above_by_category or {}:
        if name not in components:
            message = f"{name!r} has a limit, but no time in the runs compared."
            codes.UNUSED_LIMIT.record(notes, message, remedy=suggestion(name, components))


def gate(total: pd.DataFrame, components: pd.DataFrame, options: DiffOptions) -> pd.DataFrame:
    """The rows that have a limit, with `limit_pct` and `result`."""
    limits = dict(options.fail_above_by_category or {})
    if options.fail_above is not None:
        limits[TOTAL] = options.fail_above
    table = pd.concat([total, components], ignore_index=True)
    table = table[table["component"].isin(list(limits))]
    table = table.assign(limit_pct=table["component"].map(limits).astype(float))
    return table.assign(result=list(_results(table)))


def _results(table: pd.DataFrame) -> Iterator[str]:
    allowed = table["baseline_us"] * table["limit_pct"] / 100
    for delta, limit, noise in zip(table["delta_us"], allowed, table["noise_us"], strict=True):
        if round(delta - limit, _DECIMALS) <= 0:
            yield "pass"
        else:
            yield "within noise" if delta <= noise else "fail"
