"""The built-in tables on traces small enough to work out by hand."""

import numpy as np
import pandas as pd
import pytest

from tracelens_core import KernelInfo, NotApplicable, Role, hookimpl


class Classifier:
    @hookimpl
    def tracelens_classify_op(self, name):
        return {"mm": "GEMM", "attention": "SDPA_fwd"}.get(name)

    @hookimpl
    def tracelens_classify_kernel(self, name):
        if name == "all_reduce":
            return KernelInfo(role=Role.COMMUNICATION)
        return KernelInfo(category={"add": "elementwise", "gemm": "GEMM"}.get(name))


def rows(table, *columns):
    return [tuple(row) for row in table[list(columns)].to_numpy().tolist()]


def test_a_category_is_the_ops_then_its_ancestors_then_its_kernels(builder, run_pipeline):
    builder.call("mm", 0, "add", 8)
    builder.op("attention", 20, 10)
    builder.call("inner", 21, "add", 7)
    builder.call("plus", 40, "add", 6)
    builder.call("unknown", 60, "mystery", 5)
    builder.call("collective", 80, "all_reduce", 50)
    table = run_pipeline(builder, plugins=[Classifier()])["ops_unique_args"]
    assert rows(table, "name", "op category") == [
        ("mm", "GEMM"),
        ("inner", "SDPA_fwd"),
        ("plus", "elementwise"),
        ("unknown", "other"),
    ]


@pytest.mark.parametrize(
    ("name", "categories"), [("lib::fused", ["elementwise"]), ("forward", ["GEMM", "elementwise"])]
)
def test_an_operator_has_one_category_and_a_marker_range_those_of_its_kernels(
    builder, run_pipeline, name, categories
):
    builder.op(name, 0, 10)
    builder.kernel("add", 10, 10, launch=builder.launch(1))
    builder.kernel("gemm", 20, 30, launch=builder.launch(3))
    table = run_pipeline(builder, plugins=[Classifier()])["ops_summary"]
    assert table["Categories"].tolist() == [categories]


def test_a_graph_replay_is_one_op_whose_kernels_keep_their_categories(builder, run_pipeline):
    graph = builder.launch(0, name="cudaGraphLaunch")
    builder.kernel("add", 10, 10, launch=graph)
    builder.kernel("gemm", 20, 30, launch=graph)
    report = run_pipeline(builder, plugins=[Classifier()])
    assert rows(report["ops_summary"], "name", "Count", "Categories") == [
        ("cudaGraphLaunch", 1, ["GEMM", "elementwise"])
    ]
    by_category = report["ops_summary_by_category"]
    assert rows(by_category, "op category", "Percentage (%)") == [("GEMM", 75), ("elementwise", 25)]


def test_unlinked_events_are_one_row_unless_left_out(builder, run_pipeline):
    builder.kernel("add", 0, 10)
    builder.kernel("gemm", 10, 20)
    builder.call("mm", 36, "gemm", 10)
    report = run_pipeline(builder, plugins=[Classifier()])
    table = report["ops_unique_args"]
    assert rows(table, "name", "operation_count", "total_direct_kernel_time_sum") == [
        ("(no launch recorded)", 2, 30),
        ("mm", 1, 10),
    ]
    linked = run_pipeline(builder, linked_only=True)
    assert linked["ops_summary"]["name"].tolist() == ["mm"]
    assert linked["gpu_timeline"].set_index("type")["time ms"]["total_time"] == 0.01


def test_unique_args_statistics_and_kernel_details_by_name(builder, run_pipeline):
    builder.call("mm", 0, "A", 1, dims=[[2, 3]])
    builder.call("mm", 10, "B", 9, dims=[[2, 3]])
    builder.call("mm", 30, "B", 2, dims=[[4, 3]])
    first, second = run_pipeline(builder)["ops_unique_args"].to_dict("records")
    assert (first["Input Dims"], first["Input type"], first["ex_UID"]) == (((2, 3),), None, 0)
    stats = [first[f"total_direct_kernel_time_{how}"] for how in ("mean", "std", "min", "max")]
    assert stats == pytest.approx([5, 32**0.5, 1, 9])
    assert [(k["name"], k["total_duration_us"]) for k in first["kernel_details_summary"]] == [
        ("A", 1),
        ("B", 9),
    ]
    assert np.isnan(second["total_direct_kernel_time_std"])
    assert second["Cumulative Percentage (%)"] == pytest.approx(100)


def test_micro_idle(builder, run_pipeline):
    for start in (0, 12, 42):  # gaps of 2 and 20 µs
        builder.kernel("k", start, 10)
    timeline = run_pipeline(builder, micro_idle_us=5)["gpu_timeline"].set_index("type")["time ms"]
    assert timeline[["micro_idle_time", "macro_idle_time"]].tolist() == [0.002, 0.02]
    assert "idle_time" not in timeline


def test_kernel_tables(builder, run_pipeline):
    builder.call("op", 0, "short", 2)
    builder.call("op", 10, "short", 4)
    builder.kernel("long", 20, 10)
    builder.kernel("copy", 40, 4, category="gpu_memcpy")  # the span is [4, 44)
    report = run_pipeline(builder, short_kernel_bins=2)
    columns = ["Kernel name", "Percent of kernels time (%)", "Percent of total time (%)"]
    assert rows(report["kernel_summary"], *columns) == [("long", 62.5, 25), ("short", 37.5, 15)]
    assert rows(report["short_kernel_histogram"], "bin_start", "bin_end", "count") == [
        (2, 3, 1),
        (3, 4, 1),
    ]
    (short,) = report["short_kernels_summary"].to_dict("records")
    assert (short["Short Kernel count"], short["Short Kernel duration (µs) mean"]) == (2, 3)


def test_overlap_is_built_on_request(builder, run_pipeline):
    builder.call("mm", 0, "gemm", 10)  # [4, 14)
    builder.call("mm", 20, "gemm", 10)  # [24, 34)
    builder.kernel("all_reduce", 10, 14.5, stream=9, role=Role.COMMUNICATION)
    assert "ops_unique_args_kl_overlap" not in list(run_pipeline(builder))
    report = run_pipeline(builder, tables="*_kl_overlap")
    assert list(report) == ["summary", "ops_unique_args_kl_overlap", "diagnostics"]
    table = report["ops_unique_args_kl_overlap"]
    assert rows(table, "overlapping_kernel_names", "overlap_pct_mean") == [
        (("all_reduce",), 0.4),
        ((), 0),  # half a microsecond is no overlap
    ]
    assert table["trunc_overlapping_kernels_details"][0] == [
        {"name": "all_reduce", "stream": 9, "mean_duration_us": 14.5}
    ]


def test_modules_and_grouping_by_a_label(builder, run_pipeline):
    for start, duration in ((0, 1), (10, 2), (20, 4), (30, 8)):
        builder.call("mm", start, "gemm", duration)
    labels = {
        "module": pd.Categorical(np.repeat(["Net", "Net/Linear", "Net/Linear", None], 3)),
        "is_backward": np.repeat([False, False, True, False], 3),
    }
    report = run_pipeline(builder.build(labels=labels), group_by="is_backward")
    assert rows(report["modules"], "module", "gpu_us", "self_gpu_us", "backward_us") == [
        ("(no module)", 8, 8, 0),
        ("Net", 7, 1, 4),
        ("Net/Linear", 6, 6, 4),
    ]
    table = report["ops_summary"]
    assert rows(table, "is_backward", "total_direct_kernel_time_sum") == [(False, 11), (True, 4)]


def test_a_trace_without_gpu_events_gets_host_time(builder, run_pipeline):
    builder.op("linear", 0, 10)
    builder.op("sum", 1, 6)
    builder.op("sum", 2, 4)
    report = run_pipeline(builder.build(capture_hints={"gpu": "Record the GPU."}))
    assert list(report) == ["summary", "stalls", "host_ops", "diagnostics"]
    assert rows(report["host_ops"], "name", "calls", "total_us", "self_us") == [
        ("sum", 2, 6, 6),
        ("linear", 1, 10, 4),
    ]
    with pytest.raises(NotApplicable, match=r"no GPU events\. Record the GPU"):
        report["gpu_timeline"]


def test_events_of_no_length_give_blanks_and_no_division(builder, run_pipeline):
    builder.call("op", 0, "kernel", 0)
    report = dict(run_pipeline(builder, tables="*"))
    assert report["gpu_timeline"]["percent"].isna().all()
    assert report["ops_summary"]["Percentage (%)"].isna().all()


def test_host_time_of_a_call_that_outlasts_its_namesake(builder, run_pipeline):
    builder.launch(0, 100, name="wait")
    builder.launch(50, 100, name="wait")
    assert run_pipeline(builder)["host_ops"]["total_us"].tolist() == [150]
