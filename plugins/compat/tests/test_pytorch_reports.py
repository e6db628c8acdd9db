"""The two PyTorch scripts and the comparison, on traces made by hand. Times are µs."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from compat_runs import run_fixture  # noqa: F401

from tracelens_compat.scripts import SCRIPTS
from tracelens_core import open_report
from tracelens_core.testing import TraceBuilder

REPORT, INFERENCE, COMPARE = "perf_report_pytorch", "_inference", "perf_reports_pytorch"
TRACE = "--profile_json_path"
USUAL = {
    *("gpu_timeline", "ops_summary_by_category", "ops_summary", "ops_unique_args"),
    *("unified_perf_summary", "GEMM", "coll_analysis"),
}
ARCH = {"name": "Toy", "mem_bw_gbps": 1000, "max_achievable_tflops": {"matrix_fp32": 1}}


def matrices(m):
    return {"dims": [[m, 100], [100, 100]], "types": ["float", "float"]}


def write_trace(path, gemm_us=40):
    builder = TraceBuilder()
    builder.frame("model.py(3): forward", 0, 300)
    builder.frame("nn.Module: Net_0", 1, 200)
    builder.frame("nn.Module: Linear_2", 2, 20)
    builder.call("aten::mm", 5, "gemm", gemm_us, kernel_start=100, **matrices(100))
    builder.call("aten::mm", 30, "small_gemm", 4, kernel_start=200, **matrices(10))
    builder.frame("torch/utils/checkpoint.py(9): recompute_fn", 50, 20)
    builder.call("aten::gelu", 55, "gelu", 6, kernel_start=206, dims=[[64]], types=["float"])
    builder.kernel("ncclDevKernel_AllReduce", 100, 10, launch=builder.launch(80), stream=9)
    builder.kernel("unlinked", 50, 20)
    return builder.write(path)


@pytest.fixture
def trace(tmp_path):
    return write_trace(tmp_path / "run.json.gz")


def times(tables):
    return tables["gpu_timeline"].set_index("type")["time ms"].mul(1000).round(6).to_dict()


def test_by_default_only_linked_events_count_and_nothing_is_added(run, trace):
    tables = run.tables(REPORT, TRACE, trace)
    assert set(tables) == USUAL
    assert list(tables["gpu_timeline"]) == ["type", "time ms", "percent"]
    assert (times(tables)["busy_time"], times(tables)["total_time"]) == (50, 112)
    assert "1 GPU events have no recorded launch" in run.last.err
    assert not tables["unified_perf_summary"].filter(regex="Roofline|entry_point").size


def test_the_default_output_is_a_workbook_beside_the_trace(run, trace, tmp_path):
    assert run(REPORT, TRACE, trace).code == 0
    assert set(open_report(tmp_path / "run_perf_report.xlsx")) >= USUAL


def test_a_folder_keeps_its_other_files(run, trace, tmp_path):
    (tmp_path / "out").mkdir()
    for name, text in (("GEMM.csv", ""), ("mine.csv", "old")):
        (tmp_path / "out" / name).write_text(text)
    outputs = ["--output_csvs_dir", "out", "--output_xlsx_path", "a.xlsx"]
    assert run(REPORT, TRACE, trace, *outputs).code == 0
    assert (tmp_path / "out/mine.csv").read_text() == "old"
    assert open_report("out")["GEMM"]["param: M"].tolist() == [100, 10]
    assert open_report("a.xlsx")["GEMM"]["param: M"].tolist() == [100, 10]


def test_flags_that_add_tables_and_columns(run, trace):
    tables = run.tables(
        *(REPORT, TRACE, trace, "--include_unlinked_kernels", "--enable_kernel_summary"),
        *("--short_kernel_study", "--short_kernel_threshold_us", 7, "--include_overlap_info"),
        *("--short_kernel_histogram_bins", 2, "--micro_idle_thresh_us", 5, "--include_call_stack"),
        *("--disable_coll_analysis", "--group_by_num_kernels", "--include_first_occurrence_time"),
    )
    assert "coll_analysis" not in tables
    assert [times(tables)[row] for row in ("busy_time", "micro_idle_time")] == [70, 2]
    assert tables["kernel_summary"]["Kernel duration (µs)_sum"].tolist() == [40, 20, 10, 6, 4]
    assert tables["short_kernel_histogram"].to_numpy().tolist() == [[4, 5, 1], [5, 6, 1]]
    for name in ("GEMM", "ops_unique_args", "unified_perf_summary"):
        assert tables[f"{name}_kl_overlap"]["overlap_pct_mean"][0] == 0.25
        assert ("num_kernels" in tables[name]) == (name != "unified_perf_summary")
    assert tables["unified_perf_summary"]["entry_point"][0] == "model.py(3): forward"
    assert tables["ops_unique_args"]["first_occurrence_time"].tolist() == [0, 45, 50, 25]


def test_flags_that_cut_and_split_tables(run, trace):
    limits = ["--topk_ops", 2, "--topk_roofline_ops", 1, "--topk_short_kernels", 1]
    tables = run.tables(REPORT, TRACE, trace, *limits, "--short_kernel_study", "--detect_recompute")
    rows = [len(tables[name]) for name in ("ops_unique_args", "GEMM", "short_kernels_summary")]
    assert rows == [2, 1, 1]
    recomputed = tables["ops_summary"].set_index("name")["is_recompute"].to_dict()
    assert recomputed == {"aten::mm": False, "aten::gelu": True}


def test_several_devices_stay_apart(run, builder, tmp_path):
    for device in (0, 1):
        builder.kernel("k", 10, 5, launch=builder.launch(device * 3), device=device)
    tables = run.tables(REPORT, TRACE, builder.write(tmp_path / "two.json"))
    assert set(tables) == {"gpu_timeline"}
    assert tables["gpu_timeline"]["device"].tolist() == [0] * 8 + [1] * 8


@pytest.mark.parametrize("source", ["file", "package"])
def test_rooflines_need_an_arch(run, trace, tmp_path, monkeypatch, source):
    path = tmp_path / "site/my_specs/Agent/Analysis/utils/arch/MI300X.json"
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps(ARCH))
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.setenv("TL_EXTENSION", "json:my_specs")
    flag = ["--gpu_arch_json_path", path] if source == "file" else ["--gpu_arch_platform", "MI300X"]
    tables = run.tables(REPORT, TRACE, trace, *flag)
    for name in ("GEMM", "unified_perf_summary"):  # 2e6 FLOPs at 1 TFLOPS, in 40 µs
        assert tables[name]["Pct Roofline_mean"][0] == pytest.approx(5)
        assert "peak_basis" not in tables[name]


def test_a_second_trace_is_paired_with_the_first(run, trace, tmp_path):
    slower = write_trace(tmp_path / "other/run.json.gz", gemm_us=60)
    tables = run.tables(REPORT, TRACE, trace, "--comparison_json_path", slower)
    row = tables["unified_perf_summary"].iloc[0]
    assert (row["speedup (trace2/trace1)"], row["delta_us (trace2 - trace1)"]) == (1.5, 20)
    gemms = tables["diff_stats"].query("name == 'gemm'")
    assert gemms.set_index("source")["kernel_time"].to_dict() == {"trace1": 40, "trace2": 60}


def test_grouping_by_module(run, trace):
    tables = run.tables(INFERENCE, TRACE, trace, "--group_by_parent_module")
    row = tables["ops_summary"].iloc[0]
    assert row["parent_module"] == "nn.Module: Linear"
    assert row["call_stack_first"] == str(["aten::mm", "nn.Module: Linear_2", "nn.Module: Net_0"])
    assert "parent_module" not in tables["GEMM"]


def test_pseudo_ops_are_off_unless_asked_for(run, builder, tmp_path):
    builder.call("sglang_profiler::norm_12", 0, "k", 5)
    path = builder.write(tmp_path / "t.json")
    names = [
        run.tables(INFERENCE, TRACE, path, *flags)["ops_summary"]["name"].item()
        for flags in ([], ["--enable_pseudo_ops"])
    ]
    assert names == ["sglang_profiler::norm_12", "sglang_profiler::norm"]


def test_comparing_reports(run, trace, tmp_path):
    slower = write_trace(tmp_path / "slow.json", gemm_us=60)
    run(REPORT, TRACE, trace, "--output_xlsx_path", "a.xlsx")
    run(REPORT, TRACE, slower, "--output_csvs_dir", "b")
    tables = run.tables(COMPARE, "a.xlsx", "b", "--names", "x", "y", "--sheets", "ops_summary")
    (table,) = tables.values()
    assert table["total_direct_kernel_time_ms__y_diff"].tolist() == pytest.approx([0.02, 0])
    other = ["--output", "c.xlsx", "--sheets", "roofline"]
    assert run(COMPARE, "a.xlsx", "b").code == run(COMPARE, "b", "a.xlsx", *other).code == 0
    assert open_report("comparison.xlsx")["GEMM_intersect_b"]["name_count__b_diff"].sum() == 0
    assert "GEMM_intersect_a" in open_report("c.xlsx")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--enable-origami"], "--enable-origami cannot be honoured"),
        (["--inductor_cache_dir", "x"], "--inductor_cache_dir cannot be honoured"),
        (["--gpu_arch_platform", "MI3000"], "No arch is named"),
        (["--output_xlsx_path", "report.xls"], "must end in .xlsx"),
        (["--comparison_json_path", "absent.json"], "absent.json: no such file"),
        (["--topk_ops", "0"], "1 or more"),
        (["--capture_folder", "x"], "unrecognized arguments"),
    ],
)
def test_refusals_write_nothing(run, trace, tmp_path, flags, message):
    assert message in run.refusal(REPORT, TRACE, trace, *flags)
    assert list(tmp_path.iterdir()) == [trace]


def test_a_trace_with_nothing_to_report_says_why(run, builder, tmp_path):
    builder.kernel("unlinked", 50, 20)
    message = run.refusal(REPORT, TRACE, builder.write(tmp_path / "t.json"))
    assert "--include_unlinked_kernels" in message


def test_every_script_is_installed_and_has_help(run):
    folder = Path(sys.executable).parent
    for name in SCRIPTS:
        assert list(folder.glob(f"{name}*"))
        assert f"usage: {name}" in run(name, "--help").out
    done = subprocess.run([folder / name], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (2, "tracelens: Give --kernel NAME.\n")
