"""What each host thread was doing at any moment."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import attrs
import numpy as np
from numpy.typing import NDArray

from tracelens_core import Kind, NotApplicable, Report, Trace, Tree
from tracelens_core.arrays import Floats, Ints, Mask, gather, ranges, sort_order

# Work that touches every segment goes in batches of about this many, to bound the memory.
_BATCH = 1 << 17


class Pieces(NamedTuple):
    """Intervals cut at the edges of segments. `which` is the interval that a piece came from."""

    which: Ints
    segment: Ints
    length: Ints


class Points(NamedTuple):
    """Places, each as its segment and how far into that it lies."""

    segment: Ints
    into: Ints


class Stepwise(NamedTuple):
    """A value for every segment, which changes only at the segments `first`."""

    first: Ints
    values: Ints

    def at(self, segment: Ints) -> Ints:
        return self.values[np.searchsorted(self.first, segment, side="right") - 1]

    def spread(self, count: int) -> Ints:
        return np.repeat(self.values, np.diff(self.first, append=count))


class Axis(NamedTuple):
    """Lays the threads' timelines end to end, so that one search serves them all.

    A position on it is called a place.
    """

    first: int
    span: int

    def place(self, thread: Ints | int, time: Ints) -> Ints:
        offset = np.clip(time - self.first, 0, self.span - 1)
        place: Ints = np.asarray(thread, np.int64) * self.span + offset
        return place

    def thread(self, place: Ints) -> Ints:
        return place // self.span

    def time(self, place: Ints) -> Ints:
        return place % self.span + self.first


@attrs.frozen(eq=False)
class Host:
    """The threads' timelines, cut into segments within which the innermost event stays the same."""

    trace: Trace
    axis: Axis
    edges: Ints  # the place where each segment begins
    row: Ints  # its innermost frame, op or runtime call, or -1

    @classmethod
    def of(cls, report: Report) -> Self:
        trace = report.trace
        first, threads = int(trace.start.min()), int(trace.thread.max()) + 1
        axis = Axis(first, int(trace.end.max()) - first + 1)
        if axis.span * (threads + 1) >= 1 << 62:
            raise NotApplicable("the trace's events lie years apart", "Capture the trace again.")
        spans = np.flatnonzero((trace.kind < Kind.FRAME) & (trace.thread >= 0))
        cuts = np.concatenate([*_places(trace, axis, spans), np.arange(threads + 1) * axis.span])
        cuts.sort()
        edges, row = _tour(trace, report.tree, axis)
        at = np.searchsorted(edges, cuts, side="right")
        row = np.insert(row, at, gather(row, at - 1))
        edges = np.insert(edges, at, cuts)
        lasts = np.append(edges[1:] > edges[:-1], True)
        row = row[lasts]
        return cls(trace, axis, edges[lasts], row)

    def places(self, rows: Ints) -> tuple[Ints, Ints]:
        """Where host events begin and end."""
        return _places(self.trace, self.axis, rows)

    def segment_at(self, place: Ints) -> Ints:
        return np.searchsorted(self.edges, place, side="right") - 1

    def is_python(self, segment: Ints) -> Mask:
        """Whether the thread was in a frame or between events, rather than in an op or call."""
        result: Mask = gather(self.trace.kind, self.row[segment], Kind.FRAME) == Kind.FRAME
        return result

    def long_segments(self, least_ns: int) -> Ints:
        found = (
            first + np.flatnonzero(np.diff(self.edges[first : first + _BATCH + 1]) >= least_ns)
            for first in range(0, len(self.edges) - 1, _BATCH)
        )
        return np.concatenate(list(found))

    def points(self, places: Ints) -> Points:
        segment = self.segment_at(places).astype(np.int32)
        return Points(segment, places - self.edges[segment])

    def between(self, points: Points, weights: Callable[[slice], NDArray[Any]]) -> Floats:
        """The time from each of some rising points to the next. `weights` says how much segments
        count.
        """
        segment, times, before = points.segment, np.zeros(len(points.segment)), 0.0
        end = int(segment.max(initial=-1)) + 1
        for first in range(max(int(segment.min(initial=end)), 0), end, _BATCH):
            stop = min(first + _BATCH, end)
            here = slice(*np.searchsorted(segment, np.array([first, stop], segment.dtype)))
            times[here] = before
            if (weight := weights(slice(first, stop))).any():
                total = np.zeros(stop - first + 1)
                np.multiply(np.diff(self.edges[first : stop + 1]), weight, out=total[1:])
                own = np.subtract(segment[here], first, dtype=np.intp)
                times[here] += np.cumsum(total, out=total)[own] + points.into[here] * weight[own]
                before += total[-1]
        return np.diff(times)

    def pieces(self, start: Ints, end: Ints) -> Iterator[Pieces]:
        """In batches, in the order of the intervals. There is at least one."""
        first = self.segment_at(start)
        stop = np.where(end > start, np.searchsorted(self.edges, end), first)
        cuts = np.flatnonzero(np.diff(np.cumsum(stop - first) // _BATCH)) + 1
        for some in np.split(np.arange(len(first)), cuts):
            which, segment = ranges(first[some], stop[some])
            which = some[which]
            began = np.maximum(self.edges[segment], start[which])
            yield Pieces(which, segment, np.minimum(self.edges[segment + 1], end[which]) - began)

    def within(self, spans: Mask) -> Stepwise:
        """The shortest of these steps and annotations that holds a segment, or -1."""
        rows = np.flatnonzero(spans & (self.trace.kind < Kind.FRAME) & (self.trace.thread >= 0))
        rows = rows[np.argsort(-self.trace.duration[rows], kind="stable")].astype(np.int32)
        bounds = np.searchsorted(self.edges, np.stack(self.places(rows)))
        grid = np.unique(np.append(bounds, [0]))
        shortest = np.full(len(grid), -1)
        span, cell = ranges(*np.searchsorted(grid, bounds))
        np.maximum.at(shortest, cell, span)
        return Stepwise(grid, gather(rows, shortest))


def nested(trace: Trace) -> Mask:
    """The host events that are part of the tree: frames, ops and runtime calls."""
    return (trace.kind >= Kind.FRAME) & ~trace.on_device & (trace.thread >= 0)


def _places(trace: Trace, axis: Axis, rows: Ints) -> tuple[Ints, Ints]:
    thread, start = trace.thread[rows], trace.start[rows]
    return axis.place(thread, start), axis.place(thread, start + trace.duration[rows])


def _tour(trace: Trace, tree: Tree, axis: Axis) -> tuple[Ints, Ints]:
    """Every start and end in the order of a walk round the tree, and the row that then runs."""
    is_nested = nested(trace)
    rows = np.flatnonzero(is_nested).astype(np.int32)
    rows = rows[sort_order(trace.thread[rows])]
    opens, closes = _turns(tree, is_nested, rows)
    edges, row = np.empty(2 * len(rows), np.int64), np.empty(2 * len(rows), np.int32)
    for first in range(0, len(rows), _BATCH):
        some = slice(first, first + _BATCH)
        edges[opens[some]], edges[closes[some]] = _places(trace, axis, rows[some])
    row[opens], row[closes] = rows, tree.parent[rows]
    # An event that outlasts its parent, or runs into its next sibling, ends there.
    np.minimum.accumulate(edges[::-1], out=edges[::-1])
    return edges, row


def _turns(tree: Tree, is_nested: Mask, rows: Ints) -> tuple[Ints, Ints]:
    """How many starts and ends the walk has passed when it enters and leaves each row."""
    before = np.zeros(len(is_nested) + 1, np.int32)
    np.cumsum(is_nested, out=before[1:])
    size = before[tree.stop[rows]] - before[rows]
    number = np.arange(len(rows), dtype=np.int32)
    closed = np.cumsum(np.bincount(number + size, minlength=len(rows)), dtype=np.int32)
    opens = number + closed[: len(rows)]
    return opens, opens + 2 * size - 1
