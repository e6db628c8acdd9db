"""The labels `is_backward`, `forward_uid`, `is_recompute`, `module` and `frame`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from tracelens_core import Kind, Metric, Report, Trace, Tree
from tracelens_core.arrays import Ints, Mask, categorical, gather, lookup
from tracelens_pytorch import autograd, frames
from tracelens_pytorch.loader import FORMAT

# Modules nested deeper than this count towards their ancestor at this depth.
_MAX_MODULE_DEPTH = 64


def add_labels(trace: Trace, tree: Tree) -> tuple[Trace, Tree]:
    if trace.format != FORMAT and "autograd" not in trace.side:  # torch_npu's traces have it
        return trace, tree
    is_frame = trace.kind == Kind.FRAME
    is_root = (trace.kind == Kind.OP) & trace.named(
        lambda n: n.startswith(autograd.BACKWARD_PREFIX)
    )
    root = tree.nearest(is_root)
    forward = gather(autograd.forward_rows(trace, root), root)
    linked = np.flatnonzero(forward >= 0)

    def nearest(marked: Mask) -> Ints:
        """Backward ops have no stack of their own, and take their forward op's."""
        found = tree.nearest(marked)
        bare = linked[found[linked] < root[linked]]
        borrowed = found[forward[bare]]
        found[bare] = np.where(borrowed >= 0, borrowed, found[bare])
        return found

    labels: dict[str, Any] = {
        "is_backward": root >= 0,
        "is_recompute": tree.nearest(is_frame & trace.named(frames.is_recomputation)) >= 0,
    }
    if len(linked):
        labels["forward_uid"] = gather(trace.uid, forward)
    is_module = is_frame & trace.named(lambda name: name.startswith(frames.MODULE_PREFIX))
    if is_module.any():
        path, paths = _module_paths(trace, tree, is_module, root >= 0)
        labels["module"] = categorical(paths, gather(path, nearest(path >= 0)))
    is_user_code = is_frame & trace.named(frames.is_user_code)
    if is_user_code.any():
        frame = nearest(is_user_code)
        # What has no forward op, such as accumulating a gradient, goes to the call of backward().
        bare = np.flatnonzero(frame < 0)
        top = tree.nearest(tree.parent < 0)[bare]
        in_engine = np.isin(trace.thread[top], trace.thread[is_root])
        frame[bare[in_engine]] = gather(frame, autograd.engine_calls(trace, top[in_engine]))
        labels["frame"] = categorical(trace.names, gather(trace.name, frame))
    return trace.labelled(**labels), tree


def _module_paths(
    trace: Trace, tree: Tree, is_module: Mask, backward: Mask
) -> tuple[Ints, list[str]]:
    """For each module frame's row, the number of its path (-1 elsewhere); and the paths."""
    rows = np.flatnonzero(is_module)
    name = trace.name[rows]
    parent = lookup(rows, gather(tree.nearest(is_module), tree.parent[rows]))
    # A recomputed module is called without the modules around it: put it back where it first ran.
    first_runs = np.flatnonzero(~backward[rows])[::-1]
    again = np.flatnonzero(backward[rows] & ~gather(backward[rows], parent, False))
    earlier = gather(first_runs, lookup(name[first_runs], name[again]))
    parent[again] = np.where(earlier >= 0, parent[earlier], parent[again])

    paths: list[str] = []
    number = np.full(len(rows), -1)
    level = np.flatnonzero(parent < 0)
    for _ in range(_MAX_MODULE_DEPTH):
        outer = gather(number, parent[level])
        which, pairs = pd.factorize((outer + 1) * len(trace.names) + name[level])
        number[level] = len(paths) + which
        for above, own in (divmod(pair, len(trace.names)) for pair in pairs.tolist()):
            part = trace.names[own].removeprefix(frames.MODULE_PREFIX).replace("/", "_")
            paths.append(f"{paths[above - 1]}/{part}" if above else part)
        level = np.flatnonzero((number < 0) & (gather(number, parent) >= 0))
        if not len(level):
            break
    path = np.full(len(trace), -1, np.int32)
    path[rows] = number
    return path, paths


def pass_shares(report: Report) -> Iterator[Metric]:
    """The backward pass's and recomputation's shares of the ops' GPU time, where there is any."""
    for label in ("is_backward", "is_recompute"):
        if label in report.trace.labels:
            events = report.work.owners.events
            time = events["time"].to_numpy()
            if own := time[np.asarray(report.trace.labels[label])[events.index]].sum():
                yield Metric(f"{label.removeprefix('is_')}_pct", float(100 * own / time.sum()), "%")
