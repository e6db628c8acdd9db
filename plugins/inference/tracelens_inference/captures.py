"""A capture trace, cut down to the calls that became nodes of a graph and what called them."""

import re
from typing import Self

import attrs
import numpy as np

from tracelens_core import Kind, Trace, Tree, prune
from tracelens_core.arrays import Ints, Mask, gather, lookup
from tracelens_inference.pairing import COPY, FILL, Dispatch

_DISPATCH = re.compile(r"launch|memcpy|memset", re.IGNORECASE)
# Every replay gets its own copy of the frames, so those that say nothing are left out.
_PLUMBING = re.compile(r"^<|(^|-packages/)(torch|triton)/|tracelens_inference/")


@attrs.frozen(eq=False)
class Segment:
    """One graph. `leaves` has the row that each dispatch's device event will hang on."""

    dispatches: list[Dispatch]
    leaves: Ints


@attrs.frozen(eq=False)
class Capture:
    trace: Trace
    tree: Tree
    segments: list[Segment]

    @classmethod
    def of(cls, trace: Trace, tree: Tree) -> Self:
        is_call = trace.kind == Kind.RUNTIME

        def calls(pattern: re.Pattern[str] | str) -> Mask:
            """Without the driver calls that they make."""
            return tree.outermost(is_call & trace.named(re.compile(pattern).search))

        begins = calls("StreamBeginCapture")
        opened = np.sort(trace.start[begins])
        closed = np.sort(trace.start[calls("StreamEndCapture")])
        # A call whose work ran at once was made on a stream that was not being captured.
        rows = np.flatnonzero(calls(_DISPATCH) & ~tree.holding(trace.on_device))
        rows = rows[np.argsort(trace.start[rows], kind="stable")]
        ends = np.searchsorted(closed, opened)
        spans = np.stack([opened[ends < len(closed)], closed[ends[ends < len(closed)]]], axis=1)
        members = [rows[first:stop] for first, stop in np.searchsorted(trace.start[rows], spans)]

        is_node = np.zeros(len(trace), bool)
        is_node[np.concatenate([rows[:0], *members])] = True
        # What encloses the whole capture is not part of it: the replay has callers of its own.
        within = tree.holding(is_node) & ~tree.holding(begins)
        op = tree.nearest(within & (trace.kind == Kind.OP))
        is_frame = (trace.kind == Kind.FRAME) & ~trace.named(_PLUMBING.search)
        # A dispatch outside any op stands in for one, and so owns its event as it would eagerly.
        keep = within & ((trace.kind == Kind.OP) | is_frame) | (is_node & (op < 0))
        leaf = gather(np.cumsum(keep) - 1, tree.nearest(keep))
        segments = [Segment(_dispatches(trace, r, op[r]), leaf[r]) for r in members]
        trace, tree = prune(trace, tree, keep)
        return cls(attrs.evolve(trace, kind=np.minimum(trace.kind, Kind.OP)), tree, segments)

    def callers(self, leaves: Ints) -> tuple[Ints, Ints]:
        """The rows at or above some leaves, and each one's parent as a position among them."""
        marked = np.zeros(len(self.trace), bool)
        marked[leaves] = True
        rows = np.flatnonzero(self.tree.holding(marked))
        return rows, lookup(rows, self.tree.parent[rows])


def _dispatches(trace: Trace, rows: Ints, ops: Ints) -> list[Dispatch]:
    kernels = np.full(len(rows), None)
    if (named := trace.side.get("launches")) is not None:
        found = lookup(named["uid"].to_numpy(), trace.uid[rows])
        kernels = gather(named["kernel"].to_numpy(object), found, None)
    calls = (name.lower() for name in trace.names[trace.name[rows]])
    op_names = gather(trace.names, gather(trace.name, ops), "")
    return [
        Dispatch(COPY if "memcpy" in call else FILL if "memset" in call else kernel, op)
        for call, kernel, op in zip(calls, kernels, op_names, strict=True)
    ]
