"""The Trace: one process's events, as columns."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self, TypeAlias

import attrs
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tracelens_core.arrays import Ints, Mask, lookup, objects
from tracelens_core.base.diagnostics import Diagnostics
from tracelens_core.base.errors import NotApplicable
from tracelens_core.model.kinds import Kind, Role
from tracelens_core.model.names import GRAPH_LAUNCH
from tracelens_core.model.op_call import Signature
from tracelens_core.text import encodable

Label: TypeAlias = "NDArray[Any] | pd.Categorical[Any]"


@attrs.frozen
class Thread:
    pid: int | str
    tid: int | str
    name: str = "Unknown"
    process_name: str = "Unknown"
    process_label: str = "Unknown"


@attrs.frozen
class Device:
    """What the trace says of a device. `compute_units` counts SMs or CUs."""

    name: str = attrs.field(default="", converter=encodable)
    memory_bytes: int | None = None
    capability: tuple[int, int] | None = None
    compute_units: int | None = None
    warp_size: int | None = None


def _column(dtype: type, default: Callable[["Trace"], Any] | None = None) -> Any:
    return attrs.field(
        default=attrs.Factory(default, takes_self=True) if default else attrs.NOTHING,
        converter=partial(np.asarray, dtype=dtype),
        metadata={"column": True},
        repr=False,
    )


def _filled(value: int) -> Callable[["Trace"], Ints]:
    return lambda trace: np.full(len(trace.start), value)


def _default_role(trace: "Trace") -> Ints:
    return np.where(trace.kind == Kind.MEMCPY, Role.COPY, Role.COMPUTE)


_LACKING = {
    "gpu": "the trace has no GPU events",
    "ops": "the trace has no host ops",
    "launches": "the trace has no kernel launches",
    "shapes": "the trace has no tensor shapes",
    "stacks": "the trace has no Python stacks",
    "steps": "the trace has no steps, and no work that repeats",
    "memory": "the trace has no allocation events",
    "syncs": "the trace has no synchronisation records",
    "counters": "the trace has no hardware counters",
}


@attrs.frozen(kw_only=True, eq=False, slots=False)
class Trace:
    """Row i of every column is one event. docs/architecture.md lists the labels and side tables."""

    start: Ints = _column(np.int64)  # ns after origin_ns
    duration: Ints = _column(np.int64)  # ns
    kind: Ints = _column(np.int8)
    name: Ints = _column(np.int32)  # index into names
    thread: Ints = _column(np.int32, _filled(-1))  # index into threads; -1 on a device
    device: Ints = _column(np.int16, _filled(-1))  # -1 on the host
    stream: Ints = _column(np.int64, _filled(-1))
    # Joins a runtime call to its device events; 0 is no id. On ops and frames it may hold any
    # id that rises in call order, which settles the nesting of events with the same span.
    correlation: Ints = _column(np.int64, _filled(0))
    signature: Ints = _column(np.int32, _filled(-1))  # index into signatures
    role: Ints = _column(np.int8, _default_role)  # of device events; classifiers may overrule it
    uid: Ints = _column(np.int64, lambda trace: np.arange(len(trace.start)))  # position in the file

    names: NDArray[np.object_] = attrs.field(converter=objects, repr=False)
    threads: Sequence[Thread] = attrs.field(default=(), repr=False)
    signatures: Sequence[Signature] = attrs.field(default=(), repr=False)
    labels: Mapping[str, Label] = attrs.field(factory=dict, repr=False)
    side: Mapping[str, pd.DataFrame] = attrs.field(factory=dict, repr=False)

    format: str = ""  # the plugin that read it, for refiners that suit only one
    is_run: bool = True  # False for a simulated kernel's instructions, which get no verdict
    path: Path | None = None  # set by the pipeline, for refiners that load companion files
    identity: str = ""  # if not blank, the same in every file that holds this recording
    origin_ns: int = 0  # on the profiler's clock, so that traces of one run can be compared
    base_ns: int = 0  # on the same clock: what the times written in the file count from
    devices: Mapping[int, Device] = attrs.field(factory=dict, repr=False)
    rank: int | None = None
    world_size: int | None = None
    process_groups: Mapping[str, tuple[int, ...]] = attrs.field(factory=dict, repr=False)
    # For each thing that this format can record (see `lacks`), how to capture it.
    capture_hints: Mapping[str, str] = attrs.field(factory=dict, repr=False)
    diagnostics: Diagnostics = attrs.field(factory=Diagnostics, repr=False)
    _selected: tuple[int, int] | None = attrs.field(default=None, alias="_selected", repr=False)

    def __attrs_post_init__(self) -> None:
        for name, column in (self._columns() | dict(self.labels)).items():
            if len(column) != len(self):
                raise ValueError(f"{name} has {len(column)} rows, but start has {len(self)}")
        if len(self) and self.duration.min() < 0:
            raise ValueError("a duration is negative: leave such events out, and count them")

    def __len__(self) -> int:
        return len(self.start)

    @property
    def end(self) -> Ints:
        return self.start + self.duration

    @cached_property
    def on_device(self) -> Mask:
        return self.kind >= Kind.KERNEL

    @cached_property
    def grafted(self) -> Mask:
        """Ops and frames that stand between a launch and its events, to say what those are.

        They did not run on the host in this trace, and so have no thread and no duration.
        """
        grafted: Mask = ~self.on_device & (self.thread < 0) & (self.duration == 0)
        return grafted

    @cached_property
    def graph_launches(self) -> Mask:
        """The calls that replay a CUDA or HIP graph."""
        found: Mask = (self.kind == Kind.RUNTIME) & self.named(GRAPH_LAUNCH.search)
        return found

    @cached_property
    def window(self) -> tuple[int, int]:
        """From the first step (else op) to the last, widened to hold every device event.

        Where steps or a range of time were selected, it is that selection.
        """
        if self._selected:
            return self._selected
        steps = self.kind == Kind.STEP
        inside = self.on_device | (steps if steps.any() else self.kind == Kind.OP)
        rows = inside if inside.any() else ~inside
        if not rows.any():
            return 0, 0
        return int(self.start[rows].min()), int((self.start[rows] + self.duration[rows]).max())

    @cached_property
    def steps(self) -> Ints:
        """The rows of the profiler's own steps, in time order. `report.steps` has any kind."""
        rows = np.flatnonzero(self.kind == Kind.STEP)
        return rows[np.argsort(self.start[rows], kind="stable")]

    @property
    def step_edges(self) -> Ints:
        """The window cut where steps begin: one more edge than steps, and at least two."""
        return np.concatenate([self.window[:1], self.start[self.steps[1:]], self.window[1:]])

    def named(self, test: Callable[[str], object], rows: Ints | None = None) -> Mask:
        """Which events, or which of `rows`, have a name that passes. Each name is tested once."""
        name = self.name if rows is None else self.name[rows]
        asked = np.full(len(self.names), rows is None)
        if rows is not None:
            asked[name] = True
        asked[asked] = np.fromiter(map(test, self.names[asked]), object).astype(bool)
        return asked.take(name)

    def rows_of(self, uids: Ints) -> Ints:
        """The row of each uid, or -1. Side tables and labels point at events by uid."""
        return lookup(self.uid, uids)

    def lacks(self, what: str) -> NotApplicable:
        """The error that leaves a table out, with this format's remedy.

        `what` is one of gpu, ops, launches, shapes, stacks, steps, memory, syncs, counters.
        """
        return NotApplicable(_LACKING[what], self.capture_hints.get(what, ""))

    def take(self, rows: Ints | Mask) -> Self:
        columns: dict[str, Any] = {name: column[rows] for name, column in self._columns().items()}
        labels = {name: label[rows] for name, label in self.labels.items()}
        return attrs.evolve(self, labels=labels, **columns)

    def labelled(self, **labels: Label) -> Self:
        return attrs.evolve(self, labels={**self.labels, **labels})

    def _columns(self) -> dict[str, Ints]:
        return {f.name: getattr(self, f.name) for f in attrs.fields(Trace) if f.metadata}
