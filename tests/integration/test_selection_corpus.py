"""Selection on real traces, with every plugin."""

import json

import numpy as np
import pytest

from tracelens_core import Pipeline, Source, analyse

TRACES = [
    "wild/kineto-2021/resnet50-2021-01.pt.trace.json.gz",
    "wild/vllm-gb10/rank0.1776116491109655086.pt.trace.json.gz",
    "wild/torchrec-4rank/worker_21147.1698955063520869240.pt.trace.json.gz",
    "amd-tracelens/mi300/resnet_act_checkpoint.json.gz",
    "hta/nccl_parser_config/nccl_data.json.gz",
    "hta/trace_filter/sampled_rank-0.json.gz",
    "xplane/jax06_conv.xplane.pb",
    "nsys/mfu_2gpu_before.sqlite",
]


def figure(report, name):
    return report["summary"].set_index("metric")["value"][name]


@pytest.mark.parametrize("name", TRACES)
def test_parts_add_up_and_a_range_has_its_length(corpus, name):
    trace = next(Pipeline().load(Source(corpus / name)))
    plugins = ["core", "inference"]
    whole = analyse(trace, plugins=plugins)
    numbers = np.random.default_rng(0).permutation(whole.steps.number)
    parts = [analyse(trace, plugins=plugins, steps=some) for some in np.array_split(numbers, 2)]
    busy = [figure(one, "busy_us") * figure(one, "devices") for one in (whole, *parts)]
    assert sum(busy[1:]) == pytest.approx(busy[0], abs=1e-3)
    if figure(whole, "window_us") >= 300_000:
        assert figure(analyse(trace, plugins=plugins, range="100ms:300ms"), "window_us") == 200_000


def test_a_folder_is_narrowed_on_every_rank(corpus, run_cli):
    folder = corpus / "wild" / "torchrec-4rank"
    number = analyse(folder, plugins="pytorch")["steps"]["step"].max()
    code, out, _ = run_cli("run", folder, "--steps", number, "--json", "--tables", "steps")
    assert code == 0 and [row["step"] for row in json.loads(out)["tables"]["steps"]] == [number] * 4
    assert f"Selected: step {number}" in run_cli("run", folder, "--steps", number).out
    code, _, err = run_cli("run", folder, "--steps", number + 1)
    assert code == 2 and f"Its steps are {number - 2}-{number}" in err


def test_within_a_module_is_that_modules_time(corpus):
    path = corpus / "amd-tracelens" / "mi300" / "resnet_act_checkpoint.json.gz"
    modules = analyse(path)["modules"]
    convolutions = modules[modules["name"].str.fullmatch(r"Conv2d_\d+")]
    report = analyse(path, within="Conv2d")
    ops = report["ops_summary"]
    assert ops["total_direct_kernel_time_sum"].sum() == pytest.approx(convolutions["gpu_us"].sum())
    assert "aten::convolution_backward" in set(ops["name"])
    assert list(report) and not report.pipeline.failures
