"""Each fix against a second run, on a small runtime, in which it has been made."""

import json

import pandas as pd
import pytest
from loops import PLUGINS, fixes, looped

import tracelens_bottlenecks
from tracelens_core import Device, InputError, analyse
from tracelens_core.testing import TraceBuilder

LOADER = "enumerate(DataLoader)#_{}DataLoaderIter.__next__"
PAGEABLE, PINNED = (f"Memcpy HtoD ({kind} -> Device)" for kind in ("Pageable", "Pinned"))


def loader(loop, _, fixed):
    with loop.op(LOADER.format("MultiProcessing" if fixed else "SingleProcess")):
        loop.now += 100 if fixed else 3000
    loop.kernels(20, 300)
    loop.item()


def reading_back(loop, _, fixed):
    for _ in range(5):
        loop.kernels(1, 1000)
        if not fixed:
            loop.item()
        loop.kernels(40, 2)


def uploading(loop, _, fixed):
    loop.copy(PINNED if fixed else PAGEABLE, 500 if fixed else 1000, blocking=not fixed)
    loop.kernels(60, 2)
    loop.kernels(2, 2000)


def collecting(loop, number, fixed):
    if number % 2 and not fixed:
        loop.work("<built-in function collect>", 9000)
    loop.kernels(10, 500)
    loop.item()


def emptying(loop, _, fixed):
    loop.kernels(10, 500)
    if not fixed:
        with loop.frame("torch/cuda/memory.py(170): empty_cache"):
            loop.call("cudaFree", loop.busy[7] - loop.now + 900)
        loop.call("cudaMalloc", 900)


def recompiling(loop, number, fixed):
    if number in (2, 4) and not fixed:
        loop.work("torch/_dynamo/convert_frame.py(1): _compile", 30_000)
    loop.kernels(10, 500)
    loop.item()


def in_fp32(loop, _, fixed):
    kernel = "volta_h884gemm_fp16" if fixed else "volta_sgemm_128x64_nn"
    loop.kernels(10, 200 if fixed else 600, kernel=kernel)


def unfused(loop, _, fixed):
    loop.kernels(4, 500)
    loop.item()
    with loop.span(loop.builder.annotation, "Optimizer.step#Adam.step"):
        if fixed:
            loop.kernels(
                8, 20, "aten::_fused_adam_", "multi_tensor_apply_kernel<FusedAdamMathFunctor>"
            )
        else:
            loop.kernels(90, 4, "aten::add_", "vectorized_elementwise_kernel")


def reducing(loop, _, fixed):
    loop.kernels(5, 400)
    with loop.op("autograd::engine::evaluate_function: MmBackward0"):
        loop.kernels(5, 400)
    for _ in range(3 if fixed else 80):
        loop.all_reduce(700 if fixed else 90)
    loop.item()


def transposing(loop, _, fixed):
    for _ in range(10):
        with loop.op("aten::cudnn_convolution"):
            loop.launch("sm80_xmma_fprop_f16", 400)
            if not fixed:
                loop.launch("nchwToNhwcKernel", 100)


def dispatching(loop, _, fixed):
    if fixed:
        launch = loop.builder.launch(loop.now, 30, name="cudaGraphLaunch")
        for node in range(100):
            loop.builder.kernel("gemm", loop.now + 33 + 6 * node, 5, launch=launch)
        loop.busy[7], loop.now = loop.now + 632, loop.now + 30
    else:
        loop.kernels(100, 5)
    loop.item()


PAIRS = {
    "input_preparation": loader,
    "blocking_sync": reading_back,
    "host_to_device_copies": uploading,
    "garbage_collection": collecting,
    "allocation": emptying,
    "compilation": recompiling,
    "mixed_precision": in_fp32,
    "fused_optimizer": unfused,
    "gradient_bucketing": reducing,
    "channels_last": transposing,
    "launch_overhead": dispatching,
}


def run(body, fixed=False):
    return looped(lambda loop, number: body(loop, number, fixed))


@pytest.mark.parametrize(("code", "body"), PAIRS.items())
def test_a_fix_comes_first_gains_what_was_said_and_is_then_gone(code, body):
    before, after = run(body), run(body, fixed=True)
    first, fix = next(iter(fixes(before.report()).items()))
    real = 100 * (1 - after.length / before.length)
    assert first == code
    assert fix["gain_low_pct"] <= real <= fix["gain_high_pct"]
    assert fix["predicted_gain_pct"] == pytest.approx(real, abs=7)
    assert fix["code"] and fix["action"] and any(char.isdigit() for char in fix["evidence"])
    assert fixes(after.report()).get(code, {"predicted_gain_pct": 0})["predicted_gain_pct"] < 5


def test_workers_that_cannot_keep_up_are_told_from_none():
    def body(loop, _):
        with loop.op(LOADER.format("MultiProcessing")):
            loop.now += 6000
        loop.kernels(2, 1000)
        loop.item()

    assert "cannot keep up" in fixes(looped(body).report())["input_preparation"]["title"]
    assert "no workers" in fixes(run(loader).report())["input_preparation"]["title"]


def test_an_upload_is_no_read_back_and_pinned_memory_is_not_advised_twice():
    def body(loop, _):
        loop.copy(PINNED, 500, blocking=True)
        loop.kernels(60, 2)
        loop.kernels(2, 2000)

    found = fixes(looped(body).report())
    assert "blocking_sync" not in found
    assert found["host_to_device_copies"]["code"] == "batch.to(device, non_blocking=True)"


def test_a_read_back_inside_the_step_must_go_before_a_graph_is_captured():
    def body(loop, _):
        loop.kernels(50, 2)
        loop.item()
        loop.kernels(50, 2)

    found = fixes(looped(body).report())
    assert list(found)[:2] == ["blocking_sync", "launch_overhead"]
    assert found["launch_overhead"]["needs"] == "blocking_sync"
    assert "needs this fix first" in found["blocking_sync"]["evidence"]
    assert fixes(run(dispatching).report())["launch_overhead"]["needs"] is None


@pytest.mark.parametrize(
    ("launch", "varies", "advice"),
    [
        ("cudaLaunchKernel", False, "Capture the step in a graph"),
        ("cudaLaunchKernel", True, "Launch fewer, larger kernels"),
        ("cudaGraphLaunch", False, "Graphs are in use"),
        ("aclnnAdd", False, "Launch fewer, larger kernels"),
    ],
)
def test_graph_capture_is_advised_only_where_it_is_open(launch, varies, advice):
    def body(loop, number):
        for _ in range(20):
            with loop.op("aten::mm", dims=[[8 + number * varies, 8]]):
                loop.now += 40
                loop.launch("gemm", 2, launch)

    assert fixes(looped(body).report())["launch_overhead"]["action"].startswith(advice)


def test_a_graph_does_not_remove_the_users_own_code():
    def body(loop, _):
        for _ in range(10):
            loop.work("metrics.py(3): score", 500)
        loop.kernels(10, 300)
        loop.item()

    found = fixes(looped(body).report())
    assert "host_code" in list(found)[:2] and "launch_overhead" not in found


def test_all_reduces_of_the_forward_pass_are_no_gradients():
    def body(loop, _):
        for _ in range(40):
            loop.all_reduce(90)
        with loop.op("autograd::engine::evaluate_function: MmBackward0"):
            for _ in range(40):
                loop.all_reduce(90)

    assert "gradient_bucketing" not in fixes(looped(body).report())


@pytest.mark.parametrize(
    ("device", "kernel", "words"),
    [
        (Device("V100", capability=(7, 0)), "volta_sgemm_128x64_nn", "GradScaler"),
        (Device("A100", capability=(8, 0)), "ampere_sgemm_128x64_nn", "allow TF32"),
        (Device("A100", capability=(8, 0)), "sm80_xmma_gemm_tf32f32", "runs in TF32"),
        (Device("P100", capability=(6, 0)), "maxwell_sgemm_128x64_nn", None),
        (Device("GeForce GTX 1650", capability=(7, 5)), "volta_sgemm_128x64_nn", None),
        (Device("A100", capability=(8, 0)), "ampere_dgemm_128x64_nn", None),
    ],
)
def test_mixed_precision_suits_the_gpu(device, kernel, words):
    report = looped(lambda loop, _: loop.kernels(10, 600, kernel=kernel)).report(
        devices={0: device}
    )
    fix = fixes(report).get("mixed_precision")
    assert words in str(fix) if words else fix is None


@pytest.mark.parametrize("benchmark", ["False", "True"])
def test_cudnn_benchmark_is_advised_only_if_it_is_off(benchmark):
    values = [""] * 9 + [benchmark]

    def body(loop, _):
        with loop.op("aten::_convolution", values=values, dims=[[8, 8]] * 10):
            loop.kernels(1, 900, "aten::cudnn_convolution", "sm80_xmma_fprop_f16")

    assert ("cudnn_benchmark" in fixes(looped(body).report())) == (benchmark == "False")


def test_the_cheaper_fix_comes_first_where_ranges_overlap():
    def body(loop, _):
        with loop.op(LOADER.format("SingleProcess")):
            loop.now += 1500
        loop.kernels(100, 2)

    found = fixes(looped(body).report())
    cheap, costly = found["input_preparation"], found["launch_overhead"]
    assert next(iter(found)) == "input_preparation"
    assert costly["gain_low_pct"] < cheap["predicted_gain_pct"] < costly["predicted_gain_pct"]


def test_the_plan_is_one_replay_of_the_first_fixes():
    def body(loop, number, fixed):
        loader(loop, number, fixed)
        if not fixed:
            loop.work("<built-in function collect>", 2500)

    last = run(body).report()["plan"].iloc[1]
    assert last["step_us"] == pytest.approx(run(body, fixed=True).length / 6, rel=0.03)
    assert last["limit"] == "kernels"


def test_the_advisor_and_what_if_give_one_figure():
    report = run(reading_back).report()
    gains = report["what_if"].set_index("question_code")["gain_pct"]
    assert fixes(report)["blocking_sync"]["predicted_gain_pct"] == round(
        gains["no_blocking_copies"], 2
    )


def test_what_if_scales_an_ops_host_time_and_says_what_it_matched(run_cli, tmp_path):
    loop = looped(lambda loop, _: [loop.all_reduce(10) for _ in range(10)], steps=2)
    result = tracelens_bottlenecks.what_if(loop.report(), {"host:c10d::allreduce_": 0.5})
    assert result.matched == [("host:c10d::allreduce_", 0.5, "host", 20, 20 * 85)]
    assert result.predicted_us == pytest.approx(20 * 85 / 2 + 13, rel=0.01)
    path = loop.builder.write(tmp_path / "trace.json")
    answer = json.loads(run_cli("what-if", path, "--scale", "c10d::allreduce_=0.5", "--json").out)
    assert [answer["matched"][0][key] for key in ("where", "calls", "time_us")] == ["GPU", 20, 200]
    with pytest.raises(InputError, match="nothing on the host"):
        tracelens_bottlenecks.what_if(loop.report(), {"host:nothing": 0.5})


def test_a_run_with_no_gpu_is_told_of_its_loader():
    builder = TraceBuilder()
    for number in range(4):
        builder.step(number, 1000 * number, 1000)
        builder.op(LOADER.format("SingleProcess"), 1000 * number, 400)
    (fix,) = fixes(analyse(builder.build(), plugins=PLUGINS)).values()
    # A twentieth of the loader's 400 µs stays, and the other 600 take 2% longer.
    assert fix["predicted_gain_pct"] == pytest.approx((1000 - 20 - 612) / 10)


def test_a_sync_that_only_exposes_a_fault_does_not_go_before_it():
    def body(loop, number):
        loop.kernels(10, 900)
        loop.item()
        if number % 5 == 4:
            loop.work("<built-in function collect>", 30_000)

    found = fixes(looped(body, 12).report())
    assert next(iter(found)) == "garbage_collection" and "blocking_sync" not in found


def test_block_until_ready_is_an_explicit_sync():
    def body(loop, fixed):
        loop.kernels(40, 2)
        loop.kernels(1, 1000)
        if not fixed:
            loop.work("api.py(3154): block_until_ready", loop.busy[7] - loop.now + 2)

    before, after = (looped(lambda loop, _, f=fixed: body(loop, f), 12) for fixed in (False, True))
    fix = fixes(before.report())["blocking_sync"]
    assert "11 explicit syncs in 12 steps" in fix["evidence"]  # none follows the last
    real = 100 * (1 - after.length / before.length)
    assert fix["predicted_gain_pct"] == pytest.approx(real, abs=3)


@pytest.mark.parametrize("is_shared", [True, False])
def test_idle_time_with_work_queued_is_not_blamed_on_the_host(is_shared):
    def body(loop, _):
        if is_shared:  # another process has its turn
            loop.busy[7] = loop.now + 8000
        else:
            loop.now += 8000
        loop.kernels(10, 100)
        loop.item()

    fix = fixes(looped(body).report())["idle"]
    assert ("other processes" in fix["action"]) == is_shared
    assert ("what the host does" in fix["action"]) != is_shared


def test_a_late_start_costs_nothing_while_the_host_goes_on():
    def body(loop, _):
        loop.busy[7] = loop.now + 8000
        loop.kernels(500, 2)  # 10,000 µs of dispatch, by when the GPU has caught up

    fix = fixes(looped(body).report())["idle"]
    # 7,980 µs from the first launch, in five steps of six: the first wait may be for earlier work.
    assert "none runs, for 6.65 ms a step" in fix["evidence"]
    assert fix["time_us"] == 0


def test_a_large_blocking_upload_from_pinned_memory_is_to_be_overlapped():
    def body(loop, _):
        loop.copy(PINNED, 6000, blocking=True)
        loop.kernels(10, 900)

    assert next(iter(fixes(looped(body).report()))) == "copy_overlap"


@pytest.mark.parametrize(("used", "gain_pct"), [(0.2, 0.8 * 25), (0.9, None)])
def test_recomputation_is_needless_only_with_memory_to_spare(used, gain_pct):
    def body(loop, _):
        loop.kernels(3, 1000)
        loop.kernels(1, 1000, kernel="gemm_again_bf16")

    loop = looped(body)
    again = loop.builder.build().named("gemm_again_bf16".__eq__)
    memory = pd.DataFrame({"start": [0], "thread": 0, "device": 0, "address": 1, "bytes": 1})
    report = loop.report(
        labels={"is_recompute": again},
        devices={0: Device(memory_bytes=1000)},
        side={"allocations": memory.assign(total_allocated=int(1000 * used), total_reserved=1000)},
    )
    found = fixes(report).get("recomputation", {}).get("predicted_gain_pct")
    assert found == (gain_pct and pytest.approx(gain_pct, abs=0.5))
