import attrs
import pytest
from advisor_fakes import Stream, of_tier, scores

import tracelens_advisor
from tracelens_advisor.rules import causes
from tracelens_advisor.wording import Tensor

MATRICES = (64, 32), (32, 16)


def test_scores_and_gain_follow_share_and_efficiency(builder, run_pipeline):
    stream = Stream(builder)
    stream.op("aten::mm", 800, *MATRICES, roofline_us=200, bound="COMPUTE")
    stream.op("custom::op", 200, (8,))
    modelled, guessed = of_tier(run_pipeline(builder, plugins=stream.plugins()), "compute")
    # 80% of the timeline at 25% efficiency; the window is 1,010 µs.
    assert scores(modelled) == (45, 52.5, 60)
    # With no known fault, a tenth of the gap of 600 µs likely closes.
    assert modelled["predicted_gain_pct"] == pytest.approx(100 * 60 / 1010, abs=0.005)
    assert (modelled["category"], modelled["op"], modelled["bound"]) == (
        "gemm",
        "aten::mm",
        "compute",
    )
    assert (modelled["efficiency_pct"], modelled["library"]) == (25, "PyTorch Native")
    assert scores(guessed) == (3, 6, 9)
    assert (guessed["estimate"], guessed["efficiency_pct"]) == ("heuristic", None)


@pytest.mark.parametrize(
    ("expected_us", "basis", "gap_us"),
    [
        (400, "fitted", 400),
        (720, "fitted", 0),
        (900, "fitted", 0),
        (100, "fitted", 600),
        (200, "roofline", 600),
    ],
)
def test_the_gain_ends_at_what_a_good_library_takes(
    builder, run_pipeline, expected_us, basis, gap_us
):
    stream = Stream(builder)
    stream.op(
        "aten::mm", 800, *MATRICES, roofline_us=200, expected_us=expected_us, expected_basis=basis
    )
    found = of_tier(run_pipeline(builder, plugins=stream.plugins()), "compute")
    assert [row["impact_high"] for row in found] == [100 * gap_us / 800] * bool(gap_us)
    assert [("good library" in row["evidence"]) for row in found] == [basis == "fitted"] * bool(
        gap_us
    )


def test_rows_group_by_band_of_efficiency(builder, run_pipeline):
    stream = Stream(builder)
    for size, roofline_us in enumerate((10, 20, 50, 70), 1):
        stream.op("aten::mm", 100, (size, 32), (32, 16), roofline_us=roofline_us)
    found = of_tier(run_pipeline(builder, plugins=stream.plugins()), "compute")
    assert [row["impact_high"] for row in found] == [(90 + 80) / 4, 50 / 4, 30 / 4]


@pytest.mark.parametrize("roofline_us", [99.5, 105, 120])
def test_an_op_at_or_above_its_roofline_gets_no_score(builder, run_pipeline, roofline_us):
    stream = Stream(builder)
    stream.op("aten::mm", 100, *MATRICES, roofline_us=roofline_us)
    report = run_pipeline(builder, plugins=stream.plugins())
    assert report["findings"].empty
    assert len(report["advice_basis"]["warnings"][0]) == (roofline_us > 110)


def test_concurrent_kernels_share_their_time_with_no_other_plugin(builder, run_pipeline):
    for stream in range(4):
        builder.kernel(f"kernel{stream}", 0, 100, stream=stream)
    found = of_tier(run_pipeline(builder, plugins=[tracelens_advisor]), "compute")
    assert [scores(row) for row in found] == [(3.75, 7.5, 11.25)] * 4
    assert {(row["op"], row["predicted_gain_pct"]) for row in found} == {(None, None)}


def call(category="GEMM", bound="compute", mean_us=100, spec="matrix_bf16", **more):
    known = {name: more.pop(name) for name in ("kernels", "tensors", "tiling") if name in more}
    return causes.Call(
        category=category, bound=bound, mean_us=mean_us, spec=spec, params=more, **known
    )


def tiled(**figures):
    return call(M=130, N=128, K=4096, tiling={"tile": (64, 128, 32), "num_tiles": 4, **figures})


def added(strides):
    tensors = [Tensor((8, 4), "fp32", (4, 1)), Tensor((8, 4), "fp32", strides)]
    return call("elementwise", "memory", spec="vector_fp32", tensors=tensors)


@pytest.mark.parametrize(
    ("rule", "faulty", "advice", "healthy"),
    [
        (causes.fp32, call(spec="matrix_fp32"), "bf16", call(spec="matrix_tf32")),
        (causes.misaligned, call(N=50257, K=768), "Pad N to 50264.", call(N=50264, K=768)),
        (
            causes.misaligned,
            call(N=128, K=1000, spec="matrix_fp8"),
            "K to 1008",
            call(N=128, K=1000),
        ),
        (
            causes.tile_quantisation,
            tiled(tile_eff=0.51),
            "M a multiple of 128",
            tiled(tile_eff=0.9),
        ),
        (causes.wave_quantisation, tiled(wq_eff=0.03), "Split K=4096", tiled(wq_eff=0.95)),
        (
            causes.skinny,
            call(bound="memory", M=8, N=4096, K=4096),
            "enlarge the batch",
            call(bound="memory", M=128, N=4096, K=4096),
        ),
        (
            causes.transposes,
            call("CONV_fwd", kernels={"igemm": 70, "nchwToNhwcKernel": 30}),
            "channels_last",
            call("CONV_fwd", kernels={"igemm": 95, "nchwToNhwcKernel": 5}),
        ),
        (
            causes.narrow_convolution,
            call("CONV_fwd", filter_shape=(64, 3, 7, 7)),
            "Pad the channels",
            call("CONV_fwd", filter_shape=(64, 64, 3, 3)),
        ),
        (
            causes.narrow_convolution,
            call("CONV_fwd", filter_shape=(64, 1, 3, 3), groups=64),
            "fuse it",
            call("CONV_fwd", filter_shape=(64, 8, 3, 3), groups=8),
        ),
        (
            causes.short_sequences,
            call("SDPA_fwd", N_Q=128, N_KV=128),
            "Enlarge the batch",
            call("SDPA_fwd", N_Q=1, N_KV=4096),
        ),
        (causes.odd_heads, call("SDPA_fwd", d_h_qk=192), "192", call("SDPA_fwd", d_h_qk=128)),
        (causes.strided, added((1, 8)), "one layout", added((0, 1))),
        (
            causes.too_small,
            attrs.evolve(call(mean_us=3), is_short=True),
            "Merge such calls",
            call(mean_us=30),
        ),
    ],
)
def test_a_cause_is_named_only_where_it_holds(rule, faulty, advice, healthy):
    assert advice in rule(faulty).action
    assert causes.explain(faulty).title == rule(faulty).title
    assert rule(healthy) is None
