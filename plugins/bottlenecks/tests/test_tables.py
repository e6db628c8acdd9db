"""Launch statistics, sequences, counters and memory."""

import numpy as np
import pandas as pd
import pytest

from tracelens_core import Role

PLUGINS = ["bottlenecks"]


def test_launch_statistics_and_queue_depth(builder, run_pipeline):
    builder.step(1, 0, 400)
    builder.kernel("long", 10, 290, launch=builder.launch(0, 10))
    builder.kernel("tiny", 300, 2, launch=builder.launch(20, 10))
    builder.kernel("usual", 302, 80, launch=builder.launch(200, 60))
    report = run_pipeline(builder, plugins=PLUGINS)
    stats = report["launch_stats"].iloc[0]
    assert stats.filter(like="launches").tolist() == [3, 1, 1, 1]  # all, short, slow and late
    assert stats["delay_us"] == 312
    queue = report["queue_depth"].iloc[0]
    assert queue["max_depth"] == 2
    assert queue["mean_depth"] == (10 + 280 + 102) / 400
    assert queue["empty_pct"] == pytest.approx(100 * (400 - 10 - 282) / 400)


def test_a_graph_is_one_launch_and_many_queued_events(builder, run_pipeline):
    graph = builder.launch(0, 10, name="hipGraphLaunch")
    for start in (10, 20, 30):
        builder.kernel("step", start, 10, launch=graph)
    report = run_pipeline(builder, plugins=PLUGINS)
    assert report["launch_stats"].iloc[0][["launches", "gpu_events"]].tolist() == [1, 3]
    assert report["queue_depth"]["max_depth"][0] == 2  # the window opens as the first starts


def test_overlap(builder, run_pipeline):
    builder.kernel("gemm", 0, 30)
    builder.kernel("nccl", 20, 40, stream=9, role=Role.COMMUNICATION)
    row = run_pipeline(builder, plugins=PLUGINS)["compute_comm_overlap"].iloc[0]
    assert row[["overlapped_comm_us", "exposed_comm_us", "overlap_pct"]].tolist() == [10, 30, 25]


def test_sequences_differ_by_order_and_count_under_the_outermost_op(builder, run_pipeline):
    for number, names in enumerate(["abc", "abc", "acb", "ab", "ab"]):
        builder.op("outer", 100 * number, 50)
        builder.op("inner", 100 * number + 1, 40)
        for place, name in enumerate(names):
            start = 100 * number + 10 * place + 2
            builder.kernel(name, start + 2, 5, launch=builder.launch(start))
    table = run_pipeline(builder, plugins=PLUGINS)["kernel_sequences"]
    assert table.to_numpy().tolist() == [["outer", 3, 2, 30, 100, ["a", "b", "c"]]]


@pytest.mark.parametrize(("launches", "ops"), [(3, ["mm", "relu"]), (2, [None, None])])
def test_counters_go_to_ops_in_launch_order(builder, run_pipeline, launches, ops):
    for number, name in enumerate(["mm", "relu", "mm"][:launches]):
        builder.op(name, 10 * number, 5)
        builder.launch(10 * number + 1)
    readings = {"range": [0, 1, 2], "name": ["gemm", "max", "gemm"], "value": [1.0, 10, 100]}
    counters = pd.DataFrame(readings).assign(counter="flops", start=0, duration=0)
    report = run_pipeline(builder.build(side={"counters": counters}), plugins=PLUGINS)
    assert report["op_counters"][["op", "kernel", "total"]].to_numpy().tolist() == [
        [ops[0], "gemm", 101],
        [ops[1], "max", 10],
    ]


def test_counters_that_name_their_kernel_need_no_launch_order(builder, run_pipeline):
    builder.call("mm", 0, "gemm", 5)
    builder.op("relu", 10, 5)
    uid = builder.kernel("max", 20, 5, launch=builder.launch(11))
    counters = pd.DataFrame([{"range": 0, "name": "max", "counter": "c", "value": 7.0, "uid": uid}])
    report = run_pipeline(builder.build(side={"counters": counters}), plugins=PLUGINS)
    assert report["op_counters"][["op", "total"]].to_numpy().tolist() == [["relu", 7]]


def allocations(start_us, address, size, before=None):
    total = pd.NA if before is None else before + np.cumsum(size)
    table = pd.DataFrame({"start": np.array(start_us) * 1000, "address": address, "bytes": size})
    table = table.assign(thread=0, device=0, total_allocated=total, total_reserved=pd.NA)
    return {"allocations": table.astype({"total_allocated": "Int64", "total_reserved": "Int64"})}


@pytest.mark.parametrize(("before", "earlier"), [(1000, 1000), (None, 0)])
def test_the_peak_and_who_holds_it(builder, run_pipeline, before, earlier):
    builder.op("aten::mm", 0, 10)
    builder.op("aten::empty", 1, 3)
    builder.op("aten::relu", 10, 10)
    builder.op("aten::cat", 20, 10)
    side = allocations([2, 12, 15, 22, 28], [1, 2, 2, 2, 1], [100, 30, -30, 50, -100], before)
    report = run_pipeline(builder.build(side=side), plugins=PLUGINS)
    peak = report["memory_peak"].iloc[0]
    assert peak[["peak_bytes", "time_us", "op"]].tolist() == [earlier + 150, 22, "aten::cat"]
    owners = report["memory_owners"].set_index("op")["live_bytes"].to_dict()
    assert owners.pop("(allocated before recording)", 0) == earlier
    assert owners == {"aten::mm": 100, "aten::cat": 50}
    assert report["summary"].set_index("metric")["value"]["peak_memory_bytes"] == earlier + 150


def test_a_long_curve_is_thinned_and_keeps_its_peak(builder, run_pipeline):
    builder.op("aten::mm", 0, 20_000)
    sizes = np.tile([8, -8], 10_000)
    sizes[12_344:12_346] = 999, -999
    side = allocations(np.arange(20_000), 1, sizes, before=0)
    curve = run_pipeline(builder.build(side=side), plugins=PLUGINS)["memory_timeline"]
    assert 500 <= len(curve) <= 1002
    assert curve.loc[curve["allocated_bytes"].idxmax()][
        ["time_us", "allocated_bytes"]
    ].tolist() == [12_344, 999]
    assert curve["time_us"].is_monotonic_increasing
