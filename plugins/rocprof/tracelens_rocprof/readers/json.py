"""rocprofv3's JSON: a list of processes, whose large arrays are streamed."""

from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter
from typing import Annotated, Any

import msgspec
import numpy as np
import pandas as pd
from msgspec import Struct

from tracelens_core import JsonStream, Source, markers
from tracelens_core.arrays import Interner, categorical, gather, group_rows, lookup
from tracelens_rocprof.recording import AXES, Gpu, Recording, texts

_Int = Annotated[int, msgspec.Meta(ge=-1, le=(1 << 63) - 1)]
_GPU = 2


class _Handle(Struct, frozen=True, gc=False):
    handle: _Int = -1


class _Correlation(Struct, frozen=True, gc=False):
    internal: _Int = 0


class _Size(Struct, frozen=True, gc=False):
    x: _Int = -1
    y: _Int = -1
    z: _Int = -1


class _Record(Struct, gc=False):
    kind: _Int = -1
    operation: _Int = -1
    thread_id: _Int = -1
    correlation_id: _Correlation = _Correlation()
    start_timestamp: _Int = -1
    end_timestamp: _Int = -1
    stream_id: _Handle = _Handle()


class _Marker(_Record, gc=False):
    """Two arrays have one name: the markers, and their texts by correlation id."""

    key: _Int = -1
    value: str = ""


class _Copy(_Record, gc=False):
    src_agent_id: _Handle = _Handle()
    dst_agent_id: _Handle = _Handle()
    bytes: _Int = -1


class _DispatchInfo(Struct, frozen=True, gc=False):
    agent_id: _Handle = _Handle()
    queue_id: _Handle = _Handle()
    kernel_id: _Int = -1
    dispatch_id: _Int = -1
    private_segment_size: _Int = -1
    group_segment_size: _Int = -1
    workgroup_size: _Size = _Size()
    grid_size: _Size = _Size()


class _Dispatch(_Record, gc=False):
    dispatch_info: _DispatchInfo = _DispatchInfo()


class _Reading(Struct, gc=False):
    counter_id: _Handle = _Handle()
    value: float = float("nan")


class _Counted(Struct):
    dispatch_data: _Dispatch = msgspec.field(default_factory=_Dispatch)
    records: tuple[_Reading, ...] = ()


class _Symbol(Struct, gc=False):
    kernel_id: _Int = -1
    formatted_kernel_name: str = ""
    arch_vgpr_count: _Int = -1
    accum_vgpr_count: _Int = -1
    sgpr_count: _Int = -1


class _Agent(Struct):
    id: _Handle = _Handle()
    type: int = 0
    logical_node_id: _Int = -1
    logical_node_type_id: _Int = -1
    name: str = ""
    product_name: str = ""
    cu_count: int = 0
    wave_front_size: int = 0
    mem_banks: list[Any] = msgspec.field(default_factory=list)


class _Unread(Struct, gc=False):
    pass


class _Kind(Struct):
    kind: str = ""
    operations: tuple[str, ...] = ()


class _Strings(Struct):
    buffer_records: tuple[_Kind, ...] = ()


class _Metadata(Struct):
    pid: int = -1
    command: tuple[str, ...] = ()


class _Counter(Struct):
    id: _Handle = _Handle()
    name: str = ""


class _Header(Struct):
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)
    strings: _Strings = msgspec.field(default_factory=_Strings)
    counters: tuple[_Counter, ...] = ()


_CALL_ARRAYS = ("hip_api", "hsa_api", "rccl_api", "rocdecode_api", "rocjpeg_api")
# Streamed only because they may be larger than the rest of a document is allowed to be.
_UNREAD_ARRAYS = (
    *("code_objects", "host_functions", "memory_allocation", "scratch_memory"),
    *("pc_sample_host_trap", "pc_sample_stochastic"),
)
_ARRAYS: dict[str, type] = {
    "agents": _Agent,
    "kernel_symbols": _Symbol,
    "kernel_dispatch": _Dispatch,
    "counter_collection": _Counted,
    "memory_copy": _Copy,
    "marker_api": _Marker,
    **dict.fromkeys(_CALL_ARRAYS, _Record),
    **dict.fromkeys(_UNREAD_ARRAYS, _Unread),
}

_EVENT = {
    "start": "start_timestamp",
    "end": "end_timestamp",
    "thread": "thread_id",
    "correlation": "correlation_id.internal",
}
_CALL = _EVENT | {"kind": "kind", "operation": "operation"}
_COPY = _CALL | {
    "stream": "stream_id.handle",
    "source": "src_agent_id.handle",
    "target": "dst_agent_id.handle",
    "bytes": "bytes",
}
_INFO = {
    "agent": "agent_id.handle",
    "queue": "queue_id.handle",
    "symbol": "kernel_id",
    "dispatch": "dispatch_id",
    "scratch": "private_segment_size",
    "lds": "group_segment_size",
    **{f"items_{axis}": f"grid_size.{axis}" for axis in AXES},
    **{f"block_{axis}": f"workgroup_size.{axis}" for axis in AXES},
}
_KERNEL = _EVENT | {"stream": "stream_id.handle"}
_KERNEL |= {name: f"dispatch_info.{field}" for name, field in _INFO.items()}
_REGISTERS = {"vgprs": "arch_vgpr_count", "accum_vgprs": "accum_vgpr_count", "sgprs": "sgpr_count"}


def read(source: Source) -> Iterator[Recording]:
    stream = JsonStream(source, _ARRAYS)
    processes, previous = [_Process()], "agents"
    for key, records in stream:
        # The agents are a process's first array, and it always has some.
        if key == "agents" and previous != key and processes[-1].agents:
            processes.append(_Process())
        processes[-1].add(key, records)
        previous = key
    # Of a file that is cut short, the header is what was saved of the first process's.
    headers = stream.header.get("rocprofiler-sdk-tool", [stream.header])
    headers = headers if isinstance(headers, list) else [headers]
    for place in range(len(processes)):
        try:
            header = msgspec.convert(headers[min(place, len(headers) - 1)], _Header)
        except (msgspec.ValidationError, IndexError) as error:
            raise source.refuse(f"it is not as rocprofv3 writes it ({error})") from error
        yield processes.pop(0).recording(header)


class _Process:
    """The arrays of one process, as they come."""

    def __init__(self) -> None:
        self.agents: list[_Agent] = []
        self._symbols: list[_Symbol] = []
        self._messages: Interner[str] = Interner()
        self._pieces: dict[str, list[pd.DataFrame]] = defaultdict(list)

    def add(self, key: str, records: list[Any]) -> None:
        if key == "agents":
            self.agents += records
        elif key == "kernel_symbols":
            self._symbols += records
        elif key == "kernel_dispatch":
            self._pieces["kernels"].append(_columns(records, _KERNEL))
        elif key == "memory_copy":
            self._pieces["copies"].append(_columns(records, _COPY))
        elif key == "counter_collection":
            self._add_counted(records)
        elif key == "marker_api" and records[0].key >= 0:
            text = self._messages.ids(markers.without_ids(record.value) for record in records)
            self._pieces["messages"].append(_columns(records, {"key": "key"}).assign(text=text))
        elif key not in _UNREAD_ARRAYS:
            self._pieces["calls"].append(_columns(records, _CALL))

    def _add_counted(self, records: list[_Counted]) -> None:
        self._pieces["counted"].append(_columns([one.dispatch_data for one in records], _KERNEL))
        readings = [
            (one.dispatch_data.dispatch_info.dispatch_id, reading.counter_id.handle, reading.value)
            for one in records
            for reading in one.records
        ]
        # A counter has a reading for each instance of its hardware block.
        table = pd.DataFrame(readings, columns=["dispatch", "id", "value"])
        self._pieces["counters"].append(table.groupby(["dispatch", "id"], as_index=False).sum())

    def _take(self, name: str) -> pd.DataFrame:
        return pd.concat(self._pieces.pop(name, [pd.DataFrame()]), ignore_index=True)

    def recording(self, header: _Header) -> Recording:
        gpus = {
            agent.logical_node_id: Gpu.of_agent(msgspec.structs.asdict(agent))
            for agent in self.agents
            if agent.type == _GPU
        }
        found = Recording(header.metadata.pid, "".join(header.metadata.command[:1]), gpus)
        numbers = {agent.id.handle: agent.logical_node_id for agent in self.agents}
        kinds = dict(enumerate(header.strings.buffer_records))
        if "calls" in self._pieces:
            found.calls = self._with_messages(_named(self._take("calls"), kinds))
        if "copies" in self._pieces:
            copies = _named(self._take("copies"), kinds)
            found.copies = copies.assign(
                source=_mapped(copies["source"], numbers), target=_mapped(copies["target"], numbers)
            )
        dispatches = "kernels" if "kernels" in self._pieces else "counted"
        if dispatches in self._pieces:
            kernels = self._with_symbols(self._take(dispatches))
            found.kernels = kernels.assign(agent=_mapped(kernels["agent"], numbers))
        if "counters" in self._pieces:
            counters, names = self._take("counters"), {c.id.handle: c.name for c in header.counters}
            name = texts(counters["id"], lambda number: names.get(number, f"counter {number}"))
            found.counters = counters.assign(name=name)
        return found

    def _with_messages(self, calls: pd.DataFrame) -> pd.DataFrame:
        if "messages" not in self._pieces:
            return calls
        messages, names = self._take("messages"), calls["name"].cat
        rows = lookup(messages["key"].to_numpy(), calls["correlation"].to_numpy())
        text = gather(messages["text"].to_numpy() + len(names.categories), rows)
        key = np.where((rows >= 0) & calls["domain"].str.startswith("MARKER"), text, names.codes)
        return calls.assign(name=categorical([*names.categories, *self._messages], key))

    def _with_symbols(self, kernels: pd.DataFrame) -> pd.DataFrame:
        symbols = _columns(self._symbols, _REGISTERS | {"id": "kernel_id"})
        rows = lookup(symbols["id"].to_numpy(), kernels.pop("symbol").to_numpy())
        names = [symbol.formatted_kernel_name for symbol in self._symbols] + [""]
        registers = {name: gather(symbols[name].to_numpy(), rows) for name in _REGISTERS}
        return kernels.assign(name=texts(rows, names.__getitem__), **registers)


def _columns(records: list[Any], fields: dict[str, str]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            name: np.fromiter(map(attrgetter(field), records), np.int64, len(records))
            for name, field in fields.items()
        }
    )


def _mapped(handles: "pd.Series[int]", numbers: dict[int, int]) -> "pd.Series[int]":
    """An agent that is not listed keeps its handle, and so stays apart from the others."""
    return handles.map(numbers).fillna(handles).astype(np.int64)


def _named(records: pd.DataFrame, kinds: dict[int, _Kind]) -> pd.DataFrame:
    """Kinds and operations are numbered differently from release to release."""
    kind, operation = records.pop("kind").to_numpy(), records.pop("operation").to_numpy()
    which, first = group_rows(kind, operation)
    names = [
        dict(enumerate(kinds.get(k, _Kind()).operations)).get(op, f"operation {k}.{op}")
        for k, op in zip(kind[first], operation[first], strict=True)
    ]
    domain = texts(kind, lambda number: kinds.get(number, _Kind()).kind)
    return records.assign(name=categorical(names, which), domain=domain)
