"""Longest paths through chains that are tied together by cross edges.

Along a chain, a node's time is the running sum of the steps plus a delay that only cross edges
can raise. So only the nodes whose delay another chain reads need a visit, and all edges between
the same two of them fold into one. A run without syncs folds into a handful, whatever its length.
A job of many ranks keeps many visits, but those that do not depend on each other are made together.
"""

import itertools
from typing import NamedTuple

import numpy as np

from tracelens_core.arrays import Floats, Ints, sort_order

# A call of numpy costs about as much as this many turns of a Python loop.
_WIDE = 16


class _Wave(NamedTuple):
    """Folds that read only what earlier waves wrote."""

    folds: slice
    reads: Ints
    writes: Ints


class Solver:
    """Nodes are numbered chain by chain. Every edge must lead to a node of higher `rank`.

    `watched` are the nodes whose times are wanted.
    """

    def __init__(self, chain: Ints, rank: Ints, source: Ints, target: Ints, watched: Ints) -> None:
        count = len(chain)
        heads = np.diff(chain, prepend=chain[0] - 1) != 0
        self._head = np.maximum.accumulate(np.where(heads, np.arange(count), 0))
        self._source, self._target = source, target

        raised = heads.copy()
        raised[target] = True
        last_raised = np.maximum.accumulate(np.where(raised, np.arange(count), 0))
        read = last_raised[source]
        visited = np.append(heads[1:], True)
        visited[read] = visited[last_raised[watched]] = True
        visits = np.flatnonzero(visited)
        follows = np.flatnonzero(chain[visits[1:]] == chain[visits[:-1]])
        self._links = len(follows)

        reads = np.append(np.searchsorted(visits, read), follows)
        writes = np.append(np.searchsorted(visits, target), follows + 1)
        self._visits = len(visits)
        self._fold(reads, writes, rank[visits[writes]])
        self._waves: list[_Wave] = []
        # A wave has at most one visit of each chain, so few chains need no look.
        if heads.sum() > _WIDE and len(self._folds) > _WIDE * (depth := self._depths()).max():
            self._fold(reads, writes, depth[writes], writes)
            reads, writes = np.array(self._reads), np.array(self._writes)
            bounds = np.flatnonzero(np.diff(depth[writes], prepend=-1, append=-1)).tolist()
            waves = itertools.starmap(slice, itertools.pairwise(bounds))
            self._waves = [_Wave(wave, reads[wave], writes[wave]) for wave in waves]
        self._watched = watched, np.searchsorted(visits, last_raised[watched])

    def _fold(self, reads: Ints, writes: Ints, *order: Ints) -> None:
        self._order = sort_order(*order, reads)
        reads, writes = reads[self._order], writes[self._order]
        self._folds = np.flatnonzero(np.diff(reads, prepend=-1) | np.diff(writes, prepend=-1))
        self._reads, self._writes = reads[self._folds].tolist(), writes[self._folds].tolist()

    def _depths(self) -> Ints:
        """The most folds that lead to each visit, one after the other."""
        return self._one_by_one(np.ones(len(self._folds))).astype(np.int64)

    def times(self, step: Floats, weight: Floats) -> Floats:
        """Of the watched nodes.
        `step` leads to each node from the one before it, or from time 0 for a chain's first.
        `weight` is that of each cross edge; minus infinity removes it.
        """
        total = np.cumsum(step)
        total -= (total - step)[self._head]
        gain = np.append(total[self._source] + weight - total[self._target], np.zeros(self._links))
        gains = gain[self._order]
        if len(self._folds) < len(gains):
            gains = np.maximum.reduceat(gains, self._folds)
        delay = self._in_waves(gains) if self._waves else self._one_by_one(gains)
        nodes, visits = self._watched
        times: Floats = total[nodes] + delay[visits]
        return times

    def _one_by_one(self, gains: Floats) -> Floats:
        delay = [0.0] * self._visits
        for read, write, more in zip(self._reads, self._writes, gains.tolist(), strict=True):
            if (candidate := delay[read] + more) > delay[write]:
                delay[write] = candidate
        return np.array(delay)

    def _in_waves(self, gains: Floats) -> Floats:
        delay = np.zeros(self._visits)
        for folds, reads, writes in self._waves:
            np.maximum.at(delay, writes, delay[reads] + gains[folds])
        return delay
