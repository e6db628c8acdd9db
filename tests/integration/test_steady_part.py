"""Conclusions describe what every further step will pay."""

import json

import pandas as pd
import pytest
from hypothesis import Phase, given, settings, strategies as st
from loops import PLUGINS, Loop, bound, fixes, looped
from seeded import seeded

from tracelens_bottlenecks import what_if
from tracelens_core import Kind, analyse

LOADER = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"


def gpu_bound(loop, _=0):
    loop.kernels(10, 500, kernel="volta_sgemm_128x64_nn")
    loop.item()


def host_bound(loop, _=0):
    loop.kernels(150, 3)


def loading(loop, _=0):
    with loop.op(LOADER):
        loop.now += 4000
    loop.kernels(10, 200)
    loop.item()


def conclusions(loop):
    report = loop.report()
    return bound(report), next(iter(fixes(report)))


def disturbed(body, steps, *, warm_up=0, stall=0, stalled=(), queued=0):
    loop = Loop()
    if queued:
        loop.builder.kernel("earlier", 0, queued)
        loop.busy[7] = queued
    for number in range(steps):
        with loop.step(number):
            if warm_up and not number:
                with loop.op("aten::addmm"):
                    loop.call("cudaFree", warm_up)
            if number in stalled:
                loop.work("<built-in function collect>", stall)
            body(loop)
    return loop


BODIES = st.sampled_from([gpu_bound, host_bound, loading])
LONG = st.integers(30_000, 900_000)


@given(
    BODIES,
    st.integers(6, 9),
    st.sampled_from(["warm_up", "stall", "queued"]),
    LONG,
    st.integers(1, 5),
)
@settings(seeded, max_examples=20, phases=[Phase.generate])
def test_a_one_off_changes_neither_the_verdict_nor_the_first_fix(body, steps, kind, time, step):
    stalled = (step,) if kind == "stall" else ()
    changed = disturbed(body, steps, stalled=stalled, **{kind: time})
    assert conclusions(changed) == conclusions(disturbed(body, steps))


@given(BODIES, st.integers(2, 3), LONG)
@settings(seeded, max_examples=8, phases=[Phase.generate])
def test_a_stall_that_recurs_changes_them(body, period, time):
    loop = disturbed(body, 9, stall=time, stalled=range(period - 1, 9, period))
    assert conclusions(loop) == ("host-bound", "garbage_collection")
    assert set(loop.report()["stalls"].query("kind == 'garbage_collection'")["recurrence"]) == {
        "recurs"
    }


def test_the_first_step_is_no_warm_up_if_its_like_comes_back():
    loop = disturbed(gpu_bound, 9, stall=50_000, stalled=(0, 3, 6))
    assert loop.report().steps.steady.all()


@pytest.mark.parametrize(
    ("name", "is_call", "kind"),
    [
        ("<built-in function collect>", False, "garbage_collection"),
        ("torch/serialization.py(850): save", False, "checkpoint"),
        ("torch/_dynamo/convert_frame.py(1): _compile", False, "compilation"),
        ("triton/testing.py(95): do_bench", False, "autotuning"),
        ("cudaMalloc", True, "allocation"),
        ("train.py(7): log", False, "long_call"),
    ],
)
def test_a_stall_is_listed_with_its_call_step_and_line(name, is_call, kind):
    def body(loop, number):
        if number == 3:
            (loop.call if is_call else loop.work)(name, 50_000)
        gpu_bound(loop)

    report = looped(body).report()
    (stall,) = report["stalls"].itertuples()
    assert (stall.kind, stall.call, stall.step, stall.left_out) == (kind, name, 3, True)
    assert stall.duration_us == pytest.approx(50_000, rel=0.01)
    assert report.steady.steps.number.tolist() == [0, 1, 2, 4, 5]
    everything = looped(body).report(all_steps=True)
    assert bound(everything) == "host-bound" and not everything["stalls"]["left_out"].any()


def test_with_too_few_steps_a_stall_counts_and_the_screen_says_why():
    report = disturbed(gpu_bound, 2, stall=50_000, stalled=(1,)).report()
    assert report["stalls"]["recurrence"].tolist() == ["may_recur"]
    assert "too few steps" in report["verdict"]["verdict"][0]
    assert fixes(report)["garbage_collection"]["gain_low_pct"] == 0


def spin(loop):
    loop.work("train.py(9): wait_for_flag", loop.busy[7] - loop.now)


def wait_in_an_op(loop):
    with loop.op("aten::_local_scalar_dense"):
        loop.now = loop.busy[7] + 20


def poll(loop):
    while loop.now < loop.busy[7]:
        loop.call("cudaEventQuery", 90)
        loop.now += 10


@pytest.mark.parametrize("wait", [spin, wait_in_an_op, poll])
def test_a_host_that_waits_is_not_working(wait):
    report = looped(lambda loop, _: (loop.kernels(1, 10_000), wait(loop))).report()
    gains = report["what_if"].set_index("question_code")["gain_pct"]
    assert bound(report) == "compute-bound"
    assert gains["faster_gpu"] == pytest.approx(50, abs=1)


def test_the_profilers_own_cost_does_not_make_a_run_host_bound():
    def body(loop, _):
        for _ in range(20):
            for _ in range(60):
                loop.work("model.py(1): helper", 0.625)
                loop.now += 0.625
            loop.kernels(1, 55)

    # 60 frames 1.25 µs apart, of which 1 is the profiler's: the host needs 35 µs a kernel, not 95.
    costs = pd.DataFrame({"kind": [Kind.FRAME], "ns": [1000], "ns_with_arguments": [1000]})
    assert bound(looped(body).report()) == "host-bound"
    report = looped(body).report(side={"recording_costs": costs})
    assert bound(report) == "compute-bound"
    assert report["verdict"]["profiler_pct"][0] == pytest.approx(100 * (1 - 56 / 95), abs=2)
    assert "launch_overhead" not in fixes(report)


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        ("void deep_ep::intranode::dispatch<8>(int4*)", "communication-bound"),
        ("nvshmemi_barrier_on_stream_kernel", "communication-bound"),
        ("userbuffers_fp16_sum_inplace_gpu_rr_rs<8>", "communication-bound"),
    ],
)
def test_kinds_of_gpu_work(kernel, expected):
    assert bound(looped(lambda loop, _: loop.kernels(2, 900, "op", kernel)).report()) == expected


def test_a_transfer_under_an_op_is_a_copy():
    report = looped(
        lambda loop, _: loop.copy("Memcpy HtoD (Pinned -> Device)", 900, blocking=False)
    ).report()
    assert report["ops_summary_by_category"]["op category"].tolist() == ["copy"]


def test_page_migrations_are_named_and_pinning_is_not_advised():
    loop = Loop()
    loop.kernels(1, 100)
    for start in range(200, 5000, 100):
        loop.builder.kernel("Unified memory migration HtoD", start, 30, category="gpu_memcpy")
    assert {"page_migrations", "idle", "host_to_device_copies"} & set(fixes(loop.report())) == {
        "page_migrations"
    }


def test_an_impossible_copy_gives_a_warning_and_no_advice():
    loop = looped(gpu_bound)
    launch = loop.builder.launch(5, name="cudaMemcpyAsync")
    loop.builder.kernel(
        "Memcpy HtoD (Pinned -> Device)", 10, 4e5, launch=launch, category="gpu_memcpy"
    )
    report = loop.report()
    assert "impossible_durations" in set(report["diagnostics"]["code"])
    assert (bound(report), next(iter(fixes(report)))) == conclusions(looped(gpu_bound))


def test_replays_that_lost_their_records_are_no_idle_time():
    def body(loop, number):
        launch = loop.builder.launch(loop.now, 5, name="cudaGraphLaunch")
        for node in range(40 if number < 3 else 2):
            loop.builder.kernel(f"gemm_{node}", loop.now + 10 + 24 * node, 24, launch=launch)
        loop.now += 6
        loop.call("cudaStreamSynchronize", 970)

    report = looped(body, 20).report()
    assert "lost_gpu_records" in set(report["diagnostics"]["code"])
    assert bound(report) == "compute-bound"
    assert not {"idle", "launch_overhead"} & set(fixes(report))


def test_a_folder_of_unclear_ranks_is_unclear(tmp_path):
    for rank in range(2):
        loop = Loop()
        for number in range(4):
            with loop.step(number):
                loop.kernels(1, 100)
                loop.busy[7] += 9000  # something that is not recorded holds the device
                loop.kernels(1, 100)
                loop.sync()
        loop.builder.write(tmp_path / f"{rank}.json", distributedInfo={"rank": rank})
    summary = analyse(tmp_path, plugins=[*PLUGINS, "pytorch"], jobs=1)["summary"]
    assert set(summary["value"][summary["metric"] == "bound"]) == {"unclear"}


def test_the_verdicts_figures_are_those_of_the_bar(run_cli, tmp_path):
    path = disturbed(loading, 6, warm_up=300_000).builder.write(tmp_path / "trace.json")
    tables = json.loads(run_cli("run", path, "--json").out)["tables"]
    summary = {row["metric"]: row["value"] for row in tables["summary"]}
    # The loader's 4,000 µs, and 32 for the first launch and the read-back, beside 2,012 of kernels.
    assert "the GPU is idle 67% of the time" in summary["verdict"]
    assert summary["steady_idle_us"] / summary["steady_us"] == pytest.approx(0.667, abs=0.005)
    assert summary["window_us"] > 300_000 > summary["steady_us"]


@pytest.mark.parametrize("kind", ["allocation", "checkpoint", "slow_step"])
def test_a_one_off_of_many_short_gaps_is_left_out(kind):
    def body(loop, number):
        gpu_bound(loop)
        if number == 3:
            with loop.frame(
                "torch/serialization.py(1): save" if kind == "checkpoint" else "t.py(1): f"
            ):
                for _ in range(100):
                    loop.call("cudaMalloc" if kind == "allocation" else "cudaGetDevice", 600)
                    loop.item()

    assert looped(body).report()["stalls"]["kind"].tolist() == [kind]
    assert conclusions(looped(body)) == conclusions(looped(gpu_bound))


def test_a_host_that_finished_long_ago_sets_no_floor(builder):
    """It queued its one step within 1 ms, behind 100 ms of earlier work."""
    builder.step(0, 0, 1000)
    builder.op("aten::mm", 10, 900)
    builder.kernel("gemm", 100_000, 80_000, launch=builder.launch(20))
    answer = what_if(analyse(builder.build()), {"gpu": 0.5})
    assert (answer.baseline_us, answer.predicted_us) == pytest.approx((80_000, 40_000), rel=0.01)


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_step_that_most_ranks_leave_out_is_left_out_on_all(builder, tmp_path, jobs):
    """The first step takes 1.6 usual ones on two ranks, and 1.4 on the third: under the limit."""
    for rank, first in enumerate([1600, 1600, 1400]):
        one, start = type(builder)(), 0
        for step, length in enumerate([first, 1000, 1000, 1000]):
            one.step(step, start, length)
            for at in range(start, start + length, 100):
                one.call("aten::mm", at, "gemm", 95)
            start += length
        one.write(tmp_path / f"rank{rank}.json")
    assert analyse(tmp_path / "rank2.json").steps.steady.all()
    run = analyse(tmp_path, jobs=jobs)
    assert run["steps"]["steady"].tolist() == [False, True, True, True] * 3
    assert run.steady["devices"]["compute_us"].tolist() == [30 * 95] * 3
    assert run.rank(2).steps.steady.tolist() == [False, True, True, True]
