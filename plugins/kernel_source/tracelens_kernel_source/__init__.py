"""From a kernel's name to the file and line that define it, or the reason why there are none."""

from __future__ import annotations

from typing import TYPE_CHECKING

import lazy_loader  # type: ignore[import-untyped,unused-ignore]

from tracelens_core import Section, Table, hookimpl
from tracelens_kernel_source.command import kernel_source
from tracelens_kernel_source.options import NAME, SourceOptions

if TYPE_CHECKING:
    from collections.abc import Iterator

    import click

    from tracelens_core import Pipeline
    from tracelens_kernel_source.resolver import Resolution, resolve

__all__ = ["Resolution", "resolve"]
__getattr__ = lazy_loader.attach(__name__, submod_attrs={"resolver": __all__})[0]


@hookimpl
def tracelens_options() -> type:
    return SourceOptions


@hookimpl
def tracelens_commands() -> Iterator[click.Command]:
    yield kernel_source


@hookimpl
def tracelens_analysers(pipeline: Pipeline) -> Iterator[Table]:
    from tracelens_kernel_source.declaration import declaration

    yield declaration(pipeline.options(SourceOptions).source_root)


@hookimpl
def tracelens_summary(pipeline: Pipeline) -> Iterator[Section]:
    if pipeline.options(SourceOptions).source_root:
        from tracelens_kernel_source.views import section

        yield Section(
            "Where the top kernels are defined",
            section,
            55,
            id="kernel_sources",
            scope="any",
            needs=(NAME,),
        )
