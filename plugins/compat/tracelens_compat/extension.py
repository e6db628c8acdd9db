"""`--extension_file` as a plugin."""

from __future__ import annotations

import runpy
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from tracelens_compat.columns import as_lists
from tracelens_core import Cost, InputError, OpCall, Pipeline, Signature, hookimpl

_TREE_HOOKS = {
    "tree_postprocess_extension": "tracelens_refiners",
    "get_additional_dataframes_extension": "tracelens_analysers",
}
_MAPPINGS = ("perf_model_extension", "op_category_extension")
_GUIDE = "See docs/moving-from-amd-tracelens.md."
_BACKWARD = "Backward"
# The models' calls are listed in this roofline table, and then taken out under their own names.
SPARE_TABLE = "triton_ops"


@attrs.frozen(eq=False)
class ExtensionFile:
    """A plugin. A model's backward formula serves the op of its name plus `Backward`."""

    models: Mapping[str, Any] = attrs.field(factory=dict)
    categories: Mapping[str, str] = attrs.field(factory=dict)
    python_path: str | None = None

    @classmethod
    def load(cls, path: Path, python_path: str | None) -> ExtensionFile:
        try:
            names = runpy.run_path(str(path), run_name=path.stem)
        except Exception as error:  # the user's own code, which may raise anything
            cause = traceback.format_exception_only(error)[-1].strip()
            if isinstance(error, ImportError) and (error.name or "").startswith("TraceLens"):
                cause += f". AMD TraceLens's own classes cannot be imported here. {_GUIDE}"
            raise InputError(f"{path}: it cannot be run: {cause}") from error
        for name, hook in _TREE_HOOKS.items():
            if name in names:
                raise InputError(
                    f"{path}: {name} takes AMD TraceLens's tree object, which tracelens does not "
                    f"have. Move it to the hook {hook} of a plugin. {_GUIDE}"
                )
        given = {name: names[name] for name in _MAPPINGS if name in names}
        if not given or not all(isinstance(value, Mapping) for value in given.values()):
            raise InputError(f"{path}: it must define {' or '.join(_MAPPINGS)}, as a dict.")
        return cls(given.get(_MAPPINGS[0], {}), given.get(_MAPPINGS[1], {}), python_path)

    def _model_of(self, name: str) -> tuple[Any, bool]:
        """The op's class, if any, and whether the op is its backward pass."""
        if name in self.models:
            return self.models[name], False
        forward = self.models.get(name.removesuffix(_BACKWARD))
        return (forward if hasattr(forward, "flops_bwd") else None), True

    def table_of(self, name: str) -> str | None:
        """The roofline table of an op that it models, such as `GEMM_fwd` or `MyOp_bwd`."""
        model, backward = self._model_of(name)
        title = getattr(model, "sheet_category", None) or getattr(model, "category", None)
        if not title:
            return None
        backward = backward or title.endswith("_bwd")
        return f"{title.removesuffix('_fwd').removesuffix('_bwd')}_{'bwd' if backward else 'fwd'}"

    @hookimpl
    def tracelens_classify_op(self, name: str) -> str | None:
        model, backward = self._model_of(name)
        own = getattr(model, "bwd_category" if backward else "category", None)
        return self.categories.get(name, own)

    @hookimpl
    def tracelens_perf_model(self, call: OpCall, pipeline: Pipeline) -> Cost | None:
        model, backward = self._model_of(call.name)
        signature = call.labels.get("forward_signature") if backward else call.signature
        if not (model and signature):
            return None
        name = call.name.removesuffix(_BACKWARD) if backward else call.name
        event = _event(name, signature, call.kernels)
        built = model(event=event, arch=_arch(pipeline), python_path=self.python_path)
        flops = built.flops_bwd() if backward else built.flops()
        moved = getattr(built, "bytes_bwd", lambda: None)() if backward else built.bytes()
        return Cost(flops, moved, params=dict(built.param_details), family=SPARE_TABLE)


def _event(name: str, signature: Signature, kernels: tuple[str, ...]) -> dict[str, Any]:
    """The op as a trace file has it, with its kernels' names."""
    recorded = {
        "Input Dims": signature.dims,
        "Input type": signature.types,
        "Input Strides": signature.strides,
        "Concrete Inputs": signature.values,
    }
    return {
        "name": name,
        "cat": "cpu_op",
        "args": {key: as_lists(value) for key, value in recorded.items() if value is not None},
        "kernel_details": [{"name": kernel} for kernel in kernels],
    }


def _arch(pipeline: Pipeline) -> dict[str, Any] | None:
    """The chosen spec, as an arch file of AMD TraceLens's has it."""
    if not (arch := pipeline.arch):
        return None
    return {
        "name": arch.name,
        "mem_bw_gbps": arch.achievable_bw_gbps or arch.datasheet_bw_gbps,
        "max_achievable_tflops": {**arch.datasheet_tflops, **arch.achievable_tflops},
        "memory_gb": arch.memory_gb,
        "num_cus": arch.compute_units,
    }
