"""The part of a call tree that leads to GPU work, in a form that two traces can share."""

from __future__ import annotations

import re
from functools import cached_property

import attrs
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tracelens_core import Calls, Kind, Report, Role, Trace, Tree, arrange, prune
from tracelens_core.arrays import Ints, Mask, gather, objects, sort_order
from tracelens_diff.partition import launch_times

# More kernels than this in one place are a sequence to align, and no longer one operation.
MAX_GROUP = 32

_VOLATILE = re.compile(
    r"0x[0-9a-fA-F]+"  # addresses
    r"|^.*[/\\](?=[^/\\]*\.py\()"  # where a file is installed
    r"|(?<=\.py)\(\d+\)"  # line numbers
    r"|_\d+$"  # the running numbers of modules and generated kernels
    r"|^(?:cuda|hip|cu)(?=Graph)"
)
_BASE = 0x9E3779B97F4A7C15


def stable_name(name: str) -> str:
    """A host event's name, without what changes from run to run."""
    return _VOLATILE.sub("", name)


@attrs.frozen(eq=False, slots=False)
class Skeleton:
    """Nodes are the rows of `trace` and `tree`: frames, ops, launches of several events, and
    device events as leaves. Siblings stand in launch order, whatever their thread.

    `calls` groups the leaves as op tables do, but a kernel that no op of its own launched stands
    for itself. `row` is each node's row in the report's trace.
    """

    report: Report
    trace: Trace
    tree: Tree
    row: Ints
    calls: Calls

    @classmethod
    def of(cls, report: Report, last_steps: int | None) -> Skeleton:
        whole, events = report.trace, report.work.events
        launched = launch_times(report, events)
        if last_steps and last_steps < len(report.steps):
            recent = launched >= report.steps.host_edges[-last_steps - 1]
            events, launched = events[recent], launched[recent]
        leaves, launch, op = events.index.to_numpy(), events["launch"], events["op"]
        crowded = op.groupby(op).transform("size") > MAX_GROUP
        alone = ~events["has_own_op"] | crowded
        calls = report.work.calls(op.where(~alone, leaves))

        is_leaf = np.zeros(len(whole), bool)
        is_leaf[leaves] = True
        keep = report.tree.holding(is_leaf) & (whole.kind != Kind.RUNTIME)
        keep[launch[gather(whole.graph_launches, launch.to_numpy(), False)]] = True
        trace, tree = prune(attrs.evolve(whole, labels={}), report.tree, keep)
        row = np.flatnonzero(keep)

        # Ties are settled by what the events are, never by their order in the file.
        first_leaf = np.searchsorted(leaves, row)
        alphabetical = np.argsort(np.argsort(whole.names))[trace.name]
        order = sort_order(whole.start[leaves[first_leaf]], alphabetical, trace.stream)
        start = np.where(trace.on_device, launched[first_leaf], trace.start)
        trace = attrs.evolve(trace, start=start, thread=np.zeros_like(row), labels={"row": row})
        trace, tree = arrange(trace.take(order), gather(np.argsort(order), tree.parent[order]))
        return cls(report, trace, tree, np.asarray(trace.labels["row"]), calls)

    def __len__(self) -> int:
        return len(self.row)

    @property
    def is_leaf(self) -> Mask:
        return self.trace.on_device

    @cached_property
    def events(self) -> pd.DataFrame:
        """`calls.events` in the order of the leaves, with `node`, and `alone` if it has no op."""
        node = np.flatnonzero(self.is_leaf)
        events = self.calls.events.loc[self.row[node]]
        owner = self.calls.frame["row"].to_numpy()[events["call"].to_numpy()]
        return events.assign(node=node, alone=owner == self.row[node])

    @cached_property
    def alone(self) -> Mask:
        alone = np.zeros(len(self), bool)
        alone[self.is_leaf] = self.events["alone"].to_numpy()
        return alone

    @cached_property
    def lane(self) -> Ints:
        """Leaves keep their order only within a lane: a device's compute, or its other work."""
        device = np.unique(self.events["device"], return_inverse=True)[1]
        lane = np.zeros(len(self), np.int64)
        lane[self.is_leaf] = 2 * device + (self.events["role"].to_numpy() == Role.COMMUNICATION)
        return lane

    @cached_property
    def names(self) -> NDArray[np.object_]:
        return self.trace.names[self.trace.name]

    @cached_property
    def key(self) -> NDArray[np.uint64]:
        """A hash of the name by which a node is matched."""
        used, which = np.unique(self.trace.name, return_inverse=True)
        names = self.trace.names[used]
        stable = _hashed(objects(map(stable_name, names)))[which]
        return np.where(self.is_leaf, _hashed(names)[which] + np.uint64(1), stable)

    @cached_property
    def arguments(self) -> NDArray[np.uint64]:
        """A hash of the name and the argument shapes."""
        used, which = np.unique(self.trace.signature, return_inverse=True)
        dims = objects(repr(self.trace.signatures[n].dims) if n >= 0 else "" for n in used)
        return _hashed(_hashed(dims)[which] ^ self.key)

    @cached_property
    def shape(self) -> NDArray[np.uint64]:
        """A hash of all that alignment looks at in a node's subtree."""
        size = self.tree.stop - np.arange(len(self))
        layout = _hashed((size.astype(np.int64) << 20) + 2 * self.lane + self.alone)
        return self._subtree_hash(_hashed(self.arguments ^ layout))

    @cached_property
    def outline(self) -> NDArray[np.uint64]:
        """A hash of the host names in a node's subtree, which another GPU leaves the same."""
        total = np.append(np.uint64(0), np.cumsum(np.where(self.is_leaf, np.uint64(0), self.key)))
        outline: NDArray[np.uint64] = total[self.tree.stop] - total[:-1]
        return outline

    def _subtree_hash(self, values: NDArray[np.uint64]) -> NDArray[np.uint64]:
        """A polynomial modulo 2**64, so that a range's hash follows from two running sums."""
        up = np.cumprod(np.full(len(self), _BASE, np.uint64))
        down = np.cumprod(np.full(len(self), pow(_BASE, -1, 1 << 64), np.uint64))
        total = np.append(np.uint64(0), np.cumsum(values * up))
        hashes: NDArray[np.uint64] = (total[self.tree.stop] - total[:-1]) * down
        return hashes

    def children(self, node: int) -> Ints:
        """The roots, for -1."""
        first, stop = node + 1, self.tree.stop[node] if node >= 0 else len(self)
        return first + np.flatnonzero(self.tree.parent[first:stop] == node)


def _hashed(values: NDArray[np.generic]) -> NDArray[np.uint64]:
    return pd.util.hash_array(values, categorize=False)
