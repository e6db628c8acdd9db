"""The GPU work that compute and fusion rules share out: each event under one call."""

import re
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tracelens_advisor import wording
from tracelens_advisor.columns import take
from tracelens_advisor.finding import OpRow
from tracelens_core import Kind, Report, Role, Signature, intervals
from tracelens_core.arrays import (
    Columns,
    Floats,
    Ints,
    Mask,
    gather,
    group_rows,
    lookup,
    objects,
    sort_order,
)
from tracelens_core.cells import records
from tracelens_core.engine.shared_tables import FITTED
from tracelens_core.model.names import copy_direction
from tracelens_core.model.vocabulary import Bound, CopyDirection

# Above this share of kernel time in replays, the report says how little the trace explains.
GRAPH_GATE_PCT = 10
_COMPILED_REGION = re.compile(r"^Torch-Compiled Region")
BOUNDS = {bound.in_roofline: bound.limit for bound in (Bound.COMPUTE, Bound.MEMORY)}
_FIGURES = ["flops", "bytes", "roofline_time_us", "expected_us"]
_MODULES_IN_PATH = 3


def transfers(report: Report) -> dict[str, Ints]:
    """The copies between host and device, as rows of the trace, for each direction that has any."""
    events = report.work.events
    rows = events.index.to_numpy()[events["role"].to_numpy() == Role.COPY]
    found = {
        way.value: rows[report.trace.named(partial(_goes, way), rows)]
        for way in (CopyDirection.HOST_TO_DEVICE, CopyDirection.DEVICE_TO_HOST)
    }
    return {way: copies for way, copies in found.items() if len(copies)}


def _goes(way: CopyDirection, copy: str) -> bool:
    return copy_direction(copy) == way


def timeline_us(report: Report) -> dict[str, float]:
    """Rows of `gpu_timeline` as means over the devices. That table is split by `--group-by`."""
    lengths = [
        {
            "total_time": int(one.busy.end[-1] - one.busy.start[0]) if one.busy.length else 0,
            "busy_time": one.busy.length,
            "computation_time": one.compute.length,
            "exposed_comm_time": one.exposed_comm.length,
            "total_comm_time": one.communication.length,
        }
        for one in report.work.timelines.values()
    ]
    return {kind: sum(one[kind] for one in lengths) / len(lengths) / 1e3 for kind in lengths[0]}


def labels(report: Report, label: str, rows: Ints) -> NDArray[np.object_]:
    """A label of text at some rows of the trace; None where there is none."""
    values = report.trace.labels.get(label)
    if not isinstance(values, pd.Categorical):
        return np.full(len(rows), None)
    return gather(values.categories.to_numpy(object), values.codes[rows], None)


class Workload:
    """Reach it as `report.cached(Workload)`. Communication and transfers are not in it.

    `calls`, in time order, has: row, name, signature, category, library, has_op, is_copy, key (one
    per op and arguments), lane (one per device and stream), gpu_start, kernels (a count), time_us,
    share_us (its time, with overlaps shared), and flops, bytes, roofline_time_us, bound and
    expected_us (if it is from a fitted model) where they are known.
    """

    def __init__(self, report: Report) -> None:
        self.report, trace, work = report, report.trace, report.work
        counted = work.events["role"].to_numpy() != Role.COMMUNICATION
        for copies in report.cached(transfers).values():
            counted[np.searchsorted(work.events.index.to_numpy(), copies)] = False
        names = (
            "start",
            "end",
            "device",
            "stream",
            "role",
            "library",
            "launch",
            "op",
            "has_own_op",
        )
        events = {name: work.events[name].to_numpy()[counted] for name in names}
        self._rows = events["row"] = work.events.index.to_numpy()[counted]
        costs = self._costs()
        found = work.calls(pd.Series(self._owners(events, costs["row"]), self._rows))
        self._call, rows = found.events["call"].to_numpy(), found.frame["row"].to_numpy()

        share = np.zeros(len(self._rows))
        for device in work.timelines:
            here = events["device"] == device
            share[here] = intervals.shares(events["start"][here], events["end"][here])
        kernels = np.bincount(self._call)
        by_length = sort_order(self._call, events["end"] - events["start"])
        longest = take(events, by_length[np.cumsum(kernels) - 1])
        gpu_start = longest["start"].copy()
        np.minimum.at(gpu_start, self._call, events["start"])

        has_op, cost = ~trace.on_device[rows], lookup(costs["row"], rows)
        category = gather(costs["category"], cost, None)
        category = np.where(pd.notna(category), category, found.frame["op category"])
        category[~has_op] = self._kernel_categories(rows[~has_op])
        self.calls: Columns = {
            "row": rows,
            "name": trace.names[trace.name[rows]],
            "signature": np.where(has_op, trace.signature[rows], -1),
            "category": category,
            "library": longest["library"],
            "has_op": has_op,
            "is_copy": longest["role"] == Role.COPY,
            "key": self._keys(rows),
            "lane": group_rows(longest["device"], longest["stream"])[0],
            "gpu_start": gpu_start,
            "kernels": kernels,
            "time_us": found.frame["time_us"].to_numpy(copy=True),
            "share_us": np.bincount(self._call, share) / 1e3,
            "bound": gather(costs["bound"], cost, None),
            **{name: gather(costs[name], cost, np.nan) for name in _FIGURES},
        }

        self.devices, times = len(work.timelines), timeline_us(report)
        busy_us, span_us = (times[f"{kind}_time"] * self.devices for kind in ("busy", "total"))
        launch, op = longest["launch"], longest["op"]
        opaque = gather(trace.graph_launches, launch, False)
        opaque[op >= 0] |= trace.named(_COMPILED_REGION.search, op[op >= 0])
        replayed_us = self.calls["share_us"][opaque & ~has_op].sum()
        self.replay_pct = float(100 * replayed_us / busy_us) if busy_us else 0.0
        self.is_gated = self.replay_pct > GRAPH_GATE_PCT
        self.total_us = busy_us if self.is_gated else span_us
        # Scores are shares of the timeline as it was recorded, with its stalls.
        whole = times if report._recorded is report else timeline_us(report._recorded)
        self.scored_us = busy_us * (
            1 if self.is_gated else whole["total_time"] / (whole["busy_time"] or 1)
        )

    def __len__(self) -> int:
        return len(self.calls["row"])

    def _costs(self) -> Columns:
        """`op_costs`, with the rows of the trace; empty without the perfmodels plugin."""
        costs = self.report.get("op_costs")
        columns = ["uid", "op category", "bound", "expected_basis", *_FIGURES]
        costs = (pd.DataFrame() if costs is None else costs).reindex(columns=columns)
        figures = {name: costs[name].to_numpy(np.float64) for name in _FIGURES}
        is_fitted = costs["expected_basis"].to_numpy() == FITTED
        codes, bounds = pd.factorize(costs["bound"].to_numpy())
        return figures | {
            "row": self.report.trace.rows_of(costs["uid"].to_numpy(np.int64)),
            "category": costs["op category"].to_numpy(object),
            "bound": gather(objects(map(BOUNDS.get, bounds)), codes, None),
            "expected_us": np.where(is_fitted, figures["expected_us"], np.nan),
        }

    def _owners(self, events: Columns, priced_rows: Ints) -> Ints:
        """The op that the models priced, else the nearest; else the event itself."""
        trace, rows = self.report.trace, events["row"]
        owner = np.where(events["has_own_op"], events["op"], rows)
        if len(priced_rows):
            priced = np.zeros(len(trace), bool)
            priced[priced_rows] = True
            owner = self.report.tree.nearest(priced)[rows]
            owner = np.where(owner >= 0, owner, rows)
        # A marker range or a compiled region holds unrelated kernels, which advice must tell apart.
        telling = trace.named(self.report.pipeline.classify_op, owner)
        telling |= trace.signature[owner] >= 0
        return np.where(telling & ~trace.named(_COMPILED_REGION.search, owner), owner, rows)

    def _kernel_categories(self, rows: Ints) -> Any:
        trace, classify = self.report.trace, self.report.pipeline.classify_kernel
        names, which = np.unique(trace.name[rows], return_inverse=True)
        return objects(classify(name).category or "other" for name in trace.names[names])[which]

    def _keys(self, rows: Ints) -> Ints:
        trace = self.report.trace
        signature = np.where(trace.on_device[rows], -1, trace.signature[rows])
        return trace.name[rows].astype(np.int64) * (len(trace.signatures) + 1) + signature

    def tensors(self, signature: int) -> list[wording.Tensor]:
        known = self.report.trace.signatures[signature] if signature >= 0 else Signature()
        return wording.tensors(known.dims, known.types, known.strides)

    def ops(self, chosen: Mask | None = None) -> Columns:
        """The chosen calls per key: the first's columns with the figures summed, and `calls`,
        `efficiency_pct`, `of_expected` (the mean of expected time over time) and `spread`
        (std/mean of their times).
        """
        calls = self.calls if chosen is None else take(self.calls, chosen)
        op, first = group_rows(calls["key"])

        def sums(values: NDArray[Any]) -> tuple[Floats, Floats]:
            """Of the known values, and how many those are; both NaN where there are none."""
            known = ~np.isnan(values)
            count = np.bincount(op[known], minlength=len(first))
            total = np.bincount(op[known], values[known], len(first))
            return np.where(count > 0, total, np.nan), np.where(count > 0, count, np.nan)

        ops = take(calls, first) | {"calls": np.bincount(op)}
        ops |= {
            name: sums(calls[name])[0] for name in ("time_us", "share_us", "kernels", *_FIGURES)
        }
        each_pct = 100 * calls["roofline_time_us"] / _positive(calls["time_us"])
        ops["efficiency_pct"] = np.divide(*sums(each_pct))
        ops["of_expected"] = np.divide(*sums(calls["expected_us"] / _positive(calls["time_us"])))
        mean = ops["time_us"] / ops["calls"]
        variance = sums((calls["time_us"] - mean[op]) ** 2)[0] / _positive(ops["calls"] - 1)
        ops["spread"] = np.sqrt(variance) / _positive(mean)
        bounded = np.flatnonzero(pd.notna(calls["bound"]))[::-1]  # so that the first stays
        ops["bound"][op[bounded]] = calls["bound"][bounded]
        return ops

    @cached_property
    def kernel_times(self) -> dict[int, dict[str, float]]:
        """Per key, the µs of each kernel name, longest first."""
        trace = self.report.trace
        key, name = self.calls["key"][self._call], trace.name[self._rows]
        pair, first = group_rows(key, name)
        key, name, time = key[first], name[first], np.bincount(pair, trace.duration[self._rows])
        found: dict[int, dict[str, float]] = {}
        for one in np.lexsort((name, -time)):
            found.setdefault(int(key[one]), {})[trace.names[name[one]]] = time[one] / 1e3
        return found

    def _modelled(self, table: str, uid: str, *columns: str) -> dict[int, dict[str, Any]]:
        """Per key, some columns of one of perfmodels's tables, as far as it has them."""
        found = self.report.get(table)
        if found is None or uid not in found:
            return {}
        keys = self._keys(self.report.trace.rows_of(found[uid].to_numpy(np.int64)))
        return dict(zip(keys.tolist(), records(found.filter([uid, *columns])), strict=True))

    @cached_property
    def models(self) -> dict[int, dict[str, Any]]:
        is_priced = ~(np.isnan(self.calls["flops"]) & np.isnan(self.calls["bytes"]))
        if not is_priced.any() and not (self.report.trace.kind == Kind.FRAME).any():
            return {}  # the table takes long to build, and would be blank in these columns
        columns = ("perf_params", "Compute Spec", "entry_point")
        return self._modelled("unified_perf_summary", "ex_UID", *columns)

    def specs(self, events: Ints) -> NDArray[np.object_]:
        """The peak that the roofline holds the call of each of these device events to, or None."""
        keys = self.calls["key"][self._call[np.searchsorted(self._rows, events)]]
        which, distinct = pd.factorize(keys)
        models = (self.models.get(key, {}) for key in distinct.tolist())
        return objects(model.get("Compute Spec") for model in models)[which]

    @cached_property
    def tilings(self) -> dict[int, dict[str, Any]]:
        return self._modelled("GEMM", "UID_first", "tile", "num_tiles", "tile_eff", "wq_eff")

    def row(self, op: dict[str, Any]) -> OpRow:
        """A record of `ops`, as a row of a finding's data."""
        least_us, is_compute = op["roofline_time_us"], op["bound"] == "compute"
        has_ratio = op["flops"] is not None and op["bytes"]
        return OpRow(
            op=op["name"] if op["has_op"] else None,
            category=op["category"],
            args=wording.argument_texts(self.tensors(op["signature"])),
            kernel_path=self._path(op),
            kernels=tuple(self.kernel_times[op["key"]]),
            time_us=op["time_us"],
            e2e_pct=100 * op["share_us"] / self.scored_us,
            calls=op["calls"],
            flops_per_byte=op["flops"] / op["bytes"] if has_ratio else None,
            efficiency_pct=op["efficiency_pct"],
            peak_tflops=op["flops"] / least_us / 1e6 if least_us and is_compute else None,
            peak_bw_gbps=op["bytes"] / least_us / 1e3 if least_us and not is_compute else None,
            bound=op["bound"],
        )

    def _path(self, op: dict[str, Any]) -> str | None:
        if not op["has_op"]:
            return None
        frame, module = self._labels(op["row"])
        if frame := frame or self.models.get(op["key"], {}).get("entry_point"):
            return str(frame)
        if module:
            return " > ".join(wording.module_classes(module)[:_MODULES_IN_PATH])
        library = wording.library_name(op["library"])
        return f"{library} (vendor)" if library else "Not found"

    def place(self, row: int) -> str | None:
        return wording.place(*self._labels(row))

    def _labels(self, row: int) -> list[str | None]:
        return [labels(self.report, name, np.array([row]))[0] for name in ("frame", "module")]

    def calls_of(self, events: Ints) -> Mask:
        """The calls that hold any of these rows of the trace."""
        return np.bincount(self._call[np.isin(self._rows, events)], minlength=len(self)) > 0

    def of_events(self, values: Floats) -> tuple[Ints, Floats]:
        """The device events of the calls whose value is not 0, and that value for each."""
        chosen = values[self._call] != 0
        return self._rows[chosen], values[self._call[chosen]]


def _positive(values: NDArray[Any]) -> Floats:
    """As divisors: NaN in place of 0."""
    return np.where(values > 0, values, np.nan)
