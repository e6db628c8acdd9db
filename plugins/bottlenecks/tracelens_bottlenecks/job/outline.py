"""One rank's graph, reduced in its worker to the nodes at which something else can hold it up."""

from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from tracelens_bottlenecks.graph import EdgeKind, Graph
from tracelens_bottlenecks.host import Host
from tracelens_bottlenecks.streams import Streams
from tracelens_core import Column, NotApplicable, Report, Role
from tracelens_core.arrays import Floats, Ints, Mask, gather, group_rows, sort_order
from tracelens_core.engine.tables import WorkingTable


class Part(IntEnum):
    """What the time that leads up to a node is spent on."""

    HOST = 0
    DEVICE = 1
    COMMUNICATION = 2


class Outline(NamedTuple):
    """Each device event is first split into its start and its end, so that a communication kernel
    can begin on one rank before it may end. `into` is the kept node that each of those folds into.
    """

    nodes: pd.DataFrame
    edges: pd.DataFrame
    ends: Ints  # of the graph's nodes, among the split ones
    into: Ints

    @classmethod
    def of(cls, report: Report) -> Self:
        if not (report.work.all_events["role"] == Role.COMMUNICATION).any():
            raise NotApplicable("the trace has no communication kernels")
        graph, streams = report.cached(Graph.of), report.cached(Streams.of)
        count, size = len(streams), len(graph.chain)
        whole = np.append(np.arange(count).repeat(2), np.arange(count, size))
        starts = np.searchsorted(whole, np.arange(size))
        ends = np.append(starts[1:], [len(whole)]) - 1
        talks = np.append(streams.role == Role.COMMUNICATION, np.zeros(size - count, bool))
        step, piece = _pieces(report, talks)
        edges = _edges(graph, talks, group_rows(graph.chain, step, piece)[0])
        source, target = ends[graph.edges.source[edges]], starts[graph.edges.target[edges]]

        kept = np.zeros(len(whole), bool)
        lasts = np.diff(np.stack([graph.chain, step, piece]), append=-2).any(axis=0)
        kept[np.concatenate([source, target, starts[talks], ends[talks | lasts]])] = True
        kept[(starts[talks] - 1).clip(0)] = True
        into, node = np.cumsum(kept) - kept, whole[kept]
        is_end = np.flatnonzero(kept) == ends[node]
        is_copy = np.append(streams.role == Role.COPY, np.zeros(size - count, bool))
        part = np.select([talks[node] & is_end, node < count], [Part.COMMUNICATION, Part.DEVICE])
        uid = gather(report.trace.uid[streams.row], np.where(part == Part.COMMUNICATION, node, -1))
        steady = np.append(report.steps.steady if len(report.steps) else True, False)
        nodes = {
            "chain": graph.chain[node].astype(np.int32),
            "time_ns": graph.time[node] - graph.work[node] * ~is_end,
            "lag_ns": np.bincount(into[starts], graph.order_lag, len(node)),
            "work_ns": np.bincount(into[ends], graph.work, len(node)),
            "copy_ns": np.bincount(into[ends], graph.work * is_copy, len(node)),
            "part": part.astype(np.int8),
            "uid": uid,
            "step": step[node].astype(np.int32),
            "piece": piece[node].astype(np.int32),
            "steady": steady[step[node]],
        }
        links = {"source": into[source], "target": into[target], "lag_ns": graph.lag[edges]}
        return cls(pd.DataFrame(nodes), pd.DataFrame(links), ends, into)

    def folded(self, work: Floats) -> Floats:
        """From each node of the graph to the kept ones."""
        return np.bincount(self.into[self.ends], work, len(self.nodes)).astype(np.float64)


def _pieces(report: Report, talks: Mask) -> tuple[Ints, Ints]:
    """Each node's step, and how many communication kernels of that step were issued before it."""
    graph, steps = report.cached(Graph.of), report.steps
    clock = report.cached(Host.of).axis.time(graph.place)
    issued = np.concatenate([report.cached(Streams.of).issued, clock, report.trace.window[1:]])
    step = np.zeros(len(issued), np.int64)
    if len(steps):
        step = steps.at(issued.clip(max=report.trace.window[1] - 1)).astype(np.int64)
        step[(step < 0) & (issued > steps.host_start[0])] = len(steps)
    order = np.argsort(graph.rank)
    before = np.empty(len(order), np.int64)
    before[order] = np.cumsum(talks[order]) - talks[order]
    return step, before - pd.Series(before).groupby(step).transform("min").to_numpy()


def _edges(graph: Graph, talks: Mask, block: Ints) -> Ints:
    """Between two junctions, three launches stand for all: the first, the last, and the one that
    holds the stream up most. So the measured time is kept exactly, and a changed one nearly.
    """
    source, target = graph.edges.source, graph.edges.target
    plain = (graph.edges.kind == EdgeKind.LAUNCH) & ~talks[target]
    junction = talks.copy()
    junction[source[~plain]] = junction[target[~plain]] = True
    stretch = np.cumsum(junction | np.append(False, junction[:-1]))
    launches = np.flatnonzero(plain)
    source, target = source[launches], target[launches]
    group = group_rows(stretch[source], stretch[target], block[source], block[target])[0]
    along = np.cumsum(graph.work + graph.order_lag)
    hold = along[source] + graph.lag[launches] + graph.work[target] - along[target]
    chosen = [np.flatnonzero(~plain)]
    for key in (target, -target, -hold):
        order = sort_order(group, key)
        chosen.append(launches[order[np.diff(group[order], prepend=-1) != 0]])
    return np.unique(np.concatenate(chosen))


TABLES = (
    WorkingTable(
        "job_nodes",
        "A rank's dependency graph, with its plain stretches folded.",
        (
            Column("chain", "", "The node's stream or thread; -1 for the window's end."),
            Column("time_ns", "ns", "Its time, from the window's start."),
            Column("lag_ns", "ns", "The gaps since the node before."),
            Column("work_ns", "ns", "The work since then."),
            Column("copy_ns", "ns", "The part of that which is copies."),
            Column("part", "", "0 on the host, 1 on a device, 2 at a communication kernel's end."),
            Column("uid", "", "That kernel's position among the file's events, or -1."),
            Column("step", "", "Its step, counted from 0."),
            Column("piece", "", "The communication kernels that came before it in that step."),
            Column("steady", "", "Whether that step is."),
        ),
        lambda report: report.cached(Outline.of).nodes,
        on_request=True,
    ),
    WorkingTable(
        "job_edges",
        "The dependencies between the chains of job_nodes.",
        (
            Column("source", "", "A row of job_nodes."),
            Column("target", "", "The row that waits for it."),
            Column("lag_ns", "ns", "The time from one to the other."),
        ),
        lambda report: report.cached(Outline.of).edges,
        on_request=True,
    ),
)
