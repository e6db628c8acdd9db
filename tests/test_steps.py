"""Finding steps, and their edges on the host and on the device. Times are µs."""

import numpy as np
import pytest

from tracelens_core import StepMarks, hookimpl


def run(builder, kernels, start=0, each=10):
    """Launches the kernels one after another. Gives the time at which the last has ended."""
    for number, name in enumerate(kernels):
        builder.call(f"aten::{name}", start + number * each, name, each - 5)
    return start + len(kernels) * each


def model(layers=6):
    return ["embed", *["norm", "qkv", "attention", "up", "down"] * layers, "head", "argmax"]


def test_a_host_that_runs_ahead_does_not_shorten_the_steps(builder, run_pipeline):
    for step in range(4):
        builder.step(step + 7, 100 * step, 100)
        builder.call("aten::mm", 100 * step, "gemm", 1000, kernel_start=20 + 1000 * step)
    report = run_pipeline(builder)
    table = report["steps"]
    assert table["step"].tolist() == [7, 8, 9, 10]
    assert table["duration_us"].tolist() == [1020, 1000, 1000, 1000]
    assert table["host_duration_us"].tolist() == [100] * 4
    assert set(table["found_by"]) == {"profiler"}
    assert (report.steps.host_edges / 1e3).tolist() == [0, 100, 200, 300, 4020]


def test_work_that_trails_on_a_side_stream_does_not_hold_the_next_step(builder, run_pipeline):
    for step in range(3):
        builder.step(step, 100 * step, 100)
        run(builder, "ab", 100 * step)
    builder.kernel("watchdog", 50, 240, launch=builder.launch(45), stream=9)
    assert run_pipeline(builder)["steps"]["duration_us"].tolist() == [104, 100, 96]


@pytest.mark.parametrize("optimizers", [["SGD"], ["Adam", "SGD"], ["Adam", "Adam"]])
def test_a_step_ends_with_the_last_of_its_optimisers(builder, run_pipeline, optimizers):
    now = 0
    for _ in range(5):
        now = run(builder, "abcdef", now)
        for name in optimizers:
            builder.annotation(f"Optimizer.step#{name}.step", now, 20)
            builder.annotation("Optimizer.step#Inner.step", now + 1, 18)
            now = run(builder, "u", now + 5) + 5
    steps = run_pipeline(builder).steps
    assert (steps.found_by, len(steps)) == ("optimizer", 5)
    assert set(steps.length[:-1]) == {1000 * (60 + 20 * len(optimizers))}


@pytest.mark.parametrize("iterations", [2, 3, 12])
def test_iterations_are_found_by_their_kernels_and_not_their_layers(
    builder, run_pipeline, iterations
):
    now = run(builder, ["init", "init"]) + 5000
    for _ in range(iterations):
        now = run(builder, model(), now) + 170
    steps = run_pipeline(builder).steps
    assert (steps.found_by, len(steps)) == ("repetition", iterations)
    assert set(steps.length) == {500_000}  # 33 kernels and the pause


def test_an_iteration_with_one_more_kernel_is_still_a_step(builder, run_pipeline):
    now = 0
    for step in range(8):
        now = run(builder, model() + ["log"] * (step == 3), now) + 100
    assert len(run_pipeline(builder).steps) == 8


@pytest.mark.parametrize(
    "kernels",
    [model(24), ["embed", *(["a", "b", "c", "d", "e"] * 5 + ["global"]) * 6, "head"]],
    ids=["layers", "groups of layers"],
)
def test_one_pass_through_a_model_has_no_steps(builder, run_pipeline, kernels):
    run(builder, kernels)
    report = run_pipeline(builder)
    assert not len(report.steps) and "steps" not in report


def test_the_layers_of_one_graph_replay_are_no_steps(builder, run_pipeline):
    launch = builder.launch(0, name="cudaGraphLaunch")
    for number in range(40):
        builder.kernel("abcd"[number % 4], 10 + number, 1, launch=launch)
    assert not len(run_pipeline(builder).steps)


@pytest.mark.parametrize(
    ("lengths", "steady"),
    [
        ([900, 300, 100, 100, 100, 100], [0, 0, 1, 1, 1, 1]),
        ([100, 100, 100, 10], [1, 1, 1, 0]),  # cut off
        ([120, 100, 100], [1, 1, 1]),
    ],
)
def test_warm_up_and_a_cut_off_step_are_not_steady(builder, run_pipeline, lengths, steady):
    for number, (start, length) in enumerate(zip(np.cumsum([0, *lengths]), lengths, strict=False)):
        builder.step(number, int(start), length)
        builder.call("aten::mm", int(start), "gemm", 5)
    assert run_pipeline(builder)["steps"]["steady"].tolist() == list(map(bool, steady))


def test_a_plugin_can_say_where_the_steps_are(builder, run_pipeline):
    class Frames:
        @hookimpl
        def tracelens_steps(self):
            return StepMarks("frames", np.array([0, 30_000]), np.array([30_000, 50_000]))

    builder.step(1, 0, 50)
    run(builder, "abcde")
    table = run_pipeline(builder, plugins=[Frames()])["steps"]
    assert table[["step", "duration_us", "found_by"]].to_numpy().tolist() == [
        [0, 30, "frames"],
        [1, 20, "frames"],
    ]
