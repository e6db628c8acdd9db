"""`--linked-only`."""

from tracelens_core import Trace, Tree, prune
from tracelens_core.base import codes


def drop_unlinked(trace: Trace, tree: Tree) -> tuple[Trace, Tree]:
    unlinked = trace.on_device & (tree.parent < 0)
    any_left = bool((trace.on_device & ~unlinked).any())
    codes.LINKED_ONLY.record(trace.diagnostics, count=unlinked.sum(), minor=any_left)
    return prune(trace, tree, ~unlinked) if unlinked.any() else (trace, tree)
