"""What a report says of the spec that it used."""

from collections.abc import Iterator

import pandas as pd

from tracelens_archspecs import codes
from tracelens_archspecs.catalogue import SourcedArch
from tracelens_archspecs.spec import COMPUTE_SPECS
from tracelens_core import Arch, Column, Metric, NotApplicable, Report, Table

_COLUMNS = (
    Column("arch", "", "The spec that was used."),
    Column("figure", "", "bw_gbps, a compute spec such as matrix_bf16, or a size."),
    Column("value", "", "The figure. TFLOPS are dense."),
    Column("unit", "", "Its unit."),
    Column("basis", "", "datasheet or achievable; blank for a size."),
    Column("in_roofline", "", "Whether rooflines use this peak. MFU uses the datasheet's."),
    Column("source", "", "Where the figure comes from."),
)
_SIZES = {"memory_gb": "GiB", "cache_mb": "MiB", "compute_units": ""}


def figures(arch: Arch) -> pd.DataFrame:
    """One row per figure. Another plugin's spec comes with no sources."""
    sources = arch.sources if isinstance(arch, SourcedArch) else {}
    sizes_source = arch.sizes_source if isinstance(arch, SourcedArch) else None
    given = {
        "achievable": {"bw_gbps": arch.achievable_bw_gbps, **arch.achievable_tflops},
        "datasheet": {"bw_gbps": arch.datasheet_bw_gbps, **arch.datasheet_tflops},
    }
    rows: list[tuple[object, ...]] = []
    for key in dict.fromkeys(
        ["bw_gbps", *COMPUTE_SPECS, *given["achievable"], *given["datasheet"]]
    ):
        is_bandwidth = key == "bw_gbps"
        if used := arch.peak_bw_gbps() if is_bandwidth else arch.peak_tflops(key):
            unit = "GB/s" if is_bandwidth else "TFLOPS"
            rows += [
                (key, peaks[key], unit, basis, basis == used.basis, sources.get((basis, key)))
                for basis, peaks in given.items()
                if peaks.get(key)
            ]
    for key, unit in _SIZES.items():
        if size := getattr(arch, key):
            rows.append((key, size, unit, None, False, sizes_source or None))
    return pd.DataFrame([(arch.name, *row) for row in rows], columns=[c.name for c in _COLUMNS])


def arch_metric(report: Report) -> Iterator[Metric]:
    try:
        name = report.arch.name
    except NotApplicable as unknown:
        name = None
        if report.trace.signatures and report.trace.on_device.any():  # else a spec would not help
            message = f"There are no rooflines, because {unknown.reason}."
            codes.UNKNOWN_ARCH.record(report.diagnostics, message, remedy=unknown.remedy)
    yield Metric("arch", name)


ARCH = Table(
    "arch",
    "The hardware spec that was used: each figure, with its basis and its source.",
    _COLUMNS,
    lambda report: figures(report.arch),
)
