import math

import pytest
from diff_examples import Categories, analysed, column, compared, pipeline, saved, training
from hypothesis import given, settings, strategies as st

from tracelens_core import Role
from tracelens_core.testing import TraceBuilder
from tracelens_diff import compare


def test_the_window_divides_with_overlaps_shared(builder, run_pipeline):
    builder.step(0, 0, 100)
    builder.kernel("gemm_a", 10, 30)
    builder.kernel("map_b", 30, 20, stream=8)
    builder.kernel("nccl", 45, 15, stream=9, role=Role.COMMUNICATION)
    builder.kernel("Memcpy", 55, 25, stream=10, category="gpu_memcpy")
    table = run_pipeline(builder, plugins=["diff", Categories()])["time_by_component"]
    assert column(table, "component", "time_us") == {
        "GEMM": 25,
        "elementwise": 15,
        "exposed communication": 10,
        "exposed copies": 20,
        "idle": 30,
    }


def test_a_host_that_runs_ahead_leaves_each_step_its_own_kernels(builder):
    for number in range(3):
        builder.step(number, 10 * number, 10)
        builder.call("aten::mm", 10 * number, "gemm_a", 100, kernel_start=5 + 100 * number)
    table = analysed(builder)["time_by_component"]
    assert table.groupby("step_index")["time_us"].sum().tolist() == [105, 100, 100]


EVENTS = st.lists(
    st.tuples(
        st.sampled_from(["gemm_a", "map_b", "odd"]),
        *(st.integers(0, 90), st.integers(0, 40), st.sampled_from(Role), st.integers(0, 1)),
    ),
    min_size=1,
    max_size=8,
)


@given(EVENTS, EVENTS)
@settings(derandomize=True, deadline=None, database=None, max_examples=10)
def test_deltas_add_up_to_the_change_in_the_window(before, after):
    builders = TraceBuilder(), TraceBuilder()
    for builder, events in zip(builders, (before, after), strict=True):
        builder.step(0, 0, 30)
        builder.step(1, 30, 30)
        for stream, (name, start, time, role, device) in enumerate(events):
            builder.kernel(name, start, time, stream=stream, role=role, device=device)
    ends = [max(60, *(start + time for _, start, time, *_ in e)) for e in (before, after)]
    assert compared(*builders, tables=["diff_summary"], all_steps=True)["diff_summary"][
        "delta_us"
    ].sum() == pytest.approx(ends[1] - ends[0])


def test_a_slower_op_is_the_top_row():
    report = compared(training([100] * 3), training([130] * 3))
    top = report["diff_summary"].iloc[0]
    assert top[["component", "baseline_us", "candidate_us"]].tolist() == ["GEMM", 300, 390]
    assert report["diff_ops"].iloc[0][["name", "delta_us"]].tolist() == ["aten::mm", 90]
    assert report["diff_runs"]["time_us"].tolist() == [390, 480]


def test_different_numbers_of_steps_are_compared_per_step():
    report = compared(training([100] * 2), training([110] * 5), tables=["diff_ops", "ops_summary"])
    assert set(report["diff_runs"]["basis"]) == {"step"}
    assert report["diff_summary"]["delta_us"].tolist() == [10, 0, 0, 0, 0]
    assert column(report["diff_ops"], "name", "delta_us") == {"aten::mm": 10, "aten::relu": 0}
    assert report["ops_summary"]["Count__candidate_diff"].tolist() == [0, 0]


def test_noise_is_twice_the_standard_error():
    report = compared(training([90, 110]), training([80, 100, 120]))
    assert report["diff_runs"]["noise_us"][1] == pytest.approx(2 * math.sqrt(200 / 2 + 400 / 3))


def test_steps_on_one_side_only_are_doubted(builder):
    builder.call("aten::mm", 0, "gemm_a", 100)
    assert "steps_unknown" in set(compared(training([100] * 2), builder)["diagnostics"]["code"])


@pytest.mark.parametrize(
    ("tables", "basis", "idle"),
    [
        ("default", "window", 20),
        ("devices,steps,ops_*", "window", 20),
        ("gpu_*,ops_*", "GPU span", 10),
    ],
)
def test_a_report_with_fewer_tables_still_equals_its_trace(tmp_path, tables, basis, idle):
    report = saved(training([100] * 2), tmp_path / "report", tables=tables)
    result = compare(report, analysed(training([100] * 2)), pipeline=pipeline())
    assert result["diff_runs"]["basis"][0] == basis
    times = column(result["diff_summary"], "component", "baseline_us")
    assert [times[name] for name in ("GEMM", "elementwise", "idle")] == pytest.approx(
        [200, 40, idle]
    )
    assert not result["diff_summary"]["delta_us"].any()


def test_traces_without_a_gpu_compare_their_host_time():
    before, after = TraceBuilder(), TraceBuilder()
    before.op("aten::mm", 0, 100)
    after.op("aten::mm", 0, 150)
    report = compared(before, after)
    assert column(report["diff_summary"], "component", "delta_us") == {"host (no GPU events)": 50}
    assert column(report["diff_ops"], "name", "delta_us") == {"aten::mm": 50}
