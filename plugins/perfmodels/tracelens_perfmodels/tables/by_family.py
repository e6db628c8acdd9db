"""A roofline table for each family of ops, with the sizes that the model read as columns."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import attrs
import numpy as np
import pandas as pd

from tracelens_core import CallGroups, Calls, Column, NotApplicable, Report, Table
from tracelens_core.arrays import Interner, Ints, Mask, objects
from tracelens_core.op_columns import (
    CALL_KEY_COLUMNS,
    KERNEL_DETAIL_COLUMNS,
    OVERLAP_COLUMNS,
    STATS,
)
from tracelens_perfmodels import families
from tracelens_perfmodels.hooks import OpFamily
from tracelens_perfmodels.tables import columns, tiles
from tracelens_perfmodels.tables.asking import is_modelled
from tracelens_perfmodels.tables.columns import KERNEL_TIME, declared, stats
from tracelens_perfmodels.tables.costing import Costing, costing, field

_THREAD, _ARGUMENTS = CALL_KEY_COLUMNS[2:5], CALL_KEY_COLUMNS[5:]
_DETAILS = "kernel_details__summarize_kernel_stats"
_OVERLAP_DETAILS = {"overlapping_kernels_details_summary": f"overlapping_{_DETAILS}"}


def _only(calls: Calls, keep: Mask) -> Calls:
    events = calls.events[keep[calls.events["call"].to_numpy()]]
    events = events.assign(call=(np.cumsum(keep) - 1)[events["call"].to_numpy()])
    return Calls(calls.work, calls.frame[keep].reset_index(drop=True), events)


def _groups(report: Report, costed: Costing, overlap: bool) -> CallGroups:
    calls = _only(costed.calls, costed.calls.frame["modelled"].to_numpy())
    # Calls with the same sizes share a row, whichever other arguments they had.
    sizes = Interner[str]().ids(map(repr, zip(costed.costs, costed.tilings, strict=True)))
    calls = calls.assign({"sizes": sizes[calls.frame["answer"].to_numpy()]})
    keys = ["name", "sizes", *report.work.group_labels]
    if overlap:
        return calls.with_overlap().group_by([*keys, "overlapping_kernel_names"])
    return calls.group_by(keys)


def _as_lists(value: Any) -> Any:
    return [_as_lists(item) for item in value] if isinstance(value, tuple) else value


def _rows(report: Report, overlap: bool) -> dict[str, Any]:
    """The columns that all families have, for the rows of all at once, and each row's `answer`."""
    costed = report.cached(costing)
    groups = _groups(report, costed, overlap)
    first = groups.first
    answer = first["answer"].to_numpy()
    full, brief = groups.kernel_details()
    values = {
        "answer": answer,
        "name": first["name"].to_numpy(object),
        **{key: first[key].array for key in groups.by[2:]},
        **columns.work(groups, "_first"),
        **stats(groups, "TB/s"),
        **stats(groups, "TFLOPS/s"),
        **{f"{column.name}_first": first[column.name].to_numpy(object) for column in _THREAD},
        "Compute Spec": field(costed.costs, "compute_spec")[answer],
        **(columns.limits(groups, costed) if costed.arch else {}),
        _DETAILS: full,
        "trunc_kernel_details": brief,
        **{f"{c.name}_first": objects(map(_as_lists, first[c.name])) for c in _ARGUMENTS},
        **stats(groups, KERNEL_TIME, (*STATS, "sum")),
        "name_count": groups.count(),
        "UID_first": first["uid"].to_numpy(),
        **(groups.overlap_columns() if overlap else {}),
        **(columns.caveats(groups, costed) if costed.arch else {}),
    }
    return {_OVERLAP_DETAILS.get(name, name): column for name, column in values.items()}


_ROWS = {overlap: partial(_rows, overlap=overlap) for overlap in (False, True)}


def _families(report: Report) -> set[str | None]:
    """Those that have a modelled call."""
    costed = report.cached(costing)
    costs = (costed.costs[answer] for answer in pd.unique(costed.answers))
    return {cost.family for cost in costs if cost and is_modelled(cost)}


def family_table(report: Report, family: str, overlap: bool = False) -> pd.DataFrame:
    costed = report.cached(costing)
    if family not in report.cached(_families):
        if not (costed.calls.frame["signature"].to_numpy() >= 0).any():
            raise report.trace.lacks("shapes")
        raise NotApplicable("no op of that kind was modelled")
    rows = report.cached(_ROWS[overlap])
    own = np.flatnonzero(field(costed.costs, "family")[rows["answer"]] == family)
    keys = dict.fromkeys(key for one in _params(costed, rows["answer"][own]) for key in one)
    own = own[np.lexsort((rows["UID_first"][own], -rows[f"{KERNEL_TIME}_sum"][own]))]
    shared = {name: column[own] for name, column in rows.items()}
    answers = shared.pop("answer")
    params = _params(costed, answers)
    values = {
        "name": shared.pop("name"),
        **{f"param: {key}": pd.Series([one.get(key) for one in params]) for key in keys},
        **shared,
    }
    if family == families.GEMM.table:
        tilings = [costed.tilings[answer] for answer in answers]
        values |= {c.name: pd.Series([one.get(c.name) for one in tilings]) for c in tiles.COLUMNS}
    return pd.DataFrame(values)


def _params(costed: Costing, answers: Ints) -> list[Mapping[str, Any]]:
    return [cost.params for answer in answers if (cost := costed.costs[answer])]


_COLUMNS = (
    Column("name", "", "The op."),
    Column("param: *", "", "A size or setting that the model read."),
    *columns.work_columns("_first"),
    *declared("TB/s"),
    *declared("TFLOPS/s"),
    *(attrs.evolve(column, name=f"{column.name}_first") for column in (*_THREAD, *_ARGUMENTS)),
    columns.SPEC,
    *columns.ROOFLINE_COLUMNS,
    attrs.evolve(KERNEL_DETAIL_COLUMNS[0], name=_DETAILS),
    KERNEL_DETAIL_COLUMNS[1],
    *declared(KERNEL_TIME, (*STATS, "sum")),
    Column("name_count", "", "Calls with these sizes."),
    Column("UID_first", "", "The first call's position among the file's events."),
)
_OVERLAP = tuple(
    attrs.evolve(c, name=_OVERLAP_DETAILS.get(c.name, c.name)) for c in OVERLAP_COLUMNS
)


def tables(offered: Iterable[OpFamily]) -> Iterator[Table]:
    for family, what in map(attrs.astuple, offered):
        own = _COLUMNS + (tiles.COLUMNS if family == families.GEMM.table else ())
        sizes = tuple(f"param: {size}" for size in "MNK" if family == families.GEMM.table)
        preview = (*(sizes or ("name", "name_count")), f"{KERNEL_TIME}_sum", "Pct Roofline_mean")
        build = partial(family_table, family=family)
        yield Table(family, f"The roofline of {what}.", own, build, preview=preview)
        yield Table(
            f"{family}_kl_overlap",
            f"{family}, split by the kernels that ran alongside on other streams.",
            own + _OVERLAP,
            partial(family_table, family=family, overlap=True),
            on_request=True,
            preview=preview,
        )
