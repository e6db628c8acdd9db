"""Why an op runs below its roofline. A rule gives None unless the call shows its cause."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import attrs

from tracelens_advisor.wording import Tensor
from tracelens_core import dtype_of
from tracelens_core.model.vocabulary import Bound, Category
from tracelens_core.text import format_time

_ALIGNMENT_BYTES = 16
_MIN_TILE_FILL, _MIN_WAVE_FILL = 0.8, 0.7
_DEEP_K = 8  # times the larger of M and N
_SKINNY = 64
_MIN_TRANSPOSE_SHARE = 0.1
_CHANNEL_MULTIPLE = 8
_SHORT_SEQUENCE = 512
_TUNED_HEAD_SIZES = (32, 64, 128, 256)
TRANSPOSE = re.compile(r"nchwToNhwc|nhwcToNchw|batched_transpose|^transpose_|tensorTransform")
_MAX_REASONS = 2


@attrs.frozen(kw_only=True)
class Call:
    """`params` are a perf model's, and `tiling` has the columns on tiles of the table GEMM."""

    category: str
    bound: str
    mean_us: float
    is_short: bool = False
    tensors: Sequence[Tensor] = ()
    kernels: Mapping[str, float] = attrs.field(factory=dict)
    spec: str = ""
    params: Mapping[str, Any] = attrs.field(factory=dict)
    tiling: Mapping[str, Any] = attrs.field(factory=dict)

    def sizes(self, *names: str) -> list[int] | None:
        values = [value for name in names if (value := self.params.get(name)) is not None]
        return values if len(values) == len(names) else None


class Cause(NamedTuple):
    title: str  # follows the op's name
    reason: str
    action: str
    # The share of the gap to a good kernel that the action likely closes.
    closes: float = 0.4


# A tuned library's kernel seldom gains much without a known fault. Other rules rate the type and
# the
# layout, for the whole model.
_UNEXPLAINED, _RATED_ELSEWHERE = 0.1, 0.05


def fp32(call: Call) -> Cause | None:
    if call.spec != "matrix_fp32" or call.bound != Bound.COMPUTE.limit:
        return None
    return Cause(
        "runs in fp32",
        "The matrix units are several times faster in bf16, fp16 or TF32, which the score does "
        "not count.",
        "Compute in bf16 [PyTorch: torch.autocast], or allow a faster fp32 mode [CUDA: TF32].",
        _RATED_ELSEWHERE,
    )


def misaligned(call: Call) -> Cause | None:
    sizes = call.sizes("N", "K")
    dtype = dtype_of(call.spec.removeprefix("matrix_").replace("tf32", "fp32"))
    if call.category != Category.GEMM or not sizes or not dtype:
        return None
    multiple = _ALIGNMENT_BYTES * 8 // dtype.bits
    odd = {name: n for name, n in zip("NK", sizes, strict=True) if n % multiple and n > _SKINNY}
    if not odd:
        return None
    found = " and ".join(f"{name}={n}" for name, n in odd.items())
    padded = " and ".join(f"{k} to {math.ceil(n / multiple) * multiple}" for k, n in odd.items())
    return Cause(
        "has misaligned sizes",
        f"With {found}, rows are no multiple of {_ALIGNMENT_BYTES} bytes, which rules out the "
        "fastest kernels.",
        f"Pad {padded}.",
    )


def tile_quantisation(call: Call) -> Cause | None:
    fill, sizes = call.tiling.get("tile_eff"), call.sizes("M", "N")
    if fill is None or not sizes or fill >= _MIN_TILE_FILL or call.bound != Bound.COMPUTE.limit:
        return None
    tile_n, tile_m = call.tiling["tile"][:2]
    return Cause(
        "loses to tile quantisation",
        f"Its {sizes[0]}×{sizes[1]} result fills {fill:.0%} of the {tile_m}×{tile_n} tiles.",
        f"Make M a multiple of {tile_m} and N of {tile_n}, or autotune for a smaller tile.",
    )


def wave_quantisation(call: Call) -> Cause | None:
    fill, sizes = call.tiling.get("wq_eff"), call.sizes("M", "N", "K")
    if fill is None or not sizes or fill >= _MIN_WAVE_FILL:
        return None
    is_deep = sizes[2] >= _DEEP_K * max(sizes[:2])
    return Cause(
        "loses to wave quantisation",
        f"Its {call.tiling['num_tiles']:,.0f} tiles keep {fill:.0%} of the compute units busy.",
        f"Split K={sizes[2]} across the idle units (split-K or stream-K), or autotune."
        if is_deep
        else "Enlarge the batch or fuse such GEMMs to fill the last wave, or autotune.",
    )


def skinny(call: Call) -> Cause | None:
    sizes = call.sizes("M", "N", "K")
    if (
        call.category != Category.GEMM
        or call.bound != Bound.MEMORY.limit
        or not sizes
        or min(sizes) > _SKINNY
    ):
        return None
    return Cause(
        "is too thin for the matrix units",
        "With M={}, N={} and K={}, it does little arithmetic for each byte.".format(*sizes),
        "Fuse GEMMs that share an input, enlarge the batch, or quantise the larger operand.",
        _UNEXPLAINED,
    )


def transposes(call: Call) -> Cause | None:
    time_us = sum(time for name, time in call.kernels.items() if TRANSPOSE.search(name))
    share = time_us / (sum(call.kernels.values()) or 1)
    if not Category.CONV.covers(call.category) or share <= _MIN_TRANSPOSE_SHARE:
        return None
    return Cause(
        "pays for layout transposes",
        f"{share:.0%} of its time converts between NCHW and NHWC.",
        "Keep the model and its input in NHWC [PyTorch: torch.channels_last].",
        _RATED_ELSEWHERE,
    )


def narrow_convolution(call: Call) -> Cause | None:
    weight = call.params.get("filter_shape")
    if not weight or len(weight) < 2 or weight[1] % _CHANNEL_MULTIPLE == 0:
        return None
    if weight[1] == 1 and call.params.get("groups", 1) > 1:
        return Cause(
            "is a slow depthwise convolution",
            "Each filter sees one channel, so the memory layout decides its speed.",
            "Use NHWC [PyTorch: torch.channels_last], and fuse it with its neighbours.",
        )
    return Cause(
        "has misaligned channels",
        f"Its filters have {weight[1]} channels, no multiple of {_CHANNEL_MULTIPLE}.",
        f"Pad the channels to a multiple of {_CHANNEL_MULTIPLE}, and use NHWC.",
    )


def short_sequences(call: Call) -> Cause | None:
    sizes = call.sizes("N_Q", "N_KV")
    if not Category.SDPA.covers(call.category) or not sizes or max(sizes) >= _SHORT_SEQUENCE:
        return None
    return Cause(
        "works on short sequences",
        f"At {max(sizes)} tokens a fused kernel usually reaches only 5–15% of the peak.",
        "Enlarge the batch, or try an attention backend with smaller blocks.",
        _UNEXPLAINED,
    )


def odd_heads(call: Call) -> Cause | None:
    size = call.params.get("d_h_qk")
    if not Category.SDPA.covers(call.category) or not size or size in _TUNED_HEAD_SIZES:
        return None
    return Cause(
        "has an unusual head size",
        f"Kernels are tuned for heads of 64, 128 or 256, and may pad these of {size}.",
        f"Try a backend that has a kernel for heads of {size}, or change the head size.",
    )


def strided(call: Call) -> Cause | None:
    if call.spec.startswith("matrix") or call.bound != Bound.MEMORY.limit:
        return None
    full = [one for one in call.tensors if one.strides and one.shape == call.tensors[0].shape]
    if len({_fastest_axis(one) for one in full}) < 2:
        return None
    return Cause(
        "mixes memory layouts",
        "Its operands are contiguous along different axes, so one is read or written scattered.",
        "Keep both in one layout: drop the transpose or permute before it, or fuse them.",
    )


def _fastest_axis(tensor: Tensor) -> int:
    axes = enumerate(zip(tensor.shape, tensor.strides or (), strict=True))
    return min(((step, axis) for axis, (n, step) in axes if n > 1 and step), default=(0, -1))[1]


def too_small(call: Call) -> Cause | None:
    if not call.is_short:
        return None
    return Cause(
        "is too small to fill the GPU",
        f"A call takes {format_time(call.mean_us)}, much of which is a kernel's fixed cost.",
        "Merge such calls into one [PyTorch: torch.compile], or give each more work.",
    )


# The first that holds names the finding.
_RULES: tuple[Callable[[Call], Cause | None], ...] = (
    transposes,
    fp32,
    misaligned,
    too_small,
    tile_quantisation,
    wave_quantisation,
    skinny,
    narrow_convolution,
    short_sequences,
    odd_heads,
    strided,
)
_BY_CATEGORY = {
    "GEMM": "Autotune it [PyTorch on CUDA: TunableOp], or try another library's kernel.",
    "GroupedGEMM": "Tune the kernel for these group sizes, and balance the groups.",
    "CONV": "Try another algorithm for it, or a newer version of its library.",
    "SDPA": "Try the newest attention backend for this GPU. Drop masks that it does not need.",
    "InferenceAttention": "Try the server's other attention backends, or an fp8 KV cache.",
    "MoE": "Tune the fused MoE kernel for these experts, or batch more tokens per step.",
    "triton": 'Autotune it [PyTorch on CUDA: mode="max-autotune"], and avoid graph breaks.',
    "multi_tensor_apply": "Keep the optimiser's state in fewer bits, or shard it over the ranks.",
    "copy": "Avoid the copy: write into a preallocated tensor, or keep one layout.",
    "other": "Profile the kernel itself [CUDA: Nsight Compute or rocprof-compute].",
    "": "Fuse it with its neighbours [PyTorch: torch.compile].",
}


def general_advice(category: str) -> str:
    return next(text for start, text in _BY_CATEGORY.items() if category.startswith(start))


def explain(call: Call) -> Cause:
    causes = [cause for rule in _RULES if (cause := rule(call))][:_MAX_REASONS]
    if not causes:
        limit = "arithmetic rate" if call.bound == Bound.COMPUTE.limit else "memory bandwidth"
        return Cause(
            f"runs below its {call.bound} roofline",
            f"The {limit} limits it, but its shapes do not show why it falls short of that.",
            general_advice(call.category),
            _UNEXPLAINED,
        )
    reasons, actions = " ".join(c.reason for c in causes), " ".join(c.action for c in causes)
    return causes[0]._replace(reason=reasons, action=actions)
