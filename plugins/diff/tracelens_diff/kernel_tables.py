"""What an alignment says of each kernel, and of the ops and blocks that they make up."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tracelens_core import argument_columns, intervals
from tracelens_core.arrays import gather, objects
from tracelens_diff.alignment import Alignment
from tracelens_diff.joins import distinct_rows
from tracelens_diff.sequences import place_in_layer

SOURCES = ("trace1", "trace2")
_ROOT = "root"
_ARGUMENTS = ["Input Dims", "Input Strides", "Input type", "Concrete Inputs"]
_GROUP = "lowest_common_ancestor_id"


def distinct(names: Iterable[str]) -> Any:
    """A sorted list, as one cell."""
    return sorted(set(names))


def diff_stats(alignment: Alignment) -> pd.DataFrame:
    ancestors = gather(alignment.sides[0].names, alignment.ancestor, _ROOT)
    blocks = _blocks(alignment)
    tables = []
    for source, side, group in zip(SOURCES, alignment.sides, alignment.groups, strict=True):
        trace, events = side.report.trace, side.events
        rows, owner = events.index.to_numpy(), events["owner"].to_numpy()
        arguments = argument_columns(trace, gather(trace.signature, owner))
        start, end, device = (events[name].to_numpy() for name in ("start", "end", "device"))
        busy = np.bincount(group, intervals.added_length(start, end, (group << 16) + device))
        modules = trace.labels["module"][rows] if "module" in trace.labels else [None] * len(rows)
        stack = pd.Series(modules, dtype=object).fillna(_ROOT).astype("category")
        table = {
            "name": trace.names[trace.name[rows]],
            "cpu_op_name": gather(trace.names, gather(trace.name, owner), None),
            "cpu_op_uid": pd.Series(gather(trace.uid, owner), dtype="Int64").where(owner >= 0),
            "source": source,
            **{name: arguments[name] for name in _ARGUMENTS},
            "kernel_time": (end - start) / 1e3,
            "busy_time": busy[group] / 1e3,
            "lowest_common_ancestor_name": ancestors[group],
            _GROUP: group,
            "gpu_op_uid": trace.uid[rows],
            "nn_module_stack": stack.astype(object),
            "nn_module_parent": stack.map(lambda path: path.rpartition("/")[2]).astype(object),
            "category": events["category"].to_numpy(),
            "semantic_block": blocks[group],
        }
        tables.append(pd.DataFrame(table))
    return pd.concat(tables).sort_values(_GROUP, kind="stable", ignore_index=True)


def _blocks(alignment: Alignment) -> NDArray[np.object_]:
    """Names each group that has no op, by its longest kernel. Layers share their blocks' names."""
    blocks = np.full(len(alignment.ancestor), None)
    for side, group in reversed(list(zip(alignment.sides, alignment.groups, strict=True))):
        events = side.events.assign(group=group)[alignment.by_sequence[group]]
        place = np.full(len(events), -1)
        lane = side.lane[events["node"].to_numpy()]
        for number in np.unique(lane):
            place[lane == number] = place_in_layer(events["name"].to_numpy()[lane == number])
        main = (
            events.assign(place=place).sort_values("duration").drop_duplicates("group", keep="last")
        )
        places, which = np.unique(main["place"], return_inverse=True)
        is_baseline = side is alignment.sides[0]
        regions = objects(
            "added" if not is_baseline else f"layer_{at:03}" if at >= 0 else "outside_layers"
            for at in places
        )
        blocks[main["group"].to_numpy()] = regions[which] + ":" + main["category"].to_numpy(object)
    return blocks


def unique_args_summary(stats: pd.DataFrame) -> pd.DataFrame:
    keys = ["name", "cpu_op_name", "source", *_ARGUMENTS, "lowest_common_ancestor_name"]
    row, table = distinct_rows(stats[keys])
    groups = stats["kernel_time"].groupby(row)
    table["operation_count"] = groups.size()
    table["kernel_time_mean"], table["kernel_time_sum"] = groups.mean(), groups.sum()
    return table.sort_values("kernel_time_sum", ascending=False, kind="stable", ignore_index=True)


def cpu_op_map(stats: pd.DataFrame) -> pd.DataFrame:
    """Where the candidate does a baseline op's work under another name, it is listed with it."""
    stats = stats.dropna(subset="cpu_op_name")
    baseline = stats[stats["source"] == SOURCES[0]]
    single = baseline.groupby(_GROUP)["cpu_op_name"].agg(["first", "nunique"]).query("nunique == 1")
    paired = stats[_GROUP].map(single["first"])
    stats = stats.assign(op=np.where(paired.notna(), paired, stats["cpu_op_name"]))
    lists = {
        "cpu_op_name": "cpu_op_names",
        "name": "kernels",
        "nn_module_parent": "nn_module_parents",
    }
    groups = stats.groupby(["op", "source"])[list(lists)]
    return groups.agg(distinct).rename(columns=lists).reset_index()


def comparison(stats: pd.DataFrame, names: tuple[str, str]) -> pd.DataFrame:
    """A row per semantic block. It is empty where ops account for every kernel."""
    stats = stats.dropna(subset="semantic_block")
    table = pd.DataFrame(index=pd.Index(sorted(stats["semantic_block"].unique()), dtype=object))
    table["perf_category"] = [block.partition(":")[2] for block in table.index]
    for source, name in zip(SOURCES, names, strict=True):
        blocks = stats[stats["source"] == source].groupby("semantic_block")
        time = blocks["kernel_time"].sum().reindex(table.index, fill_value=0.0)
        count = blocks.size().reindex(table.index, fill_value=0)
        table[f"{name}_kernel_names"] = blocks["name"].agg(distinct)
        table[f"{name}_kernel_count"], table[f"{name}_total_us"] = count, time
        table[f"{name}_avg_us"] = time / count.where(count > 0)
        table[f"{name}_pct"] = 100 * time / (time.sum() or np.nan)
    a, b = (table[f"{name}_total_us"] for name in names)
    table[f"{names[0]}_vs_{names[1]}_ratio"] = a / b.where(b > 0)
    table[f"{names[0]}_minus_{names[1]}_us"] = a - b
    return table.rename_axis("semantic_block").reset_index()
