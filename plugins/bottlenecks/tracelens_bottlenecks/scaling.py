"""From the selectors of `--scale` to a prediction."""

import difflib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tracelens_bottlenecks.critical_path import stretches
from tracelens_bottlenecks.host import Host
from tracelens_bottlenecks.replay import Replay
from tracelens_core import InputError, Kind, NotApplicable, Report, Role, intervals, suggestion
from tracelens_core.arrays import Floats, Mask
from tracelens_core.engine.selection import held_by

_HOST = "host:"


class Match(NamedTuple):
    """What a selector took in. `where` is GPU or host, and nested calls count once."""

    selector: str
    factor: float
    where: str
    calls: int
    time_us: float


class Prediction(NamedTuple):
    baseline_us: float
    predicted_us: float
    speedup: float | None
    matched: list[Match]
    error_pct: float  # of an unchanged replay


def predicted(
    report: Report,
    scales: Sequence[tuple[str, float]],
    fixes: Sequence[int],
    device: Floats | None = None,
) -> Prediction:
    """For the steady part. Where several selectors take in one event, their factors multiply, and
    so does its factor in `device`, which stands for another GPU.
    """
    report = report.steady
    try:
        replay = report.cached(Replay)
    except NotApplicable as reason:
        raise InputError(f"{report.name}: cannot be replayed, because {reason}") from reason
    report.cached(stretches)  # for its warning of what no replay can explain
    factors, matched = factors_of(report, scales)
    if device is not None:
        factors *= device
    causes, unblocked = _make(report, fixes, factors)
    length = report.predict(factors, causes=causes, unblocked=unblocked)
    error_pct = replay.error_pct
    if length is None:  # the plugin that was asked has failed, and is named on the way out
        length = replay.predict(factors)
    return Prediction(
        replay.recorded_us,
        length,
        replay.recorded_us / length if length else None,
        matched,
        error_pct,
    )


def _make(
    report: Report, fixes: Sequence[int], factors: Floats
) -> tuple[dict[str, float], Mask | None]:
    """Multiply `factors` by those of the fixes' likely case, and give the rest of their change."""
    causes: dict[str, float] = {}
    unblocked = np.zeros(len(factors), bool)
    for number in dict.fromkeys(fixes):
        found = report._evidence(f"fix:{number}")
        if found is None:
            raise InputError(
                f"{report.name}: there is no fix {number}. The table findings lists them."
            )
        if found.change is None:
            raise InputError(
                f"{report.name}: fix {number} only says where to look, so it cannot be replayed."
            )
        own_factors, own_causes, own_calls = found.change()
        factors *= own_factors
        unblocked |= own_calls
        causes |= {code: causes.get(code, 1) * left for code, left in own_causes.items()}
    return causes, unblocked if unblocked.any() else None


def factors_of(report: Report, scales: Sequence[tuple[str, float]]) -> tuple[Floats, list[Match]]:
    factors, matched = np.ones(len(report.trace)), []
    for selector, factor in scales:
        chosen = _selected(report, selector)
        factors[chosen] *= factor
        matched.append(Match(selector, factor, *_extent(report, chosen & report.within)))
    return factors, matched


def _extent(report: Report, chosen: Mask) -> tuple[str, int, float]:
    trace = report.trace
    if (chosen & trace.on_device).any():
        return "GPU", int(chosen.sum()), float(trace.duration[chosen].sum() / 1e3)
    tops = np.flatnonzero(report.tree.outermost(chosen))
    # An annotation holds its ops by time, and not in the tree.
    start, end = report.cached(Host.of).axis.place(
        trace.thread[tops], np.stack([trace.start[tops], trace.end[tops]])
    )
    order = np.lexsort((-end, start))
    is_outer = end[order] > np.append([-1], np.maximum.accumulate(end[order])[:-1])
    return "host", int(is_outer.sum()), intervals.union_length(start, end) / 1e3


def _selected(report: Report, selector: str) -> Mask:
    trace, events = report.trace, report.work.all_events
    if selector.startswith(_HOST):
        name = selector.removeprefix(_HOST)
        if not (named := trace.named(name.__eq__) & ~trace.on_device).any():
            names = trace.names[np.unique(trace.name[~trace.on_device])].tolist()
            raise InputError(
                f"{report.name}: nothing on the host is called {name!r}. {suggestion(name, names)}"
            )
        return held_by(trace, report.tree, named) & ~trace.on_device
    if selector in ("gpu", "host"):
        return trace.on_device if selector == "gpu" else ~trace.on_device
    is_communication = events["role"] == Role.COMMUNICATION
    categories = events["category"][~is_communication]
    chosen = np.zeros(len(trace), bool)
    if selector == "communication":
        chosen[events.index[is_communication]] = True
    elif (categories == selector).any():
        chosen[categories.index[categories == selector]] = True
    elif (named := trace.named(selector.__eq__)).any():
        chosen = held_by(trace, report.tree, named)
        # What launches nothing, such as a data loader, can only be made faster on the host.
        if (chosen & trace.on_device).any():
            chosen &= trace.on_device
    else:
        ops = trace.names[np.unique(trace.name[trace.kind == Kind.OP])].tolist()
        known = {"gpu", "host", "communication", *categories.unique()}
        hint = suggestion(selector, [*known, *difflib.get_close_matches(selector, ops, n=1)])
        raise InputError(f"{report.name}: nothing in it is called {selector!r}. {hint}")
    return chosen
