"""Putting a Trace together from a loader's frames of events."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np
import pandas as pd

from tracelens_core.arrays import Ints
from tracelens_core.model.kinds import Kind, Role
from tracelens_core.model.names import kernel_role
from tracelens_core.model.trace import Trace

_NEEDED = ("start", "duration", "kind", "name")
_BLANKS = {"thread": -1, "device": -1, "stream": -1, "signature": -1, "correlation": 0, "role": 0}


def assemble(
    parts: Sequence[pd.DataFrame],
    names: Sequence[str],
    side: Mapping[str, pd.DataFrame] | None = None,
    *,
    clock_ns: int = 0,
    **about: Any,
) -> Trace:
    """The Trace of these events, of which there must be some. `about` has its other fields.

    A part has start, duration, kind and name, and any other columns of a Trace; `uid` in all or in
    none. Every `start`, in side tables too, counts from `clock_ns`. Names that no event has and
    empty side tables are left out. Copies, and kernels known by their names, get their roles.
    """
    parts = [part for part in parts if len(part)]
    wanted = [*_NEEDED, *_BLANKS, *(["uid"] if "uid" in parts[0] else [])]
    columns: dict[str, Any] = {name: _stacked(parts, name) for name in wanted}
    origin = int(columns["start"].min())
    columns["start"] -= origin
    columns["name"], used = pd.factorize(columns["name"])
    names = [names[number] for number in used.tolist()]
    named = np.array([kernel_role(name) for name in names], np.int8)[columns["name"]]
    known = (columns["kind"] == Kind.KERNEL) & (named != Role.COMPUTE)
    columns["role"][known] = named[known]
    columns["role"][columns["kind"] == Kind.MEMCPY] = Role.COPY
    tables = {
        name: table.reset_index(drop=True) for name, table in (side or {}).items() if len(table)
    }
    for table in tables.values():
        if "start" in table:
            table["start"] = table["start"] - origin
    return Trace(**columns, names=names, side=tables, origin_ns=clock_ns + origin, **about)


def _stacked(parts: Sequence[pd.DataFrame], name: str) -> Ints:
    pieces = [
        part[name].to_numpy() if name in part else np.full(len(part), _BLANKS[name], np.int8)
        for part in parts
    ]
    # Narrowed at once, so that no two columns are held wide.
    narrow: Any = attrs.fields_dict(Trace)[name].converter
    column: Ints = narrow(np.concatenate(pieces))
    return column
