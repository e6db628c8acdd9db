"""The hooks. `tracelens --help` loads this module, so what needs pandas is imported late."""

from collections.abc import Iterator

from tracelens_core import Cost, KernelInfo, Loader, OpCall, Sink, Table, hookimpl
from tracelens_tilelog import costs, kernels, loader, padding, tuning


@hookimpl
def tracelens_loaders() -> Iterator[Loader]:
    yield Loader("tilelog", loader.claims, loader.load)


@hookimpl
def tracelens_classify_kernel(name: str) -> KernelInfo | None:
    return kernels.classify(name)


@hookimpl
def tracelens_perf_model(call: OpCall) -> Cost | None:
    return costs.cost_of(call)


@hookimpl
def tracelens_analysers() -> Iterator[Table]:
    yield padding.TILE_PADDING


@hookimpl
def tracelens_sinks() -> Iterator[Sink]:
    yield Sink("tuning list", (".tune",), tuning.write, needs=(padding.TILE_PADDING.name,))
