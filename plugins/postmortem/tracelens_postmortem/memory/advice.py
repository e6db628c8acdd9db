"""What is wrong with a device's memory: a failed request, growth, fragmentation, churn."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tracelens_core.text import format_bytes, short_frame
from tracelens_postmortem.memory import free_space
from tracelens_postmortem.memory.history import (
    ALLOC,
    MAP,
    SEGMENT_ALLOC,
    SEGMENT_FREE,
    UNMAP,
    History,
    Ints,
)

OUT_OF_MEMORY = "out of memory"
KINDS = (OUT_OF_MEMORY, "growth", "fragmentation", "churn")
# What is made on first use, such as the optimizer's state, rises once.
MIN_RISES = 2
_MAX_MARKS, _MAX_GROWING = 64, 3
# Less is the ordinary slack of segments, which come in 2 and 20 MiB.
_MIN_STRANDED_BYTES, _MIN_STRANDED_SHARE = 64 << 20, 0.1
_MIN_ROUNDS = 3
_EXPANDABLE = "Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True."
HOLD_LESS = (
    "Hold less at once: a smaller batch or activation checkpointing for activations, and sharding "
    "or lower precision for weights, gradients and optimizer state."
)


class Finding(NamedTuple):
    kind: str
    size_bytes: int
    frame: str | None
    evidence: str
    action: str


def findings(history: History, marks: Ints) -> list[Finding]:
    rules = (_failure(history), _growth(history, marks), _fragmentation(history), _churn(history))
    return [finding for found in rules for finding in found]


def _segment_for(size: int) -> int:
    """What the caching allocator asks of the device, by the defaults in AllocatorConfig.h."""
    mib = 1 << 20
    return 20 * mib if mib < size < 10 * mib else -(-size // (2 * mib)) * 2 * mib


def _failure(history: History) -> Iterator[Finding]:
    """The last, since a program may catch the earlier ones, as a search for a batch size does."""
    if not history.failures:
        return
    moment, size, device_free, site = history.failures[-1]
    free, reserved = free_space.at(history, moment), int(history.reserved[moment])
    segment = _segment_for(size)
    if size > reserved + device_free:
        why = f"it is more than all the {format_bytes(reserved + device_free)} open to PyTorch"
        action = "Check that tensor's shape, or compute it in chunks."
    elif segment <= device_free:
        why = "the device had room, so a limit on the process stopped it"
        action = "Check set_per_process_memory_fraction, and other processes on the GPU."
    elif size <= free.largest:
        why = "a free block was large enough, but was not open to this request"
        action = "Blocks serve only their own stream and pool. Check side streams, CUDA graphs "
        action += "and max_split_size_mb."
    elif size <= free.total or segment <= free.total + device_free:
        why = "of fragmentation: enough was free, but not in one piece"
        action = HOLD_LESS if history.is_expandable else _EXPANDABLE
    else:
        short = format_bytes(segment - free.total - device_free)
        why, action = (
            f"live tensors fill the device: even unfragmented, it lacks {short}",
            HOLD_LESS,
        )
    frame = history.sites[site].frame if site >= 0 else None
    place = f" at {short_frame(frame)}" if frame else ""
    count = len(history.failures)
    evidence = (
        f"A request for {format_bytes(size)}{place} failed, because {why}. "
        f"{format_bytes(history.live[moment])} was live, the device had "
        f"{format_bytes(device_free)} free, and the allocator {format_bytes(free.total)}, in "
        f"blocks of up to {format_bytes(free.largest)}."
    ) + f" It is the last of {count:,} failures." * (count > 1)
    if later := int((history.action[moment:] == ALLOC).sum()):
        evidence += f" The program caught it, and went on to make {later:,} more allocations."
    yield Finding(OUT_OF_MEMORY, size, frame, evidence, action)


def _growth(history: History, marks: Ints) -> Iterator[Finding]:
    """Lines that hold more at every step. Of a long history, evenly spaced steps are compared."""
    if len(marks) <= MIN_RISES:
        return
    stride = -(-len(marks) // _MAX_MARKS)
    marks, blocks = marks[::-stride][::-1], history.blocks
    frames, line = np.unique([site.frame for site in history.sites], return_inverse=True)
    known = blocks.site >= 0
    held = np.zeros((len(frames), len(marks) + 1), np.int64)
    for moments, sign in ((blocks.born, 1), (blocks.died, -1)):
        cells = line[blocks.site[known]], np.searchsorted(marks, moments[known])
        np.add.at(held, cells, sign * blocks.size[known])
    rises = np.diff(held.cumsum(axis=1)[:, :-1])
    # A late history lacks the owners of what is freed in it, so a full queue seems to grow.
    if history.live[marks[-1]] <= history.live[marks[1]]:
        return
    growing, steps = np.flatnonzero((rises > 0).all(axis=1)), stride * (len(marks) - 1)
    for row in sorted(growing, key=lambda row: -rises[row].sum())[:_MAX_GROWING]:
        total, frame = int(rises[row].sum()), str(frames[row])
        yield Finding(
            "growth",
            total // steps,
            frame,
            f"What {short_frame(frame)} allocates grows by {format_bytes(total / steps)} a step: "
            f"{format_bytes(total)} over {steps:,} steps.",
            "Unless it is a cache that should grow, find what keeps those tensors, such as a list "
            "of losses or outputs. Keep .item() or .detach().cpu() instead.",
        )


def _fragmentation(history: History) -> Iterator[Finding]:
    """Judged at the peak: at any other moment, free blocks are only waiting for their next use."""
    moment = int(history.live.argmax())
    free, reserved = free_space.at(history, moment), history.reserved[moment]
    if free.stranded >= max(_MIN_STRANDED_BYTES, _MIN_STRANDED_SHARE * reserved):
        evidence = (
            f"At the peak, {format_bytes(free.stranded)} of the {format_bytes(reserved)} reserved "
            "is free, but in segments that also hold live blocks."
        )
        yield Finding("fragmentation", free.stranded, None, evidence, _EXPANDABLE)


def _churn(history: History) -> Iterator[Finding]:
    rows = np.flatnonzero(np.isin(history.action, (SEGMENT_ALLOC, SEGMENT_FREE, MAP, UNMAP)))
    gives_back = np.isin(history.action[rows], (SEGMENT_FREE, UNMAP))
    if (rounds := int((gives_back[:-1] & ~gives_back[1:]).sum())) >= _MIN_ROUNDS:
        size = int(history.size[rows[gives_back]].sum())
        yield Finding(
            "churn",
            size,
            None,
            f"The allocator gave memory back to the driver and then took more {rounds:,} times, "
            f"{format_bytes(size)} in all. Each time waits for the GPU.",
            "Take torch.cuda.empty_cache() out of the loop. If there is none, the device is so "
            "full that requests succeed only on a retry, so lower the peak.",
        )
