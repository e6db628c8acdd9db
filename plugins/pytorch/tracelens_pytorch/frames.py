"""Python frames: reading their names, and correcting what the Python tracer gets wrong."""

import re

import numpy as np

from tracelens_core.arrays import Ints, Mask, lookup
from tracelens_core.model.names import is_framework_file

MODULE_PREFIX = "nn.Module: "
_FRAME = re.compile(r"(.+?\.py)\(\d+\): ", re.DOTALL)
_UNESCAPE = str.maketrans({"\n": r"\n", "\t": r"\t", "\r": r"\r", "\f": r"\f", "\b": r"\b"})


def with_backslashes(name: str) -> str:
    r"""`torch\nn\functional.py` is valid JSON, and reads as a newline and a form feed."""
    if name.isprintable() or not (frame := _FRAME.match(name)):
        return name
    return frame[1].translate(_UNESCAPE) + name[frame.end(1) :]


def is_user_code(name: str) -> bool:
    """Whether a frame is `file.py(line): function` outside the framework."""
    frame = _FRAME.match(name)
    return frame is not None and not is_framework_file(frame[1])


def is_recomputation(name: str) -> bool:
    return "recompute_fn" in name and "torch/utils/checkpoint.py" in name.replace("\\", "/")


def clipped_ends(start: Ints, end: Ints, number: Ints, parent_number: Ints, thread: Ints) -> Ints:
    """A frame whose return was missed ends with its caller, or when that calls the next one."""
    parent = lookup(number, parent_number)
    parent[parent_number == 0] = -1

    def believed(frames: Mask) -> Ints:
        """Ids repeat in merged files, so a caller is believed only if it was running then."""
        child = np.flatnonzero(frames & (parent >= 0))
        caller = parent[child]
        within = (start[caller] <= start[child]) & (start[child] <= end[caller])
        kept: Ints = child[within & (thread[caller] == thread[child])]
        return kept

    if not len(late := believed(end > end[parent])):
        return end
    has_late_child = np.zeros(len(parent), bool)
    has_late_child[parent[late]] = True
    family = believed(has_late_child[parent])
    family = family[np.lexsort((start[family], parent[family]))]
    limit = end[parent[family]]
    has_next = np.flatnonzero(parent[family[:-1]] == parent[family[1:]])
    limit[has_next] = start[family[has_next + 1]]
    clipped = end.copy()
    clipped[family] = np.where(end[family] > end[parent[family]], limit, end[family])
    return clipped
