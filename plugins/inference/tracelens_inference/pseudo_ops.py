"""Pseudo-ops: names and arguments for the parts of fused MoE and MLA ops, so that models apply.

No rule depends on another. Where two claim the same event, the first has it.
"""

import re
from typing import Final, Literal

import attrs
import numpy as np
import pandas as pd

from tracelens_core import Kind, Signature, Trace, Tree, arrange, extend
from tracelens_core.arrays import Interner, Ints, Mask, gather
from tracelens_inference import codes

_NUMBERED = re.compile(r"(sglang_profiler::.*)_\d+")
_USUAL_TOPK = 4


@attrs.frozen
class KernelRule:
    """Covers kernels that `op` launches itself. `op` remains their owner."""

    name: str
    op: str
    kernel: str
    which: Literal["every", "first", "later"] = "every"
    needs_topk: bool = False

    def find(self, trace: Trace, tree: Tree, is_op: Mask) -> tuple[Ints, Ints]:
        """The rows to cover, and the ops whose arguments they borrow."""
        rows = np.flatnonzero(trace.kind == Kind.KERNEL)
        rows = rows[trace.named(re.compile(self.kernel).search, rows)]
        rows = rows[np.argsort(trace.start[rows], kind="stable")]
        op = tree.nearest(trace.kind == Kind.OP)[rows]
        keep = gather(is_op, op, False)
        if self.which != "every":
            keep &= pd.Index(op).duplicated() == (self.which == "later")
        return rows[keep], op[keep]


@attrs.frozen
class FrameRule:
    """Covers a Python function that calls `op`, or that `op` calls, and owns its bare kernels."""

    name: str
    op: str
    function: str
    place: Literal["above", "below"]
    if_kernel: str = ""  # that `op` must hold

    def find(self, trace: Trace, tree: Tree, is_op: Mask) -> tuple[Ints, Ints]:
        is_frame = (trace.kind == Kind.FRAME) & tree.holding(trace.on_device)
        is_frame &= trace.named(lambda name: name.endswith(f": {self.function}"))
        if self.if_kernel:
            kernels = trace.on_device & trace.named(re.compile(self.if_kernel).search)
            is_op = is_op & tree.holding(kernels)
        if self.place == "above":
            op = np.flatnonzero(is_op)
            rows = tree.nearest(is_frame)[op]
        else:
            rows = np.flatnonzero(tree.outermost(is_frame))
            op = tree.nearest(is_op)[rows]
        found = (rows >= 0) & (op >= 0)
        return rows[found], op[found]


_MOE, _OGS, _GPTQ = "pseudo_op::moe_", "matmul_ogs", "fused_moe_kernel_gptq_awq"
_V4: Final = ("aiter::v4_attention_with_output", "sparse_attn_v4_paged_decode", "below")
# fmt: off
RULES: tuple[KernelRule | FrameRule, ...] = (
    KernelRule(f"{_MOE}aiter_fused_1stage", "vllm::rocm_aiter_fused_moe",
               r"^(?!.*(MoeSorting|quant)).*aiter::.*fmoe"),
    KernelRule(f"{_MOE}triton_unfused_up", "vllm::moe_forward", _OGS, "first", needs_topk=True),
    KernelRule(f"{_MOE}triton_unfused_down", "vllm::moe_forward", _OGS, "later", needs_topk=True),
    KernelRule(f"{_MOE}triton_unfused_finalize_matmul_scatter", "vllm::moe_forward",
               "matmul_scatter", needs_topk=True),
    KernelRule(f"{_MOE}gptq_awq_up", "vllm::outplace_fused_experts", _GPTQ, "first"),
    KernelRule(f"{_MOE}gptq_awq_down", "vllm::outplace_fused_experts", _GPTQ, "later"),
    FrameRule(f"{_MOE}flydsl_stage1", "aiter::fused_moe_", "flydsl_moe_stage1", "below"),
    FrameRule(f"{_MOE}flydsl_stage2", "aiter::fused_moe_", "flydsl_moe_stage2", "below"),
    FrameRule("pseudo_mla_decode_fwd", "aiter::mla_decode_stage1_asm_fwd", "mla_decode_fwd",
              "above"),
    FrameRule("pseudo_mla_prefill_fwd", "aiter::mla_prefill_ps_asm_fwd", "mla_fp8_prefill_attn",
              "above"),
    FrameRule("pseudo_v4_paged_decode_hca", *_V4, "^hca_"),
    FrameRule("pseudo_v4_paged_decode_csa", *_V4,
              "fused_compress_attn|_update_compressor_states_kernel"),
    FrameRule("pseudo_v4_paged_decode_swa", *_V4),
)
# fmt: on


def insert(trace: Trace, tree: Tree) -> tuple[Trace, Tree]:
    trace = _without_numbers(trace)
    present = set(trace.names)
    found = [_matches(rule, trace, tree) for rule in RULES if rule.op in present]
    if not (found := [table for table in found if len(table)]):
        return trace, tree
    table = pd.concat(found).drop_duplicates("row")
    rows = table["row"].to_numpy()
    codes.ASSUMED_TOPK.record(
        trace.diagnostics,
        f"MoE kernels have no TopK op to tell how many experts a token picks: {_USUAL_TOPK} was "
        "assumed for their FLOPs.",
        table["assumed"].sum(),
    )
    keys = pd.MultiIndex.from_frame(table[["signature", "topk"]])
    signature, distinct = keys.factorize()
    name, names = pd.factorize(table["name"])
    # Above a kernel it is a frame, which owns nothing, and is grafted at the launch's time.
    on_kernel = trace.on_device[rows]
    added = Trace(
        start=trace.start[np.where(on_kernel, tree.parent[rows], rows)],
        duration=np.where(on_kernel, 0, trace.duration[rows]),
        thread=trace.thread[rows],
        kind=np.where(on_kernel, Kind.FRAME, Kind.OP),
        name=name,
        signature=signature,
        names=list(names),
        threads=trace.threads,
        signatures=[_borrowed(trace, *key) for key in distinct],
    )
    parent = np.append(tree.parent, tree.parent[rows])
    parent[rows] = len(trace) + np.arange(len(rows))
    return arrange(extend(trace, added), parent)


def _matches(rule: KernelRule | FrameRule, trace: Trace, tree: Tree) -> pd.DataFrame:
    is_op = _ops_named(trace, rule.op) & (trace.signature >= 0)
    rows, op = rule.find(trace, tree, is_op)
    table = pd.DataFrame({"row": rows, "signature": trace.signature[op]})
    table = table.assign(name=rule.name, topk=0, assumed=False)
    if isinstance(rule, KernelRule) and rule.needs_topk:
        topk = _topk(trace, tree, is_op)[op]
        table = table.assign(topk=np.where(topk > 0, topk, _USUAL_TOPK), assumed=topk == 0)
    return table


def _ops_named(trace: Trace, name: str) -> Mask:
    named: Mask = (trace.kind == Kind.OP) & (trace.names == name)[trace.name]
    return named


def _topk(trace: Trace, tree: Tree, is_op: Mask) -> Ints:
    """At each op's row, the second argument of the TopK op within it; else 0."""

    def read(signature: Signature) -> int:
        text = str((*(signature.values or ()), "", "")[1])
        return int(text) if re.fullmatch(r"\d{1,6}", text) else 0

    rows = np.flatnonzero(_ops_named(trace, "TopK") & (trace.signature >= 0))
    op = tree.nearest(is_op)[rows]
    which, distinct = pd.factorize(trace.signature[rows[op >= 0]])
    picks = np.array([read(trace.signatures[int(number)]) for number in distinct], np.int32)
    topk = np.zeros(len(trace), np.int32)
    topk[op[op >= 0]] = picks[which]
    return topk


def _borrowed(trace: Trace, signature: int, topk: int) -> Signature:
    own = trace.signatures[signature]
    return attrs.evolve(own, attributes=(("topk", int(topk)),)) if topk else own


def _without_numbers(trace: Trace) -> Trace:
    """SGLang's shape discovery numbers the ops that it registers, differently in each run."""
    plain = [match[1] if (match := _NUMBERED.fullmatch(name)) else name for name in trace.names]
    if plain == list(trace.names):
        return trace
    names: Interner[str] = Interner()
    return attrs.evolve(trace, name=names.ids(plain)[trace.name], names=list(names))
