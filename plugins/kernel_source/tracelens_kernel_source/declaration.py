"""The declaration of `kernel_sources`. Every run reads it, so the search is imported on use."""

from collections.abc import Sequence
from functools import partial

import pandas as pd

from tracelens_core import Column, Report, Table
from tracelens_kernel_source.options import NAME

_AUDIT_FILE = "kernel_source_resolution.json"

_COLUMNS = (
    Column("name", "", "The kernel. It has a row for each place that it resolves to."),
    Column("count", "", "Its launches."),
    Column("time_us", "µs", "Their summed durations."),
    Column("gpu_pct", "%", "The row's share of all kernels' summed durations."),
    Column("op", "", "The op under which it spent the most time."),
    Column("verdict", "", "editable, not_editable or not_found."),
    Column("source_file", "", "The file that defines it."),
    Column("line", "", "The line of the function's name, from 1."),
    Column("function", "", "The function, without namespaces or arguments."),
    Column("confidence", "fraction", "1 if one definition fits exactly; else see the reason."),
    Column("ambiguous", "", "Whether several definitions fit equally well."),
    Column("reason", "", "Why it cannot be edited, was not found or is in doubt."),
    Column("candidates", "", "Up to 20 rivals as file:line; if not found, its namesakes."),
    Column("patchable", "", "Whether the verdict is editable."),
    Column("kind", "", "native or triton; or what makes it not editable."),
    Column("method", "", "How the verdict was reached."),
    Column("framework", "", "The package that holds the file, if known."),
    Column("library", "", "The library that the kernel's name points to."),
    Column("generated_file", "", "Where the compiler wrote its code, on the traced machine."),
)


def declaration(source_root: Sequence[str]) -> Table:
    """With no root the table is made only on request, from the installed frameworks."""
    if source_root:
        from tracelens_kernel_source import roots

        roots.given(source_root)  # a wrong path is refused before the long read
    return Table(
        NAME,
        "Each kernel's file and line, or why it has none to edit.",
        _COLUMNS,
        partial(_build, search_paths=source_root or None),
        on_request=not source_root,
        preview=("name", "gpu_pct", "verdict", "source_file", "line"),
        attachments={_AUDIT_FILE: _audit},
    )


def _build(report: Report, search_paths: Sequence[str] | None) -> pd.DataFrame:
    from tracelens_kernel_source.table import kernel_sources

    return kernel_sources(report, search_paths)[[column.name for column in _COLUMNS]]


def _audit(report: Report) -> bytes:
    from tracelens_kernel_source.views import audit

    return audit(report)
