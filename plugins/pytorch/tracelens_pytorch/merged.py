"""Which rank each process is, in a file that merges the traces of several."""

import re
from collections.abc import Sequence

import numpy as np

from tracelens_core import Thread
from tracelens_core.arrays import Ints

# `tracelens merge` and AMD TraceLens name the process so. SGLang puts `[TP00-DP01]` before its id.
_TITLE = re.compile(r"RANK (\d{1,7}) - ")
_PREFIX = re.compile(r"\[((?:(?:TP|DP|PP|EP)\d{1,7}-?)+)\] ")
# The order in which SGLang's ranks rise.
_AXES = ("PP", "DP", "TP", "EP")


def ranks_of(threads: Sequence[Thread]) -> Ints:
    """For each thread; -1 where its process names none."""
    places = [_place(thread) for thread in threads]
    known = sorted({place for place in places if place})
    # One number is the rank itself. Of several, only their order is known.
    ranks = {place: place[0] if len(place) == 1 else n for n, place in enumerate(known)}
    return np.array([ranks.get(place, -1) for place in places])


def _place(thread: Thread) -> tuple[int, ...]:
    if title := _TITLE.match(thread.process_name):
        return (int(title[1]),)
    prefix = _PREFIX.match(str(thread.pid))
    numbers = dict(re.findall(r"([A-Z]+)(\d+)", prefix[1] if prefix else ""))
    return tuple(int(numbers[axis]) for axis in _AXES if axis in numbers)
