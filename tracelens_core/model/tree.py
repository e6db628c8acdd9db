"""The Tree: a parent column, with rows ordered so that every subtree is a contiguous range."""

from collections.abc import Iterator

import attrs
import numpy as np

from tracelens_core.arrays import Ints, Mask, gather
from tracelens_core.model.kinds import Kind
from tracelens_core.model.trace import Trace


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
        opens = np.flatnonzero(marked)
        closes = np.sort(self.stop[opens])
        # The answer changes only where a marked subtree opens or closes. There it is the last
        # marked row that was opened at the depth then reached.
        edges = np.sort(np.concatenate([[0], opens, closes]))

        def key(rows: Ints) -> Ints:
            depth = np.searchsorted(opens, rows, "right") - np.searchsorted(closes, rows, "right")
            return depth * (size + 1) + rows

        keys = np.sort(key(opens))
        found = np.searchsorted(keys, key(edges), "right") - 1
        answers = gather((keys % (size + 1)).astype(np.int32), found)
        return np.repeat(answers, np.diff(edges, append=size))

    def holding(self, marked: Mask) -> Mask:
        """Which rows have a marked row at or below them."""
        before = np.append(0, np.cumsum(marked, dtype=np.int32))
        holds: Mask = before[self.stop] > before[:-1]
        return holds

    def outermost(self, marked: Mask) -> Mask:
        """The marked rows that have no marked row above them."""
        rows = np.flatnonzero(marked)
        reached = np.maximum.accumulate(np.append(0, self.stop[rows]))[:-1]
        result = np.zeros_like(marked)
        result[rows[rows >= reached]] = True
        return result

    def launches(self, trace: Trace, events: Ints) -> Ints:
        """The launch of each device event, or -1. Ops that it replays may stand in between."""
        call = self.nearest(trace.kind == Kind.RUNTIME)[events]
        link = trace.correlation[events]
        shares_id = (link != 0) & (gather(trace.correlation, call) == link)
        return np.where(shares_id | (call == self.parent[events]), call, -1)

    def ancestors(self, row: int) -> list[int]:
        """The rows above one row, outermost first. For examples; use `nearest` for columns."""
        return [int(above) for above in np.flatnonzero(self.stop[:row] > row)]


def arrange(trace: Trace, parent: Ints) -> tuple[Trace, Tree]:
    """Reorder a trace into the tree that `parent` describes. Siblings go by start time."""
    parent = np.asarray(parent, dtype=np.int32)
    size = _subtree_sizes(parent)
    siblings = np.lexsort((trace.start, np.where(parent < 0, -2 - trace.thread, parent)))
    # A row comes one after its parent, and after the subtrees of its earlier siblings.
    before = np.cumsum(size[siblings]) - size[siblings]
    first = np.diff(parent[siblings], prepend=-2) != 0
    position = np.empty_like(parent)
    position[siblings] = before - np.maximum.accumulate(np.where(first, before, 0))
    del siblings, before, first
    position = _sum_over_ancestors(parent, position + (parent >= 0))
    order = np.empty_like(position)
    order[position] = np.arange(len(order), dtype=np.int32)
    return trace.take(order), Tree(gather(position, parent[order]), (position + size)[order])


def prune(trace: Trace, tree: Tree, keep: Mask) -> tuple[Trace, Tree]:
    """Drop rows. What hung below one moves up to its nearest kept ancestor."""
    before = np.append(0, np.cumsum(keep)).astype(np.int32)
    above = gather(tree.nearest(keep), tree.parent[keep])
    return trace.take(keep), Tree(gather(before, above), before[tree.stop[keep]])


def _doubling(parent: Ints) -> Iterator[tuple[Ints, Ints]]:
    """The rows that have an ancestor 1, 2, 4, … levels up, and that ancestor."""
    above = parent.copy()
    rows = np.flatnonzero(above >= 0)
    for _ in range(len(parent).bit_length() + 1):
        if not len(rows):
            return
        ancestors = above[rows]
        yield rows, ancestors
        above[rows] = further = above[ancestors]
        rows = rows[further >= 0]
    raise ValueError("the parent column has a cycle")


def _subtree_sizes(parent: Ints) -> Ints:
    size = np.ones_like(parent)
    for rows, ancestors in _doubling(parent):
        np.add.at(size, ancestors, size[rows])
    return size


def _sum_over_ancestors(parent: Ints, values: Ints) -> Ints:
    for rows, ancestors in _doubling(parent):
        values[rows] += values[ancestors]
    return values
