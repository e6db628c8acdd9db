"""What the names of runtime calls tell, on any vendor's runtime."""

import re
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np

from tracelens_core import Kind, Report, Trace
from tracelens_core.arrays import Ints, Mask, gather
from tracelens_core.engine.syncs import framework_syncs
from tracelens_core.model import activities
from tracelens_core.model.names import copy_direction, is_pageable
from tracelens_core.model.vocabulary import CopyDirection

# Rounded clocks may put two moments this far out of order.
ROUNDING_NS = 2_000


class Sync(IntEnum):
    """What a call makes its thread wait for."""

    NONE = 0
    DEVICE = 1
    STREAM = 2
    EVENT = 3


_SYNCS = {
    Sync.DEVICE: activities.DEVICE_SYNC,
    Sync.STREAM: activities.STREAM_SYNC,
    Sync.EVENT: activities.EVENT_SYNC,
}
_STREAM_WAIT = re.compile(r"StreamWaitEvent")
_EVENT_RECORD = re.compile(r"EventRecord|RecordEvent")


class CallKinds(NamedTuple):
    """Columns over the trace's rows. Of calls that nest, only the outermost is marked."""

    is_call: Mask
    sync: Ints
    frees: Mask  # these wait for the device too, unless there is nothing to free
    is_stream_wait: Mask

    @classmethod
    def of(cls, report: Report) -> Self:
        trace, tree = report.trace, report.tree
        is_runtime = (trace.kind == Kind.RUNTIME) & (trace.thread >= 0)
        is_call, runtime = tree.outermost(is_runtime), np.flatnonzero(is_runtime)
        frees = is_call & named_among(trace, runtime, activities.FREE.search)
        sync = np.zeros(len(trace), np.int8)
        sync[frees] = Sync.DEVICE
        for kind, pattern in _SYNCS.items():
            sync[runtime[trace.named(pattern.search, runtime)]] = kind
        sync[~tree.outermost(sync != Sync.NONE)] = Sync.NONE
        sync[framework_syncs(trace, tree)] = Sync.EVENT
        return cls(is_call, sync, frees, is_call & named_among(trace, runtime, _STREAM_WAIT.search))


def named_among(trace: Trace, rows: Ints, test: Callable[[str], object]) -> Mask:
    """Marks those of the rows whose names pass a test."""
    marked = np.zeros(len(trace), bool)
    marked[rows] = trace.named(test, rows)
    return marked


def made_at(trace: Trace, calls: Ints) -> Ints:
    """A moment just inside each call: the call before has ended by then, whatever the rounding."""
    into = np.minimum(gather(trace.duration, calls, 0) // 2, ROUNDING_NS)
    moment: Ints = gather(trace.start, calls) + into
    return moment


def last_recorded(trace: Trace, calls: Ints) -> Ints:
    """The latest moment that an event awaited by each call can stand for: that of the last
    recording of any event before it. Where none is in the trace, the call's own.
    """
    records = np.flatnonzero(trace.kind == Kind.RUNTIME)
    records = records[trace.named(_EVENT_RECORD.search, records)]
    recorded, called = np.sort(made_at(trace, records)), made_at(trace, calls)
    last = np.searchsorted(recorded, called) - 1
    return np.where(last >= 0, gather(recorded, last), called)


def is_synchronous_copy(trace: Trace, copy: Ints, call: Ints) -> Mask:
    """Whether names say that the call may not return before its copy has run."""
    by_call = trace.named(activities.SYNCHRONOUS_COPY.search, call)
    result: Mask = by_call | (is_to_host(trace, copy) & trace.named(is_pageable, copy))
    return result


def is_to_host(trace: Trace, copy: Ints) -> Mask:
    return trace.named(lambda name: copy_direction(name) == CopyDirection.DEVICE_TO_HOST, copy)
