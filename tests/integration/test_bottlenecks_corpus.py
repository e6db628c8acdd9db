"""Idle blame, the replay and memory on real traces."""

import csv
import json

import numpy as np
import pytest

from tracelens_core import Kind

PLUGINS = ["pytorch", "bottlenecks"]
BERT = "amd-tracelens/h100/gaunernst_bert-small-uncased__1016001.json.gz"
TIMESFORMER = "amd-tracelens/h100/facebook_timesformer-base-finetuned-k400__1016002.json.gz"
QWEN = "amd-tracelens/h100/Qwen_Qwen1.5-0.5B-Chat__1016005.json.gz"
ALEXNET = "hta/critical_path/alexnet/benchmark_result_2869224_1695835535_trace.json.gz"


def unblameable_us(report):
    """The gaps that no launch follows, and the idle time before the host's first stack."""
    trace, events = report.trace, report.work.events.sort_values("start")
    recorded = trace.start[trace.kind == Kind.FRAME].min()
    total, reached = 0, trace.window[0]
    for start, end, launch in zip(events["start"], events["end"], events["launch"], strict=True):
        total += max((start if launch < 0 else min(start, recorded)) - reached, 0)
        reached = max(reached, end)
    return (total + trace.window[1] - reached) / 1e3


def test_the_accounts_balance_on_every_trace(corpus, run_pipeline):
    with (corpus / "gpu_totals.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    with_stacks = 0
    for row in rows:
        report = run_pipeline(corpus / row["trace"], plugins=PLUGINS)
        window = (report.trace.window[1] - report.trace.window[0]) / 1e3
        idle = report["idle_attribution"].query(f"device == {row['device']}")
        expected = pytest.approx(window - float(row["busy_us"]), abs=0.001 * int(row["events"]))
        assert idle["idle_us"].sum() == expected, row["trace"]
        assert report["critical_path"]["time_us"].sum() == pytest.approx(window), row["trace"]
        replayed = report.predict(np.ones(len(report.trace)))
        assert replayed == pytest.approx(window, rel=0.01), row["trace"]
        if "frame" in report.trace.labels:
            with_stacks += 1
            bare = idle["idle_us"][idle["frame"].isna()].sum()
            excused = unblameable_us(report)
            assert bare - excused <= 0.1 * (idle["idle_us"].sum() - excused), row["trace"]
    assert with_stacks > 10


@pytest.mark.parametrize(("trace", "least", "most"), [(BERT, 0, 0.05), (TIMESFORMER, 0.19, 0.22)])
def test_what_a_gpu_twice_as_fast_would_save(corpus, run_cli, trace, least, most):
    answer = json.loads(run_cli("what-if", corpus / trace, "--scale", "gpu=0.5", "--json").out)
    assert least <= round(1 - answer["predicted_us"] / answer["baseline_us"], 6) <= most


def test_timesformer_waits_for_its_preprocessing(corpus, run_pipeline):
    report = run_pipeline(corpus / TIMESFORMER, plugins=PLUGINS)
    idle = report["idle_attribution"].groupby(["cause", "within"])["idle_us"].sum()
    cause, within = idle.idxmax()
    assert cause == "data loading or preprocessing"
    assert within.endswith("video_classification.py(129): preprocess")
    assert idle.max() == pytest.approx(217_000, rel=0.01)
    assert report["verdict"]["bound"][0] == "host-bound"


def test_alexnet_against_holistic_trace_analysis(corpus, run_pipeline):
    span = "[param|pytorch.model.alex_net|0|0|0|measure|forward]@2"
    report = run_pipeline(corpus / ALEXNET, plugins=PLUGINS, critical_path_in=span)
    path = report["critical_path"]
    assert path["time_us"].sum() == pytest.approx(36_356, rel=0.01)  # the window ends first
    assert path["name"][0] == "cudaMalloc"
    assert path["time_us"][0] == 31_525
    counts = report["launch_stats"][
        ["launches", "short_launches", "slow_launches", "late_launches", "delay_us"]
    ].sum()
    assert counts.tolist() == [98, 23, 11, 43, 39_283]
    assert report["queue_depth"].set_index("stream")["max_depth"][7] == 18
    convolutions = report["kernel_sequences"].query("op == 'aten::conv2d'")
    commonest = convolutions.loc[convolutions["occurrences"].idxmax()]
    assert commonest[["length", "occurrences", "gpu_us", "host_us"]].tolist() == [4, 6, 2403, 5034]


def test_counters_are_tied_to_ops(corpus, run_pipeline):
    (path,) = (corpus / "hta/cupti_profiler").glob("*.json.gz")
    table = run_pipeline(path, plugins=PLUGINS)["op_counters"]
    assert set(table.groupby("counter")["calls"].sum()) == {77}
    assert set(table["op"][table["kernel"].str.contains("max_pool")]) == {
        "aten::max_pool2d_with_indices"
    }


def test_the_memory_peak_of_qwen(corpus, run_pipeline):
    report = run_pipeline(corpus / QWEN, plugins=PLUGINS)
    peak = 2_088_508_416
    assert report["memory_peak"].set_index("device")["peak_bytes"][0] == peak
    assert report["memory_owners"].query("device == 0")["live_bytes"].sum() == peak
    assert report["memory_timeline"]["allocated_bytes"].max() == peak


def test_a_run_names_the_rank_that_differs(corpus, run_pipeline):
    summary = run_pipeline(corpus / "wild/torchrec-4rank", plugins=PLUGINS, jobs=1)["summary"]
    verdict = summary["value"][(summary["metric"] == "verdict") & summary["rank"].isna()].item()
    assert verdict.startswith("communication-bound: on 3 of 4 ranks")
    assert "rank 2 is host-bound" in verdict
