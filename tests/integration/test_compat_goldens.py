"""The scripts against AMD TraceLens 1.0's own reports: files, columns and values.

The FLOPs and bytes in these reports are compared in test_perfmodels_corpus.py.
"""

import re

import pandas as pd
import pytest
from compat_runs import read_csvs, run_fixture  # noqa: F401

QWEN = "Qwen_Qwen1.5-0.5B-Chat__1016005"
TIMESFORMER = "facebook_timesformer-base-finetuned-k400__1016002"
NORMS, RESNET = "perf_model/normalization/normalization_layer_test", "mi300/resnet_act_checkpoint"
EAGER = [
    *(f"{gpu}/{model}" for gpu in ("h100", "mi300") for model in (QWEN, TIMESFORMER)),
    "h100/Falconsai_nsfw_image_detection__1016002",
    "h100/gaunernst_bert-small-uncased__1016001",
    "mi210/gpu_only_trace/gpu_only_trace",
    "torch_compile_triton/trace",
    NORMS,
    RESNET,
]
SERVERS = [
    "sglang_decode",
    "vllm_decode_full",
    "vllm_prefilldecode_piecewise",
    "xdit_flux.1_aiter_sage",
]
# The ops with memsets that have no flow, which AMD TraceLens loses.
WITH_MEMSETS = {
    NORMS: "batch_norm|instance_norm|aten::mean|mse_loss$",
    RESNET: "convolution|aten::mean|mse_loss$",
}
KEYS = [
    *("name", "type", "parent_module", "is_recompute", "num_kernels", "Parent cpu_op"),
    *("Kernel name", "Kernel stream", "Input Dims", "Input dims", "Input type", "Input Strides"),
    *("Input strides", "Concrete Inputs", "In msg nelems"),
]
# Ops that also run inside other modelled ops, where its roofline tables count them a second time.
NESTED = (
    r"aten::(copy_|add_?|div|mean|min|max|cumsum|(add)?mm|upsample\w*|(native|miopen)_\w+_norm)"
)
KERNEL_TIME = "Kernel Time (µs)_sum"
FIGURES = r"time|Time \(|duration \(|^dur_|[cC]ount$"


def assert_same_layout(ours, golden):
    assert set(ours) == set(golden)
    for name, table in golden.items():
        assert list(ours[name]) == list(table), name


def by_key(table, figures):
    """Rows that differ only in their thread or category are added up."""
    keys = [
        table[key].astype(object).fillna("").map(lambda v: str(v).removesuffix(".0"))
        for key in KEYS
        if key in table
    ]
    groups = table[figures].groupby(keys)
    return groups.sum(min_count=1), groups.size()


def assert_same_figures(name, ours, golden, figures=FIGURES):
    """Its times are floats counted from 1970 or from boot, and off by up to 0.001 µs an event."""
    columns = [c for c in golden.select_dtypes("number") if re.search(figures, c) and c not in KEYS]
    (found, our_rows), (expected, rows) = by_key(ours, columns), by_key(golden, columns)
    assert set(found.index) == set(expected.index), name
    alike = rows.index[rows == our_rows.loc[rows.index]]
    for column in columns:
        chosen = rows.index if re.search("sum$|_ms$|[cC]ount$", column) else alike
        assert found.loc[chosen, column].tolist() == pytest.approx(
            expected.loc[chosen, column].tolist(), rel=2e-3, abs=2e-3, nan_ok=True
        ), (name, column)


def assert_same_values(ours, golden, *, with_memsets=None):
    def rest(table, ops):
        return table[~table["name"].str.contains(ops)] if ops else table

    if not with_memsets:
        assert_same_figures(
            "gpu_timeline", ours["gpu_timeline"], golden["gpu_timeline"], "time|percent"
        )
    for name in {"ops_summary", "ops_unique_args"} & set(golden):
        figures = FIGURES if with_memsets else f"{FIGURES}|^Percentage"
        assert_same_figures(name, *(rest(t[name], with_memsets) for t in (ours, golden)), figures)
    if "ops_summary" in golden:
        # What it calls `other` may have a category here; what it names has the same one, but for
        # transfers.
        keys = [key for key in KEYS if key in golden["ops_summary"]]
        both = golden["ops_summary"].merge(ours["ops_summary"], on=keys)
        named = both[~both["Categories_x"].str.contains("other") & (both["name"] != "aten::copy_")]
        assert named["Categories_y"].tolist() == named["Categories_x"].tolist()
    for name in (name for name, table in golden.items() if "UID_first" in table):
        found, expected = (
            rest(t[name], with_memsets).groupby("name")[KERNEL_TIME].sum() for t in (ours, golden)
        )
        assert all(re.fullmatch(NESTED, op) for op in expected.index.difference(found.index)), name
        for op, time in found.items():
            fewer = re.fullmatch(NESTED, op) and time < expected[op]
            assert fewer or time == pytest.approx(expected[op], rel=2e-3), (name, op)
    if "unified_perf_summary" in golden and not with_memsets:
        found, expected = (t["unified_perf_summary"][KERNEL_TIME] for t in (ours, golden))
        assert found.sum() == pytest.approx(expected.sum(), rel=1e-3)


@pytest.mark.parametrize("name", EAGER)
def test_pytorch(run, corpus, name):
    (folder,) = (corpus / "amd-tracelens").glob(f"{name}*_perf_report_csvs")
    flags = ["--enable_kernel_summary", "--short_kernel_study"]
    path = corpus / f"amd-tracelens/{name}.json.gz"
    ours = run.tables(
        "perf_report_pytorch",
        *("--profile_json_path", path, *(["--detect_recompute"] if name == RESNET else flags)),
    )
    golden = read_csvs(folder)
    golden.pop("Reduce_bwd", None)  # its one kernel is an aten::div's, and counts there
    assert_same_layout(ours, golden)
    assert_same_values(ours, golden, with_memsets=WITH_MEMSETS.get(name))
    for table in ("kernel_summary", "short_kernels_summary", "coll_analysis"):
        if len(expected := golden.get(table, ())):
            if "Parent cpu_op" in expected:  # it counts unlinked kernels here, and nowhere else
                expected = expected.dropna(subset="Parent cpu_op")
            assert_same_figures(table, ours[table], expected, r"^dur_|\)[_ ](sum|m)|count$")


@pytest.mark.parametrize("name", SERVERS)
def test_inference(run, corpus, name):
    folder = corpus / "amd-tracelens/inference" / name
    ours = run.tables(
        *("_inference", "--profile_json_path", next(folder.glob("*.json.gz"))),
        *("--capture_folder", folder / "capture_traces", "--enable_pseudo_ops"),
        *("--group_by_parent_module", "--group_by_num_kernels", "--include_call_stack"),
    )
    golden = read_csvs(folder / "perf_csvs")
    assert_same_layout(ours, golden)
    assert_same_values(ours, golden)
    stacks = (t["ops_summary"].set_index(KEYS[:3:2])["call_stack_first"] for t in (ours, golden))
    assert next(stacks).to_dict() == next(stacks).to_dict()


@pytest.mark.parametrize(
    ("inputs", "names", "reference"),
    [
        (f"*[13]00/{QWEN}*_csvs", ["h100", "mi300"], "compare_test_e2e"),
        ("compare_test/*thread/*_csvs", ["256thread", "512thread"], "compare_test"),
    ],
)
def test_comparisons(run, corpus, inputs, names, reference):
    root = corpus / "amd-tracelens"
    ours = run.tables("perf_reports_pytorch", *sorted(root.glob(inputs)), "--names", *names)
    golden = read_csvs(next(root.glob(f"{reference}/reference/*")))
    assert_same_layout(ours, golden)
    if reference == "compare_test_e2e":  # it repeats a kernel for each pair of ops that launch it
        del golden["kernel_summary"]
    for name, table in golden.items():
        columns = list(table.select_dtypes("number"))
        found, expected = (
            t[columns].astype(float).round(6).sort_values(columns, ignore_index=True)
            for t in (ours[name], table)
        )
        pd.testing.assert_frame_equal(found, expected, atol=1e-5, obj=name)


@pytest.mark.parametrize("name", ["jax06_conv", "jax08_gemm"])
def test_jax(run, corpus, name):
    ours = run.tables("_jax", "--profile_path", corpus / f"xplane/{name}.xplane.pb")
    golden = read_csvs(corpus / "xplane/amd-tracelens-output" / name)
    assert_same_layout(ours, golden)
    for table in {"op_conv", "op_gemm"} & set(golden):
        for param in golden[table].filter(regex="simulation|per_element|output_shape"):
            assert set(ours[table][param]) == set(golden[table][param]), param
    table = "kernel_launchers_summary"
    assert_same_figures(table, ours[table], golden[table], f"{FIGURES}|^Percentage")


def test_rocprof(run, corpus):
    path = corpus / "rocprof_json/908_results.json.gz"
    ours = run.tables("_rocprof", "--profile_json_path", path, "--short_kernel_study")
    golden = read_csvs(corpus / "rocprof_json/amd-tracelens-output")
    assert_same_layout(ours, golden)
    found, expected = (tables["kernel_summary"].iloc[0, 1:7] for tables in (ours, golden))
    assert (found * [1, *[1000] * 5]).tolist() == pytest.approx(expected.tolist())  # its µs are ns
    assert ours["short_kernels_summary"]["Short Kernel count"].sum() == 35_968


def test_pftrace(run, corpus):
    ours = {}
    for script in ("hip_activity", "hip_api", "memory_copy"):
        ours |= run.tables(script, "--trace_path", corpus / "pftrace/csc_taylor.pftrace")
    golden = read_csvs(corpus / "pftrace/amd-tracelens-output")
    assert_same_layout(ours, golden)
    for tables in (ours, golden):  # its first launch has two kernels, of which it keeps one
        calls = tables["api_kernel_summary"]
        tables["api_kernel_summary"] = calls[~calls["Kernel Name"].str.startswith("taylor_base")]
    for name in set(golden) - {"category_summary"}:
        for column in golden[name].filter(regex=r"\(ns\)|\(ms\)|_ns|%|[cC]ount|bytes"):
            expected = sorted(golden[name][column])
            assert sorted(ours[name][column]) == pytest.approx(expected), (name, column)
