import pytest
from diff_examples import column, compared, network, training

from tracelens_core.testing import TraceBuilder


def judged(before, after):
    (row,) = compared(before, after, tables=["diff_gate"], fail_above=5)["diff_gate"].itertuples()
    return row


@pytest.mark.parametrize(
    ("before", "after", "result"),
    [
        ([100, 101, 99], [120, 121, 119], "fail"),
        ([100, 101, 99], [103, 104, 102], "pass"),
        ([60, 140, 100], [150, 70, 110], "within noise"),
        ([900, 100, 100], [1080, 120, 120], "fail"),  # a warm-up step is no noise
        ([900, 100, 100], [950, 150, 150], "fail"),
        ([900, 100, 100], [1200, 100, 100], "pass"),  # nor is it a regression
        ([100, 100, 400, 100, 100], [125] * 5, "fail"),  # one slow step hides nothing
        ([100] * 5, [100, 100, 400, 100, 100], "pass"),
        ([100] * 10, [100, 100, 120, 100, 120, 100, 120, 100, 120, 100], "fail"),
        ([100], [110], "fail"),
        ([170], [180], "pass"),  # exactly 5%
        ([100], [50], "pass"),
    ],
)
def test_the_gate(before, after, result):
    assert judged(training(before), training(after)).result == result


@pytest.mark.parametrize("stalls", [(2, 5, 8), (0, 1, 2)])
def test_stalls_that_recur_are_spread_over_the_steps(stalls):
    row = judged(network(10), network(10, stalls=stalls))
    # Three pauses of 40,000, on ten steps of 410.
    assert (row.result, row.delta_pct) == ("fail", pytest.approx(100 * 120_000 / 4_100, rel=0.01))


@pytest.mark.parametrize(("before", "after"), [((), (4,)), ((5,), (1, 7)), ((2, 6), (1, 4, 8))])
def test_two_halves_of_a_run_with_stalls_pass(before, after):
    row = judged(network(10, stalls=before), network(10, stalls=after))
    assert row.result in ("pass", "within noise")


def host_only():
    builder = TraceBuilder()
    builder.op("aten::mm", 0, 10)
    return builder


@pytest.mark.parametrize(
    ("before", "after", "reason"),
    [
        (network(), network(batch=16, time=50), "another batch size"),
        (network(), network(batch=16, width=40, time=50), "another model"),
        (network(), network(layers=2), "cut short, or another model"),
        (network(batch=None), network(batch=None, layers=2), "cut short, or another model"),
        (network(), host_only(), "no GPU events"),
    ],
)
def test_other_work_cannot_be_judged(before, after, reason):
    row = judged(before, after)
    assert row.result == "cannot judge" and reason in row.reason


@pytest.mark.parametrize(
    ("before", "after", "result"),
    [
        (network(), network(kernel="gemm_of_another_gpu", time=120), "fail"),
        (network(extra=3), network(), "pass"),
        (network(), network(batch=None), "pass"),
        (network(8), network(3), "pass"),
    ],
)
def test_the_same_work_is_judged_on_another_gpu_fused_or_for_fewer_steps(before, after, result):
    assert judged(before, after).result == result


def test_a_category_can_fail_while_the_total_holds():
    limits = {"GEMM": 5, "elementwise": 5, "GEM": 1}
    report = compared(training([100], 20), training([110], 10), fail_above_by_category=limits)
    assert column(report["diff_gate"], "component", "result") == {
        "GEMM": "fail",
        "elementwise": "pass",
    }
    assert "'GEMM'" in column(report["diagnostics"], "code", "remedy")["unused_limit"]
