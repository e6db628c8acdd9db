"""`--steps`, `--range` and `--within`: reading them, and finding what they name in a trace."""

from __future__ import annotations

import re
from decimal import Decimal
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from tracelens_core import intervals
from tracelens_core.arrays import Ints, Mask, gather
from tracelens_core.base.errors import InputError, suggestion
from tracelens_core.base.options import RunOptions
from tracelens_core.engine.cropping import FAR, Subject, keep_steps, keep_time
from tracelens_core.intervals import Intervals
from tracelens_core.model.kinds import Kind
from tracelens_core.model.names import module_class
from tracelens_core.model.trace import Trace
from tracelens_core.model.tree import Tree
from tracelens_core.text import format_time, listing

_NUMBERS = re.compile(r"(\d{1,18})(?:\s*[-–]\s*(\d{1,18}))?")
_TIME = re.compile(r"(\d{1,15}\.?\d*|\.\d+)\s*(ns|us|µs|μs|ms|s)", re.IGNORECASE)
_NS = {"ns": 1, "us": 10**3, "µs": 10**3, "μs": 10**3, "ms": 10**6, "s": 10**9}


class NothingSelected(InputError):
    """The selection is well formed, but this trace has none of it."""


class Selection(NamedTuple):
    steps: tuple[range, ...]
    time: tuple[int, int] | None  # ns from the window's start
    within: str | None

    @classmethod
    def of(cls, options: RunOptions) -> Self:
        time = None if options.range is None else _time_range(options.range)
        return cls(tuple(map(_step_range, options.steps)), time, options.within)

    def applied(self, whole: Subject, name: str) -> tuple[Subject, Mask | None]:
        """The part that is selected; and with `within`, the rows that time is attributed to."""
        # Before the cropping, which may take away the forward op of some backward work.
        inside = (
            None if self.within is None else _within(whole.trace, whole.tree, self.within, name)
        )
        part = whole
        if self.time:
            part = _in_range(part, self.time, name)
        if self.steps:
            chosen = _chosen(whole.steps.number, self.steps, whole.trace, name)
            chosen = np.isin(part.steps.number, whole.steps.number[chosen])
            if not chosen.any():
                raise NothingSelected(
                    f"{name}: none of those steps is in that range. It holds {_steps_in(part)}."
                )
            part = part if chosen.all() else keep_steps(part, chosen)
        if inside is not None and part is not whole:
            inside = inside[whole.trace.rows_of(part.trace.uid)]
            if not inside.any():
                raise NothingSelected(f"{name}: {self.within!r} does not run in the selected time.")
        return part, inside


def described(options: RunOptions) -> str:
    """What was selected, for a heading; "" if nothing was."""
    parts = []
    if options.steps:
        is_one = len(options.steps) == 1 and options.steps[0].isdecimal()
        parts.append(f"{'step' if is_one else 'steps'} {','.join(options.steps)}")
    parts += [f"range {options.range}"] * (options.range is not None)
    parts += [f"within {options.within}"] * (options.within is not None)
    return ", ".join(parts)


def spelt_as_ranges(numbers: Ints) -> str:
    """`0-3, 7` for 0, 1, 2, 3 and 7."""
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) != 1) + 1)
    return listing([f"{run[0]}-{run[-1]}" if len(run) > 1 else run[0] for run in runs])


def _step_range(text: str) -> range:
    match = _NUMBERS.fullmatch(text)
    if not match or not (numbers := range(int(match[1]), int(match[2] or match[1]) + 1)):
        raise InputError(f"--steps: {text!r} is not a step or a rising range. Write 3, or 3-5,8.")
    return numbers


def _time_range(text: str) -> tuple[int, int]:
    def time(part: str, blank: int) -> int | None:
        if match := _TIME.fullmatch(part.strip()):
            return min(round(Decimal(match[1]) * _NS[match[2].lower()]), FAR)
        return {"": blank, "0": 0}.get(part.strip())

    before, colon, after = text.partition(":")
    start, end = time(before, 0), time(after, FAR)
    if not colon or start is None or end is None or end <= start:
        raise InputError(
            f"--range: {text!r} is not START:END with a later end. Write 100ms:300ms, :2s or "
            "500us:, with the units ns, us, ms or s."
        )
    return start, end


def _in_range(whole: Subject, time: tuple[int, int], name: str) -> Subject:
    (first, last), (start, end) = whole.trace.window, time
    if start >= last - first:
        length = format_time((last - first) / 1e3)
        raise NothingSelected(f"{name}: the range begins after the window, which lasts {length}.")
    # At an end of the window, the host's events beyond it stay too.
    edges = np.array([[first + start if start else -FAR], [first + end]])
    edges[1, edges[1] >= last] = FAR
    return whole if (abs(edges) == FAR).all() else keep_time(whole, Intervals(*edges))


def _steps_in(subject: Subject) -> str:
    return f"steps {spelt_as_ranges(subject.steps.number)}" if len(subject.steps) else "no step"


def _chosen(number: Ints, wanted: tuple[range, ...], trace: Trace, name: str) -> Mask:
    if not len(number):
        raise NothingSelected(f"{name}: {trace.lacks('steps')} --range selects by time.")
    chosen = np.zeros(len(number), bool)
    for span in wanted:
        if not (matches := (number >= span.start) & (number < span.stop)).any():
            asked = f"step {span[0]}" if len(span) == 1 else f"step from {span[0]} to {span[-1]}"
            raise NothingSelected(
                f"{name}: there is no {asked}. Its steps are {spelt_as_ranges(number)}."
            )
        chosen |= matches
    return chosen


def _within(trace: Trace, tree: Tree, wanted: str, name: str) -> Mask:
    module = trace.labels.get("module")
    paths = list(module.categories) if isinstance(module, pd.Categorical) else []
    fitting = np.array([_names_module(wanted, path) for path in paths], bool)
    if isinstance(module, pd.Categorical) and fitting.any():
        inside: Mask = gather(fitting, module.codes, False)  # the label covers backward work
        return inside
    if (named := ~trace.on_device & trace.named(wanted.__eq__)).any():
        return _with_backward(trace, tree, named)
    classes = {part for path in paths for part in module_class(path).split("/")}
    is_range = (trace.kind == Kind.ANNOTATION) | ((trace.kind == Kind.OP) & (tree.parent < 0))
    ranges = {text for text in trace.names[np.unique(trace.name[is_range])] if "::" not in text}
    hint = "" if paths else f" Modules need Python stacks. {trace.capture_hints.get('stacks', '')}"
    raise NothingSelected(
        f"{name}: no module or annotation is named {wanted!r}. "
        f"{suggestion(wanted, classes | ranges)}{hint}".strip()
    )


def _names_module(wanted: str, path: str) -> bool:
    """Whether it is a part of the path, with each module given by its name or by its class."""
    asked, parts = wanted.removeprefix("nn.Module: ").strip("/").split("/"), path.split("/")
    return any(
        all(one in (part, module_class(part)) for one, part in zip(asked, parts[at:], strict=False))
        for at in range(len(parts) - len(asked) + 1)
    )


def held_by(trace: Trace, tree: Tree, marked: Mask) -> Mask:
    """These events and all below them. Steps and annotations hold their thread's by time."""
    held = marked.copy()
    spans = np.flatnonzero(marked & (trace.kind < Kind.FRAME))
    for thread in np.unique(trace.thread[spans]).tolist():
        rows = np.flatnonzero((trace.thread == thread) & ~trace.on_device)
        held[rows] |= _during(trace, spans[trace.thread[spans] == thread], rows)
    inside: Mask = tree.nearest(held) >= 0
    return inside


def _during(trace: Trace, spans: Ints, rows: Ints) -> Mask:
    merged = intervals.merge(trace.start[spans], trace.start[spans] + trace.duration[spans])
    start, length = trace.start[rows], np.maximum(trace.duration[rows], 1)
    # Rounding may end an op a little after the annotation around it.
    during: Mask = intervals.covered(merged, start, start + length) >= np.maximum(length - 1000, 1)
    return during


def _with_backward(trace: Trace, tree: Tree, named: Mask) -> Mask:
    """Backward work belongs to its forward op, and to the code that called backward()."""
    inside = held_by(trace, tree, named)
    if "is_backward" not in trace.labels:
        return inside
    is_backward = np.asarray(trace.labels["is_backward"])
    roots = np.flatnonzero(tree.outermost(is_backward))
    marked = inside.copy()
    marked[roots] |= _during(trace, np.flatnonzero(named & ~is_backward), roots)
    if "forward_uid" in trace.labels:
        uids = np.asarray(trace.labels["forward_uid"])[roots]
        marked[roots] |= (uids >= 0) & gather(inside, trace.rows_of(uids), False)
    both: Mask = tree.nearest(marked) >= 0
    return both
