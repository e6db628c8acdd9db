"""Longest paths through chains that are tied together by cross edges.

Along a chain, a node's time is the running sum of the steps plus a delay that only cross edges
can raise. So only the nodes whose delay another chain reads need a visit, and all edges between
the same two of them fold into one. A run without syncs folds into a handful, whatever its length.
"""

import numpy as np

from tracelens_core.arrays import Floats, Ints, sort_order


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
        self._order = sort_order(rank[visits[writes]], reads)
        reads, writes = reads[self._order], writes[self._order]
        self._folds = np.flatnonzero(np.diff(reads, prepend=-1) | np.diff(writes, prepend=-1))
        self._reads, self._writes = reads[self._folds].tolist(), writes[self._folds].tolist()
        self._visits = len(visits)
        self._watched = watched, np.searchsorted(visits, last_raised[watched])

    def times(self, step: Floats, weight: Floats) -> Floats:
        """Of the watched nodes.
        `step` leads to each node from the one before it, or from time 0 for a chain's first.
        `weight` is that of each cross edge; minus infinity removes it.
        """
        total = np.cumsum(step)
        total -= (total - step)[self._head]
        gain = np.append(total[self._source] + weight - total[self._target], np.zeros(self._links))
        gains = np.maximum.reduceat(gain[self._order], self._folds).tolist()
        delay = [0.0] * self._visits
        for read, write, more in zip(self._reads, self._writes, gains, strict=True):
            if (candidate := delay[read] + more) > delay[write]:
                delay[write] = candidate
        nodes, visits = self._watched
        times: Floats = total[nodes] + np.array(delay)[visits]
        return times
