"""Ascend: torch_npu traces, the AICore simulator's traces, and `tracelens swimlane`."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from tracelens_core import Headline, Loader, Section, Table, hookimpl

if TYPE_CHECKING:
    from collections.abc import Iterator

    import click

    from tracelens_core import Source, Trace


def _claims(opening: bytes, source: Source) -> bool:
    from tracelens_core import likely_plugin

    return source.head.lstrip().startswith(opening) and likely_plugin(source) == "ascend"


def _load_simulation(source: Source) -> Iterator[Trace]:
    from tracelens_ascend.simulator.loader import load

    return load(source)


def _load_npu(source: Source) -> Iterator[Trace]:
    from tracelens_ascend.npu.loader import load

    return load(source)


@hookimpl
def tracelens_loaders() -> Iterator[Loader]:
    from tracelens_ascend.folders import goes_with_npu_trace, goes_with_simulation

    is_object, is_list = partial(_claims, b"{"), partial(_claims, b"[")
    yield Loader("Ascend simulator JSON", is_object, _load_simulation, goes_with_simulation)
    yield Loader("Ascend torch_npu JSON", is_list, _load_npu, goes_with_npu_trace)


@hookimpl
def tracelens_analysers() -> Iterator[Table]:
    from tracelens_ascend.simulator.pipes import TABLE

    yield TABLE


@hookimpl
def tracelens_summary() -> Iterator[Headline | Section]:
    from tracelens_ascend.simulator.pipes import PARTS

    yield from PARTS


@hookimpl
def tracelens_commands() -> Iterator[click.Command]:
    from tracelens_ascend.swimlane.commands import swimlane

    yield swimlane
