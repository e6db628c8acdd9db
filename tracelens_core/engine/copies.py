"""The host calls that wait for a copy."""

import numpy as np

from tracelens_core.arrays import Ints, gather
from tracelens_core.model import activities
from tracelens_core.model.kinds import Kind
from tracelens_core.model.names import is_pageable
from tracelens_core.model.trace import Trace
from tracelens_core.model.tree import Tree


def waiting_calls(trace: Trace, tree: Tree, copies: Ints) -> Ints:
    """For each copy, two calls, each -1 if there is none: its own call if that blocks, and the
    sync that follows at once, in the same op.
    """
    launch = tree.launches(trace, copies)
    blocks = trace.named(is_pageable, copies)
    blocks |= trace.named(activities.SYNCHRONOUS_COPY.search, launch)
    after = np.where(launch >= 0, tree.stop[launch], -1)
    after[after == len(trace)] = -1
    follows = (gather(tree.parent, after) == tree.parent[launch]) & (after >= 0)
    follows &= gather(trace.kind, tree.parent[launch]) == Kind.OP
    follows &= trace.named(activities.STREAM_SYNC.search, after)
    return np.column_stack([np.where(blocks, launch, -1), np.where(follows, after, -1)])
