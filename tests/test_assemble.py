import pandas as pd

from tracelens_core import Kind, Role, assemble

NAMES = ["unused", "launch", "ncclDevKernel_AllReduce", "__amd_rocclr_copyBuffer", "gemm", "Memcpy"]


def test_parts_are_stacked_on_one_clock_with_blanks_and_roles():
    calls = pd.DataFrame(
        {"start": [100], "duration": 5, "kind": Kind.RUNTIME, "name": 1, "thread": 0}
    )
    kinds = [Kind.KERNEL, Kind.KERNEL, Kind.KERNEL, Kind.MEMCPY]
    work = pd.DataFrame(
        {"start": [110, 120, 130, 140], "duration": 2, "kind": kinds, "name": [2, 3, 4, 5]}
    )
    syncs = pd.DataFrame({"start": [150]}, index=[7])
    parts = [calls, pd.DataFrame(), work.assign(device=3)]
    trace = assemble(parts, NAMES, {"syncs": syncs, "copies": pd.DataFrame()}, clock_ns=1000)
    assert (trace.origin_ns, trace.start.tolist()) == (1100, [0, 10, 20, 30, 40])
    assert (list(trace.names), trace.name.tolist()) == (NAMES[1:], [0, 1, 2, 3, 4])
    assert (trace.thread.tolist(), trace.device.tolist()) == ([0, *[-1] * 4], [-1, *[3] * 4])
    assert trace.role[1:].tolist() == [Role.COMMUNICATION, Role.COPY, Role.COMPUTE, Role.COPY]
    assert {name: table.to_dict() for name, table in trace.side.items()} == {
        "syncs": {"start": {0: 50}}
    }
    assert syncs["start"].tolist() == [150]
