"""`what-if --target`, and the devices of real traces."""

import json
import sys
from pathlib import Path

import anyio
import pandas as pd
import pytest
from mcp import Client, StdioServerParameters

from tracelens_bottlenecks import what_if
from tracelens_core import Arch, Device, InputError, analyse, hookimpl

BF16 = ["c10::BFloat16"] * 2


class Toys:
    """Fast has four times the arithmetic of Slow, and twice its bandwidth."""

    @hookimpl
    def tracelens_archs(self):
        for name, tflops, gbps in (("Slow", 1, 10), ("Fast", 4, 20)):
            peaks = {"matrix_bf16": tflops, "matrix_fp16": tflops}
            yield Arch(name=name, datasheet_tflops=peaks, datasheet_bw_gbps=gbps)
        yield Arch(name="Plain", datasheet_tflops={"vector_fp32": 1}, datasheet_bw_gbps=10)
        yield Arch(
            name="Measured",
            datasheet_tflops={"matrix_bf16": 1},
            achievable_tflops={"matrix_bf16": 0.5},
            datasheet_bw_gbps=10,
        )


@pytest.fixture
def moved(builder, run_pipeline):
    """A compute-bound product, a memory-bound sum and an unknown kernel, back to back."""
    builder.call("aten::mm", 0, "gemm", 4002, kernel_start=10, dims=[[1000, 1000]] * 2, types=BF16)
    builder.call("aten::add", 5, "add", 1002, kernel_start=4012, dims=[[10**6]] * 2, types=BF16)
    builder.call("custom::op", 10, "mystery", 1002, kernel_start=5014)
    plugins = ["perfmodels", "bottlenecks", Toys()]
    return lambda target: run_pipeline(builder, plugins=plugins, arch="Slow", target=target)


def test_each_kernel_follows_the_peak_that_binds_it_and_keeps_its_fixed_cost(moved):
    table = moved("Fast")["target_times"]
    assert table["target_us"].tolist() == pytest.approx([1002, 502, 502])
    assert table["basis"].tolist() == ["roofline", "roofline", "guessed"]
    result = what_if(moved("Fast"), {})
    assert result.baseline_us - result.predicted_us == pytest.approx(4000)
    assert result.guessed_pct == pytest.approx(100 * 1002 / 6006)
    assert result.speedup_low < result.speedup < result.speedup_high


def test_a_selector_applies_on_top(moved):
    alone, both = (what_if(moved("Fast"), scales) for scales in ({}, {"aten::mm": 0.5}))
    assert alone.predicted_us - both.predicted_us == pytest.approx(501)


def test_a_device_is_no_slower_for_having_been_measured(moved):
    assert moved("Measured")["target_times"]["target_us"][0] == pytest.approx(4002)


def test_a_type_that_the_target_lacks_is_guessed_and_said(moved):
    report = moved("Plain")
    assert report["target_times"]["basis"][0] == "guessed"
    assert "bf16" in report["diagnostics"].query("code == 'target_lacks_peak'")["message"].item()


def test_the_host_stays_as_it_is(builder, run_pipeline):
    for start in range(0, 10_000, 1000):
        builder.call("aten::add", start, "add", 12, dims=[[1000]] * 2, types=BF16)
    report = run_pipeline(
        builder, plugins=["perfmodels", "bottlenecks", Toys()], arch="Slow", target="Fast"
    )
    result = what_if(report, {})
    assert result.target_kernel_us == pytest.approx(70)
    assert result.baseline_us - result.predicted_us == pytest.approx(5)  # of the last kernel


def test_a_collective_scales_only_in_its_transfer(builder):
    """NVIDIA measured this all-reduce at 4,226 µs on A100s and 2,112 µs on H100s."""
    uid = builder.kernel("ncclDevKernel_AllReduce_Sum_f16_RING_LL", 0, 10_000)
    record = {"uid": uid, "name": "allreduce", "group_size": 8, "dtype": "Half"}
    side = pd.DataFrame([record | {"in_elements": 2**28, "out_elements": 2**28}])
    trace = builder.build(side={"collectives": side})
    (row,) = analyse(trace, arch="A100", target="H100")["target_times"].itertuples()
    assert row.guessed_us == pytest.approx(10_000 - 4226, rel=0.05)
    assert row.target_us == pytest.approx(10_000 - 4226 + 2112, rel=0.05)


def test_an_unknown_device_gets_rates_and_is_told_what_to_give(builder):
    builder.call("aten::mm", 0, "gemm", 1000, dims=[[1000, 1000]] * 2, types=BF16)
    builder.call("aten::add", 2000, "add", 100, dims=[[10**6]] * 2, types=BF16)
    report = analyse(builder.build(devices={0: Device("Novel 9")}), target="H100")
    (said,) = (text for section, text in report.sections() if section.id == "roofline")
    assert "2.0 TFLOP/s in matrix ops and 60.0 GB/s" in said
    assert "--tflops" in said
    with pytest.raises(InputError, match="--tflops"):
        what_if(report, {})


def test_an_agent_can_name_a_target():
    server = StdioServerParameters(command=sys.executable, args=["-m", "tracelens_core", "mcp"])
    sample = Path(__file__).parents[2] / "examples/synthetic_gpt.json.gz"

    async def ask():
        async with Client(server) as client:
            return await client.call_tool("what_if", {"trace": str(sample), "target": "B200"})

    assert "from H100_SXM to B200" in anyio.run(ask).content[0].text


@pytest.mark.parametrize(
    ("pattern", "own"),
    [
        ("amd-tracelens/h100/Qwen*.gz", "H100"),
        ("amd-tracelens/mi300/Qwen*.gz", "MI300X"),
        ("wild/megatron-tp2", "V100_PCIe"),
    ],
)
def test_the_own_device_changes_nothing(corpus, run_cli, pattern, own):
    result = json.loads(
        run_cli("what-if", next(corpus.glob(pattern)), "--target", own, "--json").out
    )
    assert [result[f"speedup{end}"] for end in ("", "_low", "_high")] == pytest.approx([1] * 3)
    assert result["guessed_pct"] == 0


# The sums of the kernels' durations in the traces of the same jobs on an MI300X.
@pytest.mark.parametrize(("job", "measured_ms"), [("Qwen", 43.1), ("facebook_timesformer", 118.8)])
def test_the_range_holds_what_an_mi300x_took(corpus, job, measured_ms):
    path = next(corpus.glob(f"amd-tracelens/h100/{job}*.gz"))
    result = what_if(analyse(path, target="MI300X"), {})
    assert result.target_kernel_low_us < 1e3 * measured_ms < result.target_kernel_high_us
    assert result.target_kernel_high_us < 2.5 * result.target_kernel_low_us


def test_a_servers_roles_stand_in_for_the_shapes_of_a_graph(corpus):
    config = corpus.parent / "cases/decode/qwen3_5_27b_nvfp4.json"
    path = next(corpus.glob("wild/vllm-gb10/rank0*"))
    bare, known = (
        what_if(analyse(path, target="RTX_5090", **more), {})
        for more in ({}, {"model_config": config})
    )
    assert known.guessed_pct < 10 < 90 < bare.guessed_pct
    # Its decode steps read weights, so they follow the bandwidths of 273 and 1,792 GB/s.
    assert known.kernel_us / known.target_kernel_us == pytest.approx(1792 / 273, rel=0.2)


def test_the_convolutions_of_2021_have_resnet_50s_flops(corpus):
    """torchvision gives 4.09 billion multiply-adds an image. Six steps take 32 images each."""
    table = analyse(next(corpus.glob("wild/kineto-2021/*.gz")))["CONV_fwd"]
    assert table["GFLOPS_first"] @ table["name_count"] == pytest.approx(
        2 * 4.09 * 6 * 32, rel=0.002
    )


def test_two_figures_give_a_model_its_roofline(run_cli):
    """2 GFLOP at 2 TFLOP/s take a millisecond."""
    peaks = ("--tflops", "2", "--bandwidth", "100")
    given = json.loads(run_cli("model", "gemm", 1000, 1000, 1000, *peaks, "--json").out)
    assert (given["expected_us"], given["expected_basis"]) == (1000, "roofline")
