"""The fitted models, and the script that fits them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tracelens_core import Arch
from tracelens_perfmodels import attention, gemm
from tracelens_perfmodels.expected.forms import Trees
from tracelens_perfmodels.expected.times import collective_us, fitted


def device(name, tflops=989, gbps=3350):
    peaks = {f"matrix_{kind}": tflops for kind in ("bf16", "fp16", "tf32")}
    return Arch(
        name=name, datasheet_tflops=peaks | {"matrix_fp8": 2 * tflops}, datasheet_bw_gbps=gbps
    )


H100 = device("H100_SXM")


def test_trees_add_up_the_leaves_that_their_answers_number():
    trees = Trees(
        np.array([[0, 1], [1, 1]]),
        np.array([[5, 5], [1, 9]]),
        np.array([[1, 2, 3, 4], [0, 10, 0, 30]]),
    )
    factors = trees.factor(np.array([[6, 0], [0, 6], [6, 10]]))
    assert 100 * np.log(factors) == pytest.approx([2, 13, 34])


# Each is one of NVIDIA's measurements, in github.com/ai-dynamo/aiconfigurator (Apache-2.0).
@pytest.mark.parametrize(
    ("estimate", "measured_us"),
    [
        (lambda: gemm(1, 128, 128, arch=H100), 2.8),
        (lambda: gemm(16, 4096, 4096, dtype="fp16", arch=H100), 17.0),
        (lambda: gemm(8192, 8192, 8192, arch=H100), 1594),
        (lambda: attention(1, 32, 8192, 128, kv_heads=8, causal=True, arch=H100), 970),
        (lambda: attention(32, 32, 1, 128, kv_heads=8, kv_length=4096, arch=H100), 187),
    ],
)
def test_expected_times_are_near_measured_ones(estimate, measured_us):
    assert (estimate().expected_us, estimate().expected_basis) == (
        pytest.approx(measured_us, rel=0.15),
        "fitted",
    )


def test_collectives_are_known_only_within_the_measured_groups():
    assert collective_us("all_reduce", 2**29, 8, H100) == pytest.approx(2112, rel=0.15)
    two, three, four = (collective_us("all_reduce", 2**29, n, H100) for n in (2, 3, 4))
    assert two < three < four
    assert collective_us("all_reduce", 2**29, 16, H100) is None
    assert collective_us("all_reduce", 2**29, 8, device("MI300X")) is None


@pytest.mark.parametrize(
    "estimate",
    [
        lambda: gemm(16, 4096, 4096, arch=device("MI300X")),
        lambda: gemm(16, 4096, 4096, dtype="tf32", arch=H100),
        lambda: attention(1, 32, 1024, 128, backward=True, arch=H100),
        lambda: attention(1, 32, 1024, 192, v_head_dim=128, arch=H100),
    ],
)
def test_what_was_not_measured_falls_back_to_the_roofline(estimate):
    assert (estimate().expected_us, estimate().expected_basis) == (
        estimate().roofline_time_us,
        "roofline",
    )


def test_an_fp8_product_is_timed_without_its_quantiser():
    """With it, this one was measured at 1,097 µs, and at 384 µs in bf16."""
    narrow = gemm(32768, 128, 16384, dtype="fp8", arch=H100)
    assert 0.9 * narrow.roofline_time_us < narrow.expected_us < 1.1 * 384


@pytest.mark.parametrize("name", fitted()["devices"])
def test_no_size_gives_an_absurd_time(name):
    random = np.random.default_rng(0)
    for batch, m, n, k in (2 ** random.uniform(0, 16, (50, 4))).astype(int).tolist():
        # No measured device passes these peaks, or has under a thousandth of them.
        found = gemm(m, n, k, batch=batch, arch=device(name, 2500, 16000))
        assert (
            max(found.roofline_time_us, 1) < found.expected_us < 10 + 3000 * found.roofline_time_us
        )


def test_the_command_gives_a_collectives_bytes(run_cli):
    done = run_cli("model", "collective", "all_gather", "1000", "--dtype", "fp32", "--json")
    assert json.loads(done.out)["bytes"] == 4000


def test_the_script_recovers_a_made_up_device(monkeypatch):
    pytest.importorskip("scipy")
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "fit")
    from measurements import Measured
    from validation import error_pct, unseen_us

    sizes = 2.0 ** np.arange(6, 15)
    rows = pd.MultiIndex.from_product([sizes] * 3, names=[*"mnk"]).to_frame(index=False)
    m, n, k = (rows[name] for name in "mnk")
    time_us = 3 + np.maximum(2 * m * n * k / 500e6, 2 * (m * k + n * k + m * n) / 2000e3)
    # A fault that no formula has, and which only the trees can learn.
    rows = rows.assign(us=time_us * np.where(m > 1000, 1.5, 1), batch=1, size=2, units=100)
    assert error_pct(unseen_us(Measured(H100, "gemm bf16", rows)), rows["us"]) < 6
