"""`work_done`: what the steady part computes, by which the gate tells whether two runs compare."""

import numpy as np
import pandas as pd

from tracelens_core import Column, Kind, Report, Role, Signature, Table
from tracelens_core.arrays import gather, group_rows, lookup, objects
from tracelens_core.model.vocabulary import Category
from tracelens_diff.partition import STEP_KIND, launch_times, step_kinds

# A model's matrix work keeps its sizes on another GPU, and when the kernels around it are fused.
_MATRIX = (Category.GEMM, Category.GROUPED_GEMM, Category.CONV)


def is_matrix_work(category: str) -> bool:
    return any(kind.covers(category) for kind in _MATRIX)


def work_done(report: Report) -> pd.DataFrame:
    trace, events = report.trace, report.work.events
    events = events[(events["role"] == Role.COMPUTE) & (events["kind"] == Kind.KERNEL)]
    rows, category = events.index.to_numpy(), events["category"].to_numpy()
    codes, categories = pd.factorize(category)
    is_matrix = np.array([is_matrix_work(name) for name in categories], bool)[codes]
    op = np.where(events["has_own_op"] & is_matrix, events["op"], -1)
    # A call counts at its longest kernel, since libraries differ in the helpers that they run.
    by_length = np.argsort(-events["duration"].to_numpy(), kind="stable")
    is_call = np.zeros(len(rows), bool)
    is_call[by_length[group_rows(np.where(op >= 0, op, rows)[by_length])[1]]] = True

    kinds, kind_names = pd.factorize(step_kinds(report))
    kind = kinds[report.steps.at(launch_times(report, events)).clip(min=0)]
    name, signature = events["name"].to_numpy(), gather(trace.signature, op)
    group, first = group_rows(kind, codes, name, signature)
    devices, count = len(report.work.timelines), np.bincount(group)
    blocks = np.full(len(rows), np.nan)
    if (geometry := trace.side.get("geometry")) is not None:
        grid = geometry[["grid_x", "grid_y", "grid_z"]].to_numpy(float).prod(axis=1)
        blocks = gather(grid, lookup(geometry["uid"].to_numpy(), trace.uid[rows]), np.nan)
    return pd.DataFrame(
        {
            "step_kind": kind_names[kind[first]],
            "op category": category[first],
            "kernel": trace.names[name[first]],
            "sizes": objects(
                _sizes(trace.signatures[s]) if s >= 0 else None for s in signature[first]
            ),
            "calls": np.bincount(group, is_call) / devices,
            "time_us": np.bincount(group, events["duration"]) / 1e3 / devices,
            "blocks": np.bincount(group, blocks) / count,
        }
    )


def _sizes(signature: Signature) -> str | None:
    tensors = (dims for dims in signature.dims or () if dims)
    sizes = {size for dims in tensors for size in dims if isinstance(size, int) and size > 1}
    return "x".join(map(str, sorted(sizes))) or None


TABLE = Table(
    "work_done",
    "The kernels of the steady part. The gate judges only runs that do the same work.",
    (
        STEP_KIND,
        Column("op category", "", "The kernel's category."),
        Column("kernel", "", "Its name."),
        Column("sizes", "", "For a matrix product or convolution, its tensors' distinct sizes."),
        Column("calls", "", "The calls of which it is the longest kernel, per device."),
        Column("time_us", "µs", "Its total time, per device."),
        Column("blocks", "", "The mean size of its grid."),
    ),
    work_done,
    steady=True,
)
