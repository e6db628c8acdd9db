"""The sides' tables joined by key, laid out as AMD TraceLens's comparison is."""

import fnmatch
import re
from collections.abc import Callable, Iterator, Sequence

import attrs
import numpy as np
import pandas as pd

from tracelens_core import Column, Table
from tracelens_core.arrays import Ints, group_rows, objects
from tracelens_core.cells import as_tuples
from tracelens_diff.sides import LANE_KEYS, Side, lanes

ARGUMENTS = ("Input type", "Input Dims", "Input Strides", "Concrete Inputs")
# Read from the kernel's name, so it differs between vendors for the same work.
_NO_KEY = {"param: transpose"}
_PARTS = ("intersect", "only_baseline", "only_variant")
_SUMMED = re.compile(r"(_sum|_ms|_count|^Count|^calls|^total_\w*us|^self_us|^Total .*|^time ms)$")
_SHARE = re.compile(r"^[Pp]ercent|_pct$")
_SPREAD = re.compile(r"median|std|Cumulative", re.IGNORECASE)


@attrs.frozen
class Layout:
    """`metrics` are compared, and the first sorts. `count` weighs the means of merged rows."""

    source: str
    keys: tuple[str, ...]
    metrics: tuple[str, ...]
    count: str | None
    split_as: str | None = None  # names the three tables of a join that is split


def _roofline(source: str, name: str | None = None) -> Layout:
    time = "Kernel Time (µs)"
    metrics = (f"{time}_sum", f"{time}_mean", "name_count", "TFLOPS/s_mean", "TB/s_mean")
    return Layout(source, ("name", "param: *"), metrics, "name_count", name or source)


def _by_arguments(source: str, time: str) -> Layout:
    metrics = (f"{time}_sum", f"{time}_mean", "operation_count")
    return Layout(source, ("name", *ARGUMENTS), metrics, "operation_count", source)


OPS_BY_ARGUMENTS = _by_arguments("ops_unique_args", "total_direct_kernel_time")
OPS = Layout("ops_summary", ("name",), ("total_direct_kernel_time_ms", "Count"), "Count")
KERNELS = Layout(
    "kernel_summary",
    ("Kernel name",),
    tuple(f"Kernel duration (µs)_{how}" for how in ("sum", "mean", "count")),
    "Kernel duration (µs)_count",
)
ROCPROF_KERNELS = Layout(
    "kernel_summary",
    ("name",),
    ("Total Kernel Time (ms)", "Mean Kernel Time (µs)", "Count"),
    "Count",
)
HOST_OPS = Layout("host_ops", ("name",), ("self_us", "calls"), "calls")
_TIMELINE = Layout("gpu_timeline", ("type",), ("time ms",), None)
LAYOUTS = (
    *(_TIMELINE, OPS, KERNELS, ROCPROF_KERNELS, HOST_OPS, OPS_BY_ARGUMENTS),
    _by_arguments("unified_perf_summary", "Kernel Time (µs)"),
    *map(_roofline, ("GEMM", "SDPA_fwd", "SDPA_bwd", "CONV_fwd", "CONV_bwd")),
    _roofline("UnaryElementwise", "un_eltwise"),
    _roofline("BinaryElementwise", "bin_eltwise"),
)


@attrs.frozen
class Joined:
    """`keys` has a row per distinct key. Each of `values` has its side's rows, indexed alike."""

    keys: pd.DataFrame
    values: list[pd.DataFrame]


def join(layout: Layout, sides: Sequence[Side], divisors: Sequence[float]) -> Joined | None:
    """Sums and counts are divided by each side's divisor. None unless every side has the table."""
    found = (side.table(layout.source, *layout.metrics, text=layout.keys[:1]) for side in sides)
    tables = [table for table in found if table is not None]
    if len(tables) < len(sides):
        return None
    keys = _keys(layout, tables)
    stacked = pd.DataFrame(
        {key: objects(as_tuples(v) for table in tables for v in table[key]) for key in keys},
        dtype=object,
    )
    row, distinct = distinct_rows(stacked)
    cuts = np.cumsum([len(table) for table in tables])[:-1]
    values = []
    for side, table, rows, divisor in zip(
        sides, tables, np.split(row, cuts), divisors, strict=True
    ):
        # A timeline is a mean over devices; other tables add a rank's devices up.
        copies = lanes(table).nunique() if layout is _TIMELINE else side.ranks
        others = table.drop(columns=[*keys, *LANE_KEYS], errors="ignore")
        values.append(_merged(others, rows, layout.count, copies, divisor))
    return Joined(distinct, values)


def distinct_rows(keys: pd.DataFrame) -> tuple[Ints, pd.DataFrame]:
    """Each row's number among the distinct ones, and those. Cells may be blank, or tuples."""
    number, first = group_rows(*(column.to_numpy() for _, column in keys.items()))
    return number, keys.iloc[first].reset_index(drop=True)


def _keys(layout: Layout, tables: Sequence[pd.DataFrame]) -> list[str]:
    """A column that one side leaves blank, as without shapes, would keep every row apart."""
    wanted = list(layout.keys)
    if wanted[-1] == "param: *":
        wanted[-1:] = sorted(set(fnmatch.filter(tables[0].columns, wanted[-1])) - _NO_KEY)
    shared = [key for key in wanted if all(key in table for table in tables)]
    return [key for key in shared if len({table[key].isna().all() for table in tables}) == 1]


def _merged(
    table: pd.DataFrame, row: Ints, count: str | None, copies: int, divisor: float
) -> pd.DataFrame:
    """One row per key, where threads, streams, parent ops or ranks made several."""
    groups = table.groupby(row)
    merged = groups.first()
    single = groups.size() == 1
    for name in map(str, table.select_dtypes("number")):
        if _SUMMED.search(name) or _SHARE.search(name):
            total = groups[name].sum(min_count=1)
            scale = copies * (1 if _SHARE.search(name) else divisor)
            merged[name] = total if scale == 1 else total / scale
        elif _SPREAD.search(name):
            merged[name] = merged[name].where(single)
        elif "mean" in name.lower() and count:
            weight = table[count].where(table[name].notna())
            mean = (table[name] * weight).groupby(row).sum() / weight.groupby(row).sum(min_count=1)
            merged[name] = merged[name].where(single, mean)
        elif extreme := re.search(r"^(min|max) |_(min|max)$", name.lower()):
            merged[name] = groups[name].agg(extreme[1] or extreme[2])
    return merged


def table_names(sides: Sequence[Side]) -> list[str]:
    """Of all joined tables that there could be."""
    return [name for layout in LAYOUTS for name in _names(layout, sides)]


def _names(layout: Layout, sides: Sequence[Side]) -> list[str]:
    if not layout.split_as:
        return [layout.source]
    return [f"{layout.split_as}_{part}_{side.name}" for side in sides[1:] for part in _PARTS]


def joined_tables(
    sides: Sequence[Side], divisors: Sequence[float], wanted: Callable[[str], bool]
) -> Iterator[tuple[Table, pd.DataFrame]]:
    for layout in LAYOUTS:
        names = _names(layout, sides)
        if any(map(wanted, names)) and (joined := join(layout, sides, divisors)):
            for name, (about, rows, shown) in zip(names, _views(layout, joined), strict=True):
                if wanted(name):
                    tags = {number: sides[number].name for number in shown}
                    yield _laid_out(name, about, layout, joined, rows, tags)


def _views(layout: Layout, joined: Joined) -> Iterator[tuple[str, pd.Index, Sequence[int]]]:
    """Each table's description, rows and sides, in the order of `_names`."""
    everything = joined.keys.index
    if not layout.split_as:
        yield f"{layout.source} of every run, side by side.", everything, range(len(joined.values))
        return
    before, *candidates = (everything.isin(values.index) for values in joined.values)
    about = f"The rows of {layout.source} that"
    for number, after in enumerate(candidates, 1):
        yield f"{about} both runs have.", everything[before & after], (0, number)
        yield f"{about} only the baseline has.", everything[before & ~after], (0,)
        yield f"{about} only the candidate has.", everything[after & ~before], (number,)


def _laid_out(
    name: str, about: str, layout: Layout, joined: Joined, rows: pd.Index, tags: dict[int, str]
) -> tuple[Table, pd.DataFrame]:
    values = {tag: joined.values[side].reindex(rows) for side, tag in tags.items()}
    baseline, *others = values
    deltas = {}
    for metric in layout.metrics:
        before = values[baseline][metric]
        for tag in others:
            deltas[f"{metric}__{tag}_diff"] = delta = values[tag][metric] - before
            deltas[f"{metric}__{tag}_pct"] = 100 * delta / before.where(before != 0)
    inputs = (table.add_prefix(f"{tag}::") for tag, table in values.items())
    table = pd.concat([joined.keys.loc[rows], pd.DataFrame(deltas, rows), *inputs], axis=1)
    if layout is _TIMELINE:
        table = table.sort_values("type")
    else:
        table = table.sort_values(
            [f"{tag}::{layout.metrics[0]}" for tag in values], ascending=False
        )
    columns = (
        *(Column(str(key), "", "A key: rows that share all keys are one.") for key in joined.keys),
        Column("*_diff", "", "The candidate's value less the baseline's, in the metric's unit."),
        Column("*__*_pct", "%", "That difference, as a share of the baseline's value."),
        Column("*::*", "", f"One run's column of {layout.source}."),
    )
    declared = Table(name, about, columns, lambda report: report[name])
    return declared, table.reset_index(drop=True)
