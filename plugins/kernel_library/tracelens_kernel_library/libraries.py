"""Which library a kernel comes from."""

from tracelens_kernel_library.names import Rules

INDUCTOR = r"^triton_((poi|red|per|tem|for|spl|mix|unk|nop)_|_\d|$)"
XLA_COLLECTIVE = r"^(ragged-)?(all-reduce|all-gather|reduce-scatter|all-to-all|collective-)"
XLA_FUSION = r"^(\w+_)?fusion([_.]\d+)?$"
_NVIDIA_GENERATION = r"^(maxwell|pascal|volta|turing|ampere|ada|hopper)_"

# Namespaces and prefixes come first, since they are certain; then names with no such mark.
_BY_FUNCTION = Rules(
    ("ATen", r"^at::"),
    ("Inductor", rf"{INDUCTOR}|^triton_(b?mm|convolution|flex_)"),
    ("MSCCL", r"^msccl"),
    ("RCCL", r"^rccl"),
    ("NCCL", r"^nccl"),
    ("HCCL", r"^(hcom_|hccl)"),
    ("oneCCL", r"^oneccl"),
    ("DeepEP", r"^deep_ep::"),
    ("NVSHMEM", r"^nvshmem"),
    ("rocSHMEM", r"^rocshmem"),
    ("MoRI", r"^mori::"),
    ("Tensile", r"^(custom_)?cijk_"),
    ("AITER", r"^aiter"),
    ("CK", r"^ck(_tile)?::|^ck_"),
    ("FlashInfer", r"flashinfer::"),
    ("TRT-LLM", r"^(tensorrt_llm|trtllm|moe::dev)::|^fmhasm\d|^(bmm|gemm)_\w+_t\d+x\d+x\d+"),
    ("vLLM", r"^(vllm|marlin\w*|machete|quickreduce)::"),
    ("SGLang", r"^(sgl_\w+|sglang)::"),
    ("Transformer Engine", r"^transformer_engine::|^userbuffers_"),
    ("DeepGEMM", r"^deep_gemm::"),
    (
        "FBGEMM",
        r"^fbgemm|^(split|dense)_embedding_|^(bounds_check_indices|linearize_index|permute_pooled)_",
    ),
    ("rocPRIM", r"^(rocprim|hipcub)::"),
    ("CUB", r"(^|::)cub::"),
    ("Thrust", r"^thrust::"),
    ("CANN", r"^aclnn"),
    ("Runtime", r"^__amd_rocclr_|^mem(cpy|set)|^memory_copy_|^copy(host|device)to"),
    ("cuDNN", r"cudnn|xmma_(fprop|dgrad|wgrad)|^xmma_\w*::|convolve_\w*gemm"),
    (
        "MIOpen",
        r"^miopen|^igemm_(fwd|bwd|wrw)|^(im\dd2col|col2im\dd)|^batched_transpose_|^subtensorop"
        r"|^op\ddtensor|^naive_conv_|^transpose_(nchw|cnhw)|^sp3asmconv|^gcnasmconv",
    ),
    (
        "cuBLAS",
        rf"^nvjet_|xmma_gemm|^cublas|{_NVIDIA_GENERATION}\w*gemm"
        r"|^gemv(2[nt]|nsp)_kernel|^gemm(sn_|k1_)|^splitkreduce_kernel|^[sdh]gemm_largek",
    ),
    ("rocBLAS", r"^rocblas_"),
    ("FlashAttention", r"^(pytorch_)?flash::|^flash_(fwd|bwd)_|flash.{0,20}flashattn(fwd|bwd)"),
    ("PyTorch efficient attention", r"^fmha_cutlass[fb]|^pytorchmemeffattention::"),
    ("AOTriton", r"^attn_fwd$|^bwd_(kernel_(dk_dv|dq|fuse)|preprocess)$"),
    ("CUTLASS", r"^cutlass"),
    ("Symmetric memory", r"^(multimem|one_shot|two_shot)_|^c10d::"),
    (
        "XLA",
        rf"{XLA_FUSION}|{XLA_COLLECTIVE}|^gemm_fusion|^wrapped_[a-z_]+\d*$|^[a-z-]+\.\d+$"
        r"|^copy-(start|done)|^(xla|stream_executor)::",
    ),
    ("ATen", r"^(softmax_warp_|cunn_|indexing_backward_kernel|elementwise_kernel_with_index)"),
    ("Apex", r"^cu(apply(layer|rms)norm|compute(part)?grad)|^multi_tensor_apply_kernel"),
    (
        "ggml",
        r"^mul_mat_(q|vec|f)|^k_(bin_bcast|[gs]et_rows)|^quantize_(mmq_)?q8_1|^cpy_(scalar|f32)"
        r"|^flash_attn_(tile|vec|ext|combine_results)|^((rms|l2)_norm|scale|soft_max)_f32$"
        r"|^unary_(gated_)?op_kernel|^rope_(multi|neox|norm)$|^ssm_(conv|scan)\w*_f32",
    ),
    # Triton names a kernel after its Python function, so only well-known ones can be told.
    (
        "Triton",
        r"triton|^_(p_)?matmul_ogs|^_finalize_matmul|^_combined_routing|^_topk_forward"
        r"|^_sum_bitmatrix|^kernel_(unified|paged)_attention|^reduce_segments$|^fused_moe_kernel"
        r"|^_(attn_)?(fwd|bwd)(_grouped)?(_kernel\w*)?$|^_causal_conv1d_|^fused_recurrent_"
        r"|^chunk_\w+_kernel|block_size_m_\d|^sage_(fwd|quant)",
    ),
)

# A function outside any namespace often gives its library away in its arguments' types.
_BY_ARGUMENT = {"cublas": "cuBLAS", "cudnn": "cuDNN", "at::native::": "ATen", "ggml_": "ggml"}

_BY_OP = Rules(
    ("AITER", r"aiter"),
    ("FBGEMM", r"^fbgemm::"),
    ("MIOpen", r"^aten::miopen_"),
    ("cuDNN", r"^aten::\w*cudnn_"),
    ("Inductor", INDUCTOR),
    ("SGLang", r"^(sgl_kernel|sglang)::"),
    ("vLLM", r"^(_C|_C_\w+|_moe_C|_rocm_C|vllm)::"),
    ("Symmetric memory", r"^symm_mem::"),
)


def library_of(name: str, function: str, parent_op: str | None) -> str | None:
    return (
        _BY_FUNCTION.first(function)
        or next((library for mark, library in _BY_ARGUMENT.items() if mark in name), None)
        or (_BY_OP.first(parent_op) if parent_op else None)
    )
