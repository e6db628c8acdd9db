"""`decode_roofline`, and the kernels behind it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tracelens_core import Arch, Column, NotApplicable, Report, Table
from tracelens_core.arrays import Floats
from tracelens_core.model.vocabulary import Bound
from tracelens_inference import grammar
from tracelens_inference.roofline import layout
from tracelens_inference.roofline.checks import Typed
from tracelens_inference.roofline.costs import Load, cost
from tracelens_inference.roofline.passes import Pass
from tracelens_inference.roofline.peaks import judge, peak_gbps, peak_tflops
from tracelens_inference.roofline.reading import Reading, kernel_roles

_KEYS = ["phase", "role"]


def decode_kernels(report: Report) -> pd.DataFrame:
    report["decode_roofline"]  # which may yet refuse the config
    table = report.cached(kernel_roles)
    table = table.assign(layer=table["layer"].astype("Int64").where(table["layer"] >= 0))
    return table[[column.name for column in _KERNEL_COLUMNS]].reset_index(drop=True)


def decode_roofline(report: Report) -> pd.DataFrame:
    reading, kernels = report.cached(Reading.of), report.cached(kernel_roles)
    passes, arch = reading.passes, _arch(report)
    load = Load.of([one.batch for one in passes.fitting])
    steps = pd.DataFrame(
        {
            "phase": [one.batch.phase for one in passes.fitting],
            "step_us": [one.step_us for one in passes.fitting],
            "requests": load.requests,
            "tokens": load.tokens,
            "context_tokens": load.sums["c_sk"] + load.sums["g_sk"],
        }
    )
    by_phase = steps.groupby("phase").mean().assign(steps=steps.groupby("phase").size())

    table = kernels.groupby(_KEYS).agg(
        kernels=("uid", "size"), summed_us=("duration_us", "sum"), gpu_us=("gpu_us", "sum")
    )
    costs = pd.DataFrame(
        row
        for group, typed in zip(passes.alike(), reading.typed, strict=True)
        for row in _costs(reading, arch, group, typed)
    )
    figures = costs.drop(columns="dtype").set_index(_KEYS)
    # One layer or step whose figure is unknown leaves the role's unknown.
    table = table.join(figures.groupby(_KEYS).sum().mask(figures.isna().groupby(_KEYS).any()))
    table = table.div(by_phase["steps"], axis=0, level="phase")
    table["dtype"] = costs.groupby(_KEYS)["dtype"].agg(lambda some: "+".join(sorted(set(some))))
    in_layers = kernels[kernels["layer"] >= 0].groupby([*_KEYS, "pass", "layer"])["duration_us"]
    table["layer_median_us"] = in_layers.sum().groupby(_KEYS).median()
    table = table.reset_index().join(by_phase, on="phase").assign(tensor_parallel=passes.ranks)
    table = _with_rates(table, arch)
    judge(report, reading, table, arch)
    order = np.lexsort(
        (table["role"].map(layout.ROLES.index), table["phase"].map(grammar.PHASES.index))
    )
    return table.iloc[order][[column.name for column in _COLUMNS]].reset_index(drop=True)


def _arch(report: Report) -> Arch | None:
    try:
        return report.arch
    except NotApplicable:
        return None


def _costs(
    reading: Reading, arch: Arch | None, group: Sequence[Pass], typed: Typed
) -> Iterator[dict[str, Any]]:
    """For each slot, its figures summed over the group's steps."""
    passes, load = reading.passes, Load.of([one.batch for one in group])
    phase, plain = group[0].batch.phase, passes.model.weights.plain
    # A few tokens are bound by memory, so decoding has a floor even where FLOPs have no peak.
    longer = np.maximum if group[0].batch.holds_prefill else _longer_if_known
    # A layer's experts are one slot, however many kernels they run.
    experts = {slot: kind for slot, kind in typed if slot.role == layout.EXPERTS}
    for slot, kind in [*(one for one in typed if one[0] not in experts), *experts.items()]:
        own = reading.cache if slot.role == layout.ATTENTION else kind
        least, most, flops = cost(passes, group[0].plan.style, slot, own, load)
        compute_us = flops / peak_tflops(arch, own.multiplied_in, plain.name, "fp16") / 1e6
        floor_us, floor_high_us = (
            longer(read / peak_gbps(arch) / 1e3, compute_us) for read in (least, most)
        )
        yield {
            "phase": phase,
            "role": slot.role,
            "dtype": "" if slot.role == layout.LINEAR_ATTENTION else own.name,
            "bytes": least.sum(),
            "bytes_high": most.sum(),
            "flops": flops.sum(),
            "floor_us": floor_us.sum(),
            "floor_high_us": floor_high_us.sum(),
            "compute_us": floor_high_us[compute_us >= floor_high_us].sum(),
        }


def _longer_if_known(memory_us: Floats, compute_us: Floats) -> Floats:
    return np.where(compute_us > memory_us, compute_us, memory_us)


def _with_rates(table: pd.DataFrame, arch: Arch | None) -> pd.DataFrame:
    time_us = table["summed_us"].where(table["summed_us"] > 0)
    bound = np.where(
        2 * table["compute_us"] > table["floor_high_us"], Bound.COMPUTE.limit, Bound.MEMORY.limit
    )
    table["bound"] = pd.Series(bound, dtype=object).where(table["floor_us"].notna(), None)
    table["dtype"] = table["dtype"].replace("", None)
    # The top of a range is no more than the time allows.
    allowed = np.fmin(table["bytes_high"], time_us * peak_gbps(arch) * 1e3)
    table["bytes_high"] = np.maximum(table["bytes"], allowed)
    table["floor_high_us"] = np.maximum(table["floor_us"], np.fmin(table["floor_high_us"], time_us))
    return table.assign(
        gbps=table["bytes"] / time_us / 1e3,
        gbps_high=table["bytes_high"] / time_us / 1e3,
        tflops=table["flops"] / time_us / 1e6,
        peak_pct=100 * (table["floor_us"] / time_us),
        peak_high_pct=100 * (table["floor_high_us"] / time_us),
    )


_PHASE = Column("phase", "", "prefill, decode or mixed; unknown where steps have no annotations.")
_ROLE = Column("role", "", f"One of: {', '.join(layout.ROLES)}.")
_COLUMNS = (
    _PHASE,
    _ROLE,
    Column("kernels", "", "Its GPU events in a step."),
    Column("summed_us", "µs", "The sum of their durations."),
    Column("gpu_us", "µs", "Their time, where events that overlap share it."),
    Column(
        "layer_median_us", "µs", "Its median time in one layer, which single stalls leave alone."
    ),
    Column("dtype", "", "The type of the weights, or of the cache, that it reads."),
    Column("bytes", "B", "What it reads of those; for experts and linear attention, at least."),
    Column("bytes_high", "B", "The same at most, as far as its time allows."),
    Column("flops", "FLOPs", "Its arithmetic."),
    Column("gbps", "GB/s", "bytes over summed_us."),
    Column("gbps_high", "GB/s", "bytes_high over summed_us."),
    Column("tflops", "TFLOPS", "flops over summed_us."),
    Column("bound", "", "memory or compute: which of the datasheet's peaks sets floor_high_us."),
    Column("floor_us", "µs", "The least time that bytes and flops take at those peaks."),
    Column("floor_high_us", "µs", "The same with bytes_high."),
    Column("peak_pct", "%", "Its share of the peak: floor_us over summed_us."),
    Column("peak_high_pct", "%", "The same with floor_high_us."),
    Column("steps", "", "The steps of this phase that fit the config, on all devices."),
    Column("step_us", "µs", "Their mean duration, with idle time."),
    Column("requests", "", "Their mean number of requests."),
    Column("tokens", "", "Their mean number of new tokens."),
    Column("context_tokens", "", "Their mean number of cached and new tokens, over the batch."),
    Column("tensor_parallel", "", "How many GPUs share each layer. Figures are one GPU's."),
)
_KERNEL_COLUMNS = (
    Column("uid", "", "The GPU event."),
    _PHASE,
    _ROLE,
    Column("layer", "", "From 0; the head follows the last. Blank for roles with no floor."),
    Column("kernel", "", "Its name; where names are out of order, the name that belongs there."),
    Column("duration_us", "µs", "Its duration."),
)
TABLES = (
    Table(
        "decode_roofline",
        "Each role in a server's mean step against the hardware's floor, by the model's config.",
        _COLUMNS,
        decode_roofline,
        preview=("phase", "role", "summed_us", "bytes", "gbps", "peak_pct", "peak_high_pct"),
        steady=True,
    ),
    Table(
        "decode_kernels",
        "The role that each GPU event has in decode_roofline.",
        _KERNEL_COLUMNS,
        decode_kernels,
        on_request=True,
        steady=True,
    ),
)
