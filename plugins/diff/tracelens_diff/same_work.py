"""Whether two runs do the same work, so that the gate can judge them."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from tracelens_core.base import codes as core_codes
from tracelens_core.model.vocabulary import Category
from tracelens_diff import work_done
from tracelens_diff.budgets import Pair
from tracelens_diff.partition import HOST_ONLY, OF
from tracelens_diff.sides import Side

_DAMAGE = {
    core_codes.PARTIAL_TRACE.name: "is cut short",
    core_codes.LOST_GPU_RECORDS.name: "has lost GPU records",
    core_codes.DAMAGED_CONTAINER.name: "is damaged",
    core_codes.UNFINISHED_DATABASE.name: "is cut short",
}
# Fusing changes the sizes of some products, as of attention's. Another model changes nearly all.
_A_LITTLE, _SOME, _MOST, _NEARLY_ALL = 0.1, 0.25, 0.5, 0.9
# Counts and grids that differ by more than this factor are not those of the same work.
_ALIKE = 1.25
# With no kernel in common, only so great a difference in matrix calls is not put down to fusing.
_UNLIKE = 3
# Recomputing a forward pass adds a third, and is a regression like any other.
_MORE_WORK = 1.5
_PER_SAMPLE = "To compare batches of unlike size, give --samples"


def objection(sides: Sequence[Side], pair: Pair, *, per_sample: bool) -> str | None:
    """Why the gate cannot judge; None if it can."""
    on_gpu = [HOST_ONLY not in steps for steps in pair.times]
    for side, has_events in zip(sides, on_gpu, strict=True):
        if any(on_gpu) and not has_events:
            return f"{side.name} has no GPU events"
        notes = side.table("diagnostics", text=["code", "severity"])
        for code in () if notes is None else notes["code"][notes["severity"] == "warning"]:
            if code in _DAMAGE:
                return f"the file of {side.name} {_DAMAGE[code]}"
    if not pair.has_like_steps:
        before, after = (steps.index[0] for steps in pair.times)
        return (
            f"no steps are alike: {sides[0].name} has {before}, and {sides[1].name} {after}. "
            f"{_PER_SAMPLE}"
        )
    works = [
        work
        for side, steps, count in zip(sides, pair.times, pair.counts, strict=True)
        if (work := _work(side, set(steps.index), count, per_sample=per_sample)) is not None
    ]
    if len(works) < len(sides):
        return None
    names = [side.name for side in sides]
    # A server's steps are paired by their batches already.
    any_batch = per_sample or OF in pair.times[0].index[0]
    return (
        _convolutions(names, works)
        or _sizes(works, any_batch=any_batch)
        or (None if per_sample else _counts(names, works))
        or (None if any_batch else _grids(works))
    )


def _work(
    side: Side, kinds: Collection[str], steps: int, *, per_sample: bool
) -> pd.DataFrame | None:
    texts = ("step_kind", "op category", "kernel", "sizes")
    table = side.table(work_done.TABLE.name, "calls", "time_us", "blocks", text=texts)
    if table is None:
        return None
    table = table if per_sample else table[table["step_kind"].isin(list(kinds))]
    categories = filter(work_done.is_matrix_work, table["op category"].unique())
    return table.assign(
        calls=table["calls"] / side.ranks / steps,
        share=table["time_us"] / table["time_us"].sum(),
        is_matrix=table["op category"].isin(list(categories)),
    )


def _convolutions(names: Sequence[str], works: Sequence[pd.DataFrame]) -> str | None:
    shares = [work["share"][work["op category"].map(Category.CONV.covers)].sum() for work in works]
    most = int(np.argmax(shares))
    # A side whose kernels are not recognised may hold convolutions too.
    other = works[1 - most]
    if (
        shares[most] > _SOME
        and not min(shares)
        and other["share"][other["is_matrix"]].sum() > _SOME
    ):
        return (
            f"it is another model: convolutions take {shares[most]:.0%} of the GPU's time in "
            f"{names[most]}, and {names[1 - most]} has none"
        )
    return None


def _sizes(works: Sequence[pd.DataFrame], *, any_batch: bool) -> str | None:
    shapes = [work.groupby("sizes")["share"].sum() for work in works]
    if any(
        shape.sum() <= _MOST * work["share"][work["is_matrix"]].sum()
        for shape, work in zip(shapes, works, strict=True)
    ):
        return None

    def has_in_common(*, loosely: bool) -> bool:
        forms = [[_forms(str(sizes), loosely=loosely) for sizes in shape.index] for shape in shapes]
        shared = set().union(*forms[0]) & set().union(*forms[1])
        return any(
            shape[[not shared.isdisjoint(form) for form in own]].sum() > _SOME * shape.sum()
            for shape, own in zip(shapes, forms, strict=True)
        )

    if has_in_common(loosely=any_batch):
        return None
    largest = f"(the largest is {shapes[0].idxmax()} in one and {shapes[1].idxmax()} in the other)"
    if has_in_common(loosely=True):
        return f"it is another batch size: the matrices differ in one size {largest}. {_PER_SAMPLE}"
    # Quantised or padded matrices change all their sizes, but the kernels around them stay.
    grids = _grids_of_both([work[~work["is_matrix"]] for work in works])
    alike = grids[(grids["blocks_1"] / grids["blocks_0"]).between(1 / _ALIKE, _ALIKE)]
    if min(alike["share_0"].sum(), alike["share_1"].sum()) > _SOME:
        return None
    return f"it is another model: the matrices have other sizes {largest}"


def _forms(text: str, *, loosely: bool) -> set[frozenset[str]]:
    """Loosely, any one size may be the batch's."""
    sizes = frozenset(text.split("x"))
    return {sizes, *(sizes - {size} for size in sizes if loosely and len(sizes) > 1)}


def _counts(names: Sequence[str], works: Sequence[pd.DataFrame]) -> str | None:
    """Fusing removes some kernels, and leaves the others' counts. Less work lowers them all."""
    by_matrices = all(work["share"][work["is_matrix"]].sum() > _SOME for work in works)
    rest = _side_by_side(
        [w[~w["is_matrix"]].groupby("kernel")[["calls", "share"]].sum() for w in works]
    )
    if by_matrices and rest["share_0"].sum() > _A_LITTLE and not _mostly_differ(rest, "calls"):
        return None
    works = [work[work["is_matrix"]] if by_matrices else work for work in works]
    before, after = (work["calls"].sum() for work in works)
    if not before or not after or 1 / _ALIKE <= after / before <= _MORE_WORK:
        return None
    key = (
        "sizes" if by_matrices and all(work["sizes"].notna().any() for work in works) else "kernel"
    )
    sums = [work.groupby(key)[["calls", "share"]].sum() for work in works]
    both = _side_by_side(sums)
    shared = min(
        both[f"share_{n}"].sum() / (work["share"].sum() or 1) for n, work in enumerate(works)
    )
    if shared > (_SOME if by_matrices else _NEARLY_ALL):
        differs = _mostly_differ(both, "calls")
    else:
        differs = by_matrices and _factor(after / before) > _UNLIKE
    if not differs:
        return None
    what = "matrix products and convolutions" if by_matrices else "kernels"
    why = "it is cut short, or another model" if after < before else "it is more work"
    return f"{why}: {names[0]} runs {before:,.0f} {what} where {names[1]} runs {after:,.0f}"


def _grids(works: Sequence[pd.DataFrame]) -> str | None:
    """With no shapes recorded, a batch shows in the number of blocks of the same kernels."""
    if all(work["sizes"].notna().any() for work in works):
        return None
    both = _grids_of_both(works)
    if min(both["share_0"].sum(), both["share_1"].sum()) > _SOME and _mostly_differ(both, "blocks"):
        return (
            f"it is another batch size or model: the same kernels have other grids. {_PER_SAMPLE}"
        )
    return None


def _grids_of_both(works: Sequence[pd.DataFrame]) -> pd.DataFrame:
    sums = [
        work.assign(blocks=work["blocks"] * work["calls"])
        .groupby("kernel")[["blocks", "share"]]
        .sum()
        for work in works
    ]
    both = _side_by_side(sums)
    return both[(both["blocks_0"] > 0) & (both["blocks_1"] > 0)]


def _side_by_side(sums: Sequence[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat([one.add_suffix(f"_{n}") for n, one in enumerate(sums)], axis=1, join="inner")


def _mostly_differ(both: pd.DataFrame, column: str) -> bool:
    """By time, and all in one direction."""
    weight = both[["share_0", "share_1"]].min(axis=1)
    ratio = both[f"{column}_1"] / both[f"{column}_0"]
    return bool(
        max(weight[ratio > _ALIKE].sum(), weight[ratio < 1 / _ALIKE].sum()) > _MOST * weight.sum()
    )


def _factor(ratio: float) -> float:
    return max(ratio, 1 / ratio)
