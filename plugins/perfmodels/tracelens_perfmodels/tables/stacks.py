"""Where in the program a row's first call was made."""

import re
from typing import Any

import numpy as np

from tracelens_core import CallGroups, Column, Kind, Report
from tracelens_core.arrays import group_rows, objects

COLUMNS = (
    Column("entry_point", "", "The nearest frame outside the framework; else the nearest at all."),
    Column("call_stack_full", "", "Frames and ops down to the kernel; a list for each of several."),
)

_SOURCE = re.compile(r"\.py\(\d+\): ")
_TELLING_FRAME = re.compile(rf"nn\.Module|::|/|{_SOURCE.pattern}")
_INSTANCE = re.compile(r"(nn\.Module: .*)_\d+")


def columns(report: Report, groups: CallGroups) -> dict[str, Any]:
    """Nothing, for a trace without stacks."""
    trace = report.trace
    if not (trace.kind == Kind.FRAME).any():
        return {}
    first = groups.first
    rows = first["row"].to_numpy()
    forward = np.full(len(rows), -1)
    if "forward_uid" in first and ((uid := first["forward_uid"].to_numpy()) >= 0).any():
        forward = np.where(uid >= 0, trace.rows_of(uid), -1)
    leaves, paths = _leaves(groups), _Paths(report)

    own_frames = list(first["frame"]) if "frame" in first else [None] * len(rows)
    entry_points, stacks = [], []
    for number, (row, frame) in enumerate(zip(rows, own_frames, strict=True)):
        above = paths.to(row)
        # The backward pass has no frames of its own, so it continues from its forward op.
        lead = [] if any(map(_SOURCE.search, above)) else paths.to(forward[number])
        nearest = next(filter(_SOURCE.search, reversed(lead + above)), None)
        entry_points.append(frame if isinstance(frame, str) else nearest)
        stacks.append(lead + _branching([paths.to(leaf) for leaf in leaves[number]]))
    return {"entry_point": objects(entry_points), "call_stack_full": objects(stacks)}


def _leaves(groups: CallGroups) -> list[list[int]]:
    """Of each group's first call, the shortest event of each name, shortest first."""
    events = groups.calls.events
    call, name, duration = (events[key].to_numpy() for key in ("call", "name", "duration"))
    own = np.flatnonzero(np.isin(call, np.unique(groups.group, return_index=True)[1]))
    own = own[np.argsort(duration[own], kind="stable")]
    own = own[group_rows(call[own], name[own])[1]]
    leaves: list[list[int]] = [[] for _ in range(len(groups.first))]
    for group, row in zip(groups.group[call[own]], events.index.to_numpy()[own], strict=True):
        leaves[group].append(row)
    return leaves


class _Paths:
    """Paths share most of their rows, so each row is looked at once."""

    def __init__(self, report: Report) -> None:
        self._trace, self._parent = report.trace, report.tree.parent
        self._seen: dict[int, tuple[str | None, int]] = {}

    def to(self, row: int) -> list[str]:
        path = []
        while row >= 0:
            if row not in self._seen:
                self._seen[row] = self._text(row), int(self._parent[row])
            text, row = self._seen[row]
            if text is not None:
                path.append(text)
        return path[::-1]

    def _text(self, row: int) -> str | None:
        kind, name = int(self._trace.kind[row]), self._trace.names[self._trace.name[row]]
        if kind == Kind.RUNTIME or (kind == Kind.FRAME and not _TELLING_FRAME.search(name)):
            return None
        return str(found[1] if (found := _INSTANCE.fullmatch(name)) else name)


def _branching(paths: list[list[str]]) -> list[Any]:
    """What the paths share, and then a list for the rest of each."""
    if len(paths) == 1:
        return paths[0]
    steps = zip(*paths, strict=False)
    shared = next((n for n, step in enumerate(steps) if len(set(step)) > 1), 0)
    return [*paths[0][:shared], *(path[shared:] for path in paths)]
