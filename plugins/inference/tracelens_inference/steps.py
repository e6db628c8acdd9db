"""Finding a server's steps, and the step that each event belongs to."""

from collections.abc import Sequence

import attrs
import numpy as np

from tracelens_core import Kind, NotApplicable, Trace, Tree
from tracelens_core.arrays import Ints, gather
from tracelens_core.periods import find_period
from tracelens_inference import codes, grammar
from tracelens_inference.grammar import Batch

_NEVER = np.iinfo(np.int64).max


@attrs.frozen(eq=False)
class Steps:
    """In time order. `start` and `end` are on the host.

    A step owns all that is launched until the next begins, since servers sample outside the
    annotation. The last one owns all until `stop`.
    """

    names: Sequence[str]
    batches: Sequence[Batch]
    start: Ints
    end: Ints
    stop: int = _NEVER

    def __len__(self) -> int:
        return len(self.start)

    def at(self, time: Ints) -> Ints:
        """The step that owns each host time, or -1."""
        step = np.searchsorted(self.start, time, side="right").astype(np.int32)
        step -= 1
        step[time >= self.stop] = -1
        return step

    def edges(self, trace: Trace, events: Ints, launch: Ints) -> Ints:
        """The edges of the steps on the GPU, which lags the host."""
        events, launch = events[launch >= 0], launch[launch >= 0]
        step = self.at(trace.start[launch])
        owned, step = events[step >= 0], step[step >= 0]
        last = (trace.start[owned] + trace.duration[owned]).max(initial=self.start[-1])
        edges = np.full(len(self) + 1, last)
        np.minimum.at(edges, step, trace.start[owned])
        return np.minimum.accumulate(edges[::-1])[::-1]

    def of_events(self, trace: Trace, events: Ints, launch: Ints) -> Ints:
        """Each row's step, or -1. `events` and `launch` are as `device_events` gives them.

        A device event goes with its launch. One without goes by its time among the edges.
        """
        step = self.at(trace.start)
        step[events] = gather(step, launch)
        if len(unlinked := events[launch < 0]):
            step[unlinked] = between(self.edges(trace, events, launch), trace.start[unlinked])
        return step


def device_events(trace: Trace, tree: Tree) -> tuple[Ints, Ints]:
    """Their rows, and each one's launch or -1."""
    events = np.flatnonzero(trace.on_device)
    return events, tree.launches(trace, events)


def between(edges: Ints, time: Ints) -> Ints:
    """Which two edges each time lies between, or -1."""
    return np.where(time < edges[-1], np.searchsorted(edges, time, side="right") - 1, -1)


def annotated_steps(trace: Trace) -> Steps | None:
    """Where annotations nest, a detailed one wins, and then the innermost."""
    rows = np.flatnonzero(trace.kind == Kind.ANNOTATION)
    names = {int(n): trace.names[n] for n in np.unique(trace.name[rows])}
    read = {n: grammar.read_step(name) for n, name in names.items() if grammar.names_a_step(name)}
    if not read:
        return None
    ranks = (
        [n for n, batch in read.items() if batch and batch.is_detailed],
        [n for n, batch in read.items() if batch and not batch.is_detailed],
        [n for n, batch in read.items() if not batch],
    )
    chosen = rows[:0]
    for rank in ranks:
        more = _clear_of(trace, _innermost(trace, rows[np.isin(trace.name[rows], rank)]), chosen)
        chosen = np.append(chosen, more)
        chosen = chosen[np.argsort(trace.start[chosen], kind="stable")]
    batches = [read[n] or Batch() for n in trace.name[chosen].tolist()]
    return _spans(trace, chosen, batches)


def _spans(trace: Trace, rows: Ints, batches: Sequence[Batch]) -> Steps:
    start = trace.start[rows]
    return Steps(list(trace.names[trace.name[rows]]), batches, start, start + trace.duration[rows])


def _innermost(trace: Trace, rows: Ints) -> Ints:
    rows = rows[np.lexsort((-trace.duration[rows], trace.start[rows]))]
    end = trace.start[rows] + trace.duration[rows]
    later_end = np.minimum.accumulate(np.append(end, _NEVER)[::-1])[::-1][1:]
    innermost: Ints = rows[end < later_end]
    return innermost


def _clear_of(trace: Trace, rows: Ints, others: Ints) -> Ints:
    """The rows that overlap none of the others, which are in time order and do not nest."""
    start = trace.start[rows]
    begun = np.searchsorted(trace.start[others], start + trace.duration[rows])
    ended = np.searchsorted(trace.start[others] + trace.duration[others], start, side="right")
    clear: Ints = rows[begun <= ended]
    return clear


def any_steps(trace: Trace, tree: Tree) -> Steps:
    """A server's steps, else the profiler's, else the calls that repeat."""
    if steps := annotated_steps(trace):
        return steps
    if len(trace.steps) > 1:
        return _spans(trace, trace.steps, [Batch()] * len(trace.steps))
    if steps := _repeating_steps(trace, tree):
        codes.STEPS_BY_REPETITION.record(trace.diagnostics, count=len(steps))
        return steps
    raise NotApplicable(
        "the trace has no step annotations, and no calls that repeat",
        "Use the server's own profiler switch, or call the profiler's step().",
    )


def _repeating_steps(trace: Trace, tree: Tree) -> Steps | None:
    """From the top down, the first calls that repeat and launch over half of the GPU events."""
    before = np.append(0, np.cumsum(trace.on_device))
    below = before[tree.stop] - before[:-1]
    callers = np.flatnonzero((below > 0) & ~trace.on_device & ~trace.grafted)
    level = callers[tree.parent[callers] < 0]
    if not len(level):
        return None
    half = below[level].sum() / 2
    level = level[trace.thread[level] == np.bincount(trace.thread[level], below[level]).argmax()]
    while below[level].sum() > half:
        period = find_period(trace.name[level])
        if period and below[level[period.start : period.stop]].sum() > half:
            rounds = level[period.start : period.stop].reshape(period.repeats, period.length)
            first, last = rounds[:, 0], rounds[:, -1]
            end = trace.start[last] + trace.duration[last]
            names = list(trace.names[trace.name[first]])
            return Steps(names, [Batch()] * len(first), trace.start[first], end, int(end[-1]))
        level = callers[tree.parent[callers] == level[below[level].argmax()]]
    return None
