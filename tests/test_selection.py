"""`steps`, `range` and `within`. Times are µs."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from seeded import seeded

from tracelens_core import InputError, analyse
from tracelens_core.arrays import categorical
from tracelens_core.testing import TraceBuilder


def figure(report, name):
    return report["summary"].set_index("metric")["value"][name]


def ahead(builder):
    """Steps 1 to 4 take 100 on the host. Step k has a kernel of 1,000 k, from 20 on."""
    starts = [20, 1020, 3020, 6020]
    for step, start in enumerate(starts, 1):
        builder.step(step, 100 * (step - 1), 100)
        builder.call(f"op{step}", 100 * (step - 1), "gemm", 1000 * step, kernel_start=start)
    return builder


@pytest.mark.parametrize(
    ("steps", "window", "ops"),
    [
        ("2-3", 5000, ["op3", "op2"]),
        ([2, 4], 6000, ["op4", "op2"]),
        (1, 1020, ["op1"]),
        (range(3, 5), 7000, ["op4", "op3"]),
        ("3-99", 7000, ["op4", "op3"]),
    ],
)
def test_steps_are_selected_by_their_edges_on_the_device(builder, run_pipeline, steps, window, ops):
    report = run_pipeline(ahead(builder), steps=steps)
    assert figure(report, "window_us") == window
    assert report["ops_summary"]["name"].tolist() == ops
    assert report["steps"]["step"].tolist() == sorted(int(op[-1]) for op in ops)
    assert report["steps"]["duration_us"].sum() == window


def test_a_range_clips_kernels_and_keeps_their_ops(builder, run_pipeline):
    report = run_pipeline(ahead(builder), range="0.52ms:3120us")
    times = report["ops_summary"].set_index("name")["total_direct_kernel_time_sum"]
    assert times.to_dict() == {"op2": 2000, "op1": 500, "op3": 100}
    assert (figure(report, "window_us"), figure(report, "step_us")) == (2600, 2000)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": "3,9"}, "no step 9. Its steps are 1-4"),
        ({"steps": "5-3"}, "rising range"),
        ({"range": "1s:2s"}, "which lasts 10.0 ms"),
        ({"range": "100:300"}, "with the units"),
        ({"range": "5ms:6ms", "steps": 1}, "It holds steps 3"),
        ({"within": "op22"}, "Did you mean 'op2'"),
    ],
)
def test_a_selection_of_nothing_is_refused_with_what_there_is(builder, options, message):
    with pytest.raises(InputError, match=message):
        analyse(ahead(builder).build(), plugins=["core"], **options)


def labelled(builder):
    """Two forward ops, each in a module and an annotation, and then their backward ops."""
    builder.annotation("first half", 0, 10)
    forward = [builder.call(f"aten::f{n}", 10 * n, "k", 1 + n) for n in range(2)]
    backward = [builder.call(f"b{n}", 30 + 10 * n, "k", 5 + n, thread=2) for n in range(2)]
    module, source = np.full((2, len(builder.events())), -1)
    for n in range(2):
        module[forward[n] : forward[n] + 3] = module[backward[n] : backward[n] + 3] = n
        source[backward[n] : backward[n] + 3] = forward[n]
    paths = ["Net_0/Block_0/Linear_0", "Net_0/Head_0/Linear_1"]
    labels = {"module": categorical(paths, module), "forward_uid": source}
    return builder.build(labels=labels | {"is_backward": source >= 0})


@pytest.mark.parametrize(
    ("within", "ops"),
    [
        ("Block", {"aten::f0", "b0"}),
        ("Net_0/Head", {"aten::f1", "b1"}),
        ("Linear", {"aten::f0", "b0", "aten::f1", "b1"}),
        ("first half", {"aten::f0", "b0"}),
    ],
)
def test_within_takes_backward_work_too_and_deletes_no_event(builder, run_pipeline, within, ops):
    report = run_pipeline(labelled(builder), within=within)
    assert set(report["ops_summary"]["name"]) == ops
    assert set(report["kernel_summary"]["Parent cpu_op"]) == ops
    assert figure(report, "busy_us") == 1 + 2 + 5 + 6


@st.composite
def runs(draw):
    """Random steps on two devices with two streams each, whose kernels may run far behind."""
    builder, now, free = TraceBuilder(), 0, dict.fromkeys(range(4), 0)
    count = draw(st.integers(2, 6))
    for step in range(count):
        began = now
        for lane, pause, length in draw(
            st.lists(st.tuples(*(st.integers(0, most) for most in (3, 40, 300))), min_size=1)
        ):
            start = max(now + 3, free[lane])
            builder.op("op", now, 4)
            launch = builder.launch(now + 1)
            builder.kernel("k", start, length, launch=launch, device=lane // 2, stream=lane % 2)
            now, free[lane] = now + 5 + pause, start + length
        builder.step(step, began, now - began)
    return builder.build(), draw(st.lists(st.integers(0, 2), min_size=count, max_size=count))


def busy_on_all_devices(report):
    return figure(report, "busy_us") * figure(report, "devices") if "devices" in report else 0


@seeded
@given(runs())
def test_busy_time_adds_up_over_any_partition_of_the_steps(drawn):
    trace, part_of = drawn
    parts = [np.flatnonzero(np.array(part_of) == part) for part in set(part_of)]
    reports = [analyse(trace, plugins=["core"], steps=steps) for steps in parts]
    whole = analyse(trace, plugins=["core"])
    assert sum(map(busy_on_all_devices, reports)) == pytest.approx(busy_on_all_devices(whole))
    assert not any(report.pipeline.failures for report in reports)


@seeded
@given(runs(), st.sampled_from([{"steps": "0-9"}, {"range": "0:"}, {"range": ":100s"}]))
def test_selecting_everything_changes_no_table(drawn, everything):
    whole, selected = (analyse(drawn[0], plugins=["core"], **one) for one in ({}, everything))
    assert list(whole) == list(selected)
    for name in whole:
        pd.testing.assert_frame_equal(whole[name], selected[name])
