"""The Tree: a parent column, with rows ordered so that every subtree is a contiguous range."""

from collections.abc import Iterator

import attrs
import numpy as np

from tracelens_core.arrays import Ints, Mask, gather, sort_order
from tracelens_core.model.kinds import Kind
from tracelens_core.model.trace import Trace

_UNCHANGED = -2
_FEW, _MOST_LEVELS = 4, 200
_ROW = (1 << 32) - 1


@attrs.frozen(eq=False)
class Tree:
    """Rows are those of the trace that came with it. Row i's subtree is `range(i, stop[i])`.

    Host events nest within their thread. A device event is a child of its launch, or a root if
    none was recorded. Steps and annotations are roots without children.
    """

    parent: Ints  # -1 for a root
    stop: Ints

    def nearest(self, marked: Mask) -> Ints:
        """For every row, the nearest marked row at or above it, or -1."""
        size = len(marked)
        own = np.arange(size, dtype=np.int32)
        opens = np.flatnonzero(marked & (self.stop - own > 1))  # a leaf answers only for itself
        closes = np.sort(self.stop[opens]).astype(np.int64)
        # The answer changes only where a marked subtree opens or closes. At a close it is the
        # last marked row that was opened at the depth then reached.
        number = np.arange(1, len(opens) + 1)
        keys = np.sort((number - np.searchsorted(closes, opens, "right")) << 32 | opens)
        last = np.diff(closes, append=size) != 0
        closes = closes[last]
        wanted = np.sort((np.searchsorted(opens, closes) - number[last]) << 32 | closes)
        answers = np.full(size, _UNCHANGED, np.int32)
        answers[:1] = -1
        answers[wanted & _ROW] = gather(keys & _ROW, np.searchsorted(keys, wanted) - 1)
        answers[opens] = opens
        edges = np.flatnonzero(answers != _UNCHANGED)
        answers = np.repeat(answers[edges], np.diff(edges, append=size))
        np.copyto(answers, own, where=marked)
        return answers

    def _nearest_to(self, marked: Mask, rows: Ints) -> Ints:
        """`nearest` of some rows, which may be -1. For a few, it is quicker to climb from each."""
        if len(rows) * _FEW > len(marked):
            return gather(self.nearest(marked), rows)
        found, climbing = np.array(rows, np.int32), np.arange(len(rows))
        for _ in range(_MOST_LEVELS):
            climbing = climbing[(found[climbing] >= 0) & ~marked[found[climbing]]]
            if not len(climbing):
                return found
            found[climbing] = self.parent[found[climbing]]
        return gather(self.nearest(marked), rows)

    def holding(self, marked: Mask) -> Mask:
        """Which rows have a marked row at or below them."""
        before = _counts_before(marked)
        holds: Mask = before[self.stop] > before[:-1]
        return holds

    def outermost(self, marked: Mask) -> Mask:
        """The marked rows that have no marked row above them."""
        rows = np.flatnonzero(marked)
        reached = np.maximum.accumulate(np.append([0], self.stop[rows]))[:-1]
        result = np.zeros_like(marked)
        result[rows[rows >= reached]] = True
        return result

    def launches(self, trace: Trace, events: Ints) -> Ints:
        """The launch of each device event, or -1. Ops that it replays may stand in between."""
        call: Ints = self.parent[events]
        if (trace.kind[call[call >= 0]] == Kind.RUNTIME).all():
            return call
        call = self._nearest_to(trace.kind == Kind.RUNTIME, events)
        link = trace.correlation[events]
        shares_id = (link != 0) & (gather(trace.correlation, call) == link)
        return np.where(shares_id | (call == self.parent[events]), call, -1)

    def ancestors(self, row: int) -> list[int]:
        """The rows above one row, outermost first. For examples; use `nearest` for columns."""
        return [int(above) for above in np.flatnonzero(self.stop[:row] > row)]


def arrange(trace: Trace, parent: Ints) -> tuple[Trace, Tree]:
    """Reorder a trace into the tree that `parent` describes. Siblings go by start time."""
    order, tree = tree_order(trace, parent)
    return trace.take(order), tree


def tree_order(trace: Trace, parent: Ints) -> tuple[Ints, Tree]:
    """The rows in the order of the tree, and the tree of those.

    Parents [2, -1, 1, 1] with starts [5, 0, 4, 2] give the order [1, 3, 2, 0]. Its tree has the
    parents [-1, 0, 0, 2], and the stops [4, 2, 4, 4].
    """
    parent = np.asarray(parent, dtype=np.int32)
    size = _subtree_sizes(parent)
    position = _sum_over_ancestors(parent, _offsets(trace, parent, size))
    order = np.empty(len(position), np.intp)
    order[position] = np.arange(len(order))
    return order, Tree(gather(position, parent[order]), (position + size)[order])


def prune(trace: Trace, tree: Tree, keep: Mask) -> tuple[Trace, Tree]:
    """Drop rows. What hung below one moves up to its nearest kept ancestor."""
    before = _counts_before(keep)
    above = gather(tree.nearest(keep), tree.parent[keep])
    return trace.take(keep), Tree(gather(before, above), before[tree.stop[keep]])


def _counts_before(marked: Mask) -> Ints:
    before = np.zeros(len(marked) + 1, np.int32)
    np.cumsum(marked, out=before[1:])
    return before


def _offsets(trace: Trace, parent: Ints, size: Ints) -> Ints:
    """A row comes one after its parent, and after the subtrees of its earlier siblings."""
    siblings = sort_order(np.where(parent < 0, -2 - trace.thread, parent), trace.start)
    size = size[siblings]
    before = np.cumsum(size) - size
    first = np.diff(parent[siblings], prepend=np.int32(-2)) != 0
    before -= np.maximum.accumulate(before * first)
    offsets = np.empty_like(parent)
    offsets[siblings] = before
    offsets += parent >= 0
    return offsets


def _doubling(parent: Ints) -> Iterator[Ints]:
    """Each row's ancestor 1, 2, 4, … levels up. A last, extra row stands for none."""
    above = np.append(parent, [-1])
    for _ in range(len(parent).bit_length() + 1):
        if above.max() < 0:
            return
        yield above
        above = above[above]
    raise ValueError("the parent column has a cycle")


def _subtree_sizes(parent: Ints) -> Ints:
    size = np.ones(len(parent) + 1, np.int32)
    for above in _doubling(parent):
        size[-1] = 0
        np.add.at(size, above, size.copy())
    return size[:-1]


def _sum_over_ancestors(parent: Ints, values: Ints) -> Ints:
    values = np.append(values, np.int32(0))
    for above in _doubling(parent):
        values += values[above]
    return values[:-1]
