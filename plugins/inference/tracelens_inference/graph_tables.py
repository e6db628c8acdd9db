"""What graph replays run, by category and by repeating layer. None of this needs a capture."""

from collections import defaultdict
from functools import cached_property

import attrs
import numpy as np
import pandas as pd

from tracelens_core import Column, NotApplicable, Report, Table, intervals
from tracelens_core.arrays import Floats, Ints
from tracelens_core.periods import Period, find_period
from tracelens_inference.replays import PAIRINGS, Replays

OUTSIDE = "(outside the layer)"


@attrs.frozen(eq=False, slots=False)
class _Graph:
    """Replays that ran the same kernels. The matrices have a row per replay."""

    launches: Ints
    events: Ints
    time_us: Floats  # events that overlap share their time
    layer: Period

    @cached_property
    def total_us(self) -> float:
        return float(self.time_us.sum())

    @property
    def layer_us(self) -> Floats:
        """A row per run of the layer."""
        return self.time_us[:, self.layer.start : self.layer.stop].reshape(-1, self.layer.length)

    def share(self, time_us: float | Floats) -> float | Floats:
        return 100 * time_us / (self.total_us or np.nan)


def replays_of(report: Report) -> Replays | None:
    if not report.trace.graph_launches.any():
        return None
    launch = report.work.all_events["launch"]
    return Replays.of(report.trace, report.tree, launch.index.to_numpy(), launch.to_numpy())


def _graphs(report: Report) -> list[_Graph]:
    """The most time first."""
    if not (replays := report.cached(replays_of)):
        raise NotApplicable("the trace has no graph replays")
    trace, rows = report.trace, replays.events
    time_us = np.zeros(len(rows))
    for device in np.unique(trace.device[rows]):
        here = trace.device[rows] == device
        start = trace.start[rows[here]]
        time_us[here] = intervals.shares(start, start + trace.duration[rows[here]]) / 1e3
    # Branches interleave differently in each replay, but keep their nodes and streams.
    replay = np.repeat(np.arange(len(replays)), np.diff(replays.bounds))
    order = np.lexsort((trace.stream[rows], replays.node, replay))
    rows, time_us, names = rows[order], time_us[order], trace.name[rows[order]]

    alike: dict[bytes, list[int]] = defaultdict(list)
    for number in np.flatnonzero(np.diff(replays.bounds)).tolist():
        alike[names[replays.bounds[number] : replays.bounds[number + 1]].tobytes()].append(number)
    graphs = []
    for members in alike.values():
        size = len(replays.rows(members[0]))
        places = replays.bounds[members][:, None] + np.arange(size)
        layer = find_period(names[places[0]])
        # A piece of a model has no layer within it, and a few like kernels in a row are none.
        if not layer or 3 * (layer.stop - layer.start) < size:
            layer = Period(0, size, 1)
        graphs.append(_Graph(replays.launch[members], rows[places], time_us[places], layer))
    return sorted(graphs, key=lambda graph: -graph.total_us)


def graph_replays(report: Report) -> pd.DataFrame:
    trace, rows = report.trace, []
    pairings = trace.side.get(PAIRINGS, pd.DataFrame(columns=["uid", "capture", "pairing"]))
    uid, captures, methods = (pairings[name].to_numpy() for name in ("uid", "capture", "pairing"))
    for number, graph in enumerate(report.cached(_graphs)):
        merged = np.flatnonzero(np.isin(uid, trace.uid[graph.launches]))
        rows.append(
            {
                "graph": number,
                "replays": len(graph.launches),
                "gpu_events": graph.events.shape[1],
                "gpu_us": graph.total_us,
                "mean_us": graph.total_us / len(graph.launches),
                "layer_events": graph.layer.length,
                "layer_repeats": graph.layer.repeats,
                "layer_mean_us": graph.layer_us.sum(axis=1).mean(),
                "layer_pct": graph.share(graph.layer_us.sum()),
                "merged_replays": len(merged),
                "captures": sorted(set(captures[merged])),
                "pairings": sorted(set(methods[merged])),
            }
        )
    return pd.DataFrame(rows)


def _categories(report: Report, rows: Ints) -> "pd.Series[str]":
    events = report.work.all_events
    return events["category"].iloc[np.searchsorted(events.index.to_numpy(), rows)]


def graph_categories(report: Report) -> pd.DataFrame:
    rows: list[tuple[object, ...]] = []
    for number, graph in enumerate(report.cached(_graphs)):
        which, categories = pd.factorize(_categories(report, graph.events.ravel()), sort=True)
        counts, times = np.bincount(which), np.bincount(which, graph.time_us.ravel())
        rows += [
            (number, categories[n], counts[n], times[n], graph.share(times[n]))
            for n in np.argsort(-times, kind="stable")
        ]
    return pd.DataFrame(rows, columns=[column.name for column in _CATEGORY_COLUMNS])


def graph_layers(report: Report) -> pd.DataFrame:
    trace = report.trace
    rows: list[tuple[object, ...]] = []
    for number, graph in enumerate(report.cached(_graphs)):
        layer, times = graph.layer, graph.layer_us
        first = graph.events[0, layer.start : layer.start + layer.length]
        names, categories = trace.names[trace.name[first]], _categories(report, first)
        kernels = zip(names, categories, times.T, strict=True)
        rows += [
            (number, place, name, kind, time.mean(), time.sum(), graph.share(time.sum()))
            for place, (name, kind, time) in enumerate(kernels)
        ]
        if times.size < graph.time_us.size:
            rest = graph.total_us - times.sum()
            rows.append((number, None, OUTSIDE, None, np.nan, rest, graph.share(rest)))
    columns = [column.name for column in _LAYER_COLUMNS]
    return pd.DataFrame(rows, columns=columns).astype({"position": "Int64"})


_GRAPH = Column("graph", "", "Numbers the distinct kernel sequences, the most time first.")
_TIME = Column("gpu_us", "µs", "GPU time over all replays; events that overlap share it.")
_SHARE = Column("graph_pct", "%", "Its share of the graph's time.")
_CATEGORY = Column("category", "", "The op's category if a capture gave one, else the kernel's.")
_EVENTS = Column("gpu_events", "", "Events over all replays.")
_CATEGORY_COLUMNS = (_GRAPH, _CATEGORY, _EVENTS, _TIME, _SHARE)
_LAYER_COLUMNS = (
    _GRAPH,
    Column("position", "", "The kernel's place in the layer, from 0."),
    Column("kernel", "", f"Its name, or {OUTSIDE} for the rest of the graph."),
    _CATEGORY,
    Column("mean_us", "µs", "Its time in one run of the layer."),
    _TIME,
    _SHARE,
)
TABLES = (
    Table(
        "graph_replays",
        "The graphs that were replayed, the layer that repeats in each, and its capture.",
        (
            _GRAPH,
            Column("replays", "", "How often it was launched."),
            Column("gpu_events", "", "The GPU events in one replay."),
            _TIME,
            Column("mean_us", "µs", "GPU time of one replay."),
            Column("layer_events", "", "The events in the layer; all, if nothing repeats."),
            Column("layer_repeats", "", "How often the layer runs in one replay."),
            Column("layer_mean_us", "µs", "GPU time of one run of the layer."),
            Column("layer_pct", "%", "The layer's share of the graph's time."),
            Column("merged_replays", "", "The replays that got their ops from a capture."),
            Column("captures", "", "The files that those came from."),
            Column("pairings", "", "How events were paired with the captures' calls."),
        ),
        graph_replays,
        preview=("graph", "replays", "mean_us", "layer_repeats", "layer_pct", "merged_replays"),
    ),
    Table(
        "graph_categories",
        "Each replayed graph's GPU time by category.",
        _CATEGORY_COLUMNS,
        graph_categories,
    ),
    Table(
        "graph_layers",
        "The kernels of the layer that repeats in each replayed graph, in order.",
        _LAYER_COLUMNS,
        graph_layers,
    ),
)
