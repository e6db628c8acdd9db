"""Costs worked by hand, or by counting, for ops that no CPU can run."""

import itertools
import math

import pytest
from hypothesis import given, settings, strategies as st
from perfmodel_calls import BF16, BYTE, FP8, LONG, at, bf, cost, counts, recorded, several, t

from tracelens_core import OpCall, Signature
from tracelens_perfmodels import families, ops, tracelens_classify_op, tracelens_perf_model
from tracelens_perfmodels.formulas.attention import Mask

X8, W8 = t(2, 64, of=FP8), t(8, 64, of=FP8)
X4, W4 = t(2, 32, of=BYTE), t(8, 32, of=BYTE)
# One token, which picks 2 of 4 gated experts of width 3, in a model of width 8.
TOKEN, W1, W2, PICKS = bf(1, 8), bf(4, 6, 8), bf(4, 8, 3), t(1, 2)
STEP = {"c_sq": 4, "c_sk": 6, "c_sqsq": 16, "c_sqsk": 24}
STEP |= {"g_sq": 1, "g_sk": 1024, "g_sqsq": 1, "g_sqsk": 1024}

# fmt: off
CASES = [
    ("aiter::gemm_a16w16", [bf(2, 64), bf(8, 64), bf(8)], 2048 + 16, 256 + 1024 + 16 + 32),
    ("aiter::gemm_a8w8_blockscale_ck", [X8, W8, t(2, 1), t(1, 1)], 2048, 128 + 512 + 32),
    ("aiter::gemm_a4w4", [X4, W4], 2048, 64 + 256 + 32 + (2 + 8) * 2),
    ("aiter::batched_gemm_a16wfp4_", [bf(3, 2, 64), t(3, 8, 32, of=BYTE)], 3 * 2048, 3 * 544),
    ("_C::cutlass_scaled_mm", [t(2, 8), X8, t(64, 8, of=FP8)], 2048, 128 + 512 + 64),
    ("tex_ts::te_gemm_ts", at(_0=W8, _4=1, _5=X8, _9=0, _10=bf(2, 8), _14=bf(0)), 2048, 672),
    ("primus_turbo::hipblaslt_gemm_fp8", [X8, t(), W8, t(), 15, False, True, False], 2048, 672),
    ("aten::baddbmm", [t(2, 2, 4), t(2, 2, 3), t(2, 3, 4), 0, 1], 96, 4 * (12 + 24 + 16)),
    ("aten::_int_mm", [t(2, 4, of="signed char"), t(4, 8, of="signed char")], 128, 8 + 32 + 64),
    ("primus_turbo::grouped_gemm", [bf(6, 4), bf(3, 5, 4)], 240, 2 * (24 + 60 + 30)),
    ("primus_turbo::grouped_gemm_variable_k", [bf(6, 4), bf(6, 5)], 240, 2 * (24 + 30 + 20)),
    ("aten::_grouped_mm", [bf(6, 4), bf(3, 4, 5), t(3, of="int")], 240, 2 * (24 + 60 + 30)),
    ("aten::_grouped_mm", [bf(4, 6), bf(6, 5), t(3, of="int")], 240, 2 * (24 + 30 + 3 * 20)),
    ("EvoformerAttention", [bf(2, 3, 4, 1, 8)] * 3, 6 * 16 * 32, 4 * 192 * 2),
    ("pseudo_op::moe_aiter_fused_1stage", [TOKEN, W1, W2, PICKS], 288 + 24, 16 + 288 + 16),
    ("aiter::fmoe_g1u1", at(_0=TOKEN, _1=TOKEN, _2=W1, _3=W2, _8=2), 288 + 24, 16 + 288 + 16),
    ("aiter::ck_moe_stage1", at(_0=TOKEN, _1=W1, _2=W2, _6=bf(1, 2, 3)), 192, 16 + 192 + 12),
    ("aiter::ck_moe_stage2", at(_0=bf(1, 2, 3), _1=W1, _2=W2, _6=TOKEN), 96, 12 + 96 + 16),
    ("aiter::moe_cktile2stages_gemm1_ck", [TOKEN, t(4, 6, 4, of=BYTE), bf(1, 2, 3)], 192, 76),
    ("pseudo_op::moe_gptq_awq_down",
     [TOKEN, t(4, 8, 4, of=BYTE), t(4, 8, 2, of=BYTE), None, PICKS], 128, 16 + 32 + 16),
    ("sglang_profiler::fused_moe_triton_kernels_invoke_fused_moe_kernel_12",
     at(_0=TOKEN, _1=W1, _3=bf(1, 2, 6), _8=PICKS), 192, 16 + 192 + 24),
    ("aiter::topk_softplus", [t(2, 2), t(2, 2), t(2, 8)], 96, 96),
    ("_C::rms_norm", [bf(2, 8), bf(2, 8), bf(8), 1e-5], 64 + 4, 64 + 16),
    ("_C::fused_add_rms_norm", [bf(2, 8), bf(2, 8), bf(8), 1e-5], 80 + 4, 128 + 16),
    ("vllm::rocm_aiter_rmsnorm_fp8_group_quant", [bf(2, 8), bf(8), 1e-5, 4], 100, 32 + 16 + 32),
    ("aiter::fused_add_rmsnorm_pad_", [bf(2, 6), bf(6), 1e-5, None, 8], 52, 24 + 12 + 32),
    ("aiter::_fuse_rmsnorm_fp4_quant", [bf(2, 32), bf(32)], 6 * 64 + 4, 128 + 64 + 34),
    ("primus::fused_ln_modulate", [bf(3, 2, 4)], 12 * 24, 2 * 32 * 2 + 48),
    ("_C::gelu_and_mul", [bf(2, 4), bf(2, 8)], 64, 48),
    ("_C::static_scaled_fp8_quant", [t(2, 8, of=FP8), bf(2, 8), t()], 16, 16 + 32 + 4),
    ("vllm::triton_per_token_group_quant_fp8", [bf(2, 8), 4], 96, 48 + 16),
    ("primus::quantize_mxfp4_dual", [bf(2, 32)], 64, 128 + 64 + 4),
    ("_C::rotary_embedding", [t(2, of=LONG), bf(2, 16), bf(2, 8), 8, bf(99, 4), True], 72, 96),
    ("_C_cache_ops::reshape_and_cache_flash", [bf(2, 8), bf(2, 8), t(99, 8, of=BYTE)], 0, 64 + 32),
    ("aiter::fused_qk_rope_cat_and_cache_mla", [bf(8), bf(4), bf(2), bf(1), bf(99)], 15, 60),
    ("aiter::pa_sparse_prefill_opus_fwd", at(_0=bf(2, 3, 8), _2=t(4), _5=t(1)), 480, 17 * 16),
    ("vllm::gdn_attention_core", at(_0=bf(2, 24), _3=bf(2, 3, 4)), 7 * 96, 2 * 6 * 14),
    ("DaoAILab::_causal_conv1d_fwd_cpp", [bf(1, 2, 8), bf(2, 4), bf(2)], 128, 64 + 16 + 4),
    # 2 heads of depth 4, one group with a state of 3, chunks of 5.
    ("MambaSplitConv1dScanCombinedFn",
     at(_0=bf(1, 10, 24), _1=bf(14, 4), _3=bf(2), _6=5, _15=4, _16=1),
     20 * (56 + 15 + 40 + 48), 2 * (240 + 56 + 2 + 80)),
    ("aiter::mhc_post", [bf(2, 4, 8), bf(2, 8), bf(2, 4, 8)], 2 * 64 * 5, 2 * 144),
    ("_C_custom_ar::all_reduce", [7, bf(8), bf(8)], 0, 32),
    ("triton_red_fused_add_mean_rsqrt_3", [bf(2, 8), t(2), 2, 8], 16 * 4, 32 + 8),
    ("aten::embedding_dense_backward", [t(3, 4), t(3, of=LONG), 10, -1, False], 12, 48 + 24 + 160),
    ("aten::index_select", [t(10, 4), 0, t(3, of=LONG)], 0, 24 + 48 + 48),
    ("aten::scatter_add_", [t(10), 0, t(3, of=LONG), t(3)], 3, 24 + 12 + 24),
    ("aten::nll_loss_backward", [t(), t(2, 10), t(2, of=LONG)], 2, 16 + 80),
    ("aten::fill_", [bf(2, 4), 0], 0, 16),
    ("aten::arange", [2, 9, 2, t(0, of=LONG)], 0, 32),
]
# fmt: on


@pytest.mark.parametrize(("name", "arguments", "flops", "moved"), CASES, ids=[c[0] for c in CASES])
def test_cost(name, arguments, flops, moved):
    assert counts(name, *arguments) == (flops, moved)


def test_mask_counts_the_pairs_that_enumeration_finds():
    sides = (None, 0, 1, 3, 9)
    for queries, keys, causal, left, right, top_left in itertools.product(
        (1, 3, 6), (2, 6, 7), (False, True), sides, sides, (False, True)
    ):
        own = 0 if top_left else keys - queries
        low, high = -math.inf if left is None else -left, math.inf if right is None else right
        seen = sum(
            low <= key - query - own <= (0 if causal else high)
            for query in range(queries)
            for key in range(keys)
        )
        if causal and queries == keys and left in (None, 9):
            seen -= keys / 2
        assert Mask(causal, left, right, top_left).pairs(queries, keys) == seen


def test_packed_sequences_say_when_their_lengths_are_assumed():
    def packed(tokens, sequences, longest):
        q, offsets = bf(tokens, 1, 8), t(sequences + 1, of="int")
        arguments = q, q, q, offsets, offsets, longest, longest, 0.0, 0.1, False
        found = cost("flash_attn::_flash_attn_varlen_forward", *arguments)
        return found.flops / 32, "assumed" in found.params

    assert packed(10, 2, 6) == (36 + 16, False)
    assert packed(12, 3, 4) == (3 * 16, False)
    assert packed(10, 3, 6) == (36 + 4 + 4, True)


def test_paged_attention_takes_its_lengths_from_the_step():
    call = "vllm::unified_attention_with_output", bf(5, 4, 8), t(5, 2, 8, of=FP8)
    # 4 new tokens see 2 cached ones and half of each other; one token sees 1024.
    assert cost(*call, **STEP).flops == (8 + 8 + 1024) * 4 * 32
    unknown = cost(*call, **dict.fromkeys(STEP, -1))
    assert (unknown.flops, unknown.bytes) == (None, None)
    assert "annotation" in unknown.params["unreadable"]


@pytest.mark.parametrize(("kind", "keys"), [("swa", 128), ("hca", 128 + 8), ("csa", 128 + 200)])
def test_compressed_decode_sees_a_window_and_the_compressed_past(kind, keys):
    found = cost(f"pseudo_v4_paged_decode_{kind}", bf(1, 2, 512), **STEP, index_topk=200)
    assert found.flops == keys * 2 * 4 * 512


def test_experts_that_no_token_picks_are_not_read():
    # Each of 4 experts escapes both tokens with chance 1/4, so 3 are read, at 144 bytes each.
    found = cost("pseudo_op::moe_aiter_fused_1stage", bf(2, 8), W1, W2, t(2, 2))
    assert found.bytes == 32 + 3 * 144 + 32


def test_lists_take_their_element_type_from_the_kernel():
    parts = several((2, 3), (4,))
    opaque = ("void at::native::CatArrayBatchedCopy<at::native::OpaqueType<2u>, unsigned int, 3>",)
    assert counts("aten::cat", parts, 0, kernels=opaque) == (0, 40)
    assert counts("aten::cat", parts, 0, kernels=("other",)) == (None, None)
    functor = ("multi_tensor_apply_kernel<TensorListMetadata<4>, FusedAdamMathFunctor<float, 4>>",)
    assert cost("aten::_foreach_add_", parts, parts, 1, kernels=functor).bytes == 3 * 40
    assert cost("aten::_foreach_mul_", parts, 2, kernels=functor).bytes == 2 * 40
    assert cost("aten::_fused_adamw_", *at(_0=parts, _11=False), kernels=functor).bytes == 7 * 40
    assert cost("aten::_fused_adam_", *at(_0=parts, _11=True), kernels=functor).bytes == 9 * 40


def neutral(op, *tensors, **sizes):
    fields = recorded(*tensors) | {"values": None}
    signature = Signature(**fields, neutral_op=op, attributes=tuple(sizes.items()))
    found = tracelens_perf_model(OpCall("fusion.1", signature))
    return found.flops, found.bytes, found.compute_spec, found.family


def test_a_neutral_convolution_tells_its_output_shape():
    shapes = {"input_shape": (1, 2, 4), "filter_shape": (4, 2, 1), "output_shape": (1, 4, 4)}
    signature = Signature(**recorded(t(1)), neutral_op="conv", attributes=tuple(shapes.items()))
    assert tracelens_perf_model(OpCall("conv.1", signature)).params["output_shape"] == (1, 4, 4)


def test_neutral_ops():
    found = neutral("gemm", bf(2, 3), bf(3, 4), t(2, 4), B=1, M=2, N=4, K=3, bias=False)
    assert found == (48, 12 + 24 + 32, "matrix_bf16", "GEMM")
    shapes = {"input_shape": (1, 2, 4, 4), "filter_shape": (4, 2, 1, 1)}
    found = neutral("conv", t(1), **shapes, output_shape=(1, 4, 4, 4), direction="backward_input")
    assert found == (256, 416, "matrix_fp32", "CONV_bwd")
    sizes = {"B": 1, "N_Q": 4, "H_Q": 2, "N_KV": 4, "H_KV": 1, "d_h_qk": 8, "d_h_v": 8}
    found = neutral("attention", bf(1), **sizes, causal=True, backward=False, window=2)
    assert found == (7 * 2 * 32, 2 * (64 + 32 + 32 + 64), "matrix_bf16", "SDPA_fwd")
    assert neutral("elementwise", t(4), t(4), flops=None)[:2] == (None, 32)
    found = neutral("counted", bf(1), flops=5, bytes=7, matrix=True)
    assert found == (5, 7, "matrix_bf16", None)


def test_unknown_type_leaves_the_flops():
    signature = Signature(dims=((2, 3), (3, 4)))
    found = tracelens_perf_model(OpCall("aten::mm", signature))
    assert (found.flops, found.bytes, found.compute_spec) == (48, None, None)


@pytest.mark.parametrize(
    "call",
    [
        ("aten::mm", t(2, 3), t(4, 5)),
        ("aten::add", t(2), t(3), 1),
        ("aten::sum", t(2), [5], False, None),
        ("aten::convolution", t(1, 2, 4), t(4, 2, 1), None, [0], [0], [1], False, [0], 1),
        ("aten::_scaled_dot_product_flash_attention", *[t(1, 1, 4, 8)] * 3, 0.0, 0.125),
        ("aten::neg", t(-1)),
    ],
)
def test_arguments_that_make_no_sense_give_a_blank_and_a_reason(call):
    found = cost(*call)
    assert (found.flops, found.bytes) == (None, None)
    assert found.params["unreadable"]


TABLES = [*ops.tables(aten=True), *ops.tables(aten=False)]
NAMES = [name for table in TABLES for rows in table.values() for r in rows for name in r.names]
ROWS = [r.names[0] for table in TABLES for rows in table.values() for r in rows if r.formula]


def test_each_op_has_one_row_and_each_family_a_table():
    assert len(NAMES) == len(set(NAMES))
    assert all(map(tracelens_classify_op, NAMES))  # so each is in the right one of the two sets
    assert {family.table for table in TABLES for family in table} <= set(families.TABLES)


def test_categories():
    assert tracelens_classify_op("_C::rms_norm") == "RMSNorm"
    assert tracelens_classify_op("sglang_profiler::quant_dynamic_mxfp4_quant_7") == "GroupQuant"
    assert tracelens_classify_op("FusedAttnFuncBackward") == "SDPA_bwd"
    assert tracelens_classify_op("aten::linear") is None


JUNK = st.sampled_from([None, -1, 1.5, "x", (), ((),), (None,), (10**400,), (True,), ((2,), (3,))])
SHAPES = st.lists(st.sampled_from([0, 1, 2, 2, 2, 4]), max_size=5).map(tuple)
TYPES = st.sampled_from(["float", "float", BF16, BYTE, "Scalar", "TensorList", "", "?", 3, None])
VALUES = st.sampled_from(["", "0", "1", "-1", "2", "True", "[1, 1]", "[]", "1e99", "nan", "²", 4])


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(st.lists(st.tuples(SHAPES | SHAPES | JUNK, TYPES, SHAPES | JUNK, VALUES), max_size=4))
def test_no_arguments_crash_a_model(pattern):
    signature = Signature(*zip(*pattern * 7, strict=True))
    labels = {**STEP, "topk": 2, "forward_signature": signature}
    for name in [*ROWS, "triton_poi_fused_add_0", "triton_per_fused_sum_1"]:
        found = tracelens_perf_model(OpCall(name, signature, labels, ("Functor<float>",)))
        assert all(n is None or 0 <= n < math.inf for n in (found.flops, found.bytes)), name


def test_params_of_resizing_and_of_cache_writes():
    padded = cost("aten::replication_pad2d", t(1, 3, 4, 5), [1, 2, 0, 1]).params
    assert (padded["input_shape"], padded["output_shape"]) == ((1, 3, 4, 5), (1, 3, 5, 8))
    assert cost("aten::upsample_nearest1d", t(1, 3, 4), [8]).params["op_shape"] == (1, 3, 8)
    assert cost("sglang::store_cache", bf(2, 8), bf(2, 8), bf(64, 8)).params["nelems"] == 16
