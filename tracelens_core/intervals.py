"""Arithmetic on half-open intervals, given as two int64 arrays of starts and ends."""

from typing import NamedTuple

import numpy as np

from tracelens_core.arrays import Floats, Ints, ranges, sort_order

__all__ = [
    "Intervals",
    "added_length",
    "covered",
    "intersect",
    "merge",
    "shares",
    "subtract",
    "union_length",
]


class Intervals(NamedTuple):
    """Sorted intervals that neither touch nor are empty, as `merge` gives them."""

    start: Ints
    end: Ints

    @property
    def length(self) -> int:
        return int((self.end - self.start).sum())


def merge(start: Ints, end: Ints) -> Intervals:
    keep = end > start
    start, end = np.sort(start[keep]), np.sort(end[keep])
    # With both sorted, a gap lies wherever the next start passes the current end.
    gap = start[1:] > end[:-1]
    edge = np.ones(min(len(start), 1), dtype=bool)
    return Intervals(start[np.concatenate([edge, gap])], end[np.concatenate([gap, edge])])


def union_length(start: Ints, end: Ints) -> int:
    return merge(start, end).length


def intersect(a: Intervals, b: Intervals) -> Intervals:
    first = np.searchsorted(b.end, a.start, side="right")
    in_a, in_b = ranges(first, np.searchsorted(b.start, a.end))
    return Intervals(np.maximum(a.start[in_a], b.start[in_b]), np.minimum(a.end[in_a], b.end[in_b]))


def subtract(a: Intervals, b: Intervals) -> Intervals:
    bounds = np.iinfo(np.int64)
    return intersect(a, Intervals(np.append(bounds.min, b.end), np.append(b.start, bounds.max)))


def covered(merged: Intervals, start: Ints, end: Ints) -> Ints:
    """How much of each [start, end) the merged intervals cover."""
    total = np.append([0], np.cumsum(merged.end - merged.start))
    ends = np.append([0], merged.end)

    def before(time: Ints) -> Ints:
        begun = np.searchsorted(merged.start, time)
        length: Ints = total[begun] - np.where(begun > 0, np.maximum(ends[begun] - time, 0), 0)
        return length

    return before(end) - before(start)


def added_length(start: Ints, end: Ints, group: Ints) -> Ints:
    """What each interval adds to the earlier ones of its group; a group sums to its union."""
    order = sort_order(group, start, -end)
    start, end, group = start[order], end[order], group[order]
    # A running maximum of the ends' ranks, lifted per group so that none leaks into the next.
    by_end = sort_order(end)
    rank = np.empty_like(by_end)
    rank[by_end] = np.arange(len(end))
    opens = np.append(True, group[1:] != group[:-1])[: len(group)]
    lift = np.cumsum(opens, dtype=np.int64) * len(end)
    reached = end[by_end[np.maximum.accumulate(rank + lift) - lift]]
    begins = np.where(opens, start, np.maximum(start, np.roll(reached, 1)))
    added = np.empty_like(start)
    added[order] = np.maximum(end - begins, 0)
    return added


def shares(start: Ints, end: Ints) -> Floats:
    """Each interval's length, with overlaps shared equally; they sum to the union."""
    edges, index = np.unique(np.concatenate([start, end]), return_inverse=True)
    first, last = index[: len(start)], index[len(start) :]
    change = np.bincount(first, minlength=len(edges)) - np.bincount(last, minlength=len(edges))
    running = np.cumsum(change)[:-1]
    total = np.append([0], np.cumsum(np.diff(edges) * (running > 0) / np.maximum(running, 1)))
    result: Floats = total[last] - total[first]
    return result


def overlapping_pairs(start: Ints, end: Ints) -> tuple[Ints, Ints]:
    """The indices of every two intervals that share any time, each pair once."""
    order = np.flatnonzero(end > start)
    order = order[np.argsort(start[order], kind="stable")]
    earlier, later = ranges(np.arange(len(order)) + 1, np.searchsorted(start[order], end[order]))
    return order[earlier], order[later]


def open_at_start(start: Ints, end: Ints, max_leaps: int) -> Ints | None:
    """For intervals in order of start: the last earlier one that is still open as each starts, or
    -1. None if they nest too deeply to find that in so many leaps.
    """
    never = np.iinfo(np.int64).max
    end = np.append(end, never)
    around = np.arange(-1, len(start) - 1, dtype=np.int32)
    seeking = np.flatnonzero(end[:-2] <= start[1:]).astype(np.int32) + 1
    for _ in range(max_leaps):
        if not len(seeking):
            return around
        # What had closed before an earlier one started has closed before this one too.
        around[seeking] = further = around[around[seeking]]
        seeking = seeking[end[further] <= start[seeking]]
    return None
