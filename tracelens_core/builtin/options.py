"""The options of the built-in tables."""

import attrs
from attrs.validators import ge, gt, le, optional

from tracelens_core import option


@attrs.frozen
class TableOptions:
    linked_only: bool = option(
        False, "Leave out GPU events whose launch was not recorded, as AMD TraceLens does."
    )
    micro_idle_us: float | None = option(
        None,
        "In gpu_timeline, tell gaps shorter than this from longer ones.",
        metavar="US",
        validator=optional(gt(0)),
    )
    short_kernel_bins: int = option(
        100, "Bins of short_kernel_histogram.", metavar="N", validator=[ge(1), le(100_000)]
    )
