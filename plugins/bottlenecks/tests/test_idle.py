"""Idle blame, and what the screen makes of it."""

import pandas as pd
import pytest

from tracelens_core import Kind

PLUGINS = ["bottlenecks"]


def by(report, *keys):
    return (
        report["idle_attribution"]
        .groupby(list(keys) if len(keys) > 1 else keys[0])["idle_us"]
        .sum()
        .to_dict()
    )


def with_frames(builder, run_pipeline):
    """Labels `frame` as a loader would: with the nearest frame in a file of the user's."""
    bare = run_pipeline(builder)
    trace = bare.trace
    rows = bare.tree.nearest((trace.kind == Kind.FRAME) & trace.named(lambda n: "train.py" in n))
    frames = [trace.names[trace.name[row]] if row >= 0 else None for row in rows]
    return run_pipeline(trace.labelled(frame=pd.Categorical(frames)), plugins=PLUGINS)


def test_one_gap_is_split_by_what_the_host_did(builder, run_pipeline):
    builder.step(1, 0, 1000)
    builder.annotation("enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__", 0, 300)
    builder.op("aten::stack", 100, 50)
    builder.op("aten::empty", 300, 120)
    builder.launch(310, 100, name="cudaMalloc")
    builder.frame("torch/_dynamo/convert_frame.py(9): _compile", 420, 200)
    builder.launch(430, 20, name="cudaMalloc")
    builder.op("aten::item", 620, 30)
    builder.launch(630, 10, name="cudaStreamSynchronize")
    builder.op("aten::mm", 650, 45)
    builder.kernel("gemm", 700, 300, launch=builder.launch(685, 10))
    report = run_pipeline(builder, plugins=PLUGINS)
    assert by(report, "cause") == {
        "data loading or preprocessing": 300,
        "allocation": 100,
        "compilation": 200,
        "blocking sync": 30,
        "Python or dispatch overhead": 20 + 45,
        "launch latency": 5,
    }
    assert by(report, "cause", "op")["data loading or preprocessing", "aten::stack"] == 50
    assert set(report["idle_attribution"]["gaps"]) == {1}
    codes = "allocation blocking_sync compilation data_loading host_overhead launch_latency"
    assert list(by(report, "cause_code")) == codes.split()


@pytest.mark.parametrize("batch", [1, 3, 1000])
def test_the_size_of_batches_changes_nothing(builder, run_pipeline, monkeypatch, batch):
    monkeypatch.setattr("tracelens_bottlenecks.host._BATCH", batch)
    builder.step(1, 0, 300)
    for start in (0, 100, 200):
        builder.frame("io.py(1): preprocess", start, 60)
        builder.op("aten::mm", start + 60, 30)
        builder.kernel("gemm", start + 90, 10, launch=builder.launch(start + 80, 10))
    report = run_pipeline(builder, plugins=PLUGINS)
    table = report["idle_attribution"][["cause_code", "gaps", "idle_us"]]
    assert table.to_numpy().tolist() == [["data_loading", 3, 180], ["host_overhead", 3, 90]]
    assert report["what_if"].set_index("question_code")["gain_us"]["no_data_loading"] == 180
    assert report["critical_path"].set_index("name")["time_us"]["io.py(1): preprocess"] == 180


def test_a_trace_of_no_run_gets_no_verdict(builder, run_pipeline):
    builder.kernel("VADD", 0, 5)
    builder.kernel("VADD", 50, 5)
    report = run_pipeline(builder.build(is_run=False), plugins=PLUGINS)
    assert "verdict" not in report
    assert "idle_attribution" not in report
    assert "verdict" not in report["summary"]["metric"].tolist()


@pytest.mark.parametrize(
    ("frame", "is_data"),
    [
        ("app/io.py(3): preprocess", True),
        ("site-packages/PIL/Image.py(3): resize", True),
        ("torch/utils/data/dataloader.py(3): __next__", True),
        ("preprocess_and_train.py(3): main", False),
        ("/mnt/datasets/train.py(3): step", False),
    ],
)
def test_data_loading_is_known_by_function_or_library(builder, run_pipeline, frame, is_data):
    builder.step(1, 0, 120)
    builder.frame(frame, 0, 100)
    builder.kernel("gemm", 110, 10, launch=builder.launch(100, 10))
    causes = by(run_pipeline(builder, plugins=PLUGINS), "cause")
    assert causes.get("data loading or preprocessing", 0) == 100 * is_data


def test_slow_calls_and_unrecorded_time_are_not_python(builder, run_pipeline):
    builder.step(1, 0, 15_010)
    builder.launch(0, 3_000, name="cudaStreamCreate")
    builder.kernel("new", 15_000, 10, launch=builder.launch(13_000, 2_000))
    causes = by(run_pipeline(builder, plugins=PLUGINS), "cause")
    assert causes == {"slow driver call": 3_000, "unknown": 10_000, "compilation": 2_000}


def test_blame_follows_the_thread_that_was_awake(builder, run_pipeline):
    builder.step(1, 0, 420)
    builder.frame("train.py(1): forward", 0, 100)
    builder.op("aten::mm", 0, 100)
    builder.frame("train.py(2): backward", 100, 200)
    builder.op("MmBackward", 100, 200, thread=2)
    builder.kernel("grad", 160, 10, launch=builder.launch(150, 10, thread=2))
    builder.frame("train.py(3): update", 300, 110)
    builder.op("aten::add_", 300, 110)
    builder.kernel("add", 410, 10, launch=builder.launch(400, 10))
    report = with_frames(builder, run_pipeline)
    assert by(report, "op", "frame") == {
        ("aten::mm", "train.py(1): forward"): 100,
        ("MmBackward", "train.py(2): backward"): 60 + 130,
        ("aten::add_", "train.py(3): update"): 110,
    }
    table = report["idle_attribution"].set_index("op")
    assert table.loc["MmBackward", "gaps"] == 2
    screen = {section.title: content for section, content in report.sections()}
    assert screen["Why the GPU waits"].to_numpy().tolist() == [
        ["Python or dispatch overhead", 400, "48% train.py(2): backward"]
    ]
    assert screen["Verdict"].startswith("host-bound: ")
    assert report["summary"].set_index("metric")["value"]["verdict"] == screen["Verdict"]


def test_one_device_waits_for_another(builder, run_pipeline):
    builder.step(1, 0, 20)
    builder.kernel("gemm", 10, 200, launch=builder.launch(0, 10))
    builder.kernel("gemm", 210, 50, launch=builder.launch(10, 10), device=1, stream=8)
    causes = by(run_pipeline(builder, plugins=PLUGINS), "device", "cause")
    assert causes[1, "waiting on another stream"] == 190


def test_a_busy_device_gets_no_section_on_waiting(builder, run_pipeline):
    builder.call("aten::mm", 0, "gemm", 1000)
    report = run_pipeline(builder, plugins=PLUGINS)
    assert "Why the GPU waits" not in [section.title for section, _ in report.sections()]
    assert report["verdict"]["bound"][0] == "compute-bound"


@pytest.mark.parametrize(("returns_us", "cause"), [(5900, "blocking_sync"), (9000, "driver_call")])
def test_a_sync_that_outlasts_every_device_waits_for_the_driver(
    builder, run_pipeline, returns_us, cause
):
    builder.step(1, 0, returns_us + 110)
    builder.kernel("short", 10, 990, launch=builder.launch(0, 5))
    builder.kernel("long", 10, 4990, launch=builder.launch(5, 5), device=1)
    builder.launch(10, returns_us - 10, name="cudaDeviceSynchronize")
    builder.kernel("next", returns_us + 10, 100, launch=builder.launch(returns_us, 5))
    idle = by(run_pipeline(builder, plugins=PLUGINS), "device", "cause_code")
    assert idle[0, cause] == returns_us - 1000


def on_a_shared_gpu(builder, turns):
    """The host launches 2 µs of work every 100, and the GPU runs what it has every 2,000."""
    builder.step(1, 0, 2000 * turns + 100)
    for n in range(20 * turns):
        builder.op("aten::add", 100 * n, 100)
        turn = 2000 * (n // 20 + 1)
        builder.kernel("add", turn + 2 * (n % 20), 2, launch=builder.launch(100 * n + 90, 10))
    return builder


def test_work_that_starts_late_is_not_put_down_to_a_silent_host(builder, run_pipeline):
    report = run_pipeline(on_a_shared_gpu(builder, 40), plugins=PLUGINS)
    assert by(report, "cause_code", "within")["unknown", "cudaLaunchKernel"] == 40 * 1900
    # Without the first wait: 39 × 1,900 of 78,100.
    assert "95% because launched work starts late" in report["verdict"]["verdict"][0]


def test_only_the_first_of_many_waits_is_for_earlier_work(builder, run_pipeline):
    report = run_pipeline(on_a_shared_gpu(builder, 4), plugins=PLUGINS)
    assert report["stalls"]["kind"].tolist() == ["queued_work", *["unrecorded_wait"] * 3]
    # The remaining 6,100 hold 4 × 40 of work.
    assert "the GPU is idle 97% of the time" in report["verdict"]["verdict"][0]


def test_the_timeline_names_a_wait_for_earlier_work(builder, run_pipeline):
    gaps = run_pipeline(on_a_shared_gpu(builder, 2), plugins=PLUGINS)["idle_gaps"]
    assert gaps["cause"].tolist()[:2] == ["a wait for work queued before recording", "unknown"]
