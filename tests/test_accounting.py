"""The accounting rules, on random runs, against counting microseconds one by one."""

from collections import defaultdict

import pytest
from hypothesis import given, settings, strategies as st
from seeded import seeded

from tracelens_core import Role, analyse
from tracelens_core.testing import TraceBuilder

OPS = 4
events = st.lists(
    st.fixed_dictionaries(
        {
            "start": st.integers(0, 150),
            "duration": st.integers(0, 40),
            "device": st.integers(0, 1),
            "role": st.sampled_from(Role),
            "op": st.sampled_from([None, *range(OPS)]),
        }
    ),
    min_size=1,
    max_size=14,
)
quick = settings(seeded, max_examples=25)


def run(drawn):
    """Two steps over [20, 120). op0 encloses op1, and op2 encloses op3."""
    builder = TraceBuilder()
    builder.step(1, 20, 40)
    builder.step(2, 70, 50)
    for op, (start, duration) in enumerate([(20, 30), (30, 10), (70, 30), (80, 10)]):
        builder.op(f"op{op}", start, duration)
    for stream, event in enumerate(drawn):
        at = None if event["op"] is None else (21, 31, 71, 81)[event["op"]] + stream / 10
        launch = 0 if at is None else builder.launch(at, 0.05)
        fields = {key: event[key] for key in ("start", "duration", "device", "role")}
        builder.kernel("kernel", launch=launch, stream=stream, **fields)
    return analyse(builder.build(), plugins=["core"])


def ticks(drawn):
    return {(e["device"], t) for e in drawn for t in range(e["start"], e["start"] + e["duration"])}


def division(drawn, device, start, end):
    by_role = [ticks([e for e in drawn if e["role"] == role]) for role in Role]
    counts = [0, 0, 0, 0]
    for time in range(start, end):
        counts[next((role for role in Role if (device, time) in by_role[role]), 3)] += 1
    return counts


@quick
@given(events)
def test_steps_and_timeline_partition_each_devices_time(drawn):
    report = run(drawn)
    first = min(20, *(e["start"] for e in drawn))
    last = max(120, *(e["start"] + e["duration"] for e in drawn))
    assert report["summary"].set_index("metric")["value"]["window_us"] == last - first
    parts = ["compute_us", "exposed_comm_us", "exposed_memcpy_us", "idle_us"]
    for device in {e["device"] for e in drawn}:
        steps = report["steps"].query(f"device == {device}")
        edge = first + round(steps["duration_us"].iloc[0])
        assert edge >= 70 and steps["duration_us"].sum() == last - first
        expected = [division(drawn, device, first, edge), division(drawn, device, edge, last)]
        assert steps[parts].to_numpy().tolist() == expected

        own = [e for e in drawn if e["device"] == device]
        span = min(e["start"] for e in own), max(e["start"] + e["duration"] for e in own)
        timeline = report["gpu_timeline"].query(f"device == {device}").set_index("type")["time ms"]
        rows = ["computation_time", "exposed_comm_time", "exposed_memcpy_time", "idle_time"]
        assert (timeline[rows] * 1000).tolist() == pytest.approx(division(drawn, device, *span))
        assert timeline[rows].sum() == pytest.approx(timeline["total_time"])


@quick
@given(events.filter(lambda drawn: any(e["role"] != Role.COMMUNICATION for e in drawn)))
def test_every_event_has_one_owner_whose_time_is_their_union(drawn):
    report = run(drawn)
    owned = defaultdict(list)
    for event in drawn:
        if event["role"] != Role.COMMUNICATION:
            owned[event["op"]].append(event)
    expected = {}
    for op, own in owned.items():
        below = own if op is None else [e for e in drawn if e["op"] in (op, op | 1)]
        name = "(no launch recorded)" if op is None else f"op{op}"
        expected[name] = [len(ticks(own)), len(ticks(below))]
    times = ["total_direct_kernel_time_sum", "total_subtree_kernel_time_sum"]
    for name in ("ops_summary", "ops_unique_args"):
        table = report[name]
        assert dict(zip(table["name"], table[times].to_numpy().tolist(), strict=True)) == expected
    details = report["ops_unique_args"]["kernel_details_summary"].explode()
    assert sum(kernel["count"] for kernel in details) == sum(map(len, owned.values()))
    by_category = report["ops_summary_by_category"]["total_direct_kernel_time_ms"].sum() * 1000
    assert by_category == pytest.approx(sum(direct for direct, _ in expected.values()))
