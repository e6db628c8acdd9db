"""Each op of the baseline beside the time that the candidate takes for the same work."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from tracelens_core import Kind
from tracelens_core.arrays import Floats, Ints, gather, lookup, objects
from tracelens_diff import joins
from tracelens_diff.alignment import Alignment
from tracelens_diff.changes import with_deltas
from tracelens_diff.kernel_tables import distinct
from tracelens_diff.sides import Side
from tracelens_diff.skeleton import Skeleton

UNIFIED = "unified_perf_summary"
_KEYS = ["name", "op category", "Input Dims", "Input type", "Input Strides", "Concrete Inputs"]
# The most detailed first, each with the µs in one unit of its time.
_JOINS = (
    (joins.OPS_BY_ARGUMENTS, 1),
    (joins.OPS, 1e3),
    (joins.KERNELS, 1),
    (joins.ROCPROF_KERNELS, 1e3),
    (joins.HOST_OPS, 1),
)


def aligned_ops(alignment: Alignment, divisors: Sequence[float]) -> pd.DataFrame:
    """Work that the baseline has no counterpart for goes under the candidate's own op."""
    (ops_a, op_a), (ops_b, op_b) = map(_owners, alignment.sides)
    ops = pd.concat([ops_a, ops_b], ignore_index=True)
    row, table = joins.distinct_rows(ops[_KEYS])
    row_a, row_b = row[op_a], row[len(ops_a) + op_b]
    a, b = (
        pd.DataFrame({"row": rows, "group": group, "call": side.events["call"].to_numpy()})
        for rows, group, side in zip((row_a, row_b), alignment.groups, alignment.sides, strict=True)
    )
    time_a, time_b = (side.events["time"].to_numpy() / 1e3 for side in alignment.sides)
    added = ~b["group"].isin(a["group"]).to_numpy()

    def totals(rows: Ints, time: Floats) -> Floats:
        return np.bincount(rows, time, len(table)).astype(float)

    table["baseline_us"] = totals(row_a, time_a) / divisors[0]
    after = totals(row_a, _paired_times(alignment)) + totals(row_b[added], time_b[added])
    table["candidate_us"] = after / divisors[1]
    # The candidate's calls that share a group with each row.
    links = a[["row", "group"]].drop_duplicates().merge(b.drop(columns="row"), on="group")
    links = pd.concat([links, b[added]])
    for column, calls, divisor in zip(("baseline", "candidate"), (a, links), divisors, strict=True):
        count = calls.groupby("row")["call"].nunique().reindex(table.index, fill_value=0)
        table[f"{column}_count"] = count / divisor
    calls = alignment.sides[1].calls.frame.iloc[links["call"].to_numpy()]
    time = calls["time_us"].groupby([links["row"].to_numpy(), calls["name"].to_numpy()]).sum()
    longest_first = time.sort_values(ascending=False, kind="stable").index.to_frame(index=False)
    names = longest_first.groupby(0)[1].agg(list)
    table["candidate_ops"] = objects(names.get(row, []) for row in table.index)
    return with_deltas(table[(table["baseline_count"] > 0) | (table["candidate_count"] > 0)])


def joined_ops(sides: Sequence[Side], divisors: Sequence[float]) -> pd.DataFrame | None:
    """The same table by name and arguments alone, for inputs that have no tree."""
    found = ((layout, unit, joins.join(layout, sides, divisors)) for layout, unit in _JOINS)
    layout, unit, joined = next((one for one in found if one[2]), (None, 0, None))
    if not (layout and joined):
        return None
    table = joined.keys.rename(columns={layout.keys[0]: "name"})
    before, after = (values.reindex(table.index) for values in joined.values)
    if "op category" in before and "op category" in after:
        table["op category"] = before["op category"].where(
            before["op category"].notna(), after["op category"]
        )
    table = table.assign(**{key: None for key in _KEYS if key not in table})[_KEYS]
    for role, side, values in zip(("baseline", "candidate"), sides, (before, after), strict=True):
        inflated = layout is joins.ROCPROF_KERNELS and side.inflates_kernel_times
        table[f"{role}_us"] = values[layout.metrics[0]].fillna(0) * unit / (1e3 if inflated else 1)
    table["baseline_count"] = before[layout.count].fillna(0)
    table["candidate_count"] = after[layout.count].fillna(0)
    named = zip(table["name"], table["candidate_count"], strict=True)
    table["candidate_ops"] = objects([name] if count else [] for name, count in named)
    return with_deltas(table)


def with_paired_times(baseline: Side, alignment: Alignment) -> pd.DataFrame | None:
    """The baseline's `unified_perf_summary`, with the columns of AMD TraceLens's tree diff."""
    if (summary := baseline.table(UNIFIED, "ex_UID")) is None:
        return None
    side = alignment.sides[0]
    trace, tree = side.report.trace, side.report.tree
    # A row's calls are the ops with its example's name and arguments.
    call = trace.name.astype(np.int64) * (len(trace.signatures) + 1) + trace.signature
    examples = trace.rows_of(summary["ex_UID"].to_numpy(np.int64))
    kinds, row = np.unique(gather(call, examples, -2), return_inverse=True)
    listed = np.isin(call, kinds) & (trace.kind >= Kind.FRAME)
    kind = lookup(kinds, gather(call, tree.nearest(listed)[side.events.index.to_numpy()]))
    kernels = pd.DataFrame(
        {"before": side.events["time"].to_numpy() / 1e3, "after": _paired_times(alignment)}
    )
    times = kernels.groupby(kind).sum().reindex(row)
    ratio = (times["after"] / times["before"].where(times["before"] > 0)).to_numpy()

    ours = pd.DataFrame({"kind": kind, "group": alignment.groups[0]}).drop_duplicates()
    group = ours["group"].to_numpy()
    ours["name"] = gather(side.names, alignment.ancestor[group], "root")
    ours["before"], ours["after"] = (total[group] for total in _group_times(alignment))
    ours["count"] = np.bincount(alignment.groups[1], minlength=len(alignment.ancestor))[group]
    how: dict[str, Any] = {
        "count": "sum",
        "before": "sum",
        "after": "sum",
        "group": distinct,
        "name": distinct,
    }
    groups = ours.groupby("kind").agg(how).reindex(row)
    added = {
        "speedup (trace2/trace1)": ratio,
        "delta_us (trace2 - trace1)": summary["Kernel Time (µs)_sum"].to_numpy() * (ratio - 1),
        "lca_count_trace2": groups["count"].to_numpy(),
        "lca_id": groups["group"].to_numpy(),
        "lca_name": groups["name"].to_numpy(),
        "lca_total_kernel_time_trace1_us": groups["before"].to_numpy(),
        "lca_total_kernel_time_trace2_us": groups["after"].to_numpy(),
    }
    return summary.assign(**added)


def _group_times(alignment: Alignment) -> list[Floats]:
    """Per side, each group's µs as the op tables count them."""
    return [
        np.bincount(group, side.events["time"], len(alignment.ancestor)) / 1e3
        for side, group in zip(alignment.sides, alignment.groups, strict=True)
    ]


def _paired_times(alignment: Alignment) -> Floats:
    """For each kernel of the baseline, its share of the candidate's time in its group, in µs."""
    group, time = alignment.groups[0], alignment.sides[0].events["time"].to_numpy() / 1e3
    before, after = (total[group] for total in _group_times(alignment))
    even = 1 / np.bincount(group)[group]
    paired: Floats = after * np.divide(time, before, out=even, where=before > 0)
    return paired


def _owners(side: Skeleton) -> tuple[pd.DataFrame, Ints]:
    """The distinct ops with their arguments, and the row of each of `side.events`."""
    groups = side.calls.group_by(["name", "op category", "signature"])
    return groups.keys(), groups.group[side.events["call"].to_numpy()]
