"""The events behind a fix, and the assumptions behind its gain. Both follow from its Change."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple, Self

import attrs
import numpy as np

from tracelens_advisor import wording
from tracelens_advisor.advice import Advice
from tracelens_advisor.change import HIGH, LIKELY, LOW, Change
from tracelens_advisor.finding import HEURISTIC, Finding
from tracelens_advisor.rules.idle import UNEXPLAINED_CAUSES
from tracelens_core import Report
from tracelens_core.arrays import Floats, Ints, Mask
from tracelens_core.engine.shared_tables import REPLAY_ERROR
from tracelens_core.model.evidence import Evidence
from tracelens_core.text import format_time

_LEVELS = (LOW, LIKELY, HIGH)


class _Touched(NamedTuple):
    """The rows that a change scales or unblocks, without host events inside another of them."""

    rows: Ints
    factors: Floats  # for each level and row
    unblocked: list[int]  # how many calls, at each level

    @classmethod
    def of(cls, report: Report, change: Change) -> Self:
        parts = [rows for rows, _ in (*change.scaled, *change.unblocked)]
        rows = np.unique(np.concatenate([np.empty(0, np.int64), *parts]))
        factors, freed = (
            np.ones((len(_LEVELS), len(rows))),
            np.zeros((len(_LEVELS), len(rows)), bool),
        )
        for level in _LEVELS:
            for own, left in change.scaled:
                factors[level, np.searchsorted(rows, own)] *= left[level]
            for calls, least in change.unblocked:
                freed[level, np.searchsorted(rows, calls)] |= level >= least
        on_host = ~report.trace.on_device[rows]
        kept = (factors != 1).any(axis=0) | freed[HIGH]
        reached = np.maximum.accumulate(np.append([0], report.tree.stop[rows] * (kept & on_host)))
        kept &= ~on_host | (rows >= reached[:-1])
        return cls(rows[kept], factors[:, kept], freed.sum(axis=1).tolist())


def of_fix(report: Report, number: int) -> Evidence | None:
    fixes = [one for _, one in report.cached(Advice).ranked]
    if not 1 <= number <= len(fixes):
        return None
    fix = fixes[number - 1]
    if fix.shown_by or fix.change is None:
        return fix.shown_by or report._evidence(f"idle:{','.join(UNEXPLAINED_CAUSES)}")
    touched = _Touched.of(report, fix.change)
    needed = (n for n, one in enumerate(fixes, 1) if one.fix_code == fix.needs)
    return attrs.evolve(
        _events(report, fix.change, touched),
        assumptions=list(_assumptions(report, fix, fix.change, touched)),
        change=partial(fix.change.at, report, LIKELY) if fix.gain else None,
        after=next(needed, None),
    )


def _events(report: Report, change: Change, touched: _Touched) -> Evidence:
    codes = [code for code, left in change.causes if min(left) < 1]
    if codes and (found := report._evidence(f"idle:{','.join(codes)}")):
        return found
    trace = report.trace
    on_device, on_host = (
        touched.rows[trace.on_device[touched.rows] == is_gpu] for is_gpu in (True, False)
    )
    # A host event holds its kernels or waits for them, so the two times do not add up.
    is_gpus = trace.duration[on_device].sum() >= trace.duration[on_host].sum()
    rows = on_device if is_gpus else on_host
    # Without what lies before the window: a wait for earlier work, which is left out.
    start, end = (
        time.clip(*trace.window)
        for time in (trace.start[rows], trace.start[rows] + trace.duration[rows])
    )
    return Evidence(
        rows[end > start], (end - start)[end > start], "GPU time" if is_gpus else "host time"
    )


def _assumptions(report: Report, fix: Finding, change: Change, touched: _Touched) -> Iterator[str]:
    on_device = report.trace.on_device[touched.rows]
    yield from _scaled(report, touched, on_device, "GPU event")
    yield from _scaled(report, touched, ~on_device, "host call")
    for code, left in change.causes:
        if set(left) != {1}:
            yield f"The host's time in {code.replace('_', ' ')} becomes {wording.levels(left)}."
    low, likely, _ = touched.unblocked
    if likely:
        yield (
            f"The host no longer waits for the GPU in {wording.counted(likely, 'call')}"
            f"{f' ({low:,} if it goes badly)' * (low != likely)}."
        )
    if fix.estimate == HEURISTIC:
        yield "No roofline is known for this work, so those shares are a guess."
    if fix.gain:
        yield (
            "The steady part is replayed with that change, and all else as it was. The range has a "
            f"margin for the replay's own error, of up to {REPLAY_ERROR:.1%} of the time."
        )


def _scaled(report: Report, touched: _Touched, chosen: Mask, noun: str) -> Iterator[str]:
    if total := (time := report.trace.duration[touched.rows[chosen]]).sum():
        left = touched.factors[:, chosen] @ time / total
        what = f"time of {wording.counted(len(time), noun)}, {format_time(total / 1e3)},"
        if (left == 1).all():
            return
        if left[LOW] == left[LIKELY] == 1:
            yield f"Only at best, the {what} becomes {left[HIGH]:.0%} of what it is."
        else:
            yield f"The {what} becomes {wording.levels(left)}."
