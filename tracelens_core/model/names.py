"""What the names of events and files tell, in every format. Cheap to import."""

import re
import sys
from collections.abc import Collection
from pathlib import PurePath

from tracelens_core.model.kinds import Role
from tracelens_core.model.vocabulary import CopyDirection

KERNEL_LAUNCH = re.compile(r"Launch\w*Kernel")
GRAPH_LAUNCH = re.compile(r"GraphLaunch")
# Kernels with which a runtime carries out a copy, or a memset.
COPY_KERNEL = re.compile(r"MEMORY_COPY_(HOST_TO_DEVICE|DEVICE_TO_(HOST|DEVICE))|__amd_rocclr_copy")
FILL_KERNEL = re.compile(r"__amd_rocclr_fillBuffer|memset\d+$")

_COMMUNICATION = re.compile(r"[nr]ccl|cross_device_reduce", re.IGNORECASE)
_DIRECTIONS = {
    CopyDirection.HOST_TO_DEVICE: re.compile(r"HtoD|H2D|HOST_TO_DEVICE"),
    CopyDirection.DEVICE_TO_HOST: re.compile(r"DtoH|D2H|DEVICE_TO_HOST"),
    CopyDirection.BETWEEN_DEVICES: re.compile(r"PtoP"),
}
# What a matrix kernel multiplies in. Tensile (Cijk_) and cuBLAS (nvjet_) spell types as letters.
# CUTLASS's s1688 is TF32 unless the name has a 16-bit type too, so the order matters.
_TENSILE, _NVJET = r"Cijk_[A-Za-z]+_[A-Za-z]+_", r"^nvjet_(sm\d+_)?"
_PRODUCT_TYPES = {
    "bf16": re.compile(rf"(?i:bf(loat)?16)|{_TENSILE}B|{_NVJET}t"),
    "fp16": re.compile(rf"f(p|loat)?16|[hH]alf|hgemm|_h\d{{3,5}}|{_TENSILE}H|{_NVJET}h"),
    "tf32": re.compile(rf"[tx]f32|s1688|{_TENSILE}S_MX_|{_NVJET}sss"),
    "fp32": re.compile(
        rf"sgemm|scudnn|[sc]gemv|f32f32|fp32|{_TENSILE}SB?_"
        r"|(grad\w*_engine|winograd\w*|fft\w*)<([^<>]*, )?float[,>]"
    ),
}
# A profiler's paths start at an import root, and a memory snapshot's are whole.
_FRAMEWORK = re.compile(
    r"(^|-packages/|/pytorch/)(torch|torch_npu|einops)/|(^|/)(triton|torchinductor_[^/]*)/"
    # Elsewhere, a folder named torch may as well be a project or an environment.
    r"|/torch/(_|(functional|overrides|serialization)\.py"
    r"|(amp|autograd|cuda|distributed|fx|jit|nn|optim|profiler|utils)/)"
    r"|/lib/python[\d.]+/(?!\w+-packages/)|/(contextlib|threading)\.py$|^<frozen"
)
_RANK = re.compile(r"(?<![a-z])(?:rank|worker)[-_\[/\\=]?(\d{1,7})(?!\d)", re.IGNORECASE)


def kernel_role(name: str) -> Role:
    """What a kernel's name tells in every format, with no classifier installed."""
    if COPY_KERNEL.match(name):
        return Role.COPY
    return Role.COMMUNICATION if _COMMUNICATION.search(name) else Role.COMPUTE


def copy_direction(name: str) -> CopyDirection | None:
    """The link that a copy crosses. None within one memory, and for what is no copy."""
    return next((way for way, pattern in _DIRECTIONS.items() if pattern.search(name)), None)


def product_type(kernels: Collection[str]) -> str | None:
    """The narrowest of bf16, fp16, tf32 and fp32 that the kernels of one matrix op are named for.

    An op on fp32 tensors may run any of them: in 16 bits under autocast, and in TF32 if allowed.
    """
    named = (kind for kind, pattern in _PRODUCT_TYPES.items() if any(map(pattern.search, kernels)))
    return next(named, None)


def is_migration(copy: str) -> bool:
    """Whether unified memory moved a page. No call launches that: an access to the page does."""
    return "migration" in copy.lower()


def is_pageable(copy: str) -> bool:
    return "Pageable" in copy


def is_framework_file(path: str) -> bool:
    """Whether a Python file is torch's, Python's own, or another that only passes calls on."""
    path = path.replace("\\", "/")
    package = path.removesuffix(".py").partition("/")[0]
    return bool(_FRAMEWORK.search(path)) or package in sys.stdlib_module_names


def module_class(name: str) -> str:
    """`Block` for `Block_3`, and likewise for each part of a path."""
    return re.sub(r"_\d+(?=/|$)", "", name)


def rank_in_path(path: PurePath) -> int | None:
    numbers = _RANK.findall(str(path))
    return int(numbers[-1]) if numbers else None


def rank_in_name(name: str) -> int | None:
    """For files that belong to one rank of a group, which SGLang numbers as `TP-3`."""
    return rank_in_path(PurePath(re.sub(r"(?<![A-Za-z])TP(?=[-_]?\d)", "rank", name)))
