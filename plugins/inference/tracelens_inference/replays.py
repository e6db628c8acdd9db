"""A trace's graph launches, each with its device events."""

from typing import Self

import attrs
import numpy as np

from tracelens_core import Kind, Trace, Tree
from tracelens_core.arrays import Ints, gather, lookup
from tracelens_inference import grammar

PAIRINGS = "graph_pairings"  # the side table: `uid` of a launch, `capture`, `pairing`


@attrs.frozen(eq=False)
class Replays:
    """In time order. Replay i ran `events[bounds[i]:bounds[i + 1]]`, which are in time order too.

    A launch whose events were not recorded has none, and still counts among its step's pieces.
    """

    trace: Trace
    launch: Ints
    events: Ints
    bounds: Ints
    node: Ints  # of each event, or -1

    @classmethod
    def of(cls, trace: Trace, tree: Tree, events: Ints, launches: Ints) -> Self | None:
        """`events` are all the device events, and `launches` has each one's launch."""
        is_launch = trace.graph_launches
        launch = np.flatnonzero(is_launch)
        launch = launch[~gather(is_launch, tree.parent[launch], False)]  # the driver's, within
        launch = launch[np.argsort(trace.start[launch], kind="stable")]
        replay = lookup(launch, launches)
        events, replay = events[replay >= 0], replay[replay >= 0]
        if not len(events):
            return None
        order = np.lexsort((trace.start[events], replay))
        events, bounds = events[order], np.searchsorted(replay[order], np.arange(len(launch) + 1))
        node = np.full(len(events), -1)
        if (nodes := trace.side.get("graph_nodes")) is not None:
            found = lookup(nodes["uid"].to_numpy(), trace.uid[events])
            node = gather(nodes["node"].to_numpy(), found)
        return cls(trace, launch, events, bounds, node)

    def __len__(self) -> int:
        return len(self.launch)

    def rows(self, replay: int) -> Ints:
        return self.events[self.bounds[replay] : self.bounds[replay + 1]]

    def nodes(self, replay: int) -> Ints:
        return self.node[self.bounds[replay] : self.bounds[replay + 1]]

    def recorded_graphs(self) -> list[str | None]:
        """The id that the recorder gave to each replay's graph."""
        trace = self.trace
        spans = np.flatnonzero(trace.kind == Kind.ANNOTATION)
        spans = spans[trace.named(grammar.replayed_graph, spans)]
        found = np.full(len(self), -1)
        for thread in np.unique(trace.thread[spans]):
            own = spans[trace.thread[spans] == thread]
            own = own[np.argsort(trace.start[own], kind="stable")]
            time = trace.start[self.launch]
            span = gather(own, np.searchsorted(trace.start[own], time, side="right") - 1)
            end = gather(trace.start, span) + gather(trace.duration, span)
            holds = (trace.thread[self.launch] == thread) & (time < end)
            found[holds] = span[holds]
        names = gather(trace.names, gather(trace.name, found), "")
        return [grammar.replayed_graph(name) for name in names]
