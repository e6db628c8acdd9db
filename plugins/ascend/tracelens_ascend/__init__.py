"""Ascend: torch_npu traces, the AICore simulator's traces, and `tracelens swimlane`."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from tracelens_core import Headline, Loader, Section, Table, hookimpl

if TYPE_CHECKING:
    from collections.abc import Iterator

    import click

    from tracelens_core import Source, Trace


def _is_simulation(source: Source) -> bool:
    marks = rb'"profilingType"\s*:\s*"op"|"pid"\s*:\s*"core\d+\.(cube|vec)core\d+"'
    return bool(re.match(rb"\s*{.{0,8192}(%b)" % marks, source.head, re.DOTALL))


def _is_npu_trace(source: Source) -> bool:
    marks = rb'"async_npu"|"Ascend Hardware"|"Input Dims"\s*:\s*"|"ts"\s*:\s*"\d{16}\.'
    return bool(re.match(rb"\s*\[.*(%b)" % marks, source.head, re.DOTALL))


def _load_simulation(source: Source) -> Iterator[Trace]:
    from tracelens_ascend.simulator.loader import load

    return load(source)


def _load_npu(source: Source) -> Iterator[Trace]:
    from tracelens_ascend.npu.loader import load

    return load(source)


@hookimpl
def tracelens_loaders() -> Iterator[Loader]:
    from tracelens_ascend.folders import goes_with_npu_trace, goes_with_simulation

    yield Loader("Ascend simulator JSON", _is_simulation, _load_simulation, goes_with_simulation)
    yield Loader("Ascend torch_npu JSON", _is_npu_trace, _load_npu, goes_with_npu_trace)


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
