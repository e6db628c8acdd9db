"""What every loader of Chrome's Trace Event JSON needs: exact times, and begin/end pairs."""

import struct
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from tracelens_core.arrays import Ints, Mask

__all__ = ["nanoseconds", "pair_spans"]

# Times past this (the year 2096, if counted from 1970) would overflow when added.
_MAX_US = 4e15


def nanoseconds(microseconds: Sequence[float] | Sequence[Decimal]) -> Ints:
    """The nearest whole ns of each time, and -1 for what is negative, absurd or no number."""
    if len(microseconds) and isinstance(microseconds[0], Decimal):
        exact = (Decimal(time) for time in microseconds)
        return np.array(
            [round(t * 1000) if t.is_finite() and 0 <= t < _MAX_US else -1 for t in exact],
            np.int64,
        )
    times = np.frombuffer(struct.pack(f"{len(microseconds)}d", *microseconds))  # quicker than numpy
    times = np.where((times >= 0) & (times < _MAX_US), times, -0.001)
    # The fraction is scaled apart, since the product would have more digits than a float holds.
    whole = np.floor(times)
    result: Ints = whole.astype(np.int64) * 1000 + np.rint((times - whole) * 1000).astype(np.int64)
    return result


def pair_spans(lane: Ints, time: Ints, begins: Mask) -> Ints:
    """For `B` and `E` events in file order, each begin's duration; -1 for the rest.

    They nest within a lane. File order is believed if it pairs all of them soundly; else time.
    """

    def paired(order: list[int]) -> Ints:
        duration = np.full(len(time), -1)
        open_spans: dict[int, list[int]] = defaultdict(list)
        for event in order:
            stack = open_spans[lane[event]]
            if begins[event]:
                stack.append(event)
            elif stack:
                begin = stack.pop()
                duration[begin] = time[event] - time[begin]
        return duration

    as_written = paired(list(range(len(time))))
    if (as_written[begins] >= 0).all():
        return as_written
    return paired(np.argsort(time, kind="stable").tolist())
