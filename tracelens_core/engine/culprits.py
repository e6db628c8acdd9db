"""What the host was doing while every device stood idle for long."""

from typing import NamedTuple

import numpy as np

from tracelens_core import intervals
from tracelens_core.arrays import Ints, gather
from tracelens_core.model import activities
from tracelens_core.model.kinds import Kind
from tracelens_core.model.trace import Trace
from tracelens_core.model.tree import Tree
from tracelens_core.model.vocabulary import StallKind

# Shorter events explain no stall, even many together.
_SHORTEST_NS = 50_000
# An allocator that runs short frees all its cached blocks. A library that starts frees one or two.
_BURST = 4
_MOST = 0.5


class Culprit(NamedTuple):
    kind: StallKind
    row: int  # the call, or -1
    is_one_call: bool = True  # most of the time is the call's own, and not that of calls inside it
    is_growth: bool = False  # it allocates, and nothing is freed: that cannot go on for ever


class Culprits:
    def __init__(self, trace: Trace, tree: Tree, events: Ints, launch: Ints) -> None:
        """`events` are the device events in order of start, and `launch` their launches."""
        self._trace, self._tree, self._events, self._launch = trace, tree, events, launch
        # Background threads stand still in some call all the time.
        drivers = np.unique(np.append(trace.thread[launch[launch >= 0]], trace.thread[trace.steps]))
        rows = np.flatnonzero((trace.duration >= _SHORTEST_NS) & ~trace.on_device)
        self._rows = rows[(trace.kind[rows] != Kind.STEP) & np.isin(trace.thread[rows], drivers)]
        self._start = trace.start[self._rows]
        self._end = self._start + trace.duration[self._rows]
        self._kinds = {
            kind: trace.named(test, self._rows) for kind, test in activities.BY_KIND.items()
        }
        kernels = events[trace.kind[events] == Kind.KERNEL]
        self._first_kernel = trace.start[kernels[0]] if len(kernels) else trace.window[0]
        self._first_runs = kernels[np.unique(trace.name[kernels], return_index=True)[1]]

    def of_gap(self, start: int, end: int, stalled: int, following: int) -> Culprit:
        """`stalled` is the part of the gap to explain. The event at `following` ends it."""
        trace = self._trace
        begins, ends = self._start.clip(start, end), self._end.clip(start, end)
        overlap = ends - begins
        for kind, named in self._kinds.items():
            own = np.flatnonzero(named & (overlap > 0))
            if intervals.union_length(begins[own], ends[own]) > _MOST * stalled:
                rows = self._rows[own]
                row = int(rows[overlap[own].argmax()])
                if kind == StallKind.ALLOCATION and self._starts_a_library(rows, end):
                    return Culprit(StallKind.START_UP, row)
                frees = trace.named(activities.FREE.search, rows).any()
                return Culprit(kind, row, is_growth=kind == StallKind.ALLOCATION and not frees)

        around = self._rows[overlap > _MOST * stalled]
        row = int(around[np.lexsort((-around, trace.duration[around]))[0]]) if len(around) else -1
        launch = int(gather(self._launch, np.array([following]))[0])
        if row >= 0 and trace.kind[row] == Kind.RUNTIME:
            name = trace.names[trace.name[row]]
            if activities.ANY_SYNC.search(name) or "memcpy" in name.lower():
                return Culprit(StallKind.UNRECORDED_WAIT, row)
            # The first launch of a kernel loads its code. Other slow calls set the runtime up.
            if row != launch or self._events[following] in self._first_runs:
                return Culprit(StallKind.START_UP, row)
        elif launch >= 0 and trace.start[launch] + trace.duration[launch] < end - _MOST * stalled:
            return Culprit(StallKind.UNRECORDED_WAIT, launch)
        return Culprit(StallKind.LONG_CALL, row, row >= 0 and self._is_mostly_its_own(row))

    def of_step(self, start: int, end: int, stalled: int) -> Culprit:
        """Only what has a telling name can be told from the step's usual calls."""
        found = self.of_gap(start, end, stalled, -1)
        return found if found.kind in self._kinds else Culprit(StallKind.SLOW_STEP, -1)

    def _starts_a_library(self, calls: Ints, end: int) -> bool:
        """Libraries create their context with a free, under the first op that needs them."""
        trace = self._trace
        frees = calls[trace.named(activities.FREE.search, calls)]
        if end <= self._first_kernel:
            return True
        if not 0 < len(frees) < _BURST or (op := self._tree.parent[frees[0]]) < 0:
            return False
        same = (trace.name == trace.name[op]) & (trace.kind == Kind.OP)
        return bool(trace.kind[op] == Kind.OP and trace.start[same].min() == trace.start[op])

    def _is_mostly_its_own(self, row: int) -> bool:
        trace, tree = self._trace, self._tree
        if trace.kind[row] == Kind.ANNOTATION:
            return False
        below = np.arange(row + 1, tree.stop[row])
        called = below[(tree.parent[below] == row) & ~trace.on_device[below]]
        return bool(trace.duration[called].sum() < _MOST * trace.duration[row])
