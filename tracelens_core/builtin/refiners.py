"""Built-in changes to a trace."""

import attrs
import numpy as np

from tracelens_core import Kind, Trace, Tree, prune
from tracelens_core.arrays import sort_order
from tracelens_core.base import codes

# With dependent launch a kernel may overlap its successor. It never outlasts this many of the
# next few, nor any of them by this long.
_COVERED_KERNELS, _NEXT_FEW, _OUTLASTS_NS = 3, 8, 10**7


def clip_covering_kernels(trace: Trace, tree: Tree) -> tuple[Trace, Tree]:
    """A stream runs one kernel at a time, so one that spans later ones has a wrong end."""
    rows = np.flatnonzero((trace.kind == Kind.KERNEL) & (trace.stream >= 0))
    rows = rows[sort_order(trace.device[rows], trace.stream[rows], trace.start[rows])]
    end = trace.start[rows] + trace.duration[rows]
    opens = (np.diff(trace.device[rows], prepend=-1) != 0) | (
        np.diff(trace.stream[rows], prepend=-1) != 0
    )
    lane = np.cumsum(opens)
    suspects = np.flatnonzero(~opens[1:] & (end[:-1] > end[1:]) & (np.diff(trace.start[rows]) > 0))
    if not len(suspects):
        return trace, tree
    # The branches of one graph do run side by side, whatever stream they are shown on.
    launch = tree.launches(trace, rows)
    others = np.append(
        np.flatnonzero(opens | (launch < 0) | (np.diff(launch, prepend=-1) != 0)), len(rows)
    )
    later = others[np.searchsorted(others, suspects, side="right"), None] + np.arange(_NEXT_FEW)
    inside = np.minimum(later, len(rows) - 1)
    lead = (end[suspects, None] - end[inside]) * (
        (later == inside) & (lane[inside] == lane[suspects, None])
    )
    covers = ((lead > 0).sum(axis=1) >= _COVERED_KERNELS) | (lead.max(axis=1) > _OUTLASTS_NS)
    this, following = rows[suspects], rows[suspects + 1]
    if not covers.any():
        return trace, tree
    duration = trace.duration.copy()
    duration[this[covers]] = trace.start[following[covers]] - trace.start[this[covers]]
    share = 100 * (1 - duration[rows].sum() / trace.duration[rows].sum())
    codes.IMPOSSIBLE_DURATIONS.record(
        trace.diagnostics,
        "Kernels seem to outlast later ones on their own stream. Each was clipped at the "
        f"next one's start, which removed {share:.1f}% of the summed kernel time.",
        covers.sum(),
        time_pct=share,
    )
    return attrs.evolve(trace, duration=duration), tree


def drop_unlinked(trace: Trace, tree: Tree) -> tuple[Trace, Tree]:
    unlinked = trace.on_device & (tree.parent < 0)
    any_left = bool((trace.on_device & ~unlinked).any())
    codes.LINKED_ONLY.record(trace.diagnostics, count=unlinked.sum(), minor=any_left)
    return prune(trace, tree, ~unlinked) if unlinked.any() else (trace, tree)
