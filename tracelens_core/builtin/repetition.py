"""Steps from the repetition of the GPU's work, where nothing marks them.

A model's layers repeat too, and must not be taken for steps. Rounds are iterations if nothing but
they run, or if each holds a repetition of its own and exchanges data with the host.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from tracelens_core import Kind, StepMarks, Trace, Tree
from tracelens_core.arrays import Ints, Mask, gather, sort_order
from tracelens_core.model.names import copy_direction

# A few kernels in a row mark a place in an iteration, even if each of them runs many times in it.
_CONTEXT = 4
_MIN_ROUNDS = 3
# Rounds are alike if their numbers of kernels differ by no more than this share.
_ALIKE = 0.05
_MIN_REGULAR, _MIN_COVERED, _MIN_COVERED_BY_TWO = 0.7, 0.5, 0.9


class _Loop(NamedTuple):
    """Round i holds the kernels from `first[i]` to `first[i + 1]`; usually `size` of them."""

    first: Ints
    size: int


def by_repetition(trace: Trace, tree: Tree) -> StepMarks | None:
    kernels = _main_kernels(trace)
    if len(kernels) < _MIN_ROUNDS:
        return None
    launch = tree.launches(trace, kernels)
    # What a round cannot begin inside: one op, one graph replay or one call of a module.
    is_unit = (trace.kind == Kind.RUNTIME) | ((trace.kind == Kind.OP) & _is_operator(trace))
    unit = tree.nearest(tree.outermost(is_unit))[kernels]
    call = np.where(unit >= 0, unit, kernels)
    begins = trace.start[call]
    is_boundary = np.append(True, np.diff(call) != 0)
    if isinstance(module := trace.labels.get("module"), pd.Categorical):
        model = tree.nearest(tree.outermost(module.codes >= 0))[kernels]
        is_boundary[1:] &= (model[1:] != model[:-1]) | (model[1:] < 0)
    ends = trace.start[kernels] + trace.duration[kernels]
    busy_until = np.where(launch >= 0, begins + trace.duration[call], ends)
    pause = np.where(is_boundary, begins - np.append(begins[0], busy_until[:-1]), -1)

    names = trace.name[kernels].astype(np.int64)
    if (anchors := _outermost_repeat(names)) is None:
        return None
    loop = _phased(names, anchors, pause)
    first, last = loop.first[:-1], loop.first[1:] - 1
    if is_boundary[first].mean() < _MIN_REGULAR or not _are_iterations(trace, kernels, loop):
        return None
    # The host prepares a step, by loading data for one, after the last one's work has ended.
    start = np.minimum(begins[first], np.append(begins[first[0]], ends[last[:-1]]))
    lead = int(np.median((begins[first] - start)[1:]))
    earliest = ends[first[0] - 1] if first[0] else trace.window[0]
    start[0] = max(start[0] - lead, min(earliest, start[0]))
    start = np.maximum.accumulate(start)
    end = np.append(start[1:], max(busy_until[last[-1]], start[-1]))
    stop = begins[loop.first[-1]] if loop.first[-1] < len(kernels) else None
    return StepMarks("repetition", start, end, stop=None if stop is None else int(stop))


def _is_operator(trace: Trace) -> Mask:
    """A marker range is an op too, and may hold the whole loop."""
    return trace.named(lambda name: "::" in name)


def _main_kernels(trace: Trace) -> Ints:
    """Those of the stream that has most, in order. Across streams, order changes by chance."""
    rows = np.flatnonzero(trace.kind == Kind.KERNEL)
    if not len(rows):
        return rows
    lane = pd.factorize((trace.stream[rows] << 16) + trace.device[rows])[0]
    main: Ints = rows[lane == np.bincount(lane).argmax()]
    return main[sort_order(trace.start[main])]


def _outermost_repeat(names: Ints) -> Ints | None:
    """The places of what recurs regularly over most of the sequence, at the longest distance."""
    found = (places for context in (1, _CONTEXT) for places in _regular(names, context))
    return max(found, key=lambda places: np.median(np.diff(places)), default=None)


def _regular(names: Ints, context: int) -> Iterator[Ints]:
    count = len(names) - context + 1
    if count < 2:
        return
    token = np.zeros(count, np.int64)
    for shift in range(context):
        token = pd.factorize(token * (names.max() + 1) + names[shift : shift + count])[0]
    order = sort_order(token)
    follows = np.diff(token[order]) == 0
    gaps = pd.DataFrame({"token": token[order][1:][follows], "gap": np.diff(order)[follows]})
    usual = gaps.groupby("token")["gap"].transform("median")
    gaps = gaps.assign(usual=usual, alike=(gaps["gap"] - usual).abs() <= _ALIKE * usual)
    by_token = gaps.groupby("token").agg(
        usual=("usual", "first"), alike=("alike", "sum"), gaps=("alike", "size")
    )
    covered = (by_token["alike"] + 1) * by_token["usual"] / len(names)
    least = np.where(by_token["gaps"] + 1 >= _MIN_ROUNDS, _MIN_COVERED, _MIN_COVERED_BY_TWO)
    # Two rounds that are longer than the sequence are a first and a last layer, and no loop.
    fits = (covered >= least) & ((by_token["gaps"] > 1) | (covered <= 1))
    fits &= by_token["alike"] >= _MIN_REGULAR * by_token["gaps"]
    for number in by_token[fits].nlargest(_MIN_ROUNDS, "usual").index:
        places = np.flatnonzero(token == number)
        if _same_kernels(names, places):
            yield places


def _same_kernels(names: Ints, places: Ints) -> bool:
    """Whether the last two rounds run the same kernels, as equal distances do not prove."""
    size = int(places[-1] - places[-2])
    before = places[-3] if len(places) > 2 else None
    one, other = (
        (names[before : places[-2]], names[places[-2] : places[-1]])
        if before is not None
        else (names[:size], names[-size:])
    )
    counts = [np.bincount(some, minlength=names.max() + 1) for some in (one, other)]
    return bool(np.minimum(*counts).sum() >= _MIN_REGULAR * size)


def _phased(names: Ints, anchors: Ints, pause: Ints) -> _Loop:
    """Where rounds begin: after the host's longest pause, unless that costs a whole round."""
    gaps = np.diff(anchors)
    size = int(np.median(gaps))
    regular = np.flatnonzero(2 * gaps > size)
    anchors = anchors[regular[0] : regular[-1] + 2]
    # How far the loop reaches before the first anchor, and after the last.
    before = _shared(names[: anchors[0]][::-1], names[: anchors[1]][::-1], size - 1)
    after = _shared(names[anchors[-1] :], names[anchors[-2] :], size)
    back = np.arange(size)
    pauses = np.median(gather(pause, (anchors[1:, None] - back).clip(-1)), axis=0)
    rounds = (back <= before).astype(int) + (size - back <= after)
    offset = int(np.lexsort((pauses, rounds, pauses >= 0))[-1])
    first = np.append(anchors, anchors[-1] + size) - offset
    return _Loop(first[int(offset > before) : len(first) - (size - offset > after)], size)


def _shared(one: Ints, other: Ints, most: int) -> int:
    """How many items two sequences begin with alike."""
    most = min(most, len(one), len(other))
    return int(np.append(one[:most] != other[:most], True).argmax())


def _are_iterations(trace: Trace, kernels: Ints, loop: _Loop) -> bool:
    first, rounds = loop.first, len(loop.first) - 1
    if rounds < 2:
        return False
    names, start = trace.name[kernels], trace.start[kernels]
    unit = names[first[-2] : first[-1]]
    # A model's layers follow its embedding and lead to its head, with no pause.
    foreign = ~np.isin(names, unit)
    pause = start - np.append(start[0], (start + trace.duration[kernels])[:-1])
    usual = np.median(np.diff(start[first[:-1]]))
    before, after = np.flatnonzero(foreign[: first[0]]), np.flatnonzero(foreign[first[-1] :])
    begins_alone = not len(before) or pause[before[-1] + 1 : first[0] + 1].max() > usual
    ends_alone = not len(after) or pause[first[-1] : first[-1] + after[0] + 1].max() > usual
    # An iteration takes its input from the host, or gives it a result. Few layers do.
    copies = np.flatnonzero(trace.kind == Kind.MEMCPY)
    moved = trace.start[copies[trace.named(copy_direction, copies)]]
    exchanges = np.histogram(moved, start[first[:-1]])[0].all()
    if _has_layers(unit):
        return bool(ends_alone or exchanges)
    replays = np.histogram(trace.start[trace.graph_launches], start[first[:-1]])[0].all()
    is_telling = rounds >= _MIN_ROUNDS or len(np.unique(unit)) > 2 * _CONTEXT
    return bool(
        is_telling and ends_alone and (begins_alone or exchanges or replays or rounds < _MIN_ROUNDS)
    )


def _has_layers(unit: Ints) -> bool:
    """Whether most of a round repeats within it, more often than a layer's own parts do."""
    repeats = pd.Series(unit).groupby([unit, np.roll(unit, 1), np.roll(unit, 2)]).transform("size")
    return bool(len(np.unique(unit)) > _CONTEXT and (repeats > _MIN_ROUNDS).mean() > 0.5)
