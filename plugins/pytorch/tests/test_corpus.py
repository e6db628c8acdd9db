"""Real traces against figures that share no code with tracelens."""

import ast
import csv
import gzip
import json
import re
from collections import defaultdict

import pandas as pd
import pytest

GOLDENS = {
    "h100/Falconsai_nsfw_image_detection__1016002": "",
    "h100/Qwen_Qwen1.5-0.5B-Chat__1016005": "",
    "h100/facebook_timesformer-base-finetuned-k400__1016002": "",
    "h100/gaunernst_bert-small-uncased__1016001": "",
    "mi210/gpu_only_trace/gpu_only_trace": "",
    "mi300/Qwen_Qwen1.5-0.5B-Chat__1016005": "",
    "mi300/facebook_timesformer-base-finetuned-k400__1016002": "",
    "mi300/resnet_act_checkpoint": "_recompute",
    "perf_model/normalization/normalization_layer_test": "",
    "torch_compile_triton/trace": "",
}
# AMD TraceLens's fault "demands flows": it loses the memsets that have a launch but no flow.
# How many there are in each raw file:
FLOWLESS_MEMSETS = {
    "mi300/resnet_act_checkpoint": 81,
    "perf_model/normalization/normalization_layer_test": 5,
}
# Its fault "categories disagree": these ops are `other` (or go by their kernel's name) although
# the op above them has a category. The right values:
INHERITED_CATEGORIES = {
    "aten::_flash_attention_forward": {"SDPA_fwd"},
    "aten::fill_": {"SDPA_fwd"},  # inside the attention op, on MI300X
}
KEY = ["name", "process_name", "process_label", "thread_name"]
ARGUMENTS = ["Input Dims", "Input type", "Input Strides", "Concrete Inputs"]
GPU_CATEGORIES = ("kernel", "gpu_memcpy", "gpu_memset")


def close(expected, events):
    """To 0.01%, or to 0.001 µs per event: AMD TraceLens adds floats near 10^12."""
    return pytest.approx(expected, rel=1e-4, abs=0.001 * events, nan_ok=True)


def test_busy_and_total_time_match_the_independent_totals(corpus, run_pipeline):
    expected = defaultdict(dict)
    with (corpus / "gpu_totals.tsv").open() as file:
        for row in csv.DictReader(file, delimiter="\t"):
            expected[row["trace"]][int(row["device"])] = row
    assert len(expected) > 40
    for name, devices in expected.items():
        report = run_pipeline(corpus / name, plugins=["pytorch"], tables="*")
        timeline = dict(report)["gpu_timeline"].set_index(["device", "type"])["time ms"] * 1000
        assert set(timeline.index.levels[0]) == set(devices), name
        for device, row in devices.items():
            assert timeline[device, "busy_time"] == pytest.approx(float(row["busy_us"]), abs=1e-4)
            assert timeline[device, "total_time"] == pytest.approx(float(row["span_us"]), abs=1e-4)
        assert len(report.work.events) == sum(int(row["events"]) for row in devices.values())


def without_flowless_memsets(path, target):
    """Write the trace as AMD TraceLens sees it, and give the memsets that it loses."""
    document = json.loads(gzip.decompress(path.read_bytes()))
    events = document["traceEvents"]
    launched = {e["args"]["correlation"] for e in events if e.get("cat") == "cuda_runtime"}
    begun, ended = (
        {e["id"] for e in events if e.get("cat") == "ac2g" and e["ph"] == p} for p in "sf"
    )
    flowless = launched - (begun & ended)
    lost = [
        e for e in events if e.get("cat") in GPU_CATEGORIES and e["args"]["correlation"] in flowless
    ]
    for event in lost:
        event["cat"] = "overhead"  # ignored, but it keeps its place and so the UIDs hold
    target.write_text(json.dumps(document))
    return lost


@pytest.fixture(params=GOLDENS)
def golden(request, corpus, run_pipeline, tmp_path):
    """Our report and a reader of AMD TraceLens's, for the same trace and options."""
    name, suffix = request.param, GOLDENS[request.param]
    trace = corpus / "amd-tracelens" / f"{name}.json.gz"
    folder = corpus / "amd-tracelens" / f"{name}{suffix}_perf_report_csvs"
    if name in FLOWLESS_MEMSETS:
        without_flowless_memsets(trace, trace := tmp_path / "trace.json")
    labels = ["is_recompute"] if suffix else []
    report = run_pipeline(trace, plugins=["pytorch"], linked_only=True, group_by=labels)

    def read(table):
        path = folder / f"{table}.csv"
        return pd.read_csv(path) if path.exists() else None

    return report, read, labels


def keyed(table, key):
    rows = table.to_dict("records")
    cells = (
        tuple("" if row[k] is None or row[k] != row[k] else str(row[k]) for k in key)
        for row in rows
    )
    by_key = dict(zip(cells, rows, strict=True))
    assert len(by_key) == len(rows)
    return by_key


def paired(ours, theirs, key):
    assert list(ours.columns[: len(theirs.columns)]) == list(theirs.columns)
    ours, theirs = keyed(ours, key), keyed(theirs, key)
    assert ours.keys() == theirs.keys()
    return [(ours[k], theirs[k]) for k in theirs]


def assert_category(name, ours, theirs):
    if name in ("aten::copy_", "aten::_local_scalar_dense"):  # their transfers are copies here
        ours = ours - {"copy"} or theirs
    assert ours == theirs or ours == INHERITED_CATEGORIES.get(name), (name, ours, theirs)


def test_tables_match_amd_tracelens(golden):
    report, read, labels = golden
    events = len(report.work.events)
    for ours, theirs in paired(report["gpu_timeline"], read("gpu_timeline"), ["type", *labels]):
        assert ours["time ms"] * 1000 == close(theirs["time ms"] * 1000, events)
        assert ours["percent"] == pytest.approx(theirs["percent"], abs=0.01)
    if read("ops_summary") is None:  # it has no op tables for a trace without ops
        return

    launches = defaultdict(int)
    key = [*KEY, *ARGUMENTS, *labels]
    for ours, theirs in paired(report["ops_unique_args"], read("ops_unique_args"), key):
        count = sum(kernel["count"] for kernel in ours["kernel_details_summary"])
        launches[ours["name"]] += count
        assert_category(ours["name"], {ours["op category"]}, {theirs["op category"]})
        assert (ours["operation_count"], ours["ex_UID"]) == (
            theirs["operation_count"],
            theirs["ex_UID"],
        )
        for column in (column for column in theirs if "kernel_time" in column):
            each = 1 if column.endswith("_sum") else ours["operation_count"]
            assert ours[column] == close(theirs[column], max(count / each, 1)), (
                ours["name"],
                column,
            )
        assert ours["Percentage (%)"] == pytest.approx(theirs["Percentage (%)"], abs=0.01)
        assert_same_kernels(ours, theirs)

    for ours, theirs in paired(report["ops_summary"], read("ops_summary"), ["name", *labels]):
        categories = set(ast.literal_eval(theirs["Categories"]))
        assert_category(ours["name"], set(ours["Categories"]), categories)
        assert ours["Count"] == theirs["Count"]
        for column in ("total_direct_kernel_time", "total_subtree_kernel_time"):
            expected = close(theirs[f"{column}_sum"], launches[ours["name"]])
            assert ours[f"{column}_sum"] == expected
            assert ours[f"{column}_ms"] * 1000 == expected


def assert_same_kernels(ours, theirs):
    """Its fault "kernel details merge by position" lists a name once per place: add those up."""
    listed = ast.literal_eval(
        re.sub(r"np\.float64\(([^)]*)\)", r"\1", theirs["kernel_details_summary"])
    )
    expected = defaultdict(float)
    for kernel in listed:
        expected[kernel["name"], kernel["stream"]] += kernel["total_duration_us"]
    found = {
        (k["name"], k["stream"]): k["total_duration_us"] for k in ours["kernel_details_summary"]
    }
    assert found == pytest.approx(expected), ours["name"]


@pytest.mark.parametrize("name", FLOWLESS_MEMSETS)
def test_memsets_without_flows_count_for_their_ops(name, corpus, run_pipeline, tmp_path):
    trace = corpus / "amd-tracelens" / f"{name}.json.gz"
    lost = without_flowless_memsets(trace, tmp_path / "lossy.json")
    assert len(lost) == FLOWLESS_MEMSETS[name]
    assert all(event["name"].startswith("Memset") for event in lost)
    whole, lossy = (
        run_pipeline(path, plugins=["pytorch"], linked_only=True)["ops_summary"]
        for path in (trace, tmp_path / "lossy.json")
    )
    gained = (
        whole["total_direct_kernel_time_sum"].sum() - lossy["total_direct_kernel_time_sum"].sum()
    )
    assert gained == close(sum(event["dur"] for event in lost), len(lost))
