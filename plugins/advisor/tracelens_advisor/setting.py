"""What a run is made with, as far as its events show, and so which hints suit it."""

import re
from typing import NamedTuple, Self

import numpy as np

from tracelens_advisor.remedies import Remedy
from tracelens_core import Kind, Report

_HINT = re.compile(r" \[(PyTorch|PyTorch on CUDA|CUDA): ([^]]*)\]")
_JAX = re.compile(r"PjitFunction|PjRt|^jit[_(]")
_ONLY_CUDA = re.compile(r"cuda|cudnn|CUDA|reduce-overhead|max-autotune")
_CUDA_OR_HIP = re.compile(r"cuda|cu[A-Z]|hip")


class Setting(NamedTuple):
    """None where the trace does not tell. HIP counts as CUDA, whose switches it shares."""

    is_pytorch: bool | None = None
    is_cuda: bool | None = None
    is_jax: bool = False

    @classmethod
    def of(cls, report: Report) -> Self:
        trace = report.trace
        ops, calls = (np.flatnonzero(trace.kind == kind) for kind in (Kind.OP, Kind.RUNTIME))
        is_pytorch = bool(trace.named(lambda name: name.startswith("aten::"), ops).any())
        # Marker ranges have no arguments, and may be any framework's.
        tells = is_pytorch or any(signature.dims for signature in trace.signatures)
        is_cuda = bool(trace.named(_CUDA_OR_HIP.match, calls).any())
        return cls(
            is_pytorch if tells else None,
            is_cuda if len(calls) else None,
            bool(trace.named(_JAX.search, ops).any()),
        )

    def code(self, remedy: Remedy) -> str:
        """Only where the trace shows the framework. CUDA's names serve HIP, but no other vendor."""
        if self.is_pytorch:
            return (
                ""
                if self.is_cuda is False and _ONLY_CUDA.search(remedy.pytorch)
                else remedy.pytorch
            )
        return remedy.jax if self.is_jax else ""

    def worded(self, advice: str) -> str:
        """Advice with its hints, such as `[PyTorch: …]`, kept or dropped."""

        def settled(hint: re.Match[str]) -> str:
            is_pytorch = self.is_pytorch if "PyTorch" in hint[1] else True
            if is_pytorch is False or ("CUDA" in hint[1] and self.is_cuda is False):
                return ""
            return f" ({hint[2]})" if is_pytorch else f" (in PyTorch: {hint[2]})"

        return _HINT.sub(settled, advice)
