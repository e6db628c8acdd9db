"""The least time that a cost can take on a device."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from tracelens_core.model.vocabulary import Bound

if TYPE_CHECKING:
    from tracelens_core import Arch, Cost

COMPUTE_BOUND, MEMORY_BOUND = Bound.COMPUTE.in_roofline, Bound.MEMORY.in_roofline


class Roofline(NamedTuple):
    time_us: float
    bound: str
    basis: str  # of the peak that binds: achievable or datasheet


def is_matrix(cost: Cost) -> bool:
    return (cost.compute_spec or "").startswith("matrix")


def peak_name(cost: Cost, peaks: Mapping[str, float]) -> str:
    """Without matrix units for fp32 or fp64, such products run on the vector units."""
    spec = cost.compute_spec or ""
    if spec in ("matrix_fp32", "matrix_fp64") and spec not in peaks:
        return spec.replace("matrix", "vector")
    return spec


def roofline(cost: Cost, arch: Arch) -> Roofline | None:
    """None if the bytes or a peak that matters are unknown.

    Vector ops are held to the bandwidth alone where their arithmetic has no peak.
    """
    bandwidth = arch.peak_bw_gbps()
    rate = arch.peak_tflops(peak_name(cost, {**arch.datasheet_tflops, **arch.achievable_tflops}))
    if cost.bytes is None or not bandwidth or (is_matrix(cost) and not rate):
        return None
    memory_us = cost.bytes / bandwidth.value / 1e3
    if rate and cost.flops and (compute_us := cost.flops / rate.value / 1e6) >= memory_us:
        return Roofline(compute_us, COMPUTE_BOUND, rate.basis)
    return Roofline(memory_us, MEMORY_BOUND, bandwidth.basis)
