"""What a kernel's name tells: its library, role, category and tile sizes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tracelens_core import KernelInfo, hookimpl
from tracelens_kernel_library.user_rules import KernelOptions

if TYPE_CHECKING:
    from tracelens_core import Pipeline

__all__: list[str] = []


@hookimpl
def tracelens_options() -> type:
    return KernelOptions


@hookimpl
def tracelens_classify_kernel(name: str, parent_op: str | None, pipeline: Pipeline) -> KernelInfo:
    from tracelens_kernel_library.classify import classify

    return classify(name, parent_op, pipeline.options(KernelOptions).rules)
