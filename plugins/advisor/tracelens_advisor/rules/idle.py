"""System findings about the host: what it does while the GPU has nothing to do."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import attrs
import numpy as np

from tracelens_advisor import evidence, remedies
from tracelens_advisor.change import LIKELY, Change, Left
from tracelens_advisor.columns import take
from tracelens_advisor.finding import Finding
from tracelens_advisor.remedies import Remedy
from tracelens_advisor.rules.system import is_worth_listing, system_finding
from tracelens_core import Kind, Report, RunOptions
from tracelens_core.arrays import Columns, totals_by
from tracelens_core.model import activities
from tracelens_core.model.vocabulary import IdleCause, Recurrence
from tracelens_core.text import short_frame

UNEXPLAINED, INPUT = "idle", "input_preparation"
UNEXPLAINED_CAUSES = (IdleCause.UNKNOWN, IdleCause.DRIVER_CALL)
# Any step has some host time that a rework could remove.
MIN_HOST_GAIN_PCT = 3
_NO_WORKERS = re.compile("_SingleProcessDataLoaderIter")
_WORKERS = re.compile("_MultiProcessingDataLoaderIter")
_EMPTY_CACHE = re.compile("empty_cache|emptyCache")
# Workers leave the handing over of a batch, and take cache and memory bandwidth from the trainer.
_LEFT_BY_WORKERS: Left = (0.2, 0.05, 0)
_BESIDE_WORKERS: Left = (1.08, 1.02, 1)
_LEFT_BY_PREFETCH: Left = (0.5, 0.1, 0)
# How much faster twice the workers deliver, if cores are short, and as is likely.
_WITH_MORE_WORKERS = (1.1, 1.6, math.inf)


class _Rule(NamedTuple):
    code: str
    title: str
    reason: str
    remedy: Remedy
    left: Left


RULES = {
    IdleCause.GARBAGE_COLLECTION: _Rule(
        "garbage_collection",
        "Garbage collection",
        "A full collection visits every Python object, and launches nothing meanwhile.",
        remedies.COLLECT_LESS,
        (0.3, 0.03, 0),
    ),
    IdleCause.ALLOCATION: _Rule(
        "allocation",
        "Memory is freed and allocated again",
        "The driver's allocation calls are slow, and frees wait for the device.",
        remedies.STEADY_MEMORY,
        (0.6, 0.15, 0),
    ),
    IdleCause.COMPILATION: _Rule(
        "compilation",
        "Recompilation",
        "Kernels are compiled, tuned or loaded after the warm-up.",
        remedies.STOP_RECOMPILING,
        (0.4, 0.05, 0),
    ),
    IdleCause.CHECKPOINT: _Rule(
        "checkpoint",
        "Saving checkpoints",
        "The loop stands still while the state is written.",
        remedies.SAVE_ASIDE,
        (0.6, 0.25, 0.05),
    ),
    IdleCause.STALL: _Rule(
        "stall",
        "One long call",
        "The host stays in it for far longer than a call takes to dispatch.",
        remedies.EXPLAIN_STALL,
        (1, 0.5, 0),
    ),
    IdleCause.HOST_CODE: _Rule(
        "host_code",
        "Host code that launches nothing",
        "The host runs 2 ms or more of its own code between two launches.",
        remedies.LESS_HOST_CODE,
        (0.9, 0.5, 0),
    ),
}


def _idle_attribution(report: Report) -> Columns:
    return {str(name): column.to_numpy() for name, column in report["idle_attribution"].items()}


class Gaps(NamedTuple):
    """The rows of idle_attribution that have some causes, and their time per device."""

    table: Columns
    time_us: float

    @classmethod
    def of(cls, report: Report, *causes: IdleCause) -> "Gaps":
        table = report.cached(_idle_attribution)
        table = take(table, np.isin(table["cause_code"], [cause.value for cause in causes]))
        return cls(table, table["idle_us"].sum() / len(report.work.timelines))

    def largest(self, *columns: str) -> str | None:
        """From the first of these columns that has a value."""
        time = self.table["idle_us"]
        places = (p for name in columns for p in totals_by(self.table[name], time))
        return next(places, None)

    def place(self, *columns: str) -> str | None:
        return (found := self.largest(*columns)) and short_frame(found)

    def words(self, report: Report) -> str:
        return f"The GPU is idle during it for {evidence.time_each(report, self.time_us)}."


def findings(report: Report) -> Iterator[Finding]:
    if "idle_attribution" not in report:
        return
    found = [_by_rule(report, cause, rule) for cause, rule in RULES.items()]
    for one in (_input(report), *found):
        if one and is_worth_listing(report, one := one.rated(report), MIN_HOST_GAIN_PCT):
            yield _doubted(report, one)


def _by_rule(report: Report, cause: IdleCause, rule: _Rule) -> Finding | None:
    if not (gaps := Gaps.of(report, cause)).time_us:
        return None
    remedy, change = rule.remedy, Change(causes=((cause, rule.left),))
    if cause == IdleCause.ALLOCATION:
        frees = evidence.named(report, activities.FREE.search, Kind.RUNTIME)
        if len(evidence.named(report, _EMPTY_CACHE.search, Kind.FRAME, Kind.ANNOTATION)):
            remedy, change = remedies.KEEP_CACHE, Change(causes=((cause, (0.2, 0.02, 0)),))
        change = change._replace(unblocked=((frees, LIKELY),))
    elif cause == IdleCause.HOST_CODE and generates_tokens(report):
        remedy = remedies.SCHEDULE_AHEAD
    return system_finding(
        report,
        rule.code,
        rule.title,
        gaps.time_us,
        evidence=gaps.words(report),
        cause=rule.reason,
        remedy=remedy,
        change=change,
        place=gaps.place("frame", "within", "op"),
    )


def _input(report: Report) -> Finding | None:
    if not (gaps := Gaps.of(report, IdleCause.DATA_LOADING)).time_us:
        return None
    within = gaps.largest("within") or ""
    # A function of the user's says more than the line inside it does.
    is_own = ".py(" in within and "torch/utils/data" not in within
    is_loader = _NO_WORKERS.search(within) or _WORKERS.search(within)
    place = gaps.place("within") if is_own else gaps.place("frame", *["within"] * (not is_loader))
    loader = Loader.of(report, gaps.time_us)
    return system_finding(
        report,
        INPUT,
        loader.title,
        gaps.time_us,
        evidence=gaps.words(report),
        cause="The next input is ready only after the GPU needs it.",
        remedy=loader.remedy,
        change=Change(
            causes=((IdleCause.DATA_LOADING, loader.left), (IdleCause.HOST_OVERHEAD, loader.beside))
        ),
        place=place,
    )


class Loader(NamedTuple):
    """How inputs are loaded. `left` is for that time, and `beside` for the host's other work."""

    title: str
    remedy: Remedy
    left: Left
    beside: Left = _BESIDE_WORKERS

    @classmethod
    def of(cls, report: Report, idle_us: float) -> "Loader":
        kinds, whole_us = (Kind.OP, Kind.ANNOTATION), evidence.window_us(report)
        own_us, waiting_us = (
            report.trace.duration[evidence.named(report, loader.search, *kinds)].sum() / 1e3
            for loader in (_NO_WORKERS, _WORKERS)
        )
        if waiting_us > own_us:
            # The workers set the pace, so the step shrinks as they deliver faster.
            low, likely, high = (
                max(1 - whole_us * (1 - 1 / k) / waiting_us, 0) for k in _WITH_MORE_WORKERS
            )
            return cls(
                "The data loader's workers cannot keep up",
                remedies.MORE_WORKERS,
                (low, likely, high),
            )
        busy_us = max(own_us, idle_us)
        workers = max(2 * math.ceil(busy_us / max(whole_us - busy_us, whole_us / 8)), 4)
        title, remedy, left = (
            ("The data loader has no workers", remedies.ADD_WORKERS, _LEFT_BY_WORKERS)
            if own_us
            else ("Slow data loading or preprocessing", remedies.PREPARE_AHEAD, _LEFT_BY_PREFETCH)
        )
        return cls(title, remedy._replace(pytorch=remedy.pytorch.format(workers=workers)), left)


def _doubted(report: Report, found: Finding) -> Finding:
    """A stall that may not come back may leave nothing to gain."""
    stalls = report["stalls"]
    doubtful_us = stalls["duration_us"][stalls["recurrence"] == Recurrence.MAY_RECUR].sum()
    if (
        found.gain is None
        or found.category == INPUT
        or not found.time_us / 2 < doubtful_us < 2 * found.time_us
    ):
        return found
    words = f"{found.evidence} The steps are too few to tell whether it recurs."
    return attrs.evolve(found, evidence=words, gain=found.gain._replace(low=0))


def generates_tokens(report: Report) -> bool:
    phases = report.get("inference_phases")
    return phases is not None and bool(phases["phase"].isin(["decode", "mixed"]).any())


def short_kernels(report: Report) -> tuple[str, tuple[tuple[str, str, bool], ...]]:
    """How many kernels are short: in words, and as measures."""
    durations = report.trace.duration[report.trace.kind == Kind.KERNEL]
    short_us = report.pipeline.options(RunOptions).short_kernel_us
    kernels, short = len(durations), int(np.sum(durations < short_us * 1e3))
    label = f"Kernels under {short_us:g} µs"
    measures = (("Kernels", f"{kernels}", False), (label, f"{short}", 2 * short > kernels))
    return f"{label}: {short:,} of {kernels:,}.", measures
