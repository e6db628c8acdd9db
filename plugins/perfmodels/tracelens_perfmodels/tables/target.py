"""`target_times`: what each GPU event would take on the device that `--target` names."""

import attrs
import numpy as np
import pandas as pd

from tracelens_core import Arch, Column, Cost, NotApplicable, Report, Role, Table
from tracelens_core.arrays import Floats, Ints, gather, lookup
from tracelens_core.engine.shared_tables import FITTED, ROOFLINE
from tracelens_core.model.names import copy_direction, product_type
from tracelens_core.model.vocabulary import Category
from tracelens_core.text import listing
from tracelens_perfmodels import codes
from tracelens_perfmodels.expected.times import fitted
from tracelens_perfmodels.expected.transfer import (
    GUESSED,
    SAME,
    UNKNOWN_LINK,
    Move,
    Ratio,
    scaled_us,
)
from tracelens_perfmodels.tables.costing import costing
from tracelens_perfmodels.tables.target_collectives import transfers

_PRODUCTS = (Category.GEMM, Category.GROUPED_GEMM, Category.CONV, Category.SDPA, Category.MOE)
_TIMES = ("target_us", "target_low_us", "target_high_us")


@attrs.define
class _Ratios:
    """A Ratio for each event. The first that is given to an event stays."""

    rows: Ints
    number: Ints
    known: list[Ratio] = attrs.field(factory=list)

    def give(self, rows: Ints, which: Ints, ratios: list[Ratio | None]) -> None:
        at = lookup(self.rows, rows)
        is_new = gather(np.array([one is not None for one in ratios], bool), which, False)
        is_new &= gather(self.number, at, 0) < 0
        self.number[at[is_new]] = len(self.known) + which[is_new]
        self.known += [one or SAME for one in ratios]

    def column(self, name: str) -> Floats:
        values: Floats = np.array([getattr(one, name) for one in self.known])[self.number]
        return values


def target_times(report: Report) -> pd.DataFrame:
    if not (target := report.pipeline._target):
        raise NotApplicable("no other device is named", "Name one with --target.")
    trace, events, move = report.trace, report.work.events, Move(report.arch, target)
    if not (move.source.peak_bw_gbps() and target.peak_bw_gbps()):
        raise NotApplicable(
            "the memory bandwidth of one of the two devices is not known",
            "Give the trace's with --bandwidth, and the target's in its file.",
        )
    rows = events.index.to_numpy()
    time_us = trace.duration[rows] / 1e3
    ratios = _Ratios(rows, np.full(len(rows), -1))
    if _is_same(move.source, target):
        ratios.give(rows, np.zeros(len(rows), int), [SAME])
        moving_us = time_us
    else:
        moving_us = _communication(report, move, ratios, time_us)
        _modelled(report, move, ratios)
        _by_role(report, move, ratios)
        _guessed(report, move, ratios)
    if types := listing(sorted(move.lacking)):
        message = f"{target.name} has no peak for {types}, so those times are guessed."
        codes.TARGET_LACKS_PEAK.record(report.diagnostics, message)

    basis, waiting_us = ratios.column("basis"), time_us - moving_us
    has_fixed_cost = (basis != FITTED) & (events["role"].to_numpy() != Role.COMMUNICATION)
    times = {
        column: scaled_us(moving_us, has_fixed_cost, ratios.column(level))
        + waiting_us * getattr(UNKNOWN_LINK, level)
        for column, level in zip(_TIMES, ("likely", "low", "high"), strict=True)
    }
    # The ranges were measured on whole times, with their fixed costs.
    for one, (low, high) in fitted()["ranges"].items():
        spread = np.where(basis == one, moving_us / np.where(time_us > 0, time_us, 1), 0)
        times["target_low_us"] *= 1 + spread * (low - 1)
        times["target_high_us"] *= 1 + spread * (high - 1)
    return pd.DataFrame(
        {
            "uid": trace.uid[rows],
            "name": pd.Series(trace.names[trace.name[rows]], dtype=object),
            "basis": pd.Series(basis, dtype=object),
            "time_us": time_us,
            **times,
            "guessed_us": np.where(basis == GUESSED, time_us, waiting_us),
        }
    )


def _is_same(source: Arch, target: Arch) -> bool:
    return attrs.evolve(source, aliases=()) == attrs.evolve(target, aliases=())


def _communication(report: Report, move: Move, ratios: _Ratios, time_us: Floats) -> Floats:
    """Gives the part of each event that its ratio applies to. What a collective takes beyond its
    expected time is a wait for other ranks, or a slower link than the measured one.
    """
    rows = ratios.rows[report.work.events["role"].to_numpy() == Role.COMMUNICATION]
    which, times = transfers(report, rows, move)
    ratios.give(rows, which, [one and Ratio.of(FITTED, one[1] / one[0]) for one in times])
    ratios.give(rows, np.zeros(len(rows), int), [move.of_unknown_collective()])
    here_us = np.array([one[0] if one else np.inf for one in times])
    at, moving_us = lookup(ratios.rows, rows), time_us.copy()
    moving_us[at] = np.minimum(time_us[at], gather(here_us, which, np.inf))
    return moving_us


def _modelled(report: Report, move: Move, ratios: _Ratios) -> None:
    rows = ratios.rows[report.work.events["role"].to_numpy() == Role.COPY]
    crossing = rows[report.trace.named(copy_direction, rows)]
    ratios.give(crossing, np.zeros(len(crossing), int), [UNKNOWN_LINK])
    if (ratios.number >= 0).all():
        return
    costed = report.cached(costing)
    events = costed.calls.events
    which = costed.answers[events["call"].to_numpy()]
    used = set(np.unique(which).tolist())
    each = [
        move.of_cost(cost) if cost and n in used else None for n, cost in enumerate(costed.costs)
    ]
    ratios.give(events.index.to_numpy(), which, each)


def _by_role(report: Report, move: Move, ratios: _Ratios) -> None:
    """A graph's replay has no shapes, but a server's roles have bytes and FLOPs."""
    roles = report.get("decode_roofline")
    if roles is None or not {"flops", "bytes_high"} <= set(roles):
        return
    kernels = report["decode_kernels"]
    keys = [pd.MultiIndex.from_frame(table[["phase", "role"]]) for table in (roles, kernels)]
    each = [
        move.of_role(Cost(flops, moved, f"matrix_{dtype}")) if moved > 0 and flops >= 0 else None
        for flops, moved, dtype in zip(
            roles["flops"], roles["bytes_high"], roles["dtype"], strict=True
        )
    ]
    ratios.give(report.trace.rows_of(kernels["uid"].to_numpy()), keys[0].get_indexer(keys[1]), each)


def _guessed(report: Report, move: Move, ratios: _Ratios) -> None:
    rows = ratios.rows[ratios.number < 0]
    which, names = pd.factorize(report.trace.name[rows])

    def ratio(name: str) -> Ratio:
        category = report.pipeline.classify_kernel(name).category or Category.OTHER
        if category == "InferenceAttention" or any(kind.covers(category) for kind in _PRODUCTS):
            return move.of_unknown_product(product_type([name]) or "bf16")
        return move.of_unknown_kernel(may_multiply=category == Category.OTHER)

    ratios.give(rows, which, [ratio(name) for name in report.trace.names[names]])


TABLE = Table(
    "target_times",
    "The time of each GPU event on the device that --target names.",
    (
        Column("uid", "", "The event's position among the file's events."),
        Column("name", "", "The kernel or copy."),
        Column(
            "basis",
            "",
            f"What scales it: {FITTED} models of both devices, their {ROOFLINE}s, or, with no "
            f"sizes, {GUESSED} from their peaks. {SAME.basis} for the trace's own device.",
        ),
        Column("time_us", "µs", "Its measured duration."),
        Column("target_us", "µs", "Its likely duration on the target."),
        Column("target_low_us", "µs", "The low end of its range."),
        Column("target_high_us", "µs", "The high end of its range."),
        Column("guessed_us", "µs", "The part of time_us that no model scales."),
    ),
    target_times,
    on_request=True,
    reads=("decode_roofline", "decode_kernels"),
    preview=("name", "basis", "time_us", "target_us"),
)
