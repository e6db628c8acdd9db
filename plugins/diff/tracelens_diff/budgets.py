"""Where each side's time went, on a basis that all sides can give."""

from collections.abc import Iterator, Sequence

import attrs
import pandas as pd

from tracelens_core import Diagnostics, InputError, Table
from tracelens_diff import codes, partition, work_done
from tracelens_diff.sides import Side, lanes

TABLES = (
    *(partition.TABLE.name, partition.STEADY_TABLE.name, work_done.TABLE.name),
    *("devices", "steps", "stalls"),
    *("gpu_timeline", "ops_summary", "ops_summary_by_category", "kernel_summary"),
)

WINDOW, STEADY_PART, SPAN, STEP, SAMPLE = "window", "steady part", "GPU span", "step", "sample"
PER = (STEP, SAMPLE)
_NEARLY_ALL = 0.95
_COMPUTE, _OTHER = "compute", "other"
_OP_TIME = "total_direct_kernel_time_ms"
_PARTS = {"compute_us": _COMPUTE, **partition.COMPONENTS}
# Table, category column and time column, in our layout and in AMD TraceLens's for JAX and rocprof.
_CATEGORY_TIMES = (
    ("ops_summary_by_category", "op category", _OP_TIME),
    ("kernel_launchers_summary_by_category", "op category", _OP_TIME),
    ("kernel_summary", "Category", "Total Kernel Time (ms)"),
)


@attrs.frozen
class Pair:
    """A baseline's and a candidate's steps of the kinds that both have, indexed by kind.

    A mean step, times its side's scale, is the figure on the basis of the comparison. `counts` are
    the steps that each side's work is spread over.
    """

    times: list[pd.DataFrame]
    scales: list[float]
    counts: list[int]
    has_like_steps: bool


@attrs.frozen
class Budgets:
    """Per side, µs by step (rows, indexed by kind) and component (columns), as means over its
    devices. `basis` is what figures are given for: the window, a step, a sample or the GPU span.
    """

    times: list[pd.DataFrame]
    basis: str
    samples: Sequence[float]
    have_steps: bool

    def pair(self, candidate: int) -> Pair:
        times = [self.times[0], self.times[candidate]]
        kinds = times[0].index.intersection(times[1].index)
        if len(kinds):
            times = [steps[steps.index.isin(kinds)] for steps in times]
        counts = [len(steps) if self.have_steps else 1 for steps in times]
        scales = [
            len(steps) / count if self.basis in PER else len(steps)
            for steps, count in zip(times, counts, strict=True)
        ]
        if self.samples:
            scales = [
                scale / self.samples[n] for scale, n in zip(scales, (0, candidate), strict=True)
            ]
        return Pair(times, scales, counts, bool(len(kinds)))


def budgets(sides: Sequence[Side], samples: Sequence[float], notes: Diagnostics) -> Budgets:
    """One method serves all sides, or the methods' differences would show as a change."""
    times, span_only = _as_recorded(sides, notes)
    counts = {side.steps for side in sides}
    have_steps = 0 not in counts and not span_only
    if 0 in counts and max(counts) > 1:
        unmarked = ", ".join(side.name for side in sides if not side.steps)
        codes.STEPS_UNKNOWN.record(
            notes, f"Whole recordings are compared, since no steps are known for {unmarked}."
        )
    basis = SPAN if span_only else STEP if have_steps and len(counts) > 1 else WINDOW
    steady = [
        time for side in sides if (time := _partitioned(side, partition.STEADY_TABLE)) is not None
    ]
    if len(steady) < len(sides):
        codes.OLD_REPORT.record(notes)
    elif have_steps:
        same_steps = all(
            one.index.sort_values().equals(steady[0].index.sort_values()) for one in steady
        )
        if basis == STEP or not same_steps or any(map(_leaves_out, times, steady)):
            times, basis = steady, STEP
        else:
            times = [whole.set_axis(part.index) for whole, part in zip(times, steady, strict=True)]
    elif not any(counts) and any(map(_leaves_out, times, steady)):
        times, basis = steady, STEADY_PART
    if samples:
        times = [time.rename(index=lambda kind: kind.partition(partition.OF)[0]) for time in times]
    return Budgets(times, SAMPLE if samples else basis, samples, have_steps)


def _leaves_out(whole: pd.DataFrame, steady: pd.DataFrame) -> bool:
    return len(steady) != len(whole) or bool(
        steady.to_numpy().sum() < _NEARLY_ALL * whole.to_numpy().sum()
    )


def _as_recorded(sides: Sequence[Side], notes: Diagnostics) -> tuple[list[pd.DataFrame], bool]:
    """The times, and whether they cover only the span of the GPU's events."""
    times = [time for side in sides if (time := _partitioned(side, partition.TABLE)) is not None]
    if len(times) == len(sides):
        return times, False
    times = [time for side in sides if (time := _window(side)) is not None]
    if span_only := len(times) < len(sides):
        times = [_span(side) for side in sides]
        codes.NO_WINDOW.record(notes)
    codes.ESTIMATED_CATEGORIES.record(
        notes,
        f"A report has no {partition.TABLE.name}, so compute time is divided among the "
        "categories in proportion to the op tables.",
    )
    estimates = map(_with_categories, times, _category_weights(sides))
    return [time.set_axis([partition.ANY_STEP] * len(time)) for time in estimates], span_only


def _partitioned(side: Side, source: Table) -> pd.DataFrame | None:
    table = side.table(source.name, "step_index", "time_us", text=["component"])
    if table is None:
        return None
    if "step_kind" not in table:
        table = table.assign(step_kind=partition.ANY_STEP)
    # Ranks may have left out different steps, so each step is a mean over those that have it.
    by_step = table.groupby(["step_index", "component"])["time_us"].sum().unstack(fill_value=0)
    by_step = by_step.div(lanes(table).groupby(table["step_index"]).nunique(), axis=0)
    return by_step.set_axis(table.groupby("step_index")["step_kind"].first().tolist())


def _window(side: Side) -> pd.DataFrame | None:
    for name in ("steps", "devices"):
        if (table := side.table(name, *_PARTS)) is not None:
            lane = lanes(table)
            by_step = table[list(_PARTS)].groupby(lane.groupby(lane).cumcount()).sum()
            return by_step.rename(columns=_PARTS) / lane.nunique()
    return None


def _span(side: Side) -> pd.DataFrame:
    table = side.table("gpu_timeline", "time ms", text=["type"])
    if table is None or not {"total_time", "busy_time"} <= set(table["type"]):
        raise InputError(
            f"{side.report.name}: it has no gpu_timeline to compare. Give a trace with GPU events, "
            "or a report with that table."
        )
    # A timeline that is split by a label has several rows of a type, and their spans overlap.
    by_lane = (table["time ms"] * 1e3).groupby([table["type"], lanes(table)])
    time = by_lane.sum().groupby(level=0).mean()
    total = by_lane.max().groupby(level=0).mean()["total_time"]
    compute = time.get("computation_time", time.get("kernel", time["busy_time"]))
    communication = time.get("exposed_comm_time", 0.0)
    copies = time.get("exposed_memcpy_time", time["busy_time"] - compute - communication)
    parts = (compute, communication, copies, total - compute - communication - copies)
    return pd.DataFrame([parts], columns=list(_PARTS.values()))


def _with_categories(times: pd.DataFrame, weights: "pd.Series[float]") -> pd.DataFrame:
    if not weights.sum():
        return times
    shares = {name: times[_COMPUTE] * share for name, share in (weights / weights.sum()).items()}
    return pd.concat([pd.DataFrame(shares), times.drop(columns=_COMPUTE)], axis=1)


def _category_weights(sides: Sequence[Side]) -> Iterator["pd.Series[float]"]:
    """Reports may come from different classifiers, so an op that one leaves as `other` takes the
    category that another gives it.
    """
    ops = [_ops_of_one_category(side) for side in sides]
    known = {name: category for rows in ops for name, category, _ in rows if category != _OTHER}
    for side, rows in zip(sides, ops, strict=True):
        times = _category_times(side).to_dict()
        for name, category, time in rows:
            if category == _OTHER and name in known and _OTHER in times:
                moved = min(time, times[_OTHER])
                times[known[name]] = times.get(known[name], 0) + moved
                times[_OTHER] -= moved
        yield pd.Series(times, dtype=float)


def _ops_of_one_category(side: Side) -> list[tuple[str, str, float]]:
    table = side.table("ops_summary", _OP_TIME, text=["name", "Categories"])
    rows = [] if table is None else table[["name", "Categories", _OP_TIME]].to_numpy().tolist()
    return [(name, of[0], time) for name, of, time in rows if isinstance(of, list) and len(of) == 1]


def _category_times(side: Side) -> "pd.Series[float]":
    for name, category, time in _CATEGORY_TIMES:
        if (table := side.table(name, time, text=[category])) is not None:
            times = table.groupby(category)[time].sum()
            break
    else:
        return pd.Series(dtype=float)
    # Op tables hold copies and kernel tables communication; the lesser is the nearer to compute.
    category, time = "Parent op category", "Kernel duration (µs)_sum"
    if (kernels := side.table("kernel_summary", time, text=[category])) is not None:
        in_kernels = kernels.groupby(category)[time].sum() / 1e3
        if in_kernels.index.isin(times.index).any():
            return times.clip(upper=in_kernels.reindex(times.index, fill_value=0))
    return times
