"""The waits for the device that no runtime call shows."""

import re

from tracelens_core.arrays import Mask
from tracelens_core.model import activities
from tracelens_core.model.kinds import Kind
from tracelens_core.model.trace import Trace
from tracelens_core.model.tree import Tree

# XLA waits on a condition variable.
_FRAMEWORK_SYNC = re.compile(r"BlockHostUntil|BlockUntilReady|block_until_ready")


def framework_syncs(trace: Trace, tree: Tree) -> Mask:
    """Marks the outermost function or op of each."""
    in_python = (trace.kind == Kind.FRAME) | (trace.kind == Kind.OP)
    blocks: Mask = in_python & trace.named(_FRAMEWORK_SYNC.search)
    if not blocks.any():
        return blocks
    # Only a sync, a free or a launch inside tells better what it did; XLA also tidies up there.
    waits = trace.named(activities.ANY_SYNC.search) | trace.named(activities.FREE.search)
    told = tree.holding((waits & (trace.kind == Kind.RUNTIME)) | trace.on_device)
    return tree.outermost(blocks & ~told)
