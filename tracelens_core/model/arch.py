"""Hardware specs. Cheap to import, so entry modules may use it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Literal, NamedTuple

import attrs
from attrs.validators import instance_of, optional

from tracelens_core.base import validators

if TYPE_CHECKING:
    from tracelens_core.model.trace import Device


class Peak(NamedTuple):
    value: float
    basis: Literal["achievable", "datasheet"]


@attrs.frozen(kw_only=True)
class Arch:
    """One device as a trace counts them. TFLOPS are dense, and keyed like `matrix_bf16`."""

    name: str = attrs.field(validator=instance_of(str))
    datasheet_tflops: Mapping[str, float] = attrs.field(factory=dict, validator=validators.mapping)
    achievable_tflops: Mapping[str, float] = attrs.field(factory=dict, validator=validators.mapping)
    datasheet_bw_gbps: float | None = attrs.field(default=None, validator=validators.number_or_none)
    achievable_bw_gbps: float | None = attrs.field(
        default=None, validator=validators.number_or_none
    )
    memory_gb: float | None = None
    cache_mb: float | None = None  # the last level: data that fits can beat the bandwidth
    compute_units: int | None = None
    aliases: tuple[str, ...] = ()  # what else `--arch` may say, such as the path of a user's file
    # Whether a device is this one. It gives None where the trace says too little to tell.
    matches: Callable[[Device], bool | None] | None = attrs.field(
        default=None, eq=False, repr=False, validator=optional(validators.function)
    )

    def peak_tflops(self, spec: str) -> Peak | None:
        """What a roofline uses: the achievable peak where one is known, else the datasheet's."""
        return _best(self.achievable_tflops.get(spec), self.datasheet_tflops.get(spec))

    def peak_bw_gbps(self) -> Peak | None:
        return _best(self.achievable_bw_gbps, self.datasheet_bw_gbps)


def _best(achievable: float | None, datasheet: float | None) -> Peak | None:
    if achievable:
        return Peak(achievable, "achievable")
    return Peak(datasheet, "datasheet") if datasheet else None
