"""Where each side's time went, on a basis that all sides can give."""

from collections.abc import Iterator, Sequence

import attrs
import pandas as pd

from tracelens_core import Diagnostics, InputError
from tracelens_diff import codes, partition
from tracelens_diff.sides import Side, lanes

TABLES = (
    *(partition.TABLE.name, "devices", "steps"),
    *("gpu_timeline", "ops_summary", "ops_summary_by_category", "kernel_summary"),
)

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
class Budgets:
    """Per side, µs by step (rows) and component (columns), as means over its devices.

    `per_step` says that the sides have different numbers of steps, so figures are given per step.
    """

    times: list[pd.DataFrame]
    per_step: bool
    span_only: bool

    @property
    def basis(self) -> str:
        return "step" if self.per_step else "GPU span" if self.span_only else "window"


def budgets(sides: Sequence[Side], notes: Diagnostics) -> Budgets:
    """One method serves all sides, or the methods' differences would show as a change."""
    times = [time for side in sides if (time := _partitioned(side)) is not None]
    span_only = False
    if len(times) < len(sides):
        times = [time for side in sides if (time := _window(side)) is not None]
        if span_only := len(times) < len(sides):
            times = [_span(side) for side in sides]
            codes.NO_WINDOW.record(notes)
        codes.ESTIMATED_CATEGORIES.record(
            notes,
            f"A report has no {partition.TABLE.name}, so compute time is divided among the "
            "categories in proportion to the op tables.",
        )
        times = list(map(_with_categories, times, _category_weights(sides)))
    counts = {side.steps for side in sides}
    if 0 in counts and max(counts) > 1:
        unmarked = ", ".join(side.name for side in sides if not side.steps)
        codes.STEPS_UNKNOWN.record(
            notes, f"Whole recordings are compared, since no steps are known for {unmarked}."
        )
    return Budgets(times, len(counts) > 1 and 0 not in counts and not span_only, span_only)


def _partitioned(side: Side) -> pd.DataFrame | None:
    table = side.table(partition.TABLE.name, "step_index", "time_us", text=["component"])
    if table is None:
        return None
    by_step = table.groupby(["step_index", "component"])["time_us"].sum().unstack(fill_value=0)
    return by_step / lanes(table).nunique()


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
