"""The FLOPs and bytes of ops, and how close each ran to the hardware's limit."""

from __future__ import annotations

from typing import TYPE_CHECKING

import lazy_loader  # type: ignore[import-untyped,unused-ignore]

from tracelens_core import hookimpl

if TYPE_CHECKING:
    import click

    from tracelens_core import Cost, Headline, OpCall, Section, Table
    from tracelens_perfmodels.estimates import Estimate, attention, convolution, gemm

__all__ = ["Estimate", "attention", "convolution", "gemm"]
__getattr__ = lazy_loader.attach(__name__, submod_attrs={"estimates": __all__})[0]


@hookimpl
def tracelens_perf_model(call: OpCall) -> Cost | None:
    from tracelens_perfmodels.ops import cost_of

    return cost_of(call)


@hookimpl
def tracelens_classify_op(name: str) -> str | None:
    from tracelens_perfmodels.ops import category_of

    return category_of(name)


@hookimpl
def tracelens_analysers() -> list[Table]:
    from tracelens_perfmodels.tables import by_family, host, unified

    return [*unified.TABLES, *by_family.TABLES, *host.TABLES]


@hookimpl
def tracelens_summary() -> list[Headline | Section]:
    from tracelens_perfmodels.tables.headline import PARTS

    return PARTS


@hookimpl
def tracelens_commands() -> list[click.Command]:
    from tracelens_perfmodels.command import model

    return [model]
