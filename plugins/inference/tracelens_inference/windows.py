"""Steady state: the steps at full load, windows among them, and the events of a window."""

import itertools
import math
from collections.abc import Sequence

import attrs
import numpy as np

from tracelens_core import Diagnostics, Kind, NotApplicable, Pipeline, Trace, Tree, prune
from tracelens_core.arrays import Ints, Mask
from tracelens_inference import codes
from tracelens_inference.grammar import Batch
from tracelens_inference.options import InferenceOptions
from tracelens_inference.steps import ServerSteps, any_steps, device_events

MIXED, DECODE_ONLY, WITH_PREFILL = "mixed", "decode_only", "prefilldecode"

# A step is near the peak if it lacks at most this fraction of the peak's requests.
_NEAR_PEAK, _NEAR_PEAK_IN_SHORT_TRACES = 0.1, 0.2
# This many steps near the peak open a region, and as many away from it close it.
_PATIENCE = 6
_RAMP_STEPS = 4
_POSITIONS_PER_WINDOW = 10


def steady_regions(requests: Ints, length: int) -> list[range]:
    slack = _NEAR_PEAK if len(requests) >= length else _NEAR_PEAK_IN_SHORT_TRACES
    near = requests.max() - requests <= max(1, slack * requests.max())
    regions, opened, count = [], None, 0
    for step, is_near in enumerate(near.tolist()):
        if opened is None:
            count += is_near
            if count == _PATIENCE:
                opened = step + 1 - _PATIENCE
        elif not is_near:
            count -= 1
            if not count:
                regions.append(range(opened, step))
                opened = None
    return regions if opened is None else [*regions, range(opened, len(requests))]


def phase_runs(batches: Sequence[Batch], within: range) -> list[tuple[str, range]]:
    """The runs of steps that all hold a prefill, or all hold none."""
    runs = []
    for holds_prefill, group in itertools.groupby(within, lambda i: batches[i].holds_prefill):
        run = list(group)
        runs.append((WITH_PREFILL if holds_prefill else DECODE_ONLY, range(run[0], run[-1] + 1)))
    return runs


def steady_windows(
    batches: Sequence[Batch], options: InferenceOptions, notes: Diagnostics
) -> dict[str, range]:
    """The mixed window, and one for each kind of step that the largest region holds."""
    requests = np.array([1 if batch.requests is None else batch.requests for batch in batches])
    prefill = np.array([batch.holds_prefill for batch in batches])
    length, share = options.steady_steps, options.prefill_share
    regions = steady_regions(requests, length)
    if not regions:
        codes.NO_STEADY_STATE.record(
            notes,
            f"Fewer than {_PATIENCE} steps are near the peak load, so the middle of the trace "
            "stands in for the steady state.",
        )
        ramp = min(_RAMP_STEPS, len(batches) // 4)
        regions = [range(ramp, len(batches) - ramp)]
    region = max(regions, key=len)
    if share:
        length = max(length, math.ceil(1 / share))
    else:
        share = float(np.concatenate([prefill[r.start : r.stop] for r in regions]).mean())

    windows = {MIXED: _most_typical(region, length, share, prefill, requests)}
    for kind, run in sorted(phase_runs(batches, region), key=lambda pair: -len(pair[1])):
        windows.setdefault(kind, run[:length])
    return windows


def _most_typical(region: range, length: int, share: float, prefill: Mask, requests: Ints) -> range:
    def merit(window: range) -> tuple[bool, float, float]:
        held = float(prefill[window.start : window.stop].mean())
        return held > 0, -abs(held - share), float(requests[window.start : window.stop].mean())

    stride = length // max(1, min(length // 2, _POSITIONS_PER_WINDOW))
    firsts = range(0, max(len(region) - length, 0) + 1, stride)
    return max((region[first : first + length] for first in firsts), key=merit)


def extents(trace: Trace, steps: ServerSteps, step: Ints) -> tuple[Ints, Ints]:
    """The first and last step that each row needs. A call goes with its start, a span whole."""
    spans = np.flatnonzero((trace.kind <= Kind.FRAME) & (trace.duration > 0))
    last = step.copy()
    last[spans] = steps.core.at(trace.start[spans] + trace.duration[spans] - 1)
    return step, last


def inside(window: range, first: Ints, last: Ints) -> Mask:
    return (window.start <= first) & (first <= last) & (last < window.stop)


def crop(pipeline: Pipeline, trace: Trace, tree: Tree) -> tuple[Trace, Tree]:
    try:
        steps = any_steps(pipeline, trace, tree)
    except NotApplicable as why:
        message = f"The whole trace was analysed, because {why.reason}."
        codes.NO_STEADY_STATE.record(trace.diagnostics, message, remedy=why.remedy)
        return trace, tree
    window = steady_windows(steps.batches, pipeline.options(InferenceOptions), trace.diagnostics)[
        MIXED
    ]
    codes.STEADY_STATE.record(
        trace.diagnostics,
        f"Only steps {window.start} to {window[-1]} of {len(steps)} were analysed.",
    )
    step = steps.of_events(trace, *device_events(trace, tree))
    trace, tree = prune(trace, tree, inside(window, *extents(trace, steps, step)))
    side = dict(trace.side)
    for name, table in trace.side.items():
        if "correlation" in table:
            side[name] = table[table["correlation"].isin(trace.correlation)]
        elif "start" in table:
            at = steps.core.at(table["start"].to_numpy())
            side[name] = table[inside(window, at, at)]
    return attrs.evolve(trace, side={name: t for name, t in side.items() if len(t)}), tree
