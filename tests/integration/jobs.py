"""A simulator of data-, tensor- and pipeline-parallel (1F1B) jobs. Times are µs.

It shares no code with the replay. Each rank is a list of actions on one stream, and a collective or
transfer runs once all its ranks have reached it. Its host runs ahead, and syncs after each step.
"""

import random
from collections import Counter, defaultdict
from itertools import product
from typing import NamedTuple

from tracelens_core.testing import TraceBuilder


class Shape(NamedTuple):
    data: int
    tensor: int
    pipeline: int

    @property
    def size(self):
        return self.data * self.tensor * self.pipeline

    def rank(self, stage, data, tensor):
        return (stage * self.data + data) * self.tensor + tensor

    def stage_of(self, rank):
        return rank // (self.data * self.tensor)


class Work(NamedTuple):
    name: str
    time: float


class Meeting(NamedTuple):
    """`peers` has each coalesced call, as its name and the other rank's place in the group."""

    name: str
    ranks: tuple
    time: float
    group: tuple
    peers: tuple = ()


def one_f_one_b(stage, stages, batches):
    """Megatron's order: F, B, and transfers with the neighbour above (+1) or below (-1)."""
    early = min(stages - stage - 1, batches)
    order = [(-1, "recv"), "F", (1, "send")] * early + [(-1, "recv")] * (batches > early)
    for left in reversed(range(batches - early)):
        order += ["F", (1, "send", "recv"), "B", (-1, "send", "recv") if left else (-1, "send")]
    return order + [(1, "recv"), "B", (-1, "send")] * early


def step_of(shape, stage, data, tensor, batches, pace):
    line = tuple(shape.rank(s, data, tensor) for s in range(shape.pipeline))
    layer = tuple(shape.rank(stage, data, t) for t in range(shape.tensor))
    replicas = tuple(shape.rank(stage, d, tensor) for d in range(shape.data))
    for action in one_f_one_b(stage, shape.pipeline, batches):
        if action in ("F", "B"):
            name, time = ("aten::mm", 1000) if action == "F" else ("MmBackward0", 2000)
            for _ in range(4):
                yield Work(name, time * pace())
                yield Meeting("allreduce", layer, 50, layer)
        elif 0 <= (other := stage + action[0]) < shape.pipeline:
            pair, calls = tuple(sorted((line[stage], line[other]))), action[1:]
            yield Meeting("coalesced", pair, 60, line, tuple((call, other) for call in calls))
    yield Meeting("allreduce", replicas, 900, replicas)
    yield Work("aten::_fused_adam_", 500)
    everyone = tuple(range(shape.size))
    yield Meeting("allreduce", everyone, 30, everyone)
    yield None


class Job:
    """`pace(rank, step)` multiplies a rank's kernels, and `pause(rank, step)` delays its host."""

    def __init__(self, shape, *, seed=0, steps=4, batches=4, pace=None, pause=None, transfers=1):
        self.shape, self.actions, self.spans = shape, {}, defaultdict(list)
        self.pause, chance = pause or (lambda *_: 0), random.Random(seed)
        for place in product(range(shape.pipeline), range(shape.data), range(shape.tensor)):
            rank, actions = shape.rank(*place), []
            for step in range(steps):
                factor = pace(rank, step) if pace else 1
                actions += step_of(
                    shape, *place, batches, lambda f=factor: f * chance.uniform(0.99, 1.01)
                )
            self.actions[rank] = [
                a for a in actions if not isinstance(a, Meeting) or len(a.ranks) > 1
            ]
        self._run(transfers)

    def _run(self, transfers):
        now = {rank: 20 + self.pause(rank, 0) for rank in self.actions}
        arrived, step, ready = defaultdict(list), Counter(), list(self.actions)
        while ready:
            spans = self.spans[rank := ready.pop()]
            while len(spans) < len(self.actions[rank]):
                action = self.actions[rank][len(spans)]
                if isinstance(action, Meeting):
                    arrived[action.ranks].append(rank)
                    if len(arrived[action.ranks]) == len(action.ranks):
                        end = max(now[r] for r in action.ranks) + action.time * transfers
                        for member in arrived.pop(action.ranks):
                            self.spans[member].append((now[member], end))
                            now[member] = end + 1
                            ready.append(member)
                    break
                step[rank] += action is None
                spans.append((now[rank], now[rank] + (action.time if action else 0)))
                now[rank] = spans[-1][1] + (1 if action else 20 + self.pause(rank, step[rank]))
        assert all(len(self.spans[rank]) == len(own) for rank, own in self.actions.items())
        self.length = max(own[-1][1] for own in self.spans.values())

    def write(self, folder, *, clock=lambda _: 0, with_peers=True):
        for rank in self.actions:
            header = {"rank": rank, "world_size": self.shape.size}
            builder = self._recorded(rank, clock(rank), with_peers)
            builder.write(folder / f"rank{rank}.json", distributedInfo=header)
        return folder

    def _recorded(self, rank, clock, with_peers):
        builder, began, step, host = TraceBuilder(), clock, 0, None
        for action, (start, end) in zip(self.actions[rank], self.spans[rank], strict=True):
            if host is None:
                if pause := self.pause(rank, step):
                    builder.annotation("augment", began, pause)
                host = began + pause + 10
            if action is None:
                builder.launch(host, clock + end - host, name="cudaDeviceSynchronize")
                builder.step(step, began, clock + end - began)
                began, step, host = clock + end, step + 1, None
                continue
            kernel, args = "gemm", {}
            if isinstance(action, Meeting):
                kernel = "ncclDevKernel_SendRecv" if action.peers else "ncclDevKernel_AllReduce"
                args = {"Collective name": action.name, "Group size": len(action.group)}
                args |= {
                    "Process Group Name": str(hash(action.group)),
                    "Process Group Ranks": str(list(action.group)),
                }
                for call, peer in action.peers * with_peers:
                    own = {
                        "Collective name": call,
                        "Dst Rank" if call == "send" else "Src Rank": peer,
                    }
                    builder.op("record_param_comms", host, 1, args=args | own)
                    host += 1
            builder.op("record_param_comms" if args else action.name, host, 4, args=args)
            launch = builder.launch(host + 1, 2)
            builder.kernel(kernel, clock + start, end - start, launch=launch, args=args)
            host += 5
        return builder
